"""The settings of the symmetry analysis of one crystal."""

from pydantic import Field

from aiida_topoml.photonics.band_symmetry.standard_cell import build_periodic_function
from aiida_topoml.photonics.classification.bands import select_crystal
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry.base import SYMMETRY_TOLERANCE
from aiida_topoml.photonics.geometry.materials import Gyromagnetic, Polarization
from aiida_topoml.settings import settings_class
from aiida_topoml.symmetry.detection import find_primitive_lattice


@settings_class("symmetry")
class SymmetrySettings:
    """The bands of one crystal whose irreps and multiplets are computed."""

    row: int | None = Field(
        None, description="The row of the crystal, counted from 0. It is optional if there is one crystal."
    )
    polarization: Polarization | None = Field(
        None, description="The polarisation. By default it is that of the crystal's labels, or else tm."
    )
    bands: int = Field(
        6, ge=1, le=12, description="The number of bands. It is increased to complete the last multiplet."
    )
    gyromagnetic: Gyromagnetic | None = Field(
        None, description="Gives the high permittivity of a TM crystal the permeability [[μ, iκ], [−iκ, μ]]."
    )
    symmetry_tolerance: float = Field(
        SYMMETRY_TOLERANCE,
        ge=SYMMETRY_TOLERANCE,
        le=0.01,
        description="The largest deviation from a symmetry: the displacement of an edge in units of "
        "√(cell area), the change of a Fourier profile over its amplitude, or the lattice strain.",
    )

    @property
    def time_reversal(self) -> bool:
        """Whether the material has time-reversal symmetry."""
        return self.gyromagnetic is None or self.gyromagnetic.kappa == 0

    def select(self, crystals: Crystals) -> tuple[Crystals, Polarization]:
        """Select one of `crystals`, check that it has a plane group, and return it with the polarisation."""
        crystal, solver = select_crystal(crystals, self.row, self.polarization, self.gyromagnetic)
        find_primitive_lattice(build_periodic_function(crystal.geometry, self.symmetry_tolerance))
        return crystal, solver.polarization
