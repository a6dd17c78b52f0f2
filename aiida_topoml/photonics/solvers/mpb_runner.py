"""Run MIT Photonic Bands under any Python 3 that has pymeep. This script does not import aiida-topoml.

Usage: ``python mpb_runner.py < requests.jsonl > results.jsonl``

Each input line is a JSON object with the arguments of `solve_bands`, except that `permittivity` is sampled on
the grid nodes, with the origin at its centre. Each output line has `frequencies`, `parities` and
`cpu_seconds`.
"""

import json
import os
import sys
import time

import numpy as np


def solve_bands(
    lattice: list,
    permittivity: np.ndarray,
    k_points: list,
    polarization: str,
    band_count: int,
    resolution: int,
    mesh_size: int,
    tolerance: float,
) -> tuple:
    """Compute the lowest frequencies of one crystal, and their C2 expectation values.

    :param lattice: R1 and R2 as rows, in units of a.
    :param permittivity: ε at the centres of the pixels that tile −½ ≤ u, v ≤ ½, shape (size, size).
    :param k_points: Fractional coordinates, shape (k_count, 2).
    :param polarization: tm or te.
    :param band_count: Number of bands.
    :param resolution: Number of grid points along each lattice vector.
    :param mesh_size: Number of samples of ε along each side of a grid cell.
    :param tolerance: The relative convergence tolerance of the eigensolver.
    :return: ωa/2πc and ⟨C2⟩, each of shape (k_count, band_count). ⟨C2⟩ is 0 except at Γ, B, Y and A, and
        is meaningless for the zero mode.
    """
    import meep
    from meep import mpb

    meep.verbosity(0)
    mpb.verbosity.mpb = 0
    first, second = (meep.Vector3(*vector) for vector in lattice)
    solver = mpb.ModeSolver(
        geometry_lattice=meep.Lattice(
            size=meep.Vector3(1, 1),
            basis1=first,
            basis2=second,
            basis_size=meep.Vector3(first.norm(), second.norm(), 1),
        ),
        resolution=resolution,
        mesh_size=mesh_size,
        tolerance=tolerance,
        num_bands=band_count,
        deterministic=True,
        default_material=np.ascontiguousarray(permittivity, dtype=float),
    )
    solver.init_params(meep.ODD_Z if polarization == "tm" else meep.EVEN_Z, True)
    rotation = meep.Matrix(meep.Vector3(-1, 0, 0), meep.Vector3(0, -1, 0), meep.Vector3(0, 0, 1))
    frequencies, parities = np.zeros((2, len(k_points), band_count))
    for index, k in enumerate(np.asarray(k_points, dtype=float)):
        # Starting from the fields of another high-symmetry k-point can skip a band.
        solver.randomize_fields()
        solver.solve_kpoint(meep.Vector3(*k))
        frequencies[index] = solver.freqs
        if not (2 * k % 1).any():
            parities[index] = np.real(solver.compute_symmetries(rotation, meep.Vector3()))
    return frequencies, parities


def main() -> None:
    """Process JSON requests from standard input until end of file."""
    # MPB's C code writes to standard output at any verbosity, so results use a duplicate of that descriptor.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        import meep.mpb  # noqa: F401  (fails early without pymeep, and keeps the import out of `cpu_seconds`)

        for line in sys.stdin:
            request = json.loads(line)
            # MPB interpolates between pixel centres. With each value repeated, it is exact on the nodes.
            pixels = np.array(request.pop("permittivity")).repeat(2, 0).repeat(2, 1)
            start = time.process_time()
            frequencies, parities = solve_bands(permittivity=np.roll(pixels, (-1, -1), (0, 1)), **request)
            result = {"frequencies": frequencies.tolist(), "parities": parities.tolist()}
            print(json.dumps({**result, "cpu_seconds": time.process_time() - start}), file=output, flush=True)


if __name__ == "__main__":
    main()
