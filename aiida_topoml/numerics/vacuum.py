"""The vacuum criterion that distinguishes a layer from a bulk crystal."""

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray

MIN_VACUUM = 5.5  # Å between atomic planes; the interlayer gaps of layered crystals stay below 4.5 Å.


def compute_plane_gaps(cell: FloatArray, positions: FloatArray, axis: int) -> tuple[FloatArray, FloatArray]:
    """Return the sorted fractional coordinates along `axis`, and the distance in Å from each to the next.

    :param cell: Lattice vectors in Å as rows, shape (3, 3).
    :param positions: Cartesian atomic positions in Å, shape (atom_count, 3).
    :param axis: Index of a lattice vector. Distances are measured normal to the other two.
    """
    reciprocal = np.linalg.inv(cell)[:, axis]
    heights = np.sort(positions @ reciprocal % 1)
    return heights, np.diff(heights, append=heights[0] + 1) / np.linalg.norm(reciprocal)
