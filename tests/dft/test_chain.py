"""End-to-end tests of the DFT WorkChains, with pw.x and wannier90.x."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from aiida import orm
from aiida.engine import run_get_node
from aiida.plugins import CalculationFactory
from aiida.plugins.entry_point import get_entry_point_names
from ase import Atoms

from aiida_topoml import electronic, queries
from aiida_topoml.cli import figures
from aiida_topoml.data.dft import BandFitData
from aiida_topoml.environment import codes
from aiida_topoml.environment.localhost import get_or_create_code
from aiida_topoml.errors import InputError
from aiida_topoml.structures import honeycomb

pytestmark = [pytest.mark.programs("qe"), pytest.mark.usefixtures("dft_profile")]

BISMUTH, ANTIMONY = honeycomb("Bi2", 4.33, 1.74), honeycomb("Sb2", 4.12, 1.64)


def get_wannier90_code(plugin, path=None):
    computer = codes.get_default_code("pw_code").computer
    return get_or_create_code(computer, path or shutil.which("wannier90.x"), "other-wannier90", plugin)


@pytest.mark.parametrize("plugin", [codes.OWN_WANNIER90, codes.OFFICIAL_WANNIER90])
@pytest.mark.parametrize(
    ("atoms", "z2", "name"), [(BISMUTH, 1, "odd"), (ANTIMONY, 0, "trivial")], ids=["Bi", "Sb"]
)
def test_a_bilayer_is_labelled_through_the_daemon(
    make_builder, get_jobs, submit_and_await, submit_with_worker_kills, plugin, atoms, z2, name
):
    if plugin not in get_entry_point_names("aiida.calculations"):
        pytest.skip("aiida-wannier90 is not installed")
    builder = make_builder(atoms, wannier90_code=get_wannier90_code(plugin))
    process = submit_and_await(builder, timeout=900) if z2 else submit_with_worker_kills(builder)
    assert process.is_finished_ok, process.exit_message
    label, fit, model = (process.outputs[output] for output in ("label", "fit", "model"))
    summary = label.content.summary()
    assert (summary["class"], summary["z2"], summary["spin_chern"], summary["vortex"]["parity"]) == (
        name,
        z2,
        z2,
        z2,
    )
    assert fit.content.parity_z2 == z2
    assert fit.content.time_reversal_residual < 1e-3
    assert 0 < model.base.attributes.get("band_error") < 0.15
    assert model.content.spin_source == "dft"
    assert queries.structure_behind(label).uuid == process.inputs.structure.uuid
    assert sum(job.process_class is CalculationFactory(plugin) for job in get_jobs(process)) == 2
    names = {item.name for item in queries.ingredients(label)}
    assert {"pw.x", "wannier90.x", "aiida-quantumespresso"} <= names
    assert ("aiida-wannier90" in names) == (plugin == codes.OFFICIAL_WANNIER90)
    assert not any(Path(job.get_remote_workdir()).exists() for job in get_jobs(process))
    assert figures.plot_node(fit, "bands").axes[0].lines
    assert z2 or process.process_class.is_reusable(process, {"plan_layer": 1, "label_model": 1})


def test_wannierize_builds_a_reduced_model_from_a_rotated_supercell(get_jobs, topoml, tmp_path):
    atoms = BISMUTH.repeat((2, 1, 1))
    atoms.rotate(90, "x", rotate_cell=True)
    atoms.write(tmp_path / "Bi.cif")
    arguments = ("material", "wannierize", "Bi.cif", "--protocol", "fast", "--bands", "5-16", "--projections")
    assert "4 spinors for 12 bands" in topoml(*arguments, "Bi:pz", status=2).stderr
    assert "no orbital 'd'" in topoml(*arguments, "Bi:d", status=2).stderr
    summary = topoml(*arguments, "Bi:p", "--keep-files", "--json")
    assert summary["status"] == "ok"
    assert all(Path(job.get_remote_workdir()).exists() for job in get_jobs(orm.load_node(summary["process"])))
    model = orm.load_node(summary["outputs"]["model"]).content
    assert (model.formula, model.orbitals, model.occupied) == ("Bi2", 12, 6)
    assert electronic.spin_chern(model).value == 1
    assert "bands 5-16" in model.notes[-1]


def test_a_rejected_model_is_retried_and_then_undetermined(run_workchain):
    process = run_workchain(BISMUTH, overrides={"dft": {"tolerance": 1e-4}})
    label = process.outputs.label.content
    assert (label.status, label.z2.value) == ("undetermined", None)
    assert "misses the DFT bands" in label.reason
    assert "model" not in process.outputs
    calls = sorted(process.called_descendants, key=lambda node: node.ctime)
    fits = [node.outputs.fit for node in calls if node.process_label == "judge_model"]
    assert [fit.content.plan.grid for fit in fits] == [(6, 6), (9, 9)]
    assert fits[1].content.errors.max() < fits[0].content.errors.max()
    assert isinstance(process.outputs.fit, BandFitData)
    assert process.outputs.fit.uuid == fits[1].uuid


def test_a_metal_stops_after_the_scf_run_and_an_odd_electron_count_before_it(run_workchain, get_jobs):
    metal = run_workchain(honeycomb("Sb2", 3.3, 2.0))
    assert metal.outputs.label.content.status == "not_applicable"
    assert "overlap" in metal.outputs.label.content.reason
    assert len(get_jobs(metal)) == 1
    odd = run_workchain(Atoms("Bi", cell=[3.2, 3.2, 15], pbc=True).repeat((2, 1, 1)))
    assert odd.outputs.label.get_description() == "Bi: not applicable"
    assert "odd number of electrons, 5" in odd.outputs.label.content.reason
    assert not get_jobs(odd)


def test_the_exit_message_names_the_failed_program(make_builder, run_builder):
    code = get_wannier90_code(codes.OWN_WANNIER90, shutil.which("false"))
    process = run_builder(make_builder(ANTIMONY, "wannier", wannier90_code=code))
    assert process.exit_status == 400
    assert "wannier90.x stopped" in process.exit_message
    builder = make_builder(ANTIMONY, "wannier")
    builder.pw_options = orm.Dict({"prepend_text": "echo no module qe >&2; exit 1"})
    assert re.search(r"pw\.x<\d+>: .*stdout.* no module qe", run_builder(builder).exit_message)


def test_the_parser_reports_an_unknown_wannier90_keyword(run_builder):
    builder = get_wannier90_code(codes.OWN_WANNIER90).get_builder()
    builder.structure, builder.kpoints = orm.StructureData(ase=BISMUTH), orm.KpointsData()
    builder.kpoints.set_kpoints(np.zeros((1, 3)))
    builder.parameters = orm.Dict({"mp_grid": [1, 1, 1], "num_wann": 2, "num_itre": 5})
    builder.settings = orm.Dict({"postproc_setup": True})
    builder.metadata.options.resources = {"num_machines": 1}
    assert "keyword" in run_builder(builder).exit_message


@pytest.mark.parametrize(
    ("atoms", "dft", "message"),
    [
        (honeycomb("BN", 2.5), None, "lacks B, N"),
        (Atoms("Bi2", scaled_positions=[[0, 0, 0], [0.5] * 3], cell=[4] * 3, pbc=True), None, "bulk crystal"),
        (BISMUTH, {"bands": [1, 10]}, "both sides"),
        (BISMUTH, {"bands": [2, 12]}, "Kramers pairs"),
        (BISMUTH, {"cutoff": 5}, "cutoff of 5 Ry is too low: the pseudopotential of Bi needs at least 10 Ry"),
        (honeycomb("Bi2", 0.7 * 4.33, 0.7 * 1.74), None, "compressed"),
        (Atoms("Sb2", [[0, 0, 0], [1.5, 1.5, 1.3]], cell=[6.9, 6.9, 15], pbc=True), None, "molecule"),
    ],
)
def test_invalid_input_is_refused_before_a_process_is_stored(
    make_builder, atoms, dft, message, count_processes
):
    before = count_processes()
    with pytest.raises(InputError, match=message):
        run_get_node(make_builder(atoms, overrides={"dft": dft}))
    assert count_processes() == before
