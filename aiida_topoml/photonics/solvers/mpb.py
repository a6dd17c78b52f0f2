"""MIT Photonic Bands as a second solver, in a subprocess with its own Python interpreter.

The error estimate is the change from half the resolution. Where a TE crystal has features that are thinner
than MPB's grid, it also covers the change when they are eroded and dilated.
"""

import atexit
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aiida_topoml.errors import InputError, TopomlError, require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.photonics.geometry import Geometry, Polarization, TwoToneGeometry
from aiida_topoml.photonics.solvers.base import MaxwellSolver, PointBounds
from aiida_topoml.photonics.solvers.frequency_bounds import HUGE, FrequencyBounds
from aiida_topoml.symmetry import P2

INTERPRETER_VARIABLE = "TOPOML_MPB_PYTHON"
RUNNER_PATH = Path(__file__).with_name("mpb_runner.py")

# At TE interfaces the error is proportional to 1/resolution, and equals the change from half the resolution.
_SAFETY_FACTOR = 1.5
_ITERATION_ERROR = 1e-8  # Relative frequency error of the converged eigensolver.
_TE_MESH_SIZE = 4  # Samples of ε along a grid cell, for MPB's anisotropic average at TE interfaces.
# Minimum depth of a wall or a slit in the samples of ε, relative to the permittivity difference.
_MIN_FEATURE_DEPTH = 0.05
_MIN_PARITY = 0.9  # A mode with a smaller ⟨C2⟩ is not resolved from its neighbour.
# Runners persist, because importing pymeep is slower than a solve. The keys are the interpreter and the
# process ID, so that a forked process does not use the pipes of its parent.
_IDLE_RUNNERS: defaultdict[tuple[str, int], list[Any]] = defaultdict(list)


def _build_environment() -> dict[str, str]:
    """Return the environment without this Python's libraries, which AiiDA's daemon puts in PYTHONPATH."""
    own_library_regex = re.compile(rf"python{sys.version_info.major}\.?{sys.version_info.minor}")
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.environ | {"PYTHONPATH": os.pathsep.join(filterfalse(own_library_regex.search, entries))}


@cache
def _has_pymeep(interpreter: str) -> bool:
    """Test whether the runner starts. PyPI's unrelated `meep` has no `mpb` module, and fails too."""
    try:
        probe = subprocess.run(
            [interpreter, RUNNER_PATH], input=b"", capture_output=True, env=_build_environment()
        )
        return probe.returncode == 0
    except OSError:
        return False


def find_interpreter() -> str:
    """Find a Python that has pymeep, or raise `InputError`.

    :return: The absolute path of the interpreter in TOPOML_MPB_PYTHON if that variable is set, and otherwise
        of the first `python` or `python3` on PATH that has pymeep.
    """
    if configured := os.environ.get(INTERPRETER_VARIABLE):
        candidates = [shutil.which(Path(configured).expanduser())]
        cause = f"{INTERPRETER_VARIABLE} is {configured}, which is not a Python that has pymeep"
    else:
        candidates = [
            shutil.which(name, path=path) for path in os.get_exec_path() for name in ("python", "python3")
        ]
        cause = "no python or python3 on PATH has pymeep"
    interpreters = (str(Path(candidate).absolute()) for candidate in candidates if candidate)
    interpreter = next(filter(_has_pymeep, interpreters), "")
    require(
        interpreter,
        f"MPB is not available, because {cause}: install pymeep from conda-forge in a separate "
        f"environment, and set {INTERPRETER_VARIABLE} to its python.",
    )
    return interpreter


def is_installed() -> bool:
    """Test whether `find_interpreter` succeeds."""
    try:
        return bool(find_interpreter())
    except InputError:
        return False


def _stop_runner(runner: subprocess.Popen[str]) -> None:
    runner.kill()
    with contextlib.suppress(BrokenPipeError):
        runner.communicate()


def _send_request(request: dict[str, Any]) -> dict[str, Any]:
    """Send one request to an idle runner and return its result, or raise `TopomlError` if it exits."""
    interpreter, line = find_interpreter(), "no error message"
    idle_runners = _IDLE_RUNNERS[interpreter, os.getpid()]
    try:
        runner = idle_runners.pop()
    except IndexError:
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        runner = subprocess.Popen(
            [interpreter, RUNNER_PATH], errors="replace", env=_build_environment(), **pipes
        )
        atexit.register(_stop_runner, runner)
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(request), file=runner.stdin, flush=True)
    for line in runner.stdout:
        if (start := line.find('{"frequencies"')) >= 0:  # Other lines come from standard error.
            idle_runners.append(
                runner
            )  # An interrupted runner is not reused, because it would return a stale result.
            return json.loads(line[start:])
    raise TopomlError(f"MPB exited with status {runner.wait()}: {line.strip()}")


class MpbResult(NamedTuple):
    """The result of one MPB run."""

    frequencies: FloatArray  # ωa/2πc, shape (k_count, band_count).
    parities: FloatArray  # ⟨C2⟩ in the same shape; 0 except at Γ, B, Y and A.
    cpu_seconds: float  # CPU time of MPB, excluding the preparation and transfer of its input.


def _sample_permittivity(geometry: Geometry, polarization: Polarization, resolution: int) -> FloatArray:
    has_kinks = isinstance(geometry, TwoToneGeometry) and polarization == "te"
    return geometry.sample_permittivity(resolution * (_TE_MESH_SIZE if has_kinks else 1))[0]


