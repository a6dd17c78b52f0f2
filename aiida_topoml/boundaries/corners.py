"""Corner states of a flake in the normal state."""

import logging
from dataclasses import dataclass
from typing import Any

from aiida_topoml.boundaries.bulk import Bulk, prepare_bulk, shift_cell_origin
from aiida_topoml.boundaries.flake import Flake, Outline
from aiida_topoml.boundaries.localisation import FlakeStates, localise_states
from aiida_topoml.boundaries.memory import check_memory
from aiida_topoml.boundaries.settings import CornerSettings, FlakeSettings
from aiida_topoml.boundaries.spectrum import compute_eigenpairs
from aiida_topoml.boundaries.truncation import Truncation, truncate_hoppings
from aiida_topoml.electronic import TightBinding
from aiida_topoml.numerics.lattices import find_cell_boundaries

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FlakeResult:
    """Base class of the flake results with and without pairing."""

    formula: str
    shape: str
    termination: tuple[float, float]
    band_edges: tuple[float, float]  # bulk band edges in eV, without pairing or Zeeman term
    states: FlakeStates
    truncation: Truncation
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the main results as JSON types."""
        return {
            "energies": self.states.energies.tolist(),
            "corners": [None if corner < 0 else corner for corner in self.states.corner.tolist()],
            "corner_modes": int((self.states.corner >= 0).sum()),
            "formula": self.formula,
            "shape": self.shape,
            "termination": list(self.termination),
            "orbitals": self.states.orbitals,
            "band_edges": list(self.band_edges),
            "band_error": self.truncation.band_error,
            "residual": self.states.residual,
            "notes": list(self.notes),
        }


@dataclass(frozen=True, eq=False)
class Corners(FlakeResult):
    """The states of a flake nearest to `energy`."""

    energy: float  # eV

    def summary(self) -> dict[str, Any]:
        """Return the main results as JSON types."""
        return super().summary() | {"energy": self.energy}


@dataclass(frozen=True, eq=False)
class FlakePlan:
    """The inputs of the flake eigensolver, with all defaults resolved."""

    bulk: Bulk
    model: TightBinding  # truncated, with its cell origin at the origin of the outline
    outline: Outline
    termination: tuple[float, float]
    energy: float  # eV
    truncation: Truncation

    def get_result_fields(self) -> dict[str, Any]:
        """Return the fields of `FlakeResult` other than `states`."""
        return {
            "formula": self.model.formula,
            "shape": str(self.outline),
            "termination": self.termination,
            "band_edges": self.bulk.band_edges,
            "truncation": self.truncation,
            "notes": self.bulk.notes,
        }


def plan_flake(bulk: Bulk, settings: FlakeSettings, energy: float | None) -> FlakePlan:
    """Resolve the termination and the energy, and truncate the hoppings.

    :param bulk: The prepared bulk model.
    :param settings: The outline and the truncation tolerance.
    :param energy: Target energy in eV, or None for mid-gap.
    """
    # Rounding makes the middle of the gap exactly zero for a symmetric spectrum.
    energy = round(sum(bulk.band_edges) / 2, 6) + 0.0 if energy is None else energy
    first, second = settings.termination or find_cell_boundaries(bulk.model.centres).tolist()
    shifted = shift_cell_origin(bulk.model, (first, second))
    truncated, truncation = truncate_hoppings(
        shifted, settings.band_error, bulk.insulator.gaps.direct, (energy, energy)
    )
    return FlakePlan(bulk, truncated, Outline.from_settings(settings), (first, second), energy, truncation)


def plan_corners(model: TightBinding, settings: CornerSettings) -> FlakePlan:
    """Build the `FlakePlan` for `corner_states`; raise `InputError` if it exceeds the memory limit.

    :param model: The bulk model.
    :param settings: The flake and the target energy.
    """
    plan = plan_flake(prepare_bulk(model, settings.magnetic), settings, settings.energy)
    check_memory(plan.model.hoppings, plan.outline, settings.states, settings.memory)
    return plan


def corner_states(model: TightBinding, settings: CornerSettings | None = None) -> Corners:
    """Compute the states of a flake nearest to an energy, with their densities and corner assignments.

    :param model: The bulk model.
    :param settings: The flake and the target energy. The default is `CornerSettings()`.
    """
    settings = settings or CornerSettings()
    plan = plan_corners(model, settings)
    flake = Flake(plan.model, plan.outline)
    logger.info("computing the states of %s, with %d orbitals", plan.outline, flake.orbital_count)
    states, _ = localise_states(
        flake, compute_eigenpairs(plan.model.hoppings, flake, plan.energy, settings.states)
    )
    return Corners(**plan.get_result_fields(), states=states, energy=plan.energy)
