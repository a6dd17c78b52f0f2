"""Fig. S8 of the photonic paper: the classes that the formulas give on two slices of coefficient space."""

import argparse
from pathlib import Path

from aiida_topoml import learning, photonics
from aiida_topoml.plotting.learning import formula_slices, terms_curve

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="use 1,000 crystals, not 40,000")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

crystals = photonics.sample(1000 if arguments.quick else 40_000, seed=0)
train, test = learning.split(photonics.label(crystals, photonics.SolverSettings(tolerance=0.01)))
for route in "classes", "splittings":
    kan = learning.train_kan(train, test, learning.KanSettings(route=route))
    formulas = learning.extract_formulas(kan, train, test)
    print(f"{route}: {formulas.accuracy.test:.2%} of held-out crystals\n{formulas.to_text()}\n")
    formula_slices(formulas).savefig(arguments.output_directory / f"slices_{route}.png", dpi=150)
    terms_curve(formulas).savefig(arguments.output_directory / f"terms_{route}.png", dpi=150)
