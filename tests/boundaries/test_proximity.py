from dataclasses import replace

import numpy as np
import pytest
from numpy import cos, sin
from scipy.stats import unitary_group

from aiida_topoml.boundaries import CornerSettings, ProximitySettings, corner_states, proximity_effect
from aiida_topoml.boundaries.pairing import build_pairing_term, is_antisymmetric
from aiida_topoml.electronic import Operator, TightBinding, builtin_model
from aiida_topoml.electronic.builtin import build_gamma_matrix, compute_hoppings
from aiida_topoml.errors import InputError

K_POINTS = np.random.default_rng(0).random((20, 2))


def compute_proximity(model, **settings):
    return proximity_effect(model, ProximitySettings(**{"size": (20, 20)} | settings))


def build_quantum_spin_hall_model(mass, hopping, velocity):
    """Build the normal state of Yan, Song and Wang, Phys. Rev. Lett. 121, 096803 (2018)."""

    def build_bloch_matrix(x, y):
        dirac = velocity * (sin(x) * build_gamma_matrix(3, 1) + sin(y) * build_gamma_matrix(0, 2))
        return dirac + (mass - hopping[0] * cos(x) - hopping[1] * cos(y)) * build_gamma_matrix(0, 3)

    return replace(builtin_model("bhz"), hoppings=compute_hoppings(build_bloch_matrix))


def test_singlet_bands_follow_the_bcs_dispersion(bismuth):
    result = compute_proximity(bismuth, size=(2, 2), delta=0.07, chemical_potential=0.9, band_error=0)
    root = np.hypot(bismuth.hoppings.compute_eigenvalues(K_POINTS) - 0.9, 0.07)
    np.testing.assert_allclose(
        result.model.hoppings.compute_eigenvalues(K_POINTS), np.sort(np.hstack([-root, root])), atol=1e-5
    )
    assert result.bulk_gap == pytest.approx(0.07, abs=1e-4)


@pytest.mark.parametrize(("pairing", "sign"), [("d", -1), ("s+-", 1)])
def test_square_lattice_form_factors_match_the_analytic_gap(pairing, sign):
    normal = builtin_model("bhz", coupling=0.2)
    result = compute_proximity(
        normal, size=(2, 2), pairing=pairing, delta=0.3, onsite=0.1, chemical_potential=0.4
    )
    gap = 0.1 + 0.3 * cos(2 * np.pi * K_POINTS) @ [1, sign]
    root = np.hypot(normal.hoppings.compute_eigenvalues(K_POINTS) - 0.4, gap[:, None])
    np.testing.assert_allclose(
        result.model.hoppings.compute_eigenvalues(K_POINTS)[:, 4:], np.sort(root), atol=1e-12
    )


def test_hexagonal_d_wave_is_proportional_to_cos_2_theta():
    honeycomb, angles = builtin_model("kane-mele"), np.linspace(0, np.pi, 7)
    term = build_pairing_term(honeycomb, ProximitySettings(pairing="d", delta=1, angle=20))
    k = 1e-3 * np.column_stack([cos(angles), sin(angles)]) @ honeycomb.cell[:, :2].T
    form = term.evaluate(k)[:, 0, 2].real
    np.testing.assert_allclose(
        form / form[0], cos(2 * angles - np.radians(40)) / cos(np.radians(40)), atol=1e-4
    )
    assert is_antisymmetric(term)
    assert not is_antisymmetric(build_pairing_term(honeycomb, ProximitySettings(pairing="literal")))


@pytest.mark.parametrize(
    "settings", [{}, {"zeeman": (0.1, 0, 0.05)}, {"pairing": "d"}, {"pairing": "literal"}]
)
def test_bdg_levels_match_dense_diagonalisation(build_dense_hamiltonian, settings):
    result = compute_proximity(
        builtin_model("kane-mele"), size=(9, 7), delta=0.11, chemical_potential=0.05, **settings
    )
    energies = np.linalg.eigvalsh(build_dense_hamiltonian(result.model.hoppings, list(np.ndindex(9, 7, 8))))
    nearest = np.sort(energies[np.argsort(abs(energies))[: len(result.states.energies)]])
    np.testing.assert_allclose(result.states.energies, nearest, atol=1e-9)


def test_separable_singlet_solver_matches_the_general_solver():
    settings = {"size": (14, 11), "delta": 0.05, "chemical_potential": 0.03}
    direct = compute_proximity(builtin_model("kane-mele"), **settings).states
    general = compute_proximity(
        builtin_model("kane-mele"), **settings | {"pairing": "s+-", "delta": 0, "onsite": 0.05}
    ).states
    normal = corner_states(
        builtin_model("kane-mele"), CornerSettings(size=(14, 11), energy=0.03, states=8)
    ).states
    np.testing.assert_allclose(
        general.energies[8:], np.sort(np.hypot(normal.energies - 0.03, 0.05)), atol=1e-9
    )
    np.testing.assert_allclose(direct.energies, general.energies, atol=1e-9)
    np.testing.assert_allclose(direct.density.sum(axis=0), general.density.sum(axis=0), atol=1e-6)


