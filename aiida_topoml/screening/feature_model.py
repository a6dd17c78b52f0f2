"""The models `features` and `auto`; `auto` adds features of an approximate band structure.

Both average extremely randomised trees, which interpolate well near the training materials, and a logistic
regression on a few features, which extrapolates to new structure types. Pre-training adds a third ensemble
member: a regression on the predicted exp(−gap / scale), for the gap without spin-orbit coupling.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.screening import cells, forests, splits
from aiida_topoml.screening.band_features import compute_band_features
from aiida_topoml.screening.features import compute_structural_features
from aiida_topoml.screening.learner import (
    Arrays,
    Examples,
    Learner,
    Weights,
    apply_calibration,
    compute_relative_gap_change,
    fit_calibration,
    get_gap_targets,
)
from aiida_topoml.screening.materials import GAP_FIELDS, Material, Materials

logger = logging.getLogger(__name__)

_GAP_FORESTS = ("insulators", "narrow_insulators")
_MAX_NARROW_GAP = 1.5  # eV
_GAP_SCALES = np.array([0.15, 0.5])  # eV; the gap forests predict exp(−gap / scale)
_PARTITION_COUNT = 4  # Number of partitions of the labelled formulas; each gap tree excludes one partition.


class Features(NamedTuple):
    """The encoding of one material."""

    structural: FloatArray  # for all trees
    electronic: FloatArray  # for the classification trees
    linear: FloatArray  # for the logistic regression


def _stack_features(
    inputs: Sequence[Features], predicted_gaps: list[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Return the feature matrices of the trees and of the regression, both with the predicted gaps."""
    structural, electronic, linear = map(np.array, zip(*inputs, strict=True))
    if predicted_gaps:
        linear = np.c_[linear, np.log(np.mean(predicted_gaps, axis=0)[:, 0] + 0.02)]
    return np.hstack([structural, electronic, *predicted_gaps]), linear


def _fit_regression(features: FloatArray, is_positive: BoolArray, l2_penalty: float) -> Arrays:
    from sklearn.linear_model import LogisticRegression

    centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 0.02)
    regression = LogisticRegression(alpha=l2_penalty, class_weight="balanced", max_iter=1000)
    regression.fit((features - centre) / scale, is_positive)
    return {"centre": centre, "scale": scale, "slopes": regression.coef_[0], "offset": regression.intercept_}


def _evaluate_regression(weights: Arrays, features: FloatArray) -> FloatArray:
    return expit(((features - weights["centre"]) / weights["scale"]) @ weights["slopes"] + weights["offset"])


def _compute_logits(weights: Weights, tree_features: FloatArray, linear_features: FloatArray) -> FloatArray:
    probabilities = [
        forests.predict(weights["trees"], tree_features)[:, 1],
        _evaluate_regression(weights["trend"], linear_features),
    ]
    if "narrowness" in weights:
        probabilities.append(_evaluate_regression(weights["narrowness"], linear_features[:, -1:]))
    # The ensemble members have balanced class weights, so the prior is added back.
    return logit(np.mean(probabilities, axis=0).clip(1e-6, 1 - 1e-6)) + weights["trend"]["prior"]


