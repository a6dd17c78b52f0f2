"""Selection of the band gap that an export centres on a wavelength."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.classification.bands import frequencies
from aiida_topoml.photonics.classification.gaps import compute_relative_gaps, find_gap_edges
from aiida_topoml.photonics.classification.labelling import SolverSettings, label
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import Polarization

_SEARCHED_BAND_COUNT = 8
_GRID_SIZE = 12  # a multiple of 6, so that the grid contains every high-symmetry point
_MIN_WIDTH = 0.01  # relative; a narrower gap, or a smaller overlap, is within the error of the coarse search
_TOUCHING_WIDTH = 1e-3
# A gap of the other polarisation below this multiple of the frequency makes the selection ambiguous.
_AMBIGUITY_RATIO = 1.5


@dataclass(frozen=True)
class BandGap:
    """The gap above one band of one polarisation, or the intersection of a TM gap and a TE gap."""

    polarization: Polarization  # tm for a complete gap
    band: int  # the highest band below the gap
    edges: tuple[float, float]  # ωa/2πc; the first is the larger if the bands overlap
    te_band: int | None = None  # the highest TE band below a complete gap

    @property
    def frequency(self) -> float:
        """The mid-gap frequency ωa/2πc."""
        return sum(self.edges) / 2

    @property
    def width(self) -> float:
        """The width over the mid-gap frequency; negative for an overlap."""
        return float(compute_relative_gaps(np.array(self.edges)))

    def __str__(self) -> str:
        kind = "band touching" if self.width < _TOUCHING_WIDTH else f"{self.width:.1%} gap"
        bands = f"{self.polarization.upper()} band {self.band}"
        if self.te_band:
            kind, bands = f"{self.width:.1%} complete gap", f"{bands} and TE band {self.te_band}"
        return f"the {kind} above {bands} (ωa/2πc = {self.frequency:.3f})"

    def contains_gap(self, gap: BandGap) -> bool:
        """Return whether the single-polarisation `gap` is this gap, or one of the two that form it."""
        return (gap.polarization, gap.band) in ((self.polarization, self.band), ("te", self.te_band))


def compute_gap(crystal: Crystals, polarization: Polarization, band: int) -> BandGap:
    """Compute the edges of the gap above `band` of one crystal, searching the whole Brillouin zone.

    :param crystal: A batch of one crystal. It is labelled first unless it has matching built-in labels.
    :param polarization: "tm" or "te".
    :param band: The one-based index of the band below the gap.
    """
    labels, expected = crystal.labels, (polarization, band, "builtin")
    if not labels or (labels.polarization, labels.band, labels.solver) != expected:
        crystal = label(crystal, SolverSettings(polarization, band))
    lower, upper = find_gap_edges(crystal, effort=2)[0][0].tolist()
    return BandGap(polarization, band, (lower, upper))


def _estimate_gaps(crystal: Crystals, polarization: Polarization, bands: range) -> list[BandGap]:
    """Estimate the gap of `crystal` above each of `bands` for `polarization`.

    The k-point grid is coarse, so the widths are overestimated.
    """
    k_points = build_k_grid(_GRID_SIZE, _GRID_SIZE)
    effort = 0 if polarization == "te" and crystal.two_tone else 1
    values = frequencies(crystal, k_points, bands.stop, SolverSettings(polarization), effort=effort)[0]
    return [BandGap(polarization, band, (values[:, band - 1].max(), values[:, band].min())) for band in bands]


def _intersect_gaps(tm_gap: BandGap, te_gap: BandGap) -> BandGap:
    lower_edges, upper_edges = zip(tm_gap.edges, te_gap.edges, strict=True)
    return BandGap("tm", tm_gap.band, (max(lower_edges), min(upper_edges)), te_gap.band)


def select_gap(
    crystal: Crystals, polarization: Polarization | None, band: int | None
) -> tuple[BandGap, tuple[BandGap, ...]]:
    """Select the gap or band touching to centre on a wavelength.

    The lowest gap is selected, or its intersection with a gap of the other polarisation. A band touching is
    selected only if there is no gap.

    :param crystal: One crystal.
    :param polarization: The polarisation to search, or None for both.
    :param band: The highest band below the gap, or None to search bands 1 to 8.
    :return: The selected gap, and estimates of the other gaps that were found.
    :raises InputError: If the bands overlap, or if the choice is ambiguous.
    """
    if polarization and band:
        gap = compute_gap(crystal, polarization, band)
        require(
            gap.width > -_MIN_WIDTH,
            f"{polarization.upper()} bands {band} and {band + 1} overlap by {-gap.width:.1%}, so there is no "
            "gap to centre on the wavelength: give another --band, or --lattice-constant.",
        )
        return gap, ()

    polarizations: tuple[Polarization, ...] = (polarization,) if polarization else ("tm", "te")
    bands = range(band or 1, (band or _SEARCHED_BAND_COUNT) + 1)
    estimates = [gap for searched in polarizations for gap in _estimate_gaps(crystal, searched, bands)]
    refine = cache(partial(compute_gap, crystal))
    # A coarse grid reports a spurious gap at each unsampled crossing, so refine until a gap is confirmed.
    candidates: list[BandGap] = []
    for estimate in sorted(estimates, key=lambda gap: gap.frequency):
        needs_refinement = estimate.width > -_MIN_WIDTH and all(gap.width < _MIN_WIDTH for gap in candidates)
        gap = refine(estimate.polarization, estimate.band) if needs_refinement else estimate
        if gap.width > (-_MIN_WIDTH if needs_refinement else _MIN_WIDTH):
            candidates.append(gap)
    require(
        candidates,
        f"{' and '.join(polarizations).upper()} bands {bands.start} to {bands.stop} overlap, so there is no "
        "gap to centre on the wavelength: give --lattice-constant.",
    )

    gaps = [gap for gap in candidates if gap.width >= _MIN_WIDTH]
    intersections = [
        _intersect_gaps(refine("tm", first.band), refine("te", second.band))
        for first, second in product(gaps, gaps)
        if (first.polarization, second.polarization) == ("tm", "te")
        and _intersect_gaps(first, second).width >= _MIN_WIDTH
    ]
    complete_gaps = [gap for gap in intersections if gap.width >= _MIN_WIDTH]
    candidates = complete_gaps + candidates
    selected = candidates[0]
    if complete_gaps:
        is_unambiguous = selected.contains_gap(gaps[0])
    elif selected.width < _MIN_WIDTH:
        is_unambiguous = len(candidates) == 1
    else:
        competitors = [gap for gap in gaps if gap.polarization != selected.polarization]
        is_unambiguous = all(gap.frequency > _AMBIGUITY_RATIO * selected.frequency for gap in competitors)
    require(
        is_unambiguous,
        "Which gap should be centred on the wavelength? Give --polarization and --band for one of: "
        f"{'; '.join(map(str, candidates))}.",
    )
    return selected, tuple(candidates[1:])
