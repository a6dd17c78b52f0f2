"""Queries that select results by their attributes."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from aiida import orm
from ase.formula import Formula

from aiida_topoml.data import FormulasData, LabelData
from aiida_topoml.errors import require


def _find_by_attributes(node_class: type[orm.Data], *conditions: tuple[str, str, Any]) -> list[Any]:
    """Return the nodes that satisfy every condition (attribute, operator, value) whose value is not None."""
    filters = [
        {f"attributes.{key}": {operator: value}} for key, operator, value in conditions if value is not None
    ]
    return orm.QueryBuilder().append(node_class, filters={"and": filters} if filters else {}).all(flat=True)


def _reduce_composition(formula: str) -> Any:
    """Return the reduced element counts, or `formula` itself if it is the name of a built-in model."""
    with contextlib.suppress(ValueError, ZeroDivisionError):
        return Formula(formula, strict=True).reduce()[0].count()
    return formula


def materials(
    *,
    topological_class: str | None = None,
    z2: int | None = None,
    spin_chern: float | None = None,
    min_gap: float | None = None,
    max_gap: float | None = None,
    formula: str | None = None,
    status: str | None = "ok",
) -> list[LabelData]:
    """Return the labels that satisfy every condition that is not None, in order of decreasing indirect gap.

    :param topological_class: "trivial", "odd" or "even".
    :param z2: The Z2 invariant, 0 or 1.
    :param spin_chern: The magnitude of the spin Chern number.
    :param min_gap: The minimum indirect gap, in eV.
    :param max_gap: The maximum indirect gap, in eV.
    :param formula: A chemical formula, compared by reduced composition, or the name of a built-in model.
    :param status: "ok", "undetermined" or "not_applicable".
    """
    for name, value in {"spin_chern": spin_chern, "min_gap": min_gap, "max_gap": max_gap}.items():
        require(value is None or math.isfinite(value), f"{name} must be finite, got {value}.")
    labels = _find_by_attributes(
        LabelData,
        ("status", "==", status),
        ("topological_class", "==", topological_class),
        ("z2", "==", z2),
        ("spin_chern", "==", spin_chern),
        ("indirect_gap", ">=", min_gap),
        ("indirect_gap", "<=", max_gap),
    )
    if formula is not None:
        composition = _reduce_composition(formula)
        labels = [
            node for node in labels if _reduce_composition(node.base.attributes.get("formula")) == composition
        ]
    return sorted(labels, key=lambda node: (-(node.base.attributes.get("indirect_gap") or 0), node.pk))


def _get_ranking_key(node: FormulasData) -> tuple[float, int]:
    """Return the negated lower limit of the 95% Wilson interval of the test accuracy, and the term count."""
    from scipy.stats import binomtest

    accuracy, test_count, term_count = node.base.attributes.get_many(["test_accuracy", "test_count", "terms"])
    return -binomtest(round(accuracy * test_count), test_count).proportion_ci(method="wilson").low, term_count


def best_formulas(
    *, lattice: Sequence[Any] | None = None, band: int | None = None, polarization: str | None = None
) -> list[FormulasData]:
    """Return the matching formulas, ranked by the lower 95% confidence limit of their test accuracy.

    Ties are ranked by increasing number of terms. A condition that is None matches all formulas.

    :param lattice: The lattice vectors in units of a, shape (2, 2) or (4,), compared within 1e-3.
    :param band: The band number, from 1.
    :param polarization: "tm" or "te".
    """
    nodes = _find_by_attributes(
        FormulasData, ("domain.band", "==", band), ("domain.polarization", "==", polarization)
    )
    if lattice is not None:
        nodes = [
            node
            for node in nodes
            if np.allclose(
                np.ravel(node.base.attributes.get("domain")["lattice"]), np.ravel(lattice), atol=1e-3
            )
        ]
    return sorted(nodes, key=_get_ranking_key)
