"""Compare ribbon and flake calculations with PythTB and SciPy, in CPU seconds on one thread.

    python benchmarks/boundaries.py ribbon|flake|surface|memory

Reference times exclude building the model or matrix. This package is timed from the model to the result.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files
from multiprocessing import get_context

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from threadpoolctl import threadpool_limits
from timing import measure_cpu_time, print_row

from aiida_topoml import boundaries, electronic
from aiida_topoml.boundaries import surface
from aiida_topoml.boundaries.bulk import prepare_bulk
from aiida_topoml.boundaries.corners import plan_corners
from aiida_topoml.boundaries.edges import build_edge_model
from aiida_topoml.boundaries.memory import estimate_memory
from aiida_topoml.boundaries.proximity import plan_proximity
from aiida_topoml.boundaries.ribbon import Ribbon


def read_bismuth():
    return electronic.read_model(files("aiida_topoml") / "resources" / "Bi", occupied=10)


def build_pythtb_ribbon(model, width):
    import pythtb

    centres = np.concatenate([model.centres + np.array([0, index]) for index in range(width)])
    ribbon = pythtb.TBModel(pythtb.Lattice(model.cell[:, :2], centres, periodic_dirs=[0]))
    on_site = model.hoppings.matrices[~model.hoppings.intercell_mask][0]
    ribbon.set_onsite(np.tile(on_site.diagonal().real, width))
    terms = zip(model.hoppings.translations.tolist(), model.hoppings.matrices, strict=True)
    hoppings = [
        (block[m, n], index * model.orbitals + m, (index + v) * model.orbitals + n, (u, 0))
        for (u, v), block in terms
        for m, n in np.argwhere(block).tolist()
        if (u, v, n) > (0, 0, m)
        for index in range(max(0, -v), min(width, width - v))
    ]
    # The public set_hop copies the table for each hopping, so its total time is quadratic in their number.
    ribbon._hoptable.extend(*zip(*hoppings, strict=True))
    return ribbon


def compute_ribbon_bands(model, settings, window):
    return Ribbon(build_edge_model(model, settings)[0], settings.width).compute_bands(
        settings.k_points, window
    )


def benchmark_ribbon():
    print_row("Bi ribbon", "k-points", "Bands", "PythTB", "Ratio", "Analysis", "Largest difference (eV)")
    model = prepare_bulk(read_bismuth(), magnetic=False).model
    for width, points in ((10, 101), (20, 101)):
        settings = boundaries.EdgeSettings(width=width, k_points=points, energy_points=0)
        edges, duration = measure_cpu_time(boundaries.edge_states, model, settings, repeats=3)
        bands, band_duration = measure_cpu_time(
            compute_ribbon_bands, model, settings, edges.window, repeats=3
        )
        (energies, _), reference_duration = measure_cpu_time(
            build_pythtb_ribbon(model, width).solve_ham, bands.k[:, None], return_eigvecs=True, repeats=3
        )
        expected = energies[:, bands.first_band - 1 :][:, : bands.energies.shape[1]]
        print_row(
            f"{width} rows",
            points,
            band_duration,
            reference_duration,
            reference_duration / band_duration,
            duration,
            abs(expected - bands.energies).max(),
        )


def build_sparse_flake(hoppings, size):
    def build_shift(length, step):
        return scipy.sparse.eye_array(length, k=step)

    terms = [
        scipy.sparse.kron(
            scipy.sparse.kron(build_shift(size[0], u), build_shift(size[1], v)), block, format="csc"
        )
        for (u, v), block in zip(hoppings.translations, hoppings.matrices, strict=True)
    ]
    return sum(terms[1:], terms[0])


def solve_shift_invert(matrix, count, energy, **options):
    factors = scipy.sparse.linalg.splu(matrix - energy * scipy.sparse.eye_array(matrix.shape[0]), **options)
    inverse = scipy.sparse.linalg.LinearOperator(matrix.shape, factors.solve, dtype=complex)
    return np.sort(scipy.sparse.linalg.eigsh(matrix, count, sigma=energy, OPinv=inverse, tol=1e-7)[0])


def benchmark_flake():
    print_row("Flake", "States", "Here", "SciPy", "Ratio", "SciPy, tuned", "Ratio", "Largest difference (eV)")
    symmetric = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0.001,
        "options": {"SymmetricMode": True},
    }
    bbh = electronic.builtin_model("bbh")
    for model, size, count in (
        (bbh, (50, 50), 4),
        (bbh, (50, 50), 20),
        (bbh, (150, 150), 4),
        (read_bismuth(), (24, 18), 16),
    ):
        settings = boundaries.CornerSettings(size=size, states=count, band_error=0)
        repeats = 3 if size == (50, 50) else 1
        corners, duration = measure_cpu_time(boundaries.corner_states, model, settings, repeats=repeats)
        matrix, energies = (
            build_sparse_flake(plan_corners(model, settings).model.hoppings, size),
            corners.states.energies,
        )
        # The BBH flake is singular at 0, and a smaller shift makes the reduced pivoting unstable.
        shift = corners.energy + (0.002 if model is bbh else 0)
        references = [
            measure_cpu_time(solve_shift_invert, matrix, len(energies), shift, repeats=repeats, **options)
            for options in ({}, symmetric)
        ]
        difference = max(abs(reference_energies - energies).max() for reference_energies, _ in references)
        times = [value for _, seconds in references for value in (seconds, seconds / duration)]
        print_row(f"{model.formula}, {corners.shape}", len(energies), duration, *times, difference)


def benchmark_surface():
    print_row(
        "Bi, 11 k-points × 301 energies",
        "Interpolated",
        "Every energy",
        "Ratio",
        "Largest relative difference",
    )
    arguments = read_bismuth().fold_centres(), np.linspace(0, 0.5, 11), np.linspace(0.6, 2.2, 301), 0.008
    interpolated, duration = measure_cpu_time(surface.compute_spectral_function, *arguments)
    surface._MAX_DIRECT_ORBITALS = surface.MAX_LAYER_ORBITALS
    direct, direct_duration = measure_cpu_time(surface.compute_spectral_function, *arguments)
    errors = [
        abs(getattr(interpolated, name) / getattr(direct, name) - 1).max() for name in ("edges", "bulk")
    ]
    print_row("", duration, direct_duration, direct_duration / duration, max(errors))


def measure_flake(pairing):
    model, size = read_bismuth(), (49, 37)
    if pairing is None:
        settings = boundaries.CornerSettings(size=size)
        plan, function = plan_corners(model, settings), boundaries.corner_states
        hoppings = plan.model.hoppings
    else:
        settings = boundaries.ProximitySettings(size=size, **pairing)
        proximity_plan, function = plan_proximity(model, settings), boundaries.proximity_effect
        plan, hoppings = (
            proximity_plan.normal,
            (proximity_plan.normal.model if proximity_plan.is_separable else proximity_plan.model).hoppings,
        )
    start = time.process_time()
    with threadpool_limits(1):
        result = function(model, settings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    summary = result.summary()
    return (
        summary["orbitals"],
        time.process_time() - start,
        peak,
        estimate_memory(hoppings, plan.outline, settings.states),
        summary["residual"],
        summary.get("reason", f"{summary['corner_modes']} corner modes"),
    )


def benchmark_memory():
    print_row("Bi, 49×37", "Orbitals", "Seconds", "Peak GB", "Estimate", "Residual (eV)", "Result")
    for pairing in (None, {"pairing": "s"}, {"pairing": "d", "delta": 0.1}):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            print_row(pairing or "no pairing", *executor.submit(measure_flake, pairing).result())


if __name__ == "__main__":
    with threadpool_limits(1):
        {
            "ribbon": benchmark_ribbon,
            "flake": benchmark_flake,
            "surface": benchmark_surface,
            "memory": benchmark_memory,
        }[sys.argv[1]]()
