"""Berry flux through the Brillouin zone, on a quadtree that is refined until the states are resolved."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, iter_batches
from aiida_topoml.topology.quadtree import MAX_DEPTH, Quadtree, compute_cell_fluxes
from aiida_topoml.topology.system import ALL_BANDS, BlochSystem, Eigenstates, concatenate_states

type FluxFailure = Literal["closed_gap", "max_k_points", "max_depth", "max_memory", "ambiguous_flux"]

# Maximum ratio of the gaps at the corners of a cell. It detects a small gap where symmetry makes the
# bands flat, so that the closing rate is zero.
_MAX_GAP_RATIO = 3
_MAX_VECTOR_BYTES = 2**31


@dataclass(frozen=True)
class RefinementCriteria:
    """Criteria for splitting a quadtree cell, and limits at which the refinement stops."""

    min_overlap: float = 0.6  # minimum modulus of the overlap determinant on each edge
    max_flux: float = np.pi / 3  # radians through one cell
    rate_margin: float = 1.0  # safety factor on `Eigenstates.closing_rates`
    # Threshold for each of `Eigenstates.gaps`, below which it is treated as closed.
    min_gaps: float | tuple[float, ...] = 0.0
    max_depth: int = MAX_DEPTH
    max_k_points: int = 100_000


@dataclass(frozen=True, eq=False)
class BerryFlux:
    """The Berry flux through cells that tile the zone, and the samples from which it was computed."""

    k_points: FloatArray  # (k_count, 2)
    eigenvalues: FloatArray  # one row per k-point, as in `Eigenstates`
    gaps: FloatArray  # (k_count, gap_count)
    cell_centres: FloatArray  # (cell_count, 2)
    cell_widths: FloatArray  # (cell_count, 2)
    cell_gaps: FloatArray  # (cell_count, gap_count): the minimum over the corners
    cell_fluxes: FloatArray  # (cell_count, multiplet_count): radians, circulating from G1 to G2
    failure: FluxFailure | None  # None if every cell meets the criteria
    # Index of the k-point with a closed gap, or else with the highest closing rate on the last level.
    critical_index: int
    boundary_states: Eigenstates | None  # on the lines k2 = 0 and k2 = 1/2 of a half zone

    @property
    def total(self) -> FloatArray:
        """The flux of each multiplet in units of 2π, which for a full zone is its Chern number."""
        return self.cell_fluxes.sum(axis=0) / (2 * np.pi)


def compute_berry_flux(
    system: BlochSystem,
    grid: ArrayLike,
    criteria: RefinementCriteria = RefinementCriteria(),
    *,
    multiplets: Sequence[slice] = ALL_BANDS,
    half_zone: bool = False,
    origin: FloatArray | tuple[float, float] = (0.0, 0.0),
    is_periodic: bool = True,
) -> BerryFlux:
    """Compute the Berry flux of multiplets from overlap determinants on an adaptive quadtree.

    The cells tile the zone even if the refinement stops early. A Dirac point then appears as a cell of the
    smallest size with a flux of π.

    :param system: The eigenproblem.
    :param grid: Initial number of cells along k1 and k2. The second must be even for `half_zone`.
    :param criteria: When to split a cell, and when to stop.
    :param multiplets: The groups of bands, each of which has its own flux.
    :param half_zone: Sample only 0 ≤ k2 ≤ 1/2, which suffices under time reversal.
    :param origin: Fractional k of the first corner of the zone.
    :param is_periodic: Reuse the states at k for k + G. With a truncated basis that does not depend on k,
        pass False; the total flux is then quantised only within the truncation error.
    """
    tree = Quadtree(np.asarray(grid), half_zone=half_zone, is_periodic=is_periodic)
    node_keys, retained = np.empty(0, np.int64), list[Eigenstates]()
    samples, leaves, boundary = [], [], []
    failure: FluxFailure | None = None
    k_count = 0
    for depth in count():
        corner_keys, edges = tree.get_corner_keys(), tree.get_edges()
        new_keys = np.setdiff1d(corner_keys, node_keys)
        new_states = system.compute_eigenstates(tree.get_k_points(new_keys) + origin)
        samples.append((new_states.k_points, new_states.eigenvalues, new_states.gaps))
        critical_index = k_count + int(new_states.closing_rates.argmax())
        if half_zone:
            boundary.append(new_states.select_rows(new_states.k_points[:, 1] % 0.5 == 0))
        node_keys = np.concatenate([node_keys, new_keys])
        states = concatenate_states([*retained, new_states])
        corners = _find_indices(node_keys, corner_keys)
        links = _compute_links(
            system, states, _find_indices(node_keys, edges.node_keys), edges.steps, multiplets
        )
        phases, cell_gaps = np.angle(links), states.gaps[corners].min(axis=1)
        needs_split = (
            (criteria.rate_margin * states.closing_rates[corners].max(axis=1) > 2**depth)
            | (_MAX_GAP_RATIO * cell_gaps < states.gaps[corners].max(axis=1)).any(axis=1)
            | (abs(links)[edges.cell_edges].min(axis=(1, 2)) < criteria.min_overlap)
            | (abs(compute_cell_fluxes(phases, edges.cell_edges)).max(axis=1) > criteria.max_flux)
        )

        if (is_closed := new_states.gaps < criteria.min_gaps).any():
            failure = "closed_gap"
            critical_index = k_count + int(new_states.gaps[:, is_closed.any(axis=0).argmax()].argmin())
        k_count += len(new_keys)
        if not failure and needs_split.any():
            failure = _find_exceeded_limit(criteria, depth, k_count, needs_split.sum(), states)
        needs_split &= failure is None
        centres = tree.get_cell_centres()[~needs_split]
        leaves.append(
            (centres + origin, np.tile(tree.cell_width, (len(centres), 1)), cell_gaps[~needs_split])
        )
        tree.split_cells(needs_split, edges, phases)
        if not needs_split.any():
            break
        active_nodes = np.unique(corners[needs_split])
        node_keys, retained = node_keys[active_nodes], [states.select_rows(active_nodes)]

    fluxes = tree.compute_leaf_fluxes()
    if not failure and abs(fluxes).max() > 2 * criteria.max_flux:
        failure = "ambiguous_flux"
    k_points, eigenvalues, gaps = map(np.concatenate, zip(*samples, strict=True))
    centres, widths, cell_gaps = map(np.concatenate, zip(*leaves, strict=True))
    boundary_states = concatenate_states(boundary) if half_zone else None
    return BerryFlux(
        k_points,
        eigenvalues,
        gaps,
        centres,
        widths,
        cell_gaps,
        fluxes,
        failure,
        critical_index,
        boundary_states,
    )


def _find_exceeded_limit(
    criteria: RefinementCriteria, depth: int, k_count: int, split_count: int, states: Eigenstates
) -> FluxFailure | None:
    """Return the limit that splitting `split_count` cells would exceed, if any.

    :param criteria: The limits on the depth and the number of k-points.
    :param depth: The current refinement depth.
    :param k_count: The number of k-points sampled so far.
    :param states: Eigenstates from which the memory per k-point is estimated.
    """
    if depth >= criteria.max_depth:
        return "max_depth"
    if 12 * split_count * states.vectors[0].nbytes >= _MAX_VECTOR_BYTES:
        return "max_memory"
    return "max_k_points" if k_count + 3 * split_count > criteria.max_k_points else None


def _find_indices(keys: IntArray, queries: IntArray) -> IntArray:
    """Return the index in the unsorted array `keys` of each of `queries`."""
    order = np.argsort(keys)
    return order[np.searchsorted(keys, queries, sorter=order)]


def _compute_links(
    system: BlochSystem, states: Eigenstates, nodes: IntArray, steps: FloatArray, multiplets: Sequence[slice]
) -> ComplexArray:
    """Compute overlap determinants between the rows `nodes[0]` and `nodes[1]`, one column per multiplet.

    :param system: The system that computes the overlaps.
    :param states: The eigenstates whose rows `nodes` indexes.
    :param steps: The fractional displacement in k of each link, shape (link_count, 2).
    :param multiplets: The band range of each multiplet.
    """
    links = np.empty((len(steps), len(multiplets)), complex)
    for rows in iter_batches(np.arange(len(steps)), 4 * states.vectors[0].size):
        for column, bands in enumerate(multiplets):
            left, right = (states.select_bands(bands).select_rows(ends) for ends in nodes[:, rows])
            links[rows, column] = np.linalg.det(system.compute_overlaps(left, right, steps[rows]))
    return links
