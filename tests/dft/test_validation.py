"""DFT validation of ranked candidates, and retraining with the resulting labels."""

import shlex

import ase.io
import pytest
from aiida import orm
from ase import Atoms

from aiida_topoml import queries
from aiida_topoml.structures import honeycomb

pytestmark = [pytest.mark.programs("qe"), pytest.mark.usefixtures("dft_profile")]


def build_layer(formula, constant, buckling, **info):
    atoms = honeycomb(formula, constant, buckling)
    atoms.info = {"uid": formula, **info}
    return atoms


def test_the_best_new_candidate_is_labelled_and_added_to_the_training_set(topoml):
    known = [build_layer("BN", 2.51, 0, label="trivial"), build_layer("P2", 3.29, 1.24, label="trivial")]
    known += [build_layer("Sn2", 4.67, 0.85, label="odd"), build_layer("HgTe", 4.73, 0.51, label="odd")]
    ase.io.write("known.extxyz", known)
    ase.io.write("pool.extxyz", [*known, build_layer("Bi2", 4.33, 1.74), build_layer("Pb2", 4.93, 0.92)])
    # Add another structure's label to the model's ancestors. Its electron count determines it without DFT.
    ase.io.write("metal.extxyz", Atoms("Sb", cell=[3, 3, 20], pbc=True))
    unrelated_label = topoml("material", "label", "metal.extxyz", "--json")["process"]
    first = topoml("screen", "train", "known.extxyz", unrelated_label, "--protocol", "fast", "--json")
    assert "Its label is" in first["skipped"][0]["reason"]

    arguments = ("screen", "rank", first["outputs"]["model"], "pool.extxyz", "--protocol", "fast")
    result = topoml(*arguments, "--validate", 2)
    assert "'Pb2' is skipped" in result.stderr
    assert "of Bi2" in result.stdout
    retrain_arguments = shlex.split(result.stdout.partition("Train again with `")[2].partition("`")[0])[1:]
    second = topoml(*retrain_arguments, "--protocol", "fast", "--json")

    dataset, model = (orm.load_node(second["outputs"][name]) for name in ("dataset", "model"))
    new = dataset.content.members[-1]
    assert (len(dataset.content), new.id, new.formula) == (5, "Bi2", "Bi")
    assert (new.label, new.origin) == ("odd", "spin-chern")
    (label,) = orm.load_node(second["process"]).inputs.labels.values()
    assert [node.pk for node in queries.models_using(label)] == [model.pk]
    assert orm.load_node(first["outputs"]["model"]).pk in {node.pk for node in queries.lineage(label).entries}
