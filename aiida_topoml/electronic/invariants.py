"""The Z2 invariant and the Chern number of the occupied bands."""

from dataclasses import dataclass, replace

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.settings import BALANCED, LabelSettings, Status
from aiida_topoml.electronic.systems import OccupiedBands
from aiida_topoml.electronic.time_reversal import Insulator, prepare_insulator
from aiida_topoml.topology.invariants import compute_z2_invariant


@dataclass(frozen=True)
class Invariant:
    """The value of an integer invariant, or the reason why it is undetermined."""

    status: Status
    reason: str | None
    value: int | None
    k_points: int
    smallest_sampled_gap: float  # eV


def z2(model: TightBinding, settings: LabelSettings = BALANCED) -> Invariant:
    """Compute the Fu-Kane Z2 invariant, which needs a direct gap and time reversal with T² = −1.

    :param model: The model, with energies in eV.
    :param settings: Tolerances and size limits.
    """
    return compute_z2(prepare_insulator(model, settings))


def chern(model: TightBinding, settings: LabelSettings = BALANCED) -> Invariant:
    """Compute the Chern number (1/2π) ∫ curl A, with A = i⟨u|∇u⟩. It needs only a direct gap.

    :param model: The model, with energies in eV. It is not symmetrised.
    :param settings: Tolerances and size limits.
    """
    return compute_chern(prepare_insulator(model, replace(settings, magnetic=True)))


def compute_chern(insulator: Insulator) -> Invariant:
    """Compute the Chern number from the result of `prepare_insulator`."""
    if insulator.failure:
        return _build_invariant(insulator, "undetermined", insulator.failure)
    if insulator.time_reversal.square:
        return _build_invariant(insulator, "ok", value=0)  # The Berry curvature is odd in k.
    return _build_invariant(
        insulator, "ok", value=insulator.model.handedness * round(insulator.sampling.total[0])
    )


def compute_z2(insulator: Insulator) -> Invariant:
    """Compute the Z2 invariant from the result of `prepare_insulator`."""
    model, square = insulator.model, insulator.time_reversal.square
    if insulator.failure:
        return _build_invariant(insulator, "undetermined", insulator.failure)
    if square != -1 or (unitary := model.time_reversal) is None:
        cause = "T² = +1" if square else "the model is magnetic"
        return _build_invariant(
            insulator, "not_applicable", f"Z2 needs time reversal with T² = −1, and {cause}"
        )
    value = compute_z2_invariant(
        OccupiedBands(model), insulator.sampling, lambda vectors: unitary @ vectors.conj()
    )
    if value is None:
        reason = "the Wilson loops at k2 = 0 and 1/2 do not match the flux between them: raise refinement"
        return _build_invariant(insulator, "undetermined", reason)
    return _build_invariant(insulator, "ok", value=value)


def _build_invariant(
    insulator: Insulator, status: Status, reason: str | None = None, value: int | None = None
) -> Invariant:
    sampling = insulator.sampling
    return Invariant(status, reason, value, len(sampling.k_points), float(sampling.gaps.min()))
