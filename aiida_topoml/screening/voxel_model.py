"""The model `voxel-cnn`: convolutional networks on an image of autoencoded voxels."""

import itertools
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import IntArray
from aiida_topoml.screening import autoencoders, voxels
from aiida_topoml.screening.autoencoders import CHANNELS, LATENT_SIZE, Autoencoder
from aiida_topoml.screening.materials import Material, Materials
from aiida_topoml.screening.network_training import NetworkLearner, get_device, restore_network

IMAGE_SHAPE = (160, 256)
ROW_COUNT = len(voxels.SPECIES) + 1  # The last row is the lattice.
_MAX_PRETRAINING_STRUCTURES = 1000

type SparseImage = tuple[IntArray, NDArray[np.float32]]  # the indices and values of the non-zero rows


def to_dense_images(sparse_images: Sequence[SparseImage]) -> Tensor:
    """Expand sparse images to a tensor of shape (image_count, 1, 160, 256)."""
    images = torch.zeros(len(sparse_images), ROW_COUNT, LATENT_SIZE)
    for image, (rows, values) in zip(images.numpy(), sparse_images, strict=True):
        image[rows] = values
    return images.view(-1, 1, *IMAGE_SHAPE)


class ImageNetwork(nn.Module):
    """Five strided convolutions and four dense layers."""

    def __init__(self, output_count: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, out_channels in itertools.pairwise([1, 2, 4, 8, 16, 32]):
            layers += [nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
        layers.append(nn.Flatten())
        for in_features, out_features in itertools.pairwise([32 * 5 * 8, 512, 128, 32]):
            layers += [
                nn.Dropout(0.25),
                nn.Linear(in_features, out_features),
                nn.LeakyReLU(0.2, inplace=True),
            ]
        self.layers = nn.Sequential(*layers, nn.Linear(32, output_count))
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, 0.2)
                nn.init.zeros_(layer.bias)

    def forward(self, sparse_images: Sequence[SparseImage]) -> Tensor:
        return self.layers(to_dense_images(sparse_images).to(get_device(), memory_format=torch.channels_last))


class VoxelLearner(NetworkLearner):
    """The voxel CNN. Its autoencoders also train on the pre-training structures, but not on their gaps."""

    batch_size = 128

    def pretrain(self, members: Sequence[Material], pretraining: Materials | None) -> None:
        if self.shared:
            return
        others = (
            pretraining.members[:: -(-len(pretraining) // _MAX_PRETRAINING_STRUCTURES)] if pretraining else ()
        )
        views = [view for material in (*members, *others) for view in voxels.build_views(material.layer, 6)]
        clusters = [cluster for view in views for cluster in view.clusters.values()]
        self.shared["atoms"] = autoencoders.train_atom_autoencoder(clusters, self.settings)
        self.shared["lattices"] = autoencoders.train_lattice_autoencoder(
            [view.cell for view in views], self.settings
        )

    @cached_property
    def autoencoders(self) -> dict[str, Autoencoder]:
        """The trained autoencoders `atoms` and `lattices`."""
        return {
            name: restore_network(partial(Autoencoder, CHANNELS[name]), self.shared[name])
            for name in CHANNELS
        }

    def encode_view(self, view: voxels.View) -> SparseImage:
        """Encode the lattice, and the species that are present. The other rows are zero."""
        clusters = view.clusters
        values = [
            self.autoencoders["atoms"].encode_image(voxels.render_atoms(item)) for item in clusters.values()
        ]
        values.append(self.autoencoders["lattices"].encode_image(voxels.render_lattice(view.cell)))
        return np.array([*map(voxels.SPECIES.index, clusters), ROW_COUNT - 1]), np.array(values)

    def encode_material(self, material: Material, *, augment: bool = False) -> list[SparseImage]:
        require(
            set(material.layer.numbers) <= set(voxels.SPECIES),
            "The model voxel-cnn does not support the noble gases or elements beyond polonium.",
        )
        views = voxels.build_views(material.layer, self.settings.permutations if augment else 1)
        return list(map(self.encode_view, views))

    def create_network(self, output_count: int) -> nn.Module:
        return ImageNetwork(output_count)

    def create_optimiser(self, network: nn.Module, head: str) -> torch.optim.Optimizer:
        if head == "binary":
            return torch.optim.SGD(network.parameters(), 0.03, momentum=0.9)
        return torch.optim.Adam(network.parameters(), 1e-3)
