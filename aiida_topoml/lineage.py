"""A subgraph of the provenance graph as plain data, which can be plotted without AiiDA."""

from dataclasses import dataclass

type Link = tuple[int, int, str]  # (source PK, target PK, link label)


@dataclass(frozen=True)
class LineageEntry:
    """One node. `name` is the task name of a calculation, or the class name of a data node."""

    pk: int
    name: str
    is_process: bool


@dataclass(frozen=True)
class Lineage:
    """Nodes in order of increasing PK, and the links between them."""

    entries: tuple[LineageEntry, ...]
    links: tuple[Link, ...]
