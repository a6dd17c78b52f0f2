"""Property tests on seeded models of known topology. TOPOML_RANDOM_MODELS sets the model count."""

import os

import numpy as np
import pytest

from aiida_topoml import electronic

MODEL_COUNT = int(os.environ.get("TOPOML_RANDOM_MODELS", "128"))


def assert_no_wrong_result(outcomes):
    """Check `outcomes`, which maps seeds to (result or None, expected value), for incorrect results."""
    wrong = {seed: pair for seed, pair in outcomes.items() if pair[0] not in (None, pair[1])}
    undetermined = [seed for seed, pair in outcomes.items() if pair[0] is None]
    print(f"{len(outcomes)} cases, {len(wrong)} wrong, {len(undetermined)} undetermined {undetermined}")
    assert not wrong
    assert len(undetermined) <= 0.01 * len(outcomes)


def test_z2_and_spin_chern_number_with_small_gaps_at_generic_k(models):
    outcomes = {}
    for seed in range(MODEL_COUNT):
        model, chern = models.build_random(seed)
        outcomes[seed, "z2"] = (electronic.z2(model).value, chern % 2)
        outcomes[seed, "plus"] = (electronic.spin_chern(model, axis=[0, 0, 1]).plus, chern)
    assert {expected for _, expected in outcomes.values()} >= {-2, -1, 0, 1}
    assert_no_wrong_result(outcomes)


def test_chern_number_without_time_reversal(models):
    outcomes = {}
    for seed in range(MODEL_COUNT // 2):
        rng = np.random.default_rng(seed)
        d_vector, hopping_range, chern = models.sample_valleys(rng, 10 ** rng.uniform(-4, -2))
        origin = rng.uniform(0, 2 * np.pi, 2)
        outcomes[seed] = (
            electronic.chern(models.build_two_band(d_vector, hopping_range, origin)).value,
            chern,
        )
    assert_no_wrong_result(outcomes)


@pytest.mark.parametrize(
    "transformation", ["shift_origin", "randomise_gauge", "enlarge_cell", "rotate_spin_axes"]
)
def test_label_is_invariant_under_a_change_of_representation(models, transformation):
    settings = electronic.LabelSettings(vortex=False, wilson_loops=False)
    outcomes = {}
    for seed in range(10_000, 10_000 + MODEL_COUNT // 16):
        model, chern = models.build_random(seed)
        result = electronic.label(
            getattr(models, transformation)(model, np.random.default_rng(seed)), settings
        )
        values = (result.z2.value, result.spin_chern.value)
        outcomes[seed] = (None if None in values else values, (chern % 2, abs(chern)))
        assert result.gaps.direct == pytest.approx(electronic.band_gaps(model).direct, rel=0.01)
    assert_no_wrong_result(outcomes)


def test_vortex_parity_is_z2(models):
    settings = electronic.LabelSettings(vortex_flux_steps=0)
    outcomes = {}
    for seed in range(20_000, 20_000 + MODEL_COUNT // 5):
        model, chern = models.build_random(seed, gaps=(0.1, 1))
        result = electronic.vortex_charges(model, settings)
        if result.distances is not None:  # Otherwise the global gap is closed or too small.
            outcomes[seed] = (result.parity, chern % 2)
    assert len(outcomes) > MODEL_COUNT // 12
    assert_no_wrong_result(outcomes)


def test_band_touching_changes_the_chern_number_by_its_chirality(models):
    """Two bands of a random multi-band model with long-range hoppings are tuned to touch at a random k."""
    settings = electronic.LabelSettings(minimum_gap=1e-8)  # Near k the gap can be far smaller than at k.
    outcomes = {}
    for seed in range(30_000, 30_000 + MODEL_COUNT // 4):
        rng = np.random.default_rng(seed)
        orbitals, hopping_range, k = int(rng.integers(2, 7)), rng.integers(1, 5), rng.random(2)
        translations = np.indices((2 * hopping_range + 1,) * 2).reshape(2, -1).T - hopping_range
        envelope = np.exp(-rng.uniform(0.3, 2) * np.linalg.norm(translations, axis=1))[:, None, None]
        matrices = envelope * (rng.normal(size=(len(translations), orbitals, orbitals, 2)) @ [1, 1j])
        hoppings = electronic.Operator(translations, matrices).get_hermitian_part()
        model = electronic.TightBinding(hoppings, orbitals // 2, rng.random((orbitals, 2)))
        energies, vectors = np.linalg.eigh(model.hamiltonian(k))
        edge_bands = slice(model.occupied - 1, model.occupied + 1)
        pair, splitting = vectors[:, edge_bands], np.diff(energies[edge_bands])[0]
        slopes = (
            (model.hamiltonian(k + 1e-6 * np.eye(2)) - model.hamiltonian(k)) @ pair[:, 0] @ pair[:, 1].conj()
        )
        chirality = np.sign((slopes[0].conjugate() * slopes[1]).imag)
        numbers = []
        for gap in (1e-4, -1e-4):
            perturbation = (pair * [1, -1]) @ pair.conj().T * (splitting - gap) / 2
            numbers.append(electronic.chern(models.add_on_site(model, perturbation), settings).value)
        outcomes[seed] = (None if None in numbers else numbers[0] - numbers[1], -chirality)
    assert_no_wrong_result(outcomes)
