"""Checking that the interatomic distances of a layer are physical."""

import numpy as np
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aiida_topoml.errors import require
from aiida_topoml.numerics.vacuum import MIN_VACUUM
from aiida_topoml.structures.layer import Layer

# Å added to the sum of the covalent radii; van der Waals contacts exceed that sum by 1.6 Å.
_CONTACT_MARGIN = 2.0
# Bond length over the sum of the covalent radii; uranyl and Mo–Mo quadruple bonds have 0.68.
_MIN_LENGTH_RATIO = 0.66
_BOND_ORDER_DECAY = 0.37  # Å, as in the bond-valence model.
_MAX_MEAN_BOND_ORDER_SUM = 30  # Exfoliable layers stay below 18.


def validate_bonds(layer: Layer) -> None:
    """Raise `InputError` if `layer` is compressed, or if its atoms form no two-dimensional network.

    The second check detects a molecule or a wire whose vacuum is below `MIN_VACUUM`, and lengths
    in bohr that were read as Å.
    """
    radii = covalent_radii[layer.numbers]
    first, second, distances, translations = neighbor_list(
        "ijdS", layer.to_atoms(MIN_VACUUM), radii + _CONTACT_MARGIN / 2
    )
    # In a 2×2 supercell, the four images of an atom are connected only within a two-dimensional network.
    images, image_offsets = np.arange(4), translations[:, :2] % 2 @ [2, 1]
    edges = (
        (4 * first[:, None] + images).ravel(),
        (4 * second[:, None] + (images ^ image_offsets[:, None])).ravel(),
    )
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(4 * len(radii),) * 2)
    components = connected_components(graph, directed=False)[1].reshape(-1, 4)
    require(
        (components == components[:, :1]).all(axis=1).any(),
        f"{layer.formula} is a molecule or a wire: no bonds or van der Waals contacts connect its atoms in "
        "two directions. Give a layer, and check that its lengths are in the declared unit.",
    )
    single_bond_lengths = radii[first] + radii[second]
    ratios = distances / single_bond_lengths
    bond_orders = np.exp((single_bond_lengths - distances) / _BOND_ORDER_DECAY)
    shortest = ratios.argmin()
    require(
        ratios[shortest] > _MIN_LENGTH_RATIO and bond_orders.sum() < _MAX_MEAN_BOND_ORDER_SUM * len(radii),
        f"{layer.formula} is compressed to unphysical bond lengths: {layer.symbols[first[shortest]]} and "
        f"{layer.symbols[second[shortest]]} are {distances[shortest]:.2f} Å apart, where a single bond has "
        f"{single_bond_lengths[shortest]:.2f} Å. Check the lattice vectors and their unit.",
    )
