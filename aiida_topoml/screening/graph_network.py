"""The crystal graph convolutional network (CGCNN) of Xie and Grossman, with its default sizes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from aiida_topoml.numerics.arrays import IntArray
from aiida_topoml.screening import cells, elements, neighbours
from aiida_topoml.structures import Layer

# Atomic numbers (atom_count,), and the indices and distances in Å of the neighbours (atom_count, 12).
type Graph = tuple[IntArray, IntArray, NDArray[np.float32]]

_EMBEDDING_SIZE, _HIDDEN_SIZE, _CONVOLUTION_COUNT = 64, 128, 3
_GAUSSIAN_CENTRES = torch.linspace(0, 8, 41)  # Å, of the basis that expands a distance


def build_graph(layer: Layer) -> Graph:
    """Connect each atom of the primitive cell to its twelve nearest neighbours."""
    layer = cells.find_primitive_cell(layer)
    indices, distances = neighbours.find_nearest_neighbours(layer)
    return layer.numbers, indices, distances.astype(np.float32)


def _build_element_features() -> Tensor:
    categories = [
        elements.GROUP,
        elements.PERIOD,
        elements.VALENCE,
        np.digitize(elements.GROUP, [3, 13]),
        np.digitize(elements.ELECTRONEGATIVITY, np.linspace(0.5, 4, 11)[1:-1]),
        np.digitize(elements.RADIUS, np.linspace(0.25, 2.5, 11)[1:-1]),
    ]
    return torch.cat([functional.one_hot(torch.as_tensor(values)) for values in categories], dim=1).float()


class _GatedConvolution(nn.Module):
    """A gated convolution whose matrix is split by input, to multiply once per atom instead of per bond.

    The attribute names are keys of the stored weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(_EMBEDDING_SIZE, 2 * _EMBEDDING_SIZE)
        self.other = nn.Linear(_EMBEDDING_SIZE, 2 * _EMBEDDING_SIZE, bias=False)
        self.bond = nn.Linear(len(_GAUSSIAN_CENTRES), 2 * _EMBEDDING_SIZE, bias=False)
        self.inner, self.outer = nn.BatchNorm1d(2 * _EMBEDDING_SIZE), nn.BatchNorm1d(_EMBEDDING_SIZE)

    def forward(self, atoms: Tensor, indices: Tensor, bonds: Tensor) -> Tensor:
        messages = (
            self.own(atoms)[:, None] + functional.embedding(indices, self.other(atoms)) + self.bond(bonds)
        )
        gate, core = self.inner(messages.flatten(0, 1)).view_as(messages).chunk(2, dim=2)
        return functional.softplus(
            atoms + self.outer((gate.sigmoid() * functional.softplus(core)).sum(dim=1))
        )


class GraphNetwork(nn.Module):
    """Maps a list of graphs to a tensor of shape (graph_count, output_count)."""

    element_features: Tensor

    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.register_buffer("element_features", _build_element_features(), persistent=False)
        self.embedding = nn.Linear(self.element_features.shape[1], _EMBEDDING_SIZE)
        self.convolutions = nn.ModuleList(_GatedConvolution() for _ in range(_CONVOLUTION_COUNT))
        self.hidden = nn.Sequential(nn.Softplus(), nn.Linear(_EMBEDDING_SIZE, _HIDDEN_SIZE), nn.Softplus())
        self.output = nn.Linear(_HIDDEN_SIZE, output_count)

    def forward(self, graphs: Sequence[Graph]) -> Tensor:
        device = self.element_features.device
        numbers, indices, distances = (
            torch.as_tensor(np.concatenate(arrays), device=device) for arrays in zip(*graphs, strict=True)
        )
        sizes = torch.tensor([len(graph[0]) for graph in graphs], device=device)
        graph_indices = torch.repeat_interleave(sizes)
        indices = indices + (sizes.cumsum(0) - sizes)[graph_indices, None]
        bonds = torch.exp(-(((distances[..., None] - _GAUSSIAN_CENTRES.to(device)) / 0.2) ** 2).clamp(max=30))
        atoms = self.embedding(self.element_features[numbers])
        for convolution in self.convolutions:
            atoms = convolution(atoms, indices, bonds)
        # A matrix product pools the atoms, because `index_add` is not deterministic on CUDA.
        return self.output(self.hidden(functional.one_hot(graph_indices).T.float() @ atoms / sizes[:, None]))
