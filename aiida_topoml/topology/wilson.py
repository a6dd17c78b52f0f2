"""Wilson loops across the Brillouin zone, and the hybrid Wannier centres that they give."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.topology.system import ALL_BANDS, BlochSystem, Eigenstates, concatenate_states

_MAX_BISECTIONS = 16
# Largest change between neighbouring loops, in cells: of a single centre, and of the sum of the centres.
_MAX_CENTRE_SHIFT, _MAX_SUM_SHIFT = 0.04, 0.15


class WilsonSpectrum(NamedTuple):
    """Hybrid Wannier centres along one lattice vector, as a function of the transverse k."""

    k: FloatArray  # (loop_count,), fractional and ascending
    centres: tuple[FloatArray, ...]  # per multiplet, (loop_count, band_count): ascending, from 0 to 1
    converged: bool


def compute_wilson_phases(overlaps: ComplexArray) -> FloatArray:
    """Compute the eigenphases of a Wilson loop from the unitary parts of its overlap matrices.

    :param overlaps: ⟨u(k_i)|u(k_i+1)⟩ around a closed loop, shape (link_count, band_count, band_count).
    :return: Ascending phases in (−π, π]. A Wannier centre at x has the phase −2πx.
    """
    left, _, right = np.linalg.svd(overlaps)
    return np.sort(np.angle(np.linalg.eigvals(reduce(np.matmul, left @ right))))


def compute_loop_overlaps(system: BlochSystem, states: Eigenstates, axis: int) -> ComplexArray:
    """Compute the overlaps between consecutive states on a loop across the zone.

    :param system: The system that `states` belongs to.
    :param states: Ordered along the loop, which is closed from the last to the first.
    :param axis: 0 for a loop along G1, or 1 for one along G2.
    :return: Shape (k_count, band_count, band_count).
    """
    following = states.select_rows(np.roll(np.arange(len(states.k_points)), -1))
    lengths = (following.k_points - states.k_points)[:, axis] % 1
    return system.compute_overlaps(states, following, np.outer(lengths, np.eye(2)[axis]))


def compute_wilson_spectrum(
    system: BlochSystem,
    loop_k: FloatArray,
    transverse_k: FloatArray,
    *,
    axis: int = 0,
    multiplets: Sequence[slice] = ALL_BANDS,
    min_overlap: float = 0.9,
    min_loop_spacing: float | None = None,
) -> WilsonSpectrum:
    """Compute hybrid Wannier centres on parallel loops, which are refined where the states change quickly.

    :param system: The eigenproblem.
    :param loop_k: At least two initial points along each loop: ascending, and spanning less than 1.
    :param transverse_k: The other component of fractional k, for each loop.
    :param axis: 0 for loops along G1, which give centres along a1; 1 for loops along G2.
    :param multiplets: The groups of bands, each of which has its own spectrum.
    :param min_overlap: A link whose overlap matrix has a smaller singular value is bisected.
    :param min_loop_spacing: If given, loops are inserted where the centres shift rapidly, down to this
        spacing.
    """

    def compute_centres(position: float) -> tuple[list[FloatArray], bool]:
        k_points = np.column_stack([loop_k, np.full(len(loop_k), position)])[:, [axis, 1 - axis]]
        states = system.compute_eigenstates(k_points)
        for remaining in range(_MAX_BISECTIONS, -1, -1):
            overlaps = compute_loop_overlaps(system, states, axis)
            blocks = [overlaps[:, bands, bands] for bands in multiplets]
            squares = [np.linalg.eigvalsh(block @ conjugate_transpose(block))[:, 0] for block in blocks]
            is_coarse = np.min(squares, axis=0) < min_overlap**2
            if not (remaining and is_coarse.any()):
                break
            midpoints = states.k_points.copy()
            midpoints[:, axis] += np.diff(midpoints[:, axis], append=loop_k[0] + 1) / 2
            states = concatenate_states([states, system.compute_eigenstates(midpoints[is_coarse])])
            states = states.select_rows(np.argsort(states.k_points[:, axis]))
        centres = [np.sort(-compute_wilson_phases(block) / (2 * np.pi) % 1) for block in blocks]
        return centres, not is_coarse.any()

    loops: dict[float, tuple[list[FloatArray], bool]] = {}
    pending, intervals = list(transverse_k), []
    while pending:
        loops |= {position: compute_centres(position) for position in pending}
        positions = sorted(loops)
        if min_loop_spacing is None:
            break
        intervals = [
            (lower, upper)
            for lower, upper in pairwise(positions)
            if any(map(_has_large_shift, loops[lower][0], loops[upper][0], strict=True))
        ]
        pending = [(lower + upper) / 2 for lower, upper in intervals if upper - lower > 2 * min_loop_spacing]
    spectra, are_converged = zip(*(loops[position] for position in positions), strict=True)
    centres = tuple(map(np.array, zip(*spectra, strict=True)))
    return WilsonSpectrum(np.array(positions), centres, all(are_converged) and not intervals)


def _has_large_shift(first: FloatArray, second: FloatArray) -> bool:
    """Return whether the centres `first` and `second` of adjacent loops differ by more than the limits."""
    distances = abs((first[:, None] - second + 0.5) % 1 - 0.5)
    largest_shift = max(distances.min(axis=0).max(), distances.min(axis=1).max())
    sum_shift = abs((first.sum() - second.sum() + 0.5) % 1 - 0.5)
    return bool(largest_shift > _MAX_CENTRE_SHIFT or sum_shift > _MAX_SUM_SHIFT)
