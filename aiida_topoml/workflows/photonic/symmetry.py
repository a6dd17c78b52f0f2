"""The WorkChain for the plane group and the multiplets of one crystal."""

from aiida_topoml import photonics
from aiida_topoml.data.band_symmetry import BandSymmetryData
from aiida_topoml.tasks.symmetry import analyze_symmetry
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.table import CrystalWorkChain


class SymmetryWorkChain(CrystalWorkChain):
    """Find the plane group of a crystal, and classify its multiplets as atomic, fragile or stable."""

    settings_types = (photonics.TableSettings, photonics.SymmetrySettings)
    task = analyze_symmetry
    progress_message = "computing the irreps and Wilson loops"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output("symmetry", valid_type=BandSymmetryData, help="The plane group, irreps and multiplets.")
