"""Archives of the current release and of earlier releases."""

import contextlib
import hashlib
import json
from pathlib import Path

import pytest
from aiida import orm
from aiida.tools.archive import create_archive, import_archive

from aiida_topoml import electronic, learning, photonics, queries, screening
from aiida_topoml.cli import figures
from aiida_topoml.data import CrystalsData, FormulasData, KanData
from aiida_topoml.data.conversion import get_node_classes
from aiida_topoml.errors import InputError
from aiida_topoml.io import records

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
# The results of `collect_answers` with release 0.2.0, by UUID.
EXPECTED_ANSWERS = json.loads((DATA_DIRECTORY / "format_1_answers.json").read_text())


def import_group(filename, group_label):
    import_archive(DATA_DIRECTORY / filename)
    return list(orm.load_group(group_label).nodes)


@pytest.fixture(scope="module")
def workflow_outputs(aiida_profile):
    """The archived outputs of a discovery and of a model label, with their provenance, by node label."""
    return {node.label: node for node in import_group("format_1.aiida", "format-1")}


@pytest.fixture(scope="module")
def nodes_by_kind(aiida_profile):
    """One archived node of each kind except `kan` and `formulas`, without provenance."""
    return {node.kind: node for node in import_group("format_1_more.aiida", "format-1-more")}


def compute_digest(value):
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value).encode()).hexdigest()[:16]


def collect_answers(node, output_directory):
    """Return the text exports, predictions and query results of a node, independent of primary keys."""
    answers = {}
    for export_format in sorted({"csv", "extxyz", "latex", "python", "text"} & {*node.get_export_formats()}):
        path = output_directory / f"{node.uuid}.{export_format}"
        with contextlib.suppress(InputError):  # A crystal from shapes or an image has no CSV export.
            node.export(str(path), export_format)
            answers[export_format] = compute_digest(path.read_bytes())
    if isinstance(node, KanData | FormulasData):
        prediction = learning.predict(node.content, photonics.sample(500, seed=5))
        answers["prediction"] = compute_digest([prediction.classes.tolist(), prediction.in_domain.tolist()])
    ancestors, links = queries.ancestors(node)
    uuids = {ancestor.pk: ancestor.uuid for ancestor in ancestors}
    structure = queries.structure_behind(node)
    return answers | {
        "links": compute_digest(
            sorted((uuids[source], uuids[target], label) for source, target, label in links)
        ),
        "tasks": " ".join(sorted(entry.name for entry in queries.lineage(node).entries if entry.is_process)),
        "ingredients": sorted(  # The name of a "given" node is its description, which is only for display.
            f"{kind} {value}" if kind == "given" else f"{kind} {name} {value}"
            for kind, name, value, _ in queries.ingredients(node)
        ),
        "models": sorted(model.uuid for model in queries.models_using(node)),
        "sampling": queries.sampling_behind(node),
        "structure": structure and structure.uuid,
    }


def assert_record_is_preserved(stored, loaded, path):
    """Assert that every value in a stored record is in the loaded content, which may have further fields."""
    if isinstance(stored, dict) and "$array" in stored:
        assert loaded is not None, path
    elif isinstance(stored, dict):
        for key, value in stored.items():
            assert_record_is_preserved(value, loaded[key], f"{path}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(stored, loaded, strict=True)):
            assert_record_is_preserved(*pair, f"{path}.{index}")
    else:
        assert loaded == stored, path


def test_imported_models_predict_and_export_identically_in_another_profile(discovery, shell, tmp_path):
    create_archive([discovery], filename=tmp_path / "discovery.aiida")
    crystals = photonics.sample(2000, seed=5)
    CrystalsData(crystals).export(str(tmp_path / "crystals.csv"))
    shell("verdi", "presto", "--use-zeromq")
    shell("verdi", "archive", "import", "discovery.aiida")
    for model in (discovery.outputs.kan, discovery.outputs.formulas):
        stdout = shell("aiida-topoml", "photonic", "predict", model.uuid, "crystals.csv", "--json").stdout
        expected_classes = learning.predict(model.content, crystals).classes.tolist()
        assert [row["class"] for row in json.loads(stdout)["crystals"]] == expected_classes
        exported = shell("verdi", "data", "topoml", "export", model.uuid, "--format", "json").stdout
        model.export(str(tmp_path / "expected.json"), overwrite=True)
        assert json.loads(exported) == json.loads((tmp_path / "expected.json").read_text())


def test_exports_predictions_and_queries_match_release_0_2_0(workflow_outputs, nodes_by_kind, tmp_path):
    answers = {uuid: collect_answers(orm.load_node(uuid), tmp_path) for uuid in EXPECTED_ANSWERS}
    assert answers == EXPECTED_ANSWERS


def test_format_1_records_load_without_loss(workflow_outputs, nodes_by_kind):
    assert set(nodes_by_kind) | {"kan", "formulas", "band_symmetry"} == set(get_node_classes())
    for node in map(orm.load_node, EXPECTED_ANSWERS):
        assert node.base.attributes.get("format_version") == 1
        record = json.loads(node.base.repository.get_object_content(records.RECORD_FILENAME))
        assert_record_is_preserved(record["content"], records.to_json(node.content), node.kind)
        assert node.get_description()
        assert node.format_details()


def test_format_1_workflow_outputs_are_plotted_and_reproduced(workflow_outputs):
    assert isinstance(workflow_outputs["bands"], orm.BandsData)
    for node in workflow_outputs.values():
        assert node.base.attributes.get("format_version") == 1
        assert figures.plot_node(node, figures.get_figure_names(node)[0]).axes
    for name in ("dataset", "designs", "rods"):
        crystals = workflow_outputs[name].content
        assert (photonics.label(crystals).labels.classes == crystals.labels.classes).all()
    test_set = workflow_outputs["kan"].creator.inputs.test.content
    for model in (workflow_outputs["kan"], workflow_outputs["formulas"]):
        expected_accuracy = model.base.attributes.get("test_accuracy")
        assert learning.score(model.content, test_set) == pytest.approx(expected_accuracy)
    model, label = workflow_outputs["model"].content, workflow_outputs["label"].content
    assert electronic.spin_chern(model).value == label.spin_chern.value == 1
    assert queries.sampling_behind(workflow_outputs["designs"])[0]["seed"] == 1


def test_format_1_content_is_stored_again_with_the_same_attributes(nodes_by_kind):
    for node in nodes_by_kind.values():
        copy = type(node)(node.content).store()
        assert set(copy.base.repository.list_object_names()) >= set(node.base.repository.list_object_names())
        assert {
            key: copy.base.attributes.get(key) for key in node.base.attributes.all
        } == node.base.attributes.all


def test_format_1_invariant_and_ranking_are_reproduced(nodes_by_kind):
    model, label, classifier, materials, stored_ranking = (
        nodes_by_kind[kind].content
        for kind in ("tight_binding", "label", "classifier", "materials", "ranking")
    )
    assert electronic.z2(model).value == label.z2.value == 1
    scores = {
        candidate.row: candidate.score for candidate in screening.rank(classifier, materials).candidates
    }
    expected_scores = {candidate.row: candidate.score for candidate in stored_ranking.candidates}
    assert scores == pytest.approx(expected_scores, abs=1e-6)
