"""The options, arguments and output that the `photonic` commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiida_topoml.cli.launcher import Launcher, Summary
from aiida_topoml.cli.options import combine_options, is_node_identifier
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.photonics import Crystals, TableSettings

CRYSTAL_HELP = (
    "CRYSTAL is NODE:ROW or TABLE:ROW, with rows counted from 0; or a file or node with one crystal."
)


def build_lattice_option(settings_types: type | tuple[type, ...]) -> Any:
    """Return the option `--lattice`, which takes the two vectors as four numbers."""
    return build_option(
        settings_types,
        "lattice",
        type=float,
        nargs=4,
        metavar="X1 Y1 X2 Y2",
        show_default="1 0 0.5 0.8",
        callback=lambda _, __, values: values and (values[:2], values[2:]),
    )


def build_gyromagnetic_option(settings_type: type) -> Any:
    """Return the option `--gyromagnetic`, which takes μ and κ."""
    return build_option(
        settings_type,
        "gyromagnetic",
        type=float,
        nargs=2,
        metavar="MU KAPPA",
        callback=lambda _, __, values: values and {"mu": values[0], "kappa": values[1]},
    )


TABLE_OPTIONS = combine_options(
    build_options(TableSettings, two_tone="LOW HIGH"), build_lattice_option(TableSettings)
)


def read_table(path: Path, settings: TableSettings) -> Crystals:
    """Parse the crystals of a file, without loading a profile.

    :param path: The table file.
    :param settings: The options for parsing the table.
    """
    from aiida_topoml.photonics.inputs.columns import check_file_size
    from aiida_topoml.tasks.crystals import parse_table

    check_file_size(path.stat().st_size, path.name)
    return parse_table(table=((path.name, path.read_bytes()),), settings=settings)


def split_row(crystal: str) -> tuple[str, int | None]:
    """Split the argument CRYSTAL into the file or node, and the row index if it has one."""
    if not Path(crystal).exists() and (match := re.fullmatch(r"(.+):(-?\d+)", crystal)):
        return match[1], int(match[2])
    return crystal, None


def launch_on_crystal(
    launcher: Launcher, entry_point: str, section: str, summarize: Callable[[Any], Summary], crystal: str
) -> None:
    """Launch a WorkChain on the argument CRYSTAL, whose row is a field of `section`.

    :param launcher: The launcher of the command, which holds its settings and options.
    :param entry_point: The entry point of the WorkChain.
    :param section: The settings section that has the field `row`.
    :param summarize: The function that builds the printed summary of the result.
    :param crystal: A table path or a node identifier, with an optional row as for `split_row`.
    """
    from aiida_topoml.data import CrystalsData

    source, row = split_row(crystal)
    settings = launcher.configure(entry_point, **{section: {"row": row}})
    if is_node_identifier(source):
        launcher.launch(summarize, crystals=launcher.load_node(source, CrystalsData))
    else:
        settings[section].select(read_table(Path(source), settings["table"]))
        launcher.launch(summarize, table=launcher.get_file_node(Path(source)))


def build_json_rows(crystals: Crystals, columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Convert columns to one JSON object per crystal, with its name. A class of 0 becomes null."""
    columns = {key: cells for key, cells in {"name": crystals.names, **columns}.items() if cells is not None}
    lists = {key: cells if isinstance(cells, list) else cells.tolist() for key, cells in columns.items()}
    lists |= {
        key: [band_class or None for band_class in lists[key]] for key in lists if key.endswith("class")
    }
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def get_c2_signs(c2: Any) -> list[list[int | None]]:
    """Convert a 2D array of C2 eigenvalues to lists, with null for the undetermined ones."""
    return [[value or None for value in row] for row in c2.tolist()]
