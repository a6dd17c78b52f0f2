"""The node for the modes at an interface of one photonic crystal."""

from pydantic import Field

from aiida_topoml.data.base import Export, Figures, RecordData
from aiida_topoml.photonics import Interface
from aiida_topoml.photonics.inputs import tables


class InterfaceData(RecordData[Interface]):
    """The projected bulk bands, and the interface modes in one gap."""

    kind = "interface"

    class AttributesModel(RecordData.AttributesModel):
        polarization: str = Field(description="The polarisation: tm or te.")
        band: int = Field(description="The highest band below the gap, counted from 1.")
        gyromagnetic: dict[str, float] | None = Field(None, description="The permeability, as mu and kappa.")
        along: int = Field(description="The lattice vector along the interface: 1 or 2.")
        cladding: str = Field(description="The cladding: shifted or metal.")
        shift: list[int] | None = Field(
            None, description="The shift of the cladding, in halves of R1 and R2."
        )
        gap: float = Field(description="The complete bulk gap on the pixel grid, over its mid-gap frequency.")
        error: float = Field(description="The relative error of the bulk frequencies on the pixel grid.")
        mode_count: int = Field(description="The number of bound modes, summed over the sampled k.")
        one_way_modes: int | None = Field(
            None, description="The number of forward minus backward modes at mid-gap."
        )
        reason: str | None = Field(
            None, description="The reason for missing modes, or for a null one_way_modes."
        )

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting.photonic_topology import plot_interface_modes

        return {"modes": plot_interface_modes}

    def get_description(self) -> str:
        get = self.base.attributes.get
        cladding = "a metal wall" if get("cladding") == "metal" else "the shifted crystal"
        result = f"{get('mode_count')} bound modes over all k" if get("mode_count") else "no bound mode"
        if get("one_way_modes"):
            result += f", net one-way {get('one_way_modes')}"
        if get("reason"):
            result += f"; undetermined, because {get('reason')}"
        return (
            f"{get('polarization').upper()} interface along R{get('along')} with {cladding}, "
            f"above band {get('band')}: {result}"
        )

    def _prepare_csv(self, main_file_name: str = "") -> Export:
        """Export one row for each bound mode."""
        return tables.format_csv(self.content.get_mode_columns()).encode(), {}
