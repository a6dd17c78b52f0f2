"""The bands of rasterised shapes in a small plane-wave basis, with Hellmann-Feynman gradients."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry import Lattice, Polarization
from aiida_topoml.photonics.inverse_design.level_set import LevelSetRasterizer
from aiida_topoml.photonics.solvers import basis
from aiida_topoml.photonics.solvers.assembly import solve_eigenmodes
from aiida_topoml.symmetry import P2

_BASE_WAVE_COUNT = {"tm": 16, "te": 36}
_WAVES_PER_BAND = 6
_GRID_SIZE = 6
_ZERO_MODE_FLOOR = 2.5e-3
_EXTRA_MODE_COUNT = 3  # modes above the band, which include the nearest of either parity


@dataclass(frozen=True)
class Eigenmodes:
    """The lowest modes of a batch of shapes. The first four k-points are Γ, B, Y and A."""

    log_frequencies: FloatArray  # (shape_count, k_count, mode_count)
    parities: FloatArray  # (shape_count, 4, mode_count)
    # (shape_count, k_count, component_count, wave_count, mode_count), scaled so that δ log f = −½ Eᵀ δε E
    electric_fields: FloatArray


def sample_zone(lattice: Lattice, band: int) -> FloatArray:
    """Return the fractional k-points, other than Γ, B, Y and A, that sample the gap above `band`."""
    grid = np.mgrid[:_GRID_SIZE, :_GRID_SIZE].reshape(2, -1).T
    grid = grid[grid @ (_GRID_SIZE, 1) < -grid % _GRID_SIZE @ (_GRID_SIZE, 1)]  # one of each pair ±k
    k_points = np.vstack([grid / _GRID_SIZE, basis.get_zone_corner(lattice)])
    if band > 1:
        return k_points
    # The edges of the first gap are far from Γ.
    shortest = np.array([basis.get_shortest_wavevectors(lattice, tuple(k), 1)[0] for k in k_points])
    lengths = np.linalg.norm(shortest @ basis.get_reciprocal_vectors(lattice), axis=1)
    return k_points[lengths > 0.55 * lengths[-1]]


def _get_paired_waves(lattice: Lattice, point_index: int, count: int) -> FloatArray:
    """Return wave vectors q followed by −q. At Γ, one more wave replaces the second zero.

    :param lattice: The lattice vectors.
    :param point_index: The index of the high-symmetry point, 0 for Γ.
    :param count: The total number of wave vectors, an even number.
    """
    half = basis.get_standing_waves(lattice, point_index, count // 2).fractional
    waves = np.concatenate([half[: count // 2], -half[: count // 2]])
    if point_index == 0:
        waves[count // 2] = half[-1]
    return waves


class DifferentiableSolver:
    """Solves rasterised shapes for the modes up to and just above one band.

    :param rasterizer: The grid of the shapes.
    :param lattice: R1 and R2 as rows, in units of a.
    :param polarization: tm or te.
    :param band: The band, counted from 1.
    :param contrast: The permittivity at a fill of 1; that at a fill of 0 is 1.
    :param k_points: Fractional k-points in addition to Γ, B, Y and A, shape (k_count, 2).
    """

    def __init__(
        self,
        rasterizer: LevelSetRasterizer,
        lattice: Lattice,
        polarization: Polarization,
        band: int,
        contrast: float,
        k_points: FloatArray,
    ) -> None:
        self.polarization, self.mode_count = polarization, band + _EXTRA_MODE_COUNT
        self.wave_count = count = _BASE_WAVE_COUNT[polarization] + _WAVES_PER_BAND * band
        waves = np.array(
            [_get_paired_waves(lattice, point_index, count) for point_index in range(len(P2.k_points))]
            + [basis.get_shortest_wavevectors(lattice, tuple(k), count) for k in k_points]
        )
        self.wavevectors = waves @ basis.get_reciprocal_vectors(lattice)
        differences = np.rint(waves[:, :, None] - waves[:, None]).astype(int).reshape(-1, 2)
        differences[differences @ (1000, 1) < 0] *= -1  # ±G have equal coefficients
        components, table_indices = np.unique(differences, axis=0, return_inverse=True)
        self.table_indices = table_indices.reshape(-1, count, count)
        cosines = np.cos(2 * np.pi * components @ rasterizer.points.T)
        self.fourier_transform = (contrast - 1) * rasterizer.areas * cosines

    def compute_modes(self, fill: FloatArray) -> Eigenmodes:
        """Compute the modes of the material fractions `fill`, shape (shape_count, pixel_count)."""
        matrices = (fill @ self.fourier_transform.T)[:, self.table_indices] + np.eye(self.wave_count)
        if self.polarization == "te":
            # The inverse of the matrix of ε converges fastest for walls along the field, which form TE gaps.
            matrices = np.linalg.inv(matrices)
        squares, vectors, fields = solve_eigenmodes(
            matrices, self.wavevectors, self.polarization, self.mode_count, _ZERO_MODE_FLOOR
        )
        vectors = vectors[:, : len(P2.k_points)]
        parities = np.where((vectors * np.roll(vectors, self.wave_count // 2, axis=2)).sum(2) > 0, 1.0, -1.0)
        parities[:, 0, 0] = 1.0
        return Eigenmodes(np.log(squares) / 2, parities, fields)

    def backpropagate_gradient(self, modes: Eigenmodes, log_gradient: FloatArray) -> FloatArray:
        """Convert a gradient with respect to `modes.log_frequencies` to one with respect to the fill."""
        fields = modes.electric_fields
        blocks = ((fields * log_gradient[:, :, None, None]) @ fields.mT).sum(axis=2)
        tables = np.array([np.bincount(self.table_indices.ravel(), block.ravel()) for block in blocks])
        return -0.5 * tables @ self.fourier_transform
