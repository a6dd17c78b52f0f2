"""Command lines that the output suggests to the user."""

import shlex
import shutil
import sys
from pathlib import Path


def format_command(program: str, *arguments: str) -> str:
    """Return a command that works for the loaded profile, even if this environment is not active."""
    from aiida.manage import get_manager

    installed_path, on_path = Path(sys.argv[0]).with_name(program), shutil.which(program)
    if installed_path.exists() and not (on_path and installed_path.samefile(on_path)):
        program = str(installed_path)
    profile = get_manager().get_profile()
    if profile is not None and profile.name != get_manager().get_config().default_profile_name:
        arguments += ("-p", profile.name)
    return shlex.join([program, *arguments])


def format_plot_hint(pk: int) -> str:
    """Return a hint with the command that plots a node."""
    return f"Plot it with `{format_command('verdi')} data topoml plot {pk}`."
