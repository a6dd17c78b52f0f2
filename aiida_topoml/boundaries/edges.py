"""Edge states of a straight edge: ribbon bands, channels and the surface spectral function."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aiida_topoml.boundaries.bulk import align_cell, is_spin_determined, prepare_bulk, shift_cell_origin
from aiida_topoml.boundaries.ribbon import MAX_RIBBON_ORBITALS, Channel, Ribbon, RibbonBands
from aiida_topoml.boundaries.settings import EdgeSettings
from aiida_topoml.boundaries.surface import (
    MAX_LAYER_ORBITALS,
    SpectralFunction,
    compute_spectral_function,
    count_layer_rows,
)
from aiida_topoml.boundaries.truncation import Truncation, truncate_hoppings
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.invariants import compute_z2
from aiida_topoml.errors import require
from aiida_topoml.numerics.lattices import find_cell_boundaries

logger = logging.getLogger(__name__)

_DEFAULT_GAP_FRACTION = 0.6  # avoids mid-gap, where a particle-hole symmetric model has its Dirac point
_MIN_WINDOW_MARGIN = 0.5  # eV on each side of the gap
_MIN_GAP_RATIO = 0.8  # minimum ratio of the gap at twice the width to the gap, for convergence


@dataclass(frozen=True, eq=False)
class Edges:
    """The bands of a ribbon and the spectral function of its two edges. Energies are in eV."""

    formula: str
    direction: tuple[int, int]
    termination: float
    width: int
    band_edges: tuple[float, float]  # bulk valence band maximum and conduction band minimum
    window: tuple[float, float]
    ribbon: RibbonBands
    # Bounds of the widest interval of the bulk gap without ribbon bands.
    gap_edges: tuple[float, float] | None
    gap_converged: bool  # False if that gap shrinks in a wider ribbon
    energy: float
    channels: tuple[Channel, ...]  # at `energy`; not computed if it lies outside the bulk gap
    helical: bool | None  # whether the bulk is an insulator with Z2 = 1; None if Z2 is undetermined
    spectral: SpectralFunction | None
    truncation: Truncation  # applies only to the spectral function; the ribbon bands use all hoppings
    notes: tuple[str, ...]

    @property
    def gap(self) -> float:
        """The ribbon's gap in eV; 0 if its bands span the bulk gap."""
        return 0.0 if self.gap_edges is None else self.gap_edges[1] - self.gap_edges[0]

    def summary(self) -> dict[str, Any]:
        """Return the main results as JSON types."""
        return {
            "formula": self.formula,
            "direction": list(self.direction),
            "termination": self.termination,
            "width": self.width,
            "band_edges": list(self.band_edges),
            "gap": self.gap,
            "gap_edges": None if self.gap_edges is None else list(self.gap_edges),
            "gap_converged": self.gap_converged,
            "energy": self.energy,
            "channels": [vars(channel) | {"spin": list(channel.spin)} for channel in self.channels],
            "helical": self.helical,
            "band_error": self.truncation.band_error,
            "notes": list(self.notes),
        }


def build_edge_model(model: TightBinding, settings: EdgeSettings) -> tuple[TightBinding, float]:
    """Return the model with a1 along the edge and the cell origin on the edge, and the termination."""
    aligned = align_cell(model, settings.direction)
    longitudinal, transverse = find_cell_boundaries(aligned.centres)
    termination = float(transverse) if settings.termination is None else settings.termination
    return shift_cell_origin(aligned, (longitudinal, termination)), termination


