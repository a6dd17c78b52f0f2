"""Two-sided frequency bounds from plane waves at the C2-invariant k-points.

There the problem is real, and splits into a cosine and a sine block. The eigenvalues of a block bound its
frequencies from above (Rayleigh-Ritz). The waves outside the basis act on the block through a Schur
complement. With [f] for the block of a function f, that is at most [ε²] − [ε]² (TM) or [1/ε] − [ε]⁻¹ (TE),
divided by their distance from the requested frequencies. Adding that term bounds the frequencies from below.
"""

from functools import lru_cache

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.numerics.batched_eigh import (
    compute_highest_eigenvalues,
    compute_lowest_eigenvalues,
    invert_positive_definite,
)
from aiida_topoml.photonics.geometry import Lattice
from aiida_topoml.photonics.solvers.assembly import assemble_operator
from aiida_topoml.photonics.solvers.basis import StandingWaves, get_standing_waves
from aiida_topoml.photonics.solvers.fourier import get_table_indices
from aiida_topoml.photonics.solvers.frequency_bounds import HUGE, TINY

# The lower bound holds below a threshold between the last requested eigenvalue (0) and that of the first wave
# outside the basis (1). The threshold must exceed the former, so that the next band is resolved from it.
_THRESHOLD_FRACTION = 0.1


@lru_cache(maxsize=256)
def get_coupling_indices(lattice: Lattice, point_index: int, pair_count: int, max_index: int) -> IntArray:
    """Return the rows of the Fourier tables that couple the standing waves.

    :param lattice: R1 and R2 as rows, in units of a.
    :param point_index: Index into `P2.k_points`.
    :param pair_count: Number of pairs ±q.
    :param max_index: Largest Fourier index of the tables.
    :return: The rows of q − q′ and of q + q′, shape (2, wave_count, wave_count).
    """
    q = get_standing_waves(lattice, point_index, pair_count).fractional
    return get_table_indices(np.stack([q[:, None] - q, q[:, None] + q]), max_index)


def build_parity_blocks(table: FloatArray, coupling_indices: IntArray, waves: StandingWaves) -> FloatArray:
    """Build the matrices of multiplication by a function in the cosine basis and in the sine basis.

    :param table: Fourier coefficients of the function, shape (vector_count, crystal_count).
    :param coupling_indices: The result of `get_coupling_indices`.
    :param waves: The basis.
    :return: Shape (crystal_count, 2, wave_count, wave_count).
    """
    differences, sums = (np.take(table.T, indices, axis=1) for indices in coupling_indices)
    blocks = np.empty((len(sums), 2, *sums.shape[1:]))
    np.add(differences, sums, out=blocks[:, 0])
    np.subtract(differences, sums, out=blocks[:, 1])
    if waves.has_constant:
        blocks[:, 0, 0] *= np.sqrt(0.5)
        blocks[:, 0, :, 0] *= np.sqrt(0.5)
        blocks[:, 1, 0, 0] = 1.0  # There is no constant sine; this entry keeps its block invertible.
    return blocks


def _pad_eigenvalues(values: FloatArray, band: int, fill_value: float) -> FloatArray:
    """Pad the last axis of `values` with `fill_value` to the length `band` + 1."""
    if values.shape[-1] > band:
        return values
    return np.concatenate([values, np.full_like(values[..., :1], fill_value)], axis=-1)


def bound_tm_eigenvalues(
    blocks: FloatArray,
    square_blocks: FloatArray,
    waves: StandingWaves,
    max_permittivity: FloatArray,
    band: int,
) -> tuple[FloatArray, FloatArray]:
    """Bound the squared TM frequencies, without the zero mode.

    :param blocks: The parity blocks of ε.
    :param square_blocks: The parity blocks of ε².
    :param waves: The basis.
    :param max_permittivity: An upper bound on ε, shape (crystal_count,).
    :param band: The highest band to resolve, counted from 1.
    :return: The lower and the upper bounds on f², each of shape (crystal_count, 2, band + 1).
    """
    wavevectors, residuals = waves.cartesian, square_blocks - blocks @ blocks
    if waves.has_constant:
        # The other modes are ε-orthogonal to the constant mode, which determines their constant component.
        embedding = np.tile(np.eye(len(wavevectors))[:, 1:], (len(blocks), 2, 1, 1))
        embedding[:, 0, 0] = -blocks[:, 0, 0, 1:] / blocks[:, 0, 0, :1]
        blocks, residuals = embedding.mT @ blocks @ embedding, embedding.mT @ residuals @ embedding
        wavevectors = wavevectors[1:]
    operators = assemble_operator(blocks, wavevectors, "tm")
    ritz_values = compute_highest_eigenvalues(operators, band + 1)
    complement_bound = max_permittivity[:, None, None] / waves.cutoff**2
    gaps = np.maximum(
        (1 - _THRESHOLD_FRACTION) * (ritz_values[..., band - 1 : band] - complement_bound), TINY
    )
    corrections = assemble_operator(residuals, wavevectors, "tm") / (gaps[..., None] * waves.cutoff**2)
    corrected = _pad_eigenvalues(compute_highest_eigenvalues(operators + corrections, band + 1), band, 0.0)
    lower = np.where(gaps > TINY, 1 / np.maximum(corrected, complement_bound + gaps), 0.0)
    return lower, _pad_eigenvalues(1 / np.maximum(ritz_values, TINY), band, HUGE)


def bound_te_eigenvalues(
    inverse_blocks: FloatArray,
    blocks: FloatArray,
    waves: StandingWaves,
    max_permittivity: FloatArray,
    band: int,
) -> tuple[FloatArray, FloatArray]:
    """Bound the squared TE frequencies, without the zero mode.

    :param inverse_blocks: The parity blocks of 1/ε.
    :param blocks: The parity blocks of ε.
    :param waves: The basis.
    :param max_permittivity: An upper bound on ε, shape (crystal_count,).
    :param band: The highest band to resolve, counted from 1.
    :return: The lower and the upper bounds on f², each of shape (crystal_count, 2, band + 1).
    """
    nonzero = slice(int(waves.has_constant), None)
    # An even field has an odd gradient and vice versa, so the blocks are exchanged.
    operators, residuals = (
        assemble_operator(matrices[:, ::-1, nonzero, nonzero], waves.cartesian[nonzero], "te")
        for matrices in (inverse_blocks, inverse_blocks - invert_positive_definite(blocks))
    )
    ritz_values = compute_lowest_eigenvalues(operators, band + 1)
    complement_bound = waves.cutoff**2 / max_permittivity[:, None, None]
    gaps = np.maximum(
        (1 - _THRESHOLD_FRACTION) * (complement_bound - ritz_values[..., band - 1 : band]), TINY
    )
    corrections = residuals * (complement_bound / gaps)[..., None]
    corrected = _pad_eigenvalues(compute_lowest_eigenvalues(operators - corrections, band + 1), band, HUGE)
    lower = np.where(gaps > TINY, np.clip(corrected, 0.0, complement_bound - gaps), 0.0)
    return lower, _pad_eigenvalues(ritz_values, band, HUGE)
