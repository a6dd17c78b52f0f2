"""Formatting variants and corruptions of override files and campaign lists."""

import os
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiida_topoml.cli.material.campaign_files import MAX_ENTRIES, MAX_LIST_BYTES, read_entries
from aiida_topoml.errors import InputError
from aiida_topoml.io.yaml import MAX_YAML_BYTES, read_yaml
from aiida_topoml.workflows.boundaries import ProximityWorkChain

OVERRIDES = "proximity:\n  size: [49, 37]\n  delta: 0.001\n  states: 12\n"
EXAMPLE_COUNT = int(os.environ.get("TOPOML_FUZZ", 100))
FRAGMENTS = [
    *"[]{}:,-#&*!'\"\\\t\n ",
    "2024-13-45",
    "!!map ",
    "!!int ",
    "? ",
    ".nan",
    "1e999",
    "9" * 5000,
    "null",
]


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("typed") / "typed.txt"

    def write_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


def read_proximity_settings(path):
    return ProximityWorkChain.get_settings(overrides=read_yaml(path))["proximity"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# run 2\r\n\r\n" + OVERRIDES.replace("\n", "\r\n"),
        OVERRIDES.encode("utf-16"),
        OVERRIDES.replace("0.001", "1e-3").replace("12", "012"),
        '{"proximity": {"size": [49, 37], "delta": 1E-3, "states": 12.0}}',
    ],
)
def test_override_formatting_variants_give_the_same_settings(write_file, content):
    proximity_settings = read_proximity_settings(write_file(content))
    assert (proximity_settings.size, proximity_settings.delta, proximity_settings.states) == (
        (49, 37),
        0.001,
        12,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OVERRIDES.replace("12", "1:20"), "'1:20' of states"),
        (OVERRIDES.replace("0.001", "0,001"), "'0,001' of delta"),
        (OVERRIDES.replace("  ", "\t"), "line 2.*plain spaces"),
        (OVERRIDES.upper(), "'PROXIMITY'"),
        (f"# 4 Å\n{OVERRIDES}".encode("latin-1"), "not UTF-8"),
        (OVERRIDES + "  delta: 1", "line 5 is repeated"),
        ("#" * (MAX_YAML_BYTES + 1), "over 100 kB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_overrides_are_refused(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_proximity_settings(write_file(content))


@settings(max_examples=EXAMPLE_COUNT, deadline=None)
@given(st.integers(0, len(OVERRIDES)), st.integers(0, 9), st.lists(st.sampled_from(FRAGMENTS), max_size=4))
def test_corrupted_file_is_read_or_refused(write_file, start, length, fragments):
    path = write_file(OVERRIDES[:start] + "".join(fragments) + OVERRIDES[start + length :])
    for read in (read_proximity_settings, read_entries):
        try:
            assert read(path)
        except InputError as error:
            assert len(str(error)) > 20


@settings(max_examples=50, deadline=None)
@given(
    st.lists(st.lists(st.text("aé-=1 '\"#,", min_size=2), min_size=1, max_size=3), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r", " # the user's\n", "\t\n\n", ";;\n;;\n"]),
    st.sampled_from(["", "\ufeff", "# sources\n"]),
)
def test_campaign_list_formatting_variants_give_the_same_arguments(write_file, lines, line_ending, prefix):
    lines = [[*arguments, "last"] for arguments in lines]
    _, entries = read_entries(
        write_file(prefix + "".join(shlex.join(arguments) + line_ending for arguments in lines))
    )
    assert [arguments for _, arguments in entries] == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.cif\n".encode("utf-16"), "not UTF-8"),
        ("a.cif\n\n'b.cif", "Line 3"),
        ("a" * 10**6, "Line 1"),
        ("a\n" * (MAX_ENTRIES + 1), "at most 20,000"),
        ("\n" * (MAX_LIST_BYTES + 1), "over 5 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_campaign_list_is_refused(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_entries(write_file(content))
