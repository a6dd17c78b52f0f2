"""Preparation of the bulk model: time-reversal symmetrisation, band edges and the choice of unit cell."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.electronic import LabelSettings, TightBinding
from aiida_topoml.electronic.spin_frame import MAX_SPIN_FLIP_FRACTION, find_spin_domains, recover_spin_frame
from aiida_topoml.electronic.time_reversal import ROUNDING_RESIDUAL, Insulator, prepare_insulator
from aiida_topoml.numerics.arrays import FloatArray

_COARSE_K_POINT_LIMIT = 4000  # limits the adaptive k-point sampling of a metal
_BOUNDARY_TOLERANCE = 1e-6  # cells


@dataclass(frozen=True, eq=False)
class Bulk:
    """The periodic model from which ribbons and flakes are cut."""

    model: TightBinding  # its `time_reversal` is an exact symmetry, or None
    insulator: Insulator  # the Brillouin zone sampling from which the invariants are computed
    notes: tuple[str, ...]

    @property
    def band_edges(self) -> tuple[float, float]:
        """Valence band maximum and conduction band minimum, in eV."""
        return self.insulator.gaps.valence_maximum, self.insulator.gaps.conduction_minimum


def prepare_bulk(model: TightBinding, magnetic: bool) -> Bulk:
    """Find the band edges, and remove time-reversal noise, which would open a gap in a helical edge.

    The criterion that distinguishes noise from exchange splitting is that of `electronic.label`.

    :param model: The bulk model before symmetrisation.
    :param magnetic: Skip the symmetrisation.
    """
    model = recover_spin_frame(model.fold_centres())
    insulator = prepare_insulator(model, LabelSettings(magnetic=magnetic, max_k_points=_COARSE_K_POINT_LIMIT))
    if insulator.failure and not magnetic and insulator.gaps.indirect > ROUNDING_RESIDUAL:
        insulator = prepare_insulator(model, LabelSettings())  # a narrow gap needs the default max_k_points
    gaps, symmetry, notes = insulator.gaps, insulator.time_reversal, model.notes
    if symmetry.symmetrised and (symmetry.residual or 0) > ROUNDING_RESIDUAL:
        notes += (
            f"Time reversal was restored "
            f"by removing noise of {symmetry.residual:.2g} eV, which --magnetic keeps.",
        )
    if symmetry.square is None and not magnetic:
        notes += (f"The Hamiltonian is used as given, without time reversal: {insulator.failure}.",)
    if gaps.indirect <= 0:
        notes += ("The bands overlap in energy, so the boundary spectrum includes bulk states.",)
    return Bulk(insulator.model, insulator, notes)


def is_spin_determined(model: TightBinding, axis: tuple[float, float, float]) -> bool:
    """Return whether the spin along `axis` is explicit, or uniquely determined by the hoppings.

    :param model: The model of a `Bulk`.
    :param axis: A non-zero Cartesian vector.
    """
    domains = find_spin_domains(model, np.divide(axis, np.linalg.norm(axis)))
    return domains is None or (
        len(domains.masks) == 1 and domains.spin_flip_fraction <= MAX_SPIN_FLIP_FRACTION
    )


def shift_cell_origin(model: TightBinding, origin: ArrayLike) -> TightBinding:
    """Return an equivalent model whose orbital centres lie in the unit cell at `origin`.

    :param model: The model. Orbitals that its time-reversal operator connects stay in one cell.
    :param origin: Fractional coordinates of the new origin, shape (2,).
    """
    centres = model.centres if model.time_reversal is None else model.get_site_centres(model.time_reversal)
    shifts = np.floor(centres - np.asarray(origin) + _BOUNDARY_TOLERANCE).astype(np.int64)
    return replace(model, centres=model.centres - np.asarray(origin)).shift_orbitals(shifts)


def align_cell(model: TightBinding, direction: tuple[int, int]) -> TightBinding:
    """Return an equivalent model in a primitive cell with a1 = `direction` and equal handedness.

    :param model: The model.
    :param direction: Coprime lattice coordinates of the new a1.
    """
    m, n = direction
    if n == 0:
        second = np.array([0, m])
    else:
        modular_inverse = pow(m, -1, abs(n))
        second = np.array([(m * modular_inverse - 1) // n, modular_inverse])
    first = np.array(direction) @ model.cell
    second -= math.floor(second @ model.cell @ first / (first @ first) + 0.5) * np.array(direction)
    return model.change_cell(np.array([direction, second]))


def get_planar_cell(model: TightBinding) -> FloatArray:
    """Return the lattice vectors in the plane of the layer, with a1 along x.

    :param model: The model.
    :return: Rows a1 and a2 in Å, shape (2, 2).
    """
    return np.linalg.cholesky(model.cell @ model.cell.T) * [1, model.handedness]
