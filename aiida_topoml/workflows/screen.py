"""The WorkChain that ranks candidate structures with a classifier, and labels the top-ranked by DFT."""

import logging
from collections.abc import Mapping
from typing import Any

from aiida import orm
from aiida.engine import ExitCode, ProcessBuilder

from aiida_topoml.aiida_internals import get_builder_inputs
from aiida_topoml.data import LabelData
from aiida_topoml.data.classifier import ClassifierData
from aiida_topoml.data.conversion import to_node
from aiida_topoml.data.materials import MaterialsData
from aiida_topoml.data.ranking import RankingData
from aiida_topoml.environment import codes, pseudos
from aiida_topoml.errors import InputError
from aiida_topoml.screening import RankingSettings
from aiida_topoml.screening.ranking import check_ranking
from aiida_topoml.screening.settings import ValidationSettings
from aiida_topoml.tasks import screening
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec, if_, while_
from aiida_topoml.workflows.material import MaterialWorkChain
from aiida_topoml.workflows.train import MATERIALS_TYPES, load_value


class ScreenWorkChain(TaskWorkChain):
    """Rank the candidates, and run `topoml.material` on the top-ranked unlabelled ones."""

    settings_types = (RankingSettings, ValidationSettings)
    protocol_file = "screening"
    poll_interval = MaterialWorkChain.poll_interval

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("model", valid_type=ClassifierData, help="A classifier from `topoml.train`.")
        spec.input(
            "materials",
            valid_type=MATERIALS_TYPES,
            help="The candidates: a file, a directory or a materials node.",
        )
        spec.outline(
            if_(cls.should_parse_files)(cls.run_parser, cls.inspect_parser),
            cls.run_ranking,
            cls.inspect_ranking,
            cls.select_candidates,
            if_(cls.has_candidates)(cls.run_picking, cls.inspect_picking),
            while_(cls.has_candidates)(cls.run_candidate, cls.inspect_candidate),
            cls.finish_validation,
        )
        spec.output(
            "materials",
            valid_type=MaterialsData,
            required=False,
            help="The candidates, if parsed from files.",
        )
        spec.output("ranking", valid_type=RankingData, help="The scores, classes and flags, in rank order.")
        spec.output_namespace(
            "labels", valid_type=LabelData, required=False, help="The DFT labels, as `rank_N`."
        )
        spec.exit_code(
            401,
            "ERROR_VALIDATION_FAILED",
            message="DFT failed for {failed}. The ranking <{ranking}> and the other labels are stored.",
            invalidates_cache=True,
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        validation = settings["validation"]
        if validation.count:
            MaterialWorkChain.get_settings(validation.protocol, validation.overrides)
            computer = codes.get_default_code("pw_code").computer
            for port in codes.PROGRAMS:
                codes.get_default_code(port, computer)
            pseudos.find_family(validation.pseudo_family)
        check_ranking(inputs["model"].content, load_value(inputs["materials"]), settings["ranking"])

    @property
    def validation(self) -> ValidationSettings:
        return self.settings["validation"]

    def should_parse_files(self) -> bool:
        return not isinstance(self.inputs.materials, MaterialsData)

    def run_parser(self) -> None:
        self.run_task(screening.parse_materials, "reading structures", files=self.inputs.materials)

    def inspect_parser(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.parse_materials)

    def run_ranking(self) -> None:
        self.run_task(
            screening.rank_materials,
            "scoring the structures",
            model=self.inputs.model,
            materials=self.materials,
        )

    def inspect_ranking(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.rank_materials)

    @property
    def materials(self) -> MaterialsData:
        """The candidate materials, from the input node or parsed from files."""
        return (
            self.ctx.parse_materials.outputs.materials if self.should_parse_files() else self.inputs.materials
        )

    def _get_material_builder(self, structure: orm.StructureData) -> ProcessBuilder:
        settings = self.validation
        return MaterialWorkChain.get_builder_from_protocol(
            structure=structure,
            protocol=settings.protocol,
            overrides=settings.overrides,
            pseudo_family=settings.pseudo_family,
        )

    def select_candidates(self) -> None:
        """Select the top-ranked candidates that pass the input validation of `topoml.material`."""
        self.ctx.pending_ranks, self.ctx.failed, count = [], [], self.validation.count
        if not count:
            return
        members, ranks = self.materials.content.members, self.ctx.pending_ranks
        for (
            rank,
            candidate,
        ) in self.ctx.rank_materials.outputs.ranking.content.get_validation_candidates().items():
            try:
                MaterialWorkChain.validate_builder(
                    self._get_material_builder(to_node(members[candidate.row].to_atoms()))
                )
                ranks.append(rank)
            except InputError as error:
                self._report_warning(f"{candidate.id!r} is skipped: {error}")
            if len(ranks) == count:
                return
        self._report_warning(f"Only {len(ranks)} of the candidates are new and can be sent to DFT.")

    def run_picking(self) -> None:
        self.run_task(
            screening.pick_candidates,
            "extracting the structures of the candidates",
            ranks=orm.List(list(self.ctx.pending_ranks)),
            materials=self.materials,
            ranking=self.ctx.rank_materials.outputs.ranking,
        )

    def inspect_picking(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.pick_candidates)

    def _report_warning(self, message: str) -> None:
        self.report_progress(message, logging.WARNING)

    def has_candidates(self) -> bool:
        return bool(self.ctx.pending_ranks)

    def run_candidate(self) -> None:
        rank = self.ctx.pending_ranks[0]
        structure = self.ctx.pick_candidates.outputs[f"rank_{rank}"]
        self.report_progress(f"labelling {structure.get_formula()}, of rank {rank}, by DFT")
        builder = self._get_material_builder(structure)
        builder["metadata"]["label"] = structure.label
        self.await_process(
            "candidate", self.start_process(MaterialWorkChain, f"rank_{rank}", get_builder_inputs(builder))
        )

    def inspect_candidate(self) -> None:
        """Attach the label, or record the failure and continue with the other candidates."""
        rank, process = self.ctx.pending_ranks.pop(0), self.ctx.candidate
        if process.is_finished_ok:
            self.out(f"labels.rank_{rank}", process.outputs.label)
        else:
            self.ctx.failed.append(f"rank {rank} ({process.process_label}<{process.pk}>)")

    def finish_validation(self) -> ExitCode | None:
        if not self.ctx.failed:
            return None
        names = {"failed": ", ".join(self.ctx.failed), "ranking": self.ctx.rank_materials.outputs.ranking.pk}
        return self.exit_codes.ERROR_VALIDATION_FAILED.format(**names)
