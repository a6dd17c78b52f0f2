"""The family of crystals on which a model was trained."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import require
from aiida_topoml.learning.datasets import get_labels, require_coefficients
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.photonics.crystals import Crystals, Polarization, get_column_name
from aiida_topoml.photonics.geometry import Component, FourierLevelSet, Lattice
from aiida_topoml.symmetry import P2

type Range = tuple[float, float]


@dataclass(frozen=True)
class TwoToneDomain:
    """The two permittivities, and the range of the threshold between them."""

    low: float
    high: float
    level_range: Range  # (level − mean) / norm of the coefficients


@dataclass(frozen=True)
class Domain:
    """The crystals to which the measured accuracy of a model applies, and the band that it describes."""

    lattice: Lattice
    components: tuple[Component, ...]
    polarization: Polarization
    band: int
    mean_range: Range
    coefficient_ranges: tuple[Range, ...]  # one for each component
    two_tone: TwoToneDomain | None = None  # None for smooth crystals

    @classmethod
    def from_crystals(cls, crystals: Crystals) -> Self:
        """Create the domain that labelled `crystals` span."""
        labels, two_tone = get_labels(crystals), None
        if isinstance(geometry := crystals.geometry, FourierLevelSet):
            level_range = _get_range(_compute_relative_levels(geometry))
            two_tone = TwoToneDomain(float(geometry.low), float(geometry.high), level_range)
        return cls(
            lattice=crystals.lattice,
            components=crystals.components,
            polarization=labels.polarization,
            band=labels.band,
            mean_range=_get_range(crystals.mean),
            coefficient_ranges=tuple(map(_get_range, crystals.coefficients.T)),
            two_tone=two_tone,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The table column names of the components."""
        return tuple(map(get_column_name, self.components))

    @property
    def mean(self) -> float:
        """The midpoint of the range of the mean permittivity."""
        return sum(self.mean_range) / 2

    @property
    def points(self) -> range:
        """The indices of the k-points with an eigenvalue to learn. Band 1 is always even at Γ."""
        return range(1 if self.band == 1 else 0, len(P2.k_points))

    def normalise_coefficients(self, coefficients: ArrayLike) -> FloatArray:
        """Validate coefficients, and scale them to unit norm if the crystals are two-tone.

        The shape of a two-tone crystal depends only on the direction of its coefficient vector.

        :param coefficients: Shape (crystal_count, component_count).
        """
        array = np.asarray(coefficients, dtype=float)
        require(
            array.ndim == 2 and array.shape[1] == len(self.components),
            f"The coefficients have shape {array.shape}: give one row per crystal and the columns "
            f"{', '.join(self.columns)}.",
        )
        require(np.isfinite(array).all(), "A coefficient is not finite: remove NaN and infinity.")
        if self.two_tone is None:
            return array
        return array / np.maximum(np.linalg.norm(array, axis=1, keepdims=True), 1e-300)

    def extract_coefficients(self, crystals: Crystals) -> FloatArray:
        """Return the coefficients of `crystals` in the order of `components`, with 0 for absent ones.

        :raises InputError: If the crystals are drawn or have another lattice.
        """
        require_coefficients(crystals)
        require(
            np.allclose(crystals.lattice, self.lattice, rtol=0, atol=1e-9),
            f"The model was trained on the lattice {self.lattice}, not {crystals.lattice}: train another.",
        )
        return crystals.coefficients @ self._match_components(crystals)

    def contains(self, crystals: Crystals) -> BoolArray:
        """Test whether each of the `crystals` has the type and the ranges of the training set."""
        is_unknown = ~self._match_components(crystals).any(axis=1)
        is_inside = _is_in_range(self.extract_coefficients(crystals), self.coefficient_ranges).all(axis=1)
        is_inside &= _is_in_range(crystals.mean, self.mean_range) & ~crystals.coefficients[:, is_unknown].any(
            axis=1
        )
        if not isinstance(geometry := crystals.geometry, FourierLevelSet):
            return is_inside & (self.two_tone is None)
        if self.two_tone is None or (self.two_tone.low, self.two_tone.high) != (geometry.low, geometry.high):
            return np.zeros_like(is_inside)
        return is_inside & _is_in_range(_compute_relative_levels(geometry), self.two_tone.level_range)

    def summary(self) -> dict[str, Any]:
        """Return the domain as JSON types."""
        return {
            "lattice": [list(vector) for vector in self.lattice],
            "columns": list(self.columns),
            "polarization": self.polarization,
            "band": self.band,
            "mean": self.mean,
            "amplitude": float(np.abs(self.coefficient_ranges).max()),
            "two_tone": self.two_tone and [self.two_tone.low, self.two_tone.high],
        }

    def _match_components(self, crystals: Crystals) -> BoolArray:
        """Match the components of the crystals (rows) to those of the domain (columns), identifying ±G."""
        rows, columns = np.array(crystals.components)[:, None], np.array(self.components)
        return (rows == columns).all(axis=-1) | (rows == -columns).all(axis=-1)


def _compute_relative_levels(geometry: FourierLevelSet) -> FloatArray:
    norms = np.linalg.norm(geometry.profile.coefficients, axis=1)
    return (geometry.levels - geometry.profile.mean) / np.where(norms > 0, norms, 1)


def _get_range(values: FloatArray) -> Range:
    return float(values.min()), float(values.max())


def _is_in_range(values: FloatArray, ranges: ArrayLike) -> BoolArray:
    low, high = np.transpose(ranges)
    # The extremes of a sample lie slightly inside the interval from which it was drawn.
    margin = 0.01 * (high - low) + 1e-12
    return (values >= low - margin) & (values <= high + margin)
