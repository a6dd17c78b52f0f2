"""The `verdi data topoml` commands."""

from pathlib import Path
from typing import Any

import click
from aiida import orm
from aiida.cmdline.utils.decorators import with_dbenv

from aiida_topoml.cli.groups import ErrorHandlingGroup
from aiida_topoml.cli.options import FORCE, OUTPUT_FILE, check_output_path
from aiida_topoml.cli.profiles import find_node
from aiida_topoml.errors import require
from aiida_topoml.io.files import write_atomically
from aiida_topoml.io.formatting import format_table, strip_control_characters
from aiida_topoml.plotting import encode_figure

NODE = click.argument("identifier", metavar="NODE")


def _find_record_node(identifier: str) -> Any:
    from aiida_topoml.data.conversion import get_node_classes

    return find_node(identifier, *get_node_classes().values())


@click.group(cls=ErrorHandlingGroup)
def topoml() -> None:
    """Inspect the crystals, models, labels and other results of aiida-topoml."""


@topoml.command("list")
@click.option("-k", "--kind", metavar="KIND", help="List only nodes of this kind, such as crystals or label.")
@click.option(
    "-l", "--limit", type=click.IntRange(min=1), help="The maximum number of nodes; the newest are listed."
)
@with_dbenv()
def list_nodes(kind: str | None, limit: int | None) -> None:
    """List the nodes, oldest first."""
    from aiida_topoml.data.conversion import get_node_classes

    classes = get_node_classes()
    require(kind in (None, *classes), f"There is no kind {kind!r}: use one of {', '.join(classes)}.")
    query = orm.QueryBuilder().append(
        classes[kind] if kind else tuple(classes.values()), tag="node", project="*"
    )
    # The label of the link from its creator gives a node's role: a data set, designs or a test set.
    query.append(orm.CalculationNode, with_outgoing="node", outerjoin=True, edge_project="label")
    query.order_by({"node": {"id": "desc"}}).limit(limit)
    rows = [
        [
            node.pk,
            f"{node.ctime.astimezone():%Y-%m-%d %H:%M}",
            node.kind,
            node.label or role or "",
            node.get_description(),
        ]
        for node, role in reversed(query.all())
    ]
    click.echo("\n".join(format_table(rows, ["PK", "created", "kind", "label", "content"])))


@topoml.command()
@NODE
@with_dbenv()
def show(identifier: str) -> None:
    """Describe a node."""
    node = _find_record_node(identifier)
    heading = [
        f"{type(node).__name__}<{node.pk}> {node.uuid}",
        strip_control_characters(node.get_description()),
    ]
    click.echo("\n".join([*heading, "", *node.format_details()]))


@topoml.command()
@NODE
@click.option(
    "--figure",
    "name",
    metavar="NAME",
    help="The figure name, such as provenance. An unknown name lists the valid ones.  [default: the first]",
)
@click.option("--row", type=int, help="Plot this crystal of a batch, counted from 0.")
@click.option("-o", "--output", type=OUTPUT_FILE, help="A .png, .pdf or .svg file.  [default: FIGURE-PK.png]")
@FORCE
@with_dbenv()
def plot(identifier: str, name: str | None, row: int | None, output: Path | None, force: bool) -> None:
    """Plot a node into a file."""
    from aiida_topoml.cli.figures import get_figure_names, plot_node

    node = find_node(identifier, orm.Node)
    name = name or ("bands" if row is not None else get_figure_names(node)[0])
    output = output or Path(f"{name}-{node.pk}.png")
    image_format = output.suffix[1:].lower()
    require(
        image_format in ("png", "pdf", "svg"),
        f"{output} has no known image type: end the name in .png, .pdf or .svg.",
    )
    check_output_path(output, force)
    write_atomically(output, encode_figure(plot_node(node, name, row), image_format))
    click.echo(f"Wrote {output}")


@topoml.command()
@NODE
@click.option(
    "-F",
    "--format",
    "file_format",
    metavar="FORMAT",
    help="The format, such as json. An unknown name lists the valid ones.  [default: from the file suffix]",
)
@click.option("-o", "--output", type=OUTPUT_FILE, help="The file to write.  [default: standard output]")
@FORCE
@with_dbenv()
def export(identifier: str, file_format: str | None, output: Path | None, force: bool) -> None:
    """Write a node in another format."""
    from aiida_topoml.aiida_internals import get_export_content

    node = _find_record_node(identifier)
    file_format = node.get_format_for_suffix(
        file_format or (output and output.suffix[1:].lower()) or node.default_format
    )
    formats = node.get_export_formats()
    require(
        file_format in formats,
        f"Node {node.pk} has no format {file_format!r}: give --format with one of {', '.join(formats)}.",
    )
    if output is None:
        require(file_format != "npz", "An .npz file is not text: name it with --output.")
        click.echo(get_export_content(node, file_format), nl=False)
    else:
        check_output_path(output, force)
        write_atomically(output, get_export_content(node, file_format))
        click.echo(f"Wrote {output}")


@topoml.command()
@NODE
@with_dbenv()
def lineage(identifier: str) -> None:
    """List the calculations that produced a node, with their settings."""
    from aiida_topoml import queries

    graph = queries.lineage(find_node(identifier, orm.Node))
    for step in (entry for entry in graph.entries if entry.is_process):
        click.echo(strip_control_characters(f"{step.name} <{step.pk}>"))
        for source, target, label in graph.links:
            if target == step.pk and label != "step":
                node = orm.load_node(source)
                value = f": {node.value}" if isinstance(node, orm.Dict | orm.Str) else ""
                click.echo(strip_control_characters(f"  from {label} <{source}>{value}"))
            elif source == step.pk:
                click.echo(f"  made {label} <{target}>")
