"""The elementary functions that replace the spline of a hidden node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from aiida_topoml.learning.expressions import Expression, build_variable
from aiida_topoml.numerics.arrays import BoolArray, FloatArray

type Factors = tuple[Expression, ...]


@dataclass(frozen=True)
class Function:
    """A multiplicative function, f(a·b) = f(a)·f(b), so that the scale of a node factors out."""

    apply_to_factors: Callable[[Factors], Factors]  # the factors of f(h), given those of h
    derivative: Callable[[FloatArray], FloatArray]

    def __call__(self, values: FloatArray) -> FloatArray:
        return Expression("multiply", self.apply_to_factors((build_variable("h"),))).evaluate({"h": values})


def _create_power(exponent: int) -> Function:
    return Function(
        lambda factors: tuple(factor for factor in factors for _ in range(exponent)),
        lambda h: exponent * h ** (exponent - 1),
    )


def _apply_abs(factors: Factors) -> Factors:
    return (Expression("abs", factors if len(factors) == 1 else (Expression("multiply", factors),)),)


# All vanish at zero, like the splines. Absolute values and square roots describe avoided crossings.
FUNCTIONS = (
    *map(_create_power, (1, 2, 3)),
    Function(_apply_abs, np.sign),
    Function(
        lambda factors: (Expression("sqrt", _apply_abs(factors)),),
        lambda h: np.sign(h) / np.sqrt(4 * np.abs(h) + 1e-30),
    ),
)


class SymbolicBasis:
    """The `FUNCTIONS` of every hidden node, with the interface of `SplineBasis`."""

    def __getitem__(self, nodes: BoolArray) -> Self:
        return self

    def evaluate_functions(self, nodes: FloatArray) -> FloatArray:
        return np.stack([function(nodes) for function in FUNCTIONS], axis=1)

    def evaluate_sums(self, nodes: FloatArray, weights: FloatArray) -> FloatArray:
        is_used = weights.any(axis=2)
        values = [FUNCTIONS[function](nodes[node]) for node, function in np.argwhere(is_used)]
        return weights[is_used].T @ np.reshape(values, (-1, nodes.shape[1]))

    def evaluate_derivatives(self, nodes: FloatArray, weights: FloatArray) -> FloatArray:
        return weights.mT @ np.stack([function.derivative(nodes) for function in FUNCTIONS], axis=1)
