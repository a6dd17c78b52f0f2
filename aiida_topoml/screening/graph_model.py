"""The model `graph`: crystal graph networks, optionally pre-trained on gaps."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from aiida_topoml.screening.graph_network import Graph, GraphNetwork, build_graph
from aiida_topoml.screening.learner import compute_relative_gap_change, get_gap_targets
from aiida_topoml.screening.materials import Material, Materials
from aiida_topoml.screening.network_training import NetworkLearner, get_device, to_arrays, use_seed

logger = logging.getLogger(__name__)

_PRETRAINING_BATCH_SIZE = 64


class GraphLearner(NetworkLearner):
    """The graph network. Pre-training runs once for all folds, so it excludes every labelled formula."""

    batch_size = 32

    def pretrain(self, members: Sequence[Material], pretraining: Materials | None) -> None:
        if pretraining is None:
            return
        materials, gaps = get_gap_targets(pretraining)
        rows = np.flatnonzero(
            ~np.isin([item.formula for item in materials], [item.formula for item in members])
        )
        graphs, gaps = [build_graph(materials[row].layer) for row in rows], gaps[rows]
        targets = (
            torch.tensor(np.c_[np.log(gaps + 0.1), 4 * compute_relative_gap_change(gaps)])
            .float()
            .to(get_device())
        )
        batch_count, epoch_count = (
            -(-len(graphs) // _PRETRAINING_BATCH_SIZE),
            self.settings.pretraining_epochs,
        )
        with use_seed(self.settings.seed):
            network = GraphNetwork(targets.shape[1]).to(get_device())
            optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
            for epoch in range(epoch_count):
                logger.info("pre-training: epoch %d of %d", epoch + 1, epoch_count)
                optimiser.param_groups[0]["lr"] = 0.01 * min((epoch + 1) / 4, 1 - epoch / epoch_count)
                for batch in torch.randperm(len(graphs)).tensor_split(batch_count):
                    # Batch normalisation needs at least two atoms.
                    indices = batch.tolist() * (2 if len(batch) == 1 else 1)
                    optimiser.zero_grad()
                    (
                        network([graphs[index] for index in indices]) - targets[indices]
                    ).square().mean().backward()
                    optimiser.step()
        arrays = to_arrays(network)
        self.shared["pretrained"] = {name: arrays[name] for name in arrays if not name.startswith("output.")}

    def encode_material(self, material: Material, *, augment: bool = False) -> list[Graph]:
        return [build_graph(material.layer)]

    def create_network(self, output_count: int) -> nn.Module:
        network = GraphNetwork(output_count)
        state = {name: torch.tensor(values) for name, values in self.shared.get("pretrained", {}).items()}
        network.load_state_dict(state, strict=False)
        return network

    def create_optimiser(self, network: nn.Module, head: str) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), 2e-3)
