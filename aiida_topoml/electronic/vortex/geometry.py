"""The positions of the vortices, and the decay lengths that set their distance."""

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.systems import compute_gap_weights, project_operator
from aiida_topoml.numerics.arrays import FloatArray, iter_batches
from aiida_topoml.numerics.lattices import build_k_grid

# The offset is irrational, so that no bond between high-symmetry sites passes through a flux.
_OFFSET = np.array([np.sqrt(2) / 150, np.sqrt(3) / 290])


def select_flux_positions(model: TightBinding, count: int) -> FloatArray:
    """Select points of a 12×12 grid that are far from the orbital centres and from each other.

    :param count: Number of points.
    :return: Lattice coordinates, shape (count, 2).
    """
    candidates = model.centres[0] + build_k_grid(12, 12) + _OFFSET
    images = np.indices((3, 3)).reshape(2, -1).T - 1

    def compute_distances(points: FloatArray) -> FloatArray:
        separations = ((candidates[:, None] - points + 0.5) % 1 - 0.5)[:, :, None] + images
        return np.asarray(np.linalg.norm(separations @ model.cell, axis=-1).min(axis=(1, 2)))

    # The distance to selected points has the larger weight, which prevents clustering far from the orbitals.
    scores, selected = 3 * compute_distances(model.centres), []
    for _ in range(count):
        selected.append(candidates[scores.round(9).argmax()])
        scores = np.minimum(scores, compute_distances(selected[-1][None]))
    return np.array(selected) % 1


def estimate_decay_lengths(model: TightBinding, energy: float, k_points: FloatArray) -> FloatArray:
    """Estimate the decay lengths of the Green's function, which are 2ħv/gap for a Dirac cone.

    This is the Combes-Thomas estimate: H(k + iκ) − E stays invertible while κ·‖D·∂H·D‖ < 1.

    :param model: The model that defines H(k).
    :param energy: An energy in the gap, in eV.
    :param k_points: Fractional coordinates over which the maximum is taken, shape (k_count, 2).
    :return: The lengths along a1 and a2, in cells.
    """
    velocities = [model.hoppings.compute_derivative(axis, model.centres) for axis in np.eye(2)]
    lengths = []
    for batch in iter_batches(k_points, model.orbitals**2):
        energies, vectors = np.linalg.eigh(model.hoppings.evaluate(batch))
        scaled = vectors * compute_gap_weights(energies, energy)[:, None]
        lengths.append(
            [abs(np.linalg.eigvalsh(project_operator(v, scaled, batch))).max() for v in velocities]
        )
    return np.asarray(np.max(lengths, axis=0) / (2 * np.pi))
