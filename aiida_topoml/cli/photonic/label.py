"""The command `photonic label`."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import INPUT_FILE
from aiida_topoml.cli.photonic.common import TABLE_OPTIONS, build_json_rows, get_c2_signs, read_table
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.io.records import to_json
from aiida_topoml.photonics import SolverSettings


def _summarize_labels(process: Any) -> Summary:
    from aiida_topoml.data.crystal_tables import format_crystals

    node = process.outputs.labelled
    crystals = node.content
    labels = crystals.labels
    classes = labels.classes
    columns = {
        "class": classes,
        "c2": get_c2_signs(labels.c2),
        "margin": labels.margins,
        "reason": [None if band_class else labels.reason(row) for row, band_class in enumerate(classes)],
        "frequencies": to_json(labels.frequencies),
        "frequency_errors": to_json(labels.frequency_errors),
    }
    return {"crystals": build_json_rows(crystals, columns)}, [
        node.get_description(),
        *format_crystals(crystals),
    ]


@click.command()
@click.argument("table", type=INPUT_FILE)
@build_options(SolverSettings, "polarization", "band", "solver", "frequencies")
@TABLE_OPTIONS
@pass_launcher
def label(launcher: Launcher, table: Path) -> None:
    """Compute the class of each crystal in TABLE with a band solver.

    TABLE is a CSV or .npz file with the columns eps_0_1, eps_1_0, eps_1_1, eps_1_-1, … (absent ones are 0),
    and optionally mean or eps_0_0 (20), level and name. It may also be one crystal: a YAML file of circles
    and polygons, or an image of the cell.
    """
    from aiida_topoml.photonics.classification.labelling import check_solvable

    settings = launcher.configure("topoml.photonic.label")
    check_solvable(read_table(table, settings["table"]), settings["solver"])
    launcher.launch(_summarize_labels, table=launcher.get_file_node(table))
