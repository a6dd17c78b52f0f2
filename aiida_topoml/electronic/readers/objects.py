"""Converting the models of PythTB and TBmodels. Neither package is imported."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.electronic.model import TightBinding, check_orbital_count
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.assemble import assemble_model
from aiida_topoml.electronic.readers.metadata import ModelMetadata
from aiida_topoml.electronic.source_settings import SpinOrder
from aiida_topoml.errors import require


def from_pythtb(
    model: Any,
    occupied: int | None = None,
    fermi_energy: float | None = None,
    *,
    spin_order: SpinOrder | None = None,
) -> TightBinding:
    """Convert a model of PythTB 1 or 2.

    :param model: A `TBModel` or `tb_model` of a layer, in eV and Å, without free parameters.
    :param occupied: The number of occupied states, spin included.
    :param fermi_energy: An energy in eV within the gap, as an alternative to `occupied`.
    :param spin_order: How the orbitals form spin pairs, if the model is not declared spinful.
    """
    if hasattr(model, "periodic_dirs"):
        require(not model.parameters, "the PythTB model has free parameters: give them values first")
        cell, sites, periodic_axes, on_site = (
            model.lat_vecs,
            model.orb_vecs,
            model.periodic_dirs,
            model.onsite,
        )
        bonds = [
            (hop["amplitude"], hop["from_orbital"], hop["to_orbital"], hop.get("lattice_vector", 0))
            for hop in model.hoppings
        ]
    else:
        require(hasattr(model, "_hoppings"), f"{type(model).__name__} is not a PythTB model: give a TBModel")
        # PythTB 1 has no public accessor for its hoppings.
        cell, sites, periodic_axes = model.get_lat(), model.get_orb(), model._per
        on_site, bonds = model._site_energies, model._hoppings
    require(
        len(periodic_axes) in (2, 3),
        f"the PythTB model has {len(periodic_axes)} periodic directions: give it two",
    )
    spin_count = 2 if np.ndim(on_site) == 3 else 1
    orbital_count = spin_count * len(sites)
    check_orbital_count(orbital_count)

    terms: dict[tuple[int, ...], np.ndarray] = {}
    is_periodic = np.isin(np.arange(len(cell)), periodic_axes)
    half_on_site = [(energy / 2, site, site, 0) for site, energy in enumerate(on_site)]
    for amplitude, row, column, translation in half_on_site + bonds:
        matrix = terms.setdefault(tuple(translation * is_periodic), np.zeros((orbital_count,) * 2, complex))
        matrix.reshape(len(sites), spin_count, len(sites), spin_count)[row, :, column] += amplitude
    hoppings, metadata = _build_hoppings(
        "the PythTB model", terms, cell, np.repeat(sites, spin_count, axis=0)
    )
    order = "interleaved" if spin_count == 2 else spin_order
    result = assemble_model(
        hoppings, metadata, occupied=occupied, fermi_energy=fermi_energy, spin_order=order
    )
    return replace(result, spin_source="model") if spin_count == 2 else result


def from_tbmodels(
    model: Any,
    occupied: int | None = None,
    fermi_energy: float | None = None,
    *,
    spin_order: SpinOrder | None = None,
) -> TightBinding:
    """Convert a model of TBmodels.

    :param model: A `tbmodels.Model` of a layer, in eV and Å.
    :param occupied: The number of occupied bands. The default is the model's `occ`.
    :param fermi_energy: An energy in eV within the gap, as an alternative to `occupied`.
    :param spin_order: How the orbitals form spin pairs. By default it is inferred from time reversal.
    """
    require(hasattr(model, "hop"), f"{type(model).__name__} is not a TBmodels model: give a tbmodels.Model")
    check_orbital_count(model.size)
    terms = {key: term.toarray() if hasattr(term, "toarray") else term for key, term in model.hop.items()}
    cell = np.eye(model.dim) if model.uc is None else model.uc
    hoppings, metadata = _build_hoppings("the TBmodels model", terms, cell, model.pos)
    if occupied is None and fermi_energy is None:
        occupied = model.occ
    return assemble_model(
        hoppings, metadata, occupied=occupied, fermi_energy=fermi_energy, spin_order=spin_order
    )


def _build_hoppings(
    source: str, terms: dict[tuple[int, ...], np.ndarray], cell: ArrayLike, centres: ArrayLike
) -> tuple[Operator, ModelMetadata]:
    """Embed `terms` in three dimensions and add their adjoint, which neither package stores.

    :param source: The name of the model in error messages.
    :param cell: Lattice vectors as rows, shape (2, 2) or (3, 3).
    :param centres: Fractional orbital positions, shape (orbital_count, dimension).
    """
    dimension = np.shape(cell)[0]
    require(dimension in (2, 3), f"{source} has {dimension} dimensions: give a layer, in two or three")
    require(terms, f"{source} has no hoppings: add some")
    lattice = np.eye(3)
    lattice[:dimension, :dimension] = cell
    half = Operator(np.pad(list(terms), ((0, 0), (0, 3 - dimension))), np.array(list(terms.values())))
    metadata = ModelMetadata(source, cell=lattice, centres=np.asarray(centres) @ lattice[:dimension])
    return Operator.from_linear_combination([1, 1], [half, half.get_adjoint()]), metadata
