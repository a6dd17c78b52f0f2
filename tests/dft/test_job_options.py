"""The default resources, MPI use and threads of jobs, on each kind of scheduler."""

import pytest
from aiida import orm

from aiida_topoml.calculations.wannier90 import get_error_message
from aiida_topoml.environment.codes import get_job_options, register_code
from aiida_topoml.errors import InputError

THIRTY_TWO_RANKS = {"resources": {"num_machines": 1, "num_mpiprocs_per_machine": 32}}


@pytest.fixture
def make_code(aiida_computer):
    def make_code(scheduler, process_count=None, port="pw_code"):
        computer = aiida_computer(scheduler_type=scheduler, default_mpiprocs_per_machine=process_count)
        code = register_code(port, computer, "/bin/true")
        code.is_hidden = True  # Prevent other tests from selecting it as the default.
        return code

    return make_code


@pytest.mark.parametrize("scheduler", ["core.direct", "core.slurm", "core.pbspro", "core.sge", "core.lsf"])
def test_every_scheduler_accepts_the_default_options(make_code, scheduler):
    code = make_code(scheduler)
    options = get_job_options(code, parallel=True)
    assert (
        code.computer.get_scheduler().create_job_resource(**options["resources"]).get_tot_num_mpiprocs() == 1
    )
    assert (options["withmpi"], options["max_wallclock_seconds"]) == (False, 12 * 3600)
    assert options["environment_variables"] == {"OMP_NUM_THREADS": "1"}


@pytest.mark.parametrize(
    ("scheduler", "process_count", "options"),
    [
        ("core.slurm", None, THIRTY_TWO_RANKS),
        ("core.slurm", 1, THIRTY_TWO_RANKS),
        ("core.slurm", 16, {}),
        ("core.sge", None, {"resources": {"parallel_env": "orte", "tot_num_mpiprocs": 8}}),
    ],
)
def test_pw_runs_under_mpi_whenever_it_has_several_processes(make_code, scheduler, process_count, options):
    assert get_job_options(make_code(scheduler, process_count), options, parallel=True)["withmpi"] is True


def test_a_serial_program_gets_one_process_and_the_requested_threads(make_code):
    code = make_code("core.slurm", 16, "wannier90_code")
    options = get_job_options(code, {"resources": {"num_machines": 1, "num_cores_per_mpiproc": 4}})
    assert (options["resources"]["num_mpiprocs_per_machine"], options["withmpi"]) == (1, False)
    assert options["environment_variables"] == {"OMP_NUM_THREADS": "4"}


def test_unusable_resources_are_refused(make_code):
    with pytest.raises(InputError, match=r"core\.sge rejects the resources.*parallel_env"):
        get_job_options(make_code("core.sge"), THIRTY_TWO_RANKS, parallel=True)
    serial_code = orm.InstalledCode(
        make_code("core.slurm").computer, "/bin/true", label="serial", with_mpi=False
    )
    with pytest.raises(InputError, match=r"32 processes.*without MPI"):
        get_job_options(serial_code, THIRTY_TWO_RANKS, parallel=True)


@pytest.mark.parametrize("suffix", ["", " (rank: 0)\n", " (rank: 12)\n"])
def test_the_wannier90_error_message_omits_the_rank_line(suffix):
    report = f" Exiting.......\n Unrecognised keyword(s) in input file\n{suffix}"
    assert get_error_message(report) == "Unrecognised keyword(s) in input file"
