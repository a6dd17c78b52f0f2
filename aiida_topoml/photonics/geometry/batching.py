"""Batches: dataclasses in which every array has one row per crystal."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type RowIndex = slice | Sequence[int] | NDArray[Any]

_SIMD_BATCH_SIZE = 32  # The eigenvalue kernel processes this many matrices at a time.
_CACHE_FLOAT_COUNT = 400_000  # Work arrays of this size stay in the CPU cache.


def iterate_batches(row_count: int, floats_per_row: int) -> Iterator[slice]:
    """Split rows into slices whose work arrays fit the CPU cache and fill the SIMD eigenvalue kernel.

    :param row_count: Total number of rows.
    :param floats_per_row: Number of floats that the caller allocates for each row.
    """
    batch_size = max(1, _CACHE_FLOAT_COUNT // floats_per_row)
    if batch_size >= _SIMD_BATCH_SIZE // 3:
        batch_size = -(-batch_size // _SIMD_BATCH_SIZE) * _SIMD_BATCH_SIZE
    return (slice(start, start + batch_size) for start in range(0, row_count, batch_size))


def combine_batches[Batch](batches: Sequence[Batch], operation: Callable[[list[NDArray]], NDArray]) -> Batch:
    """Combine the corresponding arrays of batches, including those of nested dataclasses.

    :param batches: Dataclasses of one type. Fields that are not arrays are taken from the first.
    :param operation: Maps the list of the values of one array field to its new value.
    """
    first: Any = batches[0]
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(first):
        values = [getattr(batch, field.name) for batch in batches]
        if isinstance(values[0], np.ndarray):
            changes[field.name] = operation(values)
        elif dataclasses.is_dataclass(values[0]):
            changes[field.name] = combine_batches(values, operation)
    return dataclasses.replace(first, **changes)
