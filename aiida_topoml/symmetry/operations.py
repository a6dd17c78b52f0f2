"""Point operations of 2D lattices.

An operation is an integer matrix W that acts on columns of fractional coordinates: r′ = W r. Rows of
fractional k transform as k′ = k W⁻¹.
"""

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.numerics.arrays import IntArray

ROTATION_ORDER_BY_TRACE = {2: 1, -2: 2, -1: 3, 0: 4, 1: 6}


def find_point_operations(lattice: ArrayLike, tolerance: float = 1e-3) -> IntArray:
    """Find the rotations and reflections that map a lattice onto itself.

    :param lattice: Lattice vectors as rows, shape (2, 2) or (2, 3). They need not be reduced.
    :param tolerance: Largest strain by which an operation may differ from an isometry.
    :return: Shape (operation_count, 2, 2), with 2, 4, 8 or 12 operations.
    """
    vectors = np.asarray(lattice, dtype=float)
    metric = vectors @ vectors.T
    basis = np.linalg.cholesky(metric)
    max_index = int(metric.max() / np.linalg.det(basis)) + 1
    indices = np.mgrid[-max_index : max_index + 1, -max_index : max_index + 1].reshape(2, -1).T
    # Column i of an operation is a lattice vector with the length of basis vector i.
    length_ratios = np.linalg.norm(indices @ basis, axis=1) / np.linalg.norm(basis, axis=1)[:, None]
    first_images, second_images = (indices[mask] for mask in np.abs(length_ratios - 1) <= tolerance)
    candidates = np.stack(np.broadcast_arrays(first_images[:, None], second_images), -1).reshape(-1, 2, 2)
    stretches = np.linalg.svdvals(basis.T @ candidates @ np.linalg.inv(basis.T))
    return candidates[np.abs(stretches - 1).max(axis=1) <= tolerance]


def find_rotations(lattice: ArrayLike, tolerance: float = 1e-3) -> dict[int, IntArray]:
    """Find the counterclockwise rotations by 2π/n that map a lattice onto itself.

    :param lattice: Lattice vectors in the xy plane as rows, shape (2, 2).
    :param tolerance: Largest strain by which a rotation may differ from an isometry.
    :return: The matrix W, shape (2, 2), for each order n that the lattice has, among 1, 2, 3, 4 and 6.
    """
    handedness = np.linalg.det(np.asarray(lattice, dtype=float))
    return {
        ROTATION_ORDER_BY_TRACE[int(np.trace(operation))]: operation
        for operation in find_point_operations(lattice, tolerance)
        if np.linalg.det(operation) > 0 and operation[1, 0] * handedness >= 0
    }
