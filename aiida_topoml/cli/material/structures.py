"""The STRUCTURE of a `material` command, and the options of its DFT runs."""

from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary
from aiida_topoml.cli.options import combine_options, is_node_identifier
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.dft.settings import DftSettings, StructureSettings
from aiida_topoml.errors import InputError, require

_PW_PROCESS_TYPES = ("aiida.calculations:quantumespresso.pw", "aiida.workflows:quantumespresso.pw.base")
_MAX_MAGNETISATION = 0.1  # µB per cell; the limit for a non-magnetic PwCalculation.

DFT_OPTIONS = combine_options(
    build_options(DftSettings, "semimetal", cutoff="RY"),
    click.option("--keep-files", is_flag=True, default=None, help="Keep the remote wavefunction files."),
    click.option("--pw-code", metavar="LABEL", help="The code of pw.x.  [default: that of setup]"),
    click.option(
        "--wannier90-code", metavar="LABEL", help="The code of wannier90.x.  [default: that of setup]"
    ),
    click.option("--pseudo-family", metavar="LABEL", help="The pseudopotentials.  [default: those of setup]"),
)
STRUCTURE_OPTIONS = combine_options(build_options(StructureSettings, select="WHICH"), DFT_OPTIONS)


def is_structure(launcher: Launcher, source: str) -> bool:
    """Return whether SOURCE is a structure file, a structure node or a pw.x calculation."""
    from aiida import orm

    from aiida_topoml.structures import is_structure_file

    if is_node_identifier(source):
        node = launcher.load_node(source, orm.Node)
        return (
            isinstance(node, orm.StructureData | orm.SinglefileData) or node.process_type in _PW_PROCESS_TYPES
        )
    return is_structure_file(source) and not Path(source).is_dir() and not source.endswith("_centres.xyz")


def _prepare_calculation_inputs(launcher: Launcher, process: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Return `inputs` with the structure of the finished pw.x `process`, and its density if reusable.

    The density is reusable if the WorkChain of `launcher` accepts it as `parent_folder`.
    """
    from aiida_topoml.structures import read_structures

    name = f"{process.process_label}<{process.pk}>"
    require(process.process_type in _PW_PROCESS_TYPES, f"{name} is not a run of pw.x: give a structure.")
    require(process.is_finished_ok, f"{name} has not finished with status 0: give its structure instead.")
    job = process.outputs.remote_folder.creator
    magnetisation = job.outputs.output_parameters.get("absolute_magnetization", 0)
    require(
        magnetisation <= _MAX_MAGNETISATION,
        f"{name} has an absolute magnetisation of {magnetisation:.2f} µB per cell: a magnet has no label.",
    )
    # The reader raises a specific error for Hubbard terms, fields, charges and other functionals.
    read_structures(
        job.base.repository.get_object_content(job.get_option("input_filename"), "rb"), f"{name}.in"
    )
    structure = job.outputs.output_structure if "output_structure" in job.outputs else job.inputs.structure
    inputs = inputs | {"structure": structure}
    with_density = inputs | {"parent_folder": job.outputs.remote_folder}
    try:
        launcher.workchain.validate_builder(launcher.get_builder(**with_density))
    except InputError as error:
        click.echo(
            f"Only the structure of {name} is used, and the density is computed again. {error}", err=True
        )
        return inputs
    return with_density


def prepare_structure_inputs(
    launcher: Launcher, entry_point: str, source: str, options: dict[str, Any]
) -> dict[str, Any]:
    """Configure a WorkChain for STRUCTURE, and return its inputs. An invalid file creates no profile.

    :param launcher: The launcher of the command, which holds its settings and options.
    :param entry_point: The entry point of the WorkChain.
    :param source: The path of a structure file, or the identifier of a structure, file or pw.x process node.
    :param options: The values of the `DFT_OPTIONS` that are not settings.
    """
    from aiida import orm

    from aiida_topoml.cli import profiles
    from aiida_topoml.structures.files import read_structure_bytes
    from aiida_topoml.tasks.dft import parse_structure

    settings = launcher.configure(entry_point)
    if is_node_identifier(source):
        node = launcher.load_node(source, orm.StructureData, orm.SinglefileData, orm.ProcessNode)
    else:
        parse_structure(((Path(source).name, read_structure_bytes(Path(source))),), settings["structure"])
        node = launcher.get_file_node(Path(source))
    inputs = {"pseudo_family": options["pseudo_family"], "clean_workdir": orm.Bool(not options["keep_files"])}
    inputs |= {
        port: profiles.find_code(options[port]) for port in ("pw_code", "wannier90_code") if options[port]
    }
    if isinstance(node, orm.ProcessNode):
        return _prepare_calculation_inputs(launcher, node, inputs)
    return inputs | {"structure" if isinstance(node, orm.StructureData) else "file": node}


def summarize_structure(process: Any) -> Summary:
    """Return the label, if there is one, below the descriptions of the fit and the model."""
    outputs = process.outputs
    lines = [outputs[name].get_description() for name in ("fit", "model") if name in outputs]
    values = {"fit": outputs.fit.base.attributes.all if "fit" in outputs else None}
    if "label" not in outputs:
        notes = [f"Note: {note}" for note in outputs.model.content.notes]
        return {"status": "ok", "reason": None} | values, lines + notes
    label = outputs.label
    return label.content.summary() | values, (lines or [label.content.formula]) + label.format_details()
