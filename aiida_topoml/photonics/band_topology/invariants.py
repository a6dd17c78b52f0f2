"""Wilson loops, Chern numbers, polarisation, corner charge and Dirac points of the lowest bands."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.photonics.band_topology.settings import TopologySettings
from aiida_topoml.photonics.band_topology.system import PhotonicBlochSystem
from aiida_topoml.photonics.classification.gaps import compute_relative_gaps
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import Gyromagnetic, Lattice, Polarization, TwoToneGeometry
from aiida_topoml.photonics.solvers import ModeSolver, create_mode_solver
from aiida_topoml.symmetry import P2
from aiida_topoml.topology.berry_flux import BerryFlux, RefinementCriteria, compute_berry_flux
from aiida_topoml.topology.corner_charge import RotationInvariants, compute_rotation_invariants
from aiida_topoml.topology.transport import ParallelTransportSystem
from aiida_topoml.topology.wilson import compute_wilson_spectrum

# Offset in grid steps, which avoids the high-symmetry points and lines.
_GRID_OFFSET = np.array([0.3137, 0.4391])
_MAX_DEPTH = 10
_MAX_EXTRA_K_POINTS = 4000  # ends the refinement along a line of degeneracy
_STENCIL = 0.003 * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1)])
# Discretisation can split a degeneracy at a high-symmetry point into Dirac points within this distance.
_SPLITTING_RADIUS = 0.1


@dataclass(frozen=True)
class DiracPoint:
    """A linear crossing of the band and the next."""

    k: tuple[float, float]  # fractional, each from −½ to ½
    frequency: float  # ωa/2πc
    # The Berry phase of the bands below the crossing, on a small loop around it; from 0 to 2π.
    berry_phase: float


@dataclass(frozen=True)
class Topology:
    """The invariants of bands 1 to `band` as a group. `reason` explains an invariant that is None."""

    lattice: Lattice
    polarization: Polarization
    band: int
    gyromagnetic: Gyromagnetic | None
    status: Literal["gapped", "dirac", "undetermined"]  # gapped: separated from the next band at every k
    reason: str | None
    gap_edges: tuple[float, float]  # ωa/2πc at the maximum of the band and at the minimum of the next
    direct_gap: float  # the minimum splitting of the two bands at one k, over their mean
    dirac_points: tuple[DiracPoint, ...]
    chern: int | None
    band_cherns: tuple[int | None, ...]  # The Chern number of each band; None if it touches another band.
    bulk_polarization: tuple[float, float] | None  # the sum of the Wannier centres, fractional, modulo 1
    corner_charge: float | None  # per 1/n sector of a flake, for n = `rotation_order`, modulo 1
    wilson_k: FloatArray  # (2, loop_count): k2 of the loops along G1, and k1 of those along G2
    wannier_centres: FloatArray  # (2, loop_count, band): along R1 and along R2, from −¼ to ¾
    # The order n of the rotation about the origin that the corner charge is based on; 1 if there is none.
    # Records without this field used C2 for every crystal.
    rotation_order: int = 2

    @property
    def gap(self) -> float:
        """The complete gap over the mid-gap frequency; negative for an overlap."""
        return float(compute_relative_gaps(np.array(self.gap_edges)))

    def summary(self) -> dict[str, Any]:
        """Return the gap and all fields except the Wilson loops."""
        fields = {key: value for key, value in vars(self).items() if not isinstance(value, np.ndarray)}
        return fields | {"gap": self.gap}


def _test_separation(system: PhotonicBlochSystem, k_points: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Return whether each band is separated from the next at `k_points`, and the refined frequencies."""
    refined = system.solver.compute_refined_frequencies(k_points)
    coarse_gaps, refined_gaps = np.diff(system.compute_eigenstates(k_points).eigenvalues), np.diff(refined)
    errors = np.abs(coarse_gaps - refined_gaps) + system.solver.accuracy * refined[:, 1:]
    return np.minimum(coarse_gaps, refined_gaps) > errors, refined


def _refine_dirac_point(solver: ModeSolver, k_point: FloatArray, band: int) -> FloatArray:
    """Return `k_point` after one Newton step towards the Dirac point of bands `band` and `band` + 1.

    The step minimises a quadratic fit to the squared frequency splitting from `solver`. If the fit is not
    convex, `k_point` is returned unchanged.
    """
    x, y = _STENCIL.T
    monomials = np.column_stack([np.ones_like(x), x, y, x * x / 2, x * y, y * y / 2])
    squared_splittings = np.diff(solver.compute_refined_frequencies(k_point + _STENCIL))[:, band - 1] ** 2
    _, *gradient, xx, xy, yy = np.linalg.lstsq(monomials, squared_splittings)[0]
    if min(xx, xx * yy - xy**2) <= 0:
        return k_point
    return k_point - np.clip(np.linalg.solve([[xx, xy], [xy, yy]], gradient), -0.02, 0.02)


