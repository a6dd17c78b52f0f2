"""The WorkChain that creates a labelled data set of random crystals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml import photonics
from aiida_topoml.data import CrystalsData
from aiida_topoml.photonics.classification.labelling import check_solvable
from aiida_topoml.photonics.classification.shards import ShardSettings
from aiida_topoml.tasks.crystals import divide_crystals, join_crystals, label_crystals, sample_crystals
from aiida_topoml.workflows.base import WorkChainSpec, if_, while_
from aiida_topoml.workflows.photonic.solver import SolverWorkChain


def _load_job(pk: int) -> Any:
    return orm.load_node(pk)


class DatasetWorkChain(SolverWorkChain):
    """Sample C2-symmetric crystals and label one band of each, in one task or in parallel jobs."""

    settings_types = (photonics.SamplingSettings, photonics.SolverSettings, ShardSettings)
    protocol_file = "discovery"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.outline(
            cls.run_sampling,
            cls.inspect_sampling,
            if_(cls.should_shard)(
                cls.run_division,
                cls.inspect_division,
                while_(cls.has_unfinished_shards)(cls.run_shards),
                cls.run_join,
            ).else_(cls.run_solver),
            cls.inspect_labels,
        )
        spec.output(
            "dataset", valid_type=CrystalsData, help="The labelled crystals, without origin-shifted copies."
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        check_solvable(photonics.sample_crystals(replace(settings["sampling"], count=1)), settings["solver"])
        settings["shards"].get_row_slices(settings["sampling"].count)

    def run_sampling(self) -> None:
        self.run_task(sample_crystals, "sampling crystals")

    def inspect_sampling(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.sample_crystals)

    def run_solver(self) -> None:
        crystals = self.ctx.sample_crystals.outputs.crystals
        self.run_task(
            label_crystals, f"labelling {crystals.base.attributes.get('count'):,} crystals", crystals=crystals
        )

    def should_shard(self) -> bool:
        return self.settings["shards"].count > 1

    def run_division(self) -> None:
        self.run_task(
            divide_crystals,
            "splitting the crystals into shards",
            crystals=self.ctx.sample_crystals.outputs.crystals,
        )

    def inspect_division(self) -> ExitCode | None:
        self.ctx.waiting_shards = sorted(self.ctx.divide_crystals.outputs)
        self.ctx.running_jobs, self.ctx.terminated_jobs = {}, {}  # PKs by shard name
        return self.inspect_process(self.ctx.divide_crystals)

    def has_unfinished_shards(self) -> bool:
        return bool(self.ctx.waiting_shards or self.ctx.running_jobs)

    def run_shards(self) -> None:
        """Start jobs up to `max_running`, and wait for the oldest. After a failure, start no more."""
        waiting, running, settings = self.ctx.waiting_shards, self.ctx.running_jobs, self.settings["shards"]
        for name, pk in list(running.items()):
            if (job := _load_job(pk)).is_terminated:
                self.ctx.terminated_jobs[name] = running.pop(name)
                if not job.is_finished_ok:
                    waiting.clear()
        while waiting and len(running) < settings.max_running:
            name = waiting.pop(0)
            self.report_progress(f"labelling shard {settings.count - len(waiting)} of {settings.count}")
            inputs = {"crystals": self.ctx.divide_crystals.outputs[name]}
            running[name] = self.start_task(label_crystals, name, inputs, as_job=True).pk
        if running:
            self.await_process("oldest_job", _load_job(min(running.values())))

    def run_join(self) -> ExitCode | None:
        jobs = {name: _load_job(pk) for name, pk in sorted(self.ctx.terminated_jobs.items())}
        if failed_jobs := [job for job in jobs.values() if not job.is_finished_ok]:
            return self.inspect_process(failed_jobs[0])
        self.run_task(
            join_crystals, "joining the shards", **{name: job.outputs.labelled for name, job in jobs.items()}
        )
        return None

    def inspect_labels(self) -> ExitCode | None:
        process = self.ctx.join_crystals if self.should_shard() else self.ctx.label_crystals
        if process.is_finished_ok:
            self.out("dataset", process.outputs.labelled)
        return self.inspect_process(process)
