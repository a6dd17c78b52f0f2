from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.io import records
from aiida_topoml.photonics import Circle, Crystals, Shapes

SQUARE = np.eye(2)
HEXAGONAL = np.array([(1, 0), (0.5, 0.866)])
HONEYCOMB_SITE = HEXAGONAL.sum(axis=0) / 3


@pytest.mark.parametrize(
    ("lattice", "coefficients", "expected_order"),
    [
        (SQUARE, {(1, 0): 1, (0, 1): 1, (1, 2): 0.3, (-2, 1): 0.3}, 4),
        (SQUARE, {(1, 0): 1, (0, 1): 1, (1, 2): 0.3, (2, 1): 0.3}, 2),
        (SQUARE, {(1, 0): 1}, 2),
        (HEXAGONAL, {(1, 0): 1, (0, 1): 1, (1, 1): 1}, 6),
        (HEXAGONAL, {(1, 0): 1, (0, 1): 1, (1, -1): 1}, 2),
        (((1, 0), (0.5, 0.8)), {(1, 0): 1, (0, 1): 1, (1, 1): 1}, 2),
    ],
)
def test_rotation_order_of_fourier_crystals(lattice, coefficients, expected_order):
    crystal = Crystals.from_coefficients(
        [*coefficients.values()], components=[*coefficients], lattice=lattice
    )
    assert crystal.geometry.find_rotation_order() == expected_order
    assert photonics.make_two_tone(crystal, 1, 12).geometry.find_rotation_order() == expected_order


@pytest.mark.parametrize(
    ("lattice", "circles", "expected_order"),
    [
        (SQUARE, [(0.2, (0.5, 0.5))], 4),
        (SQUARE, [(0.2, (0.5, 0))], 2),
        (SQUARE, [(0.2, (0.1, 0))], 1),
        (HEXAGONAL, [(0.15, HONEYCOMB_SITE), (0.15, -HONEYCOMB_SITE)], 6),
        (HEXAGONAL, [(0.15, HONEYCOMB_SITE), (0.153, -HONEYCOMB_SITE)], 3),
        (HEXAGONAL, [(0.15, 0.98 * HONEYCOMB_SITE), (0.15, -0.98 * HONEYCOMB_SITE)], 2),
    ],
)
def test_rotation_order_of_shapes(lattice, circles, expected_order):
    crystal = photonics.from_shapes(Shapes(lattice, 12, circles=tuple(Circle(*circle) for circle in circles)))
    assert crystal.geometry.find_rotation_order() == expected_order


@pytest.mark.parametrize(
    ("lattice", "size", "aspect_ratio", "expected_order"),
    [
        (SQUARE, 64, 1, 4),
        (SQUARE, 64, 1.1, 2),
        (HEXAGONAL, 150, 1, 6),
        (HEXAGONAL, 400, 1, 6),
        (HEXAGONAL, 400, 1.05, 2),
    ],
)
def test_rotation_order_of_images(lattice, size, aspect_ratio, expected_order):
    v, u = (np.mgrid[:size, :size] + 0.5) / size - 0.5
    x, y = np.moveaxis(np.stack([u, -v], axis=-1) @ lattice, -1, 0)
    crystal = photonics.from_image(np.hypot(x, y * aspect_ratio) < 0.3, 1, 12, lattice)
    assert crystal.geometry.find_rotation_order() == expected_order


def test_geometry_round_trips_through_stored_fields():
    smooth = replace(photonics.sample(2, seed=0), parents=None, amplitudes=None)
    drawn = photonics.from_image(np.eye(4), 1, 12, SQUARE)
    for crystals in (smooth, photonics.make_two_tone(smooth, 1, 12), drawn):
        assert records.dump(Crystals.from_geometry(crystals.geometry)) == records.dump(crystals)
