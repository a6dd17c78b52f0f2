"""The exposed inputs of pw.x: overrides, restarts, caching, and the reuse of a finished scf run."""

import json
from pathlib import Path

import pytest
from aiida import orm
from aiida.engine import run_get_node
from aiida.manage.caching import enable_caching
from aiida.plugins import CalculationFactory

from aiida_topoml.environment import codes, pseudos
from aiida_topoml.errors import InputError
from aiida_topoml.structures import honeycomb

pytestmark = [pytest.mark.programs("qe"), pytest.mark.usefixtures("dft_profile")]

METAL = honeycomb("Sb2", 3.3, 2.0)  # Its WorkChain ends after the scf run.
# Unless the run is a restart, stop pw.x cleanly once it has started to diagonalise, as its walltime would.
STOP_FIRST_RUN = """grep -q "'restart'" aiida.in || (
    for i in $(seq 6000); do grep -qsE 'iteration #  2|Computing kpt' aiida.out && break; sleep 0.01; done
    touch aiida.EXIT
) &"""
# pw.x handles its EXIT file and its walltime alike, but aiida-quantumespresso recognises only one message.
EXHAUST_WALLTIME = {
    "prepend_text": STOP_FIRST_RUN,
    "append_text": "sed -i 's/Program stopped by user request/Maximum CPU time exceeded/' aiida.out",
}


def read_input(job, filename="aiida.in"):
    return job.base.repository.get_object_content(filename)


def test_overrides_reach_the_scf_run_which_restarts_after_its_walltime(run_workchain, get_jobs):
    code = codes.get_default_code("pw_code")
    pw = {
        "parameters": {"electrons": {"mixing_beta": 0.3}},
        "parallelization": {"npool": 1},
        "metadata": {"options": {"max_wallclock_seconds": 1000}},
    }
    overrides = {"scf": {"pw": pw, "max_iterations": 2}, "pw_options": EXHAUST_WALLTIME}
    process = run_workchain(METAL, overrides=overrides, pw_code=str(code.pk))
    interrupted, restarted = get_jobs(process)
    assert (interrupted.exit_status, restarted.exit_status) == (400, 0)
    assert "overlap" in process.outputs.label.content.reason
    assert restarted.inputs.parameters["ELECTRONS"] == {"conv_thr": 2e-7, "mixing_beta": 0.3}
    assert restarted.inputs.parameters["SYSTEM"]["lspinorb"] is True
    assert restarted.get_option("max_wallclock_seconds") == 1000
    script = read_input(restarted, "_aiidasubmit.sh")
    assert "'-npool' '1'" in script
    assert "export OMP_NUM_THREADS='1'" in script


def test_an_unconverged_density_has_its_own_exit_code(make_builder, run_builder):
    scf = {"pw": {"parameters": {"ELECTRONS": {"electron_maxstep": 1}}}, "max_iterations": 1}
    process = run_builder(make_builder(METAL, overrides={"scf": scf}))
    assert process.exit_status == 401
    assert "scf.pw.parameters" in process.exit_message


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"scf": {"pw": {"parameters": {"SYSTEM": {"lspinorb": False}}}}}, r"SYSTEM\.lspinorb"),
        ({"scf": {"pw": {"parameters": {"SYSTEM": {"tot_charge": 1}}}}}, r"SYSTEM\.tot_charge"),
        ({"scf": {"pw": {"parameters": {"SYSTEM": {"ecutwfc": 40}}}}}, "`cutoff` in the section dft"),
        ({"scf": {"pw": {"parameters": {"ELECTRONS": {"conv_thr": 0.1}}}}}, "conv_thr to 0.1"),
        ({"scf": {"pw": {"parameters": {"mixing_beta": 0.1}}}}, "must map namelists"),
        ({"nscf": {"pw": {"parameters": {"CONTROL": {"disk_io": "nowf"}}}}}, r"nscf.*CONTROL\.disk_io"),
        ({"magnetism": {"pw": {"parameters": {"SYSTEM": {"nspin": 1}}}}}, r"magnetism.*SYSTEM\.nspin"),
        ({"check": {"pw": {"settings": {"gamma_only": True}}}}, "gamma_only"),
        ({"scf": {"kpoints_distance": 0.5}}, r"scf\.kpoints_distance is unknown"),
        ({"scf": {"pw": {"paramters": {}}}}, r"scf\.pw\.paramters is unknown"),
        ({"scf": {"max_iterations": "many"}}, r"Invalid value of the override scf\.max_iterations"),
        ({"scf": {"pw": {"code": "no-such-code"}}}, "no-such-code"),
        ({"pw_options": {"resources": {"parallel_env": "mpi"}}}, "rejects the resources"),
    ],
)
def test_an_override_that_could_invalidate_the_label_is_refused(make_builder, overrides, message):
    with pytest.raises(InputError, match=message):
        run_get_node(make_builder(METAL, overrides=overrides))


