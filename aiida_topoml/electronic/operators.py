"""Periodic operators on a lattice, such as hoppings and spin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import (
    BoolArray,
    ComplexArray,
    FloatArray,
    IntArray,
    conjugate_transpose,
    iter_batches,
)
from aiida_topoml.numerics.lattices import build_k_grid

PAULI: ComplexArray = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def kron(first: ArrayLike, second: ArrayLike) -> ComplexArray:
    """Compute the Kronecker product as a complex array.

    :param first: The left factor, which indexes the blocks.
    :param second: The right factor, which indexes the elements within a block.
    """
    return np.asarray(np.kron(np.asarray(first), np.asarray(second)), complex)


@dataclass(frozen=True, eq=False)
class Operator:
    """O(k) = Σ_R O(R) exp(2πi k·R), with O(R)_mn = ⟨m, 0|O|n, R⟩ as in Wannier90.

    :param translations: R in lattice coordinates, shape (term_count, dimension_count).
    :param matrices: O(R), shape (term_count, orbital_count, orbital_count).
    """

    translations: IntArray
    matrices: ComplexArray

    def __post_init__(self) -> None:
        translations, matrices = np.asarray(self.translations), np.asarray(self.matrices, complex)
        require(
            translations.ndim == 2
            and matrices.ndim == 3
            and len(translations) == len(matrices) > 0
            and matrices.shape[1] == matrices.shape[2],
            f"an operator needs one square matrix per translation, not shapes {matrices.shape} "
            f"and {translations.shape}",
        )
        require((translations == np.rint(translations)).all(), "translations must be integer vectors")
        require(np.isfinite(matrices).all(), "an operator contains NaN or infinity: give finite elements")
        object.__setattr__(self, "translations", translations.astype(np.int64))
        object.__setattr__(self, "matrices", np.ascontiguousarray(matrices))

    @classmethod
    def from_on_site(cls, matrix: ArrayLike) -> Self:
        """Create a two-dimensional operator that does not depend on k from its square `matrix`."""
        return cls(np.zeros((1, 2), np.int64), np.asarray(matrix, complex)[None])

    @classmethod
    def from_terms(cls, translations: IntArray, matrices: ComplexArray) -> Self:
        """Sum the `matrices` that share one of `translations`, and drop the sums that are zero."""
        distinct, indices = np.unique(translations, axis=0, return_inverse=True)
        total = np.zeros((len(distinct), *matrices.shape[1:]), complex)
        for index, matrix in zip(indices.ravel(), matrices, strict=True):
            total[index] += matrix
        keep = np.asarray(total.any(axis=(1, 2)))
        keep[0] |= not keep.any()
        return cls(distinct[keep], total[keep])

    @classmethod
    def from_elements(
        cls, translations: IntArray, rows: IntArray, columns: IntArray, values: ComplexArray, orbitals: int
    ) -> Self:
        """Assemble an operator from single matrix elements, and sum duplicates.

        :param translations: R of each element, shape (element_count, dimension_count).
        :param rows: Orbital index m of each element.
        :param columns: Orbital index n of each element.
        :param values: O(R)_mn of each element.
        :param orbitals: Number of orbitals.
        """
        lowest = translations.min(axis=0)
        shape = tuple(translations.max(axis=0) - lowest + 1)
        keys, indices = np.unique(
            np.ravel_multi_index(tuple((translations - lowest).T), shape), return_inverse=True
        )
        matrices = np.zeros((len(keys), orbitals, orbitals), complex)
        np.add.at(matrices, (indices, rows, columns), values)
        return cls(np.column_stack(np.unravel_index(keys, shape)) + lowest, matrices)

    @classmethod
    def from_linear_combination(
        cls, weights: Sequence[complex] | FloatArray, operators: Sequence[Self]
    ) -> Self:
        """Create the operator Σ_i `weights[i]` · `operators[i]`."""
        return cls.from_terms(
            np.concatenate([operator.translations for operator in operators]),
            np.concatenate([w * operator.matrices for w, operator in zip(weights, operators, strict=True)]),
        )

    @property
    def orbitals(self) -> int:
        """The number of orbitals."""
        return int(self.matrices.shape[1])

    @property
    def intercell_mask(self) -> BoolArray:
        """True for the terms with R ≠ 0."""
        return np.asarray(self.translations.any(axis=1))

    @property
    def max_translation(self) -> IntArray:
        """The longest translation along each lattice vector, in cells."""
        return abs(self.translations).max(axis=0)

    def evaluate(self, k: ArrayLike) -> ComplexArray:
        """Compute the Bloch matrices.

        :param k: Fractional coordinates, shape (..., dimension_count).
        :return: Shape (..., orbital_count, orbital_count).
        """
        phases = np.exp(2j * np.pi * (np.asarray(k, float) @ self.translations.T))
        total = phases.reshape(-1, len(self.matrices)) @ self.matrices.reshape(len(self.matrices), -1)
        return np.asarray(total.reshape(*phases.shape[:-1], self.orbitals, self.orbitals))

    def compute_derivative(self, step: FloatArray, centres: FloatArray) -> Self:
        """Compute step·∂O/∂k from the bond vectors, so that the result is independent of the cell choice.

        :param step: Displacement in fractional k, shape (2,).
        :param centres: Orbital centres in lattice coordinates, shape (orbital_count, 2).
        """
        projections = centres @ step
        bonds = (self.translations @ step)[:, None, None] + (projections - projections[:, None])
        return type(self)(self.translations, 2j * np.pi * bonds * self.matrices)

    def compute_eigenvalues(self, k: FloatArray) -> FloatArray:
        """Compute the eigenvalues of a Hermitian operator.

        :param k: Fractional coordinates, shape (k_count, dimension_count).
        :return: Ascending in each row, shape (k_count, orbital_count).
        """
        batches = iter_batches(k, self.orbitals**2)
        return np.concatenate([np.linalg.eigvalsh(self.evaluate(batch)) for batch in batches])

    def compute_norm(self) -> float:
        """Compute the largest absolute eigenvalue of a Hermitian operator on a 6×6 grid at generic k."""
        k = build_k_grid(6, 6, 0.3) if self.matrices[self.intercell_mask].any() else np.zeros((1, 2))
        return float(abs(self.compute_eigenvalues(k)).max())

    def get_adjoint(self) -> Self:
        """Return O†."""
        return type(self)(-self.translations, conjugate_transpose(self.matrices))

    def get_hermitian_part(self) -> Self:
        """Return (O + O†)/2."""
        return self.from_linear_combination([0.5, 0.5], [self, self.get_adjoint()])

    def compute_hermiticity_error(self) -> float:
        """Compute the largest absolute element of O − O†."""
        return float(abs(self.from_linear_combination([1, -1], [self, self.get_adjoint()]).matrices).max())

    def symmetrise_time_reversal(self, parity: int, unitary: ComplexArray) -> Self:
        """Compute (O + parity · T·O·T⁻¹)/2.

        :param parity: 1 for the part that is even under T, or −1 for the odd part.
        :param unitary: U of T = U·K, shape (orbital_count, orbital_count).
        """
        rows, columns = np.nonzero(unitary)
        # If `unitary` is a permutation with phases, indexing is faster than a matrix product.
        if len(rows) == len(unitary):
            phases = unitary[rows, columns]
            image = self.matrices.take(columns, 1).take(columns, 2).conj() * np.outer(phases, phases.conj())
        else:
            image = unitary @ self.matrices.conj() @ conjugate_transpose(unitary)
        return type(self)(self.translations, (self.matrices + parity * image) * 0.5)

    def shift_orbitals(self, shifts: IntArray) -> Self:
        """Express the operator in the basis of orbitals that are translated by −`shifts`.

        :param shifts: Lattice vectors, shape (orbital_count, dimension_count).
        """
        if (shifts == shifts[0]).all() or not self.matrices.any():
            return self
        terms, rows, columns = np.nonzero(self.matrices)
        translations = self.translations[terms] + shifts[columns] - shifts[rows]
        return self.from_elements(
            translations, rows, columns, self.matrices[terms, rows, columns], self.orbitals
        )
