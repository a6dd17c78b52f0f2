"""The grouping of bands into multiplets: the smallest groups that satisfy the compatibility relations."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, IntArray
from aiida_topoml.symmetry.irreps import CharacterTable
from aiida_topoml.symmetry.representations import BandRepresentations

_MULTIPLICITY_TOLERANCE = 0.2  # Largest distance of a multiplicity from an integer.

# The irrep multiplicities of the lowest n modes at one k-point, for each n at which they are resolved.
type CumulativeIrreps = dict[int, IntArray]


class Boundary(NamedTuple):
    """A possible upper boundary of a multiplet."""

    band: int  # The highest band below it, counted from 1.
    vector: IntArray | None  # The symmetry vector of the bands below the boundary; None if it is unresolved.


def accumulate_irreps(
    table: CharacterTable, traces: ComplexArray, is_separated: BoolArray
) -> CumulativeIrreps:
    """Count the irreps below each resolved splitting at one k-point.

    :param table: The irreps of the little group.
    :param traces: The diagonal elements of each operation, shape (band_count, operation_count).
    :param is_separated: Whether each mode is below the next by more than the error, shape (band_count − 1,).
    """
    cumulative, start = {0: np.zeros(len(table.labels), dtype=np.int64)}, 0
    for stop in (np.flatnonzero(is_separated) + 1).tolist():
        multiplicities = table.compute_multiplicities(traces[start:stop].sum(axis=0))
        counts = np.rint(multiplicities).astype(np.int64)
        is_integral = np.abs(multiplicities - counts).max() <= _MULTIPLICITY_TOLERANCE
        if is_integral and counts.min() >= 0 and counts @ table.dimensions == stop - start:
            cumulative[stop], start = cumulative[start] + counts, stop
    return cumulative


def _list_candidates(
    table: CharacterTable, cumulative: CumulativeIrreps, band: int
) -> tuple[list[IntArray], bool]:
    """List the possible irrep multiplicities of the lowest `band` modes.

    :param table: The character table of the little group.
    :param cumulative: Maps n to the irrep multiplicities of the lowest n modes, for each resolved n.
    :return: The candidates, and whether they are independent of the order of unresolved modes.
    """
    lower = cumulative[max(count for count in cumulative if count <= band)]
    upper = cumulative[min(count for count in cumulative if count >= band)]
    candidates = map(np.array, product(*map(range, lower, upper + 1, strict=True)))
    # One candidate does not imply certainty: in another mode order, `band` can split a degenerate irrep.
    is_certain = bool(np.count_nonzero(upper - lower) <= 1)
    return [counts for counts in candidates if counts @ table.dimensions == band], is_certain


def iterate_boundaries(
    representations: BandRepresentations, cumulative_irreps: Sequence[CumulativeIrreps]
) -> Iterator[Boundary]:
    """Yield, in ascending order, each multiplet boundary that the compatibility relations may allow.

    :param representations: The irreps and EBRs of the plane group.
    :param cumulative_irreps: The result of `accumulate_irreps` at each high-symmetry point.
    """
    for band in range(1, min(map(max, cumulative_irreps)) + 1):
        points = zip(representations.irreps.values(), cumulative_irreps, strict=True)
        candidates, are_certain = zip(*(_list_candidates(*point, band) for point in points), strict=True)
        vectors = list(map(np.concatenate, product(*candidates)))
        if vectors and representations.is_compatible(vectors).any():
            yield Boundary(band, vectors[0] if all(are_certain) else None)
