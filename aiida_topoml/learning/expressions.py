"""Expression trees over a fixed set of operators. Stored text is never executed."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aiida_topoml.errors import require

_UNARY_OPERATORS: dict[str, Callable[[Any], Any]] = {"abs": np.abs, "sqrt": np.sqrt}
_VARIADIC_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"add": np.add, "multiply": np.multiply}


@dataclass(frozen=True)
class Expression:
    """A constant (`value`), a variable (`name`), or an operator applied to `operands`."""

    operator: Literal["constant", "variable", "add", "multiply", "abs", "sqrt"]
    operands: tuple[Expression, ...] = ()
    value: float | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.operator == "constant":
            is_valid = isinstance(self.value, int | float) and math.isfinite(self.value)
        elif self.operator == "variable":
            is_valid = isinstance(self.name, str)
        elif self.operator in _VARIADIC_OPERATORS:
            is_valid = len(self.operands) > 0
        else:
            is_valid = self.operator in _UNARY_OPERATORS and len(self.operands) == 1
        require(is_valid, f"A formula has an unknown or incomplete {self.operator!r}: extract it again.")

    def evaluate(self, variables: Mapping[str, Any]) -> Any:
        """Evaluate the expression, with sums and products taken from left to right.

        :param variables: A number or an array for each variable name.
        """
        if self.operator == "constant":
            return self.value
        if self.operator == "variable":
            return variables[str(self.name)]
        values = (operand.evaluate(variables) for operand in self.operands)
        if self.operator in _VARIADIC_OPERATORS:
            return functools.reduce(_VARIADIC_OPERATORS[self.operator], values)
        return _UNARY_OPERATORS[self.operator](*values)

    def iterate_nodes(self) -> Iterator[Expression]:
        """Yield this node and its descendants in pre-order."""
        yield self
        for operand in self.operands:
            yield from operand.iterate_nodes()

    @property
    def variables(self) -> set[str]:
        """The names of the variables in the expression."""
        return {str(node.name) for node in self.iterate_nodes() if node.operator == "variable"}


@dataclass(frozen=True)
class Formula:
    """A named sum of terms."""

    name: str
    expression: Expression


def build_variable(name: str) -> Expression:
    """Build the expression for the variable `name`."""
    return Expression("variable", name=name)


def build_term(coefficient: float, factors: Sequence[Expression]) -> Expression:
    """Build the product of `coefficient` and `factors`."""
    return Expression("multiply", (Expression("constant", value=float(coefficient)), *factors))


def count_terms(expression: Expression, intermediates: Sequence[Formula]) -> int:
    """Count the terms of a sum, including those of the `intermediates` that it uses."""
    used = [formula for formula in intermediates if formula.name in expression.variables]
    return len(expression.operands) + sum(len(formula.expression.operands) for formula in used)
