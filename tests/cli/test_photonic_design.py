"""The commands `photonic design`, `wilson`, `edges` and `export`."""

import re
import resource
from pathlib import Path

import pytest
from aiida import orm
from aiida.engine import run_get_node
from aiida.plugins import WorkflowFactory
from matplotlib import image

from aiida_topoml.data.photonic_topology import PhotonicTopologyData
from aiida_topoml.environment.localhost import get_local_code

RODS = "lattice: [[1, 0], [0, 1]]\npermittivity: 15\ncircles: [{radius: 0.11}]\n"


def test_design_is_accepted_by_wilson_edges_and_export(topoml, data):
    result = topoml(
        "photonic", "design", "--target", 2, "--target", 4, "--count", 1, "--min-feature", 0.1, "--json"
    )
    gapped, dirac = result["designs"]
    assert [result["classes"][target]["objective"] for target in "24"] == ["gap", "dirac"]
    assert gapped["gap"] > 0.4
    assert dirac["window"] > 0.12
    assert min(gapped["feature_size"], dirac["feature_size"]) >= 0.1
    assert (dirac["over_etched_class"], gapped["under_etched_class"]) == (4, 2)
    designs = result["outputs"]["designs"]
    assert "over-etched" in data("show", designs).stdout

    assert "Berry phase 1.000 π" in topoml("photonic", "wilson", f"{designs}:1", "--steps", 8).stdout
    loops = topoml("photonic", "wilson", f"{designs}:0", "--steps", 8, "--json")
    assert (loops["status"], loops["bulk_polarization"]) == ("gapped", [0, 0.5])
    is_gapped = PhotonicTopologyData.fields.attributes.status == "gapped"
    query = orm.QueryBuilder().append(PhotonicTopologyData, filters=is_gapped, project="uuid")
    assert loops["outputs"]["topology"] in query.all(flat=True)
    edges = topoml("photonic", "edges", f"{designs}:0", "--steps", 4, "--cells", 4, "--json")
    assert [mode["k"] for mode in edges["modes"]] == edges["kpoints"]
    for node in (loops["outputs"]["topology"], edges["outputs"]["interface"]):
        data("plot", node, "-o", "figure.png", "--force")
        assert image.imread("figure.png").std() > 0.02
        assert orm.load_node(node).get_description() in data("show", node).stdout
    assert len(data("export", edges["outputs"]["interface"], "-F", "csv").stdout.splitlines()) == 6

    message = topoml("photonic", "export", f"{designs}:0", "-o", "a.gds", "--wavelength", 1.55).stdout
    assert f"a = {1.55 * gapped['frequency']:.4f}"[:-1] in message
    assert "gap above TM band 1" in message
    before = Path("a.gds").read_bytes()
    assert "--force" in topoml("photonic", "export", f"{designs}:1", "-o", "a.gds", status=2).stderr
    assert Path("a.gds").read_bytes() == before
    data("export", designs, "-o", "designs.csv")
    assert [row["class"] for row in topoml("photonic", "label", "designs.csv", "--json")["crystals"]] == [
        2,
        4,
    ]


def test_unmet_request_is_explained(topoml):
    Path("few.yaml").write_text("design: {draws_per_design: 1, iterations: 20}")
    arguments = ("photonic", "design", "--target", 4, "--count", 1, "--etch", 0, "--overrides", "few.yaml")
    assert "closest candidates" in topoml(*arguments, "--lattice", 1, 0, 0, 1).stdout
    assert "0 of 1 designs were found" in topoml(*arguments, "--min-feature", 0.47).stdout


def test_gyromagnetic_option_applies_to_a_shapes_file(topoml):
    Path("rods.yaml").write_text(RODS)
    arguments = ("rods.yaml", "--gyromagnetic", 14, -12.4)
    assert "band by band 0, 1" in topoml("photonic", "wilson", *arguments, "--band", 2, "--steps", 8).stdout
    bands = topoml("photonic", "bands", *arguments, "--bands", 2, "--steps", 1, "--json")
    assert max(row[1] for row in bands["frequencies"]) == pytest.approx(0.5277, abs=5e-4)


