"""The command `photonic edges`."""

import math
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
from aiida_topoml.cli.photonic.wilson import format_gap, format_result
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.io.formatting import format_table
from aiida_topoml.io.records import to_json
from aiida_topoml.photonics import InterfaceSettings


def _summarize_interface(process: Any) -> Summary:
    node = process.outputs.interface
    interface = node.content
    summary, columns = interface.summary(), interface.get_mode_columns()
    rows = [
        ("Strip", f"{interface.cells} cells; the error of the bulk frequencies is {interface.error:.1%}"),
        format_gap(interface.gap_edges, summary["gap"]),
    ]
    if interface.shift:
        rows.append(("Cladding", "shifted by {:g} R1 + {:g} R2".format(*np.divide(interface.shift, 2))))
    if interface.gyromagnetic and (count := interface.one_way_modes) is not None:
        direction = f", propagating {'along' if count > 0 else 'against'} R{interface.along}" if count else ""
        rows.append(("One-way modes", f"{abs(count)}{direction}"))
    modes = np.column_stack(list(columns.values())).tolist()
    cells = [[f"{value:.4f}" for value in mode] for mode in modes[:: max(1, math.ceil(len(modes) / 9))]]
    table = ["", *format_table(cells, ["k", "ωa/2πc", "velocity/c", "confinement"])] if modes else []
    summary["modes"] = [dict(zip(columns, mode, strict=True)) for mode in modes]
    summary |= {"kpoints": interface.kpoints, "bulk": interface.bulk}
    return to_json(summary), format_result(node, rows, *table)


@click.command(epilog=CRYSTAL_HELP)
@click.argument("crystal")
@build_options(
    InterfaceSettings, "polarization", "band", "cladding", "cells", "steps", "k", along="1|2", shift="N1 N2"
)
@build_gyromagnetic_option(InterfaceSettings)
@TABLE_OPTIONS
@pass_launcher
def edges(launcher: Launcher, crystal: str) -> None:
    """Compute the bands and fields of an interface of CRYSTAL."""
    launch_on_crystal(launcher, "topoml.photonic.edges", "interface", _summarize_interface, crystal)
