"""Extracting formulas from a pruned KAN: fit elementary functions to its splines, then eliminate terms."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aiida_topoml.errors import TopomlError, require
from aiida_topoml.learning.datasets import check_split, select_determined, select_random_subset
from aiida_topoml.learning.domain import Domain
from aiida_topoml.learning.elimination import iterate_pruned_networks, refit_network
from aiida_topoml.learning.expressions import Expression, Formula, build_term, build_variable, count_terms
from aiida_topoml.learning.fitting import Network, Problem
from aiida_topoml.learning.formulas import CurvePoint, Formulas
from aiida_topoml.learning.kan import Kan
from aiida_topoml.learning.model import UNMEASURED
from aiida_topoml.learning.products import Product, evaluate_products
from aiida_topoml.learning.scoring import get_correct_mask, measure_accuracy, score
from aiida_topoml.learning.settings import FormulaSettings
from aiida_topoml.learning.symbolic_basis import FUNCTIONS, Factors, SymbolicBasis
from aiida_topoml.learning.training_data import TrainingData
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.crystals import Crystals

logger = logging.getLogger(__name__)

# Samples used to select the terms; the coefficients are then fitted to all samples.
_SEARCH_SAMPLE_COUNT = 16_000
_MIN_RELATIVE_GAIN = (
    0.015  # the fraction of the remaining errors that a term must remove, beyond `least_gain`
)


class FormulaAccuracyError(TopomlError):
    """The extracted formulas do not reproduce the accuracy of their KAN."""

    PREFIX = "The formulas do not reproduce their KAN"  # identifies the cause in the exit message of a job


@dataclass(frozen=True)
class _Candidate:
    """Formulas of one length for a group of outputs."""

    network: Network[SymbolicBasis]
    term_count: int
    error_rate: float


@dataclass(frozen=True)
class _EliminationPath:
    """The candidates of every length for a group of outputs."""

    products: tuple[Product, ...]
    problem: Problem
    candidates: tuple[_Candidate, ...]

    def select_by_length(self, max_terms: int) -> _Candidate:
        """Select the most accurate candidate with at most `max_terms` terms."""
        allowed = [candidate for candidate in self.candidates if candidate.term_count <= max_terms]
        return min(allowed, key=lambda candidate: (candidate.error_rate, candidate.term_count))

    def select_by_gain(self, least_gain: float) -> _Candidate:
        """Select the candidate after which an additional term reduces the error by less than the threshold.

        :param least_gain: The absolute part of the threshold, as a decrease of the error rate per term.
        """
        offset = least_gain / _MIN_RELATIVE_GAIN
        return min(
            self.candidates,
            key=lambda item: np.log(item.error_rate + offset) + _MIN_RELATIVE_GAIN * item.term_count,
        )


def extract_formulas(
    kan: Kan, train: Crystals, test: Crystals, settings: FormulaSettings | None = None
) -> Formulas:
    """Extract formulas from the edges of a pruned KAN.

    :param kan: A trained KAN.
    :param train: The training crystals of the KAN. They select the terms and fit the coefficients.
    :param test: Held-out crystals. They measure the result, and do not influence the formulas.
    :param settings: The length and the required accuracy of the formulas.
    :raises FormulaAccuracyError: If the formulas lose more than `max_accuracy_loss` relative to the KAN.
    """
    settings = settings or FormulaSettings()
    check_split(train, test)
    domain = Domain.from_crystals(select_determined(train))
    require(
        replace(domain, mean_range=kan.domain.mean_range, coefficient_ranges=kan.domain.coefficient_ranges)
        == kan.domain,
        "These crystals are not of the kind on which the KAN was trained: give its own training crystals.",
    )
    train = select_random_subset(train, settings.max_crystals, seed=0)
    logger.info("fitting formulas")
    if kan.route == "classes":
        paths = [_run_elimination(kan, train, None, slice(None))]
    else:
        paths = [
            _run_elimination(kan, train, point, slice(i, i + 1)) for i, point in enumerate(domain.points)
        ]

    def build_formulas(candidates: Sequence[_Candidate], *, refit: bool) -> Formulas:
        intermediates: list[Formula] = []
        expressions: list[Expression] = []
        for path, candidate in zip(paths, candidates, strict=True):
            network = refit_network(candidate.network, path.problem, steps=8) if refit else candidate.network
            expressions += _build_expressions(network, path.products, intermediates)
        formulas = tuple(map(Formula, kan.output_names, expressions, strict=True))
        return Formulas(kan.route, kan.domain, UNMEASURED, tuple(intermediates), formulas)

    curve = []
    for length in sorted(
        {path.select_by_length(item.term_count).term_count for path in paths for item in path.candidates}
    ):
        formulas = build_formulas([path.select_by_length(length) for path in paths], refit=False)
        curve.append(CurvePoint(length, score(formulas, train), score(formulas, test)))
    max_terms = settings.terms
    if max_terms is None:
        formulas = build_formulas([path.select_by_gain(settings.least_gain) for path in paths], refit=True)
        # Omitted terms of small gain can sum to a large loss. Reserve half of `max_accuracy_loss` for
        # generalisation.
        target = min(
            score(kan, train) - settings.max_accuracy_loss / 2, max(point.train_accuracy for point in curve)
        )
        if score(formulas, train) < target:
            max_terms = next(point.terms for point in curve if point.train_accuracy >= target)
    if max_terms is not None:
        formulas = build_formulas([path.select_by_length(max_terms) for path in paths], refit=True)
    _check_accuracy_loss(kan, formulas, test, settings)
    return measure_accuracy(replace(formulas, curve=tuple(curve)), train, test)


def _check_accuracy_loss(kan: Kan, formulas: Formulas, test: Crystals, settings: FormulaSettings) -> None:
    """Raise `FormulaAccuracyError` if `formulas` is too inaccurate on `test`, compared with `kan`.

    The limit on the accuracy loss is `settings.max_accuracy_loss` plus one standard error.
    """
    is_kan_correct, is_formula_correct = get_correct_mask(kan, test), get_correct_mask(formulas, test)
    differences = is_kan_correct.astype(float) - is_formula_correct
    if differences.mean() - differences.std() / np.sqrt(len(differences)) > settings.max_accuracy_loss:
        remedy = "use the KAN, or train it on more crystals" if settings.terms is None else "allow more terms"
        raise FormulaAccuracyError(
            f"{FormulaAccuracyError.PREFIX}: with up to {max(formulas.terms)} terms, they classify "
            f"{is_formula_correct.mean():.1%} of {len(differences):,} test crystals correctly, and the KAN "
            f"{is_kan_correct.mean():.1%}. Raise max_accuracy_loss ({settings.max_accuracy_loss:g}) to "
            f"accept this, or {remedy}."
        )


def _run_elimination(kan: Kan, crystals: Crystals, point: int | None, outputs: slice) -> _EliminationPath:
    data = TrainingData.from_crystals(crystals, kan.domain, point, kan.augmented)
    # The spline of a single coefficient becomes a cubic. If the inputs are products, they include the powers.
    powers = (1, 2, 3) if max(map(len, kan.products)) == 1 else (1,)
    products, network = _fit_symbolic_approximation(
        kan, outputs, powers, data.coefficients[:_SEARCH_SAMPLE_COUNT]
    )
    problem = data.build_problem(products)
    search_problem = problem.truncate_samples(_SEARCH_SAMPLE_COUNT * (4 if point is None else 1))
    candidates = []
    for pruned in iterate_pruned_networks(network, search_problem):
        intermediates: list[Formula] = []
        expressions = _build_expressions(pruned, products, intermediates)
        term_count = max(count_terms(expression, intermediates) for expression in expressions)
        # Correct for overfitting: each term can fit about one additional training label.
        optimism = term_count / len(search_problem) if point is None else 0
        candidates.append(
            _Candidate(pruned, term_count, pruned.estimate_error_rate(search_problem) + optimism)
        )
    return _EliminationPath(products, problem, tuple(candidates))


def _fit_symbolic_approximation(
    kan: Kan, outputs: slice, powers: Sequence[int], coefficients: FloatArray
) -> tuple[tuple[Product, ...], Network[SymbolicBasis]]:
    """Fit elementary functions to each activation of the subnetwork of `kan` that computes `outputs`.

    :param powers: The exponents of the polynomial that approximates each first-layer activation.
    :param coefficients: The Fourier coefficients of the samples, shape (sample_count, column_count).
    """
    first, second = kan.layers
    nodes = np.flatnonzero(second.edges[:, outputs].any(axis=1) & first.edges.any(axis=0)).tolist()
    require(nodes, f"No input of the KAN reaches {kan.output_names[outputs][0]}: prune fewer edges.")
    sources = np.flatnonzero(first.edges[:, nodes].any(axis=1)).tolist()
    features = kan.features(coefficients).T
    weights = 1 / np.linalg.norm(coefficients, axis=1)

    def solve_least_squares(functions: FloatArray, targets: FloatArray) -> FloatArray:
        return np.linalg.lstsq((functions * weights).T, (targets * weights).T, rcond=1e-5)[0]

    inner = np.vstack(
        [
            solve_least_squares(
                np.array([features[source] ** power for power in powers]),
                first.evaluate_activations(source, features[source])[nodes],
            )
            for source in sources
        ]
    )
    products = tuple(kan.products[source] * power for source in sources for power in powers)
    # Scale each node so that its leading coefficient is ±1.
    norms = np.linalg.norm(evaluate_products(products, kan.domain.columns, coefficients) * weights, axis=1)
    scales = np.abs(inner)[np.abs(inner * norms[:, None]).argmax(axis=0), np.arange(len(nodes))]
    hidden = first(features)
    outer = np.zeros((len(nodes), len(FUNCTIONS), len(kan.output_names[outputs])))
    for index, node in enumerate(nodes):
        count = len(FUNCTIONS) if second.heights[node, outputs].any() else 1
        functions = SymbolicBasis().evaluate_functions(hidden[[node]] / scales[index])[0, :count]
        outer[index, :count] = solve_least_squares(
            functions, second.evaluate_activations(node, hidden[node])[outputs]
        )
    inner = (inner / scales)[:, None]
    # The scores of all classes have the same terms, to treat the classes equally.
    outer_trainable = outer.any(axis=2, keepdims=True) & np.ones_like(outer, bool)
    return products, Network(inner, outer, inner != 0, outer_trainable, SymbolicBasis())


def _build_expressions(
    network: Network[SymbolicBasis], products: Sequence[Product], intermediates: list[Formula]
) -> list[Expression]:
    """Build one sum for each output of `network`, whose inputs are `products`.

    The hidden nodes that need a name are appended to `intermediates`.
    """
    sums: list[dict[Factors, float]] = [{} for _ in range(network.outer.shape[2])]
    for inner, outer in zip(network.inner[:, 0].T, network.outer, strict=True):
        polynomial = {
            tuple(map(build_variable, products[i])): inner[i] for i in np.flatnonzero(inner).tolist()
        }
        if len(sums) == 1 and not outer[1:].any():
            terms = [(factors, weight * outer[0]) for factors, weight in polynomial.items()]
        else:
            if len(polynomial) > 1:
                intermediates.append(Formula(f"h_{len(intermediates) + 1}", _build_sum(polynomial)))
                polynomial = {(build_variable(intermediates[-1].name),): 1.0}
            [(node, scale)] = polynomial.items()
            terms = [
                (function.apply_to_factors(node), function(scale) * weights)
                for function, weights in zip(FUNCTIONS, outer, strict=True)
            ]
        for factors, weights in terms:
            for output in np.flatnonzero(weights):
                sums[output][factors] = sums[output].get(factors, 0.0) + weights[output]
    return list(map(_build_sum, sums))


def _build_sum(coefficients: dict[Factors, float]) -> Expression:
    """Build a sum whose terms are ordered by degree, and then by decreasing magnitude."""
    terms = sorted((coefficients or {(): 0.0}).items(), key=lambda term: (len(term[0]), -abs(term[1])))
    return Expression("add", tuple(build_term(coefficient, factors) for factors, coefficient in terms))
