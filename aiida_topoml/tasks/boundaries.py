"""Tasks that compute the ribbon and flake states of a tight-binding model."""

from aiida_topoml import boundaries
from aiida_topoml.electronic import TightBinding
from aiida_topoml.tasks.base import task


@task(version=2, output="edges", remote=True)
def compute_edges(model: TightBinding, settings: boundaries.EdgeSettings) -> boundaries.Edges:
    """Compute the ribbon bands and the surface spectral function of `model` for the edge in `settings`."""
    return boundaries.edge_states(model, settings)


@task(version=2, output="corners", remote=True)
def compute_corners(model: TightBinding, settings: boundaries.CornerSettings) -> boundaries.Corners:
    """Compute the states of the flake of `model` that `settings` defines, and assign them to its corners."""
    return boundaries.corner_states(model, settings)


@task(version=2, output="proximity", remote=True)
def compute_proximity(model: TightBinding, settings: boundaries.ProximitySettings) -> boundaries.Proximity:
    """Compute the Bogoliubov-de Gennes states of a flake of `model`, and test them for Majorana modes.

    `settings` defines the flake and the pairing.
    """
    return boundaries.proximity_effect(model, settings)
