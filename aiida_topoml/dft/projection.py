"""Quantities computed from the wavefunctions: trial functions, overlaps, spin matrices and parities."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.dft import scdm
from aiida_topoml.dft.orbitals import Orbitals
from aiida_topoml.dft.plan import TRIMS, Plan
from aiida_topoml.dft.pseudo import Pseudopotential
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.dft.states import CACHE_BYTES, States, Wavefunctions
from aiida_topoml.dft.subspace import Window, build_full_window, build_reduced_window
from aiida_topoml.electronic.model import check_orbital_count
from aiida_topoml.errors import InputError
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid

SEED = "aiida"  # The seedname that aiida-wannier90 uses.
_INDEX_OFFSET = np.array([1, 1, 0, 0, 0])  # Wannier90 counts k-points from 1.


@dataclass(frozen=True, eq=False)
class Projection:
    """The eigenstates of H within the selected subspace, on the full grid."""

    first_band: int  # The DFT band, counted from 0, that corresponds to the model's lowest band.
    dft_energies: NDArray[np.float64]  # (irreducible_count, band_count), in eV
    energies: NDArray[np.float64]  # (k_count, function_count), in eV
    spin: NDArray[np.complex64]  # (k_count, 3, function_count, function_count)
    trial: NDArray[np.complex128]  # (k_count, function_count, function_count): Kramers-paired trial functions
    centres: NDArray[np.float64]  # (function_count, 2): their fractional centres
    parity_z2: int | None  # From the inversion parities of all occupied bands.

    def summary(self) -> dict[str, Any]:
        """Return the attribute values of `ProjectionData`: function count, excluded bands and parity Z2."""
        return {
            "functions": len(self.centres),
            "excluded_bands": self.first_band,
            "parity_z2": self.parity_z2,
        }


def parse_neighbours(nnkp: bytes) -> IntArray:
    """Return the rows (k, neighbour, G1, G2, G3) of a .nnkp file, with k-points counted from 0."""
    block = re.search(rb"begin nnkpts(.*)end nnkpts", nnkp, re.DOTALL)
    if block is None:
        raise InputError("The .nnkp file has no nnkpts block: see the output of wannier90.x.")
    return np.array(block[1].split()[1:], np.int64).reshape(-1, 5) - _INDEX_OFFSET


def compute_overlaps(get_states: Callable[[int], States], neighbours: IntArray) -> ComplexArray:
    """Compute ⟨u_k|u_k+b⟩ for each row of `neighbours`, half of them as adjoints of the others.

    :param get_states: Returns the states at the grid point with a given index.
    :param neighbours: The result of `parse_neighbours`.
    :return: Shape (row_count, band_count, band_count).
    """
    overlaps: dict[tuple[int, ...], ComplexArray] = {}
    for row in neighbours:
        if (reverse := overlaps.get((row[1], row[0], *-row[2:]))) is not None:
            overlaps[*row] = conjugate_transpose(reverse)
        else:
            overlaps[*row] = get_states(row[0]).compute_overlap(get_states(row[1]), row[2:])
    return np.array(list(overlaps.values()))


def compute_parity_z2(wavefunctions: Wavefunctions, occupied: int) -> int | None:
    """Compute Z2 of the `occupied` lowest bands by the Fu-Kane formula.

    :return: None if there is no inversion symmetry, or if the occupied subspace is not invariant under it.
    """
    inversion = next((operation for operation in wavefunctions.group if operation.is_inversion), None)
    if inversion is None:
        return None
    odd_pair_counts = []
    for states in map(wavefunctions.unfold_states, TRIMS):
        parity = states.compute_overlap(states.apply_symmetry(inversion, states.k))[:occupied, :occupied]
        odd_pair_counts.append((occupied - parity.trace().real) / 4)
    is_integral = np.allclose(odd_pair_counts, np.rint(odd_pair_counts), atol=0.01)
    return round(sum(odd_pair_counts)) % 2 if is_integral else None


def compute_projection(
    plan: Plan,
    settings: DftSettings,
    pseudos: dict[str, Pseudopotential],
    directory: Path,
    neighbours: IntArray,
) -> tuple[Projection, ComplexArray]:
    """Project the DFT states on the subspace of a model.

    :param plan: The plan of the DFT runs, with the layer and its k-point grid.
    :param settings: Its `bands` and `projections` select the subspace and the trial functions.
    :param pseudos: The pseudopotential of each element.
    :param directory: The .save directory of the nscf run.
    :param neighbours: The result of `parse_neighbours`.
    :return: The projection, and the overlaps of its eigenstates for each row of `neighbours`.
    """
    wavefunctions, orbitals = Wavefunctions(directory, plan), Orbitals(plan, pseudos)
    amplitudes = (orbitals.project_states(wavefunctions.read_states(index)) for index in range(len(plan.k)))
    character = np.array([(abs(amplitude) ** 2).sum(axis=2) for amplitude in amplitudes], np.float64)
    dft_energies, parity_z2 = wavefunctions.energies, compute_parity_z2(wavefunctions, plan.electrons)
    if settings.bands is None:
        # SCDM can miss an antibonding orbital on any grid, so the second attempt uses atomic orbitals.
        window = build_full_window(
            dft_energies, character, orbitals, plan.electrons, atomic=plan.attempt == 2
        )
    else:
        window = build_reduced_window(dft_energies, settings.bands[0] - 1, settings.bands[1], plan.electrons)
    check_orbital_count(window.function_count, f"The model of {plan.layer.formula}")

    wavefunctions, grid = Wavefunctions(directory, plan, window.skipped_count), build_k_grid(*plan.grid)
    project_on_trial = _build_trial_projector(
        wavefunctions, window, orbitals, character, settings.projections
    )
    energies, trial, rotations = [], [], []
    for k in grid:
        k_index = wavefunctions.find_irreducible_point(k)[0]
        basis = window.build_basis(project_on_trial(wavefunctions.unfold_states(k)), k_index)
        values, vectors = np.linalg.eigh(conjugate_transpose(basis) * wavefunctions.energies[k_index] @ basis)
        energies.append(values)
        trial.append(conjugate_transpose(vectors))
        rotations.append(basis @ vectors)

    spin = np.empty((len(grid), 3, window.function_count, window.function_count), np.complex64)
    entry_bytes = wavefunctions.read_states(0).rotate_bands(rotations[0]).coefficients.nbytes

    @lru_cache(max(8, CACHE_BYTES // entry_bytes))
    def compute_eigenstates(index: int) -> States:
        states = wavefunctions.unfold_states(grid[index]).rotate_bands(rotations[index])
        spin[index] = states.compute_spin()  # Every grid point is a neighbour, so this fills `spin`.
        return states

    overlaps = compute_overlaps(compute_eigenstates, neighbours)
    projection = Projection(
        first_band=window.first,
        dft_energies=dft_energies,
        energies=np.array(energies),
        spin=spin,
        trial=np.array(trial),
        centres=_fit_centres(grid, neighbours, overlaps, np.array(trial)),
        parity_z2=parity_z2,
    )
    return projection, overlaps


def _build_trial_projector(
    wavefunctions: Wavefunctions,
    window: Window,
    orbitals: Orbitals,
    character: FloatArray,
    projections: tuple[str, ...],
) -> Callable[[States], ComplexArray]:
    """Return a function that computes ⟨band|trial function⟩, for atomic orbitals or else for SCDM points.

    :param wavefunctions: The DFT states, whose first k-point determines the SCDM points.
    :param window: The subspace of the model, with its default trial orbitals.
    :param orbitals: The atomic orbitals of the layer.
    :param character: The orbital weights, shape (k_count, band_count, orbital_count).
    :param projections: The user's projections. If there are any, they replace the orbitals of `window`.
    """
    indices = list(window.orbitals)
    if projections:
        orbital_weights = np.einsum("kb,kbo->o", window.weights, character)  # Distinguishes 4s from 3s.
        indices = [shells[orbital_weights[shells].argmax()] for shells in orbitals.find_indices(projections)]
    if indices:
        return lambda states: orbitals.project_states(states)[:, indices].reshape(-1, window.function_count)
    points = scdm.select_pivot_points(
        wavefunctions.read_states(0), window.weights[0, window.skipped_count :], window.function_count // 2
    )
    return lambda states: conjugate_transpose(states.evaluate_at(points).reshape(window.function_count, -1))


def _fit_centres(
    grid: FloatArray, neighbours: IntArray, overlaps: ComplexArray, trial: ComplexArray
) -> FloatArray:
    """Fit the centres x to ⟨u_k|u_k+b⟩ ∝ exp(−2πi b·x), averaged over k.

    :param grid: Fractional k-points, shape (k_count, 2).
    :param neighbours: The result of `parse_neighbours`, whose rows index `grid`.
    :param overlaps: The overlap matrix of the eigenstates for each row of `neighbours`.
    :param trial: The trial functions as columns in the eigenbasis, for each k-point.
    """
    first, second, shift = neighbours[:, 0], neighbours[:, 1], neighbours[:, 2:4]
    steps, step_indices = np.unique(
        (grid[second] + shift - grid[first]).round(8) + 0.0, axis=0, return_inverse=True
    )
    diagonals = (trial[first].conj() * (overlaps @ trial[second])).sum(axis=1)
    phases = np.angle((np.arange(len(steps))[:, None] == step_indices.ravel()) @ diagonals)
    return np.linalg.lstsq(steps, -phases / (2 * np.pi))[0].T


def write_wannier90_files(
    directory: Path, projection: Projection, neighbours: IntArray, overlaps: ComplexArray
) -> None:
    """Write the .eig, .amn and .mmn files of wannier90.x, from the results of `compute_projection`.

    :param directory: The existing output directory.
    :param projection: The source of the energies (.eig) and the trial projections (.amn).
    :param neighbours: The result of `parse_neighbours`.
    :param overlaps: The matrices of the .mmn, shape (len(neighbours), function_count, function_count).
    """
    k_count, function_count = projection.energies.shape
    indices = np.indices((k_count, function_count, function_count)).reshape(3, -1)[::-1].T + 1
    trial = projection.trial.swapaxes(1, 2).ravel()
    title = f"aiida-topoml\n{function_count} {k_count}"
    energies = np.column_stack([indices[::function_count][:, 1:], projection.energies.ravel()])
    np.savetxt(directory / f"{SEED}.eig", energies, "%d %d %.8f")
    np.savetxt(
        directory / f"{SEED}.amn",
        np.column_stack([indices, trial.real, trial.imag]),
        "%d %d %d %.10f %.10f",
        header=f"{title} {function_count}",
        comments="",
    )
    block_format = "%d %d %d %d %d\n" + "%.8f %.8f\n" * function_count**2
    with (directory / f"{SEED}.mmn").open("w") as file:
        file.write(f"{title} {len(neighbours) // k_count}\n")
        for row, overlap in zip(neighbours + _INDEX_OFFSET, overlaps, strict=True):
            file.write(block_format % (*row, *overlap.T.copy().view(float).ravel().tolist()))
