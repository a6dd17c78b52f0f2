"""The design recipe of the photonic paper: ascend a learned model (Eq. 4), threshold (Eq. 5), and filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.classification.labelling import SolverSettings, label
from aiida_topoml.photonics.crystals import Crystals, make_two_tone
from aiida_topoml.photonics.geometry import FourierLevelSet, FourierProfile, iterate_batches
from aiida_topoml.photonics.inputs.sampling import sample_uniform_rows
from aiida_topoml.photonics.inverse_design.settings import DesignSettings
from aiida_topoml.photonics.solvers import fourier
from aiida_topoml.symmetry import P2

PAPER_CONTRASTS = (2.0, 4.0, 6.0, 8.0, 10.0, 12.0)
_MAX_STEPS = 200
_QUARTILE_GRID_SIZE = 32


class Surrogate(Protocol):
    """A learned model of the classes: a KAN or its formulas."""

    @property
    def domain(self) -> Any: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    def scores(self, coefficients: FloatArray) -> FloatArray: ...


def get_design_space(model: Surrogate) -> tuple[Crystals, SolverSettings]:
    """Return an empty batch with the lattice and components of `model`, and its polarisation and band."""
    domain = model.domain
    template = Crystals(np.empty((0, len(domain.components))), np.empty(0), domain.components, domain.lattice)
    return template, SolverSettings(domain.polarization, domain.band)


def _ascend_class_score(
    model: Surrogate, initial: FloatArray, target: int, settings: DesignSettings
) -> FloatArray:
    """Ascend Eq. 4 in the coefficients that `model` uses; the others keep their `initial` values.

    :param target: The one-based target class.
    :param settings: Provides the step size `step`, and `extra_steps` to take inside the target class.
    """
    low, high = np.transpose(model.domain.coefficient_ranges)
    axes = np.diag((high - low) / 2)[[model.domain.columns.index(name) for name in model.inputs]]
    class_count = P2.get_class_count(model.domain.band)
    weights = np.where(np.arange(class_count) == target - 1, class_count, -1)
    points, steps_in_class = initial.copy(), np.zeros(len(initial), dtype=int)
    for step in range(_MAX_STEPS + settings.extra_steps):
        steps_in_class += model.scores(points).argmax(axis=1) == target - 1
        active = np.flatnonzero(steps_in_class <= settings.extra_steps)
        if not len(active):
            break
        # A classifier is flat away from its decision boundaries, so the finite-difference step grows.
        offsets = min((step + 1) * settings.step, 2.0) * np.stack([axes, -axes])
        probes = np.clip(points[active, None, None] + offsets, low, high)
        objective = (model.scores(probes.reshape(-1, len(low))) @ weights).reshape(len(active), 2, -1)
        gradients = objective[:, 0] - objective[:, 1]
        # Normalised steps make the ascent independent of the scale of the scores.
        gradients /= np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-300
        points[active] = np.clip(points[active] + settings.step * gradients @ axes, low, high)
    return points


def get_design_names(target: int, start: int, count: int) -> NDArray[np.str_]:
    """Return the names of `count` designs of class `target`, numbered from `start`."""
    return np.array([f"class{target}-{index}" for index in range(start, start + count)])


def propose_designs(
    model: Surrogate, target: int, start: int, count: int, settings: DesignSettings
) -> Crystals:
    """Propose half-filled two-tone crystals by ascending the model from random coefficients.

    :param model: A KAN or formulas.
    :param target: The target class.
    :param start: The index of the first random sample. A sample does not depend on `count`.
    :param count: The number of crystals.
    :param settings: The seed, the contrast and the step parameters.
    :return: Unverified crystals.
    """
    low, high = np.transpose(model.domain.coefficient_ranges)
    samples = sample_uniform_rows((settings.seed, target), start, count, len(low))
    smooth = replace(
        get_design_space(model)[0],
        coefficients=_ascend_class_score(model, (high + low + (high - low) * samples) / 2, target, settings),
        mean=np.full(count, model.domain.mean),
        names=get_design_names(target, start, count),
    )
    return make_two_tone(smooth, 1.0, settings.contrast)


def _compute_quartiles(profile: FourierProfile) -> FloatArray:
    """Compute the outer quartiles, which are the permittivities of Eq. 5, shape (crystal_count, 2)."""
    values = profile.sample_profile(_QUARTILE_GRID_SIZE).reshape(len(profile), _QUARTILE_GRID_SIZE**2)
    return np.sort(values, axis=1)[:, [values.shape[1] // 4, 3 * values.shape[1] // 4]]


def passes_filter(model: Surrogate, crystals: Crystals, target: int) -> BoolArray:
    """Test whether the model predicts the target from the Fourier coefficients of the thresholded crystals.

    :param model: A KAN or formulas.
    :param crystals: Two-tone crystals from `propose_designs`.
    :param target: The target class.
    :return: Shape (crystal_count,). All true for a model that was trained on two-tone crystals.
    """
    passed, geometry = np.ones(len(crystals), dtype=bool), crystals.geometry
    assert isinstance(geometry, FourierLevelSet)
    if model.domain.two_tone is not None:
        return passed
    indices = fourier.get_table_indices(np.array(crystals.components), geometry.fourier_order)
    for rows in iterate_batches(len(crystals), _QUARTILE_GRID_SIZE**2):
        tables = fourier.compute_fourier_tables(geometry[rows], "tm", geometry.fourier_order)
        scales = np.diff(_compute_quartiles(geometry.profile[rows])) / (geometry.high - geometry.low)
        passed[rows] = model.scores(tables.values[indices].T * scales).argmax(axis=1) == target - 1
    return passed


@dataclass(frozen=True)
class RecipeAccuracy:
    """The fraction of the recipe's unverified designs that have their target class (Figs. 3b and S9)."""

    stages: tuple[str, ...]  # smooth, low contrast, then each contrast
    tried: IntArray  # (stage_count, class_count); after the first stage, only crystals that passed the filter
    correct: IntArray  # (stage_count, class_count)


