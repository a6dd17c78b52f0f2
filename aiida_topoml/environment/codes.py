"""External programs: locating and registering them, selecting a code, and the default options of its jobs."""

import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from aiida import orm
from aiida.common.exceptions import ConfigurationError
from aiida.plugins.entry_point import get_entry_point_names

from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.environment.localhost import get_local_code, get_or_create_code
from aiida_topoml.errors import InputError, require

SELECTED_AT_EXTRA = "topoml_chosen"  # The time at which `setup` last selected a code or a family.
OFFICIAL_WANNIER90, OWN_WANNIER90 = "wannier90.wannier90", "topoml.wannier90"
DEFAULT_WALLTIME = 12 * 3600  # s


class Program(NamedTuple):
    """An external program that `setup` registers."""

    name: str
    code_label: str
    plugins: tuple[str, ...]  # CalcJob entry points, in order of preference
    install_hint: str


QE_INSTALL_HINT = "conda-forge's `qe` has pw.x and wannier90.x"
# Both mappings have the WorkChains' input ports as keys. `PROGRAMS` are those of the DFT WorkChains.
PROGRAMS = {
    "pw_code": Program("pw.x", "topoml-pw", ("quantumespresso.pw",), QE_INSTALL_HINT),
    "wannier90_code": Program(
        "wannier90.x", "topoml-wannier90", (OFFICIAL_WANNIER90, OWN_WANNIER90), QE_INSTALL_HINT
    ),
    "code": Program("python", "topoml-task", ("topoml.task",), "name it with --python"),
}
ALL_PROGRAMS = PROGRAMS | {
    "mpb_code": Program("MPB", "topoml-mpb", ("topoml.mpb",), "conda-forge's `pymeep` has MPB")
}


def is_local(computer: orm.Computer) -> bool:
    """Return whether `computer` is the machine that runs AiiDA."""
    return computer.transport_type == "core.local"


def run_command(computer: orm.Computer, command: str, prepend: str = "") -> str | None:
    """Run a shell command on a computer, after the computer's prepend text and `prepend`.

    :return: The last line of its output, or None if it fails or prints nothing.
    """
    require(
        computer.is_configured,
        f"The computer {computer.label} is not configured: run `verdi computer configure`.",
    )
    try:
        with computer.get_transport() as transport:
            status, output, _ = transport.exec_command_wait(
                "\n".join([computer.get_prepend_text(), prepend, command])
            )
    except Exception as error:  # noqa: BLE001  (Each transport raises its own exception types.)
        raise InputError(
            f"{computer.label} cannot be reached ({error}): try `verdi computer test`."
        ) from None
    return None if status or not output.strip() else output.strip().splitlines()[-1]


def find_executable(computer: orm.Computer, executable: str, prepend: str = "") -> str | None:
    """Return the absolute path of `executable` on `computer`, or None if it is not found.

    :param executable: A path, or a name to look up in PATH.
    :param prepend: Shell lines to run first, such as ``module load qe``.
    """
    if is_local(computer) and "/" in executable:
        executable = str(Path(executable).expanduser().absolute())
    command = f'program=$(command -v {shlex.quote(executable)}) && test -x "$program" && echo "$program"'
    path = run_command(computer, command, prepend)
    return path if path and path.startswith("/") else None


def locate_program(port: str, computer: orm.Computer, executable: str, prepend: str = "") -> str:
    """Return the absolute path of a program, and check that an interpreter has the package it needs.

    :param port: A key of `ALL_PROGRAMS`.
    :param computer: The computer to search.
    :param executable: A path, or a name to look up in PATH.
    :param prepend: Shell lines to run first.
    :raises InputError: If the program is missing or unusable.
    """
    hint, path = ALL_PROGRAMS[port].install_hint, find_executable(computer, executable, prepend)
    if path is None:
        raise InputError(
            f"{executable} was not found on {computer.label}: give its path, or --prepend the lines that "
            f"load it; {hint}."
        )
    if port == "code":
        script = "from aiida_topoml.algorithm import ALGORITHM; print(ALGORITHM)"
        version = run_command(computer, shlex.join([path, "-c", script]), prepend)
        require(
            version == ALGORITHM,
            f"{path} on {computer.label} has {'aiida-topoml ' + version if version else 'no aiida-topoml'}: "
            f"install {ALGORITHM} there, or name another interpreter with --python.",
        )
    if port == "mpb_code":
        require(
            run_command(computer, shlex.join([path, "-c", "import meep.mpb; print(1)"]), prepend),
            f"{path} on {computer.label} cannot import meep.mpb: {hint}.",
        )
    return path


