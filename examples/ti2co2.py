"""The analyses of Figs. 5 and 10 of the materials paper, on Ti2CO2 or on a model that you name.

Ti2CO2_reduced.zip holds the files of a tight-binding node: 18 bands with the true spin, from
`aiida-topoml material wannierize Ti2CO2.cif --bands 35-52`, rounded to 1e-6. The geometry is that of C2DB
(Haastrup et al., 2D Mater. 5, 042002, 2018).
"""

import argparse
import zipfile
from pathlib import Path

from aiida_topoml import boundaries, electronic
from aiida_topoml.io import records
from aiida_topoml.plotting import boundaries_edges, boundaries_flakes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument(
    "--model",
    default=str(Path(__file__).with_name("Ti2CO2_reduced.zip")),
    help="a Wannier90 directory, or the PK or UUID of a tight-binding node",
)
parser.add_argument("--occupied", type=int, help="the occupied bands of a Wannier90 directory")
parser.add_argument("--figure", type=int, choices=[5, 10], help="make only this figure")
parser.add_argument("--quick", action="store_true", help="use tiny flakes and few points")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)
BAND_ERROR = 0.02  # eV: a sixteenth of the gap


def load_model(source):
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            return records.load(electronic.TightBinding, archive.read)
    if Path(source).exists():
        return electronic.read_model(source, arguments.occupied)
    from aiida import load_profile, orm

    load_profile()
    return orm.load_node(source).content


def save_figure(figure, name):
    figure.savefig(arguments.output_directory / f"{name}.png", dpi=30 if arguments.quick else 150)


def analyse_edges(model):
    width, points, energies = (4, 5, 9) if arguments.quick else (14, 41, 301)
    for name, direction, rows in (("zigzag", (1, 0), width), ("armchair", (2, 1), 3 * width // 2)):
        settings = boundaries.EdgeSettings(
            direction=direction,
            width=rows,
            k_points=points,
            energy_points=energies if name == "zigzag" else 0,
            band_error=BAND_ERROR,
        )
        result = boundaries.edge_states(model, settings)
        channel_count = len(result.channels)
        print(f"{name}: ribbon gap {result.gap:.3f} eV, {channel_count} channels, helical: {result.helical}")
        save_figure(boundaries_edges.plot_ribbon_bands(result), f"10_{name}_ribbon")
        if result.spectral:
            save_figure(boundaries_edges.plot_spectral_function(result), f"10_{name}_spectral")


def analyse_flakes(model):
    # The literal term doubles the matrix, which takes eight times as long, so its flake is half as wide.
    for pairing, size in (("s", (49, 37)), ("literal", (25, 19))):
        settings = boundaries.ProximitySettings(
            size=(3, 3) if arguments.quick else size, pairing=pairing, states=12, band_error=BAND_ERROR
        )
        result = boundaries.proximity_effect(model, settings)
        summary = result.summary()
        print(
            f"{pairing} pairing, {result.shape}: the bands start at ±{result.bulk_gap:.4f} eV;",
            "{corner_modes} corner modes, {majorana_modes} Majorana modes; {reason}".format(**summary),
            f"\n  Hoppings: {result.truncation}",
        )
        save_figure(boundaries_flakes.paired_states(result), f"5c_5d_{pairing}_states")
    save_figure(boundaries_flakes.plot_bdg_bands(result), "5b_bands")


model = load_model(arguments.model)
label = electronic.label(model, electronic.LabelSettings(vortex=False, wilson_loops=False)).summary()
print(
    f"{model.formula}, {model.orbitals} bands:",
    {key: label[key] for key in ("class", "z2", "spin_chern", "spin_gap", "indirect_gap")},
)
for number, analysis in ((10, analyse_edges), (5, analyse_flakes)):
    if arguments.figure in (None, number):
        analysis(model)
