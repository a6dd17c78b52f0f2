"""Crystal tables: CSV or .npz files with one row per crystal and one column per Fourier component."""

import csv
import difflib
import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from aiida_topoml.errors import InputError, require
from aiida_topoml.io.text import FORMULA_PREFIXES, escape_csv_cell
from aiida_topoml.photonics.crystals import (
    PAPER_COMPONENTS,
    PAPER_LATTICE,
    PAPER_MEAN,
    Crystals,
    get_column_name,
    make_two_tone,
)
from aiida_topoml.photonics.geometry import Lattice, get_canonical_component
from aiida_topoml.photonics.inputs.columns import (
    MAX_BYTES,
    convert_decimal_commas,
    parse_numbers,
    read_columns,
)
from aiida_topoml.settings import settings_class

LATTICE_COLUMNS = ("r1_x", "r1_y", "r2_x", "r2_y")
TONE_COLUMNS = ("tone_low", "tone_high")
_INPUT_COLUMNS = ("name", "mean", "level", *LATTICE_COLUMNS, *TONE_COLUMNS)
_POINT_SUFFIXES = ("gamma", "b", "y", "a")  # In the order of `P2.point_names`.
_COMPONENT_REGEX = re.compile(r"eps_(-?\d{1,9})_(-?\d{1,9})")
_PAPER_COMPONENT_BY_CANONICAL = {
    get_canonical_component(component): component for component in PAPER_COMPONENTS
}
# The columns that cannot define a crystal: annotations, and the results that `to_columns` writes.
_ANNOTATION_REGEX = re.compile(
    r"(note|comment|remark)s?(_.*)?|class|margin|gap|parent|window|fill|feature_size|(material|void)_width|etch"
    rf"|(over|under)_etched_(class|gap)|frequency|(c2|frequency|frequency_error)_({'|'.join(_POINT_SUFFIXES)})"
)


@settings_class("table")
class TableSettings:
    """The properties of the crystals that a table or an image may omit."""

    lattice: Lattice | None = Field(
        None,
        description="The lattice vectors, in units of a. The default is the table's, or else 1 0 0.5 0.8.",
    )
    two_tone: tuple[float, float] | None = Field(
        None,
        description="Threshold each profile at its level, the median by default, into this low and high "
        "permittivity.",
    )


DEFAULT_TABLE_SETTINGS = TableSettings()


def _is_annotation(name: str, cells: Any, column_index: int) -> bool:
    """Test whether a column is a note, a result, unnamed and empty, or the index that pandas writes.

    :param name: The lowercase column name.
    :param cells: The values of the column.
    :param column_index: The zero-based index of the column. Only column 0 can be a pandas index.
    """
    if name not in ("", "unnamed: 0"):
        return bool(_ANNOTATION_REGEX.fullmatch(name))
    return all(re.fullmatch(r"\s*" if column_index else r"\s*\d*\s*", str(cell)) for cell in cells)


def _read_input_columns(content: bytes, filename: str) -> dict[str, Any]:
    """Parse the input columns of `content`, the bytes of the file `filename`, keyed by standard name.

    :raises InputError: If a column is unknown or repeated, or if the column shapes are invalid.
    """
    columns: dict[str, Any] = {}
    for index, (title, cells) in enumerate(read_columns(content, filename)):
        name = title.strip().lower()
        if _is_annotation(name, cells, index):
            continue
        if match := _COMPONENT_REGEX.fullmatch("eps_0_0" if name == "mean" else name):
            component = get_canonical_component((int(match[1]), int(match[2])))
            name = get_column_name(_PAPER_COMPONENT_BY_CANONICAL.get(component, component))
        elif name not in _INPUT_COLUMNS:
            cause = f"is not a Fourier component such as eps_1_-1, nor one of {', '.join(_INPUT_COLUMNS)}"
            if suggestions := difflib.get_close_matches(name, _INPUT_COLUMNS, 1, 0.8):
                cause = f"looks like {suggestions[0]}"
            raise InputError(
                f"Column {title[:60] or index + 1!r} of {filename} {cause}: "
                "rename it, remove it, or prefix its name with note_ to mark it as an annotation."
            )
        require(
            name not in columns,
            f"{filename} gives {name} twice (G and −G count as one, and mean is eps_0_0): keep one column.",
        )
        columns[name] = cells
    shapes = {cells.shape if isinstance(cells, np.ndarray) else (len(cells),) for cells in columns.values()}
    require(
        len(shapes) <= 1 and all(len(shape) == 1 and shape[0] for shape in shapes),
        f"The arrays of {filename} have shapes {sorted(shapes)}: give each column one value per crystal.",
    )
    return columns | convert_decimal_commas(
        {name: cells for name, cells in columns.items() if name != "name"}
    )


