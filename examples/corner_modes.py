"""Reproduce Fig. 6 of the materials paper for its Eq. 2, and compare with Majorana corner modes."""

import argparse
from pathlib import Path

from aiida_topoml import boundaries, electronic
from aiida_topoml.plotting import boundaries_edges, boundaries_flakes
from aiida_topoml.plotting import electronic as plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="directory for the figures")
parser.add_argument("--quick", action="store_true", help="use smaller flakes and fewer k-points")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)
side_length, k_count, flux_count = (18, 21, 4) if arguments.quick else (50, 201, 48)


def save_figure(figure, name):
    figure.savefig(arguments.output_directory / f"{name}.png", dpi=50 if arguments.quick else 150)


model = electronic.builtin_model("bbh")
save_figure(plots.bands(model), "6a_bands")

ribbon_settings = boundaries.EdgeSettings(direction=(0, 1), width=20, k_points=k_count, energy_points=0)
edges = boundaries.edge_states(model, ribbon_settings)
print(
    f"The ribbon's gap is {edges.gap:.5f}, in a bulk gap of {edges.band_edges[1] - edges.band_edges[0]:.5f}"
)
save_figure(boundaries_edges.plot_ribbon_bands(edges), "6b_ribbon")

corners = boundaries.corner_states(
    model, boundaries.CornerSettings(size=(side_length, side_length), states=20)
)
print("Corner modes at", corners.states.energies[corners.states.corner >= 0])
save_figure(boundaries_flakes.plot_corner_states(corners), "6d_6e_corner_modes")

label = electronic.label(model, electronic.LabelSettings(vortex_flux_steps=flux_count))
print("Spin Chern number:", label.spin_chern.value, "  vortex number:", label.vortex.number)
save_figure(plots.wilson_loop(label), "6c_6f_wannier_centres")
save_figure(plots.vortex_core(label), "6g_flux_tube")
save_figure(plots.vortex_spectrum(label), "6h_bound_charge")

for name, settings in (("bbh", {"pairing": "literal"}), ("bhz", {"pairing": "d", "delta": 0.3})):
    paired = boundaries.proximity_effect(
        electronic.builtin_model(name),
        boundaries.ProximitySettings(size=(side_length, side_length), **settings),
    )
    print(
        f"{name}, {paired.pairing} pairing: {paired.verdict.majorana_modes} Majorana modes;",
        paired.verdict.reason,
    )
    save_figure(boundaries_flakes.paired_states(paired), f"{name}_{paired.pairing}_pairing")
