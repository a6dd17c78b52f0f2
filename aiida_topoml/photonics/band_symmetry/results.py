"""The stored result of the symmetry analysis of one crystal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.band_symmetry.zone import BerryCurvature, WilsonLoops
from aiida_topoml.photonics.geometry import Lattice
from aiida_topoml.photonics.geometry.materials import Gyromagnetic, Polarization
from aiida_topoml.symmetry.representations import Kind


@dataclass(frozen=True)
class Level:
    """Modes at one high-symmetry point that are degenerate, by symmetry or within the error.

    :param bands: The first and the last band, counted from 1.
    :param frequency: The mean frequency ωa/2πc of the modes.
    :param irreps: The Mulliken labels. If there are several, their frequency order is unresolved.
    """

    bands: tuple[int, int]
    frequency: float
    irreps: tuple[str, ...]


@dataclass(frozen=True)
class Multiplet:
    """A smallest group of bands that satisfies the compatibility relations.

    :param bands: The first and the last band, counted from 1.
    :param irreps: The Mulliken labels at each high-symmetry point, by increasing frequency.
    :param kind: atomic, fragile or stable, after the checks over the whole zone.
    :param irrep_kind: The kind that the irreps alone indicate.
    :param reason: Why `kind` or `wyckoff_positions` is None, or why `kind` differs from `irrep_kind`.
    :param wyckoff_positions: The positions of the Wannier centres of an atomic multiplet.
    :param decompositions: Every sum of elementary band representations that has these irreps.
    :param margin: The relative splitting from an adjacent multiplet at the high-symmetry point where it is
        the smallest multiple of its error.
    :param error: The absolute error of `margin`.
    :param gap: The complete gap to the next band over the mid-gap frequency; negative for an overlap.
    :param direct_gap: The smallest relative splitting from the next band at one k.
    :param direct_gap_error: The absolute error of `direct_gap`.
    :param wilson_loops: None unless the multiplet is isolated from both adjacent bands.
    :param berry_curvature: None unless the multiplet has Wilson loops and the crystal lacks C2T symmetry.
    """

    bands: tuple[int, int]
    irreps: dict[str, tuple[str, ...]] | None = None
    kind: Kind | None = None
    irrep_kind: Kind | None = None
    reason: str | None = None
    wyckoff_positions: tuple[str, ...] | None = None
    decompositions: tuple[tuple[str, ...], ...] = ()
    margin: float | None = None
    error: float | None = None
    gap: float | None = None
    direct_gap: float | None = None
    direct_gap_error: float | None = None
    wilson_loops: WilsonLoops | None = None
    berry_curvature: BerryCurvature | None = None

    @property
    def title(self) -> str:
        """The bands as text, such as ``bands 2–3``."""
        first, last = self.bands
        return f"band {first}" if first == last else f"bands {first}–{last}"

    def describe_kind(self) -> str:
        """Return the kind as text, with the orbitals or the invariant that characterise it."""
        if self.kind is None:
            return "undetermined" + f" ({self.irrep_kind} irreps)" * (self.irrep_kind is not None)
        loops = self.wilson_loops
        if loops is None:
            return f"{self.kind}, touching an adjacent band"
        if self.kind == "stable":
            return f"stable, Chern number {loops.chern}"
        if self.kind == "fragile":
            return "fragile" + f", Wilson loop winding ±{loops.euler}" * bool(loops.euler)
        if len(self.decompositions) == 1:
            return f"atomic, {' ⊕ '.join(self.decompositions[0])}"
        return f"atomic at {', '.join(self.wyckoff_positions)}" if self.wyckoff_positions else "atomic"

    def summary(self) -> dict[str, Any]:
        """Return the fields, with the invariants of the Wilson loops and the Berry flux instead of arrays."""
        fields = dict(vars(self))
        loops, curvature = fields.pop("wilson_loops"), fields.pop("berry_curvature")
        return fields | {
            "chern": loops and loops.chern,
            "euler": loops and loops.euler,
            "bulk_polarization": loops and loops.polarization,
            "valley_cherns": curvature and curvature.valley_cherns,
        }


@dataclass(frozen=True)
class BandSymmetry:
    """The plane group of a crystal, and the irreps and multiplets of its lowest bands.

    Cartesian coordinates are those of the given crystal, in units of a.

    :param plane_group: The group that labels the modes.
    :param structure_group: The plane group of the permittivity, whose mirrors a gyromagnetic material breaks.
    :param origin: The Cartesian origin of the standard cell.
    :param lattice: The primitive vectors a1 and a2 of the standard cell, as rows.
    :param primitive_cell_count: The number of primitive cells in the given cell. Bands are numbered in the
        primitive cell.
    :param wyckoff_sites: The Cartesian coordinates of the rotation centres of each Wyckoff position.
    :param k_points: The high-symmetry points, in the reciprocal basis of `lattice`.
    :param polarization: tm or te.
    :param gyromagnetic: The permeability of the high permittivity, if it is not 1.
    :param levels: The modes at each high-symmetry point, by increasing frequency.
    :param multiplets: The multiplets, by increasing frequency.
    :param intensities: The squared modulus of Ez (TM) or Hz (TE) at `origin` + (i a1 + j a2) / size, with a
        mean of 1, shape (point_count, band_count, size, size).
    :param permittivity: ε over the same cell as `intensities`, on a finer grid.
    """

    plane_group: str
    structure_group: str
    origin: tuple[float, float]
    lattice: Lattice
    primitive_cell_count: int
    wyckoff_sites: dict[str, tuple[tuple[float, float], ...]]
    k_points: dict[str, tuple[float, float]]
    polarization: Polarization
    gyromagnetic: Gyromagnetic | None
    levels: dict[str, tuple[Level, ...]]
    multiplets: tuple[Multiplet, ...]
    intensities: FloatArray
    permittivity: FloatArray

    def summary(self) -> dict[str, Any]:
        """Return all fields except the arrays."""
        fields = {key: value for key, value in vars(self).items() if not isinstance(value, np.ndarray)}
        return fields | {"multiplets": [multiplet.summary() for multiplet in self.multiplets]}
