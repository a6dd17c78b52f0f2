"""Boundary-fitted triangular meshes on half of the cell of a two-tone crystal.

A point is a pair of integers, with `PERIOD` units per lattice vector, and a mesh is the array of its triangle
vertices. Points that a translation or the C2 rotation maps onto each other share a key, which imposes the
boundary conditions. Refinement is by newest-vertex bisection: vertices 0 and 1 span the refinement edge.
"""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.geometry import DistanceField, TwoToneGeometry

PERIOD = 3 * 5 * 7 * 2**24
# Divisors of `PERIOD`.
_DIVISORS = np.array([2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128])
# Maximum sagitta of an interface in a triangle, in units of the triangle's size divided by the resolution.
_MAX_SAGITTA = 2.0
_MAX_DEPTH = 16  # Largest number of bisections of an initial triangle.
_MIN_CUT_FRACTION = 1e-3  # Minimum distance of a cut from the ends of an edge, as a fraction of its length.


def get_point_keys(points: IntArray) -> IntArray:
    """Return an integer that identifies each point and its lattice translates.

    :param points: Shape (..., 2).
    :return: Shape (...).
    """
    return points % PERIOD @ (PERIOD, 1)


def _get_folded_keys(points: IntArray) -> IntArray:
    return np.minimum(get_point_keys(points), get_point_keys(-points))


def _get_midpoints(triangles: IntArray) -> IntArray:
    """Return the midpoints of the edges 01, 12 and 20."""
    return (triangles + triangles[:, [1, 2, 0]]) // 2


def _evaluate_level_set(geometry: TwoToneGeometry, points: IntArray) -> FloatArray:
    """Evaluate the level-set function, with bitwise equal values at equivalent points."""
    get_keys = _get_folded_keys if geometry.has_c2_symmetry[0] else get_point_keys
    keys, inverse = np.unique(get_keys(points), return_inverse=True)
    values = geometry.evaluate_level_set(np.stack(np.divmod(keys, PERIOD), axis=1) / PERIOD)
    return values[inverse].reshape(points.shape[:-1])


