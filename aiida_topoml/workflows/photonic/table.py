"""Base classes of the WorkChains that take a user's crystals as a file or as a node."""

from collections.abc import Mapping
from typing import Any, ClassVar

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml import photonics
from aiida_topoml.data import CrystalsData
from aiida_topoml.data.conversion import read_files
from aiida_topoml.errors import require
from aiida_topoml.settings import get_section
from aiida_topoml.tasks.base import Task
from aiida_topoml.tasks.crystals import parse_table
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec, if_


class TableWorkChain(TaskWorkChain):
    """A WorkChain that takes either the input `table` or the input `crystals`."""

    protocol_file = "tables"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input(
            "table",
            valid_type=orm.SinglefileData,
            required=False,
            help="A file with a crystal table, a list of shapes or an image.",
        )
        spec.input(
            "crystals", valid_type=CrystalsData, required=False, help="Stored crystals, instead of `table`."
        )
        spec.output(
            "crystals",
            valid_type=CrystalsData,
            required=False,
            help="The crystals that were parsed from `table`.",
        )

    @classmethod
    def load_crystals(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> photonics.Crystals:
        """Return the crystals that the inputs describe, or raise `InputError`.

        :param inputs: The input nodes, by port.
        :param settings: The settings objects, by section.
        """
        require(
            ("table" in inputs) != ("crystals" in inputs), "Give either a table or crystals, and not both."
        )
        if "table" in inputs:
            return parse_table(table=read_files(inputs["table"]), settings=settings["table"])
        require(
            settings["table"] == photonics.TableSettings(),
            "Stored crystals have their own lattice and tones: export them as a table to change those.",
        )
        crystals = inputs["crystals"].content
        require(len(crystals), "There are no crystals: give a node that contains at least one.")
        return crystals

    def should_parse_table(self) -> bool:
        return "table" in self.inputs

    def run_table_parser(self) -> None:
        self.run_task(parse_table, "reading the table", table=self.inputs.table)

    def inspect_table_parser(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.parse_table)

    @property
    def crystals(self) -> CrystalsData:
        """The input `crystals`, or the crystals parsed from `table`."""
        return self.inputs.get("crystals") or self.ctx.parse_table.outputs.crystals


class CrystalWorkChain(TableWorkChain):
    """A WorkChain that runs one task on the crystals. By default, the task's settings select one of them."""

    task: ClassVar[Task]
    progress_message: ClassVar[str]

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.outline(
            if_(cls.should_parse_table)(cls.run_table_parser, cls.inspect_table_parser),
            cls.run_solver,
            cls.inspect_solver,
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        settings[get_section(cls.task.settings_type)].select(cls.load_crystals(inputs, settings))

    def run_solver(self) -> None:
        self.run_task(self.task, self.progress_message, crystals=self.crystals)

    def inspect_solver(self) -> ExitCode | None:
        return self.inspect_process(self.ctx[self.task.name])
