"""The command `photonic discover`."""

from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.photonic.common import build_lattice_option
from aiida_topoml.cli.photonic.dataset import SHARD_OPTIONS, summarize_dataset
from aiida_topoml.cli.photonic.design import DESIGN_OPTIONS, summarize_designs
from aiida_topoml.cli.photonic.learn import LEARNING_OPTIONS, summarize_learning
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.learning import KanSettings, SplitSettings
from aiida_topoml.photonics import DesignSettings, SamplingSettings, SolverSettings


def summarize_discovery(process: Any, *, by_class: bool = True) -> Summary:
    """Return the JSON values and the text lines of a discovery.

    :param by_class: Whether to list the designs by class.
    """
    summaries = (
        summarize_dataset(process),
        summarize_learning(process),
        summarize_designs(process, by_class=by_class),
    )
    return summaries[1][0] | summaries[2][0], [line for _, lines in summaries for line in lines]


@click.command()
@build_options(SamplingSettings, "count")
@build_option(
    (SamplingSettings, SplitSettings, KanSettings, DesignSettings),
    "seed",
    help="The seed of all random choices.",
)
@build_lattice_option((SamplingSettings, DesignSettings))
@SHARD_OPTIONS
@build_options((SolverSettings, DesignSettings), "polarization", "band", "solver")
@LEARNING_OPTIONS
@build_option(DesignSettings, "objective", show_default="formula")
@DESIGN_OPTIONS
@build_option(DesignSettings, "count", "--designs")
@pass_launcher
def discover(launcher: Launcher) -> None:
    """Generate a dataset, learn formulas from it, and design crystals with them."""
    settings = launcher.configure("topoml.photonic.discover")
    launcher.workchain.validate_inputs({}, settings)
    launcher.launch(summarize_discovery)
