"""Sphinx extension that generates the reference from the package.

It replaces each line `% generated: NAME [ARGUMENT]` of a page by the Markdown of `GENERATORS[NAME]`, and
documents the fields of settings classes in the API reference.
"""

import dataclasses
import inspect
import json
import re
from collections import defaultdict
from importlib.metadata import entry_points
from types import NoneType
from typing import Annotated, Literal, TypeAliasType, Union, get_args, get_origin

from aiida import engine, orm
from pydantic.fields import FieldInfo
from pygments.lexers.special import TextLexer
from sphinx.util import logging

from aiida_topoml.calculations.functions import INTERRUPTED_STATUS, get_calcfunction
from aiida_topoml.data.conversion import get_node_classes, get_node_type
from aiida_topoml.introspection import list_submodules
from aiida_topoml.io.records import to_json
from aiida_topoml.settings import get_fields, get_section
from aiida_topoml.tasks.base import get_tasks

LOGGER = logging.getLogger(__name__)
BOUND_SYMBOLS = {
    "gt": ">",
    "ge": "≥",
    "lt": "<",
    "le": "≤",
    "min_length": "length ≥",
    "max_length": "length ≤",
}


def load_entry_points(group):
    """Return this package's plugins in an entry point group, by name."""
    points = sorted(entry_points(group=group), key=lambda point: point.name)
    return {point.name: point.load() for point in points if point.name.startswith("topoml.")}


def escape_text(text, markup_pattern=r"[*_<\[\\]"):
    """Escape the markup characters, by default Markdown's, outside the code spans of a description."""
    parts = re.split(r"(`+[^`]+`+)", text or "")
    return "".join(
        part if part.startswith("`") else re.sub(markup_pattern, r"\\\g<0>", part) for part in parts
    )


def format_table(headers, rows):
    """Return a Markdown table, or an empty string if there are no rows."""
    lines = [
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in row) + " |"
        for row in (headers, ["---"] * len(headers), *rows)
    ]
    return "\n".join(lines) if len(lines) > 2 else ""


def format_names(names):
    return ", ".join(f"`{name}`" for name in names)


def format_value(value):
    return f"`{json.dumps(to_json(value), ensure_ascii=False)}`"


def format_type(annotation, constraints=()):
    """Describe a type annotation and its pydantic constraints in terms of YAML values."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return format_type(annotation.__value__, constraints)
    if origin is Annotated:
        for item in arguments[1:]:
            constraints = [*constraints, *(item.metadata if isinstance(item, FieldInfo) else [item])]
        return format_type(arguments[0], constraints)
    if origin is Union:
        return " or ".join(
            "null" if item is NoneType else format_type(item, constraints) for item in arguments
        )
    if origin is Literal:
        return " or ".join(f"`{argument}`" for argument in arguments)
    if origin in (tuple, list):
        items = ", ".join("…" if item is ... else format_type(item) for item in arguments)
        name = (
            f"[{re.sub(r' \(.*?\)', '', items)}]"  # The bounds of the items would make the table unreadable.
        )
    else:
        name = (origin or annotation).__name__
    bounds = [
        f"{symbol}\N{NO-BREAK SPACE}{getattr(constraint, key):.10g}"
        for constraint in constraints
        for key, symbol in BOUND_SYMBOLS.items()
        if getattr(constraint, key, None) is not None
    ]
    return f"{name} ({', '.join(bounds)})" if bounds else name


def format_node_type(valid_type):
    """Name the node classes that a port accepts, with links to those of this package."""
    classes = (
        valid_type if isinstance(valid_type, tuple) else get_args(valid_type) or [valid_type or orm.Data]
    )
    return " or ".join(
        f"[`{cls.__name__}`](nodes.md#{cls.__name__.lower()})"
        if cls in get_node_classes().values()
        else f"`{cls.__name__}`"
        for cls in classes
        if cls is not NoneType
    )


def format_workchain_links(names):
    return ", ".join(f"[`{name}`](workchains.md#{name.replace('.', '')})" for name in names)


def split_docstring(documented):
    """Return the text of a docstring, and its `:param name:` and `:return:` fields by name."""
    text, *fields = re.split(r"^:(?:param )?([\w *]+):", inspect.getdoc(documented) or "", flags=re.MULTILINE)
    return escape_text(text), dict(zip(fields[::2], map(escape_text, fields[1::2]), strict=True))


def iter_field_rows(settings_type, prefix=""):
    """Yield a table row for each field, followed by the rows of a nested settings class."""
    for name, field in get_fields(settings_type).items():
        default = (
            "required" if field.is_required() else format_value(field.get_default(call_default_factory=True))
        )
        if not field.description:
            LOGGER.warning("The setting %s.%s has no description.", settings_type.__name__, name)
        field_type = format_type(field.annotation, field.metadata)
        yield f"`{prefix}{name}`", field_type, default, escape_text(field.description)
        for nested_type in (field.annotation, *get_args(field.annotation)):
            if hasattr(nested_type, "__section__"):
                yield from iter_field_rows(nested_type, f"{prefix}{name}.")


def generate_settings():
    workchains_by_type = defaultdict(dict)
    for name, workchain in load_entry_points("aiida.workflows").items():
        for settings_type in workchain.settings_types:
            workchains_by_type[settings_type][name] = workchain
    for settings_type in sorted(workchains_by_type, key=get_section):
        section, workchains = get_section(settings_type), workchains_by_type[settings_type]
        yield f"## {section}"
        yield split_docstring(settings_type)[0]
        yield f"The class is `{settings_type.__name__}`. It is used by {format_workchain_links(workchains)}."
        yield format_table(["Key", "Type", "Default", "Description"], iter_field_rows(settings_type))
        defaults, names_by_rows = to_json(settings_type()), defaultdict(list)
        for name, workchain in workchains.items():
            protocols = list(workchain.get_available_protocols())
            values = [to_json(workchain.get_settings(protocol)[section]) for protocol in protocols]
            rows = tuple(
                (f"`{key}`", *(format_value(value[key]) for value in values))
                for key, default in defaults.items()
                if any(value[key] != default for value in values)
            )
            names_by_rows[rows].append(name)
        for rows, names in names_by_rows.items():
            if rows:
                yield f"The protocols of {format_workchain_links(names)} change these values:"
                yield format_table(["Key", *(f"`{protocol}`" for protocol in protocols)], rows)


def list_port_names(namespace):
    """Return the dotted name of each port in a namespace, except for AiiDA's metadata."""
    names = []
    for name, port in namespace.items():
        if name != "metadata":
            nested_names = list_port_names(port) if isinstance(port, engine.PortNamespace) else []
            names += [f"{name}.{nested_name}" for nested_name in nested_names] or [name]
    return names


