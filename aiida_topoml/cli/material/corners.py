"""The command `material corners`."""

from pathlib import Path

import click

from aiida_topoml.boundaries import CornerSettings
from aiida_topoml.cli.launcher import Launcher, pass_launcher
from aiida_topoml.cli.material.boundary_options import build_flake_options, launch_boundary
from aiida_topoml.cli.material.sources import SOURCE_OPTIONS
from aiida_topoml.cli.settings_options import build_options


@click.command()
@SOURCE_OPTIONS
@build_options(CornerSettings, energy="EV")
@build_flake_options(CornerSettings)
@pass_launcher
def corners(launcher: Launcher, source: str, operators: Path | None) -> None:
    """Compute the states of a flake of SOURCE, and assign them to its corners.

    SOURCE is a tight-binding model, given as for `material label`.
    """
    launch_boundary(launcher, "corners", source, operators)
