"""Closed-form formulas for the class of a band, evaluated with NumPy."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import require
from aiida_topoml.learning import printing
from aiida_topoml.learning.expressions import Formula, count_terms
from aiida_topoml.learning.model import Model
from aiida_topoml.numerics.arrays import FloatArray


@dataclass(frozen=True)
class CurvePoint:
    """The accuracy of the best formulas with at most `terms` terms each."""

    terms: int
    train_accuracy: float
    test_accuracy: float


@dataclass(frozen=True)
class Formulas(Model):
    """One formula for each output, in the Fourier coefficients and the intermediates h_1, h_2, …"""

    intermediates: tuple[Formula, ...]  # functions of the coefficients only
    formulas: tuple[Formula, ...]  # in the order of `output_names`
    curve: tuple[CurvePoint, ...] = ()

    def __post_init__(self) -> None:
        # The names appear in exported source code, so they must not be arbitrary text.
        columns, names = set(self.domain.columns), {formula.name for formula in self.intermediates}
        require(
            all(re.fullmatch(r"eps_-?\d+_-?\d+", column) for column in columns)
            and all(re.fullmatch(r"h_\d+", name) for name in names)
            and all(formula.expression.variables <= columns for formula in self.intermediates)
            and all(formula.expression.variables <= columns | names for formula in self.formulas)
            and tuple(formula.name for formula in self.formulas) == self.output_names,
            "The formulas have a name that does not belong to their domain: extract them again.",
        )

    @property
    def definitions(self) -> tuple[Formula, ...]:
        """The intermediates, followed by the formulas of the outputs."""
        return self.intermediates + self.formulas

    @property
    def inputs(self) -> tuple[str, ...]:
        used = set().union(*(formula.expression.variables for formula in self.definitions))
        return tuple(column for column in self.domain.columns if column in used)

    @property
    def terms(self) -> tuple[int, ...]:
        """The number of terms in each formula, including those of the intermediates that it uses."""
        return tuple(count_terms(formula.expression, self.intermediates) for formula in self.formulas)

    def outputs(self, coefficients: ArrayLike) -> FloatArray:
        columns = np.ascontiguousarray(self.domain.normalise_coefficients(coefficients).T)
        values = dict(zip(self.domain.columns, columns, strict=True))
        values |= {formula.name: formula.expression.evaluate(values) for formula in self.intermediates}
        return np.array([formula.expression.evaluate(values) for formula in self.formulas]).T

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "variables": list(self.inputs), "terms": max(self.terms)}

    def to_text(self) -> str:
        """Format the formulas for a terminal, rounded to four digits."""
        return printing.to_text(self, self.definitions)

    def to_latex(self) -> str:
        """Format the formulas as an amsmath `align*` environment, rounded to six digits."""
        return printing.to_latex(self, self.definitions)

    def to_python(self) -> str:
        """Generate the source of a NumPy-only module whose `classify` gives the classes of `predict`."""
        return printing.to_python(self, self.definitions)
