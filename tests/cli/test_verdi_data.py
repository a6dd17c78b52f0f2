import json
from pathlib import Path

import pytest
from matplotlib import image

from aiida_topoml.cli import figures

NAMES = ["dataset", "kan", "formulas", "designs", "model", "label"]


def test_list(data, nodes):
    rows = {line.split()[0]: line for line in data("list").stdout.splitlines()}
    for node in nodes.values():
        assert node.get_description() in rows[str(node.pk)]
    assert len(data("list", "--kind", "kan", "--limit", 1).stdout.splitlines()) == 3


@pytest.mark.parametrize("name", NAMES)
def test_show_plot_export_and_lineage(data, nodes, name):
    node = nodes[name]
    assert node.get_description() in data("show", node.pk).stdout
    assert node.creator.process_label in data("lineage", node.pk).stdout
    for figure in figures.get_figure_names(node):
        data("plot", node.pk, "--figure", figure)
        assert image.imread(f"{figure}-{node.pk}.png").std() > 0.02
    for file_format in node.get_export_formats():
        data("export", node.pk, "--format", file_format, "-o", f"out.{file_format}")
        assert Path(f"out.{file_format}").stat().st_size > 100
    assert json.loads(Path("out.json").read_text())["uuid"] == node.uuid


def test_a_file_is_overwritten_only_on_request(data, nodes):
    Path("mine.csv").write_text("mine")
    assert "--force" in data("export", nodes["designs"].pk, "-o", "mine.csv", status=2).stderr
    assert Path("mine.csv").read_text() == "mine"
    data("export", nodes["designs"].pk, "-o", "mine.csv", "--force")
    assert Path("mine.csv").read_bytes() == data("export", nodes["designs"].pk).stdout_bytes


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export", "--format", "latex"], "csv, json, npz"),
        (["export", "-o", "no/such/directory.csv"], "no directory"),
        (["plot", "--row", 16], "0 to 15"),
        (["plot", "--figure", "wilson"], "gallery, bands"),
        (["plot", "-o", "picture.doc"], ".png"),
    ],
)
def test_bad_requests_name_the_remedy(data, nodes, arguments, cause):
    assert cause in data(*arguments, nodes["designs"].pk, status=2).stderr