def iter_port_rows(ports):
    """Yield one table row for each port or namespace."""
    for name, port in ports.items():
        node_type, description = format_node_type(port.valid_type), escape_text(port.help)
        if not isinstance(port, engine.PortNamespace):
            is_required = isinstance(port, engine.InputPort) and port.required and not port.has_default()
            yield f"`{name}`" + " (required)" * is_required, node_type, description
        elif nested_names := list_port_names(port):
            yield f"`{name}`", "namespace", f"{description} Its ports are {format_names(nested_names)}."
        else:
            yield f"`{name}`", f"namespace of {node_type}", description


def generate_process(name, process_class, base_class, level):
    """Yield the description, ports and exit statuses of a WorkChain or a CalcJob."""
    spec = process_class.spec()
    yield f"{'#' * level} {name}"
    yield split_docstring(process_class)[0]
    if sections := list(map(get_section, getattr(process_class, "settings_types", ()))):
        links = ", ".join(f"[`{section}`](settings.md#{section})" for section in sections)
        yield (
            f"The class is `{process_class.__name__}`. Its namespace `parameters` has the sections {links}. "
            f"Overrides may also set {format_names(process_class.input_sections)}."
        )
    base_spec = base_class.spec()  # The ports and exit statuses of AiiDA's own base class are omitted.
    omitted_inputs = {*base_spec.inputs, *(["parameters"] if sections else [])}
    inputs = {key: port for key, port in spec.inputs.items() if key not in omitted_inputs}
    outputs = {key: port for key, port in spec.outputs.items() if key not in base_spec.outputs}
    yield format_table(["Input", "Type", "Description"], iter_port_rows(inputs))
    yield format_table(["Output", "Type", "Description"], iter_port_rows(outputs))
    exit_rows = [
        (code.status, f"`{label}`", escape_text(code.message))
        for label, code in spec.exit_codes.items()
        if label not in base_spec.exit_codes
    ]
    yield format_table(["Exit status", "Label", "Message"], sorted(exit_rows))


def generate_workchains():
    for name, workchain in load_entry_points("aiida.workflows").items():
        yield from generate_process(name, workchain, engine.WorkChain, level=2)


