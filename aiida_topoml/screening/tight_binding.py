"""An approximate Hamiltonian of any layer, from two-centre integrals between orbitals of neutral atoms.

It has no fitted parameters and no charge transfer. It provides features for a classifier, and is not accurate
enough for a label.
"""

from functools import cache

import numpy as np
from ase.units import Bohr, Hartree
from numpy.polynomial import chebyshev, legendre

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray
from aiida_topoml.screening import atoms
from aiida_topoml.screening.neighbours import find_pairs
from aiida_topoml.structures import Layer

_MIN_DISTANCE, _MAX_DISTANCE = 0.5, 7.5  # Å
_NODES = chebyshev.chebpts1(20)  # Chebyshev nodes for interpolating the integrals as a function of distance.
_ORBITAL_SHELLS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2])

# The five d orbitals as orthonormal, traceless, symmetric tensors.
_D_TENSORS = np.zeros((5, 3, 3))
_D_TENSORS[[0, 1, 2], [0, 1, 2], [1, 2, 0]] = _D_TENSORS[[0, 1, 2], [1, 2, 0], [0, 1, 2]] = 0.5**0.5
_D_TENSORS[3], _D_TENSORS[4] = np.diag([1, -1, 0]) / 2**0.5, np.diag([-1, -1, 2]) / 6**0.5
_ANGULAR_MOMENTUM = np.zeros((3, 9, 9), complex)
_ANGULAR_MOMENTUM[:, 1:4, 1:4] = -1j * np.cross(np.eye(3)[:, None], np.eye(3))
_ANGULAR_MOMENTUM[:, 4:, 4:] = 2 * np.einsum(
    "aij,kil,blj->kab", _D_TENSORS, _ANGULAR_MOMENTUM[:, 1:4, 1:4], _D_TENSORS
)
_SPIN = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2