def register_code(port: str, computer: orm.Computer, path: str, prepend: str = "") -> orm.InstalledCode:
    """Store the code of a program, and make it the default for `port`.

    Only pw.x may run under MPI, and the resources of each job decide whether it does.

    :param path: The absolute path of the executable on `computer`.
    :param prepend: Shell lines that precede the executable in each job script.
    """
    program, installed = ALL_PROGRAMS[port], get_entry_point_names("aiida.calculations")
    plugin = next((name for name in program.plugins if name in installed), program.plugins[-1])
    mpi = None if port == "pw_code" else False
    code = get_or_create_code(computer, path, program.code_label, plugin, mpi=mpi, prepend=prepend)
    code.base.extras.set(SELECTED_AT_EXTRA, time.time())
    return code


def get_default_code(port: str, computer: orm.Computer | None = None) -> orm.AbstractCode:
    """Return the code that `setup` selected last for `port`, or else the only code of that program.

    :param port: A key of `ALL_PROGRAMS`.
    :param computer: If given, only its codes are considered.
    :raises InputError: If there is no such code, or if there are several and `setup` selected none.
    """
    program, installed = ALL_PROGRAMS[port], get_entry_point_names("aiida.calculations")
    plugins = [name for name in program.plugins if name in installed] or list(program.plugins)
    query = orm.QueryBuilder().append(orm.InstalledCode, filters={"attributes.input_plugin": {"in": plugins}})
    codes: list[Any] = query.all(flat=True)
    # The computer of a code from an archive is not configured.
    codes = [code for code in codes if code.computer.is_configured and not code.is_hidden]
    codes = [code for code in codes if computer is None or code.computer.pk == computer.pk]
    if selected := [code for code in codes if SELECTED_AT_EXTRA in code.base.extras.all]:
        return max(selected, key=lambda code: code.base.extras.get(SELECTED_AT_EXTRA))
    if port == "code" and computer is not None and is_local(computer):
        return get_local_code(computer)
    location = f" on {computer.label}" if computer else ""
    require(codes, f"No {program.name} is registered{location}: run `aiida-topoml setup`.")
    labels = ", ".join(code.full_label for code in codes)
    require(
        len(codes) == 1,
        f"Several codes run {program.name} ({labels}): name one, or run `aiida-topoml setup`.",
    )
    return codes[0]


def get_job_options(
    code: Any, options: Mapping[str, Any] | None = None, *, parallel: bool = False
) -> dict[str, Any]:
    """Return the `metadata.options` of a job: scheduler-specific defaults, updated with `options`.

    The job gets 12 hours, and one OpenMP thread for each core that its resources give to a process.

    :param code: The code that the job runs.
    :param options: The user's scheduler options. Their `resources` replace the default ones.
    :param parallel: Whether the program can run under MPI. By default it then gets the computer's default
        number of processes, on one node.
    :raises InputError: If the scheduler rejects the resources, or if they request several processes for a
        program that would run without MPI.
    """
    options, scheduler = dict(options or {}), code.computer.get_scheduler()
    use_mpi = options.get("withmpi", code.with_mpi) if code.with_mpi is None else code.with_mpi
    default_count = parallel and use_mpi is not False and code.computer.get_default_mpiprocs_per_machine()
    default_resources: dict[str, Any] = {"tot_num_mpiprocs": default_count or 1}
    if scheduler.job_resource_class.accepts_default_mpiprocs_per_machine():
        default_resources = {"num_machines": 1, "num_mpiprocs_per_machine": default_count or 1}
    elif code.computer.scheduler_type == "core.sge":
        default_resources["parallel_env"] = "mpi"  # The default of aiida-quantumespresso.
    resources = dict(options.get("resources") or default_resources)
    try:
        scheduler.preprocess_resources(resources, default_count or 1)
        process_count = scheduler.create_job_resource(**resources).get_tot_num_mpiprocs()
    except (ValueError, TypeError, ConfigurationError) as error:
        raise InputError(
            f"{code.computer.scheduler_type} rejects the resources {resources}: {error}"
        ) from None
    if use_mpi is None:
        use_mpi = parallel and process_count > 1
    require(
        options.get("withmpi", use_mpi) == use_mpi,
        f"The option withmpi contradicts with_mpi={use_mpi} of the code {code.full_label}: remove it.",
    )
    require(
        use_mpi or process_count == 1 or not parallel,
        f"The resources request {process_count} processes, but {code.full_label} would run without MPI: "
        "request one, or register the code again with `aiida-topoml setup`.",
    )
    thread_count = resources.get("num_cores_per_mpiproc") or 1
    variables = {"OMP_NUM_THREADS": str(thread_count)} | options.get("environment_variables", {})
    options |= {"resources": resources, "withmpi": use_mpi, "environment_variables": variables}
    return {"max_wallclock_seconds": DEFAULT_WALLTIME} | options
