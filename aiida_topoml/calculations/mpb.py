"""The `topoml.mpb` job: a task whose band solver is MPB."""

import shlex

from aiida import orm
from aiida.common import CalcInfo
from aiida.common.folders import Folder
from aiida.engine import CalcJobProcessSpec

from aiida_topoml.calculations.task import TaskCalculation
from aiida_topoml.photonics.solvers.mpb import INTERPRETER_VARIABLE


class MpbCalculation(TaskCalculation):
    """Run a task with `code`, which starts the MPB script with `mpb_code` in the same job.

    The task chooses the resolution of each MPB run from the previous results, so one job holds all the runs.
    """

    @classmethod
    def define(cls, spec: CalcJobProcessSpec) -> None:
        super().define(spec)
        spec.input(
            "mpb_code",
            valid_type=orm.AbstractCode,
            help="A Python interpreter with pymeep, on the computer of `code`.",
        )

    def prepare_for_submission(self, folder: Folder) -> CalcInfo:
        """Export the path of the MPB interpreter. AiiDA adds the prepend text of both codes."""
        calc_info, interpreter = super().prepare_for_submission(folder), self.inputs.mpb_code.get_executable()
        calc_info.prepend_text = f"export {INTERPRETER_VARIABLE}={shlex.quote(str(interpreter))}"
        return calc_info
