"""The WorkChain that labels a user's crystals with a band solver."""

from collections.abc import Mapping
from typing import Any

from aiida_topoml import photonics
from aiida_topoml.data import CrystalsData
from aiida_topoml.photonics.classification.labelling import check_solvable
from aiida_topoml.tasks.crystals import label_crystals
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.solver import SolverWorkChain
from aiida_topoml.workflows.photonic.table import CrystalWorkChain


class PhotonicLabelWorkChain(CrystalWorkChain, SolverWorkChain):
    """Compute the C2 eigenvalues and the class of one band of each crystal."""

    settings_types = (photonics.TableSettings, photonics.SolverSettings)
    task = label_crystals
    progress_message = "solving for the bands"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output(
            "labelled", valid_type=CrystalsData, help="The crystals with their labels, in input order."
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        """Raise `InputError` if any of the crystals cannot be solved.

        :param inputs: The inputs of the WorkChain, by port name.
        :param settings: The settings objects by section.
        """
        check_solvable(cls.load_crystals(inputs, settings), settings["solver"])