def _sample_triangles(geometry: TwoToneGeometry, triangles: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the `geometry` level set at the `triangles` vertices, and its nonlinear part at midpoints."""
    at_vertices, at_midpoints = _evaluate_level_set(
        geometry, np.stack([triangles, _get_midpoints(triangles)])
    )
    return at_vertices, at_midpoints - (at_vertices + at_vertices[:, [1, 2, 0]]) / 2


def _bisect_triangles(triangles: IntArray) -> IntArray:
    first, second, apex = triangles.transpose(1, 0, 2)
    middle = (first + second) // 2
    return np.concatenate([np.stack([apex, first, middle], axis=1), np.stack([second, apex, middle], axis=1)])


def refine_uniformly(triangles: IntArray) -> IntArray:
    """Split each triangle into four similar ones, which divides the discretisation error by four.

    :param triangles: Shape (triangle_count, 3, 2).
    """
    points = np.concatenate([triangles, _get_midpoints(triangles)], axis=1)
    return points[:, [(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)]].reshape(-1, 3, 2)


def _refine_marked(triangles: IntArray, is_marked: BoolArray) -> tuple[IntArray, IntArray]:
    """Bisect the marked triangles without hanging nodes; return the unchanged and the new triangles."""
    keys, edges = np.unique(_get_folded_keys(_get_midpoints(triangles)), return_inverse=True)
    edges, is_cut = edges.reshape(-1, 3), np.zeros(len(keys), dtype=bool)
    while not is_cut[edges[is_marked, 0]].all():
        is_cut[edges[is_marked, 0]] = True
        is_marked = np.asarray(is_cut[edges].any(axis=1))
    children = _bisect_triangles(triangles[is_marked])
    is_cut_again = is_cut[edges[is_marked][:, [2, 1]].T.ravel()]
    new = np.concatenate([children[~is_cut_again], _bisect_triangles(children[is_cut_again])])
    return triangles[~is_marked], new


def _has_curved_interface(geometry: TwoToneGeometry, triangles: IntArray, resolution: int) -> BoolArray:
    """Test whether an interface of `geometry` may cross each of `triangles` too curved for `resolution`."""
    values, deviations = _sample_triangles(geometry, triangles)
    low, high, deviation = values.min(axis=1), values.max(axis=1), np.abs(deviations).max(axis=1)
    may_be_crossed = (low < 2 * deviation) & (high > -2 * deviation)
    return may_be_crossed & (deviation * resolution > _MAX_SAGITTA * (high - low))


def build_adaptive_mesh(
    geometry: TwoToneGeometry, resolution: int, material_bisections: int = 0
) -> tuple[IntArray, float]:
    """Triangulate half of the cell, with refinement at narrow necks and at curved interfaces.

    :param geometry: One crystal.
    :param resolution: Approximate number of divisions across the cell before refinement.
    :param material_bisections: Number of initial bisections of the triangles in the high permittivity.
    :return: The triangles, shape (triangle_count, 3, 2), and the fraction of the cell in which a Fourier
        level set is unresolved at the maximum depth. A `DistanceField` marks such features itself.
    """
    lattice = np.array(geometry.lattice)
    ideal_counts = resolution * np.linalg.norm(lattice, axis=1) / np.sqrt(abs(np.linalg.det(lattice)))
    counts = _DIVISORS[np.abs(np.log(_DIVISORS / ideal_counts[:, None])).argmin(axis=1)]
    square = np.array([[(1, 0), (0, 1), (0, 0)], [(0, 1), (1, 0), (1, 1)]])
    if lattice[0] @ lattice[1] < 0:  # Cut along the shorter diagonal.
        square[..., 0] = 1 - square[..., 0]
    origins = np.mgrid[0 : counts[0], 0 : counts[1] // 2].reshape(2, -1).T
    active = (origins[:, None, None] + square).reshape(-1, 3, 2) * (PERIOD // counts)
    for _ in range(material_bisections):
        is_in_material = _evaluate_level_set(geometry, np.stack([active, -active])).max(axis=(0, 2)) > 0
        active = np.concatenate(_refine_marked(active, is_in_material))
    converged, depth = active[:0], _MAX_DEPTH
    # Triangles smaller than the grid spacing do not improve the accuracy.
    if isinstance(geometry, DistanceField):
        depth = int(2 * np.log2(geometry.grid_size / resolution))
    for _ in range(depth):
        is_marked = _has_curved_interface(geometry, active, resolution)
        if not geometry.has_c2_symmetry[0]:  # The other half of the cell uses the rotated triangles.
            is_marked |= _has_curved_interface(geometry, -active, resolution)
        if not is_marked.any():
            return np.concatenate([converged, active]), 0.0
        converged, active = _refine_marked(
            np.concatenate([converged, active]), np.concatenate([np.zeros(len(converged), bool), is_marked])
        )
    unresolved_area = 0.0 if isinstance(geometry, DistanceField) else len(active) / (counts.prod() * 2**depth)
    return np.concatenate([converged, active]), unresolved_area


@dataclass(frozen=True)
class FittedMesh:
    """A mesh in which every triangle lies in one material.

    :param nodes: The integer point that identifies each vertex, shape (triangle_count, 3, 2). A vertex on a
        cut edge has the midpoint of that edge.
    :param positions: Cartesian coordinates of the vertices, in the same shape.
    :param is_high: Whether each triangle has the high permittivity, shape (triangle_count,).
    """

    nodes: IntArray
    positions: FloatArray
    is_high: BoolArray


def fit_mesh(geometry: TwoToneGeometry, triangles: IntArray) -> FittedMesh:
    """Split each triangle that an interface crosses into three.

    :param geometry: One crystal.
    :param triangles: Shape (triangle_count, 3, 2).
    """
    values, deviations = _sample_triangles(geometry, triangles)
    is_high = values > 0
    is_crossed = is_high.any(axis=1) & ~is_high.all(axis=1)
    # Permute the vertices cyclically, so that the interface separates vertex 0 from the other two.
    apex = (is_high[is_crossed] != (is_high[is_crossed].sum(axis=1, keepdims=True) == 2)).argmax(axis=1)
    permutation = np.flatnonzero(is_crossed)[:, None], (apex[:, None] + np.arange(3)) % 3
    points, values = triangles[permutation], values[permutation]
    curvatures = 4 * deviations[permutation][:, [0, 2]]
    # The root in (0, 1) of the parabola through the ends and the midpoint of the edges 01 and 02.
    start, slopes = values[:, :1], values[:, 1:] - values[:, :1] + curvatures
    roots = np.sqrt(np.maximum(slopes**2 + 4 * curvatures * start, 0.0))
    fractions = 2 * np.abs(start) / (roots + np.where(start > 0, -slopes, slopes) + 1e-300)
    fractions = np.clip(fractions, _MIN_CUT_FRACTION, 1 - _MIN_CUT_FRACTION)
    nodes = np.concatenate([points, (points[:, :1] + points[:, 1:]) // 2], axis=1)
    cuts = points[:, :1] + fractions[..., None] * (points[:, 1:] - points[:, :1])
    # Of the two diagonals of the remaining quadrilateral, choose the one that makes no angle close to 180°.
    splits = np.array([[(0, 3, 4), (3, 1, 2), (3, 2, 4)], [(0, 3, 4), (4, 1, 2), (3, 1, 4)]])
    children = np.arange(len(points))[:, None, None], splits[(fractions[:, 1] > fractions[:, 0]).astype(int)]
    uncut = triangles[~is_crossed]
    positions = np.concatenate([uncut, np.concatenate([points, cuts], axis=1)[children].reshape(-1, 3, 2)])
    return FittedMesh(
        nodes=np.concatenate([uncut, nodes[children].reshape(-1, 3, 2)]),
        positions=positions @ (np.array(geometry.lattice) / PERIOD),
        is_high=np.concatenate(
            [is_high[~is_crossed, 0], ((start > 0) ^ np.array([False, True, True])).ravel()]
        ),
    )
