"""Conversion between ASE atoms and `StructureData`."""

import numpy as np
from aiida import orm
from ase import Atoms

from aiida_topoml.errors import require

# `StructureData` has no magnetic metadata, so these attributes store the values from a structure file.
_MOMENTS_ATTRIBUTE, _MAGNETIC_ATTRIBUTE = "initial_magnetic_moments", "is_magnetic"
_KIND_MOMENT = 4.0  # µB


def get_atoms(structure: orm.StructureData) -> Atoms:
    """Return the atoms of an ordered structure, with the node's label or a unique name as `info["name"]`.

    Several kinds of one element, such as Fe1 and Fe2, get initial magnetic moments of alternating sign.

    :raises InputError: For partial occupancies and for Hubbard parameters.
    """
    require(
        not structure.is_alloy and not structure.has_vacancies,
        "Some sites are partly occupied: give an ordered structure.",
    )
    require(
        not getattr(getattr(structure, "hubbard", None), "parameters", None),
        "The HubbardStructureData has Hubbard U or V parameters, and labels are those of plain PBE: give a "
        "StructureData, or label the Wannier90 files of your own DFT+U run.",
    )
    atoms, attributes = structure.get_ase(), structure.base.attributes
    atoms.info["name"] = structure.label or f"{structure.get_formula()}-{structure.uuid[:8]}"
    if (is_magnetic := attributes.get(_MAGNETIC_ATTRIBUTE, None)) is not None:
        atoms.info["magnetic"] = is_magnetic
    kind_moments: dict[str, float] = {}
    for symbol in structure.get_symbols_set():
        names = sorted(kind.name for kind in structure.kinds if kind.symbol == symbol)
        kind_moments |= {
            name: _KIND_MOMENT * (-1) ** index * (len(names) > 1) for index, name in enumerate(names)
        }
    moments = attributes.get(_MOMENTS_ATTRIBUTE, [kind_moments[site.kind_name] for site in structure.sites])
    if np.any(moments):
        atoms.set_initial_magnetic_moments(moments)
    return atoms


def build_structure(atoms: Atoms) -> orm.StructureData:
    """Return an unstored structure with the magnetic metadata of `atoms`, labelled `atoms.info["name"]`."""
    structure = orm.StructureData(ase=atoms, label=str(atoms.info.get("name", ""))[:255])
    if atoms.get_initial_magnetic_moments().any():
        structure.base.attributes.set(_MOMENTS_ATTRIBUTE, atoms.get_initial_magnetic_moments().tolist())
    if atoms.info.get("magnetic"):
        structure.base.attributes.set(_MAGNETIC_ATTRIBUTE, True)
    return structure
