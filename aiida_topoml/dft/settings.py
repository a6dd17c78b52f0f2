"""The settings of the DFT runs and of the Wannier model."""

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.settings import settings_class


@settings_class("structure")
class StructureSettings:
    """The selection of one structure from a file."""

    select: str | None = Field(
        None, description="One structure of a file that holds several: its uid, index from 0, or formula."
    )


@settings_class("dft")
class DftSettings:
    """Non-magnetic PBE with spin-orbit coupling, and the acceptance criteria of its Wannier model."""

    k_spacing: float = Field(0.2, ge=0.02, le=1, description="The largest spacing of the k-grid, in Å⁻¹.")
    min_grid: int = Field(6, ge=6, le=60, description="The minimum number of k-points along each axis.")
    cutoff: float | None = Field(
        None,
        gt=0,
        le=400,
        description="The wavefunction cutoff in Ry; by default that of the pseudopotential family.",
    )
    min_cutoff: float = Field(
        0.0, ge=0, le=400, description="The lower bound in Ry on the cutoff that the family recommends."
    )
    vacuum: float = Field(
        10.0, ge=8, le=50, description="The distance between the outermost atoms of two images, in Å."
    )
    scf_threshold: float = Field(
        1e-7, ge=1e-14, le=1e-5, description="The convergence threshold of the scf run, in Ry per atom."
    )
    empty_bands: int | None = Field(
        None,
        ge=6,
        le=2000,
        description="The number of empty bands; by default twice the empty atomic orbitals, plus six.",
    )
    semimetal: bool = Field(False, description="Continue if the bands overlap but keep a direct gap.")
    bands: tuple[int, int] | None = Field(
        None, description="The first and last DFT band of a reduced model, counted from 1."
    )
    projections: tuple[str, ...] = Field(
        (), description="The trial orbitals of a reduced model, such as Ti:d or O:px,py; by default SCDM."
    )
    tolerance: float = Field(
        0.1,
        ge=1e-6,
        le=0.25,
        description="The largest error of the four bands at the gap, as a fraction of the local direct gap.",
    )
    check_points: int = Field(
        4, ge=2, le=200, description="The number of off-grid check points, besides the model's band edges."
    )
    attempts: int = Field(
        3, ge=1, le=5, description="The maximum number of attempts, each with a denser grid and more bands."
    )
    magnetic_check: bool = Field(
        True,
        description="Test for magnetic order with spin-polarised runs. Without them the label is that of "
        "the non-magnetic state, which need not be the ground state.",
    )

    def __post_init__(self) -> None:
        require(self.bands or not self.projections, "Projections build a reduced model: give its bands too.")
        if self.bands is not None:
            first, last = self.bands
            require(
                1 <= first < last and first % 2 == 1 and last % 2 == 0,
                f"The bands {first}-{last} are not whole Kramers pairs: start at an odd band, "
                "counted from 1, and end at a later even one.",
            )
