"""Reproduce Fig. 1 of the photonic paper: one crystal with its origin at each C2 centre, and its TM bands.

The paper's crystal is not distributed with this package. It is used if TOPOML_REFERENCE_DATA names the
directory that contains it; otherwise a random crystal of the same family is used.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from aiida_topoml import photonics
from aiida_topoml.plotting.photonics import plot_band_diagram, plot_gallery
from aiida_topoml.symmetry import P2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the figures")
parser.add_argument("--quick", action="store_true", help="use fewer k-points")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

if reference_directory := os.environ.get("TOPOML_REFERENCE_DATA"):
    coefficients = np.load(Path(reference_directory, "photonics", "authors_sample.npz"))["fig1_coeffs"]
    crystal = photonics.Crystals.from_coefficients(coefficients)
else:
    crystal = photonics.sample(1, seed=0)

# Solving each shifted copy gives the same eigenvalues as transforming the labels by Eq. 2.
solved = photonics.label(photonics.augment_with_origin_shifts(crystal))
transformed = photonics.augment_with_origin_shifts(photonics.label(crystal))
assert (solved.labels.c2 == transformed.labels.c2).all()
for row, (shift, position) in enumerate(zip(P2.origin_shifts, P2.wyckoff_positions, strict=True)):
    print(
        f"origin at {position} ({shift[0] / 2:g}, {shift[1] / 2:g}): "
        f"C2 at Γ, B, Y, A = {solved.labels.c2[row].tolist()}, class {solved.labels.classes[row]}"
    )
plot_gallery(solved).savefig(arguments.output_directory / "centres.png", dpi=150)

settings = photonics.BandsSettings(bands=6, steps=8 if arguments.quick else 60)
figure = plot_band_diagram(photonics.compute_band_diagram(crystal, settings), crystal)
figure.savefig(arguments.output_directory / "bands.png", dpi=150)
