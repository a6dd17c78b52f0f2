"""Extrema of functions over the Brillouin zone. All k-points are in fractional coordinates."""

from collections.abc import Callable, Sequence

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray

_GRID_SIZE = 96
_INITIAL_STEP = 16
_STAGES = ((8, 6), (4, 4), (2, 2), (1, 1))  # step in grid points, and number of candidates that are refined
_STENCIL = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])


def find_local_minima(
    function: Callable[[FloatArray], float],
    k_points: FloatArray,
    values: FloatArray,
    *,
    starts: int,
    tolerance: float,
    k_tolerance: float | None = None,
    max_evaluations: int | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Refine the lowest local minima of a sampled periodic function with the Nelder-Mead method.

    :param function: Maps one k-point of shape (2,) to a value.
    :param k_points: At least 7 sampled points, shape (point_count, 2). They need not form a grid.
    :param values: The function at `k_points`, shape (point_count,).
    :param starts: Maximum number of local minima to refine.
    :param tolerance: Absolute tolerance of the function value.
    :param k_tolerance: Absolute tolerance of k. The default is 1/20 of the local sample spacing.
    :param max_evaluations: Maximum number of function evaluations per minimum.
    :return: The minima in ascending order, and their k-points in [0, 1), shape (minimum_count, 2).
    """
    from scipy.optimize import minimize
    from scipy.spatial import KDTree

    wrapped = k_points % 1 % 1  # a tiny negative coordinate rounds to 1 in the first operation
    distances, neighbours = KDTree(wrapped, boxsize=1).query(wrapped, 7)
    minima = np.flatnonzero(values <= values[neighbours].min(axis=1))
    results = []
    for start in minima[np.argsort(values[minima])[:starts]]:
        step = distances[start, 3] / 2
        options = {
            "initial_simplex": k_points[start] + step * np.array([[0, 0], [1, 0.3], [-0.3, 1]]),
            "xatol": k_tolerance or step / 10,
            "fatol": tolerance,
            "maxfev": max_evaluations,
        }
        results.append(minimize(function, k_points[start], method="Nelder-Mead", options=options))
    results.sort(key=lambda result: result.fun)
    return np.array([result.fun for result in results]), np.array([result.x % 1 for result in results])


def _encode_nodes(nodes: IntArray) -> IntArray:
    """Map grid nodes (..., 2) to integer keys that are equal for k, −k and k + G."""
    return np.minimum(nodes % _GRID_SIZE @ (_GRID_SIZE, 1), -nodes % _GRID_SIZE @ (_GRID_SIZE, 1))


def _decode_nodes(keys: IntArray) -> IntArray:
    return np.stack(np.divmod(keys, _GRID_SIZE), axis=-1)


def _select_best_nodes(keys: IntArray, values: FloatArray, counts: IntArray) -> IntArray:
    """Return the `counts[i]` distinct nodes with the highest value of each objective i, shape (n, sum, 2).

    :param keys: The encoded nodes, shape (n, node_count).
    :param values: The objectives at those nodes, shape (n, node_count, objective_count).
    """
    values, selected = values.copy(), []
    for rank in range(counts.max()):
        best = np.take_along_axis(keys, values.argmax(axis=1), axis=1)
        values[keys[:, :, None] == best[:, None]] = -np.inf
        selected.append(best[:, rank < counts])
    return _decode_nodes(np.concatenate(selected, axis=1))


def _drop_visited(trials: IntArray, visited: IntArray) -> IntArray:
    """Remove duplicate and `visited` keys from `trials` (n, m); some remain as padding of shorter rows."""
    trials = np.sort(trials, axis=1)
    is_known = (np.diff(trials, axis=1, prepend=-1) == 0) | (trials[:, :, None] == visited[:, None]).any(-1)
    order = np.argsort(is_known, axis=1, kind="stable")[:, : max((~is_known).sum(axis=1).max(), 1)]
    return np.take_along_axis(trials, order, axis=1)


def search_grid_maxima(
    function: Callable[[FloatArray], FloatArray], batch_size: int, max_candidates: Sequence[int]
) -> FloatArray:
    """Locate the maxima of many even periodic functions at once, by pattern search on a 96×96 grid.

    `function` is called five times in total, which is efficient for solvers that are vectorised over crystals
    and k.

    :param function: Maps k-points (batch_size, point_count, 2) to objectives
        (batch_size, point_count, objective_count), each with f(k) = f(−k).
    :param batch_size: Number of independent systems.
    :param max_candidates: For each objective, the number of its best points that a stage may refine, up to 6.
        With 0 the objective does not guide the search.
    :return: The best k-point of each objective, shape (batch_size, objective_count, 2).
    """
    coarse_nodes = np.mgrid[:_GRID_SIZE:_INITIAL_STEP, :_GRID_SIZE:_INITIAL_STEP].reshape(2, -1).T
    keys = np.tile(np.unique(_encode_nodes(coarse_nodes)), (batch_size, 1))
    values = function(_decode_nodes(keys) / _GRID_SIZE)
    for step, count in _STAGES:
        centres = _select_best_nodes(keys, values, np.minimum(count, max_candidates))
        trials = _encode_nodes(centres[:, :, None] + step * _STENCIL).reshape(batch_size, -1)
        trials = _drop_visited(trials, keys)
        keys = np.concatenate([keys, trials], axis=1)
        values = np.concatenate([values, function(_decode_nodes(trials) / _GRID_SIZE)], axis=1)
    return _select_best_nodes(keys, values, np.ones(len(max_candidates), np.int64)) / _GRID_SIZE
