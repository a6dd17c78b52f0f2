"""The command `photonic wilson`."""

from typing import Any

import click
import numpy as np

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.photonic.common import (
    CRYSTAL_HELP,
    TABLE_OPTIONS,
    build_gyromagnetic_option,
    launch_on_crystal,
)
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.cli.shell import format_command
from aiida_topoml.io.records import to_json
from aiida_topoml.photonics import TopologySettings


def format_result(node: Any, rows: list[tuple[str, str]], *extra_lines: str) -> list[str]:
    """Format the description of `node`, the (name, text) `rows`, `extra_lines` and the plot command."""
    hint = f"Plot it with `{format_command('verdi')} data topoml plot {node.pk}`."
    return [node.get_description(), *(f"{name:<15}{text}" for name, text in rows), *extra_lines, "", hint]


def format_gap(edges: tuple[float, float], gap: float) -> tuple[str, str]:
    """Return the row for a relative `gap` between the frequencies `edges`."""
    if abs(gap) < 5e-4:
        return "Gap", f"none, and no overlap: the bands meet at ωa/2πc = {edges[0]:.4f}"
    frequency_range = f"ωa/2πc from {min(edges):.4f} to {max(edges):.4f}"
    return (
        "Gap",
        f"{gap:.1%}, {frequency_range}"
        if gap > 0
        else f"none: the bands overlap by {-gap:.1%}, {frequency_range}",
    )


def _summarize_topology(process: Any) -> Summary:
    node = process.outputs.topology
    topology = node.content
    rows = [format_gap(topology.gap_edges, topology.gap)]
    for point in topology.dirac_points:
        position = "k = ({:+.4f}, {:+.4f})".format(*point.k)
        phase = f"Berry phase {point.berry_phase / np.pi:.3f} π"
        rows.append(("Dirac point", f"{position}, ωa/2πc = {point.frequency:.4f}, {phase}"))
    if any(value is not None for value in topology.band_cherns):
        total, *by_band = (
            "–" if value is None else str(value) for value in (topology.chern, *topology.band_cherns)
        )
        rows.append(("Chern number", total + f"; band by band {', '.join(by_band)}" * (topology.band > 1)))
    if topology.bulk_polarization is not None:
        rows.append(("Polarisation", "{:.3g} R1 + {:.3g} R2".format(*topology.bulk_polarization)))
    if topology.corner_charge is not None:
        formula = f"from the C{topology.rotation_order} rotation about the origin"
        remark = "; nominal, since the edges are charged too" * any(topology.bulk_polarization)
        rows.append(("Corner charge", f"{topology.corner_charge:.3g}, {formula}{remark}"))
    elif topology.status == "gapped":
        rows.append(("Corner charge", f"none: {topology.reason}"))
    loops = {"wilson_k": topology.wilson_k, "wannier_centres": topology.wannier_centres}
    return to_json(topology.summary() | loops), format_result(node, rows)


@click.command(epilog=CRYSTAL_HELP)
@click.argument("crystal")
@build_options(TopologySettings, "polarization", "band", "steps")
@build_gyromagnetic_option(TopologySettings)
@TABLE_OPTIONS
@pass_launcher
def wilson(launcher: Launcher, crystal: str) -> None:
    """Compute the Wilson loops, Dirac points and invariants of CRYSTAL.

    The invariants are the Chern numbers, the polarisation and the corner charge of the bands below a gap.
    """
    launch_on_crystal(launcher, "topoml.photonic.wilson", "topology", _summarize_topology, crystal)
