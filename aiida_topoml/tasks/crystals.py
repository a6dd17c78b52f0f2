"""The tasks that read, sample and label photonic crystals."""

from functools import lru_cache

from aiida_topoml import photonics
from aiida_topoml.io.files import Files
from aiida_topoml.photonics import Crystals
from aiida_topoml.photonics.classification.shards import ShardSettings
from aiida_topoml.tasks.base import Outputs, task


@task(version=2, output="crystals")
@lru_cache(maxsize=1)  # A file is parsed to validate the inputs, and again in the process.
def parse_table(*, table: Files, settings: photonics.TableSettings) -> Crystals:
    """Parse a crystal table, a list of shapes or an image."""
    ((filename, content),) = table
    return photonics.parse_crystals(content, filename, settings)


@task(version=1, output="crystals")
def sample_crystals(settings: photonics.SamplingSettings) -> Crystals:
    """Sample random crystals."""
    return photonics.sample_crystals(settings)


@task(version=1)
def divide_crystals(crystals: Crystals, settings: ShardSettings) -> Outputs:
    """Split the crystals into the consecutive shards `shard_000`, `shard_001`, and so on."""
    return {name: crystals[rows] for name, rows in settings.get_row_slices(len(crystals)).items()}


@task(version=1, output="labelled")
def join_crystals(**shards: Crystals) -> Crystals:
    """Concatenate labelled shards in the order of their names."""
    return photonics.concatenate_crystals([shards[name] for name in sorted(shards)])


@task(version=2, output="labelled", remote=True)
def label_crystals(crystals: Crystals, settings: photonics.SolverSettings) -> Crystals:
    """Label one band of each of the `crystals` with the band solver in `settings`."""
    return photonics.label(crystals, settings)


@task(version=2, output="bands", remote=True)
def compute_bands(crystals: Crystals, settings: photonics.BandsSettings) -> photonics.BandDiagram:
    """Compute the bands along a path for the row of `crystals` that `settings` selects."""
    return photonics.compute_band_diagram(crystals, settings)
