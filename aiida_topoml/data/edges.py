"""The node type of ribbon and edge results."""

from pydantic import Field

from aiida_topoml.boundaries import Edges
from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.data.boundary_tables import format_edges


class EdgesData(RecordData[Edges]):
    """Ribbon bands with edge weight and spin, and the spectral function of both edges."""

    kind = "edges"

    class AttributesModel(RecordData.AttributesModel):
        formula: str = Field(description="The chemical formula, or the name of a built-in model.")
        direction: list[int] = Field(description="The lattice vector along the edge.")
        termination: float = Field(description="The position of the first edge, in rows of cells.")
        width: int = Field(description="The number of rows of cells in the ribbon.")
        gap: float = Field(description="The ribbon's gap in eV, or 0 if its bands span the bulk gap.")
        gap_converged: bool = Field(description="Whether the ribbon's gap is independent of its width.")
        helical: bool | None = Field(
            description="Whether the bulk is an insulator with Z2 = 1. It is None if Z2 is undetermined."
        )

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import boundaries_edges as plots

        return {"bands": plots.plot_ribbon_bands, "spectral": plots.plot_spectral_function}

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        gap = "ribbon gap {gap:.4g} eV".format(**attributes) + ", not converged" * (
            not attributes["gap_converged"]
        )
        result = "helical" if attributes["helical"] else gap if attributes["gap"] else "gapless"
        return "{}: edge along ({}, {}), {}".format(
            attributes["formula"] or "model", *attributes["direction"], result
        )

    def format_details(self) -> list[str]:
        return format_edges(self.content)
