"""Frequencies at arbitrary k, and band diagrams."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.photonics.classification.gaps import compute_relative_gaps, search_band_edges
from aiida_topoml.photonics.classification.labelling import (
    DEFAULT_SOLVER_SETTINGS,
    MAX_BAND,
    SolverSettings,
    compute_labels,
)
from aiida_topoml.photonics.crystals import Crystals, Solver
from aiida_topoml.photonics.geometry import Gyromagnetic, Lattice, Polarization
from aiida_topoml.photonics.solvers import MaxwellSolver, basis, create_solver
from aiida_topoml.settings import settings_class
from aiida_topoml.symmetry import P2

MAX_K_POINT_COUNT = 10_000
_MAX_DEFAULT_CORNER_COUNT = 8
_DEFAULT_SEGMENT_STEPS, _DEFAULT_PATH_STEPS = 24, 120
# Fractional distance within which a path corner is named after a high-symmetry point.
_K_POINT_TOLERANCE = 1e-4


def select_crystal(
    crystals: Crystals,
    row: int | None,
    polarization: Polarization | None,
    gyromagnetic: Gyromagnetic | None = None,
    solver: Solver = "builtin",
) -> tuple[Crystals, SolverSettings]:
    """Select one crystal of a batch, and raise `InputError` if it cannot be solved.

    :param crystals: The batch.
    :param row: Index of the crystal, counted from 0. It may be None if there is only one.
    :param polarization: None selects that of the crystal's labels, or else tm.
    :param gyromagnetic: The permeability of the high permittivity.
    :param solver: builtin or mpb.
    :return: The crystal, and settings with the band of its labels, or else band 1.
    """
    count = len(crystals)
    require(count, "There are no crystals: give a node that contains at least one.")
    require(row is not None or count == 1, f"There are {count} crystals: choose a row, as in NODE:0.")
    require(0 <= (row or 0) < count, f"There is no row {row}: use 0 to {count - 1}.")
    crystal = crystals[[row or 0]]
    defaults = crystal.labels or DEFAULT_SOLVER_SETTINGS
    settings = SolverSettings(polarization or defaults.polarization, defaults.band, solver)
    create_solver(crystal.geometry, settings.polarization, settings.band, solver, gyromagnetic)
    return crystal, settings


@settings_class("bands")
class BandsSettings:
    """The crystal, the bands and the path of a band diagram."""

    row: int | None = Field(None, description="Index of the crystal, counted from 0, if there are several.")
    polarization: Polarization | None = Field(
        None, description="The polarisation. The default is that of the crystal's labels, or else tm."
    )
    bands: int = Field(4, ge=1, le=MAX_BAND, description="Number of bands.")
    path: tuple[tuple[float, float], ...] | None = Field(
        None,
        min_length=1,
        description="A list of path corners, in fractions of G1 and G2. The default follows the boundary "
        "of the Brillouin zone: Γ B K A K′ Y Γ K, or Γ B A Y Γ A on a rectangular lattice.",
    )
    steps: int | None = Field(
        None,
        ge=1,
        description="Number of steps from one corner to the next. By default, 24 on a given path, and 120 "
        "in total on the default path.",
    )
    solver: Solver = Field("builtin", description="The band solver: the built-in one, or MIT Photonic Bands.")
    gyromagnetic: Gyromagnetic | None = Field(
        None, description="Give the high permittivity the permeability [[μ, iκ], [−iκ, μ]]."
    )

    def __post_init__(self) -> None:
        count = (self.steps or _DEFAULT_SEGMENT_STEPS) * (
            len(self.path) if self.path else _MAX_DEFAULT_CORNER_COUNT
        )
        require(
            count <= MAX_K_POINT_COUNT, f"The path would have {count} points: use 1 to {MAX_K_POINT_COUNT:,}."
        )

    def select(self, crystals: Crystals) -> tuple[Crystals, SolverSettings]:
        """Apply `select_crystal` with these settings.

        :param crystals: The batch.
        """
        return select_crystal(crystals, self.row, self.polarization, self.gyromagnetic, self.solver)


@dataclass(frozen=True)
class BandDiagram:
    """The bands of one crystal along a path.

    :param lattice: R1 and R2 as rows, in units of a.
    :param polarization: tm or te.
    :param kpoints: Fractional coordinates, shape (k_count, 2).
    :param frequencies: ωa/2πc, shape (k_count, band_count).
    :param corners: The indices of the k-points at the corners of the path.
    :param c2: The C2 eigenvalues at Γ, B, Y and A, shape (4, band_count); 0 if undetermined.
    :param classes: Shape (band_count,); 0 if undetermined.
    :param error: The largest relative error that the bounds allow at Γ, B, Y and A; 1 if there is no bound.
    :param gap_edges: The maximum of each band and the minimum of the next over the whole zone, shape
        (band_count − 1, 2). NaN for bands that overlap on the path, and None if the zone was not searched.
    """

    lattice: Lattice
    polarization: Polarization
    kpoints: FloatArray
    frequencies: FloatArray
    corners: IntArray
    c2: NDArray[np.int8]
    classes: NDArray[np.int8]
    error: float
    gap_edges: FloatArray | None = None

    @property
    def distances(self) -> FloatArray:
        """The path length at each k-point, in units of 2π/a."""
        segments = np.diff(self.kpoints, axis=0) @ basis.get_reciprocal_vectors(self.lattice)
        return np.concatenate([[0.0], np.linalg.norm(segments, axis=1).cumsum()])

    @property
    def corner_points(self) -> list[int | None]:
        """For each corner, its index in `P2.k_points`, or None."""
        matches = (self.kpoints[self.corners, None] % 1 == P2.k_points).all(axis=-1)
        return [int(row.argmax()) if row.any() else None for row in matches]

    @property
    def corner_names(self) -> list[str]:
        """For each corner, one of Γ, B, Y, A, K and K′, or else its coordinates."""
        zone_corner, k_points = basis.get_zone_corner(self.lattice), self.kpoints[self.corners]
        offsets = k_points[:, None] - np.vstack([P2.k_points, zone_corner, -zone_corner])
        matches = (np.abs(offsets - np.rint(offsets)) < _K_POINT_TOLERANCE).all(axis=-1)
        return [
            (*P2.point_names, "K", "K′")[row.argmax()] if row.any() else "({:.3g}, {:.3g})".format(*k)
            for k, row in zip(k_points, matches, strict=True)
        ]

    @property
    def gaps(self) -> dict[int, float]:
        """The relative gap over the whole zone above each band that is below the next on the whole path.

        Bands count from 1. A gap that is not positive means that the bands touch or overlap off the path.
        """
        gaps = () if self.gap_edges is None else compute_relative_gaps(self.gap_edges).tolist()
        return {band: gap for band, gap in enumerate(gaps, start=1) if not np.isnan(gap)}


def frequencies(
    crystals: Crystals,
    kpoints: ArrayLike,
    bands: int,
    settings: SolverSettings = DEFAULT_SOLVER_SETTINGS,
    *,
    effort: int = 2,
) -> FloatArray:
    """Compute the lowest frequencies at any k.

    :param crystals: The crystals.
    :param kpoints: Fractions of G1 and G2, shape (k_count, 2) or (crystal_count, k_count, 2).
    :param bands: Number of bands.
    :param settings: The polarisation and the solver.
    :param effort: For two-tone crystals, 0 gives errors of a few per cent, and 1 a tenth of that.
        At 2, a plane-wave basis grows until it is converged at B, Y and A.
    :return: ωa/2πc, shape (crystal_count, k_count, bands).
    """
    solver = create_solver(crystals.geometry, settings.polarization, bands, settings.solver)
    return solver.compute_frequencies(kpoints, effort)


def get_default_path(lattice: Lattice) -> FloatArray:
    """Return a band path through the four C2-invariant points and both inequivalent corners of the zone.

    It assumes no symmetry of the crystal, which may be lower than that of its lattice.

    :param lattice: R1 and R2 as rows, in units of a.
    :return: The fractional coordinates of Γ B K A K′ Y Γ K without consecutive duplicates, shape (count, 2).
    """
    boundary, gamma = basis.get_zone_boundary(lattice), P2.k_points[0]
    corners = np.vstack([gamma, boundary, gamma, boundary[1]])
    return corners[np.abs(np.diff(corners, axis=0, prepend=np.inf)).max(axis=1) > _K_POINT_TOLERANCE]


def _find_zone_gap_edges(solver: MaxwellSolver, path_frequencies: FloatArray, c2: NDArray) -> FloatArray:
    """Compute `BandDiagram.gap_edges` by searching the Brillouin zone with `solver`.

    :param path_frequencies: The frequencies on the k-path, shape (k_count, band_count).
    :param c2: The C2 eigenvalues at the high-symmetry points, shape (point_count, band_count).
    """
    edges = np.stack([path_frequencies.max(axis=0)[:-1], path_frequencies.min(axis=0)[1:]], axis=1)
    # Without time-reversal symmetry, an odd parity product means an odd Chern number instead.
    breaks_time_reversal = bool(solver.gyromagnetic and solver.gyromagnetic.kappa)
    has_dirac_points = (c2.prod(axis=0).cumprod() < 0) & (not breaks_time_reversal)
    edges[compute_relative_gaps(edges) <= min(solver.default_tolerance, 1e-3)] = np.nan
    for index in np.flatnonzero(~np.isnan(edges[:, 0])).tolist():
        gap_solver = replace(solver, band_count=index + 2)
        lower, upper = search_band_edges(gap_solver, has_dirac_points[[index]], effort=2)[0][0]
        edges[index] = max(edges[index, 0], lower), min(edges[index, 1], upper)
    return edges


def compute_band_diagram(crystals: Crystals, settings: BandsSettings = BandsSettings()) -> BandDiagram:
    """Compute the lowest bands of one crystal along a path, with their C2 eigenvalues and classes.

    With the default path, every gap that is open along it is also searched over the whole zone.

    :param crystals: A batch that contains the crystal.
    :param settings: The crystal, the bands and the path.
    """
    crystal, solver_settings = settings.select(crystals)
    solver = create_solver(
        crystal.geometry, solver_settings.polarization, settings.bands, settings.solver, settings.gyromagnetic
    )
    path = np.array(settings.path or get_default_path(crystal.lattice))
    default_steps = _DEFAULT_SEGMENT_STEPS if settings.path else _DEFAULT_PATH_STEPS // (len(path) - 1)
    corners = np.arange(len(path)) * (settings.steps or default_steps)
    k_points = np.stack(
        [np.interp(range(corners[-1] + 1), corners, component) for component in path.T], axis=1
    )
    labels = [
        compute_labels(replace(solver, band_count=band), frequency_tolerance=solver.default_tolerance)
        for band in range(1, settings.bands + 1)
    ]
    at_points, on_path = np.split(
        solver.compute_frequencies(np.vstack([P2.k_points, k_points]))[0], [len(P2.k_points)]
    )
    centres, half_widths = (
        np.concatenate([getattr(band, name) for band in labels]).T
        for name in ("frequencies", "frequency_errors")
    )
    # Skip the zero mode at Γ, whose relative error is undefined.
    errors = (np.abs(at_points - centres) + half_widths).ravel()[1:] / at_points.ravel()[1:]
    c2 = np.stack([band.c2[0] for band in labels], axis=1)
    return BandDiagram(
        lattice=crystal.lattice,
        polarization=solver.polarization,
        kpoints=k_points,
        frequencies=on_path,
        corners=corners,
        c2=c2,
        classes=np.concatenate([band.classes for band in labels]),
        error=float(np.nan_to_num(errors, nan=1.0).max()),
        gap_edges=None if settings.path else _find_zone_gap_edges(solver, on_path, c2),
    )
