"""Computing the spin matrices of Wannier functions from the .spn file of pw2wannier90."""

from pathlib import Path

import numpy as np

from aiida_topoml.electronic.interpolation import interpolate_operators
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.records import RecordReader, read_binary_records, translate_parse_errors
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose


def read_spn(path: Path) -> ComplexArray:
    """Read the formatted or unformatted .spn file at `path`.

    :return: The matrix elements ⟨m k|σ|n k⟩, shape (k_count, 3, band_count, band_count).
    """
    with path.open("rb") as stream:
        is_unformatted = b"\0" in stream.read(4)  # These bytes are the length of the title record.
    if is_unformatted:
        with translate_parse_errors(path, "the spin matrices, which may be truncated"):
            _, sizes, *records = read_binary_records(path)
            band_count, k_count = sizes.view(np.int32).tolist()
            packed = np.array(records).view(complex).reshape(k_count, band_count * (band_count + 1) // 2, 3)
    else:
        reader = RecordReader(path)
        band_count, k_count = reader.read_counts(2)
        packed = reader.read_complex(3 * k_count * band_count * (band_count + 1) // 2).reshape(k_count, -1, 3)
        reader.check_end()
    columns, rows = np.tril_indices(band_count)  # The file has the upper triangle, column by column.
    spin = np.zeros((k_count, 3, band_count, band_count), complex)
    spin[:, :, columns, rows] = packed.conj().mT
    spin[:, :, rows, columns] = packed.mT
    return spin


def compute_wannier_spin(
    path: Path, k_points: FloatArray, rotation: ComplexArray, cell: FloatArray, centres: FloatArray
) -> tuple[Operator, ...]:
    """Compute V†·σ·V on the k-grid, and interpolate it as Wannier90 interpolates the Hamiltonian.

    :param path: The .spn file.
    :param k_points: The uniform grid in fractional coordinates, shape (k_count, 3).
    :param rotation: V(k), shape (k_count, band_count, orbital_count).
    :param cell: Lattice vectors in Å as rows, shape (3, 3).
    :param centres: Wannier centres in fractional coordinates, shape (orbital_count, 3).
    :return: The operators σx, σy and σz.
    """
    bloch_spin = read_spn(path)
    require(
        bloch_spin.shape[::2] == rotation.shape[:2],
        f"{path.name} has {bloch_spin.shape[2]} bands at {len(bloch_spin)} k-points, and the U matrices "
        f"{rotation.shape[1]} at {len(k_points)}: add _u_dis.mat, or keep only the files of one run",
    )
    grid = np.array([len(np.unique((column % 1).round(5) % 1)) for column in k_points.T])
    require(
        grid.prod() == len(k_points),
        "the k-points of the U matrices are not a complete uniform grid: write them again",
    )
    wannier_spin = conjugate_transpose(rotation)[:, None] @ bloch_spin @ rotation[:, None]
    return interpolate_operators(wannier_spin, k_points, grid, cell, centres)
