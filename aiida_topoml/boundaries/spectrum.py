"""The eigenpairs of a flake nearest to an energy."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.boundaries.flake import Flake
from aiida_topoml.boundaries.resolvent import Torus
from aiida_topoml.electronic import Operator
from aiida_topoml.errors import TopomlError, require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.numerics.shift_invert import (
    compute_nearest_eigenvectors,
    get_basis_capacity,
    select_nearest_values,
)

_SHIFT_OFFSETS = (1.37e-5, -3.1e-4)  # eV: the resolvent is singular at the energy of an exact zero mode
_MAX_RESIDUAL = 1e-4  # eV


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """All eigenpairs of a flake that are closer to `target` than `next_distance`. Energies are in eV."""

    energies: FloatArray  # (state_count,): ascending
    vectors: ComplexArray  # (orbital_count, state_count)
    target: float
    next_distance: float  # from `target` to the nearest eigenvalue that is not included
    residual: float  # the largest ‖Hψ − Eψ‖, which bounds the error of each energy


def should_use_dense_solver(orbital_count: float, state_count: int) -> bool:
    """Decide whether full diagonalisation is cheaper than the Lanczos iteration.

    :param orbital_count: Dimension of the Hamiltonian.
    :param state_count: Number of requested eigenpairs.
    """
    return orbital_count <= max(400, 2 * get_basis_capacity(state_count))


def compute_eigenpairs(hoppings: Operator, flake: Flake, target: float, count: int) -> Eigenpairs:
    """Compute the eigenpairs of a flake nearest to an energy.

    :param hoppings: The periodic Hamiltonian in eV.
    :param flake: The orbitals to which it is restricted.
    :param target: The energy in eV.
    :param count: Minimum number of eigenpairs. More are returned to avoid splitting a degenerate level.
    """
    require(
        flake.orbital_count, "the polygon contains no orbital: give its vertices in cells along a1 and a2"
    )
    torus = Torus(hoppings, flake.mask)
    for offset in _SHIFT_OFFSETS:
        if should_use_dense_solver(flake.orbital_count, count):
            energies, vectors = np.linalg.eigh(torus.build_hamiltonian())
            indices, next_distance = select_nearest_values(energies, target, count)
            vectors = vectors[:, indices]
        else:
            vectors, next_distance = compute_nearest_eigenvectors(
                torus.factorise_resolvent(target + offset),
                flake.orbital_count,
                target + offset,
                target,
                count,
            )
        images = torus.apply_hamiltonian(vectors)
        energies, rotation = np.linalg.eigh(conjugate_transpose(vectors) @ images)  # Rayleigh-Ritz step
        vectors = vectors @ rotation
        residual = float(np.linalg.norm(images @ rotation - vectors * energies, axis=0).max())
        if residual < _MAX_RESIDUAL:
            return Eigenpairs(energies, torus.twist_phases * vectors, target, next_distance, residual)
    raise TopomlError(
        f"the eigenstates near {target} eV have a residual of {residual:.1g} eV, above the limit of "
        f"{_MAX_RESIDUAL:g} eV: shift the energy slightly"
    )
