"""The node for formulas extracted from a KAN."""

from pydantic import Field

from aiida_topoml.data.base import Export, Figures
from aiida_topoml.data.learned import LearnedData, format_baselines
from aiida_topoml.learning import Formulas


class FormulasData(LearnedData[Formulas]):
    """Expression trees that predict a class, at full precision."""

    kind = "formulas"
    default_format = "text"
    _export_format_replacements = {"tex": "latex", "py": "python", "txt": "text"}  # noqa: RUF012

    class AttributesModel(LearnedData.AttributesModel):
        variables: list[str] = Field(description="The coefficients that appear in the formulas.")
        terms: int = Field(description="The number of terms in the longest formula.")

    @classmethod
    def get_export_formats(cls) -> list[str]:
        return [name for name in super().get_export_formats() if name != "npz"]  # Formulas have no arrays.

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import learning as plots

        return {"slices": plots.formula_slices, "terms": plots.terms_curve}

    def get_description(self) -> str:
        return f"formulas of up to {self.base.attributes.get('terms')} terms for {super().get_description()}"

    def _prepare_latex(self, main_file_name: str = "") -> Export:
        return self.content.to_latex().encode(), {}

    def _prepare_python(self, main_file_name: str = "") -> Export:
        return self.content.to_python().encode(), {}

    def _prepare_text(self, main_file_name: str = "") -> Export:
        return self.content.to_text().encode(), {}

    def format_details(self) -> list[str]:
        return [self.content.to_text().rstrip(), "", *format_baselines(self.content)]
