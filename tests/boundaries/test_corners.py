import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml.boundaries import CornerSettings, corner_states
from aiida_topoml.boundaries.corners import plan_corners
from aiida_topoml.boundaries.memory import estimate_memory
from aiida_topoml.electronic import Operator, TightBinding, builtin_model
from aiida_topoml.errors import InputError


def compute_states(model, **settings):
    return corner_states(model, CornerSettings(**settings)).states


@pytest.mark.parametrize(("size", "count"), [((50, 50), 16), ((21, 14), 4), ((30, 30), 1)])
def test_bbh_flake_has_one_zero_mode_at_each_corner(size, count):
    states = compute_states(builtin_model("bbh"), size=size, states=count)
    zero = abs(states.energies) < 0.3
    assert abs(states.energies[zero]).max() < 1e-3
    assert sorted(states.corner[zero]) == [0, 1, 2, 3]
    assert (states.corner[~zero] == -1).all()
    np.testing.assert_allclose(states.density.sum(axis=1), 1)
    peaks = states.positions[states.density[zero].argmax(axis=1)]
    assert np.linalg.norm(peaks - states.vertices[states.corner[zero]], axis=1).max() < 2


def test_trivial_and_helical_flakes_have_no_corner_modes():
    assert abs(compute_states(builtin_model("bbh", delta=-3), size=(14, 14)).energies).min() > 1
    assert (compute_states(builtin_model("bhz"), size=(20, 20)).corner == -1).all()


@pytest.mark.parametrize("energy", [0, 2.3], ids=["in the gap", "in a band"])
@pytest.mark.parametrize(
    ("outline", "inside"),
    [
        ({"size": (15, 11)}, lambda u, v: 0 < u < 15 and 0 < v < 11),
        ({"size": (2, 1)}, lambda u, v: 0 < u < 2 and 0 < v < 1),
        ({"polygon": [(-3, 0), (15, 0), (-3, 18)]}, lambda u, v: u > -3 and v > 0 and u + v < 15),
        (
            {"polygon": [(0, 0), (0, 15), (7, 15), (7, 7), (15, 7), (15, 0), (0, 0)]},
            lambda u, v: 0 < u < 15 and 0 < v < 15 and min(u, v) < 7,
        ),
        (
            {"size": (14, 12), "termination": (0.4, -0.4)},
            lambda u, v: 0.4 < u < 14.4 and -0.4 < v < 11.6,
        ),
    ],
    ids=["parallelogram", "two cells", "triangle", "L", "terminated"],
)
def test_flake_states_match_dense_diagonalisation(
    asymmetric_model, build_dense_hamiltonian, outline, inside, energy
):
    settings = {"termination": (0, 0)} | outline
    states = compute_states(asymmetric_model, energy=energy, states=6, band_error=0, **settings)
    all_sites = [(u - 4, v - 4, orbital) for u, v, orbital in np.ndindex(24, 24, 3)]
    sites = [site for site in all_sites if inside(*(asymmetric_model.centres[site[2]] + site[:2]))]
    energies, vectors = np.linalg.eigh(build_dense_hamiltonian(asymmetric_model.hoppings, sites))
    nearest = np.sort(np.argsort(abs(energies - energy))[:6])
    assert states.orbitals == len(sites)
    np.testing.assert_allclose(states.energies, energies[nearest], atol=1e-9)
    positions = (
        np.array([asymmetric_model.centres[site[2]] + site[:2] for site in sites]) - settings["termination"]
    )
    centre = (abs(vectors[:, nearest]) ** 2).sum(axis=1) @ np.floor(positions)
    np.testing.assert_allclose(states.density.sum(axis=0) @ states.cells, centre, atol=1e-5)


def test_twelvefold_degenerate_level_is_complete():
    single = builtin_model("bbh")
    tripled = TightBinding(
        Operator(single.hoppings.translations, np.kron(np.eye(3), single.hoppings.matrices)),
        6,
        np.zeros((12, 2)),
    )
    states = compute_states(tripled, size=(24, 24), states=3, energy=0)
    assert np.bincount(states.corner).tolist() == [3, 3, 3, 3]


