import numpy as np
import pytest

from aiida_topoml.numerics.lattices import build_band_path, get_high_symmetry_path, reduce_lattice

HEXAGONAL = np.array([[1, 0], [-0.5, np.sqrt(0.75)]])
LATTICES = {
    "square": np.eye(2),
    "rectangular": np.diag([2.0, 1]),
    "hexagonal": HEXAGONAL,
    "centred": np.array([[1, 0], [0.5, 1.3]]),
    "rhombic": np.array([[1, 0.7], [1, -0.7]]),
    "oblique": np.array([[1, 0], [0.2, 1.3]]),
    "strained hexagonal": HEXAGONAL * [1, 1.03],
}
BASIS_CHANGES = [[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [1, 1]], [[3, -2], [-4, 3]]]
INDICES = np.mgrid[-9:10, -9:10].reshape(2, -1).T


@pytest.mark.parametrize("obtuse", [False, True])
@pytest.mark.parametrize("name", LATTICES)
def test_reduction_finds_the_shortest_basis(name, obtuse):
    shortest = np.sort(np.linalg.norm(INDICES @ LATTICES[name], axis=1))[[1, 3]]
    for change in BASIS_CHANGES:
        cell = change @ LATTICES[name] @ [[0.6, 0, 0.8], [0, 1, 0]]
        reduced, transform = reduce_lattice(cell, obtuse=obtuse)
        np.testing.assert_allclose(np.linalg.norm(reduced, axis=1), shortest)
        np.testing.assert_allclose(transform @ cell, reduced)
        assert abs(np.linalg.det(transform)) == pytest.approx(1)
        assert reduced[0] @ reduced[1] * (-1 if obtuse else 1) > -1e-12


@pytest.mark.parametrize("name", LATTICES)
def test_band_path_lies_in_the_first_zone_and_includes_a_zone_corner(name):
    for change in BASIS_CHANGES:
        cell = 3.2 * (change @ LATTICES[name])
        distances = np.linalg.norm(
            (build_band_path(cell).k[:, None] - INDICES) @ np.linalg.inv(cell).T, axis=-1
        )
        to_origin = distances[:, len(INDICES) // 2]
        np.testing.assert_allclose(distances.min(axis=1), to_origin, atol=1e-9)
        assert (distances < to_origin[:, None] + 1e-9).sum(axis=1).max() >= 3


def test_rounded_hexagonal_cell_has_the_standard_path():
    labels, vertices = get_high_symmetry_path((2.46 * HEXAGONAL).round(2))
    assert labels == tuple("ΓMKΓ")
    np.testing.assert_allclose(vertices, [[0, 0], [1 / 2, 0], [1 / 3, 1 / 3], [0, 0]], atol=1e-10)
