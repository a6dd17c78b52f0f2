"""The checks of `doctor`. Each returns a description, or raises `InputError` with the remedy."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from aiida.manage import get_manager
from aiida.manage.configuration import get_config

from aiida_topoml.cli import profiles
from aiida_topoml.environment import codes, pseudos
from aiida_topoml.errors import InputError, require
from aiida_topoml.photonics.solvers import mpb


def _check_profile(name: str | None) -> str:
    require(get_config(create=True).profile_names, "`aiida-topoml setup` or any first run creates one.")
    profiles.load_profile(name, create=False)
    profile: Any = get_manager().get_profile()
    return f"{profile.name} ({profile.storage_backend})"


def _check_broker() -> str:
    profile: Any = get_manager().get_profile()
    broker = profile.process_control_backend
    require(broker, "--submit needs one: run `verdi profile configure-broker core.zeromq`.")
    return broker


def _check_code(port: str, code: Any) -> str:
    path = codes.locate_program(port, code.computer, str(code.filepath_executable), code.prepend_text)
    return f"{code.full_label}: {path}, through {code.default_calc_job_plugin}"


def _check_dft_program(port: str, has_profile: bool) -> str:
    program = codes.PROGRAMS[port]
    try:
        require(has_profile, f"No {program.name} is registered: run `aiida-topoml setup`.")
        computer = None if port == "pw_code" else codes.get_default_code("pw_code").computer
        if port == "code" and computer is not None and codes.is_local(computer):
            return "the running interpreter"
        code = codes.get_default_code(port, computer)
    except InputError as error:
        is_absent = port != "code" and not shutil.which(program.name)
        raise InputError(f"{error}" + f" It is not on PATH: {program.install_hint}." * is_absent) from None
    return _check_code(port, code)


def _check_pseudos(has_profile: bool) -> str:
    require(has_profile, "`aiida-topoml setup` downloads them, or installs UPF files with --pseudos.")
    family = pseudos.find_family()
    return f"{family.label}: {family.count()} elements"


def _check_mpb(has_profile: bool) -> str:
    code = None
    with contextlib.suppress(InputError):
        code = codes.get_default_code("mpb_code") if has_profile else None
    return mpb.find_interpreter() if code is None else _check_code("mpb_code", code)


def _run_check(name: str, check: Callable[..., str], *arguments: Any) -> tuple[str, bool, str]:
    try:
        return name, True, check(*arguments)
    except InputError as error:
        return name, False, str(error)


def run_checks(profile: str | None) -> Iterator[tuple[str, bool, str]]:
    """Check the installation.

    :param profile: The name of an AiiDA profile, or None for the default one.
    :return: For each component, its name, whether it is ready, and its description or the remedy.
    """
    yield (result := _run_check("profile", _check_profile, profile))
    if has_profile := result[1]:
        yield _run_check("broker", _check_broker)
    is_ready = True
    for port, program in codes.PROGRAMS.items():
        if port != "code" or is_ready:
            yield (result := _run_check(program.name, _check_dft_program, port, has_profile))
            is_ready &= result[1]
    yield _run_check("pseudopotentials", _check_pseudos, has_profile)
    yield _run_check("MPB", _check_mpb, has_profile)