@cache
def _build_quadrature() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the distance from the first atom, its harmonics and the weights on a prolate spheroidal grid.

    The last axis runs from the first atom to the second, so reversing it swaps the atoms.
    """
    (radial, radial_weights), (eta, eta_weights) = legendre.leggauss(32), legendre.leggauss(48)
    half_distance = (
        (_MIN_DISTANCE + (_NODES[:, None, None] + 1) / 2 * (_MAX_DISTANCE - _MIN_DISTANCE)) / Bohr / 2
    )
    fraction, xi_range = (radial[:, None] + 1) / 2, 10 / half_distance
    xi = 1 + xi_range * fraction**2
    weights = (
        half_distance**3 * (xi**2 - eta**2) * xi_range * fraction * np.outer(radial_weights, eta_weights)
    )
    cosine = (1 + xi * eta) / (xi + eta)
    sine, zero = np.sqrt(1 - cosine**2), 0 * cosine
    harmonics = np.array(  # indexed by m and l, each normalised over the cosine
        [
            [zero + 0.5**0.5, 1.5**0.5 * cosine, (5 / 8) ** 0.5 * (3 * cosine**2 - 1)],
            [zero, 0.75**0.5 * sine, 3.75**0.5 * sine * cosine],
            [zero, zero, (15 / 16) ** 0.5 * sine**2],
        ]
    )
    return half_distance * (xi + eta), harmonics.astype(np.float32), weights


@cache
def _interpolate_atom(number: int) -> tuple[FloatArray, FloatArray]:
    """Return the radial orbitals, and the potential minus the confinement, on the quadrature grid."""
    atom, radii = atoms.load_atom(number), _build_quadrature()[0]
    *orbitals, charge = (
        np.interp(radii, atoms.RADII[atoms.STORED_RADII], values)
        for values in (*atom.orbitals, atom.effective_charge)
    )
    return np.array(orbitals, np.float32), -charge / radii - atoms.compute_confinement_potential(
        number, radii
    )


@cache
def _compute_two_centre_integrals(first: int, second: int) -> FloatArray:
    """Return Chebyshev coefficients of the overlap and the Hamiltonian, shape (node_count, 2, m, l, l′).

    :param first: The atomic number of the atom with the orbital l.
    :param second: The atomic number of the atom with the orbital l′.
    """
    parity = (-1.0) ** np.add.outer(range(3), range(3))
    if first > second:
        return _compute_two_centre_integrals(second, first).swapaxes(-1, -2) * parity
    _, harmonics, weights = _build_quadrature()
    (left, left_potential), (right, right_potential) = _interpolate_atom(first), _interpolate_atom(second)
    # Each orbital is an eigenstate of its confined atom, which eliminates the kinetic energy.
    potential = (left_potential + right_potential[..., ::-1]) / 2
    factors = np.array([weights, weights * potential], np.float32)[:, None, None]
    bras, kets = (
        np.moveaxis(values.reshape(*values.shape[:-2], -1), -2, 0)
        for values in (factors * (harmonics * left), (harmonics * right)[None, ..., ::-1])
    )
    integrals = (bras @ kets.swapaxes(-1, -2)) * parity[:, None]
    levels = np.add.outer(atoms.load_atom(first).confined_levels, atoms.load_atom(second).confined_levels) / 2
    integrals[:, 1] = (integrals[:, 1] + levels * integrals[:, 0]) * Hartree
    return np.tensordot(np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)), integrals, 1)


def _build_slater_koster_blocks(first: IntArray, second: IntArray, vectors: FloatArray) -> FloatArray:
    """Return the overlap and the Hamiltonian between pairs of atoms, shape (pair_count, 2, 9, 9).

    :param first: The atomic number of the first atom of each pair, shape (pair_count,).
    :param second: The atomic number of the second atom of each pair, shape (pair_count,).
    :param vectors: The Cartesian bond vectors in Å, shape (pair_count, 3).
    """
    lengths = np.linalg.norm(vectors, axis=1)
    scaled_lengths = 2 * (lengths - _MIN_DISTANCE) / (_MAX_DISTANCE - _MIN_DISTANCE) - 1
    polynomials = chebyshev.chebvander(scaled_lengths, len(_NODES) - 1)
    integrals, pair_keys = np.zeros((len(vectors), 2, 3, 3, 3)), first * 1000 + second
    for key in np.unique(pair_keys).tolist():
        coefficients = _compute_two_centre_integrals(*divmod(key, 1000))
        integrals[pair_keys == key] = np.tensordot(polynomials[pair_keys == key], coefficients, 1)
    # The Slater-Koster table, as projectors onto the σ, π and δ components about the bond.
    axis = vectors / lengths[:, None]
    d_vectors = np.einsum("aij,pj->pai", _D_TENSORS, axis)
    sigma = np.hstack([np.ones((len(axis), 1)), axis, 1.5**0.5 * np.einsum("pai,pi->pa", d_vectors, axis)])
    transverse = np.eye(3) - axis[:, :, None] * axis[:, None]
    pi = np.hstack([0 * transverse[:, :1], transverse, 2**0.5 * d_vectors @ transverse])
    projectors = [sigma[:, :, None] * sigma[:, None], pi @ pi.swapaxes(1, 2)]
    projectors.append(np.eye(9) - projectors[0] - projectors[1])
    by_orbital = integrals.repeat([1, 3, 5], axis=-1).repeat([1, 3, 5], axis=-2)
    return np.sum(
        [by_orbital[:, :, m] * projector[:, None] for m, projector in enumerate(projectors)], axis=0
    )


def build_hamiltonians(layer: Layer, k_points: FloatArray) -> tuple[ComplexArray, ComplexArray, FloatArray]:
    """Build the Bloch Hamiltonians in the basis of Löwdin-orthogonalised orbitals.

    :param k_points: Fractional coordinates, shape (k_count, 2).
    :return: The spinless Hamiltonians in eV, shape (k_count, n, n); the spin-orbit term in eV, shape
        (2, 2, n, n); and the in-plane orbital centres in Å, shape (n, 2).
    """
    atom_count, table = len(layer.numbers), [atoms.load_atom(number) for number in layer.numbers.tolist()]
    translations, first, second, translation_indices, vectors = find_pairs(layer, _MAX_DISTANCE)
    used = np.flatnonzero([atom.orbitals[_ORBITAL_SHELLS].any(axis=1) for atom in table])
    matrices = np.zeros((len(translations), 2, atom_count, 9, atom_count, 9))
    matrices[translation_indices, :, first, :, second] = _build_slater_koster_blocks(
        layer.numbers[first], layer.numbers[second], vectors
    )
    matrices = matrices.reshape(len(translations), 2, 9 * atom_count, -1)[..., used[:, None], used]
    phases = 2 * np.pi * k_points @ translations.T
    bloch_sums = np.tensordot(np.cos(phases), matrices, 1) + 1j * np.tensordot(np.sin(phases), matrices, 1)
    levels = Hartree * np.concatenate([atom.levels[_ORBITAL_SHELLS] for atom in table])[used]
    eigenvalues, eigenvectors = np.linalg.eigh(bloch_sums[:, 0] + np.eye(len(used)))
    inverse_root = (eigenvectors / np.sqrt(eigenvalues.clip(1e-3))[:, None]) @ eigenvectors.conj().mT
    strengths = Hartree * np.concatenate([atom.spin_orbit[_ORBITAL_SHELLS] for atom in table])[used]
    site, orbital = np.divmod(used, 9)
    angular_momentum = _ANGULAR_MOMENTUM[:, orbital[:, None], orbital] * (site[:, None] == site) * strengths
    spin_orbit = np.einsum("kst,kab->stab", _SPIN, angular_momentum)
    hamiltonians = inverse_root @ (bloch_sums[:, 1] + np.diag(levels)) @ inverse_root
    return hamiltonians, spin_orbit, layer.positions[site, :2]
