"""Reading labelled materials from structure files and CSV tables."""

import io
from dataclasses import replace

import ase.db
import ase.io
import numpy as np
import pytest
from ase.build import bulk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aiida_topoml import screening
from aiida_topoml.data.materials import MaterialsData
from aiida_topoml.errors import InputError
from aiida_topoml.screening import cells, splits
from aiida_topoml.screening.files import parse_materials
from aiida_topoml.structures.files import MAX_FILE_BYTES

HYPOTHESIS_SETTINGS = settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def format_extxyz(structures):
    text = io.StringIO()
    ase.io.write(text, structures, "extxyz")
    return text.getvalue()


def parse_extxyz(text):
    return parse_materials([("set.extxyz", text.encode())])


@pytest.fixture
def cif_directory(tmp_path, layers):
    for atoms in (layers[0], layers[-1]):
        atoms.write(tmp_path / f"{atoms.info['uid']}.cif")
    return tmp_path


def test_extxyz_database_and_directory_give_the_same_set(tmp_path, layers, labelled):
    ase.io.write(tmp_path / "set.extxyz", layers)
    (tmp_path / "cifs").mkdir()
    with ase.db.connect(tmp_path / "set.db") as database:
        for atoms in layers:
            database.write(atoms, **atoms.info)
            atoms.write(tmp_path / "cifs" / f"{atoms.info['uid']}.cif")
    rows = "".join("{uid}.cif,{label},{gap}\n".format(**atoms.info) for atoms in layers)
    (tmp_path / "cifs" / "labels.csv").write_text("file,label,gap\n" + rows)
    for name in ("set.extxyz", "set.db", "cifs"):
        materials = {material.id: material for material in screening.read_materials(tmp_path / name)}
        assert len(materials) == len(labelled)
        for material in labelled:
            assert (materials[material.id].label, materials[material.id].properties) == (
                material.label,
                material.properties,
            )
            assert cells.compute_fingerprint(materials[material.id].layer) == pytest.approx(
                cells.compute_fingerprint(material.layer)
            )


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffFile;Label;Gap\r\nBN;Trivial;2,5\r\nTlBi; EVEN ;\r\n;;\r\n",
        "My layers\n\nlabel\tgap\tfile\ntrivial\t2.5\tBN.cif\neven\tNaN\tTlBi.cif",
        '"uid", "label", "gap", "note"\n"BN", "trivial", "2.5", "a, b"\nTlBi,even\n',
    ],
)
def test_table_is_read_in_spreadsheet_formats(cif_directory, table):
    (cif_directory / "labels.csv").write_bytes(table.encode())
    rows = [
        (material.id, material.label, material.properties)
        for material in screening.read_materials(cif_directory)
    ]
    assert rows == [("BN", "trivial", {"gap": 2.5}), ("TlBi", "even", {})]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"file,label\nBP,odd", "Line 2 .* no structure file"),
        (b"file,label\nBN,odd\nBN.cif,trivial", "Line 3 .* again"),
        (b"file,label,label\nBN,odd,trivial", "twice"),
        (b"file,gap\nBN,2,5", "3 cells"),
        (b"file,label,band_gap\nBN,odd,2.5", "unknown column 'band_gap'"),
        (b"file,label,Hubbard U,magmom\nBN,odd,4,2", "unknown column 'hubbard u', 'magmom'"),
        (b"file,,label\nBN,2.5,odd", "unknown column ''"),
        (b"file,id,name,label\nBN,1,boron nitride,odd", "id and name .* synonyms"),
        (b"BN,odd", "no header line"),
        ("file,label\nBN,odd".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_table_is_rejected(cif_directory, table, message):
    (cif_directory / "labels.csv").write_bytes(table)
    with pytest.raises(InputError, match=message):
        screening.read_materials(cif_directory)


def test_invalid_structures_are_skipped_with_a_reason(layers):
    layers[1].info["gap"] = "wide"
    materials = parse_extxyz(
        format_extxyz([*layers[:2], bulk("Si")]) + "99999999999\nbroken\nB 0 0\n" + format_extxyz(layers[2:4])
    )
    assert materials.ids == ("BN", "BAs", "BSb")
    assert [entry.id for entry in materials.skipped] == ["structure 4", "BP", "Si2-3"]
    assert "bulk crystal" in materials.skipped[2].reason


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "large.extxyz").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over 200 MB"):
        screening.read_materials(tmp_path / "large.extxyz")


