"""Corner charges of atomic limits, whose Wannier centres are known exactly."""

import numpy as np
import pytest

from aiida_topoml.topology.corner_charge import compute_rotation_invariants

SQUARE, SKEWED_SQUARE = np.eye(2), np.array([(1.0, 0), (1, 1)])
HEXAGONAL = np.array([(1, 0), (0.5, np.sqrt(0.75))])
OBLIQUE = np.array([(1, 0), (0.3, 0.8)])
EDGE_CENTRES = [(1 / 2, 0), (0, 1 / 2)]
HONEYCOMB, KAGOME = [(1 / 3, 1 / 3), (2 / 3, 2 / 3)], [*EDGE_CENTRES, (1 / 2, 1 / 2)]


def compute_atomic_invariants(lattice, order, sites, angular_momentum=0, polarization_error=0.0):
    sites = np.array(sites)

    def compute_eigenvalues(rotation, k_point):
        translations = (sites @ rotation.T)[None] - sites[:, None]
        is_image = np.abs(translations - np.rint(translations)).max(axis=-1) < 1e-9
        cartesian = np.linalg.inv(lattice) @ rotation.T @ lattice
        orbital_phase = (cartesian[0, 0] - 1j * cartesian[0, 1]) ** angular_momentum
        return np.linalg.eigvals(orbital_phase * is_image * np.exp(-2j * np.pi * translations @ k_point))

    polarization = sites.sum(axis=0) + polarization_error
    return compute_rotation_invariants(lattice, order, polarization, compute_eigenvalues)


@pytest.mark.parametrize("angular_momentum", [0, 1, 2, -1])  # A single l = ±1 orbital breaks time reversal.
@pytest.mark.parametrize(
    ("lattice", "order", "sites", "expected_charge"),
    [
        (OBLIQUE, 2, [(1 / 2, 1 / 2)], 1 / 2),
        (OBLIQUE, 2, [(1 / 2, 0)], 0),
        (SQUARE, 4, [(0, 0)], 0),
        (SQUARE, 4, [(1 / 2, 1 / 2)], 1 / 4),
        (SKEWED_SQUARE, 4, [(0, 1 / 2)], 1 / 4),
        (SQUARE, 4, EDGE_CENTRES, 0),
        (SQUARE, 4, KAGOME, 1 / 4),
        (HEXAGONAL, 6, HONEYCOMB, 2 / 3),
        (HEXAGONAL, 6, KAGOME, 1 / 2),
        (HEXAGONAL, 6, HONEYCOMB + KAGOME, 1 / 6),
        (HEXAGONAL, 3, HONEYCOMB, 1 / 3),
        (HEXAGONAL[::-1], 3, HONEYCOMB, 1 / 3),
        (HEXAGONAL, 3, KAGOME, 0),
    ],
)
def test_corner_charge_of_an_atomic_limit(lattice, order, sites, expected_charge, angular_momentum):
    invariants = compute_atomic_invariants(lattice, order, sites, angular_momentum)
    assert invariants.corner_charge == pytest.approx(expected_charge)
    assert invariants.polarization == pytest.approx(np.sum(sites, axis=0) % 1)


@pytest.mark.parametrize("site", HONEYCOMB)
def test_c3_corner_charge_is_undefined_with_non_zero_polarization(site):
    invariants = compute_atomic_invariants(HEXAGONAL, 3, [site])
    assert (invariants.polarization, invariants.corner_charge) == (site, None)
    assert "termination" in invariants.reason


@pytest.mark.parametrize(
    ("lattice", "order", "error"), [(SQUARE, 4, 0.5), (SQUARE, 2, 0.2), (HEXAGONAL, 3, 1 / 3)]
)
def test_inconsistent_wilson_loops_give_no_invariants(lattice, order, error):
    invariants = compute_atomic_invariants(lattice, order, [(0, 0)], polarization_error=error)
    assert invariants.polarization is invariants.corner_charge is None
    assert "disagree" in invariants.reason
