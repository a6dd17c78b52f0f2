"""Chern numbers of the two sectors of a projected spin operator (Prodan's spin Chern number)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.electronic.kramers import get_time_reversal_parity
from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.sampling import describe_failure, format_k_point, sample_zone
from aiida_topoml.electronic.settings import BALANCED, LabelSettings, Status
from aiida_topoml.electronic.spin_axis import AxisSearch, count_lower_sector, project_spin
from aiida_topoml.electronic.spin_frame import MAX_SPIN_FLIP_FRACTION, find_spin_domains, recover_spin_frame
from aiida_topoml.electronic.systems import project_operator
from aiida_topoml.electronic.time_reversal import Insulator, prepare_insulator
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.topology.berry_flux import BerryFlux
from aiida_topoml.topology.invariants import round_winding

MIN_RELIABLE_SPIN_GAP = 0.2  # for an operator with eigenvalues ±1
DOMINANT_SPIN_GAP = 1.0  # half the maximum spin gap; at or above it, perpendicular axes are not checked
_MIN_GAP_RATIO = 1.005  # minimum ratio of spin gaps for switching to another axis
_MAX_SEARCH_ROUNDS = 8
_SPIN_GAP_TOLERANCE = 5e-4
_MAX_DOMAIN_COUNT = 16
_SPIN_HINT = "add the .spn file and U matrices, or give the operator"


@dataclass(frozen=True)
class SpinChern:
    """Chern numbers of the two sectors of P·s·P, or the reason why they are undetermined."""

    status: Status
    reason: str | None
    plus: int | None = None
    minus: int | None = None
    spin_gap: float | None = None  # the minimum over the zone; 2 when spin is conserved
    axis: tuple[float, ...] | None = None  # unit vector in the span of the model's `spin`
    lower_sector_bands: int | None = None
    time_reversal_parity: Literal["odd", "even", "mixed"] | None = None  # None without time reversal
    operator_kind: Literal["spin", "pseudo-spin"] | None = None
    k_points: int = 0

    @property
    def value(self) -> float | None:
        """The magnitude of (C₊ − C₋)/2. It is an int unless the total Chern number is odd."""
        if self.plus is None or self.minus is None:
            return None
        difference = abs(self.plus - self.minus)
        return difference / 2 if difference % 2 else difference // 2


def spin_chern(
    model: TightBinding, settings: LabelSettings = BALANCED, *, axis: ArrayLike | None = None
) -> SpinChern:
    """Compute the spin Chern number.

    :param model: The model, with energies in eV.
    :param settings: Tolerances and size limits.
    :param axis: One component per spin operator. By default, the axis with the largest spin gap is used.
    """
    if axis is not None:
        settings = replace(settings, spin_axis=tuple(np.asarray(axis, float).ravel().tolist()))
    check_spin_axis(model, settings)
    return compute_spin_chern(prepare_insulator(recover_spin_frame(model.fold_centres()), settings), settings)


def check_spin_axis(model: TightBinding, settings: LabelSettings) -> None:
    """Raise `InputError` unless `settings.spin_axis` has one component per spin operator of `model`."""
    if settings.spin_axis is not None and model.spin:
        require(
            len(settings.spin_axis) == len(model.spin),
            f"the spin axis has {len(settings.spin_axis)} components: give {len(model.spin)}",
        )


def compute_spin_chern(insulator: Insulator, settings: LabelSettings) -> SpinChern:
    """Compute the spin Chern number of a prepared model whose spin frame has been recovered.

    :param insulator: The prepared model, with its time reversal and zone sampling.
    :param settings: The sampling settings. If `spin_axis` is None, the axis is chosen by its spin gap.
    """
    if insulator.failure:
        return SpinChern("undetermined", insulator.failure)
    if not insulator.model.spin:
        reason = (
            "the spin of the orbitals is unknown: add the .spn file and U matrices, or give the spin order"
        )
        return SpinChern("undetermined", reason)
    if settings.spin_axis is not None or len(insulator.model.spin) == 1:
        axis = np.array(settings.spin_axis or (1.0,))
        result = _compute_along_axis(insulator, settings, axis / np.linalg.norm(axis))[0]
    else:
        result = _compute_along_best_axis(insulator, settings)
    if result.status == "ok" and (problem := _find_frame_dependence(insulator, settings, result)):
        return replace(
            result, status="undetermined", reason=f"{problem}: {_SPIN_HINT}", plus=None, minus=None
        )
    return result


def find_class_ambiguity(insulator: Insulator, settings: LabelSettings, result: SpinChern) -> str | None:
    """Return the reason why the spin Chern number does not determine the class, or None if it does.

    The spin gap can close while the energy gap stays open, so a weak perturbation can change C_s if the spin
    gap is below `MIN_RELIABLE_SPIN_GAP`. Below `DOMINANT_SPIN_GAP`, the results along two perpendicular axes
    must also be consistent with the class.

    :param insulator: The prepared model, with its time reversal and zone sampling.
    :param settings: The settings for sampling the perpendicular axes.
    :param result: The result of `compute_spin_chern` for the same arguments.
    """
    model, axis = insulator.model, np.array(result.axis)
    if result.value is None or result.spin_gap is None:
        return result.reason
    norm = Operator.from_linear_combination(axis, model.spin).compute_norm()
    summary = f"C_s = {result.value} has a spin gap of {result.spin_gap:.2g}"
    remedy = "if the layer has a mirror plane, give the mirror as the operator"
    if result.spin_gap < MIN_RELIABLE_SPIN_GAP * norm:
        return f"{summary}, below the {MIN_RELIABLE_SPIN_GAP * norm:.2g} that a class needs: {remedy}"
    if result.spin_gap >= DOMINANT_SPIN_GAP * norm or len(axis) != 3 or model.spin_source == "user":
        return None
    in_plane = np.linalg.svd([axis, np.cross(*model.cell)])[2][2]
    others = [_compute_along_axis(insulator, settings, a)[0] for a in (in_plane, np.cross(axis, in_plane))]
    # An in-plane spin maps the two sectors of a mirror onto each other. If its gap is open, their Chern
    # numbers are therefore equal, and so zero.
    if result.value == 0 and others[0].value is None:
        return f"{summary}, and that of an in-plane axis closes, as for a mirror Chern insulator: {remedy}"
    for other in others:
        if 2 * _get_open_gap(other) > result.spin_gap and (other.value == 0) != (result.value == 0):
            return (
                f"{summary}, but along a perpendicular axis C_s = {other.value} has a spin gap of "
                f"{other.spin_gap:.2g}: {remedy}"
            )
    return None


def _find_frame_dependence(insulator: Insulator, settings: LabelSettings, result: SpinChern) -> str | None:
    """Return a message if `result` depends on spin directions that the hoppings do not determine.

    C_s of `insulator` is recomputed with `settings` after reversing the spin of one domain at a time.
    """
    model, axis = insulator.model, np.array(result.axis)
    if (domains := find_spin_domains(model, axis)) is None:
        return None
    if domains.spin_flip_fraction > MAX_SPIN_FLIP_FRACTION:
        return (
            f"the orbitals are not spin eigenstates in any frame ({domains.spin_flip_fraction:.0%} of the "
            "hopping weight flips the assumed spin)"
        )
    problem = (
        f"the hoppings do not fix the relative spin direction of {len(domains.masks)} groups of orbitals"
    )
    if len(domains.masks) > _MAX_DOMAIN_COUNT:
        return problem
    # C_s is additive over domains, so it is unique if no single reversal changes its magnitude.
    # With at most two domains, reversing the first is redundant up to a global sign.
    spin = Operator.from_linear_combination(axis, model.spin)
    for mask in domains.masks[1 if len(domains.masks) <= 2 else 0 :]:
        reversed_spin = Operator(spin.translations, np.where(mask, -1, 1) * spin.matrices)
        alternative = replace(insulator, model=replace(model, spin=(reversed_spin,)))
        other = _compute_along_axis(alternative, settings, np.ones(1))[0]
        if other.value not in (None, result.value):
            values = " or ".join(map(str, sorted([other.value, result.value], key=str)))
            return f"{problem}, which makes C_s {values}"
    return None


def _compute_along_best_axis(insulator: Insulator, settings: LabelSettings) -> SpinChern:
    """Compute C_s along the axis with the largest spin gap, preferring σz within `_MIN_GAP_RATIO`.

    The search starts on the k-points of `insulator`, and each candidate axis is sampled with `settings`.
    """
    model, unitary, k_points = insulator.model, insulator.model.time_reversal, insulator.sampling.k_points
    best, critical_k = _compute_along_axis(insulator, settings, np.eye(len(model.spin))[-1])
    if model.spin_source != "user" and _get_open_gap(best) * _MIN_GAP_RATIO >= 2:
        return best
    is_odd = unitary is not None and all(get_time_reversal_parity(s, unitary) == "odd" for s in model.spin)
    if unitary is not None and not is_odd:
        k_points = np.concatenate([k_points, -k_points])
    search = AxisSearch(model, k_points, model.occupied // 2 if is_odd else None)
    for _ in range(_MAX_SEARCH_ROUNDS):
        search.add_points(critical_k)
        axis, gap_bound = search.find_best_axis()
        if gap_bound <= _get_open_gap(best) * _MIN_GAP_RATIO:
            break
        result, critical_k = _compute_along_axis(insulator, settings, axis)
        if _get_open_gap(result) > _get_open_gap(best) * _MIN_GAP_RATIO:
            best = result
    return best


def _get_open_gap(result: SpinChern) -> float:
    return (result.spin_gap or 0) if result.status == "ok" else 0


def _compute_along_axis(
    insulator: Insulator, settings: LabelSettings, axis: FloatArray
) -> tuple[SpinChern, FloatArray]:
    """Return the `SpinChern` along `axis`, and the k-points of the lowest minima of its spin gap.

    `axis` has one coefficient per spin operator of `insulator`. The `minimum_spin_gap` of `settings` is
    scaled by the norm of that linear combination.
    """
    model, unitary = insulator.model, insulator.model.time_reversal
    operator = Operator.from_linear_combination(axis, model.spin)
    parity = None if unitary is None else get_time_reversal_parity(operator, unitary)
    # Without T the parity is undefined, so `spin_source` determines whether the operator is a spin.
    is_spin = model.spin_source != "user" if unitary is None else parity == "odd"
    result = SpinChern(
        "undetermined",
        None,
        axis=tuple(axis.tolist()),
        time_reversal_parity=parity,
        operator_kind="spin" if is_spin and insulator.time_reversal.square != 1 else "pseudo-spin",
    )
    min_gap = float(np.clip(settings.minimum_spin_gap * operator.compute_norm(), 1e-9, 2))
    settings = replace(settings, minimum_spin_gap=min_gap)
    # T exchanges the sectors of an odd operator, so their sizes are equal and half the zone suffices.
    is_odd = (
        unitary is not None
        and model.occupied % 2 == 0
        and operator.symmetrise_time_reversal(1, unitary).compute_norm() < min_gap / 4
    )
    lower_count = model.occupied // 2 if is_odd else count_lower_sector(axis, project_spin(model))
    if not 0 < lower_count < model.occupied:
        reason = "the operator has one sign on all occupied bands, so it defines no sectors"
        return replace(result, reason=reason), np.zeros((1, 2))

    sampling, numbers = _compute_sector_numbers(model, settings, operator, lower_count, half_zone=is_odd)

    def compute_spin_gap(k: FloatArray) -> float:
        vectors = np.linalg.eigh(model.hoppings.evaluate(k))[1][:, : model.occupied]
        levels = np.linalg.eigvalsh(project_operator(operator, vectors, k))
        return float(levels[lower_count] - levels[lower_count - 1])

    gaps, critical_k = find_local_minima(
        compute_spin_gap,
        sampling.k_points,
        sampling.gaps[:, 1],
        starts=3 if np.ptp(sampling.gaps[:, 1]) > _SPIN_GAP_TOLERANCE else 1,
        tolerance=_SPIN_GAP_TOLERANCE,
    )
    result = replace(
        result, spin_gap=float(gaps[0]), lower_sector_bands=lower_count, k_points=len(sampling.k_points)
    )
    if numbers is None or gaps[0] < min_gap:
        closing = f"the spin gap closes at {format_k_point(critical_k[0])}"
        return replace(result, reason=describe_failure(model, settings, sampling) or closing), critical_k
    return replace(result, status="ok", minus=numbers[0], plus=numbers[1]), critical_k


def _compute_sector_numbers(
    model: TightBinding, settings: LabelSettings, operator: Operator, lower_count: int, *, half_zone: bool
) -> tuple[BerryFlux, tuple[int, int] | None]:
    """Return the Berry flux sampling, and the Chern numbers (C₋, C₊) if it converged.

    `model`, `settings`, `lower_count` and `half_zone` are passed to `sample_zone`, with `operator` as its
    `spin`. If half the zone gives no integer, the full zone is sampled.
    """
    sampling = sample_zone(model, settings, half_zone=half_zone, spin=operator, lower_count=lower_count)
    if sampling.failure:
        return sampling, None
    minus, plus = model.handedness * sampling.total
    if not half_zone:
        return sampling, (round(minus), round(plus))
    if (number := round_winding(plus - minus)) is None:
        return _compute_sector_numbers(model, settings, operator, lower_count, half_zone=False)
    return sampling, (-number, number)
