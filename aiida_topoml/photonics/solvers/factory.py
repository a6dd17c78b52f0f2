"""Selection and validation of the solver for a geometry."""

from dataclasses import replace

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry import (
    MAX_UNRESOLVED_ERROR,
    MIN_FEATURE_SPACINGS,
    DistanceField,
    FourierProfile,
    Geometry,
    Gyromagnetic,
    Polarization,
    TwoToneGeometry,
)
from aiida_topoml.photonics.solvers.base import MaxwellSolver, ModeSolver
from aiida_topoml.photonics.solvers.finite_elements import FiniteElementSolver
from aiida_topoml.photonics.solvers.mpb import MpbSolver
from aiida_topoml.photonics.solvers.planewave import PlaneWaveSolver
from aiida_topoml.symmetry import P2


def _bound_unresolved_errors(solver: MaxwellSolver, is_strict: bool) -> FloatArray | None:
    """Compute `MaxwellSolver.unresolved_errors`. If `is_strict`, raise `InputError` for a large one."""
    geometry, errors = solver.geometry, np.zeros(len(solver.geometry))
    if not isinstance(geometry, DistanceField) or geometry.unresolved is None:
        return None
    for row in np.flatnonzero(geometry.unresolved.any(axis=(1, 2))).tolist():
        brackets = geometry[[row]].bracket_unresolved_features()
        bracket_solver = replace(solver, geometry=brackets, band_count=solver.band_count + 1)
        eroded, dilated = bracket_solver.compute_frequencies(P2.k_points, effort=1).reshape(2, -1)[:, 1:]
        errors[row] = np.abs(eroded / dilated - 1).max()
        x, y = np.argwhere(geometry.unresolved[row])[0] / geometry.grid_size @ geometry.lattice
        require(
            not is_strict or errors[row] <= MAX_UNRESOLVED_ERROR,
            f"Walls, slits or contacts thinner than {MIN_FEATURE_SPACINGS * geometry.grid_spacing:.2g}, such "
            f"as the one at ({x:.3f}, {y:.3f}), are not resolved and leave the {solver.polarization.upper()} "
            f"frequencies uncertain by {errors[row]:.1%}: widen or remove them.",
        )
    return errors


def create_mode_solver(
    geometry: Geometry,
    polarization: Polarization,
    band_count: int,
    gyromagnetic: Gyromagnetic | None = None,
    *,
    is_strict: bool = True,
) -> ModeSolver:
    """Create the built-in solver for a geometry, and raise `InputError` if it cannot be solved.

    Plane waves converge slowly where the field's gradient is discontinuous, so two-tone TE and gyromagnetic
    crystals use finite elements.

    :param geometry: The crystals.
    :param polarization: tm or te.
    :param band_count: Number of bands, from the lowest.
    :param gyromagnetic: The permeability of the high permittivity, for two-tone TM crystals.
    :param is_strict: Whether to reject unresolved features that change a frequency by more than 1%. Otherwise
        the caller must account for `MaxwellSolver.unresolved_errors`.
    """
    is_two_tone = isinstance(geometry, TwoToneGeometry)
    if gyromagnetic:
        require(is_two_tone, "A gyromagnetic material needs a two-tone crystal: add --two-tone LOW HIGH.")
        require(polarization == "tm", "A gyromagnetic material has no effect on TE: use --polarization tm.")
    if isinstance(geometry, FourierProfile):
        geometry.check_positive()
    has_kinks = is_two_tone and (gyromagnetic or polarization == "te")
    solver_class: type[ModeSolver] = FiniteElementSolver if has_kinks else PlaneWaveSolver
    solver = solver_class(geometry, polarization, band_count, gyromagnetic)
    return replace(solver, unresolved_errors=_bound_unresolved_errors(solver, is_strict))


def create_solver(
    geometry: Geometry,
    polarization: Polarization,
    band_count: int,
    backend: str = "builtin",
    gyromagnetic: Gyromagnetic | None = None,
    *,
    is_strict: bool = True,
) -> MaxwellSolver:
    """Create a solver for a geometry, and raise `InputError` if it cannot be solved.

    :param geometry: The crystals.
    :param polarization: tm or te.
    :param band_count: Number of bands, from the lowest.
    :param backend: builtin or mpb. The Python interpreter of MPB is looked up on the first solve.
    :param gyromagnetic: The permeability of the high permittivity, for two-tone TM crystals.
    :param is_strict: See `create_mode_solver`.
    """
    solver = create_mode_solver(geometry, polarization, band_count, gyromagnetic, is_strict=is_strict)
    if backend == "builtin":
        return solver
    require(gyromagnetic is None, "Only the builtin solver supports a gyromagnetic material: omit --solver.")
    return MpbSolver(geometry, polarization, band_count, unresolved_errors=solver.unresolved_errors)
