"""The `aiida-topoml` command. AiiDA and the numerical modules are imported lazily to keep --help fast."""

import warnings

import click

from aiida_topoml import __version__
from aiida_topoml.cli import demo, query, report, setup
from aiida_topoml.cli.groups import ErrorHandlingGroup, PackageGroup


@click.group(
    "aiida-topoml",
    cls=ErrorHandlingGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        demo.demo,
        setup.setup,
        setup.doctor,
        query.query,
        report.report,
        PackageGroup("photonic", help="Label, learn and design two-dimensional photonic crystals."),
        PackageGroup("material", help="Label two-dimensional materials."),
        PackageGroup("screen", help="Train classifiers on labelled materials, and rank candidates."),
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Find topological bands by machine learning, with the provenance of every result."""
    # On a first run, the message about the new profile names that directory.
    warnings.filterwarnings("ignore", "Creating AiiDA configuration folder")
