"""On-site time-reversal operators T = U·K, for models whose centres lie in one cell."""

from typing import Literal

import numpy as np
import scipy.linalg

from aiida_topoml.electronic.model import SITE_TOLERANCE, TightBinding
from aiida_topoml.electronic.operators import PAULI, Operator, kron
from aiida_topoml.numerics.arrays import ComplexArray, IntArray, conjugate_transpose

PairOrder = Literal["block", "interleaved"]
PAIR_ORDERS: tuple[PairOrder, ...] = ("block", "interleaved")

_MAX_UNKNOWNS = 2500
_MIN_RESIDUAL_TO_FIT = 0.01  # eV
_PARITY_TOLERANCE = 0.2


def _expand_spin_matrix(matrix: ComplexArray, orbitals: int, order: PairOrder) -> ComplexArray:
    identity = np.eye(orbitals // 2)
    return kron(matrix, identity) if order == "block" else kron(identity, matrix)


def build_pauli_spin(orbitals: int, order: PairOrder) -> tuple[Operator, ...]:
    """Build (σx, σy, σz) for a basis of spin eigenstates.

    :param orbitals: Number of orbitals, spin included.
    :param order: "block" for ↑↑…↓↓, or "interleaved" for ↑↓↑↓….
    """
    return tuple(Operator.from_on_site(_expand_spin_matrix(pauli, orbitals, order)) for pauli in PAULI[1:])


def build_kramers_matrix(orbitals: int, order: PairOrder) -> ComplexArray:
    """Build U = iσy of T = U·K, for the basis of `build_pauli_spin` with the same arguments.

    :param orbitals: The number of orbitals, counting both spins.
    :param order: The order of the spin partners in the basis.
    """
    return _expand_spin_matrix(1j * PAULI[2], orbitals, order)


def compute_time_reversal_residual(hoppings: Operator, unitary: ComplexArray) -> float:
    """Compute the largest spectral norm of H − T·H·T⁻¹ on a k-grid, in eV, for T = `unitary`·K."""
    return 2 * hoppings.symmetrise_time_reversal(-1, unitary).compute_norm()


def get_time_reversal_parity(operator: Operator, unitary: ComplexArray) -> Literal["odd", "even", "mixed"]:
    """Classify `operator` under T = `unitary`·K, with a tolerance for Wannier interpolation noise."""
    limit = _PARITY_TOLERANCE * np.linalg.norm(operator.matrices) / 2
    even_part = operator.symmetrise_time_reversal(1, unitary).matrices
    if np.linalg.norm(even_part) < limit:
        return "odd"
    return "even" if np.linalg.norm(operator.matrices - even_part) < limit else "mixed"


def find_orbital_phases(hoppings: Operator) -> ComplexArray:
    """Find the diagonal U for which U·K is a symmetry if the hoppings are real up to orbital phases.

    The phases are propagated along a maximum spanning tree of the hoppings.

    :return: Shape (orbital_count, orbital_count). It is the identity for real hoppings.
    """
    squares = (hoppings.matrices**2).sum(axis=0)  # The argument of element (m, n) is that of U_mm / U_nn.
    phases, strengths = np.ones(hoppings.orbitals, complex), np.zeros(hoppings.orbitals, complex)
    pending = np.ones(hoppings.orbitals, bool)
    while pending.any():
        orbital = np.where(pending, abs(strengths), -1).argmax()
        pending[orbital] = False
        is_stronger = pending & (abs(squares[orbital]) > abs(strengths))
        strengths[is_stronger] = squares[orbital, is_stronger]
        phases[is_stronger] = phases[orbital] * np.exp(-1j * np.angle(strengths[is_stronger]))
    return np.diag(phases)


def find_time_reversal(model: TightBinding, square: int = -1) -> ComplexArray | None:
    """Find the on-site T = U·K that is closest to a symmetry of the hoppings and reverses the spin.

    :param model: A model whose centres lie in one cell.
    :param square: The value of T², −1 or 1.
    :return: U, or None if no candidate reverses the spin or the orbital count is odd with T² = −1.
    """
    orbitals = model.orbitals
    if square == -1 and orbitals % 2:
        return None
    spin = model.spin if len(model.spin) == 3 and model.spin_source != "user" else ()
    # T is a symmetry if O·U = sign · U·O* for each term: the sign is + for hoppings and − for spin.
    terms = np.concatenate([model.hoppings.matrices, *(component.matrices for component in spin)])
    signs = np.where(np.arange(len(terms)) < len(model.hoppings.matrices), 1, -1)
    probes = np.random.default_rng(0).normal(size=(orbitals, 8))
    images = signs[:, None, None] * terms.conj() @ probes

    def compute_residual(unitary: ComplexArray) -> float:
        reverses_spin = all(get_time_reversal_parity(component, unitary) == "odd" for component in spin)
        return compute_time_reversal_residual(model.hoppings, unitary) if reverses_spin else np.inf

    # The candidates use block spin order within groups of `size` orbitals. Size 2 is the interleaved order,
    # and intermediate sizes cover supercells.
    candidates = (
        [find_orbital_phases(model.hoppings)]
        if square == 1
        else [
            kron(np.eye(orbitals // size), build_kramers_matrix(size, "block"))
            for size in range(orbitals, 0, -2)
            if orbitals % size == 0
        ]
    )
    best = min(candidates, key=lambda unitary: np.linalg.norm(terms @ (unitary @ probes) - unitary @ images))
    residual = compute_residual(best)
    if residual > _MIN_RESIDUAL_TO_FIT:
        fitted = _fit_time_reversal(model, terms, signs, square)
        # Fitting noise reduces the residual only slightly, so a factor of 2 indicates a different gauge.
        if fitted is not None and compute_residual(fitted) < residual / 2:
            return fitted
    return best if np.isfinite(residual) else None


def _fit_time_reversal(
    model: TightBinding, terms: ComplexArray, signs: IntArray, square: int
) -> ComplexArray | None:
    """Fit the on-site unitary U of T = U·K by inverse iteration, or return None if none is found.

    U minimises Σ ‖O·U − sign · U·O*‖² over the matrices O in `terms`, subject to U = `square` · Uᵀ.

    :param model: The model whose centres determine which orbitals share a site.
    :param terms: The real-space matrices O(R) of the operators, shape (term_count, orbitals, orbitals).
    :param signs: The parity of each term under T: +1 if even, like a hopping, or −1 if odd, like a spin.
    :param square: T², which is +1 or −1.
    """
    rows, columns = np.triu_indices(model.orbitals, k=0 if square == 1 else 1)
    distances = abs(model.centres[rows] - model.centres[columns]).max(axis=-1)
    # In a large cell, `SITE_TOLERANCE` spans several sites, so only the closest orbital pairs are used.
    is_on_site = distances < np.sort(distances)[_MAX_UNKNOWNS:].min(initial=SITE_TOLERANCE) * (1 - 1e-6)
    rows, columns = rows[is_on_site], columns[is_on_site]
    if not len(rows):
        return None
    squares = (conjugate_transpose(terms) @ terms).sum(axis=0)

    def build_normal_matrix(left: IntArray, right: IntArray) -> ComplexArray:
        # O(−R) = O(R)†, so the four terms of the expanded squared norm are pairwise equal.
        first, second = np.ix_(rows, left), np.ix_(columns, right)
        total = squares[first] * (columns[:, None] == right) + (rows[:, None] == left) * squares[second]
        for sign, term in zip(signs, terms, strict=True):
            total -= 2 * sign * term[first] * term[second]
        return np.asarray(total)

    # Diagonal unknowns appear once in U and the others twice.
    weights = np.where(rows == columns, np.sqrt(0.5), 1)
    normal = build_normal_matrix(rows, columns) + square * build_normal_matrix(columns, rows)
    shift = 1e-10 * abs(squares).max() * np.eye(len(rows))
    factor = scipy.linalg.lu_factor(weights[:, None] * normal * weights + shift)
    unknowns = np.random.default_rng(0).normal(size=(len(rows), 2)) @ np.array([1, 1j])
    for _ in range(8):
        upper = np.zeros((model.orbitals, model.orbitals), complex)
        upper[rows, columns] = weights * scipy.linalg.lu_solve(factor, unknowns)
        unitary = scipy.linalg.polar(upper + square * upper.T)[0]
        unknowns = weights * unitary[rows, columns]
    return np.asarray(unitary) if np.allclose(unitary, square * unitary.T, atol=1e-9) else None
