"""Extraction and export of formulas."""

import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

from aiida_topoml import learning
from aiida_topoml.errors import InputError
from aiida_topoml.learning import Expression, Formula
from aiida_topoml.learning.domain import TwoToneDomain
from aiida_topoml.learning.expressions import build_term, build_variable
from aiida_topoml.learning.losses import SplittingLoss
from aiida_topoml.learning.printing import format_latex_symbol


@pytest.fixture(scope="module")
def kan(train_test):
    return learning.train_kan(*train_test)


def get_products(formula):
    return {tuple(factor.name for factor in term.operands[1:]) for term in formula.expression.operands}


def test_terms_are_a_subset_of_the_kan_edges(kan, train_test):
    formulas = learning.extract_formulas(kan, *train_test, learning.FormulaSettings(terms=50))
    first, second = kan.layers
    for formula, is_connected in zip(formulas.formulas, (first.edges @ second.edges).T, strict=True):
        assert get_products(formula) <= {
            product for product, is_kept in zip(kan.products, is_connected, strict=True) if is_kept
        }

    # Pruning removes the edge of the second most important term at B, so the formulas cannot contain it.
    product = ("eps_0_1", "eps_1_1")
    assert product in get_products(formulas.formulas[0])
    is_kept = np.array([other != product for other in kan.products])[:, None]
    pruned = replace(first, slopes=first.slopes * is_kept, heights=first.heights * is_kept[..., None])
    reduced = learning.extract_formulas(replace(kan, layers=(pruned, second)), *train_test)
    assert product not in get_products(reduced.formulas[0])


def test_disconnected_output_is_rejected(kan, train_test):
    first, second = kan.layers
    with pytest.raises(InputError, match="reaches s_Y"):
        learning.extract_formulas(
            replace(kan, layers=(first, replace(second, slopes=second.slopes * [1, 0, 1]))), *train_test
        )


def test_accuracy_increases_with_the_term_limit(kan, train_test, label_sample):
    train, test = train_test[0], label_sample(10_000, 2)
    formulas = [
        learning.extract_formulas(kan, train, test, learning.FormulaSettings(terms=n)) for n in (1, 3, 8)
    ]
    assert [model.terms for model in formulas] == [(1, 1, 1), (3, 3, 3), (8, 8, 8)]
    accuracies = [model.accuracy.test for model in formulas]
    assert formulas[0].accuracy.sign_rule == accuracies[0] < accuracies[1] < accuracies[2]
    curve = {point.terms: point.test_accuracy for point in formulas[0].curve}
    assert [curve[n] for n in (1, 3, 8)] == pytest.approx(accuracies, abs=2e-4)
    short = learning.extract_formulas(kan, train, test, learning.FormulaSettings(least_gain=1e-3))
    assert max(short.terms) <= 3


def test_exported_python_gives_identical_predictions(models, second_band_models, train_test, tmp_path):
    test = train_test[1]
    sparse = test.coefficients * (np.random.default_rng(0).random(test.coefficients.shape) < 0.3)
    domain = models[1].domain
    two_tone = replace(models[1], domain=replace(domain, two_tone=TwoToneDomain(1.0, 2.0, (0.0, 0.0))))
    for formulas in models[1], second_band_models[1], two_tone:
        (tmp_path / "formulas.py").write_text(formulas.to_python(), encoding="utf-8")
        module = runpy.run_path(tmp_path / "formulas.py")
        assert re.findall(r"^(?:import|from) .*", formulas.to_python(), re.MULTILINE) == [
            "import numpy as np"
        ]
        for coefficients in test.coefficients, sparse:
            np.testing.assert_array_equal(module["scores"](coefficients), formulas.scores(coefficients))
            expected = learning.predict(formulas, replace(test, coefficients=coefficients)).classes
            np.testing.assert_array_equal(module["classify"](coefficients), expected)


