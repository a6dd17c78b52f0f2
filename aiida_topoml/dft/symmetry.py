"""The space group and time reversal of a layer, and their action on k-points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from aiida_topoml.electronic.operators import PAULI
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from aiida_topoml.structures import Layer
from aiida_topoml.structures.symmetry import call_spglib

_SYMMETRY_TOLERANCE = 1e-5  # Å; the layer has already been symmetrised.
TIME_REVERSAL: ComplexArray = 1j * PAULI[2]  # T = iσy·K


@dataclass(frozen=True, eq=False)
class Operation:
    """x → rotation·x + translation in fractional coordinates, then time reversal if `is_antiunitary`."""

    rotation: IntArray
    translation: FloatArray
    cartesian_rotation: FloatArray
    is_antiunitary: bool

    @cached_property
    def k_matrix(self) -> IntArray:
        """The matrix that maps a row of fractional wave vectors to its image."""
        return np.rint(np.linalg.inv(self.rotation)).astype(np.int64) * (-1 if self.is_antiunitary else 1)

    @cached_property
    def spin_matrix(self) -> ComplexArray:
        """The SU(2) matrix of the proper part of the rotation."""
        proper_rotation = self.cartesian_rotation * np.linalg.det(self.cartesian_rotation)
        x, y, z, w = Rotation.from_matrix(proper_rotation).as_quat()
        return np.asarray(np.tensordot([w, -1j * x, -1j * y, -1j * z], PAULI, 1))

    @property
    def is_inversion(self) -> bool:
        """Whether the operation is spatial inversion without time reversal."""
        return not self.is_antiunitary and bool((self.rotation == -np.eye(3)).all())


def get_symmetry_operations(layer: Layer) -> list[Operation]:
    """Return the operations of a symmetrised layer, identity first, then each again with time reversal."""
    atoms = layer.to_atoms(np.pi * (np.linalg.norm(layer.cell) + 10))
    cell = atoms.cell.array
    symmetry = call_spglib(
        "get_symmetry", (cell, atoms.get_scaled_positions(), atoms.numbers), symprec=_SYMMETRY_TOLERANCE
    )
    return [
        Operation(rotation, shift - np.rint(shift), cell.T @ rotation @ np.linalg.inv(cell.T), is_antiunitary)
        for is_antiunitary in (False, True)
        for rotation, shift in zip(symmetry["rotations"], symmetry["translations"], strict=True)
    ]


def get_k_images(k: FloatArray, group: list[Operation]) -> FloatArray:
    """Apply each operation to k-points.

    :param k: Fractional k-points, shape (..., 2).
    :return: Their images, shape (operation_count, ..., 2).
    """
    return np.array([k @ operation.k_matrix[:2, :2] for operation in group])


def is_same_k_point(first: FloatArray, second: FloatArray, tolerance: float = 1e-6) -> BoolArray:
    """Return whether two k-points differ by a reciprocal lattice vector.

    :param first: Fractional k-points, shape (..., 2).
    :param second: Fractional k-points that broadcast with `first`.
    :param tolerance: The upper bound on the deviation of each fractional coordinate.
    """
    difference = first - second
    return np.asarray((abs(difference - np.rint(difference)) < tolerance).all(axis=-1))


def get_irreducible_indices(k: FloatArray, group: list[Operation], tolerance: float = 1e-6) -> list[int]:
    """Return the index of the first k-point of each star.

    :param k: Fractional k-points, shape (k_count, 2).
    :param group: The symmetry operations that generate the stars.
    :param tolerance: The fractional distance below which two k-points are equal.
    """
    stars, indices = get_k_images(k, group), []
    is_covered = np.zeros(len(k), bool)
    for index in range(len(k)):
        if not is_covered[index]:
            indices.append(index)
            is_covered |= is_same_k_point(stars[:, index, None], k, tolerance).any(axis=0)
    return indices
