"""The edges of a Fourier level set, as points with normals."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry.fourier_series import FourierLevelSet

_MIN_SLOPE = 1e-30


@dataclass(frozen=True)
class Contour:
    """Points on the edges in half of the cell. The C2 rotation gives the other half.

    :param points: Cartesian, shape (point_count, 2).
    :param normals: Unit vectors into the high permittivity, shape (point_count, 2).
    :param slopes: The derivative of the profile along the normals, shape (point_count,).
    """

    points: FloatArray
    normals: FloatArray
    slopes: FloatArray

    def get_full_cell(self) -> tuple[FloatArray, FloatArray]:
        """Return the points and the normals of both halves, each of shape (2 × point_count, 2)."""
        return np.concatenate([self.points, -self.points]), np.concatenate([self.normals, -self.normals])


def find_zero_crossings(values: FloatArray) -> FloatArray:
    """Locate the sign changes along the grid lines in the half cell 0 ≤ u ≤ ½, by linear interpolation.

    :param values: Periodic samples at (u, v) = (i, j) / size, shape (size, size).
    :return: Fractional coordinates, shape (point_count, 2).
    """
    half, crossings = values[: len(values) // 2 + 1], []
    for start, end, step in ((half[:-1], half[1:], (1, 0)), (half, np.roll(half, -1, axis=1), (0, 1))):
        indices = np.nonzero((start > 0) != (end > 0))
        fractions = start[indices] / (start[indices] - end[indices])
        crossings.append(np.transpose(indices) + fractions[:, None] * step)
    return np.concatenate(crossings) / len(values)


def project_onto_contour(
    points: FloatArray,
    wavevectors: FloatArray,
    coefficients: FloatArray,
    level: float,
    max_step: float,
    steps: int,
) -> Contour:
    """Move points onto the contour Σ 2 c cos(G·r) = level by Newton iteration.

    :param points: Cartesian starting points, shape (point_count, 2).
    :param wavevectors: Cartesian G, including the factor 2π, shape (component_count, 2).
    :param coefficients: c, shape (component_count,).
    :param level: The contour value.
    :param max_step: Largest displacement in one iteration, in units of a.
    :param steps: Number of iterations.
    """
    for _ in range(steps):
        phases = points @ wavevectors.T
        gradients = -2 * (np.sin(phases) * coefficients) @ wavevectors
        slopes = np.hypot(*gradients.T) + _MIN_SLOPE
        normals = gradients / slopes[:, None]
        residuals = 2 * np.cos(phases) @ coefficients - level
        points = points - np.clip(residuals / slopes, -max_step, max_step)[:, None] * normals
    return Contour(points, normals, slopes)


def trace_contour(geometry: FourierLevelSet, size: int) -> Contour:
    """Find the points at which the edges of one crystal cross a grid.

    :param geometry: One crystal.
    :param size: An even number of grid lines along each lattice vector.
    """
    profile, level, lattice = geometry.profile, geometry.levels[0], np.array(geometry.lattice)
    wavevectors = 2 * np.pi * np.array(profile.components) @ np.linalg.inv(lattice).T
    points = find_zero_crossings(profile.sample_profile(size)[0] - level) @ lattice
    spacing = float(np.linalg.norm(lattice, axis=1).max()) / size
    return project_onto_contour(
        points, wavevectors, profile.coefficients[0], level - profile.mean[0], spacing, 4
    )


def get_periodic_images(points: FloatArray, lattice: FloatArray) -> FloatArray:
    """Return the images of points in the cell around the origin and in its eight neighbours.

    :param points: Cartesian, shape (point_count, 2).
    :param lattice: R1 and R2 as rows.
    :return: Cartesian, shape (9 × point_count, 2).
    """
    fractional = points @ np.linalg.inv(lattice)
    cells = np.mgrid[-1:2, -1:2].reshape(2, -1).T
    return (fractional - np.rint(fractional) + cells[:, None]).reshape(-1, 2) @ lattice
