"""Truncation of long-range hoppings within a tolerance on the bulk bands."""

from dataclasses import dataclass, replace

import numpy as np

from aiida_topoml.electronic import Operator, TightBinding
from aiida_topoml.numerics.lattices import build_k_grid

_ENERGY_MARGIN = 1.0  # eV: the error is measured on the bands within this distance of the window
_SHELL_FACTOR = 0.99  # bonds whose lengths differ by under 1% are treated as symmetry-equivalent
_MAX_GAP_FRACTION = 0.1


@dataclass(frozen=True)
class Truncation:
    """The hopping cutoff and the resulting error of the bands."""

    cutoff: float | None  # Å: bonds of at least this length were dropped; None if all were kept
    band_error: float  # eV: the largest shift of a bulk band within 1 eV of the energies of interest

    def __str__(self) -> str:
        if self.cutoff is None:
            return "all kept"
        return f"truncated at {self.cutoff:.3g} Å, with a band error of {self.band_error:.2g} eV"


def truncate_hoppings(
    model: TightBinding,
    tolerance: float,
    direct_gap: float,
    window: tuple[float, float],
    axes: tuple[int, ...] = (0, 1),
) -> tuple[TightBinding, Truncation]:
    """Remove hoppings beyond a bond-length cutoff, which preserves time reversal and the point group.

    :param model: The model.
    :param tolerance: Maximum shift of the bands near `window`, in eV.
    :param direct_gap: Direct gap in eV. The shift is limited to a tenth of it, to prevent an inversion.
    :param window: Energy range of interest, in eV.
    :param axes: Indices of the lattice vectors along which to reduce the hopping range.
    :return: The truncated model, and the cutoff with its error.
    """
    hoppings, result = model.hoppings, (model, Truncation(None, 0.0))
    tolerance, hopping_range = min(tolerance, _MAX_GAP_FRACTION * direct_gap), hoppings.max_translation
    bonds = hoppings.translations[:, None, None] + model.centres - model.centres[:, None]
    lengths = np.linalg.norm(bonds @ model.cell, axis=-1)
    min_lengths = np.where(hoppings.matrices != 0, lengths, np.inf).min(axis=(1, 2))
    cutoffs = {
        _SHELL_FACTOR * float(min_lengths[abs(hoppings.translations[:, axis]) >= cell_count].min())
        for axis in axes
        for cell_count in range(2, hopping_range[axis] + 1)
    }
    if not cutoffs or tolerance <= 0:
        return result
    k_points = build_k_grid(*np.clip(6 * hopping_range, 12, 36) // 6 * 6)  # includes Γ, M and K
    energies = hoppings.compute_eigenvalues(k_points)
    distances = np.maximum(window[0] - energies, energies - window[1]).clip(0)
    is_relevant = distances <= distances.min() + _ENERGY_MARGIN
    for cutoff in sorted(cutoffs, reverse=True):
        truncated = Operator.from_terms(hoppings.translations, hoppings.matrices * (lengths < cutoff))
        error = float(abs(truncated.compute_eigenvalues(k_points) - energies)[is_relevant].max())
        if error > tolerance:
            break
        result = replace(model, hoppings=truncated), Truncation(cutoff, error)
    return result
