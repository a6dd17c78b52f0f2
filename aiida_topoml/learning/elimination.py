"""Backward elimination of the terms of a fitted network."""

from collections.abc import Iterator

import numpy as np

from aiida_topoml.learning.fitting import Network, Problem, compute_normal_equations, fit_network
from aiida_topoml.numerics.arrays import FloatArray, IntArray


def iterate_pruned_networks(network: Network, problem: Problem) -> Iterator[Network]:
    """Yield refitted networks with a decreasing number of terms, down to one term."""
    network = refit_network(network, problem, steps=20)
    while True:
        yield network
        if np.count_nonzero(network.inner) == 1 and network.outer.any(axis=2).sum() == 1:
            return
        network = refit_network(_remove_least_salient_terms(network, problem), problem, steps=4)


def refit_network(network: Network, problem: Problem, steps: int) -> Network:
    """Fit the non-zero weights of a network in at most `steps` steps.

    :param network: The network with the initial weights.
    :param problem: The input features and the loss.
    :param steps: The maximum number of Levenberg-Marquardt steps.
    """
    network = network.fix_node_scales(problem.feature_scales)
    return fit_network(network, problem, steps, _build_ridge_matrix(network, problem))


def _build_ridge_matrix(network: Network, problem: Problem) -> FloatArray:
    """Build a weak penalty on the outer weights of `network`, to regularise terms collinear on `problem`."""
    values = network.basis.evaluate_functions(network.compute_hidden(problem))
    mean_squares = np.mean((values / problem.loss.scales) ** 2, axis=-1)
    penalties = np.broadcast_to(mean_squares[..., None], network.outer.shape)[network.outer_trainable]
    return (
        0.01
        * problem.loss.prior_weight
        / len(problem)
        * np.diag(np.pad(penalties, (int(network.inner_trainable.sum()), 0)))
    )


def _remove_least_salient_terms(network: Network, problem: Problem) -> Network:
    """Remove the terms of `network` least salient on `problem`, by the optimal brain surgeon method.

    One function of one hidden node is a single term, however many outputs use it.
    """
    hessian = compute_normal_equations(network, problem)[2] + _build_ridge_matrix(network, problem)
    scales = np.sqrt(np.diag(hessian)) + 1e-150
    inverse = np.linalg.inv(hessian / np.outer(scales, scales) + 1e-9 * np.eye(len(scales)))
    weights = network.parameters * scales
    inner_count = network.inner_trainable.sum()
    node, function, _ = np.nonzero(network.outer_trainable)
    term_ids = np.concatenate(
        [np.arange(inner_count), inner_count + node * network.outer.shape[1] + function]
    )
    terms = [np.flatnonzero(term_ids == term_id) for term_id in np.unique(term_ids)]
    if len(np.unique(term_ids[inner_count:])) == 1:
        terms.pop()  # Exclude the last remaining output term from removal.

    def compute_multipliers(term: IntArray) -> FloatArray:
        return np.linalg.solve(inverse[np.ix_(term, term)], weights[term])

    is_removed = np.zeros(len(weights), bool)
    # Remove several terms between refits from a long formula, and one from a short formula.
    for _ in range(max(1, (len(terms) - 20) // 8)):
        term = terms.pop(int(np.argmin([weights[term] @ compute_multipliers(term) for term in terms])))
        weights = weights - inverse[:, term] @ compute_multipliers(term)
        inverse = inverse - inverse[:, term] @ np.linalg.solve(inverse[np.ix_(term, term)], inverse[term])
        is_removed[term] = True
    # Where the quadratic approximation fails, the compensating update can increase the loss.
    trials = [
        network.replace_parameters(~is_removed * values) for values in (weights / scales, network.parameters)
    ]
    trials = [trial.prune_weights(trial.inner != 0, trial.outer != 0) for trial in trials]
    return min(trials, key=lambda trial: trial.compute_loss(problem))
