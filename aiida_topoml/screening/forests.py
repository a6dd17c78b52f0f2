"""Decision trees as plain arrays, so that a stored model needs neither pickle nor scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.screening.learner import Arrays

_CHUNK_SIZE = 2000  # rows


def to_arrays(estimators: Sequence[Any]) -> Arrays:
    """Concatenate the nodes of fitted scikit-learn trees. A leaf has the feature index −2."""
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(trees, roots, strict=True)
    ]
    return {
        "roots": roots,
        "children": np.concatenate(children, dtype=np.int32),
        "feature": np.concatenate([tree.feature for tree in trees], dtype=np.int16),
        "threshold": np.concatenate([tree.threshold for tree in trees], dtype=np.float32),
        "value": np.concatenate(
            [tree.value.reshape(tree.node_count, -1) for tree in trees], dtype=np.float32
        ),
    }


def evaluate_trees(forest: Arrays, features: FloatArray) -> FloatArray:
    """Evaluate each tree of a forest.

    :param forest: A result of `to_arrays`.
    :param features: Shape (row_count, feature_count).
    :return: The leaf values, shape (row_count, tree_count, output_count).
    """
    values, tree_count = features.astype(np.float32), len(forest["roots"])
    nodes = np.tile(forest["roots"], len(values))
    active = np.arange(len(nodes))
    while len(active := active[forest["feature"][nodes[active]] >= 0]):
        current = nodes[active]
        is_right = values[active // tree_count, forest["feature"][current]] > forest["threshold"][current]
        nodes[active] = forest["children"][current, is_right.astype(int)]
    return forest["value"][nodes].reshape(len(values), tree_count, -1).astype(float)


def predict(forest: Arrays, features: FloatArray) -> FloatArray:
    """Return the mean of `evaluate_trees` over the trees, shape (row_count, output_count).

    :param forest: The arrays of the trees, from `to_arrays`.
    :param features: The feature matrix, shape (row_count, feature_count).
    """
    chunks = np.split(features, range(_CHUNK_SIZE, len(features), _CHUNK_SIZE))
    return np.concatenate([evaluate_trees(forest, chunk).mean(axis=1) for chunk in chunks])
