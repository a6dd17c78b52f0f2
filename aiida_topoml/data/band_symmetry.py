"""The node for the plane group, irreps and multiplets of one photonic crystal."""

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.photonics import BandSymmetry


class BandSymmetryData(RecordData[BandSymmetry]):
    """The plane group of a crystal, and the irreps, kinds and Wilson loops of its multiplets."""

    kind = "band_symmetry"

    class AttributesModel(RecordData.AttributesModel):
        plane_group: str = Field(description="The plane group that labels the modes, such as p6mm.")
        structure_group: str = Field(
            description="The plane group of the permittivity, whose mirrors a gyromagnetic material breaks."
        )
        origin: list[float] = Field(description="The Cartesian origin of the standard cell, in units of a.")
        primitive_cell_count: int = Field(description="The number of primitive cells in the given cell.")
        polarization: str = Field(description="The polarisation: tm or te.")
        gyromagnetic: dict[str, float] | None = Field(None, description="The permeability, as mu and kappa.")
        multiplets: list[dict] = Field(
            description="The bands, irreps, kind, wyckoff_positions, gap and other results of each multiplet."
        )

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import band_symmetry

        return {
            "irreps": band_symmetry.plot_levels,
            "wilson": band_symmetry.plot_multiplet_wilson_loops,
            "curvature": band_symmetry.plot_berry_curvature,
            "fields": band_symmetry.plot_mode_fields,
        }

    def get_description(self) -> str:
        get = self.base.attributes.get
        kinds = ", ".join(multiplet["kind"] or "undetermined" for multiplet in get("multiplets"))
        return f"{get('polarization').upper()} multiplets in {get('plane_group')}: {kinds}"

    def format_details(self) -> list[str]:
        result = self.content
        vectors = "a1 = ({:.4g}, {:.4g}), a2 = ({:.4g}, {:.4g})".format(
            *result.lattice[0], *result.lattice[1]
        )
        lines = ["Standard cell: {}, origin ({:.4g}, {:.4g}).".format(vectors, *result.origin)]
        if result.primitive_cell_count > 1:
            lines.append(
                f"The given cell holds {result.primitive_cell_count} primitive cells. "
                "Band numbers and k-points refer to the primitive cell."
            )
        if result.structure_group != result.plane_group:
            lines.append(
                f"The gyromagnetic material breaks the mirrors and glides of {result.structure_group}."
            )
        for multiplet in result.multiplets:
            lines += ["", f"{multiplet.title.capitalize()}: {multiplet.describe_kind()}"]
            if multiplet.reason:
                lines.append(f"  Reason: {multiplet.reason}")
            if multiplet.irreps:
                points = (f"{point}: {', '.join(labels)}" for point, labels in multiplet.irreps.items())
                lines.append(f"  Irreps: {' | '.join(points)}")
                lines.append(f"  Margin: {multiplet.margin:.2%} ± {multiplet.error:.2%}")
            if multiplet.gap is not None:
                direct_gap = f"{multiplet.direct_gap:.2%} ± {multiplet.direct_gap_error:.2%}"
                lines.append(f"  Gap to the next band: complete {multiplet.gap:.1%}, direct {direct_gap}")
            if multiplet.berry_curvature and (valleys := multiplet.berry_curvature.valley_cherns):
                lines.append(
                    "  Valley Chern numbers (not quantised): {:+.2f} at K, {:+.2f} at −K".format(*valleys)
                )
        return lines