def _parse_constant_columns(columns: dict[str, Any], names: tuple[str, ...], option_value: Any) -> Any:
    """Return the value that all rows share in each of `names`, or `option_value` if `columns` lacks them."""
    present = [name for name in names if name in columns]
    if not present:
        return option_value
    require(len(present) == len(names), f"The table has column {present[0]}: give all of {', '.join(names)}.")
    values = np.stack([parse_numbers(columns[name], name) for name in names], axis=1)
    require((values == values[0]).all(), f"{', '.join(names)} differ between rows: split the table.")
    require(
        option_value is None or np.allclose(np.ravel(option_value), values[0]),
        f"The table has {', '.join(names)} = {values[0].tolist()}, not {option_value}: "
        "drop the columns or the option.",
    )
    return values[0]


def _parse_names(cells: Any, filename: str) -> NDArray[np.str_]:
    """Convert the `cells` of the `name` column of `filename` to an array, and undo `escape_csv_cell`."""
    names = [str(cell).strip() for cell in cells]
    names = [
        name[1:] if name[:1] == "'" and name[1:].startswith(FORMULA_PREFIXES) else name for name in names
    ]
    max_length = max(map(len, names))
    require(
        4 * max_length * len(names) <= MAX_BYTES,  # An array pads every name to the longest.
        f"{filename} has a name of {max_length:,} characters, too long for {len(names):,} rows: shorten it.",
    )
    return np.array(names)


def parse_table(content: bytes, filename: str, settings: TableSettings = DEFAULT_TABLE_SETTINGS) -> Crystals:
    """Parse a CSV or .npz crystal table. An unknown column raises `InputError`.

    :param content: The bytes of the file.
    :param filename: The filename, whose suffix selects the format.
    :param settings: The lattice and the permittivities, where the table does not have them.
    """
    columns = _read_input_columns(content, filename)
    coefficients = {
        (int(match[1]), int(match[2])): parse_numbers(cells, name)
        for name, cells in columns.items()
        if (match := _COMPONENT_REGEX.fullmatch(name))
    }
    mean = coefficients.pop((0, 0), PAPER_MEAN)
    require(coefficients, f"{filename} has no coefficient column: name them eps_0_1, eps_1_0, eps_1_1, …")
    components = PAPER_COMPONENTS + tuple(sorted(set(coefficients) - set(PAPER_COMPONENTS)))
    zeros = np.zeros_like(next(iter(coefficients.values())))
    lattice = _parse_constant_columns(columns, LATTICE_COLUMNS, settings.lattice)
    crystals = Crystals.from_coefficients(
        np.stack([coefficients.get(component, zeros) for component in components], axis=1),
        mean=mean,
        components=components,
        lattice=PAPER_LATTICE if lattice is None else np.reshape(lattice, (2, 2)),
    )
    if "name" in columns:
        crystals = replace(crystals, names=_parse_names(columns["name"], filename))
    tones = _parse_constant_columns(columns, TONE_COLUMNS, settings.two_tone)
    levels = parse_numbers(columns["level"], "level", allow_blank=True) if "level" in columns else np.nan
    require(
        tones is not None or np.isnan(levels).all(),
        f"Column 'level' of {filename} needs two-tone crystals: add --two-tone LOW HIGH, or remove it.",
    )
    return crystals if tones is None else make_two_tone(crystals, tones[0], tones[1], levels)


def to_columns(crystals: Crystals) -> dict[str, NDArray[Any]]:
    """Convert crystals to the columns of a table: first those that define them, and then their results.

    :param crystals: Crystals with Fourier coefficients.
    """
    require(crystals.components, "A drawn crystal has no table of coefficients: export its grid as npz.")
    columns: dict[str, Any] = {"name": crystals.names, "eps_0_0": crystals.mean}
    columns |= zip(crystals.columns, crystals.coefficients.T, strict=True)
    if crystals.lattice != PAPER_LATTICE:
        columns |= zip(LATTICE_COLUMNS, np.ravel(crystals.lattice), strict=True)
    if tones := crystals.two_tone:
        columns |= zip((*TONE_COLUMNS, "level"), (tones.low, tones.high, tones.level), strict=True)
    if labels := crystals.labels:
        columns |= {"class": labels.classes, "margin": labels.margins}
        by_point = {
            "c2": labels.c2,
            "frequency": labels.frequencies,
            "frequency_error": labels.frequency_errors,
        }
        columns |= {
            f"{prefix}_{suffix}": values[:, index]
            for prefix, values in by_point.items()
            if values is not None
            for index, suffix in enumerate(_POINT_SUFFIXES)
        }
    columns |= {"gap": crystals.gaps, "parent": crystals.parents}
    columns |= crystals.checks.get_columns() if crystals.checks else {}
    return {
        name: np.broadcast_to(cells, len(crystals)) for name, cells in columns.items() if cells is not None
    }


def format_csv(columns: dict[str, NDArray[Any]]) -> str:
    """Format columns as CSV at full precision. Names are escaped for spreadsheets, and class 0 is blank.

    :param columns: Arrays of equal length, by column name.
    """
    cells = {name: values.tolist() for name, values in columns.items()}
    if "name" in cells:
        cells["name"] = list(map(escape_csv_cell, cells["name"]))
    for name in (name for name in cells if name.endswith("class")):
        cells[name] = [value or None for value in cells[name]]
    text = io.StringIO()
    csv.writer(text).writerows([cells, *zip(*cells.values(), strict=True)])
    return text.getvalue()
