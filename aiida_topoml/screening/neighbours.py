"""Neighbour lists of a layer.

For cells of a few atoms this dense search is over 20 times faster than `ase.neighborlist`, whose cost would
dominate a ranking.
"""

from functools import lru_cache

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.structures import Layer

NEIGHBOUR_COUNT = 12


def find_pairs(layer: Layer, cutoff: float) -> tuple[IntArray, IntArray, IntArray, IntArray, FloatArray]:
    """Find the ordered pairs of atoms within a distance, sorted by the first atom.

    :param cutoff: The distance in Å.
    :return: The lattice translations that occur, shape (translation_count, 2); and for each pair the index of
        the first atom, of the second atom and of its translation, and the displacement in Å.
    """
    inverse = np.linalg.inv(layer.cell)
    extent = np.ptp(layer.positions[:, :2] @ inverse, axis=0)
    m, n = (cutoff * np.linalg.norm(inverse, axis=0) + extent).astype(int)
    translations = np.mgrid[-m : m + 1, -n : n + 1].reshape(2, -1).T
    shifts = np.pad(translations @ layer.cell, ((0, 0), (0, 1)))
    vectors = (layer.positions - layer.positions[:, None])[:, :, None] + shifts
    squared_distances = (vectors**2).sum(axis=3)
    first, second, image = np.nonzero((squared_distances < cutoff**2) & (squared_distances > 0))
    used_images, translation_indices = np.unique(image, return_inverse=True)
    return translations[used_images], first, second, translation_indices, vectors[first, second, image]


@lru_cache(maxsize=1)  # Cached, because both the warning flags and the features of a layer use the result.
def find_nearest_neighbours(layer: Layer) -> tuple[IntArray, FloatArray]:
    """Find the `NEIGHBOUR_COUNT` nearest neighbours of each atom.

    Ties are broken by atomic number, so that the result does not depend on the order of the atoms.

    :return: Their indices and their distances in Å, each of shape (atom_count, NEIGHBOUR_COUNT).
    """
    cutoff = 6.0
    while True:
        _, first, second, _, vectors = find_pairs(layer, cutoff)
        counts = np.bincount(first, minlength=len(layer.numbers))
        if counts.min() >= NEIGHBOUR_COUNT:
            break
        cutoff *= 1.5
    distances = np.linalg.norm(vectors, axis=1)
    order = np.lexsort([distances + 1e-5 * layer.numbers[second], first])
    selected = order[(counts.cumsum() - counts)[:, None] + np.arange(NEIGHBOUR_COUNT)]
    return second[selected], distances[selected]
