"""Fig. 2 of the photonic paper: the pruned KAN, learned from classes alone and from splittings."""

import argparse
from pathlib import Path

from aiida_topoml import learning, photonics
from aiida_topoml.plotting.learning import kan_diagram

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="use 1,000 crystals, not 40,000")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

crystals = photonics.sample(1000 if arguments.quick else 40_000, seed=0)
train, test = learning.split(photonics.label(crystals, photonics.SolverSettings(tolerance=0.01)))
for route in "classes", "splittings":
    kan = learning.train_kan(train, test, learning.KanSettings(route=route))
    print(f"{route}: {kan.accuracy.test:.2%} of held-out crystals, from {', '.join(kan.inputs)}")
    kan_diagram(kan).savefig(arguments.output_directory / f"kan_{route}.png", dpi=150)
