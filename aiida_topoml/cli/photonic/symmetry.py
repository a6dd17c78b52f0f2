"""The command `photonic symmetry`."""

from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.photonic.common import (
    CRYSTAL_HELP,
    TABLE_OPTIONS,
    build_gyromagnetic_option,
    launch_on_crystal,
)
from aiida_topoml.cli.photonic.wilson import format_result
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.io.records import to_json
from aiida_topoml.photonics import SymmetrySettings


def _summarize_symmetry(process: Any) -> Summary:
    node = process.outputs.symmetry
    return to_json(node.content.summary()), format_result(node, [], *node.format_details())


@click.command(epilog=CRYSTAL_HELP)
@click.argument("crystal")
@build_options(SymmetrySettings, "bands", "polarization", "symmetry_tolerance")
@build_gyromagnetic_option(SymmetrySettings)
@TABLE_OPTIONS
@pass_launcher
def symmetry(launcher: Launcher, crystal: str) -> None:
    """Find the plane group, irreps and multiplets of CRYSTAL.

    Each multiplet is atomic, fragile or stable, according to its irreps and its Wilson loops.
    """
    launch_on_crystal(launcher, "topoml.photonic.symmetry", "symmetry", _summarize_symmetry, crystal)
