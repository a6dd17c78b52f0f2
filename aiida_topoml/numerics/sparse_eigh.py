"""Eigenvalues near zero of a sparse Hermitian problem K·x = λ·M·x, by block Lanczos on K⁻¹·M."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from aiida_topoml.errors import TopomlError
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lanczos import BlockLanczos, RitzPairs

_BLOCK_WIDTH = 3
_MAX_STEPS = 60


def factorize_hermitian(matrix: Any, *, definite: bool = True) -> Any:
    """Compute the sparse LU factors of a Hermitian matrix, with a symmetric ordering.

    :param matrix: A SciPy sparse array in CSC format.
    :param definite: Whether the matrix is positive definite, so that it needs no pivoting.
    :return: A `scipy.sparse.linalg.SuperLU` object.
    """
    from scipy.sparse import linalg

    return linalg.splu(
        matrix,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0 if definite else 0.01,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    )


def iterate_ritz_pairs(factors: Any, mass: Any, weights: FloatArray | float = 1.0) -> Iterator[RitzPairs]:
    """Yield the Ritz pairs after each Lanczos step, in ascending order of magnitude of λ.

    :param factors: The result of `factorize_hermitian` for K.
    :param mass: The positive definite sparse matrix M, with the dtype of K.
    :param weights: Envelope of the random start vectors, shape (size,).
    """
    size = mass.shape[0]
    step_count = min(_MAX_STEPS, size // _BLOCK_WIDTH - 1) - 1
    start_block = (np.random.default_rng(0).standard_normal((_BLOCK_WIDTH, size)) * weights).T
    lanczos = BlockLanczos(factors.solve, start_block.astype(mass.dtype), step_count * _BLOCK_WIDTH, mass)
    for _ in range(step_count):
        lanczos.expand_basis()
        pairs = lanczos.compute_ritz_pairs()
        yield replace(pairs, values=1 / pairs.values)


def compute_lowest_eigenpairs(stiffness: Any, mass: Any, count: int, tolerance: float) -> RitzPairs:
    """Compute the lowest eigenpairs of a positive definite problem.

    :param stiffness: The sparse matrix K in CSC format.
    :param mass: The sparse matrix M.
    :param count: Number of eigenpairs that must converge.
    :param tolerance: Maximum relative residual.
    :return: More than `count` Ritz pairs in ascending order, of which the first `count` are converged.
    """
    for pairs in iterate_ritz_pairs(factorize_hermitian(stiffness), mass):
        if len(pairs.values) > count and pairs.residuals[:count].max() < tolerance:
            return pairs
    raise TopomlError(
        f"the lowest {count} eigenvalues of a matrix of size {mass.shape[0]} did not reach a residual of "
        f"{tolerance:g}: request fewer bands"
    )
