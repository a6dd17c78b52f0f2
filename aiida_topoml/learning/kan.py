"""A trained Kolmogorov-Arnold network (KAN), evaluated with NumPy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.learning.model import Model
from aiida_topoml.learning.products import Product, evaluate_products
from aiida_topoml.learning.splines import SplineBasis
from aiida_topoml.numerics.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class Layer:
    """One activation function for each edge: slope · x plus a piecewise linear spline of x.

    In pykan (k = 1, identity base function), the fields are `grid`, `scale_base` and `coef`.
    """

    knots: FloatArray  # (source_count, knot_count)
    slopes: FloatArray  # (source_count, target_count)
    heights: FloatArray  # (source_count, target_count, knot_count − 2); the spline is 0 at the outer knots

    @classmethod
    def from_weights(cls, basis: SplineBasis, weights: FloatArray) -> Self:
        """Create a layer from `weights` of shape (source_count, basis.size, target_count)."""
        return cls(basis.knots, weights[:, 0].copy(), weights[:, 1:].mT.copy())

    @property
    def weights(self) -> FloatArray:
        """The weights in the `SplineBasis`, shape (source_count, function_count, target_count)."""
        return np.concatenate([self.slopes[:, None], self.heights.mT], axis=1)

    @property
    def edges(self) -> BoolArray:
        """The mask of the edges that remain after pruning, shape (source_count, target_count)."""
        return np.asarray(self.weights.any(axis=1))

    def evaluate_activations(self, source: int, values: FloatArray) -> FloatArray:
        """Evaluate the edges from the node `source` at n `values`, giving shape (target_count, n)."""
        return SplineBasis(self.knots[[source]]).evaluate_sums(values[None], self.weights[[source]])

    def __call__(self, sources: FloatArray) -> FloatArray:
        """Map `sources` of shape (source_count, n) to targets of shape (target_count, n)."""
        return SplineBasis(self.knots).evaluate_sums(sources, self.weights)


@dataclass(frozen=True)
class Kan(Model):
    """A pruned KAN with one hidden layer, whose input nodes are products of Fourier coefficients."""

    products: tuple[Product, ...]  # the factors of each input node
    layers: tuple[Layer, ...]
    augmented: bool  # whether the training included shifted copies

    @property
    def inputs(self) -> tuple[str, ...]:
        used = {column for product in self.products for column in product}
        return tuple(column for column in self.domain.columns if column in used)

    @property
    def widths(self) -> tuple[int, ...]:
        """The numbers of input, hidden and output nodes."""
        return (len(self.products), *(layer.slopes.shape[1] for layer in self.layers))

    def features(self, coefficients: ArrayLike) -> FloatArray:
        """Compute the values of the input nodes, which are the input of the pykan model.

        :param coefficients: In the order of `domain.components`, shape (crystal_count, component_count).
        :return: Shape (crystal_count, product_count).
        """
        return evaluate_products(
            self.products, self.domain.columns, self.domain.normalise_coefficients(coefficients)
        ).T

    def outputs(self, coefficients: ArrayLike) -> FloatArray:
        values = self.features(coefficients).T
        for layer in self.layers:
            values = layer(values)
        return values.T

    def summary(self) -> dict[str, Any]:
        edge_count = sum(int(layer.edges.sum()) for layer in self.layers)
        return {
            **super().summary(),
            "widths": list(self.widths),
            "inputs": list(self.inputs),
            "edges": edge_count,
        }
