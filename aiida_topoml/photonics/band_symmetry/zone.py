"""Band touchings, complete gaps, Wilson loops and Berry flux over the whole Brillouin zone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.band_symmetry.mode_irreps import compute_splittings
from aiida_topoml.photonics.band_topology.system import PhotonicBlochSystem
from aiida_topoml.photonics.solvers import ModeSolver
from aiida_topoml.symmetry import BandRepresentations
from aiida_topoml.topology.berry_flux import RefinementCriteria, compute_berry_flux
from aiida_topoml.topology.euler import compute_euler_number
from aiida_topoml.topology.wilson import compute_wilson_spectrum

_GRID_SIZE = 12  # A multiple of 6, so the grid contains every high-symmetry point.
_AXIS_K = np.arange(_GRID_SIZE + 1) / _GRID_SIZE - 0.5
_NEIGHBOUR_SHIFTS = ((1, 0), (-1, 0), (0, 1), (0, -1))
_MAX_START_COUNT = 4  # Maximum number of inequivalent local minima of a splitting to refine.
_FREQUENCY_TOLERANCE = 1e-4  # Relative frequency tolerance of the search for an extremum.
_MIN_LOOP_SPACING = 1e-3
_FLUX_CRITERIA = RefinementCriteria(max_flux=0.25, max_depth=8, max_k_points=1000)
POLARIZATION_TOLERANCE = 0.05  # In lattice vectors.


class Separation(NamedTuple):
    """The smallest splitting of a band from the next one, over the whole zone."""

    k: FloatArray  # Fractional coordinates, shape (2,).
    splitting: float  # Relative to the mean of the two frequencies.
    error: float


@dataclass(frozen=True)
class WilsonLoops:
    """The Wilson loops of an isolated multiplet, along both reciprocal vectors of the standard cell.

    :param k: k2 of the loops along G1, and k1 of those along G2, each from −½ to ½.
    :param centres: The hybrid Wannier centres along a1 and along a2, each of shape (loop_count, band_count).
    :param chern: The Chern number.
    :param euler: The magnitude of the Euler number; None unless there are two bands with C2T symmetry and no
        polarisation.
    :param polarization: The sum of the Wannier centres, fractional, modulo 1; None with a Chern number.
    """

    k: tuple[FloatArray, FloatArray]
    centres: tuple[FloatArray, FloatArray]
    chern: int
    euler: int | None
    polarization: tuple[float, float] | None


@dataclass(frozen=True)
class BerryCurvature:
    """The Berry flux of an isolated multiplet through square cells that tile the zone.

    :param centres: The cell centres in fractional k, from −½ to ½, shape (cell_count, 2).
    :param widths: The cell widths in fractional k, shape (cell_count,).
    :param fluxes: The Berry flux through each cell in radians, shape (cell_count,).
    :param valley_cherns: The flux over 2π through the half zones around K and around −K, which is not
        quantised; None unless the crystal has C3 symmetry.
    """

    centres: FloatArray
    widths: FloatArray
    fluxes: FloatArray
    valley_cherns: tuple[float, float] | None


class ZoneSampler:
    """The modes of one crystal on a grid over the Brillouin zone, with adaptive refinement.

    :param solver: The solver of the crystal in its standard cell.
    :param representations: The irreps of its group.
    """

    def __init__(self, solver: ModeSolver, representations: BandRepresentations) -> None:
        self.system, self.representations = PhotonicBlochSystem(solver), representations
        self.has_c2t_symmetry = (
            representations.time_reversal and representations.group.rotation_order % 2 == 0
        )
        self.handedness = int(np.sign(np.linalg.det(solver.geometry.lattice)))
        self.k_points = build_k_grid(_GRID_SIZE, _GRID_SIZE) - 0.5
        self.frequencies = self.system.compute_eigenstates(self.k_points).eigenvalues
        symmetry_points = np.array(list(representations.group.k_points.values()))
        self.symmetry_point_splittings = compute_splittings(solver, symmetry_points)
        matrices = representations.group.matrices
        if representations.time_reversal:
            matrices = np.concatenate([matrices, -matrices])
        images = (
            np.rint((self.k_points @ matrices + 0.5) * _GRID_SIZE).astype(int) % _GRID_SIZE @ (_GRID_SIZE, 1)
        )
        self.orbit_indices = images.min(axis=0)
        is_rotation = (np.linalg.det(matrices) > 0) & (np.linalg.trace(matrices) < 2)
        self.is_stationary = (images[is_rotation] == np.arange(len(self.k_points))).any(axis=0)

    def _find_minimum(self, weights: FloatArray, is_start: BoolArray, tolerance: float) -> FloatArray:
        """Find the k that minimises `weights` · frequencies, starting from the grid points in `is_start`.

        :param tolerance: The convergence tolerance on the weighted sum of frequencies.
        """
        k_point = find_local_minima(
            lambda k: float(self.system.solver.compute_modes(k)[0] @ weights),
            self.k_points,
            np.where(is_start, self.frequencies @ weights, np.inf),
            starts=int(is_start.sum()),
            tolerance=tolerance,
            k_tolerance=3e-3,
            max_evaluations=120,
        )[1][0]
        return k_point - np.rint(k_point)

    def find_separation(self, band: int) -> Separation:
        """Find the minimum splitting between `band`, counted from 1, and the next band."""
        weights = np.diff(np.eye(self.frequencies.shape[1]), axis=0)[band - 1]
        gaps = self.frequencies @ weights
        grid = gaps.reshape(_GRID_SIZE, _GRID_SIZE)
        neighbours = np.array([np.roll(grid, shift, (0, 1)).ravel() for shift in _NEIGHBOUR_SHIFTS])
        # A gap can close within one grid step only if it is comparable to its change over that step.
        may_close = (gaps <= neighbours.min(axis=0)) & (gaps < 1.5 * (neighbours.max(axis=0) - gaps))
        ranked = np.flatnonzero(may_close)[np.argsort(gaps[may_close])]
        starts = ranked[np.sort(np.unique(self.orbit_indices[ranked], return_index=True)[1])][
            :_MAX_START_COUNT
        ]
        frequency = self.frequencies[gaps.argmin(), band]
        tolerance = min(_FREQUENCY_TOLERANCE * frequency, gaps.min() / 50)
        k_points = [self.k_points[gaps.argmin()]]
        if len(starts):
            k_points.append(self._find_minimum(weights, np.isin(np.arange(len(gaps)), starts), tolerance))
        parts = compute_splittings(self.system.solver, np.array(k_points)), self.symmetry_point_splittings
        k_points += self.representations.group.k_points.values()
        values = np.concatenate([part.values[:, band - 1] for part in parts])
        errors = np.concatenate([part.errors[:, band - 1] for part in parts]) + 5 * tolerance / frequency
        index = (values - errors).argmin()
        return Separation(k_points[index], float(values[index]), float(errors[index]))

    def find_gap_edges(self, band: int) -> FloatArray:
        """Find the edges of the gap above `band`, counted from 1, without refinement if the bands overlap."""
        lower, upper = self.frequencies[:, band - 1 : band + 1].T
        k_points = []
        for weights in np.eye(self.frequencies.shape[1])[band - 1 : band + 1] * [[-1], [1]]:
            index = (self.frequencies @ weights).argmin()
            if self.is_stationary[index] or lower.max() > upper.min():
                k_points.append(self.k_points[index])
            else:
                is_start = np.arange(len(lower)) == index
                k_points.append(self._find_minimum(weights, is_start, _FREQUENCY_TOLERANCE * upper.min()))
        return compute_splittings(self.system.solver, np.array(k_points)).frequencies[
            (0, 1), (band - 1, band)
        ]

    def compute_wilson_loops(self, bands: slice) -> WilsonLoops | None:
        """Compute the Wilson loops of isolated `bands`, or return None if they are discontinuous."""
        spectra, sums = [], []
        for axis in (0, 1):
            spectrum = compute_wilson_spectrum(
                self.system,
                _AXIS_K[:-1],
                _AXIS_K,
                axis=axis,
                multiplets=[bands],
                min_loop_spacing=_MIN_LOOP_SPACING,
            )
            if not spectrum.converged:
                return None
            spectra.append(spectrum)
            sums.append(np.unwrap(spectrum.centres[0].sum(axis=1), period=1))
        first_winding, second_winding = (round(values[-1] - values[0]) for values in sums)
        if first_winding != -second_winding or (first_winding and self.representations.time_reversal):
            return None
        means = np.array(
            [np.trapezoid(values, spectrum.k) for values, spectrum in zip(sums, spectra, strict=True)]
        )
        euler = None
        if (
            self.has_c2t_symmetry
            and bands.stop - bands.start == 2
            and np.abs(means - np.rint(means)).max() < POLARIZATION_TOLERANCE
        ):
            euler = compute_euler_number(self.system, bands, _AXIS_K[:-1], spectra[0].k)
        first, second = (means.round(3) % 1).tolist()
        return WilsonLoops(
            k=(spectra[0].k, spectra[1].k),
            centres=(spectra[0].centres[0], spectra[1].centres[0]),
            chern=second_winding * self.handedness,
            euler=euler,
            polarization=None if first_winding else (first, second),
        )

    def compute_berry_curvature(self, bands: slice) -> BerryCurvature | None:
        """Compute the Berry flux of isolated `bands`; None if C2T makes it zero, or if it is not resolved."""
        if self.has_c2t_symmetry:
            return None
        flux = compute_berry_flux(
            self.system, (_GRID_SIZE,) * 2, _FLUX_CRITERIA, multiplets=[bands], origin=(-0.5, -0.5)
        )
        if flux.failure:
            return None
        fluxes, valley_cherns = self.handedness * flux.cell_fluxes[:, 0], None
        if "K" in self.representations.group.k_points:
            # The K valley is the triangle k1 + k2 < 1, whose hypotenuse bisects the cells that it crosses.
            sides = np.sign((1 - (flux.cell_centres % 1).sum(axis=1)).round(9))
            first, second = (float(fluxes @ (1 + sign * sides)) / (4 * np.pi) for sign in (1, -1))
            valley_cherns = first, second
        return BerryCurvature(flux.cell_centres, flux.cell_widths[:, 0], fluxes, valley_cherns)
