"""Band edges and gaps, refined between the sampled k-points."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.sampling import get_initial_grid, sample_zone
from aiida_topoml.electronic.settings import BALANCED, LabelSettings
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.topology.berry_flux import BerryFlux


@dataclass(frozen=True)
class Gaps:
    """The gap above the occupied bands, in eV, with the fractional k of each extremum."""

    direct: float
    valence_maximum: float
    conduction_minimum: float
    direct_k: tuple[float, float]
    valence_k: tuple[float, float]
    conduction_k: tuple[float, float]

    @property
    def indirect(self) -> float:
        """The conduction minimum minus the valence maximum; negative if the bands overlap."""
        return self.conduction_minimum - self.valence_maximum


def refine_gaps(model: TightBinding, sampling: BerryFlux) -> Gaps:
    """Minimise the direct gap and locate the band edges between the sampled k-points.

    :param sampling: The result of `sample_zone` for `model`. Under time reversal, half a zone suffices.
    """
    bands = model.edge_bands
    # The sampling is refined at small direct gaps, but the band edges may be at other k-points.
    first_count, second_count = get_initial_grid(model)
    grid = build_k_grid(3 * first_count, 3 * second_count, offset=0.37)
    start_count = min(8, first_count * second_count // 8)
    k_points = np.concatenate([sampling.k_points, grid])
    edges = np.concatenate([sampling.eigenvalues, model.hoppings.compute_eigenvalues(grid)[:, bands]])

    def find_minimum(weights: FloatArray) -> FloatArray:
        def compute_objective(k: FloatArray) -> float:
            return float(np.linalg.eigvalsh(model.hoppings.evaluate(k))[bands] @ weights)

        _, minima = find_local_minima(
            compute_objective, k_points, edges @ weights, starts=start_count, tolerance=1e-7
        )
        return minima[0]

    extrema = np.array([find_minimum(weights) for weights in np.array([[-1.0, 1], [-1, 0], [0, 1]])])
    valence, conduction = model.hoppings.compute_eigenvalues(extrema)[:, bands].T
    best = (conduction - valence).argmin(), valence.argmax(), conduction.argmin()
    direct_k, valence_k, conduction_k = ((float(extrema[i, 0]), float(extrema[i, 1])) for i in best)
    direct = float((conduction - valence).min())
    return Gaps(direct, float(valence.max()), float(conduction.min()), direct_k, valence_k, conduction_k)


def band_gaps(model: TightBinding, settings: LabelSettings = BALANCED) -> Gaps:
    """Compute the direct and the indirect gap of a model, without symmetrising it.

    :param model: The model, with energies in eV.
    :param settings: Only `refinement`, `minimum_gap` and `max_k_points` are used.
    """
    model = model.fold_centres()
    return refine_gaps(model, sample_zone(model, settings, half_zone=False))
