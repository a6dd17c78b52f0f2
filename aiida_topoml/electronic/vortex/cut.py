"""The hoppings that cross the branch cut between two vortices, compressed to a few channels."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose

_MAX_SITES = 4000


@dataclass(frozen=True, eq=False)
class CutSide:
    """Channels on one side of the cut, indexed by column and row. A row is an (a2 index, orbital) pair."""

    columns: IntArray  # cell index along a1
    heights: IntArray  # cell index along a2, one per row
    orbitals: IntArray  # one per row
    channels: ComplexArray  # (columns, rows, rank)


@dataclass(frozen=True, eq=False)
class Segment:
    """A branch cut segment of `length` cells. Its hopping matrix is below.channels · above.channels†."""

    length: int
    below: CutSide
    above: CutSide

    @property
    def rank(self) -> int:
        return int(self.below.channels.shape[-1])


def build_cut_segment(model: TightBinding, position: FloatArray, length: int, cutoff: float) -> Segment:
    """Factorise the straight bonds that cross the line from `position` to `position` + `length`·a1.

    :param model: The tight-binding model, without flux.
    :param position: Lattice coordinates, shape (2,).
    :param length: Number of cells.
    :param cutoff: Truncation threshold of the channels in eV. Truncation creates a line defect of this
        strength. For `cutoff` ≪ ħv/a, its bound states are much closer to the bands than the probe energies.
    """
    starts, ends, values = _find_crossing_bonds(model, position)
    steps = np.arange(length)[:, None, None] * np.array([1, 0, 0])
    below, row = _find_unique_rows((starts + steps).reshape(-1, 3))
    above, column = _find_unique_rows((ends + steps).reshape(-1, 3))
    values = np.tile(values, length)

    # Most sites in range of the cut have negligible hoppings across it.
    cutoff = max(cutoff, 1e-6 * float(abs(values).max(initial=1e-6)))
    rows = np.flatnonzero(np.bincount(row, abs(values) ** 2) > (cutoff / 8) ** 2)
    columns = np.flatnonzero(np.bincount(column, abs(values) ** 2) > (cutoff / 8) ** 2)
    require(
        max(len(rows), len(columns)) <= _MAX_SITES,
        f"hoppings couple {len(rows)} orbitals across one segment of the cut, and the limit is {_MAX_SITES}",
    )
    matrix = scipy.sparse.csr_array((values, (row, column)), shape=(len(below), len(above)))
    dense = matrix[rows][:, columns].toarray()
    squares, left = scipy.linalg.eigh(dense @ conjugate_transpose(dense), subset_by_value=(cutoff**2, np.inf))
    weights = squares**0.25
    return Segment(
        length,
        _build_cut_side(below[rows], left * weights),
        _build_cut_side(above[columns], conjugate_transpose(dense) @ left / weights),
    )


def _find_crossing_bonds(
    model: TightBinding, position: FloatArray
) -> tuple[IntArray, IntArray, ComplexArray]:
    """Return the lower and upper sites (x, y, orbital) and the hoppings of the bonds through one cell.

    The bonds are those of `model` that cross the line from `position`, in lattice coordinates, to `position`
    + a1.
    """
    terms, first, second = np.nonzero(model.hoppings.matrices)
    translations = model.hoppings.translations[terms]
    origins = model.centres[first] - position
    bonds = translations + model.centres[second] - model.centres[first]
    # One periodic image of a bond crosses the cut for each a2 offset that puts its ends on opposite sides.
    highest = np.floor(-origins[:, 1]).astype(np.int64)
    copies = (highest - np.floor(-origins[:, 1] - bonds[:, 1]).astype(np.int64)).clip(min=0)
    bond = np.repeat(np.arange(len(terms)), copies)
    y = highest[bond] - (np.arange(len(bond)) - np.repeat(copies.cumsum() - copies, copies))
    crossing = origins[bond, 0] - bonds[bond, 0] * (y + origins[bond, 1]) / bonds[bond, 1]
    cells = np.column_stack([np.ceil(-crossing).astype(np.int64), y])
    return (
        np.column_stack([cells, first[bond]]),
        np.column_stack([cells + translations[bond], second[bond]]),
        model.hoppings.matrices[terms, first, second][bond],
    )


def _find_unique_rows(rows: IntArray) -> tuple[IntArray, IntArray]:
    """Compute `np.unique(rows, axis=0, return_inverse=True)` faster, by encoding each row as one key."""
    lowest = rows.min(axis=0, initial=0)
    keys = np.ravel_multi_index(tuple((rows - lowest).T), tuple(rows.max(axis=0, initial=0) - lowest + 1))
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], inverse


def _build_cut_side(sites: IntArray, channels: ComplexArray) -> CutSide:
    columns, column = np.unique(sites[:, 0], return_inverse=True)
    rows, row = _find_unique_rows(sites[:, 1:])
    table = np.zeros((len(columns), len(rows), channels.shape[1]), complex)
    table[column, row] = channels
    return CutSide(columns, rows[:, 0], rows[:, 1], table)
