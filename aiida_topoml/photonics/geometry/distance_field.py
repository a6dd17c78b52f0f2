"""Two-tone crystals of any shape, as signed distances on a grid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.geometry.base import SYMMETRY_TOLERANCE, Lattice, TwoToneGeometry
from aiida_topoml.photonics.geometry.subpixel import SUBPIXEL_OFFSETS, SUBPIXEL_WIDTHS, EdgeSamples

MIN_FEATURE_SPACINGS = 2.0  # Width of the thinnest resolved feature, in grid spacings.
MAX_UNRESOLVED_ERROR = 0.01  # Largest relative frequency error from unresolved features in a reported value.
_NOMINAL_FOURIER_ORDER = 3
_MAX_PIXELATION_TOLERANCE = 0.01  # In units of √(cell area).
# The edge offset at an unresolved feature, and the size of the window where it applies, in grid spacings.
_BRACKET_OFFSET, _BRACKET_WINDOW = 1.5, 7


def rotate_grid_c2(grids: NDArray) -> NDArray:
    """Rotate periodic samples by 180° about the origin.

    :param grids: Values at (u, v) = (i, j) / size, shape (..., size, size).
    """
    return np.roll(grids[..., ::-1, ::-1], 1, axis=(-2, -1))


def find_unresolved_points(distances: FloatArray, lattice: Lattice) -> BoolArray:
    """Find the grid points at thin walls and slits, for drawings whose exact shapes are not available.

    :param distances: The signed distances of a `DistanceField`.
    :param lattice: R1 and R2 as rows, in units of a.
    :return: A mask of the edge points of features that are less than two grid spacings wide.
    """
    from scipy import ndimage

    spacing = np.linalg.norm(lattice, axis=1).max() / distances.shape[-1]
    depths = [
        ndimage.maximum_filter(sign * distances, _BRACKET_WINDOW, mode="wrap", axes=(1, 2))
        for sign in (1, -1)
    ]
    return (np.abs(distances) < spacing) & (np.min(depths, axis=0) < MIN_FEATURE_SPACINGS * spacing / 2)


@dataclass(frozen=True, eq=False)
class DistanceField(TwoToneGeometry):
    """Two-tone crystals given by the distance to the nearest edge, which is interpolated bilinearly.

    :param lattice: R1 and R2 as rows, in units of a.
    :param distances: At (u, v) = (i, j) / size, positive in the high permittivity, shape
        (crystal_count, size, size).
    :param area_errors: For images, the fraction of the cell that is uncertain due to pixelation, shape
        (crystal_count,).
    :param unresolved: The grid points at walls, slits and contacts that are too thin for the grid, in the
        shape of `distances`. None if the shapes were not examined.
    """

    lattice: Lattice
    distances: FloatArray
    area_errors: FloatArray | None = None
    unresolved: BoolArray | None = None

    def __len__(self) -> int:
        return len(self.distances)

    @property
    def grid_size(self) -> int:
        """Number of grid points along each lattice vector."""
        return self.distances.shape[-1]

    @property
    def grid_spacing(self) -> float:
        """The distance between grid points along the longer lattice vector, in units of a."""
        return float(np.linalg.norm(self.lattice, axis=1).max()) / self.grid_size

    @property
    def fourier_order(self) -> int:
        return _NOMINAL_FOURIER_ORDER

    @cached_property
    def has_c2_symmetry(self) -> BoolArray:
        return np.asarray((self.distances == rotate_grid_c2(self.distances)).all(axis=(1, 2)))

    def shift_origin(self, shift: tuple[int, int]) -> Self:
        steps = np.multiply(shift, self.grid_size // 2)
        unresolved = None if self.unresolved is None else np.roll(self.unresolved, steps, axis=(1, 2))
        return replace(self, distances=np.roll(self.distances, steps, axis=(1, 2)), unresolved=unresolved)

    def estimate_staircases(self) -> tuple[FloatArray, FloatArray]:
        """Estimate the perimeter and the pixel size of images, in units of the cell.

        :return: Each of shape (crystal_count,). The pixel size is small for edges that follow the pixel grid.
        """
        perimeters = (np.abs(self.distances) < 2 * self.grid_spacing).sum(axis=(1, 2)) / (4 * self.grid_size)
        assert self.area_errors is not None
        # A perimeter P at a pixel size p has about P / p corners, so area_error = √(P p³) / 2.
        return perimeters, np.cbrt(4 * self.area_errors**2 / perimeters)

    def is_invariant(self, operation: IntArray, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        rows, *indices = np.nonzero(np.abs(self.distances) < 2 * self.grid_spacing)
        images = operation @ indices % self.grid_size
        deviations = np.abs(self.distances[rows, *images] - self.distances[rows, *indices])
        tolerances = np.full(len(self), tolerance)
        if self.area_errors is not None and np.abs(operation).sum() > 2:
            # The operation does not map pixels onto pixels, so the edges of an image can differ by a pixel.
            pixel_tolerances = np.minimum(2 * self.estimate_staircases()[1], _MAX_PIXELATION_TOLERANCE)
            tolerances *= 1 + pixel_tolerances / SYMMETRY_TOLERANCE
        return bool((deviations <= tolerances[rows] * np.sqrt(abs(np.linalg.det(self.lattice)))).all())

    def bracket_unresolved_features(self) -> Self:
        """Erode and dilate the high permittivity around the `unresolved` points, by over a grid spacing.

        Frequencies decrease monotonically with ε, so those of the two results bracket the true ones.

        :return: The eroded crystals, followed by the dilated ones.
        """
        from scipy import ndimage

        window = ndimage.maximum_filter(self.unresolved, _BRACKET_WINDOW, mode="wrap", axes=(1, 2))
        offsets = _BRACKET_OFFSET * self.grid_spacing * window
        distances = np.concatenate([self.distances - offsets, self.distances + offsets])
        return replace(self, distances=distances, area_errors=None, unresolved=None)

    def _interpolate_distances(self, row: int, points: FloatArray) -> FloatArray:
        from scipy import ndimage

        coordinates = np.moveaxis(points, -1, 0) * self.grid_size
        return ndimage.map_coordinates(self.distances[row], coordinates, order=1, mode="grid-wrap")

    def evaluate_level_set(self, points: FloatArray) -> FloatArray:
        return self._interpolate_distances(0, points)

    def _sample_edge_pixels(self, size: int) -> EdgeSamples:
        centres = np.moveaxis(np.mgrid[:size, :size], 0, -1) / size
        values = np.array([self._interpolate_distances(row, centres) for row in range(len(self))])
        rows, *pixels = np.nonzero(np.abs(values) < np.linalg.norm(self.lattice, axis=1).sum() / size)
        stencil = (
            np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])[:, None, None] * SUBPIXEL_WIDTHS[:, None]
        )
        points = (np.stack(pixels, axis=1)[:, None] + SUBPIXEL_OFFSETS + stencil / 2) / size
        samples = np.hstack(
            [self._interpolate_distances(row, points[:, rows == row]) for row in range(len(self))]
        )
        return EdgeSamples(values, (rows, *pixels), np.concatenate([samples[:1], samples[1:3] - samples[3:]]))