def generate_tasks():
    for name, task in sorted(get_tasks().items()):
        text, fields = split_docstring(task.function)
        ports, rows = get_calcfunction(task).spec().inputs, []
        for key, parameter in task.parameters.items():
            if key == "settings":
                section = get_section(task.settings_type)
                rows.append(
                    ("input", "`parameters`", "`Dict`", f"The section [`{section}`](settings.md#{section}).")
                )
            elif key in ports:
                role = "input" if ports[key].required else "optional input"
                rows.append((role, f"`{key}`", format_node_type(ports[key].valid_type), fields.get(key, "")))
            else:
                node_type = format_node_type(get_node_type(parameter.annotation))
                rows.append(("inputs", f"`**{key}`", node_type, fields.get(key, "")))
        if task.output:
            node_type = format_node_type(get_node_type(inspect.signature(task.function).return_annotation))
            rows.append(("output", f"`{task.output}`", node_type, fields.get("return", "")))
        elif "return" in fields:
            rows.append(("outputs", "", "", fields["return"]))
        yield f"### {name}"
        yield text
        execution = "can run as a job" if task.remote else "always runs as a calcfunction"
        yield f"The task has version {task.version}, and {execution}."
        yield format_table(["Role", "Link label", "Type", "Description"], rows)
    yield "## Jobs"
    yield (
        "A calcfunction that refuses its input has the same exit status as the job `topoml.task`. "
        f"One that is interrupted by Ctrl-C has the status {INTERRUPTED_STATUS}."
    )
    for name, calculation in load_entry_points("aiida.calculations").items():
        yield from generate_process(name, calculation, engine.CalcJob, level=3)


def generate_nodes():
    for kind, node_class in sorted(get_node_classes().items(), key=lambda item: item[1].__name__):
        content_type = node_class.content_type
        formats = dict.fromkeys([node_class.default_format, *sorted(node_class.get_export_formats())])
        yield f"## {node_class.__name__}"
        yield split_docstring(node_class)[0]
        yield "\n".join(
            [
                f"- Entry point: `topoml.{kind}`",
                f"- Content: {{py:class}}`~{content_type.__module__}.{content_type.__name__}`",
                f"- Figures: {format_names([*node_class.get_figures(), 'provenance'])}",
                f"- Export formats: {format_names(formats)}",
            ]
        )
        rows = [
            (f"`{name}`", format_type(field.annotation), escape_text(field.description))
            for name, field in node_class.AttributesModel.model_fields.items()
            if name not in orm.Data.AttributesModel.model_fields
        ]
        yield format_table(["Attribute", "Type", "Description"], rows)


def generate_modules(package):
    """Yield the API reference of each module of a package that has no `__all__`."""
    for name in list_submodules(f"aiida_topoml.{package}"):
        yield f"## {package}.{name}"
        yield f"```{{eval-rst}}\n.. automodule:: aiida_topoml.{package}.{name}\n   :members:\n```"


GENERATORS = {
    "settings": generate_settings,
    "workchains": generate_workchains,
    "tasks": generate_tasks,
    "nodes": generate_nodes,
    "modules": generate_modules,
}


def expand_markers(app, docname, source):
    """Replace the `% generated:` lines of a page. A page that has one is read again in every build."""

    def expand_marker(match):
        app.env.note_reread()
        return "\n\n".join(GENERATORS[match[1]](*match[2].split()))

    source[0] = re.sub(r"^% generated: (\w+)(.*)$", expand_marker, source[0], flags=re.MULTILINE)


def format_settings_signature(app, what, name, documented, options, signature, return_annotation):
    """Show the default values of a settings class instead of its `Field` objects."""
    if what != "class" or not hasattr(documented, "__section__"):
        return None
    parameters = [
        key if field.is_required() else f"{key}={field.get_default(call_default_factory=True)!r}"
        for key, field in get_fields(documented).items()
    ]
    return f"({', '.join(parameters)})", None


def append_field_descriptions(app, what, name, documented, options, lines):
    """Document the fields of a dataclass as parameters, from their `Field` or their end-of-line comment."""
    if what != "class" or not dataclasses.is_dataclass(documented):
        return
    if hasattr(documented, "__section__"):
        descriptions = {key: field.description or "" for key, field in get_fields(documented).items()}
    else:
        descriptions = dict(
            re.findall(r"^    (\w+): .*  # (.*)", inspect.getsource(documented), re.MULTILINE)
        )
    lines.append("")
    for key, description in descriptions.items():
        if not any(line.startswith(f":param {key}:") for line in lines):
            lines.append(f":param {key}: {escape_text(description, r'[|*]|_(?!\w)')}")


def escape_command_help(app, context, lines):
    """Keep names such as eps_1_-1 in the plain-text help of a command from being parsed as reST links."""
    lines[:] = [line if "`" in line else re.sub(r"(?<=\w)_(?!\w)", r"\\_", line) for line in lines]


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("sphinx-click-process-description", escape_command_help)
    app.connect("sphinx-click-process-options", escape_command_help)
    app.connect("source-read", expand_markers)
    app.connect("autodoc-process-signature", format_settings_signature)
    app.connect("autodoc-process-docstring", append_field_descriptions)
    return {"parallel_read_safe": True}
