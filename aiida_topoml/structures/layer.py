"""The `Layer` type, and finding the layer in a three-dimensional cell."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.vacuum import MIN_VACUUM, compute_plane_gaps

if TYPE_CHECKING:
    from ase import Atoms

MAX_ATOMS = 1000
MOMENT_TOLERANCE = 0.05  # µB; smaller moments, and smaller differences between moments, count as zero.
_MIN_DISTANCE = 0.5  # Å


@dataclass(frozen=True, eq=False)
class Layer:
    """Atoms that are periodic in the xy plane, with the mid-plane of the layer at z = 0."""

    numbers: NDArray[np.int64]  # Atomic numbers, shape (atom_count,).
    positions: NDArray[np.float64]  # Cartesian positions in Å, shape (atom_count, 3).
    cell: NDArray[np.float64]  # Right-handed lattice vectors in Å as rows, shape (2, 2).
    # Signed initial moments in µB, shape (atom_count,), or None if the source gives none.
    magnetic_moments: NDArray[np.float64] | None = None
    is_magnetic: bool | None = None  # The magnetic flag of the source, or None if unspecified.

    @property
    def symbols(self) -> list[str]:
        """The chemical symbol of each atom."""
        from ase.data import chemical_symbols

        return [chemical_symbols[number] for number in self.numbers]

    @property
    def formula(self) -> str:
        """The chemical formula of the cell: metals first, and otherwise in alphabetical order."""
        from ase.formula import Formula

        return Formula.from_list(self.symbols).format("metal")

    @property
    def thickness(self) -> float:
        """The distance in Å between the highest and the lowest atom."""
        return float(np.ptp(self.positions[:, 2]))

    @property
    def is_hexagonal(self) -> bool:
        """Whether the lattice vectors have equal lengths and an angle of 120°, within about 1%."""
        metric = self.cell @ self.cell.T
        return bool(np.allclose(metric / metric[0, 0], [[1, -0.5], [-0.5, 1]], rtol=0.02))

    def to_atoms(self, vacuum: float) -> Atoms:
        """Convert the layer, with its magnetic information, to ASE atoms.

        :param vacuum: The distance in Å between the outermost atoms of periodic images along z.
        """
        from ase import Atoms

        cell = np.diag([0, 0, self.thickness + vacuum])
        cell[:2, :2] = self.cell
        return Atoms(
            numbers=self.numbers,
            positions=self.positions,
            cell=cell,
            pbc=(True, True, False),
            magmoms=self.magnetic_moments,
            info={} if self.is_magnetic is None else {"magnetic": self.is_magnetic},
        )


def find_layer(atoms: Atoms) -> Layer:
    """Find the layer in a cell whose vacuum lies along any axis, and rotate it into the xy plane.

    The order of the atoms, their `initial_magmoms` and `info["magnetic"]` are preserved.

    :param atoms: An ordered, neutral structure. The layer may cross the cell boundary.
    :raises InputError: If the structure is a bulk crystal, a wire, a molecule or several layers.
    """
    from ase.neighborlist import neighbor_list

    _validate_atoms(atoms)
    cell = _get_reduced_cell(atoms)
    heights, gaps = zip(*(compute_plane_gaps(cell, atoms.positions, axis) for axis in range(3)), strict=True)
    vacuum_widths = np.array([axis_gaps.max() for axis_gaps in gaps])
    formula, axis = atoms.get_chemical_formula(), int(vacuum_widths.argmax())
    require(
        vacuum_widths[axis] >= MIN_VACUUM,
        f"{formula} is a bulk crystal: its widest empty slab is {vacuum_widths[axis]:.1f} Å, and a layer "
        f"needs {MIN_VACUUM} Å of vacuum. Give one layer, with vacuum around it.",
    )
    require(
        (vacuum_widths >= MIN_VACUUM).sum() == 1,
        f"{formula} has vacuum in several directions, so it is a wire or a molecule: give a layer.",
    )
    require(
        (gaps[axis] >= MIN_VACUUM).sum() == 1,
        f"{formula} has several layers with vacuum between them: give one of them.",
    )
    # Wrap the atoms into the cell that starts just above the vacuum, which makes the layer contiguous.
    lowest_height = heights[axis][(gaps[axis].argmax() + 1) % len(atoms)]
    fractional = atoms.positions @ np.linalg.inv(cell)
    positions = atoms.positions - np.outer(np.floor(fractional[:, axis] - lowest_height + 1e-9), cell[axis])

    plane_vectors = np.delete(cell, axis, axis=0)
    input_vectors = atoms.cell.array[abs(atoms.cell.array @ np.cross(*plane_vectors)) < 1e-6]
    if len(input_vectors := input_vectors[input_vectors.any(axis=1)]) == 2:
        plane_vectors = input_vectors
    normal = np.cross(*plane_vectors)
    if normal[abs(normal).argmax()] < 0:  # Keep the orientation of the input's normal axis.
        plane_vectors = plane_vectors * [[1], [-1]]
    plane_cell, positions = rotate_into_xy_plane(plane_vectors, positions)
    positions[:, 2] -= (positions[:, 2].max() + positions[:, 2].min()) / 2
    flag = atoms.info.get("magnetic")
    is_magnetic = bool(flag) if isinstance(flag, bool | np.bool_) else None
    layer = Layer(
        atoms.numbers.astype(np.int64), positions, plane_cell, _get_signed_moments(atoms), is_magnetic
    )
    require(
        not len(neighbor_list("i", layer.to_atoms(MIN_VACUUM), _MIN_DISTANCE)),
        f"{formula} has atoms closer than {_MIN_DISTANCE} Å: check the units, and remove repeated atoms.",
    )
    return layer


def rotate_into_xy_plane(plane_vectors: FloatArray, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Apply the proper rotation that takes a1 to the x axis and a1 × a2 to the z axis.

    :param plane_vectors: The lattice vectors a1 and a2 in Å as rows, shape (2, 3).
    :param positions: Cartesian positions in Å, shape (atom_count, 3).
    :return: The rotated lattice vectors, shape (2, 2), and the rotated positions.
    """
    normal = np.cross(*plane_vectors)
    rotation = np.array([plane_vectors[0], np.cross(normal, plane_vectors[0]), normal])
    rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
    return (plane_vectors @ rotation.T)[:, :2], positions @ rotation.T


