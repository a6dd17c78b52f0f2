"""Classification of one band, by refining a solver until the parity is resolved at Γ, B, Y and A."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.photonics.crystals import (
    MAX_RELATIVE_ERROR,
    PAPER_COMPONENTS,
    PAPER_LATTICE,
    PAPER_MEAN,
    Crystals,
    Labels,
    Solver,
    make_two_tone,
)
from aiida_topoml.photonics.geometry import Component, Lattice, Polarization
from aiida_topoml.photonics.solvers import MaxwellSolver, create_solver
from aiida_topoml.photonics.solvers.frequency_bounds import ROUNDING_ERROR
from aiida_topoml.photonics.solvers.mpb import MpbSolver
from aiida_topoml.settings import settings_class
from aiida_topoml.symmetry import P2

MAX_BAND = 16


@settings_class("solver")
class SolverSettings:
    """The band to label, and the accuracy."""

    polarization: Polarization = Field("tm", description="The polarisation: tm (Ez) or te (Hz).")
    band: int = Field(1, ge=1, le=MAX_BAND, description="The band, counted from 1.")
    solver: Solver = Field("builtin", description="The band solver: the built-in one, or MIT Photonic Bands.")
    tolerance: float = Field(
        1.0, gt=0, le=1, description="Largest relative error of a splitting; 1 determines only its sign."
    )
    frequencies: bool = Field(False, description="Also compute the band's frequencies at Γ, B, Y and A.")
    frequency_tolerance: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Largest relative error of those frequencies. The default is 1e-6 for smooth crystals, "
        "1e-3 for two-tone TM and 1e-2 for two-tone TE.",
    )


DEFAULT_SOLVER_SETTINGS = SolverSettings()


def check_solvable(crystals: Crystals, settings: SolverSettings) -> None:
    """Raise the `InputError` that `label` would raise for the geometry, without labelling it.

    :param crystals: The crystals.
    :param settings: The band and the solver.
    """
    create_solver(crystals.geometry, settings.polarization, settings.band, settings.solver, is_strict=False)


def compute_labels(
    solver: MaxwellSolver, tolerance: float = 1.0, frequency_tolerance: float | None = None
) -> Labels:
    """Compute the C2 eigenvalues of the highest band of a solver.

    :param solver: The solver of the crystals.
    :param tolerance: Largest relative error of a splitting.
    :param frequency_tolerance: Largest relative error of a frequency, or None to report no frequencies.
    """
    band, is_symmetric = solver.band_count, solver.geometry.has_c2_symmetry
    shape = len(is_symmetric), len(P2.k_points)
    splittings, errors, frequencies, frequency_errors = np.zeros((4, *shape))
    is_isolated, needs_refinement = np.ones((2, *shape), dtype=bool)
    if band == 1:  # The constant field at Γ is even, with zero frequency.
        needs_refinement[:, 0], splittings[:, 0] = False, 2.0
    needs_refinement[~is_symmetric], splittings[~is_symmetric] = False, 0.0
    geometry_errors, has_geometry_errors = solver.geometry_errors, solver.geometry_errors.any()
    if frequency_tolerance and not is_symmetric.all():
        asymmetric_solver = replace(solver, geometry=solver.geometry[~is_symmetric])
        coarse, fine = (
            asymmetric_solver.compute_frequencies(P2.k_points, effort)[..., -1] for effort in (1, 2)
        )
        frequencies[~is_symmetric] = fine
        frequency_errors[~is_symmetric] = np.abs(fine - coarse) + geometry_errors[~is_symmetric, None] * fine
    for resolution in solver.get_resolutions():
        if not needs_refinement.any():
            break
        for rows, point_index, bounds in solver.bound_frequencies(needs_refinement.copy(), resolution):
            frequency, frequency_error, is_resolved = bounds.compute_frequency(band)
            splitting, error = bounds.compute_splitting(band)
            # Refine until the solver's error is small compared with the irreducible errors.
            can_improve = error > np.maximum(4 * ROUNDING_ERROR, geometry_errors[rows] / 2)
            is_accurate = frequency_error / frequency <= (frequency_tolerance or np.inf)
            if has_geometry_errors:
                total_bounds = bounds.widen(geometry_errors[rows])
                _, frequency_error, is_resolved = total_bounds.compute_frequency(band)
                splitting, error = total_bounds.compute_splitting(band)
            entries = rows, point_index
            splittings[entries], errors[entries], is_isolated[entries] = splitting, error, is_resolved
            frequencies[entries], frequency_errors[entries] = frequency, frequency_error
            is_converged = is_resolved & (error < tolerance * np.abs(splitting))
            needs_refinement[entries] = (~is_converged & can_improve) | ~is_accurate
    backend: Solver = "mpb" if isinstance(solver, MpbSolver) else "builtin"
    labels = Labels(
        solver.polarization,
        band,
        backend,
        splittings,
        errors,
        is_isolated,
        is_symmetric,
        unresolved_errors=solver.unresolved_errors,
    )
    if frequency_tolerance is None:
        return labels
    frequencies[frequency_errors > MAX_RELATIVE_ERROR * frequencies] = np.nan
    return replace(labels, frequencies=frequencies, frequency_errors=frequency_errors)


def label(crystals: Crystals, settings: SolverSettings = DEFAULT_SOLVER_SETTINGS) -> Crystals:
    """Compute the C2 eigenvalues and the class of one band of each crystal.

    :param crystals: The crystals.
    :param settings: The band, the solver and the accuracy.
    :return: The crystals with `labels`. Gaps and checks of another band or polarisation are discarded.
    """
    solver = create_solver(
        crystals.geometry, settings.polarization, settings.band, settings.solver, is_strict=False
    )
    frequency_tolerance = settings.frequency_tolerance or solver.default_tolerance
    labels = compute_labels(solver, settings.tolerance, frequency_tolerance if settings.frequencies else None)
    previous = crystals.labels
    if previous and (previous.polarization, previous.band) == (labels.polarization, labels.band):
        return replace(crystals, labels=labels)
    return replace(crystals, labels=labels, gaps=None, checks=None)


def classify(
    coefficients: ArrayLike,
    *,
    mean: ArrayLike = PAPER_MEAN,
    components: tuple[Component, ...] = PAPER_COMPONENTS,
    lattice: Lattice = PAPER_LATTICE,
    two_tone: tuple[float, float] | None = None,
    level: ArrayLike = np.nan,
    **settings: Any,
) -> Labels:
    """Label crystals that are given as rows of Fourier coefficients.

    :param coefficients: Shape (crystal_count, component_count).
    :param mean: The mean permittivity: a scalar, or shape (crystal_count,).
    :param components: The indices (m, l) of the columns of `coefficients`.
    :param lattice: R1 and R2 as rows, in units of a.
    :param two_tone: The low and the high permittivity into which each profile is thresholded.
    :param level: The threshold of the profile: a scalar, or shape (crystal_count,). NaN selects the median.
    :param settings: Fields of `SolverSettings`.
    """
    crystals = Crystals.from_coefficients(coefficients, mean=mean, components=components, lattice=lattice)
    if two_tone is not None:
        crystals = make_two_tone(crystals, *two_tone, level)
    require(
        two_tone is not None or np.isnan(level).all(),
        "`level` applies to two-tone crystals: give `two_tone`.",
    )
    labels = label(crystals, SolverSettings(**settings)).labels
    assert labels is not None
    return labels
