"""Adam optimisation of two-tone shapes, with constraints on fill fraction, feature size and similarity."""

from dataclasses import replace

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.classification.labelling import SolverSettings
from aiida_topoml.photonics.crystals import Crystals, make_two_tone
from aiida_topoml.photonics.inverse_design import objectives
from aiida_topoml.photonics.inverse_design.level_set import LevelSetRasterizer
from aiida_topoml.photonics.inverse_design.settings import DesignSettings
from aiida_topoml.photonics.inverse_design.spectrum import DifferentiableSolver, sample_zone

_LEARNING_RATES = (0.08, 0.002)  # at the first and the last step, for coefficients of unit norm
_SOFTMAX_SHARPNESS = (60.0, 400.0)  # at the first and the last step
_ADAM_BETAS = (0.7, 0.95)
_WARMUP_FRACTION = 0.25  # Fraction of the steps that use only Γ, B, Y and A, without penalties.
# Each penalty has a weight, and a safety factor on the requested limit.
_WIDTH_WEIGHT, _WIDTH_FACTOR = 10.0, 1.08
_SIMILARITY_WEIGHT, _SIMILARITY_FACTOR = 2.0, 1.25


def _interpolate_geometrically(endpoints: tuple[float, float], fraction: float) -> float:
    return endpoints[0] * (endpoints[1] / endpoints[0]) ** fraction


def _normalize_shapes(shapes: FloatArray) -> FloatArray:
    return shapes / np.linalg.norm(shapes[:, :-1], axis=1, keepdims=True)


def _get_shapes(crystals: Crystals) -> FloatArray:
    assert crystals.two_tone is not None
    return _normalize_shapes(
        np.column_stack([crystals.coefficients, crystals.two_tone.level - crystals.mean])
    )


class ShapeOptimizer:
    """Optimises the coefficients and the level of two-tone crystals for one class.

    :param template: Crystals that define the lattice and the Fourier components.
    :param solver: The polarisation and the band.
    :param settings: The contrast, the constraints and the number of iterations.
    :param target: The target class.
    :param is_dirac: Whether the objective is dirac, and not gap.
    """

    def __init__(
        self,
        template: Crystals,
        solver: SolverSettings,
        settings: DesignSettings,
        target: int,
        is_dirac: bool,
    ) -> None:
        self.band, self.settings, self.target, self.is_dirac = solver.band, settings, target, is_dirac
        self.is_half_filled = settings.get_value("fill") == "half"
        self.rasterizer = LevelSetRasterizer(template.lattice, template.components)
        zone_points = sample_zone(template.lattice, self.band)
        self.warmup_solver, self.zone_solver = (
            DifferentiableSolver(
                self.rasterizer, template.lattice, solver.polarization, self.band, settings.contrast, k_points
            )
            for k_points in (zone_points[:0], zone_points)
        )

    def estimate_class_margins(self, crystals: Crystals) -> FloatArray:
        """Estimate the smallest class margin of each two-tone crystal; it is positive in the target class."""
        modes = self.warmup_solver.compute_modes(self.rasterizer.rasterize_shapes(_get_shapes(crystals)).fill)
        return objectives.compute_class_margins(modes, self.target, self.band)[0].min(axis=1)

    def _compute_repulsion(self, fills: FloatArray, accepted_fills: FloatArray) -> FloatArray:
        """Compute the gradient that separates each row of `fills` from `accepted_fills` and earlier rows."""
        others, gradient = np.concatenate([accepted_fills, fills]), np.zeros_like(fills)
        areas, min_difference = self.rasterizer.areas, _SIMILARITY_FACTOR * self.settings.min_difference
        for row, fill in enumerate(fills):
            differences, fill_fraction = fill - others[: len(accepted_fills) + row], fill @ areas
            min_area = min_difference * min(fill_fraction, 1 - fill_fraction) + 1e-9
            violations = np.clip(4 * (1 - np.abs(differences) @ areas / min_area), 0, 1)
            similar = np.flatnonzero(violations)
            gradient[row] = violations[similar] @ np.sign(differences[similar]) * areas
        return gradient

    def _compute_gradient(
        self, shapes: FloatArray, accepted_fills: FloatArray, progress: float
    ) -> FloatArray:
        rasterizer, is_constrained = self.rasterizer, progress >= _WARMUP_FRACTION
        rasterized = rasterizer.rasterize_shapes(shapes)
        solver = self.zone_solver if is_constrained else self.warmup_solver
        modes = solver.compute_modes(rasterized.fill)
        log_gradient = objectives.compute_objective_gradient(
            modes,
            self.target,
            self.band,
            is_dirac=self.is_dirac and is_constrained,
            sharpness=_interpolate_geometrically(_SOFTMAX_SHARPNESS, progress),
        )
        fill_gradient = solver.backpropagate_gradient(modes, log_gradient)
        if is_constrained and self.settings.min_difference:
            fill_gradient += _SIMILARITY_WEIGHT * self._compute_repulsion(rasterized.fill, accepted_fills)
        gradient = rasterizer.backpropagate_gradient(rasterized, fill_gradient)
        if is_constrained and (min_width := _WIDTH_FACTOR * self.settings.get_value("min_feature")):
            for row, (shape, level_set) in enumerate(zip(shapes, rasterized.level_set, strict=True)):
                gradient[row] -= _WIDTH_WEIGHT * rasterizer.compute_width_penalty_gradient(
                    shape, level_set, min_width
                )
        if self.is_half_filled:  # The level is then a function of the coefficients.
            area_gradient = rasterizer.backpropagate_gradient(rasterized, rasterizer.areas)
            gradient -= area_gradient * gradient[:, -1:] / np.minimum(area_gradient[:, -1:], -1e-9)
        return gradient

    def optimize_crystals(self, initial: Crystals, accepted: Crystals) -> Crystals:
        """Optimise a batch of two-tone crystals.

        :param initial: The starting points.
        :param accepted: Earlier designs. The results are kept distinct from these and from each other.
        :return: One unlabelled crystal per starting point.
        """
        shapes = _get_shapes(initial)
        accepted_fills = self.rasterizer.rasterize_shapes(_get_shapes(accepted)).fill
        first_moment, second_moment = np.zeros((2, *shapes.shape))
        for step in range(self.settings.iterations):
            progress = step / max(self.settings.iterations - 1, 1)
            gradient = self._compute_gradient(shapes, accepted_fills, progress)
            first_moment += (1 - _ADAM_BETAS[0]) * (gradient - first_moment)
            second_moment += (1 - _ADAM_BETAS[1]) * (gradient**2 - second_moment)
            first_bias, second_bias = (1 - beta ** (step + 1) for beta in _ADAM_BETAS)
            rate = _interpolate_geometrically(_LEARNING_RATES, progress**2)
            update = rate * first_moment / first_bias / (np.sqrt(second_moment / second_bias) + 1e-9)
            shapes = _normalize_shapes(shapes + update)
            if self.is_half_filled:
                shapes = self.rasterizer.project_to_half_fill(shapes)
        levels = np.nan if self.is_half_filled else initial.mean + shapes[:, -1]
        return make_two_tone(
            replace(initial, coefficients=shapes[:, :-1]), 1.0, self.settings.contrast, levels
        )
