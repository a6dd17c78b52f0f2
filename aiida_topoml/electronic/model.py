"""A two-dimensional tight-binding model."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.electronic.operators import Operator
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose
from aiida_topoml.numerics.lattices import find_cell_boundaries

MAX_ORBITALS = 400
SITE_TOLERANCE = 0.15  # cells along each lattice vector: closer orbitals may belong to one site


def check_orbital_count(orbitals: int, source: str = "the model") -> None:
    """Raise `InputError` if a model is too large for dense diagonalisation at thousands of k-points.

    :param orbitals: Number of orbitals, spin included.
    :param source: The name of the model in the error message.
    """
    require(
        orbitals <= MAX_ORBITALS,
        f"{source} has {orbitals} orbitals and the limit is {MAX_ORBITALS}: "
        "wannierise fewer bands around the gap",
    )


def compute_folding_shifts(centres: FloatArray) -> IntArray:
    """Compute the lattice vectors whose subtraction brings all centres into one cell.

    The cell boundaries lie in the widest intervals without centres, so they never separate the orbitals of a
    site.

    :param centres: Lattice coordinates, shape (orbital_count, dimension_count).
    :return: The same shape, and zero for the first orbital.
    """
    shifts = np.floor(centres - find_cell_boundaries(centres)).astype(np.int64)
    return np.asarray((shifts - shifts[0]) * (np.ptp(centres, axis=0) > 1 - SITE_TOLERANCE))


@dataclass(frozen=True, eq=False)
class TightBinding:
    """A tight-binding model of a layer.

    :param hoppings: The Hamiltonian, in eV.
    :param occupied: Number of filled bands.
    :param centres: Orbital centres in lattice coordinates, shape (orbital_count, 2).
    :param cell: The lattice vectors a1 and a2 as rows, in Å, shape (2, 3).
    :param spin: (σx, σy, σz), or any operators whose span contains the spin or pseudo-spin. Empty if unknown.
    :param spin_source: The origin of `spin`, such as "spn" or "assumed block".
    :param time_reversal: U of T = U·K, between orbitals on the same site. If None, it is searched for.
    :param formula: The chemical formula, or the name of the model.
    :param energy_resolution: The threshold in eV below which a gap is treated as closed.
    :param notes: The assumptions that were made in reading or building the model.
    :param band_error: Largest deviation of the bands next to the gap from DFT, in eV, if it was checked.
    :param magnetic_moment: The moment in µB per cell from a spin-polarised calculation, if one was run.
    """

    hoppings: Operator
    occupied: int
    centres: FloatArray
    cell: FloatArray = field(default_factory=lambda: np.eye(2, 3))
    spin: tuple[Operator, ...] = ()
    spin_source: str = "none"
    time_reversal: ComplexArray | None = None
    formula: str = ""
    energy_resolution: float = 0.0
    notes: tuple[str, ...] = ()
    band_error: float | None = None
    magnetic_moment: float | None = None

    def __post_init__(self) -> None:
        orbitals = self.orbitals
        check_orbital_count(orbitals)
        require(self.hoppings.translations.shape[1] == 2, "translations must have two components")
        require(
            isinstance(self.occupied, Integral) and 0 < self.occupied < orbitals,
            f"occupied is {self.occupied}: give an integer number of bands from 1 to {orbitals - 1}",
        )
        centres, cell = np.asarray(self.centres, float), np.asarray(self.cell, float)
        require(
            centres.shape == (orbitals, 2) and np.isfinite(centres).all(),
            f"give finite centres of shape ({orbitals}, 2), not {centres.shape}",
        )
        require(
            cell.shape == (2, 3) and np.linalg.norm(np.cross(cell[0], cell[1])) > 1e-12,
            "give the cell as two independent vectors of three components each",
        )
        require(
            self.hoppings.compute_hermiticity_error() < 1e-9,
            "the hoppings are not Hermitian: give H(−R) = H(R)† for every translation R",
        )
        for operator in self.spin:
            require(
                operator.orbitals == orbitals and operator.translations.shape[1] == 2,
                f"the operator has {operator.orbitals} orbitals: give one in 2D on the model's {orbitals}",
            )
            require(operator.matrices.any(), "the operator is zero: give one that splits the occupied bands")
            require(
                operator.compute_hermiticity_error() < 1e-9,
                "the operator is not Hermitian (a mirror with eigenvalues ±i must be multiplied by i)",
            )
        if self.time_reversal is not None:
            object.__setattr__(self, "time_reversal", _validate_time_reversal(self.time_reversal, orbitals))
        object.__setattr__(self, "occupied", int(self.occupied))
        object.__setattr__(self, "centres", centres)
        object.__setattr__(self, "cell", cell)

    @property
    def orbitals(self) -> int:
        """The number of orbitals, spin included."""
        return self.hoppings.orbitals

    @property
    def edge_bands(self) -> slice:
        """The indices of the highest occupied and the lowest empty band."""
        return slice(self.occupied - 1, self.occupied + 1)

    @property
    def handedness(self) -> int:
        """The sign of a1 × a2 along the nearest Cartesian axis, to which Chern numbers refer."""
        normal = np.cross(self.cell[0], self.cell[1])
        return int(np.sign(normal[abs(normal).argmax()]))

    def hamiltonian(self, k: ArrayLike) -> ComplexArray:
        """Compute H(k), in the gauge that is periodic in k.

        :param k: Fractional coordinates, shape (..., 2).
        :return: In eV, shape (..., orbital_count, orbital_count).
        """
        require(np.shape(k)[-1:] == (2,), f"k has shape {np.shape(k)}: give fractional k of shape (..., 2)")
        return self.hoppings.evaluate(k)

    def with_operators(self, *operators: Operator | ArrayLike) -> Self:
        """Return the model with its spin replaced by other operators.

        :param operators: Hermitian operators or on-site matrices: one, or several that span a space.
        """
        require(operators, "give at least one operator")
        span = tuple(
            item if isinstance(item, Operator) else Operator.from_on_site(item) for item in operators
        )
        return replace(self, spin=span, spin_source="user")

    def fold_centres(self) -> Self:
        """Return an equivalent model whose orbital centres all lie in one unit cell."""
        return self.shift_orbitals(compute_folding_shifts(self.centres))

    def shift_orbitals(self, shifts: IntArray) -> Self:
        """Return an equivalent model whose orbitals are translated by −`shifts`.

        :param shifts: Lattice vectors, shape (orbital_count, 2).
        """
        if not shifts.any():
            return self
        hoppings, *spin = (operator.shift_orbitals(shifts) for operator in (self.hoppings, *self.spin))
        return replace(self, hoppings=hoppings, centres=self.centres - shifts, spin=tuple(spin))

    def change_cell(self, basis: IntArray) -> Self:
        """Return an equivalent model in the primitive cell `basis`.

        :param basis: The new lattice vectors as rows, in lattice coordinates, shape (2, 2).
        """
        inverse = np.rint(np.linalg.inv(basis)).astype(np.int64)
        hoppings, *spin = (
            Operator(operator.translations @ inverse, operator.matrices)
            for operator in (self.hoppings, *self.spin)
        )
        return replace(
            self, hoppings=hoppings, spin=tuple(spin), centres=self.centres @ inverse, cell=basis @ self.cell
        )

    def get_site_centres(self, unitary: ComplexArray) -> FloatArray:
        """Average `centres` over the orbitals that T = `unitary`·K mixes, so that they share one position."""
        from scipy.sparse.csgraph import connected_components

        _, sites = connected_components(abs(unitary) > 1e-6, directed=False)
        is_same_site = sites[:, None] == sites
        return np.asarray(is_same_site @ self.centres / is_same_site.sum(axis=1, keepdims=True))

    def get_hopping_range(self, fraction: float) -> FloatArray:
        """Return the extent of the longest significant bonds along a1 and a2, in cells.

        :param fraction: Hoppings below this fraction of the strongest one between cells are ignored.
        """
        strengths = abs(self.hoppings.matrices)
        is_strong = strengths > fraction * strengths[self.hoppings.intercell_mask].max(initial=0)
        terms, rows, columns = np.nonzero(is_strong)
        bonds = self.hoppings.translations[terms] + self.centres[columns] - self.centres[rows]
        return np.asarray(abs(bonds).max(axis=0, initial=0))


def _validate_time_reversal(matrix: ArrayLike, orbitals: int) -> ComplexArray:
    unitary = np.asarray(matrix, complex)
    require(
        unitary.shape == (orbitals, orbitals)
        and np.allclose(unitary @ conjugate_transpose(unitary), np.eye(orbitals), atol=1e-8)
        and (np.allclose(unitary, unitary.T, atol=1e-8) or np.allclose(unitary, -unitary.T, atol=1e-8)),
        f"time_reversal must be a unitary {orbitals}×{orbitals} matrix U with (U·K)² = ±1",
    )
    return unitary