@HYPOTHESIS_SETTINGS
@given(
    st.sampled_from(["007", "F", "1e5", "1 2", "=1+1"]) | st.text("aT01 .,=é'\"\\", min_size=1).map(str.strip)
)
def test_export_round_trip_preserves_identifiers(pool_layers, name):
    name = " ".join(name.split()) or "x"
    (first,) = screening.Materials.from_atoms(pool_layers[:1])
    material = replace(first, label="trivial", id=name, parent="p" + name, origin="spin-chern")
    exported = MaterialsData(screening.Materials.from_members([material]))._exportcontent("extxyz")[0]
    (restored,) = parse_extxyz(exported.decode())
    assert (restored.id, restored.parent, restored.origin, restored.label) == (
        name,
        "p" + name,
        "spin-chern",
        "trivial",
    )
    assert restored.properties == material.properties


@HYPOTHESIS_SETTINGS
@given(st.data())
def test_corrupted_file_is_parsed_or_rejected(cif_directory, layers, data):
    files = {
        "set.extxyz": format_extxyz(layers[1:3]).encode(),
        "BN.cif": (cif_directory / "BN.cif").read_bytes(),
    }
    files["labels.csv"] = b"file,label,gap\nBN.cif,trivial,2.5\n"
    name = data.draw(st.sampled_from(sorted(files)))
    start = data.draw(st.integers(0, len(files[name])))
    patch = data.draw(st.binary(max_size=4) | st.sampled_from([b"\n", b'"', b"nan", b"1e300", b"-", b"0"]))
    files[name] = files[name][:start] + patch + files[name][start + data.draw(st.integers(0, 8)) :]
    try:
        materials = parse_materials(list(files.items()))
    except InputError as error:
        assert name in str(error)
    else:
        assert len(materials) >= 1
        assert np.isfinite(materials.positions).all()


def test_trivial_labels_are_excluded_by_origin(layers):
    for atoms in layers[:3]:
        atoms.info["origin"] = "wilson-loop"
    batches = [screening.Materials.from_atoms(layers)]
    complete = screening.build_labelled_set(batches, origin="spin-chern")
    assert complete.origins == ("wilson-loop",) * 3 + ("spin-chern",) * 22
    filtered = screening.build_labelled_set(batches, leave_out_trivial=["wilson-loop"])
    assert (filtered.ids, [entry.id for entry in filtered.skipped]) == (complete.ids[3:], ["BN", "BP", "BAs"])
    assert set(filtered.origins) == {"unstated"}
    with pytest.raises(InputError, match="No trivial label has the origin 'wilson'"):
        screening.build_labelled_set(batches, leave_out_trivial=["wilson"])


def test_computed_label_replaces_only_that_of_the_same_structure(labelled, build_honeycomb):
    same, strained = screening.Materials.from_atoms(
        [build_honeycomb("B", "N") * (2, 1, 1), build_honeycomb("B", "N", 0.01)]
    )
    computed = [
        replace(material, id="new", label="odd", origin="spin-chern") for material in (same, strained)
    ]
    merged = screening.build_labelled_set([labelled], computed)
    assert merged.ids == (*labelled.ids[1:], "new", "new")
    assert "is replaced" in merged.skipped[0].reason


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["trivial"] * 4, "one class"),
        (["odd", "even"] * 2, "one class"),
        (["trivial"] * 3 + ["odd"], "Only one material"),
        (["trivial", "odd", "odd", "1"], "the label '1'"),
        (["trivial", "odd", "odd", ""], "no label"),
    ],
)
def test_invalid_training_set_is_rejected(layers, labels, message):
    for atoms, label in zip(layers, labels, strict=False):
        atoms.info["label"] = label
    with pytest.raises(InputError, match=message):
        screening.train(screening.Materials.from_atoms(layers[:4]))


def test_common_formula_or_parent_defines_a_group(layers, build_honeycomb):
    layers[2].info["parent"] = "BP"
    layers[3].info["parent"] = layers[4].info["parent"] = "elsewhere"
    groups = splits.assign_groups(
        screening.Materials.from_atoms([*layers[:6], build_honeycomb("N", "B", 0.1)]).members
    )
    assert (groups[0], groups[1], groups[3]) == (groups[6], groups[2], groups[4])
    assert len(set(groups)) == 4


def test_table_fields_override_those_of_the_structure_file(tmp_path, layers):
    layers[0].info |= {"stable": True}
    layers[0].write(tmp_path / "first.extxyz")
    (tmp_path / "labels.csv").write_text(
        "file,name,label,phonon_stability,note_source\nfirst,hBN,odd,low,a book"
    )
    (material,) = screening.read_materials(tmp_path)
    assert (material.id, material.label, material.properties["stable"]) == ("hBN", "odd", 0)


def test_infinite_gap_is_reported(layers):
    layers[0].info["gap"] = "inf"
    assert "gap is 'inf'" in screening.Materials.from_atoms(layers[:1]).skipped[0].reason
