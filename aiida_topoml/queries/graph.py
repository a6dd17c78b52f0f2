"""Traversals of the provenance graph."""

from typing import Any

from aiida import orm
from aiida.common.links import LinkType
from aiida.tools.graph.graph_traversers import traverse_graph

from aiida_topoml.data import FormulasData, KanData
from aiida_topoml.data.classifier import ClassifierData
from aiida_topoml.lineage import Lineage, LineageEntry, Link


def _get_unique_nodes(query: orm.QueryBuilder) -> list[Any]:
    """Return the nodes that `query` projects, without duplicates and in order of increasing PK."""
    return [node for _, node in sorted({node.pk: node for node in query.all(flat=True)}.items())]


def sampling_behind(node: orm.Data) -> list[dict[str, Any]]:
    """Return the sampling settings, including the seed, of each random data set among a node's ancestors.

    :param node: A stored data node, such as a KAN or a batch of designs.
    """
    query = orm.QueryBuilder().append(orm.Data, filters={"id": node.pk}, tag="node")
    filters = {"attributes.function_name": "sample_crystals"}
    query.append(orm.CalcFunctionNode, with_descendants="node", filters=filters, tag="sampler")
    query.append(orm.Dict, with_outgoing="sampler", edge_filters={"label": "parameters"})
    return [parameters.get_dict() for parameters in _get_unique_nodes(query)]


def structure_behind(node: orm.Data) -> orm.StructureData | None:
    """Return the input structure of the DFT workflow that produced a node, or None if there was none.

    :param node: A stored label or tight-binding model.
    """
    # A search of all ancestors would be ambiguous: a ranked candidate also descends from the training set.
    current: Any = node
    while current is not None and (creator := current.creator) is not None:
        inputs = {link.link_label: link.node for link in creator.base.links.get_incoming(orm.Data)}
        if creator.process_label == "plan_layer":
            return inputs["structure"]
        current = inputs.get("plan") or inputs.get("model")
    return None


def models_using(node: orm.Data) -> list[Any]:
    """Return the classifiers, KANs and formulas that descend from a node, in order of increasing PK.

    :param node: A stored label, or a stored set of labelled materials or crystals.
    """
    query = orm.QueryBuilder().append(orm.Data, filters={"id": node.pk}, tag="node")
    return _get_unique_nodes(query.append((ClassifierData, KanData, FormulasData), with_ancestors="node"))


def ancestors(*nodes: orm.Node) -> tuple[list[Any], list[Link]]:
    """Return the given nodes with all their ancestors in the data provenance, and the links between them.

    :param nodes: Stored nodes. A WorkChain is replaced by its outputs, if it has any.
    :return: The nodes, and the sorted links as (source PK, target PK, link label).
    """
    start_pks: set[Any] = set()
    for node in nodes:
        outputs = node.base.links.get_outgoing(link_type=LinkType.RETURN).all_nodes()
        start_pks |= {start.pk for start in outputs or [node]}
    graph = traverse_graph(start_pks, get_links=True, links_backward=(LinkType.CREATE, LinkType.INPUT_CALC))
    query = orm.QueryBuilder().append(orm.Node, filters={"id": {"in": list(graph["nodes"])}})
    links = sorted((link.source_id, link.target_id, link.link_label) for link in graph["links"] or ())
    return _get_unique_nodes(query), links


def lineage(*nodes: orm.Node) -> Lineage:
    """Return the graph of `ancestors` as plain data.

    :param nodes: Stored nodes. A WorkChain is replaced by its outputs, if it has any.
    """
    ancestor_nodes, links = ancestors(*nodes)
    entries = [
        LineageEntry(node.pk, node.label or node.process_label, is_process=True)
        if node.node_type.startswith("process.")
        else LineageEntry(node.pk, type(node).__name__, is_process=False)
        for node in ancestor_nodes
    ]
    return Lineage(tuple(entries), tuple(links))
