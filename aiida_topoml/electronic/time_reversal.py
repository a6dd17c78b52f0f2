"""Detection of time-reversal breaking, and symmetrisation of models in which it is numerical noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aiida_topoml.electronic.exchange import (
    compute_kramers_splitting,
    find_band_edge_residual,
    get_exchange_tolerance,
    select_band_edge_points,
)
from aiida_topoml.electronic.gaps import Gaps, refine_gaps
from aiida_topoml.electronic.kramers import find_time_reversal
from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.sampling import (
    RATE_MARGIN,
    describe_failure,
    format_k_point,
    get_gap_threshold,
    sample_zone,
)
from aiida_topoml.electronic.settings import LabelSettings
from aiida_topoml.electronic.systems import compute_closing_rates
from aiida_topoml.numerics.arrays import FloatArray, iter_batches
from aiida_topoml.topology.berry_flux import BerryFlux

MAGNETIC_HINT = "if the material is magnetic, pass --magnetic"
ROUNDING_RESIDUAL = 1e-4  # eV: maximum residual from the rounding of a _hr.dat to six decimals
_MAX_K_POINTS_WITHOUT_INVARIANTS = 2000


@dataclass(frozen=True)
class TimeReversal:
    """The result of the time-reversal check."""

    square: int | None  # T²; None if the model has no T
    residual: float | None  # the largest ‖H − T H T⁻¹‖ in eV, for the best T that was found
    symmetrised: bool  # the invariants are those of (H + T H T⁻¹)/2


@dataclass(frozen=True, eq=False)
class Insulator:
    """A model with folded centres, symmetrised unless it is magnetic, and the sampling of its zone."""

    model: TightBinding  # its `time_reversal` is an exact symmetry, or None
    time_reversal: TimeReversal
    sampling: BerryFlux  # covers half the Brillouin zone if the model has time-reversal symmetry
    failure: str | None  # the reason why the invariants are undetermined, or None

    @cached_property
    def gaps(self) -> Gaps:
        """The gaps of `model`."""
        return refine_gaps(self.model, self.sampling)


def prepare_insulator(model: TightBinding, settings: LabelSettings) -> Insulator:
    """Check the direct gap and time reversal of `model`, on which every invariant depends."""
    model = model.fold_centres()
    unitary = find_time_reversal(model) if model.time_reversal is None else model.time_reversal

    def prepare_unsymmetrised(residual: float | None, failure: str) -> Insulator:
        original, evidence = replace(model, time_reversal=None), TimeReversal(None, residual, False)
        if settings.magnetic:
            sampling = sample_zone(original, settings, half_zone=False)
            return Insulator(original, evidence, sampling, describe_failure(model, settings, sampling))
        coarse = replace(settings, max_k_points=min(settings.max_k_points, _MAX_K_POINTS_WITHOUT_INVARIANTS))
        sampling = sample_zone(original, coarse, half_zone=False)
        return Insulator(original, evidence, sampling, f"{failure}; {MAGNETIC_HINT}")

    if unitary is None:
        return prepare_unsymmetrised(
            None, "no time-reversal operator pairs the orbitals and reverses their spin"
        )
    odd_part = model.hoppings.symmetrise_time_reversal(-1, unitary)
    residual, tolerance = 2 * odd_part.compute_norm(), get_exchange_tolerance(model, settings)
    square = 1 if np.allclose(unitary, unitary.T) else -1
    broken, limit = f"time reversal is broken by {residual:.3g} eV", settings.max_time_reversal_residual
    if settings.magnetic or (limit is not None and residual > limit + 1e-12):
        return prepare_unsymmetrised(residual, f"{broken}, and max_time_reversal_residual is {limit}")
    if square == -1 and residual > tolerance and (splitting := compute_kramers_splitting(model)) > tolerance:
        return prepare_unsymmetrised(
            residual,
            f"time reversal is broken: Kramers pairs at the gap are split by {splitting:.3g} eV, and "
            f"max_exchange_splitting allows {tolerance:.3g} eV",
        )
    if square == -1 and model.occupied % 2:
        return prepare_unsymmetrised(
            residual, "an odd occupation splits a Kramers pair, so the direct gap closes: give an even one"
        )

    symmetric = replace(
        model,
        hoppings=Operator(odd_part.translations, model.hoppings.matrices - odd_part.matrices),
        centres=model.get_site_centres(unitary),
        time_reversal=unitary,
    )
    sampling = sample_zone(symmetric, settings, half_zone=True)
    if residual > tolerance:
        k_points = select_band_edge_points(sampling.k_points, sampling.eigenvalues)
        if edge_residual := find_band_edge_residual(model, unitary, k_points, tolerance):
            return prepare_unsymmetrised(
                residual,
                f"time reversal is broken by {edge_residual:.3g} eV in the bands at the gap, as in an "
                "antiferromagnet or in Wannier functions that are not Kramers pairs",
            )
    is_exact = residual < get_gap_threshold(model, settings) / 10
    failure = describe_failure(symmetric, settings, sampling)
    if not (is_exact or failure):
        failure = _find_gap_closing(symmetric, odd_part, residual, sampling, settings)
    if failure and residual > ROUNDING_RESIDUAL:
        return prepare_unsymmetrised(residual, f"{broken}, and on removing that {failure}")
    return Insulator(symmetric, TimeReversal(square, residual, not is_exact), sampling, failure)


def _find_gap_closing(
    symmetric: TightBinding, odd_part: Operator, residual: float, sampling: BerryFlux, settings: LabelSettings
) -> str | None:
    """Return a message if the gap of H + λ·`odd_part` closes for |λ| ≤ 1. Negative λ represents −k.

    Boxes in (k1, k2, λ) are bisected until the first-order bound at each centre covers the box.

    :param symmetric: The time-reversal symmetric model, whose hoppings are H.
    :param residual: An upper bound in eV on the change of a gap by `odd_part`.
    :param sampling: The sampling of `symmetric`, whose cells with small gaps are the initial boxes.
    :param settings: The source of the gap threshold, `refinement` and `max_k_points`.
    """
    # `odd_part` changes a gap by at most `residual`; the factor allows for a smaller gap inside a cell.
    is_at_risk = sampling.cell_gaps[:, 0] < 3 * residual
    if not is_at_risk.any():
        return None
    centres = np.pad(sampling.cell_centres[is_at_risk], ((0, 0), (0, 1)))
    half_widths = np.pad(sampling.cell_widths[is_at_risk] / 2, ((0, 0), (0, 1)), constant_values=1)
    velocities = [
        [operator.compute_derivative(axis, symmetric.centres) for operator in (symmetric.hoppings, odd_part)]
        for axis in np.eye(2)
    ]

    def compute_gaps_and_rates(points: FloatArray) -> tuple[FloatArray, FloatArray]:
        k, strength = points[:, :2], points[:, 2, None, None]
        perturbation = odd_part.evaluate(k)
        energies, vectors = np.linalg.eigh(symmetric.hoppings.evaluate(k) + strength * perturbation)
        slopes = [even.evaluate(k) + strength * odd.evaluate(k) for even, odd in velocities]
        images = np.stack([*slopes, perturbation], axis=1) @ vectors[:, None]
        rates = compute_closing_rates(energies, vectors, images, symmetric.occupied)
        return np.diff(energies[:, symmetric.edge_bands])[:, 0], rates

    point_count = 0
    while len(centres):
        results = map(compute_gaps_and_rates, iter_batches(centres, 4 * symmetric.orbitals**2))
        gaps, rates = map(np.concatenate, zip(*results, strict=True))
        point_count += len(centres)
        location = format_k_point(centres[gaps.argmin()])
        if gaps.min() < get_gap_threshold(symmetric, settings):
            return f"the direct gap closes at {location}"
        bounds = rates * half_widths * RATE_MARGIN * settings.refinement
        needs_split = bounds.sum(axis=1) > 1
        if point_count + 2 * needs_split.sum() > settings.max_k_points:
            return f"the direct gap falls to {gaps.min():.1e} eV or less at {location}"
        steps = np.eye(3)[bounds[needs_split].argmax(axis=1)] * half_widths[needs_split] / 2
        centres = np.concatenate([centres[needs_split] - steps, centres[needs_split] + steps])
        half_widths = np.tile(half_widths[needs_split] - steps, (2, 1))
    return None
