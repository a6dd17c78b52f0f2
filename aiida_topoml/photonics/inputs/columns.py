"""The raw columns of a CSV or .npz crystal table, and their conversion to numbers."""

import io
import re
import zipfile
from typing import Any

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.io.csv import read_csv
from aiida_topoml.io.text import translate_errors
from aiida_topoml.numerics.arrays import FloatArray

MAX_BYTES = 500_000_000

_NUMERIC_COLUMN_PATTERN = r"eps_\S*|mean|level|r[12]_[xy]|tone_\w*"
_THOUSANDS_REGEX = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def check_file_size(size: int, filename: str) -> None:
    """Raise `InputError` for a file above the size limit.

    :param size: The file size in bytes.
    :param filename: The name of the file.
    """
    require(size <= MAX_BYTES, f"{filename} is over the limit of {MAX_BYTES // 10**6} MB: split the table.")


def _read_npz_columns(content: bytes, filename: str) -> list[tuple[str, Any]]:
    with translate_errors(f"{filename} cannot be read", "Save plain arrays with numpy.savez"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_file_size(sum(member.file_size for member in archive.infolist()), filename)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            columns = [(name, np.atleast_1d(arrays[name])) for name in arrays.files]
        return [(name, cells.astype(str) if cells.dtype.kind == "S" else cells) for name, cells in columns]


def read_columns(content: bytes, filename: str) -> list[tuple[str, Any]]:
    """Read the columns of a CSV or .npz table.

    :param content: The bytes of the file.
    :param filename: The filename, whose suffix selects the format.
    :return: Each column name with its cells: an array, or a tuple of strings.
    """
    check_file_size(len(content), filename)
    if filename.lower().endswith(".npz"):
        return _read_npz_columns(content, filename)
    table = read_csv(
        content,
        filename,
        r"eps_-?\d+_-?\d+",
        "eps_0_1, eps_1_0, eps_1_1",
        numeric_pattern=_NUMERIC_COLUMN_PATTERN,
    )
    require(table.line_numbers, f"{filename} has no rows under its column names: add one row per crystal.")
    return list(zip(table.header, table.columns, strict=True))


def convert_decimal_commas(columns: dict[str, Any]) -> dict[str, Any]:
    """Replace decimal commas by points, if any cell shows that commas do not separate thousands.

    :param columns: The cells of the numeric columns, by name.
    """
    text_columns = {name: cells for name, cells in columns.items() if isinstance(cells, tuple)}
    comma_cells = (
        cell for cells in text_columns.values() if "," in "".join(cells) for cell in cells if "," in cell
    )
    if all(_THOUSANDS_REGEX.fullmatch(cell.strip()) for cell in comma_cells):
        return columns
    return columns | {
        name: tuple(cell if "." in cell else cell.replace(",", ".") for cell in cells)
        for name, cells in text_columns.items()
    }


def _parse_number(cell: Any, name: str, row: int, allow_blank: bool) -> float:
    text = str(cell).strip()
    if allow_blank and text.lower() in ("", "nan"):
        return np.nan
    location = f"Row {row} (counted from 0) has {text!r} in column {name}"
    require(
        not _THOUSANDS_REGEX.fullmatch(text),
        f"{location}, where the comma may mark decimals or thousands: write it with a decimal point.",
    )
    try:
        value = float(text.lower().translate(str.maketrans("−d", "-e")))
    except ValueError:
        value = np.nan
    require(np.isfinite(value), f"{location}: give a finite real number.")
    return value


def parse_numbers(cells: Any, name: str, *, allow_blank: bool = False) -> FloatArray:
    """Convert a column to finite floats, or raise `InputError` that names the first invalid cell.

    :param cells: An array, or a tuple of strings.
    :param name: The name of the column.
    :param allow_blank: Whether to return NaN for an empty cell.
    """
    if np.asarray(cells[0]).dtype.kind in "iufU":  # NumPy would also cast dates and complex numbers.
        try:
            if np.isfinite(values := np.array(cells, dtype=float)).all():
                return values
        except ValueError:
            pass  # The slow path accepts Fortran exponents and Unicode minus signs.
    return np.array([_parse_number(cell, name, row, allow_blank) for row, cell in enumerate(cells)])
