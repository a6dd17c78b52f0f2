"""C2-symmetric crystals given by a Fourier series: smooth profiles and their level sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.photonics.geometry.base import SYMMETRY_TOLERANCE, Geometry, Lattice, TwoToneGeometry
from aiida_topoml.photonics.geometry.batching import iterate_batches
from aiida_topoml.photonics.geometry.subpixel import SUBPIXEL_OFFSETS, SUBPIXEL_WIDTHS, EdgeSamples

Component = tuple[int, int]

MAX_ORDER = 8  # Largest |m| or |l| of a Fourier component.
MEDIAN_GRID_SIZE = 100  # The grid size on which the photonic paper computes percentiles.


def get_canonical_component(component: Component) -> Component:
    """Return one representative of G and −G, whose coefficients are equal by C2 symmetry.

    :param component: The indices (m, l) of G = m G1 + l G2.
    """
    return max(component, (-component[0], -component[1]))


def check_components(components: Sequence[Component]) -> None:
    """Raise `InputError` for Fourier components that are repeated, zero or of too high an order.

    :param components: The indices (m, l) of one of each pair ±G.
    """
    require(
        len(components) and len(set(map(get_canonical_component, components)) - {(0, 0)}) == len(components),
        "The Fourier components must be distinct and not (0, 0): list one of each pair ±G.",
    )
    require(
        np.abs(components).max() <= MAX_ORDER,
        f"A Fourier component has the index {np.abs(components).max()}: keep indices within ±{MAX_ORDER}.",
    )


def get_coefficient_signs(components: tuple[Component, ...], shift: tuple[int, int]) -> FloatArray:
    """Return the factors exp(iG·Δ) = ±1 by which an origin shift multiplies the Fourier coefficients.

    :param components: The indices (m, l) of each G.
    :param shift: Δ in half lattice vectors.
    :return: Shape (component_count,).
    """
    return (-1.0) ** (np.array(components) @ shift)


@lru_cache(maxsize=8)
def _get_cosine_basis(components: tuple[Component, ...], size: int) -> FloatArray:
    """Return 2 cos 2π(mu + lv) on the grid, shape (component_count, size²)."""
    return 2 * np.cos(2 * np.pi / size * np.array(components) @ np.mgrid[:size, :size].reshape(2, -1))


@lru_cache(maxsize=16)
def _get_subpixel_basis(components: tuple[Component, ...], size: int) -> tuple[NDArray, NDArray]:
    """Return the plane waves on half the grid, and the map from amplitudes to subpixel linearisations.

    :param components: The integer indices of the Fourier components.
    :param size: The number of pixels along each axis of the full grid.
    """
    exponents = 2j * np.pi * np.array(components) / size
    pixel_waves = np.exp(np.mgrid[: size // 2 + 1, :size].reshape(2, -1).T @ exponents.T)
    waves = 2 * np.exp(exponents @ SUBPIXEL_OFFSETS.T)
    terms = np.stack([waves, *(waves * exponents.T[..., None] * SUBPIXEL_WIDTHS)])
    transform = np.stack([terms.real, -terms.imag], axis=2).reshape(3, -1, len(SUBPIXEL_OFFSETS))
    return pixel_waves.astype(np.complex64), transform.astype(np.float32)


@dataclass(frozen=True, eq=False)
class FourierProfile(Geometry):
    """Smooth crystals with ε(u, v) = mean + Σ 2 c cos 2π(mu + lv).

    :param lattice: R1 and R2 as rows, in units of a.
    :param components: The indices (m, l) of one of each pair ±G.
    :param coefficients: c, shape (crystal_count, component_count).
    :param mean: Shape (crystal_count,).
    """

    lattice: Lattice
    components: tuple[Component, ...]
    coefficients: FloatArray
    mean: FloatArray

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def fourier_order(self) -> int:
        return int(np.abs(self.components).max())

    def sample_profile(self, size: int) -> FloatArray:
        """Sample the Fourier series at (u, v) = (i, j) / size.

        :param size: Number of grid points along each lattice vector.
        :return: Shape (crystal_count, size, size).
        """
        values = self.coefficients @ _get_cosine_basis(self.components, size)
        values += self.mean[:, None]
        return values.reshape(-1, size, size)

    def sample_permittivity(self, size: int) -> FloatArray:
        return self.sample_profile(size)

    def shift_origin(self, shift: tuple[int, int]) -> Self:
        return replace(self, coefficients=self.coefficients * get_coefficient_signs(self.components, shift))

    def is_invariant(self, operation: IntArray, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        images = (np.array(self.components) @ operation)[:, None]
        is_image = (images == self.components).all(-1) | (-images == self.components).all(-1)
        # A transformed G that is not in `components` has a coefficient of zero.
        deviations = np.abs(self.coefficients - self.coefficients @ is_image.T).max(axis=1)
        return bool((deviations <= tolerance * np.abs(self.coefficients).max(axis=1)).all())

    def compute_medians(self) -> FloatArray:
        """Compute the median of each profile on a 100 × 100 grid, shape (crystal_count,)."""
        medians, middle = np.empty(len(self)), MEDIAN_GRID_SIZE**2 // 2
        for rows in iterate_batches(len(self), MEDIAN_GRID_SIZE**2):
            values = self[rows].sample_profile(MEDIAN_GRID_SIZE).reshape(-1, MEDIAN_GRID_SIZE**2)
            # A partition at one index is vectorised; numpy.median partitions at several, which is not.
            values.partition(middle)
            medians[rows] = (values[:, :middle].max(axis=1) + values[:, middle]) / 2
        return medians

    def check_positive(self) -> None:
        """Raise `InputError` if a permittivity reaches zero anywhere, including between grid points."""
        magnitudes = np.abs(self.coefficients)
        curvatures = magnitudes @ (np.pi * np.abs(self.components).sum(axis=1)) ** 2
        unverified = np.flatnonzero(self.mean <= 2 * magnitudes.sum(axis=1))
        for size in (32, 128, 512):
            minima = np.empty(len(unverified))
            for rows in iterate_batches(len(unverified), size**2):
                minima[rows] = self[unverified[rows]].sample_profile(size).min(axis=(1, 2))
            may_vanish = minima <= curvatures[unverified] / size**2
            unverified, minima = unverified[may_vanish], minima[may_vanish]
            if (minima <= 0).any():
                break
        if len(unverified):
            raise InputError(
                f"The permittivity in row {unverified[minima.argmin()]} (counted from 0) falls to "
                f"{minima.min():.3g}, and it must stay above 0: "
                "increase eps_0_0, reduce the coefficients or make the crystal two-tone."
            )


@dataclass(frozen=True, eq=False)
class FourierLevelSet(TwoToneGeometry):
    """Two-tone crystals with the high permittivity where a Fourier profile exceeds a level.

    :param profile: The smooth profiles.
    :param levels: The thresholds, shape (crystal_count,).
    """

    profile: FourierProfile
    levels: FloatArray

    def __post_init__(self) -> None:
        object.__setattr__(self, "lattice", self.profile.lattice)

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def fourier_order(self) -> int:
        return self.profile.fourier_order

    def shift_origin(self, shift: tuple[int, int]) -> Self:
        return replace(self, profile=self.profile.shift_origin(shift))

    def is_invariant(self, operation: IntArray, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        return self.profile.is_invariant(operation, tolerance)

    def evaluate_level_set(self, points: FloatArray) -> FloatArray:
        waves = np.cos(2 * np.pi * points @ np.transpose(self.profile.components))
        return self.profile.mean[0] + 2 * waves @ self.profile.coefficients[0] - self.levels[0]

    def _sample_edge_pixels(self, size: int) -> EdgeSamples:
        # The shape is independent of the scale, and at unit amplitude float32 resolves it to 1e-6.
        scales = np.abs(self.profile.coefficients).max(axis=1) + 1e-20
        coefficients = (self.profile.coefficients / scales[:, None]).astype(np.float32)
        offsets = ((self.profile.mean - self.levels) / scales).astype(np.float32)
        pixel_waves, subpixel_transform = _get_subpixel_basis(self.profile.components, size)
        indices = np.array(self.profile.components, dtype=np.float32).T
        values = coefficients @ (2 * pixel_waves.real.T) + offsets[:, None]
        slopes = np.abs((coefficients * indices[:, None]) @ (4 * np.pi / size * pixel_waves.imag.T))
        curvatures = np.abs(coefficients) @ (np.pi / size * np.abs(indices).sum(axis=0)) ** 2
        rows, pixels = np.nonzero(np.abs(values) < 0.6 * (slopes[0] + slopes[1]) + curvatures[:, None])
        linearisations = (pixel_waves[pixels] * coefficients[rows]).view(np.float32) @ subpixel_transform
        linearisations[0] += offsets[rows, None]
        return EdgeSamples(
            values.reshape(len(self), -1, size), (rows, *np.divmod(pixels, size)), linearisations
        )