def measure_recipe_accuracy(
    model: Surrogate, count: int = 250, seed: int = 0, contrasts: Sequence[float] = PAPER_CONTRASTS
) -> RecipeAccuracy:
    """Run the recipe for every class, and label the crystals of each stage with the band solver.

    :param model: A KAN or formulas that were trained on smooth crystals.
    :param count: The number of initial crystals per class.
    :param seed: The random seed.
    :param contrasts: The permittivities of the material at which the designs are labelled.
    """
    require(model.domain.two_tone is None, "The recipe needs a model that was trained on smooth crystals.")
    settings, solver = DesignSettings(objective="formula", count=count, seed=seed), get_design_space(model)[1]
    tried, correct = np.zeros((2, 2 + len(contrasts), P2.get_class_count(solver.band)), dtype=np.int64)
    for target in range(1, tried.shape[1] + 1):
        proposed = propose_designs(model, target, 0, count, settings)
        passed = proposed[passes_filter(model, proposed, target)]
        assert isinstance(passed.geometry, FourierLevelSet)
        quartiles = _compute_quartiles(passed.geometry.profile)
        stages = [
            [replace(proposed, two_tone=None)],
            [make_two_tone(passed[[row]], *tones) for row, tones in enumerate(quartiles)],
            *([make_two_tone(passed, 1.0, contrast)] for contrast in contrasts),
        ]
        for stage, batches in enumerate(stages):
            for labels in (label(batch, solver).labels for batch in batches):
                assert labels is not None
                tried[stage, target - 1] += len(labels.classes)
                correct[stage, target - 1] += (labels.classes == target).sum()
    stage_names = ("smooth", "low contrast", *(f"{contrast:g}" for contrast in contrasts))
    return RecipeAccuracy(stage_names, tried, correct)