def test_text_and_latex_match_the_expression_tree(kan, train_test):
    x, y, h = build_variable("eps_1_-1"), build_variable("eps_0_1"), build_variable("h_1")
    root = Expression("sqrt", (Expression("abs", (h,)),))
    total = Expression("add", (build_term(-0.5, [x]), build_term(-1.25e-5, [x, x, y]), build_term(2, [root])))
    formulas = learning.extract_formulas(kan, *train_test)
    formulas = replace(
        formulas,
        intermediates=(Formula("h_1", Expression("add", (build_term(1, [y, y]), build_term(3, [x, y])))),),
        formulas=(Formula("s_B", total), *formulas.formulas[1:]),
    )
    assert formulas.terms[0] == 5
    assert "s_B = -0.5·eps_1_-1 - 1.25e-05·eps_1_-1^2·eps_0_1 + 2·√|h_1|" in formulas.to_text()
    assert (
        r"s_{B} ={}& -0.5\,\varepsilon_{1\bar{1}} - 1.25 \times 10^{-5}\,\varepsilon_{1\bar{1}}^2\,"
        r"\varepsilon_{01} + 2\,\sqrt{|h_{1}|}"
    ) in formulas.to_latex()


def test_latex_is_well_formed(models, second_band_models):
    for formulas in models[1], second_band_models[1]:
        rows = formulas.to_latex().splitlines()[2:-1]
        assert len(rows) >= len(formulas.formulas)
        for row in rows:
            assert (
                MathTextParser("path").parse("$" + row.replace("&", "").removesuffix("\\\\") + "$").width > 0
            )


def test_only_known_operators_and_names_are_accepted(models):
    formulas = models[1]
    with pytest.raises(InputError, match="unknown"):
        Expression("exp", (build_variable("eps_1_0"),))
    with pytest.raises(InputError, match="incomplete"):
        Expression("constant", value=float("inf"))
    invalid = Formula(
        formulas.formulas[0].name, Expression("add", (build_term(1, [build_variable("print(1)")]),))
    )
    with pytest.raises(InputError, match="name"):
        replace(formulas, formulas=(invalid, *formulas.formulas[1:]))
    with pytest.raises(InputError, match="name"):
        replace(formulas, intermediates=(Formula("np", formulas.formulas[0].expression),))


def test_latex_bar_covers_only_the_negative_index():
    assert format_latex_symbol("eps_-1_2") == r"\varepsilon_{\bar{1}2}"


def test_formulas_that_lose_accuracy_raise_an_error(train_test):
    kan = learning.train_kan(*train_test, learning.KanSettings(route="classes"))
    with pytest.raises(
        learning.FormulaAccuracyError, match=r"up to 2 terms.* and the KAN (9\d|100)\..*more terms"
    ):
        learning.extract_formulas(kan, *train_test, learning.FormulaSettings(terms=2))
    accepted = learning.extract_formulas(
        kan, *train_test, learning.FormulaSettings(terms=2, max_accuracy_loss=1)
    )
    assert accepted.accuracy.test < 0.6


def test_formulas_are_lengthened_until_they_reproduce_the_kan(train_test):
    kan = learning.train_kan(*train_test, learning.KanSettings(route="classes"))
    short, lengthened = (
        learning.extract_formulas(
            kan, *train_test, learning.FormulaSettings(least_gain=0.9, max_accuracy_loss=loss)
        )
        for loss in (1, 0.05)
    )
    assert short.accuracy.test < 0.6
    assert lengthened.accuracy.test > kan.accuracy.test - 0.05


def test_error_rate_of_small_random_outputs_is_near_one_half():
    splittings, noise = np.random.default_rng(0).normal(size=(2, 1, 10_000))
    loss = SplittingLoss(splittings[0], np.ones(10_000))
    assert loss.estimate_error_rate(1e-3 * noise) == pytest.approx(0.5, abs=0.04)
    assert loss.estimate_error_rate(splittings + 0.01 * noise) == pytest.approx(0.01 / np.pi, rel=0.1)
