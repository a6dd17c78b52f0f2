"""The base class of the WorkChains: settings ports, input validation, and running and inspecting tasks."""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar

from aiida import engine, orm
from aiida.common.hashing import make_hash
from aiida.common.links import LinkType
from aiida.engine import ExitCode, ProcessBuilder
from aiida.engine.processes.workchains import workchain as aiida_workchain

from aiida_topoml.aiida_internals import get_builder_inputs
from aiida_topoml.calculations.functions import build_algorithm_node, get_calcfunction
from aiida_topoml.calculations.task import TaskCalculation
from aiida_topoml.data import RecordData
from aiida_topoml.environment.codes import get_job_options
from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.errors import require
from aiida_topoml.io import records
from aiida_topoml.settings import get_section
from aiida_topoml.tasks.base import Task
from aiida_topoml.workflows.protocols import ProtocolMixin, merge_overrides
from aiida_topoml.workflows.recovery import RecoverableWorkChain

LOGGER = logging.getLogger(__name__)
# plumpy's annotations of these reject the methods of every subclass of WorkChain.
if_: Any = engine.if_
while_: Any = engine.while_


class WorkChainSpec(aiida_workchain.WorkChainSpec):
    """The annotation of `spec` in `define`. Its `outline` accepts the methods of a subclass too."""

    outline: Any


def describe_failure(process: orm.ProcessNode) -> str:
    """Return the one-line failure reason of a terminated `process`."""
    reason = process.exit_message or (process.exception or "it was killed").strip().splitlines()[-1]
    if process.process_label == "PwBaseWorkChain" and process.is_failed and process.called:
        job: Any = max(process.called, key=lambda node: node.ctime)  # The WorkChain's message names no cause.
        stderr_lines = (job.get_scheduler_stderr() or "").strip().splitlines()
        return " ".join([f"pw.x<{job.pk}>: {describe_failure(job)}", *stderr_lines[-1:]])
    return reason


def _validate_scheduler_options(section: str, options: Mapping[str, Any]) -> None:
    ports: Any = TaskCalculation.spec().inputs.get_port("metadata.options")
    for key, value in options.items():
        require(key in ports, f"Unknown key {key!r} in the section {section}: use one of {', '.join(ports)}.")
        error = ports[key].validate(value)
        require(error is None, f"Invalid value {value!r} of {key} in the section {section}: {error}")


