"""The irreps of the modes at the high-symmetry points, and the multiplet boundaries that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.band_symmetry.standard_cell import refine_geometry
from aiida_topoml.photonics.geometry import Geometry
from aiida_topoml.photonics.geometry.materials import Polarization
from aiida_topoml.photonics.solvers import ModeSolver
from aiida_topoml.symmetry import BandRepresentations, PlaneGroup
from aiida_topoml.symmetry.multiplets import Boundary, CumulativeIrreps, accumulate_irreps, iterate_boundaries

_FIELD_GRID_SIZE = 32  # It is even, so every operation maps the grid onto itself.
_FIELD_POINTS = build_k_grid(_FIELD_GRID_SIZE, _FIELD_GRID_SIZE)
# Bands added to the requested ones, to find the upper boundary of the last multiplet.
_EXTRA_BAND_COUNTS = (3, 7, 11)
# Relative frequency error, to which the change from the default resolution is added.
_REFINED_ACCURACY = 1e-3

type SolverFactory = Callable[[Geometry, int], ModeSolver]  # Takes the crystal and the number of bands.


@dataclass(frozen=True)
class Splittings:
    """The relative frequency difference between each band and the next, at a set of k-points.

    :param frequencies: The most accurate ωa/2πc, shape (k_count, band_count).
    :param values: The differences divided by the mean frequency, shape (k_count, band_count − 1).
    :param errors: The absolute errors of `values`.
    """

    frequencies: FloatArray
    values: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class ModeIrreps:
    """The modes at the high-symmetry points of one crystal.

    :param splittings: One row per high-symmetry point.
    :param fields: Ez or Hz at (u, v) = (i, j) / size, shape (point_count, size, size, band_count).
    :param cumulative: The cumulative irrep multiplicities at each high-symmetry point.
    :param boundaries: The upper boundaries of the multiplets, up to that of the last requested band.
    """

    splittings: Splittings
    fields: ComplexArray
    cumulative: list[CumulativeIrreps]
    boundaries: list[Boundary]


def compute_splittings(
    solver: ModeSolver, k_points: FloatArray, previous_frequencies: FloatArray | None = None
) -> Splittings:
    """Compute the smaller of the splittings on two discretisations.

    Its error includes the frequency difference between the discretisations.

    :param solver: The solver of one crystal.
    :param k_points: Fractional coordinates, shape (k_count, 2).
    :param previous_frequencies: Lower-resolution frequencies, used to tighten the error estimate.
    """
    coarse = np.array([solver.compute_modes(k)[0] for k in k_points])
    if solver.geometry.has_c2_symmetry[0]:
        refined = solver.compute_refined_frequencies(k_points)
    else:  # Without C2 symmetry there are no bounds to end the refinement before the largest basis.
        refined = solver.compute_frequencies(k_points, effort=1)[0]
    accuracy, means = np.array(solver.accuracy), (refined[:, 1:] + refined[:, :-1]) / 2

    def measure_changes(frequencies: FloatArray) -> FloatArray:
        changes = np.abs(frequencies - refined)
        return np.maximum(changes[:, 1:], changes[:, :-1]) / means

    if previous_frequencies is not None:
        floor = _REFINED_ACCURACY + np.max(solver.geometry_errors)
        accuracy = np.minimum(accuracy, floor + measure_changes(previous_frequencies))
    # The change of the splitting itself is no error estimate: it can vanish when two modes swap their order.
    return Splittings(
        refined, np.diff([coarse, refined]).min(axis=0) / means, measure_changes(coarse) + accuracy
    )


def _compute_traces(
    fields: ComplexArray, group: PlaneGroup, k: FloatArray, polarization: Polarization
) -> ComplexArray:
    """Compute the diagonal elements of the operations of the little group, by a fit in real space.

    :param fields: The modes at `k` in the standard cell of `group`, shape (grid_point_count, band_count).
    :param polarization: "tm" for the scalar field Ez, or "te" for the pseudoscalar field Hz.
    :return: Shape (band_count, operation_count).
    """
    size, indices = _FIELD_GRID_SIZE, group.find_little_group(k)
    inverses = np.linalg.inv(group.matrices[indices])
    sources = np.rint(size * (_FIELD_POINTS - group.translations[indices, None]) @ inverses.mT).astype(int)
    cells, nodes = np.divmod(sources, size)
    images = (
        fields.take(size * nodes[..., 0] + nodes[..., 1], axis=0) * np.exp(2j * np.pi * cells @ k)[..., None]
    )
    traces = np.einsum("bp,opb->bo", np.linalg.pinv(fields), images)
    return traces * np.linalg.det(inverses) if polarization == "te" else traces  # Hz is a pseudoscalar.


def _label_modes(
    solver: ModeSolver,
    representations: BandRepresentations,
    band_count: int,
    previous: ModeIrreps | None = None,
) -> ModeIrreps:
    """Solve at the high-symmetry points, and find the boundaries of the multiplets of `band_count` bands.

    :param solver: The mode solver of the crystal in its standard cell.
    :param representations: The band representations and irreps of the plane group.
    :param previous: An earlier result, whose frequencies are passed to `compute_splittings`.
    """
    group = representations.group
    k_points = np.array(list(group.k_points.values()))
    splittings = compute_splittings(solver, k_points, previous.splittings.frequencies if previous else None)
    fields = np.array([solver.evaluate_fields(k, _FIELD_POINTS) for k in k_points])
    is_separated = splittings.values > splittings.errors
    cumulative = [
        accumulate_irreps(
            table, _compute_traces(fields[row], group, k_points[row], solver.polarization), is_separated[row]
        )
        for row, table in enumerate(representations.irreps.values())
    ]
    boundaries = []
    for boundary in iterate_boundaries(representations, cumulative):
        boundaries.append(boundary)
        if boundary.band >= band_count and boundary.vector is not None:
            break
    grids = fields.reshape(len(k_points), _FIELD_GRID_SIZE, _FIELD_GRID_SIZE, -1)
    return ModeIrreps(splittings, grids, cumulative, boundaries)


def compute_mode_irreps(
    create_solver: SolverFactory, geometry: Geometry, representations: BandRepresentations, band_count: int
) -> ModeIrreps:
    """Compute the irreps of the modes at the high-symmetry points.

    Bands are added until the last multiplet is complete. An unresolved multiplet causes one refinement.

    :param create_solver: Creates the solver.
    :param geometry: One crystal in the standard cell of the group.
    :param representations: The irreps and EBRs of the group.
    :param band_count: The number of bands whose multiplets are needed.
    """
    for extra_count in _EXTRA_BAND_COUNTS:
        result = _label_modes(create_solver(geometry, band_count + extra_count), representations, band_count)
        if any(band >= band_count and vector is not None for band, vector in result.boundaries):
            break
    if all(boundary.vector is not None for boundary in result.boundaries):
        return result
    solver = create_solver(refine_geometry(geometry), band_count + extra_count)
    return _label_modes(solver, representations, band_count, result)
