from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import electronic
from aiida_topoml.boundaries import EdgeSettings, edge_states, surface
from aiida_topoml.boundaries.bulk import align_cell
from aiida_topoml.boundaries.ribbon import build_ribbon_matrix
from aiida_topoml.electronic import Operator, TightBinding, builtin_model
from aiida_topoml.errors import InputError


def compute_ribbon(model, **settings):
    return edge_states(model, EdgeSettings(**{"energy_points": 0, "k_points": 41} | settings))


@pytest.mark.parametrize("direction", [(1, 0), (0, 1)])
def test_bbh_ribbon_is_gapped(direction):
    edges = compute_ribbon(builtin_model("bbh"), direction=direction)
    assert edges.gap_edges == pytest.approx((-(8**-0.5), 8**-0.5), abs=1e-6)
    assert edges.gap_converged
    assert not edges.channels
    assert not edges.helical


@pytest.mark.parametrize(("direction", "width"), [((1, 0), 12), ((2, 1), 18)], ids=["zigzag", "armchair"])
def test_bismuth_has_helical_edges(bismuth, direction, width):
    edges = compute_ribbon(bismuth, direction=direction, width=width, k_points=21)
    assert edges.helical
    for edge in (0, 1):
        backward, forward = sorted((c for c in edges.channels if c.edge == edge), key=lambda c: c.velocity)
        assert (backward.velocity, forward.velocity) == (-1, 1)
        assert forward.k == pytest.approx(-backward.k)
        assert np.linalg.norm(forward.spin) > 0.3
        np.testing.assert_allclose(forward.spin, -np.array(backward.spin), atol=1e-3)


def test_only_an_odd_number_of_pairs_is_helical():
    results = {name: compute_ribbon(builtin_model(name)) for name in ("bhz", "double-bhz")}
    assert [len(edges.channels) for edges in results.values()] == [4, 8]
    assert [edges.helical for edges in results.values()] == [True, False]
    assert results["double-bhz"].gap < 1e-4
    assert {c.velocity * round(c.spin[2]) * (1 - 2 * c.edge) for c in results["bhz"].channels} in ({1}, {-1})
    assert not compute_ribbon(builtin_model("bhz", mass=-3)).channels


def test_channels_are_independent_of_the_k_point_count():
    """The two edges are inequivalent, so their bands cross at a generic k."""
    for energy in np.linspace(-0.1, 0.05, 7):
        coarse, fine = (
            compute_ribbon(builtin_model("kane-mele"), energy=energy, k_points=n) for n in (21, 101)
        )
        assert sorted(c.k for c in coarse.channels) == pytest.approx(
            sorted(c.k for c in fine.channels), abs=1e-5
        )
        assert sorted((c.edge, c.velocity) for c in coarse.channels) == [(0, -1), (0, 1), (1, -1), (1, 1)]


def test_hybridisation_gap_is_flagged_as_unconverged():
    edges = compute_ribbon(builtin_model("bhz", mass=-1.7), width=6)
    assert edges.gap > 0.01
    assert not edges.gap_converged


def test_a_ribbon_without_edge_states_has_the_gap_of_the_bulk():
    edges = compute_ribbon(builtin_model("bhz", mass=-2.2), width=6)
    assert edges.gap_edges == pytest.approx(edges.band_edges)
    assert edges.gap_converged


def test_the_termination_moves_the_crossing_of_a_honeycomb_ribbon():
    """The crossing is at the zone boundary on a zigzag edge, and at the centre on a bearded one."""
    honeycomb = builtin_model("kane-mele", rashba=0, staggering=0)
    for termination, crossing in ((None, 0.5), (0.5, 0)):
        ribbon = compute_ribbon(honeycomb, termination=termination).ribbon
        assert abs(ribbon.k[abs(ribbon.energies).min(axis=1).argmin()]) == crossing


