"""The fully connected networks from which training starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aiida_topoml.learning.fitting import Network, Problem, fit_network
from aiida_topoml.learning.products import Product
from aiida_topoml.learning.pruning import SplineNetwork, update_knots
from aiida_topoml.learning.splines import Grid


def create_linear_network(
    problem: Problem, width: int, output_count: int, grid: Grid, rng: np.random.Generator
) -> SplineNetwork:
    """Create a network with random slopes, and spline weights frozen at zero.

    :param problem: The problem whose features determine the scale of the slopes and the knots.
    :param width: The number of hidden nodes.
    :param output_count: The number of outputs.
    :param grid: The grid that builds the spline basis of the hidden nodes.
    :param rng: The random number generator for the slopes.
    """
    scales = problem.feature_scales[..., None]
    inner = rng.normal(size=(len(scales), 1, width)) / (scales * np.sqrt(len(scales)))
    basis = grid.build_basis(inner[:, 0].T @ problem.features[:, 0])
    outer = np.zeros((width, basis.size, output_count))
    outer[:, 0] = 0.1 * rng.normal(size=(width, output_count))
    return Network(inner, outer, inner != 0, outer != 0, basis)


def initialise_root_nodes(
    network: SplineNetwork, problem: Problem, products: Sequence[Product], grid: Grid
) -> SplineNetwork:
    """Make each node after the first a signed square root of a random quadratic form, and fit the forms.

    An avoided crossing has this shape, which the optimiser does not find from a linear activation.

    :param network: The linear network to initialise.
    :param problem: The input features and the loss.
    :param products: The product of each input of `problem`.
    :param grid: The grid that builds the spline basis of the hidden nodes.
    """
    degrees = np.array([len(product) for product in products])[:, None, None]
    is_quadratic = degrees.ravel() == 2
    is_square = is_quadratic & [len(set(product)) == 1 for product in products]
    # A linear term under the root would dominate the quadratic form in weakly modulated crystals.
    inner_trainable = network.inner_trainable.copy()
    inner_trainable[degrees.ravel() == 1, :, 1:] = False
    inner = network.inner.copy()
    inner[:, 0, 1:] *= 0.3 * is_quadratic[:, None]
    inner[is_square, 0, 1:] += 1 / (is_square.sum() * problem.feature_scales[is_square])
    network = update_knots(replace(network, inner=inner, inner_trainable=inner_trainable), problem, grid)

    outer, outer_trainable = network.outer.copy(), network.outer_trainable.copy()
    roots = np.sqrt(np.abs(network.compute_hidden(problem)[1:]))
    gains = (-1) ** np.arange(len(roots)) / np.mean(roots / problem.loss.scales, axis=1)
    knots = network.basis.knots[1:, 1:-1]
    # The activation is odd, so that the gradient restores a form that becomes negative.
    outer[1:, 1:, 0] = gains[:, None] * np.sign(knots) * np.sqrt(np.abs(knots))
    outer[1:, 0], outer_trainable[1:] = 0, False
    network = replace(
        network, inner=network.inner * (degrees <= 2), outer=outer, outer_trainable=outer_trainable
    )
    # Unfreeze one degree at a time, since higher degrees could compensate for a wrong quadratic form.
    for degree in range(2, degrees.max() + 1):
        network = fit_network(
            replace(network, inner_trainable=inner_trainable & (degrees <= degree)), problem, 15
        )
    return network
