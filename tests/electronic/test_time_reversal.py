"""Exchange is distinguished from noise, and time reversal is found in any on-site gauge."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from aiida_topoml import electronic
from aiida_topoml.electronic import Operator, builtin_model
from aiida_topoml.electronic.builtin import build_gamma_matrix, compute_hoppings
from aiida_topoml.electronic.exchange import compute_kramers_splitting
from aiida_topoml.electronic.kramers import compute_time_reversal_residual, find_orbital_phases
from aiida_topoml.electronic.operators import PAULI


def build_bhz_with_remote_pair(models, energy, splitting):
    """Build BHZ with a weakly coupled Kramers pair at `energy`, which is split by `splitting`."""

    def compute_spin_up(x, y):
        matrix = block_diag(builtin_model("bhz").hamiltonian(np.array([x, y]) / (2 * np.pi))[:2, :2], energy)
        matrix[0, 2] = matrix[2, 0] = 0.2
        return matrix

    model = models.build_spinful(compute_spin_up, 1, 1 if energy > 0 else 2)
    return models.add_on_site(model, np.diag([0, 0, 1, 0, 0, -1]) * splitting / 2)


def test_ferromagnet_has_no_class(read_case, compute_label):
    model = read_case("ferromagnet", 2)
    result = compute_label(model)
    assert (result.status, result.topological_class, result.z2.value) == ("undetermined", None, None)
    assert "split by 0.48 eV" in result.reason
    assert "--magnetic" in result.reason
    assert compute_label(model, magnetic=True).chern.value == 0


@pytest.mark.parametrize(
    ("name", "exchange"),
    [
        ("kane-mele", 0.02 * build_gamma_matrix(3, 0)),
        ("bhz", np.diag([0.03, 0, -0.03, 0])),
        ("double-bhz", 0.1 * build_gamma_matrix(2, 3)),
    ],
)
def test_small_exchange_splitting_gives_no_class(models, compute_label, name, exchange):
    result = compute_label(models.add_on_site(builtin_model(name), exchange))
    assert (result.topological_class, result.time_reversal.square) == (None, None)
    assert "Kramers pairs" in result.reason


@pytest.mark.parametrize("scale", [1e-1, 1e-2, 1e-3])
def test_exchange_splitting_of_narrow_bands_gives_no_class(models, compute_label, scale):
    model = models.add_on_site(builtin_model("bhz"), 0.09 * build_gamma_matrix(3, 0))
    hoppings = Operator(model.hoppings.translations, scale * model.hoppings.matrices)
    result = compute_label(replace(model, hoppings=hoppings))
    assert result.topological_class is None
    assert "Kramers pairs" in result.reason


@pytest.mark.parametrize("has_spin", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters", "exchange"),
    [
        ("bhz", {}, 0.1 * build_gamma_matrix(1, 1)),
        ("bhz", {"mass": -3}, 0.4 * build_gamma_matrix(2, 1)),
        ("kane-mele", {"rashba": 0, "staggering": 0}, 0.05 * build_gamma_matrix(3, 3)),
    ],
)
def test_antiferromagnet_with_degenerate_bands_has_no_class(
    models, compute_label, name, parameters, exchange, has_spin
):
    model = models.add_on_site(builtin_model(name, **parameters), exchange)
    assert compute_kramers_splitting(model) < 1e-12
    result = compute_label(model if has_spin else replace(model, spin=(), time_reversal=None))
    assert (result.topological_class, result.z2.value) == (None, None)
    assert "antiferromagnet" in result.reason


def test_noise_in_a_decoupled_empty_pair_is_removed(read_case, compute_label):
    result = compute_label(read_case("empty_band_noise", 2))
    assert (result.topological_class, result.time_reversal.symmetrised) == ("odd", True)
    assert result.time_reversal.residual == pytest.approx(0.6)


@pytest.mark.parametrize(("energy", "splitting"), [(9, 3), (-12, 1)])
def test_noise_in_a_coupled_remote_pair_is_removed(models, compute_label, energy, splitting):
    model = build_bhz_with_remote_pair(models, energy, splitting)
    result = compute_label(model)
    assert (result.topological_class, result.spin_chern.value) == ("odd", 1)
    assert "max_time_reversal_residual" in compute_label(model, max_time_reversal_residual=0.5).reason


def test_exchange_that_moves_a_remote_band_across_the_gap_gives_no_class(models, compute_label):
    model = replace(build_bhz_with_remote_pair(models, 6, 24), occupied=3)
    assert compute_label(model).topological_class is None
    assert compute_label(replace(model, occupied=2)).topological_class is None


def test_inexact_kramers_partners_are_noise(models, compute_label):
    """A change of gauge by 0.008 radians gives a wide-gap insulator a residual of about 0.2 eV."""
    model = builtin_model("bhz", mass=-4)
    hoppings = models.rotate_basis(model.hoppings, expm(0.008j * build_gamma_matrix(0, 1)))
    result = compute_label(replace(model, hoppings=hoppings))
    assert result.time_reversal.residual > 0.15
    assert result.topological_class == "trivial"


def test_splitting_below_the_tolerance_is_removed(models, compute_label):
    model = models.add_on_site(builtin_model("bhz", mass=-1.9), 0.05 * build_gamma_matrix(3, 3))
    assert compute_label(model).z2.value is None
    result = compute_label(model, max_exchange_splitting=0.15)
    assert (result.z2.value, result.time_reversal.symmetrised) == (1, True)
    assert (result.time_reversal.residual, result.gaps.direct) == pytest.approx((0.1, 0.1))


def test_exchange_that_inverts_one_spin_gives_a_chern_number(models, compute_label):
    model = models.add_on_site(builtin_model("bhz", mass=-1.9), 0.2 * build_gamma_matrix(3, 3))
    for tolerance in (0.02, 1):
        result = compute_label(model, max_exchange_splitting=tolerance)
        assert (result.status, result.z2.value) == ("undetermined", None)
        assert "--magnetic" in result.reason
    summary = compute_label(model, magnetic=True).summary()
    values = [summary[key] for key in ("status", "class", "z2", "chern", "spin_chern")]
    assert values == ["ok", None, None, 1, 0.5]


@pytest.mark.parametrize("seed", [3, 7, 11, 15])
def test_gap_closing_during_symmetrisation_is_detected(models, seed):
    """The gap closes at generic k, where neither the given nor the symmetrised model has a small gap."""
    model, _ = models.build_random(seed, gaps=(0.01, 0.01))
    exchange = np.kron(np.diag([1, -1]), np.diag([1, -1, 0, 0][: model.orbitals // 2]))
    settings = electronic.LabelSettings(max_exchange_splitting=1)
    assert "on removing that" in electronic.z2(models.add_on_site(model, 0.1 * exchange), settings).reason


def test_rounding_errors_are_not_blamed_for_a_closed_gap(models, read_case, compute_label):
    critical = models.add_on_site(builtin_model("bhz", mass=-2), 4e-6 * build_gamma_matrix(3, 0))
    for model in (read_case("dirac_rounding", 1), critical):
        result = compute_label(model)
        assert result.status == "undetermined"
        assert result.reason.startswith("the direct gap above band 2 closes")
        assert "magnetic" not in result.reason


def test_constant_orbital_phase_of_a_spinless_model_is_a_gauge_choice(read_case, compute_label):
    result = compute_label(read_case("spinless_phase"))
    assert (result.topological_class, result.spin_source) == ("trivial", "doubled")


def test_orbital_phases_remove_a_gauge_but_not_a_flux(models):
    rng = np.random.default_rng(0)
    real = Operator(np.array([[0, 0], [1, 0], [0, 1]]), rng.normal(size=(3, 5, 5))).get_hermitian_part()
    hoppings = models.rotate_basis(real, np.diag(np.exp(2j * np.pi * rng.random(5))))
    assert compute_time_reversal_residual(hoppings, find_orbital_phases(hoppings)) < 1e-12
    chern = compute_hoppings(lambda x, y: np.sin(x) * PAULI[1] + np.sin(y) * PAULI[2] + PAULI[3])
    assert compute_time_reversal_residual(chern, find_orbital_phases(chern)) > 1


def test_time_reversal_is_found_in_a_supercell_of_400_orbitals(models):
    result = electronic.z2(models.build_supercell(builtin_model("bhz"), (10, 10)))
    assert result.value == 1
    assert result.k_points < 30


def test_time_reversal_is_fitted_in_a_supercell_with_a_random_gauge(models):
    """Adjacent primitive cells lie within `SITE_TOLERANCE`, which would give the fit too many unknowns."""
    supercell = models.build_supercell(builtin_model("bhz", mass=-3), (7, 7))
    assert electronic.z2(models.randomise_gauge(supercell, np.random.default_rng(0))).value == 0


def test_time_reversal_is_fitted_for_spinors_that_are_not_spin_eigenstates(models, bismuth):
    result = electronic.spin_chern(models.randomise_gauge(bismuth, np.random.default_rng(0)), axis=[0, 0, 1])
    expected = electronic.spin_chern(bismuth, axis=[0, 0, 1])
    assert (result.plus, result.spin_gap) == (expected.plus, pytest.approx(expected.spin_gap, abs=1e-3))
