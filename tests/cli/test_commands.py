import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from aiida import orm
from aiida.common.links import LinkType

from aiida_topoml import electronic
from aiida_topoml.cli.demo import BISMUTH_DIRECTORY
from aiida_topoml.data import TightBindingData


def test_label(topoml, table):
    result = topoml("photonic", "label", table, "--json", "--frequencies")
    assert [row["class"] for row in result["crystals"]] == [8, 3, None]
    assert [row["c2"] for row in result["crystals"]] == [[1, 1, 1, 1], [1, -1, -1, 1], [1, None, None, None]]
    assert result["crystals"][2]["frequencies"][2] == pytest.approx(0.625 / 20**0.5)
    assert "touches" in result["crystals"][2]["reason"]
    assert orm.load_node(result["process"]).inputs.table.get_content(mode="rb") == table.read_bytes()
    assert "undetermined: band 1 touches" in topoml("photonic", "label", table).stdout


def test_label_options(topoml, mpb_reference):
    columns = dict(
        zip(
            (f"eps_{m}_{n}" for m, n in mpb_reference["g_indices"]),
            mpb_reference["twotone_coeffs"][:3].T,
            strict=True,
        )
    )
    np.savez("t.npz", level=mpb_reference["twotone_level"][:3], **columns)
    result = topoml(
        "photonic", "label", "t.npz", "--two-tone", 1, 12, "--polarization", "te", "--band", 2, "--json"
    )
    assert [row["c2"] for row in result["crystals"]] == mpb_reference["twotone_te_c2"][:3, :, 1].tolist()


def test_dataset_learn_predict_and_design_as_separate_commands(topoml, table, tmp_path):
    (tmp_path / "overrides.yaml").write_text("sampling:\n  count: 9\n  seed: 4\nsolver: {tolerance: 1e-2}\n")
    dataset = topoml("photonic", "dataset", "--count", 400, "--overrides", "overrides.yaml", "--json")
    parameters = orm.load_node(dataset["process"]).inputs.parameters
    assert (parameters.sampling["count"], parameters.sampling["seed"], parameters.solver["tolerance"]) == (
        400,
        4,
        0.01,
    )
    learned = topoml("photonic", "learn", dataset["outputs"]["dataset"], "--json")
    assert min(learned["kan_accuracy"], learned["formula_accuracy"]) > 0.97
    for model in (learned["outputs"]["kan"], learned["outputs"]["formulas"]):
        assert [
            row["class"] for row in topoml("photonic", "predict", model, table, "--json")["crystals"]
        ] == [8, 3, None]
        result = topoml("photonic", "design", model, "--target", 5, "--count", 3, "--contrast", 9, "--json")
        assert [design["class"] for design in result["designs"]] == [5, 5, 5]
    rows = [design["coefficients"] | {"level": design["level"]} for design in result["designs"]]
    np.savez("designs.npz", **{key: [row[key] for row in rows] for key in rows[0]})
    relabelled = topoml("photonic", "label", "designs.npz", "--two-tone", 1, 9, "--json")
    assert [row["class"] for row in relabelled["crystals"]] == [5, 5, 5]
    assert (
        "outside the training domain"
        in topoml("photonic", "predict", model, table, "--two-tone", 1, 12).stdout
    )


def test_discover(topoml):
    result = topoml("photonic", "discover", "--count", 300, "--designs", 1, "--json")
    assert set(result["outputs"]) == {"dataset", "kan", "formulas", "designs", "report"}
    assert [design["class"] for design in result["designs"]] == list(range(1, 9))
    assert all(-1 < design["gap"] < 1 for design in result["designs"])
    assert 0 < result["yield"] <= 1
    assert result["formula_accuracy"] > 0.95


def test_bismuth(topoml):
    result = topoml("material", "label", BISMUTH_DIRECTORY, "--occupied", 10, "--json")
    assert (result["status"], result["class"], result["z2"], result["spin_chern"]) == ("ok", "odd", 1, 1)
    assert (result["vortex"]["status"], result["vortex"]["parity"], result["vortex"]["number"]) == (
        "ok",
        1,
        1,
    )
    assert (result["indirect_gap"], result["direct_gap"]) == pytest.approx((0.590, 0.647), abs=1e-3)
    assert result["spin_source"] == "spn"
    files = orm.load_node(result["process"]).inputs.files
    assert (
        files.base.repository.get_object_content("Bi.spn", "rb")
        == (BISMUTH_DIRECTORY / "Bi.spn").read_bytes()
    )


def test_an_odd_occupation_is_named(topoml):
    result = topoml("material", "label", BISMUTH_DIRECTORY, "--occupied", 9, "--json")
    assert result["status"] == "undetermined"
    assert "Kramers pair" in result["reason"]


def test_built_in_models_and_model_nodes(topoml):
    trivial = topoml("material", "label", "model:bhz", "--set", "mass=-3", "--json")
    assert (trivial["class"], trivial["z2"]) == ("trivial", 0)
    assert "trivial" in topoml("material", "label", trivial["outputs"]["model"]).stdout


