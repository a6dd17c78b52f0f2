"""A quadtree over the Brillouin zone in integer coordinates, with Berry phases on its edges."""

from typing import NamedTuple

import numpy as np

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray

MAX_DEPTH = 22
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
# The bottom, right, top and left edge of a cell, each directed towards larger k.
_EDGE_STARTS, _EDGE_ENDS = [0, 1, 3, 0], [1, 2, 2, 3]
_EDGE_AXES, _EDGE_SIGNS = np.array([0, 1, 0, 1]), np.array([1, 1, -1, -1])


class Edges(NamedTuple):
    """The distinct edges of the active cells."""

    keys: IntArray  # sorted: twice the key of the start node, plus the axis
    node_keys: IntArray  # (2, edge_count): the start and the end node
    steps: FloatArray  # (edge_count, 2), fractional k
    cell_edges: IntArray  # (cell_count, 4): indices of the edges of each cell


class _Level(NamedTuple):
    cell_size: int
    edge_keys: IntArray
    phases: FloatArray  # (edge_count, multiplet_count)
    leaf_edges: IntArray


def compute_cell_fluxes(phases: FloatArray, cell_edges: IntArray) -> FloatArray:
    """Compute the Berry flux through cells, for the connection A = i⟨u|∇u⟩.

    :param phases: Argument of the overlap determinant on each edge, shape (edge_count, multiplet_count).
    :param cell_edges: Indices of the bottom, right, top and left edges, shape (cell_count, 4).
    :return: Radians in (−π, π], shape (cell_count, multiplet_count).
    """
    return np.pi - (_EDGE_SIGNS @ phases[cell_edges] + np.pi) % (2 * np.pi)


class Quadtree:
    """A quadtree that is built level by level, so that all active cells have the same size.

    :param grid: Number of root cells along k1 and k2, for the full zone.
    :param half_zone: Cover only 0 ≤ k2 ≤ 1/2.
    :param is_periodic: Identify the nodes on opposite zone boundaries.
    """

    def __init__(self, grid: IntArray, *, half_zone: bool, is_periodic: bool) -> None:
        self._period, self._cell_size = grid << MAX_DEPTH, 1 << MAX_DEPTH
        self._modulus = self._period + (not is_periodic)
        self._levels: list[_Level] = []
        row_count = grid[1] // 2 if half_zone else grid[1]
        self._cells = np.indices((grid[0], row_count)).reshape(2, -1).T * self._cell_size

    @property
    def cell_width(self) -> FloatArray:
        """The size of the active cells along k1 and k2, in fractional k."""
        return self._cell_size / self._period

    def get_cell_centres(self) -> FloatArray:
        """Return the fractional k of the centres of the active cells, shape (cell_count, 2)."""
        return self._cells / self._period + self.cell_width / 2

    def get_k_points(self, node_keys: IntArray) -> FloatArray:
        """Return the fractional k of nodes, shape (node_count, 2)."""
        return self._decode_nodes(node_keys) / self._period

    def get_corner_keys(self) -> IntArray:
        """Return the node keys of the corners of the active cells, shape (cell_count, 4)."""
        return self._encode_nodes(self._cells[:, None] + _CORNERS * self._cell_size)

    def get_edges(self) -> Edges:
        """Return the distinct edges of the active cells."""
        corners = self.get_corner_keys()
        keys, first_indices, cell_edges = np.unique(
            2 * corners[:, _EDGE_STARTS] + _EDGE_AXES, return_index=True, return_inverse=True
        )
        node_keys = np.stack([keys // 2, corners[:, _EDGE_ENDS].ravel()[first_indices]])
        return Edges(keys, node_keys, np.diag(self.cell_width)[keys % 2], cell_edges.reshape(-1, 4))

    def split_cells(self, needs_split: BoolArray, edges: Edges, phases: FloatArray) -> None:
        """Split the active cells selected by `needs_split` into four children; the others become leaves.

        :param needs_split: Shape (cell_count,).
        :param edges: The result of `get_edges` for the current level.
        :param phases: Radians on each of `edges`, shape (edge_count, multiplet_count).
        """
        self._levels.append(_Level(self._cell_size, edges.keys, phases, edges.cell_edges[~needs_split]))
        self._cell_size //= 2
        self._cells = (self._cells[needs_split][:, None] + _CORNERS * self._cell_size).reshape(-1, 2)

    def compute_leaf_fluxes(self) -> FloatArray:
        """Compute the Berry flux through each leaf, in order of creation.

        The phase of an edge split by a neighbouring cell is the sum over its halves, so interior edges
        cancel.

        :return: Radians, shape (leaf_count, multiplet_count).
        """
        for level, finer in zip(self._levels[-2::-1], self._levels[:0:-1], strict=True):
            start, axis = np.divmod(level.edge_keys, 2)
            middle = self._decode_nodes(start) + np.eye(2, dtype=np.int64)[axis] * finer.cell_size
            halves = np.stack([level.edge_keys, 2 * self._encode_nodes(middle) + axis])
            indices = np.searchsorted(finer.edge_keys, halves).clip(max=len(finer.edge_keys) - 1)
            is_split = (finer.edge_keys[indices] == halves).all(axis=0)
            level.phases[is_split] = finer.phases[indices[:, is_split]].sum(axis=0)
        return np.concatenate([compute_cell_fluxes(level.phases, level.leaf_edges) for level in self._levels])

    def _encode_nodes(self, nodes: IntArray) -> IntArray:
        return nodes % self._modulus @ (self._modulus[1], 1)

    def _decode_nodes(self, keys: IntArray) -> IntArray:
        return np.column_stack(np.divmod(keys, self._modulus[1]))
