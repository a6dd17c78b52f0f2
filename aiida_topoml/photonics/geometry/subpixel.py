"""Subpixel integration of the area in which a level-set function is positive.

Only the pixels that an edge can cross are subdivided. Within a subpixel the function is linearised.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SUBDIVISIONS = 4  # Subpixels per pixel side. The error estimate uses half this number.

# Maximum distance in subpixels from a ridge to the centre of a pixel that has a subpixel on it.
_MAX_RIDGE_DISTANCE = 3
_COUNTS = (SUBDIVISIONS, SUBDIVISIONS // 2)
# Centres and widths of the fine subpixels and then of the coarse ones, in pixels.
SUBPIXEL_OFFSETS = np.concatenate([(np.indices((n, n)).reshape(2, -1).T + 0.5) / n - 0.5 for n in _COUNTS])
SUBPIXEL_WIDTHS = np.concatenate([np.full(n**2, 1 / n) for n in _COUNTS])
_QUADRATURE_WEIGHTS = np.stack([(1 / n == SUBPIXEL_WIDTHS) / n**2 for n in _COUNTS], axis=1)


class EdgeSamples(NamedTuple):
    """Samples of a level-set function on a pixel grid, and on the subpixels near its zero contour."""

    # (crystal_count, line_count, size) at the pixel centres. Lines that are left out follow from C2.
    values: NDArray
    edge_pixels: tuple[NDArray, ...]  # Crystal, line and column indices of the pixels near an edge.
    # (3, edge_pixel_count, subpixel_count): the value, and its change across the subpixel along u and v.
    linearisations: NDArray


def _compute_positive_fraction(value: NDArray, change_u: NDArray, change_v: NDArray) -> NDArray:
    """Compute the fraction of a square in which a linear function is positive.

    :param value: The value of the function at the centre of the square.
    :param change_u: The absolute change of the function across the square along u.
    :param change_v: The absolute change of the function across the square along v.
    """
    major, minor = np.maximum(change_u, change_v) + 1e-15, np.minimum(change_u, change_v) + 1e-15
    overshoot = np.maximum((major + minor) / 2 - np.abs(value), 0)  # At the corner of opposite sign.
    corner = np.minimum(overshoot, minor)
    opposite_fraction = (overshoot - corner + corner * corner / (2 * minor)) / major
    return np.abs((value > 0) - opposite_fraction)


def _count_ridge_subpixels(linearisations: NDArray) -> NDArray:
    """Count the fine subpixels of each edge pixel that lie on a ridge or in a valley close to zero.

    A wall or a slit there is thinner than a subpixel, and both quadratures can make the same error.
    """
    # The coarse subpixels give the second derivatives, per squared width of a fine subpixel.
    first, second, third, fourth = np.moveaxis(linearisations[1:, :, SUBDIVISIONS**2 :], -1, 0)
    curvatures = (np.abs(first - fourth) + np.abs(second - third)).sum(axis=0) / 8
    candidates = np.flatnonzero(np.abs(first + fourth).sum(axis=0) / 4 < _MAX_RIDGE_DISTANCE * curvatures)
    magnitudes = np.abs(linearisations[:, candidates, : SUBDIVISIONS**2]).sum(axis=0)
    counts = np.zeros_like(curvatures)
    counts[candidates] = np.count_nonzero(magnitudes < 1.5 * curvatures[candidates, None], axis=1)
    return counts


def integrate_fill_fractions(samples: EdgeSamples, size: int) -> NDArray[np.float32]:
    """Integrate the positive area of each pixel.

    :param samples: The sampled level-set function.
    :param size: Number of pixels along each lattice vector.
    :return: Shape (2, crystal_count, size, size): from the fine subpixels, then from the coarse ones. The
        second also differs by half of each subpixel on a ridge, so that the difference estimates the error.
    """
    value, change_u, change_v = samples.linearisations
    fractions = _compute_positive_fraction(value, np.abs(change_u), np.abs(change_v))
    crystal_count, line_count, _ = samples.values.shape
    fill = np.empty((2, crystal_count, size, size), dtype=np.float32)
    fill[:, :, :line_count] = samples.values > 0
    rows, lines, columns = samples.edge_pixels
    fine, coarse = (fractions @ _QUADRATURE_WEIGHTS.astype(fractions.dtype)).T
    coarse += np.copysign(_count_ridge_subpixels(samples.linearisations) / (2 * SUBDIVISIONS**2), 0.5 - fine)
    fill[:, rows, lines, columns] = fine, coarse
    fill[:, :, line_count:] = fill[:, :, size - line_count : 0 : -1][..., -np.arange(size)]
    return fill
