"""The command `screen rank`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import FORCE, OUTPUT_FILE, check_output_path, is_node_identifier
from aiida_topoml.cli.screen.sources import build_file_node, read_source
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.cli.shell import format_command
from aiida_topoml.errors import require
from aiida_topoml.io.files import write_atomically
from aiida_topoml.io.formatting import MAX_TABLE_ROWS, strip_control_characters
from aiida_topoml.screening import PAPER_FILTERS, RankingSettings
from aiida_topoml.screening.settings import ValidationSettings


def _format_retraining_hint(process: Any) -> list[str]:
    """Format the command that retrains the same architecture with the new labels."""
    training = process.inputs.model.creator
    if training is None:
        return []
    settings = process.inputs.model.content.settings
    arguments = [
        "screen",
        "train",
        str(training.inputs.dataset.pk),
        str(process.pk),
        "--model",
        settings.model,
    ]
    arguments += ["--use-gaps"] * settings.use_gaps
    if settings.model == "voxel-cnn":
        arguments += ["--autoencoders", str(process.inputs.model.pk)]
    elif "pretraining" in training.inputs:
        arguments += ["--pretrain", str(training.inputs.pretraining.pk)]
    return [f"Train again with `{format_command('aiida-topoml', *arguments)}`."]


def _summarize_ranking(process: Any, output: Path | None) -> Summary:
    node = process.outputs.ranking
    content = node.content
    lines = [
        f"Estimates by the {process.inputs.model.get_description()}",
        node.get_description(),
        *node.format_details(),
    ]
    if output is not None:
        lines.append(f"Wrote {output}")
    elif len(content.candidates) > MAX_TABLE_ROWS:
        lines.append(f"`{format_command('verdi')} data topoml export {node.pk}` writes them all.")
    labels = {
        int(name.removeprefix("rank_")): label
        for name, label in getattr(process.outputs, "labels", {}).items()
    }
    validated = []
    for rank, label in sorted(labels.items()):
        summary, name = label.content.summary(), content.candidates[rank - 1].id
        validated.append({"id": name, "rank": rank, "label": label.uuid})
        validated[-1] |= {key: summary[key] for key in ("status", "reason", "class", "z2", "spin_chern")}
        reason = f" ({summary['reason']})" * bool(summary["reason"])
        lines.append(
            strip_control_characters(
                f"DFT label <{label.pk}> of {name}, rank {rank}: {label.get_description()}{reason}"
            )
        )
    return content.summary() | {"validated": validated}, lines + (
        _format_retraining_hint(process) if labels else []
    )


@click.command()
@click.argument("model")
@click.argument("source", metavar="FILE")
@build_options(RankingSettings, "stable", "non_magnetic", "max_atoms", "new_only", min_gap="EV")
@click.option(
    "--paper-filters", is_flag=True, help="Apply all five filters, with --min-gap 0.1 and --max-atoms 9."
)
@build_option(ValidationSettings, "count", "--validate", metavar="N")
@click.option("-o", "--output", type=OUTPUT_FILE, help="Write a CSV file.")
@FORCE
@pass_launcher
def rank(
    launcher: Launcher, model: str, source: str, paper_filters: bool, output: Path | None, force: bool
) -> None:
    """Rank the structures in FILE by their probability of being non-trivial, according to MODEL.

    MODEL is the PK or UUID of a classifier. FILE is a structure file, a directory of them, or the PK or
    UUID of materials.
    """
    from aiida_topoml.data.classifier import ClassifierData
    from aiida_topoml.data.materials import MaterialsData

    if output is not None:
        require(not launcher.submit, "With --submit, write the table later: `verdi data topoml export`.")
        check_output_path(output, force)
    launcher.configure("topoml.screen", ranking=asdict(PAPER_FILTERS) if paper_filters else {})
    classifier = launcher.load_node(model, ClassifierData)
    pool = (
        launcher.load_node(source, MaterialsData)
        if is_node_identifier(source)
        else build_file_node(read_source(source))
    )

    def export_and_summarize(process: Any) -> Summary:
        if output is not None:
            write_atomically(output, process.outputs.ranking.content.to_csv().encode())
        return _summarize_ranking(process, output)

    launcher.launch(export_and_summarize, model=classifier, materials=pool)
