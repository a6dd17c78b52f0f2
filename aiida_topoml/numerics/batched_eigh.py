"""Eigenvalues and inverses of stacks of small Hermitian matrices."""

from numpy.linalg import eigvalsh, inv
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray

_MAX_KERNEL_SIZE = 160  # LAPACK is as fast for larger matrices
_SIMD_WIDTH = 32  # matrices per kernel pass; smaller stacks use LAPACK, which avoids importing numba


def _can_use_kernel(matrices: NDArray, max_size: int) -> bool:
    size = matrices.shape[-1]
    return size <= max_size and matrices.size >= _SIMD_WIDTH * size**2 and matrices.dtype.kind == "f"


def invert_positive_definite(matrices: NDArray) -> NDArray:
    """Invert a stack of positive definite matrices.

    :param matrices: Shape (..., n, n).
    :return: The inverses, with the same shape.
    """
    size = matrices.shape[-1]
    if size == 1:
        return 1 / matrices
    if not _can_use_kernel(matrices, _MAX_KERNEL_SIZE // 4):
        return inv(matrices)
    from aiida_topoml.numerics.simd_kernels import invert_matrices

    return invert_matrices(matrices.reshape(-1, size, size), _SIMD_WIDTH).reshape(matrices.shape)


def _compute_extreme_eigenvalues(matrices: NDArray, count: int, sign: float) -> FloatArray:
    size = matrices.shape[-1]
    if size == 1:
        return matrices[..., 0].real
    if not _can_use_kernel(matrices, _MAX_KERNEL_SIZE):
        return eigvalsh(matrices)[..., :: int(sign)][..., :count]
    from aiida_topoml.numerics.simd_kernels import compute_eigenvalues

    eigenvalues = compute_eigenvalues(matrices.reshape(-1, size, size), min(count, size), sign, _SIMD_WIDTH)
    return sign * eigenvalues.reshape(*matrices.shape[:-2], -1)


def compute_lowest_eigenvalues(matrices: NDArray, count: int) -> FloatArray:
    """Compute the lowest eigenvalues of a stack of Hermitian matrices.

    :param matrices: Shape (..., n, n).
    :param count: Number of eigenvalues per matrix.
    :return: Ascending eigenvalues, shape (..., min(count, n)).
    """
    return _compute_extreme_eigenvalues(matrices, count, 1.0)


def compute_highest_eigenvalues(matrices: NDArray, count: int) -> FloatArray:
    """Compute the highest eigenvalues of a stack of Hermitian matrices.

    :param matrices: Shape (..., n, n).
    :param count: Number of eigenvalues per matrix.
    :return: Descending eigenvalues, shape (..., min(count, n)).
    """
    return _compute_extreme_eigenvalues(matrices, count, -1.0)
