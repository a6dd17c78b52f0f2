"""Design crystals, compute their topology and export them: the counterparts of the paper's Fig. 4."""

import argparse
from pathlib import Path

from aiida_topoml import photonics
from aiida_topoml.plotting import photonic_topology as topology_plots
from aiida_topoml.plotting import photonics as plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures and files")
parser.add_argument("--quick", action="store_true", help="design fewer crystals, and use fewer k-points")
arguments = parser.parse_args()
output_directory, quick = arguments.output_directory, arguments.quick
output_directory.mkdir(parents=True, exist_ok=True)

settings = photonics.DesignSettings(targets=(2, 4), count=1 if quick else 4, min_feature=0.1)
designs = photonics.design(settings=settings).crystals
plots.plot_gallery(designs).savefig(output_directory / "designs.png", dpi=150)
insulator, semimetal = designs[[0]], designs[[settings.count]]

dirac_topology = photonics.topology(semimetal)
for point in dirac_topology.dirac_points:
    print(
        f"Dirac point at k = {point.k}, ωa/2πc = {point.frequency:.4f}, Berry phase {point.berry_phase:.4f}"
    )
topology_plots.plot_dirac_bands(semimetal, dirac_topology).savefig(output_directory / "dirac.png", dpi=150)

print(f"Gap {insulator.gaps[0]:.1%}, polarisation {photonics.topology(insulator).bulk_polarization}")
modes = photonics.interface(insulator, photonics.InterfaceSettings(steps=4 if quick else 48))
topology_plots.plot_interface_modes(modes).savefig(output_directory / "interface.png", dpi=150)

for name, form in (("crystal.gds", "gds"), ("crystal.svg", "svg"), ("crystal_mpb.py", "mpb")):
    exported = photonics.export(insulator, form, photonics.ExportSettings(wavelength=1.55))
    (output_directory / name).write_bytes(exported.content)
print(f"a = {exported.lattice_constant:.4f} µm centres {exported.gap} on 1.55 µm")

if not quick:
    # Rods of yttrium iron garnet in a magnetic field.
    rods = photonics.from_shapes(photonics.Shapes(((1, 0), (0, 1)), 15, circles=(photonics.Circle(0.11),)))
    second_gap = {"band": 2, "gyromagnetic": photonics.Gyromagnetic(mu=14, kappa=12.4)}
    chern_topology = photonics.topology(rods, photonics.TopologySettings(**second_gap))
    topology_plots.plot_wilson_loops(chern_topology).savefig(output_directory / "chern.png", dpi=150)
    modes = photonics.interface(rods, photonics.InterfaceSettings(**second_gap))
    topology_plots.plot_interface_modes(modes).savefig(output_directory / "one_way.png", dpi=150)
    print(f"Chern numbers {chern_topology.band_cherns}; one-way modes {modes.one_way_modes}")
