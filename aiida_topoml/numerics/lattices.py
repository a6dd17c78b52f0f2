"""Two-dimensional lattices: basis reduction, k-point grids and band paths.

A cell holds the lattice vectors a1 and a2 as rows, with two or three Cartesian components.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.numerics.arrays import FloatArray, IntArray

_REDUCTION_TOLERANCE = 1e-8
_SYMMETRY_TOLERANCE = 5e-3  # relative error of lengths and angles up to which a lattice counts as symmetric
_PATH_POINT_COUNT = 400

# Labels and fractional vertices. The path includes Y, since a model on a square lattice may lack C4.
ORTHOGONAL_PATH = tuple("ΓXMΓYM"), np.array([(0, 0), (1, 0), (1, 1), (0, 0), (0, 1), (1, 1)]) / 2


class BandPath(NamedTuple):
    """A sampled path through the Brillouin zone. Distances are in units of 2π per unit length of the cell."""

    names: tuple[str, ...]  # labels of the vertices
    corners: FloatArray  # (vertex_count, 2): fractional k of the vertices
    ticks: FloatArray  # (vertex_count,): path length at each vertex
    distance: FloatArray  # (point_count,): path length at each point
    k: FloatArray  # (point_count, 2): fractional k of each point


def _embed_cell(cell: FloatArray) -> FloatArray:
    """Return a 3×3 cell with the same metric in the xy plane and a zero third vector, as ASE expects."""
    return np.pad(np.linalg.cholesky(cell @ cell.T), (0, 1))


def reduce_lattice(cell: ArrayLike, *, obtuse: bool = False) -> tuple[FloatArray, IntArray]:
    """Find the two shortest independent vectors of a lattice (Minkowski reduction).

    A basis that is reduced up to rounding changes only in order and sign, and vectors are kept if lengths tie
    within 1e-8.

    :param cell: Lattice vectors, shape (2, 2) or (2, 3).
    :param obtuse: Return an angle of at least 90° between the vectors, instead of at most 90°.
    :return: The reduced cell with the shorter vector first, and the integer matrix T of `T @ cell`.
    """
    vectors, transform = np.asarray(cell, float), np.eye(2, dtype=np.int64)
    if abs(vectors[0] @ vectors[1]) > (0.5 + _REDUCTION_TOLERANCE) * np.vecdot(vectors, vectors).min():
        from ase.geometry import minkowski_reduce

        transform = minkowski_reduce(_embed_cell(vectors), pbc=(True, True, False))[1][:2, :2]
    first, second = transform @ vectors
    if np.linalg.norm(first) > np.linalg.norm(second) + _REDUCTION_TOLERANCE:
        transform = transform[::-1]
    if (first @ second) * (1 if obtuse else -1) > _REDUCTION_TOLERANCE:
        transform[1] *= -1
    return transform @ vectors, transform


def build_k_grid(first_count: int, second_count: int, offset: float = 0.0) -> FloatArray:
    """Build a uniform grid of fractional coordinates in row-major order.

    :param first_count: Number of points along the first axis.
    :param second_count: Number of points along the second axis.
    :param offset: Shift along both axes, in grid steps.
    :return: Shape (first_count × second_count, 2).
    """
    return (np.indices((first_count, second_count)).reshape(2, -1).T + offset) / (first_count, second_count)


def get_high_symmetry_path(cell: ArrayLike) -> tuple[tuple[str, ...], FloatArray]:
    """Return the vertices of a band path that passes through the corners of the Brillouin zone.

    An orthogonal cell gives Γ X M Γ Y M. Any other gives ASE's path for its Bravais lattice, such as Γ M K Γ.

    :param cell: Lattice vectors, shape (2, 2) or (2, 3). They need not be reduced.
    :return: The labels, and the vertices in fractional coordinates of `cell`, shape (vertex_count, 2).
    """
    vectors = np.asarray(cell, float)
    if abs(vectors[0] @ vectors[1]) < _SYMMETRY_TOLERANCE * np.vecdot(vectors, vectors).min():
        return ORTHOGONAL_PATH
    from ase.cell import Cell
    from ase.dft.kpoints import parse_path_string

    reduced, transform = reduce_lattice(vectors)
    options: dict[str, Any] = {"pbc": (True, True, False), "eps": _SYMMETRY_TOLERANCE}
    # ASE's oblique path can leave the first zone unless the basis is reduced and acute.
    if Cell(_embed_cell(reduced)).get_bravais_lattice(**options).name == "HEX2D":
        reduced, transform = vectors, np.eye(2, dtype=np.int64)  # keeps K at (1/3, 1/3) in a 120° cell
    path = Cell(_embed_cell(reduced)).bandpath(npoints=0, **options)
    (labels,) = parse_path_string(path.path)
    vertices = np.array([path.special_points[label][:2] for label in labels]) @ np.linalg.inv(transform).T
    return tuple(label.replace("G", "Γ") for label in labels), vertices.round(12) + 0.0


def build_band_path(cell: ArrayLike, vertices: tuple[Sequence[str], FloatArray] | None = None) -> BandPath:
    """Sample a band path at 400 equidistant points and at its vertices.

    :param cell: Lattice vectors, shape (2, 2) or (2, 3).
    :param vertices: Labels and fractional vertices. The default is `get_high_symmetry_path(cell)`.
    """
    labels, corners = vertices or get_high_symmetry_path(cell)
    segments = np.diff(corners, axis=0) @ np.linalg.pinv(np.asarray(cell, float)).T
    ticks = np.r_[0, np.linalg.norm(segments, axis=1).cumsum()]
    distance = np.sort(np.r_[np.linspace(0, ticks[-1], _PATH_POINT_COUNT), ticks[1:-1]])
    k_points = np.column_stack([np.interp(distance, ticks, component) for component in corners.T])
    return BandPath(tuple(labels), corners, ticks, distance, k_points)


def find_cell_boundaries(positions: FloatArray) -> FloatArray:
    """Find, along each lattice vector, the middle of the widest interval that contains no position.

    :param positions: Fractional coordinates, shape (count, 2).
    :return: Fractional coordinates in [−1/2, 1/2), rounded to six decimals, shape (2,).
    """
    ordered = np.sort(positions % 1, axis=0)
    widths = np.diff(ordered, axis=0, append=ordered[:1] + 1)
    widest = widths.round(6).argmax(axis=0), np.arange(positions.shape[1])
    return (((ordered + widths / 2)[widest].round(6) + 0.5) % 1 - 0.5).round(6)
