"""The charge that a π flux binds, near both edges of the gap and at several positions."""

from dataclasses import dataclass, replace

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.settings import BALANCED, LabelSettings, Status
from aiida_topoml.electronic.time_reversal import Insulator, prepare_insulator
from aiida_topoml.electronic.vortex.count import (
    compute_channel_green,
    compute_strip_green,
    count_added_states,
    get_strip_half_width,
)
from aiida_topoml.electronic.vortex.cut import Segment, build_cut_segment
from aiida_topoml.electronic.vortex.geometry import (
    estimate_decay_lengths,
    select_flux_positions,
)
from aiida_topoml.electronic.vortex.spectrum import VortexSpectrum, compute_vortex_spectrum
from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import FloatArray, IntArray

# Offsets of the probe energies from the band edges, as fractions of the gap. The next offset is used if a
# level is too close to a probe energy.
_PROBE_OFFSETS = (0.05, 0.1, 0.2)
_MIN_DISTANCE = 6  # cells
_DISTANCE_RATIO = 1.4  # ratio of the longest to the shortest vortex distance in the convergence check
_MAX_ELEMENTS = 60_000_000  # maximum element count of the arrays that scale with the length of the cut


@dataclass(frozen=True)
class BoundCharge:
    """The charge on one vortex, in electrons, with all levels below a probe energy filled."""

    position: tuple[float, float]  # flux position in lattice coordinates
    low: int  # charge at the lower probe energy
    high: int  # charge at the upper probe energy
    probe_energies: tuple[float, float]  # eV


@dataclass(frozen=True, eq=False)
class Vortex:
    """The charges bound to π fluxes. `parity` equals Z2; an even `number` is not topologically protected."""

    status: Status
    reason: str | None
    parity: int | None = None  # only if T² = −1
    number: int | None = None  # the minimum over positions of min(−low, high), and at least the parity
    charges: tuple[BoundCharge, ...] = ()
    gap_edges: tuple[float, float] | None = None  # eV
    decay_lengths: tuple[float, float] | None = None  # cells along a1 and a2
    distances: tuple[int, int] | None = None  # cells; the charges are constant over this range
    cut_axis: int | None = None  # the pair lies along a1 (0) or a2 (1)
    torus: tuple[int, int] | None = None  # cells along and across the cut
    spectrum: VortexSpectrum | None = None  # at the position that binds the fewest modes


@dataclass(frozen=True)
class PairLayout:
    """Geometry of a vortex pair along a1, separated by `min_segments` to `max_segments` cut segments."""

    segment_length: int  # cells
    min_segments: int
    max_segments: int
    torus: tuple[int, int]  # cells


def plan_pair_layout(model: TightBinding, decay_lengths: FloatArray, settings: LabelSettings) -> PairLayout:
    """Choose the vortex distances and the torus.

    :param model: The model whose hopping range is added to the distances.
    :param decay_lengths: The decay lengths of the bound states along a1 and a2, in cells.
    :param settings: Its `vortex_distance` is the vortex distance in decay lengths.
    """
    hopping_range = model.get_hopping_range(0.02)
    distances = np.maximum(settings.vortex_distance * decay_lengths, _MIN_DISTANCE) + hopping_range
    # Longer segments need fewer channels per cell for oblique bonds; shorter ones give smaller Toeplitz
    # blocks.
    length = int(np.clip(round(distances[0] / 8), 1, max(1, round(hopping_range[0]))))
    min_segments = int(np.ceil(distances[0] / length))
    max_segments = int(np.ceil(_DISTANCE_RATIO * min_segments))
    torus = 2 * max_segments * length, int(np.ceil(1.5 * distances[1]))
    return PairLayout(length, min_segments, max_segments, torus)


def vortex_charges(model: TightBinding, settings: LabelSettings = BALANCED) -> Vortex:
    """Compute the charges bound to a π flux, which needs a global gap and time reversal.

    :param model: The model, with energies in eV.
    :param settings: Tolerances and size limits.
    """
    return compute_vortex_charges(prepare_insulator(model, settings), settings)


