"""Metrics of held-out predictions, with bootstrap intervals and the majority-class baseline."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.screening.materials import CLASSES

CALIBRATION_BIN_COUNT = 5  # The bins have equal width.
_RESAMPLE_COUNT = 1000
_ROUNDING_TOLERANCE = 1e-12  # A narrower bootstrap interval has zero width.


@dataclass(frozen=True)
class Estimate:
    """The value of a metric, its 95% interval, and its value for the majority-class baseline."""

    value: float
    low: float
    high: float
    majority: float


@dataclass(frozen=True, eq=False)
class Report:
    """The held-out predictions of a cross-validation, and their metrics."""

    classes: IntArray  # (material_count,), the labels as indices into `CLASSES`
    folds: IntArray  # (shuffle_count, material_count)
    scores: FloatArray  # (shuffle_count, material_count)
    predicted: IntArray  # (shuffle_count, material_count)
    estimates: dict[str, Estimate]  # means over the shuffles

    def summary(self) -> dict[str, Any]:
        """Return each metric's value, with the `intervals` and the `majority` baseline, as JSON types."""
        return {name: estimate.value for name, estimate in self.estimates.items()} | {
            "intervals": {name: [estimate.low, estimate.high] for name, estimate in self.estimates.items()},
            "majority": {name: estimate.majority for name, estimate in self.estimates.items()},
        }


def get_calibration_bins(scores: FloatArray) -> IntArray:
    """Return the index of the calibration bin of each score."""
    return np.minimum(scores * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)


def _compute_metrics(
    classes: IntArray, scores: FloatArray, predicted: IntArray, weights: FloatArray
) -> dict[str, FloatArray]:
    """Compute every metric for all rows of sample `weights` at once; scikit-learn takes one row per call.

    :param classes: The true class indices, shape (n,). Class 0 is trivial.
    :param scores: The predicted probabilities of being non-trivial, shape (n,).
    :param predicted: The predicted class indices, shape (n,).
    """

    def compute_mean(values: Any, mask: Any = True) -> FloatArray:
        return (weights * mask) @ values / (weights * mask).sum(axis=1)

    is_positive, order = classes > 0, np.argsort(-scores)
    thresholds = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    positives, negatives = (
        np.add.reduceat((weights * mask)[:, order], thresholds, axis=1)
        for mask in (is_positive, ~is_positive)
    )
    true_positives, selected = positives.cumsum(axis=1), (positives + negatives).cumsum(axis=1)
    positive_count = true_positives[:, -1]
    bins = get_calibration_bins(scores)[:, None] == np.arange(CALIBRATION_BIN_COUNT)
    recalls = {
        f"recall_{name}": compute_mean(predicted == index, classes == index)
        for index, name in enumerate(CLASSES)
        if index in classes
    }
    return {
        "roc_auc": (negatives * (true_positives - positives / 2)).sum(axis=1)
        / (positive_count * negatives.sum(axis=1)),
        "average_precision": (positives * true_positives / selected.clip(1)).sum(axis=1) / positive_count,
        "accuracy": compute_mean((predicted > 0) == is_positive),
        "recall_non_trivial": compute_mean(predicted > 0, is_positive),
        **recalls,
        "brier": compute_mean((scores - is_positive) ** 2),
        "calibration_error": abs((weights * (scores - is_positive)) @ bins).sum(axis=1) / weights.sum(axis=1),
    }


def _count_independent_samples(metric_name: str, classes: IntArray, groups: IntArray) -> int:
    """Count the distinct `groups` among the rows whose `classes` determine the metric `metric_name`.

    For ROC AUC and average precision, the result is the smaller of the trivial and non-trivial counts.
    """
    masks = {
        "roc_auc": [classes > 0, classes == 0],
        "average_precision": [classes > 0, classes == 0],
        "recall_non_trivial": [classes > 0],
        **{f"recall_{name}": [classes == index] for index, name in enumerate(CLASSES)},
    }.get(metric_name, [classes >= 0])
    return min(len(np.unique(groups[mask])) for mask in masks)


def _compute_binomial_interval(value: float, sample_count: int) -> tuple[float, float]:
    """Compute the 95% Clopper-Pearson interval of the proportion `value`, rounding its count outwards."""
    from scipy.stats import binomtest  # The import is slow, and loading a report does not need it.

    success_count = round(value * sample_count, 9)
    return (
        binomtest(math.floor(success_count), sample_count).proportion_ci().low,
        binomtest(math.ceil(success_count), sample_count).proportion_ci().high,
    )


def build_report(
    classes: IntArray, groups: IntArray, folds: IntArray, scores: FloatArray, predicted: IntArray
) -> Report:
    """Compute the metrics of held-out predictions, with intervals from a bootstrap over groups.

    A bootstrap interval of zero width, as for a set without errors, is replaced by a binomial interval.

    :param classes: The true class indices, shape (material_count,).
    :param groups: The group indices, shape (material_count,).
    :param folds: The fold indices, shape (shuffle_count, material_count), like `scores` and `predicted`.
    """
    group_count = groups.max() + 1
    resamples = np.random.default_rng(0).multinomial(
        group_count, np.full(group_count, 1 / group_count), _RESAMPLE_COUNT
    )
    weights = np.vstack([np.ones(group_count), resamples])[:, groups]
    with np.errstate(invalid="ignore"):  # A resample may lack a class.
        shuffles = [_compute_metrics(classes, *pair, weights) for pair in zip(scores, predicted, strict=True)]
    majority_scores = np.full(len(classes), np.mean(classes > 0))
    majority_classes = np.full(len(classes), np.bincount(classes).argmax())
    estimates = {}
    for name, (baseline,) in _compute_metrics(
        classes, majority_scores, majority_classes, weights[:1]
    ).items():
        values = np.mean([shuffle[name] for shuffle in shuffles], axis=0)
        low, high = np.nanpercentile(values[1:], [2.5, 97.5])
        if high - low < _ROUNDING_TOLERANCE:
            sample_count = _count_independent_samples(name, classes, groups)
            low, high = _compute_binomial_interval(float(values[0]), sample_count)
        estimates[name] = Estimate(float(values[0]), float(low), float(high), round(float(baseline), 12))
    return Report(classes, folds, scores, predicted, estimates)
