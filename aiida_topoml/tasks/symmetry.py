"""The task that finds the plane group, irreps and multiplets of a photonic crystal."""

from aiida_topoml import photonics
from aiida_topoml.tasks.base import task


@task(version=1, output="symmetry", remote=True)
def analyze_symmetry(
    crystals: photonics.Crystals, settings: photonics.SymmetrySettings
) -> photonics.BandSymmetry:
    """Find the plane group of one crystal, and classify the multiplets of its lowest bands.

    `settings` selects the row of `crystals`.
    """
    return photonics.analyze_symmetry(crystals, settings)
