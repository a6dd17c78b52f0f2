"""The node for a classifier of layers."""

from typing import Any

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.data.materials import format_skipped
from aiida_topoml.io.formatting import format_table
from aiida_topoml.screening import Classifier

_METRIC_LABELS = {"roc_auc": "ROC AUC", "brier": "Brier score", "recall_non_trivial": "recall of odd or even"}


class ClassifierData(RecordData[Classifier]):
    """The weights and trees of a model as arrays, with its cross-validation report."""

    kind = "classifier"

    class AttributesModel(RecordData.AttributesModel):
        architecture: str = Field(description="The architecture: auto, features, graph or voxel-cnn.")
        pretrained: bool = Field(description="Whether the model was pre-trained on unlabelled structures.")
        uses_gaps: bool = Field(description="Whether the model needs the gap of each material.")
        count: int = Field(description="The number of training materials.")
        elements: list[str] = Field(description="The elements in the training materials.")
        metrics: dict[str, Any] = Field(description="The cross-validated metrics, with their intervals.")
        recovered: dict[str, float] = Field(
            description="The fraction that each autoencoder reconstructs to within a voxel."
        )

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import screening as plots

        return {"report": plots.plot_cross_validation, "losses": plots.plot_losses}

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        name = "pre-trained " * attributes["pretrained"] + "model " + attributes["architecture"]
        auc, (low, high) = attributes["metrics"]["roc_auc"], attributes["metrics"]["intervals"]["roc_auc"]
        return f"{name} on {attributes['count']:,} materials, ROC AUC {auc:.2f} ({low:.2f} to {high:.2f})"

    def format_details(self) -> list[str]:
        model = self.content
        rows = [
            [
                _METRIC_LABELS.get(name, name.replace("recall_", "recall of ").replace("_", " ")),
                f"{estimate.value:.3f}",
                f"{estimate.low:.2f} to {estimate.high:.2f}",
                f"{estimate.majority:.3f}",
            ]
            for name, estimate in model.report.estimates.items()
        ]
        lines = format_table(rows, ["held out", "model", "95% interval", "majority class"])
        lines += format_skipped(model.skipped)
        for name, fraction in model.summary()["recovered"].items():
            lines.append(f"{fraction:.1%} of the {name} are reconstructed to within a voxel.")
        if model.report.estimates["roc_auc"].low <= 0.5:
            lines.append("The ROC AUC is not significantly above chance: add labels, or try another model.")
        return lines
