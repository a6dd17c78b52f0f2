"""Training the binary and three-class networks with early stopping, on the CPU or a CUDA device."""

import contextlib
import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.screening import splits
from aiida_topoml.screening.learner import Arrays, Examples, Learner, Weights, fit_calibration

OUTPUT_COUNTS = {"binary": 1, "three_class": 3}  # by head
_METADATA_KEYS = ("history", "recovered")  # stored beside the state of a network


def get_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextlib.contextmanager
def use_exact_convolutions() -> Iterator[None]:
    """Make cuDNN deterministic and disable TF32, so that CUDA results are reproducible and match the CPU."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@contextlib.contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Make torch reproducible within the context, and restore the caller's random state afterwards."""
    with torch.random.fork_rng(range(torch.cuda.device_count())), use_exact_convolutions():
        torch.manual_seed(seed)
        yield


def to_arrays(network: nn.Module) -> Arrays:
    """Copy the state of a network to NumPy arrays."""
    return {name: values.cpu().numpy().copy() for name, values in network.state_dict().items()}


def restore_network[T: nn.Module](factory: Callable[[], T], arrays: Arrays) -> T:
    """Create a network in evaluation mode from stored weights.

    :param factory: Creates the untrained network.
    :param arrays: A result of `to_arrays`.
    """
    with use_seed(0):
        network = factory()
    network.load_state_dict(
        {name: torch.tensor(arrays[name]) for name in arrays if name not in _METADATA_KEYS}
    )
    return network.to(get_device()).eval()


def _compute_loss(outputs: Tensor, classes: Tensor) -> Tensor:
    if outputs.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], (classes > 0).float())
    return functional.cross_entropy(outputs, classes)


def _flatten_copies(examples: Examples) -> tuple[list[Any], Tensor]:
    """Return the augmented copies of all examples, and the class of each copy."""
    classes = examples.classes.repeat([len(copies) for copies in examples.inputs])
    return [item for copies in examples.inputs for item in copies], torch.as_tensor(
        classes, device=get_device()
    )


class NetworkLearner(Learner):
    """A binary and a three-class network. An input is a list of augmented copies, the original first."""

    batch_size: ClassVar[int]

    @abstractmethod
    def create_network(self, output_count: int) -> nn.Module:
        """Create an untrained network that maps a list of copies to logits, shape (n, output_count)."""

    @abstractmethod
    def create_optimiser(self, network: nn.Module, head: str) -> torch.optim.Optimizer:
        """Create the optimiser of the network for `head`, a key of `OUTPUT_COUNTS`."""

    @torch.no_grad()
    @use_exact_convolutions()
    def _evaluate_network(self, network: nn.Module, copies: Sequence[Any]) -> Tensor:
        starts = range(0, len(copies), self.batch_size)
        return torch.cat([network.eval()(copies[start : start + self.batch_size]) for start in starts])

    def _train_network(self, head: str, train: Examples, validation: Examples) -> Arrays:
        """Return the weights with the lowest validation loss, and the `history` of both losses.

        :param head: The key in `OUTPUT_COUNTS` of the network to train.
        :param train: The training examples.
        :param validation: The examples for early stopping.
        """
        settings, network = self.settings, self.create_network(OUTPUT_COUNTS[head]).to(get_device())
        optimiser = self.create_optimiser(network, head)
        (inputs, classes), (validation_inputs, validation_classes) = map(_flatten_copies, (train, validation))
        history, best_network, best_epoch = [], network, settings.warm_up
        for epoch in range(settings.epochs):
            network.train()
            train_loss = 0.0
            for rows in torch.randperm(len(inputs)).tensor_split(-(-len(inputs) // self.batch_size)):
                loss = _compute_loss(network([inputs[row] for row in rows.tolist()]), classes[rows])
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
                train_loss += loss.item() * len(rows) / len(inputs)
            validation_loss = _compute_loss(
                self._evaluate_network(network, validation_inputs), validation_classes
            )
            history.append((train_loss, validation_loss.item()))
            if epoch == best_epoch or (epoch > best_epoch and history[-1][1] < history[best_epoch][1]):
                best_network, best_epoch = copy.deepcopy(network), epoch
            if epoch >= best_epoch + settings.patience:
                break
        return to_arrays(best_network) | {"history": np.array(history)}

    def fit(self, examples: Examples, excluded_formulas: Sequence[str] = ()) -> Weights:
        # The split is by material, so augmented copies stay together. Prefer a fold with both classes.
        masks = splits.get_validation_masks(examples.groups, examples.classes > 0, self.settings.seed)
        masks.sort(key=lambda mask: -len(set(examples.classes[mask] > 0)))
        train, validation = (examples[~masks[0]], examples[masks[0]]) if masks else (examples, examples)
        with use_seed(self.settings.seed):
            weights = {head: self._train_network(head, train, validation) for head in OUTPUT_COUNTS}
        logits = self.compute_outputs(weights, validation.inputs)[0]
        return weights | {"calibration": fit_calibration(logits, validation.classes > 0)}

    def compute_outputs(self, weights: Weights, inputs: Sequence[Any]) -> tuple[FloatArray, FloatArray]:
        networks = (
            restore_network(partial(self.create_network, count), weights[head])
            for head, count in OUTPUT_COUNTS.items()
        )
        originals = [copies[0] for copies in inputs]
        binary, three_class = (
            self._evaluate_network(network, originals).double().cpu() for network in networks
        )
        return binary[:, 0].numpy(), three_class.softmax(dim=1).numpy()
