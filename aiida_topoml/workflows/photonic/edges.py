"""The WorkChain for the modes at an interface of one crystal."""

from aiida_topoml import photonics
from aiida_topoml.data.interface import InterfaceData
from aiida_topoml.tasks.design import compute_interface
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.table import CrystalWorkChain


class InterfaceWorkChain(CrystalWorkChain):
    """Compute the bands and fields of an interface with the shifted crystal or with a metal wall."""

    settings_types = (photonics.TableSettings, photonics.InterfaceSettings)
    task = compute_interface
    progress_message = "solving for the modes of the interface"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output(
            "interface", valid_type=InterfaceData, help="The bound modes and the projected bulk bands."
        )