@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (-1, 0), (1, -1), (2, 1), (-3, 2), (1, -4)])
def test_cell_alignment_preserves_centres_and_hamiltonian(asymmetric_model, direction):
    aligned = align_cell(asymmetric_model, direction)
    np.testing.assert_allclose(aligned.cell[0], direction @ asymmetric_model.cell)
    np.testing.assert_allclose(np.cross(*aligned.cell), np.cross(*asymmetric_model.cell))
    np.testing.assert_allclose(
        aligned.centres @ aligned.cell, asymmetric_model.centres @ asymmetric_model.cell, atol=1e-12
    )
    wavevector = np.array([0.13, -0.4, 0])
    np.testing.assert_allclose(
        aligned.hamiltonian(aligned.cell @ wavevector),
        asymmetric_model.hamiltonian(asymmetric_model.cell @ wavevector),
    )


def test_ribbon_bands_match_pythtb():
    pythtb = pytest.importorskip("pythtb")
    reference = pythtb.TBModel(
        pythtb.Lattice([[1, 0], [0.5, 0.8]], [[1 / 3, 1 / 3], [2 / 3, 2 / 3]], periodic_dirs=[0, 1])
    )
    reference.set_onsite([-0.2, 0.2])
    for step in ([0, 0], [-1, 0], [0, -1]):
        reference.set_hop(-1, 0, 1, step)
    for step in ([1, 0], [-1, 1], [0, -1]):
        reference.set_hop(0.15j, 0, 0, step)
        reference.set_hop(-0.15j, 1, 1, step)
    edges = compute_ribbon(
        electronic.from_pythtb(reference, occupied=1), width=12, window=(-9, 9), magnetic=True
    )
    energies, vectors = reference.cut_piece(12, 1).solve_ham(edges.ribbon.k[:, None], return_eigvecs=True)
    np.testing.assert_allclose(edges.ribbon.energies, energies, atol=1e-10)
    np.testing.assert_allclose(
        edges.ribbon.edge_weights[7, :, 0], (abs(vectors[7, :, :6]) ** 2).sum(1), atol=1e-8
    )
    assert sorted((channel.edge, abs(channel.velocity)) for channel in edges.channels) == [(0, 1), (1, 1)]
    assert sum(channel.velocity for channel in edges.channels) == 0


def test_noise_in_time_reversal_opens_no_gap_unless_the_model_is_magnetic():
    clean = builtin_model("bhz")
    noisy = replace(
        clean, hoppings=Operator.from_linear_combination([1, 0.005], [clean.hoppings, clean.spin[0]])
    )
    restored, magnetic = compute_ribbon(noisy), compute_ribbon(noisy, magnetic=True)
    assert restored.gap == 0
    assert "restored" in restored.notes[-1]
    assert magnetic.gap == pytest.approx(0.01, rel=0.01)
    assert not magnetic.helical


def test_decimation_matches_the_green_function_of_a_thick_slab(asymmetric_model):
    aligned, k, energies = align_cell(asymmetric_model, (0, 1)), np.array([-0.2, 0.2]), np.linspace(-3, 3, 5)
    results = surface.compute_spectral_function(aligned, k, energies, 0.2)
    assert results.rows == 1
    for i, j in np.ndindex(2, 5):
        green = np.linalg.inv(
            (energies[j] + 0.2j) * np.eye(240) - build_ribbon_matrix(aligned.hoppings, k[i], 80)
        )
        rows = -green.diagonal().imag.reshape(80, 3).sum(axis=1) / np.pi
        np.testing.assert_allclose(
            [*results.edges[:, i, j], results.bulk[i, j]], rows[[0, -1, 40]], rtol=1e-4
        )


