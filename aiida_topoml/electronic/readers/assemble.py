"""Assembling the model of a layer from three-dimensional hoppings and their metadata."""

import re
from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.geometry import find_vacuum_axis
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.electronic.readers.occupation import determine_occupation
from aiida_topoml.electronic.readers.spin_order import assign_spin
from aiida_topoml.electronic.source_settings import SpinOrder
from aiida_topoml.errors import require

_MAX_HERMITICITY_ERROR = 5e-3  # eV
_MAX_CENTRE_DISTANCE = 100  # cells


def assemble_model(
    hoppings: Operator,
    metadata: ModelMetadata,
    *,
    occupied: int | None,
    fermi_energy: float | None,
    spin_order: SpinOrder | None,
    spin: tuple[Operator, ...] = (),
) -> TightBinding:
    """Reduce hoppings to the plane of the layer, and determine the occupation and the spin.

    :param hoppings: H(R) in eV, with three-component translations.
    :param metadata: The geometry and other data of the source, such as the cell, centres and k-point grid.
    :param occupied: See `read_model`, which also documents `fermi_energy` and `spin_order`.
    :param spin: The operators σx, σy and σz, if they are known.
    """
    require(
        spin_order is None or spin_order in get_args(SpinOrder),
        f"the spin order is {spin_order!r}: choose from {', '.join(get_args(SpinOrder))}",
    )
    error = hoppings.compute_hermiticity_error()
    require(
        error < _MAX_HERMITICITY_ERROR,
        f"{metadata.source}: H(−R) and H(R)† differ by {error:.2g} eV: write it again",
    )
    hoppings, notes = hoppings.get_hermitian_part(), list(metadata.notes)
    cell = np.eye(3) if metadata.cell is None else metadata.cell
    vacuum_axis, interlayer_coupling = find_vacuum_axis(hoppings, cell, metadata)
    axes = [axis for axis in range(3) if axis != vacuum_axis]
    if vacuum_axis != 2:
        notes.append(
            f"The vacuum is along a{vacuum_axis + 1}: k refers to a{axes[0] + 1} and a{axes[1] + 1}."
        )

    def project_onto_plane(operator: Operator) -> Operator:
        return Operator.from_terms(operator.translations[:, axes], operator.matrices).get_hermitian_part()

    centres = np.zeros((hoppings.orbitals, 2))
    positions = metadata.projector_sites if metadata.centres is None else metadata.centres
    if positions is None or metadata.cell is None:
        notes.append(
            "The cell or the centres are unknown: all orbitals were put at the origin of their cell."
        )
    else:
        centres = (positions @ np.linalg.inv(cell))[:, axes]
        require(
            abs(centres).max() <= _MAX_CENTRE_DISTANCE,
            f"a Wannier centre lies {abs(centres).max():.3g} cells from the origin: check it and the cell",
        )
        if metadata.centres is None:
            notes.append(
                "The Wannier centres are unknown: the orbitals were put on the atoms of their projectors."
            )
    pair_centres = centres if len(centres) != hoppings.orbitals else None

    plane_hoppings = project_onto_plane(hoppings)
    occupied, occupation_notes = determine_occupation(plane_hoppings, metadata, occupied, fermi_energy)
    model = TightBinding(
        plane_hoppings,
        occupied,
        centres=centres if pair_centres is None else np.zeros((hoppings.orbitals, 2)),
        cell=cell[axes],
        formula=_format_formula(metadata.symbols or ()),
        energy_resolution=2
        * interlayer_coupling,  # By Weyl's inequality, a larger gap cannot close along the vacuum axis.
        notes=(*notes, *occupation_notes),
    )
    if spin:
        return replace(model, spin=tuple(map(project_onto_plane, spin)), spin_source="spn")
    has_spinors = metadata.has_spinors if pair_centres is None else True
    return assign_spin(model, spin_order, has_spinors, pair_centres, metadata.pair_order)


def _format_formula(labels: tuple[str, ...]) -> str:
    """Build the chemical formula from site `labels` such as Fe1, in order of first occurrence."""
    counts = Counter(
        match[0].capitalize() for label in labels if (match := re.match(r"[A-Za-z]{1,2}", label))
    )
    return "".join(element + (str(count) if count > 1 else "") for element, count in counts.items())
