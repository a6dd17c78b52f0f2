"""The command `photonic dataset`."""

from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import combine_options
from aiida_topoml.cli.photonic.common import build_lattice_option
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.photonics import SamplingSettings, SolverSettings
from aiida_topoml.photonics.classification.shards import ShardSettings

SHARD_OPTIONS = combine_options(
    build_option(ShardSettings, "count", "--shards"), build_options(ShardSettings, "max_running")
)


def summarize_dataset(process: Any) -> Summary:
    """Return the JSON values and the printed line for the output `dataset` of a process."""
    node = process.outputs.dataset
    values = {key: node.base.attributes.get(key) for key in ("count", "class_counts", "undetermined")}
    return values, [f"{'Data set':<10}{node.get_description()}"]


@click.command()
@build_options(SamplingSettings, "count", "seed")
@build_lattice_option(SamplingSettings)
@SHARD_OPTIONS
@build_options(SolverSettings, "polarization", "band", "solver")
@pass_launcher
def dataset(launcher: Launcher) -> None:
    """Sample random crystals and label them."""
    settings = launcher.configure("topoml.photonic.dataset")
    launcher.workchain.validate_inputs({}, settings)
    launcher.launch(summarize_dataset)