@pytest.mark.parametrize("chemical_potential", [0, 0.3])
def test_a_d_wave_gives_majorana_kramers_pairs_at_the_corners(chemical_potential):
    layer = build_quantum_spin_hall_model(1.5, (2, 2), 2)
    result = compute_proximity(
        layer, size=(30, 30), pairing="d", delta=0.5, chemical_potential=chemical_potential
    )
    classification, majorana = result.verdict, np.array(result.verdict.kinds) == "majorana"
    assert np.bincount(result.states.corner[majorana]).tolist() == [2, 2, 2, 2]
    assert classification.antisymmetric
    assert classification.self_conjugacy == pytest.approx(1)
    assert classification.splittings[0] < classification.splittings[1] / 4
    assert abs(result.states.energies[majorana]).max() < abs(result.states.energies[~majorana]).min() / 100


def test_s_plus_minus_gives_majorana_modes_only_if_its_sign_differs_between_edges():
    layer = build_quantum_spin_hall_model(1.0, (0.6, 1.4), 1)
    counts = [
        compute_proximity(
            layer, size=(28, 28), pairing="s+-", delta=0.5, onsite=onsite
        ).verdict.majorana_modes
        for onsite in (-0.5, 0.3)
    ]
    assert counts == [8, 0]


def test_a_zeeman_field_stronger_than_the_singlet_gives_one_majorana_mode_per_corner():
    strong, weak = (
        compute_proximity(builtin_model("bhz"), delta=0.25, zeeman=(field, 0, 0)) for field in (0.55, 0.1)
    )
    assert sorted(strong.states.corner[np.array(strong.verdict.kinds) == "majorana"]) == [0, 1, 2, 3]
    assert weak.verdict.majorana_modes == 0


def test_classification_is_gauge_invariant():
    original, mixing = builtin_model("bhz"), unitary_group.rvs(4, random_state=1)

    def rotate_operator(operator):
        return Operator(operator.translations, mixing @ operator.matrices @ mixing.conj().T)

    mixed = replace(
        original,
        hoppings=rotate_operator(original.hoppings),
        spin=tuple(map(rotate_operator, original.spin)),
        time_reversal=None,
    )
    first, second = (compute_proximity(variant, pairing="d", delta=0.3) for variant in (original, mixed))
    np.testing.assert_allclose(first.states.energies, second.states.energies, atol=1e-7)
    assert second.verdict.majorana_modes == 8


def test_zero_modes_of_literal_pairing_are_normal_state_modes():
    result = compute_proximity(builtin_model("bbh"), pairing="literal")
    zero = abs(result.states.energies) < 1e-3
    assert np.array(result.verdict.kinds)[zero].tolist() == ["normal-state corner mode"] * 8
    assert result.verdict.majorana_modes == 0
    assert not result.verdict.antisymmetric
    assert "unphysical" in result.notes[-1]


def test_a_singlet_gaps_the_corner_modes_of_the_normal_state():
    result = compute_proximity(builtin_model("bbh"), size=(26, 26))
    np.testing.assert_allclose(abs(result.states.energies), 180e-6, rtol=1e-3)
    assert set(result.verdict.kinds) == {"normal-state corner mode"}


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        (builtin_model("bhz"), {"delta": 0.3}, "no zero mode"),
        (builtin_model("bhz", mass=-3), {"pairing": "d", "delta": 0.3, "size": (10, 10)}, "no zero mode"),
        (builtin_model("bhz"), {"pairing": "d", "delta": 0.02}, "no zero mode"),
        (builtin_model("bhz"), {"pairing": "d", "delta": 0.3, "zeeman": (0.02, 0, 0)}, "ordinary fermions"),
        (builtin_model("bbh"), {"pairing": "d", "delta": 0.1, "size": (16, 16)}, "of the normal state"),
    ],
    ids=[
        "s-wave",
        "trivial",
        "flake below the coherence length",
        "Kramers pair in a field",
        "normal-state modes",
    ],
)
def test_other_modes_are_not_classified_as_majorana(model, settings, reason):
    classification = compute_proximity(model, **settings).verdict
    assert classification.majorana_modes == 0
    assert reason in classification.reason


def test_size_independent_splitting_is_not_classified_as_majorana(monkeypatch):
    monkeypatch.setattr("aiida_topoml.boundaries.majorana.SIZE_RATIOS", (1.0,))
    classification = compute_proximity(builtin_model("bhz"), pairing="d", delta=0.3).verdict
    assert classification.majorana_modes == 0
    assert "does not fall" in classification.reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pairing": "p"}, "pairing.*'s', 'd'"),
        ({"onsite": 0.1}, "delta alone"),
        ({"angle": 10}, "d-wave"),
        ({"pairing": "d", "angle": 45}, "nodes on the bonds"),
        ({"zeeman": (1, 0)}, "zeeman"),
        ({"delta": float("inf")}, "inf of delta"),
        ({"pairing": "d", "size": (9000, 9000)}, "would fit"),
    ],
)
def test_invalid_settings_raise_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        compute_proximity(builtin_model("bhz"), **settings)


