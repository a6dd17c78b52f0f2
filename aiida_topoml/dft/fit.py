"""Validation of a Wannier model against DFT bands on the k-grid and at off-grid check points."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml import electronic
from aiida_topoml.dft.plan import Plan
from aiida_topoml.dft.projection import Projection
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.dft.symmetry import get_irreducible_indices, get_symmetry_operations
from aiida_topoml.electronic import LabelSettings, Operator, TightBinding
from aiida_topoml.electronic.sampling import format_k_point
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lattices import build_band_path, build_k_grid

_EMPTY_BAND_COUNT = 2  # The number of empty bands that are compared.
_DUPLICATE_DISTANCE = 0.03  # In grid steps; closer check points are merged.
_GAP_SEARCH_SETTINGS = LabelSettings(max_k_points=20_000)
_DFT_NOISE = 1e-4  # eV


@dataclass(frozen=True, eq=False)
class BandFit:
    """DFT and model bands in eV, from the model's lowest band up. Grid points precede check points."""

    plan: Plan
    reason: str | None  # The rejection reason, or None if the model is accepted.
    occupied: int
    k: NDArray[np.float64]  # (k_count, 2)
    dft: NDArray[np.float64]  # (k_count, occupied + 2)
    model: NDArray[np.float64]  # (k_count, occupied + 2)
    grid_energies: NDArray[np.float64]  # (irreducible_count, band_count), with the higher DFT bands
    path_energies: NDArray[np.float64]  # (path_length, function_count): the model along the band path
    time_reversal_residual: float
    parity_z2: int | None
    has_bravais_path: bool = False  # False if the path of a non-hexagonal cell is Γ X M Γ Y M regardless.

    @property
    def errors(self) -> FloatArray:
        """The largest error of the two highest occupied and two lowest empty bands at each k-point, in eV."""
        return np.asarray(abs(self.model - self.dft)[:, self.occupied - 2 :].max(axis=1))

    @property
    def gaps(self) -> FloatArray:
        """The direct gap of DFT at each k-point, in eV."""
        return np.asarray(self.dft[:, self.occupied] - self.dft[:, self.occupied - 1])

    def summary(self) -> dict[str, Any]:
        """Return the attribute values of `BandFitData`: acceptance, grid, errors and gaps."""
        off_grid_errors = (self.model - self.dft)[len(self.plan.k) :]
        return {
            "formula": self.plan.layer.formula,
            "accepted": self.reason is None,
            "reason": self.reason,
            "grid": self.plan.grid,
            "band_error": self.errors.max(),
            "relative_error": (self.errors / np.maximum(self.gaps, 1e-9)).max(),
            "rms_error": np.sqrt(np.mean(off_grid_errors**2)),
            "direct_gap": self.gaps.min(),
            "indirect_gap": get_indirect_gap(self.dft, self.occupied),
            "time_reversal_residual": self.time_reversal_residual,
            "parity_z2": self.parity_z2,
        }


def get_indirect_gap(energies: FloatArray, occupied: int) -> float:
    """Return the indirect gap above `occupied` bands, for `energies` of shape (k_count, band_count)."""
    return float(energies[:, occupied].min() - energies[:, occupied - 1].max())


def get_metal_reason(energies: FloatArray, occupied: int, settings: DftSettings) -> str | None:
    """Return the reason for classifying the bands as metallic, or None if they can be labelled.

    :param energies: DFT energies in eV, shape (k_count, band_count).
    :param occupied: The number of occupied bands.
    :param settings: If its `semimetal` is set, a negative indirect gap is accepted.
    """
    if (energies[:, occupied] - energies[:, occupied - 1]).min() < _DFT_NOISE:
        return "it is a metal or semimetal: its filled and empty bands touch, within 0.1 meV"
    if (gap := get_indirect_gap(energies, occupied)) < 0 and not settings.semimetal:
        return (
            f"it is a metal: its bands overlap by {-gap:.3g} eV or more; "
            "--semimetal labels the bands below a direct gap"
        )
    return None