def test_low_rank_decimation_satisfies_the_dyson_equation(bismuth):
    double_layer, z = (
        build_ribbon_matrix(bismuth.fold_centres().hoppings, 0.13, 8),
        np.array([0.7, 1.3, 2.0]) + 0.005j,
    )
    layer, coupling = double_layer[:64, :64], double_layer[:64, 64:]
    first, last, _ = surface.decimate_layers(layer, coupling, z)
    for inverse, hopping in ((first, coupling), (last, coupling.conj().T)):
        expected = (
            z[:, None, None] * np.eye(64) - layer - hopping @ np.linalg.solve(inverse, hopping.conj().T)
        )
        np.testing.assert_allclose(inverse, expected, atol=1e-5)


def test_interpolated_spectral_function_matches_direct_evaluation(bismuth, monkeypatch):
    arguments = bismuth.fold_centres(), np.array([0.07]), np.linspace(0.6, 2.2, 201), 0.01
    interpolated = surface.compute_spectral_function(*arguments)
    monkeypatch.setattr(surface, "_MAX_DIRECT_ORBITALS", 1000)
    direct = surface.compute_spectral_function(*arguments)
    np.testing.assert_allclose(interpolated.edges, direct.edges, rtol=0.01)
    np.testing.assert_allclose(interpolated.bulk, direct.bulk, rtol=0.01)


def test_the_spectral_function_peaks_on_the_ribbon_bands_of_its_own_edge():
    edges = edge_states(builtin_model("kane-mele"), EdgeSettings(k_points=21, energy_points=201))
    ribbon, spectral = edges.ribbon, edges.spectral
    for edge in (0, 1):
        bound = ribbon.energies[1][ribbon.edge_weights[1, :, edge] > 0.9]
        peak = spectral.energies[spectral.edges[edge, 1].argmax()]
        assert abs(bound - peak).min() < spectral.broadening


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"direction": (2, 2)}, "common factor"),
        ({"direction": (0, 0)}, "common factor"),
        ({"direction": (1.5, 0)}, "direction.*valid integer"),
        ({"k_points": 100}, "odd"),
        ({"window": (1, -1)}, "lower end first"),
        ({"broadening": 0}, "0 of broadening"),
        ({"energy": float("nan")}, "nan of energy"),
        ({"width": 100_000}, "at most 250"),
        ({"direction": (30, 1)}, "lower index"),
    ],
)
def test_invalid_settings_raise_input_error(bismuth, settings, message):
    with pytest.raises(InputError, match=message):
        edge_states(bismuth, EdgeSettings(**settings))


def test_energy_outside_the_bulk_gap_is_reported_as_having_no_channel_list():
    assert "not computed" in compute_ribbon(builtin_model("bhz"), energy=2).notes[-1]


@pytest.mark.parametrize("field", [(0.3, 0, 0), (0, 0, 0.2)])
def test_exchange_splitting_is_kept_by_default(field):
    model = builtin_model("bhz")
    model = replace(
        model,
        hoppings=Operator.from_linear_combination([1, *np.divide(field, 2)], [model.hoppings, *model.spin]),
    )
    default, magnetic = compute_ribbon(model), compute_ribbon(model, magnetic=True)
    np.testing.assert_allclose(default.ribbon.energies, magnetic.ribbon.energies, atol=1e-12)
    assert default.gap == pytest.approx(field[0], abs=0.01)
    assert not default.helical


@pytest.mark.parametrize(("layer_count", "component_count"), [(1, 3), (2, 0)])
def test_assumed_spin_is_reported_only_if_the_hoppings_fix_its_frame(layer_count, component_count):
    layer = builtin_model("bhz")
    hoppings, *spin = (
        Operator(operator.translations, np.kron(np.eye(layer_count), operator.matrices))
        for operator in (layer.hoppings, *layer.spin)
    )
    model = TightBinding(
        hoppings,
        2 * layer_count,
        np.zeros((4 * layer_count, 2)),
        spin=tuple(spin),
        spin_source="assumed block",
        time_reversal=np.kron(np.eye(layer_count), layer.time_reversal),
    )
    channels = compute_ribbon(model, width=10, k_points=11).channels
    assert [len(channel.spin) for channel in channels] == [component_count] * 4 * layer_count
