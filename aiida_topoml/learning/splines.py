"""Piecewise linear activation functions, in pykan's parametrisation (k = 1, identity base function)."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, FloatArray

_OUTER_KNOT_FACTOR = (
    1000.0  # The outermost knots, where a spline vanishes, are at this multiple of the range.
)


@dataclass(frozen=True)
class SplineBasis:
    """For each node, the identity followed by one hat function for each inner knot."""

    knots: FloatArray  # (node_count, 2 · interval_count + 3), symmetric about a knot at zero

    @property
    def size(self) -> int:
        """The number of functions for each node."""
        return self.knots.shape[1] - 1

    def get_trainable_mask(self, weights: FloatArray) -> BoolArray:
        """Return the mask of trainable weights: those of existing edges, except the hat function at 0.

        That weight stays zero, because a uniform medium has no splitting.
        """
        return weights.any(axis=1, keepdims=True) & (np.arange(self.size) != self.size // 2)[:, None]

    def __getitem__(self, nodes: BoolArray) -> SplineBasis:
        return SplineBasis(self.knots[nodes])

    def evaluate_functions(self, nodes: FloatArray) -> FloatArray:
        """Evaluate the basis functions.

        :param nodes: The node values, shape (node_count, sample_count).
        :return: Shape (node_count, size, sample_count).
        """
        sample_count = nodes.shape[1]
        values = np.zeros((len(nodes), self.size, sample_count))
        for hats, knots, node in zip(values, self.knots, nodes, strict=True):
            position = np.interp(node, knots, np.arange(len(knots)))
            left = np.minimum(position.astype(int), len(knots) - 2)
            # The two outer knots have no hat function: both write to row 0, which the identity then
            # overwrites.
            hats[left, np.arange(sample_count)] = left + 1 - position
            hats[(left + 1) % self.size, np.arange(sample_count)] = position - left
        values[:, 0] = nodes
        return values

    def evaluate_sums(self, nodes: FloatArray, weights: FloatArray) -> FloatArray:
        """Evaluate weighted sums of the basis functions over all nodes.

        :param nodes: The node values, shape (node_count, sample_count).
        :param weights: Shape (node_count, size, output_count).
        :return: Shape (output_count, sample_count).
        """
        sums = weights[:, 0].T @ nodes
        for node, output in np.argwhere(weights[:, 1:].any(axis=1)):
            sums[output] += np.interp(nodes[node], self.knots[node], np.pad(weights[node, 1:, output], 1))
        return sums

    def evaluate_derivatives(self, nodes: FloatArray, weights: FloatArray) -> FloatArray:
        """Differentiate `evaluate_sums` by the nodes. The result has shape (node_count, output_count, n)."""
        increments = np.diff(np.pad(weights[:, 1:], ((0, 0), (1, 1), (0, 0))), axis=1)
        slopes = weights[:, :1] + increments / np.diff(self.knots)[:, :, None]
        return np.array(
            [
                segment_slopes[np.searchsorted(knots[1:-1], node)].T
                for segment_slopes, knots, node in zip(slopes, self.knots, nodes, strict=True)
            ]
        )


@dataclass(frozen=True)
class Grid:
    """The rule for placing the knots of a node."""

    interval_count: int  # on each side of zero
    is_geometric: bool = False  # geometric instead of uniform spacing, for a singularity at zero

    def build_basis(self, values: FloatArray) -> SplineBasis:
        """Place knots over the range of `values`, which has shape (node_count, sample_count)."""
        minimum, maximum = np.quantile(np.abs(values), [0.005, 1], axis=1)
        maximum = np.where(maximum > 0, maximum, 1.0)
        if self.is_geometric:
            inner = np.geomspace(
                np.clip(minimum, 1e-12 * maximum, maximum), 2 * maximum, self.interval_count
            ).T
        else:
            inner = np.linspace(0, maximum, self.interval_count + 1)[1:].T
        positive = np.column_stack([inner, _OUTER_KNOT_FACTOR * maximum])
        return SplineBasis(np.column_stack([-positive[:, ::-1], np.zeros_like(maximum), positive]))
