"""The voxel CNN and the graph network."""

from dataclasses import replace

import numpy as np
import pytest
from ase.build import mx2

from aiida_topoml import screening
from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.plotting import screening as plots
from aiida_topoml.screening import (
    Materials,
    TrainingSettings,
    autoencoders,
    network_training,
    voxel_model,
    voxels,
)
from aiida_topoml.screening.classifier import create_learner
from aiida_topoml.structures import find_layer

SHORT_TRAINING = {"folds": 2, "epochs": 3, "patience": 1}
CNN_SETTINGS = TrainingSettings(
    "voxel-cnn", permutations=2, autoencoder_steps=6, autoencoder_rounds=1, recovery=0, **SHORT_TRAINING
)
LAYER = find_layer(mx2("MoS2", vacuum=8))


@pytest.fixture(scope="module")
def small_set(build_layers):
    return Materials.from_atoms(build_layers()[:3] + build_layers()[-3:])


@pytest.fixture(scope="module")
def cnn(small_set):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(autoencoders, "_EVALUATION_COUNT", 2)
        return screening.train(small_set, CNN_SETTINGS)


def test_atoms_and_lattice_are_recovered_from_their_images():
    for numbers, positions, cell in voxels.build_views(LAYER, 6):
        sulphur = positions[numbers == 16]
        image = voxels.render_atoms(sulphur)
        assert (image.shape, voxels.render_lattice(cell).shape) == ((64,) * 3, (32,) * 3)
        distances = np.linalg.norm(voxels.locate_atoms(image)[:, None] - sulphur, axis=2)
        assert np.sort(distances.min(axis=1)) == pytest.approx([0, 0], abs=1e-3)
        assert voxels.fit_lattice_metric(voxels.render_lattice(cell)) == pytest.approx(
            cell @ cell.T, abs=1e-2
        )


def test_axis_permutations_preserve_distances():
    views = voxels.build_views(LAYER, 6)
    distances = [np.linalg.norm(positions - positions[:, None], axis=2) for _, positions, _ in views]
    assert np.ptp(distances, axis=0).max() < 1e-9
    assert len({(positions.round(3).tobytes(), cell.round(3).tobytes()) for _, positions, cell in views}) == 6


def test_autoencoder_training_reaches_full_recovery():
    cells = [np.diag([4.0, 5.0, 6.0])]
    untrained, trained = (
        autoencoders.train_lattice_autoencoder(
            cells, TrainingSettings(autoencoder_steps=steps, autoencoder_rounds=3)
        )
        for steps in (1, 360)
    )
    assert (untrained["recovered"], trained["recovered"]) == (0, 1)


def test_sparse_encoding_equals_encoding_all_79_species(cnn):
    learner, (numbers, positions, cell) = (
        create_learner(CNN_SETTINGS, cnn.shared),
        voxels.build_views(LAYER)[0],
    )
    rows = [
        learner.autoencoders["atoms"].encode_image(voxels.render_atoms(positions[numbers == number]))
        for number in voxels.SPECIES
    ]
    dense = np.array([*rows, learner.autoencoders["lattices"].encode_image(voxels.render_lattice(cell))])
    assert dense.shape == (80, 512)
    assert dense.any(axis=1).sum() == 3
    image = voxel_model.to_dense_images([learner.encode_view(voxels.View(numbers, positions, cell))])[
        0, 0
    ].numpy()
    assert (image == dense.reshape(160, 256)).all()


def test_stored_cnn_gives_identical_scores(cnn, pool_layers, compute_scores):
    loaded = records.load(screening.Classifier, records.dump(cnn).__getitem__)
    assert {*loaded.shared, *loaded.weights} == {"atoms", "lattices", "binary", "three_class", "calibration"}
    scores = compute_scores(cnn, pool_layers[:3])
    assert len(set(scores)) == 3
    assert (compute_scores(loaded, pool_layers[:3]) == scores).all()
    assert len(plots.plot_losses(loaded).axes) == 2


def test_autoencoders_are_reused_and_augmented_copies_stay_together(cnn, small_set, monkeypatch):
    recorded_splits, original = [], network_training.NetworkLearner._train_network

    def record_split(self, head, train, validation):
        recorded_splits.append((set(train.formulas), set(validation.formulas), len(train.inputs[0])))
        return original(self, head, train, validation)

    monkeypatch.setattr(network_training.NetworkLearner, "_train_network", record_split)
    retrained = screening.train(small_set, replace(CNN_SETTINGS, seed=1, epochs=1), autoencoders=cnn)
    assert records.dump(retrained.shared) == records.dump(cnn.shared)
    assert all(copies == 2 for *_, copies in recorded_splits)
    assert not recorded_splits[-1][0] & recorded_splits[-1][1]
    with pytest.raises(InputError, match="Only the model voxel-cnn"):
        screening.train(small_set, autoencoders=cnn)


def test_cnn_reports_unsupported_structures(cnn, build_honeycomb):
    large = build_honeycomb("In", "As") * (5, 1, 1)
    large.rattle(0.05)
    ranking = screening.rank(cnn, Materials.from_atoms([large, build_honeycomb("Xe", "O")]))
    assert "outside_box" in ranking.candidates[0].flags
    assert "noble gases" in ranking.skipped[0].reason


@pytest.mark.parametrize(("binary", "disagree"), [(-50, False), (50, True)])
def test_disagreeing_networks_are_flagged(cnn, small_set, binary, disagree):
    bias_key = list(cnn.weights["binary"])[-2]
    biases = {"binary": [binary], "three_class": [50, 0, 0]}
    forced = {head: cnn.weights[head] | {bias_key: np.float32(bias)} for head, bias in biases.items()}
    ranking = screening.rank(replace(cnn, weights=cnn.weights | forced), small_set)
    assert {"networks_disagree" in candidate.flags for candidate in ranking.candidates} == {disagree}


def test_graph_network_converges_stops_early_and_is_cell_invariant(labelled, pool_layers, compute_scores):
    settings = TrainingSettings("graph", folds=2, epochs=60, patience=4, pretraining_epochs=2)
    model = screening.train(labelled, settings, pretraining=Materials.from_atoms(pool_layers))
    losses = model.weights["binary"]["history"]
    assert losses[-1, 0] < losses[0, 0] / 2
    lengths = [
        (len(arrays["history"]), arrays["history"][:, 1].argmin())
        for arrays in map(model.weights.get, network_training.OUTPUT_COUNTS)
    ]
    assert all(length == min(best + 5, 60) for length, best in lengths)
    first, second = compute_scores(model, [pool_layers[5], (pool_layers[5] * (2, 1, 1))[::-1]])
    assert first == pytest.approx(second, abs=1e-5)