def test_corner_charge_is_reported_with_its_rotation_order(topoml):
    circles = [{"centre": [x, y], "radius": 0.12} for x in (-0.36, 0.36) for y in (-0.36, 0.36)]
    Path("ssh.yaml").write_text(f"lattice: [[1, 0], [0, 1]]\npermittivity: 6.1\ncircles: {circles}")
    assert "0.25, from the C4 rotation" in topoml("photonic", "wilson", "ssh.yaml", "--steps", 8).stdout
    result = topoml("photonic", "wilson", "ssh.yaml", "--steps", 8, "--json")
    attributes = orm.load_node(result["outputs"]["topology"]).base.attributes.all
    for values in (result, attributes):
        assert (values["corner_charge"], values["rotation_order"]) == (0.25, 4)


def test_export_reports_the_gap_that_the_options_select(topoml):
    Path("rods.yaml").write_text(RODS)
    options = ("--wavelength", 1.55, "--polarization", "tm", "--band", 1)
    message = topoml("photonic", "export", "rods.yaml", "-o", "a.svg", *options).stdout
    assert re.search(r"a = 0\.\d+ µm\nCentred on 1.55 µm: the [\d.]+% gap above TM band 1", message)


@pytest.mark.parametrize("filename", ["a.gds", "a.svg"])
def test_failed_export_keeps_the_old_file(topoml, filename):
    Path("rods.yaml").write_text(RODS)
    arguments = ("photonic", "export", "rods.yaml", "-o", filename, "--lattice-constant", 1, "--force")
    topoml(*arguments)
    old_content, limits = Path(filename).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))  # Writes then fail, as on a full disk.
    try:
        result = topoml(*arguments, "--draw", "voids", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(result.stderr.splitlines()) == 1
    assert "Cannot write" in result.stderr
    assert Path(filename).read_bytes() == old_content
    assert {path.name for path in Path().iterdir()} == {"rods.yaml", filename}


def test_design_without_a_model_runs_as_a_calcjob():
    builder = WorkflowFactory("topoml.photonic.design").get_builder_from_protocol(
        overrides={"design": {"targets": [8], "count": 1, "etch": 0}}, code=get_local_code()
    )
    designs = run_get_node(builder)[0]["designs"]
    assert isinstance(designs.creator, orm.CalcJobNode)
    assert designs.content.gaps[0] > 0.47


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("design --objective formula", "give a KAN"),
        ("design --objective gap --target 4", "has Dirac points"),
        ("design --objective dirac --target 8", "is an atomic limit"),
        ("design --min-feature 50", "in units of a"),
        ("design --min-feature nan", "min_feature"),
        ("design --etch -1", "etch"),
        ("design --count 5000", "1,000"),
        ("design --band 0", "band"),
        ("design --lattice 1 0 2 0", "degenerate"),
        ("wilson {table}", "choose a row"),
        ("wilson {table}:0 --band 9", "1 to 8"),
        ("wilson {table}:0 --gyromagnetic 14 12", "two-tone"),
        ("wilson {table}:0 --two-tone 1 12 --gyromagnetic 1 2", "|κ|"),
        ("edges {table}:0 --shift 0 0", "no interface"),
        ("export {table}:0 -o a.npz --draw voids", "--draw"),
        ("edges {table}:0 --steps 5", "steps"),
        ("edges {table}:0 --cells 1000", "40"),
        ("export {table}:0 -o a.dxf", ".gds"),
        ("export {table}:0 -o a.svg", "smooth crystal"),
        ("export {table}:0 -o a.gds --two-tone 1 12", "--wavelength"),
        ("export {table}:0 -o a.gds --two-tone 1 12 --wavelength 1.55e-6", "in µm"),
        ("export {table}:0 -o no/such/a.npz", "no directory"),
    ],
)
def test_invalid_input_gives_a_one_line_error_and_no_process(
    topoml, table, count_processes, arguments, cause
):
    before = count_processes()
    result = topoml("photonic", *(argument.format(table=table) for argument in arguments.split()), status=2)
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert count_processes() == before
