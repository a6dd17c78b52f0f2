"""Training of the KAN, and its conversion to and from pykan."""

import random
from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import learning, photonics
from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.learning.fitting import Network, compute_normal_equations
from aiida_topoml.learning.splines import Grid
from aiida_topoml.learning.symbolic_basis import SymbolicBasis
from aiida_topoml.learning.training_data import TrainingData

# pykan imports pandas, which imports a version of pytz that calls a deprecated function.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pytz")


def test_models_are_independent_of_the_test_set(models, train_test, label_sample, train_models):
    train, test = train_test
    for model, retrained in zip(
        models, train_models(train, label_sample(64, 21), route=models[0].route), strict=True
    ):
        np.testing.assert_array_equal(retrained.outputs(test.coefficients), model.outputs(test.coefficients))
        assert retrained.accuracy.test_count == 64


def test_classes_route_is_independent_of_splitting_magnitudes(label_sample, train_test):
    train, test = label_sample(64, 21), train_test[1]
    signs = replace(train, labels=replace(train.labels, splittings=np.sign(train.labels.splittings)))
    first, second = (
        learning.train_kan(crystals, test, learning.KanSettings("classes")) for crystals in (train, signs)
    )
    assert records.dump(first) == records.dump(second)


def test_more_sparsity_leaves_fewer_inputs(train_test):
    counts = [
        learning.train_kan(*train_test, learning.KanSettings(sparsity=sparsity)).widths[0]
        for sparsity in (1e-8, 1e-5, 1e-2)
    ]
    assert counts[0] > counts[1] > counts[2] >= 3


@pytest.mark.parametrize("route", ["splittings", "classes"])
def test_shuffled_labels_give_a_low_reported_accuracy(label_sample, train_models, route):
    crystals = label_sample(2000, 1)[:300]
    shuffled = replace(crystals, labels=crystals[::-1].labels)
    for model in train_models(*learning.split(shuffled), route=route, sparsity=0.9):
        assert model.accuracy.test < 0.3


def test_imprecise_splittings_log_a_warning(train_test, caplog):
    imprecise = train_test[0][:64]
    imprecise = replace(
        imprecise, labels=replace(imprecise.labels, errors=0.5 * np.abs(imprecise.labels.splittings))
    )
    learning.train_kan(imprecise, train_test[1])
    assert "tolerance" in caplog.text


@pytest.mark.parametrize("point", [None, 1])
@pytest.mark.parametrize("splines", [True, False])
def test_gradients_match_finite_differences(label_sample, point, splines):
    crystals, generator = label_sample(64, 21), np.random.default_rng(0)
    examples = TrainingData.from_crystals(
        crystals, learning.Domain.from_crystals(crystals), point, augment=True
    )
    problem = examples.build_problem([("eps_1_0",), ("eps_0_1", "eps_1_1")])
    inner = generator.normal(size=(2, 1, 3))
    hidden = inner[:, 0].T @ problem.features[:, 0]
    basis = Grid(3).build_basis(1.1 * hidden) if splines else SymbolicBasis()
    outer = generator.normal(size=(3, basis.evaluate_functions(hidden).shape[1], 1 if point else 8))
    network = Network(inner, outer, inner != 0, outer != 0, basis)
    weights = network.parameters
    numerical = [
        (
            network.replace_parameters(weights + step).compute_loss(problem)
            - network.replace_parameters(weights - step).compute_loss(problem)
        )
        / 2e-7
        for step in 1e-7 * np.eye(len(weights))
    ]
    gradient = 2 * compute_normal_equations(network, problem)[1]
    np.testing.assert_allclose(gradient, numerical, atol=1e-5 * np.abs(gradient).max())


def get_generator_states():
    import torch

    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002


def test_pykan_conversion_preserves_outputs_and_has_no_side_effects(
    models, second_band_models, train_test, tmp_path, monkeypatch
):
    import torch

    monkeypatch.chdir(tmp_path)
    before = get_generator_states()
    learning.train_kan(train_test[0][:64], train_test[1])
    coefficients = 1.5 * train_test[1].coefficients  # includes values outside the spline grids
    for kan in models[0], second_band_models[0]:
        outputs = learning.to_pykan(kan)(torch.tensor(kan.features(coefficients))).detach()
        np.testing.assert_allclose(outputs, kan.outputs(coefficients), rtol=1e-9, atol=1e-12)
    assert get_generator_states() == before
    assert not list(tmp_path.iterdir())


def test_model_modified_in_pykan_converts_back(models, train_test, tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    kan, (train, test) = models[0], train_test
    model = learning.to_pykan(kan)
    assert learning.from_pykan(model, kan, train, test).accuracy == kan.accuracy

    inputs = torch.tensor(kan.features(train.coefficients[:200]))
    targets = 0.5 * model(inputs).detach()
    dataset = {"train_input": inputs, "train_label": targets, "test_input": inputs, "test_label": targets}
    model.fit(dataset, opt="Adam", lr=1e-3, steps=3, update_grid=False)
    model.remove_edge(0, 0, int(kan.layers[0].edges[0].argmax()))
    changed = learning.from_pykan(model, kan, train, test)
    expected = model(torch.tensor(kan.features(test.coefficients))).detach()
    np.testing.assert_allclose(changed.outputs(test.coefficients), expected, rtol=1e-9, atol=1e-12)
    assert changed.accuracy.test < kan.accuracy.test
    assert changed.summary()["edges"] == kan.summary()["edges"] - 1


def test_pykan_can_prune_the_model_further(models, train_test, tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()  # pykan's pruning always saves a checkpoint there
    kan, (train, test) = models[0], train_test
    model, inputs = learning.to_pykan(kan).float(), torch.tensor(kan.features(test.coefficients)).float()
    model(inputs)
    pruned = model.prune()
    converted = learning.from_pykan(pruned, kan, train, test)
    expected = pruned(inputs).detach().numpy()
    np.testing.assert_allclose(
        converted.outputs(test.coefficients), expected, atol=1e-5 * np.abs(expected).max()
    )
    assert converted.summary()["edges"] <= kan.summary()["edges"]


def test_unsupported_pykan_models_are_rejected(models, train_test):
    kan = models[0]
    model = learning.to_pykan(kan)
    model.fix_symbolic(0, 0, 0, "x", fit_params_bool=False, verbose=False)
    with pytest.raises(InputError, match="symbolic"):
        learning.from_pykan(model, kan, *train_test)
    model = learning.to_pykan(kan)
    model.act_fun[0].k = 3
    with pytest.raises(InputError, match="architecture"):
        learning.from_pykan(model, kan, *train_test)


def test_splittings_transform_under_origin_shifts(second_band_models):
    formulas, crystals = second_band_models[1], photonics.sample(50, 8)
    for shift, signs in [((1, 0), (1, -1, 1, -1)), ((0, 1), (1, 1, -1, -1))]:
        shifted = formulas.outputs(photonics.shift_origin(crystals, shift).coefficients)
        np.testing.assert_allclose(shifted, signs * formulas.outputs(crystals.coefficients))
