"""The tasks that design photonic crystals, and compute their topology and interface modes."""

from aiida_topoml import learning, photonics
from aiida_topoml.photonics import Crystals
from aiida_topoml.tasks.base import Outputs, task


@task(version=2, output="topology", remote=True)
def compute_topology(crystals: Crystals, settings: photonics.TopologySettings) -> photonics.Topology:
    """Compute the invariants of the bands below the gap of `crystals` that `settings` selects."""
    return photonics.topology(crystals, settings)


@task(version=2, output="interface", remote=True)
def compute_interface(crystals: Crystals, settings: photonics.InterfaceSettings) -> photonics.Interface:
    """Compute the modes at an interface of the row of `crystals` that `settings` selects."""
    return photonics.interface(crystals, settings)


@task(version=1, remote=True)
def design_crystals(
    settings: photonics.DesignSettings, model: learning.Kan | learning.Formulas | None = None
) -> Outputs:
    """Design two-tone crystals, and return the verified `designs` and a `report` of the yields.

    `settings` defines the target, and the optional `model` (a KAN or formulas) supplies initial crystals.
    """
    designs = photonics.design(model, settings)
    return {"designs": designs.crystals, "report": designs.summary()}
