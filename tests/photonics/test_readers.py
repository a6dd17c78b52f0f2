"""Properties of every kind of crystal file, and the handling of corrupt and oversized files."""

import csv
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.io.yaml import parse_yaml
from aiida_topoml.photonics.inputs import columns, drawings, tables

SHAPES = {"lattice": [[1, 0], [0, 1]], "permittivity": 8.9, "circles": [{"radius": 0.2, "centre": [0, 0]}]}
COLUMNS = photonics.sample(1, 0).columns
deterministic_examples = settings(max_examples=100, deadline=None, derandomize=True)


def write_to_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def parse_shapes(content, name):
    return records.build(photonics.Shapes, parse_yaml(content, name), name)


def encode_image(image_format):
    return write_to_bytes(
        lambda file: Image.fromarray(255 * np.eye(8, dtype=np.uint8)).save(file, image_format)
    )


SAMPLES = {
    "a.npz": (
        tables.parse_table,
        write_to_bytes(lambda file: np.savez_compressed(file, eps_0_1=[0.5], name=["a"])),
    ),
    "a.json": (parse_shapes, json.dumps(SHAPES).encode()),
    **{
        f"a.{image_format}": (drawings.read_image, encode_image(image_format))
        for image_format in ("png", "tiff", "gif", "bmp", "jpeg")
    },
}


@deterministic_examples
@given(
    rows=st.lists(st.lists(st.floats(-1e6, 1e6), min_size=9, max_size=9), min_size=1, max_size=4),
    order=st.permutations(range(9)),
    separator=st.sampled_from(",;\t "),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_numbers_round_trip_in_any_column_order_and_dialect(rows, order, separator, line_end, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([row[index] for index in order] for row in (COLUMNS, *rows))
    assert tables.parse_table(text.getvalue().encode(), "a.csv").coefficients.tolist() == rows


@deterministic_examples
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), min_size=1))
def test_any_name_round_trips_through_export(names):
    names = [name.strip() for name in names]
    text = tables.format_csv({"name": np.array(names), "eps_0_1": np.ones(len(names))})
    assert tables.parse_table(text.encode(), "a.csv").names.tolist() == names


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", SAMPLES)
@deterministic_examples
@given(start=st.integers(0, 400), length=st.integers(0, 2), patch=st.binary(min_size=1, max_size=2))
def test_corrupt_file_is_parsed_or_raises_input_error(name, start, length, patch):
    read, content = SAMPLES[name]
    start %= len(content)
    try:
        result = read(content[:start] + patch + content[start + length :], name)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert type(result) is type(read(content, name))


def test_json_may_be_indented_with_tabs():
    assert parse_shapes(json.dumps(SHAPES, indent="\t").encode(), "a.json").circles == (
        photonics.Circle(0.2),
    )


def test_byte_string_names_are_decoded():
    content = write_to_bytes(lambda file: np.savez(file, eps_0_1=[1], name=[b"rod"]))
    assert tables.parse_table(content, "a.npz").names.tolist() == ["rod"]


def write_oversized_npy_header(file):
    with zipfile.ZipFile(file, "w") as archive, archive.open("eps_0_1.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
        )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"\t" * 1_000_000, "no header line"),
        ("a.csv", b"name,eps_0_1\n" + b"x" * 100_000 + b",1\n" + b"a,1\n" * 2000, "name of 100,000"),
        ("a.csv", b"eps_0_1,eps_" + b"1" * 5000 + b"_1\n1,1", "not a Fourier component"),
        ("a.npz", write_to_bytes(write_oversized_npy_header), "cannot be read"),
        ("a.npz", write_to_bytes(lambda file: np.savez(file, eps_0_1=np.zeros(1, "M8[D]"))), "real number"),
        ("a.npz", write_to_bytes(lambda file: np.savez(file, eps_0_1=np.zeros(1, "f8,f8"))), "real number"),
        ("a.yaml", b"polygons: [&a [&p [0,0]" + b",*p" * 500 + b"]" + b",*a" * 500 + b"]", "Aliases"),
        ("a.yaml", b"lattice: !!set [1]", "not valid YAML"),
        ("a.yaml", b" " * 100_001, "over 100 kB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pathological_file_is_rejected(name, content, cause):
    with pytest.raises(InputError, match=cause):
        photonics.parse_crystals(content, name)


def test_size_limit_applies_to_uncompressed_archive(monkeypatch):
    monkeypatch.setattr(columns, "MAX_BYTES", 10_000)
    compressed = write_to_bytes(lambda file: np.savez_compressed(file, eps_0_1=np.zeros(2000)))
    for name, content in (("a.npz", compressed), ("a.csv", b"eps_0_1\n" + b"0\n" * 5000)):
        with pytest.raises(InputError, match="over the limit"):
            photonics.parse_crystals(content, name)
