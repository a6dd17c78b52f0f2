"""The settings of inverse design."""

from typing import Any, Literal

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.photonics.crystals import Solver
from aiida_topoml.photonics.geometry import MAX_CONTRAST, Lattice, Polarization, check_lattice
from aiida_topoml.settings import settings_class
from aiida_topoml.symmetry import P2

MAX_OPTIMIZED_COUNT = 1000
MAX_DIRAC_OVERLAP = 0.005  # Maximum overlap of the two bands of a Dirac design, relative to their frequency.
# The defaults of settings that are None: for the objectives gap and dirac, and for the objective formula.
_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "count": (10, 250),
    "fill": ("free", "half"),
    "min_feature": (0.05, 0.0),
    "etch": (0.01, 0.0),
    "draws_per_design": (5, 50),
}


@settings_class("design")
class DesignSettings:
    """The classes to design, the objective, and the fabrication constraints."""

    targets: tuple[int, ...] = Field(
        (), description="The classes to design. By default, all classes that suit the objective."
    )
    count: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="The number of designs for each class: by default 10, and at most 1,000. "
        "With the objective formula, by default 250.",
    )
    contrast: float = Field(
        12.0, gt=1, le=MAX_CONTRAST, description="The permittivity of the material. That of the voids is 1."
    )
    seed: int = Field(0, ge=0, description="The random seed of the initial crystals.")
    objective: Literal["auto", "gap", "dirac", "formula"] = Field(
        "auto",
        description="Maximise the gap, isolate the Dirac points, or ascend the model's class score as the "
        "paper does (formula). auto is gap for an atomic limit, and dirac for the other classes.",
    )
    step: float = Field(
        0.05,
        gt=0,
        le=1,
        description="The step length of the ascent on a model, in half-ranges of its training coefficients.",
    )
    extra_steps: int = Field(
        16,
        ge=0,
        description="The number of steps on a model after the target class is reached. More steps raise the "
        "yield and make the designs more similar.",
    )
    draws_per_design: int | None = Field(
        None,
        ge=1,
        description="The maximum number of initial crystals per requested design: by default 5, or 50 with "
        "the objective formula.",
    )
    solver: Solver = Field("builtin", description="The band solver that verifies the designs.")
    fill: Literal["half", "free"] | None = Field(
        None,
        description="Whether the material fills half the cell. By default free, or half with the objective "
        "formula.",
    )
    min_feature: float | None = Field(
        None,
        ge=0,
        description="The minimum width of material and of voids, in units of a: by default 0.05, or 0 with "
        "the objective formula.",
    )
    etch: float | None = Field(
        None,
        ge=0,
        le=0.1,
        description="The displacement of the boundary in the over- and under-etch checks, in units of a; 0 "
        "skips them. By default 0.01, or 0 with the objective formula.",
    )
    min_difference: float = Field(
        0.05,
        ge=0,
        le=1,
        description="The minimum area by which two designs of a class differ, relative to the area of the "
        "minority material. It does not apply to the objective formula.",
    )
    iterations: int = Field(
        80, ge=1, le=10_000, description="The number of optimiser steps for the objectives gap and dirac."
    )
    polarization: Polarization | None = Field(
        None, description="The polarisation. By default it is that of the model, or else tm."
    )
    band: int | None = Field(
        None, ge=1, description="The band, counted from 1. By default it is that of the model, or else 1."
    )
    lattice: Lattice | None = Field(
        None,
        description="The lattice vectors, in units of a. By default they are those of the model, or else "
        "(1, 0) and (0.5, 0.8).",
    )

    def __post_init__(self) -> None:
        require(
            self.objective == "formula" or self.get_value("count") <= MAX_OPTIMIZED_COUNT,
            f"count={self.count} is too large for the objective {self.objective}: "
            f"use at most {MAX_OPTIMIZED_COUNT:,}.",
        )
        require(len(set(self.targets)) == len(self.targets), "A target class is repeated: give each once.")
        require(
            (self.objective, self.fill) != ("formula", "free"),
            "The objective formula thresholds at half fill: drop --fill free, or use another objective.",
        )
        if self.lattice is not None:
            check_lattice(self.lattice)

    def get_value(self, name: str) -> Any:
        """Return the field `name`, or its default for the objective if it is None."""
        value = getattr(self, name)
        return _DEFAULTS[name][self.objective == "formula"] if value is None else value

    def get_objectives(self, band: int) -> dict[int, str]:
        """Return the objective of each class to design.

        :param band: The band to design, counted from 1.
        :raises InputError: If a target class does not exist or does not suit the objective.
        """
        classes = range(1, P2.get_class_count(band) + 1)
        objectives = {target: "gap" if P2.is_atomic_limit(target) else "dirac" for target in classes}
        if self.objective != "auto":
            suitable = [target for target in classes if self.objective in ("formula", objectives[target])]
            objectives = dict.fromkeys(suitable, self.objective)
        for target in self.targets:
            P2.check_class(target, band)
            require(
                target in objectives,
                f"The objective {self.objective} does not suit class {target}, which "
                + ("is an atomic limit" if P2.is_atomic_limit(target) else "has Dirac points")
                + f": drop --objective, or choose a class of {', '.join(map(str, objectives))}.",
            )
        return {target: objectives[target] for target in self.targets or objectives}
