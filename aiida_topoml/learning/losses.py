"""The training losses, as least-squares residuals.

Outputs have shape (output_count, sample_count). Each loss is relative to the size of a crystal's
coefficients, so that weak and strong modulations have equal weight.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray

# Splittings below this fraction of the typical splitting use an absolute error, and others a relative error.
_BOUNDARY_WIDTH = 0.3


class Residuals(NamedTuple):
    """Residuals, each of which depends on the outputs for one sample."""

    samples: IntArray  # (residual_count,)
    values: FloatArray  # (residual_count,)
    derivatives: FloatArray  # (output_count, residual_count), with respect to the outputs


@dataclass(frozen=True)
class SplittingLoss:
    """The error of one signed splitting, with the largest weight near zero, where the sign can change."""

    prior_weight: ClassVar[float] = 1e-7  # Weight of the parameter penalty, in equivalent samples.
    splittings: FloatArray
    scales: FloatArray  # the typical splitting for the size of each sample's coefficients

    def __getitem__(self, rows: slice) -> SplittingLoss:
        return SplittingLoss(self.splittings[rows], self.scales[rows])

    def compute_residuals(self, outputs: FloatArray) -> Residuals:
        """Compute one weighted error for each sample."""
        weights = 1 / np.hypot(self.splittings, _BOUNDARY_WIDTH * self.scales)
        return Residuals(np.arange(len(weights)), weights * (outputs[0] - self.splittings), weights[None])

    def estimate_error_rate(self, outputs: FloatArray) -> float:
        """Estimate the fraction of wrong signs.

        The error times the density of splittings at zero resolves rates too small to count. It holds only for
        small errors: an output near zero scores about 0.1 whatever its signs. A lower confidence bound on the
        counted rate covers that regime.
        """
        width = _BOUNDARY_WIDTH * self.scales
        density = np.exp(-0.5 * (self.splittings / width) ** 2) / (np.sqrt(2 * np.pi) * width)
        wrong_count = np.count_nonzero(outputs[0] * self.splittings <= 0)
        lower_bound = (wrong_count - 3 * np.sqrt(wrong_count)) / len(width)
        return float(max(np.mean(np.abs(outputs[0] - self.splittings) * density), lower_bound))


@dataclass(frozen=True)
class ClassLoss:
    """The squared hinge loss: the score of the true class should exceed every other by a margin."""

    prior_weight: ClassVar[float] = 1.0
    classes: IntArray  # counted from 0
    scales: FloatArray
    margins: FloatArray

    def __getitem__(self, rows: slice) -> ClassLoss:
        return ClassLoss(self.classes[rows], self.scales[rows], self.margins[rows])

    def compute_residuals(self, outputs: FloatArray) -> Residuals:
        """Compute one residual for each violated margin."""
        true_indices = self.classes, np.arange(len(self.classes))
        violations = 1 + (outputs - outputs[true_indices]) / self.margins
        violations[true_indices] = 0
        wrong_classes, samples = np.divmod(np.flatnonzero(violations > 0), len(self.classes))
        identity = np.eye(len(outputs))
        derivatives = (identity[:, wrong_classes] - identity[:, self.classes[samples]]) / self.margins[
            samples
        ]
        return Residuals(samples, violations[wrong_classes, samples], derivatives)

    def estimate_error_rate(self, outputs: FloatArray) -> float:
        """Estimate the fraction of wrong classes, smoothed at the decision boundaries for low variance."""
        residuals = self.compute_residuals(outputs)
        errors = np.bincount(residuals.samples, np.clip(residuals.values - 0.5, 0, 1))
        return float(np.minimum(errors, 1).sum() / len(self.classes))


type Loss = SplittingLoss | ClassLoss
