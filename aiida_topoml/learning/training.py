"""Training a sparse KAN on labelled crystals."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.learning.datasets import check_split, get_labels, select_determined, select_random_subset
from aiida_topoml.learning.domain import Domain
from aiida_topoml.learning.fitting import Problem
from aiida_topoml.learning.initialization import create_linear_network, initialise_root_nodes
from aiida_topoml.learning.kan import Kan, Layer
from aiida_topoml.learning.model import UNMEASURED
from aiida_topoml.learning.products import Product, enumerate_products, evaluate_products
from aiida_topoml.learning.pruning import (
    SplineNetwork,
    fit_remaining_edges,
    normalise_node_signs,
    train_with_pruning,
    update_knots,
)
from aiida_topoml.learning.scoring import measure_accuracy
from aiida_topoml.learning.settings import KanSettings
from aiida_topoml.learning.splines import Grid, SplineBasis
from aiida_topoml.learning.training_data import TrainingData
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.symmetry import P2

logger = logging.getLogger(__name__)

_INPUT_GRID = Grid(2)
_CLASS_GRID = Grid(3)
_SPLITTING_GRID = Grid(24, is_geometric=True)  # approximates a square root to 0.5% over six decades
_SEARCH_SAMPLE_COUNT = 6000  # Samples used to select the edges; the weights are then fitted to all samples.
_MAX_PRODUCTS = 400
_CRYSTALS_PER_SPLINE_WEIGHT = 40  # With fewer crystals per weight, the spline weights stay frozen at zero.
# Above these error rates of a linear network, a nonlinear one is trained too.
_MAX_LINEAR_CLASS_ERROR, _MAX_LINEAR_SIGN_ERROR = 0.1, 2e-3
_ALL_POINTS = range(len(P2.k_points))


def train_kan(train: Crystals, test: Crystals, settings: KanSettings | None = None) -> Kan:
    """Train a KAN with a sparsity penalty, and prune it.

    :param train: Labelled crystals for training.
    :param test: Held-out crystals. They measure the accuracy, and do not influence the network.
    :param settings: The route and the hyperparameters.
    """
    settings = settings or KanSettings()
    check_split(train, test)
    domain = Domain.from_crystals(select_determined(train))
    trainer = _Trainer(select_random_subset(train, settings.max_crystals, settings.seed), domain, settings)
    if settings.route == "classes":
        subnetworks = [trainer.train_on_classes()]
    else:
        labels = get_labels(trainer.crystals)
        if np.median(labels.errors[:, 1:] / np.abs(labels.splittings[:, 1:])) > 0.1:
            logger.warning("the median error of the splittings is over 10%: label with a tolerance of 0.01")
        subnetworks = list(map(trainer.train_on_splitting, domain.points))
    return measure_accuracy(trainer.merge_subnetworks(subnetworks), trainer.crystals, test)


@dataclass(frozen=True)
class _Subnetwork:
    """The network for a group of outputs, with its input products."""

    products: tuple[Product, ...]
    network: SplineNetwork

    def estimate_error_rate(self, data: TrainingData) -> float:
        return self.network.estimate_error_rate(data.build_problem(self.products, _SEARCH_SAMPLE_COUNT))


@dataclass(frozen=True)
class _Trainer:
    crystals: Crystals
    domain: Domain
    settings: KanSettings

    def train_on_classes(self) -> _Subnetwork:
        logger.info("training the KAN on the classes")
        settings, class_count = self.settings, P2.get_class_count(self.domain.band)
        data = TrainingData.from_crystals(self.crystals, self.domain, None, settings.augment)
        products = enumerate_products(self.crystals, settings.degree or 1, _ALL_POINTS, _MAX_PRODUCTS)
        problem, sparsity = data.build_problem(products, _SEARCH_SAMPLE_COUNT), settings.sparsity or 1e-3
        rng = np.random.default_rng(settings.seed)
        initial = create_linear_network(problem, settings.width or class_count, class_count, _CLASS_GRID, rng)
        # With linear activations, the penalty can rotate the hidden nodes into a sparse basis.
        network = train_with_pruning(initial, problem, _CLASS_GRID, sparsity, settings.steps)
        if self.has_enough_samples(network.basis.size):
            if network.estimate_error_rate(problem) > _MAX_LINEAR_CLASS_ERROR:
                initial = replace(initial, outer_trainable=initial.basis.get_trainable_mask(initial.outer))
                nonlinear = train_with_pruning(initial, problem, _CLASS_GRID, sparsity, settings.steps)
                network = min(
                    network, nonlinear, key=lambda candidate: candidate.estimate_error_rate(problem)
                )
            network = update_knots(network, problem, _CLASS_GRID)
            network = replace(network, outer_trainable=network.basis.get_trainable_mask(network.outer))
        return self.run_final_fit(products, network, data, sparsity)

    def train_on_splitting(self, point: int) -> _Subnetwork:
        logger.info("training the KAN on the splitting at %s", P2.point_names[point])
        settings = self.settings
        data = TrainingData.from_crystals(self.crystals, self.domain, point, settings.augment)
        width, sparsity = settings.width or 3, settings.sparsity or 1e-8
        rng = np.random.default_rng([settings.seed, point])

        def train_subnetwork(
            node_count: int, degree: int, points: Collection[int], limit: int
        ) -> _Subnetwork:
            products = enumerate_products(
                self.crystals, degree, points if settings.augment else _ALL_POINTS, limit
            )
            require(
                products,
                f"These components leave the bands degenerate at {P2.point_names[point]}: add components.",
            )
            problem = data.build_problem(products, _SEARCH_SAMPLE_COUNT)
            network = create_linear_network(problem, node_count, 1, _SPLITTING_GRID, rng)
            if node_count > 1 and max(map(len, products)) > 1:
                network = initialise_root_nodes(network, problem, products, _SPLITTING_GRID)
            return _Subnetwork(
                products, train_with_pruning(network, problem, _SPLITTING_GRID, sparsity, settings.steps)
            )

        best = train_subnetwork(1, settings.degree or 3, {point}, _MAX_PRODUCTS)
        if width > 1 and best.estimate_error_rate(data) > _MAX_LINEAR_SIGN_ERROR:
            # A square root halves the degree of its argument, and needs the squares, which transform like Γ.
            limit = min(_MAX_PRODUCTS, len(self.crystals) // (2 * width))
            nonlinear = train_subnetwork(width, settings.degree or 4, {0, point}, limit)
            best = min(best, nonlinear, key=lambda candidate: candidate.estimate_error_rate(data))
        network = best.network
        if self.has_enough_samples(network.basis.size):
            root_mask = network.basis.get_trainable_mask(network.outer[:, 1:])
            network = replace(network, outer_trainable=network.outer_trainable | root_mask)
        return self.run_final_fit(best.products, network, data, sparsity)

    def run_final_fit(
        self, products: tuple[Product, ...], network: SplineNetwork, data: TrainingData, sparsity: float
    ) -> _Subnetwork:
        """Remove the pruned inputs, unfreeze the splines of the others, and fit to all samples.

        :param products: The product of each input of `network`.
        :param network: The pruned network.
        :param data: The training samples.
        :param sparsity: The penalty weight of the pruning stage. This fit uses 1% of it.
        """
        network = normalise_node_signs(network)
        input_indices = np.flatnonzero(network.inner.any(axis=(1, 2))).tolist()
        products = tuple(products[index] for index in input_indices)
        basis = self.build_input_basis(products)
        inner = np.pad(network.inner[input_indices], ((0, 0), (0, basis.size - 1), (0, 0)))
        use_splines = self.has_enough_samples(basis.size * int(np.count_nonzero(inner)))
        network = replace(
            network,
            inner=inner,
            inner_trainable=basis.get_trainable_mask(inner) if use_splines else inner != 0,
        )
        problem = Problem(basis.evaluate_functions(data.build_problem(products).features[:, 0]), data.loss)
        for stage in problem.truncate_samples(_SEARCH_SAMPLE_COUNT), problem:
            network = fit_remaining_edges(network, stage, 0.01 * sparsity)
        return _Subnetwork(products, network)

    def merge_subnetworks(self, subnetworks: list[_Subnetwork]) -> Kan:
        """Merge subnetworks into one KAN with shared inputs and a block-diagonal output layer."""
        products = tuple(dict.fromkeys(product for item in subnetworks for product in item.products))
        input_basis = self.build_input_basis(products)
        hidden_basis = SplineBasis(np.vstack([item.network.basis.knots for item in subnetworks]))
        node_offsets, output_offsets = np.cumsum(
            [(0, 0)] + [item.network.outer.shape[::2] for item in subnetworks], axis=0
        ).T
        inner = np.zeros((len(products), input_basis.size, node_offsets[-1]))
        outer = np.zeros((node_offsets[-1], hidden_basis.size, output_offsets[-1]))
        for index, item in enumerate(subnetworks):
            nodes = slice(*node_offsets[index : index + 2])
            inner[list(map(products.index, item.products)), :, nodes] = item.network.inner
            outer[nodes, :, slice(*output_offsets[index : index + 2])] = item.network.outer
        layers = Layer.from_weights(input_basis, inner), Layer.from_weights(hidden_basis, outer)
        return Kan(self.settings.route, self.domain, UNMEASURED, products, layers, self.settings.augment)

    def has_enough_samples(self, spline_weight_count: int) -> bool:
        return len(self.crystals) >= _CRYSTALS_PER_SPLINE_WEIGHT * spline_weight_count

    def build_input_basis(self, products: tuple[Product, ...]) -> SplineBasis:
        coefficients = self.domain.normalise_coefficients(self.crystals.coefficients)
        return _INPUT_GRID.build_basis(evaluate_products(products, self.domain.columns, coefficients))
