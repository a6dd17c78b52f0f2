"""The WorkChain that designs two-tone crystals of chosen classes."""

from collections.abc import Mapping
from typing import Any

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml import photonics
from aiida_topoml.data import CrystalsData, FormulasData, KanData
from aiida_topoml.photonics.inverse_design import search
from aiida_topoml.tasks.design import design_crystals
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.solver import SolverWorkChain


class DesignWorkChain(SolverWorkChain):
    """Generate crystals by solver-based optimisation or by the paper's method, and verify them."""

    settings_types = (photonics.DesignSettings,)
    protocol_file = "design"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input(
            "model",
            valid_type=(KanData, FormulasData),
            required=False,
            help="A KAN or formulas, which supply the initial crystals.",
        )
        spec.outline(cls.run_design, cls.inspect_design)
        spec.output("designs", valid_type=CrystalsData, help="The verified designs, in order of class.")
        spec.output(
            "report", valid_type=orm.Dict, help="The yields, and the classes whose request was not met."
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        search.resolve_design_space(
            inputs["model"].content if "model" in inputs else None, settings["design"]
        )

    def run_design(self) -> None:
        self.run_task(design_crystals, "designing crystals", model=self.inputs.get("model"))

    def inspect_design(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.design_crystals)
