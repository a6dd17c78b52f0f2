"""Autoencoders that compress a voxel image to 512 values, and their unsupervised training."""

import itertools
import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.screening import voxels
from aiida_topoml.screening.learner import Arrays
from aiida_topoml.screening.network_training import get_device, to_arrays, use_exact_convolutions, use_seed
from aiida_topoml.screening.settings import TrainingSettings
from aiida_topoml.screening.voxels import Image

logger = logging.getLogger(__name__)

LATENT_SIZE = 512  # 8 channels on a 4×4×4 grid
CHANNELS = {"atoms": (8, 16, 32, 64), "lattices": (8, 16, 32)}
_EVALUATION_COUNT = 400  # images on which the reconstruction rate is measured
_MIN_CLUSTER_DISTANCE = 2.4  # Å, between the clusters of one training image


class Autoencoder(nn.Module):
    """Strided convolutions to a tanh latent, and transposed convolutions to the logits of the voxels.

    It is fully convolutional, so it can train on boxes of half the side, at an eighth of the cost.
    """

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        for outer, inner in itertools.pairwise([1, *channels]):
            encoder += [nn.Conv3d(outer, inner, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
            decoder[:0] = [nn.LeakyReLU(0.2, inplace=True), nn.ConvTranspose3d(inner, outer, 4, 2, 1)]
        # Without biases, the empty image of an absent species encodes to zeros.
        self.encoder = nn.Sequential(*encoder, nn.Conv3d(channels[-1], 8, 1, bias=False), nn.Tanh())
        self.decoder = nn.Sequential(nn.Conv3d(8, channels[-1], 1), *decoder)
        for layer in self.modules():
            if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
                fan_in = 8 * layer.in_channels if layer.transposed else layer.weight[0].numel()
                nn.init.normal_(layer.weight, std=(2 / fan_in) ** 0.5)
                if layer.bias is not None:
                    nn.init.constant_(layer.bias, -5.0 if layer.out_channels == 1 else 0.0)

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))

    @torch.no_grad()
    @use_exact_convolutions()
    def encode_image(self, image: Image) -> NDArray[np.float32]:
        """Return the latent vector of an image, shape (LATENT_SIZE,)."""
        return self.encoder(_to_tensor([image])).flatten().cpu().numpy()

    @torch.no_grad()
    def reconstruct_image(self, image: Image) -> Image:
        """Encode and decode an image."""
        return self(_to_tensor([image])).sigmoid()[0, 0].cpu().numpy()


def _to_tensor(images: Sequence[Image]) -> Tensor:
    return torch.as_tensor(np.array(images), device=get_device())[:, None]


def _orthogonalise_gradient(gradient: Tensor) -> Tensor:
    """Orthogonalise `gradient` approximately, with the Newton-Schulz iteration of the Muon optimiser."""
    matrix = gradient.flatten(1) / (gradient.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view_as(gradient)


def _run_training_round(
    network: Autoencoder, sample_batch: Callable[[int], list[Image]], step_count: int, peak_rate: float
) -> None:
    """Train the inner kernels with Muon, which converges much faster here, and the rest with Adam.

    `torch.optim.Muon` does not apply: it takes only two-dimensional parameters.

    :param network: The autoencoder, which is updated in place.
    :param sample_batch: Returns the batch of images for a step index.
    :param step_count: The number of optimiser steps.
    :param peak_rate: The maximum learning rate of Muon. Adam uses one third of the Muon rate.
    """
    kernels = [
        tensor for tensor in network.parameters() if tensor.shape[2:] == (4, 4, 4) and tensor.shape[1] > 1
    ]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    others = [tensor for tensor in network.parameters() if all(tensor is not kernel for kernel in kernels)]
    adam = torch.optim.Adam(others, betas=(0.9, 0.99))
    for step in range(step_count):
        rate = peak_rate * min((step + 1) / 20, 1, 1.5 * (1 - step / step_count))
        adam.param_groups[0]["lr"] = rate / 3
        images = _to_tensor(sample_batch(step))
        network.zero_grad()
        (100 * functional.binary_cross_entropy_with_logits(network(images), images)).backward()
        adam.step()
        with torch.no_grad():
            for kernel, momentum in zip(kernels, momenta, strict=True):
                assert kernel.grad is not None
                kernel.sub_(
                    rate * _orthogonalise_gradient(kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.1), 0.9))
                )


