"""Accuracy and speed of the classifiers on fixed folds of labelled C2DB layers. Times are CPU seconds.

    python benchmarks/screening.py PART

All parts read the directory `materials` in TOPOML_REFERENCE_DATA. `autoencoders` writes its weights to
--weights-directory, from which `cnn`, `leak` and `encoding` read them.
"""

import argparse
import csv
import itertools
import os
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import ase.io
import numpy as np
from ase.data import atomic_masses
from sklearn.ensemble import GradientBoostingClassifier
from threadpoolctl import threadpool_limits
from timing import measure_cpu_time, print_row

from aiida_topoml import screening
from aiida_topoml.io import records
from aiida_topoml.screening import Materials, TrainingSettings, elements, metrics, splits, voxels
from aiida_topoml.screening.autoencoders import measure_atom_recovery
from aiida_topoml.screening.classifier import create_learner, cross_validate, encode_examples
from aiida_topoml.screening.learner import Examples, Weights
from aiida_topoml.screening.voxel_model import VoxelLearner, to_dense_images

CNN_SETTINGS = TrainingSettings(model="voxel-cnn")
METRICS = ("roc_auc", "average_precision", "accuracy", "recall_non_trivial", "calibration_error")
GROUPINGS = ("formula", "prototype")


def print_report(name, report, seconds):
    auc, *others = (report.estimates[key] for key in METRICS)
    interval = f"{auc.value:.3f} ({auc.low:.2f} to {auc.high:.2f})"
    print_row(name, interval, *(f"{estimate.value:.3f}" for estimate in others), f"{seconds:.0f}")


def get_data_path(name):
    return Path(os.environ["TOPOML_REFERENCE_DATA"], "materials", name)


def read_structures(name):
    return ase.io.read(get_data_path(f"{name}.extxyz"), ":")


def read_materials(name):
    return Materials.from_atoms(read_structures(name))


def read_folds(members, grouping, shuffle_count):
    with get_data_path("folds.csv").open() as table:
        rows = {row["uid"]: row for row in csv.DictReader(table)}
    columns = [f"by_{grouping}_{index}" for index in range(shuffle_count)]
    return np.array([[int(rows[material.id][column]) for material in members] for column in columns])


def prepare_learner(settings, labelled, pretraining=None, shared=None):
    learner = create_learner(settings, shared)
    learner.pretrain(labelled.members, pretraining)
    _, examples, skipped = encode_examples(learner, labelled.members)
    assert not skipped, skipped
    return learner, examples


def evaluate_model(name, settings, shuffle_count, pretraining=None, shared=None):
    labelled = read_materials("labelled")
    (learner, examples), setup_seconds = measure_cpu_time(
        prepare_learner, settings, labelled, pretraining, shared
    )
    for grouping in GROUPINGS:
        report, seconds = measure_cpu_time(
            cross_validate, learner, examples, read_folds(labelled, grouping, shuffle_count)
        )
        print_report(f"{name}, by {grouping}", report, setup_seconds + seconds)


def compute_baseline_features(atoms):
    numbers, (a, b, *_, gamma) = atoms.numbers, atoms.cell.cellpar()
    columns = (elements.NUMBERS, elements.PERIOD, elements.GROUP, elements.RADIUS, atomic_masses)
    table = np.column_stack(columns)[numbers]
    return np.hstack(
        [
            np.bincount(numbers, minlength=85)[1:85] / len(atoms),
            *(statistic(table, axis=0) for statistic in (np.mean, np.std, np.min, np.max)),
            [len(set(numbers)), len(atoms), min(a, b), max(a, b), abs(np.cos(np.radians(gamma)))],
            [atoms.cell.area(2) / len(atoms), np.ptp(atoms.positions[:, 2])],
            [atoms.info["spg_number"], atoms.info["has_inversion"]],
        ]
    )


