"""The `query` commands."""

import json
from typing import Any

import click

from aiida_topoml.cli.options import PROFILE, combine_options

_COMMON_OPTIONS = combine_options(
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."), PROFILE
)


@click.group()
def query() -> None:
    """Query results and their provenance."""


def _load_queries(profile: str | None) -> Any:
    """Load an existing profile, and return the module `aiida_topoml.queries`."""
    from aiida_topoml import queries
    from aiida_topoml.cli import profiles

    profiles.load_profile(profile, create=False)
    return queries


def _print_nodes(json_key: str, nodes: list[Any], as_json: bool, headers: dict[str, str]) -> None:
    """Print `nodes` as a table, or if `as_json` as a JSON object with the single key `json_key`.

    `headers` maps the name of each node attribute in the table to its column title.
    """
    from aiida_topoml.io.formatting import format_cell, format_table

    entries = [{"pk": node.pk, "uuid": node.uuid, **node.base.attributes.all} for node in nodes]
    if as_json:
        click.echo(json.dumps({json_key: entries}))
    elif not nodes:
        click.echo(f"No {json_key} match.")
    else:
        rows = [
            [node.pk, node.get_description(), *(format_cell(entry[key]) for key in headers)]
            for node, entry in zip(nodes, entries, strict=True)
        ]
        click.echo("\n".join(format_table(rows, ["PK", "content", *headers.values()])))


@query.command("materials")
@click.option(
    "--class",
    "topological_class",
    type=click.Choice(["trivial", "odd", "even"]),
    help="The topological class.",
)
@click.option("--z2", type=click.IntRange(0, 1), help="The Z2 invariant.")
@click.option(
    "--spin-chern", type=click.FloatRange(0), metavar="N", help="The magnitude of the spin Chern number."
)
@click.option("--min-gap", type=float, metavar="EV", help="The minimum indirect gap, in eV.")
@click.option("--max-gap", type=float, metavar="EV", help="The maximum indirect gap, in eV.")
@click.option("--formula", help="A chemical formula such as MoS2, compared by reduced composition.")
@click.option(
    "--status",
    type=click.Choice(["ok", "undetermined", "not_applicable"]),
    default="ok",
    show_default=True,
    help="The status of the label.",
)
@_COMMON_OPTIONS
def list_materials(profile: str | None, as_json: bool, **conditions: Any) -> None:
    """List the matching labels, in order of decreasing indirect gap."""
    headers = {"indirect_gap": "gap (eV)", "vortex_number": "vortex number", "reason": "reason"}
    _print_nodes("labels", _load_queries(profile).materials(**conditions), as_json, headers)


@query.command("formulas")
@click.option(
    "--lattice", type=float, nargs=4, metavar="X1 Y1 X2 Y2", help="The lattice vectors, in units of a."
)
@click.option("--band", type=click.IntRange(1), help="The band number, from 1.")
@click.option(
    "--polarization", type=click.Choice(["tm", "te"], case_sensitive=False), help="The polarisation."
)
@_COMMON_OPTIONS
def list_formulas(profile: str | None, as_json: bool, **conditions: Any) -> None:
    """List the matching formulas, the most accurate first."""
    formulas = _load_queries(profile).best_formulas(**conditions)
    _print_nodes("formulas", formulas, as_json, {"test_count": "test crystals"})


@query.command("models")
@click.argument("label")
@_COMMON_OPTIONS
def list_models(label: str, profile: str | None, as_json: bool) -> None:
    """List the models that were trained on LABEL.

    LABEL is the PK or UUID of the label of a material, or of a set of labelled materials or crystals.
    """
    from aiida_topoml.cli.profiles import find_node
    from aiida_topoml.data import RecordData

    _print_nodes("models", _load_queries(profile).models_using(find_node(label, RecordData)), as_json, {})


@query.command("behind")
@click.argument("node")
@_COMMON_OPTIONS
def list_dependencies(node: str, profile: str | None, as_json: bool) -> None:
    """List the files, seeds, pseudopotentials and program versions on which NODE depends."""
    from aiida import orm

    from aiida_topoml.cli.profiles import find_node
    from aiida_topoml.io.formatting import format_table

    dependencies = _load_queries(profile).ingredients(find_node(node, orm.Node))
    if as_json:
        click.echo(json.dumps({"ingredients": [dependency._asdict() for dependency in dependencies]}))
    else:
        click.echo("\n".join(format_table(dependencies, ["kind", "name", "version or value", "PK"])))
