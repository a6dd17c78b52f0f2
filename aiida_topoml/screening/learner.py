"""The interface of the model architectures, with their common calibration and pre-training targets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.screening.materials import Material, Materials
from aiida_topoml.screening.settings import TrainingSettings

type Arrays = dict[str, NDArray[Any]]
type Weights = dict[str, Arrays]  # by component of a model


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded materials, with their classes as indices into `CLASSES`."""

    inputs: list[Any]
    classes: IntArray
    groups: IntArray  # Materials of one group stay in one fold.
    formulas: NDArray[np.str_]

    def __getitem__(self, mask: BoolArray) -> Examples:
        inputs = [self.inputs[row] for row in np.flatnonzero(mask)]
        return Examples(inputs, self.classes[mask], self.groups[mask], self.formulas[mask])


class Learner(ABC):
    """A model architecture. `shared` holds the weights trained without labels, once for all folds."""

    def __init__(self, settings: TrainingSettings, shared: Weights | None = None) -> None:
        self.settings, self.shared = settings, dict(shared or {})

    @abstractmethod
    def pretrain(self, members: Sequence[Material], pretraining: Materials | None) -> None:
        """Run the training that needs no labels.

        :param members: The labelled materials, whose labels are not read.
        :param pretraining: Further structures with gaps.
        """

    @abstractmethod
    def encode_material(self, material: Material, *, augment: bool = False) -> Any:
        """Convert a material to the input of the model.

        :param augment: Whether to include the augmented copies that training uses.
        :raises InputError: If the model does not support the material.
        """

    @abstractmethod
    def fit(self, examples: Examples, excluded_formulas: Sequence[str] = ()) -> Weights:
        """Train the model and its `calibration`.

        :param excluded_formulas: The formulas of the test fold, which pre-training must not use.
        """

    @abstractmethod
    def compute_outputs(self, weights: Weights, inputs: Sequence[Any]) -> tuple[FloatArray, FloatArray]:
        """Return the uncalibrated log-odds of being non-trivial (n,), and the class probabilities (n, 3).

        :param weights: The trained weights, from `fit`.
        :param inputs: The model input of each of the n materials.
        """

    def predict(self, weights: Weights, inputs: Sequence[Any]) -> tuple[FloatArray, IntArray, FloatArray]:
        """Return the calibrated scores (n,), the class indices (n,) and the class probabilities (n, 3).

        :param weights: The trained weights, from `fit`, including the `calibration`.
        :param inputs: The model input of each of the n materials.
        """
        logits, probabilities = self.compute_outputs(weights, inputs)
        scores = apply_calibration(weights["calibration"], logits)
        return scores, np.where(scores > 0.5, 1 + probabilities[:, 1:].argmax(axis=1), 0), probabilities


def fit_calibration(logits: FloatArray, is_positive: BoolArray) -> Arrays:
    """Fit Platt scaling to held-out log-odds, with a positive slope and a prior at the identity.

    :param logits: The uncalibrated log-odds of being non-trivial, shape (n,).
    :param is_positive: Whether each material is non-trivial, shape (n,).
    :return: The slope and the intercept, under the key `line`.
    """
    from scipy.optimize import minimize

    def compute_loss(parameters: FloatArray) -> float:
        values = np.exp(parameters[0]) * logits + parameters[1]
        return float((np.logaddexp(0, values) - is_positive * values).sum() + parameters @ parameters / 2)

    log_slope, intercept = minimize(compute_loss, np.zeros(2)).x
    return {"line": np.array([np.exp(log_slope), intercept])}


def apply_calibration(calibration: Arrays, logits: FloatArray) -> FloatArray:
    """Convert log-odds to probabilities with a result of `fit_calibration`."""
    return 0.5 + np.tanh(np.polyval(calibration["line"], logits) / 2) / 2


def get_gap_targets(pretraining: Materials) -> tuple[list[Material], FloatArray]:
    """Select the non-magnetic materials that have a gap, since the gap of a magnet has other causes.

    :return: The materials, and their gaps in eV with and without spin-orbit coupling, shape (n, 2). Unless
        most materials have `gap_nosoc`, both columns hold `gap`.
    """
    usable = [
        item for item in pretraining if "gap" in item.properties and not item.properties.get("magnetic")
    ]
    require(usable, "No structure for pre-training is non-magnetic and has a gap: add a field `gap`, in eV.")
    complete = [item for item in usable if "gap_nosoc" in item.properties]
    usable, second_key = (complete, "gap_nosoc") if 2 * len(complete) > len(usable) else (usable, "gap")
    return usable, np.array([[item.properties["gap"], item.properties[second_key]] for item in usable])


def compute_relative_gap_change(gaps: FloatArray) -> FloatArray:
    """Compute the relative gap change: −1 if spin-orbit coupling closes the gap, and 1 if it creates it.

    :param gaps: The gaps in eV with and without spin-orbit coupling, shape (n, 2).
    """
    return (gaps[:, 0] - gaps[:, 1]) / (gaps.sum(axis=1) + 0.05)
