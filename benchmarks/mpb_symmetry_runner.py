"""Compute symmetry eigenvalues with MPB, for `plane_groups.py`. It runs under a Python that has pymeep.

Each input line is a JSON object with the arguments of `solve_points`. Each output line holds its result.
"""

import json
import os
import sys
import time

import meep
import numpy as np
from meep import mpb


def solve_points(lattice, permittivity, polarization, band_count, resolution, points):
    """Solve at each of `points`, which has the fractional `k` and its `operations` (W, t).

    `permittivity` holds ε at the centres of the pixels that tile −½ ≤ u, v ≤ ½.
    """
    permittivity, start = np.array(permittivity), time.process_time()
    first, second = (meep.Vector3(*vector) for vector in lattice)
    sizes = meep.Vector3(first.norm(), second.norm(), 1)
    solver = mpb.ModeSolver(
        geometry_lattice=meep.Lattice(size=meep.Vector3(1, 1), basis1=first, basis2=second, basis_size=sizes),
        resolution=resolution,
        tolerance=1e-7,
        num_bands=band_count,
        deterministic=True,
        default_material=permittivity,
    )
    solver.init_params(meep.ODD_Z if polarization == "tm" else meep.EVEN_Z, True)
    results = []
    for point in points:
        solver.randomize_fields()  # A start from the fields of another symmetric k-point can skip a band.
        solver.solve_kpoint(meep.Vector3(*point["k"]))
        traces = []
        for matrix, translation in point["operations"]:
            columns = [meep.Vector3(*column) for column in np.transpose(matrix).tolist()]
            rotation = meep.Matrix(*columns, meep.Vector3(0, 0, 1))
            traces.append(solver.compute_symmetries(rotation, meep.Vector3(*translation)))
        parts = np.nan_to_num([np.real(traces), np.imag(traces)])
        results.append({"frequencies": list(solver.freqs), "traces": parts.tolist()})
    return {"points": results, "cpu_seconds": time.process_time() - start}


if __name__ == "__main__":
    # MPB's C code writes to standard output at any verbosity, so results use a duplicate of that descriptor.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        meep.verbosity(0)
        mpb.verbosity.mpb = 0
        for line in sys.stdin:
            print(json.dumps(solve_points(**json.loads(line))), file=output, flush=True)
