"""Tests that formatting variants give the same model, and corrupted files raise only `InputError`.

TOPOML_FUZZ=5000 raises the number of corrupted examples.
"""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiida_topoml import electronic
from aiida_topoml.electronic.readers.matrices import parse_matrices
from aiida_topoml.electronic.readers.records import MAX_FILE_BYTES, MAX_INPUT_FILE_BYTES
from aiida_topoml.errors import InputError
from aiida_topoml.io.fortran import parse_real

MODEL = electronic.builtin_model("kane-mele")
CELL = np.array([[2, 0, 0], [1, 1.732051, 0], [0, 0, 20]])
CENTRES = np.column_stack([MODEL.centres, [0] * 4]) @ CELL
K = np.array([[0.13, 0.41], [0.5, 0.07]])
EXAMPLE_COUNT = int(os.environ.get("TOPOML_FUZZ", 150))


def format_rows(table, template="{}"):
    return "".join(template.format(" ".join(f"{x:.6f}" for x in row)) + "\n" for row in table)


def build_run_files():
    terms, matrices = MODEL.hoppings.translations, MODEL.hoppings.matrices
    labels = [f"{u} {v} 0 {m + 1} {n + 1}" for u, v in terms for n in range(4) for m in range(4)]
    elements = [f"{a} {h.real:.6f} {h.imag:.6f}\n" for a, h in zip(labels, matrices.mT.ravel(), strict=True)]
    vectors = "".join(f"a_{i} {line}\n" for i, line in enumerate(format_rows(CELL).splitlines(), 1))
    return {
        "km_hr.dat": f"written today\n4\n{len(terms)}\n{'1 ' * len(terms)}\n" + "".join(elements),
        "km_wsvec.dat": "## written today\n" + "".join(f"{label}\n1\n0 0 0\n" for label in labels),
        "km.win": "num_wann = 4\nspinors = .true.\nmp_grid : 6 6 1\nfermi_energy = -0.02\n"
        f"begin unit_cell_cart\nang\n{format_rows(CELL)}end unit_cell_cart\n",
        "km_centres.xyz": f"4\nWannier centres\n{format_rows(CENTRES, 'X {}')}",
        "km.wout": f"Lattice Vectors (Ang)\n{vectors}Final State\n"
        + format_rows(CENTRES, "WF centre and spread 1 ( {} ) 1.0"),
        "wt.in": "&TB_FILE\nHrfile = 'km_hr.dat'\n/\n&SYSTEM\nSOC = 1, NumOccupied = 2\nE_FERMI = -0.02\n/\n"
        f"LATTICE\nAngstrom\n{format_rows(CELL)}"
        f"ATOM_POSITIONS\n2\nCartesian\n{format_rows(CENTRES[:2], 'C {}')}"
        "PROJECTORS\n1 1\nC pz\nC pz\n",
    }


FILES = build_run_files()
# In each set of files, every piece of metadata comes from only one file.
FILE_SETS = [
    ("km_hr.dat", "km_wsvec.dat", "km.win", "km_centres.xyz"),
    ("km_hr.dat", "wt.in"),
    ("km_hr.dat", "km.wout"),
]
VARIANTS = {
    "upper case": str.upper,
    "lower case": str.lower,
    "Fortran exponents": lambda text: re.sub(r"(\d\.\d+)(?=[\s,;])", r"\1D+00", text),
    "commas": lambda text: re.sub(r"(?<=\d) (?=-?\d)", ", ", text),
    "semicolons": lambda text: re.sub(r"(?<=\d) (?=-?\d)", ";", text),
    "a title": lambda text: "Graphene, run 2\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "Unicode spaces and minus signs": lambda text: text.replace(" ", "\xa0").replace("-", "−"),
    "no last line end": str.rstrip,
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
}


