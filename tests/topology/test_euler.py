"""The Euler number of the two bands that are orthogonal to a skyrmion texture."""

import numpy as np
import pytest

from aiida_topoml.topology.euler import compute_euler_number
from aiida_topoml.topology.system import Eigenstates


class SkyrmionSystem:
    """The tangent planes of a unit vector n(k), in a random complex gauge."""

    def __init__(self, mass):
        self.mass, self.rng = mass, np.random.default_rng(0)

    def compute_eigenstates(self, k_points):
        angles, count = 2 * np.pi * k_points, len(k_points)
        normals = np.column_stack([np.sin(angles), self.mass - np.cos(angles).sum(axis=1)])
        tangents = np.linalg.svd(normals[:, None])[2][:, 1:].mT
        gauges = np.linalg.qr(self.rng.normal(size=(count, 2, 2, 2)) @ (1, 1j))[0]
        return Eigenstates(k_points, tangents @ gauges, *np.empty((2, count, 0)), np.zeros(count))

    def compute_overlaps(self, left, right, steps):
        return left.vectors.conj().mT @ right.vectors


@pytest.mark.parametrize(("mass", "expected"), [(1, 2), (-1.5, 2), (2.5, 0)])
def test_euler_number_is_twice_the_skyrmion_number(mass, expected):
    loop_k, transverse_k = np.arange(12) / 12, np.linspace(-0.5, 0.5, 41)
    assert compute_euler_number(SkyrmionSystem(mass), slice(2), loop_k, transverse_k) == expected
