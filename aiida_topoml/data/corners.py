"""The node type of flake results in the normal state."""

from pydantic import Field

from aiida_topoml.boundaries import Corners
from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.data.boundary_tables import format_flake


class FlakeAttributes(RecordData.AttributesModel):
    formula: str = Field(description="The chemical formula, or the name of a built-in model.")
    shape: str = Field(description="The outline of the flake.")
    orbitals: int = Field(description="The dimension of the flake's Hamiltonian.")
    corner_modes: int = Field(description="The number of computed states that are localised at one corner.")
    band_error: float = Field(description="The shift of the bulk bands by the hopping truncation, in eV.")


class CornersData(RecordData[Corners]):
    """The states of a flake nearest to an energy, with their densities."""

    kind = "corners"

    class AttributesModel(FlakeAttributes):
        energy: float = Field(description="The energy around which the states were computed, in eV.")

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import boundaries_flakes as plots

        return {"states": plots.plot_corner_states, "densities": plots.plot_state_densities}

    def get_description(self) -> str:
        text = "{shape}, {corner_modes} corner modes near {energy:.4g} eV".format(**self.base.attributes.all)
        return f"{self.base.attributes.get('formula') or 'model'}: {text}"

    def format_details(self) -> list[str]:
        return format_flake(self.content)
