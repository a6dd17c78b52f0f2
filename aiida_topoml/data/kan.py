"""The node for a trained and pruned Kolmogorov-Arnold network."""

from pydantic import Field

from aiida_topoml.data.base import Figures
from aiida_topoml.data.learned import LearnedData
from aiida_topoml.learning import Kan


class KanData(LearnedData[Kan]):
    """The spline arrays of a KAN; `learning.to_pykan(node.content)` gives the pykan model."""

    kind = "kan"

    class AttributesModel(LearnedData.AttributesModel):
        widths: list[int] = Field(description="The number of nodes in each layer after pruning.")
        inputs: list[str] = Field(description="The coefficients that remain after pruning.")
        edges: int = Field(description="The number of edges after pruning.")

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import learning as plots

        return {"network": plots.kan_diagram}

    def get_description(self) -> str:
        return f"KAN of widths {self.base.attributes.get('widths')} for {super().get_description()}"
