"""Determining the number of occupied bands from the arguments, a Fermi level or the files."""

import math
from numbers import Real

import numpy as np

from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.numerics.lattices import build_k_grid

_MAX_EXCESS_FILLING = 0.03  # bands
_FERMI_TOLERANCE = 0.025  # eV; allowed shift of the Fermi level by smearing and interpolation errors.
_MIN_GAP = 1e-3  # eV
_MAX_LISTED_GAPS = 6


def determine_occupation(
    hoppings: Operator, metadata: ModelMetadata, occupied: int | None, fermi_energy: float | None
) -> tuple[int, tuple[str, ...]]:
    """Determine the number of occupied bands. Either argument overrides both values of `metadata`.

    :param hoppings: The two-dimensional hoppings in eV.
    :param occupied: The number of occupied bands that the caller gave, or None.
    :param fermi_energy: The Fermi energy in eV that the caller gave, or None.
    :return: The number of occupied bands, and notes on its origin.
    :raises InputError: If the number is missing or contradictory, or if the model is doped.
    """
    if fermi_energy is None and occupied is not None:
        is_overridden = metadata.occupied not in (None, occupied)
        return occupied, (f"NumOccupied = {metadata.occupied} of wt.in was overridden.",) * is_overridden
    if fermi_energy is None:
        occupied, fermi_energy, origin = metadata.occupied, metadata.fermi_energy, "in the files"
    else:
        require(
            isinstance(fermi_energy, Real) and math.isfinite(fermi_energy),
            f"the Fermi energy is {fermi_energy!r}: give a finite number of eV",
        )
        origin = "given"
    grid_size = 24 if hoppings.orbitals <= 60 else 12
    k_points = build_k_grid(grid_size, grid_size)
    energies = hoppings.compute_eigenvalues(k_points)
    insulating_counts = 1 + np.flatnonzero(_compute_indirect_gaps(energies) > _MIN_GAP)

    def build_error(problem: str) -> InputError:
        return InputError(
            f"{problem}: give the number of occupied bands with --occupied; {_format_gaps(energies)}"
        )

    if fermi_energy is None:
        if occupied is None:
            raise build_error("the source does not specify the occupation")
        if occupied not in insulating_counts:
            raise build_error(f"NumOccupied = {occupied} in wt.in marks no gap")
        return occupied, (f"{occupied} occupied bands were taken from NumOccupied in wt.in.",)

    filling = float((energies < fermi_energy).sum(axis=1).mean())
    band_count, level = round(filling), f"the Fermi level {origin} ({fermi_energy:g} eV)"
    if not 0 < band_count < hoppings.orbitals:
        raise build_error(f"{level} lies in no gap, with {filling:.2f} bands below it")
    # The Fermi level lies between the band edges in both an insulator and a compensated semimetal.
    edges = [_find_band_edge(hoppings, k_points, energies, band_count - (sign < 0), sign) for sign in (-1, 1)]
    depth = max(min(edges) - fermi_energy, fermi_energy - max(edges))
    if depth > _FERMI_TOLERANCE or abs(filling - band_count) > _MAX_EXCESS_FILLING:
        position = f"{depth:.2g} eV inside a band" if depth > 0 else "inside a band"
        raise build_error(
            f"{level} lies in no gap but {position}, as in a metal with {filling:.2f} filled bands"
        )
    notes = (f"{band_count} occupied bands follow from {level}.",)
    if occupied in (None, band_count):
        return band_count, notes
    # WannierTools uses NumOccupied only for some quantities, so its value is often stale.
    # E_FERMI may also be stale, especially if it has the default value 0.
    if (
        origin == "given"
        or occupied in insulating_counts
        or band_count not in insulating_counts
        or not fermi_energy
    ):
        raise build_error(
            f"{level} has {band_count} bands below it, but the occupation {origin} is {occupied}"
        )
    return band_count, (*notes, f"NumOccupied = {occupied} of wt.in was not used, since it marks no gap.")


def _find_band_edge(
    hoppings: Operator, k_points: FloatArray, energies: FloatArray, band: int, sign: int
) -> float:
    """Refine the minimum (`sign` 1) or the maximum (`sign` −1) in eV of the zero-based `band`.

    `energies`, of shape (k_count, band_count), holds the eigenvalues of `hoppings` on the grid `k_points`.
    """
    minima, _ = find_local_minima(
        lambda k_point: sign * np.linalg.eigvalsh(hoppings.evaluate(k_point))[band],
        k_points,
        sign * energies[:, band],
        starts=4,
        tolerance=3e-3,
        k_tolerance=0.01,
    )
    return float(sign * minima[0])


def _compute_indirect_gaps(energies: FloatArray) -> FloatArray:
    return np.asarray(energies.min(axis=0)[1:] - energies.max(axis=0)[:-1])


def _format_gaps(energies: FloatArray) -> str:
    """List the widest indirect gaps on the grid, followed by direct gaps if there are too few."""
    indirect, direct = _compute_indirect_gaps(energies), np.diff(energies, axis=1).min(axis=0)
    entries = []
    for band in np.sort(np.lexsort((-direct, -indirect.clip(min=0)))[:_MAX_LISTED_GAPS]):
        if indirect[band] > _MIN_GAP:
            entries.append(f"{band + 1} ({indirect[band]:.3f} eV from {energies[:, band].max():.2f} eV)")
        elif direct[band] > 10 * _MIN_GAP:
            entries.append(f"{band + 1} ({direct[band]:.3f} eV, direct only)")
    return f"a coarse grid shows gaps above band {', '.join(entries)}" if entries else "no gap was found"