def test_caching_reuses_the_scf_run_and_cleaning_keeps_its_directory(run_workchain, get_jobs):
    atoms = honeycomb("Sb2", 3.31, 2.0)
    (source,) = get_jobs(run_workchain(atoms, clean_workdir=orm.Bool(False)))
    with enable_caching(identifier="aiida.calculations:quantumespresso.pw"):
        (cached,) = get_jobs(run_workchain(atoms, overrides={"dft": {"tolerance": 0.15}}))
    assert cached.base.caching.get_cache_source() == source.uuid
    assert Path(source.get_remote_workdir(), "out", "aiida.save").is_dir()

    (restarted,) = get_jobs(
        run_workchain(atoms, overrides={"scf": {"pw": {"parent_folder": source.outputs.remote_folder.pk}}})
    )
    iteration_counts = [
        job.outputs.output_parameters["total_number_of_scf_iterations"] for job in (restarted, source)
    ]
    assert iteration_counts[0] < iteration_counts[1]
    assert not Path(restarted.get_remote_workdir()).exists()
    assert Path(source.get_remote_workdir()).exists()


def run_own_scf(run_builder, atoms, **system):
    """Run pw.x without this package's WorkChains."""
    builder = CalculationFactory("quantumespresso.pw").get_builder()
    builder.code, builder.structure = codes.get_default_code("pw_code"), orm.StructureData(ase=atoms)
    builder.pseudos = pseudos.get_pseudos(pseudos.find_family(), atoms.get_chemical_symbols())
    builder.parameters = {"CONTROL": {"calculation": "scf"}, "SYSTEM": system}
    builder.kpoints = orm.KpointsData()
    builder.kpoints.set_kpoints_mesh([6, 6, 1])
    builder.metadata.options = codes.get_job_options(builder.code)
    job = run_builder(builder)
    assert job.is_finished_ok, job.exit_message
    return job


def test_label_reuses_the_density_of_a_finished_calculation_in_its_own_cell(
    run_builder, topoml, get_jobs, tmp_path
):
    atoms = honeycomb("Bi2", 4.33, 1.74)
    atoms.set_cell([atoms.cell[0], atoms.cell[0] + atoms.cell[1], [0, 0, 13]])
    atoms.translate([0.3, 0.2, 12.5 - atoms.positions[:, 2].mean()])
    atoms.rotate(20, "z", rotate_cell=True)
    atoms.wrap(pbc=True)  # The layer now crosses the cell boundary.
    scf = run_own_scf(run_builder, atoms, ecutwfc=11.0, noncolin=True, lspinorb=True, nbnd=12)
    (tmp_path / "walltime.json").write_text(json.dumps({"pw_options": EXHAUST_WALLTIME}))
    summary = topoml(
        "material", "label", scf.pk, "--protocol", "fast", "--overrides", "walltime.json", "--json"
    )
    assert (summary["class"], summary["spin_chern"], summary["fit"]["parity_z2"]) == ("odd", 1, 1)
    runs = [
        job for job in get_jobs(orm.load_node(summary["process"])) if job.process_label == "PwCalculation"
    ]
    runs = [job for job in runs if job.inputs.parameters["SYSTEM"].get("lspinorb")]
    assert {job.inputs.parameters["CONTROL"]["calculation"] for job in runs} == {"bands"}
    assert [job.exit_status for job in runs] == [400, 0, 400, 0]
    assert Path(scf.get_remote_workdir()).exists()


def test_label_repeats_an_scf_run_that_has_no_spin_orbit_coupling(run_builder, topoml):
    scf = run_own_scf(run_builder, METAL, ecutwfc=12.0, occupations="smearing", degauss=0.02)
    result = topoml("material", "label", scf.pk, "--protocol", "fast")
    assert "The scf run has no spin-orbit coupling" in result.stderr
    assert "it is a metal" in result.stdout
