"""The occupied bands of a tight-binding model and their spin sectors, as Bloch systems."""

from collections.abc import Sequence

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose, iter_batches
from aiida_topoml.topology.system import Eigenstates, concatenate_states


def compute_gap_weights(levels: FloatArray, reference: FloatArray | float) -> FloatArray:
    """Compute D = |levels − reference|^(−1/2). A perturbation V needs ‖D·V·D‖ ≥ 1 to reach `reference`."""
    return np.asarray(np.maximum(abs(levels - reference), 1e-15) ** -0.5)


def compute_closing_rates(
    levels: FloatArray, vectors: ComplexArray, images: ComplexArray, lower_count: int
) -> FloatArray:
    """Compute a rate for each perturbation V, such that H + λ·V remains gapped for λ < 1/rate.

    With μ in the gap, H + V − μ stays invertible while its block on the lower states is negative and that on
    the upper states is positive. That holds while ‖D·V·D‖ < 1 on each block, with D = |E − μ|^(−1/2).

    :param levels: Ascending eigenvalues of H, shape (k_count, n).
    :param vectors: Its eigenvectors, shape (k_count, n, n).
    :param images: V·`vectors`, shape (k_count, perturbation_count, n, n).
    :param lower_count: Number of levels below the gap.
    :return: Shape (k_count, perturbation_count).
    """
    middle = levels[:, lower_count - 1 : lower_count + 1].mean(axis=1, keepdims=True)
    weights = compute_gap_weights(levels, middle)[:, None]
    sides = slice(lower_count), slice(lower_count, None)
    blocks = [conjugate_transpose(vectors[:, None, :, side]) @ images[..., side] for side in sides]
    diagonals = [np.einsum("...ii->...i", block) for block in blocks]
    # μ may depend on the perturbation, so the common slope of the bands is subtracted.
    slopes = np.concatenate(diagonals, axis=-1).real
    tilt = (slopes * weights**4).sum(axis=-1, keepdims=True) / (weights**4).sum(axis=-1, keepdims=True)
    bounds = []
    for block, diagonal, side in zip(blocks, diagonals, sides, strict=True):
        diagonal -= tilt
        block *= weights[..., side, None] * weights[..., None, side]
        # The Schatten 8-norm is a close upper bound of the spectral norm, and takes two matrix products.
        square = block @ block
        fourth_power = (square @ square).view(float)
        bounds.append(np.einsum("...ij,...ij->...", fourth_power, fourth_power) ** 0.125)
    return np.asarray(np.maximum(*bounds))


def project_operator(operator: Operator, vectors: ComplexArray, k_points: FloatArray) -> ComplexArray:
    """Compute the matrices of an operator between states.

    :param vectors: Shape (k_count, orbital_count, band_count).
    :param k_points: Fractional coordinates, shape (k_count, 2).
    :return: Shape (k_count, band_count, band_count).
    """
    return conjugate_transpose(vectors) @ operator.evaluate(k_points) @ vectors


class OccupiedBands:
    """The occupied bands in order of energy.

    `Eigenstates.eigenvalues` holds the two band edges in eV, and `Eigenstates.gaps` the direct gap.

    :param steps: Fractional displacements of k to which the closing rates refer. If empty, the rates are 0.
    """

    def __init__(self, model: TightBinding, steps: Sequence[FloatArray] = ()) -> None:
        self._model = model
        self._velocities = [model.hoppings.compute_derivative(step, model.centres) for step in steps]

    def compute_eigenstates(self, k_points: FloatArray) -> Eigenstates:
        """Diagonalise H at fractional `k_points` of shape (k_count, 2)."""
        parts = []
        for batch in iter_batches(k_points, 4 * self._model.orbitals**2):
            energies, vectors = np.linalg.eigh(self._model.hoppings.evaluate(batch))
            images = np.empty((len(batch), len(self._velocities), *vectors.shape[1:]), complex)
            for index, velocity in enumerate(self._velocities):
                np.matmul(velocity.evaluate(batch), vectors, out=images[:, index])
            parts.append(self._build_states(batch, energies, vectors, images))
        return concatenate_states(parts)

    def compute_overlaps(self, left: Eigenstates, right: Eigenstates, steps: FloatArray) -> ComplexArray:
        """Compute the overlaps of `BlochSystem`, treating each orbital as a point at its centre.

        :param left: The eigenstates at k.
        :param right: The eigenstates at k + `steps`.
        :param steps: Fractional displacements in k, shape (k_count, 2).
        """
        phases = np.exp(-2j * np.pi * steps @ self._model.centres.T)
        return conjugate_transpose(left.vectors) @ (phases[..., None] * right.vectors)

    def _build_states(
        self, k_points: FloatArray, energies: FloatArray, vectors: ComplexArray, images: ComplexArray
    ) -> Eigenstates:
        occupied, edges = self._model.occupied, energies[:, self._model.edge_bands]
        rates = np.zeros(len(k_points))
        if self._velocities:
            rates = compute_closing_rates(energies, vectors, images, occupied).max(axis=1)
        return Eigenstates(k_points, vectors[..., :occupied], edges, np.diff(edges), rates)


class SpinSectors(OccupiedBands):
    """The occupied bands sorted by eigenvalue of P·s·P. `Eigenstates.gaps[:, 1]` is the spin gap.

    :param spin: The Hermitian operator s.
    :param lower_count: Number of bands in the lower sector.
    """

    def __init__(
        self, model: TightBinding, spin: Operator, lower_count: int, steps: Sequence[FloatArray] = ()
    ) -> None:
        super().__init__(model, steps)
        self._spin, self._lower_count = spin, lower_count
        self._spin_derivatives = [spin.compute_derivative(step, model.centres) for step in steps]

    def _build_states(
        self, k_points: FloatArray, energies: FloatArray, vectors: ComplexArray, images: ComplexArray
    ) -> Eigenstates:
        states, occupied = super()._build_states(k_points, energies, vectors, images), self._model.occupied
        spin_rows = conjugate_transpose(states.vectors) @ self._spin.evaluate(k_points) @ vectors
        levels, rotation = np.linalg.eigh(spin_rows[..., :occupied])
        rates = states.closing_rates
        if self._velocities:
            # P·s·P changes with k because empty states mix into P, and because s itself may depend on k.
            couplings = conjugate_transpose(vectors[:, None, :, occupied:]) @ images[..., :occupied]
            denominators = np.minimum(energies[:, None, :occupied] - energies[:, occupied:, None], -1e-15)
            mixing = spin_rows[:, None, :, occupied:] @ (couplings / denominators[:, None])
            changes = mixing + conjugate_transpose(mixing)
            for index, derivative in enumerate(self._spin_derivatives):
                if derivative.matrices.any():
                    changes[:, index] += project_operator(derivative, states.vectors, k_points)
            spin_rates = compute_closing_rates(
                levels, rotation, changes @ rotation[:, None], self._lower_count
            )
            rates = np.maximum(rates, spin_rates.max(axis=1))
        gaps = np.column_stack([states.gaps, levels[:, self._lower_count] - levels[:, self._lower_count - 1]])
        return states._replace(vectors=states.vectors @ rotation, gaps=gaps, closing_rates=rates)
