"""The command `material edges`."""

from pathlib import Path

import click

from aiida_topoml.boundaries import EdgeSettings
from aiida_topoml.cli.launcher import Launcher, pass_launcher
from aiida_topoml.cli.material.boundary_options import launch_boundary
from aiida_topoml.cli.material.sources import SOURCE_OPTIONS
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.errors import require


@click.command()
@SOURCE_OPTIONS
@build_options(
    EdgeSettings,
    "width",
    "termination",
    "k_points",
    "energy_points",
    "magnetic",
    direction="M N",
    energy="EV",
    window="LOW HIGH",
    broadening="EV",
    band_error="EV",
)
@click.option(
    "--size",
    type=click.IntRange(min=1),
    nargs=2,
    metavar="L1 L2",
    help="Set --direction and --width from a slab that is finite along its longer side and periodic along "
    "the other: 20 1 is 20 cells wide along a1.",
)
@pass_launcher
def edges(launcher: Launcher, source: str, operators: Path | None, size: tuple[int, int] | None) -> None:
    """Compute the ribbon bands and the surface spectral function of SOURCE.

    SOURCE is a tight-binding model, given as for `material label`.
    """
    require(
        not (size and {"--direction", "--width"} & set(launcher.get_flags("edges"))),
        "--size sets the direction and the width: omit --direction and --width, or omit --size.",
    )
    values = {"direction": (0, 1) if size[0] > size[1] else (1, 0), "width": max(size)} if size else {}
    launch_boundary(launcher, "edges", source, operators, **values)
