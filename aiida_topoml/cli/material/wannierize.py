"""The command `material wannierize`."""

import re
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, pass_launcher
from aiida_topoml.cli.material import structures
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.errors import require


def _parse_band_range(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    match = re.fullmatch(r"\s*(\d+)\s*[-–:]\s*(\d+)\s*", text or "")
    require(match or text is None, f"--bands {text} is not a range: write it like 21-36.")
    return (int(match[1]), int(match[2])) if match else None


@click.command()
@click.argument("structure")
@build_option(DftSettings, "bands", type=str, metavar="A-B", callback=_parse_band_range)
@build_options(DftSettings, projections="ELEMENT:ORBITALS")
@structures.STRUCTURE_OPTIONS
@pass_launcher
def wannierize(launcher: Launcher, structure: str, **options: Any) -> None:
    """Build a Wannier model of STRUCTURE with DFT spin matrices, and validate it against DFT.

    STRUCTURE is a CIF, POSCAR, extended XYZ or pw.x input, or the PK or UUID of a structure or of a
    finished PwCalculation.
    """
    inputs = structures.prepare_structure_inputs(launcher, "topoml.wannier", structure, options)
    launcher.launch(structures.summarize_structure, **inputs)
