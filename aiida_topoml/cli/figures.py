"""Figure lookup and plotting for all node types."""

from typing import Any

from aiida import orm
from matplotlib.figure import Figure

from aiida_topoml import queries
from aiida_topoml.data import CrystalsData, RecordData, bands
from aiida_topoml.errors import require
from aiida_topoml.plotting.provenance import plot_provenance_graph


def get_figure_names(node: orm.Node) -> list[str]:
    """Return the names of the figures of a node, with its default first."""
    names = node.get_figures() if isinstance(node, RecordData) else ["bands"] * bands.is_photonic(node)
    return [*names, "provenance"]


def plot_node(node: Any, name: str, row: int | None = None) -> Figure:
    """Return one figure of a node.

    :param name: One of `get_figure_names`.
    :param row: The index of the one crystal to plot, for a `CrystalsData`.
    """
    names = get_figure_names(node)
    require(name in names, f"Node {node.pk} has no figure {name!r}: use one of {', '.join(names)}.")
    if name == "provenance":
        return plot_provenance_graph(queries.lineage(node))
    require(row is None or isinstance(node, CrystalsData), "Only crystals have rows: drop --row.")
    if bands.is_photonic(node):
        return bands.plot_node(node)
    content = node.content
    if row is not None:
        require(0 <= row < len(content), f"There is no row {row}: use 0 to {len(content) - 1}.")
        content = content[[row]]
    return node.get_figures()[name](content)