def _find_dirac_points(
    solver: ModeSolver, flux: BerryFlux, band: int, steps: int, degenerate_k_points: FloatArray
) -> Iterator[DiracPoint]:
    """Yield a Dirac point for each smallest cell of `flux` whose Berry flux is closer to π than to 0.

    :param solver: The mode solver that refines each k-point and computes its frequency.
    :param band: The one-based index of the lower band.
    :param steps: The number of cells along each axis of the k-grid before subdivision.
    :param degenerate_k_points: Known degeneracies, shape (count, 2). Cells near them are skipped.
    """
    phases, is_smallest = flux.cell_fluxes[:, 0], flux.cell_widths[:, 0] * steps < 1.5 / 2**_MAX_DEPTH
    for index in np.flatnonzero(is_smallest & (np.abs(phases) > np.pi / 2)):
        k_point = flux.cell_centres[index]
        if (np.abs((k_point - degenerate_k_points + 0.5) % 1 - 0.5).max(axis=1) < _SPLITTING_RADIUS).any():
            continue
        for _ in range(2 if isinstance(solver.geometry, TwoToneGeometry) else 0):
            k_point = _refine_dirac_point(solver, k_point, band)
        frequency = solver.compute_refined_frequencies(k_point[None])[0, band - 1 : band + 1].mean()
        first, second = (k_point - np.rint(k_point)).tolist()
        yield DiracPoint((first, second), float(frequency), float(phases[index] % (2 * np.pi)))


def topology(crystals: Crystals, settings: TopologySettings = TopologySettings()) -> Topology:
    """Compute the topological invariants of the bands below one gap of one crystal.

    :param crystals: The batch from which `settings.row` selects the crystal.
    :param settings: The polarisation, the band and the k-point grid.
    """
    crystal, polarization, band = settings.select(crystals)
    geometry, steps = crystal.geometry, settings.steps
    solver = create_mode_solver(geometry, polarization, band + 1, settings.gyromagnetic)
    system, origin = PhotonicBlochSystem(solver), _GRID_OFFSET / steps - 0.5
    criteria = RefinementCriteria(
        max_flux=0.7, max_depth=_MAX_DEPTH, max_k_points=steps**2 + _MAX_EXTRA_K_POINTS
    )
    is_separated, symmetry_point_frequencies = _test_separation(system, P2.k_points)

    band_weights = np.eye(band + 1)
    cherns: list[int | None] = [0] + [None] * band  # The total Chern number of the lowest 0, 1, ... bands.
    for count in (size for size in range(1, band + 1) if size == band or is_separated[:, size - 1].all()):
        transport = ParallelTransportSystem(system, slice(count), max_bisected_step=0.3 / steps)
        flux = compute_berry_flux(transport, (steps, steps), criteria, origin=origin)
        closest = system.find_minimum(band_weights[count] - band_weights[count - 1])
        is_separated_at_closest, closest_frequencies = _test_separation(system, closest[None])
        has_direct_gap = is_separated[:, count - 1].all() and is_separated_at_closest[0, count - 1]
        if has_direct_gap and not flux.failure:
            cherns[count] = round(np.sign(np.linalg.det(geometry.lattice)) * flux.total[0])

    touching_points = np.flatnonzero(~is_separated[:, band - 1])
    dirac_points = tuple(_find_dirac_points(solver, flux, band, steps, P2.k_points[touching_points]))
    extrema = [system.find_minimum(-band_weights[band - 1]), system.find_minimum(band_weights[band])]
    samples = (
        symmetry_point_frequencies,
        closest_frequencies,
        solver.compute_refined_frequencies(np.array(extrema)),
    )
    pairs = np.vstack(samples)[:, band - 1 : band + 1]
    direct_gap = 0.0 if dirac_points else float(np.abs(compute_relative_gaps(pairs)).min())
    pairs = np.vstack([pairs, *([point.frequency] * 2 for point in dirac_points)])

    grid = origin[:, None] + np.arange(steps) / steps
    spectra = [
        compute_wilson_spectrum(system, grid[axis], grid[1 - axis], axis=axis, multiplets=[slice(band)])
        for axis in (0, 1)
    ]
    # The range −¼ to ¾ keeps rounding errors from splitting the centres at 0 and ½.
    centres = np.sort((np.array([spectrum.centres[0] for spectrum in spectra]) + 0.25) % 1 - 0.25)

    order, names = geometry.find_rotation_order(), f"bands {band} and {band + 1}"
    if cherns[-1] == 0:
        wilson_polarization = np.unwrap(centres.sum(axis=2), period=1).mean(axis=1)
        moments = compute_rotation_invariants(
            geometry.lattice,
            order,
            wilson_polarization,
            lambda rotation, k: np.linalg.eigvals(solver.compute_rotation_matrix(k, rotation, band)),
        )
    else:
        if cherns[-1] is not None:
            reason = "bands with a non-zero Chern number have no polarisation or corner charge"
        elif len(touching_points):
            reason = (
                f"{names} touch at {', '.join(np.array(P2.point_names)[touching_points])}, within the error"
            )
        elif dirac_points:
            reason = f"{names} meet at Dirac points"
        elif has_direct_gap:
            reason = "the Berry flux is not resolved: increase steps"
        else:
            reason = f"the relative splitting of {names} falls to {direct_gap:.0e}, which is within the error"
        moments = RotationInvariants(reason=reason)
    return Topology(
        lattice=geometry.lattice,
        polarization=polarization,
        band=band,
        gyromagnetic=settings.gyromagnetic,
        status="gapped" if cherns[-1] is not None else "dirac" if dirac_points else "undetermined",
        reason=moments.reason,
        gap_edges=(float(pairs[:, 0].max()), float(pairs[:, 1].min())),
        direct_gap=direct_gap,
        dirac_points=dirac_points,
        chern=cherns[-1],
        band_cherns=tuple(
            None if lower is None or upper is None else upper - lower for lower, upper in pairwise(cherns)
        ),
        bulk_polarization=moments.polarization,
        corner_charge=moments.corner_charge,
        wilson_k=grid[::-1],
        wannier_centres=centres,
        rotation_order=order,
    )
