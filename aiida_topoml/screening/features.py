"""Structural features of a layer, invariant under atom order, origin and choice of cell."""

from typing import Any

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.screening import cells, elements, neighbours
from aiida_topoml.structures import Layer
from aiida_topoml.structures.symmetry import call_spglib

_SYMMETRY_TOLERANCE = 0.05  # Å; the typical asymmetry of a relaxed structure
_ELEMENT_PROPERTIES: FloatArray = np.column_stack(
    [
        elements.NUMBERS,
        elements.GROUP,
        elements.VALENCE,
        elements.RADIUS,
        elements.ELECTRONEGATIVITY,
        elements.SPIN_ORBIT,
    ]
)
# Alkali and alkaline-earth metals; early, middle and late transition metals; and groups 12 to 18.
_ELEMENT_FAMILY = np.digitize(elements.GROUP, [3, 5, 8, 11, 13, 14, 15, 16, 17])
_SHELL_VACANCIES = np.where(elements.NUMBERS <= 2, 2, 8) - elements.VALENCE


def _compute_statistics(values: FloatArray) -> FloatArray:
    return np.hstack([values.mean(axis=0), values.min(axis=0), values.max(axis=0), values.std(axis=0)])


def _compute_symmetry_features(layer: Layer) -> tuple[int, list[float]]:
    """Return the primitive atom count, and [has inversion, has a threefold axis, point group order]."""
    dataset = call_spglib("get_symmetry_dataset", cells.to_spglib_cell(layer), symprec=_SYMMETRY_TOLERANCE)
    rotations = np.unique(call_spglib("get_symmetry_from_database", dataset.hall_number)["rotations"], axis=0)
    determinants = np.linalg.det(rotations).round()
    traces = np.trace(rotations, axis1=1, axis2=2) * determinants
    has_inversion = ((determinants < 0) & (traces == 3)).any()
    return len(set(dataset.mapping_to_primitive)), [has_inversion, (traces == 0).any(), len(rotations)]


def _compute_site_features(layer: Layer) -> FloatArray:
    """Return bonding descriptors, shape (atom_count, 7).

    Bond weights decay smoothly with the length, so that equidistant neighbours contribute equally.
    """
    numbers, radii = layer.numbers, elements.RADIUS[layer.numbers]
    shortest_bonds = neighbours.find_nearest_neighbours(layer)[1][:, 0]
    cutoff = max(4 * radii.max(), 1.01 * shortest_bonds.max())
    _, first, second, _, vectors = neighbours.find_pairs(layer, cutoff)
    starts, lengths = np.searchsorted(first, np.arange(len(numbers))), np.linalg.norm(vectors, axis=1)
    relative_lengths, pairs = lengths / (radii[first] + radii[second]), numbers[np.array([first, second])]
    weights = 1 / (1 + (relative_lengths / 1.25) ** 24)
    coordination = np.add.reduceat(weights, starts)
    fractions = weights / coordination[first]
    return np.column_stack(
        [
            coordination,
            np.add.reduceat(weights * np.equal(*elements.GROUP[pairs]), starts),  # bonds within a group
            np.minimum.reduceat(relative_lengths, starts),
            shortest_bonds,
            np.add.reduceat(
                fractions * np.ptp(elements.ELECTRONEGATIVITY[pairs], axis=0), starts
            ),  # polarity
            np.linalg.norm(
                np.add.reduceat((fractions / lengths)[:, None] * vectors, starts), axis=1
            ),  # asymmetry
            np.add.reduceat(weights * elements.IS_TRANSITION_METAL[pairs].all(axis=0), starts),
        ]
    )


def _compute_ionic_features(numbers: IntArray, same_group_bonds: FloatArray) -> list[float]:
    """Fill the shells of the most electronegative main-group atoms, and describe the excess electrons.

    A closed-shell compound has no excess and a wide gap, whereas a band inversion needs excess electrons.

    :param numbers: The atomic numbers, shape (atom_count,).
    :param same_group_bonds: The number of bonds of each atom to atoms of its group, shape (atom_count,).
    """
    valence, electronegativity = elements.VALENCE[numbers], elements.ELECTRONEGATIVITY[numbers]
    has_metal = elements.IS_TRANSITION_METAL[numbers].any()
    is_anion = ((elements.GROUP[numbers] >= 14) | (numbers == 1)) & (
        (elements.GROUP[numbers] >= 16) | (electronegativity >= electronegativity.max() - 0.45) | has_metal
    )
    excess = valence[~is_anion].sum() - _SHELL_VACANCIES[numbers][is_anion].sum()
    excess_with_bonds = excess + np.minimum(same_group_bonds, _SHELL_VACANCIES[numbers])[is_anion].sum()
    cation_count = max((~is_anion).sum(), len(numbers) / 100)
    per_cation = np.clip([excess / cation_count, excess_with_bonds / cation_count], -12, 12)
    anions, cations = (mask if mask.any() else ~mask for mask in (is_anion, ~is_anion))
    return [
        abs(excess_with_bonds) / len(numbers),
        abs(excess) / len(numbers),
        excess / len(numbers),
        is_anion.mean(),
        *per_cation,
        per_cation[0] * has_metal,
        per_cation[0] * (not has_metal),
        electronegativity[anions].min() - electronegativity[cations].max(),
        electronegativity[anions].mean() - electronegativity[cations].mean(),
        *_ELEMENT_PROPERTIES[numbers[anions]].mean(axis=0)[[0, 1, 4]],
        *_ELEMENT_PROPERTIES[numbers[cations]].mean(axis=0)[[0, 1, 4]],
    ]


def compute_structural_features(layer: Layer) -> tuple[FloatArray, FloatArray]:
    """Compute descriptors of the composition, electron count, bonds, shape and symmetry.

    :param layer: A result of `find_primitive_cell`.
    :return: The features for the trees, and seven features for the logistic regression, whose effect should
        be monotonic. Stored models depend on the order of both.
    """
    numbers = layer.numbers
    sites = _compute_site_features(layer)
    # Near the symmetry tolerance, the result of spglib depends on the atom order.
    order = np.lexsort([sites[:, 0], numbers])
    positions = layer.positions[order] - layer.positions[order[0]]
    atom_count, symmetry = _compute_symmetry_features(Layer(numbers[order], positions, layer.cell))
    electron_count = round(elements.VALENCE[numbers].mean() * atom_count)
    area = abs(np.linalg.det(layer.cell)) / len(numbers)
    ionic = _compute_ionic_features(numbers, same_group_bonds=sites[:, 1])
    linear_features = [
        elements.SPIN_ORBIT[numbers].mean(),
        len(set(numbers)),
        sites[:, 4].mean(),
        ionic[0],
        np.log(atom_count),
        symmetry[0],
        np.log(symmetry[2]),
    ]
    blocks: list[Any] = [
        _compute_statistics(_ELEMENT_PROPERTIES[numbers]),
        np.bincount(_ELEMENT_FAMILY[numbers], minlength=_ELEMENT_FAMILY.max() + 1) / len(numbers),
        elements.IS_TRANSITION_METAL[numbers].mean(),
        len(set(numbers)),
        ionic,
        _compute_statistics(sites),
        [
            atom_count,
            electron_count,
            electron_count % 2,
            electron_count % 4 == 0,
            electron_count % 8 == 0,
        ],
        [area, layer.thickness, area * (layer.thickness + 3)],
        symmetry,
    ]
    # A tree must not split on rounding errors.
    return np.hstack(blocks).round(5), np.round(linear_features, 5)
