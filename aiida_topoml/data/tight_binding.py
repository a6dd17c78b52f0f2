"""The node for a tight-binding model."""

from typing import Any

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.electronic import LabelSettings, TightBinding
from aiida_topoml.electronic.time_reversal import prepare_insulator

_MAX_K_POINTS = 1000  # The refinement of a metal would otherwise block a daemon worker.


class TightBindingData(RecordData[TightBinding]):
    """The hoppings and orbital centres of a layer, and its spin matrices if they are known."""

    kind = "tight_binding"

    class AttributesModel(RecordData.AttributesModel):
        formula: str = Field(description="The chemical formula, or the name of a built-in model.")
        orbitals: int = Field(description="The number of orbitals, spin included.")
        occupied: int = Field(description="The number of filled bands.")
        spin_source: str = Field(description="The origin of the spin matrices.")
        direct_gap: float = Field(description="The smallest direct gap before any symmetrisation, in eV.")
        indirect_gap: float = Field(description="The indirect gap, in eV; negative for an overlap.")
        time_reversal_residual: float | None = Field(description="The largest norm of H − T·H·T⁻¹, in eV.")
        band_error: float | None = Field(
            None, description="The largest deviation from DFT of the bands next to the gap, in eV."
        )

    @staticmethod
    def build_attributes(content: TightBinding) -> dict[str, Any]:
        unsymmetrised = prepare_insulator(content, LabelSettings(magnetic=True, max_k_points=_MAX_K_POINTS))
        names = ("formula", "orbitals", "occupied", "spin_source", "band_error")
        return {name: getattr(content, name) for name in names} | {
            "direct_gap": unsymmetrised.gaps.direct,
            "indirect_gap": unsymmetrised.gaps.indirect,
            "time_reversal_residual": unsymmetrised.time_reversal.residual,
        }

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import electronic as plots

        return {"bands": plots.bands}

    def get_description(self) -> str:
        text = "{orbitals} orbitals, {occupied} occupied, spin: {spin_source}".format(
            **self.base.attributes.all
        )
        return f"{self.base.attributes.get('formula') or 'model'}: {text}"
