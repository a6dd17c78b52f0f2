import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import TableSettings
from aiida_topoml.photonics.crystals import Checks
from aiida_topoml.photonics.inputs import tables
from aiida_topoml.photonics.inputs.tables import parse_table

CLEAN_CSV = "name,eps_0_1,eps_1_0,eps_-1_2\na,0.5,-0.25,1e-3\nb,1.125,0,0.1\n"


def parse_csv(text, **settings):
    return parse_table(text.encode(), "table.csv", TableSettings(**settings))


def build_npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", "   "),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace("eps", "EPS").replace("name", "Name"),
        CLEAN_CSV.replace("1e-3", "1.0D-03").replace("-0.25", "−0.25"),
        CLEAN_CSV.replace("eps_-1_2", "eps_1_-2"),
        CLEAN_CSV.replace("\n", ",,\n"),
        "My crystals, from eps_0_1 up\n\n" + CLEAN_CSV.replace("\nb", "\n\n,,,\n# a remark\nb"),
        "# " + CLEAN_CSV,
        ',eps_-1_2,note,"eps_1_0",name,eps_0_1\n0,1e-3,"x, y",-0.25,a,0.5\n1,0.1,,0,b,1.125',
    ],
)
def test_csv_dialects_parse_identically(text):
    crystals = parse_csv(text)
    assert crystals.coefficients.tolist() == [
        [0.5, -0.25, 0, 0, 0, 0, 0, 1e-3, 0],
        [1.125, 0, 0, 0, 0, 0, 0, 0.1, 0],
    ]
    assert crystals.names.tolist() == ["a", "b"]
    assert crystals.mean.tolist() == [20, 20]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header line"),
        ("name,level\na,20\n", "no header line"),
        ("eps_0_0\n20\n", "no coefficient column"),
        ("eps_0_1,eps_1_0\n", "no rows"),
        ("eps_0_1,eps_10\n1,2\n", "'eps_10' .* not a Fourier component"),
        ("eps_0_1,esp_1_0\n1,2\n", "'esp_1_0' .* not a Fourier component"),
        ("eps_0_1,r1x,r1y\n1,1,0\n", "looks like r1_x"),
        ("eps_0_1,background\n1,4\n", "Column 'background'"),
        ("eps_0_1,polarization\n1,te\n", "Column 'polarization'"),
        ("eps_0_1,Mean permittivity\n1,4\n", "Column 'Mean permittivity'"),
        ("eps_0_1,,eps_1_0\n1,4,2\n", "Column 2 "),
        (",eps_0_1\n0.5,1\n", "Column 1 "),
        ("eps_0_1,mean,eps_0_0\n1,4,4\n", "eps_0_0 twice"),
        ("eps_0_1,level\n1,21\n", "'level' .* two-tone"),
        ("eps_0_1,levels\n1,20\n", "looks like level"),
        ("eps_0_1,eps_0_0\n1,1e200\n", "too large"),
        ("eps_0_1,eps_0_-1\n1,2\n", "eps_0_1 twice"),
        ("eps_0_1,eps_1_0\n1,2\n3\n", "Line 3 .* 1 cells"),
        ("eps_0_1,eps_1_0\n0,5,0,25\n", "Line 2 .* 4 cells"),
        ("eps_0_1,eps_1_0\n1,\n", "'' in column eps_1_0"),
        ("eps_0_1,eps_1_0\n1,2\n1,nan\n", "'nan' in column eps_1_0"),
        ("eps_0_1;eps_1_0\n1,250;2\n", "decimals or thousands"),
        ("eps_0_1,eps_99_0\n1,2\n", "within ±8"),
        ('eps_0_1,name\n1,"a\n', "quote"),
        ("eps_0_1,tone_low\n1,2\n", "give all of tone_low, tone_high"),
    ],
)
def test_invalid_tables_raise_input_error(text, message):
    with pytest.raises(InputError, match=message):
        parse_csv(text)


def test_npz_tables_are_parsed_and_validated():
    crystals = parse_table(build_npz(eps_1_1=[0.5, 0.25], eps_3_0=[1, 2], eps_0_0=[9, 10]), "t.npz")
    assert crystals.components[-1] == (3, 0)
    assert crystals.coefficients[:, [2, -1]].tolist() == [[0.5, 1], [0.25, 2]]
    assert crystals.mean.tolist() == [9, 10]
    for content, message in [
        (build_npz(eps_1_1=[1, 2], eps_0_1=[1]), "one value per crystal"),
        (build_npz(eps_1_1=np.array([{}])), "cannot be read"),
        (build_npz(eps_1_1=[1j]), "real number"),
        (build_npz(eps_1_1=[1], radius=[0.2]), "Column 'radius'"),
        (b"not a zip file", "cannot be read"),
    ]:
        with pytest.raises(InputError, match=message):
            parse_table(content, "t.npz")


def test_blank_level_selects_median():
    crystals = parse_csv("eps_0_1,level\n1,21\n1,\n", two_tone=(1, 12))
    np.testing.assert_allclose(crystals.two_tone.level, [21, 20])


def test_exported_table_round_trips_with_escaped_names():
    family = photonics.SamplingSettings(count=4, lattice=((1, 0), (0.1, 1.2)))
    crystals = photonics.label(
        photonics.make_two_tone(photonics.sample_crystals(family), 2, 9),
        photonics.SolverSettings(frequencies=True),
    )
    crystals = replace(crystals, names=np.array(["=SUM(A1)", 'a,"b"', "'x", "#4"]))
    text = tables.format_csv(tables.to_columns(crystals))
    assert "\n'=SUM(A1)," in text
    for reloaded in (parse_csv(text), parse_table(build_npz(**tables.to_columns(crystals)), "t.npz")):
        assert (reloaded.coefficients == crystals.coefficients).all()
        assert (reloaded.two_tone.level == crystals.two_tone.level).all()
        assert (reloaded.lattice, reloaded.two_tone.high) == (crystals.lattice, 9)
        assert reloaded.names.tolist() == crystals.names.tolist()
    with pytest.raises(InputError, match="drop the columns or the option"):
        parse_csv(text, two_tone=(1, 12))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.integers(0, len(CLEAN_CSV)), st.integers(0, 6), st.text('eps_01-,;.\t\n "#\x00é', max_size=6))
def test_corrupt_table_is_parsed_or_raises_input_error(start, length, text):
    try:
        crystals = parse_csv(CLEAN_CSV[:start] + text + CLEAN_CSV[start + length :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(crystals.coefficients).all()


def test_mean_column_sets_mean_permittivity():
    path = Path(__file__).parents[1] / "cases" / "photonics" / "mean_column.csv"
    crystals = photonics.parse_crystals(path.read_bytes(), path.name)
    assert crystals.mean.tolist() == [4]
    assert photonics.label(crystals).labels.classes.tolist() == [8]
    assert parse_csv("eps_0_1;MEAN;note_source\n0,5;4,5;x, y\n").mean.tolist() == [4.5]
    assert parse_table(build_npz(eps_0_1=[0.5], mean=[6]), "t.npz").mean.tolist() == [6]


def test_every_exported_result_column_is_accepted():
    crystals = photonics.label(photonics.sample(2, seed=0), photonics.SolverSettings(frequencies=True))
    column, pair = np.ones(2), np.ones((2, 2))
    crystals = replace(crystals, gaps=column, checks=Checks(column, pair, pair, column, 0.01, pair, pair))
    reloaded = parse_csv(tables.format_csv(tables.to_columns(crystals)))
    assert (reloaded.coefficients == crystals.coefficients).all()
