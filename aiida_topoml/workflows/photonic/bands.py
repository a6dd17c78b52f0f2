"""The WorkChain that computes the band diagram of one crystal."""

from aiida import orm

from aiida_topoml import photonics
from aiida_topoml.tasks.crystals import compute_bands
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.photonic.solver import SolverWorkChain
from aiida_topoml.workflows.photonic.table import CrystalWorkChain


class BandsWorkChain(CrystalWorkChain, SolverWorkChain):
    """Compute the frequencies along a k-path, with the C2 eigenvalues and class of each band."""

    settings_types = (photonics.TableSettings, photonics.BandsSettings)
    task = compute_bands
    progress_message = "solving for the bands"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output(
            "bands",
            valid_type=orm.BandsData,
            help="The frequencies, with the arrays `c2`, `classes`, `corners` and `gap_edges`.",
        )
