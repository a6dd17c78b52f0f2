"""The command `photonic predict`."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import INPUT_FILE
from aiida_topoml.cli.photonic.common import (
    TABLE_OPTIONS,
    build_json_rows,
    read_table,
)
from aiida_topoml.io.formatting import MAX_TABLE_ROWS


def _summarize_prediction(process: Any) -> Summary:
    from aiida_topoml.data.crystal_tables import describe_class, format_crystal_table
    from aiida_topoml.data.learned import format_baselines

    crystals, arrays = process.outputs.crystals.content, process.outputs.prediction
    classes, in_domain = arrays.get_array("predicted_classes"), arrays.get_array("in_domain")
    rows = slice(MAX_TABLE_ROWS)
    columns = {
        "predicted class": [str(number or "–") for number in classes[rows]],
        "band": [describe_class(number) for number in classes[rows]],
        "caution": ["" if is_inside else "outside the training domain" for is_inside in in_domain[rows]],
    }
    lines = [
        f"Estimates by the {process.inputs.model.get_description()}",
        *format_crystal_table(crystals, columns),
    ]
    lines[1:1] = format_baselines(process.inputs.model.content)
    if not in_domain.all():
        lines.append(
            f"That accuracy does not hold for {(~in_domain).sum():,} of these: use `photonic label` on them."
        )
    return {"crystals": build_json_rows(crystals, {"class": classes, "in_domain": in_domain})}, lines


@click.command()
@click.argument("model")
@click.argument("table", type=INPUT_FILE)
@TABLE_OPTIONS
@pass_launcher
def predict(launcher: Launcher, model: str, table: Path) -> None:
    """Estimate the class of each crystal in TABLE with MODEL.

    MODEL is the PK or UUID of a KAN or of formulas.
    """
    from aiida_topoml.data import FormulasData, KanData

    read_table(table, launcher.configure("topoml.photonic.predict")["table"])
    node = launcher.load_node(model, KanData, FormulasData)
    launcher.launch(_summarize_prediction, model=node, table=launcher.get_file_node(table))
