"""The settings that select a gap of one crystal, and those of its topological invariants."""

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.photonics.classification.bands import select_crystal
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import Gyromagnetic, Polarization
from aiida_topoml.settings import settings_class

MAX_BAND = 8


@settings_class()
class GapSettings:
    """The gap above one band of one crystal."""

    row: int | None = Field(
        None, description="The row of the crystal, counted from 0. It is optional if there is one crystal."
    )
    polarization: Polarization | None = Field(
        None, description="The polarisation. By default it is that of the crystal's labels, or else tm."
    )
    band: int | None = Field(
        None,
        description=f"The highest band below the gap, from 1 to {MAX_BAND}. By default it is that of the "
        "crystal's labels, or else 1.",
    )
    gyromagnetic: Gyromagnetic | None = Field(
        None, description="Gives the high permittivity of a TM crystal the permeability [[μ, iκ], [−iκ, μ]]."
    )

    def select(self, crystals: Crystals) -> tuple[Crystals, Polarization, int]:
        """Select one of `crystals`, and return it with the validated polarisation and band."""
        crystal, solver = select_crystal(crystals, self.row, self.polarization, self.gyromagnetic)
        band = solver.band if self.band is None else self.band
        require(1 <= band <= MAX_BAND, f"Band {band} is out of range: use 1 to {MAX_BAND}.")
        return crystal, solver.polarization, band


@settings_class("topology")
class TopologySettings(GapSettings):
    """The bands whose invariants are computed, and the sampling of the Brillouin zone."""

    steps: int = Field(
        20,
        ge=8,
        le=100,
        description="The number of k-points along each reciprocal vector, before refinement.",
    )
