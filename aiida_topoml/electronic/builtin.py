"""Built-in tight-binding models, in eV. Spin is the first factor of every Kronecker product."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy import cos, sin

from aiida_topoml.electronic.kramers import build_kramers_matrix, build_pauli_spin
from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import PAULI, Operator, kron
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid

_GAMMA = np.array([[kron(spin, orbital) for orbital in PAULI] for spin in PAULI])  # [i, j] is σ_i ⊗ τ_j


def build_gamma_matrix(spin: int, orbital: int) -> ComplexArray:
    """Build σ_spin ⊗ τ_orbital, where index 0 is the identity and 1 to 3 are the Pauli matrices."""
    return np.array(_GAMMA[spin, orbital])


def compute_hoppings(hamiltonian: Callable[[float, float], ComplexArray], hopping_range: int = 1) -> Operator:
    """Fourier-transform a Bloch Hamiltonian to its hoppings.

    :param hamiltonian: Maps kx and ky, in radians, to a matrix.
    :param hopping_range: The longest hopping along either axis, in cells.
    """
    size = 2 * hopping_range + 1
    k = build_k_grid(size, size)
    translations = np.rint(k * size).astype(np.int64) - hopping_range
    phases = np.exp(-2j * np.pi * translations @ k.T) / len(k)
    matrices = np.tensordot(phases, np.array([hamiltonian(*point) for point in 2 * np.pi * k]), 1)
    return Operator.from_terms(translations, np.where(abs(matrices) > 1e-14, matrices, 0))


def _build_four_band_model(hoppings: Operator) -> TightBinding:
    return TightBinding(
        hoppings,
        occupied=2,
        centres=np.zeros((4, 2)),
        spin=build_pauli_spin(4, "block"),
        spin_source="model",
        time_reversal=build_kramers_matrix(4, "block"),
    )


def build_bbh_model(delta: float = -1.5) -> TightBinding:
    """Build the model of Eq. 2 in A. C. Tyner's paper on spin-resolved topological insulators.

    :param delta: The mass Δ, in eV. The bands are inverted for −2 < Δ < 2.
    """

    def compute_hamiltonian(x: float, y: float) -> ComplexArray:
        kinetic = sin(x) * _GAMMA[1, 1] + sin(y) * _GAMMA[1, 2] + (cos(x) - cos(y)) * _GAMMA[1, 3]
        return np.asarray(kinetic + (delta + cos(x) + cos(y)) * _GAMMA[3, 0])

    return replace(
        _build_four_band_model(compute_hoppings(compute_hamiltonian)),
        spin=(Operator.from_on_site(build_gamma_matrix(3, 3)),),
        time_reversal=build_gamma_matrix(3, 1),
        notes=(
            "The paper's T = iσ2·K is not a symmetry of Eq. 2 and its σ3⊗τ0 has no gap: "
            "T = σ3⊗τ1·K and the pseudo-spin σ3⊗τ3 are used.",
        ),
    )


def build_bhz_model(mass: float = -1.0, coupling: float = 0.0) -> TightBinding:
    """Build the Bernevig-Hughes-Zhang model.

    :param mass: The mass term in eV. Z2 is 1 if its magnitude is between 0 and 2.
    :param coupling: An on-site term that mixes the spins, in eV.
    """

    def compute_hamiltonian(x: float, y: float) -> ComplexArray:
        dirac = sin(x) * _GAMMA[3, 1] + sin(y) * _GAMMA[0, 2] + (mass + cos(x) + cos(y)) * _GAMMA[0, 3]
        return np.asarray(dirac + coupling * _GAMMA[2, 2])

    return _build_four_band_model(compute_hoppings(compute_hamiltonian))


def build_double_bhz_model(mass: float = -1.0, coupling: float = 0.0) -> TightBinding:
    """Build the Bernevig-Hughes-Zhang model with d-wave orbital mixing, which has Z2 = 0.

    :param mass: The mass term in eV. C_s is 2 if its magnitude is below 2.
    :param coupling: The strength of the terms that mix the spins, in eV.
    """

    def compute_hamiltonian(x: float, y: float) -> ComplexArray:
        mixing = (cos(x) - cos(y)) * _GAMMA[0, 1] + sin(x) * sin(y) * _GAMMA[3, 2]
        spin_flip = coupling * (_GAMMA[2, 2] + sin(x) * _GAMMA[1, 0])
        return np.asarray(mixing + (mass + cos(x) + cos(y)) * _GAMMA[0, 3] + spin_flip)

    return _build_four_band_model(compute_hoppings(compute_hamiltonian))


def build_kane_mele_model(
    spin_orbit: float = 0.06, rashba: float = 0.05, staggering: float = 0.1
) -> TightBinding:
    """Build the Kane-Mele model with a nearest-neighbour hopping of 1 eV.

    :param spin_orbit: The intrinsic spin-orbit hopping between second neighbours, in eV.
    :param rashba: The Rashba hopping between nearest neighbours, in eV.
    :param staggering: The sublattice potential, in eV. Without `rashba`, Z2 is 1 below 3√3 · `spin_orbit`.
    """
    cell = np.array([[1, 0, 0], [0.5, math.sqrt(3) / 2, 0]])
    sites = np.array([[1, 1], [2, 2]]) / 3
    nearest, second = np.array([[0, 0], [-1, 0], [0, -1]]), np.array([[1, 0], [-1, 1], [0, -1]])
    directions = (sites[1] + nearest - sites[0]) @ cell[:, :2] * math.sqrt(3)
    forward = np.array(
        [
            np.kron(PAULI[0] + 1j * rashba * (PAULI[1] * y - PAULI[2] * x), [[0, 1], [0, 0]])
            for x, y in directions
        ]
        + [1j * spin_orbit * _GAMMA[3, 3]] * 3
    )
    hoppings = Operator.from_terms(
        np.concatenate([nearest, second, -nearest, -second, np.zeros((1, 2), np.int64)]),
        np.concatenate([forward, conjugate_transpose(forward), staggering * _GAMMA[0, 3][None]]),
    )
    return replace(_build_four_band_model(hoppings), cell=cell, centres=np.tile(sites, (2, 1)))


BUILTIN_MODELS: dict[str, Callable[..., TightBinding]] = {
    "bbh": build_bbh_model,
    "kane-mele": build_kane_mele_model,
    "bhz": build_bhz_model,
    "double-bhz": build_double_bhz_model,
}


def builtin_model(name: str, /, **parameters: float) -> TightBinding:
    """Build the built-in model `name`.

    :param name: A key of `BUILTIN_MODELS`.
    :param parameters: Values in eV that replace the model's defaults.
    """
    require(name in BUILTIN_MODELS, f"there is no model '{name}': choose from {', '.join(BUILTIN_MODELS)}")
    build_model = BUILTIN_MODELS[name]
    values = {key: parameter.default for key, parameter in inspect.signature(build_model).parameters.items()}
    for key, value in parameters.items():
        require(key in values, f"model '{name}' has no parameter '{key}': choose from {', '.join(values)}")
        require(
            isinstance(value, Real) and math.isfinite(value),
            f"parameter '{key}' is {value!r}: give a finite real number",
        )
    values |= parameters
    model = build_model(**values)
    description = ", ".join(f"{key} = {float(value):g}" for key, value in values.items())
    return replace(model, formula=name, notes=(f"Built-in model with {description}.", *model.notes))
