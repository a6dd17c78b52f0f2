"""Reproduce Figs. 3b, S9 and S10 of the photonic paper: its design recipe, with a KAN and its formulas."""

import argparse
from pathlib import Path

import numpy as np

from aiida_topoml import learning, photonics
from aiida_topoml.plotting import photonics as plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="learn from fewer crystals, and design fewer")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
output_directory, quick, seed = arguments.output_directory, arguments.quick, arguments.seed
output_directory.mkdir(parents=True, exist_ok=True)

dataset = photonics.sample(300 if quick else 40_000, seed)
train, test = learning.split(photonics.label(dataset, photonics.SolverSettings(tolerance=0.01)))
kan = learning.train_kan(train, test)
models = {"KAN": kan, "formulas": learning.extract_formulas(kan, train, test)}

results = {
    name: photonics.measure_recipe_accuracy(model, 2 if quick else 250, seed)
    for name, model in models.items()
}
for name, result in results.items():
    accuracies = np.round(100 * result.correct.sum(axis=1) / result.tried.sum(axis=1), 1).tolist()
    print(name, dict(zip(result.stages, accuracies, strict=True)))
    print(f"  the filter kept {result.tried[-1].sum()} of {result.tried[0].sum()}")
plots.plot_recipe_accuracy(results).savefig(output_directory / "accuracy.png", dpi=150)
plots.plot_recipe_accuracy(results, by_class=True).savefig(
    output_directory / "accuracy_by_class.png", dpi=100
)

settings = photonics.DesignSettings(objective="formula", count=1 if quick else 5, seed=seed)
plots.plot_gallery(photonics.design(models["formulas"], settings).crystals, rows=5).savefig(
    output_directory / "gallery.png", dpi=150
)