def test_the_retrieved_folder_of_a_calculation(topoml):
    retrieved = orm.FolderData()
    for name in ("Bi_hr.dat", "Bi_wsvec.dat", "Bi_centres.xyz", "Bi.win"):
        retrieved.put_object_from_file(BISMUTH_DIRECTORY / name, name.replace("Bi", "aiida"))
    calculation = orm.CalcJobNode().store()
    retrieved.base.links.add_incoming(calculation, LinkType.CREATE, "retrieved")
    retrieved.store()
    result = topoml(
        "material", "label", calculation.pk, "--fermi-energy", 1.4, "--protocol", "fast", "--json"
    )
    assert (result["occupied"], result["z2"], result["class"]) == (10, 1, "odd")


@pytest.mark.parametrize("name", ["mirror.npy", "mirror.txt"])
def test_a_users_operator(topoml, name):
    (np.save if name.endswith("npy") else np.savetxt)(name, np.diag([1, 1, -1, -1]).astype(complex))
    result = topoml(
        "material", "label", "model:double-bhz", "--operators", name, "--protocol", "fast", "--json"
    )
    assert (result["spin_chern"], result["operator_parity"], result["spin_source"]) == (2, "odd", "user")
    assert "set_operators" in [node.process_label for node in orm.load_node(result["process"]).called]


def test_a_magnet_has_chern_numbers_and_no_class(topoml):
    model = electronic.builtin_model("bhz")
    # Make one spin sector trivial, which leaves one quantum Hall copy.
    zeeman = model.hoppings.matrices.copy()
    zeeman[~model.hoppings.translations.any(axis=1)] += np.diag([-2, 2, 0, 0])
    node = TightBindingData(replace(model, hoppings=replace(model.hoppings, matrices=zeeman))).store()
    assert "--magnetic" in topoml("material", "label", node.pk, "--json")["reason"]
    result = topoml("material", "label", node.pk, "--magnetic", "--json")
    assert (result["status"], result["class"], abs(result["chern"]), result["spin_chern"]) == (
        "ok",
        None,
        1,
        0.5,
    )
    assert "magnetic" in orm.load_node(result["outputs"]["label"]).get_description()


def test_stringent_has_z2pack_recompute_z2(topoml):
    assert (
        topoml("material", "label", "model:kane-mele", "--protocol", "stringent", "--json")["z2pack_z2"] == 1
    )


def test_bands(topoml, data, nodes, table):
    result = topoml("photonic", "bands", f"{table}:1", "--k", 0.5, 0, "--k", 0.2, 0.1, "--steps", 2, "--json")
    assert result["kpoints"] == [[0.5, 0], [0.35, 0.05], [0.2, 0.1]]
    assert (result["classes"][0], result["c2"][0]) == (3, [1, -1, -1, 1])
    stored = orm.load_node(result["outputs"]["bands"])
    assert isinstance(stored, orm.BandsData)
    assert stored.get_bands().tolist() == result["frequencies"]
    assert "Wrote" in data("plot", stored.pk).stdout
    assert topoml("photonic", "bands", f"{nodes['designs'].pk}:5", "--steps", 2, "--json")["classes"][0] == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photonic label missing.csv", "'missing.csv' does not exist"),
        ("photonic label nameless.csv", "name its columns"),
        ("photonic label negative.csv", "must stay above 0"),
        ("photonic label {table} --two-tone 0 12", "0 < LOW"),
        ("photonic label {table} --band 0", "0 of band"),
        ("photonic label {table} --overrides {table}", "Overrides must map"),
        ("photonic label {table} --profile nobody", "no profile 'nobody'"),
        ("photonic label {table} --code nothing", "verdi code list"),
        ("photonic bands {table}", "choose a row"),
        ("photonic bands {designs}:16", "0 to 15"),
        ("photonic bands missing.yaml", "missing.yaml"),
        ("material label model:bhz --operators {table}", "crystals.csv"),
        ("photonic dataset --count 0", "0 of count"),
        ("photonic dataset --count many", "not a valid integer"),
        ("photonic learn 987654321", "no node"),
        ("photonic learn {kan}", "not a CrystalsData"),
        ("photonic predict {dataset} {table}", "not a KanData or FormulasData"),
        ("photonic predict {kan} {table} --lattice 1 0 0 1", "lattice"),
        ("photonic design {formulas} --target 9", "Unknown class 9"),
        ("photonic design {formulas} --target 9 --submit", "Unknown class 9"),
        ("photonic discover --target 0", "Unknown class 0"),
        ("photonic discover --count 2", "crystals"),
        ("material label {bismuth}", "--occupied"),
        ("material label {bismuth} --occupied 99", "99"),
        ("material label nowhere --occupied 2", "nowhere"),
        ("material label model:graphene", "kane-mele"),
        ("material label model:bhz --set spin=1", "spin"),
        ("material label model:bhz --set mass", "NAME=VALUE"),
        ("material label {model} --occupied 1", "occupation"),
    ],
)
def test_bad_input_gets_one_line_and_makes_no_process(
    topoml, nodes, table, tmp_path, count_processes, arguments, cause
):
    (tmp_path / "nameless.csv").write_text("a,b\n1,2\n")
    (tmp_path / "negative.csv").write_text("eps_0_1\n11\n")
    names = {name: node.pk for name, node in nodes.items()} | {"table": table, "bismuth": BISMUTH_DIRECTORY}
    before = count_processes()
    result = topoml(*(word.format(**names) for word in arguments.split()), "--json", status=2)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert count_processes() == before


def test_importing_the_command_line_loads_nothing_heavy():
    script = "import sys, aiida_topoml.cli; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded_modules & {"aiida.orm", "torch", "kan", "sympy", "ase", "matplotlib", "numpy"}
