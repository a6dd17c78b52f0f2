"""The `report` command."""

from pathlib import Path

import click

from aiida_topoml.cli.options import FORCE, OUTPUT_FILE, PROFILE, check_output_path
from aiida_topoml.io.files import write_atomically


@click.command()
@click.argument("identifier", metavar="NODE")
@click.option("-o", "--output", type=OUTPUT_FILE, show_default="report-PK.html", help="The file to write.")
@FORCE
@PROFILE
def report(identifier: str, output: Path | None, force: bool, profile: str | None) -> None:
    """Write a self-contained HTML report of a WorkChain or a result node."""
    from aiida import orm

    from aiida_topoml.cli import page, profiles

    profiles.load_profile(profile, create=False)
    node = profiles.find_node(identifier, orm.Node)
    output = output or Path(f"report-{node.pk}.html")
    check_output_path(output, force)
    write_atomically(output, page.render_report(node).encode())
    click.echo(f"Wrote {output}")
