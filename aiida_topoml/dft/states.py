"""Bloch spinors on the full grid, unfolded from those that pw.x computed at the irreducible points."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from scipy.io import FortranFile
from scipy.linalg.blas import cgemm

from aiida_topoml.dft.plan import Plan
from aiida_topoml.dft.symmetry import (
    TIME_REVERSAL,
    Operation,
    get_k_images,
    get_symmetry_operations,
    is_same_k_point,
)
from aiida_topoml.electronic.operators import PAULI
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray

HARTREE = 27.211386245988  # eV
CACHE_BYTES = 2**29  # The size limit of each cache of states.


@dataclass(frozen=True, eq=False)
class States:
    """ψ(x) = Σ_G c(G) exp(2πi (k + G)·x), for several bands at one k-point."""

    k: FloatArray  # (3,)
    miller: IntArray  # (wave_count, 3): G
    coefficients: NDArray[np.complex64]  # (wave_count, 2, band_count); pw.x's error exceeds the rounding.

    def apply_symmetry(self, operation: Operation, k: FloatArray) -> States:
        """Return the images of the states under `operation`.

        :param k: The fractional k-point of the result, shape (3,): the image of `self.k`, up to some G.
        """
        wave_vectors = (self.k + self.miller) @ operation.k_matrix
        spin, coefficients = operation.spin_matrix, self.coefficients
        if operation.is_antiunitary:
            spin, coefficients = TIME_REVERSAL @ spin.conj(), coefficients.conj()
        factors = np.exp(-2j * np.pi * wave_vectors @ operation.translation)[:, None, None] * spin
        factors = factors.astype(np.complex64)
        rotated = factors[:, :, :1] * coefficients[:, :1]
        rotated += factors[:, :, 1:] * coefficients[:, 1:]
        return States(k, np.rint(wave_vectors - k).astype(np.int64), np.asarray(rotated))

    def rotate_bands(self, rotation: ComplexArray) -> States:
        """Return the linear combinations of the bands that the columns of `rotation` define."""
        return States(self.k, self.miller, np.tensordot(self.coefficients, rotation.astype(np.complex64), 1))

    def compute_overlap(self, other: States, shift: IntArray | int = 0) -> ComplexArray:
        """Return ⟨u_m|u_n⟩ between these states and `other`.

        :param shift: A reciprocal lattice vector to add to `other.k`, shape (3,).
        """
        other_miller = other.miller - shift
        limits = np.maximum(abs(self.miller).max(axis=0), abs(other_miller).max(axis=0))
        row_table = np.full(2 * limits + 1, -1)
        row_table[*other_miller.T] = np.arange(len(other_miller))
        rows = row_table[*self.miller.T]
        aligned = other.coefficients[rows]
        aligned[rows < 0] = 0
        return _compute_inner_product(self.coefficients, aligned)

    def compute_spin(self) -> ComplexArray:
        """Return ⟨m|σ|n⟩, shape (3, band_count, band_count)."""
        wave_count, _, band_count = self.coefficients.shape
        stacked = self.coefficients.reshape(wave_count, -1)
        blocks = _compute_inner_product(stacked, stacked).reshape(2, band_count, 2, -1)
        return np.asarray(np.einsum("ast,smtn->amn", PAULI[1:], blocks))

    def evaluate_at(self, points: FloatArray) -> ComplexArray:
        """Return ψ at fractional `points`, shape (point_count, 2, band_count)."""
        phases = np.exp(2j * np.pi * points @ (self.k + self.miller).T).astype(np.complex64)
        return np.tensordot(phases, self.coefficients, 1).astype(complex)


def _compute_inner_product(first: np.ndarray, second: np.ndarray) -> ComplexArray:
    """Contract conj(first) and second over all axes but the last, without a conjugated copy."""
    left, right = (array.reshape(-1, array.shape[-1]).T for array in (first, second))
    return np.asarray(cgemm(1, right, left, trans_b=2).T, complex)


class Wavefunctions:
    """A cached reader of the states that pw.x computed at the k-points of a plan.

    :param directory: The .save directory of the run.
    :param skipped_count: The number of lowest bands to omit.
    """

    def __init__(self, directory: Path, plan: Plan, skipped_count: int = 0) -> None:
        self.group = get_symmetry_operations(plan.layer)
        self._stars = get_k_images(plan.k, self.group).swapaxes(0, 1)
        schema = directory / "data-file-schema.xml"
        require(schema.is_file(), f"pw.x's output {schema} does not exist: it was cleaned or moved.")
        rows = [str(element.text).split() for element in ElementTree.parse(schema).iter("eigenvalues")]
        require(len(rows) == len(plan.k), f"pw.x computed {len(rows)} k-points, expected {len(plan.k)}.")
        self.energies: FloatArray = HARTREE * np.array(rows, float)[:, skipped_count:]  # eV
        read = partial(_read_states, directory, plan, skipped_count)
        self.read_states = lru_cache(max(2, CACHE_BYTES // read(0).coefficients.nbytes))(read)

    def find_irreducible_point(self, k: FloatArray) -> tuple[int, Operation]:
        """Return the index of the irreducible point of `k`, and an operation that maps it to `k`."""
        k_index, operation_index = np.argwhere(is_same_k_point(self._stars, k[:2]))[0]
        return int(k_index), self.group[operation_index]

    def unfold_states(self, k: FloatArray) -> States:
        """Return the states at any fractional grid point `k`, shape (2,)."""
        k_index, operation = self.find_irreducible_point(k)
        return self.read_states(k_index).apply_symmetry(operation, np.append(k, 0))


def _read_states(directory: Path, plan: Plan, skipped_count: int, k_index: int) -> States:
    path = directory / f"wfc{k_index + 1}.hdf5"
    if path.exists():
        import h5py

        with h5py.File(path) as file:
            miller, values = file["MillerIndices"][:], file["evc"][skipped_count:].view(complex)
    else:  # pw.x was built without HDF5.
        with FortranFile(path.with_suffix(".dat")) as stream:
            stream.read_record(np.uint8)
            band_count = stream.read_ints()[3]
            stream.read_reals()
            miller = stream.read_ints().reshape(-1, 3)
            values = np.array([stream.read_record(complex) for _ in range(band_count)][skipped_count:])
    coefficients = np.ascontiguousarray(values.reshape(len(values), 2, -1).T, np.complex64)
    if plan.z_offset:  # Translate the layer to z = 0.
        coefficients *= np.exp(2j * np.pi * miller[:, 2] * plan.z_offset / plan.height)[:, None, None]
    return States(np.append(plan.k[k_index], 0), miller.astype(np.int64), coefficients)