class FeatureLearner(Learner):
    """An ensemble of trees and logistic regressions on `Features`."""

    _pretraining: tuple[FloatArray, FloatArray, Any] | None = None  # features, gaps and formulas

    def pretrain(self, members: Sequence[Material], pretraining: Materials | None) -> None:
        if self.settings.use_gaps:
            is_available = [all(name in material.properties for material in members) for name in GAP_FIELDS]
            self.shared["own_gaps"] = {"used": np.array(is_available)}
        if pretraining is not None:
            logger.info("computing the features of the pre-training structures")
            materials, gaps = get_gap_targets(pretraining)
            features = {}
            for row in np.flatnonzero(gaps[:, 0] > 0).tolist():
                try:
                    features[row] = compute_structural_features(
                        cells.find_primitive_cell(materials[row].layer)
                    )[0]
                except InputError as error:
                    logger.warning("%s is excluded from the pre-training: %s", materials[row].id, error)
            formulas = np.array([materials[row].formula for row in features])
            self._pretraining = np.array(list(features.values()), np.float32), gaps[list(features)], formulas

    def encode_material(self, material: Material, *, augment: bool = False) -> Features:
        layer = cells.find_primitive_cell(material.layer)
        (structural, linear), electronic = compute_structural_features(layer), np.zeros(0)
        if self.settings.model == "auto":
            bands = compute_band_features(layer)
            electronic = np.array(bands)
            log_gap = np.log(bands.direct_gap + 0.1)
            linear = np.r_[linear, log_gap, bands.relative_gap_change, bands.max_subspace_distance, bands.z2]
        if self.settings.use_gaps:
            names = np.compress(self.shared["own_gaps"]["used"], GAP_FIELDS).tolist()
            for name in names:
                require(
                    name in material.properties, f"The model was trained with gaps: add the field `{name}`."
                )
            gaps = np.array([material.properties[name] for name in names])
            gap_features = np.r_[np.log(gaps + 0.03), compute_relative_gap_change(gaps[None, [0, -1]])]
            electronic, linear = np.r_[electronic, gap_features], np.r_[linear, gap_features]
        return Features(structural, electronic, linear)

    def _fit_gap_forests(
        self, examples: Examples, excluded_formulas: Sequence[str]
    ) -> tuple[Weights, list[FloatArray]]:
        """Fit forests that predict exp(−gap / scale), and also return their out-of-bag predictions.

        The classifier thus trains on predictions with the same error as those for a new material.

        :param examples: The labelled examples for which the out-of-bag predictions are computed.
        :param excluded_formulas: The formulas to omit from the pre-training data.
        """
        from sklearn.tree import ExtraTreeRegressor

        if self._pretraining is None:
            return {}, []
        features, gaps, formulas = self._pretraining
        unique_formulas, indices = np.unique(np.r_[examples.formulas, formulas], return_inverse=True)
        example_indices, pretraining_indices = np.split(indices, [len(examples.formulas)])
        is_labelled, is_allowed = (
            np.isin(pretraining_indices, example_indices),
            ~np.isin(formulas, excluded_formulas),
        )
        is_narrow = gaps[:, 0] <= max(_MAX_NARROW_GAP, gaps[is_allowed & ~is_labelled, 0].min())
        targets = np.c_[np.exp(-gaps[:, 1:] / _GAP_SCALES), compute_relative_gap_change(gaps).clip(0)]
        structural = np.array([item.structural for item in examples.inputs])
        rng, weights, predictions = np.random.default_rng(self.settings.seed), {}, []
        for name, mask in zip(_GAP_FORESTS, (is_allowed, is_allowed & is_narrow), strict=True):
            trees, is_out_of_bag = [], []
            for _ in range(max(self.settings.trees // (2 * _PARTITION_COUNT), 1)):
                partitions = rng.integers(_PARTITION_COUNT, size=len(unique_formulas))
                for partition in range(_PARTITION_COUNT):
                    rows = mask & ~(is_labelled & (partitions[pretraining_indices] == partition))
                    tree = ExtraTreeRegressor(max_features=0.4, random_state=rng.integers(2**31))
                    trees.append(tree.fit(features[rows], targets[rows]))
                    is_out_of_bag.append(partitions[example_indices] == partition)
            weights[name] = forests.to_arrays(trees)
            values = forests.evaluate_trees(weights[name], structural)
            predictions.append(values.mean(axis=1, where=np.transpose(is_out_of_bag)[..., None]))
        return weights, predictions

    def _fit_ensemble(
        self, tree_features: FloatArray, linear_features: FloatArray, is_positive: BoolArray
    ) -> Weights:
        from sklearn.ensemble import ExtraTreesClassifier

        forest = ExtraTreesClassifier(
            self.settings.trees, max_features=0.3, class_weight="balanced", random_state=self.settings.seed
        ).fit(tree_features, is_positive)
        weights = {
            "trees": forests.to_arrays(forest.estimators_),
            "trend": _fit_regression(linear_features, is_positive, 1 / 0.3)
            | {"prior": logit([is_positive.mean()])},
        }
        if self._pretraining is not None and not self.settings.use_gaps:
            weights["narrowness"] = _fit_regression(linear_features[:, -1:], is_positive, 1)
        return weights

    def fit(self, examples: Examples, excluded_formulas: Sequence[str] = ()) -> Weights:
        from sklearn.ensemble import ExtraTreesRegressor

        weights, predicted_gaps = self._fit_gap_forests(examples, excluded_formulas)
        tree_features, linear_features = _stack_features(examples.inputs, predicted_gaps)
        is_positive, logits = examples.classes > 0, np.full(len(examples.classes), np.nan)
        for mask in splits.get_validation_masks(examples.groups, is_positive, self.settings.seed):
            inner_weights = self._fit_ensemble(
                tree_features[~mask], linear_features[~mask], is_positive[~mask]
            )
            logits[mask] = _compute_logits(inner_weights, tree_features[mask], linear_features[mask])
        is_validated = np.isfinite(logits)
        weights["calibration"] = fit_calibration(logits[is_validated], is_positive[is_validated])
        parity_forest = ExtraTreesRegressor(
            self.settings.trees // 2, max_features=0.3, random_state=self.settings.seed
        ).fit(tree_features[is_positive], examples.classes[is_positive] == 2)
        weights["even_share"] = forests.to_arrays(parity_forest.estimators_)
        return weights | self._fit_ensemble(tree_features, linear_features, is_positive)

    def compute_outputs(self, weights: Weights, inputs: Sequence[Features]) -> tuple[FloatArray, FloatArray]:
        structural = np.array([item.structural for item in inputs])
        predicted_gaps = [
            forests.predict(weights[name], structural) for name in _GAP_FORESTS if name in weights
        ]
        tree_features, linear_features = _stack_features(inputs, predicted_gaps)
        logits = _compute_logits(weights, tree_features, linear_features)
        score = apply_calibration(weights["calibration"], logits)[:, None]
        even_fraction = forests.predict(weights["even_share"], tree_features)
        return logits, np.hstack([1 - score, score * (1 - even_fraction), score * even_fraction])
