"""The WorkChain that trains a KAN on labelled crystals and extracts formulas from it."""

from collections.abc import Mapping
from typing import Any

from aiida.engine import ExitCode

from aiida_topoml import learning
from aiida_topoml.data import CrystalsData, FormulasData, KanData
from aiida_topoml.tasks.learning import extract_formulas, split_dataset, train_kan
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec


class LearnWorkChain(TaskWorkChain):
    """Split a dataset by parent crystal, train and prune a KAN, and extract formulas from it."""

    settings_types = (learning.SplitSettings, learning.KanSettings, learning.FormulaSettings)
    protocol_file = "discovery"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("dataset", valid_type=CrystalsData, help="The labelled crystals.")
        spec.outline(
            cls.run_split,
            cls.inspect_split,
            cls.run_training,
            cls.inspect_training,
            cls.run_extraction,
            cls.inspect_extraction,
        )
        spec.output("kan", valid_type=KanData, help="The pruned KAN.")
        spec.output("formulas", valid_type=FormulasData, help="The formulas extracted from the KAN.")
        spec.exit_code(
            410,
            "ERROR_INACCURATE_FORMULAS",
            message="{reason} The KAN <{kan}> is stored.",
            invalidates_cache=True,
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        learning.check_dataset(inputs["dataset"].content, settings["split"])

    def run_split(self) -> None:
        self.run_task(split_dataset, "splitting by parent crystal", dataset=self.inputs.dataset)

    def inspect_split(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.split_dataset)

    def run_training(self) -> None:
        self.run_task(train_kan, "training the KAN", **self._get_split())

    def inspect_training(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.train_kan)

    def run_extraction(self) -> None:
        self.run_task(
            extract_formulas, "extracting formulas", kan=self.ctx.train_kan.outputs.kan, **self._get_split()
        )

    def inspect_extraction(self) -> ExitCode | None:
        reason = self.ctx.extract_formulas.exit_message or ""
        if learning.FormulaAccuracyError.PREFIX in reason:
            kan_pk = self.ctx.train_kan.outputs.kan.pk
            return self.exit_codes.ERROR_INACCURATE_FORMULAS.format(reason=reason, kan=kan_pk)
        return self.inspect_process(self.ctx.extract_formulas)

    def _get_split(self) -> dict[str, CrystalsData]:
        return {name: self.ctx.split_dataset.outputs[name] for name in ("train", "test")}
