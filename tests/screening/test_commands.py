"""The commands `screen train` and `screen rank`, and the AiiDA nodes that they create."""

import csv
import json
from pathlib import Path

import ase.io
import pytest
from aiida import orm
from aiida.plugins import WorkflowFactory
from aiida.tools.archive import create_archive

from aiida_topoml import queries
from aiida_topoml.cli import figures
from aiida_topoml.cli.data import topoml as data
from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.settings import get_section

pytestmark = pytest.mark.usefixtures("input_files")

TRAIN = ("screen", "train", "labelled.extxyz", "--overrides", "small.yaml")


def test_model_is_trained_ranked_shown_and_archived(topoml, shell):
    trained = topoml(*TRAIN, "--pretrain", "pool.extxyz", "--origin", "wilson-loop", "--json")
    assert {"roc_auc", "average_precision", "recall_even", "calibration_error"} <= trained["metrics"].keys()
    assert {row["origin"] for row in trained["label_origins"]} == {"wilson-loop"}
    model = orm.load_node(trained["outputs"]["model"])
    filenames = {entry.name for entry in queries.ingredients(model) if entry.kind == "file"}
    assert filenames == {"labelled.extxyz", "pool.extxyz"}

    arguments = ("screen", "rank", model.uuid, "pool.extxyz", "--min-gap", 0.3, "--json")
    ranked = topoml(*arguments, "-o", "ranking.csv")
    assert {"id", "score", "class", "in_domain"} <= ranked["materials"][0].keys()
    assert (len(ranked["materials"]), len(ranked["filtered"])) == (13, 3)
    rows = list(csv.DictReader(Path("ranking.csv").read_text().splitlines()))[:13]
    assert [float(row["score"]) for row in rows] == [entry["score"] for entry in ranked["materials"]]
    assert "exists" in topoml(*arguments, "-o", "ranking.csv", status=2).stderr

    ranking, dataset = orm.load_node(ranked["outputs"]["ranking"]), model.creator.inputs.dataset
    for node, expected in ((model, "majority class"), (ranking, "unseen"), (dataset, "wilson-loop")):
        assert expected in topoml("show", node.pk, program=data).stdout
        for name in set(figures.get_figure_names(node)) - {"losses", "provenance"}:
            assert figures.plot_node(node, name).axes[0].has_data()

    create_archive([model], filename="model.aiida")
    shell("verdi", "presto", "--use-zeromq")
    shell("verdi", "archive", "import", "model.aiida")
    assert json.loads(shell("aiida-topoml", *arguments).stdout)["materials"] == ranked["materials"]


def test_job_and_calcfunction_train_identical_models(topoml):
    in_process, as_job = (
        topoml(*TRAIN, *options, "--json") for options in ((), ("--code", get_local_code().uuid))
    )
    first, second = (orm.load_node(entry["outputs"]["model"]) for entry in (in_process, as_job))
    assert isinstance(second.creator, orm.CalcJobNode)
    assert first.base.repository.hash() == second.base.repository.hash()


def test_invalid_input_starts_no_process(topoml, layers, labelling, count_processes):
    ase.io.write("trivial.extxyz", layers[:3])
    before = count_processes()
    for arguments, message in (
        (["train", "trivial.extxyz"], "one class"),
        (["train", "pool.extxyz"], "has no label"),
        (["train", "missing.extxyz"], "no file"),
        (["train"], "No training data"),
        (["train", "labelled.extxyz", "--pretrain", "labelled.extxyz"], "not among the labelled"),
        (["train", "labelled.extxyz", "--model", "graph", "--use-gaps"], "structures only"),
        (["train", "labelled.extxyz", labelling.pk], "not computed from a structure"),
        (["train", "--group", "nowhere"], "no group"),
        (["rank", labelling.outputs.label.pk, "pool.extxyz"], "ClassifierData"),
        (["rank", 1, "pool.extxyz", "--validate", -1], "-1"),
    ):
        assert message in topoml("screen", *arguments, status=2).stderr
    assert count_processes() == before


@pytest.mark.parametrize("name", ["train", "screen"])
@pytest.mark.parametrize("protocol", ["fast", "balanced", "stringent"])
def test_protocols_resolve_and_reject_unknown_keys(name, protocol):
    workchain = WorkflowFactory(f"topoml.{name}")
    sections = list(map(get_section, workchain.settings_types))
    assert set(workchain.get_builder_from_protocol(protocol=protocol).parameters) == set(sections)
    with pytest.raises(ValueError, match="Unknown key"):
        workchain.get_builder_from_protocol(protocol=protocol, overrides={sections[0]: {"nothing": 1}})
