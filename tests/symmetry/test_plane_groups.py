import numpy as np
import pytest

from aiida_topoml.errors import InputError
from aiida_topoml.symmetry import P2, UNDETERMINED, find_point_operations, find_rotations

LATTICES = {
    "oblique": ([(1, 0), (0.3, 1.2)], 2, {1, 2}),
    "rectangular": ([(1, 0), (0, 1.2)], 4, {1, 2}),
    "centred": ([(1, 0), (0.5, 0.8)], 4, {1, 2}),
    "square": ([(1, 0), (0, 1)], 8, {1, 2, 4}),
    "hexagonal": ([(1, 0), (0.5, 0.866)], 12, {1, 2, 3, 6}),
}


@pytest.mark.parametrize("transform", [[(1, 0), (0, 1)], [(0, 1), (1, 0)], [(1, 1), (-2, -1)]])
@pytest.mark.parametrize("name", LATTICES)
def test_point_group_is_independent_of_basis(name, transform):
    vectors, operation_count, orders = LATTICES[name]
    lattice = np.array(transform) @ vectors
    assert len(find_point_operations(lattice)) == operation_count
    rotations = find_rotations(lattice)
    assert set(rotations) == orders
    for order, rotation in rotations.items():
        cos, sin = np.cos(2 * np.pi / order), np.sin(2 * np.pi / order)
        cartesian = lattice.T @ rotation @ np.linalg.inv(lattice.T)
        np.testing.assert_allclose(cartesian, [(cos, -sin), (sin, cos)], atol=1e-3)


def test_p2_classes_follow_documented_numbering():
    eigenvalues = [[1, -1, -1, -1], [1, 1, -1, -1], [1, -1, 1, -1], [-1, 1, 1, 1], [1, 0, 1, 1]]
    assert P2.get_classes(eigenvalues).tolist() == [1, 2, 5, 16, UNDETERMINED]
    classes = np.arange(1, 17)
    assert (P2.get_classes(P2.get_eigenvalues(classes)) == classes).all()
    assert classes[:8][P2.is_atomic_limit(classes[:8])].tolist() == [2, 3, 5, 8]


def test_origin_shifts_of_class_8_generate_all_atomic_limits():
    assert [P2.get_classes(P2.get_shift_phases(shift)) for shift in P2.origin_shifts] == [8, 5, 2, 3]


def test_band_1_has_half_the_classes():
    assert (P2.get_class_count(1), P2.get_class_count(2)) == (8, 16)
    with pytest.raises(InputError, match="classes 1 to 8"):
        P2.check_class(9, band=1)
