"""The settings of a crystal export."""

from typing import Literal

from pydantic import Field, PositiveInt

from aiida_topoml.errors import require
from aiida_topoml.photonics.geometry import Polarization
from aiida_topoml.settings import settings_class

FORMAT_BY_SUFFIX = {
    ".gds": "gds",
    ".svg": "svg",
    ".npz": "grid",
    ".h5": "hdf5",
    ".csv": "table",
    ".py": "mpb",
}
MAX_CELLS = 1_000_000
MIN_LENGTH, MAX_LENGTH = 1e-3, 1e5  # µm


@settings_class()
class ExportSettings:
    """The crystal to export, its physical size, and the options of the output formats."""

    row: int | None = Field(
        None, description="The row of the crystal, counted from 0. It is optional if there is one crystal."
    )
    polarization: Polarization | None = Field(
        None,
        description="The polarisation of the gap to centre on the wavelength. By default it is that of the "
        "design, or else both are searched.",
    )
    lattice_constant: float | None = Field(
        None, ge=MIN_LENGTH, le=MAX_LENGTH, description="The lattice constant a, in µm."
    )
    wavelength: float | None = Field(
        None,
        ge=MIN_LENGTH,
        le=MAX_LENGTH,
        description="The vacuum wavelength of mid-gap or of the Dirac points, in µm. It determines a.",
    )
    array: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="The number of cells along R1 and R2: by default 10 10 in GDS and 3 3 in SVG."
    )
    draw: Literal["material", "voids"] = Field(
        "material", description="The region that the polygons of a GDS or SVG file cover."
    )
    resolution: int = Field(
        256, ge=8, le=2048, multiple_of=2, description="The number of grid points along each lattice vector."
    )
    band: int | None = Field(
        None,
        ge=1,
        le=16,
        description="The highest band below the gap to centre on the wavelength, counted from 1. By default "
        "it is that of the design, or else the complete or the lowest gap is chosen.",
    )

    def __post_init__(self) -> None:
        require(
            self.lattice_constant is None or self.wavelength is None,
            "wavelength determines lattice_constant: give only one of them.",
        )
        require(
            self.array is None or self.array[0] * self.array[1] <= MAX_CELLS,
            f"array={self.array} is too large: give at most {MAX_CELLS:,} cells.",
        )
