"""The intermediate nodes between a structure and its Wannier model."""

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.dft.fit import BandFit
from aiida_topoml.dft.plan import Plan
from aiida_topoml.dft.projection import Projection


class DftPlanData(RecordData[Plan]):
    """The standard cell, k-points and band count of one Wannierisation attempt."""

    kind = "dft_plan"

    class AttributesModel(RecordData.AttributesModel):
        formula: str = Field(description="The formula of the primitive cell.")
        attempt: int = Field(description="The number of the attempt, counted from 1.")
        electrons: int = Field(description="The number of valence electrons, and so of occupied bands.")
        cutoff: float = Field(description="The wavefunction cutoff, in Ry.")
        grid: list[int] = Field(description="The number of k-points along each axis.")
        irreducible_points: int = Field(description="The number of k-points that pw.x computes.")
        bands: int = Field(description="The number of bands that pw.x computes.")

    def get_description(self) -> str:
        """Return the formula, grid, cutoff and band count in one line."""
        text = "{formula}: {grid[0]}×{grid[1]} grid, {cutoff:g} Ry, {electrons} of {bands} bands filled"
        return text.format(**self.base.attributes.all)


class ProjectionData(RecordData[Projection]):
    """The energies and spin matrices in the subspace of a model, on the full grid."""

    kind = "projection"

    class AttributesModel(RecordData.AttributesModel):
        functions: int = Field(description="The number of Wannier functions, spin included.")
        excluded_bands: int = Field(description="The number of DFT bands below those of the model.")
        parity_z2: int | None = Field(description="Z2 from the inversion parities of the DFT states.")

    def get_description(self) -> str:
        """Return the size of the subspace in one line."""
        return "{functions} functions above {excluded_bands} excluded bands".format(
            **self.base.attributes.all
        )


class BandFitData(RecordData[BandFit]):
    """The bands of a Wannier model and of DFT, and whether the model is accepted."""

    kind = "band_fit"

    class AttributesModel(RecordData.AttributesModel):
        formula: str = Field(description="The formula of the primitive cell.")
        accepted: bool = Field(description="Whether the model passed every check.")
        reason: str | None = Field(description="The reason for rejecting the model.")
        grid: list[int] = Field(description="The number of k-points along each axis.")
        band_error: float = Field(description="The largest error of the four bands at the gap, in eV.")
        relative_error: float = Field(description="The largest ratio of that error to the local direct gap.")
        rms_error: float = Field(description="The RMS error of all compared bands off the grid, in eV.")
        direct_gap: float = Field(description="The direct gap of DFT on the grid and check points, in eV.")
        indirect_gap: float = Field(description="The indirect gap of DFT on the same points, in eV.")
        time_reversal_residual: float = Field(description="The model's time-reversal residual, in eV.")
        parity_z2: int | None = Field(description="Z2 from the inversion parities of the DFT states.")

    @staticmethod
    def get_figures() -> Figures:
        """Return the plot functions by figure name."""
        from aiida_topoml.plotting.dft import plot_bands

        return {"bands": plot_bands}

    def get_description(self) -> str:
        """Return the grid, the acceptance and the largest error in one line."""
        values = self.base.attributes.all
        return (
            "{formula}: {grid[0]}×{grid[1]} grid, ".format(**values)
            + f"{'accepted' if values['accepted'] else 'rejected'}; it deviates from DFT by at most "
            f"{1e3 * values['band_error']:.0f} meV and {values['relative_error']:.1%} of the local gap"
        )
