"""Plain-text tables for the terminal."""

from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

MAX_TABLE_ROWS = 20


def strip_control_characters(text: str) -> str:
    """Replace each character that a terminal would interpret with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_cell(value: Any) -> str:
    """Format a float to four significant digits, None as an empty string, and anything else with `str`."""
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def format_table(rows: Sequence[Sequence[Any]], headers: Sequence[str]) -> list[str]:
    """Return the lines of a table with aligned columns.

    :param rows: The cells of each row. They are converted to strings without control characters.
    :param headers: The column titles.
    """
    cells = [[strip_control_characters(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True).splitlines()