def evaluate_baseline(grouping):
    """Cross-validate gradient boosting on the composition, the cell and the space group in the file."""
    labelled = read_materials("labelled")
    features = np.array(list(map(compute_baseline_features, read_structures("labelled"))))
    classes = np.array([screening.CLASSES.index(label) for label in labelled.labels])
    table = read_folds(labelled, grouping, ARGUMENTS.shuffles)
    scores = np.zeros(table.shape)
    for shuffle_scores, folds in zip(scores, table, strict=True):
        for is_test in (folds == fold for fold in np.unique(folds)):
            model = GradientBoostingClassifier(random_state=0, subsample=0.8, max_features=0.3)
            model.fit(features[~is_test], classes[~is_test] > 0)
            shuffle_scores[is_test] = model.predict_proba(features[is_test])[:, 1]
    return metrics.build_report(
        classes, splits.assign_groups(labelled.members), table, scores, 1 * (scores > 0.5)
    )


def run_default():
    print_row("Model", "ROC AUC", "Average precision", "Accuracy", "Recall", "Calibration error", "CPU s")
    for grouping in GROUPINGS:
        print_report(f"baseline, by {grouping}", *measure_cpu_time(evaluate_baseline, grouping))
    evaluate_model("auto", TrainingSettings(), ARGUMENTS.shuffles)


def run_pretrained():
    evaluate_model(
        "auto, pre-trained", TrainingSettings(), ARGUMENTS.shuffles, read_materials("c2db_unlabelled")
    )


def run_variants():
    evaluate_model("features", TrainingSettings(model="features"), ARGUMENTS.shuffles)
    evaluate_model("auto with use_gaps", TrainingSettings(use_gaps=True), ARGUMENTS.shuffles)


def run_graph():
    evaluate_model("graph", TrainingSettings(model="graph"), 1)


def run_autoencoders():
    learner = create_learner(CNN_SETTINGS)
    _, seconds = measure_cpu_time(learner.pretrain, read_materials("labelled").members, None)
    ARGUMENTS.weights_directory.mkdir(parents=True, exist_ok=True)
    for name, content in records.dump(learner.shared).items():
        (ARGUMENTS.weights_directory / name).write_bytes(content)
    views = [voxels.build_views(material.layer)[0] for material in read_materials("mc2d")]
    clusters = [cluster for view in views for cluster in view.clusters.values()]
    recoveries = [learner.shared[name]["recovered"] for name in ("atoms", "lattices")]
    recoveries.append(measure_atom_recovery(learner.autoencoders["atoms"], clusters))
    print_row("Atoms", "Lattices", "Atoms of MC2D, held out", "CPU s")
    print_row(*(f"{recovery:.1%}" for recovery in recoveries), f"{seconds:.0f}")


def load_autoencoders():
    return records.load(Weights, lambda name: (ARGUMENTS.weights_directory / name).read_bytes())


def run_cnn():
    evaluate_model("voxel-cnn", CNN_SETTINGS, 1, shared=load_autoencoders())


def shuffle_labels(examples, seed):
    return replace(examples, classes=np.random.default_rng(seed).permutation(examples.classes))


class BinaryLearner(VoxelLearner):
    """Trains the three-class network for one epoch only, because the score does not use it."""

    def _train_network(self, head, train, validation):
        learner = self if head == "binary" else VoxelLearner(replace(CNN_SETTINGS, epochs=1))
        return VoxelLearner._train_network(learner, head, train, validation)


def run_leak():
    """Treat each augmented copy as an independent material, and hold out a fifth of the copies."""
    _, examples = prepare_learner(CNN_SETTINGS, read_materials("labelled"), shared=load_autoencoders())
    examples = shuffle_labels(examples, 0) if ARGUMENTS.shuffled_labels else examples
    inputs = [[copy] for copies in examples.inputs for copy in copies]
    classes, formulas = (
        array.repeat(CNN_SETTINGS.permutations) for array in (examples.classes, examples.formulas)
    )
    ungrouped, learner = (
        Examples(inputs, classes, np.arange(len(inputs)), formulas),
        BinaryLearner(CNN_SETTINGS),
    )
    is_test = splits.assign_stratified_folds(ungrouped.groups, classes > 0, 5, 0) == 0
    weights, seconds = measure_cpu_time(learner.fit, ungrouped[~is_test])
    test, rows = ungrouped[is_test], np.arange(is_test.sum())
    scores, predicted, _ = learner.predict(weights, test.inputs)
    report = metrics.build_report(test.classes, rows, 0 * rows[None], scores[None], predicted[None])
    print_report("voxel-cnn, split after augmentation", report, seconds)


