"""Kernels for small symmetric matrices, with one matrix in each SIMD lane.

For such matrices, calls and branches dominate LAPACK's run time. Householder reduction and bisection
are branch-free, so they vectorise over matrices, with the same backward error.
"""

import numba
import numpy as np
from numpy.typing import NDArray

_BISECTION_STEPS = 54  # one per bit of the significand
_UNDERFLOW_GUARD = 1e-290

jit_compile = numba.njit(cache=True, error_model="numpy", fastmath={"contract"}, nogil=True)


@jit_compile
def _load_batch(matrices: NDArray, start: int, sign: float, a: NDArray) -> None:
    """Copy the lower triangles of `sign` · `matrices`, from index `start`, into `a` (n, n, width).

    The last batch is padded with the last matrix.
    """
    for lane in range(a.shape[2]):
        row = min(start + lane, len(matrices) - 1)
        for i in range(len(a)):
            for j in range(i + 1):
                a[i, j, lane] = sign * matrices[row, i, j]


@jit_compile
def _reduce_to_tridiagonal(a: NDArray, v: NDArray, w: NDArray, squares: NDArray) -> None:
    """Reduce the lower triangles `a` (n, n, width) in place; write the squared off-diagonal to `squares`.

    `v` and `w`, of shape (n, width), are scratch arrays for the Householder vector and its rank-2 update.
    """
    width = a.shape[2]
    scale, dot = np.empty(width), np.empty(width)
    for last in range(len(a) - 1, 0, -1):
        squares[last] = 0.0
        for i in range(last):
            for lane in range(width):
                v[i, lane], w[i, lane] = a[last, i, lane], 0.0
                squares[last, lane] += a[last, i, lane] ** 2
        for lane in range(width):
            norm = np.copysign(np.sqrt(squares[last, lane]), v[last - 1, lane])
            v[last - 1, lane] += norm
            scale[lane], dot[lane] = 1 / (norm * v[last - 1, lane] + _UNDERFLOW_GUARD), 0.0
        for i in range(last):
            for j in range(i):
                for lane in range(width):
                    w[j, lane] += a[i, j, lane] * v[i, lane]
            for j in range(i + 1):
                for lane in range(width):
                    w[i, lane] += a[i, j, lane] * v[j, lane]
        for i in range(last):
            for lane in range(width):
                w[i, lane] *= scale[lane]
                dot[lane] += w[i, lane] * v[i, lane]
        for i in range(last):
            for lane in range(width):
                w[i, lane] -= dot[lane] * scale[lane] / 2 * v[i, lane]
        for i in range(last):
            for j in range(i + 1):
                for lane in range(width):
                    a[i, j, lane] -= v[i, lane] * w[j, lane] + w[i, lane] * v[j, lane]


@jit_compile
def _bisect_eigenvalue(diagonal: NDArray, squares: NDArray, index: int, middle: NDArray) -> None:
    """Set `middle` (width,) to the eigenvalue of zero-based `index`, by Sturm sequence bisection.

    `diagonal` and `squares`, of shape (n, width), are the diagonal and the squared off-diagonal of the
    tridiagonal matrices.
    """
    width = len(middle)
    step, pivot, below = np.zeros(width), np.empty(width), np.empty(width)
    for i in range(len(diagonal)):
        for lane in range(width):
            step[lane] += diagonal[i, lane] ** 2 + 2 * squares[i, lane]
    for lane in range(width):
        middle[lane], step[lane] = 0.0, np.sqrt(step[lane]) * 0.51  # the Frobenius norm bounds the spectrum
    for _ in range(_BISECTION_STEPS):
        for lane in range(width):
            pivot[lane], below[lane] = 1.0, 0.0
        for i in range(len(diagonal)):
            for lane in range(width):
                pivot[lane] = (
                    diagonal[i, lane] - middle[lane] - (squares[i, lane] + _UNDERFLOW_GUARD) / pivot[lane]
                )
                below[lane] += 1.0 if pivot[lane] < 0 else 0.0
        for lane in range(width):
            middle[lane] += -step[lane] if below[lane] > index else step[lane]
            step[lane] /= 2


@jit_compile
def invert_matrices(matrices: NDArray, width: int) -> NDArray:
    """Invert positive definite matrices with the sweep operator, without pivoting.

    :param matrices: Shape (m, n, n).
    :param width: Number of matrices per pass.
    """
    matrix_count, size = matrices.shape[:2]
    result, a = np.empty_like(matrices), np.empty((size, size, width))
    column, scaled = np.empty((size, width)), np.empty((size, width))
    for start in range(0, matrix_count, width):
        _load_batch(matrices, start, 1.0, a)
        for k in range(size):
            # Substituting −1 for the pivot lets one rank-1 update cover the pivot row and column too.
            for i in range(size):
                for lane in range(width):
                    column[i, lane] = -1.0 if i == k else a[max(i, k), min(i, k), lane]
                    scaled[i, lane] = column[i, lane] / a[k, k, lane]
            a[k, : k + 1], a[k:, k] = 0.0, 0.0
            for i in range(size):
                for j in range(i + 1):
                    for lane in range(width):
                        a[i, j, lane] -= column[i, lane] * scaled[j, lane]
        for lane in range(min(width, matrix_count - start)):
            for i in range(size):
                for j in range(i + 1):
                    result[start + lane, i, j] = result[start + lane, j, i] = -a[i, j, lane]
    return result


@jit_compile
def compute_eigenvalues(matrices: NDArray, count: int, sign: float, width: int) -> NDArray:
    """Compute the lowest eigenvalues of `sign` × `matrices`.

    :param matrices: Shape (m, n, n).
    :param count: Number of eigenvalues per matrix.
    :param sign: 1 or −1.
    :param width: Matrices per pass. A constant would make LLVM unroll the loops instead of vectorising them.
    :return: Ascending eigenvalues, shape (m, count).
    """
    matrix_count, size = matrices.shape[:2]
    result = np.empty((matrix_count, count))
    a, middle = np.empty((size, size, width)), np.empty(width)
    v, w, squares = np.empty((size, width)), np.empty((size, width)), np.zeros((size, width))
    for start in range(0, matrix_count, width):
        _load_batch(matrices, start, sign, a)
        _reduce_to_tridiagonal(a, v, w, squares)
        for i in range(size):
            for lane in range(width):
                v[i, lane] = a[i, i, lane]
        for index in range(count):
            _bisect_eigenvalue(v, squares, index, middle)
            for lane in range(min(width, matrix_count - start)):
                result[start + lane, index] = middle[lane]
    return result
