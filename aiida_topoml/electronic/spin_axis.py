"""The direction in a span of operators along which P·s·P has its largest gap."""

import numpy as np
from scipy.optimize import minimize

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.systems import OccupiedBands, project_operator
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, iter_batches
from aiida_topoml.numerics.lattices import build_k_grid

_GAP_TOLERANCE = 2e-3
_COARSE_GRID = build_k_grid(4, 4, 0.5)  # symmetric under k → −k, so a T-odd operator splits the bands evenly
_MAX_PROJECTION_BYTES = 2**28


def project_spin(model: TightBinding, k_points: FloatArray = _COARSE_GRID) -> ComplexArray:
    """Compute P·s·P for each spin operator of `model`, in the basis of its occupied states.

    :param k_points: Fractional coordinates, shape (k_count, 2).
    :return: Shape (operator_count, k_count, occupied, occupied).
    """
    parts = []
    for batch in iter_batches(k_points, model.orbitals**2):
        vectors = OccupiedBands(model).compute_eigenstates(batch).vectors
        parts.append([project_operator(operator, vectors, batch) for operator in model.spin])
    return np.concatenate(parts, axis=1)


def _compute_levels(axis: FloatArray, projections: ComplexArray) -> FloatArray:
    return np.asarray(np.linalg.eigvalsh(np.tensordot(axis / np.linalg.norm(axis), projections, 1)), float)


def count_lower_sector(axis: FloatArray, projections: ComplexArray) -> int:
    """Count the negative eigenvalues of P·s·P along `axis`, averaged over the result of `project_spin`."""
    signs = np.sign(_compute_levels(axis, projections).round(9))
    return round((projections.shape[-1] - signs.sum(axis=1).mean()) / 2)


class AxisSearch:
    """An active-set search for the axis that maximises the smallest spin gap over a set of k-points.

    :param k_points: Fractional coordinates, shape (k_count, 2).
    :param lower_count: The size of the lower sector, if symmetry fixes it.
    """

    def __init__(self, model: TightBinding, k_points: FloatArray, lower_count: int | None) -> None:
        self._model, self._lower_count = model, lower_count
        self._coarse_projections = project_spin(model)
        stride = 1 + len(k_points) * self._coarse_projections[:, 0].nbytes // _MAX_PROJECTION_BYTES
        self._projections = project_spin(model, k_points[::stride])
        self._active = [0]
        dimension = len(model.spin)
        random_axes = np.random.default_rng(0).normal(size=(20 * dimension, dimension))
        self._starts = np.concatenate([np.eye(dimension), random_axes])

    def add_points(self, k_points: FloatArray) -> None:
        """Add fractional `k_points` to the active set, such as spin gap minima of a finer sampling."""
        self._projections = np.concatenate([self._projections, project_spin(self._model, k_points)], axis=1)

    def find_best_axis(self) -> tuple[FloatArray, float]:
        """Return the optimal unit axis, with positive largest component, and its minimum sampled spin gap."""
        for _ in range(30):
            axis, active_gap = self._optimise_axis(self._projections[:, self._active])
            gaps = self._compute_gaps(axis, self._projections)
            if gaps.min() > active_gap - _GAP_TOLERANCE:
                break
            self._active.append(int(gaps.argmin()))
        return axis * np.sign(axis[abs(axis).argmax()]) / np.linalg.norm(axis) + 0.0, float(gaps.min())

    def _compute_gaps(self, axis: FloatArray, projections: ComplexArray) -> FloatArray:
        lower_count = self._lower_count or count_lower_sector(axis, self._coarse_projections)
        if not 0 < lower_count < projections.shape[-1]:
            return np.zeros(projections.shape[1])
        levels = _compute_levels(axis, projections)
        return np.asarray(levels[:, lower_count] - levels[:, lower_count - 1])

    def _optimise_axis(self, projections: ComplexArray) -> tuple[FloatArray, float]:
        def compute_loss(axis: FloatArray) -> float:
            return -float(self._compute_gaps(axis, projections).min())

        start = min(self._starts, key=compute_loss)
        simplex = start / np.linalg.norm(start) + 0.15 * np.eye(len(start) + 1, len(start), -1)
        options = {"initial_simplex": simplex, "xatol": 3e-3, "fatol": 1e-4}
        result = minimize(compute_loss, simplex[0], method="Nelder-Mead", options=options)
        return result.x, -result.fun
