"""The memory estimate of a flake calculation, and its check against the available memory."""

import contextlib
from bisect import bisect
from pathlib import Path

import numpy as np
import psutil  # type: ignore[import-untyped, unused-ignore]

from aiida_topoml.boundaries.flake import Outline
from aiida_topoml.boundaries.spectrum import should_use_dense_solver
from aiida_topoml.electronic import Operator
from aiida_topoml.errors import InputError
from aiida_topoml.numerics.shift_invert import MAX_EXTRA_COUNT, get_basis_capacity

_BYTES_PER_GB = 1e9
_SCALE_STEPS = 2**30
_INTERPRETER_MEMORY = 0.3  # GB


def estimate_memory(hoppings: Operator, outline: Outline, count: int) -> float:
    """Estimate an upper bound on the memory of a process that calls `compute_eigenpairs`.

    :param hoppings: The periodic Hamiltonian.
    :param outline: The outline of the flake.
    :param count: Number of requested eigenpairs.
    :return: The memory in GB.
    """
    orbitals, padding, perimeter = hoppings.orbitals, hoppings.max_translation, abs(outline.sides).sum()
    torus_cells = float(np.prod(outline.bounding_box[1] + padding, dtype=float))
    # The border width along each side equals the hopping range across that side.
    side_cells = abs(outline.sides @ (hoppings.translations[:, ::-1] * [1, -1]).T).max(axis=1)
    border_cells = side_cells.sum() + 4 * padding.prod() + (0 if outline.is_supercell else perimeter / 2)
    factor_size = orbitals * min(border_cells, torus_cells - outline.area, outline.area + perimeter / 2)
    flake_size, torus_size = orbitals * outline.area, orbitals * torus_cells
    if should_use_dense_solver(flake_size, count):
        element_count = 6 * flake_size**2 + 3 * torus_size * orbitals
    else:
        vector_elements = (
            1.5 * get_basis_capacity(count) * flake_size + 3 * (count + MAX_EXTRA_COUNT) * torus_size
        )
        element_count = factor_size**2 + 2 * torus_size * orbitals + vector_elements
    return _INTERPRETER_MEMORY + 16 * (element_count + torus_size * len(outline.vertices) / 2) / _BYTES_PER_GB


def get_available_memory() -> float:
    """Return the memory in GB that this process can use, within the limits of its control groups."""
    limits = [psutil.virtual_memory().available + psutil.Process().memory_info().rss]
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().strip().rpartition("::/")[2])
        for directory in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # the file is absent, or contains "max"
                limits.append(int(Path("/sys/fs/cgroup", directory, "memory.max").read_text()))
    return float(min(limits)) / _BYTES_PER_GB


def check_memory(hoppings: Operator, outline: Outline, count: int, memory: float | None) -> None:
    """Raise `InputError`, naming the largest similar flake that fits, if a flake exceeds the memory limit.

    :param hoppings: The periodic Hamiltonian.
    :param outline: The outline of the flake.
    :param count: Number of requested eigenpairs.
    :param memory: The limit in GB, or None for the available memory.
    """
    estimate, limit = estimate_memory(hoppings, outline, count), memory or get_available_memory()
    if estimate <= limit:
        return
    safe_limit = memory or 0.95 * limit  # the available memory fluctuates
    step_count = bisect(
        range(1, _SCALE_STEPS),
        safe_limit,
        key=lambda step: estimate_memory(hoppings, outline.scale_size(step / _SCALE_STEPS), count),
    )
    largest = outline.scale_size(step_count / _SCALE_STEPS) if step_count else "no flake"
    raise InputError(
        f"a flake of {outline} needs about {estimate:.3g} GB and {limit:.3g} GB are "
        f"{'allowed' if memory else 'free'}: {largest} would fit. "
        "A larger --band-error truncates more hoppings, and --memory sets the limit for another machine"
    )
