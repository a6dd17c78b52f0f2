"""Builders of prototype layers."""

from ase import Atoms


def honeycomb(formula: str, lattice_constant: float, buckling: float = 0.0) -> Atoms:
    """Build a flat or buckled honeycomb layer in a cell that is 20 Å high.

    :param formula: The two atoms of the cell, such as "Bi2" or "BN".
    :param lattice_constant: The length of the lattice vectors in Å.
    :param buckling: The difference in Å between the heights of the two atoms.
    """
    atoms = Atoms(
        formula, cell=[lattice_constant, lattice_constant, 20, 90, 90, 120], pbc=(True, True, False)
    )
    atoms.set_scaled_positions([[1 / 3, 2 / 3, 0.5 + buckling / 40], [2 / 3, 1 / 3, 0.5 - buckling / 40]])
    return atoms
