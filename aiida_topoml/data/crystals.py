"""The node for a batch of photonic crystals."""

from typing import Any

import numpy as np
from pydantic import Field

from aiida_topoml.data.base import Export, Figures, RecordData, encode_npz
from aiida_topoml.data.crystal_tables import format_crystals
from aiida_topoml.photonics import Crystals
from aiida_topoml.photonics.inputs import tables


class CrystalsData(RecordData[Crystals]):
    """Crystals, with the solver's labels if they have been labelled: a table, a data set or designs."""

    kind = "crystals"
    default_format = "csv"

    class AttributesModel(RecordData.AttributesModel):
        count: int = Field(description="The number of crystals.")
        lattice: list[list[float]] = Field(description="The lattice vectors as rows, in units of a.")
        columns: list[str] = Field(description="The column names of the Fourier components.")
        two_tone: list[float] | None = Field(None, description="The two permittivities, or None if smooth.")
        polarization: str | None = Field(None, description="The polarisation, or None without labels.")
        band: int | None = Field(None, description="The labelled band, counted from 1.")
        solver: str | None = Field(None, description="The solver that computed the labels.")
        class_counts: dict[str, int] | None = Field(None, description="The number of crystals in each class.")
        undetermined: int | None = Field(None, description="The number of labelled crystals without a class.")
        best_gap: float | None = Field(None, description="The largest complete gap, relative to mid-gap.")
        best_window: float | None = Field(
            None, description="For designs, the largest relative gap over Γ, B, Y and A only."
        )
        feature_size: float | None = Field(
            None, description="For designs, the minimum feature size, in units of a."
        )

    @staticmethod
    def build_attributes(content: Crystals) -> dict[str, Any]:
        tones, labels, gaps = content.two_tone, content.labels, content.gaps
        attributes = {
            "count": len(content),
            "lattice": content.lattice,
            "columns": content.columns,
            "two_tone": tones and (tones.low, tones.high),
            "best_gap": gaps.max() if gaps is not None and len(gaps) else None,
        }
        if content.checks and len(content):
            attributes |= {
                "best_window": content.checks.windows.max(),
                "feature_size": content.checks.widths.min(),
            }
        if labels is None:
            return attributes
        counts = np.bincount(labels.classes, minlength=1)
        return attributes | {
            "polarization": labels.polarization,
            "band": labels.band,
            "solver": labels.solver,
            "class_counts": {str(index): count for index, count in enumerate(counts) if index and count},
            "undetermined": counts[0],
        }

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import photonics as plots

        return {"gallery": plots.plot_gallery, "bands": plots.plot_crystal_bands}

    def get_description(self) -> str:
        get_attribute = self.base.attributes.get
        tones = get_attribute("two_tone")
        text = f"{get_attribute('count'):,} " + (
            "two-tone crystals (ε = {:g}, {:g})".format(*tones) if tones else "smooth crystals"
        )
        if get_attribute("count") == 1:
            text = text.replace("crystals", "crystal")
        if get_attribute("band", None):
            text += f", {get_attribute('polarization').upper()} band {get_attribute('band')} labelled"
        if get_attribute("undetermined", None):
            text += f" ({get_attribute('undetermined')} undetermined)"
        if (get_attribute("best_gap") or 0) > 0:
            text += f", best gap {get_attribute('best_gap'):.1%}"
        elif (get_attribute("best_window", None) or 0) > 0:
            text += f", best window {get_attribute('best_window'):.1%}"
        return text

    def _prepare_csv(self, main_file_name: str = "") -> Export:
        """Export a crystal table that the commands accept as input."""
        return tables.format_csv(tables.to_columns(self.content)).encode(), {}

    def _prepare_npz(self, main_file_name: str = "") -> Export:
        """Export the table with one array per column, or the distance field of shapes and images."""
        if not self.base.attributes.get("columns"):
            return super()._prepare_npz()
        return encode_npz(tables.to_columns(self.content)), {}

    def format_details(self) -> list[str]:
        return [*super().format_details(), "", *format_crystals(self.content)]
