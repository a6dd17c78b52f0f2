"""The 17 plane groups in the settings of International Tables A: operations, Wyckoff positions and k-points.

An operation {W|t} maps columns of fractional coordinates r to W r + t. All arrays refer to a primitive basis:
the conventional one, which has an angle of 120° in hexagonal groups, or (a − b)/2 and (a + b)/2 in the
centred groups cm and c2mm.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.symmetry.operations import ROTATION_ORDER_BY_TRACE

_RECTANGULAR_POINTS = "X=1/2,0 Y=0,1/2 S=1/2,1/2"
_SQUARE_POINTS = "X=1/2,0 M=1/2,1/2"
_HEXAGONAL_POINTS = "M=1/2,0 K=1/3,1/3"
_THREEFOLD_SITES = "0,0 1/3,2/3 2/3,1/3"
_TWOFOLD_SITES = "0,0 0,1/2 1/2,0 1/2,1/2"
# In conventional coordinates: the generators, one site of each special Wyckoff position in alphabetical
# order, and the high-symmetry points other than Γ.
_DEFINITIONS = {
    "p1": ("", "", ""),
    "p2": ("-x,-y", _TWOFOLD_SITES, "B=1/2,0 Y=0,1/2 A=1/2,1/2"),
    "pm": ("-x,y", "0,y 1/2,y", _RECTANGULAR_POINTS),
    "pg": ("-x,y+1/2", "", _RECTANGULAR_POINTS),
    "cm": ("-x,y", "0,y", "Y=1,0"),
    "p2mm": ("-x,-y -x,y", f"{_TWOFOLD_SITES} x,0 x,1/2 0,y 1/2,y", _RECTANGULAR_POINTS),
    "p2mg": ("-x,-y -x+1/2,y", "0,0 0,1/2 1/4,y", _RECTANGULAR_POINTS),
    "p2gg": ("-x,-y -x+1/2,y+1/2", "0,0 1/2,0", _RECTANGULAR_POINTS),
    "c2mm": ("-x,-y -x,y", "0,0 0,1/2 1/4,1/4 x,0 0,y", "Y=1,0 S=1/2,1/2"),
    "p4": ("-y,x", "0,0 1/2,1/2 1/2,0", _SQUARE_POINTS),
    "p4mm": ("-y,x -x,y", "0,0 1/2,1/2 1/2,0 x,0 x,1/2 x,x", _SQUARE_POINTS),
    "p4gm": ("-y,x -x+1/2,y+1/2", "0,0 1/2,0 x,x+1/2", _SQUARE_POINTS),
    "p3": ("-y,x-y", _THREEFOLD_SITES, "K=1/3,1/3 KA=-1/3,-1/3"),
    "p3m1": ("-y,x-y -y,-x", f"{_THREEFOLD_SITES} x,-x", _HEXAGONAL_POINTS),
    "p31m": ("-y,x-y y,x", "0,0 1/3,2/3 x,0", f"{_HEXAGONAL_POINTS} KA=-1/3,-1/3"),
    "p6": ("x-y,x", "0,0 1/3,2/3 1/2,0", _HEXAGONAL_POINTS),
    "p6mm": ("x-y,x -y,-x", "0,0 1/3,2/3 1/2,0 x,0 x,-x", _HEXAGONAL_POINTS),
}
PLANE_GROUP_NAMES = tuple(_DEFINITIONS)

_CENTRED_BASIS = np.array([(0.5, 0.5), (-0.5, 0.5)])  # The columns are the primitive vectors.
# x, y and the homogeneous coordinate of a site that lies on no symmetry element.
_GENERIC_PARAMETERS = (0.1234, 0.3719, 1.0)


def is_integer(values: ArrayLike, tolerance: float = 1e-8) -> BoolArray:
    """Test whether vectors are lattice vectors.

    :param values: Fractional coordinates, shape (..., 2).
    :param tolerance: Largest distance of a coordinate from an integer.
    :return: Shape (...).
    """
    return np.asarray((np.abs(values - np.rint(values)) <= tolerance).all(axis=-1))


@dataclass(frozen=True, eq=False)
class WyckoffPosition:
    """An orbit of sites with conjugate site-symmetry groups.

    :param label: The multiplicity in the conventional cell and the letter, such as 2b.
    :param sites: The orbit in one primitive cell, with generic values of x and y, shape (site_count, 2).
    :param free_parameter_count: 0 for a rotation centre, 1 for a mirror line and 2 for the general position.
    :param is_maximal: Whether no site of higher symmetry is reached by varying the free parameters.
    """

    label: str
    sites: FloatArray
    free_parameter_count: int
    is_maximal: bool


@dataclass(frozen=True, eq=False)
class PlaneGroup:
    """A plane group, with one operation per coset of the lattice translations.

    The operations start with the counterclockwise rotations by increasing angle. The mirrors and glides
    follow, by increasing angle of their line from the conventional vector a.

    :param name: The Hermann-Mauguin symbol.
    :param number: The number in International Tables A.
    :param matrices: W, shape (operation_count, 2, 2).
    :param translations: t, shape (operation_count, 2).
    :param wyckoff_positions: In alphabetical order, so the general position is last.
    :param k_points: The fractional coordinates of one point of each star of high-symmetry points, Γ first.
    """

    name: str
    number: int
    matrices: IntArray
    translations: FloatArray
    wyckoff_positions: tuple[WyckoffPosition, ...]
    k_points: dict[str, FloatArray]

    @property
    def rotation_order(self) -> int:
        """The highest order of a rotation."""
        return int((np.linalg.det(self.matrices) > 0).sum())

    def transform_point(self, point: FloatArray) -> FloatArray:
        """Apply every operation to the fractional `point`; the result has shape (operation_count, 2)."""
        return self.matrices @ point + self.translations

    def find_little_group(self, k: FloatArray) -> IntArray:
        """Return the indices of the operations that leave the fractional `k` invariant, modulo G."""
        return np.flatnonzero(is_integer(k @ self.matrices - k))

    def find_matrix_indices(self, matrices: ArrayLike) -> IntArray:
        """Return the index of the operation with each of `matrices`, which have the shape (..., 2, 2)."""
        return (np.rint(matrices)[..., None, :, :] == self.matrices).all(axis=(-2, -1)).argmax(axis=-1)


def _parse_affine_map(expression: str) -> FloatArray:
    """Convert coordinates such as ``-x+1/2,y`` to a homogeneous matrix, shape (3, 3)."""
    matrix = np.diag([0.0, 0.0, 1.0])
    for row, component in enumerate(expression.split(",")):
        for sign, term in re.findall(r"(-?)([xy]|[\d/]+)", component):
            matrix[row, "xy".find(term)] = Fraction(sign + ("1" if term.isalpha() else term))
    return matrix


def _get_sort_key(operation: FloatArray) -> tuple[bool, float]:
    """Order rotations by angle, and then mirrors by the angle of their line, in conventional coordinates."""
    matrix = operation[:2, :2]
    if np.linalg.det(matrix) > 0:
        angle = 1 / ROTATION_ORDER_BY_TRACE[round(matrix.trace())] % 1
        return False, angle if matrix[1, 0] >= 0 else 1 - angle
    x, y = max((matrix + np.eye(2)).T, key=np.linalg.norm)
    return True, float(np.arctan2(y, x) % np.pi)


def _generate_operations(generators: list[FloatArray]) -> FloatArray:
    """Return the sorted homogeneous matrices of the group that a rotation and a mirror generate."""
    operations = [np.eye(3)]
    for operation in operations:  # The list grows until it is closed under multiplication.
        for product in (generator @ operation for generator in generators):
            product[:2, 2] %= 1
            if not any(np.array_equal(product, known) for known in operations):
                operations.append(product)
    return np.array(sorted(operations, key=_get_sort_key))


@cache
def get_plane_group(name: str) -> PlaneGroup:
    """Return a plane group.

    :param name: One of `PLANE_GROUP_NAMES`.
    """
    require(name in _DEFINITIONS, f"Unknown plane group {name!r}: use one of {', '.join(_DEFINITIONS)}.")
    generators, special_sites, points = (text.split() for text in _DEFINITIONS[name])
    is_centred, basis = name.startswith("c"), np.eye(3)
    if is_centred:
        basis[:2, :2] = _CENTRED_BASIS
    operations = np.linalg.solve(
        basis, _generate_operations(list(map(_parse_affine_map, generators))) @ basis
    )
    matrices, translations = np.rint(operations[:, :2, :2]).astype(np.int64), operations[:, :2, 2]

    positions, has_dihedral_site = [], False
    for letter, expression in zip("abcdefghi", [*special_sites, "x,y"], strict=False):
        site_map = np.linalg.solve(basis, _parse_affine_map(expression))
        images = (operations @ site_map @ _GENERIC_PARAMETERS)[:, :2]
        sites = images[np.unique(is_integer(images[:, None] - images).argmax(axis=0))].round(14) % 1
        free_count = int(np.linalg.matrix_rank(site_map[:2, :2]))
        is_on_mirror = (np.linalg.det(matrices[is_integer(images - images[0])]) < 0).any()
        # In every plane group, either all mirror lines pass through rotation centres or none does.
        has_dihedral_site |= bool(is_on_mirror and free_count == 0)
        is_maximal = (True, not has_dihedral_site, not special_sites)[free_count]
        label = f"{len(sites) * (1 + is_centred)}{letter}"
        positions.append(WyckoffPosition(label, sites, free_count, is_maximal))

    k_points = {
        label: _parse_affine_map(coordinates)[:2, 2] @ basis[:2, :2]
        for label, coordinates in (point.split("=") for point in ["Γ=0,0", *points])
    }
    number = PLANE_GROUP_NAMES.index(name) + 1
    return PlaneGroup(name, number, matrices, translations, tuple(positions), k_points)
