"""Band edges and gaps over the whole Brillouin zone."""

from dataclasses import replace

import numpy as np

from aiida_topoml.errors import InputError
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.numerics.extrema import search_grid_maxima
from aiida_topoml.photonics.classification.labelling import compute_labels
from aiida_topoml.photonics.crystals import Crystals, Labels
from aiida_topoml.photonics.geometry import MAX_UNRESOLVED_ERROR
from aiida_topoml.photonics.solvers import MaxwellSolver, create_solver
from aiida_topoml.symmetry import P2

_CANDIDATE_COUNT = 6  # Number of candidate k-points that the search refines for each band edge.
_MAX_DIRAC_EDGE_OVERLAP = 0.015  # With a larger relative overlap, the Dirac points are not the band edges.
# Multiplying by these signs turns the search for either gap edge into a maximisation.
_EDGE_SIGNS = np.array([1, -1])


def compute_relative_gaps(edges: FloatArray) -> FloatArray:
    """Divide gaps by their mid-gap frequency.

    :param edges: The lower and the upper edge of each gap, shape (..., 2).
    :return: Shape (...); negative for an overlap.
    """
    return 2 * (edges[..., 1] - edges[..., 0]) / edges.sum(axis=-1)


def search_band_edges(
    solver: MaxwellSolver, has_dirac_points: BoolArray, effort: int
) -> tuple[FloatArray, FloatArray]:
    """Search the zone for the edges of the gap between the two highest bands of a solver.

    :param solver: The solver of the crystals.
    :param has_dirac_points: Whether symmetry makes the two bands touch, shape (crystal_count,).
    :param effort: The accuracy level of the final evaluation. The search itself uses effort 0.
    :return: The maximum of the lower band and the minimum of the upper band over the zone, and the same over
        Γ, B, Y and A only. Each has shape (crystal_count, 2).
    """

    def evaluate_objectives(k_points: FloatArray, effort: int = 0) -> FloatArray:
        """Return the lower band, minus the upper band, and minus the direct gap, as even functions of k.

        :param k_points: The k-points in fractional coordinates.
        :param effort: The accuracy level passed to `solver.compute_frequencies`.
        """
        edges = np.max(
            [solver.compute_frequencies(sign * k_points, effort)[..., -2:] * _EDGE_SIGNS for sign in k_signs],
            axis=0,
        )
        return np.concatenate([edges, edges.sum(axis=-1, keepdims=True)], axis=-1)

    count = len(solver.geometry)
    is_reciprocal = solver.gyromagnetic is None or solver.geometry.has_c2_symmetry.all()
    k_signs = (1,) if is_reciprocal else (1, -1)
    candidate_counts = (_CANDIDATE_COUNT, _CANDIDATE_COUNT, int(has_dirac_points.any()))
    best_k_points = search_grid_maxima(evaluate_objectives, count, candidate_counts)
    final_k_points = np.hstack([np.tile(P2.k_points, (count, 1, 1)), best_k_points])
    values = evaluate_objectives(final_k_points, effort)[..., :2]
    edges = values.max(axis=1)
    # Both bands attain the Dirac frequency, but no grid node lies exactly on a Dirac point. With a large
    # overlap the direct gap has flat valleys, in which the search can stop far from that point.
    is_dirac_edge = has_dirac_points & (compute_relative_gaps(edges * _EDGE_SIGNS) > -_MAX_DIRAC_EDGE_OVERLAP)
    dirac_frequencies = (values[:, -1] * _EDGE_SIGNS).mean(axis=1, keepdims=True)
    edges[is_dirac_edge] = np.maximum(edges, dirac_frequencies * _EDGE_SIGNS)[is_dirac_edge]
    return edges * _EDGE_SIGNS, values[:, : len(P2.k_points)].max(axis=1) * _EDGE_SIGNS


def _create_gap_solver(crystals: Crystals, *, is_strict: bool = False) -> tuple[Labels, MaxwellSolver]:
    """Return the labels of `crystals`, and a solver for the lowest `labels.band` + 1 bands.

    :param is_strict: Passed to `create_solver`.
    """
    if (labels := crystals.labels) is None:
        raise InputError("The crystals have no labels: label them before computing their gaps.")
    return labels, create_solver(
        crystals.geometry, labels.polarization, labels.band + 1, labels.solver, is_strict=is_strict
    )


def _has_odd_parity_product(labels: Labels, solver: MaxwellSolver) -> BoolArray:
    lower_bands = (compute_labels(replace(solver, band_count=band)) for band in range(1, labels.band))
    return np.prod([band_labels.c2 for band_labels in (labels, *lower_bands)], axis=(0, 2)) < 0


def has_enforced_dirac_points(crystals: Crystals) -> BoolArray:
    """Test whether the C2 eigenvalues enforce Dirac points between the labelled band and the next.

    The lower bands are included, because a band may instead touch the band below it.

    :param crystals: Labelled crystals.
    :return: Shape (crystal_count,).
    """
    return _has_odd_parity_product(*_create_gap_solver(crystals))


def find_gap_edges(crystals: Crystals, effort: int = 1) -> tuple[FloatArray, FloatArray]:
    """Find the maximum of the labelled band and the minimum of the next.

    If unresolved features change the frequencies by more than 1%, a single crystal raises `InputError`, and a
    crystal of a larger batch has NaN edges.

    :param crystals: Labelled crystals.
    :param effort: The accuracy level of `MaxwellSolver.compute_frequencies` at the edges.
    :return: ωa/2πc over the whole zone, and over Γ, B, Y and A only. Each has shape (crystal_count, 2).
    """
    labels, solver = _create_gap_solver(crystals, is_strict=len(crystals) == 1)
    if not len(crystals):
        return np.empty((0, 2)), np.empty((0, 2))
    edges = np.array(search_band_edges(solver, _has_odd_parity_product(labels, solver), effort))
    if solver.unresolved_errors is not None:
        edges[:, solver.unresolved_errors > MAX_UNRESOLVED_ERROR] = np.nan
    return edges[0], edges[1]


def complete_gaps(crystals: Crystals) -> FloatArray:
    """Compute the gap above the labelled band over the whole zone, relative to mid-gap.

    :param crystals: Labelled crystals.
    :return: Shape (crystal_count,); negative for an overlap, and NaN as in `find_gap_edges`.
    """
    return compute_relative_gaps(find_gap_edges(crystals)[0])
