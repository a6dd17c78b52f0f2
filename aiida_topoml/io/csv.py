"""Parsing of CSV tables as exported by spreadsheets and NumPy."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiida_topoml.errors import InputError, require


@dataclass(frozen=True, eq=False)
class CsvTable:
    """The content of a CSV file, column by column."""

    header: list[str]  # Column names, stripped of white space; they may repeat or be empty.
    columns: list[Any]  # One per name: a float64 array, or a sequence of unparsed strings.
    line_numbers: Sequence[int]  # The line of each row in the file, counted from 1.
    delimiter: str  # A file with another delimiter than "," may use decimal commas.


def read_csv(
    content: bytes,
    filename: str,
    key_pattern: str,
    expected_header: str,
    *,
    numeric_pattern: str = "(?!)",
    allow_short_rows: bool = False,
) -> CsvTable:
    """Parse a UTF-8 table whose delimiter is a comma, semicolon, tab or, for numeric columns, a space.

    Lines above the header, empty rows and comment lines that start with `#` are skipped.

    :param content: The bytes of the file.
    :param filename: The name of the file in error messages.
    :param key_pattern: A regular expression for a column name. The first line that matches is the header.
    :param expected_header: An example of a header, for the error message if no header is found.
    :param numeric_pattern: A regular expression for the names of numeric columns. They are returned as
        float64 arrays if all their cells are plain numbers, and as strings otherwise.
    :param allow_short_rows: Whether to pad a row that lacks its last cells with empty strings.
    :return: The table, which may have no rows.
    """
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="").readlines()
    except UnicodeDecodeError:
        raise InputError(f"{filename} is not UTF-8 text: save it as CSV UTF-8.") from None
    header_regex = re.compile(
        rf"""(?:^|[,;\t])["'# \xa0]*(?:{key_pattern})["'\s]*(?:[,;\t]|$)"""
        rf"""|(?:{key_pattern})"? +"?(?:{numeric_pattern})""",
        re.IGNORECASE,
    )
    start = next((index for index, line in enumerate(lines) if header_regex.search(line)), None)
    if start is None:
        raise InputError(f"{filename} has no header line: name its columns like {expected_header}.")
    lines[start] = lines[start].lstrip("# ")
    delimiter = max(";\t,", key=lines[start].count)
    if delimiter not in lines[start] and len(lines[start].split()) > 1:
        delimiter, lines = " ", [line.strip() for line in lines]
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        header = [name.strip() for name in next(reader)]
        while not header[-1]:
            header.pop()
        body = lines[(start + reader.line_num) :]
        if columns := _parse_unquoted_columns(header, body, delimiter, numeric_pattern):
            line_numbers = np.flatnonzero([bool(line.strip()) for line in body]) + start + reader.line_num + 1
            return CsvTable(header, columns, line_numbers.tolist(), delimiter)
        for row in reader:
            if "".join(row).strip() and not (row[0].startswith("#") and len(row) < len(header)):
                require(
                    (allow_short_rows or len(row) >= len(header)) and not "".join(row[len(header) :]).strip(),
                    f"Line {start + reader.line_num} of {filename} has {len(row)} cells under {len(header)} "
                    "column names: give every row one cell per column.",
                )
                rows[start + reader.line_num] = (row + [""] * (len(header) - len(row)))[: len(header)]
    except csv.Error as error:
        raise InputError(
            f"Line {start + reader.line_num} of {filename} has an unclosed or misplaced quote ({error})."
        ) from None
    return CsvTable(header, list(zip(*rows.values(), strict=True)) or [()] * len(header), [*rows], delimiter)


def _parse_unquoted_columns(
    header: list[str], lines: list[str], delimiter: str, numeric_pattern: str
) -> list[Any]:
    """Split `lines` at `delimiter` with NumPy's faster reader, or return an empty list if it cannot.

    Columns whose name in `header` matches `numeric_pattern` are parsed as floats, and the others as strings.
    """
    dtypes = [("", float if re.fullmatch(numeric_pattern, name, re.I) else object) for name in header]
    if ("", float) not in dtypes or not any(map(str.strip, lines)) or any('"' in line for line in lines):
        return []
    try:
        rows = np.loadtxt(lines, dtypes, comments=None, delimiter=delimiter.strip(" ") or None, ndmin=1)
    except ValueError:
        return []
    return [rows[name] for name in rows.dtype.names or ()]
