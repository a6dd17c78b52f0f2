"""The WorkChain that trains and cross-validates a classifier on labelled materials."""

from collections.abc import Mapping
from typing import Any

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml import queries
from aiida_topoml.data import LabelData
from aiida_topoml.data.classifier import ClassifierData
from aiida_topoml.data.conversion import from_node
from aiida_topoml.data.materials import MaterialsData
from aiida_topoml.errors import require
from aiida_topoml.screening import LabelledSettings, TrainingSettings
from aiida_topoml.screening.classifier import check_training
from aiida_topoml.tasks import screening
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec, while_

_FILE_TYPES = (orm.SinglefileData, orm.FolderData)
MATERIALS_TYPES = (*_FILE_TYPES, MaterialsData)
_OPTIONAL_PORTS = ("pretraining", "autoencoders")


def load_value(node: orm.Data) -> Any:
    """Return the value of a node, or the materials in it if it holds files."""
    return (
        screening.parse_materials(files=from_node(node)) if isinstance(node, _FILE_TYPES) else from_node(node)
    )


def _collect_sources(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Name the labelled inputs for `gather_labels`. Newer labels come later, and so take precedence."""
    nodes = {
        f"materials_{n}": node for n, (_, node) in enumerate(sorted(inputs.get("materials", {}).items()))
    }
    for number, label in enumerate(sorted(inputs.get("labels", {}).values(), key=lambda node: node.ctime)):
        structure = queries.structure_behind(label) if label.is_stored else None
        require(
            structure is not None,
            f"The label {label.pk} was not computed from a structure: use `material label STRUCTURE`.",
        )
        nodes |= {f"label_{number}": label, f"structure_{number}": structure}
    return nodes


class TrainWorkChain(TaskWorkChain):
    """Merge the labelled inputs, cross-validate a classifier, and train it on the complete dataset."""

    settings_types = (LabelledSettings, TrainingSettings)
    protocol_file = "screening"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input_namespace(
            "materials",
            valid_type=MATERIALS_TYPES,
            required=False,
            help="Labelled structures, as files, directories or materials nodes.",
        )
        spec.input_namespace(
            "labels", valid_type=LabelData, required=False, help="Labels that `topoml.material` computed."
        )
        spec.input(
            "pretraining",
            valid_type=MATERIALS_TYPES,
            required=False,
            help="Structures with gaps, for pre-training.",
        )
        spec.input(
            "autoencoders",
            valid_type=ClassifierData,
            required=False,
            help="A trained voxel CNN whose autoencoders are reused.",
        )
        spec.outline(
            cls.setup,
            while_(cls.has_unparsed_files)(cls.run_parser, cls.inspect_parser),
            cls.run_gathering,
            cls.inspect_gathering,
            cls.run_training,
            cls.inspect_training,
        )
        spec.output("dataset", valid_type=MaterialsData, help="The labelled set, with each label's origin.")
        spec.output("model", valid_type=ClassifierData, help="The classifier and its cross-validation.")

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        sources = _collect_sources(inputs)
        require(sources, "No training data: give labelled structures or label nodes.")
        check_training(
            screening.gather_labels(
                settings["labelled"], **{name: load_value(node) for name, node in sources.items()}
            ),
            settings["training"],
            load_value(inputs["pretraining"]) if "pretraining" in inputs else None,
            inputs["autoencoders"].content if "autoencoders" in inputs else None,
        )

    def setup(self) -> None:
        optional = {port: self.inputs[port] for port in _OPTIONAL_PORTS if port in self.inputs}
        self.ctx.sources = _collect_sources(self.inputs) | optional
        self.ctx.unparsed_names = [
            name for name, node in self.ctx.sources.items() if isinstance(node, _FILE_TYPES)
        ]

    def has_unparsed_files(self) -> bool:
        return bool(self.ctx.unparsed_names)

    def run_parser(self) -> None:
        self.run_task(
            screening.parse_materials,
            "reading structures",
            files=self.ctx.sources[self.ctx.unparsed_names[0]],
        )

    def inspect_parser(self) -> ExitCode | None:
        if (process := self.ctx.parse_materials).is_finished_ok:
            self.ctx.sources[self.ctx.unparsed_names.pop(0)] = process.outputs.materials
        return self.inspect_process(process)

    def run_gathering(self) -> None:
        labelled = {name: node for name, node in self.ctx.sources.items() if name not in _OPTIONAL_PORTS}
        self.run_task(screening.gather_labels, "gathering the labels", **labelled)

    def inspect_gathering(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.gather_labels)

    def run_training(self) -> None:
        optional = {port: self.ctx.sources.get(port) for port in _OPTIONAL_PORTS}
        dataset = self.ctx.gather_labels.outputs.dataset
        self.run_task(
            screening.train_classifier, "cross-validating and training", dataset=dataset, **optional
        )

    def inspect_training(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.train_classifier)
