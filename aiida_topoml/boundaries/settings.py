"""Settings of the ribbon and flake calculations. The defaults are the `balanced` protocol."""

import math
from typing import Annotated, Literal

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.settings import settings_class

Pairing = Literal["s", "d", "s+-", "literal"]

_MAX_CELL_COUNT = 1_000_000  # maximum number of cells along one side of a flake
_Energy = Annotated[float, Field(ge=-1e4, le=1e4)]
_Offset = Annotated[float, Field(ge=-1, le=1)]
_LatticeIndex = Annotated[int, Field(ge=-50, le=50)]
_CellCount = Annotated[int, Field(ge=1, le=_MAX_CELL_COUNT)]
_Coordinate = Annotated[float, Field(ge=-_MAX_CELL_COUNT, le=_MAX_CELL_COUNT)]


@settings_class(kw_only=True)
class ModelSettings:
    """Preprocessing of the bulk model."""

    magnetic: bool = Field(
        False, description="Use the Hamiltonian as given, without symmetrising time reversal."
    )
    band_error: float = Field(
        1e-3,
        ge=0,
        le=1,
        description="Maximum shift of the bulk bands, in eV, up to which the longest hoppings are dropped.",
    )


@settings_class("edges", kw_only=True)
class EdgeSettings(ModelSettings):
    """Geometry and grids of a ribbon and of the two half-planes that have the same edges."""

    direction: tuple[_LatticeIndex, _LatticeIndex] = Field(
        (1, 0), description="Coprime integers M and N. The edge runs along M a1 + N a2."
    )
    termination: _Offset | None = Field(
        None,
        description="Position of the first edge, in rows of cells from the origin. "
        "The default is the middle of the widest strip without orbital centres.",
    )
    width: int = Field(20, ge=2, le=_MAX_CELL_COUNT, description="Number of rows of cells in the ribbon.")
    k_points: int = Field(101, ge=5, le=5001, description="Odd number of k-points from −1/2 to 1/2.")
    energy: _Energy | None = Field(
        None,
        description="Energy of the edge channels, in eV. The default is the valence maximum plus 60% of "
        "the gap.",
    )
    window: tuple[_Energy, _Energy] | None = Field(
        None,
        description="Lower and upper end of the energy range, in eV. "
        "The default covers the gap and at least 0.5 eV on each side.",
    )
    energy_points: int = Field(
        301, ge=0, le=5001, description="Number of energies of the spectral function. 0 skips it."
    )
    broadening: float | None = Field(
        None,
        ge=1e-7,
        le=10,
        description="Imaginary part η of the energy, in eV. The default is 1.5 steps of the energy grid.",
    )

    def __post_init__(self) -> None:
        require(
            math.gcd(*self.direction) == 1,
            f"direction is {self.direction}: give two integers without a common factor, such as 1 0 or 2 1",
        )
        require(self.k_points % 2, f"k_points is {self.k_points}: give an odd number, so that it includes 0")
        require(self.energy_points != 1, "energy_points is 1: give at least 2, or 0 for no spectral function")
        if self.window is not None:
            low, high = self.window
            require(
                high - low >= 1e-4,
                f"window is {self.window}: give the lower end first, at least 1e-4 eV below the upper end",
            )
            require(
                self.energy is None or low <= self.energy <= high,
                f"energy is {self.energy}: give a value inside the window {self.window}",
            )


@settings_class(kw_only=True)
class FlakeSettings(ModelSettings):
    """Outline of a flake and number of eigenstates."""

    size: tuple[_CellCount, _CellCount] = Field((30, 30), description="Number of cells along a1 and a2.")
    polygon: tuple[tuple[_Coordinate, _Coordinate], ...] | None = Field(
        None,
        min_length=3,
        max_length=200,
        description="Vertices of the outline, in cells along a1 and a2. A polygon replaces the size.",
    )
    termination: tuple[_Offset, _Offset] | None = Field(
        None,
        description="Origin of the outline, in cells along a1 and a2. "
        "The default is the middle of the widest strips without orbital centres.",
    )
    states: int = Field(
        16,
        ge=1,
        le=400,
        description="Number of eigenstates. Up to 16 are added to avoid splitting a degenerate level.",
    )
    memory: float | None = Field(
        None, ge=0.01, le=1e6, description="Memory limit in GB. The default is the available memory."
    )


@settings_class("corners", kw_only=True)
class CornerSettings(FlakeSettings):
    """Settings of a flake in the normal state."""

    energy: _Energy | None = Field(
        None, description="Energy around which eigenstates are computed, in eV. The default is mid-gap."
    )


@settings_class("proximity", kw_only=True)
class ProximitySettings(FlakeSettings):
    """Settings of a flake with proximity-induced pairing."""

    pairing: Pairing = Field(
        "s", description="Form factor of the singlet pairing. 'literal' is the paper's unphysical term Δ·1."
    )
    delta: _Energy = Field(180e-6, description="Pairing amplitude in eV.")
    onsite: _Energy = Field(0.0, description="Constant term of d or s+- pairing, in eV.")
    angle: float = Field(
        0.0, ge=-360, le=360, description="Angle from a1 to the positive lobe of the d-wave, in degrees."
    )
    chemical_potential: _Energy | None = Field(
        None, description="Chemical potential in eV. The default is mid-gap."
    )
    zeeman: tuple[_Energy, _Energy, _Energy] = Field(
        (0.0, 0.0, 0.0), description="Vector h of the Zeeman term h·σ, in eV."
    )

    def __post_init__(self) -> None:
        require(
            self.pairing in ("d", "s+-") or not self.onsite,
            f"onsite applies to d and s+- pairing only: for {self.pairing} pairing give delta alone",
        )
        require(
            self.pairing == "d" or not self.angle,
            f"angle applies to d-wave pairing only: omit it for {self.pairing} pairing",
        )
