"""The HTML report of a node. The template escapes every value that is not marked as `Markup`."""

import json
from importlib import resources
from typing import Any

import jinja2
from aiida import orm
from aiida.common.links import LinkType
from latex2mathml.converter import convert
from markupsafe import Markup

from aiida_topoml import __version__, queries
from aiida_topoml.cli import citations, figures
from aiida_topoml.data import FormulasData, RecordData
from aiida_topoml.data.base import format_attributes
from aiida_topoml.data.learned import format_baselines
from aiida_topoml.errors import InputError
from aiida_topoml.io.formatting import format_table
from aiida_topoml.learning import printing
from aiida_topoml.plotting import encode_data_uri
from aiida_topoml.workflows.base import describe_failure


def _render_image(node: orm.Node, name: str) -> dict[str, str]:
    """Return the data URI of one figure of a node, or the error that prevents plotting it."""
    try:
        return {"name": name, "uri": encode_data_uri(figures.plot_node(node, name))}
    except InputError as error:
        return {"name": name, "error": str(error)}


def _build_result_context(name: str, node: Any) -> dict[str, Any]:
    """Return the template variables of the section about one output node."""
    images = [
        _render_image(node, figure) for figure in figures.get_figure_names(node) if figure != "provenance"
    ]
    context = {"name": name, "node": node, "class_name": type(node).__name__, "images": images}
    if isinstance(node, orm.StructureData):
        vectors = [*zip(("a1", "a2", "a3"), node.cell, strict=True)]
        vectors += [(site.kind_name, site.position) for site in node.sites]
        rows = [[label, *(f"{value:.5f}" for value in vector)] for label, vector in vectors]
        return context | {"lines": format_table(rows, ["", "x (Å)", "y (Å)", "z (Å)"])}
    if not isinstance(node, RecordData):
        return context | {"lines": format_attributes(node)}
    context["description"] = node.get_description()
    if not isinstance(node, FormulasData):
        return context | {"lines": node.format_details()}
    formulas = node.content
    # The LaTeX source contains only numbers and coefficient names, so it is safe to mark as markup.
    definitions = map(printing.format_latex_formula, formulas.definitions)
    equations = [[Markup(convert(term)) for term in terms] for terms in definitions]
    lines = [printing.describe_decision_rule(formulas), *format_baselines(formulas)]
    return context | {"equations": equations, "lines": lines}


def _describe_state(node: orm.Node) -> str:
    if not isinstance(node, orm.ProcessNode):
        return f"Created on {node.ctime:%Y-%m-%d}"
    if node.is_finished_ok:
        return f"Finished on {node.mtime:%Y-%m-%d}"
    return (
        f"Failed: {describe_failure(node)}"
        if node.is_terminated
        else "Still running; the results are partial"
    )


def _collect_settings(process: orm.ProcessNode) -> dict[str, dict[str, str]]:
    """Return the distinct `parameters` inputs of a process's tasks, which include every default value."""
    sections: dict[str, Any] = {}
    for task in sorted([process, *process.called_descendants], key=lambda node: node.ctime):
        if "algorithm" in task.inputs and "parameters" in task.inputs:
            values = task.inputs.parameters.get_dict()
            if values not in sections.values():
                sections[f"{task.label or task.process_label} <{task.pk}>"] = values
    return {
        title: {key: json.dumps(value, ensure_ascii=False) for key, value in sorted(values.items())}
        for title, values in sections.items()
    }


def render_report(node: orm.Node) -> str:
    """Return the HTML report.

    :param node: A process, whose outputs are reported, or a data node, with the settings of its creator.
    """
    process = node if isinstance(node, orm.ProcessNode) else getattr(node, "creator", None)
    results = {type(node).__name__: node}
    if isinstance(node, orm.ProcessNode):
        links = node.base.links.get_outgoing(link_type=(LinkType.RETURN, LinkType.CREATE))
        results = {
            link.link_label: link.node
            for link in sorted(links, key=lambda link: link.node.ctime, reverse=True)
        }
    dependencies = queries.ingredients(node)
    template_source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(template_source)
    return template.render(
        node=node,
        title=node.label or getattr(node, "process_label", type(node).__name__),
        state=_describe_state(node),
        results=[_build_result_context(name, result) for name, result in results.items()],
        settings=_collect_settings(process) if process else {},
        dependencies=dependencies,
        graph=encode_data_uri(figures.plot_node(node, "provenance"), "svg"),
        citations=citations.get_citations(queries.ancestors(node)[0], dependencies),
        version=__version__,
    )
