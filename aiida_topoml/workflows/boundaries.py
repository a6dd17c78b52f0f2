"""WorkChains for the edge, corner and Majorana states of a tight-binding model."""

from typing import Any

from aiida_topoml.boundaries import CornerSettings, EdgeSettings, ProximitySettings
from aiida_topoml.boundaries.corners import plan_corners
from aiida_topoml.boundaries.edges import check_ribbon_size
from aiida_topoml.boundaries.proximity import plan_proximity
from aiida_topoml.data.corners import CornersData
from aiida_topoml.data.edges import EdgesData
from aiida_topoml.data.proximity import ProximityData
from aiida_topoml.electronic import TightBinding
from aiida_topoml.tasks.boundaries import compute_corners, compute_edges, compute_proximity
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.source import SOURCE_SETTINGS_TYPES, ModelWorkChain


class EdgesWorkChain(ModelWorkChain):
    """Compute the ribbon bands and the spectral function of both edges."""

    settings_types = (*SOURCE_SETTINGS_TYPES, EdgeSettings)
    task = compute_edges
    progress_message = "computing the edge states"
    protocol_file = "boundaries"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output(
            "edges", valid_type=EdgesData, help="The ribbon bands, the channels and the spectral function."
        )

    @classmethod
    def validate_model(cls, model: TightBinding, settings: dict[str, Any]) -> None:
        check_ribbon_size(model, settings["edges"])


class CornersWorkChain(ModelWorkChain):
    """Compute the states of a flake nearest to an energy. A flake that exceeds the memory is rejected."""

    settings_types = (*SOURCE_SETTINGS_TYPES, CornerSettings)
    task = compute_corners
    progress_message = "computing the states of the flake"
    protocol_file = "boundaries"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output("corners", valid_type=CornersData, help="The energies and densities of the states.")

    @classmethod
    def validate_model(cls, model: TightBinding, settings: dict[str, Any]) -> None:
        plan_corners(model, settings["corners"])


class ProximityWorkChain(ModelWorkChain):
    """Compute the Bogoliubov-de Gennes states of a flake, and test them for Majorana modes."""

    settings_types = (*SOURCE_SETTINGS_TYPES, ProximitySettings)
    task = compute_proximity
    progress_message = "solving the Bogoliubov-de Gennes model"
    protocol_file = "boundaries"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output("proximity", valid_type=ProximityData, help="The states and their classification.")

    @classmethod
    def validate_model(cls, model: TightBinding, settings: dict[str, Any]) -> None:
        plan_proximity(model, settings["proximity"])
