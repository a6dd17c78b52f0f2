"""The command `material campaign`."""

import contextlib
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aiida_topoml.cli.launcher import Launcher, pass_launcher
from aiida_topoml.cli.material import structures
from aiida_topoml.cli.material.label import LABEL_OPTIONS, prepare_label_inputs
from aiida_topoml.cli.settings_options import pop_setting_values
from aiida_topoml.errors import InputError, require
from aiida_topoml.io.formatting import format_cell, format_table

if TYPE_CHECKING:
    from aiida_topoml.workflows.campaign import Campaign, Entry

_POLL_INTERVAL, _DAEMON_CHECK_INTERVAL = 0.5, 60  # seconds
_COLUMN_TITLES = {
    "class": "class",
    "z2": "Z2",
    "spin_chern": "C_s",
    "indirect_gap": "gap (eV)",
    "reason": "reason",
}
_ENTRY_PARSER = click.command(add_help_option=False)(LABEL_OPTIONS(lambda: None))


def _build_entry(launcher: Launcher, name: str, arguments: list[str], dft_options: dict[str, Any]) -> Entry:
    """Parse the `arguments` of the entry `name`, and build its inputs with `launcher`.

    The campaign's `dft_options` are the defaults of each structure.
    """
    from aiida_topoml.workflows.campaign import Entry

    try:
        options = _ENTRY_PARSER.make_context("entry", list(arguments)).params
        setting_values = pop_setting_values(_ENTRY_PARSER, options)
        if structures.is_structure(launcher, options["source"]):
            options |= {key: value for key, value in dft_options.items() if not options[key]}
            setting_values = launcher.setting_values + setting_values
        launcher = replace(launcher, setting_values=setting_values)
        return Entry(name, launcher.get_builder(**prepare_label_inputs(launcher, **options)))
    except click.UsageError as error:
        return Entry(name, refusal=error.format_message())
    except (InputError, OSError) as error:
        return Entry(name, refusal=str(error))


def _run_campaign(campaign: Campaign, max_running: int, *, should_wait: bool) -> None:
    """Submit the entries of `campaign`, with at most `max_running` running at a time.

    Without `should_wait`, one batch is submitted. SIGINT stops the loop after the current submission
    completes.
    """
    from aiida_topoml.calculations.functions import handle_interrupts
    from aiida_topoml.cli.daemon import ensure_daemon, is_daemon_running

    received_signals: list[int] = []
    counts, last_check_time = None, time.monotonic()
    ensure_daemon()
    with handle_interrupts(lambda signal_number, _: received_signals.append(signal_number)):
        while not received_signals and campaign.submit_entries(max_running) and should_wait:
            if counts != (counts := _format_counts(campaign)):
                click.echo(counts, err=True)
            if time.monotonic() > last_check_time + _DAEMON_CHECK_INTERVAL:
                last_check_time = time.monotonic()
                if not is_daemon_running():
                    click.echo("The daemon has stopped.", err=True)
                    return
                campaign.detect_orphans(query_daemon=True)
            time.sleep(_POLL_INTERVAL)


def _format_counts(campaign: Campaign) -> str:
    return ", ".join(f"{count} {state}" for state, count in campaign.count_states().items() if count)


def _build_row(entry: Entry, state: str, process: Any) -> dict[str, Any]:
    from aiida_topoml.workflows.base import describe_failure

    row = {"name": entry.name, "state": state, "process": process and process.uuid, "label": None}
    if state != "done":
        active = [process, *process.called_descendants] if state == "running" else []
        pause_reason = next((node.process_status for node in active if node.paused), None)
        reason = describe_failure(process) if state == "failed" else entry.refusal or pause_reason
        return row | dict.fromkeys(_COLUMN_TITLES) | {"reason": reason}
    attributes = process.outputs.label.base.attributes.all
    status, reason = attributes["status"].replace("_", " "), attributes["reason"]
    row |= {"label": process.outputs.label.uuid, "class": attributes["topological_class"]}
    row |= {key: attributes[key] for key in ("z2", "spin_chern", "indirect_gap")}
    return row | {"reason": reason and f"{status}: {reason}"}


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--max-running",
    type=click.IntRange(1, 100),
    default=4,
    show_default=True,
    help="The number of concurrent labels.",
)
@click.option("--retry", is_flag=True, help="Resubmit the failed entries.")
@click.option("--status", is_flag=True, help="Print the status table without submitting.")
@click.option(
    "--group", metavar="NAME", help="Add the WorkChains to this AiiDA group, which is created if needed."
)
@structures.DFT_OPTIONS
@pass_launcher
def campaign(
    launcher: Launcher,
    file: Path,
    max_running: int,
    retry: bool,
    status: bool,
    group: str | None,
    **dft_options: Any,
) -> None:
    """Label every entry of FILE through the daemon. Run it again to resume.

    FILE is a file or directory of structures, or a text file with the arguments of one `material label` on
    each line. Entries already labelled with the same settings are skipped. With --submit, the command
    submits up to --max-running entries and returns.
    """
    from aiida import orm

    from aiida_topoml.cli.material.campaign_files import read_entries
    from aiida_topoml.workflows.campaign import Campaign

    base_directory, lines = read_entries(file)
    entry_launcher = replace(
        launcher, submit=True, overrides=launcher.overrides and launcher.overrides.absolute()
    )
    with contextlib.chdir(base_directory):
        entries = [_build_entry(entry_launcher, name, arguments, dft_options) for name, arguments in lines]
    require(
        any(entry.builder for entry in entries), f"Nothing can run. {entries[0].name}: {entries[0].refusal}"
    )
    tracker = Campaign(entries, retry=retry)
    if not status and {"running", "waiting"} & set(tracker.get_states()):
        _run_campaign(tracker, max_running, should_wait=not launcher.submit)

    processes, counts = tracker.load_processes(), tracker.count_states()
    if group:
        orm.Group.collection.get_or_create(group)[0].add_nodes(list(filter(None, processes)))
    rows = list(map(_build_row, entries, tracker.get_states(), processes, strict=True))
    if launcher.as_json:
        click.echo(json.dumps({"counts": counts, "entries": rows}))
    else:
        cells = [
            [
                row["name"],
                row["state"],
                process.pk if process else "",
                *(format_cell(row[key]) for key in _COLUMN_TITLES),
            ]
            for row, process in zip(rows, processes, strict=True)
        ]
        table = format_table(cells, ["name", "state", "PK", *_COLUMN_TITLES.values()])
        click.echo("\n".join([*table, "", _format_counts(tracker)]))
        if counts["running"] or counts["waiting"]:
            click.echo("Run the same command again to continue.")
    raise click.exceptions.Exit(int(bool(counts["failed"] or counts["refused"])))
