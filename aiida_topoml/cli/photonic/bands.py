"""The command `photonic bands`."""

from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.photonic.common import (
    CRYSTAL_HELP,
    TABLE_OPTIONS,
    build_gyromagnetic_option,
    get_c2_signs,
    launch_on_crystal,
)
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.cli.shell import format_command
from aiida_topoml.io.formatting import format_table
from aiida_topoml.photonics import BandsSettings


def _describe_gap(band: int, gap: float, error: float) -> str:
    if gap <= 0:
        return f"There is no gap above band {band}: it touches or overlaps the next band off the path."
    return (
        f"The gap above band {band} is {gap:.1%} over the whole zone{', within the error' * (gap <= error)}."
    )


def _summarize_bands(process: Any) -> Summary:
    from aiida_topoml.data.bands import from_node

    node = process.outputs.bands
    diagram = from_node(node)
    classes = [band_class or None for band_class in diagram.classes.tolist()]
    rows = [
        [
            name,
            *(
                f"{frequency:.4f}" + ("" if point is None else " +−"[diagram.c2[point, band]])
                for band, frequency in enumerate(values)
            ),
        ]
        for name, point, values in zip(
            diagram.corner_names, diagram.corner_points, diagram.frequencies[diagram.corners], strict=True
        )
    ]
    headers = ["k", *(f"band {band + 1}" for band in range(len(classes)))]
    lines = [
        f"{diagram.polarization.upper()} frequencies ωa/2πc with C2 eigenvalues; "
        f"relative error up to {diagram.error:.0e}",
        *format_table([*rows, ["class", *(band_class or "–" for band_class in classes)]], headers),
        *["A band that touches another at Γ, B, Y or A, or lacks C2 symmetry, has no class."]
        * (None in classes),
        *(_describe_gap(band, gap, diagram.error) for band, gap in diagram.gaps.items()),
        "",
        f"Plot them with `{format_command('verdi')} data topoml plot {node.pk}`.",
    ]
    json_values = {
        "kpoints": diagram.kpoints.tolist(),
        "frequencies": diagram.frequencies.tolist(),
        "classes": classes,
        "c2": get_c2_signs(diagram.c2.T),
        "error": diagram.error,
        "gaps": [{"band": band, "gap": gap} for band, gap in diagram.gaps.items()],
    }
    return json_values, lines


@click.command(epilog=CRYSTAL_HELP)
@click.argument("crystal")
@build_options(BandsSettings, "polarization", "bands", "steps", "solver")
@build_option(
    BandsSettings, "path", "--k", type=float, nargs=2, multiple=True, metavar="K1 K2", show_default=""
)
@build_gyromagnetic_option(BandsSettings)
@TABLE_OPTIONS
@pass_launcher
def bands(launcher: Launcher, crystal: str) -> None:
    """Compute the bands of CRYSTAL along a path, with their C2 eigenvalues and complete gaps."""
    launch_on_crystal(launcher, "topoml.photonic.bands", "bands", _summarize_bands, crystal)
