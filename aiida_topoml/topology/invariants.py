"""Integer invariants from the Berry flux through half of the Brillouin zone."""

from collections.abc import Callable

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray
from aiida_topoml.topology.berry_flux import BerryFlux
from aiida_topoml.topology.system import BlochSystem, concatenate_states
from aiida_topoml.topology.wilson import compute_loop_overlaps, compute_wilson_phases

_MAX_ROUNDING_ERROR = 0.2
_MAX_KRAMERS_SPLITTING = 1e-4  # radians


def round_winding(winding: float) -> int | None:
    """Round a sum of phases in units of 2π, or return None if it is not close to an integer."""
    return round(winding) if abs(winding - round(winding)) <= _MAX_ROUNDING_ERROR else None


def compute_z2_invariant(
    system: BlochSystem, flux: BerryFlux, apply_time_reversal: Callable[[ComplexArray], ComplexArray]
) -> int | None:
    """Compute the Fu-Kane invariant: the flux through half the zone, minus the phases of its two edges.

    :param system: An eigenproblem with time reversal, T² = −1.
    :param flux: The result of `compute_berry_flux` with `half_zone=True`.
    :param apply_time_reversal: Maps `Eigenstates.vectors` at k to vectors at −k.
    :return: 0 or 1, or None if the Wilson phases are not in Kramers pairs or do not match the flux.
    """

    def compute_edge_phases(k2: float) -> FloatArray:
        assert flux.boundary_states is not None
        states = flux.boundary_states.select_rows(flux.boundary_states.k_points[:, 1] == k2)
        # A loop that contains both k and −k has exactly degenerate pairs at any k-point spacing.
        images = states._replace(k_points=-states.k_points, vectors=apply_time_reversal(states.vectors))
        states = concatenate_states([states, images])
        order = np.unique((states.k_points[:, 0] % 1).round(12), return_index=True)[1]
        phases = compute_wilson_phases(compute_loop_overlaps(system, states.select_rows(order), axis=0))
        # A branch cut in the widest gap of the spectrum separates no Kramers pair.
        phases[: np.diff(phases, append=phases[0] + 2 * np.pi).argmax() + 1] += 2 * np.pi
        return np.sort(phases)

    edge_phases = np.array([compute_edge_phases(0.0), compute_edge_phases(0.5)])
    winding = round_winding(flux.total[0] + (edge_phases[0] - edge_phases[1]).sum() / (2 * np.pi))
    is_paired = abs(edge_phases[:, ::2] - edge_phases[:, 1::2]).max() <= _MAX_KRAMERS_SPLITTING
    return winding % 2 if winding is not None and is_paired else None
