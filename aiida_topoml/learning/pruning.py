"""Training a KAN under a sparsity penalty on its edges, and pruning the edges that vanish."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aiida_topoml.learning.fitting import Network, Problem, fit_network, run_damped_step
from aiida_topoml.learning.splines import Grid, SplineBasis
from aiida_topoml.numerics.arrays import FloatArray

type SplineNetwork = Network[SplineBasis]

_SPLINE_PENALTY_FACTOR = (
    30.0  # the additional penalty of a spline weight in the final fit, relative to a slope
)


def train_with_pruning(
    network: SplineNetwork, problem: Problem, grid: Grid, sparsity: float, steps: int
) -> SplineNetwork:
    """Minimise the loss plus `sparsity` times the sum of the edge strengths, and prune weak edges.

    The penalty starts as an L1 norm and becomes logarithmic, which eliminates weak edges without shrinking
    strong ones, like pykan's entropy term. Each of the `steps` steps majorises it by a ridge penalty.

    :param network: The network with the initial weights.
    :param problem: The input features and the loss.
    :param grid: The grid that rebuilds the spline basis of the hidden nodes during training.
    :param sparsity: The weight of the penalty on the edge strengths.
    :param steps: The maximum number of Levenberg-Marquardt steps.
    """
    inner_gram = _compute_gram_matrices(problem.features, problem)
    damping = 1e-2
    for step in range(steps):
        progress = step / steps
        if step % 4 == 0 and progress < 0.6 and network.outer_trainable[:, 1:].any():
            network = update_knots(network, problem, grid)
        strengths = _EdgeStrengths.from_network(network, problem, inner_gram)
        # An edge must also reduce the loss by more than fitting the residual noise would.
        penalty = sparsity + (problem.loss.prior_weight + 2 * network.compute_loss(problem)) / len(problem)
        if progress > 0.2:
            # Under the logarithmic penalty, an edge that is much weaker than √penalty cannot recover.
            threshold = 0.02 * np.sqrt(penalty * strengths.outer.max())
            if threshold > 0.1 * strengths.inner[:, strengths.outer.argmax()].max():
                # The penalty exceeds the benefit of every edge, so further steps would prune all of them.
                break
            network = network.prune_weights(
                strengths.inner[:, None] > threshold, strengths.outer[:, None, None] > threshold
            )
            strengths = _EdgeStrengths.from_network(network, problem, inner_gram)
        network = network.fix_node_scales(problem.feature_scales)
        ridge = penalty * strengths.build_ridge(network, concavity=float(np.clip(3 * progress - 0.5, 0, 1)))
        network, damping, _ = run_damped_step(network, problem, damping, ridge)
    return network


def fit_remaining_edges(network: SplineNetwork, problem: Problem, sparsity: float) -> SplineNetwork:
    """Fit the edges that remain after pruning, with a larger penalty on spline weights than on slopes.

    :param network: The pruned network.
    :param problem: The input features and the loss.
    :param sparsity: The weight of the penalty on the edge strengths.
    """
    strengths = _EdgeStrengths.from_network(
        network, problem, _compute_gram_matrices(problem.features, problem)
    )
    network = network.fix_node_scales(problem.feature_scales)
    ridge = (sparsity + problem.loss.prior_weight / len(problem)) * strengths.build_ridge(
        network, concavity=0
    )
    is_spline = np.concatenate(
        [np.nonzero(mask)[1] > 0 for mask in (network.inner_trainable, network.outer_trainable)]
    )
    return fit_network(
        network, problem, 12, ridge + _SPLINE_PENALTY_FACTOR * np.diag(is_spline * np.diag(ridge))
    )


def normalise_node_signs(network: SplineNetwork) -> SplineNetwork:
    """Return an equivalent network in which each linear hidden node increases with its largest input."""
    slopes = network.inner[:, 0]
    signs = np.sign(slopes[np.abs(slopes).argmax(axis=0), np.arange(slopes.shape[1])])
    signs[network.outer[:, 1:].any(axis=(1, 2))] = 1
    return replace(network, inner=network.inner * signs, outer=network.outer * signs[:, None, None])


def update_knots(network: SplineNetwork, problem: Problem, grid: Grid) -> SplineNetwork:
    """Move the knots of the hidden nodes to their current range, and interpolate the activations.

    :param network: The network whose knots are updated.
    :param problem: The samples that determine the range of each hidden node.
    :param grid: The grid that builds the new spline basis.
    """
    basis = grid.build_basis(network.compute_hidden(problem))
    outer = network.outer.copy()
    heights = network.basis.evaluate_functions(basis.knots[:, 1:-1])[:, 1:]
    outer[:, 1:] = np.einsum("jlk,jlo->jko", heights, network.outer[:, 1:])
    return replace(network, outer=outer, basis=basis)


@dataclass(frozen=True)
class _EdgeStrengths:
    """The contribution of each edge to the outputs in the units of the loss, like pykan's attribution."""

    inner: FloatArray  # (input_count, node_count)
    outer: (
        FloatArray  # (node_count,); the edges from a node are pruned together, to treat all classes equally
    )
    inner_gram: FloatArray  # (input_count, function_count, function_count)
    outer_gram: FloatArray  # (node_count, function_count, function_count)
    node_gains: FloatArray  # (node_count,), the norm of a node's outgoing edges divided by its own norm
    mean_square_scale: float

    @classmethod
    def from_network(cls, network: SplineNetwork, problem: Problem, inner_gram: FloatArray) -> Self:
        outer_gram = _compute_gram_matrices(
            network.basis.evaluate_functions(network.compute_hidden(problem)), problem
        )
        outer = np.sqrt(np.mean(_compute_edge_norms(network.outer, outer_gram) ** 2, axis=1))
        gains = outer / np.sqrt(outer_gram[:, 0, 0] + 1e-60)
        inner = _compute_edge_norms(network.inner, inner_gram) * gains
        return cls(inner, outer, inner_gram, outer_gram, gains, float(np.mean(problem.loss.scales**2)))

    def build_ridge(self, network: SplineNetwork, concavity: float) -> FloatArray:
        """Build the ridge matrix that majorises the penalty, from L1 (`concavity` 0) to logarithmic (1)."""
        max_strength = self.outer.max()

        def compute_penalties(strengths: FloatArray) -> FloatArray:
            strengths = np.maximum(strengths, 1e-9 * max_strength)
            return (max_strength / strengths) ** concavity / (2 * strengths)

        def regularise_gram(gram: FloatArray) -> FloatArray:
            # Hat functions are collinear with the slope, and may have no samples in their support.
            gram, hats = gram.copy(), np.arange(1, gram.shape[1])
            gram[:, hats, hats] = 1.01 * gram[:, hats, hats] + 1e-3 / self.mean_square_scale
            return gram

        output_count = network.outer.shape[2]
        inner = compute_penalties(self.inner) * self.node_gains**2
        outer = np.outer(compute_penalties(self.outer), np.full(output_count, 1 / output_count))
        return network.build_edge_ridge(
            regularise_gram(self.inner_gram), inner, regularise_gram(self.outer_gram), outer
        )


def _compute_gram_matrices(functions: FloatArray, problem: Problem) -> FloatArray:
    """Return the mean products of the basis functions of each source, in the units of the loss."""
    scaled = functions / problem.loss.scales
    return scaled @ scaled.mT / len(problem)


def _compute_edge_norms(weights: FloatArray, gram: FloatArray) -> FloatArray:
    return np.sqrt(np.abs((weights * (gram @ weights)).sum(axis=1)))
