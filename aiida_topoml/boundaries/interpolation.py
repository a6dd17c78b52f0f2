"""Adaptive rational interpolation of Green's functions in energy."""

from collections.abc import Callable

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, IntArray

_INITIAL_SAMPLE_COUNT = 12
_FIT_COUNT = 8
_TOLERANCE = 3e-4  # relative error tolerance of the spectral function at each energy


def _fit_rational(
    z: ComplexArray, values: ComplexArray, support: IntArray, held_out: IntArray
) -> ComplexArray:
    """Evaluate at every `z` the barycentric interpolant of `values` with the least error on `held_out`.

    `support` and `held_out` index `z` and the first axis of `values`. Their rows are returned unchanged.
    """
    flat = values.reshape(len(z), -1)
    loewner = (flat[held_out, :, None] - flat[support].T) / (z[held_out, None, None] - z[support])
    loewner /= np.linalg.norm(flat[held_out], axis=1)[:, None, None]
    triangle = np.linalg.qr(loewner.reshape(-1, len(support)), mode="r")
    weights = np.linalg.svd(triangle)[2][-1].conj()
    unsampled = np.setdiff1d(np.arange(len(z)), [*support, *held_out])
    cauchy = weights / (z[unsampled, None] - z[support])
    fit = flat.copy()
    fit[unsampled] = cauchy @ flat[support] / cauchy.sum(axis=1, keepdims=True)
    return fit.reshape(values.shape)


def interpolate_green_function(
    function: Callable[[ComplexArray], ComplexArray], z: ComplexArray
) -> ComplexArray:
    """Approximate `function(z)` from evaluations at a subset of `z`.

    The elements of a Green's function share their poles, so one set of barycentric weights fits them all.
    Several fits use different support points. The energies at which they differ most are evaluated next,
    until all fits agree.

    :param function: Maps energies to diagonals of G, shape (energy_count, region_count, orbital_count).
    :param z: Complex energies in eV, in ascending order of their real part.
    """
    sampled = np.unique(np.linspace(0, len(z) - 1, _INITIAL_SAMPLE_COUNT).round().astype(int))
    initial_values = function(z[sampled])
    values = np.zeros((len(z), *initial_values.shape[1:]), complex)
    values[sampled] = initial_values
    while len(sampled) < len(z):
        folds = np.arange(len(sampled)) % _FIT_COUNT
        fits = np.array(
            [_fit_rational(z, values, sampled[folds != i], sampled[folds == i]) for i in range(_FIT_COUNT)]
        )
        traces = fits.sum(axis=-1)
        errors = (abs(traces - traces.mean(axis=0)) / abs(traces.imag)).max(axis=(0, 2))
        errors[sampled] = 0
        if errors.max() < _TOLERANCE:
            return fits.mean(axis=0)
        padded = np.pad(np.nan_to_num(errors, nan=np.inf), 1)
        peaks = np.flatnonzero((padded[1:-1] >= np.maximum(padded[:-2], padded[2:])) & ~(errors < _TOLERANCE))
        selected = peaks[np.argsort(-padded[1:-1][peaks])[: max(2, len(sampled) // 8)]]
        values[selected] = function(z[selected])
        sampled = np.union1d(sampled, selected)
    return values
