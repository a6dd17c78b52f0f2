"""The spectral function of a half-plane, by the recursion of López Sancho, López Sancho and Rubio."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from aiida_topoml.boundaries.bulk import get_planar_cell
from aiida_topoml.boundaries.interpolation import interpolate_green_function
from aiida_topoml.boundaries.ribbon import build_ribbon_matrix
from aiida_topoml.electronic import TightBinding
from aiida_topoml.errors import TopomlError
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose, iter_batches

MAX_LAYER_ORBITALS = 1200
_MAX_ITERATIONS = 60
_SELF_ENERGY_TOLERANCE = 1e-5  # relative to the broadening
_RANK_TOLERANCE = 1e-5  # relative to the broadening
_OVERSAMPLING = 4  # extra columns of the randomised range finder
_MAX_DIRECT_ORBITALS = 16  # up to this layer size, neither interpolation nor compression saves time


@dataclass(frozen=True, eq=False)
class SpectralFunction:
    """A(k, E) = −Im Tr G/π in states per eV, with the trace over the outermost `rows`."""

    k: FloatArray  # (k_count,): fractions of the reciprocal vector along the edge
    energies: FloatArray  # (energy_count,): in eV
    edges: FloatArray  # (2, k_count, energy_count): A at the first and at the last edge of the ribbon
    bulk: FloatArray  # (k_count, energy_count): A on the same number of rows in the bulk
    broadening: float  # eV
    rows: int


def count_layer_rows(model: TightBinding) -> tuple[int, int]:
    """Count the rows of the surface region and of a principal layer, for an edge along a1.

    :param model: The model.
    :return: The rows within one lattice constant of the edge, and the rows of a layer that couples only to
        adjacent layers.
    """
    cell = get_planar_cell(model)
    surface_rows = max(1, round(np.sqrt(cell[0, 0] / abs(cell[1, 1]))))
    return surface_rows, max(surface_rows, int(model.hoppings.max_translation[1]))


def _find_range_basis(couplings: ComplexArray, z: ComplexArray) -> ComplexArray | None:
    """Return orthonormal bases of the ranges of `couplings` (n × n), or None if a rank exceeds n/3."""
    size = couplings.shape[-1]
    if size <= _MAX_DIRECT_ORBITALS:
        return None
    basis, triangle = np.linalg.qr(couplings @ np.random.default_rng(0).normal(size=(size, size // 3)))
    # Each diagonal element is a randomised estimate of the error of the preceding columns.
    is_significant = (abs(triangle.diagonal(0, -2, -1)) > _RANK_TOLERANCE * z.imag.min()).any(axis=(0, 1))
    rank = int(np.flatnonzero(is_significant).max(initial=0)) + _OVERSAMPLING
    return basis[..., :rank] if rank <= size // 3 else None


def decimate_layers(layer: ComplexArray, coupling: ComplexArray, z: ComplexArray) -> ComplexArray:
    """Compute the inverse Green's function of the first layer, the last layer and a bulk layer.

    Each iteration eliminates every second layer. After a few iterations, only slowly decaying modes couple
    the remaining layers, and the couplings are stored in low-rank form.

    :param layer: Hamiltonian of a principal layer in eV, shape (n, n).
    :param coupling: Hopping from a layer to the next in eV, shape (n, n).
    :param z: Complex energies in eV, shape (energy_count,).
    :return: Shape (3, energy_count, n, n).
    """
    inverses = np.array([z[:, None, None] * np.eye(len(layer)) - layer] * 3)
    couplings = np.array([[coupling] * len(z), [conjugate_transpose(coupling)] * len(z)])  # forward, backward
    active, basis = np.arange(len(z)), None
    for iteration in range(_MAX_ITERATIONS):
        if basis is None and iteration > 1 and (basis := _find_range_basis(couplings, z)) is not None:
            couplings = conjugate_transpose(basis) @ couplings
        if basis is None:
            transfers = couplings @ np.linalg.inv(inverses[2, active])
            self_energies, couplings = transfers @ couplings[::-1], transfers @ couplings
        else:
            solutions = np.linalg.solve(inverses[2, active], np.concatenate(basis, axis=-1))
            images = np.array(np.split(solutions, 2, axis=-1))
            self_energies = basis @ (couplings @ images[::-1] @ couplings[::-1])
            couplings = couplings @ images @ couplings
        inverses[:2, active] -= self_energies
        inverses[2, active] -= self_energies.sum(axis=0)
        # ‖G‖ ≤ 1/η, so the product of the coupling norms divided by η bounds the next self-energy.
        bounds = np.linalg.norm(couplings, axis=(2, 3)).prod(axis=0)
        is_unconverged = bounds > _SELF_ENERGY_TOLERANCE * z.imag[active] ** 2
        if not is_unconverged.any():
            return inverses
        active, couplings = active[is_unconverged], couplings[:, is_unconverged]
        basis = None if basis is None else basis[:, is_unconverged]
    raise TopomlError(
        f"the surface Green's function did not converge at a broadening of {z.imag.min():g} eV: increase it"
    )


def _compute_diagonals(
    layer: ComplexArray, coupling: ComplexArray, count: int, z: ComplexArray
) -> ComplexArray:
    """Compute the diagonal of G on the outermost `count` orbitals, shape (energy_count, 3, count).

    :param layer: The Hamiltonian of one principal layer.
    :param coupling: The hopping matrix between adjacent principal layers.
    :param z: Complex energies in eV, shape (energy_count,).
    """
    identity = np.eye(len(layer))
    columns = np.array([identity[:, :count], identity[:, -count:], identity[:, :count]])[:, None]
    diagonals = [
        (columns * np.linalg.solve(decimate_layers(layer, coupling, batch), columns)).sum(axis=2)
        for batch in iter_batches(z, 8 * layer.size)
    ]
    return np.concatenate(diagonals, axis=1).swapaxes(0, 1)


def compute_spectral_function(
    model: TightBinding, k_points: FloatArray, energies: FloatArray, broadening: float
) -> SpectralFunction:
    """Compute the spectral function of both edges along a1, and of the bulk.

    :param model: The model. If its `time_reversal` is set, A(−k) is taken from A(k).
    :param k_points: Fractional k along the edge, shape (k_count,).
    :param energies: Ascending energies in eV, shape (energy_count,).
    :param broadening: Imaginary part of the energy, in eV.
    """
    surface_rows, layer_rows = count_layer_rows(model)
    size, z = layer_rows * model.orbitals, np.asarray(energies + 1j * broadening, complex)
    unique_k, indices = np.unique(
        k_points if model.time_reversal is None else abs(k_points), return_inverse=True
    )
    traces = []
    for k in unique_k:
        layer, coupling = np.hsplit(build_ribbon_matrix(model.hoppings, k, 2 * layer_rows)[:size], 2)
        function = partial(_compute_diagonals, layer, coupling, surface_rows * model.orbitals)
        diagonals = function(z) if size <= _MAX_DIRECT_ORBITALS else interpolate_green_function(function, z)
        traces.append(diagonals.sum(axis=-1))
    density = np.moveaxis(-np.array(traces)[indices].imag / np.pi, -1, 0)
    return SpectralFunction(k_points, energies, density[:2], density[2], broadening, surface_rows)
