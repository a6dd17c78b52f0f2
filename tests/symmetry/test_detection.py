"""Detection of the plane group, the primitive cell and the origin of a periodic function."""

import numpy as np
import pytest

from aiida_topoml.errors import InputError
from aiida_topoml.symmetry import PLANE_GROUP_NAMES, get_plane_group
from aiida_topoml.symmetry.detection import PeriodicFunction, find_settings

INDICES = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (3, 1)])


def build_function(name, rng, basis_change, shift=(0.0, 0.0), perturbation=0.0):
    """Average a random Fourier series over a group, on a randomly rotated lattice."""
    group, vectors = get_plane_group(name), np.array([(1, 0), (-0.3, 1.2)])
    rotation = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    lattice = (
        np.linalg.cholesky((group.matrices.mT @ vectors @ vectors.T @ group.matrices).mean(axis=0)) @ rotation
    )
    phases = rng.uniform(0, 2 * np.pi, len(INDICES))

    def evaluate_series(points):
        fractional = points @ np.linalg.inv(lattice) - shift
        images = np.matvec(group.matrices, fractional[..., None, :]) + group.translations
        terms = np.cos(2 * np.pi * images @ INDICES.T + phases).sum(axis=-1)
        return terms.mean(axis=-1) + perturbation * terms[..., 0]

    cell = np.array(basis_change) @ lattice
    return PeriodicFunction(cell, evaluate_series, rng.random((40, 2)) @ cell, 1e-3, 1e-3), lattice


@pytest.mark.parametrize("basis_change", [[(2, 1), (1, 1)], [(0, 2), (3, 1)]], ids=["skewed", "supercell"])
@pytest.mark.parametrize("name", PLANE_GROUP_NAMES)
def test_group_is_found_after_rotation_shift_and_change_of_cell(name, basis_change):
    rng = np.random.default_rng(PLANE_GROUP_NAMES.index(name))
    function, lattice = build_function(name, rng, basis_change, shift=rng.random(2))
    setting, rotations = find_settings(function)
    assert (setting.group.name, rotations.group.name) == (name, f"p{setting.group.rotation_order}")
    assert abs(np.linalg.det(setting.lattice)) == pytest.approx(abs(np.linalg.det(lattice)))
    points = rng.random((10, 1, 2))
    images = np.matvec(setting.group.matrices, points) + setting.group.translations
    assert np.ptp(function.evaluate(images @ setting.lattice + setting.origin), axis=1).max() < 1e-5


@pytest.mark.parametrize(
    ("name", "shift"),
    [("p2", (0.5, 0)), ("pm", (0.5, 0.3)), ("p2mg", (0, 0.5)), ("c2mm", (0.5, 0.5)), ("p4", (0.5, 0.5))],
)
def test_standard_origin_and_basis_are_kept(name, shift):
    function, lattice = build_function(name, np.random.default_rng(1), np.eye(2), shift)
    setting = find_settings(function)[0]
    assert setting.origin == pytest.approx((0, 0), abs=1e-6)
    is_reversed = setting.group.rotation_order > 2 and np.linalg.det(lattice) < 0
    assert setting.lattice == pytest.approx(lattice * [[1], [-1 if is_reversed else 1]])


@pytest.mark.parametrize(("perturbation", "expected"), [(2e-5, "p6mm"), (1e-2, "p1")])
def test_tolerance_separates_noise_from_broken_symmetry(perturbation, expected):
    function, _ = build_function("p6mm", np.random.default_rng(2), np.eye(2), perturbation=perturbation)
    assert find_settings(function)[0].group.name == expected


def test_stripes_are_refused():
    points = np.random.default_rng(0).random((50, 2))
    function = PeriodicFunction(np.eye(2), lambda r: np.cos(2 * np.pi * r @ (1, 2)), points, 1e-3, 1e-3)
    with pytest.raises(InputError, match="uniform along one direction"):
        find_settings(function)
