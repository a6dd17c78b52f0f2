"""The base class of the WorkChains whose settings can select MPB."""

import contextlib
import os
from typing import Any

from aiida import orm
from aiida.engine import ProcessBuilder

from aiida_topoml.aiida_internals import get_builder_inputs
from aiida_topoml.calculations.mpb import MpbCalculation
from aiida_topoml.calculations.task import TaskCalculation
from aiida_topoml.environment import codes
from aiida_topoml.environment.localhost import get_local_computer, get_or_create_code
from aiida_topoml.errors import InputError, require
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.settings import get_section
from aiida_topoml.tasks.base import Task
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec


def _uses_mpb(settings: Any) -> bool:
    return getattr(settings, "solver", None) == "mpb"


def resolve_mpb_code(
    task_code: orm.AbstractCode | None, mpb_code: orm.AbstractCode | None
) -> orm.AbstractCode:
    """Return the MPB code on the computer that runs the tasks, or raise `InputError`.

    On this machine, TOPOML_MPB_PYTHON takes precedence over a registered code, and that over PATH.

    :param task_code: The `code` input, or None for this machine.
    :param mpb_code: The `mpb_code` input, which takes precedence over all others.
    """
    computer = (task_code and task_code.computer) or get_local_computer()
    if mpb_code is not None:
        require(
            mpb_code.can_run_on_computer(computer),
            f"The mpb_code {mpb_code.full_label} is not on {computer.label}: give a `code` on its computer.",
        )
        return mpb_code
    if not codes.is_local(computer):
        return codes.get_default_code("mpb_code", computer)
    if not os.environ.get(mpb.INTERPRETER_VARIABLE):
        with contextlib.suppress(InputError):
            return codes.get_default_code("mpb_code", computer)
    program = codes.ALL_PROGRAMS["mpb_code"]
    return get_or_create_code(computer, mpb.find_interpreter(), program.code_label, program.plugins[0])


class SolverWorkChain(TaskWorkChain):
    """A WorkChain that runs each task with the setting `solver: mpb` as a `topoml.mpb` job."""

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input(
            "mpb_code",
            valid_type=orm.AbstractCode,
            required=False,
            help="A Python interpreter with pymeep, for `solver: mpb`. The default is from `setup`.",
        )

    @classmethod
    def get_builder_from_protocol(cls, **arguments: Any) -> ProcessBuilder:
        """Return a builder, with the MPB code resolved in the caller's environment instead of the daemon's.

        :param arguments: Those of `TaskWorkChain.get_builder_from_protocol`.
        """
        builder = super().get_builder_from_protocol(**arguments)
        if any(map(_uses_mpb, cls.get_input_settings(get_builder_inputs(builder)).values())):
            builder["mpb_code"] = resolve_mpb_code(builder.get("code"), builder.get("mpb_code"))
        return builder

    def start_task(
        self, task: Task, link_label: str, inputs: dict[str, Any], *, as_job: bool
    ) -> orm.ProcessNode:
        """Start a task, as a job with the input `mpb_code` if it uses MPB.

        :param task: The task to run.
        :param link_label: The label of the call link.
        :param inputs: The inputs of the task, by port name.
        :param as_job: Whether to run the task as a job even if it does not use MPB.
        """
        if task.remote and task.settings_type and _uses_mpb(self.settings[get_section(task.settings_type)]):
            mpb_code = resolve_mpb_code(self.inputs.get("code"), self.inputs.get("mpb_code"))
            inputs, as_job = inputs | {"mpb_code": mpb_code}, True
        return super().start_task(task, link_label, inputs, as_job=as_job)

    def start_process(self, process: Any, link_label: str, inputs: dict[str, Any]) -> orm.ProcessNode:
        """Start a process. Jobs with an MPB code use its plugin, and WorkChains inherit that code.

        :param process: The process to start.
        :param link_label: The label of the call link.
        :param inputs: The inputs of `process`, by port name.
        """
        if process is TaskCalculation and "mpb_code" in inputs:
            process = MpbCalculation
        elif isinstance(process, type) and issubclass(process, SolverWorkChain) and "mpb_code" in self.inputs:
            inputs = inputs | {"mpb_code": self.inputs.mpb_code}
        return super().start_process(process, link_label, inputs)
