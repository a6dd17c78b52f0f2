"""The node for a ranking of candidate layers."""

from typing import Any

from pydantic import Field

from aiida_topoml.data.base import Export, Figures, RecordData
from aiida_topoml.data.materials import format_skipped
from aiida_topoml.io.formatting import MAX_TABLE_ROWS, format_table
from aiida_topoml.screening import Candidate, Ranking


class RankingData(RecordData[Ranking]):
    """Predicted scores and classes, with their flags. It holds no computed label."""

    kind = "ranking"
    default_format = "csv"

    class AttributesModel(RecordData.AttributesModel):
        architecture: str = Field(description="The architecture of the model.")
        count: int = Field(description="The number of materials with a score.")
        non_trivial: int = Field(description="The number of materials predicted to be odd or even.")
        filtered: int = Field(description="The number of materials removed by a filter.")
        skipped: int = Field(description="The number of structures that could not be scored.")

    @staticmethod
    def build_attributes(content: Ranking) -> dict[str, Any]:
        return {
            "architecture": content.architecture,
            "count": len(content.candidates),
            "non_trivial": sum(
                candidate.predicted_class in ("odd", "even") for candidate in content.candidates
            ),
            "filtered": len(content.filtered),
            "skipped": len(content.skipped),
        }

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import screening as plots

        return {"scores": plots.plot_scores, "elements": plots.plot_predictions_by_element}

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        parts = ["{count:,} materials ranked, {non_trivial:,} predicted non-trivial"]
        parts += ["{filtered:,} filtered out"] * bool(attributes["filtered"])
        parts += ["{skipped:,} could not be scored"] * bool(attributes["skipped"])
        return "; ".join(parts).format(**attributes)

    def _prepare_csv(self, main_file_name: str = "") -> Export:
        """Export one row for each structure, in rank order."""
        return self.content.to_csv().encode(), {}

    def format_details(self) -> list[str]:
        ranking = self.content
        rows = [
            [rank, item.id, f"{item.score:.3f}", item.predicted_class or "–", _format_notes(item)]
            for rank, item in enumerate(ranking.candidates[:MAX_TABLE_ROWS], 1)
        ]
        header = ["rank", "id", "score", "predicted", "notes"]
        lines = format_table(rows, header) if rows else format_skipped(ranking.filtered)
        if count := sum(candidate.predicted_class is None for candidate in ranking.candidates):
            lines.append(
                f"{count:,} outside the model's domain: no class is predicted, and the score is unreliable."
            )
        return format_skipped(ranking.skipped) + lines


def _format_notes(candidate: Candidate) -> str:
    notes = [f"trained on as {candidate.training_label}"] * bool(candidate.training_label)
    for flag in candidate.flags:
        elements = " ".join(getattr(candidate, flag)) if flag.endswith("_elements") else ""
        notes.append(f"{flag.removesuffix('_elements').replace('_', ' ')} {elements}".strip())
    return ", ".join(notes)
