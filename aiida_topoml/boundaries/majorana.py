"""Classification of the low-energy states of a superconducting flake."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from aiida_topoml.boundaries.localisation import FlakeStates, iter_multiplets
from aiida_topoml.boundaries.spectrum import Eigenpairs
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray, IntArray

StateKind = Literal["majorana", "normal-state corner mode", "corner mode", "extended"]

_MIN_SELF_CONJUGACY = 0.99
_MAX_NORMAL_WEIGHT = 0.5  # maximum weight of a Majorana mode on the normal-state corner modes
_MAX_EXCESS_WEIGHT = 0.25  # maximum weight of other zero modes at the corner of an isolated mode
_ZERO_TOLERANCE = 1e-10  # eV
_GAP_LEVEL_COUNT = 8  # number of positive levels used to estimate the level spacing
_MAX_LEVEL_RATIO = 2  # the ratio of the next level to the lowest is at least 3 for a gapless edge
# The splitting oscillates with size away from half filling, so a second size is tried if the first fails.
SIZE_RATIOS = (2 / 3, 1 / 2)


@dataclass(frozen=True, eq=False)
class ModeClassification:
    """The classification of each BdG state, and the results of the Majorana tests."""

    kinds: tuple[StateKind, ...]
    reason: str
    antisymmetric: bool  # Δ(k) = −Δᵀ(−k)
    normal_weight: FloatArray  # (state_count,): weight on the corner modes of the normal state
    self_conjugacy: float | None  # the minimum |⟨ψ|Pψ⟩| of the zero modes, in the best basis at each corner
    scales: tuple[float, ...]  # relative flake sizes at which the zero modes were computed
    splittings: tuple[float, ...]  # largest zero-mode |E| in eV for each of `scales`
    conclusive: bool | None = None  # False if a larger flake may have Majorana modes; None if not tested

    @property
    def majorana_modes(self) -> int:
        """Number of states that passed every test."""
        return self.kinds.count("majorana")


@dataclass(frozen=True, eq=False)
class ModeClassifier:
    """The BdG states of a flake, and the data that the Majorana tests need."""

    eigenpairs: Eigenpairs
    states: FlakeStates
    vectors: ComplexArray  # (orbital_count, state_count): the vectors of `states`
    is_hole: BoolArray  # (orbital_count,)
    normal_modes: ComplexArray  # the corner modes without pairing, on the electron orbitals
    is_antisymmetric: bool
    has_kramers_symmetry: bool  # time reversal holds, with T² = −1
    is_fully_gapped: bool  # |E| ≥ |Δ| at any size, as for a uniform singlet under time reversal
    compute_scaled_energies: Callable[[float], FloatArray]  # ascending |E| of the flake at a relative size

    def classify_states(self) -> ModeClassification:
        """Apply the Majorana tests to the zero-energy multiplets, largest first, until one passes."""
        electrons, holes = self.vectors[~self.is_hole], self.vectors[self.is_hole]
        overlaps = np.vstack([self.normal_modes.conj().T @ electrons, self.normal_modes.T @ holes])
        normal_weight, energies = (abs(overlaps) ** 2).sum(axis=0), self.states.energies
        kinds = np.where(normal_weight > _MAX_NORMAL_WEIGHT, "normal-state corner mode", "corner mode")
        kinds[self.states.corner < 0] = "extended"
        lowest = abs(energies).argmin()
        reason = f"no zero mode is isolated: the lowest level is at ±{abs(energies[lowest]):.3g} eV"
        if kinds[lowest] == "normal-state corner mode":
            reason += ", and is a corner mode of the normal state"
        size_limitation = self._check_gap_resolution()
        result = default = ModeClassification(
            kinds=tuple(kinds.tolist()),
            reason=reason + (f"; {size_limitation}" if size_limitation else ""),
            antisymmetric=self.is_antisymmetric,
            normal_weight=normal_weight.astype(float),
            self_conjugacy=None,
            scales=(),
            splittings=(),
            conclusive=size_limitation is None,
        )
        for multiplet in iter_multiplets(self.eigenpairs):
            if energies[multiplet][0] - _ZERO_TOLERANCE < 0 < energies[multiplet][-1] + _ZERO_TOLERANCE:
                result = self._test_zero_modes(np.arange(len(energies))[multiplet], default)
                if result.majorana_modes:
                    break
        return result

    def _check_gap_resolution(self) -> str | None:
        """Return why the absence of zero modes may be a finite-size effect, or None if it is not.

        Majorana modes separate from the other levels only if the excitation gap exceeds the level spacing.
        """
        if self.is_fully_gapped or not self.is_antisymmetric:
            return None
        energies = self.states.energies
        if len(energies) < min(2 * _GAP_LEVEL_COUNT, self.states.orbitals):
            return f"at least {2 * _GAP_LEVEL_COUNT} states are needed to resolve the excitation gap"
        levels = np.r_[energies[(energies > 0) & (self.states.corner < 0)], self.eigenpairs.next_distance]
        if levels[: _GAP_LEVEL_COUNT + 1][-1] < _MAX_LEVEL_RATIO * levels[0]:
            return None
        return "the excitation gap is below the level spacing of this flake, so increase the size or delta"

    def _compute_self_conjugacy(self, modes: IntArray) -> float:
        """Return the particle-hole self-conjugacy of the span of `modes`; 1 for Majorana modes."""
        vectors = self.vectors[:, modes]
        overlaps = vectors[~self.is_hole].T @ vectors[self.is_hole]
        return float(np.linalg.svd(overlaps + overlaps.T, compute_uv=False).min())

    def _test_zero_modes(self, modes: IntArray, default: ModeClassification) -> ModeClassification:
        """Apply the Majorana tests to one multiplet, and return `default` updated with their outcome."""
        corner, count = self.states.corner[modes], len(modes)
        is_normal = default.normal_weight > _MAX_NORMAL_WEIGHT
        splitting = float(abs(self.states.energies[modes]).max())
        subject, result = f"the {count} modes within {splitting:.2g} eV of zero", default

        def reject_modes(reason: str, *, conclusive: bool) -> ModeClassification:
            return replace(result, reason=reason, conclusive=conclusive or not self.is_antisymmetric)

        if (corner < 0).all():
            return reject_modes(
                f"{subject} are not confined to corners in a flake of this size", conclusive=False
            )
        if is_normal[modes][corner >= 0].all():
            return reject_modes(f"{subject} are corner modes of the normal state", conclusive=True)
        if not self.is_antisymmetric:
            return reject_modes(
                f"the pairing is not antisymmetric, so {subject} are unphysical", conclusive=True
            )

        # Two Majorana operators at one corner form an ordinary fermion, unless they are a Kramers pair.
        group_size, corner_weights = (
            1 + self.has_kramers_symmetry,
            self.states.corner_weights[modes].sum(axis=0),
        )
        groups = [
            modes[corner == vertex]
            for vertex in np.flatnonzero(corner_weights < group_size + _MAX_EXCESS_WEIGHT)
        ]
        isolated = [group for group in groups if len(group) == group_size and not is_normal[group].any()]
        if not isolated:
            reason = (
                f"{subject} share their corners, where they form ordinary fermions that a defect can split"
            )
            return reject_modes(reason, conclusive=bool((corner >= 0).all()))
        self_conjugacy = min(map(self._compute_self_conjugacy, isolated))
        result = replace(result, self_conjugacy=self_conjugacy)
        if self_conjugacy < _MIN_SELF_CONJUGACY:
            return reject_modes(f"{subject} are not their own particle-hole partners", conclusive=False)

        result = replace(result, scales=(1.0,), splittings=(splitting,))
        for scale in SIZE_RATIOS:
            reference = float(self.compute_scaled_energies(scale)[:count].max(initial=0))
            result = replace(
                result, scales=(*result.scales, scale), splittings=(*result.splittings, reference)
            )
            # The energies of extended states fall no faster than 1/L².
            if splitting < max(_ZERO_TOLERANCE, 0.9 * scale**2 * reference):
                break
        else:
            reason = f"the energy of {subject} does not fall faster than 1/L²: increase the size"
            return reject_modes(reason, conclusive=False)
        majoranas = np.concatenate(isolated)
        reason = (
            f"one {'Kramers pair' if self.has_kramers_symmetry else 'mode'} each at {len(isolated)} corners, "
            f"with |E| up to {splitting:.2g} eV against {reference:.2g} eV at {scale:.0%} of the size"
        )
        if len(majoranas) < count:
            reason += f"; {count - len(majoranas)} more zero modes share a corner or are extended"
        kinds = tuple("majorana" if index in majoranas else kind for index, kind in enumerate(default.kinds))
        return replace(result, kinds=kinds, reason=reason, conclusive=True)
