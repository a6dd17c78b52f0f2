"""Assignment of the eigenstates of a flake to its corners."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aiida_topoml.boundaries.flake import Flake
from aiida_topoml.boundaries.spectrum import Eigenpairs
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, conjugate_transpose
from aiida_topoml.numerics.shift_invert import DEGENERACY_TOLERANCE

_ISOLATION_RATIO = 5  # minimum distance of a multiplet from all other levels, relative to its spread
_MIN_CORNER_WEIGHT = 2 / 3  # a standing wave along the edges can have up to 1/2 at one corner


@dataclass(frozen=True, eq=False)
class FlakeStates:
    """The flake eigenstates nearest to an energy, with multiplets rotated to a corner-localised basis."""

    energies: FloatArray  # (state_count,): eigenvalues in eV, ascending
    corner: IntArray  # (state_count,): index of the vertex with over 2/3 of the weight, or −1
    # (state_count, vertex_count): weight within a quarter of the shorter adjacent side of each vertex.
    corner_weights: FloatArray
    density: FloatArray  # (state_count, cell_count): each row sums to 1
    cells: IntArray  # (cell_count, 2): lattice coordinates
    positions: FloatArray  # (cell_count, 2): in Å, with a1 along x
    vertices: FloatArray  # (vertex_count, 2): in Å
    orbitals: int  # dimension of the Hamiltonian
    residual: float  # eV: bounds the error of each energy


def iter_multiplets(eigenpairs: Eigenpairs) -> Iterator[slice]:
    """Yield the index ranges of isolated groups of levels, each before the groups nested in it.

    :param eigenpairs: The spectrum.
    """
    energies, target, next_distance = eigenpairs.energies, eigenpairs.target, eigenpairs.next_distance
    padded = np.r_[target - next_distance, energies, target + next_distance]

    def visit_range(start: int, stop: int) -> Iterator[slice]:
        spread = energies[stop - 1] - energies[start]
        distance = min(energies[start] - padded[start], padded[stop + 1] - energies[stop - 1])
        if spread < DEGENERACY_TOLERANCE or _ISOLATION_RATIO * spread < distance < np.inf:
            yield slice(start, stop)
        if spread >= DEGENERACY_TOLERANCE:
            split = start + 1 + int(np.diff(energies[start:stop]).argmax())
            yield from visit_range(start, split)
            yield from visit_range(split, stop)

    return visit_range(0, len(energies))


def _assign_corners(flake: Flake, vectors: ComplexArray) -> tuple[IntArray, FloatArray]:
    weights = np.asarray(flake.corner_masks @ abs(vectors) ** 2, float).T
    return np.where(weights.max(axis=1) > _MIN_CORNER_WEIGHT, weights.argmax(axis=1), -1), weights


def _rotate_to_corners(flake: Flake, energies: FloatArray, vectors: ComplexArray) -> ComplexArray:
    """Diagonalise the corner-index operator in the span of `vectors`, then H within each corner.

    `vectors` holds eigenstates of `flake` as columns, and `energies` their eigenvalues.
    """
    indices, rotation = np.linalg.eigh(
        conjugate_transpose(vectors) @ (flake.nearest_corner[:, None] * vectors)
    )
    mean_energies = np.empty(len(energies))
    for index in np.unique(indices.round()):
        is_selected = indices.round() == index
        subspace = rotation[:, is_selected]
        mean_energies[is_selected], mixing = np.linalg.eigh(
            conjugate_transpose(subspace) @ (energies[:, None] * subspace)
        )
        rotation[:, is_selected] = subspace @ mixing
    return vectors @ rotation[:, np.argsort(mean_energies.round(9), kind="stable")]


def localise_states(flake: Flake, eigenpairs: Eigenpairs) -> tuple[FlakeStates, ComplexArray]:
    """Assign states to corners. A multiplet is rotated only if that localises a state at a single corner.

    :param flake: The flake.
    :param eigenpairs: Its spectrum.
    :return: The states, and their vectors of shape (orbital_count, state_count).
    """
    vectors, processed_count = eigenpairs.vectors.copy(), 0
    for multiplet in iter_multiplets(eigenpairs):
        if multiplet.start >= processed_count:
            rotated = _rotate_to_corners(flake, eigenpairs.energies[multiplet], vectors[:, multiplet])
            if (_assign_corners(flake, rotated)[0] >= 0).any():
                vectors[:, multiplet], processed_count = rotated, multiplet.stop
    corner, weights = _assign_corners(flake, vectors)
    states = FlakeStates(
        energies=eigenpairs.energies,
        corner=corner,
        corner_weights=weights,
        density=np.ascontiguousarray(flake.sum_over_cells(np.square(abs(vectors), dtype=float)).T),
        cells=flake.cells,
        positions=flake.positions,
        vertices=flake.vertices,
        orbitals=flake.orbital_count,
        residual=eigenpairs.residual,
    )
    return states, vectors
