"""Compare the irreps of random two-tone crystals of every plane group with MPB's symmetry eigenvalues.

Each crystal is rotated and shifted at random, and MPB solves it in that cell. The comparison therefore covers
the detected group, basis and origin as well.

Usage: python benchmarks/plane_groups.py [--count N] [--zone-count N] [--polarization tm|te] [--groups NAME…]
"""

import argparse
import json
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from aiida_topoml import photonics
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.geometry import DistanceField
from aiida_topoml.photonics.inputs.drawings import GRID_SIZE
from aiida_topoml.photonics.solvers.mpb import find_interpreter
from aiida_topoml.symmetry import PLANE_GROUP_NAMES, get_band_representations, get_plane_group

MPB_RESOLUTIONS = (16, 32, 64, 128)  # Each estimates the error of the next. The time is that of the second.
MPB_PIXELS_PER_STEP = 4  # Samples of ε along one step of MPB's grid.
MAX_WAVENUMBER = 3.0  # Of the random level set, in units of 2π/√(cell area).
MULTIPLET_COUNT, MAX_BAND_COUNT = 3, 12


def sample_crystal(name, rng):
    """Draw a level set with the plane group `name`, a fill of 20 to 80% and a contrast of 8 to 16."""
    group = get_plane_group(name)
    length, angle = rng.uniform(1.1, 1.5), rng.uniform(1.7, 1.95)
    vectors = np.array([(1, 0), (length * np.cos(angle), length * np.sin(angle))])
    metric = (group.matrices.mT @ vectors @ vectors.T @ group.matrices).mean(axis=0)
    lattice = np.linalg.cholesky(metric / np.sqrt(np.linalg.det(metric)))
    indices = np.mgrid[-4:5, -4:5].reshape(2, -1).T
    wavenumbers = np.linalg.norm(indices @ np.linalg.inv(lattice).T, axis=1)
    is_used = (wavenumbers > 0) & (wavenumbers <= MAX_WAVENUMBER)
    indices = indices[is_used]
    amplitudes = rng.normal(size=(len(indices), 2)) @ (1, 1j) / wavenumbers[is_used] ** 2
    spectrum, shift = np.zeros((GRID_SIZE, GRID_SIZE), dtype=complex), rng.random(2)
    for matrix, translation in zip(group.matrices, group.translations, strict=True):
        phases = np.exp(2j * np.pi * indices @ (translation + matrix @ shift))
        spectrum[*(indices @ matrix).T] += amplitudes * phases
    values = np.fft.ifft2(spectrum).real
    values -= np.quantile(values, rng.uniform(0.2, 0.8))
    slopes = np.linalg.norm(
        np.stack(np.gradient(values, 1 / GRID_SIZE), -1) @ np.linalg.inv(lattice).T, axis=-1
    )
    rotation = rng.uniform(0, 2 * np.pi)
    lattice = lattice @ [(np.cos(rotation), np.sin(rotation)), (-np.sin(rotation), np.cos(rotation))]
    distances = values[None] / slopes.mean()
    # The level set is no true distance, so its flat regions must not be taken for thin walls.
    geometry = DistanceField(
        1.0,
        rng.uniform(8, 16),
        tuple(map(tuple, lattice.tolist())),
        distances,
        unresolved=np.zeros(distances.shape, dtype=bool),
    )
    return photonics.Crystals.from_geometry(geometry)


def solve_with_mpb(process, crystal, result, band_count, resolution):
    """Return MPB's frequencies and traces at each point of `result`, and its CPU time in seconds."""
    geometry, group = crystal.geometry, get_plane_group(result.plane_group)
    inverse = np.linalg.inv(geometry.lattice)
    basis, origin = np.rint(result.lattice @ inverse).T, result.origin @ inverse
    matrices = np.rint(basis @ group.matrices @ np.linalg.inv(basis))
    translations = group.translations @ basis.T + origin - matrices @ origin
    operations = list(zip(matrices.tolist(), translations.tolist(), strict=True))
    pixel_count = MPB_PIXELS_PER_STEP * resolution
    pixels = build_k_grid(pixel_count, pixel_count, offset=0.5) - 0.5
    fill = np.clip(geometry.evaluate_level_set(pixels) * pixel_count + 0.5, 0, 1)
    request = {
        "lattice": geometry.lattice,
        "permittivity": (1 + (geometry.high - 1) * fill).reshape(pixel_count, -1).round(4).tolist(),
        "polarization": result.polarization,
        "band_count": band_count,
        "resolution": resolution,
        "points": [
            {
                "k": (k @ np.linalg.inv(basis)).tolist(),
                "operations": [operations[index] for index in group.find_little_group(k)],
            }
            for k in group.k_points.values()
        ],
    }
    print(json.dumps(request), file=process.stdin, flush=True)
    response = json.loads(process.stdout.readline())
    frequencies = np.array([point["frequencies"] for point in response["points"]])
    traces = [np.tensordot((1, 1j), point["traces"], 1) for point in response["points"]]
    # MPB's value for the zero mode is undefined. Hz is odd under a mirror.
    traces[0][:, 0] = np.linalg.det(matrices) if result.polarization == "te" else 1
    return frequencies, traces, response["cpu_seconds"]


