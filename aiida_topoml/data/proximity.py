"""The node type of flake results with pairing."""

from pydantic import Field

from aiida_topoml.boundaries import Proximity
from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.data.boundary_tables import format_flake
from aiida_topoml.data.corners import FlakeAttributes


class ProximityData(RecordData[Proximity]):
    """The Bogoliubov-de Gennes model, the states of its flake, and their classification."""

    kind = "proximity"

    class AttributesModel(FlakeAttributes):
        pairing: str = Field(description="The form factor: s, d, s+- or literal.")
        antisymmetric: bool = Field(description="Whether the pairing obeys Fermi statistics.")
        delta: float = Field(description="The pairing amplitude, in eV.")
        chemical_potential: float = Field(description="The chemical potential, in eV.")
        bulk_gap: float = Field(description="The minimum |E| of the bands with pairing, in eV.")
        majorana_modes: int = Field(description="The number of zero modes that passed every test.")
        conclusive: bool | None = Field(
            None, description="Whether a larger flake has the same zero-mode count; None if untested."
        )
        reason: str = Field(description="The evidence for the zero-mode count, or the failed test.")

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import boundaries_flakes as plots

        return {
            "states": plots.paired_states,
            "bands": plots.plot_bdg_bands,
            "densities": plots.plot_state_densities,
        }

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        pairing = f"{attributes['pairing']} pairing" + " (unphysical)" * (not attributes["antisymmetric"])
        result = f"{attributes['majorana_modes']} Majorana modes"
        if attributes.get("conclusive") is False:
            result = "Majorana modes undetermined at this size"
        return f"{attributes['formula'] or 'model'}: {attributes['shape']}, {pairing}, {result}"

    def format_details(self) -> list[str]:
        return format_flake(self.content)
