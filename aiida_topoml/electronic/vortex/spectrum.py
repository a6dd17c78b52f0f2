"""The in-gap energy levels of a vortex pair as a function of the flux."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.vortex.count import (
    build_inverse_coupling,
    compute_channel_green,
    compute_green_function,
    compute_strip_green,
)
from aiida_topoml.electronic.vortex.cut import Segment
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.numerics.lanczos import run_block_lanczos
from aiida_topoml.numerics.lattices import build_k_grid

_KRYLOV_STEPS = 14
_MAX_CHANNELS = 3000
_MAX_KRYLOV_ELEMENTS = 15_000_000


@dataclass(frozen=True, eq=False)
class VortexSpectrum:
    """Levels of both vortices, the second of which carries the opposite flux."""

    flux: FloatArray  # flux at which each level was computed, in units of h/e
    energies: FloatArray  # eV
    first_vortex_weight: FloatArray  # weight of each level on the half of the torus around the first vortex
    # Charge of the modes between the probes at π flux, per cell of the torus: filled minus empty.
    mode_density: FloatArray
    cell: FloatArray  # (2, 3): the lattice vectors along the axes of `mode_density`
    vortices: FloatArray  # (2, 2): their positions in `mode_density`, in cells
    core_weight: FloatArray | None = None  # weight of each level on the cells around the first vortex


class _VortexPairResolvent:
    """The resolvent (E − H)⁻¹ of the torus with both vortices: G + G·W·(Σ⁻¹ − W†·G·W)⁻¹·W†·G."""

    def __init__(
        self, model: TightBinding, segment: Segment, count: int, torus: tuple[int, int], energy: float
    ):
        self.shape = (*torus, model.orbitals)
        self._rank, self._count = segment.rank, count
        self._green = compute_green_function(model, energy, build_k_grid(*torus).reshape(*torus, 2))
        blocks = compute_channel_green(compute_strip_green(model, energy, torus, [segment]), segment, count)
        # Single precision halves the run time of this dominant step, and shifts the levels by about 1e-6 of
        # the gap.
        blocks = blocks.astype(np.complex64)
        self._channel_green = np.block(
            [
                [blocks[i - j] if i >= j else conjugate_transpose(blocks[j - i]) for j in range(count)]
                for i in range(count)
            ]
        )
        self._sides = []
        for side in (segment.below, segment.above):
            column, row = np.nonzero(side.channels.any(axis=-1))
            x = side.columns[column] + segment.length * np.arange(count)[:, None]
            sites = np.ravel_multi_index((x, side.heights[row], side.orbitals[row]), self.shape, mode="wrap")
            self._sides.append((sites, side.channels[column, row]))

    def set_flux(self, flux: float) -> None:
        """Factorise Σ⁻¹ − W†·G·W for `flux` in units of h/e."""
        matrix, size = np.negative(self._channel_green, order="F"), 2 * self._rank
        coupling = build_inverse_coupling(self._rank, flux)
        for start in range(0, len(matrix), size):
            matrix[start : start + size, start : start + size] += coupling
        self._factor = scipy.linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)

    def _apply_bulk_green(self, vectors: ComplexArray) -> ComplexArray:
        fourier_components = scipy.fft.fft2(vectors.reshape(*self.shape, -1), axes=(0, 1))
        return np.asarray(
            scipy.fft.ifft2(self._green @ fourier_components, axes=(0, 1)).reshape(vectors.shape)
        )

    def apply_scattering(self, amplitudes: ComplexArray) -> ComplexArray:
        """Apply G·W·(Σ⁻¹ − W†·G·W)⁻¹ to `amplitudes` of shape (channel_count, width)."""
        solved = scipy.linalg.lu_solve(self._factor, amplitudes.astype(np.complex64), check_finite=False)
        sources = np.zeros((np.prod(self.shape), amplitudes.shape[1]), complex)
        halves = solved.reshape(self._count, 2, self._rank, -1).swapaxes(0, 1)
        for (sites, channels), half in zip(self._sides, halves, strict=True):
            np.add.at(sources, sites, channels @ half)
        return self._apply_bulk_green(sources)

    def apply_resolvent(self, vectors: ComplexArray) -> ComplexArray:
        """Apply (E − H)⁻¹ to `vectors` of shape (site_count, width)."""
        unperturbed = self._apply_bulk_green(vectors)
        amplitudes = np.concatenate(
            [conjugate_transpose(channels) @ unperturbed[sites] for sites, channels in self._sides], axis=1
        )
        return unperturbed + self.apply_scattering(amplitudes.reshape(-1, vectors.shape[1]))


def compute_vortex_spectrum(
    model: TightBinding,
    segment: Segment,
    *,
    position: FloatArray,
    count: int,
    torus: tuple[int, int],
    gap: tuple[float, float],
    probes: tuple[float, float],
    modes: int,
    steps: int,
) -> VortexSpectrum | None:
    """Compute the in-gap levels as a function of flux, or return None if a size limit is exceeded.

    :param model: The tight-binding model, without flux.
    :param segment: One segment of the cut, from `build_cut_segment`.
    :param position: Lattice coordinates of the first vortex, shape (2,).
    :param count: Number of segments between the vortices.
    :param torus: Number of cells along a1 and a2.
    :param gap: The band edges, in eV.
    :param probes: The energies in eV between which levels count as vortex modes.
    :param modes: Number of modes that one π flux binds.
    :param steps: Even number of flux values per flux quantum.
    """
    channels, width = 2 * segment.rank * count, 2 * modes + 6
    elements = torus[0] * torus[1] * model.orbitals * max(width * _KRYLOV_STEPS, model.orbitals)
    if not 0 < channels <= _MAX_CHANNELS or elements > _MAX_KRYLOV_ELEMENTS:
        return None
    # The shift is offset from mid-gap, where chiral symmetry can give an exact eigenvalue.
    energy = gap[0] + 0.503 * (gap[1] - gap[0])
    pair = _VortexPairResolvent(model, segment, count, torus, energy)
    distance = count * segment.length
    corner = np.array([(torus[0] - distance) // 2, torus[1] // 2])
    vortices = corner + position - model.centres.mean(axis=0) + np.array([[0, 0], [distance, 0]])
    core = abs(np.moveaxis(np.indices(torus), 0, -1) - vortices[0]).max(axis=-1) <= 1
    amplitudes = np.random.default_rng(0).normal(size=(channels, width)).astype(complex)
    levels: list[tuple[float, ...]] = []
    for step in range(1, steps // 2 + 1):
        flux = step / steps
        pair.set_flux(flux)
        # Ritz values lie within the spectral range, so an unconverged level is biased towards a band edge but
        # is never spurious.
        ritz = run_block_lanczos(pair.apply_resolvent, pair.apply_scattering(amplitudes), _KRYLOV_STEPS)
        is_in_gap = abs(ritz.values) > 1 / (gap[1] - energy)
        energies, vectors = energy - 1 / ritz.values[is_in_gap], ritz.get_vectors(is_in_gap)
        density = np.roll(
            (abs(vectors) ** 2).reshape(*pair.shape, -1).sum(axis=2), tuple(corner), axis=(0, 1)
        )
        weights = density[: torus[0] // 2 + 1].sum(axis=(0, 1)), density[core].sum(axis=0)
        # Time reversal turns the flux φ into −φ and preserves the levels and densities.
        levels += [
            (f, *level) for f in sorted({flux, 1 - flux}) for level in zip(energies, *weights, strict=True)
        ]
    fluxes, all_energies, first_vortex_weights, core_weights = np.array(sorted(levels)).reshape(-1, 4).T
    is_mode = (probes[0] < energies) & (energies < probes[1])
    return VortexSpectrum(
        fluxes,
        all_energies,
        first_vortex_weights,
        density[..., is_mode].sum(axis=-1),
        model.cell,
        vortices,
        core_weights,
    )
