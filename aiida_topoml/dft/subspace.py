"""Selection of a model's band subspace, and of the smooth initial gauge for wannier90.x."""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.dft import scdm
from aiida_topoml.dft.orbitals import Orbitals
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray, conjugate_transpose

_SEMICORE_DEPTH = 12.0  # eV below the valence maximum
_SEMICORE_PURITY = 0.85
_ISOLATION_GAP = 0.05  # eV between two bands, at every k-point
_DEGENERACY_TOLERANCE = 2e-3  # eV
_CENTRE_SHIFT = 2.0  # The weights' centre lies this many widths below that of the atomic character.
_FROZEN_WIDTH, _REDUCED_FROZEN_WIDTH = 1.0, 0.3  # eV from the band edges; the model is exact there.
_REDUCED_EDGE_WIDTH = 0.7  # eV


@dataclass(frozen=True, eq=False)
class Window:
    """The subspace of a model of the bands `first` to `last` − 1."""

    first: int
    last: int
    electrons: int
    weights: FloatArray  # (irreducible_count, band_count)
    is_frozen: BoolArray  # (irreducible_count, band_count)
    orbitals: tuple[int, ...] = ()  # Indices of atomic trial orbitals; empty for SCDM.

    @property
    def function_count(self) -> int:
        """The number of Wannier functions, spin included."""
        return self.last - self.first

    @property
    def skipped_count(self) -> int:
        """The number of lowest bands that have zero weight."""
        return int(self.weights.any(axis=0).argmax())

    def build_basis(self, projections: ComplexArray, k_index: int) -> ComplexArray:
        """Return the orthonormal functions closest to the weighted projections that span the frozen states.

        Occupied and empty states are selected separately, so that the model's occupied subspace is correct.

        :param projections: ⟨band|trial function⟩, shape (band_count − skipped_count, function_count).
        :param k_index: The index of the irreducible k-point.
        :return: The functions as columns, with the shape of `projections`.
        """
        weights = self.weights[k_index, self.skipped_count :]
        is_frozen = self.is_frozen[k_index, self.skipped_count :]
        trial = _orthonormalise_columns(weights[:, None] * projections)
        is_occupied = np.arange(len(weights)) < self.electrons - self.skipped_count
        columns = [np.eye(len(weights), dtype=complex)[:, is_frozen]]
        for mask, count in (
            (is_occupied, self.electrons - self.first),
            (~is_occupied, self.last - self.electrons),
        ):
            free_states = np.linalg.svd(trial * (mask & ~is_frozen)[:, None], full_matrices=False)[0]
            columns.append(free_states[:, : count - (mask & is_frozen).sum()])
        span = np.hstack(columns)
        return np.asarray(span @ _orthonormalise_columns(conjugate_transpose(span) @ trial))


def _orthonormalise_columns(matrix: ComplexArray) -> ComplexArray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def build_full_window(
    energies: FloatArray, character: FloatArray, orbitals: Orbitals, electrons: int, *, atomic: bool = False
) -> Window:
    """Select a subspace with one function for each atomic orbital above the semicore.

    :param energies: Band energies in eV, shape (irreducible_count, band_count).
    :param character: Orbital weights, shape (irreducible_count, band_count, orbital_count).
    :param electrons: The number of occupied bands.
    :param atomic: Whether to use the orbitals as trial functions, provided that there is one per function.
    """
    first, is_semicore = _find_semicore(energies, character, orbitals, electrons)
    last = min(max(2 * len(is_semicore), electrons + 2), energies.shape[1] - 4)
    bands = np.arange(energies.shape[1])
    weights = 1.0 * _is_below_band(energies, -1) * (bands >= first)
    is_frozen = (energies < energies[:, electrons].min() + _FROZEN_WIDTH) & _is_below_band(energies, last)
    is_frozen = (is_frozen | (bands < electrons)) & (bands >= first)
    if atomic and last == 2 * len(is_semicore):
        return Window(first, last, electrons, weights, is_frozen, tuple(np.flatnonzero(~is_semicore)))
    centre, width = scdm.fit_erfc_weights(energies[:, first:], character[:, first:, ~is_semicore].sum(axis=2))
    weights *= scdm.compute_erfc_weights(energies, centre - _CENTRE_SHIFT * width, width)
    return Window(first, last, electrons, weights, is_frozen)


def build_reduced_window(energies: FloatArray, first: int, last: int, electrons: int) -> Window:
    """Select the bands `first` to `last` − 1, with erfc weights at an edge that other bands cross.

    :param energies: Band energies in eV, shape (irreducible_count, band_count).
    :param electrons: The number of occupied bands.
    """
    weights, bands = _is_below_band(energies, -1).astype(np.float64), np.arange(energies.shape[1])
    if first == 0 or (energies[:, first] - energies[:, first - 1]).min() > _ISOLATION_GAP:
        weights *= bands >= first
        is_frozen_occupied = np.broadcast_to(bands >= first, energies.shape)
    else:
        weights *= scdm.compute_erfc_weights(-energies, -energies[:, first].mean(), _REDUCED_EDGE_WIDTH)
        is_near_gap = energies > energies[:, electrons - 1].max() - _REDUCED_FROZEN_WIDTH
        is_frozen_occupied = is_near_gap & _is_below_band(-energies, first - 1)
    if (energies[:, last] - energies[:, last - 1]).min() > _ISOLATION_GAP:
        weights *= bands < last
        is_frozen_empty = bands < last
    else:
        weights *= scdm.compute_erfc_weights(energies, energies[:, last - 1].mean(), _REDUCED_EDGE_WIDTH)
        is_near_gap = energies < energies[:, electrons].min() + _REDUCED_FROZEN_WIDTH
        is_frozen_empty = is_near_gap & _is_below_band(energies, last)
    return Window(
        first, last, electrons, weights, np.where(bands < electrons, is_frozen_occupied, is_frozen_empty)
    )


def _is_below_band(energies: FloatArray, band: int) -> BoolArray:
    """Mask the states below `band` and its degenerate partners, so that no multiplet is split."""
    return energies < energies[:, [band]] - _DEGENERACY_TOLERANCE


def _find_semicore(
    energies: FloatArray, character: FloatArray, orbitals: Orbitals, electrons: int
) -> tuple[int, BoolArray]:
    """Return the number of deep, isolated bands that form complete atomic shells, and their orbital mask.

    Such bands are topologically trivial, so the model can omit them.

    :param energies: DFT energies in eV, shape (k_count, band_count).
    :param character: The weights on `orbitals`, shape (k_count, band_count, orbital_count).
    :param electrons: The number of valence electrons, which equals the number of occupied bands.
    """
    is_same_shell = orbitals.shells[:, None] == orbitals.shells
    filling = character.mean(axis=0).cumsum(axis=0) @ is_same_shell / (2 * is_same_shell.sum(axis=0))
    for count in range(electrons - 2, 0, -2):
        is_semicore = filling[count - 1] > _SEMICORE_PURITY
        max_energy = min(energies[:, electrons - 1].max() - _SEMICORE_DEPTH, energies[:, count].min() - 0.5)
        if energies[:, count - 1].max() < max_energy and 2 * is_semicore.sum() == count:
            return count, is_semicore
    return 0, np.zeros(len(is_same_shell), bool)
