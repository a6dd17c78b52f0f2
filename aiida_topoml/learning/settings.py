"""Settings of the three learning steps: splitting the dataset, training the KAN and extracting formulas."""

from typing import Literal

from pydantic import Field

from aiida_topoml.settings import settings_class

Route = Literal["splittings", "classes"]


@settings_class("split")
class SplitSettings:
    """The division of a dataset into training and test crystals."""

    test_fraction: float = Field(
        0.2, gt=0, lt=1, description="The fraction of the parent crystals that is held out for testing."
    )
    seed: int = Field(0, ge=0, description="The random seed that selects the test crystals.")


@settings_class("kan")
class KanSettings:
    """The training and pruning of a KAN."""

    route: Route = Field(
        "splittings", description="Learn the signed splittings, or the classes alone as in the paper."
    )
    seed: int = Field(0, ge=0, description="The random seed of the initial weights and the crystal order.")
    augment: bool = Field(
        True, strict=True, description="Also train on the three half-cell-shifted copies of each crystal."
    )
    width: int | None = Field(
        None,
        ge=1,
        description="The number of hidden nodes before pruning. By default, 3 per k-point for splittings, "
        "where 1 disables the search with square roots, and one per class for classes.",
    )
    degree: int | None = Field(
        None,
        ge=1,
        description="The maximum number of coefficients in an input product. By default, 3 for splittings "
        "(4 with square roots) and 1 for classes. It is lowered if a k-point would have over 400 products.",
    )
    sparsity: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The weight of the penalty on edges; a larger value leaves fewer edges. By default, "
        "1e-8 for splittings and 1e-3 for classes.",
    )
    steps: int = Field(40, ge=10, description="The number of Levenberg-Marquardt steps under the penalty.")
    max_crystals: int = Field(32_000, ge=8, description="The maximum number of training crystals to use.")


@settings_class("formulas")
class FormulaSettings:
    """The length and the required accuracy of the formulas."""

    terms: int | None = Field(
        None,
        ge=1,
        description="The maximum number of terms in one formula, including those of its intermediates. "
        "By default, the length is determined by least_gain and max_accuracy_loss.",
    )
    least_gain: float = Field(
        5e-6,
        gt=0,
        lt=1,
        description="A term is kept if it corrects this fraction of the crystals, plus 1.5% of the remaining "
        "errors.",
    )
    max_crystals: int = Field(32_000, ge=8, description="The maximum number of training crystals to use.")
    max_accuracy_loss: float = Field(
        0.05,
        ge=0,
        le=1,
        description="The extraction fails if the test accuracy of the formulas is significantly more than "
        "this fraction below that of the KAN.",
    )
