"""Readers of _hr.dat (dense, or in the sparse format of WannierTools), _tb.dat and _wsvec.dat."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from aiida_topoml.electronic.model import check_orbital_count
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.electronic.readers.records import RecordReader
from aiida_topoml.errors import require
from aiida_topoml.io.fortran import split_items
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray

_MAX_TRANSLATION = 100  # cells
# Weights that map each valid row (R1, R2, R3, m, n) to a unique sort key.
_SORT_WEIGHTS = 512.0 ** np.arange(5)


@lru_cache  # A _wsvec.dat repeats a few distinct lines many thousand times.
def _parse_count(line: str) -> int:
    """Return the non-negative integer at the start of `line`, or 0 if there is none."""
    match = re.match(r"\s*(\d{1,9})(?![^\s,;!])", line)
    return int(match[1]) if match else 0


def read_hoppings(
    path: Path, wsvec_path: Path | None, *, is_sparse: bool = False, energy_unit: float = 1.0
) -> tuple[Operator, ModelMetadata]:
    """Read the hoppings H(R) in three dimensions, divided by their degeneracies.

    :param path: A _tb.dat, or a file of any other name in the format of _hr.dat.
    :param wsvec_path: The _wsvec.dat, among whose nearest images each element is shared, or None.
    :param is_sparse: Whether the file has the sparse format of WannierTools.
    :param energy_unit: The unit of the file's elements in eV.
    :return: The hoppings in eV, and the file's metadata: a _tb.dat includes the cell and the centres.
    """
    is_tb = path.name.lower().endswith("_tb.dat")
    with path.open(encoding="utf-8", errors="replace") as file:  # Refuse a huge model before reading it.
        size_line = "".join(file.read(4096).splitlines()[4 if is_tb else 1 + is_sparse :][:1])
    check_orbital_count(_parse_count(size_line), path.name)

    reader = RecordReader(path)
    cell = reader.read_table(3, 3) if is_tb else None
    (element_count,) = reader.read_counts(1) if is_sparse else (0,)
    (orbital_count,) = reader.read_counts(1)
    check_orbital_count(orbital_count, path.name)
    centres = k_count = None
    if is_sparse:
        # Only some of the sparse files have a line with the number of translations.
        reader.position += len(split_items("".join(reader.lines[reader.position : reader.position + 1]))) < 7
        table = reader.read_table(element_count, 7)
    else:
        degeneracies = reader.read_counts(*reader.read_counts(1))
        shape = len(degeneracies), orbital_count**2
        table = _read_blocks(reader, *shape, 4) if is_tb else reader.read_table(shape[0] * shape[1], 7)
        _check_blocks(path, table[:, :5].reshape(*shape, 5), orbital_count)
        table[:, 5:] /= np.repeat(degeneracies, shape[1])[:, None]
        # Hoppings extend to the boundary of the Wigner-Seitz supercell.
        if min(degeneracies) == 1 < max(degeneracies):
            k_count = round(sum(1 / degeneracy for degeneracy in degeneracies))
        if is_tb:
            positions = _read_blocks(reader, *shape, 8)
            diagonal = positions[~positions[:, :3].any(axis=1) & (positions[:, 3] == positions[:, 4])]
            centres = diagonal[np.argsort(diagonal[:, 3]), 5::2] if len(diagonal) == orbital_count else None
    reader.check_end()

    require(
        abs(table).max() < 1e6,
        f"{path.name} contains the out-of-range number {abs(table).max():g}: write it again",
    )
    indices, elements = (
        table[:, :5].astype(np.int64),
        energy_unit * np.asarray(table[:, 5:] @ [1, 1j], complex),
    )
    require(
        (indices == table[:, :5]).all()
        and 1 <= indices[:, 3:].min() <= indices[:, 3:].max() <= orbital_count,
        f"{path.name} has a fractional translation, or an orbital outside 1 to {orbital_count}: correct it",
    )
    require(
        abs(indices[:, :3]).max() <= _MAX_TRANSLATION,
        f"{path.name} has hoppings over more than {_MAX_TRANSLATION} cells, the limit: use a coarser k-grid",
    )
    if wsvec_path is not None:
        indices, elements = _apply_wsvec(wsvec_path, path, indices, elements)
    rows, columns = indices[:, 3:].T - 1
    hoppings = Operator.from_elements(indices[:, :3], rows, columns, elements, orbital_count)
    return hoppings, ModelMetadata(path.name, orbital_count, cell, centres, k_count=k_count)


def _read_blocks(reader: RecordReader, block_count: int, row_count: int, column_count: int) -> FloatArray:
    """Read `block_count` blocks of a _tb.dat from `reader`, and prepend each block's translation to its rows.

    In the file, a block is a translation followed by `row_count` rows of `column_count` values.
    """
    blocks = ((reader.read_values(3), reader.read_table(row_count, column_count)) for _ in range(block_count))
    return np.vstack(
        [np.hstack([np.tile(translation, (row_count, 1)), rows]) for translation, rows in blocks]
    )


def _check_blocks(path: Path, blocks: FloatArray, orbital_count: int) -> None:
    """Check that each block of indices (R1, R2, R3, m, n) is one complete matrix at its own translation.

    :param path: The file to name in error messages.
    :param blocks: The indices, shape (block_count, `orbital_count`², 5).
    """
    flat_indices = np.sort((blocks[..., 3] - 1) * orbital_count + blocks[..., 4] - 1, axis=1)
    is_complete = (blocks[..., :3] == blocks[:, :1, :3]).all(axis=(1, 2))
    is_complete &= (flat_indices == np.arange(orbital_count**2)).all(axis=1)
    require(
        is_complete.all(),
        f"{path.name}: block {is_complete.argmin() + 1} is not one {orbital_count}×{orbital_count} matrix "
        "at one translation: write the file again",
    )
    require(
        len(np.unique(blocks[:, 0, :3], axis=0)) == len(blocks),
        f"{path.name} lists a translation twice: write it again",
    )


def _apply_wsvec(
    path: Path, hoppings_path: Path, indices: IntArray, elements: ComplexArray
) -> tuple[IntArray, ComplexArray]:
    """Distribute each matrix element equally over its periodic images in the _wsvec.dat at `path`.

    An entry of the file is a line (R1, R2, R3, m, n), a line with the number of images, and a line for the
    shift of each image.

    :param hoppings_path: The file of the hoppings, to name in error messages.
    :param indices: The rows (R1, R2, R3, m, n), shape (element_count, 5).
    :param elements: The matrix element of each row of `indices`.
    """
    reader = RecordReader(path)
    lines, cursor, entry_starts = reader.lines, reader.position, []
    while cursor + 2 < len(lines) and (count := _parse_count(lines[cursor + 1])):
        entry_starts.append(cursor)
        cursor += 2 + count
    starts = np.array([*entry_starts, cursor])
    image_counts = np.diff(starts) - 2
    require(
        cursor <= len(lines) and len(entry_starts) == len(indices),
        f"{path.name} is truncated, lacks its title line or is from another run: "
        f"it has {len(entry_starts)} entries for the {len(indices)} of {hoppings_path.name}; write it again",
    )
    entries = reader.parse_rows(entry_starts, 5)
    entry_order, element_order = (np.argsort(rows @ _SORT_WEIGHTS) for rows in (entries, indices))
    require(
        (entries[entry_order] == indices[element_order]).all(),
        f"{path.name} lists other translations than {hoppings_path.name}: keep only the files of one run",
    )
    shift_lines = np.delete(np.arange(cursor), np.r_[: starts[0], starts[:-1], starts[:-1] + 1])
    shifts = reader.parse_rows(shift_lines.tolist(), 3)
    require(
        abs(shifts).max() <= 2 * _MAX_TRANSLATION,
        f"{path.name} has shifts of over {2 * _MAX_TRANSLATION} cells: write it again",
    )
    source_rows = np.repeat(element_order[entry_order.argsort()], image_counts)
    image_indices = indices[source_rows] + np.pad(shifts.astype(np.int64), ((0, 0), (0, 2)))
    return image_indices, elements[source_rows] / np.repeat(image_counts, image_counts)
