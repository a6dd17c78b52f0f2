"""Converting labelled crystals to least-squares problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from aiida_topoml.learning.datasets import get_labels
from aiida_topoml.learning.domain import Domain
from aiida_topoml.learning.fitting import Problem
from aiida_topoml.learning.losses import ClassLoss, Loss, SplittingLoss
from aiida_topoml.learning.products import Product, evaluate_products
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.classification.origin_shifts import augment_with_origin_shifts
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.symmetry import P2


@dataclass(frozen=True)
class TrainingData:
    """Samples and their loss. Shifted copies follow their parent, so every prefix is an augmented dataset."""

    columns: tuple[str, ...]
    coefficients: FloatArray  # (sample_count, column_count), normalised
    loss: Loss

    @classmethod
    def from_crystals(cls, crystals: Crystals, domain: Domain, point: int | None, augment: bool) -> Self:
        """Create the samples of labelled crystals.

        :param crystals: The labelled crystals.
        :param domain: The domain that names and normalises the coefficients.
        :param point: The index of the k-point whose splitting is the target, or None for the classes.
        :param augment: Whether to add the half-cell-shifted copies.
        """
        if augment:
            shift_indices = np.arange(len(P2.origin_shifts))
            if point is not None:
                # The products of a k-point depend only on whether a shift flips its sign: two shifts suffice.
                signs = [-P2.get_shift_phases(shift)[point] for shift in P2.origin_shifts]
                shift_indices = np.unique(signs, return_index=True)[1]
            rows = np.add.outer(np.arange(len(crystals)), len(crystals) * shift_indices).ravel()
            crystals = augment_with_origin_shifts(crystals)[rows]
        coefficients, labels = domain.normalise_coefficients(crystals.coefficients), get_labels(crystals)
        norms = np.sqrt(np.mean(coefficients**2, axis=1))
        if point is None:
            # The error of a short formula is of second order, so weak modulations use smaller margins.
            margins = norms * np.sqrt(norms / norms.max())
            return cls(
                domain.columns, coefficients, ClassLoss(labels.classes.astype(np.int64) - 1, norms, margins)
            )
        splittings = labels.splittings[:, point]
        scales = norms * np.sqrt(np.mean((splittings / norms) ** 2))
        return cls(domain.columns, coefficients, SplittingLoss(splittings, scales))

    def build_problem(self, products: Sequence[Product], sample_count: int | None = None) -> Problem:
        """Build the problem whose features are `products`, for the first `sample_count` or all samples."""
        values = evaluate_products(products, self.columns, self.coefficients[:sample_count])
        return Problem(values[:, None], self.loss[:sample_count])
