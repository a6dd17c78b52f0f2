"""The external dependencies of a result: files, seeds, pseudopotentials, programs and packages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from aiida import orm

from aiida_topoml.queries.graph import ancestors

_KINDS = ("file", "structure", "given", "seed", "pseudopotential", "program", "code", "package")


class Ingredient(NamedTuple):
    """One dependency of a result.

    :param kind: "file", "structure", "given" (an input node of this package that has no creator), "seed",
        "pseudopotential", "program", "code" or "package".
    :param name: The name of the file, task, program or package, or a description of the node.
    :param value: A checksum, UUID, seed, executable path or version.
    :param pk: The PK of the first node that records the dependency.
    """

    kind: str
    name: str
    value: str
    pk: int


def ingredients(node: orm.Node) -> list[Ingredient]:
    """Return the distinct dependencies of a node, grouped by kind.

    :param node: A stored node. A WorkChain is replaced by its outputs, if it has any.
    """
    ancestor_nodes, links = ancestors(node)
    nodes_by_pk = {ancestor.pk: ancestor for ancestor in ancestor_nodes}
    incoming: dict[int, dict[str, Any]] = defaultdict(dict)  # This avoids one database query per node.
    for source, target, label in links:
        incoming[target][label] = nodes_by_pk[source]
    first_pks: dict[tuple[str, str, str], int] = {}
    for pk, ancestor in nodes_by_pk.items():
        if isinstance(ancestor, orm.ProcessNode):
            dependencies = list(_iter_process_dependencies(ancestor, incoming[pk]))
        else:
            dependencies = [] if incoming[pk] else list(_iter_input_dependencies(ancestor))
        for dependency in dependencies:
            first_pks.setdefault(dependency, pk)
    unsorted = [Ingredient(*dependency, pk) for dependency, pk in first_pks.items()]
    return sorted(unsorted, key=lambda dependency: _KINDS.index(dependency.kind))


def _iter_input_dependencies(node: Any) -> Iterator[tuple[str, str, str]]:
    """Yield (kind, name, value) for a data node that has no creator."""
    if isinstance(node, orm.AbstractCode):
        yield "code", node.full_label, str(node.get_executable())
    elif node.node_type.startswith("data.pseudo."):
        yield "pseudopotential", node.filename, f"MD5 {node.md5}"
    elif isinstance(node, orm.SinglefileData | orm.FolderData):
        for file in node.base.repository.list_objects():
            yield "file", file.name, f"SHA-256 {file.key}"
    elif isinstance(node, orm.StructureData):
        yield "structure", node.get_formula(), node.uuid
    elif node.node_type.startswith("data.topoml."):
        yield "given", node.get_description(), node.uuid


def _iter_process_dependencies(node: Any, inputs: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield (kind, name, value) for the versions and the seed that the calculation `node` records.

    :param inputs: The input nodes of `node`, by link label.
    """
    versions = node.base.attributes.get("version", {})
    yield "package", "aiida-core", str(versions.get("core"))
    if "algorithm" in inputs:
        yield "package", "aiida-topoml", inputs["algorithm"].value
        if "parameters" in inputs and "seed" in inputs["parameters"]:
            yield "seed", node.label or node.process_label, str(inputs["parameters"]["seed"])
    elif plugin := re.match(r"aiida(?:_|\.calculations:)(?!topoml)(\w+)", node.process_type):
        yield "package", f"aiida-{plugin[1]}", str(versions.get("plugin"))
    if node.process_label == "PwCalculation" and "output_parameters" in node.outputs:
        yield "program", "pw.x", str(node.outputs.output_parameters.get("creator_version"))
    if node.process_label == "Wannier90Calculation" and "retrieved" in node.outputs:
        release = re.search(r"Release: *(\S+)", node.outputs.retrieved.get_object_content("aiida.wout"))
        yield "program", "wannier90.x", release[1] if release else "unknown"
