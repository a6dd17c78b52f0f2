"""Valence orbitals of the neutral atoms, in the scalar-relativistic local density approximation.

Solving all atoms is slow, so the results are packaged as `atoms.npz`, which
``python -m aiida_topoml.screening.atoms`` writes. This module uses hartree and bohr.
"""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from ase.units import Bohr, alpha

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.screening import elements

type Shell = tuple[int, int]  # (n, l)

MAX_ATOMIC_NUMBER = 94
RADII = np.geomspace(1e-5, 40, 801)
STORED_RADII = slice(320, None, 3)
_LOG_STEP = np.log(RADII[1] / RADII[0])
_CONFINEMENT_RADIUS = 1.85  # in covalent radii, as in the DFTB of Koskinen and Mäkinen
_TABLE_PATH = Path(__file__).with_suffix(".npz")


@dataclass(frozen=True, eq=False)
class Atom:
    """The s, p and d valence shells of an element. An absent shell has a zero orbital."""

    valence_electrons: float
    levels: FloatArray  # (3,), of the free atom
    spin_orbit: FloatArray  # (3,), ξ of ξ L·S
    orbitals: FloatArray  # (3, radius_count), R(r) of the confined atom
    confined_levels: FloatArray  # (3,)
    effective_charge: FloatArray  # (radius_count,), −r V(r) of the confined atom


def compute_confinement_potential(number: int, radii: FloatArray) -> FloatArray:
    """Compute the harmonic potential that contracts the orbitals as in a solid.

    :param number: The atomic number.
    :param radii: Distances from the nucleus in bohr, of any shape.
    :return: The potential in hartree.
    """
    return (radii * Bohr / (_CONFINEMENT_RADIUS * elements.RADIUS[number])) ** 2


def _get_configuration(number: int) -> tuple[dict[Shell, float], list[Shell]]:
    """Return the occupation of every shell, and the valence shells. The f shell is in the core."""
    period, group = int(elements.PERIOD[number]), int(elements.GROUP[number])
    s, p, d = (period, 0), (period, 1), (period - 1, 2)
    valence: dict[Shell, float]
    if period == 1:
        valence = {s: number}
    elif group > 12:
        valence = {s: 2, p: group - 12}
    elif period < 4:
        valence = {s: group, p: 0}
    else:  # In a solid, a transition metal has about one s electron.
        s_count = {1: 1, 2: 2, 3: 1.5, 4: 1.5, 12: 2}.get(group, 1)
        valence = {s: s_count, p: 0, d: group - s_count}
    occupations, remaining = dict(valence), number - sum(valence.values())
    shells = [(n, momentum) for n in range(1, 8) for momentum in range(min(n, 4))]
    for shell in sorted(shells, key=lambda shell: (sum(shell), shell)):
        if shell not in valence and remaining:
            occupations[shell] = min(remaining, 4 * shell[1] + 2)
            remaining -= occupations[shell]
    return occupations, list(valence)


def _solve_radial_equation(
    potential: FloatArray, confinement: FloatArray, shells: list[Shell]
) -> dict[Shell, tuple[float, FloatArray]]:
    """Return the level and R(r) of each shell in the zeroth-order regular approximation (ZORA).

    :param potential: The atomic potential on `RADII`, in hartree.
    :param confinement: The confining potential on `RADII`, in hartree.
    :param shells: The quantum numbers (n, l) of the shells to solve for.
    """
    from scipy.linalg import eigh_tridiagonal

    kinetic = RADII / (2 - alpha**2 * potential)
    coupling = np.sqrt(kinetic[1:] * kinetic[:-1]) / _LOG_STEP**2
    volume, states = RADII**3, {}
    for momentum in {shell[1] for shell in shells}:
        state_count = max(shell[0] for shell in shells if shell[1] == momentum) - momentum
        stiffness = np.r_[0, coupling] + np.r_[coupling, coupling[-1]] + momentum * (momentum + 1) * kinetic
        levels, vectors = eigh_tridiagonal(
            stiffness / volume + potential + confinement,
            -coupling / np.sqrt(volume[1:] * volume[:-1]),
            select="i",
            select_range=(0, state_count - 1),
            tol=1e-9,
        )
        for n, (level, vector) in enumerate(zip(levels, vectors.T, strict=True), momentum + 1):
            outer_sign = np.sign(vector[abs(vector) > 0.05][-1])
            states[n, momentum] = level, outer_sign * vector / np.sqrt(volume * _LOG_STEP)
    return states


def _compute_screening_potential(density: FloatArray) -> FloatArray:
    """Sum the Hartree, exchange and Hedin-Lundqvist correlation potentials."""
    charges = 4 * np.pi * density * RADII**3 * _LOG_STEP
    hartree = (charges.cumsum() - charges) / RADII + (charges / RADII)[::-1].cumsum()[::-1]
    exchange = -np.cbrt(3 * density / np.pi)
    return hartree + exchange - 0.0225 * np.log1p(21 * np.cbrt(4 * np.pi * density / 3))


def _run_scf(number: int, confinement: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the self-consistent potential, and the levels and orbitals of the valence shells.

    :param number: The atomic number.
    :param confinement: The confining potential on `RADII`, in hartree.
    """
    occupations, valence = _get_configuration(number)
    potential = -(1 + (number - 1) / (1 + 0.6 * np.cbrt(number) * RADII) ** 2) / RADII
    for _ in range(200):
        states = _solve_radial_equation(potential, confinement, list(occupations))
        density = sum(count * states[shell][1] ** 2 for shell, count in occupations.items()) / (4 * np.pi)
        residual = _compute_screening_potential(np.asarray(density)) - number / RADII - potential
        if abs(residual * RADII)[RADII < 10].max() < 1e-4:
            levels, orbitals = zip(*(states[shell] for shell in valence), strict=True)
            padding = (0, 3 - len(valence))
            return potential, np.pad(levels, padding), np.pad(orbitals, (padding, (0, 0)))
        potential = potential + 0.3 * residual
    raise ArithmeticError(f"The self-consistent field of atomic number {number} did not converge.")


def solve_atom(number: int) -> Atom:
    """Solve the free and the confined atom with the atomic number `number`."""
    # A weak confinement at large radius localises the empty shells, which are weakly bound in a neutral atom.
    potential, levels, orbitals = _run_scf(number, (RADII / 16) ** 6)
    coupling = 2 * (alpha / (2 - alpha**2 * potential)) ** 2 * np.gradient(potential, RADII) / RADII
    spin_orbit = orbitals**2 @ (coupling * RADII**3 * _LOG_STEP) * [0, 1, 1]
    potential, confined_levels, orbitals = _run_scf(number, compute_confinement_potential(number, RADII))
    occupations, valence = _get_configuration(number)
    electron_count, charge = sum(occupations[shell] for shell in valence), -(potential * RADII)[STORED_RADII]
    return Atom(electron_count, levels, spin_orbit, orbitals[:, STORED_RADII], confined_levels, charge)


@cache
def load_atom(number: int) -> Atom:
    """Load the tabulated result of `solve_atom` for the atomic number `number`."""
    with np.load(_TABLE_PATH) as table:
        return Atom(**{name: values[number - 1].astype(float) for name, values in table.items()})


if __name__ == "__main__":
    rows = [asdict(solve_atom(number)) for number in range(1, MAX_ATOMIC_NUMBER + 1)]
    columns = {name: np.array([row[name] for row in rows], np.float32).round(5) for name in rows[0]}
    np.savez_compressed(_TABLE_PATH, allow_pickle=False, **columns)