def count_agreements(result, traces, frequencies, coarse_frequencies):
    """Count the (multiplet, k-point) pairs that equal MPB's, and the others by whether MPB has converged."""
    is_resolved = np.diff(frequencies) > np.abs(np.diff(frequencies - coarse_frequencies))
    is_converged, counts = np.insert(is_resolved, 0, True, axis=1), Counter()
    for multiplet in (multiplet for multiplet in result.multiplets if multiplet.irreps):
        start, stop = multiplet.bands[0] - 1, multiplet.bands[1]
        for row, (point, table) in enumerate(get_band_representations(result.plane_group).irreps.items()):
            expected = np.rint(table.compute_multiplicities(traces[row][:, start:stop].sum(axis=1))).tolist()
            is_equal = expected == [multiplet.irreps[point].count(label) for label in table.labels]
            outcome = "different" if is_converged[row, [start, stop]].all() else "unconverged"
            counts["equal" if is_equal else outcome] += 1
    return counts


def compare_irreps(process, crystal, result):
    """Compare with MPB, and double its resolution while an irrep differs."""
    band_count = result.multiplets[-1].bands[1] + 1
    coarse_frequencies, durations = (
        solve_with_mpb(process, crystal, result, band_count, MPB_RESOLUTIONS[0])[0],
        [],
    )
    for resolution in MPB_RESOLUTIONS[1:]:
        frequencies, traces, seconds = solve_with_mpb(process, crystal, result, band_count, resolution)
        counts = count_agreements(result, traces, frequencies, coarse_frequencies)
        durations.append(seconds)
        if counts.keys() <= {"equal"}:
            break
        print(f"  resolution {resolution}: {dict(counts)}")
        coarse_frequencies = frequencies
    counts.update(mpb_seconds=durations[0], mpb_refined=int(len(durations) > 1))
    return counts


def measure_crystal(process, name, index, polarization, check_zone):
    """Return the counts and the CPU times of one crystal."""
    crystal = sample_crystal(name, np.random.default_rng([PLANE_GROUP_NAMES.index(name), index]))
    counts = Counter(crystals=1)
    group = get_plane_group(name)
    has_degeneracies = group.translations.any() or group.rotation_order > 3
    band_count = 2 * MULTIPLET_COUNT - 1 if has_degeneracies else MULTIPLET_COUNT
    while True:
        settings, start = (
            photonics.SymmetrySettings(polarization=polarization, bands=band_count),
            time.process_time(),
        )
        result = photonics.analyze_symmetry(crystal, settings, check_zone=False)
        counts["seconds"] = time.process_time() - start
        if len(result.multiplets) >= MULTIPLET_COUNT or result.multiplets[-1].bands[1] >= MAX_BAND_COUNT:
            break
        band_count = result.multiplets[-1].bands[1] + 1
    counts["correct_group"] = int(result.plane_group == name)
    counts.update(compare_irreps(process, crystal, result))
    counts["multiplets"] = len(result.multiplets[:MULTIPLET_COUNT])
    counts["irrep_kinds"] = sum(
        bool(multiplet.irrep_kind) for multiplet in result.multiplets[:MULTIPLET_COUNT]
    )
    if check_zone:
        start = time.process_time()
        multiplets = photonics.analyze_symmetry(crystal, settings).multiplets[:MULTIPLET_COUNT]
        counts.update(
            zone_crystals=1, zone_multiplets=len(multiplets), zone_seconds=time.process_time() - start
        )
        counts["kinds"] = sum(bool(multiplet.kind) for multiplet in multiplets)
        for multiplet in multiplets:
            if multiplet.kind is None or multiplet.kind != multiplet.irrep_kind:
                print(f"  {multiplet.title}: {multiplet.reason}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=5, help="crystals per group")
    parser.add_argument("--first", type=int, default=0, help="index of the first crystal, which is its seed")
    parser.add_argument("--zone-count", type=int, default=1, help="crystals per group with the zone checks")
    parser.add_argument("--polarization", nargs="+", default=["tm", "te"], choices=["tm", "te"])
    parser.add_argument("--groups", nargs="+", default=PLANE_GROUP_NAMES, choices=PLANE_GROUP_NAMES)
    arguments = parser.parse_args()
    command = [find_interpreter(), Path(__file__).with_name("mpb_symmetry_runner.py")]
    totals = defaultdict(Counter)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for index in range(arguments.first, arguments.first + arguments.count):
            for name in arguments.groups:
                for polarization in arguments.polarization:
                    counts = measure_crystal(process, name, index, polarization, index < arguments.zone_count)
                    totals[polarization].update(counts)
                    print(
                        name,
                        index,
                        polarization,
                        {key: round(value, 2) for key, value in counts.items()},
                        flush=True,
                    )
    for polarization, counts in totals.items():
        print(polarization, {key: round(value, 1) for key, value in counts.items()})
        print(f"{polarization}: {counts['mpb_seconds'] / counts['seconds']:.2f} times the speed of MPB")


if __name__ == "__main__":
    main()
