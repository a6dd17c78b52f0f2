"""The block Lanczos iteration, with full reorthogonalisation and thick restarts.

A single Lanczos vector, as in ARPACK, finds only one eigenvector of an exactly degenerate eigenvalue. A block
of w vectors finds up to w of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray

_MAX_PASSES = 3  # maximum number of orthogonalisation passes against the whole basis
_MAX_CONDITION = 1e3  # one pass leaves an orthogonality error of about this factor times the rounding error


@dataclass(frozen=True, eq=False)
class RitzPairs:
    """Approximate eigenpairs from a Krylov basis. A restart of the iteration invalidates their vectors."""

    values: FloatArray  # (count,)
    # (count,): relative residual norms; the relative error of each value is about the square of its residual.
    residuals: FloatArray
    basis: NDArray  # (size, count)
    coefficients: NDArray  # (count, count): the Ritz vectors in `basis`, as columns

    def get_vectors(self, indices: Any) -> NDArray:
        """Compute Ritz vectors.

        :param indices: Any NumPy index into `values`.
        :return: Columns that are orthonormal in the inner product of the iteration.
        """
        return self.basis @ self.coefficients[:, indices]


class BlockLanczos:
    """A growing Krylov basis of the operator A·M, orthonormal in the inner product x†·M·y.

    :param apply_operator: Applies the Hermitian operator A to the columns of a (size, width) array.
    :param start_block: Start vectors, shape (size, width). Their dtype is that of the iteration.
    :param capacity: Maximum number of basis vectors.
    :param mass: The positive definite matrix M, dense or sparse. The default is the identity.
    """

    def __init__(
        self,
        apply_operator: Callable[[NDArray], NDArray],
        start_block: NDArray,
        capacity: int,
        mass: Any = None,
    ) -> None:
        self._apply_operator, self._mass = apply_operator, mass
        self._gemm = scipy.linalg.get_blas_funcs("gemm", dtype=start_block.dtype)
        self._basis = np.empty((len(start_block), capacity), start_block.dtype, order="F")
        self._duals = self._basis if mass is None else np.empty_like(self._basis)  # M times the basis
        self._projected = np.zeros((capacity, capacity), start_block.dtype)  # upper triangle
        self.basis_size = 0
        self._coupled_start = 0  # in exact arithmetic, the next image is orthogonal to the columns before it
        self._orthonormalise_block(start_block.copy(order="F"))

    @property
    def block_width(self) -> int:
        """Number of vectors that `expand_basis` adds."""
        return int(self._block.shape[1])

    def _orthonormalise_block(self, block: NDArray) -> NDArray:
        """Decompose `block` in place as basis·C + Q·R, store Q as the next block, and return C."""
        size, width = self.basis_size, block.shape[1]
        overlaps, triangle = np.zeros((size, width), block.dtype), np.eye(width, dtype=block.dtype)
        for index in range(_MAX_PASSES):
            scale = 0.0
            for start in ((self._coupled_start, 0) if index == 0 else (0,)) if size else ():
                components = self._gemm(1, self._duals[:, start:size], block, trans_a=2)
                block = self._gemm(-1, self._basis[:, start:size], components, 1, block, overwrite_c=True)
                overlaps[start:] += components @ triangle
                scale = abs(components).max()
            if self._mass is None:
                block, factor = scipy.linalg.qr(block, mode="economic", overwrite_a=True, check_finite=False)
                duals = block
            else:
                duals = self._mass @ block
                factor = np.linalg.cholesky(block.conj().T @ duals, upper=True)
                inverse = np.linalg.inv(factor)
                block, duals = block @ inverse, duals @ inverse
            triangle = factor @ triangle
            if max(scale, abs(factor).max()) < _MAX_CONDITION * abs(factor.diagonal()).min():
                break
        self._block, self._block_duals, self._coupling = block, duals, triangle
        return overlaps

    def expand_basis(self) -> None:
        """Append the next block to the basis, and apply the operator to it."""
        start, self.basis_size = self.basis_size, self.basis_size + self.block_width
        columns = slice(start, self.basis_size)
        self._basis[:, columns] = self._block
        if self._mass is not None:
            self._duals[:, columns] = self._block_duals
        image = self._apply_operator(self._block_duals)
        self._projected[: self.basis_size, columns] = self._orthonormalise_block(image)
        self._coupled_start = start

    def compute_ritz_pairs(self) -> RitzPairs:
        """Diagonalise the operator in the basis, directly after `expand_basis`.

        :return: The Ritz pairs in descending order of magnitude.
        """
        size = self.basis_size
        values, coefficients = np.linalg.eigh(self._projected[:size, :size], UPLO="U")
        order = np.argsort(-abs(values))
        values, coefficients = values[order], coefficients[:, order]
        residuals = np.linalg.norm(self._coupling @ coefficients[-self.block_width :], axis=0)
        return RitzPairs(values, residuals / abs(values), self._basis[:, :size], coefficients)

    def restart_basis(self, pairs: RitzPairs, count: int) -> None:
        """Replace the basis by the leading Ritz vectors (thick restart).

        :param pairs: The current result of `compute_ritz_pairs`.
        :param count: Number of Ritz vectors to keep.
        """
        self._basis[:, :count] = pairs.get_vectors(slice(count))
        if self._mass is not None:
            self._duals[:, :count] = self._mass @ self._basis[:, :count]
        self._projected[:count, :count] = np.diag(pairs.values[:count])
        self.basis_size, self._coupled_start = count, 0

    def widen_block(self, vectors: NDArray) -> None:
        """Add start vectors to the next block.

        :param vectors: Shape (size, count).
        """
        self._orthonormalise_block(np.asfortranarray(np.hstack([self._block, vectors])))


def run_block_lanczos(
    apply_operator: Callable[[NDArray], NDArray], start_block: NDArray, step_count: int
) -> RitzPairs:
    """Compute the Ritz pairs of a Hermitian operator after a fixed number of steps.

    Ritz values lie within the spectral range, so an unconverged one underestimates an extreme eigenvalue.

    :param apply_operator: Applies the operator to the columns of a (size, width) array.
    :param start_block: Start vectors, shape (size, width).
    :param step_count: Number of steps. It is reduced if the basis would exceed `size` vectors.
    :return: The Ritz pairs in descending order of magnitude.
    """
    size, width = start_block.shape
    step_count = min(step_count, size // width)
    lanczos = BlockLanczos(apply_operator, start_block, step_count * width)
    for _ in range(step_count):
        lanczos.expand_basis()
    return lanczos.compute_ritz_pairs()