def _estimate_mid_gap_decay(insulator: Insulator) -> FloatArray:
    """Estimate the decay lengths in the middle of the gap, in cells along a1 and a2."""
    sampling, middle = insulator.sampling, insulator.gaps.valence_maximum + insulator.gaps.indirect / 2
    # States decay most slowly at the k where a band is nearest in energy.
    ranked = sampling.k_points[np.argsort(abs(sampling.eigenvalues - middle).min(axis=1))]
    k_points = np.concatenate([ranked[:150], ranked[150 :: 1 + len(ranked) // 100]])
    return estimate_decay_lengths(insulator.model, middle, k_points)


def compute_vortex_charges(insulator: Insulator, settings: LabelSettings) -> Vortex:
    """Compute the charges bound to a π flux from the result of `prepare_insulator`."""
    model, square = insulator.model, insulator.time_reversal.square
    if insulator.failure:
        return Vortex("undetermined", insulator.failure)
    if square is None:
        return Vortex("not_applicable", "without time reversal the charge of a π flux is not quantised")
    if (gaps := insulator.gaps).indirect <= 0:
        return Vortex("undetermined", f"the bands overlap by {-gaps.indirect:.3g} eV: no state is bound")

    edges, lengths = (gaps.valence_maximum, gaps.conduction_minimum), _estimate_mid_gap_decay(insulator)
    result = Vortex(
        "undetermined", None, gap_edges=edges, decay_lengths=(float(lengths[0]), float(lengths[1]))
    )
    positions, axis = select_flux_positions(model, settings.vortex_positions), int(lengths.argmin())
    order = slice(None, None, -1 if axis else 1)
    model = replace(model, spin=()).change_cell(np.array([[0, 1], [1, 0]])) if axis else model
    layout = plan_pair_layout(model, lengths[order], settings)
    try:
        segments = _build_segments(
            model, positions[:, order], layout, gaps.indirect, lengths[order][1], settings
        )
    except InputError as error:
        return replace(result, reason=str(error))

    charges = _compute_converged_charges(
        model, segments, positions, layout, edges, has_kramers_pairs=square == -1
    )
    distances = (layout.min_segments * layout.segment_length, layout.max_segments * layout.segment_length)
    result = replace(
        result, charges=tuple(charges.values()), distances=distances, cut_axis=axis, torus=layout.torus
    )
    if len(charges) < len(positions):
        reason = (
            f"the charge changes between distances of {distances[0]} and {distances[1]} cells at every probe"
        )
        return replace(result, reason=f"{reason}, or is not an integer: raise vortex_distance")
    parities = {charge.low % 2 for charge in charges.values()}
    if square == -1 and len(parities) > 1:
        return replace(
            result, reason="the parity of the charge depends on the position: raise vortex_distance"
        )

    parity = parities.pop() if square == -1 else None
    best = min(
        charges, key=lambda i: (min(-charges[i].low, charges[i].high), charges[i].high - charges[i].low)
    )
    charge, spectrum = charges[best], None
    if settings.vortex_flux_steps:
        spectrum = compute_vortex_spectrum(
            model,
            segments[best],
            position=positions[best][order],
            count=layout.min_segments,
            torus=(2 * distances[0], layout.torus[1]),
            gap=edges,
            probes=charge.probe_energies,
            modes=charge.high - charge.low,
            steps=settings.vortex_flux_steps,
        )
    number = max(min(-charge.low, charge.high), parity or 0)
    return replace(result, status="ok", parity=parity, number=number, spectrum=spectrum)


def _build_segments(
    model: TightBinding,
    positions: FloatArray,
    layout: PairLayout,
    gap: float,
    transverse_decay_length: float,
    settings: LabelSettings,
) -> list[Segment]:
    """Build a segment of the cut for each position, or raise `InputError` if a size limit is exceeded.

    :param model: The tight-binding model.
    :param positions: Lattice coordinates of the first vortex, shape (position_count, 2).
    :param layout: The result of `plan_pair_layout`.
    :param gap: The band gap in eV.
    :param transverse_decay_length: The decay length along a2, in cells.
    :param settings: The source of `vortex_max_distance` and `vortex_cutoff`.
    """
    distance = max(layout.min_segments * layout.segment_length, round(layout.torus[1] / 1.5))
    requirement = f"the gap of {gap:.3g} eV needs vortices {distance} cells apart"
    require(
        distance <= settings.vortex_max_distance,
        f"{requirement}: vortex_max_distance is {settings.vortex_max_distance}",
    )
    # `cutoff` scales with 2ħv/a of the bands at the gap, whose bandwidth may be far below that of the others.
    cutoff = settings.vortex_cutoff * transverse_decay_length * gap
    segments = [build_cut_segment(model, position, layout.segment_length, cutoff) for position in positions]
    recursion_size = 20 * layout.max_segments * max(segment.rank for segment in segments) ** 2
    strip_size = layout.torus[0] * (2 * get_strip_half_width(segments) + 1) * model.orbitals**2
    require(
        recursion_size + strip_size <= _MAX_ELEMENTS, f"{requirement}, which for this model takes over 1 GB"
    )
    return segments


def _compute_converged_charges(
    model: TightBinding,
    segments: list[Segment],
    positions: FloatArray,
    layout: PairLayout,
    edges: tuple[float, float],
    *,
    has_kramers_pairs: bool,
) -> dict[int, BoundCharge]:
    """Return the charges that are integer and independent of the vortex distance, keyed by position index.

    :param model: The tight-binding model.
    :param segments: The segment of the cut for each row of `positions`.
    :param layout: The torus and the range of vortex distances.
    :param edges: The valence and conduction band edges, in eV.
    :param has_kramers_pairs: Whether to reject an odd number of modes between the probe energies.
    """

    def compute_distinct_counts(energy: float, indices: list[int]) -> list[IntArray]:
        strip = compute_strip_green(model, energy, layout.torus, segments)
        blocks = (compute_channel_green(strip, segments[index], layout.max_segments) for index in indices)
        return [np.unique(count_added_states(block)[layout.min_segments - 1 :]) for block in blocks]

    charges: dict[int, BoundCharge] = {}
    for offset in _PROBE_OFFSETS:
        pending = [index for index in range(len(segments)) if index not in charges]
        if not pending:
            break
        margin = offset * (edges[1] - edges[0])
        probes = (edges[0] + margin, edges[1] - margin)
        lower_counts, upper_counts = (compute_distinct_counts(probe, pending) for probe in probes)
        for index, lows, highs in zip(pending, lower_counts, upper_counts, strict=True):
            if len(lows) > 1 or len(highs) > 1 or lows[0] % 2 or highs[0] % 2:
                continue
            low, high = int(lows[0]) // 2, int(highs[0]) // 2
            if low <= high and not (has_kramers_pairs and (high - low) % 2):
                position = (float(positions[index, 0]), float(positions[index, 1]))
                charges[index] = BoundCharge(position, low, high, probes)
    return dict(sorted(charges.items()))
