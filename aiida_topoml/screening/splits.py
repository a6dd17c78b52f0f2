"""Cross-validation folds that keep all copies of a material together."""

import warnings
from collections.abc import Sequence

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, IntArray
from aiida_topoml.screening.materials import Material


def assign_groups(members: Sequence[Material]) -> IntArray:
    """Return a group index for each material. Materials with the same formula or parent share a group."""
    groups = np.unique([material.formula for material in members], return_inverse=True)[1]
    parents = np.array([material.parent or material.id for material in members])
    for parent in sorted({material.parent for material in members} - {""}):
        merged = groups[parents == parent]
        groups[np.isin(groups, merged)] = merged.min()
    return np.unique(groups, return_inverse=True)[1]


def require_two_classes(members: Sequence[Material]) -> None:
    """Raise `InputError` unless at least two groups are trivial and two are non-trivial."""
    groups = assign_groups(members)
    is_trivial = np.array([material.label == "trivial" for material in members], bool)
    for name, mask in (("trivial", is_trivial), ("odd or even", ~is_trivial)):
        require(mask.any(), f"Training needs two classes, got one class: add materials that are {name}.")
        require(
            len(set(groups[mask])) > 1,
            f"Only one material is {name}, counting those with a common formula or parent as one: "
            "cross-validation needs at least two.",
        )


def assign_stratified_folds(groups: IntArray, is_positive: BoolArray, fold_count: int, seed: int) -> IntArray:
    """Return the fold index of each row, with each group in one fold.

    :param groups: The group index of each row.
    :param is_positive: Whether each row is non-trivial.
    :param fold_count: The number of folds. It is reduced if there are too few groups or rows.
    :param seed: The seed that shuffles the groups.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    fold_count = min(fold_count, len(set(groups)), int(np.bincount(is_positive).max()))
    folds = np.zeros(len(groups), np.int64)
    with warnings.catch_warnings():
        # The metrics pool the predictions of all folds, so a test fold may lack a class.
        warnings.filterwarnings("ignore", "The least populated class", UserWarning)
        if fold_count > 1:
            splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
            for fold, (_, test_rows) in enumerate(splitter.split(groups, is_positive, groups)):
                folds[test_rows] = fold
    return folds


def get_validation_masks(groups: IntArray, is_positive: BoolArray, seed: int) -> list[BoolArray]:
    """Return the validation masks of up to five stratified group folds of a training set.

    A fold is omitted if the rows outside it contain only one class.

    :param groups: The group index of each row.
    :param is_positive: Whether each row is non-trivial.
    :param seed: The seed that shuffles the groups.
    """
    folds = assign_stratified_folds(groups, is_positive, 5, seed)
    return [folds == fold for fold in np.unique(folds) if len(set(is_positive[folds != fold])) == 2]
