"""The bands of a ribbon that is periodic along a1 and finite along a2."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import scipy.fft
from scipy.linalg import eigh_tridiagonal, lapack
from scipy.optimize import brentq, minimize_scalar

from aiida_topoml.electronic import Operator, TightBinding
from aiida_topoml.numerics.arrays import (
    ComplexArray,
    FloatArray,
    conjugate_transpose,
    split_degenerate_groups,
)
from aiida_topoml.numerics.shift_invert import DEGENERACY_TOLERANCE

MAX_RIBBON_ORBITALS = 4000
_MIN_GAP = 1e-5  # eV
_EXTRA_BAND_COUNT = 4
_LAPACK_BLOCK_SIZE = 8


@dataclass(frozen=True, eq=False)
class RibbonBands:
    """The ribbon bands that intersect an energy window."""

    k: FloatArray  # (k_count,): fractions of the reciprocal vector along the edge
    first_band: int  # one-based index of the lowest stored band
    energies: FloatArray  # (k_count, band_count): in eV
    # (k_count, band_count, 2): weight in the first and in the last quarter of the rows.
    edge_weights: FloatArray
    spin: FloatArray  # (k_count, band_count, operator_count): expectation values of the model's `spin`


@dataclass(frozen=True)
class Channel:
    """A crossing of a ribbon band with a given energy."""

    k: float
    velocity: int  # sign of the group velocity along the edge direction
    edge: int | None  # 0 at the first row, 1 at the last; None if the state is not localised at either
    spin: tuple[float, ...]


def build_ribbon_matrix(operator: Operator, k: float, row_count: int) -> ComplexArray:
    """Build the Bloch matrix of an operator on a ribbon, indexed by row and then by orbital.

    :param operator: The periodic operator.
    :param k: Fractional k along a1.
    :param row_count: Number of cells along a2.
    """
    longitudinal, transverse = operator.translations.T
    max_offset = operator.max_translation[1]
    offsets = np.arange(-max_offset, max_offset + 1)
    phases = (offsets[:, None] == transverse) * np.exp(2j * np.pi * k * longitudinal)
    matrix = np.zeros((row_count, operator.orbitals, row_count, operator.orbitals), complex)
    for offset, block in zip(offsets, np.tensordot(phases, operator.matrices, 1), strict=True):
        rows = np.arange(max(0, -offset), min(row_count, row_count - offset))
        matrix[rows, :, rows + offset] = block
    return matrix.reshape(row_count * operator.orbitals, -1)


class Ribbon:
    """Eigensolver for a ribbon. Band indices in its methods are zero-based.

    :param model: The model, with its cell origin at the first edge.
    :param width: Number of rows of cells.
    """

    def __init__(self, model: TightBinding, width: int) -> None:
        self.model, self.width = model, width
        rows, edge_depth = np.repeat(np.arange(width), model.orbitals), max(1, width // 4)
        self._edge_masks = np.array([rows < edge_depth, rows >= width - edge_depth], float)
        self._transverse_positions = (rows + np.tile(model.centres[:, 1], width)) / width
        self._padded_width = width + max((operator.max_translation[1] for operator in model.spin), default=0)
        self._compute_cached_energies = cache(
            lambda k: np.linalg.eigvalsh(build_ribbon_matrix(model.hoppings, k, width))
        )

    def _compute_energies(self, k: float) -> FloatArray:
        return self._compute_cached_energies(k if self.model.time_reversal is None else abs(k))

    def _compute_eigenstates(self, k: float, first: int, last: int) -> tuple[FloatArray, ComplexArray]:
        """Compute the eigenstates of H(k) with band indices `first` to `last`, by tridiagonalisation.

        LAPACK's own drivers for a subset use bisection and inverse iteration, which take longer.
        """
        matrix = build_ribbon_matrix(self.model.hoppings, k, self.width)
        workspace = _LAPACK_BLOCK_SIZE * len(matrix)
        reflectors, diagonal, off_diagonal, scales, _ = lapack.zhetrd(matrix, lower=1, lwork=workspace)
        energies, real_vectors = eigh_tridiagonal(diagonal, off_diagonal, lapack_driver="stevd")
        vectors = real_vectors[:, first : last + 1].astype(complex)
        vectors[1:] = lapack.zunmqr("L", "N", reflectors[1:, :-1], scales, vectors[1:], 8 * workspace)[0]
        return energies[first : last + 1], vectors

    def _apply_spin(self, k: float, vectors: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Fourier-transform `vectors` across the ribbon, zero-padded so that the edges do not couple.

        :return: The transformed `vectors`, and their images under each spin operator.
        """
        k_points = np.column_stack([np.full(self._padded_width, k), scipy.fft.fftfreq(self._padded_width)])
        rows = vectors.reshape(self.width, self.model.orbitals, -1)
        amplitudes = scipy.fft.fft(rows, self._padded_width, axis=0, norm="ortho")
        images = np.array([operator.evaluate(k_points) @ amplitudes for operator in self.model.spin])
        amplitudes = amplitudes.reshape(-1, vectors.shape[1])
        return amplitudes, images.reshape(-1, *amplitudes.shape)

    def _compute_observables(
        self, k: float, energies: FloatArray, vectors: ComplexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Compute edge weights and spin, resolving degenerate states by position and then by spin.

        `energies` and the columns of `vectors` are eigenpairs of the ribbon at the fractional momentum `k`.
        """
        amplitudes, images = self._apply_spin(k, vectors)
        if (np.diff(energies) <= DEGENERACY_TOLERANCE).any():
            position = conjugate_transpose(vectors) @ (self._transverse_positions[:, None] * vectors)
            perturbation = position + 1e-3 * conjugate_transpose(amplitudes) @ images[-1:].sum(axis=0)
            rotation = np.eye(len(energies), dtype=complex)
            for group in split_degenerate_groups(energies, DEGENERACY_TOLERANCE):
                if len(group) > 1:
                    block = slice(group[0], group[-1] + 1)
                    rotation[block, block] = np.linalg.eigh(perturbation[block, block])[1]
            vectors, amplitudes, images = vectors @ rotation, amplitudes @ rotation, images @ rotation
        return (self._edge_masks @ abs(vectors) ** 2).T, (amplitudes.conj() * images).sum(axis=1).real.T

    def compute_bands(self, k_count: int, window: tuple[float, float]) -> RibbonBands:
        """Compute the bands that intersect `window`, with their edge weights and spin.

        :param k_count: Odd number of k-points from −1/2 to 1/2.
        :param window: Lower and upper energy in eV.
        """
        k_points, unitary = (
            np.arange(-(k_count // 2), k_count // 2 + 1) / (k_count - 1),
            self.model.time_reversal,
        )
        coarse_k = np.linspace(0, 0.5, 7) if unitary is not None else np.arange(12) / 12
        counts = np.array([np.searchsorted(self._compute_energies(k), window) for k in coarse_k])
        # An even index does not split a Kramers pair.
        first = max(0, int(counts.min()) - _EXTRA_BAND_COUNT) // 2 * 2
        last = min(self.width * self.model.orbitals, (int(counts.max()) + _EXTRA_BAND_COUNT + 1) // 2 * 2) - 1
        results = {}
        for k in k_points if unitary is None else k_points[k_points >= 0]:
            energies, vectors = self._compute_eigenstates(k, first, last)
            results[k] = energies, *self._compute_observables(k, energies, vectors)
            if unitary is not None and k:
                partners = unitary @ vectors.conj().reshape(self.width, len(unitary), -1)
                results[-k] = (
                    energies,
                    *self._compute_observables(-k, energies, partners.reshape(vectors.shape)),
                )
        energies, weights, spin = map(np.array, zip(*map(results.get, k_points), strict=True))
        return RibbonBands(k_points, first + 1, energies, weights, spin)

    def _refine_extremum(self, bands: RibbonBands, band: int, k_index: int, sign: int) -> tuple[float, float]:
        """Return k and the energy of the minimum (`sign` 1) or maximum (−1) of column `band` of `bands`.

        The search extends one grid step to each side of the k-point at `k_index`.
        """
        start, step = bands.k[k_index], bands.k[1] - bands.k[0]
        result = minimize_scalar(
            lambda k: sign * self._compute_energies(k)[bands.first_band - 1 + band],
            bounds=(start - step, start + step),
            options={"xatol": 1e-7},
        )
        value, k = min((result.fun, result.x), (sign * bands.energies[k_index, band], start))
        return float(k), float(sign * value)

    def _iter_crossings(self, bands: RibbonBands, band: int, energy: float) -> Iterator[tuple[float, int]]:
        """Yield k and the sign of the velocity wherever column `band` of `bands` crosses `energy`."""
        detunings = bands.energies[:-1, band] - energy
        samples = dict(zip(bands.k.tolist(), [*detunings, detunings[0]], strict=True))
        # A band has a cusp where states of opposite edges cross, so it can cross twice between two k-points.
        adjacent = np.array([np.roll(detunings, 1), np.roll(detunings, -1)])
        increments = abs(adjacent) - abs(detunings)
        is_turning_point = (increments.min(axis=0) >= 0) & (abs(detunings) < increments.max(axis=0))
        for index in np.flatnonzero(is_turning_point & (detunings * adjacent > 0).all(axis=0)):
            k, extremum = self._refine_extremum(bands, band, int(index), int(np.sign(detunings[index])))
            samples.setdefault((k + 0.5) % 1 - 0.5, extremum - energy)

        def compute_detuning(k: float) -> float:
            return (
                samples[k]
                if k in samples
                else self._compute_energies(k)[bands.first_band - 1 + band] - energy
            )

        for start, stop in pairwise(sorted(samples)):
            if (samples[start] < 0) != (samples[stop] < 0):
                # Starting at the smaller |k| makes the searches at ±k mirror images, which share the cache.
                k = brentq(compute_detuning, *sorted((start, stop), key=abs), xtol=1e-6)
                yield k, 1 if samples[start] < 0 else -1

    def find_channels(self, bands: RibbonBands, energy: float) -> tuple[Channel, ...]:
        """Find all crossings of the bands with an energy.

        :param bands: The result of `compute_bands`.
        :param energy: In eV.
        """
        first, band_count, channels = bands.first_band - 1, bands.energies.shape[1], []
        for band in range(band_count):
            for k, velocity in self._iter_crossings(bands, band, energy):
                eigenstates = self._compute_eigenstates(k, first, first + band_count - 1)
                weights, spin = self._compute_observables(k, *eigenstates)
                edge = int(weights[band].argmax()) if weights[band].max() > 0.5 else None
                channels.append(Channel(k, velocity, edge, tuple(spin[band].tolist())))
        return tuple(channels)

    def find_gap(
        self, bands: RibbonBands, band_edges: tuple[float, float]
    ) -> tuple[tuple[float, float] | None, float]:
        """Find the widest energy interval within the bulk gap that contains no ribbon band.

        :param bands: The result of `compute_bands`.
        :param band_edges: The edges of the bulk gap, in eV.
        :return: The range in eV or None, and its size at the same k-points in a ribbon of twice the width.
        """
        low, high = band_edges
        maxima, minima = bands.energies.max(axis=0)[:-1], bands.energies.min(axis=0)[1:]
        gaps = np.minimum(minima, high) - np.maximum(maxima, low)
        band = int(gaps.argmax())
        if gaps[band] < _MIN_GAP:
            return None, 0.0
        lower_k, lower = self._refine_extremum(bands, band, int(bands.energies[:, band].argmax()), -1)
        upper_k, upper = self._refine_extremum(bands, band + 1, int(bands.energies[:, band + 1].argmin()), 1)
        lower, upper = max(lower, low), min(upper, high)
        if upper - lower < _MIN_GAP:
            return None, 0.0
        doubled = Ribbon(self.model, 2 * self.width)
        index = bands.first_band - 1 + band + self.model.occupied * self.width
        doubled_upper = min(doubled._compute_energies(upper_k)[index + 1], high)
        return (lower, upper), float(doubled_upper - max(doubled._compute_energies(lower_k)[index], low))
