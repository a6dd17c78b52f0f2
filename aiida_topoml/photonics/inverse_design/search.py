"""The design loop: propose two-tone crystals of a class, and keep those that pass every check."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.photonics.classification.gaps import has_enforced_dirac_points
from aiida_topoml.photonics.classification.labelling import SolverSettings, check_solvable, label
from aiida_topoml.photonics.crystals import (
    PAPER_LATTICE,
    PAPER_MEAN,
    Crystals,
    concatenate_crystals,
    make_two_tone,
)
from aiida_topoml.photonics.geometry import Lattice
from aiida_topoml.photonics.inputs.sampling import sample_uniform_rows
from aiida_topoml.photonics.inverse_design import recipe, verification
from aiida_topoml.photonics.inverse_design.optimizer import ShapeOptimizer
from aiida_topoml.photonics.inverse_design.recipe import Surrogate
from aiida_topoml.photonics.inverse_design.settings import MAX_DIRAC_OVERLAP, DesignSettings
from aiida_topoml.photonics.solvers.basis import get_standing_waves

LOGGER = logging.getLogger(__name__)
_COMPONENT_COUNT = 9  # pairs of Fourier components, if no model defines them
# Random crystals per starting point; the one with the largest class margin is optimised.
_SAMPLES_PER_START = 8
_BATCH_SIZE = 16
_MIN_START_COUNT = 3  # Minimum number of starting points per class, to detect a poor local optimum.
_MIN_RELATIVE_MERIT = 0.75  # Minimum merit of a design, relative to the best design of its class.


@dataclass(frozen=True)
class Designs:
    """Verified designs in order of class, and the statistics of the search for each class."""

    crystals: Crystals
    requested: int  # designs per class
    drawn: dict[int, int]  # initial crystals
    found: dict[int, int]
    objectives: dict[int, str]
    rejected: dict[int, dict[str, int]]  # by cause: filter, class, feature, gap, overlap, inferior or alike
    unmet: tuple[int, ...] = ()  # classes in which no design meets the objective

    def summary(self) -> dict[str, Any]:
        """Return the yields and the classes with too few designs, as JSON types."""
        passed = {target: drawn - sum(self.rejected[target].values()) for target, drawn in self.drawn.items()}
        return {
            "requested": self.requested,
            "yield": sum(passed.values()) / sum(self.drawn.values()),
            "classes": {
                str(target): {
                    "objective": self.objectives[target],
                    "drawn": drawn,
                    "found": self.found[target],
                    "yield": passed[target] / drawn,
                    "rejected": self.rejected[target],
                }
                for target, drawn in self.drawn.items()
            },
            "short": [target for target, count in self.found.items() if count < self.requested],
            "unmet": list(self.unmet),
        }


def _create_default_template(lattice: Lattice) -> Crystals:
    """Create an empty batch with the nine shortest pairs ±G, and any of the same length as the last."""
    waves = get_standing_waves(lattice, 0, 2 * _COMPONENT_COUNT)
    lengths = np.linalg.norm(waves.cartesian, axis=1)
    components = waves.fractional[(lengths > 0) & (lengths < 1.000001 * lengths[_COMPONENT_COUNT])].round()
    return Crystals.from_coefficients(np.empty((0, len(components))), components=components, lattice=lattice)


def resolve_design_space(
    model: Surrogate | None, settings: DesignSettings
) -> tuple[Crystals, SolverSettings]:
    """Determine the crystals and the band to design.

    :param model: A KAN or formulas, which then define both.
    :param settings: The design request.
    :return: An empty batch with the lattice and the Fourier components, and the solver settings.
    :raises InputError: If the request cannot be met.
    """
    if model is None:
        require(
            settings.objective != "formula", "The objective formula needs a model: give a KAN or formulas."
        )
        template = _create_default_template(settings.lattice or PAPER_LATTICE)
        solver = SolverSettings(settings.polarization or "tm", settings.band or 1)
    else:
        template, solver = recipe.get_design_space(model)
    validate_design_request(template, solver, settings)
    return template, replace(solver, solver=settings.solver)


def validate_design_request(template: Crystals, solver: SolverSettings, settings: DesignSettings) -> None:
    """Raise `InputError` for an infeasible design request, without running a solver.

    :param template: Crystals that define the lattice and the Fourier components.
    :param solver: The polarisation and the band.
    :param settings: The design request.
    """
    fixed_values = {"polarization": solver.polarization, "band": solver.band, "lattice": template.lattice}
    for name, value in fixed_values.items():
        requested: Any = getattr(settings, name)
        require(
            requested is None or np.array_equal(requested, value),
            f"The model is for the {name} {value}, not {requested}: "
            "drop the option, or design without a model.",
        )
    settings.get_objectives(solver.band)
    max_feature = np.linalg.norm(reduce_lattice(template.lattice)[0][0]) / 2
    require(
        settings.get_value("min_feature") < max_feature,
        f"Material and voids cannot both be {settings.get_value('min_feature'):g} wide on this lattice: "
        f"give --min-feature below {max_feature:.3g}, in units of a.",
    )
    check_solvable(
        make_two_tone(template[:0], 1.0, settings.contrast), replace(solver, solver=settings.solver)
    )


@dataclass
class _ClassSearch:
    """The search for the designs of one class, and its statistics."""

    model: Surrogate | None
    template: Crystals
    solver: SolverSettings
    settings: DesignSettings
    target: int
    objective: str
    drawn_count: int = 0
    is_unmet: bool = False
    rejected: Counter[str] = field(default_factory=Counter)

    def _filter_crystals(self, crystals: Crystals, passed: BoolArray, cause: str) -> Crystals:
        self.rejected += Counter({cause: int((~passed).sum())})
        return crystals[passed]

    def _verify_crystals(self, proposed: Crystals) -> Crystals:
        """Measure the crystals, and keep those that have the target class and the minimum feature size."""
        crystals = label(proposed, self.solver)
        assert crystals.labels is not None
        crystals = self._filter_crystals(crystals, crystals.labels.classes == self.target, "class")
        crystals = verification.measure_designs(crystals, effort=1 if self.objective == "formula" else 2)
        assert crystals.checks is not None
        is_wide_enough = crystals.checks.widths.min(axis=1) >= self.settings.get_value("min_feature")
        return self._filter_crystals(crystals, is_wide_enough, "feature")

    def run_recipe(self) -> Crystals:
        assert self.model is not None
        count, batches = self.settings.get_value("count"), []
        max_draws, accepted_count = count * self.settings.get_value("draws_per_design"), 0
        while accepted_count < count and self.drawn_count < max_draws:
            batch_size = min(count - accepted_count, max_draws - self.drawn_count)
            proposed = recipe.propose_designs(
                self.model, self.target, self.drawn_count, batch_size, self.settings
            )
            passed = recipe.passes_filter(self.model, proposed, self.target)
            batches.append(self._verify_crystals(self._filter_crystals(proposed, passed, "filter")))
            self.drawn_count += batch_size
            accepted_count += len(batches[-1])
        return concatenate_crystals(batches)

    def _draw_initial_crystals(self, optimizer: ShapeOptimizer, count: int) -> Crystals:
        settings, start = self.settings, self.drawn_count
        if self.model is not None:
            return recipe.propose_designs(self.model, self.target, start, count, settings)
        seed, component_count = (settings.seed, self.target), len(self.template.components)
        rows = sample_uniform_rows(
            seed, start * _SAMPLES_PER_START, count * _SAMPLES_PER_START, component_count
        )
        smooth = replace(self.template, coefficients=rows, mean=np.full(len(rows), PAPER_MEAN))
        samples = make_two_tone(smooth, 1.0, settings.contrast)
        best = optimizer.estimate_class_margins(samples).reshape(count, -1).argmax(axis=1)
        names = recipe.get_design_names(self.target, start, count)
        return replace(samples[best + _SAMPLES_PER_START * np.arange(count)], names=names)

    def _filter_by_objective(self, crystals: Crystals) -> Crystals:
        assert crystals.gaps is not None and crystals.checks is not None
        if self.objective == "gap":
            return self._filter_crystals(crystals, crystals.gaps > 0, "gap")
        is_isolated = (crystals.checks.windows > 0) & (crystals.gaps > -MAX_DIRAC_OVERLAP)
        return self._filter_crystals(crystals, is_isolated & has_enforced_dirac_points(crystals), "overlap")

    def _find_distinct(self, crystals: Crystals) -> BoolArray:
        """Mark each crystal that differs by `min_difference` from all marked crystals before it."""
        fills, is_distinct = verification.rasterize_fill(crystals), np.zeros(len(crystals), dtype=bool)
        for row, fill in enumerate(fills):
            min_area = self.settings.min_difference * min(fill.mean(), 1 - fill.mean())
            is_distinct[row] = (np.abs(fills[is_distinct] - fill).mean(axis=1) >= min_area).all()
        return is_distinct

    def _rank_crystals(self, crystals: Crystals) -> Crystals:
        """Sort by decreasing merit; drop crystals below `_MIN_RELATIVE_MERIT` or similar to a better one."""
        assert crystals.gaps is not None and crystals.checks is not None
        merits = crystals.gaps if self.objective == "gap" else crystals.checks.windows
        order, min_merit = np.argsort(-merits, kind="stable"), _MIN_RELATIVE_MERIT * merits.max(initial=0)
        crystals = self._filter_crystals(crystals[order], merits[order] >= min_merit, "inferior")
        return self._filter_crystals(crystals, self._find_distinct(crystals), "alike")

    def run_optimizer(self) -> Crystals:
        settings, count = self.settings, self.settings.get_value("count")
        optimizer = ShapeOptimizer(
            self.template, self.solver, settings, self.target, self.objective == "dirac"
        )
        max_failed_draws = _MIN_START_COUNT * settings.get_value("draws_per_design")
        max_draws = max(count * settings.get_value("draws_per_design"), max_failed_draws)
        accepted, batches = make_two_tone(self.template, 1.0, settings.contrast), []
        while len(accepted) < count and self.drawn_count < (max_draws if len(accepted) else max_failed_draws):
            missing_count = max(count - len(accepted), _MIN_START_COUNT - self.drawn_count)
            batch_size = min(missing_count, _BATCH_SIZE, max_draws - self.drawn_count)
            initial = self._draw_initial_crystals(optimizer, batch_size)
            batches.append(self._verify_crystals(optimizer.optimize_crystals(initial, accepted)))
            self.drawn_count += batch_size
            passed = self._filter_by_objective(batches[-1])
            accepted = self._rank_crystals(
                concatenate_crystals([accepted, passed]) if len(accepted) else passed
            )
        if not len(accepted):  # Return the candidates that are closest to the objective.
            accepted = concatenate_crystals(batches)
            assert accepted.gaps is not None
            accepted = accepted[
                np.argsort(-accepted.gaps if self.objective == "gap" else np.abs(accepted.gaps))
            ]
            accepted, self.is_unmet = accepted[self._find_distinct(accepted)], len(accepted) > 0
        return accepted[:count]


def design(model: Surrogate | None = None, settings: DesignSettings = DesignSettings()) -> Designs:
    """Design two-tone crystals of each target class, and verify them with the band solver.

    :param model: A KAN or formulas. It supplies the initial crystals, and defines the lattice, the Fourier
        components, the polarisation and the band.
    :param settings: The classes, the objective and the constraints.
    :return: The designs. There may be fewer than requested; see `Designs.summary`.
    """
    template, solver = resolve_design_space(model, settings)
    objectives, searches, results = settings.get_objectives(solver.band), {}, {}
    for target, objective in objectives.items():
        LOGGER.info("designing class %d", target)
        searches[target] = search = _ClassSearch(model, template, solver, settings, target, objective)
        results[target] = search.run_recipe() if objective == "formula" else search.run_optimizer()
    crystals = concatenate_crystals(list(results.values()))
    if etch := settings.get_value("etch"):
        LOGGER.info("etching %d designs", len(crystals))
        crystals = verification.add_etch_checks(crystals, etch)
    return Designs(
        crystals=crystals,
        requested=settings.get_value("count"),
        drawn={target: search.drawn_count for target, search in searches.items()},
        found={target: len(result) for target, result in results.items()},
        objectives=objectives,
        rejected={target: dict(search.rejected) for target, search in searches.items()},
        unmet=tuple(target for target, search in searches.items() if search.is_unmet),
    )
