"""Assigning spin operators to a model that has no spin matrices."""

from dataclasses import replace

import numpy as np

from aiida_topoml.electronic.exchange import compute_kramers_splitting, find_band_edge_residual
from aiida_topoml.electronic.kramers import (
    PAIR_ORDERS,
    PairOrder,
    build_kramers_matrix,
    build_pauli_spin,
    compute_time_reversal_residual,
    find_orbital_phases,
    find_time_reversal,
)
from aiida_topoml.electronic.model import TightBinding, compute_folding_shifts
from aiida_topoml.electronic.operators import Operator, kron
from aiida_topoml.electronic.source_settings import SpinOrder
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray

# eV; the time-reversal residual from noise is usually smaller, and that from an incorrect spin order is
# several eV.
_MAX_NOISE = 0.5
_MIN_RESIDUAL_RATIO = 4  # Minimum ratio of the time-reversal residuals of the two spin orders.
_ROUNDING_RESIDUAL = 2e-3  # eV; the residual of an exact symmetry, after the rounding of _hr.dat.
_ROUNDING_FRACTION = 4e-3  # Relative to the largest inter-cell hopping.
_MIN_SPINLESS_SPLITTING = 0.05  # eV; the Kramers splitting of a spinful model is much smaller.


def assign_spin(
    model: TightBinding,
    order: SpinOrder | None,
    has_spinors: bool | None,
    pair_centres: FloatArray | None,
    declared_order: PairOrder | None = None,
) -> TightBinding:
    """Add Pauli spin operators in `order`, or in the order inferred from the time-reversal residuals.

    :param order: The order that the user chose, or None.
    :param has_spinors: Whether the source declares the orbitals as spinors, or None if unspecified.
    :param pair_centres: One fractional centre per spin pair, shape (orbital_count / 2, 2), if only these are
        known.
    :param declared_order: The order declared in the source, used only if time reversal holds in both orders.
    :return: The model with its spin, doubled if it is spinless, or without spin if the order is ambiguous.
    """

    def expand_centres(order: PairOrder) -> TightBinding:
        if pair_centres is None:
            return model
        centres = np.tile(pair_centres, (2, 1)) if order == "block" else np.repeat(pair_centres, 2, axis=0)
        return replace(model, centres=centres)

    is_odd, rounding = model.orbitals % 2, _get_rounding_residual(model)
    if order == "spinless" or (order is None and (has_spinors is False or is_odd)):
        require(
            order or not has_spinors,
            f"spinors need an even number of orbitals, not {model.orbitals}: check the files",
        )
        return _add_second_spin(model)
    require(not is_odd, f"{model.orbitals} orbitals do not form spin pairs: use the spin order 'spinless'")
    if order is not None:
        note = f"The orbitals were taken as spin eigenstates in {order} order."
        return _add_pauli_spin(expand_centres(order), order, note)

    folded = {order: expand_centres(order).fold_centres() for order in PAIR_ORDERS}
    unitaries = {order: build_kramers_matrix(model.orbitals, order) for order in PAIR_ORDERS}
    residuals = {
        order: compute_time_reversal_residual(folded[order].hoppings, unitaries[order])
        for order in PAIR_ORDERS
    }
    best, other = sorted(PAIR_ORDERS, key=residuals.__getitem__)
    summary = f"{residuals[best]:.2g} eV in {best} order and {residuals[other]:.2g} eV in {other} order"
    if has_spinors is None and residuals[best] > rounding and _has_real_hoppings(model):
        require(
            residuals[best] > _MAX_NOISE and not _has_spin_structure(model),
            f"the hoppings are real, but the model may be spinful (time reversal is broken by {summary}): "
            "give the spin order (block, interleaved or spinless), or set spinors in a .win file",
        )
        return _add_second_spin(model)
    if declared_order and residuals[other] <= rounding:
        note = f"Spin was assumed in {declared_order} order, as Package in wt.in implies."
        return _add_pauli_spin(expand_centres(declared_order), declared_order, note)
    if residuals[other] > max(_MIN_RESIDUAL_RATIO * residuals[best], rounding) and (
        residuals[best] < _MAX_NOISE or find_band_edge_residual(folded[best], unitaries[best]) is None
    ):
        note = f"Spin was assumed, since there is no .spn file: time reversal is broken by {summary}."
        return _add_pauli_spin(expand_centres(best), best, note)
    note = (
        f"No spin was assumed, as its order is unclear: time reversal is broken by {summary}. "
        "Give the spin order (block, interleaved or spinless) if you know it."
    )
    return replace(expand_centres(best), notes=(*model.notes, note))


def _get_rounding_residual(model: TightBinding) -> float:
    """Return the tolerance in eV of the time-reversal residual, scaled down for small hoppings."""
    strongest = abs(model.hoppings.matrices[model.hoppings.intercell_mask]).max(initial=0)
    return float(np.clip(_ROUNDING_FRACTION * strongest, 1e-5, _ROUNDING_RESIDUAL))


def _has_real_hoppings(model: TightBinding) -> bool:
    """Return whether the hoppings are real up to a constant phase of each orbital."""
    return compute_time_reversal_residual(
        model.hoppings, find_orbital_phases(model.hoppings)
    ) < _get_rounding_residual(model)


def _has_spin_structure(model: TightBinding) -> bool:
    """Return whether `model` has Kramers-degenerate bands or two decoupled spin channels."""
    magnitudes, half = abs(model.hoppings.matrices).max(axis=0), model.orbitals // 2
    channel_coupling = min(magnitudes[:half, half:].max(), magnitudes[::2, 1::2].max())
    return (
        bool(channel_coupling < _ROUNDING_RESIDUAL)
        or compute_kramers_splitting(model) < _MIN_SPINLESS_SPLITTING
    )


def _add_pauli_spin(model: TightBinding, order: PairOrder, note: str) -> TightBinding:
    shifts = -compute_folding_shifts(model.centres)  # The members of a pair may belong to different cells.
    return replace(
        model,
        spin=tuple(component.shift_orbitals(shifts) for component in build_pauli_spin(model.orbitals, order)),
        spin_source=f"assumed {order}",
        time_reversal=build_kramers_matrix(model.orbitals, order),
        notes=(*model.notes, note),
    )


def _add_second_spin(model: TightBinding) -> TightBinding:
    """Double a spinless `model`, unless it breaks time reversal and so represents one spin channel."""
    folded = model.fold_centres()
    unitary = find_time_reversal(folded, square=1)
    assert unitary is not None  # Complex conjugation is always a candidate.
    residual = compute_time_reversal_residual(folded.hoppings, unitary)
    if residual > 10 * _get_rounding_residual(model):
        note = f"The model is spinless and breaks time reversal by {residual:.2g} eV: it was not doubled."
        return replace(model, time_reversal=unitary, notes=(*model.notes, note))
    note = (
        f"The model is spinless, so it has no spin-orbit coupling: its {model.orbitals} orbitals and "
        f"{model.occupied} occupied bands were doubled."
    )
    return replace(
        model,
        hoppings=Operator(model.hoppings.translations, kron(np.eye(2), model.hoppings.matrices)),
        occupied=2 * model.occupied,
        centres=np.tile(model.centres, (2, 1)),
        spin=build_pauli_spin(2 * model.orbitals, "block"),
        spin_source="doubled",
        time_reversal=kron(build_kramers_matrix(2, "block"), unitary),
        notes=(*model.notes, note),
    )
