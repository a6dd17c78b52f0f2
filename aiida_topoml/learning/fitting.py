"""Levenberg-Marquardt fitting of a network with one hidden layer.

A KAN and its formulas have the same representation here: each edge is a weighted sum of basis functions,
which are splines for the KAN and elementary functions for the formulas.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from aiida_topoml.learning.losses import Loss
from aiida_topoml.numerics.arrays import BoolArray, FloatArray

_BLOCK_SIZE = 1024  # rows of the Jacobian in memory at once


class Basis(Protocol):
    """Basis functions of the hidden nodes. `SplineBasis` documents the shapes."""

    def __getitem__(self, nodes: BoolArray) -> Self: ...
    def evaluate_functions(self, nodes: FloatArray) -> FloatArray: ...
    def evaluate_sums(self, nodes: FloatArray, weights: FloatArray) -> FloatArray: ...
    def evaluate_derivatives(self, nodes: FloatArray, weights: FloatArray) -> FloatArray: ...


@dataclass(frozen=True)
class Problem:
    """The input features of the training samples, and the loss on those samples."""

    features: FloatArray  # (input_count, function_count, sample_count)
    loss: Loss

    def __len__(self) -> int:
        return self.features.shape[-1]

    @cached_property
    def feature_scales(self) -> FloatArray:
        """The RMS of the features in the units of the loss, shape (input_count, function_count)."""
        return np.sqrt(np.mean((self.features / self.loss.scales) ** 2, axis=-1))

    def truncate_samples(self, count: int) -> Problem:
        """Return the problem restricted to the first `count` samples."""
        return Problem(np.ascontiguousarray(self.features[..., :count]), self.loss[:count])


@dataclass(frozen=True)
class Network[B: Basis]:
    """The weights of a network during training, with masks of the trainable ones."""

    inner: FloatArray  # (input_count, function_count, node_count)
    outer: FloatArray  # (node_count, function_count, output_count)
    inner_trainable: BoolArray
    outer_trainable: BoolArray
    basis: B

    @property
    def parameters(self) -> FloatArray:
        """The trainable weights as one vector."""
        return np.concatenate([self.inner[self.inner_trainable], self.outer[self.outer_trainable]])

    def replace_parameters(self, parameters: FloatArray) -> Self:
        """Return a copy with new values of the trainable weights."""
        inner, outer = self.inner.copy(), self.outer.copy()
        inner[self.inner_trainable], outer[self.outer_trainable] = np.split(
            parameters, [self.inner_trainable.sum()]
        )
        if outer.shape[2] > 1:
            outer -= outer.mean(axis=2, keepdims=True)  # The class depends only on score differences.
        return replace(self, inner=inner, outer=outer)

    def compute_hidden(self, problem: Problem) -> FloatArray:
        """Compute the values of the hidden nodes, shape (node_count, sample_count)."""
        return np.tensordot(self.inner, problem.features, axes=((0, 1), (0, 1)))

    def compute_outputs(self, problem: Problem) -> FloatArray:
        """Compute the outputs, shape (output_count, sample_count)."""
        return self.basis.evaluate_sums(self.compute_hidden(problem), self.outer)

    def compute_loss(self, problem: Problem) -> float:
        """Compute the sum of the squared residuals per sample."""
        residuals = problem.loss.compute_residuals(self.compute_outputs(problem)).values
        return float(residuals @ residuals) / len(problem)

    def estimate_error_rate(self, problem: Problem) -> float:
        """Estimate the fraction of misclassified samples."""
        return problem.loss.estimate_error_rate(self.compute_outputs(problem))

    def fix_node_scales(self, feature_scales: FloatArray) -> Self:
        """Freeze the largest weight into each node, to remove the scale redundancy with the outer edges."""
        contributions = np.abs(self.inner * feature_scales[..., None])
        is_largest = (contributions == contributions.max(axis=(0, 1))) & self.outer_trainable.any(axis=(1, 2))
        return replace(self, inner_trainable=(self.inner_trainable | (self.inner != 0)) & ~is_largest)

    def build_edge_ridge(
        self,
        inner_gram: FloatArray,
        inner_penalties: FloatArray,
        outer_gram: FloatArray,
        outer_penalties: FloatArray,
    ) -> FloatArray:
        """Build the matrix of Σ penalty · wᵀ·gram·w over the edges, in the trainable weights.

        :param inner_gram: The Gram matrix of each input, shape (input_count, function_count, function_count).
        :param inner_penalties: The penalty of each inner edge, shape (input_count, node_count).
        :param outer_gram: The Gram matrix of each node, shape (node_count, function_count, function_count).
        :param outer_penalties: The penalty of each outer edge, shape (node_count, output_count).
        """
        blocks = []
        for trainable, gram, penalties in (
            (self.inner_trainable, inner_gram, inner_penalties),
            (self.outer_trainable, outer_gram, outer_penalties),
        ):
            source, function, target = (index[:, None] for index in np.nonzero(trainable))
            is_same_edge = (source == source.T) & (target == target.T)
            blocks.append(is_same_edge * penalties[source, target] * gram[source, function, function.T])
        zeros = np.zeros((len(blocks[0]), len(blocks[1])))
        return np.block([[blocks[0], zeros], [zeros.T, blocks[1]]])

    def prune_weights(self, inner_mask: BoolArray, outer_mask: BoolArray) -> Self:
        """Freeze the weights outside the masks at zero, and remove the nodes that become disconnected.

        :param inner_mask: True for each weight to keep, broadcastable to the shape of `inner`.
        :param outer_mask: True for each weight to keep, broadcastable to the shape of `outer`.
        """
        inner, outer = self.inner * inner_mask, self.outer * outer_mask
        nodes = np.asarray(inner.any(axis=(0, 1)) & outer.any(axis=(1, 2)))
        return replace(
            self,
            inner=inner[..., nodes],
            outer=outer[nodes],
            inner_trainable=(self.inner_trainable & inner_mask)[..., nodes],
            outer_trainable=(self.outer_trainable & outer_mask)[nodes],
            basis=self.basis[nodes],
        )


def compute_normal_equations(network: Network, problem: Problem) -> tuple[float, FloatArray, FloatArray]:
    """Return the loss, half its gradient and half its Gauss-Newton Hessian in the trainable weights.

    :param network: The network at whose weights the derivatives are evaluated.
    :param problem: The input features and the loss, which is averaged over the samples.
    """
    hidden = network.compute_hidden(problem)
    residuals = problem.loss.compute_residuals(network.basis.evaluate_sums(hidden, network.outer))
    source, function, node = np.nonzero(network.inner_trainable)
    outer_node, outer_function, output = np.nonzero(network.outer_trainable)
    features = problem.features[source, function]
    size = len(node) + len(output)
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    for start in range(0, len(residuals.samples), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        samples, derivatives = residuals.samples[block], residuals.derivatives[:, block]
        nodes = hidden[:, samples]
        node_derivatives = (network.basis.evaluate_derivatives(nodes, network.outer) * derivatives).sum(
            axis=1
        )
        # A block involves few of the classes, so most outer weights do not affect it.
        used = np.flatnonzero(np.take(derivatives.any(axis=1), output))
        values = network.basis.evaluate_functions(nodes)[outer_node[used], outer_function[used]]
        jacobian = np.empty((len(node) + len(used), len(samples)))
        np.multiply(features.take(samples, axis=1), node_derivatives[node], out=jacobian[: len(node)])
        np.multiply(values, derivatives[output[used]], out=jacobian[len(node) :])
        active = np.concatenate([np.arange(len(node)), len(node) + used])
        gradient[active] += jacobian @ residuals.values[block]
        hessian[np.ix_(active, active)] += jacobian @ jacobian.T
    count = len(problem)
    return float(residuals.values @ residuals.values) / count, gradient / count, hessian / count


def run_damped_step[B: Basis](
    network: Network[B], problem: Problem, damping: float, ridge: FloatArray | None = None
) -> tuple[Network[B], float, float]:
    """Run one Levenberg-Marquardt step on the loss plus wᵀ·ridge·w.

    :param network: The network with the current trainable weights w.
    :param problem: The input features and the loss.
    :param damping: The term added to the diagonal of the Hessian, after scaling that diagonal to 1.
    :param ridge: The penalty matrix, shape (weight_count, weight_count), or None for no penalty.
    :return: The new network, the next damping, and the relative decrease of the objective.
    """
    loss, gradient, hessian = compute_normal_equations(network, problem)
    weights = network.parameters
    ridge = np.zeros_like(hessian) if ridge is None else ridge
    objective = loss + weights @ ridge @ weights
    gradient, hessian = gradient + ridge @ weights, hessian + ridge
    scales = np.sqrt(np.diag(hessian)) + 1e-150
    hessian /= np.outer(scales, scales)
    for _ in range(8):
        step = np.linalg.solve(hessian + damping * np.eye(len(scales)), gradient / scales) / scales
        trial = network.replace_parameters(weights - step)
        trial_objective = trial.compute_loss(problem) + trial.parameters @ ridge @ trial.parameters
        if trial_objective < objective:
            return trial, max(damping / 5, 1e-10), float(1 - trial_objective / objective)
        damping *= 6
    return network, min(damping, 1.0), 0.0


def fit_network[B: Basis](
    network: Network[B], problem: Problem, steps: int, ridge: FloatArray | None = None
) -> Network[B]:
    """Minimise the loss plus wᵀ·ridge·w until convergence, in at most `steps` steps.

    :param network: The network with the initial trainable weights w.
    :param problem: The input features and the loss.
    :param steps: The maximum number of Levenberg-Marquardt steps.
    :param ridge: The penalty matrix, shape (weight_count, weight_count), or None for no penalty.
    """
    damping = 1e-6
    for _ in range(steps):
        network, damping, decrease = run_damped_step(network, problem, damping, ridge)
        if decrease == 0 or (decrease < 1e-3 and damping < 1e-3):
            break
    return network
