"""Wannier interpolation: lattice operators from their matrices on a k-grid."""

import numpy as np

from aiida_topoml.electronic.operators import Operator
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray

_DISTANCE_TOLERANCE = 1e-3  # Å


def interpolate_operators(
    matrices: ComplexArray, k: FloatArray, grid: IntArray, cell: FloatArray, centres: FloatArray
) -> tuple[Operator, ...]:
    """Fourier-transform Bloch matrices to lattice operators.

    The grid determines O(R) up to a superlattice vector. As in Wannier90, each element is shared equally
    among its nearest images.

    :param matrices: Shape (k_count, operator_count, orbital_count, orbital_count).
    :param k: Fractional coordinates of a uniform grid, shape (k_count, dimension_count).
    :param grid: Number of points along each axis.
    :param cell: Lattice vectors as rows, in Å.
    :param centres: Lattice coordinates, shape (orbital_count, dimension_count).
    """
    cells = np.indices(tuple(grid)).reshape(len(grid), -1).T
    blocks = np.tensordot(np.exp(-2j * np.pi * cells @ k.T) / len(k), matrices, 1)
    images = (np.indices((3,) * len(grid)).reshape(len(grid), -1).T - 1) * grid
    parts = []
    for translation, block in zip(cells, blocks, strict=True):
        bonds = translation + centres - centres[:, None]
        candidates = (translation - np.rint(bonds / grid).astype(np.int64) * grid)[:, :, None] + images
        lengths = np.linalg.norm((candidates + (bonds - translation)[:, :, None]) @ cell, axis=-1)
        is_nearest = lengths < lengths.min(axis=-1, keepdims=True) + _DISTANCE_TOLERANCE
        rows, columns, _ = np.nonzero(is_nearest)
        shares = (block / is_nearest.sum(axis=-1))[:, rows, columns].T
        # A grid that is shifted off Γ gives each image its own phase.
        phases = np.exp(-2j * np.pi * (candidates[is_nearest] - translation) @ k[0])
        parts.append((candidates[is_nearest], rows, columns, shares * phases[:, None]))
    translations, rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return tuple(
        Operator.from_elements(translations, rows, columns, column, len(centres)) for column in values.T
    )
