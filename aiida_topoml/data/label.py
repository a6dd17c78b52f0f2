"""The node for the topological label of a material."""

from typing import Any

from pydantic import Field

from aiida_topoml.data.base import Figures, RecordData
from aiida_topoml.electronic import Invariant, Label, SpinChern, Vortex
from aiida_topoml.io.formatting import strip_control_characters


class LabelData(RecordData[Label]):
    """The class of a material, with its gaps, invariants, Wilson loops and vortex spectra."""

    kind = "label"

    class AttributesModel(RecordData.AttributesModel):
        formula: str = Field(description="The chemical formula, or the name of a built-in model.")
        status: str = Field(description="One of ok, undetermined and not_applicable.")
        reason: str | None = Field(description="The reason why the class is null.")
        topological_class: str | None = Field(description="One of trivial, odd and even.")
        z2: int | None = Field(description="The Z2 invariant.")
        z2pack_z2: int | None = Field(description="Z2 as Z2Pack recomputed it, if z2pack_check was set.")
        chern: int | None = Field(description="The Chern number.")
        spin_chern: float | None = Field(
            description="The magnitude of the spin Chern number, which is a half-integer only in a magnet."
        )
        spin_gap: float | None = Field(description="The smallest gap of P·s·P; 2 if spin is conserved.")
        operator_kind: str | None = Field(description="Whether the operator s is a spin or a pseudo-spin.")
        direct_gap: float | None = Field(description="The smallest direct gap, in eV.")
        indirect_gap: float | None = Field(description="The indirect gap, in eV; negative for an overlap.")
        vortex_status: str = Field(description="The status of the vortex calculation alone.")
        vortex_number: int | None = Field(description="The smallest charge that a π-flux vortex binds.")
        magnetic_moment: float | None = Field(
            None, description="The magnetic moment in µB per cell, if a spin-polarised calculation was run."
        )
        magnetic_energy_gain: float | None = Field(
            None, description="The energy of the non-magnetic minus the magnetic state, in eV per cell."
        )

    @staticmethod
    def build_attributes(content: Label) -> dict[str, Any]:
        summary = content.summary()
        vortex = {f"vortex_{key}": value for key, value in summary["vortex"].items()}
        return summary | vortex | {"topological_class": summary["class"]}

    @staticmethod
    def get_figures() -> Figures:
        from aiida_topoml.plotting import electronic as plots

        return {
            "wilson": plots.wilson_loop,
            "vortex": plots.vortex_spectrum,
            "density": plots.vortex_density,
            "core": plots.vortex_core,
        }

    def get_description(self) -> str:
        get = self.base.attributes.get
        invariants = {"Z2": get("z2"), "C_s": get("spin_chern"), "C": get("chern")}
        if get("topological_class"):  # Time reversal makes the Chern number zero.
            del invariants["C"]
        status = "magnetic" if get("status") == "ok" else get("status").replace("_", " ")
        parts = [get("topological_class") or status]
        parts += [f"{name} = {value}" for name, value in invariants.items() if value is not None]
        if moment := get("magnetic_moment", None):
            parts.append(f"{moment:.2f} µB")
        return f"{get('formula') or 'model'}: {', '.join(parts)}"

    def format_details(self) -> list[str]:
        return format_label(self.content)


def format_label(label: Label) -> list[str]:
    """Return one line for each result of `label`, with the reason for any that is missing."""

    def format_result(result: Label | Invariant | SpinChern | Vortex, value: object) -> str:
        if result.status == "ok":
            return str(value)
        has_own_reason = result is label or str(result.reason) not in str(label.reason)
        return result.status.replace("_", " ") + (f": {result.reason}" if has_own_reason else "")

    rows = [("Class", format_result(label, label.topological_class or "none, since the model is magnetic"))]
    if label.magnetic_moment is not None:
        gain = label.magnetic_energy_gain
        energy = f", {gain:.3g} eV per cell below the non-magnetic state" if gain else ""
        rows.append(("Moment", f"{label.magnetic_moment:.2f} µB per cell{energy}"))
    if label.gaps is not None:
        sectors, vortex = label.spin_chern, label.vortex
        axis = ", ".join(f"{round(value, 2) + 0.0:.2f}" for value in sectors.axis or ())
        operator = (sectors.operator_kind or "spin") + (f" along ({axis})" if "," in axis else "")
        if sectors.time_reversal_parity not in ("odd", None):
            operator += f", {sectors.time_reversal_parity} under T"
        spin_chern = f"{sectors.value}  for the {operator}; spin gap {sectors.spin_gap or 0:.3f}"
        charges = ", ".join(f"({charge.low}, {charge.high})" for charge in vortex.charges)
        vortex_number = f"{vortex.number}  from the charges {charges} at the gap edges"
        rows += [
            ("Gaps", f"{label.gaps.direct:.4g} eV direct, {label.gaps.indirect:.4g} eV indirect"),
            ("Z2", format_result(label.z2, label.z2.value)),
            ("Spin Chern", format_result(sectors, spin_chern)),
            ("Vortex number", format_result(vortex, vortex_number)),
        ]
    if label.status == "ok" and not label.topological_class:
        rows.append(("Chern", format_result(label.chern, label.chern.value)))
    rows += [("Note", note) for note in label.notes]
    return [strip_control_characters(f"{name:<15}{text}") for name, text in rows]
