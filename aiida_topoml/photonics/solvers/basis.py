"""Plane-wave basis sets. Wavevectors are in units of 2π/a, so their length is a frequency in vacuum."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry import Lattice
from aiida_topoml.symmetry import P2


def get_reciprocal_vectors(lattice: Lattice) -> FloatArray:
    """Return G1/2π and G2/2π as rows, shape (2, 2).

    :param lattice: R1 and R2 as rows, in units of a.
    """
    return np.linalg.inv(lattice).T.astype(float)


@lru_cache(maxsize=1024)
def get_shortest_wavevectors(lattice: Lattice, k: tuple[float, float], count: int) -> FloatArray:
    """Return the shortest wavevectors k + G, sorted by length.

    :param lattice: R1 and R2 as rows, in units of a.
    :param k: Fractional coordinates.
    :param count: Number of wavevectors.
    :return: Fractional coordinates, shape (count, 2).
    """
    vectors = get_reciprocal_vectors(lattice)
    # The cells whose centres lie within this radius cover a disc with the area of `count` cells.
    radius = np.sqrt(count * abs(np.linalg.det(vectors)) / np.pi) + np.linalg.norm(vectors, axis=1).sum()
    max_m, max_l = np.ceil(radius * np.linalg.norm(lattice, axis=1)).astype(int) + 1
    candidates = np.mgrid[-max_m : max_m + 1, -max_l : max_l + 1].reshape(2, -1).T + np.mod(k, 1)
    return candidates[
        np.argsort(np.linalg.norm(candidates @ vectors, axis=1).round(9), kind="stable")[:count]
    ]


@dataclass(frozen=True)
class StandingWaves:
    """The cosine and sine basis at a C2-invariant k-point: one q of each pair ±q, after q = 0 at Γ.

    :param fractional: q in fractional coordinates, shape (wave_count, 2).
    :param cartesian: q in Cartesian coordinates, shape (wave_count, 2).
    :param cutoff: The length of the shortest q outside the basis.
    :param has_constant: Whether the first wave is q = 0.
    """

    fractional: FloatArray
    cartesian: FloatArray
    cutoff: float
    has_constant: bool


@lru_cache(maxsize=256)
def get_standing_waves(lattice: Lattice, point_index: int, pair_count: int) -> StandingWaves:
    """Return the shortest standing waves at a C2-invariant k-point.

    :param lattice: R1 and R2 as rows, in units of a.
    :param point_index: Index into `P2.k_points`.
    :param pair_count: Number of pairs ±q with q ≠ 0.
    """
    waves = get_shortest_wavevectors(lattice, tuple(P2.k_points[point_index]), 4 * pair_count + 16)
    is_in_half_plane = (waves[:, 0] > 0) | ((waves[:, 0] == 0) & (waves[:, 1] >= 0))
    waves = waves[is_in_half_plane][: pair_count + 1 + (point_index == 0)]
    cartesian = waves @ get_reciprocal_vectors(lattice)
    return StandingWaves(waves[:-1], cartesian[:-1], float(np.linalg.norm(cartesian[-1])), point_index == 0)


def get_zone_boundary(lattice: Lattice) -> FloatArray:
    """Trace the boundary of the first Brillouin zone through B, a corner, A, the next corner, and Y.

    B, A and Y are the midpoints of the edges of the hexagonal zone. In a rectangular zone, one of them
    coincides with both corners.

    :param lattice: R1 and R2 as rows, in units of a.
    :return: Fractional coordinates, shape (5, 2).
    """
    reciprocal, midpoints = get_reciprocal_vectors(lattice), [np.zeros(2)]
    for name in "BAY":
        images = get_shortest_wavevectors(lattice, tuple(P2.k_points[P2.point_names.index(name)]), 4)
        lengths = np.linalg.norm(images @ reciprocal, axis=1).round(9)
        distances = np.linalg.norm((images - midpoints[-1]) @ reciprocal, axis=1).round(9)
        midpoints.append(images[np.lexsort((*-images.T[::-1], distances, lengths))[0]])
    # A corner lies on the perpendicular bisectors through two consecutive midpoints.
    normals = np.array([midpoints[1:3], midpoints[2:4]]) @ reciprocal
    corners = np.linalg.solve(normals, np.vecdot(normals, normals)[..., None])[..., 0] @ np.transpose(lattice)
    return np.insert(midpoints[1:], (1, 2), corners.round(12) + 0.0, axis=0)


def get_zone_corner(lattice: Lattice) -> FloatArray:
    """Return K, a corner of the Brillouin zone. The other corners are equivalent to K or to −K.

    :param lattice: R1 and R2 as rows, in units of a.
    :return: Fractional coordinates, shape (2,).
    """
    return get_zone_boundary(lattice)[1]
