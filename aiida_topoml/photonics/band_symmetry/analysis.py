"""The classification of the multiplets of one crystal as atomic, fragile or stable."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.photonics.band_symmetry.mode_irreps import ModeIrreps, compute_mode_irreps
from aiida_topoml.photonics.band_symmetry.results import BandSymmetry, Level, Multiplet
from aiida_topoml.photonics.band_symmetry.settings import SymmetrySettings
from aiida_topoml.photonics.band_symmetry.standard_cell import find_standard_cell, refine_geometry
from aiida_topoml.photonics.band_symmetry.zone import POLARIZATION_TOLERANCE, WilsonLoops, ZoneSampler
from aiida_topoml.photonics.classification.gaps import compute_relative_gaps
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import Geometry
from aiida_topoml.photonics.solvers import ModeSolver, create_mode_solver
from aiida_topoml.symmetry import BandRepresentations, get_band_representations
from aiida_topoml.symmetry.irreps import CharacterTable
from aiida_topoml.symmetry.multiplets import CumulativeIrreps
from aiida_topoml.symmetry.plane_groups import is_integer

_PERMITTIVITY_GRID_SIZE = 64


def _list_labels(table: CharacterTable, counts: IntArray) -> tuple[str, ...]:
    """Repeat each irrep label of `table` by its multiplicity in `counts`."""
    return tuple(np.repeat(table.labels, counts).tolist())


def _list_multiplet_labels(
    table: CharacterTable, cumulative: CumulativeIrreps, lower: IntArray, upper: IntArray
) -> tuple[str, ...]:
    """List the irreps of `table` between the multiplicities `lower` and `upper`, by frequency.

    :param cumulative: Maps n to the irrep multiplicities of the lowest n modes at the k-point of `table`.
    """
    counts = np.clip(list(cumulative.values()), lower, upper)
    return tuple(label for step in np.diff(counts, axis=0) for label in _list_labels(table, step))


def _get_certain_vectors(representations: BandRepresentations, modes: ModeIrreps) -> dict[int, IntArray]:
    """Map n to the symmetry vector of the lowest n bands, for each resolved boundary in `modes`.

    The key 0 maps to a zero vector with the length of the vectors of `representations`.
    """
    vectors = {band: vector for band, vector in modes.boundaries if vector is not None}
    return {0: np.zeros_like(representations.vectors[0])} | vectors


def _iterate_multiplets(
    representations: BandRepresentations, modes: ModeIrreps, band_count: int
) -> Iterator[Multiplet]:
    """Yield the multiplets of the lowest `band_count` bands of `modes`, classified by `representations`."""
    tables, splittings = representations.irreps, modes.splittings
    vectors, ratios = _get_certain_vectors(representations, modes), splittings.values / splittings.errors
    offsets = np.cumsum([len(table.labels) for table in tables.values()])[:-1]
    for start, stop in pairwise(vectors):
        blocks = zip(
            modes.cumulative, np.split(vectors[start], offsets), np.split(vectors[stop], offsets), strict=True
        )
        irreps = {
            point: _list_multiplet_labels(table, *block)
            for (point, table), block in zip(tables.items(), blocks, strict=True)
        }
        uncertain = [band for band, vector in modes.boundaries if vector is None and start < band < stop]
        columns = np.array(uncertain or [band for band in (start, stop) if band]) - 1
        row, column = np.unravel_index(ratios[:, columns].argmin(), (len(tables), len(columns)))
        margin, error = (
            float(array[row, columns[column]]) for array in (splittings.values, splittings.errors)
        )
        multiplet = Multiplet((start + 1, stop), irreps, margin=margin, error=error)
        if uncertain:
            band = columns[column] + 1
            reason = (
                f"bands {band} and {band + 1} are not resolved at {list(tables)[row]}, "
                "and their order decides whether a multiplet ends between them"
            )
            yield replace(multiplet, reason=reason)
        else:
            yield replace(multiplet, irrep_kind=representations.classify(vectors[stop] - vectors[start]))
    if max(vectors) < band_count:
        reason = f"the multiplet has no certain end in the lowest {splittings.values.shape[1]} bands"
        yield Multiplet((max(vectors) + 1, band_count), reason=reason)


def _has_polarization(
    representations: BandRepresentations, indices: tuple[int, ...], loops: WilsonLoops
) -> bool:
    """Test whether the Wannier centres of a sum of EBRs can add up to the polarisation of `loops`.

    :param representations: The elementary band representations (EBRs) of the plane group.
    :param indices: The index in `representations` of each term of the sum.
    """
    total = np.zeros(2)
    for index in indices:
        position = representations.positions[index]
        if position.free_parameter_count:
            return True
        # The first irreps of a symmetry vector are those at Γ.
        dimensions = representations.irreps["Γ"].dimensions
        total += representations.vectors[index, : len(dimensions)] @ dimensions * position.sites.mean(axis=0)
    return bool(is_integer(total - np.array(loops.polarization), POLARIZATION_TOLERANCE))


def determine_kind(
    representations: BandRepresentations, multiplet: Multiplet, decompositions: list[tuple[int, ...]]
) -> dict[str, Any]:
    """Return `kind`, `reason` and `wyckoff_positions` of an isolated multiplet, given its Wilson loops.

    :param representations: The elementary band representations (EBRs) of the plane group.
    :param multiplet: The multiplet, with `irrep_kind` and `wilson_loops` set.
    :param decompositions: The sums of EBRs with the irreps of `multiplet`, each as a tuple of EBR indices.
    """
    loops, is_stable = multiplet.wilson_loops, multiplet.irrep_kind == "stable"
    if loops is None:
        return {"reason": "the Wilson loops are discontinuous, so the bands touch or nearly touch another"}
    if is_stable != bool(loops.chern % representations.group.rotation_order):
        return {"reason": f"the Chern number {loops.chern} of the Wilson loops contradicts the irreps"}
    if loops.chern:
        reason = f"the irreps do not indicate the Chern number {loops.chern}"
        return {"kind": "stable", "reason": None if is_stable else reason}
    if multiplet.irrep_kind == "fragile":
        return {"kind": "fragile"}
    if loops.euler:
        reason = f"the irreps are atomic, but the Wilson loop has the winding number {loops.euler}"
        return {"kind": "fragile", "reason": reason}
    candidates = {
        tuple(sorted({representations.positions[index].label for index in indices}))
        for indices in decompositions
        if _has_polarization(representations, indices, loops)
    }
    if not candidates:
        return {"reason": f"the polarisation {loops.polarization} of the Wilson loops contradicts the irreps"}
    if len(candidates) > 1:
        alternatives = " or ".join("+".join(labels) for labels in sorted(candidates))
        return {"kind": "atomic", "reason": f"the irreps do not fix the Wyckoff positions: {alternatives}"}
    return {"kind": "atomic", "wyckoff_positions": candidates.pop()}


def _check_multiplets(
    sampler: ZoneSampler, multiplets: tuple[Multiplet, ...], vectors: dict[int, IntArray]
) -> Iterator[Multiplet]:
    """Yield each of `multiplets` with its gaps and Wilson loops from `sampler`, and the confirmed kind.

    :param vectors: Maps n to the symmetry vector of the lowest n bands.
    """
    representations = sampler.representations
    touchings: dict[int, str] = {}  # The reason why each band is not separated from the next.
    for multiplet in multiplets:
        start, stop = multiplet.bands[0] - 1, multiplet.bands[1]
        if stop not in vectors:
            yield multiplet
            continue
        names = f"bands {stop} and {stop + 1}"
        if representations.time_reversal and representations.classify(vectors[stop]) == "stable":
            splitting = error = 0.0
            touchings[stop] = f"the irreps enforce Dirac points between {names}"
        else:
            k, splitting, error = sampler.find_separation(stop)
            if splitting <= error:
                touchings[stop] = (
                    f"{names} touch at k = ({k[0]:.3f}, {k[1]:.3f}), within the error {error:.1e}"
                )
        gap = float(compute_relative_gaps(sampler.find_gap_edges(stop)))
        decompositions = representations.find_decompositions(vectors[stop] - vectors[start])
        multiplet = replace(
            multiplet,
            decompositions=tuple(
                tuple(representations.labels[index] for index in row) for row in decompositions
            ),
            gap=min(gap, 0.0) if stop in touchings else gap,
            direct_gap=splitting,
            direct_gap_error=error,
        )
        touching = touchings.get(start) or touchings.get(stop)
        if multiplet.irrep_kind is None:
            yield multiplet
        elif touching is None:
            loops = sampler.compute_wilson_loops(slice(start, stop))
            curvature = sampler.compute_berry_curvature(slice(start, stop)) if loops else None
            multiplet = replace(multiplet, wilson_loops=loops, berry_curvature=curvature)
            yield replace(multiplet, **determine_kind(representations, multiplet, decompositions))
        # A band touching away from the high-symmetry points does not change a stable classification.
        elif multiplet.irrep_kind == "stable":
            yield replace(multiplet, kind="stable")
        else:
            yield replace(multiplet, reason=f"the multiplet is not isolated: {touching}")


def _round_points(points: FloatArray) -> Any:
    """Convert coordinates, shape (count, 2), to tuples with the precision of the detected origin."""
    return tuple(map(tuple, (points.round(4) + 0.0).tolist()))


def analyze_symmetry(
    crystals: Crystals, settings: SymmetrySettings = SymmetrySettings(), *, check_zone: bool = True
) -> BandSymmetry:
    """Find the plane group of one crystal, the irreps of its modes, and the kinds of its multiplets.

    :param crystals: The batch from which `settings.row` selects the crystal.
    :param settings: The polarisation, the number of bands and the material.
    :param check_zone: If False, solve only at the high-symmetry points. Multiplets then have their `irreps`,
        `irrep_kind`, `margin` and `error`, but no `kind`, gaps or Wilson loops.
    """
    crystal, polarization = settings.select(crystals)
    cell = find_standard_cell(crystal.geometry, settings.symmetry_tolerance, settings.time_reversal)
    group, lattice, origin = cell.setting.group, cell.setting.lattice, cell.setting.origin
    representations = get_band_representations(group.name, settings.time_reversal)
    given_solver = create_mode_solver(crystal.geometry, polarization, settings.bands, settings.gyromagnetic)

    def create_solver(geometry: Geometry, band_count: int) -> ModeSolver:
        solver = create_mode_solver(geometry, polarization, band_count, settings.gyromagnetic)
        return replace(solver, unresolved_errors=given_solver.geometry_errors + cell.error)

    modes = compute_mode_irreps(create_solver, cell.geometry, representations, settings.bands)
    multiplets = tuple(_iterate_multiplets(representations, modes, settings.bands))
    last_band = multiplets[-1].bands[1]
    if check_zone:
        vectors = _get_certain_vectors(representations, modes)
        for geometry in (cell.geometry, refine_geometry(cell.geometry)):
            solver = create_solver(geometry, last_band + 1)
            checked = tuple(_check_multiplets(ZoneSampler(solver, representations), multiplets, vectors))
            # A finer discretisation can resolve only a splitting that exceeds the accuracy of the solver.
            if not any(
                solver.accuracy < (entry.direct_gap or 0) <= (entry.direct_gap_error or 0)
                for entry in checked
            ):
                break
        multiplets = checked
    levels = {
        point: tuple(
            Level(
                (start + 1, stop),
                float(row[start:stop].mean()),
                _list_labels(table, counts[stop] - counts[start]),
            )
            for start, stop in pairwise(counts)
            if start < last_band
        )
        for (point, table), counts, row in zip(
            representations.irreps.items(), modes.cumulative, modes.splittings.frequencies, strict=True
        )
    }
    intensities = np.abs(np.moveaxis(modes.fields[..., :last_band], -1, 1)) ** 2
    (x1, y1), (x2, y2) = (lattice.round(12) + 0.0).tolist()
    return BandSymmetry(
        plane_group=group.name,
        structure_group=cell.structure_group,
        origin=_round_points(origin[None])[0],
        lattice=((x1, y1), (x2, y2)),
        primitive_cell_count=round(abs(np.linalg.det(crystal.lattice) / np.linalg.det(lattice))),
        wyckoff_sites={
            position.label: _round_points(position.sites @ lattice + origin)
            for position in group.wyckoff_positions
            if position.free_parameter_count == 0
        },
        k_points={point: (float(k[0]), float(k[1])) for point, k in group.k_points.items()},
        polarization=polarization,
        gyromagnetic=settings.gyromagnetic,
        levels=levels,
        multiplets=multiplets,
        intensities=intensities / intensities.mean(axis=(2, 3), keepdims=True),
        permittivity=cell.geometry.sample_permittivity(_PERMITTIVITY_GRID_SIZE)[0],
    )