def check_ribbon_size(model: TightBinding, settings: EdgeSettings) -> None:
    """Raise `InputError` if the ribbon or the principal layer exceeds its limit on the number of orbitals.

    :param model: The bulk model.
    :param settings: The ribbon's geometry.
    """
    require(
        settings.width * model.orbitals <= MAX_RIBBON_ORBITALS,
        f"a ribbon of {settings.width} rows has {settings.width * model.orbitals} orbitals and the limit is "
        f"{MAX_RIBBON_ORBITALS}: give a width of at most {MAX_RIBBON_ORBITALS // model.orbitals}",
    )
    layer_size = count_layer_rows(build_edge_model(model.fold_centres(), settings)[0])[1] * model.orbitals
    require(
        not settings.energy_points or layer_size <= MAX_LAYER_ORBITALS,
        f"a principal layer for direction {settings.direction} has {layer_size} orbitals and the limit is "
        f"{MAX_LAYER_ORBITALS}: give a direction of lower index, or skip the spectral function with "
        "--energy-points 0",
    )


def edge_states(model: TightBinding, settings: EdgeSettings | None = None) -> Edges:
    """Compute ribbon bands with their edge weights and spin, and the spectral function of both half-planes.

    :param model: The bulk model.
    :param settings: Geometry and grids. The default is `EdgeSettings()`.
    """
    settings = settings or EdgeSettings()
    check_ribbon_size(model, settings)
    bulk = prepare_bulk(model, settings.magnetic)
    edge_model, termination = build_edge_model(bulk.model, settings)
    (low, high), notes, z2 = bulk.band_edges, bulk.notes, compute_z2(bulk.insulator)
    if not is_spin_determined(bulk.model, (0, 0, 1)):
        edge_model = replace(edge_model, spin=())
        notes += ("Spin is omitted, because the hoppings do not fix the assumed frame: give a .spn file.",)
    helical: bool | None = z2.value == 1 and low < high
    if z2.value is None and low < high and not settings.magnetic and bulk.insulator.time_reversal.square != 1:
        helical = None
        # Otherwise the notes of `bulk` already report the missing symmetry.
        if bulk.model.time_reversal is not None:
            notes += (f"Z2 is undetermined: {z2.reason}.",)
    energy = low + _DEFAULT_GAP_FRACTION * (high - low) if settings.energy is None else settings.energy
    margin = max(_MIN_WINDOW_MARGIN, 0.75 * (high - low))
    window = settings.window or (min(low, high, energy) - margin, max(low, high, energy) + margin)

    logger.info("computing the ribbon bands")
    ribbon = Ribbon(edge_model, settings.width)
    bands = ribbon.compute_bands(settings.k_points, (min(low, window[0]), max(high, window[1])))
    gap_edges, doubled_width_gap = ribbon.find_gap(bands, (low, high))
    channels = ribbon.find_channels(bands, energy) if low < energy < high else ()
    pair_parities = {sum(channel.edge == edge for channel in channels) / 2 % 2 for edge in (0, 1)}
    if not low < energy < high:
        notes += (f"Channels were not computed, because {energy:.4g} eV lies outside the bulk gap.",)
    elif any(channel.edge is None for channel in channels) or (
        z2.value is not None and pair_parities != {z2.value}
    ):
        notes += ("The channels are not resolved by edge: increase the width, or give another energy.",)
    gap_converged = gap_edges is None or (
        not helical and doubled_width_gap > _MIN_GAP_RATIO * (gap_edges[1] - gap_edges[0])
    )
    if not gap_converged:
        notes += ("The ribbon's gap comes from the hybridisation of its two edges: increase the width.",)

    spectral, truncation = None, Truncation(None, 0.0)
    if settings.energy_points:
        logger.info("computing the surface spectral function")
        truncated, truncation = truncate_hoppings(
            edge_model, settings.band_error, bulk.insulator.gaps.direct, window, (1,)
        )
        energies = np.linspace(*window, settings.energy_points)
        broadening = settings.broadening or 1.5 * float(energies[1] - energies[0])
        spectral = compute_spectral_function(truncated, bands.k, energies, broadening)
    return Edges(
        formula=model.formula,
        direction=settings.direction,
        termination=termination,
        width=settings.width,
        band_edges=(low, high),
        window=window,
        ribbon=bands,
        gap_edges=gap_edges,
        gap_converged=gap_converged,
        energy=energy,
        channels=channels,
        helical=helical,
        spectral=spectral,
        truncation=truncation,
        notes=notes,
    )
