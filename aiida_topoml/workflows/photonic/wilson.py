"""The WorkChain for the topological invariants of one crystal."""

from aiida_topoml import photonics
from aiida_topoml.data.photonic_topology import PhotonicTopologyData
from aiida_topoml.tasks.design import compute_topology
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.table import CrystalWorkChain


class WilsonWorkChain(CrystalWorkChain):
    """Compute the Wilson loops, Dirac points, Chern numbers, polarisation and corner charge of a crystal."""

    settings_types = (photonics.TableSettings, photonics.TopologySettings)
    task = compute_topology
    progress_message = "computing the Wilson loops"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output(
            "topology", valid_type=PhotonicTopologyData, help="The invariants of the bands below the gap."
        )
