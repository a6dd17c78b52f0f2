"""The command `photonic export`."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml import photonics
from aiida_topoml.cli.launcher import Launcher
from aiida_topoml.cli.options import FORCE, OUTPUT_FILE, PROFILE, check_output_path, is_node_identifier
from aiida_topoml.cli.photonic.common import CRYSTAL_HELP, TABLE_OPTIONS, read_table, split_row
from aiida_topoml.cli.settings_options import build_options, pop_setting_values
from aiida_topoml.errors import require
from aiida_topoml.io.files import write_atomically
from aiida_topoml.photonics import ExportSettings, TableSettings
from aiida_topoml.photonics.exports.settings import FORMAT_BY_SUFFIX


@click.command(epilog=CRYSTAL_HELP)
@click.argument("crystal")
@click.option("-o", "--output", required=True, type=OUTPUT_FILE, help="The file to write.")
@build_options(
    ExportSettings,
    "draw",
    "resolution",
    "polarization",
    "band",
    lattice_constant="µm",
    wavelength="µm",
    array="N1 N2",
)
@TABLE_OPTIONS
@FORCE
@PROFILE
def export(crystal: str, output: Path, force: bool, profile: str | None, **options: Any) -> None:
    """Export CRYSTAL as a fabrication layout or as input for another program.

    The suffix of the file selects the format: a layout (.gds), a drawing (.svg), a grid of the permittivity
    (.npz or .h5), a crystal table (.csv), or a script for MPB (.py).
    """
    form = FORMAT_BY_SUFFIX.get(output.suffix.lower())
    require(form, f"{output} has an unknown suffix: use one of {', '.join(FORMAT_BY_SUFFIX)}.")
    check_output_path(output, force)
    values = pop_setting_values(click.get_current_context().command, options)
    source, row = split_row(crystal)
    table = TableSettings(**{option.key: option.value for option in values if option.sections == ("table",)})
    settings = ExportSettings(
        row=row, **{option.key: option.value for option in values if option.sections != ("table",)}
    )
    if is_node_identifier(source):
        from aiida_topoml.data import CrystalsData
        from aiida_topoml.workflows.photonic.table import TableWorkChain

        node = Launcher(profile).load_node(source, CrystalsData)
        crystals = TableWorkChain.load_crystals({"crystals": node}, {"table": table})
    else:
        crystals = read_table(Path(source), table)
    exported = photonics.export(crystals, str(form), settings)
    write_atomically(output, exported.content)
    lattice_constant = exported.lattice_constant
    click.echo(f"Wrote {output}" + (f" at a = {lattice_constant:.6g} µm" if lattice_constant else ""))
    if exported.gap:
        click.echo(f"Centred on {settings.wavelength:g} µm: {exported.gap}")
    if exported.other_gaps:
        click.echo(
            f"Also available with --polarization and --band: {'; '.join(map(str, exported.other_gaps))}"
        )
    if lattice_constant and crystals.checks:
        feature_size = lattice_constant * crystals.checks.widths[row or 0].min()
        click.echo(f"The smallest feature of the periodic crystal is {feature_size:.3g} µm")
