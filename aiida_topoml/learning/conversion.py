"""Conversion to and from `kan.KAN`, so that pykan's plots and tools work on a stored network."""

import random
from dataclasses import replace
from typing import Any

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.learning.datasets import check_split
from aiida_topoml.learning.kan import Kan, Layer
from aiida_topoml.learning.scoring import measure_accuracy
from aiida_topoml.photonics.crystals import Crystals


def to_pykan(kan: Kan) -> Any:
    """Convert a KAN to a double-precision pykan model.

    pykan's `prune` works in single precision only: call `.float()` on the model first.

    :param kan: A trained KAN.
    :return: A `kan.KAN` that maps `kan.features(c)` to `kan.outputs(c)`.
    """
    # Importing pykan advances a global random generator, and its constructor reseeds Python, NumPy and torch.
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        import torch
        from kan import KAN

        with torch.random.fork_rng(range(torch.cuda.device_count())):
            grids = [layer.knots.shape[1] - 3 for layer in kan.layers]
            model = KAN(width=list(kan.widths), grid=grids, k=1, base_fun="identity", auto_save=False)
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
    model.double()
    for layer, target in zip(kan.layers, model.act_fun, strict=True):
        target.grid.data = torch.tensor(layer.knots)
        target.coef.data = torch.tensor(layer.heights)
        target.scale_base.data = torch.tensor(layer.slopes)
        target.scale_sp.data = torch.ones_like(target.scale_base)
        target.mask.data = torch.tensor(layer.edges, dtype=torch.float64)
    return model


def from_pykan(model: Any, like: Kan, train: Crystals, test: Crystals) -> Kan:
    """Convert a pykan model to a KAN with the same outputs, and measure its accuracy.

    :param model: A result of `to_pykan`, which may have been trained or pruned since.
    :param like: The KAN from which `model` was converted. It defines the inputs and outputs.
    :param train: The crystals for the training accuracy.
    :param test: The crystals for the test accuracy.
    """
    check_split(train, test)
    products = tuple(like.products[i] for i in model.input_id.tolist() if i < len(like.products))
    require(
        len(model.act_fun) == 2
        and (model.width_in[0], model.width_in[-1]) == (len(products), like.widths[-1])
        and all(layer.k == 1 and type(layer.base_fun).__name__ == "Identity" for layer in model.act_fun)
        and not any(multiplications for _, multiplications in model.width),
        "The architecture of the pykan model differs from that of the KAN: start from to_pykan(kan).",
    )
    require(
        not any(layer.mask.any() for layer in model.symbolic_fun)
        and not any(bias.any() for bias in model.node_bias + model.subnode_bias),
        "The pykan model has symbolic edges or biases: convert it before calling fix_symbolic.",
    )
    layers = []
    for layer, *scales in zip(model.act_fun, model.node_scale, model.subnode_scale, strict=True):
        gain = layer.mask * scales[0] * scales[1]
        tensors = layer.grid, gain * layer.scale_base, (gain * layer.scale_sp)[..., None] * layer.coef
        layers.append(Layer(*(tensor.detach().cpu().double().numpy().copy() for tensor in tensors)))
    return measure_accuracy(replace(like, products=products, layers=tuple(layers)), train, test)
