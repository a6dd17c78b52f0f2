"""Settings for reading labels, training, ranking and validation. The defaults are the `balanced` protocol."""

from typing import Any, Literal

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.settings import settings_class

NETWORK_MODELS = ("graph", "voxel-cnn")


@settings_class("labelled")
class LabelledSettings:
    """The origin of the labels, and which labels to exclude."""

    origin: str | None = Field(
        None, description="The method that produced the labels of structures without a field `origin`."
    )
    leave_out_trivial: tuple[str, ...] = Field(
        (), description="Exclude the trivial labels that have one of these origins, such as wilson-loop."
    )


@settings_class("training")
class TrainingSettings:
    """The model architecture, its training and its cross-validation."""

    model: Literal["auto", "features", "graph", "voxel-cnn"] = Field(
        "auto",
        description="The architecture: features uses structural descriptors, auto adds an approximate band "
        "structure, graph is a crystal graph network, and voxel-cnn is the network of the paper.",
    )
    use_gaps: bool = Field(False, description="Also use the fields `gap` and `gap_nosoc` as features.")
    folds: int = Field(5, ge=2, description="The number of cross-validation folds.")
    shuffles: int = Field(1, ge=1, description="The number of cross-validation repeats with new folds.")
    seed: int = Field(0, ge=0, lt=2**31, description="The random seed of the folds and of the model.")
    trees: int = Field(200, ge=4, description="The number of trees in each forest of auto and features.")
    epochs: int = Field(200, ge=1, description="The maximum number of training epochs of a network.")
    warm_up: int = Field(0, ge=0, description="The number of epochs before early stopping begins.")
    patience: int = Field(
        15,
        ge=1,
        description="Stop training a network after this many epochs without a lower validation loss.",
    )
    permutations: Literal[1, 2, 6] = Field(
        6, description="The number of lattice-vector permutations that augment the data of voxel-cnn."
    )
    pretraining_epochs: int = Field(25, ge=1, description="The number of pre-training epochs of graph.")
    recovery: float = Field(
        0.99,
        ge=0,
        le=1,
        description="Stop training an autoencoder once it reconstructs this fraction of the atoms or "
        "lattices to within one voxel.",
    )
    autoencoder_steps: int = Field(
        1500, ge=1, description="The number of optimiser steps in one training round of the atom autoencoder."
    )
    autoencoder_rounds: int = Field(
        4, ge=1, description="The maximum number of training rounds of each autoencoder."
    )

    def __post_init__(self) -> None:
        require(self.warm_up < self.epochs, f"warm_up ({self.warm_up}) must be below epochs ({self.epochs}).")
        require(
            not (self.use_gaps and self.model in NETWORK_MODELS),
            f"The model {self.model} takes structures only: use_gaps requires the model auto or features.",
        )


@settings_class("ranking")
class RankingSettings:
    """Filters on the pool. All are off by default."""

    min_gap: float | None = Field(
        None, ge=0, description="Keep the materials whose field `gap` is above this value, in eV."
    )
    stable: bool = Field(False, description="Keep the materials whose field `stable` is true.")
    non_magnetic: bool = Field(False, description="Exclude the materials whose field `magnetic` is true.")
    max_atoms: int | None = Field(
        None, ge=1, description="Keep the materials with at most this many atoms in the primitive cell."
    )
    new_only: bool = Field(False, description="Exclude the materials that are in the training set.")


PAPER_FILTERS = RankingSettings(min_gap=0.1, stable=True, non_magnetic=True, max_atoms=9, new_only=True)


@settings_class("validation")
class ValidationSettings:
    """The DFT labelling of the best candidates."""

    count: int = Field(0, ge=0, description="The number of top-ranked new candidates to label by DFT.")
    protocol: Literal["fast", "balanced", "stringent"] = Field(
        "balanced", description="The protocol of `topoml.material`."
    )
    overrides: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="The overrides of `topoml.material`, by section."
    )
    pseudo_family: str | None = Field(
        None,
        description="The label of the pseudopotential family; by default, the one that `setup` selected.",
    )
