"""Time `photonic discover`, including provenance, against MPB labelling the same crystals, on one thread.

MPB gets the cheapest setting that `photonic_solvers.py` finds for smooth TM labels.
"""

import json
import secrets
import tempfile

import numpy as np
from photonic_commands import measure_command
from photonic_solvers import CASES, run_mpb
from threadpoolctl import threadpool_limits

from aiida_topoml import photonics

MPB_SETTING = (2, 6, 1e-3)  # bands, resolution, tolerance

seed = secrets.randbelow(10**6)
with tempfile.TemporaryDirectory() as directory:
    measure_command(directory, "demo")
    for count in (40_000, 400_000):
        result = json.loads(
            measure_command(directory, "photonic", "discover", "--count", count, "--seed", seed, "--json")
        )
        gaps = [design["gap"] for design in result["designs"] if design["class"] in (2, 3, 5, 8)]
        print({key: result[key] for key in ("kan_accuracy", "formula_accuracy", "yield")}, end=" ")
        print(f"{len(result['designs'])} designs; median gap of the atomic limits {np.median(gaps):.1%}")

crystals = photonics.label(photonics.sample(40_000, seed))
with threadpool_limits(1):
    runs = [run_mpb(crystals[[row]], CASES[0], *MPB_SETTING) for row in range(len(crystals))]
error_count = (np.sign([run[1] for run in runs]) != crystals.labels.c2[:, 1:]).any(axis=1).sum()
print(f"MPB: {sum(run[2] for run in runs):.1f} s CPU for the same 40,000 crystals, with {error_count} errors")
