"""Detection of the plane group of a periodic function, and of its standard primitive cell and origin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.symmetry.operations import find_point_operations
from aiida_topoml.symmetry.plane_groups import PLANE_GROUP_NAMES, PlaneGroup, get_plane_group, is_integer

# Candidate prime factors of the number of primitive cells in a supercell.
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47)
_CORRELATION_GRID_SIZE = 48
_MIN_CORRELATION, _MAX_PEAK_COUNT = 0.8, 32
_SCREENING_POINT_COUNT, _FIT_POINT_COUNT, _FIT_STEP_COUNT = 32, 300, 5
_DIFFERENCE_STEP = 2e-3  # Finite-difference step for fitting a translation, in fractional coordinates.
# Fractional tolerance that distinguishes mirrors from glides, and one origin from another.
_MAX_TRANSLATION_MISMATCH = 0.05
_BASIS_CHANGES = np.array(
    [
        matrix
        for matrix in np.indices((3,) * 4).reshape(4, -1).T.reshape(-1, 2, 2) - 1
        if 0.5 < abs(np.linalg.det(matrix)) < 1.5
    ]
)

type _Operations = dict[tuple[int, ...], FloatArray]  # The translation t of each flattened matrix W.


@dataclass(frozen=True, eq=False)
class PeriodicFunction:
    """A real function on the plane, and the criterion for its invariance.

    :param lattice: Cartesian lattice vectors as rows, shape (2, 2). They need not be primitive or reduced.
    :param evaluate: Maps Cartesian points, shape (..., 2), to values, shape (...).
    :param test_points: The Cartesian points at which invariance is tested, shape (point_count, 2).
    :param tolerance: The largest change of a value under a symmetry operation.
    :param strain_tolerance: The largest strain by which an operation may differ from an isometry.
    """

    lattice: FloatArray
    evaluate: Callable[[FloatArray], FloatArray]
    test_points: FloatArray
    tolerance: float
    strain_tolerance: float

    def select_points(self, count: int) -> FloatArray:
        """Return about `count` of the test points."""
        return self.test_points[:: max(1, len(self.test_points) // count)]

    def measure_deviation(self, basis: FloatArray, matrix: IntArray, translation: FloatArray) -> float:
        """Return the largest change under the operation {`matrix`|`translation`}, given in `basis`."""
        images = (self.test_points @ np.linalg.inv(basis) @ matrix.T + translation) @ basis
        return float(np.abs(self.evaluate(images) - self.evaluate(self.test_points)).max())


@dataclass(frozen=True, eq=False)
class Setting:
    """A plane group, and the cell in which a function has its standard operations.

    :param group: The plane group.
    :param lattice: The Cartesian primitive vectors as rows, shape (2, 2).
    :param origin: Cartesian coordinates, shape (2,).
    """

    group: PlaneGroup
    lattice: FloatArray
    origin: FloatArray


def find_primitive_lattice(function: PeriodicFunction) -> FloatArray:
    """Return a reduced basis of all translations of `function`; raise `InputError` if they are continuous."""
    basis, points = reduce_lattice(function.lattice)[0], function.select_points(_SCREENING_POINT_COUNT)
    for prime in _PRIMES:
        shifts = np.array([(0, 1), *((1, index) for index in range(prime))]) / prime
        while True:
            changes = function.evaluate(points + (shifts @ basis)[:, None]) - function.evaluate(points)
            candidates = shifts[np.abs(changes).max(axis=1) <= function.tolerance]
            identity = np.eye(2, dtype=np.int64)
            valid = (
                t for t in candidates if function.measure_deviation(basis, identity, t) <= function.tolerance
            )
            if (shift := next(valid, None)) is None:
                break
            basis = reduce_lattice(np.array([shift, (0, 1) if shift[0] else (1, 0)]) @ basis)[0]
            require(
                np.linalg.norm(basis[0]) > np.linalg.norm(function.lattice, axis=1).min() / 50,
                "The crystal is uniform along one direction, so it has no plane group: "
                "give a crystal that varies along both lattice vectors.",
            )
    return basis


def _fit_translations(
    function: PeriodicFunction, basis: FloatArray, matrix: IntArray, translations: FloatArray
) -> FloatArray:
    """Refine the candidate `translations` of a symmetry operation of `function` by Gauss-Newton steps.

    :param basis: The lattice vectors as rows, shape (2, 2).
    :param matrix: The point operation in `basis`, shape (2, 2).
    :param translations: The candidates in fractional coordinates, shape (count, 2).
    """
    points = function.select_points(_FIT_POINT_COUNT)
    targets, images = function.evaluate(points), points @ np.linalg.inv(basis) @ matrix.T
    stencil = _DIFFERENCE_STEP * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])[:, None, None]
    for _ in range(_FIT_STEP_COUNT):
        values = function.evaluate((images + translations[:, None] + stencil) @ basis)
        jacobians = np.moveaxis(values[1:3] - values[3:], 0, -1) / (2 * _DIFFERENCE_STEP)
        translations = translations + np.matvec(np.linalg.pinv(jacobians, 1e-6), targets - values[0])
    return translations


def _find_operations(function: PeriodicFunction, basis: FloatArray) -> _Operations:
    """Find the translation, if any, that makes each point operation a symmetry of `function`.

    :param basis: The primitive lattice vectors as rows, shape (2, 2).
    """
    size = _CORRELATION_GRID_SIZE
    indices = np.indices((size, size)).reshape(2, -1)
    samples = function.evaluate(indices.T / size @ basis).reshape(size, size)
    samples -= samples.mean()
    operations = {}
    for matrix in find_point_operations(basis, function.strain_tolerance):
        transformed = np.empty_like(samples)
        transformed[*(matrix @ indices % size)] = samples.ravel()
        correlation = np.fft.irfft2(np.fft.rfft2(samples) * np.fft.rfft2(transformed).conj())
        neighbours = [np.roll(correlation, shift, (0, 1)) for shift in product((-1, 0, 1), repeat=2)]
        is_peak = correlation >= np.maximum(np.max(neighbours, axis=0), _MIN_CORRELATION * (samples**2).sum())
        if not is_peak.any():
            continue
        peaks = np.argwhere(is_peak)[np.argsort(-correlation[is_peak])[:_MAX_PEAK_COUNT]]
        translations = _fit_translations(function, basis, matrix, peaks / size)
        deviations = [function.measure_deviation(basis, matrix, translation) for translation in translations]
        if min(deviations) <= function.tolerance:
            operations[tuple(matrix.ravel().tolist())] = translations[np.argmin(deviations)]
    return operations


def _iterate_settings(group: PlaneGroup, basis: FloatArray, operations: _Operations) -> Iterator[Setting]:
    """Yield the cells and origins in which the operations of `group` are among `operations`.

    :param basis: The lattice vectors in which `operations` are expressed, as rows, shape (2, 2).
    """
    for change in _BASIS_CHANGES:  # Its columns are the standard vectors in `basis`.
        lattice, inverse = change.T @ basis, np.rint(np.linalg.inv(change)).astype(np.int64)
        keys = list(map(tuple, (change @ group.matrices @ inverse).reshape(-1, 4).tolist()))
        # The sense of a rotation of order 3, 4 or 6 needs a right-handed basis.
        if not operations.keys() >= set(keys) or (group.rotation_order > 2 and np.linalg.det(lattice) < 0):
            continue
        # The origin o satisfies (1 − W) o = t − t_standard modulo 1. Solving for one generator gives few
        # candidates.
        offsets = np.array([operations[key] for key in keys]) @ inverse.T - group.translations
        offsets -= np.rint(offsets)
        differences, generator = np.eye(2) - group.matrices, 1 % len(keys)
        solution = np.linalg.pinv(differences[generator], 1e-6)
        origins = (offsets[generator] + np.indices((3, 3)).reshape(2, -1).T - 1) @ solution.T
        mismatches = np.matvec(differences, origins[:, None]) - offsets
        for origin in origins[is_integer(mismatches, _MAX_TRANSLATION_MISMATCH).all(axis=1)]:
            yield Setting(group, lattice, (origin - np.rint(origin)) @ lattice)


def _select_setting(function: PeriodicFunction, settings: list[Setting]) -> Setting:
    """Select among equivalent settings: keep the given origin and basis where they are standard."""
    scale = np.sqrt(abs(np.linalg.det(function.lattice)))
    origins, lattices = np.array([s.origin for s in settings]), np.array([s.lattice for s in settings])
    distances, lengths = np.linalg.norm(origins, axis=1) / scale, np.linalg.norm(lattices, axis=2)
    alignments = np.vecdot(lattices, function.lattice) / lengths / np.linalg.norm(function.lattice, axis=1)
    # Each criterion is a cost to minimise, and the difference up to which two costs are equal.
    criteria = (
        (distances > max(function.tolerance, function.strain_tolerance), 0),
        (-function.evaluate(origins), function.tolerance),
        (distances, function.strain_tolerance),
        (np.abs(lattices - function.lattice).max(axis=(1, 2)) > 1e-9, 0),
        (lengths.sum(axis=1) / scale, 4 * function.strain_tolerance),
        (-alignments[:, 0], function.strain_tolerance),
        (-alignments[:, 1], 0),
    )
    indices = np.arange(len(settings))
    for costs, tolerance in criteria:
        indices = indices[costs[indices] <= costs[indices].min() + tolerance]
    return settings[indices[0]]


def find_settings(function: PeriodicFunction) -> tuple[Setting, Setting]:
    """Find the plane group of a function, and its subgroup without mirrors and glides.

    The origin and the basis of the function are kept where the group permits them. Otherwise the origin is
    the permitted one with the largest value, and the basis is the shortest.

    :param function: The function, in any cell.
    """
    basis = find_primitive_lattice(function)
    operations = _find_operations(function, basis)
    groups = sorted(map(get_plane_group, PLANE_GROUP_NAMES), key=lambda group: -len(group.matrices))

    def find_largest_group(candidates: list[PlaneGroup]) -> Setting:
        # Near the tolerance, the operations may not form a group, so a subset is accepted.
        matches = (
            list(_iterate_settings(group, basis, operations))
            for group in candidates
            if len(group.matrices) <= len(operations)
        )
        return _select_setting(function, next(filter(None, matches)))

    rotation_groups = [group for group in groups if group.rotation_order == len(group.matrices)]
    return find_largest_group(groups), find_largest_group(rotation_groups)