def test_lanczos_terminates_on_a_flat_band():
    atoms = TightBinding(Operator.from_on_site(np.diag([-1.0, 2])), 1, np.zeros((2, 2)))
    np.testing.assert_allclose(
        compute_states(atoms, size=(20, 20), states=4, energy=-0.9).energies, [-1] * 20
    )


def test_spectrum_is_invariant_under_lattice_shifts_of_orbitals(asymmetric_model):
    shifts = np.array([[0, 0], [2, -1], [-1, 0]])
    moved = replace(
        asymmetric_model,
        hoppings=asymmetric_model.hoppings.shift_orbitals(shifts),
        centres=asymmetric_model.centres - shifts,
    )
    np.testing.assert_allclose(
        *(compute_states(variant, size=(9, 8)).energies for variant in (asymmetric_model, moved)), atol=1e-9
    )


def test_truncation_reports_band_error_and_preserves_kramers_pairs(bismuth):
    assert plan_corners(bismuth, CornerSettings(band_error=0)).truncation.cutoff is None
    settings = CornerSettings(size=(9, 8), band_error=0.05, states=8)
    plan = plan_corners(bismuth, settings)
    k = np.random.default_rng(0).random((200, 2))
    error = abs(plan.model.hoppings.compute_eigenvalues(k) - bismuth.hoppings.compute_eigenvalues(k))[
        :, 8:12
    ].max()
    assert abs(plan.model.hoppings.translations).max() < 4
    assert error / 1.5 < plan.truncation.band_error < 0.05
    energies = corner_states(bismuth, settings).states.energies
    np.testing.assert_allclose(energies[::2], energies[1::2], atol=1e-9)


@pytest.mark.parametrize("outline", [{"size": (10, 8)}, {"polygon": [(0, 0), (9, 0), (9, 9)]}])
def test_memory_estimate_bounds_peak_allocation(bismuth, outline):
    settings = CornerSettings(**outline)
    plan = plan_corners(bismuth, settings)
    tracemalloc.start()
    corner_states(bismuth, settings)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    assert peak < estimate_memory(plan.model.hoppings, plan.outline, 16) - 0.3 < 2.5 * peak


def test_memory_error_names_the_largest_feasible_size(bismuth):
    with pytest.raises(InputError, match="would fit") as error:
        corner_states(bismuth, CornerSettings(size=(900_000, 600_000), memory=4))
    first, second = map(int, re.search(r"(\d+)×(\d+) cells would fit", str(error.value)).groups())
    plan_corners(bismuth, CornerSettings(size=(first, second), memory=4))
    with pytest.raises(InputError, match="would fit"):
        plan_corners(bismuth, CornerSettings(size=(first + 2, second + 2), memory=4))
    with pytest.raises(InputError, match=r"are free: the polygon 0,0 (\d+),0 0,\1 would fit"):
        corner_states(bismuth, CornerSettings(polygon=[(0, 0), (90_000, 0), (0, 90_000)]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": (0, 5)}, "size.*greater than or equal to 1"),
        ({"size": 5}, "size.*valid tuple"),
        ({"polygon": [(0, 0), (1, 1)]}, "polygon.*at least 3 items"),
        ({"polygon": [(0, 0), (1,), (1, 1)]}, "polygon"),
        ({"polygon": [(0, 0), (9, 9), (9, 0), (0, 9)]}, "intersects itself"),
        ({"polygon": [(0, 0), (4, 4), (9, 9)]}, "no area"),
        ({"polygon": [(1, 1), (1, 1), (1, 1)]}, "no area"),
        ({"polygon": [(0, 0), (0.1, 0), (0, 0.1)]}, "no orbital"),
        ({"states": 0}, "0 of states"),
        ({"memory": 0.1}, "no flake would fit"),
    ],
)
def test_invalid_settings_raise_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        compute_states(builtin_model("bbh"), **settings)
