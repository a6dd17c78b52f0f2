"""The `topoml.task` job, which runs one task on any computer where this package is installed."""

import json
from pathlib import Path
from typing import Any

from aiida import orm
from aiida.common import CalcInfo, CodeInfo
from aiida.common.folders import Folder
from aiida.engine import CalcJob, CalcJobProcessSpec, ExitCode
from aiida.parsers import Parser

from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.calculations.functions import REFUSED_STATUS
from aiida_topoml.data.base import RecordData
from aiida_topoml.data.conversion import to_node
from aiida_topoml.tasks import __main__ as program
from aiida_topoml.tasks.base import get_tasks

STDOUT_FILENAME, STDERR_FILENAME = "task.log", "task.err"
_COPIED_TYPES = (RecordData, orm.SinglefileData, orm.FolderData)


def _validate_task_name(name: orm.Str, _: Any) -> str | None:
    names = [task.name for task in get_tasks().values() if task.remote]
    return None if name.value in names else f"Unknown step {name.value!r}: use one of {', '.join(names)}."


class TaskCalculation(CalcJob):
    """Run a task outside the daemon. Its data links are those of the task's calcfunction."""

    @classmethod
    def define(cls, spec: CalcJobProcessSpec) -> None:
        super().define(spec)
        spec.input("step", valid_type=orm.Str, validator=_validate_task_name, help="The name of the task.")
        spec.input("parameters", valid_type=orm.Dict, default=orm.Dict, help="The settings of the task.")
        spec.input(
            "algorithm",
            valid_type=orm.Str,
            default=lambda: orm.Str(ALGORITHM),
            help="The version and source hash that the code must have.",
        )
        spec.inputs.valid_type = (*_COPIED_TYPES, orm.RemoteData)  # type: ignore[assignment]
        spec.outputs.dynamic = True
        options: Any = spec.inputs.get_port("metadata.options")
        options["parser_name"].default = "topoml.task"
        options["resources"].default = lambda: {"num_machines": 1, "num_mpiprocs_per_machine": 1}
        spec.exit_code(REFUSED_STATUS, "ERROR_REFUSED", "{reason}", invalidates_cache=True)
        spec.exit_code(
            301, "ERROR_STOPPED", "The task stopped before its end: {reason}", invalidates_cache=True
        )
        spec.exit_code(
            302,
            "ERROR_OTHER_VERSION",
            "The code runs aiida-topoml {actual}, not {expected}: install the same version there, "
            "or run `verdi daemon restart` after an upgrade.",
            invalidates_cache=True,
        )

    def prepare_for_submission(self, folder: Folder) -> CalcInfo:
        """Write the request, and list the inputs to copy or link."""
        copied: dict[str, Any] = {
            name: node for name, node in self.inputs.items() if isinstance(node, _COPIED_TYPES)
        }
        linked: dict[str, Any] = {
            name: node for name, node in self.inputs.items() if isinstance(node, orm.RemoteData)
        }
        type_names = {
            name: program.get_qualified_name(node.content_type)
            if isinstance(node, RecordData)
            else program.FILES_TYPE
            for name, node in copied.items()
        }
        request = {
            "task": program.get_qualified_name(get_tasks()[self.inputs.step.value].function),
            "algorithm": self.inputs.algorithm.value,
            "parameters": self.inputs.parameters.get_dict(),
            "inputs": type_names | dict.fromkeys(linked, program.DIRECTORY_TYPE),
        }
        Path(folder.abspath, program.REQUEST_FILENAME).write_text(json.dumps(request))
        code_info = CodeInfo()
        code_info.code_uuid = self.inputs.code.uuid
        code_info.cmdline_params = ["-m", "aiida_topoml.tasks"]
        code_info.stdout_name, code_info.stderr_name = STDOUT_FILENAME, STDERR_FILENAME
        calc_info = CalcInfo()
        calc_info.codes_info = [code_info]
        calc_info.local_copy_list = [
            (node.uuid, ".", f"{program.INPUT_DIRECTORY}/{name}") for name, node in copied.items()
        ]
        calc_info.remote_symlink_list = [
            (node.computer.uuid, node.get_remote_path(), f"{program.INPUT_DIRECTORY}/{name}")
            for name, node in linked.items()
        ]
        calc_info.retrieve_list = [program.OUTCOME_FILENAME, STDOUT_FILENAME, STDERR_FILENAME]
        calc_info.retrieve_temporary_list = [program.OUTPUT_DIRECTORY]  # The output nodes hold these files.
        return calc_info


class TaskParser(Parser):
    """Convert the files of a task into nodes, or into an exit code that names the cause of its failure."""

    def parse(self, **kwargs: Any) -> ExitCode | None:
        """Attach the outputs that the outcome file lists."""
        repository = self.retrieved.base.repository
        files = {name: repository.get_object_content(name, "rb") for name in repository.list_object_names()}
        if not files.get(program.OUTCOME_FILENAME):
            if self.node.exit_status:  # The scheduler reported the cause: walltime or memory.
                return ExitCode(self.node.exit_status, self.node.exit_message, invalidates_cache=True)
            stderr = files.get(str(self.node.get_option("scheduler_stderr")), b"") + files.get(
                STDERR_FILENAME, b""
            )
            lines = stderr.decode(errors="replace").strip().splitlines() or ["it was killed"]
            return self.exit_codes.ERROR_STOPPED.format(reason=lines[-1])
        outcome = json.loads(files[program.OUTCOME_FILENAME])
        if "algorithm" in outcome:
            expected = self.node.inputs.algorithm.value
            return self.exit_codes.ERROR_OTHER_VERSION.format(actual=outcome["algorithm"], expected=expected)
        if "error" in outcome:
            return self.exit_codes.ERROR_REFUSED.format(reason=outcome["error"])
        output_directory = Path(kwargs["retrieved_temporary_folder"], program.OUTPUT_DIRECTORY)
        for name, value in program.load_values(output_directory, outcome["outputs"]).items():
            self.out(name, to_node(value))
        return ExitCode(0)
