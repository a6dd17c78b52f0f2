"""Measure the gaps and the cost of designs on a fresh seed, and verify a sample of them with MPB.

The cost of a design is the CPU time of `photonics.design` over the number of designs returned, so it includes
the rejected candidates and every check. MPB labels the same designs at the photonic paper's settings: ten
bands at Γ, B, Y and A, resolution 64 and tolerance 1e-7. The preparation of its grid of ε is not counted.
"""

import argparse
import functools
import secrets
import tempfile
import time

import gdstk
import numpy as np
from threadpoolctl import threadpool_limits

from aiida_topoml import learning, photonics
from aiida_topoml.photonics.classification import gaps
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.symmetry import P2

CASES = {
    "gap, free fill": {"objective": "gap"},
    "gap, half fill": {"objective": "gap", "fill": "half"},
    "gap, free fill, features 0.1": {"objective": "gap", "min_feature": 0.1},
    "dirac, free fill": {"objective": "dirac"},
    "dirac, half fill": {"objective": "dirac", "fill": "half"},
    "dirac, free fill, features 0.1": {"objective": "dirac", "min_feature": 0.1},
    "TE gap, free fill": {"objective": "gap", "polarization": "te", "targets": (2, 8), "count": 2},
    "TE dirac, free fill": {"objective": "dirac", "polarization": "te", "targets": (4,), "count": 2},
    "gap, free fill, initialised by formulas": {"objective": "gap", "model": True},
    "formula, atomic limits": {"objective": "formula", "targets": (2, 3, 5, 8), "count": 50, "model": True},
    "formula, Dirac classes": {"objective": "formula", "targets": (1, 4, 6, 7), "count": 50, "model": True},
}
K_GRID = np.mgrid[0:13, 0:24].reshape(2, -1).T / 24


def compute_first_gap(frequencies):
    return gaps.compute_relative_gaps(np.array([frequencies[:, 0].max(), frequencies[:, 1].min()]))


def label_with_mpb(crystal):
    """Return the class, the window and the CPU time in seconds."""
    result = mpb.run_mpb(crystal.geometry, P2.k_points, crystal.labels.polarization, 10, 64, 1e-7)
    band_class = P2.get_classes([1, *np.sign(result.parities[1:, 0])])
    return band_class, compute_first_gap(result.frequencies), result.cpu_seconds


def compute_mpb_gap(crystal):
    """Compute the gap on a 24 × 24 grid and at the Dirac points, which a grid would miss."""
    dirac_points = photonics.topology(crystal).dirac_points if crystal.gaps[0] <= 0 else ()
    k_points = np.array([*K_GRID, *(point.k for point in dirac_points)])
    result = mpb.run_mpb(crystal.geometry, k_points, crystal.labels.polarization, 2, 32, 1e-6)
    return compute_first_gap(result.frequencies)


def classify_mask(crystal):
    """Export a GDS file, rasterise it to 200 × 200 pixels, and return the class of that image."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(photonics.export(crystal, "gds", photonics.ExportSettings(lattice_constant=0.5)).content)
        file.flush()
        polygons = gdstk.read_gds(file.name)["UNIT_CELL"].polygons
    axis = (np.arange(200) + 0.5) / 200 - 0.5
    points = 0.5 * np.stack(np.meshgrid(axis, -axis), axis=-1).reshape(-1, 2) @ crystal.lattice
    drawn = photonics.from_image(
        np.reshape(gdstk.inside(points, polygons), (200, 200)), 1, 12, crystal.lattice
    )
    return photonics.label(drawn, photonics.SolverSettings(crystal.labels.polarization)).labels.classes[0]


@functools.cache
def learn_formulas(seed):
    dataset = photonics.label(photonics.sample(40_000, seed), photonics.SolverSettings(tolerance=0.01))
    train, test = learning.split(dataset)
    return learning.extract_formulas(learning.train_kan(train, test), train, test)


def measure_case(name, seed, sample_size):
    settings = dict(CASES[name])
    model = learn_formulas(seed) if settings.pop("model", False) else None
    start = time.process_time()
    designs = photonics.design(model, photonics.DesignSettings(seed=seed, **settings))
    crystals, checks = designs.crystals, designs.crystals.checks
    seconds_per_design = (time.process_time() - start) / len(crystals)
    sample = crystals[np.linspace(0, len(crystals) - 1, sample_size).astype(int)]
    classes, windows, mpb_seconds = np.transpose(
        [label_with_mpb(sample[[row]]) for row in range(sample_size)]
    )
    mpb_gaps = np.array([compute_mpb_gap(sample[[row]]) for row in range(sample_size)])
    mask_classes = [classify_mask(sample[[row]]) for row in range(sample_size)]
    robust_count = (
        (checks.etched_classes == crystals.labels.classes[:, None]).all(axis=1).sum() if checks.etch else "no"
    )
    cells = [
        name,
        f"{len(crystals)} designs, yield {designs.summary()['yield']:.0%}",
        f"gap {np.median(crystals.gaps):.2%} (min {crystals.gaps.min():.2%})",
        f"window {np.median(checks.windows):.2%}",
        f"features {np.median(checks.widths.min(axis=1)):.3f} (min {checks.widths.min():.3f})",
        f"{robust_count} etched in class",
        f"{(mask_classes == sample.labels.classes).sum()} of {sample_size} masks in class",
        f"{seconds_per_design * 1e3:.0f} ms against MPB's {mpb_seconds.mean() * 1e3:.0f}",
        f"MPB: {(classes == sample.labels.classes).sum()} of {sample_size} classes, "
        f"gap within {100 * np.abs(mpb_gaps - sample.gaps).max():.2f} points, "
        f"window within {100 * np.abs(windows - sample.checks.windows).max():.2f}",
    ]
    print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--sample", type=int, default=4, help="designs of each case that MPB checks")
    parser.add_argument("cases", type=int, nargs="*", default=range(len(CASES)))
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    with threadpool_limits(1):
        # Load the libraries before anything is timed.
        label_with_mpb(photonics.design(None, photonics.DesignSettings(targets=(8,), count=1)).crystals)
        for index in arguments.cases:
            measure_case(list(CASES)[index], arguments.seed, arguments.sample)
