"""The command `material label`."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher, refuse_flags
from aiida_topoml.cli.material import structures
from aiida_topoml.cli.material.sources import SOURCE_OPTIONS, prepare_model_inputs
from aiida_topoml.cli.options import combine_options
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.electronic import LabelSettings
from aiida_topoml.io.formatting import strip_control_characters

LABEL_OPTIONS = combine_options(
    SOURCE_OPTIONS,
    build_option(LabelSettings, "spin_axis", type=float, nargs=3, metavar="X Y Z"),
    build_options(LabelSettings, "magnetic"),
    structures.STRUCTURE_OPTIONS,
)


def prepare_label_inputs(
    launcher: Launcher, source: str, operators: Path | None, **structure_options: Any
) -> dict[str, Any]:
    """Configure the WorkChain that labels SOURCE, and return its inputs.

    :param launcher: The launcher of the command, which holds its settings and options.
    :param source: A structure as for `prepare_structure_inputs`, or a model as for `prepare_model_inputs`.
    :param operators: The file of `--operators`, if any. It requires a model.
    :param structure_options: The values of the `DFT_OPTIONS` that are not settings. They require a structure.
    """
    if structures.is_structure(launcher, source):
        flags = launcher.get_flags("wannier", "builtin") + ["--operators"] * bool(operators)
        refuse_flags(
            flags + [flag for flag in launcher.get_flags("label") if flag == "--magnetic"],
            "a tight-binding model",
        )
        return structures.prepare_structure_inputs(launcher, "topoml.material", source, structure_options)
    flags = ["--" + name.replace("_", "-") for name, value in structure_options.items() if value]
    refuse_flags(launcher.get_flags("structure", "dft") + flags, "a structure")
    return prepare_model_inputs(launcher, "topoml.label", source, operators)


def summarize_label(process: Any) -> Summary:
    """Return the label of a `topoml.label` process, below the description of its model."""
    label = process.outputs.label
    model = process.outputs.model if "model" in process.outputs else process.inputs.model
    return label.content.summary(), [
        strip_control_characters(model.get_description()),
        *label.format_details(),
    ]


@click.command()
@LABEL_OPTIONS
@pass_launcher
def label(launcher: Launcher, **options: Any) -> None:
    """Compute the gaps, Z2, spin Chern number and vortex charges of SOURCE.

    SOURCE is a CIF, POSCAR, extended XYZ or pw.x input, on which DFT is run; a directory or seed name of
    Wannier90 files; model:bbh, model:kane-mele, model:bhz or model:double-bhz; or the PK or UUID of a
    structure, of a model, of an aiida-wannier90 calculation, or of its files.
    """
    inputs = prepare_label_inputs(launcher, **options)
    is_dft = "wannier90_code" in launcher.workchain.spec().inputs
    launcher.launch(structures.summarize_structure if is_dft else summarize_label, **inputs)
