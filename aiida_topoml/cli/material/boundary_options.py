"""Options and launch code shared by `material edges`, `corners` and `proximity`."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary
from aiida_topoml.cli.material.sources import prepare_model_inputs
from aiida_topoml.cli.options import combine_options
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.cli.shell import format_plot_hint
from aiida_topoml.errors import InputError, require
from aiida_topoml.io.formatting import strip_control_characters


def _parse_polygon(_: click.Context, __: click.Parameter, text: str | None) -> list[list[float]] | None:
    if text is None:
        return None
    numbers = text.translate(str.maketrans("(),;[]−", "      -")).split()
    try:
        return [[float(u), float(v)] for u, v in zip(numbers[::2], numbers[1::2], strict=True)]
    except ValueError:
        raise InputError(
            f'--polygon {text:.60} is not a list of pairs of numbers: write, for example, "0,0 30,0 0,30".'
        ) from None


def build_flake_options(settings_type: type) -> Any:
    """Return the options of a flake command.

    :param settings_type: A subclass of `FlakeSettings`.
    """
    return combine_options(
        build_options(
            settings_type, "states", "magnetic", size="L1 L2", termination="U V", memory="GB", band_error="EV"
        ),
        build_option(settings_type, "polygon", type=str, metavar='"U,V U,V …"', callback=_parse_polygon),
    )


def launch_boundary(
    launcher: Launcher, name: str, source: str, operators: Path | None, **values: Any
) -> None:
    """Launch the WorkChain `topoml.NAME` and print its result.

    :param launcher: The launcher of the command.
    :param name: The name of the WorkChain, of its settings section and of its output.
    :param source: The SOURCE argument.
    :param operators: The file of `--operators`.
    :param values: Further values for the settings section.
    """

    def summarize_result(process: Any) -> Summary:
        node = process.outputs[name]
        return node.content.summary(), [
            strip_control_characters(node.get_description()),
            *node.format_details(),
            "",
            format_plot_hint(node.pk),
        ]

    if "--size" in launcher.get_flags(name):
        require(
            launcher.configure(f"topoml.{name}")[name].polygon is None,
            "Give --size or a polygon, and not both.",
        )
    launcher.launch(
        summarize_result,
        **prepare_model_inputs(launcher, f"topoml.{name}", source, operators, **{name: values}),
    )
