"""Reading the gauge V(k), which rotates Bloch states into Wannier functions, from U matrices or a .chk."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.files import ModelFiles
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.electronic.readers.records import RecordReader, read_binary_records, translate_parse_errors
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose

_ROUNDING_ERROR = 1e-4  # eV; each of the many terms of _hr.dat is rounded to 1e-6.
_ENERGY_TOLERANCE = 5e-3  # eV
_BEAM_WIDTH = 256


class Gauge(NamedTuple):
    """The rotation from Bloch states to Wannier functions on the k-grid of a run."""

    k_points: FloatArray  # Fractional, shape (k_count, 3).
    rotation: ComplexArray  # Shape (k_count, band_count, orbital_count).
    metadata: ModelMetadata


def read_gauge(files: ModelFiles) -> Gauge | None:
    """Read the gauge from the .chk of `files`, or else from its U matrices. Return None if it has neither."""
    if files.chk or not files.u:
        return _read_chk(files.chk) if files.chk else None
    k_points, rotation = read_u_matrices(files.u)
    if files.u_dis:
        subspace_k_points, subspace = read_u_matrices(files.u_dis)
        require(
            subspace.shape[::2] == rotation.shape[:2] and np.allclose(k_points, subspace_k_points, atol=1e-6),
            f"{files.u.name} and {files.u_dis.name} differ in k-points or size: keep only one run's files",
        )
        rotation = subspace @ rotation
    return Gauge(k_points, rotation, ModelMetadata(files.u.name, rotation.shape[2]))


def read_u_matrices(path: Path) -> tuple[FloatArray, ComplexArray]:
    """Read the _u.mat or _u_dis.mat file at `path`.

    :return: The fractional k-points, shape (k_count, 3), and the matrices, shape
        (k_count, band_count, orbital_count).
    """
    reader = RecordReader(path)
    k_count, orbital_count, band_count = reader.read_counts(3)
    blocks = [
        (reader.read_values(3), reader.read_complex(orbital_count * band_count)) for _ in range(k_count)
    ]
    reader.check_end()
    k_points, elements = map(np.array, zip(*blocks, strict=True))
    return k_points, elements.reshape(k_count, orbital_count, band_count).mT


def _read_chk(path: Path) -> Gauge:
    with translate_parse_errors(path, "the checkpoint, which may be truncated"):
        records = read_binary_records(path)
        (band_count,), k_grid, (orbital_count,) = (records[index].view(np.int32) for index in (1, 7, 10))
        cell, k_points = records[4].view(float).reshape(3, 3).T, records[8].view(float).reshape(-1, 3)
        # The last four records are the rotation, the overlaps, the centres and the spreads.
        rotation = records[-4].view(complex).reshape(len(k_points), orbital_count, orbital_count).mT
        centres = records[-2].view(float).reshape(orbital_count, 3)
        if records[12].any():  # The bands were disentangled.
            is_in_window = records[14].view(np.int32).reshape(len(k_points), band_count) != 0
            is_used_row = np.arange(band_count) < records[15].view(np.int32)[:, None]
            packed = records[16].view(complex).reshape(len(k_points), orbital_count, band_count).mT @ rotation
            rotation = np.zeros_like(packed)
            rotation[is_in_window] = packed[is_used_row]
    metadata = ModelMetadata(path.name, len(centres), cell, centres, k_grid=tuple(k_grid.tolist()))
    return Gauge(k_points, rotation, metadata)


def align_rotation(gauge: Gauge, hoppings: Operator, files: ModelFiles) -> ComplexArray:
    """Reorder the rows of V(k) by band index, and check V†·E·V = H(k) for the energies E of the .eig.

    _u_dis.mat packs the bands of the outer window into consecutive rows. The window may start above the first
    band, and with a projectability threshold its band indices may be non-contiguous.

    :param gauge: The rotation V(k) and its k-points.
    :param hoppings: H(R) in eV.
    :param files: The paths of the run. Without an .eig, the rows are neither reordered nor compared with
        H(k).
    :return: The rotation, shape (k_count, band_count, orbital_count).
    """
    rotation, source = gauge.rotation.copy(), gauge.metadata.source
    k_count, band_count, orbital_count = rotation.shape
    require(
        np.allclose(conjugate_transpose(rotation) @ rotation, np.eye(orbital_count), atol=1e-4),
        f"the matrices of {source} are not unitary: write them again",
    )
    row_counts = band_count - rotation.any(axis=2)[:, ::-1].argmax(axis=1)
    if files.eig is None:
        require(
            files.chk or (row_counts == band_count).all(),
            "the outer window omits some bands, and only the .eig or .chk file shows which: add one of them",
        )
        return rotation
    reader = RecordReader(files.eig, has_title=False)
    require(
        len(reader.lines) - reader.position == k_count * band_count,
        f"{files.eig.name} does not contain the {band_count} bands at {k_count} k-points of {source}: "
        "it is truncated, or _u_dis.mat is missing",
    )
    band_energies = reader.read_table(k_count * band_count, 3)[:, 2].reshape(k_count, band_count)
    for matrix, energies, hamiltonian, row_count in zip(
        rotation, band_energies, hoppings.evaluate(gauge.k_points), row_counts, strict=True
    ):
        rows = matrix[:row_count].copy()
        bands = _match_rows_to_bands(rows, energies, hamiltonian)
        matrix[:] = 0
        matrix[bands] = rows
        error = abs(conjugate_transpose(matrix) * energies @ matrix - hamiltonian).max()
        require(
            error < _ENERGY_TOLERANCE,
            f"{source} and {files.eig.name} differ from {files.hoppings.name} by {error:.2g} eV: "
            "keep only the files of one run",
        )
    return rotation


def _match_rows_to_bands(rows: ComplexArray, energies: FloatArray, hamiltonian: ComplexArray) -> IntArray:
    """Find ascending band indices b for the rows v that minimise ‖Σ E[b]·v†v − H‖, by beam search.

    The norm is quadratic in the assigned energies. With its triangular factor, the first rows alone give a
    lower bound on the norm, by which the partial assignments are ranked.

    :param rows: The packed rows v of the rotation at one k-point, shape (row_count, orbital_count).
    :param energies: The band energies E in eV, shape (band_count,).
    :param hamiltonian: H at that k-point in eV, shape (orbital_count, orbital_count).
    """
    row_count = len(rows)
    residual = hamiltonian - conjugate_transpose(rows) * energies[:row_count] @ rows
    if abs(residual).max() < _ROUNDING_ERROR:
        return np.arange(row_count)
    gram = abs(rows @ conjugate_transpose(rows)) ** 2 + 1e-13 * np.eye(row_count)
    factor = np.linalg.cholesky(gram[::-1, ::-1]).T[::-1, ::-1]  # Lower triangular, with FᵀF = gram.
    # Solving for the change from the unshifted assignment keeps rounding errors small.
    target = np.linalg.solve(factor.T, np.vecdot(rows, rows @ residual).real)
    offsets, costs = np.zeros((1, row_count), np.int64), np.zeros(1)
    for row in range(row_count):
        parents, choices = np.nonzero(
            offsets.max(axis=1)[:, None] <= np.arange(len(energies) - row_count + 1)
        )
        offsets = offsets[parents]
        offsets[:, row] = choices
        changes = energies[np.arange(row_count) + offsets] - energies[:row_count]
        costs = costs[parents] + (changes @ factor[row] - target[row]) ** 2
        best = np.argsort(costs, kind="stable")[:_BEAM_WIDTH]
        offsets, costs = offsets[best], costs[best]
    return np.arange(row_count) + offsets[0]
