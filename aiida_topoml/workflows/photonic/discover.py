"""The WorkChain that runs the photonic pipeline: dataset, KAN, formulas and verified designs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aiida.engine import ExitCode

from aiida_topoml import learning, photonics
from aiida_topoml.photonics.inverse_design import search
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.dataset import DatasetWorkChain
from aiida_topoml.workflows.photonic.design import DesignWorkChain
from aiida_topoml.workflows.photonic.learn import LearnWorkChain
from aiida_topoml.workflows.photonic.solver import SolverWorkChain

_MAX_TRIAL_COUNT = 1000  # Up to this size, validation labels the dataset and checks its split.


class DiscoverWorkChain(SolverWorkChain):
    """Generate a dataset, learn formulas from it, and design crystals with them."""

    settings_types = (
        DatasetWorkChain.settings_types + LearnWorkChain.settings_types + DesignWorkChain.settings_types
    )
    protocol_file = "discovery"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.outline(
            cls.run_dataset,
            cls.inspect_dataset,
            cls.run_learning,
            cls.inspect_learning,
            cls.run_design,
            cls.inspect_design,
        )
        for workchain in (DatasetWorkChain, LearnWorkChain, DesignWorkChain):
            spec.expose_outputs(workchain)
        spec.exit_code(410, "ERROR_INACCURATE_FORMULAS", message="The formulas do not reproduce their KAN.")

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        DatasetWorkChain.validate_inputs(inputs, settings)
        sampling, band = settings["sampling"], settings["solver"]
        trial = photonics.sample_crystals(replace(sampling, count=min(sampling.count, _MAX_TRIAL_COUNT)))
        search.validate_design_request(trial, band, settings["design"])
        if sampling.count <= _MAX_TRIAL_COUNT:
            sign_only = photonics.SolverSettings(band.polarization, band.band)
            learning.check_dataset(photonics.label(trial, sign_only), settings["split"])

    def run_dataset(self) -> None:
        self.run_workchain(DatasetWorkChain, "dataset")

    def inspect_dataset(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.dataset)

    def run_learning(self) -> None:
        self.run_workchain(LearnWorkChain, "learn", dataset=self.ctx.dataset.outputs.dataset)

    def inspect_learning(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.learn)

    def run_design(self) -> None:
        self.run_workchain(DesignWorkChain, "design", model=self.ctx.learn.outputs.formulas)

    def inspect_design(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.design)