def test_model_without_kramers_partners_raises_input_error(asymmetric_model):
    with pytest.raises(InputError, match="no singlet"):
        compute_proximity(asymmetric_model)
    without_spin = TightBinding(builtin_model("bhz").hoppings, 2, np.zeros((4, 2)))
    with pytest.raises(InputError, match="Zeeman field needs"):
        compute_proximity(without_spin, zeeman=(0.1, 0, 0))


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("bhz", {"pairing": "d"}, False),
        ("bhz", {"pairing": "d", "delta": 0.02, "chemical_potential": 0.05}, False),
        ("bhz", {"delta": 0.01, "zeeman": (0.02, 0, 0)}, False),
        ("double-bhz", {"pairing": "d", "size": (12, 12)}, False),
        ("bhz", {"pairing": "d", "delta": 0.02, "states": 2, "chemical_potential": 0.002}, False),
        ("bhz", {}, True),
        ("bhz", {"delta": 0.3, "zeeman": (0.05, 0, 0)}, True),
        ("bhz", {"pairing": "d", "delta": 0.3}, True),
        ("bbh", {"pairing": "d", "size": (14, 14)}, True),
    ],
)
def test_result_is_inconclusive_below_the_coherence_length(name, settings, expected):
    assert compute_proximity(builtin_model(name), **settings).verdict.conclusive is expected


def test_trivial_insulator_is_conclusive_at_any_pairing_amplitude():
    assert compute_proximity(builtin_model("bhz", mass=-3), pairing="d", size=(10, 10)).verdict.conclusive


@pytest.mark.parametrize("scale", [0.03, 1])
def test_spinless_model_is_doubled_at_any_energy_scale(scale):
    hoppings = Operator(
        np.array([[0, 0], [1, 0], [0, 1]]), scale * np.array([[[2, 1], [1, -2]], *[[[0.3, 0.5], [0, 0]]] * 2])
    )
    model = TightBinding(hoppings.get_hermitian_part(), 1, np.zeros((2, 2)))
    result = compute_proximity(model, size=(2, 2), delta=0.01, chemical_potential=0)
    expected = np.sort(np.hypot(model.hoppings.compute_eigenvalues(K_POINTS), 0.01)).repeat(2, axis=1)
    np.testing.assert_allclose(
        result.model.hoppings.compute_eigenvalues(K_POINTS)[:, 4:], expected, atol=1e-12
    )


@pytest.mark.parametrize("pairing", ["d", "s+-"])
def test_pairing_keeps_the_mirror_of_a_centred_rectangular_lattice(pairing):
    model = replace(builtin_model("bhz"), cell=np.array([[1, 0, 0], [0.5, 1.4, 0]]))
    term, wavevector = (
        build_pairing_term(model, ProximitySettings(pairing=pairing)),
        np.array([0.13, 0.21, 0]),
    )
    np.testing.assert_allclose(
        term.evaluate(model.cell @ wavevector),
        term.evaluate(model.cell @ (wavevector * [-1, 1, 1])),
        atol=1e-15,
    )


def rotate_assumed_spin(model, pair, rotation):
    """Rotate one Kramers pair of a block-ordered model, and keep the Pauli matrices as its assumed spin."""
    unitary, orbitals = np.eye(model.orbitals, dtype=complex), [pair, pair + model.orbitals // 2]
    unitary[np.ix_(orbitals, orbitals)] = rotation
    hoppings = Operator(model.hoppings.translations, unitary @ model.hoppings.matrices @ unitary.conj().T)
    return replace(model, hoppings=hoppings, spin_source="assumed block")


@pytest.mark.parametrize(
    "rotation", [[[0, 1], [-1, 0]], [[0.6, 0.8j], [0.8j, 0.6]]], ids=["swapped", "tilted"]
)
def test_zeeman_term_uses_the_recovered_spin_frame(rotation):
    model = builtin_model("kane-mele", rashba=0, staggering=0.1)
    hoppings = Operator(model.hoppings.translations, model.hoppings.matrices.real)  # no spin-orbit coupling
    settings = {"size": (2, 2), "zeeman": (0, 0, 0.2), "delta": 0.05, "chemical_potential": 0.3}
    expected, actual = (
        compute_proximity(variant, **settings).model.hoppings.compute_eigenvalues(K_POINTS)
        for variant in (
            replace(model, hoppings=hoppings),
            rotate_assumed_spin(replace(model, hoppings=hoppings), 1, rotation),
        )
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_zeeman_field_is_refused_if_the_hoppings_do_not_fix_the_assumed_spin():
    model = replace(builtin_model("bhz"), spin_source="assumed block")
    with pytest.raises(InputError, match="do not fix the component along the Zeeman field"):
        compute_proximity(model, zeeman=(0.5, 0, 0))
    compute_proximity(model.with_operators(*model.spin), size=(2, 2), zeeman=(0.5, 0, 0))
