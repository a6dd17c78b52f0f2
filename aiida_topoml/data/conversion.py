"""Conversion between nodes and the plain values that tasks take and return."""

import operator
from functools import cache, reduce
from pathlib import Path
from types import NoneType
from typing import Any, Union, get_args, get_origin

import numpy as np
from aiida import orm
from ase import Atoms

from aiida_topoml import learning, photonics
from aiida_topoml.data import bands, standard
from aiida_topoml.data.base import RecordData
from aiida_topoml.introspection import collect_members
from aiida_topoml.io.files import Files
from aiida_topoml.tasks.base import KMesh, KPoints

_STANDARD_NODE_TYPES: dict[Any, Any] = {
    Files: orm.SinglefileData | orm.FolderData,
    Path: orm.RemoteData,
    Atoms: orm.StructureData,
    dict: orm.Dict,
    list: orm.List,
}


@cache
def get_node_classes() -> dict[str, type[RecordData[Any]]]:
    """Return the node classes of every module of this package, by kind."""
    classes = [member for member in collect_members("aiida_topoml.data") if isinstance(member, type)]
    return {cls.kind: cls for cls in classes if issubclass(cls, RecordData) and hasattr(cls, "kind")}


def get_node_type(annotation: Any) -> Any:
    """Return the node class, or the union of classes, that holds a value of the annotated type."""
    if get_origin(annotation) is Union:
        return reduce(
            operator.or_, [get_node_type(arg) for arg in get_args(annotation) if arg is not NoneType]
        )
    node_types = _STANDARD_NODE_TYPES | {cls.content_type: cls for cls in get_node_classes().values()}
    return node_types.get(get_origin(annotation) or annotation, orm.Data)


def read_files(node: orm.SinglefileData | orm.FolderData) -> Files:
    """Return the name and content of each top-level file of a node, sorted by name."""
    repository = node.base.repository
    names = sorted(entry.name for entry in repository.list_objects() if entry.is_file())
    return tuple((name, repository.get_object_content(name, "rb")) for name in names)


def build_folder_node(files: Files) -> orm.FolderData:
    """Return an unstored node that holds `files`."""
    node = orm.FolderData()
    for name, content in files:
        node.base.repository.put_object_from_bytes(content, name)
    return node


def from_node(node: Any) -> Any:
    """Return the value that a task receives for an input node.

    A `BandsData` gives its energies, shape (k_count, band_count), and a `KpointsData` its in-plane fractional
    coordinates, shape (k_count, 2).
    """
    match node:
        case RecordData():
            return node.content
        case orm.SinglefileData() | orm.FolderData():
            return read_files(node)
        case orm.StructureData():
            return standard.get_atoms(node)
        case orm.BandsData():
            return node.get_bands().reshape(-1, node.get_bands().shape[-1])
        case orm.KpointsData():
            return node.get_kpoints()[:, :2]
    return node.value


def to_node(value: Any) -> Any:
    """Return an unstored node for an output of a task."""
    match value:
        case Atoms():
            return standard.build_structure(value)
        case KMesh() | KPoints():
            node = orm.KpointsData()
            if isinstance(value, KMesh):
                node.set_kpoints_mesh([*value.shape, 1])
            else:
                node.set_kpoints(np.pad(value.points, ((0, 0), (0, 1))))
            return node
        case photonics.BandDiagram():
            return bands.to_node(value)
        case learning.Prediction():  # `ArrayData`, so that queries for solver labels do not match it
            return orm.ArrayData({"predicted_classes": value.classes, "in_domain": value.in_domain})
    return get_node_type(type(value))(value)
