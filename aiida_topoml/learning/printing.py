"""Formatting formulas as text, LaTeX and Python."""

import itertools
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from aiida_topoml.learning.expressions import Expression, Formula
from aiida_topoml.learning.model import Model


@dataclass(frozen=True)
class _Notation:
    format_number: Callable[[float], str]
    format_symbol: Callable[[str], str]
    multiplication_sign: str
    power_template: str | None  # None repeats the factor
    function_templates: Mapping[str, str]

    def format_terms(self, expression: Expression) -> list[str]:
        """Format the terms of a sum, all but the first with a leading operator."""
        operands = expression.operands if expression.operator == "add" else (expression,)
        first, *others = map(self.format_factor, operands)
        return [first, *(f"- {text[1:]}" if text.startswith("-") else f"+ {text}" for text in others)]

    def format_factor(self, expression: Expression) -> str:
        """Format an expression, with parentheses around a sum."""
        if expression.operator == "constant":
            return self.format_number(float(expression.value or 0))
        if expression.operator == "variable":
            return self.format_symbol(str(expression.name))
        if expression.operator == "add":
            return f"({' '.join(self.format_terms(expression))})"
        factors = list(map(self.format_factor, expression.operands))
        if expression.operator != "multiply":
            return self.function_templates[expression.operator].format(*factors)
        if self.power_template is not None:
            powers = [(text, len(list(run))) for text, run in itertools.groupby(factors)]
            factors = [
                text if power == 1 else self.power_template.format(text, power) for text, power in powers
            ]
        return self.multiplication_sign.join(factors)


def format_latex_symbol(name: str) -> str:
    """Format the name of a column, an intermediate or an output as LaTeX, without dollar signs."""
    letter, *indices = name.split("_")
    separator = "," if re.search(r"\d\d", name) else ""
    subscript = separator.join(re.sub(r"-(\d+)", r"\\bar{\1}", index) for index in indices)
    return letter.replace("eps", r"\varepsilon") + "_{" + subscript.replace("Gamma", r"\Gamma") + "}"


def _format_latex_number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"{value:.6g}")


def _to_identifier(name: str) -> str:
    return name.replace("-", "m")


_TEXT = _Notation("{:.4g}".format, str, "·", "{}^{}", {"abs": "|{}|", "sqrt": "√{}"})
_LATEX = _Notation(
    _format_latex_number, format_latex_symbol, r"\,", "{}^{}", {"abs": "|{}|", "sqrt": r"\sqrt{{{}}}"}
)
_PYTHON = _Notation(repr, _to_identifier, " * ", None, {"abs": "np.abs({})", "sqrt": "np.sqrt({})"})


def describe_decision_rule(model: Model) -> str:
    """Describe in one sentence how the outputs of `model` determine the class."""
    band = f"{model.domain.polarization.upper()} band {model.domain.band}"
    scaling = "" if model.domain.two_tone is None else " The coefficients are scaled to unit norm."
    if model.route == "classes":
        return f"The class of {band} is the n with the largest f_n.{scaling}"
    return f"The C2 eigenvalue of {band} at each point is the sign of its s.{scaling}"


def to_text(model: Model, definitions: Sequence[Formula]) -> str:
    """Format the decision rule of `model` and its `definitions` for a terminal."""
    lines = [describe_decision_rule(model)]
    for formula in definitions:
        # A no-break space keeps each sign with its term when the line is wrapped.
        terms = " ".join(text.replace(" ", "\xa0") for text in _TEXT.format_terms(formula.expression))
        indent = " " * (len(formula.name) + 3)
        lines += textwrap.wrap(
            f"{formula.name} = {terms}", 100, subsequent_indent=indent, break_on_hyphens=False
        )
    return "\n".join(lines).replace("\xa0", " ")


def format_latex_formula(formula: Formula) -> list[str]:
    """Format a formula as LaTeX: its left-hand side, followed by each of its terms."""
    return [f"{format_latex_symbol(formula.name)} ={{}}", *_LATEX.format_terms(formula.expression)]


def to_latex(model: Model, definitions: Sequence[Formula]) -> str:
    """Format the decision rule of `model` and its `definitions` as an amsmath `align*` environment."""
    rows = [
        f"  {symbol if start == 0 else ''}& {' '.join(terms[start : start + 3])}"
        for symbol, *terms in map(format_latex_formula, definitions)
        for start in range(0, len(terms), 3)
    ]
    return "\n".join(
        [f"% {describe_decision_rule(model)}", r"\begin{align*}", " \\\\\n".join(rows), r"\end{align*}", ""]
    )


_PYTHON_TEMPLATE = '''"""{rule}

Learned by aiida-topoml; right for {accuracy:.2%} of {count} held-out crystals. That holds for {kind} crystals
on the lattice {lattice} with mean permittivity {mean:g} and coefficients within RANGES.
"""

import numpy as np

COLUMNS = {columns}
RANGES = {ranges}


def scores(coefficients):
    """Scores (n, classes) for coefficients (n, columns) in the order of COLUMNS; the highest wins."""
    c = np.atleast_2d(np.asarray(coefficients, dtype=float))
    {variables}, = {scaled}.T
{definitions}
    outputs = np.stack([{outputs}], axis=1)
{scores}


def classify(coefficients):
    """Classes (n,), counted from 1; 0 where the formulas have no opinion."""
    coefficients = np.atleast_2d(np.asarray(coefficients, dtype=float))
    values = scores(coefficients)
    decided = (values == values.max(axis=1, keepdims=True)).sum(axis=1) == 1
    # A half-cell shift flips each of these sets of columns and changes the class, so none may be all zero.
    for columns in {sensitive}:
        decided &= coefficients[:, columns].any(axis=1)
    return np.where(decided, 1 + values.argmax(axis=1), 0)
'''


def to_python(model: Model, definitions: Sequence[Formula]) -> str:
    """Generate the source of a NumPy module that evaluates the `definitions` of `model`."""
    domain, separator = model.domain, "\n        "
    scores = "    return outputs"
    if model.route == "splittings":
        signs = "".join(f"{separator}{row}," for row in model.class_signs.tolist())
        scores = (
            f"    eigenvalues = [{signs}\n    ]\n    return (outputs[:, None, :] * eigenvalues).min(axis=2)"
        )
    return _PYTHON_TEMPLATE.format(
        rule=describe_decision_rule(model),
        accuracy=model.accuracy.test,
        count=model.accuracy.test_count,
        kind="smooth" if domain.two_tone is None else "two-tone",
        lattice=domain.lattice,
        mean=domain.mean,
        columns=domain.columns,
        ranges=tuple((round(low, 6), round(high, 6)) for low, high in domain.coefficient_ranges),
        variables=", ".join(map(_to_identifier, domain.columns)),
        scaled="c" if domain.two_tone is None else "(c / np.linalg.norm(c, axis=1)[:, None].clip(1e-300))",
        definitions="\n".join(
            f"    {item.name} = ({separator}{separator.join(_PYTHON.format_terms(item.expression))}\n    )"
            for item in definitions
        ),
        outputs=", ".join(model.output_names),
        scores=scores,
        sensitive=model.shift_sensitive_columns,
    )
