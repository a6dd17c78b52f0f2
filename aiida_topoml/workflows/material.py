"""The WorkChain that computes the topological label of a structure."""

from collections.abc import Mapping
from typing import Any

from aiida.common.links import LinkType
from aiida.engine import ExitCode

from aiida_topoml.data import LabelData
from aiida_topoml.data.conversion import read_files
from aiida_topoml.dft import cutoff
from aiida_topoml.dft.magnetism import needs_magnetic_check
from aiida_topoml.dft.settings import DftSettings, StructureSettings
from aiida_topoml.electronic import LabelSettings
from aiida_topoml.structures import find_layer
from aiida_topoml.tasks import dft
from aiida_topoml.tasks.models import label_model
from aiida_topoml.workflows.base import WorkChainSpec, if_
from aiida_topoml.workflows.dft import DftWorkChain, read_source
from aiida_topoml.workflows.label import is_label_current, normalise_label_settings
from aiida_topoml.workflows.wannier import WannierWorkChain


class MaterialWorkChain(DftWorkChain):
    """Build and label a validated Wannier model. If none is accepted, the label contains the reason."""

    settings_types = (StructureSettings, DftSettings, LabelSettings)

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.outline(
            cls.run_wannier, cls.inspect_wannier, if_(cls.has_model)(cls.run_label, cls.inspect_label)
        )
        spec.output("label", valid_type=LabelData, help="The invariants and their evidence.")

    @classmethod
    def get_data_identity(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> Any:
        """Return the identity of the structure, and normalise the label settings of earlier versions."""
        normalise_label_settings(settings)
        return super().get_data_identity(inputs, settings)

    @classmethod
    def is_reusable(cls, process: Any, outdated_tasks: dict[str, int]) -> bool:
        """Return whether neither the magnetic check nor the cutoff check could change an earlier label.

        :param process: The finished WorkChain whose label would be reused.
        :param outdated_tasks: The version that `process` ran of each task that has since changed, by task
            name.
        """
        inputs = process.base.links.get_incoming(link_type=LinkType.INPUT_WORK).nested()
        settings, label = cls.get_input_settings(inputs), process.outputs.label.content
        atoms, pseudos = (
            read_source(inputs, settings),
            {key: read_files(node) for key, node in inputs["pseudos"].items()},
        )
        if (plan := dft.plan_layer(settings["dft"], atoms, None, **pseudos).get("plan")) is None:
            return True  # The electron count determines the label.
        if "plan_layer" in outdated_tasks:
            fit = process.outputs.fit.base.attributes.all if "fit" in process.outputs else {}
            if settings["dft"].magnetic_check and needs_magnetic_check(
                find_layer(atoms), fit.get("indirect_gap")
            ):
                return False
            if plan.cutoff < plan.converged_cutoff and fit.get("direct_gap", 1) < cutoff.UNCONVERGED_MIN_GAP:
                return False
        return "model" not in process.outputs or is_label_current(
            process.outputs.model.content, label, settings["label"]
        )

    def run_wannier(self) -> None:
        """Run `WannierWorkChain` to build the tight-binding model."""
        ports = (
            "structure",
            "file",
            "pw_code",
            "wannier90_code",
            "pseudos",
            "clean_workdir",
            *self.pw_namespaces,
        )
        inputs = {port: self.inputs[port] for port in ports if port in self.inputs}
        self.run_workchain(WannierWorkChain, "wannier", **inputs)

    def inspect_wannier(self) -> ExitCode | None:
        """Attach the `model` output, or the `label` output if there is no model."""
        return self.inspect_process(self.ctx.wannier)

    def has_model(self) -> bool:
        """Return whether a model was accepted."""
        return "model" in self.ctx.wannier.outputs

    def run_label(self) -> None:
        """Compute the invariants of the model."""
        self.run_task(label_model, "labelling the model", model=self.ctx.wannier.outputs.model)

    def inspect_label(self) -> ExitCode | None:
        """Attach the label."""
        return self.inspect_process(self.ctx.label_model)