class TaskWorkChain(ProtocolMixin, RecoverableWorkChain):
    """A WorkChain of tasks. A subclass sets `settings_types`, and has `run_` and `inspect_` steps."""

    poll_interval: ClassVar[float] = 0.05  # seconds, for sub-processes outside the daemon
    scheduler_sections: ClassVar[tuple[str, ...]] = (
        "options",
    )  # the `input_sections` with scheduler options

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input_namespace("parameters", required=False, help="The settings of the tasks, by section.")
        for settings_type in cls.settings_types:
            spec.input(
                f"parameters.{get_section(settings_type)}",
                valid_type=orm.Dict,
                required=False,
                help=f"The fields of `{settings_type.__name__}`. Missing keys follow the default protocol.",
            )
        spec.input(
            "code",
            valid_type=orm.AbstractCode,
            required=False,
            help="The Python interpreter for remote tasks.",
        )
        spec.input("options", valid_type=orm.Dict, required=False, help="Scheduler options for remote tasks.")
        spec.inputs.validator = lambda inputs, _: cls.validate_inputs(inputs, cls.get_input_settings(inputs))
        spec.exit_code(400, "ERROR_STEP_FAILED", message="{step} failed: {reason}", invalidates_cache=True)

    @classmethod
    def get_settings(
        cls, protocol: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return a validated settings object for each section, and validate the scheduler options too.

        :param protocol: The name of the protocol, or None for the default.
        :param overrides: Values that replace those of the protocol, by section.
        """
        for section in cls.scheduler_sections:
            _validate_scheduler_options(section, merge_overrides(overrides).get(section, {}))
        return super().get_settings(protocol, overrides)

    @classmethod
    def get_builder_from_protocol(
        cls, *, protocol: str | None = None, overrides: Mapping[str, Any] | None = None, **inputs: Any
    ) -> ProcessBuilder:
        """Return a builder with the settings of a protocol.

        :param protocol: "fast", "balanced" (the default) or "stringent".
        :param overrides: The keys that differ from the protocol, by section: ``{"design": {"count": 5}}``.
        :param inputs: The data inputs and codes, by port. A code may be given by its label.
        """
        builder, values = cls.get_builder(), cls.get_protocol_inputs(protocol, overrides)
        builder["parameters"] = {
            section: orm.Dict(values[section]) for section in map(get_section, cls.settings_types)
        }
        builder.update(
            {section: orm.Dict(values[section]) for section in cls.scheduler_sections if values.get(section)}
        )
        for port, value in inputs.items():
            if value is not None:
                builder[port] = (
                    orm.load_code(value) if port.endswith("code") and isinstance(value, str) else value
                )
        return builder

    @classmethod
    def get_input_settings(cls, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings objects, by section, parsed from the nodes in `inputs`."""
        nodes = {
            **inputs.get("parameters", {}),
            **{port: inputs.get(port) for port in cls.scheduler_sections},
        }
        return cls.get_settings(None, {section: node.get_dict() for section, node in nodes.items() if node})

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        """Raise `InputError` for invalid `inputs`. It runs before the process is stored.

        :param inputs: The input nodes, by port.
        :param settings: The settings objects, by section.
        """

    @classmethod
    def validate_builder(cls, builder: ProcessBuilder) -> None:
        """Raise the `InputError` that launching `builder` would raise."""
        inputs = get_builder_inputs(builder)
        cls.validate_inputs(inputs, cls.get_input_settings(inputs))

    @classmethod
    def compute_fingerprint(cls, inputs: Mapping[str, Any]) -> str:
        """Return a hash of the settings and data that determine the result, excluding codes and options."""
        settings = cls.get_input_settings(inputs)
        identity = cls.get_data_identity(inputs, settings)
        return make_hash([cls.__name__, records.to_json(settings), identity])

    @classmethod
    def get_data_identity(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> Any:
        """Return the part of the fingerprint that identifies the data `inputs`. It may modify `settings`."""
        hashed_types = RecordData | orm.SinglefileData | orm.FolderData
        return {
            port: node.base.repository.hash()
            for port, node in inputs.items()
            if isinstance(node, hashed_types)
        }

    @classmethod
    def is_reusable(cls, process: orm.WorkChainNode, outdated_tasks: dict[str, int]) -> bool:
        """Return whether the current tasks would give the result of an earlier, successful process.

        :param outdated_tasks: The version that the process ran of each task that has changed, by name.
        """
        return False

    @property
    def settings(self) -> dict[str, Any]:
        """The settings objects of this process, by section."""
        return self.get_input_settings(self.inputs)

    def get_parameters(self, settings_type: type) -> orm.Dict:
        """Return the input node for `settings_type`, or a copy with all defaults, so seeds are recorded."""
        section = get_section(settings_type)
        node, values = self.inputs.get("parameters", {}).get(section), records.to_json(self.settings[section])
        return node if node is not None and node.keys() == values.keys() else orm.Dict(values)

    def get_scheduler_options(self, port: str = "options") -> dict[str, Any]:
        """Return the scheduler options that were given on `port`."""
        return self.inputs[port].get_dict() if port in self.inputs else {}

    def report_progress(self, message: str, level: int = logging.INFO) -> None:
        """Write a message to the process report and to the progress display of a command."""
        self.report(message)
        LOGGER.log(level, message)

    def start_task(
        self, task: Task, link_label: str, inputs: dict[str, Any], *, as_job: bool
    ) -> orm.ProcessNode:
        """Start a task without waiting for it. Its `parameters` default to this process's section.

        :param link_label: The call link label. Tasks that one outline step starts need different ones.
        :param inputs: The input nodes, by parameter name. Those that are None are omitted.
        :param as_job: Whether to submit a `topoml.task` job instead of running the calcfunction.
        """
        inputs = {name: node for name, node in inputs.items() if node is not None}
        inputs["algorithm"] = build_algorithm_node(task)
        if task.settings_type and "parameters" not in inputs:
            inputs["parameters"] = self.get_parameters(task.settings_type)
        if not as_job:
            return self.start_process(get_calcfunction(task), link_label, inputs)
        code = self.inputs.get("code") or get_local_code()
        metadata = {"label": task.name, "options": get_job_options(code, self.get_scheduler_options())}
        job_inputs = {"step": orm.Str(task.name), "code": code, "metadata": metadata}
        return self.start_process(TaskCalculation, link_label, job_inputs | inputs)

    def run_task(self, task: Task, message: str, /, **inputs: Any) -> None:
        """Run a task, and put its process in the context under the task's name.

        A remote task runs as a job if there is a code, or in the daemon, whose worker it would block.

        :param message: The progress message.
        :param inputs: The input nodes, by parameter name.
        """
        self.report_progress(message)
        as_job = task.remote and ("code" in self.inputs or self.runner.is_daemon_runner)
        self.await_process(task.name, self.start_task(task, task.name, inputs, as_job=as_job))

    def run_workchain(self, workchain: type[TaskWorkChain], key: str, /, **inputs: Any) -> None:
        """Run a WorkChain with this one's settings, code and options, under the context key `key`."""
        shared = {
            port: self.inputs[port] for port in ("code", *workchain.scheduler_sections) if port in self.inputs
        }
        shared["parameters"] = {
            get_section(cls): self.get_parameters(cls) for cls in workchain.settings_types
        }
        self.await_process(key, self.start_process(workchain, key, shared | inputs))

    def attach_outputs(self, process: orm.ProcessNode) -> None:
        """Attach each output of a sub-process that this WorkChain declares, and has not attached yet."""
        for link in process.base.links.get_outgoing(link_type=(LinkType.CREATE, LinkType.RETURN)).all():
            if link.link_label in self.spec().outputs and link.link_label not in self.outputs:
                self.out(link.link_label, link.node)

    def inspect_process(self, process: orm.ProcessNode, *, attach: bool = True) -> ExitCode | None:
        """Return the exit code for a failed sub-process, or None.

        :param attach: Whether to attach its outputs now, so that they remain if a later step fails.
        """
        if attach:
            self.attach_outputs(process)
        if process.is_finished_ok:
            return None
        if process.is_failed and str(process.process_type).startswith("aiida.workflows:topoml."):
            return ExitCode(process.exit_status or 0, process.exit_message, invalidates_cache=True)
        step = f"{process.label or process.process_label}<{process.pk}>"
        return self.exit_codes.ERROR_STEP_FAILED.format(step=step, reason=describe_failure(process))
