"""Test the example of the contributor's guide by adding its files to a copy of the package."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_five_files_add_a_task_with_its_node_command_and_figure(shell_environment, shell, tmp_path):
    guide = (ROOT / "docs" / "development.md").read_text()
    files = dict(re.findall(r"% name: (\S+)\n```\w+\n(.*?)```", guide, re.DOTALL))
    entry_points = tomllib.loads(files.pop("entry_points.toml"))["project"]["entry-points"]
    assert len(files) == 5
    site = tmp_path / "site"
    shutil.copytree(ROOT / "aiida_topoml", site / "aiida_topoml")
    for path, source in files.items():
        assert not (site / path).exists()
        (site / path).write_text(source)
    (metadata := site / "example-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: example\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "".join(f"[{group}]\ntopoml.dos = {values['topoml.dos']}\n" for group, values in entry_points.items())
    )
    shell_environment["PYTHONPATH"] = str(site)

    result = json.loads(shell("aiida-topoml", "material", "dos", "model:bhz", "--grid", 4, "--json").stdout)
    assert result["bandwidth"] == pytest.approx(
        6
    )  # At Γ or M, the energies are ±(|mass| + 2) with |mass| = 1.
    assert "Wrote histogram-" in shell("verdi", "data", "topoml", "plot", result["outputs"]["dos"]).stdout
