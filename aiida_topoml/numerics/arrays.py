"""Array type aliases and helpers for stacks of matrices."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_ELEMENTS_PER_BATCH = 250_000


def conjugate_transpose(matrices: NDArray) -> NDArray:
    """Return the Hermitian conjugate of each matrix in a stack.

    :param matrices: Shape (..., m, n).
    :return: Shape (..., n, m).
    """
    return matrices.conj().mT


def iter_batches(rows: NDArray, elements_per_row: int) -> Iterator[NDArray]:
    """Split an array along its first axis into batches whose work arrays take a few megabytes.

    :param rows: The array to split.
    :param elements_per_row: Number of array elements that the caller allocates for each row.
    """
    batch_size = max(1, _ELEMENTS_PER_BATCH // max(1, elements_per_row))
    return (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))


def split_degenerate_groups(values: FloatArray, tolerance: float) -> list[IntArray]:
    """Group the indices of consecutive values that differ by at most `tolerance`.

    :param values: Ascending values, shape (count,).
    :param tolerance: Largest difference between neighbours within a group.
    """
    return np.split(np.arange(len(values)), np.flatnonzero(np.diff(values) > tolerance) + 1)
