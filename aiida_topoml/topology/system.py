"""The interface between a periodic eigenproblem and the routines that compute its topology."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray

ALL_BANDS = (slice(None),)


class Eigenstates(NamedTuple):
    """The states of a set of bands. Every array has one row per k-point."""

    k_points: FloatArray  # (k_count, 2), fractional
    vectors: NDArray  # (k_count, dimension, band_count), orthonormal under `BlochSystem.compute_overlaps`
    eigenvalues: FloatArray  # (k_count, any count): recorded for the caller, such as the two band edges
    gaps: FloatArray  # (k_count, gap_count): the gaps that isolate the bands; `gap_count` may be 0
    # (k_count,): no gap closes within a box around k that is 1/rate times a cell of the initial grid, to
    # first order in k. 0 if the system has no such bound.
    closing_rates: FloatArray

    def select_rows(self, rows: NDArray) -> Self:
        """Return the states at the k-points that an index array or a boolean mask selects."""
        return type(self)(*(array[rows] for array in self))

    def select_bands(self, bands: slice) -> Self:
        """Return the states with only the columns `bands` of `vectors`."""
        return self._replace(vectors=self.vectors[..., bands])


def concatenate_states(parts: Sequence[Eigenstates]) -> Eigenstates:
    """Join the states of several sets of k-points, in the given order."""
    return parts[0] if len(parts) == 1 else Eigenstates(*map(np.concatenate, zip(*parts, strict=True)))


class BlochSystem(Protocol):
    """Bloch states over a two-dimensional Brillouin zone. A multiplet is a slice of its bands."""

    def compute_eigenstates(self, k_points: FloatArray) -> Eigenstates:
        """Solve the eigenproblem.

        :param k_points: Fractional coordinates, shape (k_count, 2).
        """

    def compute_overlaps(self, left: Eigenstates, right: Eigenstates, steps: FloatArray) -> ComplexArray:
        """Compute ⟨u_m(k)|u_n(k + step)⟩ between the cell-periodic parts of the states.

        :param left: The states at k.
        :param right: The states at k + step + G, for some reciprocal lattice vector G in each row.
        :param steps: Fractional displacements, shape (k_count, 2).
        :return: Shape (k_count, left band count, right band count).
        """
