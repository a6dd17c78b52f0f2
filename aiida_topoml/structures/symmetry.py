"""Symmetry of a layer: spglib calls and the standard primitive cell."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.structures.layer import MOMENT_TOLERANCE, Layer, find_layer, rotate_into_xy_plane

SYMMETRY_TOLERANCE = 5e-3  # Å; positions that are rounded to three decimals stay within it.


def call_spglib(name: str, cell: tuple[Any, Any, Any], **options: Any) -> Any:
    """Call a function of spglib, and raise `InputError` if it fails.

    :param name: The name of the function, such as "get_symmetry".
    :param cell: The lattice vectors as rows, the fractional positions and an integer type for each atom.
    :param options: Keyword arguments of the function, such as `symprec` in Å.
    """
    import spglib

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        result = getattr(spglib, name)(cell, **options)
    require(
        result is not None, "spglib finds no symmetry: check the structure for atoms that nearly coincide."
    )
    return result


def standardise_layer(layer: Layer, tolerance: float = SYMMETRY_TOLERANCE) -> Layer:
    """Reduce a layer to its symmetrised primitive cell. Atoms with different moments stay distinct.

    :param tolerance: The largest displacement in Å that symmetrisation may apply.
    :return: The layer with the shortest lattice vectors, at an angle of 90° or more and with a1 along x.
    """
    from ase import Atoms

    # An incommensurate cell height excludes symmetry operations that mix the normal with in-plane axes.
    atoms = layer.to_atoms(np.pi * (np.linalg.norm(layer.cell) + 10))
    moments = atoms.get_initial_magnetic_moments()
    order = np.lexsort((moments, layer.numbers))
    starts_new_type = (np.diff(layer.numbers[order]) != 0) | (np.diff(moments[order]) > MOMENT_TOLERANCE)
    types = np.r_[0, starts_new_type.cumsum()][order.argsort()]
    cell, fractional, primitive_types = call_spglib(
        "standardize_cell",
        (atoms.cell.array, atoms.get_scaled_positions(), types),
        to_primitive=True,
        symprec=tolerance,
    )
    source_atoms = (primitive_types[:, None] == types).argmax(axis=1)
    primitive = find_layer(
        Atoms(
            numbers=layer.numbers[source_atoms],
            scaled_positions=fractional,
            cell=cell,
            pbc=True,
            magmoms=moments[source_atoms],
            info=atoms.info,
        )
    )

    plane_vectors = reduce_lattice(np.pad(primitive.cell, ((0, 0), (0, 1))), obtuse=True)[0]
    cell, positions = rotate_into_xy_plane(plane_vectors, primitive.positions)
    positions[:, :2] = ((positions[:, :2] @ np.linalg.inv(cell) + 1e-9) % 1 - 1e-9) @ cell
    return replace(primitive, positions=positions, cell=cell)
