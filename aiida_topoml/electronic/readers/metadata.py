"""Metadata of a tight-binding model: cell, centres, atoms, spin, k-grid and occupation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aiida_topoml.electronic.kramers import PairOrder
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray

BOHR = 0.529177210903  # Å
_SHARED_FIELDS = {"orbital_count": "number of orbitals", "cell": "cell", "has_spinors": "use of spinors"}


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    """Metadata from one or several files. Unspecified fields are None. Lengths are Cartesian, in Å."""

    source: str  # The name to use in messages.
    orbital_count: int | None = None
    cell: FloatArray | None = None  # Lattice vectors as rows, shape (3, 3).
    centres: FloatArray | None = None  # Wannier centres, shape (orbital_count, 3).
    wraps_centres: bool | None = None  # Whether the run wrote its centres modulo lattice vectors.
    projector_sites: FloatArray | None = None  # Atomic position of each projector, one row per spin pair.
    symbols: tuple[str, ...] | None = None  # The label of each atom.
    atom_positions: FloatArray | None = None  # Shape (atom_count, 3).
    has_spinors: bool | None = None
    pair_order: PairOrder | None = None
    spin_channel: str | None = None  # Set if the model is one channel of a spin-polarised calculation.
    k_grid: tuple[int, ...] | None = None
    k_count: int | None = None  # The size of the k-grid that the degeneracies of the hopping file imply.
    uses_nearest_images: bool | None = None  # Wannier90's use_ws_distance.
    occupied: int | None = None
    fermi_energy: float | None = None  # eV
    notes: tuple[str, ...] = ()


def merge_metadata(sources: list[ModelMetadata]) -> ModelMetadata:
    """Merge `sources` with the first non-None value of each field, and concatenate their notes.

    :raises InputError: If the sources describe different models.
    """
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for metadata in sources:
        require(
            metadata.cell is None
            or (metadata.cell.shape == (3, 3) and abs(np.linalg.det(metadata.cell)) > 1e-9),
            f"{metadata.source} has no valid cell: give three independent lattice vectors",
        )
        for name, value in ((name, value) for name, value in vars(metadata).items() if value is not None):
            first_value, origin = values.setdefault(name, value), origins.setdefault(name, metadata.source)
            require(
                name not in _SHARED_FIELDS or np.allclose(value, first_value, rtol=0, atol=0.02),
                f"{origin} and {metadata.source} disagree on the {_SHARED_FIELDS.get(name)}: "
                "keep only the files of one run",
            )
    values["notes"] = tuple(note for metadata in sources for note in metadata.notes)
    return ModelMetadata(**values)
