"""The WorkChain that builds a Wannier model of a structure, and validates it against DFT."""

from typing import Any

from aiida import orm
from aiida.engine import ExitCode
from aiida.plugins import CalculationFactory

from aiida_topoml.data import LabelData
from aiida_topoml.data.conversion import from_node
from aiida_topoml.dft.fit import get_indirect_gap
from aiida_topoml.dft.magnetism import is_check_pending
from aiida_topoml.dft.namelists import get_inherited_parameters
from aiida_topoml.dft.settings import DftSettings, StructureSettings
from aiida_topoml.environment.codes import get_job_options
from aiida_topoml.tasks import dft
from aiida_topoml.workflows.base import WorkChainSpec, if_, while_
from aiida_topoml.workflows.dft import DftWorkChain, get_existing_scf
from aiida_topoml.workflows.magnetism import MagnetismWorkChain


class WannierWorkChain(DftWorkChain):
    """Run spin-orbit DFT, SCDM and wannier90.x, refining the plan until the model passes validation.

    The result is a `model`, or else a `label` with the reason why there is none.
    """

    settings_types = (StructureSettings, DftSettings)

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.outline(
            if_(cls.has_file)(cls.run_parsing, cls.inspect_parsing),
            cls.run_planning,
            cls.inspect_planning,
            if_(cls.should_check_magnetism)(cls.run_magnetism, cls.inspect_magnetism),
            if_(cls.should_continue)(
                cls.run_scf_inputs,
                cls.inspect_scf_inputs,
                if_(cls.should_run_scf)(cls.run_scf, cls.inspect_scf),
                cls.run_gap_search,
                cls.inspect_gap_search,
            ),
            if_(cls.should_check_magnetism)(cls.run_magnetism, cls.inspect_magnetism),
            while_(cls.should_continue)(
                cls.run_grid_inputs,
                cls.inspect_grid_inputs,
                cls.run_neighbours,
                cls.inspect_neighbours,
                cls.run_nscf,
                cls.inspect_nscf,
                cls.run_projection,
                cls.inspect_projection,
                cls.run_localisation,
                cls.inspect_localisation,
                cls.run_point_selection,
                cls.inspect_point_selection,
                cls.run_check,
                cls.inspect_check,
                cls.run_judgement,
                cls.inspect_judgement,
            ),
        )
        spec.output(
            "label",
            valid_type=LabelData,
            required=False,
            help="The label with the reason why there is no model.",
        )

    def has_file(self) -> bool:
        """Return whether the input `file` was given instead of `structure`."""
        return "file" in self.inputs

    def should_continue(self) -> bool:
        """Return whether neither the `model` nor the `label` output is attached."""
        return not {"model", "label"} & set(self.outputs)

    def run_parsing(self) -> None:
        """Read the structure file."""
        self.run_task(dft.parse_structure, "reading the structure", file=self.inputs.file)

    def inspect_parsing(self) -> ExitCode | None:
        """Return an exit code if parsing the structure file failed."""
        return self.inspect_process(self.ctx.parse_structure)

    def run_planning(self) -> None:
        """Plan the first attempt, in the cell of the existing scf run if there is one."""
        job = self.ctx.scf_job = get_existing_scf(self.inputs)
        self.run_task(
            dft.plan_layer,
            "finding the layer",
            structure=self.inputs.get("structure") or self.ctx.parse_structure.outputs.structure,
            scf_structure=job and job.inputs.structure,
            **self.get_pseudo_inputs(),
        )

    def inspect_planning(self) -> ExitCode | None:
        """Store the `plan` in the context, or attach the `label` output."""
        return self._update_plan(self.ctx.plan_layer)

    def should_check_magnetism(self) -> bool:
        """Return whether the magnetic check is pending, given the scf gap if it is known."""
        return self.should_continue() and is_check_pending(self.ctx.plan.content, self.ctx.get("gap"))

    def run_magnetism(self) -> None:
        """Run the magnetic check."""
        inputs = {
            port: self.inputs[port] for port in ("pw_code", "pseudos", "magnetism") if port in self.inputs
        }
        self.run_workchain(MagnetismWorkChain, "magnetism", plan=self.ctx.plan, **inputs)

    def inspect_magnetism(self) -> ExitCode | None:
        """Store the `plan` of a non-magnetic layer in the context, or attach the `label` output."""
        return self._update_plan(self.ctx.magnetism)

    def run_scf_inputs(self) -> None:
        """Build the cell and the inputs of the scf run."""
        self.run_task(dft.scf_inputs, self.ctx.plan.get_description(), plan=self.ctx.plan)

    def inspect_scf_inputs(self) -> ExitCode | None:
        """Attach the `layer` output, which is the cell of the DFT runs."""
        return self.inspect_process(self.ctx.scf_inputs)

    def should_run_scf(self) -> bool:
        """Return whether no existing scf run was given."""
        return self.ctx.scf_job is None

    def run_scf(self) -> None:
        """Compute the self-consistent density, starting from that of any `scf.pw.parent_folder`."""
        self.report_progress("pw.x: the self-consistent density")
        planned = self.ctx.scf_inputs.outputs
        has_parent = "parent_folder" in self.inputs.get("scf", {}).get("pw", {})
        defaults = {"ELECTRONS": {"startingpot": "file"}} if has_parent else None
        self.run_pw("scf", planned.layer, planned.scf_parameters, planned.scf_kpoints, defaults=defaults)

    def inspect_scf(self) -> ExitCode | None:
        """Check the scf run, and store its `PwCalculation` in `ctx.scf_job`."""
        if exit_code := self.inspect_pw("scf", self.exit_codes.ERROR_SCF_NOT_CONVERGED):
            return exit_code
        self.ctx.scf_job = self.ctx.scf.outputs.remote_folder.creator
        return None

    def run_gap_search(self) -> None:
        """Store the indirect scf gap in `ctx.gap` and run `find_gap`. Without empty bands, store 0."""
        bands, electrons = self.ctx.scf_job.outputs.output_band, self.ctx.plan.content.electrons
        self.ctx.gap = 0.0
        if (energies := from_node(bands)).shape[1] > electrons:
            self.ctx.gap = get_indirect_gap(energies, electrons)
            self.run_task(dft.find_gap, "looking for a gap", plan=self.ctx.plan, bands=bands)

    def inspect_gap_search(self) -> ExitCode | None:
        """Attach the `label` output if `find_gap` returned one."""
        return self.inspect_process(self.ctx.find_gap) if "find_gap" in self.ctx else None

    def run_grid_inputs(self) -> None:
        """Build the pw.x and wannier90.x inputs for the k-grid of the current plan."""
        self.run_task(dft.grid_inputs, self.ctx.plan.get_description(), plan=self.ctx.plan)

    def inspect_grid_inputs(self) -> ExitCode | None:
        """Return an exit code if `grid_inputs` failed."""
        return self.inspect_process(self.ctx.grid_inputs)

    def run_neighbours(self) -> None:
        """List the neighbours of each k-point with wannier90.x."""
        self.report_progress("wannier90.x: listing neighbours")
        self._run_wannier90("neighbours", self.ctx.grid_inputs, settings=orm.Dict({"postproc_setup": True}))

    def inspect_neighbours(self) -> ExitCode | None:
        """Check that wannier90.x succeeded."""
        return self.inspect_process(self.ctx.neighbours, attach=False)

    def run_nscf(self) -> None:
        """Compute the states at the irreducible k-points."""
        self.report_progress("pw.x: the states on the irreducible points")
        planned = self.ctx.grid_inputs.outputs
        self._run_bands("nscf", planned.nscf_parameters, planned.nscf_kpoints)

    def inspect_nscf(self) -> ExitCode | None:
        """Check that pw.x succeeded."""
        return self.inspect_pw("nscf")

    def run_projection(self) -> None:
        """Unfold and project the nscf states, in a job on the computer that stores them."""
        self.run_task(
            dft.project_states,
            "unfolding and projecting the states",
            plan=self.ctx.plan,
            states=self.ctx.nscf.outputs.remote_folder,
            nnkp=self.ctx.neighbours.outputs.nnkp_file,
            **self.get_pseudo_inputs(),
        )

    def inspect_projection(self) -> ExitCode | None:
        """Check that the projection succeeded."""
        return self.inspect_process(self.ctx.project_states)

    def run_localisation(self) -> None:
        """Localise the Wannier functions with wannier90.x."""
        self.report_progress("wannier90.x: localising")
        job = self.ctx.project_states
        self._run_wannier90("localise", job, remote_input_folder=job.outputs.remote_folder)

    def inspect_localisation(self) -> ExitCode | None:
        """Check that wannier90.x succeeded."""
        return self.inspect_process(self.ctx.localise, attach=False)

    def run_point_selection(self) -> None:
        """Select the off-grid k-points at which the model is compared with DFT."""
        self.run_task(dft.choose_points, "selecting the check points", **self._get_model_inputs())

    def inspect_point_selection(self) -> ExitCode | None:
        """Return an exit code if `choose_points` failed."""
        return self.inspect_process(self.ctx.choose_points)

    def run_check(self) -> None:
        """Compute the bands at the check points."""
        self.report_progress("pw.x: the bands between the grid points")
        self._run_bands(
            "check",
            self.ctx.grid_inputs.outputs.check_parameters,
            self.ctx.choose_points.outputs.check_kpoints,
        )

    def inspect_check(self) -> ExitCode | None:
        """Check that pw.x succeeded."""
        return self.inspect_pw("check")

    def run_judgement(self) -> None:
        """Compare the model with DFT."""
        self.run_task(
            dft.judge_model,
            "checking the model",
            kpoints=self.ctx.choose_points.outputs.check_kpoints,
            bands=self.ctx.check.outputs.output_band,
            **self._get_model_inputs(),
        )

    def inspect_judgement(self) -> ExitCode | None:
        """Store the next `plan` in the context, or attach `fit` and either `model` or `label`."""
        process = self.ctx.judge_model
        if "plan" in process.outputs:
            self.report_progress(f"trying again, since {process.outputs.fit.base.attributes.get('reason')}")
        return self._update_plan(process)

    def _update_plan(self, process: Any) -> ExitCode | None:
        """Store the `plan` output of `process` in `ctx.plan`, or attach its outputs if it has no plan."""
        if "plan" in process.outputs:
            self.ctx.plan = process.outputs.plan
        return self.inspect_process(process, attach="plan" not in process.outputs)

    def _get_model_inputs(self) -> dict[str, orm.Data]:
        return {
            "plan": self.ctx.plan,
            "projection": self.ctx.project_states.outputs.projection,
            "localised": self.ctx.localise.outputs.retrieved,
        }

    def _run_bands(self, name: str, parameters: orm.Dict, kpoints: orm.KpointsData) -> None:
        """Submit a non-self-consistent run on the density of the scf run.

        `name`, `parameters` and `kpoints` are passed to `run_pw`.
        """
        job = self.ctx.scf_job
        self.run_pw(
            name,
            self.outputs["layer"] if "scf" in self.ctx else job.inputs.structure,
            parameters,
            kpoints,
            parent_folder=job.outputs.remote_folder,
            defaults=None
            if "scf" in self.ctx
            else get_inherited_parameters(job.inputs.parameters.get_dict()),
        )

    def _run_wannier90(self, name: str, parameters_source: Any, **inputs: Any) -> None:
        """Submit wannier90.x with the `wannier90_parameters` of a process, under the context key `name`."""
        code = self.inputs.wannier90_code
        inputs |= {
            "code": code,
            "structure": self.outputs["layer"],
            "parameters": parameters_source.outputs.wannier90_parameters,
            "kpoints": self.ctx.grid_inputs.outputs.wannier90_kpoints,
            "metadata": {"options": get_job_options(code, self.inputs.get("options"))},
        }
        self.await_process(
            name, self.start_process(CalculationFactory(code.default_calc_job_plugin), name, inputs)
        )
