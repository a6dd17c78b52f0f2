"""The node for the topological invariants of one photonic crystal."""

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.photonics import Topology


class PhotonicTopologyData(RecordData[Topology]):
    """The Wilson loops, Dirac points and invariants of the bands below one gap."""

    kind = "photonic_topology"

    class AttributesModel(RecordData.AttributesModel):
        polarization: str = Field(description="The polarisation: tm or te.")
        band: int = Field(description="The highest band below the gap, counted from 1.")
        gyromagnetic: dict[str, float] | None = Field(None, description="The permeability, as mu and kappa.")
        status: str = Field(description="The status of the gap: gapped, dirac or undetermined.")
        reason: str | None = Field(None, description="The reason why an invariant is null.")
        gap: float = Field(
            description="The complete gap over its mid-gap frequency; negative for an overlap."
        )
        direct_gap: float = Field(description="The minimum relative splitting from the next band at one k.")
        dirac_points: list[dict] = Field(description="The k, frequency and berry_phase of each Dirac point.")
        chern: int | None = Field(None, description="The Chern number of the bands below the gap.")
        band_cherns: list[int | None] = Field(description="The Chern number of each band.")
        bulk_polarization: list[float] | None = Field(
            None, description="The polarisation in R1 and R2, modulo 1."
        )
        corner_charge: float | None = Field(None, description="The corner charge, modulo 1.")
        rotation_order: int | None = Field(
            None,
            description="The order of the rotation about the origin for the corner charge; 2 if absent.",
        )

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting.photonic_topology import plot_wilson_loops

        return {"wilson": plot_wilson_loops}

    def get_description(self) -> str:
        get = self.base.attributes.get
        if get("status") != "gapped":
            result = get("reason")
        elif get("bulk_polarization") is None:
            result = f"Chern number {get('chern')}"
        else:
            result = "polarisation ({:.3g}, {:.3g})".format(*get("bulk_polarization"))
        if get("corner_charge", None) is not None:
            result += f", C{get('rotation_order', 2)} corner charge {get('corner_charge'):.3g}"
        return f"{get('polarization').upper()} topology up to band {get('band')}: {result}"
