"""The plane-wave solver, for smooth crystals and for two-tone TM crystals."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.numerics.batched_eigh import compute_highest_eigenvalues, compute_lowest_eigenvalues
from aiida_topoml.photonics.geometry import Geometry, TwoToneGeometry, iterate_batches
from aiida_topoml.photonics.solvers import basis, fourier, parity_blocks
from aiida_topoml.photonics.solvers.assembly import assemble_operator, get_inverse_lengths
from aiida_topoml.photonics.solvers.base import ModeSolver, PointBounds
from aiida_topoml.photonics.solvers.frequency_bounds import FrequencyBounds
from aiida_topoml.symmetry import P2


class _BasisSizes(NamedTuple):
    """Basis sizes for crystals with Fourier components up to order 2."""

    bound_pair_counts: tuple[int, ...]  # Pairs ±q in a parity block, in order of refinement.
    wave_counts: tuple[int, int]  # Plane waves at efforts 0 and 1.
    mode_pair_count: int  # Pairs ±G of the basis of the Bloch modes.


_SMOOTH_SIZES = _BasisSizes((1, 4, 9, 18, 32, 64, 128, 256), (9, 50), 25)
_TWO_TONE_SIZES = _BasisSizes((6, 14, 32, 64, 128, 256), (9, 100), 45)
_MAX_WAVE_COUNT = 700
_MAX_MODE_PAIR_COUNT = 200


class _ModeBasis(NamedTuple):
    """The k-independent basis of the Bloch modes."""

    vectors: FloatArray  # Fractional G, shape (wave_count, 2), ordered so that reversal maps G to −G.
    material_matrix: NDArray  # Multiplication by ε (TM) or 1/ε (TE).
    weight: NDArray  # Maps Fourier coefficients to mode vectors: the Cholesky factor of the inner product.
    inverse_weight: NDArray


class PlaneWaveSolver(ModeSolver[Geometry]):
    """Plane-wave expansion, with proved bounds at Γ, B, Y and A. A resolution is a number of pairs ±q."""

    @property
    def _sizes(self) -> _BasisSizes:
        return _TWO_TONE_SIZES if isinstance(self.geometry, TwoToneGeometry) else _SMOOTH_SIZES

    def get_resolutions(self) -> list[int]:
        return [count for count in self._sizes.bound_pair_counts if count >= 4 * (self.band_count - 1)]

    def bound_frequencies(self, is_pending: BoolArray, resolution: int) -> Iterator[PointBounds]:
        geometry, polarization = self.geometry, self.polarization
        bases = [
            basis.get_standing_waves(geometry.lattice, index, resolution) for index in range(len(P2.k_points))
        ]
        skips_gamma = self.band_count == 1 and not is_pending[:, 0].any()  # Γ needs the largest tables.
        max_index = round(2 * max(np.abs(waves.fractional).max() for waves in bases[skips_gamma:]))
        bound_eigenvalues = (
            parity_blocks.bound_tm_eigenvalues if polarization == "tm" else parity_blocks.bound_te_eigenvalues
        )
        pending_rows = np.flatnonzero(is_pending.any(axis=1))
        floats_per_row = fourier.get_grid_size(geometry, polarization, max_index) ** 2 + resolution**2
        for batch in iterate_batches(len(pending_rows), floats_per_row):
            batch_rows = pending_rows[batch]
            tables = fourier.compute_fourier_tables(geometry[batch_rows], polarization, max_index)
            for point_index, waves in enumerate(bases):
                rows = np.flatnonzero(is_pending[batch_rows, point_index])
                if not len(rows):
                    continue
                indices = parity_blocks.get_coupling_indices(
                    geometry.lattice, point_index, resolution, max_index
                )
                blocks, auxiliary_blocks = (
                    parity_blocks.build_parity_blocks(table[:, rows], indices, waves)
                    for table in (tables.values, tables.auxiliary_values)
                )
                squares = bound_eigenvalues(
                    blocks, auxiliary_blocks, waves, tables.max_permittivity[rows], self.band_count
                )
                bounds = FrequencyBounds(*np.sqrt(squares)).widen(
                    tables.errors[rows], prepend_zero_mode=waves.has_constant
                )
                yield PointBounds(batch_rows[rows], point_index, bounds)

    def _find_converged_wave_count(self) -> int:
        """Find a basis size for one crystal whose bounds meet the default tolerance at B, Y and A."""
        is_pending = P2.k_points.any(axis=1)[None]
        for pair_count in self.get_resolutions() if self.geometry.has_c2_symmetry[0] else ():
            results = (
                result.bounds.compute_frequency(self.band_count)
                for result in self.bound_frequencies(is_pending, pair_count)
            )
            if all(error <= self.default_tolerance * frequency for frequency, error, _ in results):
                return 2 * pair_count + 16  # The margin covers a basis that is centred on a nearby point.
        return _MAX_WAVE_COUNT

    def _compute_frequencies(self, k_points: FloatArray, effort: int) -> FloatArray:
        geometry = self.geometry
        if effort < 2:
            wave_count = self._sizes.wave_counts[effort] + 6 * self.band_count
            wave_count = min(wave_count * max(geometry.fourier_order, 2) ** 2 // 4, _MAX_WAVE_COUNT)
            return self._solve_with_basis(geometry, k_points, wave_count)
        wave_counts = np.array(
            [
                PlaneWaveSolver(
                    geometry[[row]], self.polarization, self.band_count
                )._find_converged_wave_count()
                for row in range(len(geometry))
            ]
        )
        frequencies = np.empty((*k_points.shape[:2], self.band_count))
        for wave_count in set(wave_counts.tolist()):
            rows = wave_counts == wave_count
            frequencies[rows] = self._solve_with_basis(geometry[rows], k_points[rows], wave_count)
        return frequencies

    def _solve_with_basis(self, geometry: Geometry, k_points: FloatArray, wave_count: int) -> FloatArray:
        """Compute the frequencies of the batch `geometry` with `wave_count` plane waves around each k.

        :param k_points: The fractional wavevectors, shape (crystal_count, k_count, 2).
        """
        # Nearby k share the basis of one point of a 4 × 4 grid, so bands are smooth in a search for extrema.
        k_points = k_points - np.floor(k_points + 0.125)
        keys, basis_indices = np.unique(np.rint(4 * k_points).astype(int) @ (5, 1), return_inverse=True)
        centres = np.stack(np.divmod(keys, 5), axis=1) / 4
        vectors = np.round(
            [basis.get_shortest_wavevectors(geometry.lattice, tuple(k), wave_count) - k for k in centres]
        )
        max_index = int(np.ptp(vectors, axis=1).max())
        coupling_indices = fourier.get_table_indices(vectors[:, :, None] - vectors[:, None], max_index)
        frequencies = np.empty((*k_points.shape[:2], self.band_count))
        reciprocal, polarization = basis.get_reciprocal_vectors(geometry.lattice), self.polarization
        for batch in iterate_batches(
            len(geometry), fourier.get_grid_size(geometry, polarization, max_index) ** 2
        ):
            tables = fourier.compute_fourier_tables(geometry[batch], polarization, max_index).values.T.copy()
            problems = np.indices(k_points[batch].shape[:2]).reshape(2, -1)
            for chunk in iterate_batches(problems.shape[1], wave_count**2):
                rows, k_indices = problems[:, chunk]
                indices = basis_indices[batch][rows, k_indices]
                operators = assemble_operator(
                    tables.take(coupling_indices[indices] + tables.shape[1] * rows[:, None, None]),
                    (vectors[indices] + k_points[batch][rows, k_indices, None]) @ reciprocal,
                    polarization,
                )
                frequencies[batch][rows, k_indices] = (
                    compute_highest_eigenvalues(operators, self.band_count) ** -0.5
                    if polarization == "tm"
                    else np.sqrt(np.maximum(compute_lowest_eigenvalues(operators, self.band_count), 0.0))
                )
        return frequencies

    @cached_property
    def _mode_basis(self) -> _ModeBasis:
        pair_count = (
            self._sizes.mode_pair_count * max(self.geometry.fourier_order, 2) // 2 + 3 * self.band_count
        )
        half = basis.get_standing_waves(
            self.geometry.lattice, 0, min(pair_count, _MAX_MODE_PAIR_COUNT)
        ).fractional
        vectors, max_index = np.concatenate([-half[:0:-1], half]), round(2 * np.abs(half).max())
        table = fourier.compute_fourier_tables(self.geometry, self.polarization, max_index).values[:, 0]
        matrix = table[fourier.get_table_indices(vectors[:, None] - vectors, max_index)] * np.float64(1)
        weight = np.linalg.cholesky(matrix, upper=True) if self.polarization == "tm" else np.eye(len(vectors))
        return _ModeBasis(vectors, matrix, weight, np.linalg.inv(weight))

    def compute_modes(self, k: FloatArray) -> tuple[FloatArray, NDArray]:
        from scipy.linalg import eigh

        vectors, matrix, weight, _ = self._mode_basis
        wavevectors = (vectors + k) @ basis.get_reciprocal_vectors(self.geometry.lattice)
        operator = assemble_operator(matrix, wavevectors, self.polarization)
        indices = (0, self.band_count - 1)
        if self.polarization == "te":
            squares, modes = eigh(operator, subset_by_index=indices, check_finite=False)
            return np.sqrt(np.maximum(squares, 0.0)), modes
        values, modes = eigh(-operator, subset_by_index=indices, check_finite=False)
        frequencies = (-values) ** -0.5
        return frequencies, weight @ (get_inverse_lengths(wavevectors)[:, None] * modes * frequencies)

    def translate_by_reciprocal_vector(self, vectors: NDArray, reciprocal_vector: FloatArray) -> NDArray:
        basis_vectors, _, weight, inverse_weight = self._mode_basis
        keys = basis_vectors @ (1000, 1)
        return weight @ ((keys[:, None] + reciprocal_vector @ (1000, 1) == keys) @ (inverse_weight @ vectors))

    def evaluate_fields(self, k: FloatArray, points: FloatArray) -> NDArray:
        plane_waves = np.exp(2j * np.pi * points @ (self._mode_basis.vectors + k).T)
        return plane_waves @ (self._mode_basis.inverse_weight @ self.compute_modes(k)[1])

    def _rotate_c2(self, vectors: NDArray) -> NDArray:
        return self._mode_basis.weight @ (self._mode_basis.inverse_weight @ vectors)[::-1]
