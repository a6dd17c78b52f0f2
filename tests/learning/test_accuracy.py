"""The accuracy of the models on held-out crystals."""

import numpy as np
import pytest

from aiida_topoml import learning, photonics


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_classes_route_keeps_the_three_shortest_reciprocal_vectors(label_sample, train_models, seed):
    train, test = learning.split(label_sample(40_000, seed), learning.SplitSettings(seed=seed))
    kan, formulas = train_models(train, test, route="classes", seed=seed)
    assert set(kan.inputs) == set(formulas.inputs) == {"eps_1_0", "eps_0_1", "eps_1_1"}
    assert kan.accuracy.test >= 0.993
    assert formulas.accuracy.test >= 0.993


def test_retained_inputs_depend_on_the_lattice():
    # Mirroring the lattice makes G1 − G2, and no longer G1 + G2, the short vector that splits A.
    family = photonics.SamplingSettings(count=2000, lattice=((1.0, 0.0), (-0.5, 0.8)))
    train, test = learning.split(
        photonics.label(photonics.sample_crystals(family), photonics.SolverSettings())
    )
    kan = learning.train_kan(train, test, learning.KanSettings(route="classes"))
    assert set(kan.inputs) == {"eps_1_0", "eps_0_1", "eps_1_-1"}
    assert kan.accuracy.sign_rule > 0.98
    assert kan.accuracy.printed_formulas is None


def test_twelve_term_formulas_exceed_the_baselines(label_sample, train_models):
    kan, formulas = train_models(*learning.split(label_sample(40_000, 11)))
    assert min(kan.accuracy.test, formulas.accuracy.test) >= 0.993
    assert len(kan.inputs) > 3
    assert max(formulas.terms) <= 12
    # The 8,000 held-out crystals are too few to resolve three errors in 10,000.
    assert learning.score(formulas, label_sample(40_000, 12)) >= 0.9997
    accuracy = formulas.accuracy
    assert accuracy.sign_rule == pytest.approx(0.994, abs=0.003)
    assert accuracy.printed_formulas == pytest.approx(0.813, abs=0.015)
    assert [entry.amplitude for entry in accuracy.by_amplitude] == [0.01, 0.05, 0.1, 1.0]
    assert sum(entry.test_count for entry in accuracy.by_amplitude) == accuracy.test_count == 8000


@pytest.mark.parametrize("seed", [21, 22, 23])
def test_accuracy_with_64_training_crystals(label_sample, train_models, seed):
    for model in train_models(label_sample(64, seed), label_sample(40_000, 11)):
        assert model.accuracy.test >= 0.995


def test_augmentation_improves_accuracy_on_a_small_dataset(label_sample):
    train, test = label_sample(64, 21), label_sample(2000, 1)
    plain, augmented = (
        learning.train_kan(train, test, learning.KanSettings(route="classes", augment=augment)).accuracy.test
        for augment in (False, True)
    )
    assert augmented > max(0.9, plain + 0.05)


def test_te_band_accuracy(label_sample, train_models):
    _, formulas = train_models(label_sample(2000, 5, "te"), label_sample(10_000, 6, "te"))
    assert formulas.accuracy.test >= 0.999
    assert formulas.accuracy.sign_rule == pytest.approx(0.983, abs=0.005)
    assert formulas.accuracy.printed_formulas is None


def test_second_band_has_square_roots_only_at_gamma(second_band_models):
    kan, formulas = second_band_models
    assert min(kan.accuracy.test, formulas.accuracy.test) >= 0.99
    assert formulas.scores(np.ones((1, 9))).shape == (1, 16)
    assert formulas.accuracy.sign_rule is None
    has_root = [
        any(node.operator == "sqrt" for node in formula.expression.iterate_nodes())
        for formula in formulas.formulas
    ]
    assert has_root == [True, False, False, False]


@pytest.mark.parametrize(("polarization", "sign"), [("tm", 1), ("te", -1)])
def test_leading_coefficients_match_perturbation_theory(label_sample, train_models, polarization, sign):
    # To first order the splitting is ± c/ε00, with c the coefficient that couples the two plane waves.
    _, formulas = train_models(*learning.split(label_sample(2000, 5, polarization)))
    slopes = formulas.outputs(1e-6 * np.eye(9)) / 1e-6
    expected = np.zeros((9, 3))
    expected[[1, 0, 2], [0, 1, 2]] = sign / 20
    np.testing.assert_allclose(slopes, expected, atol=2e-4)


def test_two_tone_model_is_invariant_under_coefficient_scaling(train_models):
    crystals = photonics.make_two_tone(photonics.sample(600, 7), 1.0, 2.0)
    train, test = learning.split(photonics.label(crystals, photonics.SolverSettings(tolerance=0.05)))
    _, formulas = train_models(train, test, width=1)
    assert formulas.accuracy.test > 0.8
    np.testing.assert_allclose(formulas.scores(7 * test.coefficients), formulas.scores(test.coefficients))
    assert learning.predict(formulas, train).in_domain.all()
    assert not learning.predict(formulas, photonics.sample(5, 7)).in_domain.any()
    assert not learning.predict(formulas, photonics.make_two_tone(train[:5], 1.0, 12.0)).in_domain.any()


def test_high_contrast_two_tone_formulas_reproduce_their_kan(train_models):
    crystals = photonics.make_two_tone(photonics.sample(1000, 2, amplitudes=(1,)), 1, 12)
    kan, formulas = train_models(*learning.split(photonics.label(crystals)))
    assert formulas.accuracy.test > kan.accuracy.test - 0.05 > 0.7
