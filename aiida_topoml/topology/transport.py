"""Parallel transport along links that are bisected wherever the states change quickly."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray
from aiida_topoml.topology.system import BlochSystem, Eigenstates

_MIN_SINGULAR_VALUE = 0.9
_MIN_STEP = 2e-7  # fractional k; a link across a degeneracy is never resolved


@dataclass(frozen=True)
class ParallelTransportSystem:
    """A `BlochSystem` whose overlaps are the unitary parallel transport of one multiplet.

    Use it with `compute_berry_flux` for bands with a narrow gap along a whole line of k. The cost of
    bisecting the links across that line grows with the logarithm of 1/gap, and that of splitting its cells
    with 1/gap.

    :param system: The eigenproblem.
    :param bands: The multiplet.
    :param max_bisected_step: The overlap on a longer link that needs bisection is halved in magnitude. Its
        cells, in which opposite fluxes could cancel, then fail `RefinementCriteria.min_overlap` and are
        split.
    """

    system: BlochSystem
    bands: slice
    max_bisected_step: float

    def compute_eigenstates(self, k_points: FloatArray) -> Eigenstates:
        """Return the states of the multiplet at fractional `k_points`, shape (k_count, 2)."""
        return self.system.compute_eigenstates(k_points).select_bands(self.bands)

    def compute_overlaps(self, left: Eigenstates, right: Eigenstates, steps: FloatArray) -> ComplexArray:
        """Compute the transport matrices, with the arguments and shape of `BlochSystem.compute_overlaps`.

        :param left: The eigenstates at k.
        :param right: The eigenstates at k + `steps`.
        :param steps: Fractional displacements in k, shape (k_count, 2).
        """
        left_factors, singular_values, right_factors = np.linalg.svd(
            self.system.compute_overlaps(left, right, steps)
        )
        transport, lengths = left_factors @ right_factors, np.abs(steps).max(axis=1)
        is_coarse = (singular_values[:, -1] < _MIN_SINGULAR_VALUE) & (lengths > _MIN_STEP)
        if is_coarse.any():
            starts, ends, half_steps = (
                left.select_rows(is_coarse),
                right.select_rows(is_coarse),
                steps[is_coarse] / 2,
            )
            middles = self.compute_eigenstates(starts.k_points + half_steps)
            first_halves = self.compute_overlaps(starts, middles, half_steps)
            transport[is_coarse] = first_halves @ self.compute_overlaps(middles, ends, half_steps)
            transport[is_coarse & (lengths > self.max_bisected_step)] /= 2
        return transport
