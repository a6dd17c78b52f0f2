"""Training and cross-validation of a classifier of layers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.screening import cells, splits
from aiida_topoml.screening.learner import Examples, Learner, Weights, get_gap_targets
from aiida_topoml.screening.materials import CLASSES, Material, Materials, Skipped, build_labelled_set
from aiida_topoml.screening.metrics import Report, build_report
from aiida_topoml.screening.settings import TrainingSettings

logger = logging.getLogger(__name__)

DEFAULT_SETTINGS = TrainingSettings()


@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained model, its cross-validation report and a description of its training set."""

    settings: TrainingSettings
    shared: Weights  # trained without labels
    weights: Weights
    is_pretrained: bool
    ids: tuple[str, ...]
    formulas: tuple[str, ...]
    fingerprints: FloatArray  # (material_count, 14), from `compute_fingerprint`
    elements: dict[str, tuple[int, int]]  # the numbers of trivial and non-trivial materials with each element
    report: Report
    skipped: tuple[Skipped, ...] = ()  # labelled materials that the architecture does not support
    bond_length_range: tuple[float, float] | None = (
        None  # The range of `compute_bond_length_ratio` in the training set; None if not recorded.
    )

    def summary(self) -> dict[str, Any]:
        """Return the architecture, the training set's size and the metrics, as JSON types."""
        return {
            "architecture": self.settings.model,
            "pretrained": self.is_pretrained,
            "uses_gaps": self.settings.use_gaps,
            "count": len(self.ids),
            "elements": list(self.elements),
            "metrics": self.report.summary(),
            "recovered": {
                name: float(arrays["recovered"])
                for name, arrays in self.shared.items()
                if "recovered" in arrays
            },
        }


def create_learner(settings: TrainingSettings, shared: Weights | None = None) -> Learner:
    """Create the learner of `settings.model`, importing torch only for a network.

    :param shared: The `shared` weights of a trained classifier.
    """
    if settings.model == "voxel-cnn":
        from aiida_topoml.screening.voxel_model import VoxelLearner

        return VoxelLearner(settings, shared)
    if settings.model == "graph":
        from aiida_topoml.screening.graph_model import GraphLearner

        return GraphLearner(settings, shared)
    from aiida_topoml.screening.feature_model import FeatureLearner

    return FeatureLearner(settings, shared)


def check_training(
    materials: Materials,
    settings: TrainingSettings,
    pretraining: Materials | None = None,
    autoencoders: Classifier | None = None,
) -> None:
    """Raise `InputError` if these arguments of `train` are invalid, without training.

    :param materials: The labelled training materials.
    :param settings: The training settings.
    :param pretraining: The materials for pre-training, or None.
    :param autoencoders: A voxel-cnn classifier whose autoencoders are reused, or None.
    """
    splits.require_two_classes(materials.members)
    missing = [
        material.id for material in materials if settings.use_gaps and "gap" not in material.properties
    ]
    require(not missing, f"use_gaps needs a field `gap` for every structure: {missing[:3]} have none.")
    if pretraining is not None and settings.model != "voxel-cnn":
        formulas = {material.formula for material in materials}
        require(
            any(
                item.properties["gap"] and item.formula not in formulas
                for item in get_gap_targets(pretraining)[0]
            ),
            "Pre-training needs insulators (gap above 0) whose formulas are not among the labelled ones.",
        )
    if autoencoders is not None:
        require(
            settings.model == autoencoders.settings.model == "voxel-cnn",
            "Only the model voxel-cnn has autoencoders: both the source and the new model must be voxel-cnn.",
        )
        require(pretraining is None, "Reused autoencoders are not trained again: omit the pre-training.")


