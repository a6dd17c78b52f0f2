"""The interface of all band solvers. Frequencies are ωa/2πc, and k is in fractions of G1 and G2."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.geometry import (
    DistanceField,
    Geometry,
    Gyromagnetic,
    Polarization,
    TwoToneGeometry,
)
from aiida_topoml.photonics.solvers.frequency_bounds import FrequencyBounds
from aiida_topoml.symmetry import P2, find_point_operations

# Crystals count as symmetric if they deviate by this fraction of the frequency tolerance, in units of a.
_SYMMETRY_TOLERANCE_RATIO = 0.03
# Where the field's gradient is discontinuous, pixelation biases the frequencies. This is the measured
# relative frequency error of pixelated discs and holes, per perimeter and pixel size.
_STAIRCASE_BIAS = 0.2
_FIELD_SAMPLE_POINTS = build_k_grid(16, 16, offset=0.37)


class PointBounds(NamedTuple):
    """The frequency bounds of a subset of a batch at one high-symmetry point."""

    rows: IntArray
    point_index: int
    bounds: FrequencyBounds


@dataclass(frozen=True, eq=False)
class MaxwellSolver[G: Geometry](ABC):
    """A solver for the lowest bands of a batch of crystals. `create_solver` selects and validates one.

    :param geometry: The crystals.
    :param polarization: tm or te.
    :param band_count: Number of bands, from the lowest.
    :param gyromagnetic: The permeability of the high permittivity, if it is not 1.
    :param unresolved_errors: The relative frequency error that features thinner than the grid of a
        `DistanceField` cause, shape (crystal_count,). None if there are no such features.
    """

    geometry: G
    polarization: Polarization
    band_count: int
    gyromagnetic: Gyromagnetic | None = None
    unresolved_errors: FloatArray | None = None

    @property
    def default_tolerance(self) -> float:
        """The relative frequency error to which the solver refines, unless the caller gives another."""
        if not isinstance(self.geometry, TwoToneGeometry):
            return 1e-6
        return 1e-3 if self.polarization == "tm" and self.gyromagnetic is None else 1e-2

    @cached_property
    def geometry_errors(self) -> FloatArray:
        """The relative frequency errors that no refinement of the solver reduces, shape (crystal_count,)."""
        geometry = self.geometry
        errors = np.zeros(len(geometry)) if self.unresolved_errors is None else self.unresolved_errors
        if not isinstance(geometry, DistanceField) or geometry.area_errors is None:
            return errors
        if self.polarization == "te" or self.gyromagnetic:
            contrast = (geometry.high - geometry.low) / (geometry.high + geometry.low)
            errors = errors + _STAIRCASE_BIAS * contrast * np.prod(geometry.estimate_staircases(), axis=0)
        fills = (geometry.distances > 0).mean(axis=(1, 2))
        return errors + geometry.estimate_frequency_errors(fills, geometry.area_errors)

    @cached_property
    def _spectrum_symmetries(self) -> IntArray:
        """The matrices W for which all frequencies are equal at k and at k W, shape (count, 2, 2)."""
        geometry, tolerance = self.geometry, _SYMMETRY_TOLERANCE_RATIO * self.default_tolerance
        shifted_copies = [geometry.shift_origin(shift) for shift in P2.origin_shifts]
        operations = np.array(
            [
                operation
                for operation in find_point_operations(geometry.lattice, tolerance)
                if any(copy.is_invariant(operation, tolerance) for copy in shifted_copies)
            ]
        )
        if self.gyromagnetic:  # A mirror reverses the magnetisation, so it must be combined with k → −k.
            return operations * np.where(np.linalg.det(operations) < 0, -1, 1)[:, None, None]
        return np.concatenate([operations, -operations])

    @abstractmethod
    def get_resolutions(self) -> list[int]:
        """Return the increasing values of `resolution` that `bound_frequencies` accepts."""

    @abstractmethod
    def bound_frequencies(self, is_pending: BoolArray, resolution: int) -> Iterator[PointBounds]:
        """Bound the lowest `band_count` + 1 even and odd frequencies at the C2-invariant k-points.

        :param is_pending: Which crystals to solve at Γ, B, Y and A, shape (crystal_count, 4). They must have
            C2 symmetry.
        :param resolution: One of `get_resolutions()`.
        """

    @abstractmethod
    def _compute_frequencies(self, k_points: FloatArray, effort: int) -> FloatArray: ...

    def compute_frequencies(self, k_points: ArrayLike, effort: int = 2) -> FloatArray:
        """Compute the lowest frequencies at any k.

        :param k_points: Shape (k_count, 2), or (crystal_count, k_count, 2).
        :param effort: For two-tone crystals, 0 gives errors of a few per cent and 1 of a few tenths of a per
            cent. At 2, a plane-wave basis grows until its bounds meet `default_tolerance` at B, Y and A.
        :return: Shape (crystal_count, k_count, band_count).
        """
        k_points = np.atleast_2d(np.asarray(k_points, dtype=float))
        k_points = np.broadcast_to(k_points, (len(self.geometry), *k_points.shape[-2:]))
        if len(k_points) == 1:  # Solve one of each set of equivalent k-points.
            images = (k_points[0] @ self._spectrum_symmetries).round(10) % 1
            keys = (images.round(9) @ (1, 1j)).min(axis=0)
            _, representatives, inverse = np.unique(keys, return_index=True, return_inverse=True)
            frequencies = self._compute_frequencies(k_points[:, representatives], effort)[:, inverse]
        else:
            frequencies = self._compute_frequencies(k_points, effort)
        frequencies[(k_points % 1 == 0).all(axis=-1), 0] = 0.0  # The constant field, free of rounding errors.
        return frequencies


class ModeSolver[G: Geometry](MaxwellSolver[G]):
    """A solver that also gives the Bloch modes of its first crystal.

    A mode vector is the periodic part of Ez (TM) or Hz (TE), weighted so that the Euclidean inner product is
    that of the wave equation.
    """

    @abstractmethod
    def compute_modes(self, k: FloatArray) -> tuple[FloatArray, NDArray]:
        """Compute the modes in a k-independent basis, so that they are smooth across the first zone.

        :param k: Shape (2,).
        :return: Frequencies, shape (band_count,), and orthonormal vectors, shape (basis_size, band_count).
        """

    @abstractmethod
    def translate_by_reciprocal_vector(self, vectors: NDArray, reciprocal_vector: FloatArray) -> NDArray:
        """Express the modes at k as mode vectors at k + G.

        :param vectors: Shape (basis_size, mode_count).
        :param reciprocal_vector: G in fractional coordinates, shape (2,).
        """

    @abstractmethod
    def evaluate_fields(self, k: FloatArray, points: FloatArray) -> NDArray:
        """Evaluate Ez or Hz of the modes of `compute_modes`, including the Bloch phase exp(ik·r).

        :param k: Shape (2,).
        :param points: Fractional coordinates in any cell, shape (point_count, 2).
        :return: Shape (point_count, band_count).
        """

    @abstractmethod
    def _rotate_c2(self, vectors: NDArray) -> NDArray:
        """Rotate the modes at k by 180°, which gives mode vectors at −k."""

    @property
    def accuracy(self) -> float:
        """The relative error of `compute_refined_frequencies`."""
        return self.default_tolerance + float(self.geometry_errors.max())

    def compute_refined_frequencies(self, k_points: FloatArray) -> FloatArray:
        """Compute frequencies with a finer discretisation than that of `compute_modes`.

        :param k_points: Shape (k_count, 2).
        :return: Shape (k_count, band_count).
        """
        return self.compute_frequencies(k_points)[0]

    def compute_rotation_matrix(self, k: FloatArray, rotation: IntArray, band_count: int) -> NDArray:
        """Compute the matrix of ψ(r) → ψ(W⁻¹ r) in the lowest modes, by a fit in real space.

        :param k: A k-point that the rotation leaves invariant, shape (2,).
        :param rotation: W, which acts on fractional column vectors, shape (2, 2).
        :param band_count: Number of modes. The columns of modes that are degenerate with a higher one are
            not exact.
        :return: Shape (band_count, band_count).
        """
        points = np.vstack([_FIELD_SAMPLE_POINTS, _FIELD_SAMPLE_POINTS @ np.linalg.inv(rotation).T])
        original, rotated = np.split(self.evaluate_fields(k - np.rint(k), points)[:, :band_count], 2)
        return np.linalg.lstsq(original, rotated)[0]

    def compute_parities(self, k: FloatArray) -> FloatArray:
        """Compute ⟨C2⟩ of each mode. Its sum over degenerate modes is the even count minus the odd count.

        :param k: One of Γ, B, Y and A, shape (2,).
        :return: Shape (band_count,).
        """
        vectors = self.compute_modes(k)[1]
        rotated = self.translate_by_reciprocal_vector(self._rotate_c2(vectors), 2 * k)
        return np.vecdot(vectors.T, rotated.T).real

    def count_odd_bands(self, band_count: int) -> list[int]:
        """Count the odd modes at Γ, B, Y and A.

        :param band_count: Number of the lowest bands to include.
        """
        return [round((band_count - self.compute_parities(k)[:band_count].sum()) / 2) for k in P2.k_points]
