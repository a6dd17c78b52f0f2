"""The settings of an interface calculation."""

from typing import Literal

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.photonics.band_topology.settings import GapSettings
from aiida_topoml.settings import settings_class

Cladding = Literal["shifted", "metal"]

MAX_CELLS = 40


@settings_class("interface")
class InterfaceSettings(GapSettings):
    """The gap, the geometry of the interface, and the discretisation."""

    along: Literal[1, 2] | None = Field(
        None,
        description="The lattice vector along the interface. By default it is R1, unless the polarisation is "
        "parallel to R1.",
    )
    cladding: Cladding | None = Field(
        None,
        description="The medium beyond the interface. By default it is the shifted crystal, or metal for a "
        "gyromagnetic crystal.",
    )
    shift: tuple[Literal[0, 1], Literal[0, 1]] | None = Field(
        None,
        description="The shift of the cladding, in halves of R1 and R2. By default it cancels the "
        "polarisation, and is half a cell across the interface.",
    )
    cells: int = Field(
        8,
        ge=4,
        le=MAX_CELLS,
        description="The minimum width of the crystal and of a shifted cladding, in cells. It is increased "
        "if the modes of a narrow gap decay too slowly.",
    )
    steps: int = Field(
        32,
        ge=4,
        le=400,
        multiple_of=2,
        description="The number of k-steps along the interface, over one period.",
    )
    k: float | None = Field(
        None,
        ge=-0.5,
        le=0.5,
        description="The fractional k at which the fields are stored. By default it is that of the mode "
        "nearest to mid-gap.",
    )
    tolerance: float = Field(
        0.01, gt=0, le=1, description="The relative tolerance of the bulk frequencies on the pixel grid."
    )

    def __post_init__(self) -> None:
        require(self.shift != (0, 0), "A shift of 0 0 gives no interface: use 1 0, 0 1 or 1 1.")
        require(
            self.shift is None or self.cladding != "metal", "A metal cladding has no shift: drop one of them."
        )
