"""Properties of a layer that do not depend on the choice of its cell."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from aiida_topoml.errors import InputError
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.screening import elements
from aiida_topoml.screening.neighbours import find_nearest_neighbours
from aiida_topoml.structures import Layer, find_layer, validate_bonds
from aiida_topoml.structures.symmetry import SYMMETRY_TOLERANCE, call_spglib

_CONTACT_MARGIN = 2.0  # Å, beyond the sum of the covalent radii
_NOISE_TOLERANCE = 0.15  # Å, between equivalent atoms of a supercell with noisy positions


def get_reduced_formula(layer: Layer) -> str:
    """Return the empirical formula, with the elements in alphabetical order."""
    counts = Counter(layer.symbols)
    divisor = _count_formula_units(layer)
    return "".join(name + (str(n // divisor) if n > divisor else "") for name, n in sorted(counts.items()))


def to_spglib_cell(layer: Layer) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the lattice, fractional positions and numbers. The height differs from all in-plane lengths."""
    cell = np.diag([0, 0, layer.thickness + np.pi * (np.linalg.norm(layer.cell) + 10)])
    cell[:2, :2] = layer.cell
    return cell, layer.positions @ np.linalg.inv(cell), layer.numbers


def _count_formula_units(layer: Layer) -> int:
    return math.gcd(*np.bincount(layer.numbers).tolist())


@lru_cache(maxsize=1)  # Cached, because both the warning flags and the features of a layer use the result.
def find_primitive_cell(layer: Layer) -> Layer:
    """Find the primitive cell with the shortest lattice vectors, at an angle of at least 90°.

    Unlike `standardise_layer`, this does not symmetrise the positions, which would depend on the atom order.
    """
    from ase import Atoms

    if _count_formula_units(layer) > 1:
        cell, fractional, numbers = call_spglib(
            "standardize_cell",
            to_spglib_cell(layer),
            to_primitive=True,
            no_idealize=True,
            symprec=SYMMETRY_TOLERANCE,
        )
        if len(numbers) < len(layer.numbers):
            layer = find_layer(Atoms(numbers=numbers, scaled_positions=fractional, cell=cell, pbc=True))
    cell = reduce_lattice(layer.cell, obtuse=True)[0]
    if np.linalg.det(cell) < 0:
        cell = cell[::-1]
    positions = layer.positions.copy()
    positions[:, :2] = positions[:, :2] @ np.linalg.inv(cell) % 1 @ cell
    return Layer(layer.numbers, positions, cell)


def has_odd_electron_count(layer: Layer) -> bool:
    """Return whether the primitive cell has an odd electron count, allowing for noise in the positions."""
    numbers = layer.numbers
    if numbers.sum() % 2 == 0 and numbers.sum() // _count_formula_units(layer) % 2:
        numbers = call_spglib("find_primitive", to_spglib_cell(layer), symprec=_NOISE_TOLERANCE)[2]
    return bool(numbers.sum() % 2)


def compute_bond_length_ratio(layer: Layer) -> float:
    """Compute the median, over the atoms, of the shortest bond divided by the sum of the covalent radii."""
    layer = find_primitive_cell(layer)
    indices, distances = find_nearest_neighbours(layer)
    radii = elements.RADIUS[layer.numbers]
    return float(np.median((distances / (radii[:, None] + radii[indices])).min(axis=1)))


def is_bonded_network(layer: Layer) -> bool:
    """Return whether the atoms form a layer, rather than molecules or wires with empty space between them."""
    layer = find_primitive_cell(layer)
    # An atom in contact with its periodic images implies a network, so the connectivity analysis is skipped.
    if np.linalg.norm(layer.cell, axis=1).max() > 2 * elements.RADIUS[layer.numbers].max() + _CONTACT_MARGIN:
        try:
            validate_bonds(layer)
        except InputError:
            return False
    return True


def compute_fingerprint(layer: Layer) -> FloatArray:
    """Compute lengths in Å that distinguish the structures of one formula.

    :return: The mean distances to the 12 nearest neighbours, the thickness, and √(area per atom).
    """
    layer = find_primitive_cell(layer)
    distances = np.average(find_nearest_neighbours(layer)[1], axis=0, weights=layer.numbers)
    return np.r_[distances, layer.thickness, np.sqrt(abs(np.linalg.det(layer.cell)) / len(layer.numbers))]