def run_controls():
    """Cross-validate with shuffled labels, and without any field but `label` and `uid`."""
    labelled, stripped = read_materials("labelled"), read_structures("labelled")
    for atoms in stripped:
        atoms.info = {key: atoms.info[key] for key in ("label", "uid")}
    (learner, examples), table = (
        prepare_learner(TrainingSettings(), labelled),
        read_folds(labelled, "formula", 1),
    )
    scores = cross_validate(learner, examples, table).scores
    stripped_scores = cross_validate(
        *prepare_learner(TrainingSettings(), Materials.from_atoms(stripped)), table
    ).scores
    print_row("Largest change of a score without the other fields", abs(scores - stripped_scores).max())
    reports = [cross_validate(learner, shuffle_labels(examples, seed), table) for seed in range(3)]
    print_row("ROC AUC with shuffled labels", *(report.estimates["roc_auc"].value for report in reports))


def run_encoding():
    learner, members = (
        create_learner(CNN_SETTINGS, load_autoencoders()),
        read_materials("labelled").members[::7],
    )
    encode_atoms, encode_lattice = (learner.autoencoders[name].encode_image for name in ("atoms", "lattices"))

    def encode_sparse(material):
        return to_dense_images(learner.encode_material(material))[0, 0].numpy()

    def encode_dense(material):
        ((numbers, positions, cell),) = voxels.build_views(material.layer)
        rows = [encode_atoms(voxels.render_atoms(positions[numbers == number])) for number in voxels.SPECIES]
        return np.reshape([*rows, encode_lattice(voxels.render_lattice(cell))], (160, 256))

    encode_sparse(members[0])
    images, seconds = zip(
        *(measure_cpu_time(list, map(f, members)) for f in (encode_sparse, encode_dense)), strict=True
    )
    print_row("ms for the present species", "ms for all 79", "Largest difference")
    print_row(*(1000 * total / len(members) for total in seconds), float(abs(np.subtract(*images)).max()))


def run_ranking():
    """Rank 663 structures, and ten differently strained copies of them."""
    labelled = screening.read_materials(files("aiida_topoml") / "resources" / "layers.extxyz")
    model = screening.train(labelled, TrainingSettings(folds=2))
    selected = [atoms for atoms in read_structures("pool") if len(atoms) <= ARGUMENTS.max_atoms]
    pool = list(itertools.islice(itertools.cycle(selected), 663))
    for copy_count in (1, 10):
        copies = [atoms.copy() for _ in range(copy_count) for atoms in pool]
        for index, atoms in enumerate(copies):
            atoms.set_cell(atoms.cell * (1 + index // len(pool) / 500), scale_atoms=True)
        with tempfile.TemporaryDirectory() as directory:
            ase.io.write(path := Path(directory, "pool.extxyz"), copies)
            materials, read_seconds = measure_cpu_time(screening.read_materials, path)
        ranking, rank_seconds = measure_cpu_time(screening.rank, model, materials)
        print_row(len(ranking.candidates), "ranked", read_seconds, "s to read", rank_seconds, "s to rank")


PARTS = {name.removeprefix("run_"): value for name, value in globals().items() if name.startswith("run_")}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("--shuffles", type=int, default=5, help="the number of shuffles, except for the networks")
parser.add_argument("--shuffled-labels", action="store_true", help="shuffle the labels in `leak`")
parser.add_argument("--max-atoms", type=int, default=1000, help="the largest structure in `ranking`")
parser.add_argument("--weights-directory", type=Path, default=Path("autoencoders"))

if __name__ == "__main__":
    ARGUMENTS = parser.parse_args()
    with threadpool_limits(1):
        PARTS[ARGUMENTS.part]()
