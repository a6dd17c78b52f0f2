"""Fig. S7 of the photonic paper: learning from few crystals, with and without their shifted copies."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from aiida_topoml import learning, photonics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="two sizes and one seed")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

counts, seeds = ([16, 64], [1]) if arguments.quick else ([16, 32, 64, 128, 256, 512, 1024], [1, 2, 3, 4, 5])
solver = photonics.SolverSettings(tolerance=0.01)
test = photonics.label(photonics.sample(1000 if arguments.quick else 20_000, seed=0), solver)
pools = [photonics.label(photonics.sample(max(counts), seed), solver) for seed in seeds]

figure = Figure(figsize=(7, 4.5), layout="constrained")
axes = figure.subplots()
for route, augment in itertools.product(("classes", "splittings"), (False, True)):
    settings = learning.KanSettings(route=route, augment=augment)
    accuracies = [
        np.mean([learning.train_kan(pool[:count], test, settings).accuracy.test for pool in pools])
        for count in counts
    ]
    label = f"{route}, {'augmented' if augment else 'not augmented'}"
    print(f"{label}:", ", ".join(f"{a:.2%} with {n}" for a, n in zip(accuracies, counts, strict=True)))
    style = "o-" if route == "classes" else "s--"
    axes.plot(
        counts, 100 * np.array(accuracies), style, color="tab:red" if augment else "tab:blue", label=label
    )
axes.set_xscale("log", base=2)
axes.set_xticks(counts, map(str, counts))
axes.set(xlabel="Training crystals", ylabel="Accuracy of the KAN on new crystals (%)")
axes.legend()
figure.savefig(arguments.output_directory / "small_data.png", dpi=150)
