import numpy as np

from aiida_topoml.numerics.extrema import find_local_minima, search_grid_maxima
from aiida_topoml.numerics.lattices import build_k_grid


def test_local_minima_are_refined_between_samples_and_sorted():
    centre = np.array([0.98, 0.317])

    def evaluate_objective(k):
        first, second = np.moveaxis(2 * np.pi * (k - centre), -1, 0)
        return -np.cos(2 * first) - 0.1 * np.cos(first) - np.cos(second)

    grid = build_k_grid(12, 12) - 1e-20
    values, k_points = find_local_minima(
        evaluate_objective, grid, evaluate_objective(grid), starts=4, tolerance=1e-10
    )
    np.testing.assert_allclose(values, [-2.1, -1.9], atol=1e-8)
    np.testing.assert_allclose(k_points, [centre, centre - [0.5, 0]], atol=1e-4)


def test_grid_search_locates_the_maximum_of_each_system_and_objective():
    peaks = np.random.default_rng(0).uniform(0.1, 0.4, (5, 1, 2, 2))

    def evaluate_objective(k):
        return np.maximum(
            *(np.cos(2 * np.pi * (k[:, :, None] + sign * peaks)).sum(axis=-1) for sign in (1, -1))
        )

    np.testing.assert_allclose(search_grid_maxima(evaluate_objective, 5, (6, 6)), peaks[:, 0], atol=0.51 / 96)
