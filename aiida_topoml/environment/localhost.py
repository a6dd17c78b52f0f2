"""The computers and the task code of this machine, which are registered on first use."""

import contextlib
import sys
from pathlib import Path
from typing import Any

from aiida import orm
from aiida.common.exceptions import IntegrityError
from aiida.manage import get_config, get_manager


def get_local_computer(*, for_dft: bool = False) -> orm.Computer:
    """Return this package's own local computer, which leaves the user's `localhost` unchanged.

    :param for_dft: Whether to return the computer for long jobs, which is polled every 2 s. The other is
        polled every 0.1 s, at the cost of a fifth of a core.
    """
    profile = get_manager().get_profile()
    assert profile is not None
    # The UUID distinguishes it from the computer of another profile that an archive has imported.
    label = f"topoml-{'dft-' * for_dft}{profile.uuid[:8]}"
    if not orm.Computer.collection.find({"label": label}):
        computer = orm.Computer(
            label=label,
            hostname="localhost",
            description="Runs aiida-topoml tasks on this machine",
            transport_type="core.local",
            scheduler_type="core.direct",
            workdir=str(Path(get_config().dirpath, "scratch", label)),
        )
        computer.set_minimum_job_poll_interval(2 if for_dft else 0.1)
        computer.set_default_mpiprocs_per_machine(1)
        with contextlib.suppress(IntegrityError):  # Another process has stored it concurrently.
            computer.store()
    computer = orm.load_computer(label)
    if not computer.is_configured:
        with contextlib.suppress(IntegrityError):
            computer.configure(safe_interval=0, use_login_shell=False)
    return computer


def get_or_create_code(
    computer: orm.Computer,
    path: str,
    label: str,
    plugin: str,
    *,
    mpi: bool | None = False,
    prepend: str = "",
) -> orm.InstalledCode:
    """Return the stored code with these settings, creating it if there is none.

    :param path: The absolute path of the executable on `computer`.
    :param label: The label of a new code.
    :param plugin: The entry point of its default CalcJob.
    :param mpi: Whether it runs under MPI. None leaves that to the options of each job.
    :param prepend: Shell lines that precede the executable in each job script.
    """
    filters = {"dbcomputer_id": computer.pk, "attributes.filepath_executable": path}
    codes: list[Any] = orm.QueryBuilder().append(orm.InstalledCode, filters=filters).all(flat=True)
    for code in codes:
        if (code.default_calc_job_plugin, code.with_mpi, code.prepend_text) == (plugin, mpi, prepend):
            return code
    settings: dict[str, Any] = {"default_calc_job_plugin": plugin, "with_mpi": mpi, "prepend_text": prepend}
    return orm.InstalledCode(computer, path, label=label, **settings).store()


def get_local_code(computer: orm.Computer | None = None) -> orm.InstalledCode:
    """Return the `topoml.task` code of the running interpreter.

    :param computer: A computer with the local transport; by default that of `get_local_computer`.
    """
    return get_or_create_code(computer or get_local_computer(), sys.executable, "topoml-task", "topoml.task")