def select_check_points(plan: Plan, model: TightBinding, count: int) -> FloatArray:
    """Select the model's band edges, and the `count` grid midpoints with the largest estimated error.

    :param plan: The plan of the DFT runs, with the layer and its k-point grid.
    :param model: The Wannier model to check.
    :param count: The maximum number of midpoints.
    :return: Fractional k-points that are inequivalent to each other and to the grid, shape (k_count, 2).
    """
    gaps, grid = electronic.band_gaps(model, _GAP_SEARCH_SETTINGS), np.array(plan.grid)
    group, occupied = get_symmetry_operations(plan.layer), model.occupied
    midpoints = build_k_grid(*2 * grid)
    midpoints = midpoints[(np.rint(2 * grid * midpoints) % 2).any(axis=1)]
    midpoints = midpoints[get_irreducible_indices(midpoints, group)]
    # The effect of the longest hoppings on the bands estimates that of the hoppings beyond the supercell.
    hoppings, bands = model.hoppings, slice(occupied - 2, occupied + _EMPTY_BAND_COUNT)
    bonds = hoppings.translations[:, None, None] + model.centres - model.centres[:, None]
    hopping_range = np.linalg.norm(model.cell * grid[:, None], axis=1).min() / 2
    is_short = np.linalg.norm(bonds @ model.cell, axis=-1) < 0.8 * hopping_range
    truncated = Operator(hoppings.translations, hoppings.matrices * is_short)
    energies = hoppings.compute_eigenvalues(midpoints)
    shifts = abs(truncated.compute_eigenvalues(midpoints) - energies)[:, bands].max(axis=1)
    relative_errors = shifts / (energies[:, occupied] - energies[:, occupied - 1] + 1e-9)

    band_edges = np.array([gaps.direct_k, gaps.valence_k, gaps.conduction_k])
    k = np.concatenate([plan.k, midpoints[np.argsort(-relative_errors)[:count]], band_edges])
    indices = get_irreducible_indices(k, group, _DUPLICATE_DISTANCE / grid.max())
    k = k[[index for index in indices if index >= len(plan.k)]]
    return np.asarray(k - np.rint(k))


def compare_bands(
    plan: Plan,
    projection: Projection,
    model: TightBinding,
    k: FloatArray,
    energies: FloatArray,
    tolerance: float,
) -> BandFit:
    """Compare a model with DFT on the grid and at the check points, and accept or reject it.

    :param plan: The plan of the DFT runs, with the layer and its k-point grid.
    :param projection: The result of `compute_projection`, with the DFT energies on the grid.
    :param model: The Wannier model, which must have a time-reversal matrix.
    :param k: The check points, shape (k_count, 2).
    :param energies: The DFT energies there in eV, shape (k_count, band_count).
    :param tolerance: The largest acceptable error, as a fraction of the direct gap at the same k-point.
    """
    assert model.time_reversal is not None
    bands, k = slice(projection.first_band, plan.electrons + _EMPTY_BAND_COUNT), np.concatenate([plan.k, k])
    fit = BandFit(
        plan=plan,
        reason=None,
        occupied=model.occupied,
        k=k,
        dft=np.concatenate([projection.dft_energies[:, bands], energies[:, bands]]),
        model=model.hoppings.compute_eigenvalues(k)[:, : model.occupied + _EMPTY_BAND_COUNT],
        grid_energies=projection.dft_energies[:, projection.first_band :],
        path_energies=model.hoppings.compute_eigenvalues(build_band_path(model.cell).k),
        time_reversal_residual=2
        * model.hoppings.symmetrise_time_reversal(-1, model.time_reversal).compute_norm(),
        parity_z2=projection.parity_z2,
        has_bravais_path=True,
    )
    return replace(fit, reason=_get_rejection_reason(fit, model, tolerance))


def _get_rejection_reason(fit: BandFit, model: TightBinding, tolerance: float) -> str | None:
    index = (fit.errors / np.maximum(fit.gaps, 1e-9)).argmax()
    if fit.errors[index] > tolerance * fit.gaps[index]:
        return (
            f"the model misses the DFT bands by {1e3 * fit.errors[index]:.3g} meV at "
            f"{format_k_point(fit.k[index])}, more than {tolerance:.3g} of the gap of "
            f"{1e3 * fit.gaps[index]:.4g} meV there"
        )
    z2 = electronic.z2(model)  # The value is None if symmetrisation could close the gap.
    if z2.value is None:
        return z2.reason
    if fit.parity_z2 not in (None, z2.value):
        return f"the model has Z2 = {z2.value}, but the inversion parities of DFT give {fit.parity_z2}"
    return None
