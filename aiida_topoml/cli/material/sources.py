"""The SOURCE of a `material` command: Wannier90 files, a built-in model or a node."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher
from aiida_topoml.cli.options import INPUT_FILE, combine_options, is_node_identifier
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.electronic.source_settings import BuiltinSettings, WannierSettings
from aiida_topoml.errors import require

_BUILTIN_PREFIX = "model:"


def _parse_assignments(
    _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str] | None:
    for value in values:
        require("=" in value, f"--set {value} has no value: write --set NAME=VALUE.")
    return dict(value.split("=", 1) for value in values) or None


SOURCE_OPTIONS = combine_options(
    click.argument("source"),
    build_options(WannierSettings, "occupied", "spin_order", fermi_energy="EV"),
    click.option(
        "--operators", type=INPUT_FILE, help="A .npy or text file of matrices to use instead of the spin."
    ),
    build_option(
        BuiltinSettings,
        "parameters",
        "--set",
        type=str,
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parse_assignments,
    ),
)


def prepare_model_inputs(
    launcher: Launcher,
    entry_point: str,
    source: str,
    operators: Path | None = None,
    **sections: dict[str, Any],
) -> dict[str, Any]:
    """Configure a WorkChain for SOURCE, and return its inputs. Invalid files fail before a profile exists.

    :param launcher: The launcher of the command, which holds its settings and options.
    :param entry_point: The entry point of the WorkChain.
    :param source: A path as for `read_model`, `model:NAME`, or the identifier of a node.
    :param operators: The file of `--operators`, if any.
    :param sections: Overrides by settings section.
    """
    name = source.removeprefix(_BUILTIN_PREFIX) if source.startswith(_BUILTIN_PREFIX) else None
    inputs = _build_source_inputs(
        launcher, source, launcher.configure(entry_point, builtin={"name": name}, **sections)
    )
    return inputs | {"operators": operators and launcher.get_file_node(operators)}


def _build_source_inputs(launcher: Launcher, source: str, settings: dict[str, Any]) -> dict[str, Any]:
    from aiida import orm

    from aiida_topoml import electronic
    from aiida_topoml.data import TightBindingData
    from aiida_topoml.data.conversion import build_folder_node
    from aiida_topoml.tasks import models

    if source.startswith(_BUILTIN_PREFIX):
        models.build_model(settings["builtin"])
        return {}
    if is_node_identifier(source):
        node = launcher.load_node(source, TightBindingData, orm.FolderData, orm.CalcJobNode)
        if isinstance(node, orm.CalcJobNode):
            require(
                "retrieved" in node.outputs,
                f"Calculation {source} has retrieved no files: wait until it finishes.",
            )
            node = node.outputs.retrieved
        return {"model" if isinstance(node, TightBindingData) else "files": node}
    files = tuple(sorted((path.name, path.read_bytes()) for path in electronic.model_files(source)))
    models.parse_wannier(files=files, settings=settings["wannier"])
    launcher.load_profile()
    return {"files": build_folder_node(files)}
