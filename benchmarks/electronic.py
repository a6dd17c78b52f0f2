"""Benchmarks of the electronic invariants against other packages, in CPU seconds on one thread.

    python benchmarks/electronic.py label|z2|spin-chern|vortex|vortex-real DIRECTORY

DIRECTORY contains one subdirectory per Wannier model. `spin-chern` needs `pip install --no-deps BerryEasy`.
The other packages are given this package's H(k), which is faster than their own.
"""

import logging
import resource
import sys
import types
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import z2pack
from threadpoolctl import threadpool_limits
from timing import measure_cpu_time, print_row

from aiida_topoml import electronic
from aiida_topoml.electronic.vortex.count import count_pair_states
from aiida_topoml.electronic.wilson import Z2PACK_TIGHT_OPTIONS

OCCUPIED = {"Bi": 10, "Ti2CO2": 24, "MoS2_1Tp": 28} | {f"ReC2H_{strain}": 16 for strain in (2.2, 4, 6, 12)}


def read_models(directory):
    for name, occupied in OCCUPIED.items():
        yield name, electronic.read_model(directory / name, occupied)


def run_label_benchmark(directory):
    print_row(
        "Model",
        "Orbitals",
        "Class",
        "Z2",
        "C_s",
        "Spin gap",
        "Direct",
        "Indirect",
        "Vortex charges",
        "Seconds",
    )
    for name, model in read_models(directory):
        result, seconds = measure_cpu_time(electronic.label, model)
        summary = result.summary()
        values = (
            summary[key] for key in ("class", "z2", "spin_chern", "spin_gap", "direct_gap", "indirect_gap")
        )
        print_row(name, model.orbitals, *values, summary["vortex"]["charges"] or "undetermined", seconds)
    print(f"Peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


def run_z2pack(model):
    system = z2pack.hm.System(lambda k: model.hamiltonian(k[:2]), bands=model.occupied)
    result = z2pack.surface.run(system=system, surface=lambda s, t: [t, s / 2, 0], **Z2PACK_TIGHT_OPTIONS)
    return z2pack.invariant.z2(result, check_kramers_pairs=False)


def run_z2_benchmark(directory):
    logging.getLogger("z2pack").setLevel(logging.CRITICAL)
    print_row("Model", "Z2", "k-points", "Seconds", "Z2Pack's Z2", "Seconds", "Ratio")
    for name, model in read_models(directory):
        result, seconds = measure_cpu_time(electronic.z2, model, repeats=3)
        reference, reference_seconds = measure_cpu_time(run_z2pack, model, repeats=3)
        print_row(
            name,
            result.value,
            result.k_points,
            seconds,
            reference,
            reference_seconds,
            reference_seconds / seconds,
        )


def run_berryeasy(model, operator):
    """Run BerryEasy with a NumPy solver that has the interface of pybinding's."""

    class Solver:
        def __init__(self, model):
            self.model = model

        def set_wave_vector(self, k):
            self.eigenvalues, self.eigenvectors = np.linalg.eigh(self.model.hamiltonian(k[:2]))

    sys.modules["pybinding"] = types.SimpleNamespace(solver=types.SimpleNamespace(lapack=Solver))
    from BerryEasy import BerryEasy

    bands = list(range(model.occupied))
    phases = BerryEasy.WSpinSurf(lambda a, b: [a, b, 0], model, bands, 100, 100, operator, np.eye(3))
    return abs(round(np.angle(np.exp(1j * np.diff(np.sum(phases, axis=1)))).sum() / (2 * np.pi)))


def run_spin_chern_benchmark(directory):
    print_row("Model", "C_s", "k-points", "Seconds", "BerryEasy's C_s", "Seconds", "Ratio")
    for name, occupied in OCCUPIED.items():
        # BerryEasy takes a constant operator, so Bi too gets Pauli matrices instead of its true spin.
        model = electronic.read_model(
            directory / name, occupied, spin_order="interleaved" if name == "Bi" else None
        )
        axis = electronic.spin_chern(model).axis
        result, seconds = measure_cpu_time(electronic.spin_chern, model, axis=axis, repeats=3)
        operator = electronic.Operator.from_linear_combination(axis, model.fold_centres().spin).evaluate(
            [0, 0]
        )
        reference, reference_seconds = measure_cpu_time(run_berryeasy, model.fold_centres(), operator)
        print_row(
            name,
            result.value,
            result.k_points,
            seconds,
            reference,
            reference_seconds,
            reference_seconds / seconds,
        )


def build_flake(model, size, threshold=0.0):
    """Return H of a flake with a central π flux, and each orbital's distance from the flux in cells."""
    terms, first, second = np.nonzero(abs(model.hoppings.matrices) > threshold)
    values, steps = model.hoppings.matrices[terms, first, second], model.hoppings.translations[terms]
    cells, centre = np.indices(size).reshape(2, -1).T, np.array(size) // 2 - [0.49, 0.47]
    entries = []
    for index, cell in enumerate(cells):
        is_inside = ((cell + steps >= 0) & (cell + steps < size)).all(axis=1)
        targets = cell + steps[is_inside]
        start = (cell + model.centres[first[is_inside]] - centre) @ [1, 1j]
        end = (targets + model.centres[second[is_inside]] - centre) @ [1, 1j]
        columns = np.ravel_multi_index(targets.T, size) * model.orbitals + second[is_inside]
        phases = np.exp(0.5j * np.angle(end / start))
        entries.append((values[is_inside] * phases, index * model.orbitals + first[is_inside], columns))
    data, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    matrix = scipy.sparse.csc_array((data, (rows, columns)), shape=(len(cells) * model.orbitals,) * 2)
    return matrix, np.linalg.norm(cells[:, None] + model.centres - centre, axis=-1).ravel()


def solve_shift_invert(matrix, energy, levels):
    """Solve with the ordering for symmetric patterns, which is several times faster than SciPy's default."""
    shifted = matrix - energy * scipy.sparse.eye_array(matrix.shape[0], format="csc")
    factor = scipy.sparse.linalg.splu(
        shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.001, options={"SymmetricMode": True}
    )
    inverse = scipy.sparse.linalg.LinearOperator(matrix.shape, factor.solve, dtype=complex)
    return scipy.sparse.linalg.eigsh(matrix, levels, sigma=energy, OPinv=inverse, tol=1e-6)


def run_vortex_count_benchmark(_):
    model = electronic.builtin_model("bbh")
    options = {"position": np.array([0.51, 0.53]), "torus": (60, 60), "segments": 30}
    count, seconds = measure_cpu_time(count_pair_states, model, 0.3, repeats=10, **options)
    matrix, distance = build_flake(model, (60, 60))
    print_row("Method", "Vortex modes", "Seconds", "Ratio")
    print_row("T-matrix, one energy", count, seconds, 1.0)
    # Six levels are the two vortex modes and the four corner modes.
    solvers = {
        "SciPy's shift-invert": lambda: scipy.sparse.linalg.eigsh(matrix, 6, sigma=0.01, tol=1e-6),
        "The same, tuned": lambda: solve_shift_invert(matrix, 0.01, 6),
    }
    for name, solve in solvers.items():
        (_, vectors), reference_seconds = measure_cpu_time(solve, repeats=3)
        modes = round((abs(np.linalg.qr(vectors)[0][distance < 15]) ** 2).sum())
        print_row(name, modes, reference_seconds, reference_seconds / seconds)


def run_vortex_mos2_benchmark(directory):
    model = electronic.read_model(directory / "MoS2_1Tp", 28)
    settings = electronic.LabelSettings(vortex_positions=1, vortex_flux_steps=0)
    result, seconds = measure_cpu_time(electronic.vortex_charges, model, settings)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"T-matrix: {result.charges[0]}, {seconds:.1f} s, peak {megabytes} MB")

    # Edge states stay apart from the vortex modes if each edge is two decay lengths from the flux.
    flake_size = np.ceil(4 * np.array(result.decay_lengths)).astype(int)
    print_row("Flake", "Seconds")
    cells, durations = [], []
    for size in ((12, 4), (18, 6), (24, 8), (30, 10)):
        matrix, _ = build_flake(model.fold_centres(), size, threshold=1e-3)
        cells.append(np.prod(size))
        durations.append(measure_cpu_time(solve_shift_invert, matrix, np.mean(result.gap_edges), 8)[1])
        print_row(f"{size[0]}×{size[1]}", durations[-1])
    # No sparse solve is better than linear in the area; nested dissection scales with its 3/2 power.
    for power in (1, 1.5):
        estimate = durations[-1] * (flake_size.prod() / cells[-1]) ** power
        print_row(
            f"{flake_size[0]}×{flake_size[1]}, extrapolated as area^{power}",
            estimate,
            f"ratio {estimate / seconds:.0f}",
        )


if __name__ == "__main__":
    benchmarks = {
        "label": run_label_benchmark,
        "z2": run_z2_benchmark,
        "spin-chern": run_spin_chern_benchmark,
        "vortex": run_vortex_count_benchmark,
        "vortex-real": run_vortex_mos2_benchmark,
    }
    if len(sys.argv) != 3 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    with threadpool_limits(1):
        benchmarks[sys.argv[1]](Path(sys.argv[2]))
