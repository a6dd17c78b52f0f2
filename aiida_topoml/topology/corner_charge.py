"""Polarisation and corner charge of spinless bands with Chern number 0, from their rotation eigenvalues.

The indices are those of Benalcazar, Li and Hughes, Phys. Rev. B 99, 245151 (2019). They are written in a
form that does not need time-reversal symmetry, and that equals the published form where it holds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray
from aiida_topoml.symmetry import find_rotations

_POLARIZATION_TOLERANCE = 0.05  # in lattice vectors
_EIGENVALUE_TOLERANCE = 0.25  # distance to the nearest root of unity
_SIXTHS = np.mgrid[:6, :6].reshape(2, -1).T  # every rotation-invariant point is a multiple of 1/6


@dataclass(frozen=True)
class RotationInvariants:
    """Polarisation and corner charge of a group of bands. An undefined value is None; see `reason`."""

    polarization: tuple[float, float] | None = None  # sum of the Wannier centres, fractional, modulo 1
    corner_charge: float | None = None  # per 1/n sector of a Cn-symmetric flake of whole cells, modulo 1
    reason: str | None = None


def _find_fixed_points(matrix: IntArray) -> FloatArray:
    """Return the fixed points of `matrix` modulo 1, origin first, as fractional rows (point_count, 2)."""
    return _SIXTHS[((_SIXTHS @ matrix - _SIXTHS) % 6 == 0).all(axis=1)] / 6


def compute_rotation_invariants(
    lattice: ArrayLike,
    order: int,
    wilson_polarization: FloatArray,
    compute_eigenvalues: Callable[[IntArray, FloatArray], ComplexArray],
) -> RotationInvariants:
    """Compute the polarisation and the corner charge that a rotation about the origin quantises.

    With a non-zero polarisation the edges are charged too, and the corner charge is the nominal one: that of
    a flake of squares (C4) or of parallelograms spanned by the rows of `lattice` (C2). For C3 it is then
    undefined.

    :param lattice: Cartesian lattice vectors as rows, shape (2, 2).
    :param order: The order n of the rotation: 1, 2, 3, 4 or 6.
    :param wilson_polarization: The sum of the Wannier centres from Wilson loops, fractional, shape (2,).
    :param compute_eigenvalues: Takes a rotation matrix W and a fractional k-point that W leaves invariant,
        and returns the eigenvalues of ψ(r) → ψ(W⁻¹ r) in the group of bands, for fractional r.
    """
    if order == 1:
        first, second = (wilson_polarization % 1).tolist()
        reason = "the crystal has no rotation symmetry about the origin, so no corner charge is quantised"
        return RotationInvariants((first, second), reason=reason)
    rotations = find_rotations(lattice)
    centres = _find_fixed_points(rotations[order].T)
    distances = np.abs((centres - wilson_polarization + 0.5) % 1 - 0.5).max(axis=1)
    polarization, is_consistent = centres[distances.argmin()], distances.min() < _POLARIZATION_TOLERANCE

    # indices[m][i, p] is the count of exp(2πi p/m) at the i-th invariant k-point of Cm, relative to Γ.
    indices = {}
    for subgroup_order in (divisor for divisor in (2, 3, 4) if order % divisor == 0):
        rotation = rotations[subgroup_order]
        k_points = _find_fixed_points(rotation)
        eigenvalues = np.array([compute_eigenvalues(rotation, k_point) for k_point in k_points])
        roots = np.exp(2j * np.pi * np.arange(subgroup_order) / subgroup_order)
        matches = np.abs(eigenvalues[..., None] - roots) < _EIGENVALUE_TOLERANCE
        indices[subgroup_order] = matches.sum(axis=1) - matches[0].sum(axis=0)
        # The product of the eigenvalues, relative to Γ, determines the polarisation independently.
        expected_products = np.exp(-2j * np.pi * k_points @ (rotation @ polarization - polarization))
        products = (roots ** indices[subgroup_order]).prod(axis=1)
        is_consistent &= matches.any(axis=2).all() and np.allclose(products, expected_products)
    if not is_consistent:
        return RotationInvariants(
            reason=f"the Wilson loops and the C{order} eigenvalues disagree: increase steps"
        )

    first, second = polarization.tolist()
    match order:
        case 2:
            charge = indices[2][:, 0] @ (0, -1, -1, 1) / 4
        case 3 if polarization.any():
            reason = (
                "with C3 symmetry and a non-zero polarisation, the corner charge depends on the termination"
            )
            return RotationInvariants((first, second), reason=reason)
        case 3:
            charge = -indices[3][:, 0].sum() / 3
        case 4:
            even_at_m = indices[4][1, 0] + indices[4][1, 2]
            even_at_x = (indices[2][:, 0].sum() - even_at_m) / 2  # X and Y are equivalent
            charge = (even_at_x + indices[4][1] @ (2, 1.5, 0, 1.5)) / 4
        case _:
            charge = indices[2][1, 0] / 4 + 2 * indices[3][1, 0] / 3
    return RotationInvariants((first, second), round(order * charge) % order / order)
