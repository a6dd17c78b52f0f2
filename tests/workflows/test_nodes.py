import json
import runpy

import numpy as np
import pytest
from aiida import orm
from aiida.common.exceptions import ValidationError
from aiida.plugins import DataFactory

from aiida_topoml import electronic, learning, photonics
from aiida_topoml.data import CrystalsData, FormulasData, KanData, LabelData, TightBindingData
from aiida_topoml.data.conversion import get_node_classes
from aiida_topoml.errors import InputError
from aiida_topoml.io import records


def test_every_kind_has_its_entry_point_and_a_format_version(nodes):
    assert all(DataFactory(f"topoml.{kind}") is node for kind, node in get_node_classes().items())
    for node in nodes.values():
        assert type(orm.load_node(node.pk)) is DataFactory(f"topoml.{node.kind}")
        assert node.base.attributes.get("format_version") == records.FORMAT_VERSION


def test_a_result_round_trips_exactly(nodes):
    for node in nodes.values():
        copy = type(node)(node.content).store()
        assert copy.base.caching.get_hash() == node.base.caching.get_hash()
    model = electronic.builtin_model("kane-mele")
    stored = orm.load_node(TightBindingData(model).store().pk).content
    assert (stored.hamiltonian([0.1, 0.27]) == model.hamiltonian([0.1, 0.27])).all()


def test_only_json_and_plain_arrays_are_stored(nodes):
    for node in nodes.values():
        for name in node.base.repository.list_object_names():
            with node.base.repository.open(name, "rb") as file:
                content = (
                    json.load(file)
                    if name == records.RECORD_FILENAME
                    else np.lib.format.read_array(file, allow_pickle=False)
                )
            assert isinstance(content, dict | np.ndarray)


def test_changing_the_content_does_not_change_the_node(nodes):
    node = nodes["dataset"]
    node.content.coefficients[:] = 0
    assert node.content.coefficients.any()


@pytest.mark.parametrize(
    ("name", "kind", "condition"),
    [
        ("dataset", CrystalsData, lambda fields: (fields.count == 600) & (fields.polarization == "tm")),
        ("designs", CrystalsData, lambda fields: fields.best_gap > -1),
        ("kan", KanData, lambda fields: fields.test_accuracy > 0.9),
        ("formulas", FormulasData, lambda fields: fields.terms < 100),
        ("model", TightBindingData, lambda fields: fields.orbitals == 4),
        ("label", LabelData, lambda fields: (fields.z2 == 1) & (fields.vortex_number == 1)),
    ],
)
def test_nodes_are_found_by_their_fields(nodes, name, kind, condition):
    filters = condition(kind.fields.attributes)
    assert nodes[name].pk in orm.QueryBuilder().append(kind, filters=filters, project="id").all(flat=True)


def test_the_attributes_count_the_classes(nodes):
    assert nodes["designs"].base.attributes.get("class_counts") == {str(target): 2 for target in range(1, 9)}


def test_an_empty_or_mistyped_node_is_not_stored(nodes):
    with pytest.raises(ValidationError, match="empty"):
        KanData().store()
    with pytest.raises(TypeError, match="wraps a Kan"):
        KanData(nodes["formulas"].content)
    node = CrystalsData(photonics.sample(2, seed=0))
    node.base.attributes.set("count", "many")
    with pytest.raises(ValidationError, match="count"):
        node.store()


def test_a_later_format_is_refused_by_name():
    files = records.dump(photonics.sample(2, seed=0))
    files[records.RECORD_FILENAME] = files[records.RECORD_FILENAME].replace(
        b'"format_version": 1', b'"format_version": 99'
    )
    with pytest.raises(InputError, match="upgrade aiida-topoml"):
        records.load(photonics.Crystals, files.__getitem__)


def test_exported_formulas_classify_like_the_node(nodes, tmp_path):
    nodes["formulas"].export(str(tmp_path / "formulas.py"))
    nodes["formulas"].export(str(tmp_path / "formulas.tex"))
    crystals = photonics.sample(500, seed=1)
    expected = learning.predict(nodes["formulas"].content, crystals).classes
    assert (
        runpy.run_path(str(tmp_path / "formulas.py"))["classify"](crystals.coefficients) == expected
    ).all()
    assert r"\varepsilon" in (tmp_path / "formulas.tex").read_text()


def test_exported_designs_are_labelled_again_as_they_were(nodes, tmp_path):
    nodes["designs"].export(str(tmp_path / "designs.csv"))
    crystals = photonics.parse_crystals((tmp_path / "designs.csv").read_bytes(), "designs.csv")
    assert (photonics.label(crystals).labels.classes == nodes["designs"].content.labels.classes).all()
