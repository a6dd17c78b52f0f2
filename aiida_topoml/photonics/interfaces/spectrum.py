"""The band structure of an interface between a crystal and its own shifted copy, or a metal wall."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.classification.gaps import compute_relative_gaps
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import Geometry, Gyromagnetic, Lattice, Polarization
from aiida_topoml.photonics.interfaces import strip_modes
from aiida_topoml.photonics.interfaces.pixel_grid import GridProblem, PixelMedium, pixelate_unit_cell
from aiida_topoml.photonics.interfaces.settings import MAX_CELLS, Cladding, InterfaceSettings
from aiida_topoml.photonics.interfaces.strip_modes import BoundModes
from aiida_topoml.photonics.solvers import create_mode_solver
from aiida_topoml.symmetry import P2

_RESOLUTIONS = (16, 24, 32, 48, 64)  # pixels per lattice vector
_MIN_SPLITTING = 0.005  # relative; a smaller splitting of the bulk bands counts as a degeneracy
# A mid-gap mode has 1 − exp(−π N Δ / 2W) of its energy in the nearer half of N cells, for a gap Δ between
# bands of width W. It is 92% for N = 1.6 W / Δ.
_CELLS_PER_BANDWIDTH = 1.6


@dataclass(frozen=True)
class Interface:
    """The modes that are bound to one interface. The other lattice vector points into the crystal."""

    lattice: Lattice
    polarization: Polarization
    band: int
    gyromagnetic: Gyromagnetic | None
    along: int
    cladding: Cladding
    shift: tuple[int, int] | None
    cells: int
    error: float  # relative, of the bulk frequencies on the pixel grid at Γ, B, Y and A
    kpoints: FloatArray  # (k_count,): from −½ to ½, in units of 2π over the period
    bulk: FloatArray  # (k_count, band + 1, 2): the minimum and maximum frequency of each band
    mode_k: FloatArray  # (mode_count,)
    mode_frequencies: FloatArray  # (mode_count,): ωa/2πc
    mode_velocities: FloatArray  # (mode_count,): group velocity along the interface, over c
    mode_confinements: FloatArray  # (mode_count,): energy fraction in the nearer half of the strip
    one_way_modes: int | None  # The number of forward modes minus that of backward modes, at mid-gap.
    reason: str | None  # why modes may be missing, or why `one_way_modes` is None
    field_k: float
    field_frequencies: FloatArray  # (field_count,)
    fields: NDArray[np.complex64]  # (field_count, along + 1, across + 1): Ez or Hz at the pixel corners
    permittivity: NDArray[np.float32]  # (along, across): one period of the strip, with the cladding first

    @property
    def gap_edges(self) -> tuple[float, float]:
        """The maximum of the band and the minimum of the next, over the sampled k."""
        return _get_gap_edges(self.bulk)

    def get_mode_columns(self) -> dict[str, FloatArray]:
        """Return the properties of the modes, each of shape (mode_count,), by their column names."""
        return {
            "k": self.mode_k,
            "frequency": self.mode_frequencies,
            "velocity": self.mode_velocities,
            "confinement": self.mode_confinements,
        }

    def summary(self) -> dict[str, Any]:
        """Return the gap, the number of modes, and all fields except the arrays."""
        fields = {key: value for key, value in vars(self).items() if not isinstance(value, np.ndarray)}
        gap = float(compute_relative_gaps(np.array(self.gap_edges)))
        return fields | {"gap_edges": self.gap_edges, "gap": gap, "mode_count": len(self.mode_k)}


def _get_gap_edges(bulk: FloatArray) -> tuple[float, float]:
    return float(bulk[:, -2, 1].max()), float(bulk[:, -1, 0].min())


def _select_cut(odd_counts: list[int], settings: InterfaceSettings) -> tuple[int, tuple[int, int]]:
    """Return the axis of the interface, and the shift that cancels the polarisation along it.

    :param odd_counts: The number of C2-odd modes below the gap at each high-symmetry point, from Γ.
    :param settings: Its `shift` and `along`, if set, override the computed values.
    """
    shift = settings.shift or ((odd_counts[1] - odd_counts[0]) % 2, (odd_counts[2] - odd_counts[0]) % 2)
    axis = settings.along - 1 if settings.along else int(shift == (1, 0))
    return axis, settings.shift or ((1, shift[1]) if axis else (shift[0], 1))


def _discretize_cell(
    geometry: Geometry,
    polarization: Polarization,
    axis: int,
    reference: FloatArray,
    settings: InterfaceSettings,
) -> tuple[PixelMedium, float, bool]:
    """Find the coarsest grid that reproduces the `reference` frequencies at Γ, B, Y and A, and their gap.

    :param geometry: The crystal to pixelate.
    :param polarization: "tm" or "te".
    :param axis: The zero-based index of the lattice vector along the interface.
    :param settings: Provides `gyromagnetic` and the `tolerance` on the relative frequency error.
    :return: The cell, the relative error of its frequencies, and whether its splittings are within 50%.
    """
    splittings = compute_relative_gaps(reference[:, -2:])
    for size in _RESOLUTIONS:
        cell = pixelate_unit_cell(geometry, polarization, settings.gyromagnetic, size, axis)
        problem, count, scale = GridProblem(cell), reference.shape[1], reference[1:, 0].min()
        values = np.array(
            [
                strip_modes.compute_bulk_frequencies(problem, tuple(np.roll(k, axis)), count, scale)
                for k in P2.k_points
            ]
        )
        error = float(np.abs(values.ravel()[1:] / reference.ravel()[1:] - 1).max())
        splitting_errors = np.abs(compute_relative_gaps(values[:, -2:]) - splittings)
        resolves_gap = bool(((splitting_errors < splittings / 2) | (splittings < _MIN_SPLITTING)).all())
        if error <= settings.tolerance and resolves_gap:
            break
    return cell, error, resolves_gap


def _estimate_cell_count(bulk: FloatArray, *, has_dirac_points: bool) -> int:
    """Estimate the number of cells over which a mid-gap mode decays, from the projected `bulk` bands."""
    gaps, (lower, upper) = bulk[:, -1, 0] - bulk[:, -2, 1], _get_gap_edges(bulk)
    is_open = gaps > _MIN_SPLITTING * bulk[:, -1, 0] / 5
    if not is_open.any():
        return 0
    ratios = np.ptp(bulk[is_open, -2:], axis=-1).max(axis=-1) / gaps[is_open]
    # Where the projected gap closes, the decay length diverges; then the median over k is used.
    is_gapped = upper > lower and is_open.all() and not has_dirac_points
    return int(np.ceil(_CELLS_PER_BANDWIDTH * (ratios.max() if is_gapped else np.median(ratios))))


def _build_strip(cell: PixelMedium, cell_count: int, shift: NDArray | None) -> tuple[PixelMedium, FloatArray]:
    """Join the cladding and the crystal; also return a 0/1 mask of the node rows near the interface.

    :param cell: The pixelated unit cell.
    :param cell_count: The number of unit cells on each side of the interface.
    :param shift: The shift of the cladding in half lattice vectors, shape (2,), or None for a metal wall.
    """
    size = len(cell.permittivity)
    rows = np.arange(0 if shift is None else -cell_count * size, cell_count * size + 1)
    indices = np.array(np.meshgrid(np.arange(size), rows[:-1], indexing="ij"))
    if shift is not None:
        indices[:, :, : cell_count * size] += shift[:, None, None] * size // 2
    return cell.select_pixels(*indices % size), (np.abs(rows) < cell_count * size / 2).astype(float)


def _check_k_sampling(bulk: FloatArray, max_velocity: float) -> str | None:
    """Return the reason why the k-sampling cannot count the one-way modes, or None if it can.

    :param max_velocity: An upper bound on df/dk.
    """
    lower, upper = _get_gap_edges(bulk)
    if upper <= lower:
        return "the bulk has no complete gap"
    if max_velocity / (len(bulk) - 1) > upper - lower:
        min_steps = 2 * int(max_velocity / (upper - lower) / 2 + 1)
        return f"a mode could cross the gap between two k-points: use {min_steps} steps or more"
    return None


def _format_fields(modes: BoundModes, strip: GridProblem, k: float, polarization: Polarization) -> NDArray:
    """Scale the fields of `modes` to a maximum of 1, and pad the grid of `strip` with its boundary nodes.

    :param k: The fractional wavevector along the interface, for the Bloch phase at the end of the period.
    :param polarization: With "tm", the zero-valued nodes on the walls are added.
    """
    fields = modes.fields / np.take_along_axis(modes.fields, np.abs(modes.fields).argmax(0, keepdims=True), 0)
    fields = np.pad(fields.T.reshape(-1, *strip.shape), ((0, 0), (0, 0), (int(polarization == "tm"),) * 2))
    return np.concatenate([fields, fields[:, :1] * np.exp(2j * np.pi * k)], axis=1).astype(np.complex64)


def interface(crystals: Crystals, settings: InterfaceSettings = InterfaceSettings()) -> Interface:
    """Compute the modes that an interface of one crystal binds in the gap above one band.

    :param crystals: The batch from which `settings.row` selects the crystal.
    :param settings: The gap, the interface and the discretisation.
    """
    crystal, polarization, band = settings.select(crystals)
    geometry, gyromagnetic = crystal.geometry, settings.gyromagnetic
    solver = create_mode_solver(geometry, polarization, band + 1, gyromagnetic)
    is_metal = settings.cladding == "metal" or (not settings.cladding and not settings.shift and gyromagnetic)
    odd_counts = solver.count_odd_bands(band) if geometry.has_c2_symmetry[0] else [0] * len(P2.k_points)
    axis, shift = _select_cut(odd_counts, settings)
    reference = solver.compute_refined_frequencies(P2.k_points)
    cell, error, resolves_gap = _discretize_cell(geometry, polarization, axis, reference, settings)

    periodic, scale = GridProblem(cell), reference[1:, 0].min()
    project_bands = cache(lambda k: strip_modes.project_bulk_bands(periodic, k, band, scale))
    is_bulk_even = geometry.has_c2_symmetry[0] or not gyromagnetic
    k_points = np.arange(-settings.steps // 2, settings.steps // 2 + 1) / settings.steps
    bulk = np.array([project_bands(abs(k) if is_bulk_even else k) for k in k_points])
    required_cells = _estimate_cell_count(
        bulk, has_dirac_points=not gyromagnetic and sum(odd_counts) % 2 == 1
    )
    cell_count = min(max(settings.cells, required_cells), MAX_CELLS)
    medium, row_window = _build_strip(cell, cell_count, None if is_metal else np.roll(shift, axis))
    strip = GridProblem(medium, walls=polarization)
    window = np.tile(row_window[1:-1] if polarization == "tm" else row_window, strip.shape[0])

    @cache
    def find_modes(k: float) -> BoundModes:
        if k < 0 and not gyromagnetic:
            return find_modes(-k).reverse_time()
        gap_edges = project_bands(abs(k) if is_bulk_even else k)[[-2, -1], [1, 0]]
        return strip_modes.find_bound_modes(strip, window, k, gap_edges)

    modes, mid_gap = [find_modes(k) for k in k_points], sum(_get_gap_edges(bulk)) / 2
    mode_k = np.repeat(k_points, [len(modes_at_k.frequencies) for modes_at_k in modes])
    frequencies = np.concatenate([modes_at_k.frequencies for modes_at_k in modes])
    # Search in reverse order, so that k is preferred to −k in a tie.
    mid_gap_k = mode_k[::-1][np.abs(frequencies - mid_gap)[::-1].argmin()] if len(mode_k) else 0.0
    field_k = float(mid_gap_k if settings.k is None else settings.k)
    period = np.linalg.norm(geometry.lattice[axis])

    reason = None
    if not resolves_gap:
        reason = f"{_RESOLUTIONS[-1]} pixels per cell do not resolve the gap, so the modes are unreliable"
    elif required_cells > MAX_CELLS:
        reason = (
            f"modes of this gap decay over {required_cells} cells, so a strip of {MAX_CELLS} may miss them"
        )
    one_way_count: int | None = 0
    if gyromagnetic:
        min_index = np.sqrt(cell.permittivity.min() * min(1, gyromagnetic.mu - abs(gyromagnetic.kappa)))
        reason = reason or _check_k_sampling(bulk, 1 / (period * min_index))
        one_way_count = None if reason else strip_modes.count_net_crossings(modes[:-1], mid_gap)
    return Interface(
        lattice=geometry.lattice,
        polarization=polarization,
        band=band,
        gyromagnetic=gyromagnetic,
        along=axis + 1,
        cladding="metal" if is_metal else "shifted",
        shift=None if is_metal else shift,
        cells=cell_count,
        error=error,
        kpoints=k_points,
        bulk=bulk,
        mode_k=mode_k,
        mode_frequencies=frequencies,
        mode_velocities=period * np.concatenate([modes_at_k.velocities for modes_at_k in modes]),
        mode_confinements=np.concatenate([modes_at_k.confinements for modes_at_k in modes]),
        one_way_modes=one_way_count,
        reason=reason,
        field_k=field_k,
        field_frequencies=find_modes(field_k).frequencies,
        fields=_format_fields(find_modes(field_k), strip, field_k, polarization),
        permittivity=medium.permittivity.astype(np.float32),
    )