def _train_autoencoder(
    name: str,
    sample_batch: Callable[[int], list[Image]],
    measure_recovery: Callable[[Autoencoder], float],
    step_count: int,
    settings: TrainingSettings,
) -> Arrays:
    with use_seed(settings.seed):
        network = Autoencoder(CHANNELS[name]).to(get_device())
        for round_index in range(settings.autoencoder_rounds):
            logger.info("training the autoencoder of the %s: round %d", name, round_index + 1)
            _run_training_round(network, sample_batch, step_count, 0.03 * 0.6**round_index)
            recovery = measure_recovery(network)
            if recovery >= settings.recovery:
                break
        else:
            logger.warning(
                "Only %.1f%% of the %s are reconstructed to within a voxel: raise autoencoder_rounds.",
                100 * recovery,
                name,
            )
    return to_arrays(network) | {"recovered": np.array(recovery)}


def measure_atom_recovery(network: Autoencoder, clusters: Sequence[FloatArray]) -> float:
    """Return the fraction of atoms that are reconstructed to within a voxel. Spurious peaks count as errors.

    :param clusters: The positions in Å of one species in one structure, each of shape (atom_count, 3).
    """
    match_count = total_count = 0
    for cluster in clusters:
        peaks = voxels.locate_atoms(network.reconstruct_image(voxels.render_atoms(cluster)))
        distances = np.linalg.norm(cluster[:, None] - peaks, axis=2).min(axis=1, initial=np.inf)
        match_count += int((distances < voxels.VOXEL_SIZE).sum())
        total_count += max(len(cluster), len(peaks))
    return match_count / total_count


def train_atom_autoencoder(clusters: Sequence[FloatArray], settings: TrainingSettings) -> Arrays:
    """Train the autoencoder of the atom images.

    :param clusters: The positions in Å of one species in one structure, each of shape (atom_count, 3).
    :return: The weights, and the reconstruction rate under the key `recovered`.
    """
    rng = np.random.default_rng(settings.seed)

    def sample_image(grid_size: int) -> Image:
        """Render several clusters, some of them translated at random to generalise to new structures."""
        side, positions = grid_size * voxels.VOXEL_SIZE, np.zeros((0, 3))
        for index in range(rng.integers(1, grid_size // 12 + 1)):
            cluster = clusters[int(rng.integers(len(clusters)))]
            if index or rng.random() < 0.4:
                offset = rng.uniform(0, side, 3) * (rng.random(3) < 0.75)
                cluster = cluster - cluster[rng.integers(len(cluster))] + offset
            distances = np.linalg.norm(cluster[:, None] - positions, axis=2).min(axis=1, initial=np.inf)
            is_valid = ((cluster >= 0) & (cluster < side)).all(axis=1) & (distances > _MIN_CLUSTER_DISTANCE)
            positions = np.r_[positions, cluster[is_valid]]
        return voxels.render_atoms(positions, grid_size)

    evaluation_set = [clusters[row] for row in rng.permutation(len(clusters))[:_EVALUATION_COUNT]]
    return _train_autoencoder(
        "atoms",
        lambda step: list(map(sample_image, [48] * 2 if step % 2 else [32] * 6)),
        lambda network: measure_atom_recovery(network, evaluation_set),
        settings.autoencoder_steps,
        settings,
    )


def train_lattice_autoencoder(cells: Sequence[FloatArray], settings: TrainingSettings) -> Arrays:
    """Train the autoencoder of the lattice images.

    :param cells: The lattice vectors in Å, each of shape (3, 3).
    :return: The weights, and under the key `recovered` the fraction of the lattices whose three lengths are
        reconstructed to within a voxel of their grid.
    """
    rng = np.random.default_rng(settings.seed)
    evaluation_set = [cells[row] for row in rng.permutation(len(cells))[:_EVALUATION_COUNT]]

    def sample_batch(step: int) -> list[Image]:
        rows = rng.integers(len(cells), size=4)
        return [voxels.render_lattice(cells[row] * rng.uniform(0.9, 1.1, (3, 1))) for row in rows]

    def measure_recovery(network: Autoencoder) -> float:
        images = (network.reconstruct_image(voxels.render_lattice(cell)) for cell in evaluation_set)
        lengths = np.sqrt([abs(voxels.fit_lattice_metric(image).diagonal()) for image in images])
        errors = abs(lengths / np.linalg.norm(evaluation_set, axis=2) - 1).max(axis=1)
        return float(np.mean(errors < 1 / voxels.LATTICE_GRID_SIZE))

    step_count = -(-settings.autoencoder_steps // 3)
    return _train_autoencoder("lattices", sample_batch, measure_recovery, step_count, settings)
