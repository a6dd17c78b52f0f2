"""Measuring the accuracy of a model and of the baselines against the solver's labels."""

from dataclasses import replace

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.learning.baselines import predict_with_printed_formulas, predict_with_sign_rule
from aiida_topoml.learning.datasets import get_labels, select_determined
from aiida_topoml.learning.model import Accuracy, AmplitudeAccuracy, Model, predict
from aiida_topoml.numerics.arrays import BoolArray
from aiida_topoml.photonics.crystals import Crystals


def get_correct_mask(model: Model, crystals: Crystals) -> BoolArray:
    """Return whether the prediction equals the label, for each crystal whose class is determined.

    :param model: The model that predicts the classes.
    :param crystals: Crystals labelled for the polarization and band of `model`.
    """
    crystals, domain = select_determined(crystals), model.domain
    labels = get_labels(crystals)
    require(
        len(crystals) > 0 and (labels.polarization, labels.band) == (domain.polarization, domain.band),
        f"No crystal has a class for {domain.polarization.upper()} band {domain.band}: label some first.",
    )
    return predict(model, crystals).classes == labels.classes


def score(model: Model, crystals: Crystals) -> float:
    """Compute the accuracy of a model.

    :param model: A KAN or its formulas.
    :param crystals: Labelled crystals. Those without a class are ignored.
    :return: The fraction of the crystals whose predicted class equals their label.
    """
    return float(get_correct_mask(model, crystals).mean())


def measure_accuracy[M: Model](model: M, train: Crystals, test: Crystals) -> M:
    """Return a copy of `model` whose `accuracy` is measured on `train` and `test`."""
    test = select_determined(test)
    is_correct, is_train_correct = get_correct_mask(model, test), get_correct_mask(model, train)
    by_amplitude = []
    for amplitude in () if test.amplitudes is None else np.unique(test.amplitudes):
        subset = is_correct[test.amplitudes == amplitude]
        by_amplitude.append(AmplitudeAccuracy(float(amplitude), float(subset.mean()), len(subset)))
    sign_rule, printed_formulas = (
        None if classes is None else float(np.mean(classes == get_labels(test).classes))
        for classes in (
            predict_with_sign_rule(model.domain, test),
            predict_with_printed_formulas(model.domain, test),
        )
    )
    accuracy = Accuracy(
        test=float(is_correct.mean()),
        train=float(is_train_correct.mean()),
        test_count=len(is_correct),
        train_count=len(is_train_correct),
        by_amplitude=tuple(by_amplitude),
        sign_rule=sign_rule,
        printed_formulas=printed_formulas,
    )
    return replace(model, accuracy=accuracy)
