"""The interface of all crystal geometries. Fractional coordinates (u, v) stand for r = u R1 + v R2."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.geometry.batching import RowIndex, combine_batches
from aiida_topoml.photonics.geometry.subpixel import EdgeSamples, integrate_fill_fractions
from aiida_topoml.symmetry import find_rotations

Lattice = tuple[tuple[float, float], tuple[float, float]]

MAX_PERMITTIVITY = 1e6
MAX_CONTRAST = 1000.0
MAX_SKEW = 10.0  # Largest ratio of the squared length of a lattice vector to the cell area.
# Largest deviation from a symmetry, in units of √(cell area) or of the largest Fourier coefficient.
SYMMETRY_TOLERANCE = 1e-3


def check_lattice(lattice: ArrayLike) -> Lattice:
    """Return a lattice as tuples, or raise `InputError` if it is degenerate or too elongated for the solvers.

    :param lattice: R1 and R2 as rows, in units of a.
    """
    vectors = np.asarray(lattice, dtype=float)
    require(
        vectors.shape == (2, 2)
        and np.isfinite(vectors).all()
        and 1e-6 < (vectors**2).sum(axis=1).max() <= MAX_SKEW * abs(np.linalg.det(vectors)) < 1e7,
        f"The lattice {vectors.tolist()} is degenerate or too elongated: give two vectors in units of a, "
        f"each with a squared length of at most {MAX_SKEW:g} times the cell area.",
    )
    return tuple(vectors[0].tolist()), tuple(vectors[1].tolist())


def check_tones(low: float, high: float) -> None:
    """Raise `InputError` for two-tone permittivities outside the range of the solvers.

    :param low: The lower relative permittivity.
    :param high: The higher relative permittivity.
    """
    require(
        1 / MAX_PERMITTIVITY <= low < high <= min(MAX_CONTRAST * low, MAX_PERMITTIVITY),
        f"The two-tone permittivities {low:g} and {high:g} are out of range: "
        f"give LOW and HIGH with 0 < LOW < HIGH ≤ {MAX_CONTRAST:g} LOW.",
    )


class Geometry(ABC):
    """The permittivity of a batch of crystals on one lattice. Every array has one row per crystal."""

    lattice: Lattice

    @abstractmethod
    def __len__(self) -> int: ...

    def __getitem__(self, rows: RowIndex) -> Self:
        """Select crystals by a slice, by indices or by a mask."""
        return combine_batches([self], lambda arrays: arrays[0][rows])

    @property
    @abstractmethod
    def fourier_order(self) -> int:
        """The largest significant Fourier index, which sets the coarsest useful resolution."""

    @property
    def has_c2_symmetry(self) -> BoolArray:
        """Whether each crystal is invariant under C2 about the origin, shape (crystal_count,)."""
        return np.ones(len(self), dtype=bool)

    @abstractmethod
    def sample_permittivity(self, size: int) -> FloatArray:
        """Sample ε at (u, v) = (i, j) / size. Two-tone crystals are averaged over each pixel.

        :param size: Number of grid points along each lattice vector.
        :return: Shape (crystal_count, size, size).
        """

    @abstractmethod
    def shift_origin(self, shift: tuple[int, int]) -> Self:
        """Move the origin to another C2 centre.

        :param shift: The displacement in half lattice vectors.
        """

    @abstractmethod
    def is_invariant(self, operation: IntArray, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        """Test whether a point operation about the origin maps every crystal onto itself.

        :param operation: An operation of the lattice, from `symmetry.find_point_operations`.
        :param tolerance: Largest deviation, in units of √(cell area) or of the largest Fourier coefficient.
        """

    def find_rotation_order(self) -> int:
        """Find the highest order of a rotation about the origin that all the crystals share.

        :return: 1, 2, 3, 4 or 6. Even orders imply `has_c2_symmetry`.
        """
        has_c2_symmetry = self.has_c2_symmetry.all()
        return max(
            order
            for order, rotation in find_rotations(self.lattice, SYMMETRY_TOLERANCE).items()
            if (order % 2 or has_c2_symmetry) and self.is_invariant(rotation)
        )


@dataclass(frozen=True, eq=False)
class TwoToneGeometry(Geometry):
    """Crystals of two materials: ε is `high` where a level-set function is positive, and `low` elsewhere."""

    low: float
    high: float

    @abstractmethod
    def evaluate_level_set(self, points: FloatArray) -> FloatArray:
        """Evaluate the level-set function of the first crystal.

        :param points: Fractional coordinates, shape (..., 2).
        :return: Shape (...); positive in the high permittivity.
        """

    @abstractmethod
    def _sample_edge_pixels(self, size: int) -> EdgeSamples: ...

    def compute_fill_fractions(self, size: int) -> NDArray[np.float32]:
        """Compute the area fraction of the high permittivity in the pixels around (u, v) = (i, j) / size.

        :param size: Number of pixels along each lattice vector.
        :return: Shape (2, crystal_count, size, size): the result, then a coarser one for error estimates.
        """
        return integrate_fill_fractions(self._sample_edge_pixels(size), size)

    def estimate_frequency_errors(self, fills: FloatArray, area_errors: FloatArray) -> FloatArray:
        """Estimate the relative frequency errors that an uncertain area of the high permittivity causes.

        :param fills: The area fractions of the high permittivity, shape (crystal_count,).
        :param area_errors: The absolute errors of `fills`; an error may equal the fill for a subpixel wall.
        """
        step = self.high - self.low
        return area_errors * step / (self.low + step * np.maximum(fills - area_errors, 0))

    def sample_permittivity(self, size: int) -> FloatArray:
        return self.low + (self.high - self.low) * self.compute_fill_fractions(size)[0].astype(float)
