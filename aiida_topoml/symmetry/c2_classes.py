"""The class numbers of single bands in the plane group p2, and their change under origin shifts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray

UNDETERMINED = 0  # The array value of an unknown class or eigenvalue.


@dataclass(frozen=True, eq=False)
class C2ClassTable:
    """The map between the C2 eigenvalues of a band at the high-symmetry points and its class.

    A class is 1 plus the `class_weights` of the points at which the eigenvalue differs from that of class 1.

    :param name: The Hermann-Mauguin symbol.
    :param operations: Point operations on fractional coordinates, shape (operation_count, 2, 2).
    :param point_names: Labels of the high-symmetry points, with Γ first.
    :param k_points: The fractional coordinates of the high-symmetry points, shape (point_count, 2).
    :param origin_shifts: The origins that leave the operations unchanged, in half lattice vectors.
    :param wyckoff_positions: The Wyckoff label of each of those origins.
    :param reference_eigenvalues: The eigenvalues of class 1, shape (point_count,).
    :param class_weights: Distinct powers of two, shape (point_count,). Γ has the largest.
    """

    name: str
    operations: IntArray
    point_names: tuple[str, ...]
    k_points: FloatArray
    origin_shifts: tuple[tuple[int, int], ...]
    wyckoff_positions: tuple[str, ...]
    reference_eigenvalues: IntArray
    class_weights: IntArray

    def get_classes(self, eigenvalues: ArrayLike) -> NDArray[np.int8]:
        """Convert C2 eigenvalues to class numbers.

        :param eigenvalues: ±1 at `k_points`, or 0 if unknown, shape (..., point_count).
        :return: Shape (...), counted from 1; `UNDETERMINED` where any eigenvalue is 0.
        """
        products = np.multiply(eigenvalues, self.reference_eigenvalues)
        classes = 1 + (products < 0) @ self.class_weights
        return np.where(products.all(axis=-1), classes, UNDETERMINED).astype(np.int8)

    def get_eigenvalues(self, classes: ArrayLike) -> NDArray[np.int8]:
        """Convert class numbers to C2 eigenvalues.

        :param classes: Shape (...), counted from 1.
        :return: ±1 at `k_points`, shape (..., point_count).
        """
        is_flipped = (np.asarray(classes, dtype=int)[..., None] - 1) & self.class_weights
        return np.where(is_flipped, -self.reference_eigenvalues, self.reference_eigenvalues).astype(np.int8)

    def is_atomic_limit(self, classes: ArrayLike) -> BoolArray:
        """Test whether classes are compatible with an atomic limit. The others enforce Dirac points.

        :param classes: Shape (...), counted from 1.
        """
        return self.get_eigenvalues(classes).prod(axis=-1) > 0

    def get_shift_phases(self, shift: tuple[int, int]) -> FloatArray:
        """Return the factors exp(2ik·Δ) = ±1 by which an origin shift multiplies the C2 eigenvalues.

        :param shift: Δ in half lattice vectors.
        :return: Shape (point_count,).
        """
        return (-1.0) ** np.rint(2 * self.k_points @ shift)

    def get_class_count(self, band: int) -> int:
        """Return the number of classes of a photonic band. Band 1 is even at Γ, so it has half as many.

        :param band: The band number, counted from 1.
        """
        return 1 + int(self.class_weights[int(band == 1) :].sum())

    def check_class(self, target: int, band: int) -> None:
        """Raise `InputError` unless `target` is a valid class for the photonic band `band`.

        :param target: The class, counted from 1.
        :param band: The band number, counted from 1.
        """
        count = self.get_class_count(band)
        require(1 <= target <= count, f"Unknown class {target}: band {band} has classes 1 to {count}.")


P2 = C2ClassTable(
    name="p2",
    operations=np.array([[(1, 0), (0, 1)], [(-1, 0), (0, -1)]]),
    point_names=("Γ", "B", "Y", "A"),
    k_points=np.array([(0.0, 0.0), (0.5, 0.0), (0.0, 0.5), (0.5, 0.5)]),
    origin_shifts=((0, 0), (1, 0), (0, 1), (1, 1)),
    # International Tables A: 1b is (0, ½) and 1c is (½, 0).
    wyckoff_positions=("1a", "1c", "1b", "1d"),
    reference_eigenvalues=np.array([1, -1, -1, -1]),
    class_weights=np.array([8, 1, 4, 2]),
)
