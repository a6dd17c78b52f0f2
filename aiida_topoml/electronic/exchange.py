"""Tests that distinguish magnetic exchange from the numerical noise of a Wannier model.

Noise is large in bands outside the frozen window and small at the gap, so the norm of H − T·H·T⁻¹ over all
bands does not distinguish the two. Both tests examine only the bands next to the gap.
"""

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.settings import BALANCED, LabelSettings
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid

_EDGE_WINDOW = 0.3  # eV from a band edge
_MAX_POINT_COUNT = 20
# Wannier functions that are not exact Kramers partners couple two bands in proportion to their separation.
_GAUGE_ERROR = 0.02


def get_exchange_tolerance(model: TightBinding, settings: LabelSettings) -> float:
    """Return `max_exchange_splitting` in eV, scaled down if the whole spectrum spans under 2 eV.

    The minimum scale factor reduces the default to 0.1 meV, which covers the rounding error of a _hr.dat.

    :param model: The model whose spectral width sets the scale factor.
    :param settings: The source of `max_exchange_splitting`.
    """
    width = np.ptp(model.hoppings.compute_eigenvalues(build_k_grid(2, 2)))
    return settings.max_exchange_splitting * float(np.clip(width / 2, 0.005, 1))


def compute_kramers_splitting(model: TightBinding) -> float:
    """Compute the largest splitting of the Kramers pairs next to the gap, which is independent of the gauge.

    :param model: A model with an even number of orbitals.
    :return: The maximum over the four time-reversal-invariant momenta, in eV.
    """
    energies = model.hoppings.compute_eigenvalues(build_k_grid(2, 2))
    splittings = energies[:, 1::2] - energies[:, ::2]
    return float(splittings[:, (model.occupied - 1) // 2 : model.occupied // 2 + 1].max())


def select_band_edge_points(k_points: FloatArray, band_edges: FloatArray) -> FloatArray:
    """Select a few k-points near the valence maximum, the conduction minimum and the smallest direct gap.

    :param k_points: Fractional coordinates, shape (k_count, 2).
    :param band_edges: The highest occupied and the lowest empty energy in eV, shape (k_count, 2).
    """
    objectives = band_edges @ np.array([[-1, 0, -1], [0, 1, 1]])
    nearby = np.flatnonzero((objectives < objectives.min(axis=0) + _EDGE_WINDOW).any(axis=1))
    return k_points[np.union1d(objectives.argmin(axis=0), nearby[:: 1 + len(nearby) // _MAX_POINT_COUNT])]


def find_band_edge_residual(
    model: TightBinding,
    unitary: ComplexArray,
    k_points: FloatArray | None = None,
    tolerance: float = BALANCED.max_exchange_splitting,
) -> float | None:
    """Compute the norm of H − T·H·T⁻¹ in the bands next to the gap, if it exceeds `tolerance`.

    This also detects an antiferromagnet in which inversion times time reversal keeps the bands degenerate.

    :param model: A model whose centres lie in one cell.
    :param unitary: U of T = U·K.
    :param k_points: From `select_band_edge_points`. By default they are selected from a 6×6 grid.
    :param tolerance: Largest norm that counts as noise, in eV, to which 2% of the direct gap is added.
    :return: The largest spectral norm above the tolerance, in eV, or None.
    """
    symmetric, edge_bands = model.hoppings.symmetrise_time_reversal(1, unitary), model.edge_bands
    if k_points is None:
        grid = build_k_grid(6, 6)
        k_points = select_band_edge_points(grid, symmetric.compute_eigenvalues(grid)[:, edge_bands])
    residuals = []
    for k in k_points:
        matrix = symmetric.evaluate(k)
        energies, vectors = np.linalg.eigh(matrix)
        valence, conduction = energies[edge_bands]
        states = vectors[:, (energies > valence - _EDGE_WINDOW) & (energies < conduction + _EDGE_WINDOW)]
        odd_part = conjugate_transpose(states) @ (model.hoppings.evaluate(k) - matrix) @ states
        residual = 2 * float(abs(np.linalg.eigvalsh(odd_part)).max())
        if residual > tolerance + _GAUGE_ERROR * (conduction - valence):
            residuals.append(residual)
    return max(residuals, default=None)
