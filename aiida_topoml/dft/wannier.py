"""The wannier90.x parameters, and construction of the tight-binding model in the localised gauge."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aiida_topoml.dft.plan import Plan
from aiida_topoml.dft.projection import SEED, Projection
from aiida_topoml.dft.symmetry import TIME_REVERSAL
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.interpolation import interpolate_operators
from aiida_topoml.electronic.operators import kron
from aiida_topoml.electronic.readers.gauge import read_u_matrices
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid

GAUGE_FILENAME, CENTRES_FILENAME = f"{SEED}_u.mat", f"{SEED}_centres.xyz"
_MIN_KRAMERS_OVERLAP = 0.95  # Between a function and the time-reversed image of its partner.


def get_wannier90_parameters(plan: Plan, function_count: int) -> dict[str, Any]:
    """Return the .win keywords, without disentanglement because the subspace is already selected.

    :param plan: The plan of the DFT runs, with the layer and its k-point grid.
    :param function_count: The number of spinor Wannier functions.
    """
    return {
        "mp_grid": [*plan.grid, 1],
        "num_wann": function_count,
        "spinors": True,
        "search_shells": 200,  # Many in-plane shells precede the first one across the vacuum.
        "num_iter": 100,
        "conv_window": 3,
        "conv_tol": 2e-5 * function_count,
        "num_print_cycles": 10,
        "write_xyz": True,
        "write_u_matrices": True,
    }


def read_localisation(plan: Plan, files: dict[str, bytes]) -> tuple[ComplexArray, FloatArray]:
    """Read the unitary rotations and the Wannier centres from the output of wannier90.x.

    :param files: The content of its retrieved files, by name.
    :return: The rotations, shape (k_count, function_count, function_count), and the fractional centres,
        shape (function_count, 2).
    """
    require(
        {GAUGE_FILENAME, CENTRES_FILENAME} <= set(files),
        f"wannier90.x wrote no {GAUGE_FILENAME} or {CENTRES_FILENAME}: see its output.",
    )
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, GAUGE_FILENAME)).write_bytes(files[GAUGE_FILENAME])
        rotation = read_u_matrices(path)[1]
    rows = [line.split()[1:3] for line in files[CENTRES_FILENAME].splitlines()[2 : 2 + rotation.shape[2]]]
    return rotation, np.array(rows, float) @ np.linalg.inv(plan.layer.cell)


def build_model(
    plan: Plan, projection: Projection, rotation: ComplexArray, centres: FloatArray
) -> TightBinding:
    """Build the hoppings and spin operators, in a basis of Kramers pairs.

    :param plan: The plan of the DFT runs, with the layer and its k-point grid.
    :param projection: The result of `compute_projection`, with the energies and spin matrices on the grid.
    :param rotation: The rotations of `read_localisation`.
    :param centres: The centres of `read_localisation`.
    """
    function_count, trial, notes = len(centres), projection.trial, []
    reversal, k = kron(np.eye(function_count // 2), TIME_REVERSAL), build_k_grid(*plan.grid)
    minus_k = np.ravel_multi_index(tuple(-np.indices(plan.grid).reshape(2, -1)), plan.grid, mode="wrap")
    # The trial functions are Kramers pairs, but the spread can have a saddle point in that symmetric gauge.
    change = conjugate_transpose(trial) @ rotation
    left, overlaps, right = np.linalg.svd((change + reversal @ change[minus_k].conj() @ reversal.T) / 2)
    if overlaps.min() > _MIN_KRAMERS_OVERLAP:
        rotation = trial @ left @ right
    else:
        rotation, centres = trial, projection.centres
        notes.append("The functions are the projected ones, because localisation broke Kramers pairing.")
    centres = centres.reshape(-1, 2, 2).mean(axis=1).repeat(2, axis=0)

    hamiltonian = projection.energies[:, None, :, None] * np.eye(function_count)
    matrices = np.concatenate([hamiltonian, projection.spin], axis=1)
    matrices = conjugate_transpose(rotation)[:, None] @ matrices @ rotation[:, None]
    operators = interpolate_operators(matrices, k, np.array(plan.grid), plan.layer.cell, centres)
    hoppings, *spin = (operator.get_hermitian_part() for operator in operators)
    model = TightBinding(
        hoppings=hoppings,
        occupied=plan.electrons - projection.first_band,
        centres=centres,
        cell=plan.cell[:2],
        spin=tuple(spin),
        spin_source="dft",
        time_reversal=reversal,
        formula=plan.layer.formula,
        magnetic_moment=plan.magnetic_moment,
    )
    return replace(model.fold_centres(), notes=tuple(notes))


def finalize_model(model: TightBinding, band_error: float, bands: tuple[int, int] | None) -> TightBinding:
    """Remove the numerical noise that breaks time reversal from an accepted model.

    :param band_error: Its largest deviation from DFT, in eV.
    :param bands: The DFT bands of a reduced model, or None.
    """
    assert model.time_reversal is not None
    note = "A reduced model of the DFT bands {}-{}: C_s is that of its bands alone."
    return replace(
        model,
        hoppings=model.hoppings.symmetrise_time_reversal(1, model.time_reversal),
        spin=tuple(operator.symmetrise_time_reversal(-1, model.time_reversal) for operator in model.spin),
        band_error=band_error,
        notes=(*model.notes, note.format(*bands)) if bands else model.notes,
    )