def read_contents(contents, **options):
    with tempfile.TemporaryDirectory() as directory:
        for name, content in contents.items():
            Path(directory, name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return electronic.read_model(directory, **options)


@settings(max_examples=60, deadline=None)
@given(st.sampled_from(FILE_SETS), st.sets(st.sampled_from(list(VARIANTS)), max_size=4))
def test_formatting_variants_give_the_same_model(names, variants):
    contents = {name: FILES[name] for name in names}
    for variant in [name for name in VARIANTS if name in variants]:
        contents = {
            name: text if name == "km.wout" and variant in list(VARIANTS)[:3] else VARIANTS[variant](text)
            for name, text in contents.items()
        }
    model = read_contents(contents, occupied=2 if "km.wout" in names else None)
    assert model.occupied == 2
    np.testing.assert_allclose(model.hamiltonian(K), MODEL.hamiltonian(K), atol=1e-5)
    np.testing.assert_allclose(model.cell, CELL[:2])
    np.testing.assert_allclose(model.centres, MODEL.centres, atol=1e-5)


@settings(max_examples=EXAMPLE_COUNT, deadline=None)
@given(st.sampled_from(FILE_SETS), st.data())
@pytest.mark.filterwarnings("error")
def test_corrupted_file_is_read_or_refused_in_one_line(names, data):
    contents = {name: FILES[name].encode() for name in names}
    name = data.draw(st.sampled_from(names))
    tokens = re.split(rb"(\s+)", contents[name])
    replacements = [
        b"",
        b"\n",
        b"-1",
        b"0",
        b"1e308",
        b"9" * 30,
        b"nan",
        b"9999*9",
        b"1,5",
        b"****",
        b"/",
        b"'",
        b"end",
    ]
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(tokens)))
        stop = start + data.draw(st.sampled_from([0, 1, 1, 5, 9999]))
        tokens[start:stop] = [data.draw(st.sampled_from(replacements) | st.binary(max_size=4))]
    try:
        model = read_contents(contents | {name: b"".join(tokens)}, occupied=2)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(model.hamiltonian(K)).all()
        assert np.isfinite(model.cell).all()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("km.win", "-0.02", "-0,02", "decimal point"),
        ("km.win", "spinors", "num_wann = 6\nspinors", "num_wann is given twice"),
        ("wt.in", "-0.02", "-0,02", "-0,02"),
        ("wt.in", "C 1.000000 0.577350 0.000000", "C 1,000000 0,577350 0,000000", "decimal commas"),
        ("wt.in", "1 1\n", "1 99999999999\n", "do not fit"),
        ("km_hr.dat", "written today\n", "", "title line"),
    ],
)
def test_an_ambiguous_file_is_refused(name, old, new, message):
    assert old in FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_contents({"km_hr.dat": FILES["km_hr.dat"], name: FILES[name].replace(old, new)}, occupied=2)


@pytest.mark.parametrize("name", FILES)
def test_other_encodings_and_huge_files_are_refused(name, tmp_path):
    with pytest.raises(InputError, match=f"{name} is not UTF-8"):
        read_contents(FILES | {name: FILES[name].encode("utf-16")})
    (tmp_path / "km_hr.dat").write_text(FILES["km_hr.dat"])
    with (tmp_path / name).open("w") as file:
        file.truncate(1 + (MAX_FILE_BYTES if name.endswith(("dat", "wout")) else MAX_INPUT_FILE_BYTES))
    for function in (electronic.model_files, electronic.read_model):
        with pytest.raises(InputError, match=f"{name} has .* the limit"):
            function(tmp_path)


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from("eEdD"))
def test_fortran_reals_are_read_exactly(value, letter):
    text = f"{value:.16e}"
    assert parse_real(text.replace("e", letter)) == value
    assert parse_real(re.sub(r"e(?=[-+]\d{3})", "", text)) == value


@given(st.sampled_from([name for name in VARIANTS if name != "a title"]))
def test_operator_file_accepts_formatting_variants(variant):
    matrix = np.array([[1, -0.5], [-0.5, -1]])
    text = VARIANTS[variant]("# σ\n" + format_rows(matrix))
    np.testing.assert_array_equal(parse_matrices(text.encode(), "a.txt", 2), [matrix])
