"""The number of states that a vortex pair moves across an energy in the gap, from its T-matrix.

With the flux φ, H becomes H + W·Σ·W†, where W = (below, above) are the channels of the cut and Σ has the
off-diagonal entries exp(±iφ) − 1. By Sylvester's law the number of states below E grows by the number of
negative eigenvalues of W†·G(E)·W − Σ⁻¹, minus the rank of the cut. G is the bulk Green's function.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import kron
from aiida_topoml.electronic.vortex.cut import CutSide, Segment, build_cut_segment
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose, iter_batches
from aiida_topoml.numerics.lattices import build_k_grid


@dataclass(frozen=True, eq=False)
class StripGreen:
    """G(k1; y − y′) of the torus without vortices, for the range of rows y that a cut couples."""

    values: ComplexArray  # (k1, 2·half_width + 1, orbitals, orbitals); y − y′ < 0 is a negative index

    def get_block(self, left: CutSide, right: CutSide, k1: IntArray) -> ComplexArray:
        """Return the block of G between the rows of `left` and `right`, at the grid indices `k1`."""
        orbitals = self.values.shape[-1]
        distance = (left.heights[:, None] - right.heights) % self.values.shape[1]
        index = (distance * orbitals + left.orbitals[:, None]) * orbitals + right.orbitals
        return np.take(self.values[k1].reshape(len(k1), -1), index, axis=1)


def compute_green_function(model: TightBinding, energy: float, k: FloatArray) -> ComplexArray:
    """Compute (E − H(k))⁻¹, shape (..., orbitals, orbitals).

    :param model: The model that defines H(k).
    :param energy: E in eV.
    :param k: Fractional k-points, shape (..., 2).
    """
    return np.asarray(np.linalg.inv(energy * np.eye(model.orbitals) - model.hoppings.evaluate(k)))


def get_strip_half_width(segments: list[Segment]) -> int:
    """Return the largest distance along a2, in cells, between the sites that `segments` couple."""
    heights = np.concatenate(
        [side.heights for segment in segments for side in (segment.below, segment.above)]
    )
    return int(heights.max(initial=0) - heights.min(initial=0))


def compute_strip_green(
    model: TightBinding, energy: float, torus: tuple[int, int], segments: list[Segment]
) -> StripGreen:
    """Compute the Green's function on the strip that contains the cuts.

    :param model: The tight-binding model, without flux.
    :param energy: In eV, inside the gap.
    :param torus: Number of cells along a1 and a2.
    :param segments: The segments whose sites the strip must contain.
    """
    half_width = get_strip_half_width(segments)
    distances = np.r_[0 : half_width + 1, -half_width:0]
    phases = np.exp(2j * np.pi * np.outer(distances, np.arange(torus[1]) / torus[1])) / torus[1]
    values = np.empty((torus[0], len(distances), model.orbitals**2), complex)
    k = build_k_grid(*torus).reshape(*torus, 2)
    for rows in iter_batches(np.arange(torus[0]), model.orbitals**2 * torus[1]):
        values[rows] = phases @ compute_green_function(model, energy, k[rows]).reshape(
            len(rows), torus[1], -1
        )
    return StripGreen(values.reshape(torus[0], len(distances), model.orbitals, model.orbitals))


def compute_channel_green(strip: StripGreen, segment: Segment, count: int) -> ComplexArray:
    """Compute W†·G·W between segment j and segment 0, which is one block column of a Toeplitz matrix.

    :param strip: The Green's function G, from `compute_strip_green`.
    :param segment: The segment whose channels are the columns of W.
    :param count: Number of segments j.
    :return: Shape (count, 2·rank, 2·rank).
    """
    k_count, rank, below, above = len(strip.values), segment.rank, segment.below, segment.above
    blocks = np.zeros((count, 4 * rank**2), complex)
    for rows in iter_batches(np.arange(k_count), rank**2 // 4):
        k1 = rows / k_count
        x, y = (
            np.tensordot(np.exp(-2j * np.pi * np.outer(k1, b.columns)), b.channels, 1) for b in (below, above)
        )
        symbol = np.empty((len(rows), 2 * rank, 2 * rank), complex)
        symbol[:, :rank, :rank] = conjugate_transpose(x) @ strip.get_block(below, below, rows) @ x
        symbol[:, rank:, rank:] = conjugate_transpose(y) @ strip.get_block(above, above, rows) @ y
        symbol[:, rank:, :rank] = conjugate_transpose(y) @ strip.get_block(above, below, rows) @ x
        symbol[:, :rank, rank:] = conjugate_transpose(symbol[:, rank:, :rank])
        phases = np.exp(2j * np.pi * segment.length * np.outer(np.arange(count), k1)) / k_count
        blocks += phases @ symbol.reshape(len(rows), -1)
    return blocks.reshape(count, 2 * rank, 2 * rank)


def build_inverse_coupling(rank: int, flux: float) -> ComplexArray:
    """Build Σ⁻¹ for one segment with `rank` channels, for `flux` in units of h/e."""
    inverse = 1 / (np.exp(2j * np.pi * flux) - 1)
    return kron([[0, inverse.conjugate()], [inverse, 0]], np.eye(rank))


def count_added_states(blocks: ComplexArray, flux: float = 0.5) -> IntArray:
    """Count the states that are added below E, for pairs that are 1, 2, … segments apart.

    The block Schur algorithm yields the pivots of all leading sections of the Toeplitz matrix, in quadratic
    time and linear memory.

    :param blocks: The result of `compute_channel_green`.
    :param flux: In units of h/e.
    """
    rank = blocks.shape[1] // 2
    if rank == 0:
        return np.zeros(len(blocks), np.int64)
    backward = blocks.reshape(-1, 2 * rank).copy()
    size = 2 * rank
    backward[:size] -= build_inverse_coupling(rank, flux)
    forward, forward_pivot = backward[size:].copy(), backward[:size].copy()
    counts = [_count_negative_eigenvalues(forward_pivot) - rank]
    while len(forward):
        mismatch, backward = forward[:size], backward[:-size]
        to_forward = np.linalg.solve(backward[:size], mismatch)
        to_backward = np.linalg.solve(forward_pivot, conjugate_transpose(mismatch))
        forward_pivot = forward_pivot - conjugate_transpose(mismatch) @ to_forward
        forward, backward = forward[size:] - backward[size:] @ to_forward, backward - forward @ to_backward
        counts.append(_count_negative_eigenvalues(backward[:size]) - rank)
    return np.cumsum(counts)


def _count_negative_eigenvalues(matrix: ComplexArray) -> int:
    factor, pivots, _ = lapack.zhetrf(matrix, lower=1, lwork=64 * len(matrix))
    # Each 2×2 pivot of Bunch and Kaufman has one eigenvalue of either sign.
    return int((factor.diagonal().real[pivots > 0] < 0).sum() + (pivots < 0).sum() // 2)


def count_pair_states(
    model: TightBinding,
    energy: float,
    *,
    position: FloatArray,
    torus: tuple[int, int],
    segments: int,
    segment_length: int = 1,
    flux: float = 0.5,
) -> int:
    """Count the states that a vortex pair along a1 moves below an energy, without dropping any channel.

    :param model: The tight-binding model, without flux.
    :param energy: In eV, inside the gap.
    :param position: Lattice coordinates of the first vortex, shape (2,).
    :param torus: Number of cells along a1 and a2.
    :param segments: Number of segments between the vortices.
    :param segment_length: Number of cells per segment.
    :param flux: In units of h/e.
    """
    segment = build_cut_segment(model, position, segment_length, cutoff=0)
    blocks = compute_channel_green(compute_strip_green(model, energy, torus, [segment]), segment, segments)
    return int(count_added_states(blocks, flux)[-1])
