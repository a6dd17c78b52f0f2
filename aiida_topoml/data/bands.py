"""Photonic bands as AiiDA's own `BandsData`, with the C2 eigenvalues and classes as further arrays."""

from typing import Any

import numpy as np
from aiida import orm

from aiida_topoml.io import records
from aiida_topoml.photonics import BandDiagram

_REQUIRED_ARRAYS = ("corners", "c2", "classes")
_ARRAYS = (*_REQUIRED_ARRAYS, "gap_edges")


def to_node(diagram: BandDiagram) -> orm.BandsData:
    """Convert a diagram to an unstored node. Its cell is in units of a, with a unit third vector."""
    node = orm.BandsData()
    cell = np.eye(3)
    cell[:2, :2] = diagram.lattice
    node.set_cell(cell, pbc=(True, True, False))
    labels = list(zip(diagram.corners.tolist(), diagram.corner_names, strict=True))
    node.set_kpoints(np.pad(diagram.kpoints, ((0, 0), (0, 1))), labels=labels)
    node.set_bands(diagram.frequencies, units="ωa/2πc")
    for name in _ARRAYS:
        if (array := getattr(diagram, name)) is not None:
            node.set_array(name, array)
    node.base.attributes.set_many(
        {
            "polarization": diagram.polarization,
            "error": diagram.error,
            "format_version": records.FORMAT_VERSION,
        }
    )
    return node


def is_photonic(node: orm.Node) -> bool:
    """Return whether `to_node` created this node."""
    return isinstance(node, orm.BandsData) and set(_REQUIRED_ARRAYS) <= set(node.get_arraynames())


def from_node(node: orm.BandsData) -> BandDiagram:
    """Convert a node that `to_node` created back to a diagram."""
    (x1, y1), (x2, y2) = np.array(node.cell)[:2, :2].tolist()
    return BandDiagram(
        lattice=((x1, y1), (x2, y2)),
        polarization=node.base.attributes.get("polarization"),
        error=node.base.attributes.get("error"),
        kpoints=node.get_kpoints()[:, :2].copy(),
        frequencies=node.get_bands().copy(),
        **{name: node.get_array(name).copy() for name in _ARRAYS if name in node.get_arraynames()},
    )


def plot_node(node: orm.BandsData) -> Any:
    """Return the band diagram of a node that `to_node` created, as a matplotlib figure."""
    from aiida_topoml.plotting import photonics as plots

    return plots.plot_band_diagram(from_node(node))
