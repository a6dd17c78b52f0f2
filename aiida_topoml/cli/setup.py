"""The commands `setup` and `doctor`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aiida_topoml.cli.options import PROFILE
from aiida_topoml.errors import InputError, require

if TYPE_CHECKING:
    from aiida.orm import Computer


def _locate_programs(computer: Computer, prepend: str, options: dict[str, Any]) -> dict[str, str]:
    """Return the path of each program to register, by port. The DFT programs are optional if MPB is found.

    :param computer: The computer to search.
    :param prepend: Shell lines to run first.
    :param options: The values of the command's options, which may name the executables.
    """
    from aiida_topoml.environment import codes
    from aiida_topoml.photonics.solvers import mpb

    executables = {"code": options["python"], "mpb_code": options["mpb_python"]}
    if codes.is_local(computer) and not options["mpb_python"]:
        with contextlib.suppress(InputError):
            executables["mpb_code"] = mpb.find_interpreter()
    dft = {"pw_code": options["pw"] or "pw.x", "wannier90_code": options["wannier90"] or "wannier90.x"}
    is_optional = executables["mpb_code"] and not any(
        options[name] for name in ("pw", "wannier90", "processes", "pseudos")
    )
    if not is_optional or all(codes.find_executable(computer, name, prepend) for name in dft.values()):
        executables = dft | executables
        if not codes.is_local(computer):
            executables["code"] = options["python"] or "python"
    return {
        port: codes.locate_program(port, computer, name, prepend)
        for port, name in executables.items()
        if name
    }


@click.command()
@click.option("--computer", metavar="LABEL", help="A configured AiiDA computer.  [default: this machine]")
@click.option("--pw", metavar="PATH", help="The name or path of pw.x on the computer.  [default: pw.x]")
@click.option("--wannier90", metavar="PATH", help="The name or path of wannier90.x.  [default: wannier90.x]")
@click.option("--python", metavar="PATH", help="A Python interpreter with aiida-topoml.  [default: python]")
@click.option(
    "--mpb-python",
    metavar="PATH",
    help="A Python interpreter with pymeep, for --solver mpb.  [default: TOPOML_MPB_PYTHON, or from PATH]",
)
@click.option(
    "--prepend",
    metavar="LINES",
    default="",
    help="Shell lines that start each job, such as `module load qe`.",
)
@click.option(
    "--processes", type=click.IntRange(1), help="MPI processes of pw.x on this machine.  [default: 1]"
)
@click.option(
    "--pseudos",
    type=click.Path(exists=True, path_type=Path),
    help="A directory or archive of UPF files.  [default: download PseudoDojo]",
)
@click.option(
    "--cutoffs",
    metavar="RY|FILE",
    help="The cutoffs of --pseudos in Ry: one number, or a JSON file by element.",
)
@PROFILE
def setup(computer: str | None, prepend: str, cutoffs: str | None, **options: Any) -> None:
    """Register pw.x, wannier90.x, the pseudopotentials and MPB. The command is idempotent.

    Either pw.x or MPB may be absent.
    """
    from aiida_topoml.cli import profiles
    from aiida_topoml.environment import codes
    from aiida_topoml.environment import pseudos as families
    from aiida_topoml.environment.localhost import get_local_computer

    pseudos, process_count = options["pseudos"], options["processes"]
    require(bool(pseudos) == bool(cutoffs), "--pseudos and --cutoffs go together: give both.")
    require(not (computer and process_count), "A computer has its own number of processes: drop --processes.")
    if pseudos and cutoffs:
        files = families.read_upf_files(pseudos)
        cutoff_table = families.read_cutoffs(cutoffs, list(files))
    profiles.load_profile(options["profile"])

    machine = profiles.find_computer(computer) if computer else get_local_computer(for_dft=True)
    paths = _locate_programs(machine, prepend, options)
    if process_count:
        require(
            process_count == 1 or codes.find_executable(machine, "mpirun", prepend),
            "mpirun was not found, and --processes needs it: --prepend the lines that load it.",
        )
        machine.set_default_mpiprocs_per_machine(process_count)
    for port, path in paths.items():
        has_short_jobs = port == "mpb_code" and not computer
        code = codes.register_code(port, get_local_computer() if has_short_jobs else machine, path, prepend)
        click.echo(f"{codes.ALL_PROGRAMS[port].name:<18}{code.full_label} <{code.pk}>: {path}")
    if "pw_code" not in paths:
        click.echo(f"{'DFT':<18}not set up, since a program is missing: {codes.QE_INSTALL_HINT}")
        return

    if pseudos:
        name = pseudos.resolve().name.partition(".t")[0].removesuffix(".zip")
        family = families.install_family(name, files, cutoff_table)
    else:
        try:
            family = families.find_family()
        except InputError:
            click.echo("Downloading PseudoDojo's fully relativistic PBE family.", err=True)
            family = families.download_pseudo_dojo()
    click.echo(f"{'pseudopotentials':<18}{family.label}: {family.count()} elements")


@click.command()
@PROFILE
def doctor(profile: str | None) -> None:
    """Report the status of each dependency, and how to install missing ones. The command is read-only."""
    from aiida_topoml.cli import checks

    for name, is_ready, text in checks.run_checks(profile):
        click.echo(f"{'ok' if is_ready else 'missing':<9}{name:<18}{text}")
