"""Brillouin zone sampling, refined until a gap closing between the k-points is excluded."""

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.settings import LabelSettings
from aiida_topoml.electronic.systems import OccupiedBands, SpinSectors
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.topology.berry_flux import BerryFlux, RefinementCriteria, compute_berry_flux

# Safety factor for band curvature on the first-order gap bound, which must hold in the quarter of the cell at
# each corner.
RATE_MARGIN = 1.2
# A linear bound that holds on the corners of a box holds inside it. Opposite corners give the same norm.
_DIAGONALS = np.array([[1.0, 1.0], [1.0, -1.0]])


def get_initial_grid(model: TightBinding, *operators: Operator) -> IntArray:
    """Return even numbers of cells along k1 and k2 that resolve the hoppings of `model` and `operators`."""
    half_counts = np.full(2, 2)
    for operator in (model.hoppings, *operators):
        ranges = abs(operator.translations)
        strengths = np.linalg.norm(operator.matrices, axis=(1, 2)) * operator.intercell_mask
        strong_ranges = ranges[strengths >= 0.03 * strengths.max()]
        half_counts = np.max([half_counts, ranges.max(axis=0) + 1, 2 * strong_ranges.max(axis=0)], axis=0)
    # Fewer than 10 grid cells are allowed only if the bonds are short relative to the unit cell.
    if half_counts.min() < 5:
        half_counts = np.maximum(half_counts, np.ceil(12 * model.get_hopping_range(0.01)).clip(max=5))
    return 2 * half_counts.astype(np.int64)


def get_gap_threshold(model: TightBinding, settings: LabelSettings) -> float:
    """Return the direct gap, in eV, below which bands count as touching.

    :param model: Its `energy_resolution` is a lower bound on the threshold.
    :param settings: Its `minimum_gap` is the other lower bound.
    """
    return max(settings.minimum_gap, model.energy_resolution)


def format_k_point(k: FloatArray) -> str:
    """Format fractional coordinates of shape (2,) for a message."""
    return f"k = ({k[0] % 1:.4f}, {k[1] % 1:.4f})"


def sample_zone(
    model: TightBinding,
    settings: LabelSettings,
    *,
    half_zone: bool,
    spin: Operator | None = None,
    lower_count: int = 0,
) -> BerryFlux:
    """Compute the Berry flux of the occupied bands, or of the two sectors of an operator.

    :param model: The tight-binding model.
    :param settings: The source of the refinement factor, the minimum gaps and `max_k_points`.
    :param half_zone: Sample only 0 ≤ k2 ≤ 1/2.
    :param spin: The operator whose projection defines the sectors.
    :param lower_count: Number of bands in the lower sector of `spin`.
    """
    grid = get_initial_grid(model, *([] if spin is None else [spin]))
    grid = 2 * np.ceil(grid * settings.refinement / 2).astype(np.int64)
    steps, min_gaps = list(_DIAGONALS / (2 * grid)), (get_gap_threshold(model, settings),)
    criteria = RefinementCriteria(
        rate_margin=RATE_MARGIN * settings.refinement,
        min_gaps=min_gaps if spin is None else (*min_gaps, settings.minimum_spin_gap),
        max_k_points=settings.max_k_points,
    )
    if spin is None:
        return compute_berry_flux(OccupiedBands(model, steps), grid, criteria, half_zone=half_zone)
    system, sectors = (
        SpinSectors(model, spin, lower_count, steps),
        [slice(lower_count), slice(lower_count, None)],
    )
    return compute_berry_flux(system, grid, criteria, multiplets=sectors, half_zone=half_zone)


def describe_failure(model: TightBinding, settings: LabelSettings, sampling: BerryFlux) -> str | None:
    """Return the reason why a sampling failed, or None if it converged.

    :param model: The model that was sampled.
    :param settings: The settings of the sampling, which determine the gap threshold.
    :param sampling: The result of `sample_zone`.
    """
    location = format_k_point(sampling.k_points[sampling.critical_index])
    direct_gap, *spin_gaps = sampling.gaps[sampling.critical_index]
    threshold = get_gap_threshold(model, settings)
    match sampling.failure:
        case None:
            return None
        case "ambiguous_flux":
            return "the Berry flux through a cell of the k-grid is ambiguous: raise refinement"
        case "closed_gap" if direct_gap < threshold:
            return (
                f"the direct gap above band {model.occupied} closes (it is below {threshold:.1e} eV) "
                f"at {location}"
            )
        case "closed_gap":
            return f"the spin gap closes at {location}"
    return (
        f"{len(sampling.k_points)} k-points do not resolve the zone near {location}, where the direct gap is "
        f"{direct_gap:.1e} eV"
        + "".join(f" and the spin gap {gap:.1e}" for gap in spin_gaps)
        + (": raise max_k_points" if sampling.failure == "max_k_points" else "")
    )
