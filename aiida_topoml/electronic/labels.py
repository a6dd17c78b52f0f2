"""The topological label of a model: its cross-checked invariants and its topological class."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from aiida_topoml.electronic.gaps import Gaps, refine_gaps
from aiida_topoml.electronic.invariants import Invariant, compute_chern, compute_z2
from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.sampling import format_k_point, get_gap_threshold, sample_zone
from aiida_topoml.electronic.sectors import (
    MIN_RELIABLE_SPIN_GAP,
    SpinChern,
    check_spin_axis,
    compute_spin_chern,
    find_class_ambiguity,
)
from aiida_topoml.electronic.settings import BALANCED, LabelSettings, Status
from aiida_topoml.electronic.spin_frame import recover_spin_frame
from aiida_topoml.electronic.time_reversal import (
    MAGNETIC_HINT,
    ROUNDING_RESIDUAL,
    Insulator,
    TimeReversal,
    prepare_insulator,
)
from aiida_topoml.electronic.vortex.charges import Vortex, compute_vortex_charges
from aiida_topoml.electronic.wilson import WilsonLoop, Z2PackCheck, compute_wilson_loops, run_z2pack_check

logger = logging.getLogger(__name__)

type TopologicalClass = Literal["trivial", "odd", "even"]

_INTERPOLATION_ERROR = 0.01  # eV: typical of a Wannier model


@dataclass(frozen=True, eq=False)
class Label:
    """The topological class of a model, and the invariants from which it follows."""

    status: Status
    reason: str | None
    topological_class: TopologicalClass | None
    formula: str
    occupied: int
    spin_source: str
    gaps: Gaps | None  # None if there is no model
    time_reversal: TimeReversal
    z2: Invariant
    chern: Invariant
    spin_chern: SpinChern
    spin_chern_z: SpinChern | None  # for s_z, if the axis was searched for
    vortex: Vortex
    wilson_loop: WilsonLoop | None
    spin_wilson_loop: WilsonLoop | None  # Wilson loop of the upper spin sector
    z2pack: Z2PackCheck | None
    notes: tuple[str, ...]
    magnetic_moment: float | None = None  # µB per cell; None if no spin-polarised calculation was run
    magnetic_energy_gain: float | None = None  # eV per cell below the non-magnetic state

    def summary(self) -> dict[str, Any]:
        """Return the results as JSON types, with energies in eV."""
        sectors, vortex, along_z = self.spin_chern, self.vortex, self.spin_chern_z
        return {
            "status": self.status,
            "reason": self.reason,
            "class": self.topological_class,
            "z2": self.z2.value,
            "spin_chern": sectors.value,
            "spin_axis": None if sectors.axis is None else list(sectors.axis),
            "spin_gap": sectors.spin_gap,
            "direct_gap": None if self.gaps is None else self.gaps.direct,
            "indirect_gap": None if self.gaps is None else self.gaps.indirect,
            "vortex": {
                "status": vortex.status,
                "parity": vortex.parity,
                "number": vortex.number,
                "reason": vortex.reason,
                "charges": [[charge.low, charge.high] for charge in vortex.charges],
            },
            "formula": self.formula,
            "occupied": self.occupied,
            "chern": self.chern.value,
            "chern_plus": sectors.plus,
            "chern_minus": sectors.minus,
            "spin_chern_z": None if along_z is None else along_z.value,
            "spin_gap_z": None if along_z is None else along_z.spin_gap,
            "operator_kind": sectors.operator_kind,
            "operator_parity": sectors.time_reversal_parity,
            "spin_source": self.spin_source,
            "time_reversal_square": self.time_reversal.square,
            "time_reversal_residual": self.time_reversal.residual,
            "z2pack_z2": None if self.z2pack is None else self.z2pack.z2,
            "magnetic_moment": self.magnetic_moment,
            "magnetic_energy_gain": self.magnetic_energy_gain,
            "notes": list(self.notes),
        }


def label(model: TightBinding, settings: LabelSettings = BALANCED) -> Label:
    """Compute the gaps, Z2, Chern and spin Chern numbers and vortex charges, and derive the class.

    :param model: The model, with energies in eV.
    :param settings: Tolerances, size limits, and which optional parts to compute.
    :return: A label whose status is "undetermined", with a reason, if no class can be derived.
    """
    check_spin_axis(model, settings)
    logger.info("gaps and time reversal")
    model = recover_spin_frame(model.fold_centres())
    insulator, gaps = _prepare_with_gaps(model, settings)
    z2, square = compute_z2(insulator), insulator.time_reversal.square

    logger.info("spin Chern number")
    sectors, along_z = compute_spin_chern(insulator, settings), None
    if settings.spin_axis is None and len(model.spin) == 3 and model.spin_source != "user":
        is_z = sectors.axis == (0, 0, 1)
        along_z = sectors if is_z else compute_spin_chern(insulator, replace(settings, spin_axis=(0, 0, 1)))
    ambiguity = find_class_ambiguity(insulator, settings, sectors) if square and z2.value != 1 else None

    vortex = Vortex("not_applicable", "the setting vortex is false")
    if settings.vortex:
        logger.info("vortex charges")
        vortex = compute_vortex_charges(insulator, settings)

    loop = spin_loop = check = None
    if settings.wilson_loops and not insulator.failure:
        logger.info("Wilson loops")
        loop, spin_loop = compute_wilson_loops(insulator.model, sectors if sectors.status == "ok" else None)
    if settings.z2pack_check and z2.status == "ok":
        logger.info("Z2 by Z2Pack")
        check = run_z2pack_check(insulator.model)

    result = Label(
        *determine_class(square, z2, sectors, vortex, ambiguity),
        formula=model.formula,
        occupied=model.occupied,
        spin_source=model.spin_source,
        gaps=gaps,
        time_reversal=insulator.time_reversal,
        z2=z2,
        chern=compute_chern(insulator),
        spin_chern=sectors,
        spin_chern_z=along_z,
        vortex=vortex,
        wilson_loop=loop,
        spin_wilson_loop=spin_loop,
        z2pack=check,
        notes=model.notes,
        magnetic_moment=model.magnetic_moment,
        magnetic_energy_gain=0.0 if model.magnetic_moment == 0 else None,
    )
    return result if insulator.failure else replace(result, notes=model.notes + _collect_notes(result, gaps))


def build_label_without_model(status: Status, reason: str, formula: str, occupied: int) -> Label:
    """Build the label of a material that has no tight-binding model.

    :param status: "undetermined" or "not_applicable"; it also applies to every invariant.
    :param reason: Why there is no model.
    :param formula: The chemical formula.
    :param occupied: Number of filled bands.
    """
    missing = Invariant(status, reason, None, 0, 0.0)
    return Label(
        status=status,
        reason=reason,
        topological_class=None,
        formula=formula,
        occupied=occupied,
        spin_source="none",
        gaps=None,
        time_reversal=TimeReversal(None, None, False),
        z2=missing,
        chern=missing,
        spin_chern=SpinChern(status, reason),
        spin_chern_z=None,
        vortex=Vortex(status, reason),
        wilson_loop=None,
        spin_wilson_loop=None,
        z2pack=None,
        notes=(),
    )


def _prepare_with_gaps(model: TightBinding, settings: LabelSettings) -> tuple[Insulator, Gaps]:
    """Run `prepare_insulator` on the folded `model`, and compute its gaps before symmetrisation."""
    insulator = prepare_insulator(model, settings)
    if insulator.time_reversal.symmetrised and (insulator.time_reversal.residual or 0) > ROUNDING_RESIDUAL:
        sampling = sample_zone(model, settings, half_zone=False)
        gaps = refine_gaps(model, sampling)
        if not sampling.failure and round(sampling.total[0]):
            return replace(insulator, failure=f"the model as given has a Chern number; {MAGNETIC_HINT}"), gaps
    else:
        gaps = insulator.gaps
    if gaps.direct < get_gap_threshold(model, settings) and not insulator.failure:
        location = format_k_point(np.array(gaps.direct_k))
        return replace(
            insulator, failure=f"the direct gap above band {model.occupied} closes at {location}"
        ), gaps
    return insulator, gaps


def determine_class(
    square: int | None, z2: Invariant, sectors: SpinChern, vortex: Vortex, ambiguity: str | None = None
) -> tuple[Status, str | None, TopologicalClass | None]:
    """Derive the status, the reason and the class from the invariants.

    :param square: T², or None for a model without time reversal.
    :param z2: The Z2 invariant.
    :param sectors: The spin Chern number and the kind of operator that defines it.
    :param vortex: The vortex result, whose parity must agree with the other invariants.
    :param ambiguity: Why the spin Chern number does not determine the class, from `find_class_ambiguity`.
    """
    if z2.status == "undetermined":
        return "undetermined", z2.reason, None
    if square is None:
        return "ok", "the model is magnetic: it has Chern numbers, but no Z2 or class", None
    parities = {"Z2": z2.value, "the vortex parity": vortex.parity}
    if sectors.operator_kind == "spin" and sectors.value is not None:
        parities["C_s mod 2"] = int(sectors.value) % 2
    if len(set(parities.values()) - {None}) > 1:
        values = ", ".join(f"{name} is {value}" for name, value in parities.items() if value is not None)
        return "undetermined", f"the invariants disagree: {values}", None
    if z2.value == 1:
        return "ok", None, "odd"
    context = "Z2 is 0, which leaves trivial or even" if z2.value == 0 else "T² = +1 gives no Z2"
    if sectors.value is not None and sectors.time_reversal_parity == "even":
        return "not_applicable", f"{context}, and the sectors of a T-even operator have no Chern number", None
    if sectors.value is None or ambiguity:
        return "undetermined", f"{context}, and {ambiguity or sectors.reason}", None
    return "ok", None, "trivial" if sectors.value == 0 else "odd" if sectors.value % 2 else "even"


def _collect_notes(result: Label, gaps: Gaps) -> tuple[str, ...]:
    """Collect the warnings and assumptions to report with the label `result`."""
    sectors, along_z, vortex = result.spin_chern, result.spin_chern_z, result.vortex
    notes, residual = [], result.time_reversal.residual or 0
    if result.time_reversal.symmetrised and residual > ROUNDING_RESIDUAL:
        notes.append(
            f"Time reversal was broken by {residual:.2g} eV and restored: the bands at the gap show no "
            "exchange splitting, and the gap stays open."
        )
    if gaps.indirect <= 0:
        notes.append("The bands overlap in energy: the invariants describe the bands of a semimetal.")
    if gaps.direct < _INTERPOLATION_ERROR:
        notes.append(
            "The direct gap is below 10 meV: the label holds for the model, but may not for the material."
        )
    if sectors.status != "ok" and result.status == "ok":
        notes.append(f"There is no spin Chern number: {sectors.reason}.")
    if sectors.status == result.status == "ok" and (sectors.spin_gap or 0) < MIN_RELIABLE_SPIN_GAP:
        notes.append("The spin gap is small: a slight change of the model or the axis may change C_s.")
    if sectors.status == "ok" and sectors.operator_kind == "pseudo-spin":
        notes.append("C_s is that of a pseudo-spin: it implies nothing about Z2 or about other operators.")
    if along_z is not None and along_z.value not in (None, sectors.value):
        notes.append(f"C_s depends on the axis: it is {along_z.value} for s_z.")
    if vortex.number and vortex.number % 2 == 0:
        notes.append("An even vortex number is unprotected and can be accidental: the class comes from C_s.")
    if result.z2pack is not None and result.z2pack.z2 != result.z2.value:
        outcome = "no Kramers pairs" if result.z2pack.z2 is None else f"Z2 = {result.z2pack.z2}"
        notes.append(f"Z2Pack disagrees: it finds {outcome}. It is known to miss small gaps at generic k.")
    return tuple(notes)
