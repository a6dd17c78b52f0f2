"""Benchmark the built-in band solvers against MPB and legume, on one thread.

Each case samples new crystals and computes a reference at a much tighter tolerance. For each peer, the
cheapest setting that meets the accuracy of the case is then searched and timed. The time to prepare a peer's
input (a grid of ε, or its Fourier table) is excluded; that of the built-in solver is included.
"""

import argparse
import secrets
import time
from dataclasses import dataclass, replace

import legume
import numpy as np
from threadpoolctl import threadpool_limits

from aiida_topoml import photonics
from aiida_topoml.photonics.inputs.sampling import PAPER_AMPLITUDES
from aiida_topoml.photonics.solvers import basis, fourier, mpb
from aiida_topoml.symmetry import P2

K_POINTS = P2.k_points[1:]  # Band 1 at Γ is known without solving.


@dataclass(frozen=True)
class Case:
    polarization: str
    is_two_tone: bool
    tolerance: float | None  # Of the frequencies of band 1. None requires only correct labels.
    peer_count: int  # Number of crystals for the peers.
    builtin_count: int  # Number of crystals for the built-in solver.

    def __str__(self):
        target = "labels" if self.tolerance is None else f"frequencies to {self.tolerance:g}"
        return f"{'two-tone' if self.is_two_tone else 'smooth'} {self.polarization.upper()} {target}"


CASES = [
    Case("tm", False, None, 2000, 40_000),
    Case("te", False, None, 2000, 40_000),
    Case("tm", True, None, 1000, 1000),
    Case("tm", False, 1e-6, 200, 4000),
    Case("te", False, 1e-5, 200, 4000),
    Case("tm", True, 1e-3, 100, 100),
    Case("te", True, 1e-2, 20, 20),
]


def run_mpb(crystal, case, band_count, resolution, tolerance):
    """Return the frequencies and parities of band 1, and the CPU time in seconds."""
    result = mpb.run_mpb(crystal.geometry, K_POINTS, case.polarization, band_count, resolution, tolerance)
    return result.frequencies[:, 0], result.parities[:, 0], result.cpu_seconds


class FourierLayer:
    """A legume layer from a Fourier table, because legume has no smooth or level-set shape."""

    MAX_INDEX = 22

    def __init__(self, crystal):
        self.lattice, self.eps_b = legume.Lattice(*crystal.lattice), 1.0
        self.vectors = np.array(crystal.lattice)
        self.table = fourier.compute_fourier_tables(crystal.geometry, "tm", self.MAX_INDEX).values[:, 0]

    def compute_ft(self, gvec):
        return self.table[fourier.get_table_indices((self.vectors @ gvec).T / (2 * np.pi), self.MAX_INDEX)]


def run_legume(crystal, case, gmax):
    """Return the frequencies and parities of band 1, and the CPU time in seconds."""
    layer = FourierLayer(crystal)
    wavevectors = 2 * np.pi * K_POINTS @ basis.get_reciprocal_vectors(crystal.lattice)
    start = time.process_time()
    solver = legume.PlaneWaveExp(layer, gmax=gmax)
    solver.run(wavevectors.T, pol=case.polarization, numeig=1)
    cpu_seconds = time.process_time() - start
    indices = np.rint(layer.vectors @ solver.gvec / (2 * np.pi)).T
    parities = []
    for k, vectors in zip(K_POINTS, solver.eigvecs, strict=True):
        first, second = np.nonzero(np.abs(indices[:, None] + indices + 2 * k).sum(axis=-1) < 0.1)
        parities.append(np.vdot(vectors[first, 0], vectors[second, 0]).real)
    return solver.freqs[:, 0], np.array(parities), cpu_seconds


def iterate_peers(case):
    """Yield the name and run function of each peer, and its sequences of settings of increasing cost."""
    sizes = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256) if case.is_two_tone else (4, 6, 8, 12, 16)
    exponents = (7, 5, 3) if case.is_two_tone else (11, 9, 7, 5, 3)  # The tightest sets the first time limit.
    sequences = [
        [(band_count, size, 10.0**-exponent) for size in sizes]
        for band_count in (2, 1)
        for exponent in exponents
    ]
    yield "MPB (bands, resolution, tolerance)", run_mpb, sequences
    yield "legume (gmax)", run_legume, [[(gmax,) for gmax in (1.3, 2.6, 3.8, 5.1, 6.3, 7.6, 10.1)]]


def is_accurate(case, reference, row, frequencies, parities):
    if case.tolerance is None:
        return (np.sign(parities) == reference.c2[row, 1:])[reference.c2[row, 1:] != 0].all()
    return np.abs(frequencies / reference.frequencies[row, 1:] - 1).max() <= case.tolerance


def find_cheapest_settings(run_peer, sequences, crystals, case, reference):
    """Return the cheapest settings that are accurate for all crystals, and their CPU time per crystal."""
    best_settings, best_time, rows = None, np.inf, list(range(len(crystals)))
    for sequence in sequences:
        for settings in sequence:
            mean_time = 0.0
            for row in rows:
                frequencies, parities, cpu_seconds = run_peer(crystals[[row]], case, *settings)
                mean_time += cpu_seconds / len(rows)
                if mean_time > best_time or not is_accurate(case, reference, row, frequencies, parities):
                    rows.insert(0, rows.pop(rows.index(row)))  # The next settings test this crystal first.
                    break
            else:
                best_settings, best_time = settings, mean_time
                break
    return best_settings, best_time


def measure_case(case, seed):
    crystals = photonics.sample(case.builtin_count, seed, [1] if case.is_two_tone else PAPER_AMPLITUDES)
    if case.is_two_tone:
        crystals = photonics.make_two_tone(crystals, 1, 12)
    settings = photonics.SolverSettings(
        case.polarization, frequencies=bool(case.tolerance), frequency_tolerance=case.tolerance
    )
    peer_crystals = crystals[: case.peer_count]
    tighter = {"frequency_tolerance": case.tolerance / 8} if case.tolerance else {"tolerance": 0.2}
    reference = photonics.label(peer_crystals, replace(settings, **tighter)).labels
    builtin_time = np.inf
    for _ in range(3):  # The peers also get the best of several runs.
        start = time.process_time()
        labels = photonics.label(crystals, settings).labels
        builtin_time = min(builtin_time, (time.process_time() - start) / len(crystals))
    for row in range(len(peer_crystals)):
        frequencies = case.tolerance and labels.frequencies[row, 1:]
        assert is_accurate(case, reference, row, frequencies, labels.c2[row, 1:])
    undetermined_count = (labels.classes == 0).sum()
    cells = [str(case), f"{builtin_time * 1e3:.3g} ms, {undetermined_count} of {len(crystals)} undetermined"]
    for name, run_peer, sequences in iterate_peers(case):
        peer_settings, peer_time = find_cheapest_settings(run_peer, sequences, peer_crystals, case, reference)
        cells.append(
            f"{name} {peer_settings}: {peer_time * 1e3:.3g} ms, {peer_time / builtin_time:.3g}×"
            if peer_settings
            else f"{name}: not reached"
        )
    print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("cases", type=int, nargs="*", default=range(len(CASES)))
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    # Load the libraries before anything is timed.
    photonics.label(photonics.sample(200, 0), photonics.SolverSettings(tolerance=1e-3))
    run_mpb(photonics.sample(1, 0), CASES[0], 1, 8, 1e-3)
    with threadpool_limits(1):
        for index in arguments.cases:
            measure_case(CASES[index], arguments.seed)
