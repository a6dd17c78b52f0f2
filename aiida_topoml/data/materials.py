"""The node for a batch of layers."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from aiida_topoml.data.base import Export, Figures, RecordData
from aiida_topoml.io.formatting import format_table, strip_control_characters
from aiida_topoml.screening import Materials, Skipped

_MAX_REASONS = 5


class MaterialsData(RecordData[Materials]):
    """A batch of structures, with their labels and the origin of each label."""

    kind = "materials"
    default_format = "extxyz"

    class AttributesModel(RecordData.AttributesModel):
        count: int = Field(description="The number of structures.")
        class_counts: dict[str, int] = Field(description="The numbers of trivial, odd and even labels.")
        label_origins: list[dict[str, Any]] = Field(description="The count of each label, by origin.")
        skipped: int = Field(description="The number of excluded structures.")

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import screening as plots

        return {"elements": plots.plot_labels_by_element}

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        counts = [f"{count:,} {name}" for name, count in attributes["class_counts"].items() if count]
        suffix = f"; {attributes['skipped']:,} left out" * bool(attributes["skipped"])
        return f"{attributes['count']:,} layers" + (": " if counts else "") + ", ".join(counts) + suffix

    def _prepare_extxyz(self, main_file_name: str = "") -> Export:
        """Export the structures with their fields, as `screen train` and `screen rank` read them."""
        import ase.io

        text = io.StringIO()
        for atoms in (material.to_atoms() for material in self.content):
            # ASE's own writer does not escape = and backslashes, which would corrupt the next field.
            fields = {"Lattice": " ".join(map(str, atoms.cell.array.flat)), "pbc": "T T F", **atoms.info}
            quoted = (f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in fields.items())
            ase.io.write(text, atoms, "xyz", comment=" ".join(quoted))
        return text.getvalue().encode(), {}

    def format_details(self) -> list[str]:
        rows = [list(row.values()) for row in self.content.summary()["label_origins"]]
        table = format_table(rows, ["label", "origin", "count"]) if rows else []
        return table + format_skipped(self.content.skipped)


def format_skipped(skipped: Sequence[Skipped]) -> list[str]:
    """Format one line per exclusion reason in `skipped`, with the ID of the first affected structure."""
    counts, first_ids = (
        Counter(entry.reason for entry in skipped),
        {entry.reason: entry.id for entry in skipped[::-1]},
    )
    lines = [
        strip_control_characters(
            f"Left out {first_ids[reason]}{f' and {count - 1:,} more' * (count > 1)}: {reason}"
        )
        for reason, count in counts.most_common(_MAX_REASONS)
    ]
    return lines + ["… and others, which --json lists."] * (len(counts) > _MAX_REASONS)
