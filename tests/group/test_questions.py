"""Provenance queries, HTML reports and the display of nodes in Jupyter."""

import dataclasses
import html
import re
import subprocess

import numpy as np
import pytest
from aiida import orm
from PIL import Image

from aiida_topoml import electronic, queries
from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.data import FormulasData, LabelData, TightBindingData
from aiida_topoml.electronic.labels import build_label_without_model
from aiida_topoml.lineage import Lineage, LineageEntry
from aiida_topoml.plotting.provenance import plot_provenance_graph

MARKUP_TEXT = '<script>document.title="ran"</script><b>$x_&'


def test_materials_query_filters_by_invariants_gap_and_formula(nodes, topoml):
    label = nodes["label"]
    metal = LabelData(build_label_without_model("not_applicable", "a metal", "Cu2Te4", 3)).store()

    def find_pks(**conditions):
        return {node.pk for node in queries.materials(**conditions)} & {label.pk, metal.pk}

    assert find_pks(z2=1, spin_chern=1, topological_class="odd", min_gap=1.9, max_gap=2.1) == {label.pk}
    assert not find_pks(z2=0) | find_pks(min_gap=2.1) | find_pks(max_gap=1.9) | find_pks(formula="Bi2")
    assert find_pks(status=None) == {label.pk, metal.pk}
    assert find_pks(status="not_applicable", formula="Te2Cu") == {metal.pk}
    gaps = [entry["indirect_gap"] for entry in topoml("query", "materials", "--z2", 1, "--json")["labels"]]
    assert gaps == sorted(gaps, reverse=True)
    assert "No labels match" in topoml("query", "materials", "--min-gap", 99).stdout
    assert "min_gap must be finite" in topoml("query", "materials", "--min-gap", "nan", status=2).stderr


def test_formulas_query_filters_by_lattice_and_band(nodes, topoml):
    lattice = np.ravel(nodes["formulas"].content.domain.lattice)
    result = topoml("query", "formulas", "--lattice", *lattice, "--band", 1, "--polarization", "TM", "--json")
    assert nodes["formulas"].uuid in [entry["uuid"] for entry in result["formulas"]]
    assert not queries.best_formulas(lattice=[1, 0, 0, 7]) + queries.best_formulas(band=9)


def test_formulas_are_ranked_by_lower_confidence_limit(nodes):
    expected_pks = []
    for accuracy, test_count in (
        (0.99, 10_000),
        (1.0, 100),
        (1.0, 10),
    ):  # The limits are 0.988, 0.963, 0.722.
        node = FormulasData(nodes["formulas"].content)
        node.base.attributes.set_many({"test_accuracy": accuracy, "test_count": test_count})
        expected_pks.append(node.store().pk)
    assert [node.pk for node in queries.best_formulas() if node.pk in expected_pks] == expected_pks


def test_queries_find_dependencies_of_designs_and_models_of_dataset(nodes, topoml):
    dependencies = {dependency[:3] for dependency in queries.ingredients(nodes["designs"])}
    assert {("seed", "sample_crystals", "77"), ("package", "aiida-topoml", ALGORITHM)} <= dependencies
    assert "aiida-core" in topoml("query", "behind", nodes["designs"].pk).stdout
    model_pks = {entry["pk"] for entry in topoml("query", "models", nodes["dataset"].pk, "--json")["models"]}
    assert {nodes["kan"].pk, nodes["formulas"].pk} <= model_pks
    assert not queries.models_using(nodes["label"])


def test_report_is_self_contained_and_not_overwritten(discovery, topoml, tmp_path):
    topoml("report", discovery.pk, "-o", "report.html")
    page = (tmp_path / "report.html").read_text()
    for expected in (
        "<math",
        "data:image/png",
        "data:image/svg+xml",
        "Ghorashi",
        "sample_crystals",
        ALGORITHM,
    ):
        assert expected in page
    assert "Tyner" not in page
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)
    assert "--force" in topoml("report", discovery.pk, "-o", "report.html", status=2).stderr


@pytest.fixture
def process_with_markup(topoml):
    """A finished label WorkChain whose node label and chemical formula contain HTML and TeX markup."""
    model = TightBindingData(
        dataclasses.replace(electronic.builtin_model("bhz"), formula=MARKUP_TEXT)
    ).store()
    process = orm.load_node(topoml("material", "label", model.pk, "--protocol", "fast", "--json")["process"])
    process.label = MARKUP_TEXT
    return process


def test_jupyter_representation_escapes_markup(nodes, process_with_markup):
    for node in (*nodes.values(), process_with_markup.outputs.label, process_with_markup.inputs.model):
        representation = node._repr_html_()
        assert html.escape(node.get_description()) in representation
        assert "<img" in representation
        assert "<script" not in representation


@pytest.mark.programs("browser")
def test_browser_renders_report_with_escaped_markup(process_with_markup, topoml, tmp_path):
    topoml("report", process_with_markup.pk, "-o", "report.html")
    command = (
        "chromium --headless --no-sandbox --disable-gpu --no-first-run --user-data-dir=browser "
        "--disable-background-networking --disable-component-update --disable-sync --disable-quic "
        "--window-size=1100,1500 --screenshot=page.png --dump-dom report.html"
    )
    document = subprocess.run(
        command.split(), cwd=tmp_path, capture_output=True, text=True, check=True, timeout=200
    ).stdout
    assert f"<h1>{html.escape(MARKUP_TEXT, quote=False)} " in document
    assert "<script" not in document
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), int)
    assert (np.ptp(pixels, axis=2) > 80).sum() > 500  # Only the figures have saturated colours.


def test_provenance_plot_keeps_nodes_nearest_the_result():
    entries = tuple(LineageEntry(pk, "step", is_process=bool(pk % 2)) for pk in range(5000))
    links = tuple((pk, pk + 1, "x") for pk in range(4999))
    axes = plot_provenance_graph(Lineage(entries, links)).axes[0]
    assert "100 of 5,000" in axes.get_title()
    assert re.findall(r"<(\d+)>", " ".join(text.get_text() for text in axes.texts))[::99] == ["4999", "4900"]
