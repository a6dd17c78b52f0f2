"""The cell, k-points and band count of the DFT runs of one layer."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase import Atoms
from numpy.typing import NDArray

from aiida_topoml.dft.pseudo import Pseudopotential
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.dft.symmetry import get_irreducible_indices, get_symmetry_operations
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.structures import Layer, find_layer, standardise_layer

MAX_ELECTRONS = 600
TRIMS: FloatArray = build_k_grid(2, 2)  # The time-reversal-invariant momenta.
# The Coulomb cutoff at half the cell height must span the atoms plus 10 bohr, as pw.x's manual advises.
_MIN_POLAR_VACUUM = 10.6  # Å
_HEIGHT_TOLERANCE = 0.01  # Å


@dataclass(frozen=True, eq=False)
class Plan:
    """The DFT parameters of one Wannierisation attempt."""

    attempt: int  # Counted from 1.
    layer: Layer  # Primitive and symmetrised, without magnetic moments.
    height: float  # Of the cell, in Å.
    electrons: int
    cutoff: float  # Ry
    scf_threshold: float  # Ry
    grid: tuple[int, int]
    bands: int
    k: NDArray[np.float64]  # (k_count, 2): the irreducible grid points, and the TRIMs if there is inversion.
    magnetic_layer: Layer | None = None  # The smallest cell of the declared moments; None skips the check.
    magnetic_moment: float | None = None  # 0 once the magnetic check has found no magnetic order.
    converged_cutoff: float = 0.0  # Ry; with a lower cutoff, small gaps are undetermined.
    z_offset: float = 0.0  # Å; the height of the layer's mid-plane in the cell of pw.x.

    @property
    def cell(self) -> FloatArray:
        """The lattice vectors as rows, in Å, shape (3, 3)."""
        cell = np.diag([0, 0, self.height])
        cell[:2, :2] = self.layer.cell
        return cell

    def summary(self) -> dict[str, Any]:
        """Return the attribute values of `DftPlanData`: attempt, formula, cutoff, grid and counts."""
        values = {name: getattr(self, name) for name in ("attempt", "electrons", "cutoff", "grid", "bands")}
        return values | {"formula": self.layer.formula, "irreducible_points": len(self.k)}


def get_primitive_layer(layer: Layer) -> Layer:
    """Return the standard primitive cell of `layer`, ignoring its magnetic metadata."""
    return standardise_layer(replace(layer, magnetic_moments=None, is_magnetic=None))


def count_electrons(layer: Layer, pseudos: dict[str, Pseudopotential]) -> int:
    """Return the number of valence electrons in the cell; raise `InputError` above `MAX_ELECTRONS`.

    :param layer: The layer whose atoms are counted.
    :param pseudos: The pseudopotential of each element.
    """
    count = sum(pseudos[symbol].electrons for symbol in layer.symbols)
    require(
        count <= MAX_ELECTRONS,
        f"{layer.formula} has {count} electrons and the limit is {MAX_ELECTRONS}: give a smaller cell.",
    )
    return count


def make_plan(layer: Layer, pseudos: dict[str, Pseudopotential], settings: DftSettings) -> Plan:
    """Return the `Plan` of the first Wannierisation attempt.

    :param layer: Any cell of the layer.
    :param pseudos: The pseudopotential of each element.
    :param settings: The settings, which must have a `cutoff`.
    """
    require(settings.cutoff, "There is no plane-wave cutoff: set `cutoff`, in Ry, in the section dft.")
    assert settings.cutoff is not None
    layer = get_primitive_layer(layer)
    electrons = count_electrons(layer, pseudos)
    orbital_count = sum(shell.size for symbol in layer.symbols for shell in pseudos[symbol].shells)
    band_count = electrons + (settings.empty_bands or 2 * max(orbital_count - electrons, 2) + 6)
    if settings.bands is not None:
        first, last = settings.bands
        require(
            first < electrons < last <= 2 * orbital_count,
            f"{layer.formula} fills {electrons} bands, so a model needs bands on both sides of that, up to "
            f"{2 * orbital_count}: give a range such as {electrons - 3}-{electrons + 4}, not {first}-{last}.",
        )
        band_count = max(band_count, last + 6)
    min_grid = np.maximum(get_reciprocal_lengths(layer) / settings.k_spacing, settings.min_grid)
    grid, k = _select_k_points(layer, min_grid)
    height = layer.thickness + settings.vacuum
    if is_polar(layer):
        height = 2 * layer.thickness + max(settings.vacuum, _MIN_POLAR_VACUUM)
    return Plan(
        attempt=1,
        layer=layer,
        height=height,
        electrons=electrons,
        cutoff=settings.cutoff,
        scf_threshold=settings.scf_threshold * len(layer.numbers),
        grid=grid,
        bands=band_count + band_count % 2,
        k=k,
    )


def adopt_cell(plan: Plan, atoms: Atoms) -> Plan:
    """Return a plan for the cell of an existing scf run, in place of the standard cell.

    :param atoms: The structure of that run, which must be a cell of the same layer.
    :raises InputError: If the cell is not primitive, is left-handed or too short along z, or if the
        layer is not in the xy plane with a3 along z.
    """
    cell, heights = atoms.cell.array, find_layer(atoms).positions[:, 2]
    require(len(atoms) == len(plan.layer.numbers), "The cell of the scf run is not primitive.")
    offsets = atoms.positions[:, 2] - heights
    require(
        np.allclose([cell[2, :2], cell[:2, 2]], 0, atol=1e-8)
        and min(cell[2, 2], np.linalg.det(cell)) > 0
        and np.allclose(np.sin(np.pi * (offsets - offsets[0]) / cell[2, 2]), 0, atol=1e-8),
        "The cell of the scf run is not right-handed with the layer in the xy plane and a3 along z.",
    )
    require(
        cell[2, 2] > plan.height - _HEIGHT_TOLERANCE,
        f"The cell of the scf run is {cell[2, 2]:.1f} Å high, and the settings need {plan.height:.1f} Å.",
    )
    layer = Layer(atoms.numbers, np.column_stack([atoms.positions[:, :2], heights]), cell[:2, :2])
    density = np.min(plan.grid / get_reciprocal_lengths(plan.layer))
    grid, k = _select_k_points(layer, np.maximum(density * get_reciprocal_lengths(layer), min(plan.grid)))
    return replace(plan, layer=layer, height=float(cell[2, 2]), z_offset=float(offsets[0]), grid=grid, k=k)


def get_reciprocal_lengths(layer: Layer) -> FloatArray:
    """Return the lengths of the two reciprocal lattice vectors, in Å⁻¹."""
    return np.asarray(2 * np.pi * np.linalg.norm(np.linalg.inv(layer.cell), axis=0))


def is_polar(layer: Layer) -> bool:
    """Return whether no symmetry operation of the layer reverses z."""
    return all(operation.rotation[2, 2] == 1 for operation in get_symmetry_operations(layer))


def refine_plan(plan: Plan) -> Plan:
    """Return the next `Plan`, with a k-grid about 1.5 times as dense and 25% more empty bands."""
    grid, k = _select_k_points(plan.layer, 1.45 * np.array(plan.grid))
    added_band_count = 2 * math.ceil((plan.bands - plan.electrons) / 8)
    return replace(plan, attempt=plan.attempt + 1, grid=grid, k=k, bands=plan.bands + added_band_count)


def _select_k_points(layer: Layer, min_grid: FloatArray) -> tuple[tuple[int, int], FloatArray]:
    """Return a grid that contains the zone corners of `layer`, and its irreducible points.

    :param min_grid: The minimum number of k-points along each reciprocal lattice vector, shape (2,).
    """
    group = get_symmetry_operations(layer)
    step = 3 if layer.is_hexagonal else 2
    sizes = (step * np.ceil(min_grid / step - 1e-6)).astype(int)
    if layer.is_hexagonal or any(operation.rotation[0, 1] or operation.rotation[1, 0] for operation in group):
        sizes[:] = sizes.max()  # The grid must have the symmetry of the layer.
    k = build_k_grid(*sizes)
    if any(operation.is_inversion for operation in group):
        k = np.concatenate([k, TRIMS])
    k = k[get_irreducible_indices(k, group)]
    return (int(sizes[0]), int(sizes[1])), k - np.rint(k - 1e-9)
