"""The base class of the WorkChains that analyse a tight-binding model."""

from collections.abc import Mapping
from typing import Any, ClassVar

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml.data import TightBindingData
from aiida_topoml.data.conversion import read_files
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.source_settings import BuiltinSettings, WannierSettings
from aiida_topoml.errors import require
from aiida_topoml.tasks import models
from aiida_topoml.tasks.base import Task
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec, if_

SOURCE_SETTINGS_TYPES = (WannierSettings, BuiltinSettings)


class ModelWorkChain(TaskWorkChain):
    """Read, build or load a model, and run `task` on it."""

    task: ClassVar[Task]
    progress_message: ClassVar[str]

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input(
            "files",
            valid_type=orm.FolderData,
            required=False,
            help="The files of a Wannier90 or WannierTools model.",
        )
        spec.input(
            "model", valid_type=TightBindingData, required=False, help="A stored model, instead of files."
        )
        spec.input(
            "operators",
            valid_type=orm.SinglefileData,
            required=False,
            help="A .npy or text file of matrices that replace the spin.",
        )
        spec.outline(
            if_(cls.should_create_model)(cls.run_model_source, cls.inspect_model_source),
            if_(cls.should_set_operators)(cls.run_operators, cls.inspect_operators),
            cls.run_analysis,
            cls.inspect_analysis,
        )
        spec.output(
            "model", valid_type=TightBindingData, required=False, help="The model, unless it was an input."
        )

    @classmethod
    def validate_model(cls, model: TightBinding, settings: dict[str, Any]) -> None:
        """Raise `InputError` if `model` is invalid for this analysis."""

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        builtin = settings["builtin"]
        require(
            ("files" in inputs) + ("model" in inputs) + (builtin.name is not None) == 1,
            "Give one source: Wannier90 files, a model node, or the name of a built-in model.",
        )
        require(
            builtin.name is not None or not builtin.parameters,
            "Only a built-in model has parameters: remove them.",
        )
        require(
            "files" in inputs or settings["wannier"] == WannierSettings(),
            "This model has its own occupation and spin order: give those for Wannier90 files only.",
        )
        cls.validate_model(cls.build_input_model(inputs, settings), settings)

    @classmethod
    def build_input_model(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> TightBinding:
        """Return the model that the analysis would receive, without storing anything.

        :param inputs: The input nodes, by port.
        :param settings: The settings objects, by section.
        """
        if "files" in inputs:
            model = models.parse_wannier(files=read_files(inputs["files"]), settings=settings["wannier"])
        else:
            model = inputs["model"].content if "model" in inputs else models.build_model(settings["builtin"])
        return (
            models.set_operators(model, read_files(inputs["operators"])) if "operators" in inputs else model
        )

    def should_create_model(self) -> bool:
        return "model" not in self.inputs

    def run_model_source(self) -> None:
        if "files" in self.inputs:
            self.run_task(models.parse_wannier, "reading the Wannier90 files", files=self.inputs.files)
        else:
            self.run_task(models.build_model, "building the model")

    def inspect_model_source(self) -> ExitCode | None:
        return self.inspect_process(
            self.ctx.parse_wannier if "files" in self.inputs else self.ctx.build_model
        )

    def should_set_operators(self) -> bool:
        return "operators" in self.inputs

    def run_operators(self) -> None:
        self.run_task(
            models.set_operators, "reading the operators", model=self.model, operators=self.inputs.operators
        )

    def inspect_operators(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.set_operators)

    def run_analysis(self) -> None:
        self.run_task(self.task, self.progress_message, model=self.model)

    def inspect_analysis(self) -> ExitCode | None:
        return self.inspect_process(self.ctx[self.task.name])

    @property
    def model(self) -> TightBindingData:
        """The model that was given, read or built, with the operators once they are set."""
        if "set_operators" in self.ctx:
            return self.ctx.set_operators.outputs.with_operators
        return self.inputs.get("model") or self.outputs["model"]
