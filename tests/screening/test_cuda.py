"""The networks on a CUDA device."""

import numpy as np
import pytest
import torch

from aiida_topoml import screening
from aiida_topoml.io import records
from aiida_topoml.screening import Materials, TrainingSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("architecture", ["graph", "voxel-cnn"])
def test_cuda_training_is_reproducible_and_agrees_with_cpu_inference(
    architecture, labelled, pool_layers, compute_scores, monkeypatch
):
    settings = TrainingSettings(
        architecture, folds=2, epochs=20, pretraining_epochs=3, autoencoder_steps=200, recovery=0
    )
    pretraining, random_state = Materials.from_atoms(pool_layers), torch.cuda.get_rng_state()
    torch.cuda.reset_peak_memory_stats()
    model, repeated = (screening.train(labelled, settings, pretraining=pretraining) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert torch.equal(torch.cuda.get_rng_state(), random_state)
    files = records.dump(model)
    assert files == records.dump(repeated)

    cuda_scores = compute_scores(model, pool_layers)
    assert np.ptp(cuda_scores) > 1e-3
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    restored = records.load(screening.Classifier, files.__getitem__)
    assert compute_scores(restored, pool_layers) == pytest.approx(cuda_scores, abs=1e-5)