def _get_signed_moments(atoms: Atoms) -> FloatArray | None:
    """Return the initial moments as scalars: norms signed by the projection on the largest moment."""
    moments = atoms.get_initial_magnetic_moments()
    if moments.ndim == 2:
        lengths = np.linalg.norm(moments, axis=1)
        moments = np.copysign(lengths, moments @ moments[lengths.argmax()])
    return moments if abs(moments).max() > MOMENT_TOLERANCE else None


def _validate_atoms(atoms: Atoms) -> None:
    require(0 < len(atoms) <= MAX_ATOMS, f"The cell has {len(atoms)} atoms: give 1 to {MAX_ATOMS}.")
    require(atoms.numbers.min() > 0, "An atom is of no known element: correct its symbol.")
    require(
        np.isfinite([*atoms.positions, *atoms.cell.array]).all()
        and np.isfinite(atoms.get_initial_magnetic_moments()).all(),
        "The positions, the cell or the magnetic moments contain NaN or infinity: correct them.",
    )
    require(
        max(abs(atoms.positions).max(), abs(atoms.cell.array).max()) < 1e5,
        "A position or a lattice vector is over 100,000 Å: check the units.",
    )
    require(
        atoms.cell.rank >= 2 and np.linalg.matrix_rank(atoms.cell.array, 1e-3) == atoms.cell.rank,
        'The structure has no cell of independent vectors: give one, in an XYZ file as Lattice="…".',
    )
    require(
        all(
            occupancy in (".", "?") or (not isinstance(occupancy, str) and abs(occupancy - 1) < 0.01)
            for site in atoms.info.get("occupancy", {}).values()
            for occupancy in site.values()
        ),
        "Some sites are partly occupied, or their occupancy is no number: give an ordered structure.",
    )
    charge = atoms.info.get("charge", atoms.get_initial_charges().sum())
    require(
        not isinstance(charge, int | float | np.number) or abs(float(charge)) < 0.05,
        f"The structure has a net charge of {charge} e (charge or initial_charges): give a neutral layer.",
    )


def _get_reduced_cell(atoms: Atoms) -> FloatArray:
    """Return the Minkowski-reduced cell, after lengthening a non-periodic vector that leaves no vacuum."""
    from ase.geometry import minkowski_reduce

    cell = atoms.cell.complete().array
    is_non_periodic = ~atoms.cell.mask() | (~atoms.pbc if atoms.pbc.sum() == 2 else False)
    for axis in np.flatnonzero(is_non_periodic).tolist():
        if (
            compute_plane_gaps(cell, atoms.positions, axis)[1].max() < MIN_VACUUM
            or not atoms.cell.mask()[axis]
        ):
            normal = np.cross(cell[axis - 2], cell[axis - 1])
            normal /= np.linalg.norm(normal)
            cell[axis] = normal * (np.ptp(atoms.positions @ normal) + 4 * MIN_VACUUM)
    return np.array(minkowski_reduce(cell)[0])