def encode_examples(
    learner: Learner, members: Sequence[Material]
) -> tuple[list[Material], Examples, list[Skipped]]:
    """Encode labelled materials for training.

    :return: The materials that `learner` supports, their encodings, and the unsupported materials.
    """
    supported, inputs, skipped = [], [], []
    for number, material in enumerate(members, 1):
        logger.info("encoding structure %d of %d", number, len(members))
        try:
            inputs.append(learner.encode_material(material, augment=True))
            supported.append(material)
        except InputError as error:
            skipped.append(Skipped(material.id, str(error)))
    try:
        splits.require_two_classes(supported)
    except InputError as error:
        raise InputError(f"{error} {skipped[0].id} is excluded: {skipped[0].reason}") from None
    classes = np.array([CLASSES.index(material.label) for material in supported])
    formulas = np.array([material.formula for material in supported])
    return supported, Examples(inputs, classes, splits.assign_groups(supported), formulas), skipped


def cross_validate(learner: Learner, examples: Examples, folds: ArrayLike | None = None) -> Report:
    """Repeat all of `learner.fit`, including calibration and early stopping, for each held-out fold.

    :param learner: The learner to fit. Its `settings` determine the default folds.
    :param examples: The labelled examples.
    :param folds: Fold indices, shape (shuffle_count, material_count). By default, stratified group folds.
    """
    settings = learner.settings
    if folds is None:
        folds = [
            splits.assign_stratified_folds(examples.groups, examples.classes > 0, settings.folds, seed)
            for seed in range(settings.seed, settings.seed + settings.shuffles)
        ]
    table = np.atleast_2d(folds).astype(np.int64)
    require(
        table.shape[1] == len(examples.inputs),
        f"folds has {table.shape[1]} columns: expected {len(examples.inputs)}, one per usable material.",
    )
    scores, predicted = np.zeros(table.shape), np.zeros(table.shape, np.int64)
    for shuffle, row in enumerate(table):
        for fold in np.unique(row):
            logger.info("cross-validation: fold %d of shuffle %d", fold + 1, shuffle + 1)
            train_set, test_set = examples[row != fold], examples[row == fold]
            require(len(set(train_set.classes > 0)) == 2, f"Fold {fold} leaves only one class for training.")
            weights = learner.fit(train_set, test_set.formulas.tolist())
            scores[shuffle, row == fold], predicted[shuffle, row == fold], _ = learner.predict(
                weights, test_set.inputs
            )
    return build_report(examples.classes, examples.groups, table, scores, predicted)


def train(
    materials: Materials,
    settings: TrainingSettings = DEFAULT_SETTINGS,
    *,
    pretraining: Materials | None = None,
    autoencoders: Classifier | None = None,
    folds: ArrayLike | None = None,
) -> Classifier:
    """Cross-validate a model, then train it on all materials.

    :param materials: The labelled materials.
    :param settings: The architecture and its hyperparameters.
    :param pretraining: Structures with gaps, which need no labels.
    :param autoencoders: A trained voxel CNN whose autoencoders are reused.
    :param folds: Fold indices, shape (shuffle_count, material_count). By default, by formula and parent.
    """
    materials = build_labelled_set([materials])
    check_training(materials, settings, pretraining, autoencoders)
    learner = create_learner(settings, autoencoders.shared if autoencoders else None)
    learner.pretrain(materials.members, pretraining)
    members, examples, skipped = encode_examples(learner, materials.members)
    report = cross_validate(learner, examples, folds)
    logger.info("training on all materials")
    element_counts: dict[str, list[int]] = {}
    for material in members:
        for symbol in set(material.layer.symbols):
            element_counts.setdefault(symbol, [0, 0])[material.label != "trivial"] += 1
    bond_length_ratios = [cells.compute_bond_length_ratio(material.layer) for material in members]
    return Classifier(
        settings=settings,
        shared=learner.shared,
        weights=learner.fit(examples),
        is_pretrained=autoencoders.is_pretrained if autoencoders else pretraining is not None,
        ids=tuple(material.id for material in members),
        formulas=tuple(material.formula for material in members),
        fingerprints=np.array([cells.compute_fingerprint(material.layer) for material in members]),
        elements={symbol: (counts[0], counts[1]) for symbol, counts in sorted(element_counts.items())},
        report=report,
        skipped=tuple(skipped),
        bond_length_range=(min(bond_length_ratios), max(bond_length_ratios)),
    )
