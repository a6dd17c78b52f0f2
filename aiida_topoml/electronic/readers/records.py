"""Reading numbers from Fortran's text files, one record (line) at a time."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from scipy.io import FortranEOFError, FortranFile

from aiida_topoml.errors import require
from aiida_topoml.io.fortran import parse_real, split_items
from aiida_topoml.io.text import decode_text, translate_errors
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray

MAX_FILE_BYTES = 2**30
MAX_INPUT_FILE_BYTES = 2**21  # Size limit of a .win, a wt.in or a _centres.xyz.
_MAX_COORDINATE = 1e4
_NUMERIC_LINE = re.compile(r"\s*(\d+\*)?[-+.\d][-+.\deEdD]*(?![^\s,;!])")


def check_file_size(path: Path) -> None:
    """Raise `InputError` if the file at `path` is empty or exceeds the limit for its type."""
    size = path.stat().st_size
    limit = MAX_INPUT_FILE_BYTES if path.suffix.lower() in (".win", ".in", ".xyz") else MAX_FILE_BYTES
    require(size, f"{path.name} is empty: write or copy it again")
    require(
        size <= limit,
        f"{path.name} has {size / 2**20:,.0f} MB and the limit is {limit // 2**20:,} MB: "
        "check that it is the right file, or use a model with fewer orbitals",
    )


def read_text(path: Path) -> str:
    """Return the decoded content of the file at `path`, after checking its size."""
    check_file_size(path)
    return decode_text(path.read_bytes(), path.name)


def read_binary_records(path: Path) -> list[np.ndarray]:
    """Return the bytes of each record of the unformatted Fortran file at `path`."""
    check_file_size(path)
    records = []
    with FortranFile(path) as file, suppress(FortranEOFError):
        while True:
            records.append(file.read_record(np.uint8))
    return records


def translate_parse_errors(path: Path, section: str) -> AbstractContextManager[None]:
    """Convert the errors of malformed content to an `InputError` that names `path` and `section`."""
    return translate_errors(f"{path.name}: cannot read {section}", "Correct it or write it again")


def parse_vectors(lines: Sequence[str], label_count: int = 0) -> FloatArray:
    """Parse three coordinates from each line, and ignore the rest of the line.

    :param label_count: The number of items that precede the coordinates.
    :return: An array of shape (line_count, 3).
    """
    rows = [split_items(line)[label_count:] for line in lines]
    for line, row in zip(lines, rows, strict=True):
        if len(row) < 3 or (len(row) > 3 and row[3].isdecimal() and re.search(r"\d,\d", line)):
            raise ValueError(f"'{line.strip()}' does not have three coordinates")
    vectors = np.array([[parse_real(item) for item in row[:3]] for row in rows]).reshape(-1, 3)
    if (abs(vectors) > _MAX_COORDINATE).any():
        raise ValueError(f"{abs(vectors).max():g} is too large for a coordinate")
    return vectors


class RecordReader:
    """A cursor over the non-empty lines of a numeric file. Like Fortran, each read starts on a new line.

    :param path: The file.
    :param has_title: Whether the first line is a title. Further lines of text before the numbers are skipped.
    """

    def __init__(self, path: Path, *, has_title: bool = True) -> None:
        self.path = path
        self._all_lines = read_text(path).split("\n")
        self.lines = list(filter(str.strip, self._all_lines))
        indices = range(has_title and bool(self._all_lines[0].strip()), len(self.lines))
        self.position = next((i for i in indices if _NUMERIC_LINE.match(self.lines[i])), len(self.lines))

    def read_values(self, count: int) -> list[float]:
        """Read `count` numbers, which may span several lines, and discard the rest of the last line."""
        values: list[float] = []
        while len(values) < count:
            values += self._parse_line(self._consume_lines(1)[0], count - len(values))
        return values

    def read_counts(self, count: int) -> list[int]:
        """Read `count` positive integers, as `read_values` does."""
        values = self.read_values(count)
        require(
            all(value > 0 and value % 1 == 0 for value in values),
            f"{self.path.name} does not start with one title line and its sizes: write or copy it again",
        )
        return [int(value) for value in values]

    def read_table(self, row_count: int, column_count: int) -> FloatArray:
        """Read the first `column_count` numbers of each of the next `row_count` lines."""
        return self.parse_rows(self._consume_lines(row_count), column_count)

    def read_complex(self, count: int) -> ComplexArray:
        """Read `count` complex numbers, each of which is a line with its real and imaginary part."""
        return np.asarray(self.read_table(count, 2) @ [1, 1j], complex)

    def parse_rows(self, indices: Sequence[int], column_count: int) -> FloatArray:
        """Parse the first `column_count` numbers of the elements of `lines` at `indices`."""
        with suppress(ValueError):
            lines = [self.lines[index] for index in indices]
            table = np.loadtxt(lines, comments=None, usecols=range(column_count), ndmin=2)
            if np.isfinite(table).all():
                return table
        # The fallback parser supports Fortran exponents and separators, and reports the malformed line.
        return np.array([self._parse_line(index, column_count, column_count) for index in indices])

    def check_end(self) -> None:
        """Raise `InputError` if lines of numbers remain, since ignoring them would drop data."""
        require(
            not any(map(_NUMERIC_LINE.match, self.lines[self.position :])),
            f"{self.path.name} has more lines of numbers than expected: it lacks its title line, "
            "its sizes are wrong, or it is from another run; write or copy it again",
        )

    def _consume_lines(self, line_count: int) -> range:
        require(
            self.position + line_count <= len(self.lines),
            f"{self.path.name} is truncated, or lacks its title line: "
            f"it ends {self.position + line_count - len(self.lines):,} lines early; write or copy it again",
        )
        self.position += line_count
        return range(self.position - line_count, self.position)

    def _parse_line(self, index: int, max_count: int, min_count: int = 0) -> list[float]:
        try:
            items = split_items(self.lines[index])[:max_count]
            if len(items) < min_count:
                raise ValueError(f"it has {len(items)} of {min_count} numbers")
            return [parse_real(item) for item in items]
        except ValueError:
            line_number = np.flatnonzero([bool(line.strip()) for line in self._all_lines])[index] + 1
            with translate_parse_errors(self.path, f"line {line_number}"):
                raise
