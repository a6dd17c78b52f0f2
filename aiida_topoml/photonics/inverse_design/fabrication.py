"""Fabrication properties of two-tone crystals: minimum feature sizes and etch bias."""

import numpy as np

from aiida_topoml.errors import InputError
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.numerics.simd_kernels import jit_compile
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import DistanceField, FourierLevelSet, contours, rotate_grid_c2

# Pixels per period of the shortest Fourier component, on the grid that traces the boundary.
_PIXELS_PER_PERIOD = 48
_MIN_SQUARED_DISTANCE = 1e-8  # the curvature between closer points is dominated by rounding


@jit_compile
def compute_curvature_range(
    points: FloatArray, normals: FloatArray, others: FloatArray
) -> tuple[float, float]:
    """Compute the extremes of 2 n·Δ / |Δ|² over all pairs of a point and another point at a displacement Δ.

    This is the signed curvature of the circle that is tangent to the boundary at the first point and passes
    through the second.

    :param points: Cartesian boundary points, shape (point_count, 2).
    :param normals: The unit normals n at `points`, shape (point_count, 2).
    :param others: Cartesian boundary points including periodic images, shape (other_count, 2).
    :return: The maximum and the minimum, in inverse lattice constants.
    """
    other_x, other_y = others[:, 0].copy(), others[:, 1].copy()
    maxima, minima = np.zeros(len(others)), np.zeros(len(others))
    for i in range(len(points)):
        x, y, normal_x, normal_y = points[i, 0], points[i, 1], normals[i, 0], normals[i, 1]
        for j in range(len(others)):
            dx, dy = other_x[j] - x, other_y[j] - y
            curvature = 2 * (normal_x * dx + normal_y * dy) / max(dx * dx + dy * dy, _MIN_SQUARED_DISTANCE)
            maxima[j], minima[j] = max(maxima[j], curvature), min(minima[j], curvature)
    return maxima.max(), minima.min()


def _get_level_set(crystals: Crystals) -> tuple[FourierLevelSet, int]:
    """Return the geometry of `crystals`, and the size of the grid that traces its boundary."""
    if not isinstance(geometry := crystals.geometry, FourierLevelSet):
        raise InputError("Feature sizes and etching need two-tone crystals of Fourier coefficients.")
    return geometry, _PIXELS_PER_PERIOD * max(geometry.fourier_order, 2)


def _wrap_into_cell(points: FloatArray, lattice: FloatArray) -> FloatArray:
    return points - np.rint(points @ np.linalg.inv(lattice)) @ lattice


def compute_feature_sizes(crystals: Crystals) -> FloatArray:
    """Compute the minimum feature size of the material and of the voids.

    The feature size of a region is the diameter of the largest disc that can cover every part of it without
    leaving it. It is at most the width of any neck, wall or island, and twice the radius of any tip.

    :param crystals: Two-tone crystals of Fourier coefficients.
    :return: The sizes for the material and for the voids, in units of a, shape (crystal_count, 2).
    """
    (geometry, size), lattice = _get_level_set(crystals), reduce_lattice(crystals.lattice)[0]
    widths = np.zeros((len(crystals), 2))
    for row in range(len(crystals)):
        contour = contours.trace_contour(geometry[[row]], size)
        if len(contour.points):
            images = contours.get_periodic_images(contour.get_full_cell()[0], lattice)
            curvatures = compute_curvature_range(
                _wrap_into_cell(contour.points, lattice), contour.normals, images
            )
            widths[row] = 2 / np.abs(curvatures)
    return widths


def _compute_signed_distances(geometry: FourierLevelSet, size: int) -> FloatArray:
    """Compute the distance from each (u, v) = (i, j) / size to the boundary, positive in the material."""
    from scipy.spatial import KDTree

    signs = np.sign(geometry.profile.sample_profile(size)[0] - geometry.levels[0])
    points, normals = contours.trace_contour(geometry, size).get_full_cell()
    if not len(points):
        return signs
    lattice = reduce_lattice(geometry.lattice)[0]
    half_grid = np.moveaxis(np.mgrid[: size // 2 + 1, :size], 0, -1) / size @ np.array(geometry.lattice)
    positions, images = _wrap_into_cell(half_grid, lattice), contours.get_periodic_images(points, lattice)
    nearest = KDTree(images, leafsize=32, compact_nodes=False, balanced_tree=False).query(positions)[1]
    distances, half = np.zeros((size, size)), len(half_grid)
    # The distance to the tangent is more accurate, since the nearest boundary point lies between two samples.
    distances[:half] = np.abs(np.vecdot(positions - images[nearest], normals[nearest % len(points)]))
    distances[half:] = rotate_grid_c2(distances)[half:]
    distances *= signs
    return (distances + rotate_grid_c2(distances)) / 2


def apply_etch_bias(crystals: Crystals, *depths: float) -> Crystals:
    """Move the boundary of each crystal along its normal.

    :param crystals: Two-tone crystals of Fourier coefficients.
    :param depths: Displacements into the material, in units of a. A negative depth is an under-etch.
    :return: One block of `len(crystals)` drawn crystals per depth.
    """
    geometry, size = _get_level_set(crystals)
    distances = np.array([_compute_signed_distances(geometry[[row]], size) for row in range(len(crystals))])
    distances = (distances - np.reshape(depths, (-1, 1, 1, 1))).reshape(-1, size, size)
    unresolved = np.zeros(distances.shape, dtype=bool)  # The grid itself defines the etched crystal.
    return Crystals.from_geometry(
        DistanceField(geometry.low, geometry.high, geometry.lattice, distances, unresolved=unresolved)
    )
