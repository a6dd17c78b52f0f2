"""Validating labelled crystals, and splitting them so that no test crystal has a copy in the training set."""

import numpy as np

from aiida_topoml.errors import InputError, require
from aiida_topoml.learning.settings import SplitSettings
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.crystals import Crystals, Labels
from aiida_topoml.photonics.geometry import DistanceField, get_coefficient_signs
from aiida_topoml.symmetry import P2, UNDETERMINED

MIN_TRAINING_CRYSTALS = 8


def get_labels(crystals: Crystals) -> Labels:
    """Return the labels of the crystals, or raise `InputError` if they have none."""
    if crystals.labels is None:
        raise InputError("The crystals have no labels: label them with a band solver first.")
    return crystals.labels


def require_coefficients(crystals: Crystals) -> None:
    """Raise `InputError` for drawn crystals, which have no Fourier coefficients."""
    require(
        not isinstance(crystals.geometry, DistanceField),
        "Models take Fourier coefficients, which drawn crystals lack: label these with a band solver.",
    )


def select_determined(crystals: Crystals) -> Crystals:
    """Select the crystals whose class is determined."""
    require_coefficients(crystals)
    return crystals[get_labels(crystals).classes != UNDETERMINED]


def check_dataset(dataset: Crystals, settings: SplitSettings | None = None) -> None:
    """Raise `InputError` if a dataset cannot be split into valid training and test sets.

    :param dataset: Labelled crystals.
    :param settings: The settings of the split.
    """
    split(dataset, settings)


def split(dataset: Crystals, settings: SplitSettings | None = None) -> tuple[Crystals, Crystals]:
    """Split a dataset, keeping the duplicates and shifted copies of a crystal in the same subset.

    :param dataset: Labelled crystals. Those without a class are excluded.
    :param settings: The test fraction and the seed.
    :return: The training and the test crystals, without augmentation.
    """
    settings = settings or SplitSettings()
    dataset = select_determined(dataset)
    parents, parent_indices = np.unique(_compute_fingerprints(dataset), return_inverse=True)
    test_count = max(1, round(settings.test_fraction * len(parents)))
    is_test = np.random.default_rng(settings.seed).permutation(len(parents))[parent_indices] < test_count
    train, test = dataset[~is_test], dataset[is_test]
    check_split(train, test)
    return train, test


def check_split(train: Crystals, test: Crystals) -> None:
    """Raise `InputError` if either set is too small or invalid, or if the sets overlap.

    :param train: The labelled training crystals.
    :param test: The labelled test crystals, with the polarization, band and components of `train`.
    """
    train, test = select_determined(train), select_determined(test)
    parents = np.unique(_compute_fingerprints(train))
    require(
        len(parents) >= MIN_TRAINING_CRYSTALS and len(test) > 0,
        f"Too few crystals have a class ({len(parents)} for training, {len(test)} for testing): "
        f"give at least {MIN_TRAINING_CRYSTALS} and 1.",
    )
    labels, test_labels = get_labels(train), get_labels(test)
    require(
        np.isfinite(train.coefficients).all() and np.isfinite(labels.splittings).all(),
        "A coefficient or a splitting is not finite: remove that crystal from the dataset.",
    )
    require(
        np.ptp(labels.classes) > 0,
        f"Every training crystal is in class {labels.classes[0]}: training needs at least two classes.",
    )
    require(
        (labels.polarization, labels.band, train.components)
        == (test_labels.polarization, test_labels.band, test.components),
        "The training and test crystals differ in polarization, band or components: split one dataset.",
    )
    require(
        not np.isin(_compute_fingerprints(test), parents).any(),
        "A test crystal, or a shifted copy of it, is among the training crystals: divide them with split().",
    )


def select_random_subset(crystals: Crystals, count: int, seed: int) -> Crystals:
    """Select at most `count` of the crystals whose class is determined, in random order.

    :param crystals: The labelled crystals to select from.
    :param count: The maximum number of crystals.
    :param seed: The seed of the random permutation.
    """
    crystals = select_determined(crystals)
    return crystals[np.random.default_rng(seed).permutation(len(crystals))[:count]]


def _compute_fingerprints(crystals: Crystals) -> FloatArray:
    """Compute a random projection of the coefficients that is invariant under half-cell shifts."""
    direction = np.random.default_rng(0).normal(size=len(crystals.components))
    directions = [direction * get_coefficient_signs(crystals.components, shift) for shift in P2.origin_shifts]
    # The rounding of a matrix product can depend on the position of a row, so sum column by column.
    projections = [
        sum(map(np.multiply, crystals.coefficients.T, vector, strict=True)) for vector in directions
    ]
    return np.max(projections, axis=0)
