"""Applying stored models to new crystals."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import learning, photonics
from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.symmetry import P2


def test_reported_accuracy_matches_predict(models, train_test):
    test = train_test[1]
    for model in models:
        prediction = learning.predict(model, test)
        assert model.accuracy.test == np.mean(prediction.classes == test.labels.classes) > 0.97
        assert prediction.in_domain.all()


def test_score_is_the_minimum_target_signed_splitting(second_band_models, train_test):
    for model in second_band_models:
        splittings = model.outputs(train_test[1].coefficients)
        for target in range(1, 17):
            expected = (splittings * P2.get_eigenvalues(target)).min(axis=1)
            np.testing.assert_array_equal(model.scores(train_test[1].coefficients)[:, target - 1], expected)


def test_columns_are_matched_by_component(models, train_test):
    test = train_test[1]
    reversed_and_negated = tuple((-m, -n) for m, n in test.components[::-1])
    reordered = replace(test, coefficients=test.coefficients[:, ::-1], components=reversed_and_negated)
    three = replace(test, coefficients=test.coefficients[:, :3], components=test.components[:3])
    padded = replace(test, coefficients=test.coefficients * (np.arange(9) < 3))
    for model in models:
        for first, second in (test, reordered), (three, padded):
            np.testing.assert_array_equal(
                learning.predict(model, first).classes, learning.predict(model, second).classes
            )


def test_out_of_domain_crystals_are_flagged(models):
    rows = np.full((5, 10), 0.3) * (np.arange(10) < 9)
    rows[1, 0], rows[2, 9], rows[3, 8] = 1.5, 0.1, -1.5
    crystals = photonics.Crystals(
        rows, np.array([20.0, 20, 20, 20, 12]), (*models[0].domain.components, (3, 0))
    )
    for model in models:
        assert learning.predict(model, crystals).in_domain.tolist() == [True, False, False, False, False]
        assert not learning.predict(model, photonics.make_two_tone(crystals[:1], 1, 12)).in_domain.any()


def test_symmetry_enforced_degeneracy_gives_no_class(models):
    rows = np.zeros((5, 9))
    rows[[1, 2, 3, 4], [0, 1, 2, 4]] = 0.5  # a uniform medium, then stripes
    crystals = photonics.Crystals(rows, np.full(5, 20.0))
    for model in models:
        assert not learning.predict(model, crystals).classes.any()
        assert learning.predict(model, crystals[:0]).classes.shape == (0,)


def test_invalid_input_is_rejected(models, train_test):
    for model in models:
        with pytest.raises(InputError, match="lattice"):
            learning.predict(model, replace(train_test[1], lattice=((1.0, 0.0), (0.0, 1.0))))
        with pytest.raises(InputError, match="drawn"):
            learning.predict(
                model, replace(photonics.make_two_tone(train_test[1][:1], 1, 12), drawings=np.ones((1, 8, 8)))
            )
        with pytest.raises(InputError, match="shape"):
            model.scores(np.zeros((2, 3)))
        with pytest.raises(InputError, match="finite"):
            model.scores(np.full((1, 9), np.nan))


def test_stored_models_give_identical_scores(models, second_band_models, train_test):
    coefficients = train_test[1].coefficients
    for model in (*models, *second_band_models):
        stored = records.load(type(model), records.dump(model).__getitem__)
        np.testing.assert_array_equal(stored.scores(coefficients), model.scores(coefficients))
        assert json.loads(json.dumps(model.summary(), allow_nan=False)) == stored.summary()


def test_training_and_prediction_import_no_heavy_dependency(train_test, tmp_path):
    for name, content in records.dump(train_test[0][:80]).items():
        (tmp_path / name).write_bytes(content)
    script = """
import sys, pathlib
for name in "aiida", "kan", "torch", "scipy", "numba", "sklearn", "sympy", "matplotlib":
    sys.modules[name] = None
from aiida_topoml import learning, photonics
from aiida_topoml.io import records
crystals = records.load(photonics.Crystals, lambda name: pathlib.Path(sys.argv[1], name).read_bytes())
train, test = learning.split(crystals)
print(learning.score(learning.extract_formulas(learning.train_kan(train, test), train, test), test))
"""
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert float(result.stdout) > 0.9
