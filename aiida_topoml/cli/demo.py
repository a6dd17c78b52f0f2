"""The `demo` command."""

from pathlib import Path

import click

from aiida_topoml.cli.options import PROFILE
from aiida_topoml.io.files import write_atomically

BISMUTH_DIRECTORY = Path(__file__).parents[1] / "resources" / "Bi"
BISMUTH_OCCUPIED = 10  # Two atoms with five valence electrons each.


@click.command()
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="topoml-demo",
    show_default=True,
    help="The directory for the figures.",
)
@PROFILE
def demo(output_directory: Path, profile: str | None) -> None:
    """Run a small photonic discovery, label bilayer bismuth, and plot the results."""
    from aiida_topoml import queries
    from aiida_topoml.cli.figures import plot_node
    from aiida_topoml.cli.launcher import Launcher
    from aiida_topoml.cli.material.label import summarize_label
    from aiida_topoml.cli.material.sources import prepare_model_inputs
    from aiida_topoml.cli.photonic.discover import summarize_discovery
    from aiida_topoml.cli.shell import format_command
    from aiida_topoml.plotting import encode_figure
    from aiida_topoml.plotting.provenance import plot_provenance_graph

    output_directory.mkdir(parents=True, exist_ok=True)
    launcher = Launcher(profile, protocol="fast")
    launcher.configure("topoml.photonic.discover")
    discovery = launcher.start_process()
    launcher = Launcher(profile)
    inputs = prepare_model_inputs(
        launcher, "topoml.label", str(BISMUTH_DIRECTORY), wannier={"occupied": BISMUTH_OCCUPIED}
    )
    bismuth = launcher.start_process(**inputs)

    click.echo("Plotting the results.", err=True)
    designs, label = discovery.outputs.designs, bismuth.outputs.label
    figures = {
        "kan.png": plot_node(discovery.outputs.kan, "network"),
        "designs.png": plot_node(designs, "gallery"),
        "bands.png": plot_node(designs, "bands"),
        "wilson-loop.png": plot_node(label, "wilson"),
        "vortex-spectrum.png": plot_node(label, "vortex"),
        "provenance.png": plot_provenance_graph(queries.lineage(discovery, bismuth)),
    }
    for filename, figure in figures.items():
        write_atomically(output_directory / filename, encode_figure(figure))

    data_command = f"{format_command('verdi')} data topoml"
    sections = {
        "Photonic crystals": summarize_discovery(discovery, by_class=False)[1],
        "Bilayer bismuth": summarize_label(bismuth)[1],
        f"Figures in {output_directory}": [", ".join(figures)],
        "Try next": [
            f"{data_command} list",
            f"{data_command} show {discovery.outputs.formulas.pk}",
            f"{data_command} export {designs.pk} -o designs.csv",
            f"{format_command('aiida-topoml', 'photonic', 'design')} --target 2 --count 5 --min-feature 0.1",
            f"{format_command('aiida-topoml', 'material', 'label')} model:kane-mele",
        ],
    }
    for title, lines in sections.items():
        click.secho(f"\n{title}", bold=True)
        click.echo("\n".join(f"  {line}" for line in lines))
