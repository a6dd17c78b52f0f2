"""Inferring geometry from hoppings: the cell of each orbital, and the vacuum axis."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.numerics.vacuum import MIN_VACUUM, compute_plane_gaps

_MIN_SQUARED_HOPPING = 1e-8  # eV²; smaller values are treated as rounding errors.
_MAX_INTERLAYER_COUPLING = 0.05  # eV
_MAX_SAMPLED_COUPLING = 0.005  # eV, along an axis that the run sampled with three or more k-points.


def estimate_cell_shifts(hoppings: Operator, centres: FloatArray) -> IntArray:
    """Find the lattice vectors that move each centre into the cell in which the hoppings place its orbital.

    The positions that minimise Σ|H_mn(R)|²·|bond|² solve a Laplace equation, and are rounded to an image of
    each centre.

    :param centres: Fractional coordinates that are known up to lattice vectors, shape (orbital_count, 3).
    :return: The integer vectors to add to `centres`.
    """
    squared = abs(hoppings.matrices) ** 2
    squared *= squared.sum(axis=0) > _MIN_SQUARED_HOPPING
    weights = squared.sum(axis=0)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    differences = np.linalg.lstsq(laplacian, squared.sum(axis=2).T @ hoppings.translations)[0] - centres
    components = connected_components(weights > 0, directed=False)[1]
    # Each connected set of orbitals has an arbitrary origin: remove the circular mean of its differences.
    origins = np.angle((components[:, None] == components) @ np.exp(2j * np.pi * differences)) / (2 * np.pi)
    return np.rint(differences - origins).astype(np.int64)


def find_vacuum_axis(hoppings: Operator, cell: FloatArray, metadata: ModelMetadata) -> tuple[int, float]:
    """Find the lattice vector along which the layers are decoupled.

    :param hoppings: H(R) in eV, with three-component translations.
    :param cell: Lattice vectors in Å as rows, shape (3, 3). Of equally coupled axes the longest is chosen.
    :param metadata: The k-point grid and atomic positions, if known, and the source name for error messages.
    :return: The index of the vector, and the largest change in eV of H(k) along it.
    :raises InputError: If the model is three-dimensional, or if the axis has one k-point and no vacuum.
    """
    k_grid = np.array(metadata.k_grid or (2, 2, 2))
    couplings = hoppings.translations.any(axis=0).astype(float)
    if couplings.all():
        # A coupling may leave the band energies unchanged, so H(k) is compared, after unwrapping at the
        # cell boundary.
        joined = hoppings.shift_orbitals(estimate_cell_shifts(hoppings, np.zeros((hoppings.orbitals, 3))))
        k_points = np.vstack(
            [np.indices((2, 2, 2)).reshape(3, -1).T / 2, np.random.default_rng(0).random((16, 3))]
        )
        changes = (
            joined.evaluate(k_points) - joined.evaluate(k_points * (np.arange(3) != axis))
            for axis in range(3)
        )
        couplings = np.array([abs(np.linalg.eigvalsh(change)).max() for change in changes])
    # With one k-point along an axis, hoppings across it come only from the choice of nearest images, and
    # their sum is the Hamiltonian of the run. They only break ties between several such axes.
    sampled = couplings * (k_grid > 1)
    axis = int(
        np.lexsort((-np.arange(3), -np.linalg.norm(cell, axis=1), couplings.round(6), sampled.round(6)))[0]
    )
    require(
        sampled[axis] < (_MAX_SAMPLED_COUPLING if k_grid[axis] > 2 else _MAX_INTERLAYER_COUPLING),
        f"{metadata.source} is a three-dimensional model: H(k) changes by at least {couplings[axis]:.2g} eV "
        "along every axis; give the model of a single layer",
    )
    require(
        (np.delete(k_grid + couplings, axis) > 1).all(),
        f"{metadata.source} has one k-point and no hoppings along a second axis: give a layer, with its "
        "_wsvec.dat",
    )
    if k_grid[axis] == 1 and metadata.cell is not None and metadata.atom_positions is not None:
        # One k-point gives no information on the interlayer coupling, so the atomic positions are checked.
        vacuum_width = compute_plane_gaps(cell, metadata.atom_positions, axis)[1].max()
        require(
            vacuum_width >= MIN_VACUUM,
            f"{metadata.source} is a bulk crystal with one k-point along a{axis + 1}: its atomic planes are "
            f"at most {vacuum_width:.2f} Å apart along that axis, and a layer needs {MIN_VACUUM} Å of "
            "vacuum; give the model of a single layer",
        )
    return axis, float(sampled[axis])
