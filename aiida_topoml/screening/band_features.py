"""Features of a layer's approximate band structure: its gaps, and indicators of a band inversion."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.screening import atoms
from aiida_topoml.screening.tight_binding import build_hamiltonians
from aiida_topoml.structures import Layer
from aiida_topoml.topology.wilson import compute_wilson_phases

MAX_ATOMS = 40  # The cost is cubic in the number of atoms.
_GRID_SIZE = 6  # The grid contains Γ, M and K.
_ROW_COUNT = _GRID_SIZE // 2 + 1  # The other rows of the k-grid follow from time-reversal symmetry.
_K_POINTS = build_k_grid(_GRID_SIZE, _GRID_SIZE)[: _ROW_COUNT * _GRID_SIZE]
_SMEARING = 0.02  # eV; makes the occupations well defined at degeneracies


class BandFeatures(NamedTuple):
    """Gaps are in eV. Stored trees depend on the order of the fields."""

    direct_gap: float
    indirect_gap: float
    direct_gap_soc: float
    indirect_gap_soc: float
    relative_gap_change: float  # The relative change of the direct gap due to spin-orbit coupling.
    spillage: float
    max_subspace_distance: float  # between the occupied states of neighbouring k-points, from 0 to 1
    z2: float  # 0.5 if undefined


def _compute_gaps(energies: FloatArray, occupied_count: int) -> list[float]:
    valence, conduction = energies[:, occupied_count - 1], energies[:, occupied_count]
    return [(conduction - valence).min(), conduction.min() - valence.max()]


def _compute_occupations(energies: FloatArray, occupied_count: int) -> FloatArray:
    midgap = energies[:, [occupied_count - 1, occupied_count]].mean(axis=1, keepdims=True)
    return expit((midgap - energies) / _SMEARING)


def _compute_overlaps(states: ComplexArray, centres: FloatArray, step: tuple[int, int]) -> ComplexArray:
    """Return the overlaps between the states at k and at k + `step`, for fractional orbital `centres`."""
    phases = np.exp(-2j * np.pi * centres @ step / _GRID_SIZE)[:, None]
    return (states.conj().mT @ (np.roll(states, (-step[0], -step[1]), (0, 1)) * phases))[
        : _ROW_COUNT - step[0]
    ]


def _estimate_z2(states: ComplexArray, centres: FloatArray, is_rectangular: bool) -> tuple[int, float]:
    """Return Z2 on the coarse grid, and the largest distance between neighbouring occupied subspaces.

    :param states: The occupied eigenvectors, with the flattened k-grid on the first axis.
    :param centres: The orbital centres, passed to `_compute_overlaps`.
    :param is_rectangular: Whether to use quadrilateral plaquettes instead of triangular ones.
    """
    states = states.reshape(_ROW_COUNT, _GRID_SIZE, *states.shape[1:])
    steps = ((1, 0), (0, 1), (1, -1))[: 2 if is_rectangular else 3]
    overlaps = [_compute_overlaps(states, centres, step) for step in steps]
    links_1, links_2, *diagonal_links = (np.linalg.det(overlap) for overlap in overlaps)
    next_links_1 = np.roll(links_1, -1, axis=1)
    plaquettes = [links_1 * links_2[1:] * (next_links_1 * links_2[:-1]).conj()]
    if diagonal_links:  # Triangular plaquettes are the same for every choice of a hexagonal cell.
        diagonal = np.roll(diagonal_links[0], -1, axis=1)
        plaquettes = [
            links_1 * (diagonal * links_2[:-1]).conj(),
            diagonal * links_2[1:] * next_links_1.conj(),
        ]
    # The Wannier centres on the two boundaries are Kramers pairs, so each sum is defined modulo 4π.
    # A common phase moves the branch cut away from π, where symmetry can pin a pair.
    first_phase, last_phase = (
        compute_wilson_phases(overlaps[1][row] * np.exp(1j / _GRID_SIZE)).sum() for row in (0, -1)
    )
    z2 = round((np.angle(np.array(plaquettes)).sum() - last_phase + first_phase) / (2 * np.pi)) % 2
    return z2, 1 - min(np.linalg.eigvalsh(overlap @ overlap.conj().mT).min() for overlap in overlaps)


def compute_band_features(layer: Layer) -> BandFeatures:
    """Compute the features of the approximate band structure.

    :param layer: A result of `find_primitive_cell`.
    :raises InputError: If the layer has over `MAX_ATOMS` atoms, or an element beyond plutonium.
    """
    require(
        len(layer.numbers) <= MAX_ATOMS and layer.numbers.max() <= atoms.MAX_ATOMIC_NUMBER,
        f"The model auto takes up to {MAX_ATOMS} atoms in the primitive cell, and elements up to plutonium: "
        "use the model features.",
    )
    hamiltonians, spin_orbit, centres = build_hamiltonians(layer, _K_POINTS)
    size = hamiltonians.shape[1]
    valence_electrons = sum(atoms.load_atom(number).valence_electrons for number in layer.numbers)
    occupied_count = min(round(valence_electrons), 2 * size - 1)
    energies, states = np.linalg.eigh(hamiltonians)
    energies = energies.repeat(2, axis=1)
    spinful = np.tile(spin_orbit.transpose(2, 0, 3, 1).reshape(2 * size, -1), (len(_K_POINTS), 1, 1))
    spinful[:, ::2, ::2] += hamiltonians
    spinful[:, 1::2, 1::2] += hamiltonians
    soc_energies, spinors = np.linalg.eigh(spinful)
    gaps, soc_gaps = _compute_gaps(energies, occupied_count), _compute_gaps(soc_energies, occupied_count)
    # Spillage (Liu and Vanderbilt): the number of states that the coupling removes from the occupied bands.
    mixing = abs(states.conj().mT @ spinors.reshape(len(_K_POINTS), size, -1)).reshape(spinful.shape) ** 2
    occupations, soc_occupations = (_compute_occupations(e, occupied_count) for e in (energies, soc_energies))
    spillage = (mixing * (occupations[:, :, None] - soc_occupations[:, None]) ** 2).sum(axis=(1, 2)).max() / 2
    z2, distance = 0.5, 1.0
    if occupied_count % 2 == 0 and soc_gaps[0] > 1e-4:
        fractional_centres = (centres @ np.linalg.inv(layer.cell)).repeat(2, axis=0)
        is_rectangular = abs(layer.cell[0] @ layer.cell[1]) < 1e-2
        z2, distance = _estimate_z2(spinors[..., :occupied_count], fractional_centres, is_rectangular)
    gap_change = (soc_gaps[0] - gaps[0]) / (soc_gaps[0] + gaps[0] + 0.02)
    return BandFeatures(*np.round([*gaps, *soc_gaps, gap_change, spillage, distance, z2], 5))
