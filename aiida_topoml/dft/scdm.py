"""Selected columns of the density matrix (SCDM). Both spins of each point are selected, as a Kramers pair."""

import numpy as np
from scipy import fft
from scipy.optimize import least_squares
from scipy.special import erfc

from aiida_topoml.dft.states import States
from aiida_topoml.numerics.arrays import FloatArray


def compute_erfc_weights(energies: FloatArray, centre: float, width: float) -> FloatArray:
    """Return erfc((energies − centre) / width) / 2. All arguments are in eV."""
    return np.asarray(erfc((energies - centre) / width) / 2)


def fit_erfc_weights(energies: FloatArray, projectability: FloatArray) -> tuple[float, float]:
    """Fit `compute_erfc_weights` to the atomic character of the bands.

    :param energies: Band energies in eV, shape (k_count, band_count).
    :param projectability: The weight of each state on the atomic orbitals, with the same shape.
    :return: The centre and the width, in eV.
    """
    fit = least_squares(
        lambda x: (compute_erfc_weights(energies, *x) - projectability).ravel(),
        [np.quantile(energies, projectability.mean()), 3],
        bounds=([-np.inf, 0.5], np.inf),
    )
    return float(fit.x[0]), float(fit.x[1])


def select_pivot_points(states: States, weights: FloatArray, count: int) -> FloatArray:
    """Select the points at which the weighted states are most independent, by QR with paired pivots.

    :param states: The states at Γ.
    :param weights: The weight of each band, shape (band_count,).
    :param count: The number of points.
    :return: Fractional coordinates, shape (count, 3).
    """
    fft_shape = [fft.next_fast_len(2 * int(limit) + 1) for limit in abs(states.miller).max(axis=0)]
    is_used = weights > 1e-6 * weights.max()  # Smaller weights vanish in single precision.
    values = np.zeros((2, is_used.sum(), *fft_shape), np.complex64)
    values[:, :, *states.miller.T] = (states.coefficients[:, :, is_used] * weights[is_used]).transpose(
        1, 2, 0
    )
    # At Γ the spin-down column is the Kramers partner of the spin-up column, and has the same norm.
    up, down = fft.ifftn(values, axes=(2, 3, 4), norm="forward", overwrite_x=True).reshape(
        2, is_used.sum(), -1
    )
    basis, pivots = np.zeros((is_used.sum(), 0), complex), []
    for _ in range(count):
        norms = np.einsum("bp,bp->p", up.real, up.real) + np.einsum("bp,bp->p", up.imag, up.imag)
        pivots.append(int(norms.argmax()))
        basis = np.linalg.qr(np.column_stack([basis, up[:, pivots[-1]], down[:, pivots[-1]]]))[0]
        pair = basis[:, -2:].astype(np.complex64)
        up -= pair @ (pair.conj().T @ up)
    points = np.column_stack(np.unravel_index(pivots, fft_shape)) / fft_shape
    return np.asarray(points - np.rint(points))
