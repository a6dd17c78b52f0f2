"""The WorkChain that tests a layer for magnetic order."""

import io

from aiida import orm
from aiida.engine import ExitCode, calcfunction
from aiida_pseudo.data.pseudo import UpfData

from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.data import LabelData
from aiida_topoml.data.conversion import from_node
from aiida_topoml.data.dft import DftPlanData
from aiida_topoml.dft import magnetism
from aiida_topoml.dft.fit import get_indirect_gap
from aiida_topoml.dft.scalar_pseudo import average_spin_orbit
from aiida_topoml.tasks import dft
from aiida_topoml.workflows.base import WorkChainSpec, while_
from aiida_topoml.workflows.pw import PwWorkChain


@calcfunction
def average_pseudos(source_version: orm.Str, **pseudos: UpfData) -> dict[str, UpfData]:
    """Return the scalar-relativistic version of each pseudopotential, by element.

    :param source_version: The identifier of this package's source, which keeps the cache current.
    """
    return {
        node.element: UpfData(
            io.BytesIO(average_spin_orbit(node.get_content("rb"))), f"{node.element}.scalar.upf"
        )
        for node in pseudos.values()
    }


class MagnetismWorkChain(PwWorkChain):
    """Run pw.x from several initial spin states, and compare the lowest energy with the non-magnetic one.

    `topoml.wannier` and `topoml.material` call it for every layer that could be magnetic.
    """

    settings_types = ()
    pw_namespaces = ("magnetism",)
    input_sections = (*PwWorkChain.scheduler_sections, *pw_namespaces)

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("plan", valid_type=DftPlanData, help="The plan of the layer, with its declared moments.")
        spec.outline(
            cls.run_averaging,
            cls.inspect_averaging,
            while_(cls.should_run_scf)(cls.run_preparation, cls.run_scf, cls.inspect_scf),
            cls.run_judgement,
            cls.inspect_judgement,
        )
        spec.output(
            "label",
            valid_type=LabelData,
            required=False,
            help="The label of a layer without invariants, with the reason.",
        )
        spec.output("plan", valid_type=DftPlanData, required=False, help="The plan of a non-magnetic layer.")

    def run_averaging(self) -> None:
        """Remove the spin-orbit coupling from the pseudopotentials."""
        inputs = {"source_version": orm.Str(ALGORITHM)} | self.get_pseudo_inputs()
        self.await_process("averaging", self.start_process(average_pseudos, "average_pseudos", inputs))

    def inspect_averaging(self) -> ExitCode | None:
        """Check the pseudopotential averaging, and initialise the run results."""
        self.ctx.runs, self.ctx.gap = {}, 0.0
        return self.inspect_process(self.ctx.averaging, attach=False)

    def should_run_scf(self) -> bool:
        """Select the next run, and return whether there is one."""
        plan = self.inputs.plan.content
        states = {
            name: magnetism.read_spin_state(node.get_dict(), plan) for name, node in self.ctx.runs.items()
        }
        self.ctx.run_name = magnetism.select_next_run(plan.magnetic_layer, states, self.ctx.gap)
        return self.ctx.run_name is not None

    def run_preparation(self) -> None:
        """Build the inputs of the selected run."""
        self.run_task(
            dft.prepare_magnetic_run,
            f"pw.x: the magnetic check, {self.ctx.run_name.replace('_', ' ')} run",
            plan=self.inputs.plan,
            name=orm.Str(self.ctx.run_name),
            **self.get_pseudo_inputs(),
        )

    def run_scf(self) -> ExitCode | None:
        """Submit the selected run."""
        if exit_code := self.inspect_process(self.ctx.prepare_magnetic_run, attach=False):
            return exit_code
        planned, averaged = self.ctx.prepare_magnetic_run.outputs, self.ctx.averaging.outputs
        self.run_pw(
            "magnetism",
            planned.structure,
            planned.parameters,
            planned.kpoints,
            link_label=self.ctx.run_name,
            pseudos={element: averaged[element] for element in averaged},
        )
        return None

    def inspect_scf(self) -> ExitCode | None:
        """Record the result and the gap of the run."""
        if exit_code := self.inspect_pw("magnetism", self.exit_codes.ERROR_MAGNETIC_CHECK_NOT_CONVERGED):
            return exit_code
        outputs = self.ctx.magnetism.outputs
        self.ctx.runs[self.ctx.run_name] = outputs.output_parameters
        pair_count, is_odd = divmod(round(outputs.output_parameters["number_of_electrons"]), 2)
        self.ctx.gap = 0.0 if is_odd else get_indirect_gap(from_node(outputs.output_band), pair_count)
        return None

    def run_judgement(self) -> None:
        """Determine the magnetic order from the energies of the runs."""
        self.run_task(
            dft.judge_magnetism, "comparing the magnetic states", plan=self.inputs.plan, **self.ctx.runs
        )

    def inspect_judgement(self) -> ExitCode | None:
        """Attach the label or the plan."""
        return self.inspect_process(self.ctx.judge_magnetism)
