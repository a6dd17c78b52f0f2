"""Settings of the label of a tight-binding model."""

from typing import Literal

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.settings import settings_class

type Status = Literal["ok", "undetermined", "not_applicable"]


# Values of `refinement` and `vortex_distance` below their lower bounds can give incorrect results.
@settings_class("label")
class LabelSettings:
    """Tolerances and size limits of a label. The defaults are the `balanced` protocol."""

    magnetic: bool = Field(
        False,
        strict=True,
        description="Treat the model as magnetic: skip symmetrisation and report only Chern numbers.",
    )
    spin_axis: tuple[float, ...] | None = Field(
        None,
        description="A fixed spin axis, with one component per operator. By default, the axis with the "
        "largest spin gap is used.",
    )
    minimum_gap: float = Field(
        2e-5, ge=1e-9, le=10, description="Threshold in eV below which the direct gap is treated as closed."
    )
    minimum_spin_gap: float = Field(
        2e-3,
        ge=1e-9,
        le=2,
        description="Threshold below which the gap of P·s·P is treated as closed, for s with eigenvalues ±1.",
    )
    max_time_reversal_residual: float | None = Field(
        None,
        ge=0,
        description="If given, a model is not symmetrised when the norm of H − T·H·T⁻¹ over all bands "
        "exceeds this value, in eV.",
    )
    refinement: float = Field(1.0, ge=1, le=8, description="Factor by which the k-point spacing is divided.")
    max_k_points: int = Field(
        100_000, ge=100, le=10_000_000, description="Maximum number of k-points in one sampling of the zone."
    )
    wilson_loops: bool = Field(True, strict=True, description="Compute Wilson loop spectra for the figures.")
    z2pack_check: bool = Field(
        False,
        strict=True,
        description="Recompute Z2 with Z2Pack. A disagreement is noted and does not change the label, since "
        "Z2Pack can miss small gaps.",
    )
    vortex: bool = Field(True, strict=True, description="Compute the charges bound to a π flux.")
    vortex_positions: int = Field(3, ge=1, le=12, description="Number of flux positions in the cell.")
    vortex_distance: float = Field(
        2.0, ge=2, le=20, description="Shortest distance between the two vortices, in decay lengths."
    )
    vortex_max_distance: int = Field(
        120,
        ge=1,
        le=2000,
        description="Maximum distance between the vortices, in cells. If the gap requires more, there is no "
        "vortex result.",
    )
    vortex_cutoff: float = Field(
        0.02,
        ge=0,
        le=0.05,
        description="Truncation threshold of the channels across the branch cut, as a fraction of 2ħv/a.",
    )
    vortex_flux_steps: int = Field(
        16,
        ge=0,
        le=200,
        multiple_of=2,
        description="Even number of points of the vortex spectrum per flux quantum; 0 omits the spectrum.",
    )
    max_exchange_splitting: float = Field(
        0.02,
        gt=0,
        description="Maximum time-reversal splitting of the bands at the gap that is treated as noise, in "
        "eV. Above it, the class is undetermined. It is scaled down if the spectrum spans less than 2 eV.",
    )

    def __post_init__(self) -> None:
        require(
            self.spin_axis is None or any(self.spin_axis),
            f"spin_axis is {self.spin_axis!r}: give a list of numbers, not all zero, such as [0, 0, 1]",
        )


BALANCED = LabelSettings()
