"""Tests of the label data node, and of reusing labels from version 1 of `label_model`."""

from dataclasses import replace
from pathlib import Path

import pytest
from aiida import orm
from aiida.common.links import LinkType
from aiida.tools.archive import import_archive

from aiida_topoml import electronic
from aiida_topoml.data import LabelData
from aiida_topoml.electronic import LabelSettings, builtin_model
from aiida_topoml.electronic.labels import build_label_without_model
from aiida_topoml.workflows.campaign import find_outdated_tasks
from aiida_topoml.workflows.label import LabelWorkChain, is_label_current


def test_magnetic_moment_is_queryable_and_printed():
    label = build_label_without_model("not_applicable", "the layer is a ferromagnet", "FeCl2", 30)
    node = LabelData(replace(label, magnetic_moment=4.0, magnetic_energy_gain=1.43)).store()
    query = orm.QueryBuilder().append(LabelData, filters=LabelData.fields.magnetic_moment > 3)
    assert node.pk in [match.pk for match in query.all(flat=True)]
    assert node.get_description() == "FeCl2: not applicable, 4.00 µB"
    assert "4.00 µB per cell, 1.43 eV" in node.format_details()[1]


def test_magnetic_moment_of_a_model_is_copied_to_its_label(compute_label):
    model = builtin_model("bhz")
    assert compute_label(model).summary()["magnetic_moment"] is None
    assert compute_label(replace(model, magnetic_moment=0.0)).summary()["magnetic_moment"] == 0


def test_stored_label_of_version_1_is_reusable():
    import_archive(Path(__file__).parents[1] / "data" / "format_1.aiida")
    (label,) = (node for node in orm.load_group("format-1").nodes if node.label == "label")
    process = label.creator.caller
    assert LabelWorkChain.is_reusable(process, find_outdated_tasks(process))
    inputs = process.base.links.get_incoming(link_type=LinkType.INPUT_WORK).nested()
    overrides = {section: node.get_dict() for section, node in inputs["parameters"].items()}
    assert overrides["label"].pop("max_time_reversal_residual") == 0.5
    current_inputs = inputs | {
        "parameters": {section: orm.Dict(value) for section, value in overrides.items()}
    }
    assert LabelWorkChain.compute_fingerprint(inputs) == LabelWorkChain.compute_fingerprint(current_inputs)


@pytest.mark.parametrize(("name", "is_current"), [("ferromagnet", False), ("empty_band_noise", True)])
def test_label_with_restored_time_reversal_is_current_only_for_noise(
    read_case, compute_label, name, is_current
):
    model = read_case(name, 2)
    stored = compute_label(model, max_exchange_splitting=10)
    assert stored.topological_class == "odd"
    assert is_label_current(model, stored, LabelSettings()) == is_current


def test_label_decided_by_an_assumed_spin_frame_is_not_current(read_case, compute_label):
    model = read_case("bilayer_swapped_pairs", 4)
    stored = compute_label(replace(model, spin_source="model"))
    assert stored.topological_class == "trivial"
    assert not is_label_current(model, stored, electronic.LabelSettings())
