"""The command `material proximity`."""

from pathlib import Path

import click

from aiida_topoml.boundaries import ProximitySettings
from aiida_topoml.cli.launcher import Launcher, pass_launcher
from aiida_topoml.cli.material.boundary_options import build_flake_options, launch_boundary
from aiida_topoml.cli.material.sources import SOURCE_OPTIONS
from aiida_topoml.cli.settings_options import build_option, build_options


@click.command()
@SOURCE_OPTIONS
@build_options(ProximitySettings, "pairing", delta="EV", onsite="EV", angle="DEGREES", zeeman="X Y Z")
@build_option(ProximitySettings, "chemical_potential", "--chemical-potential", "--mu", metavar="EV")
@build_flake_options(ProximitySettings)
@pass_launcher
def proximity(launcher: Launcher, source: str, operators: Path | None) -> None:
    """Add pairing to a flake of SOURCE, and test for Majorana modes.

    SOURCE is a tight-binding model, given as for `material label`.
    """
    launch_boundary(launcher, "proximity", source, operators)
