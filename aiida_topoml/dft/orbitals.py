"""The atomic orbitals of a layer, and the projections of Bloch states on them."""

import re
from math import factorial

import numpy as np
from scipy.special import lpmv, spherical_jn

from aiida_topoml.dft.plan import Plan
from aiida_topoml.dft.pseudo import BOHR, Pseudopotential
from aiida_topoml.dft.states import States
from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose

# Wannier90's names, in its order: m = 0, then cos(mφ) and sin(mφ) for each m.
ORBITAL_NAMES = (
    ("s",),
    ("pz", "px", "py"),
    ("dz2", "dxz", "dyz", "dx2-y2", "dxy"),
    ("fz3", "fxz2", "fyz2", "fz(x2-y2)", "fxyz", "fx(x2-3y2)", "fy(3x2-y2)"),
)


def _compute_real_harmonics(angular: int, vectors: FloatArray) -> FloatArray:
    """Return the real spherical harmonics without their common factor, shape (vector_count, 2l + 1).

    :param angular: The angular momentum l.
    :param vectors: Cartesian vectors of any length, shape (vector_count, 3).
    """
    cosine = vectors[:, 2] / np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
    azimuth = np.arctan2(vectors[:, 1], vectors[:, 0])
    columns = [lpmv(0, angular, cosine)]
    for m in range(1, angular + 1):
        norm = (-1) ** m * np.sqrt(2 * factorial(angular - m) / factorial(angular + m))
        polar = norm * lpmv(m, angular, cosine)
        columns += [polar * np.cos(m * azimuth), polar * np.sin(m * azimuth)]
    return np.column_stack(columns)


class Orbitals:
    """The spinless orbitals of the pseudopotentials, on every atom of a layer.

    The arrays `atoms`, `elements`, `shells` and `names` have one entry per orbital. All atoms of an element
    share its shell identifiers.
    """

    def __init__(self, plan: Plan, pseudos: dict[str, Pseudopotential]) -> None:
        self.plan, self.pseudos = plan, pseudos
        entries = [
            (atom, symbol, f"{symbol} {index}", name)
            for atom, symbol in enumerate(plan.layer.symbols)
            for index, shell in enumerate(pseudos[symbol].shells)
            for name in ORBITAL_NAMES[shell.angular]
        ]
        self.atoms, self.elements, self.shells, self.names = map(np.array, zip(*entries, strict=True))
        self._wave_numbers = np.linspace(0, 1.01 * np.sqrt(plan.cutoff), 300)  # bohr⁻¹
        self._radial_tables = {
            shell: spherical_jn(shell.angular, np.outer(self._wave_numbers, shell.radii))
            @ (shell.radii * shell.values)
            for symbol in set(plan.layer.symbols)
            for shell in pseudos[symbol].shells
        }

    def project_states(self, states: States) -> ComplexArray:
        """Return ⟨band|orbital, spin⟩ for orthonormal Bloch sums, shape (band_count, orbital_count, 2)."""
        vectors = 2 * np.pi * (states.k + states.miller) @ np.linalg.inv(self.plan.cell).T
        wave_numbers, layer = BOHR * np.linalg.norm(vectors, axis=1), self.plan.layer
        momenta = {shell.angular for shell in self._radial_tables}
        harmonics = {angular: _compute_real_harmonics(angular, vectors) for angular in momenta}
        # The factor i^l makes each orbital real, so that time reversal only flips its spin.
        conjugates = {
            shell: 1j**shell.angular
            * harmonics[shell.angular]
            * np.interp(wave_numbers, self._wave_numbers, table)[:, None]
            for shell, table in self._radial_tables.items()
        }
        phases = np.exp(1j * vectors @ layer.positions.T)
        bras = np.hstack(
            [
                conjugates[shell] * phases[:, [atom]]
                for atom, symbol in enumerate(layer.symbols)
                for shell in self.pseudos[symbol].shells
            ],
            dtype=np.complex64,
        ).T
        bras /= np.linalg.norm(bras, axis=1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh((bras @ bras.conj().T).astype(complex))
        inverse_root = eigenvectors / np.sqrt(eigenvalues) @ conjugate_transpose(eigenvectors)
        projections = np.tensordot(inverse_root, np.tensordot(bras, states.coefficients, 1), 1)
        return np.asarray(projections.conj().transpose(2, 0, 1))

    def find_indices(self, projections: tuple[str, ...]) -> list[IntArray]:
        """Resolve projections such as "Ti:d" or "O1:px,py".

        :return: For each requested orbital, its index in every shell that has it, such as 3s and 4s.
        """
        indices: dict[tuple[int, str], IntArray] = {}
        for text in projections:
            match = re.fullmatch(r"([a-z]+)(\d*):(.+)", "".join(text.lower().split()))
            if match is None:
                raise InputError(f"The projection {text!r} is not of the form Ti:d, O:px,py or Ti1:dz2.")
            element, number = match[1].capitalize(), int(match[2] or 0)
            atoms = np.unique(self.atoms[self.elements == element])[max(number - 1, 0) : number or None]
            require(
                len(atoms), f"{self.plan.layer.formula} has no atom {element}{match[2]}: correct {text!r}."
            )
            available = list(dict.fromkeys(self.names[self.elements == element]))
            for token in re.split("[,;]", match[3]):
                names = [name for name in available if token in (name, name[0])]
                require(
                    names,
                    f"The pseudopotential of {element} has no orbital {token!r}: use {', '.join(available)}.",
                )
                indices |= {
                    (atom, name): np.flatnonzero((self.atoms == atom) & (self.names == name))
                    for atom in atoms
                    for name in names
                }
        return list(indices.values())