def _bracket_thin_features(samples: FloatArray, step: float) -> list[FloatArray]:
    """Erode and dilate TE `samples` by one grid cell at features under two cells wide, if there are any."""
    from scipy import ndimage

    width, margin = 2 * _TE_MESH_SIZE + 1, _TE_MESH_SIZE + 1
    # A morphological opening also removes the tips of curved edges, which the margin restores.
    upper = ndimage.maximum_filter(ndimage.grey_opening(samples, width, mode="wrap"), margin, mode="wrap")
    lower = ndimage.minimum_filter(ndimage.grey_closing(samples, width, mode="wrap"), margin, mode="wrap")
    is_thin = np.maximum(samples - upper, lower - samples) > _MIN_FEATURE_DEPTH * step
    is_near = ndimage.maximum_filter(is_thin, width + margin - 1, mode="wrap")
    filters = (ndimage.minimum_filter, ndimage.maximum_filter) if is_thin.any() else ()
    return [np.where(is_near, apply_filter(samples, width, mode="wrap"), samples) for apply_filter in filters]


def run_mpb(
    geometry: Geometry,
    k_points: FloatArray,
    polarization: Polarization,
    band_count: int,
    resolution: int,
    tolerance: float = 1e-11,
    permittivity: FloatArray | None = None,
) -> MpbResult:
    """Solve one crystal with MPB.

    :param geometry: One crystal.
    :param k_points: Fractional coordinates, shape (k_count, 2).
    :param polarization: tm or te.
    :param band_count: Number of bands.
    :param resolution: An even number of grid points along each lattice vector.
    :param tolerance: The relative convergence tolerance of the eigensolver.
    :param permittivity: Replaces the samples of `geometry`. Its side is a multiple of `resolution`.
    """
    if permittivity is None:
        permittivity = _sample_permittivity(geometry, polarization, resolution)
    request = {
        "lattice": np.asarray(geometry.lattice).tolist(),
        "permittivity": np.fft.fftshift(permittivity).tolist(),
        "k_points": np.asarray(k_points).tolist(),
        "polarization": polarization,
        "band_count": band_count,
        "resolution": resolution,
        "mesh_size": len(permittivity) // resolution,
        "tolerance": tolerance,
    }
    result = _send_request(request)
    return MpbResult(np.array(result["frequencies"]), np.array(result["parities"]), result["cpu_seconds"])


def _bound_by_parity(frequencies: FloatArray, parities: FloatArray, count: int) -> FloatArray:
    """Return lower and upper bounds on the first `count` even and odd frequencies, shape (2, 2, count).

    :param frequencies: The mode frequencies in ascending order, shape (mode_count,).
    :param parities: The C2 expectation value of each mode. A magnitude below `_MIN_PARITY` widens its bounds.
    """
    spacings = np.diff(frequencies, prepend=-np.inf, append=np.inf)
    errors = np.where(np.abs(parities) < _MIN_PARITY, np.minimum(spacings[:-1], spacings[1:]), 0.0)
    bounds = np.stack([np.full((2, count), frequencies[-1]), np.full((2, count), HUGE)])
    for block, has_parity in enumerate((parities > 0, parities <= 0)):
        modes = np.flatnonzero(has_parity)[:count]
        bounds[:, block, : len(modes)] = (
            frequencies[modes] - errors[modes],
            frequencies[modes] + errors[modes],
        )
    return bounds


class MpbSolver(MaxwellSolver[Geometry]):
    """MIT Photonic Bands. A resolution is the number of grid points along each lattice vector."""

    def get_resolutions(self) -> list[int]:
        points_per_period = 16 if isinstance(self.geometry, TwoToneGeometry) else 8
        lowest = points_per_period * max(self.geometry.fourier_order, 2 + self.band_count // 2)
        return [lowest, 2 * lowest, 4 * lowest]

    def bound_frequencies(self, is_pending: BoolArray, resolution: int) -> Iterator[PointBounds]:
        for row in np.flatnonzero(is_pending.any(axis=1)).tolist():
            geometry, k_points = self.geometry[[row]], P2.k_points[is_pending[row]]
            solve = partial(run_mpb, geometry, k_points, self.polarization, 2 * self.band_count + 3)
            samples = _sample_permittivity(geometry, self.polarization, resolution)
            results = [solve(resolution, permittivity=samples), solve(resolution // 2)]
            if isinstance(geometry, TwoToneGeometry) and self.polarization == "te":
                brackets = _bracket_thin_features(samples, geometry.high - geometry.low)
                results += [solve(resolution, permittivity=bracket) for bracket in brackets]
            for index, point_index in enumerate(np.flatnonzero(is_pending[row]).tolist()):
                modes = np.s_[index, int(point_index == 0) :]  # MPB's parity of the zero mode is meaningless.
                fine, *others = (
                    _bound_by_parity(result.frequencies[modes], result.parities[modes], self.band_count + 1)
                    for result in results
                )
                # Two results can agree on one mode by chance, so all modes take the largest change. It is
                # extrapolated in 1/f², which is linear in the area of a thin wall.
                change = max(
                    np.abs((fine[1] / other[1]) ** 2 - 1)[np.maximum(fine[1], other[1]) < HUGE].max()
                    for other in others
                )
                error = max(1 - _SAFETY_FACTOR * change, _ITERATION_ERROR) ** -0.5 - 1 + _ITERATION_ERROR
                bounds = FrequencyBounds(fine[:1], fine[1:]).widen(error, prepend_zero_mode=point_index == 0)
                yield PointBounds(np.array([row]), point_index, bounds)

    def _compute_frequencies(self, k_points: FloatArray, effort: int) -> FloatArray:
        resolution = self.get_resolutions()[0] * 2**effort // 2
        return np.array(
            [
                run_mpb(self.geometry[[row]], points, self.polarization, self.band_count, resolution, 1e-8)[0]
                for row, points in enumerate(k_points)
            ]
        )
