"""The common interface of a KAN and its formulas: scores, classes and a measured accuracy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.learning.domain import Domain
from aiida_topoml.learning.settings import Route
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import get_coefficient_signs
from aiida_topoml.symmetry import P2, UNDETERMINED


@dataclass(frozen=True)
class AmplitudeAccuracy:
    """The accuracy on the test crystals that were sampled with one amplitude."""

    amplitude: float
    test: float
    test_count: int


@dataclass(frozen=True)
class Accuracy:
    """The fractions of correctly classified crystals. A missing prediction counts as an error."""

    test: float  # on held-out parent crystals
    train: float
    test_count: int
    train_count: int
    by_amplitude: tuple[AmplitudeAccuracy, ...] = ()
    # The baselines on the same test crystals; None where they do not apply.
    sign_rule: float | None = None
    printed_formulas: float | None = None


UNMEASURED = Accuracy(test=0.0, train=0.0, test_count=0, train_count=0)


@dataclass(frozen=True)
class Model(ABC):
    """A learned map from Fourier coefficients to the class of one band."""

    route: Route
    domain: Domain
    accuracy: Accuracy

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns on which the model depends."""

    @abstractmethod
    def outputs(self, coefficients: ArrayLike) -> FloatArray:
        """Compute the splitting at each of `domain.points`, or the class scores if `route` is classes.

        :param coefficients: In the order of `domain.components`, shape (crystal_count, component_count).
        :return: Shape (crystal_count, output_count), in the order of `output_names`.
        """

    @property
    def output_names(self) -> tuple[str, ...]:
        """The names of the outputs: `s_B` for the splitting at B, and `f_3` for the score of class 3."""
        if self.route == "classes":
            return tuple(f"f_{index + 1}" for index in range(P2.get_class_count(self.domain.band)))
        return tuple(f"s_{P2.point_names[point]}".replace("Γ", "Gamma") for point in self.domain.points)

    @property
    def class_signs(self) -> NDArray[np.int8]:
        """The C2 eigenvalues of each class at `domain.points`, shape (class_count, point_count)."""
        return P2.get_eigenvalues(1 + np.arange(P2.get_class_count(self.domain.band)))[:, self.domain.points]

    @property
    def shift_sensitive_columns(self) -> list[list[int]]:
        """For each half-cell shift, the indices of the input columns that change sign under it."""
        is_used = np.isin(self.domain.columns, self.inputs)
        signs = [get_coefficient_signs(self.domain.components, shift) for shift in P2.origin_shifts[1:]]
        return [np.flatnonzero(is_used & (sign < 0)).tolist() for sign in signs]

    def scores(self, coefficients: ArrayLike) -> FloatArray:
        """Compute the score of each class. The predicted class has the highest score.

        If `route` is splittings, a score is the minimum over the k-points of splitting × class eigenvalue.

        :param coefficients: In the order of `domain.components`, shape (crystal_count, component_count).
        :return: Shape (crystal_count, class_count).
        """
        outputs = self.outputs(coefficients)
        if self.route == "classes":
            return outputs
        return (outputs.T[:, None] * self.class_signs.T[:, :, None]).min(axis=0).T

    def summary(self) -> dict[str, Any]:
        """Return the searchable attributes as JSON types."""
        return {
            "route": self.route,
            "domain": self.domain.summary(),
            "test_accuracy": self.accuracy.test,
            "test_count": self.accuracy.test_count,
            "train_count": self.accuracy.train_count,
            "sign_rule_accuracy": self.accuracy.sign_rule,
            "printed_formulas_accuracy": self.accuracy.printed_formulas,
        }


@dataclass(frozen=True)
class Prediction:
    """The classes that a model predicts. They are estimates, not the labels of a solver."""

    classes: NDArray[np.int8]  # (crystal_count,), counted from 1; 0 where the model gives no class
    in_domain: BoolArray  # (crystal_count,); False where the measured accuracy does not apply


def predict(model: Model, crystals: Crystals) -> Prediction:
    """Predict the class of each crystal.

    :param model: A KAN or its formulas.
    :param crystals: Crystals with Fourier coefficients, on the lattice of the model.
    """
    coefficients = model.domain.extract_coefficients(crystals)
    scores = model.scores(coefficients)
    is_determined = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) == 1
    # A half-cell shift changes the class (Eq. 2), so inputs that are invariant under it cannot determine one.
    for columns in model.shift_sensitive_columns:
        is_determined &= coefficients[:, columns].any(axis=1)
    classes = np.where(is_determined, 1 + scores.argmax(axis=1), UNDETERMINED).astype(np.int8)
    return Prediction(classes, model.domain.contains(crystals))
