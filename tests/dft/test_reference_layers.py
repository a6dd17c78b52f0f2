"""Published layers with PseudoDojo's pseudopotentials. The tests that run pw.x need `--slow-dft`."""

import json
from pathlib import Path

import ase.io
import pytest
from aiida.plugins import WorkflowFactory
from aiida_pseudo.data.pseudo import UpfData

from aiida_topoml.data.conversion import read_files, to_node
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.environment import codes
from aiida_topoml.errors import InputError
from aiida_topoml.structures import honeycomb
from aiida_topoml.tasks import dft

CASES = Path(__file__).parents[1] / "cases" / "dft"
# Layers of MC2D with an even electron count and pseudopotentials for every element: in each set the ten
# with the fewest atoms, and then electrons, in the primitive cell. The second set has a transition metal.
MAGNETS = (
    "CrBr2-eb0c8520 FeBr2-4fe37cfc FeI2-e6c3fcb9 CrSe2-62216b81 Sc2Cl2-72e26a99 Y2Cl2-6c0a3f63 "
    "Fe2Se2-98934fdf Fe2Te2-9afadeef V2O2Br2-31b551fc Cr2O2Br2-6e4a9497"
)
NON_MAGNETS = (
    "HfS2-c007475c TiS2-e7248a86 ZrNBr-7298ef34 ZrNCl-2b92cc43 ZrS2-70e152a6 MoS2-44a10f28 MoS2-c63547f0 "
    "TiBr2-20f23168 TiCl2-929df00f WS2-231d4b60"
)

pytestmark = pytest.mark.programs("qe")


def plan_layer(atoms, cutoff, directory):
    pseudos = {symbol: UpfData(directory / f"{symbol}.upf") for symbol in set(atoms.symbols)}
    files = {symbol: read_files(node) for symbol, node in pseudos.items()}
    return dft.plan_layer(DftSettings(cutoff=cutoff), atoms, **files)["plan"], pseudos


@pytest.fixture
def check_magnetism(dft_profile, run_builder, pseudo_dojo):
    """Run only the magnetic check, on the structure alone, and return its label or None."""

    def check_magnetism(atoms):
        atoms = ase.Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
        plan, pseudos = plan_layer(atoms, 100, pseudo_dojo)
        builder = WorkflowFactory("topoml.magnetism").get_builder_from_protocol(
            plan=to_node(plan), pseudos=pseudos, pw_code=codes.get_default_code("pw_code")
        )
        process = run_builder(builder)
        assert process.is_finished_ok, process.exit_message
        label = process.outputs.label.content if "label" in process.outputs else None
        print(plan.layer.formula, label and label.reason)
        return label

    return check_magnetism


@pytest.fixture(scope="module")
def mc2d(reference_data):
    return {atoms.info["uid"]: atoms for atoms in ase.io.read(reference_data / "materials/mc2d.extxyz", ":")}


@pytest.fixture
def label_file(shell, pseudo_dojo, reference_data):
    """Run `material label` with the default settings, in a new profile."""
    cutoffs = reference_data / "pseudo" / "cutoffs_Ry.json"
    shell("aiida-topoml", "setup", "--pseudos", pseudo_dojo, "--cutoffs", cutoffs)
    return lambda path: json.loads(shell("aiida-topoml", "material", "label", path, "--json").stdout)


@pytest.mark.parametrize(
    ("atoms", "cutoff", "element"),
    [(ase.io.read(CASES / "PbSe_planar.cif"), 30, "Se"), (honeycomb("Sn2", 4.67, 0.85), 25, "Sn")],
)
def test_a_cutoff_far_below_the_recommended_one_is_refused(pseudo_dojo, atoms, cutoff, element):
    with pytest.raises(InputError, match=f"pseudopotential of {element} needs at least"):
        plan_layer(atoms, cutoff, pseudo_dojo)


@pytest.mark.slow_dft
@pytest.mark.parametrize("uid", MAGNETS.split())
def test_a_magnet_of_mc2d_is_reported_with_its_moment(check_magnetism, mc2d, uid):
    label = check_magnetism(mc2d[uid])
    assert label.status == "not_applicable"
    assert label.magnetic_moment > 1
    assert label.magnetic_energy_gain > 0.05


@pytest.mark.slow_dft
@pytest.mark.parametrize("uid", NON_MAGNETS.split())
def test_a_non_magnetic_layer_of_mc2d_is_not_reported_as_a_magnet(check_magnetism, mc2d, uid):
    label = check_magnetism(mc2d[uid])
    assert label is None or (label.status, label.magnetic_moment) == ("undetermined", None)


@pytest.mark.slow_dft
def test_an_odd_electron_p_shell_magnet_is_reported_with_its_moment(check_magnetism):
    graphone = honeycomb("C2", 2.54, 0.32)
    graphone += ase.Atoms("H", [graphone.positions[graphone.positions[:, 2].argmax()] + [0, 0, 1.15]])
    assert check_magnetism(graphone).magnetic_moment == pytest.approx(1, abs=0.1)


@pytest.mark.slow_dft
@pytest.mark.parametrize("has_fields", [True, False])
def test_iron_dichloride_is_a_ferromagnet(label_file, tmp_path, has_fields):
    atoms = ase.io.read(CASES / "FeCl2.extxyz")
    if not has_fields:
        del atoms.info["magnetic"], atoms.arrays["initial_magmoms"]
    atoms.write(tmp_path / "FeCl2.extxyz")
    summary = label_file("FeCl2.extxyz")
    print(summary["reason"])
    assert (summary["status"], summary["class"]) == ("not_applicable", None)
    assert summary["magnetic_moment"] == pytest.approx(4, abs=0.02)
    assert summary["magnetic_energy_gain"] == pytest.approx(1.43, abs=0.1)


@pytest.mark.slow_dft
def test_planar_lead_selenide_is_even(label_file):
    assert label_file(CASES / "PbSe_planar.cif")["class"] == "even"
