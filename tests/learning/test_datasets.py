"""Splitting and validation of datasets."""

from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import learning, photonics
from aiida_topoml.errors import InputError


@pytest.mark.parametrize("with_parents", [True, False])
def test_shifted_copies_stay_on_one_side(label_sample, with_parents):
    copies = photonics.augment_with_origin_shifts(label_sample(64, 21))
    copies = replace(
        copies, names=copies.parents.astype(str), parents=copies.parents if with_parents else None
    )
    train, test = learning.split(copies, learning.SplitSettings(test_fraction=0.25))
    assert (len(train), len(test)) == (4 * 48, 4 * 16)
    assert not set(train.names) & set(test.names)


def test_split_is_determined_by_the_seed(label_sample):
    first, repeated, other = (
        learning.split(label_sample(64, 21), learning.SplitSettings(seed=seed))[1].parents.tolist()
        for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_undetermined_crystals_are_excluded(label_sample):
    crystals = label_sample(64, 21)
    errors = np.where(np.arange(64)[:, None] < 10, 9.0, crystals.labels.errors)
    train, test = learning.split(replace(crystals, labels=replace(crystals.labels, errors=errors)))
    assert sorted([*train.parents, *test.parents]) == list(range(10, 64))


def test_invalid_datasets_are_rejected(label_sample):
    crystals = label_sample(2000, 1)
    for dataset, message in [
        (photonics.sample(64, 0), "no labels"),
        (crystals[:5], "Too few"),
        (crystals[:0], "Too few"),
        (photonics.augment_with_origin_shifts(crystals[:5]), "Too few"),
        (crystals[crystals.labels.classes == 3], "in class 3"),
    ]:
        with pytest.raises(InputError, match=message):
            learning.check_dataset(dataset, learning.SplitSettings())


def test_shifted_training_crystal_in_the_test_set_is_rejected(train_test):
    train, _ = train_test
    with pytest.raises(InputError, match="shifted copy"):
        learning.train_kan(train, photonics.shift_origin(train[:5], (1, 0)))


def test_crystals_of_another_polarization_are_rejected(models, label_sample, train_test):
    other = label_sample(2000, 5, "te")
    with pytest.raises(InputError, match="differ in polarization"):
        learning.train_kan(train_test[0], other)
    with pytest.raises(InputError, match="not of the kind"):
        learning.extract_formulas(models[0], *learning.split(other))
    with pytest.raises(InputError, match="TM band 1"):
        learning.score(models[0], other)


@pytest.mark.parametrize(
    ("settings_type", "name", "value"),
    [
        (learning.SplitSettings, "test_fraction", 1.0),
        (learning.SplitSettings, "seed", -1),
        (learning.KanSettings, "route", "magic"),
        (learning.KanSettings, "augment", "no"),
        (learning.KanSettings, "width", 0),
        (learning.KanSettings, "steps", 20.5),
        (learning.KanSettings, "sparsity", float("nan")),
        (learning.FormulaSettings, "terms", 0),
    ],
)
def test_invalid_setting_is_named_in_the_error(settings_type, name, value):
    with pytest.raises(InputError, match=name):
        settings_type(**{name: value})
