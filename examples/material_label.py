"""Label bilayer bismuth from its Wannier90 files, without AiiDA."""

import argparse
from importlib import resources
from pathlib import Path

from aiida_topoml import electronic
from aiida_topoml.plotting import electronic as plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="skip the vortex calculation")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

model = electronic.read_model(resources.files("aiida_topoml") / "resources" / "Bi", occupied=10)
print("Z2:", electronic.z2(model).value)
print("spin Chern number:", electronic.spin_chern(model).value)

label = electronic.label(model, electronic.LabelSettings(vortex=not arguments.quick))
print(label.summary())
plots.bands(model).savefig(arguments.output_directory / "bands.png", dpi=150)
plots.wilson_loop(label).savefig(arguments.output_directory / "wilson_loop.png", dpi=150)
if not arguments.quick:
    plots.vortex_spectrum(label).savefig(arguments.output_directory / "vortex_spectrum.png", dpi=150)
