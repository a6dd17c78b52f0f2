import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import ase.io
import pytest
from aiida import orm

from aiida_topoml.cli.material.campaign_files import read_entries
from aiida_topoml.errors import InputError
from aiida_topoml.structures import honeycomb

FAST = ("--protocol", "fast")
LINES = """# masses
model:bhz --set mass=-1.5

model:bhz --set mass=-3
model:bhz   --set mass=-3.0
model:bhz --set mass=-2
model:bzh
model:bhz --colour red
"""


def test_a_campaign_skips_what_is_labelled_and_reports_the_rest(
    topoml, tmp_path, started_daemon_client, count_processes
):
    earlier = topoml("material", "label", "model:bhz", "--set", "mass=-1.5", *FAST, "--json")
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n").encode())
    arguments = ("material", "campaign", "list.txt", *FAST)
    assert "1 done, 3 waiting, 2 refused" in topoml(*arguments, "--status", status=1).stdout

    result = json.loads(topoml(*arguments, "--max-running", "1", "--json", status=1).stdout)
    assert result["counts"] == {"done": 4, "running": 0, "waiting": 0, "failed": 0, "refused": 2}
    first, second, duplicate, gapless, unknown, misspelt = result["entries"]
    assert (first["process"], first["class"]) == (earlier["process"], "odd")
    assert (second["process"], second["class"]) == (duplicate["process"], "trivial")
    assert gapless["reason"].startswith("undetermined: ")
    assert "bzh" in unknown["reason"]
    assert "--colour" in misspelt["reason"]
    assert orm.load_node(second["process"]).mtime <= orm.load_node(gapless["process"]).ctime

    before = count_processes()
    assert json.loads(topoml(*arguments, "--group", "campaign-test", "--json", status=1).stdout) == result
    assert orm.load_group("campaign-test").count() == 3
    assert count_processes() == before
    assert (
        "4 waiting"
        in topoml("material", "campaign", "list.txt", "--status", "--protocol", "stringent", status=1).stdout
    )


def test_a_failure_is_shown_and_run_again_only_on_request(topoml, tmp_path, started_daemon_client):
    (tmp_path / "list.txt").write_text("model:bhz --set mass=-0.7\n")
    (tmp_path / "broken.yaml").write_text("options: {prepend_text: 'echo no such module >&2; exit 1'}")
    arguments = ("material", "campaign", "list.txt", *FAST)
    assert "no such module" in topoml(*arguments, "--overrides", "broken.yaml", status=1).stdout
    assert "1 failed" in topoml(*arguments, status=1).stdout
    assert "1 done" in topoml(*arguments, "--retry").stdout


def test_an_interrupted_campaign_resumes_with_none_lost_or_doubled(shell, tmp_path, monkeypatch):
    count = int(os.environ.get("TOPOML_CAMPAIGN_SIZE", 4))
    lines = [f"model:bhz --set mass={-0.5 - index / count}\n" for index in range(count)]
    (tmp_path / "list.txt").write_text("".join(lines))
    monkeypatch.setenv("AIIDA_PATH", str(tmp_path / "home"))
    arguments = ["material", "campaign", "list.txt", *FAST, "--max-running", "2", "--json"]
    command = [Path(sys.executable).with_name("aiida-topoml"), *arguments]
    try:
        with subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as first:
            next(line for line in first.stderr if "2 running" in line)
            first.send_signal(signal.SIGINT)
            assert json.loads(first.stdout.read())["counts"]["waiting"] == count - 2
        assert json.loads(shell("aiida-topoml", *arguments).stdout)["counts"]["done"] == count
        assert (
            len(json.loads(shell("aiida-topoml", "query", "materials", "--json").stdout)["labels"]) == count
        )
    finally:
        shell("verdi", "daemon", "stop", "--timeout", 60)


def test_a_directory_gives_one_entry_for_each_structure(tmp_path):
    layers = [honeycomb("Bi2", 4.3, 1.7), honeycomb("BN", 2.5)]
    ase.io.write(tmp_path / "plain.xyz", layers)
    for atoms, uid in zip(layers, ("1", "-x"), strict=True):
        atoms.info["uid"] = uid
    ase.io.write(tmp_path / "named.xyz", layers)
    (tmp_path / "broken.cif").write_text("?")
    (tmp_path / "notes.md").write_text("?")
    entries = read_entries(tmp_path)[1]
    assert [name for name, _ in entries] == ["broken.cif", "1", "-x", "plain.xyz:0", "plain.xyz:1"]
    assert entries[2][1] == ["./named.xyz", "--select=-x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "has no entries"),
        (b"'Bi.cif\n", "Line 1"),
        ("a".encode("utf-16"), "not UTF-8"),
        (b"a\n" * 20_001, "at most 20,000"),
    ],
    ids=["empty", "quote", "utf-16", "long"],
)
def test_a_bad_list_is_refused(tmp_path, content, message):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_entries(tmp_path / "list.txt")
