"""The design objectives, as gradients with respect to the logarithms of the frequencies."""

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.inverse_design.spectrum import Eigenmodes
from aiida_topoml.symmetry import P2

_MIN_CLASS_MARGIN = 0.03  # relative splitting at Γ, B, Y and A below which the class penalty applies
_CLASS_WEIGHT = 3.0
_OVERLAP_WEIGHT = 2.0
_SYMMETRY_POINTS = slice(len(P2.k_points))


def compute_class_margins(modes: Eigenmodes, target: int, band: int) -> tuple[FloatArray, FloatArray]:
    """Compute the relative splitting to the nearest mode of opposite parity at Γ, B, Y and A.

    :param modes: The eigenmodes of a batch of shapes.
    :param target: The target class.
    :param band: The band, counted from 1.
    :return: The margins, positive where the band has the target's parity, shape (shape_count, 4), and their
        gradient with respect to the log frequencies, shape (shape_count, 4, mode_count).
    """
    logs, band_parities = modes.log_frequencies[:, _SYMMETRY_POINTS], modes.parities[..., band - 1 : band]
    offsets = logs - logs[..., band - 1 : band]
    nearest = np.where(modes.parities != band_parities, np.abs(offsets), np.inf).argmin(-1, keepdims=True)
    offset = np.take_along_axis(offsets, nearest, axis=-1)
    signs = band_parities * P2.get_eigenvalues(target)[:, None] * np.sign(offset)
    indices = np.arange(logs.shape[-1])
    return (signs * offset)[..., 0], signs * (1.0 * (indices == nearest) - (indices == band - 1))


def _compute_log_gap(logs: FloatArray, band: int, sharpness: float) -> tuple[FloatArray, FloatArray]:
    """Compute the log ratio of the gap edges, and the gradient of its softmax approximation.

    :param logs: The log frequencies, shape (crystal_count, k_count, band_count).
    :param band: The one-based index of the band below the gap.
    :param sharpness: The inverse temperature of the softmax over the k-points.
    """
    gradient, log_gap = np.zeros_like(logs), np.zeros(len(logs))
    for mode, sign in ((band - 1, -1), (band, 1)):
        signed_logs = -sign * logs[..., mode]
        weights = np.exp(sharpness * (signed_logs - signed_logs.max(axis=1, keepdims=True)))
        gradient[..., mode] = sign * weights / weights.sum(axis=1, keepdims=True)
        log_gap -= signed_logs.max(axis=1)
    return log_gap, gradient


def compute_objective_gradient(
    modes: Eigenmodes, target: int, band: int, *, is_dirac: bool, sharpness: float
) -> FloatArray:
    """Compute the gradient of the objective, including a penalty that keeps the band in the target class.

    :param modes: The eigenmodes of a batch of shapes.
    :param target: The target class.
    :param band: The band, counted from 1.
    :param is_dirac: Maximise the gap at Γ, B, Y and A with a penalty on overlap, instead of the complete gap.
    :param sharpness: The inverse temperature of the softmax over k-points.
    :return: The gradient with respect to `modes.log_frequencies`, in their shape.
    """
    logs = modes.log_frequencies
    log_gap, gradient = _compute_log_gap(logs, band, sharpness)
    if is_dirac:
        gradient *= _OVERLAP_WEIGHT / (1 + np.exp(np.minimum(sharpness * log_gap, 50)))[:, None, None]
        gradient[:, _SYMMETRY_POINTS] += _compute_log_gap(logs[:, _SYMMETRY_POINTS], band, sharpness)[1]
    margins, margin_gradient = compute_class_margins(modes, target, band)
    gradient[(margins < 0).any(axis=1)] = 0.0  # A wider gap would stabilise the wrong class.
    gradient[:, _SYMMETRY_POINTS] += (
        _CLASS_WEIGHT * (margins < _MIN_CLASS_MARGIN)[..., None] * margin_gradient
    )
    return gradient
