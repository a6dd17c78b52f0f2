"""Tests that the class does not depend on an assumed spin frame or on an unreliable spin gap."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from aiida_topoml import electronic
from aiida_topoml.electronic import Operator, TightBinding, builtin_model
from aiida_topoml.electronic.kramers import build_kramers_matrix, build_pauli_spin
from aiida_topoml.electronic.operators import PAULI

PLANAR_MIRROR = np.diag(np.kron([1, -1], [1, 1, -1, 1, 1, -1]))


def assume_spin(model, order="block"):
    return replace(
        model,
        spin=build_pauli_spin(model.orbitals, order),
        spin_source=f"assumed {order}",
        time_reversal=build_kramers_matrix(model.orbitals, order),
    )


def rotate_pairs(models, model, seed):
    """Apply a random SU(2) rotation to the hoppings of each Kramers pair, but not to the spin."""
    angles = np.random.default_rng(seed).normal(size=(model.orbitals // 2, 3))
    unitary = block_diag(*(expm(2j * np.tensordot(vector, PAULI[1:], 1)) for vector in angles))
    if model.spin_source == "assumed block":
        order = np.arange(model.orbitals).reshape(-1, 2).T.ravel()
        unitary = unitary[np.ix_(order, order)]
    return replace(model, hoppings=models.rotate_basis(model.hoppings, unitary))


def build_bilayer(models, masses, coupling, remote_energies=()):
    """Build two BHZ layers whose sites are displaced by half a cell, with spin-independent coupling."""

    def compute_spin_up(x, y):
        k = np.array([x, y]) / (2 * np.pi)
        layers = block_diag(*(builtin_model("bhz", mass=mass).hamiltonian(k)[:2, :2] for mass in masses))
        return block_diag(layers + coupling * np.kron(PAULI[1], np.eye(2)), *remote_energies)

    centres = [[0, 0]] * 2 + [[0.5, 0.5]] * (2 + len(remote_energies))
    return replace(models.build_spinful(compute_spin_up, 1, 2), centres=np.array(centres * 2))


def build_planar_square(mass, pz_shift, spin_orbit):
    """Build a p-orbital model of a planar IV-VI layer, with one spin-orbit constant per atom."""
    angular_momentum = 1j * np.cross(np.eye(3)[:, None], np.eye(3)).transpose(2, 1, 0)
    on_site = np.diag([mass, mass, mass + pz_shift, -mass, -mass, -mass] * 2) + sum(
        np.kron(pauli, np.kron(np.diag(spin_orbit), component))
        for pauli, component in zip(PAULI[1:], angular_momentum, strict=True)
    )
    translations, matrices = [(0, 0)], [on_site]
    for translation in [(0, 0), (-1, 0), (0, -1), (-1, -1), (1, 0), (0, 1)]:
        is_nearest = max(translation) < 1
        direction = np.r_[np.add(translation, 0.5) * np.sqrt(2) if is_nearest else translation, 0]
        sigma = np.outer(direction, direction)
        block = (
            np.kron([[0, 1], [0, 0]], 2.05 * sigma - 0.35 * np.eye(3))
            if is_nearest
            else np.kron(np.diag([0.4, -0.3]), sigma)
        )
        translations.append(translation)
        matrices.append(2 * np.kron(np.eye(2), block))
    hoppings = Operator.from_terms(np.array(translations), np.array(matrices)).get_hermitian_part()
    centres = np.tile(np.repeat([[0, 0], [0.5, 0.5]], 3, axis=0), (2, 1))
    return TightBinding(hoppings, 6, centres, 4.4 * np.eye(2, 3), build_pauli_spin(12, "block"), "model")


@pytest.mark.parametrize("name", ["bilayer", "bilayer_swapped_pairs"])
def test_layers_coupled_only_on_site_have_no_class(read_case, compute_label, name):
    """Without centres, the coupling cannot be distinguished from atomic spin-orbit coupling."""
    result = compute_label(read_case(name, 4))
    assert (result.status, result.z2.value, result.spin_chern.value) == ("undetermined", 0, None)
    assert "C_s 0 or 2" in result.reason


@pytest.mark.parametrize("name", ["bilayer", "bilayer_swapped_pairs"])
def test_hopping_between_distinct_sites_fixes_the_frame(read_case, compute_label, name):
    centres = np.tile(np.repeat([[0, 0], [0.5, 0.5]], 2, axis=0), (2, 1))
    assert compute_label(replace(read_case(name, 4), centres=centres)).topological_class == "even"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("masses", "coupling", "expected"),
    [
        ((-1, -0.7), 0.05, "even"),
        ((-1, 1), 0.05, "trivial"),
        ((-1, -0.7), 0.002, None),
        ((-3, 2.5), 0, "trivial"),
    ],
)
def test_class_is_independent_of_the_pair_frames(models, compute_label, masses, coupling, expected, seed):
    model = assume_spin(build_bilayer(models, masses, coupling))
    assert compute_label(rotate_pairs(models, model, seed)).topological_class == expected


def test_frame_of_bismuth_is_recovered_from_random_rotations(models, bismuth, compute_label):
    model = assume_spin(bismuth.fold_centres(), "interleaved")
    expected, result = compute_label(model), compute_label(rotate_pairs(models, model, 0))
    assert (result.spin_chern.value, expected.spin_chern.value) == (1, 1)
    assert result.spin_chern.spin_gap == pytest.approx(expected.spin_chern.spin_gap, abs=0.02)
    assert any("rotated" in note for note in result.notes)


def test_spin_resolved_wilson_loop_uses_the_recovered_frame(models):
    model = rotate_pairs(models, assume_spin(build_bilayer(models, (-1, -0.7), 0.05)), 0)
    sectors = electronic.spin_chern(model)
    polarisations = electronic.wilson_loop(model, sectors).centres.sum(axis=1)
    assert ((np.diff(polarisations) + 0.5) % 1 - 0.5).sum() == pytest.approx(-sectors.plus)
    assert sectors.value == 2


def test_decoupled_trivial_orbital_does_not_affect_the_class(models, compute_label):
    model = assume_spin(build_bilayer(models, (-1, -0.7), 0.05, remote_energies=[10]))
    assert compute_label(model).topological_class == "even"


def test_orbitals_that_are_not_spin_eigenstates_give_no_spin_chern_number(models, compute_label):
    model = assume_spin(build_planar_square(0.6, 0, (0.5, 0.15)))
    assert compute_label(model).topological_class == "even"
    rng, is_same_site = np.random.default_rng(0), model.centres[:, :1] == model.centres[:, 0]
    generator = Operator.from_on_site(models.build_random_hermitian(rng, 12) * is_same_site)
    mixing = expm(1j * generator.symmetrise_time_reversal(-1, model.time_reversal).matrices[0])
    result = compute_label(replace(model, hoppings=models.rotate_basis(model.hoppings, mixing)))
    assert (result.z2.value, result.topological_class) == (0, None)
    assert "not spin eigenstates" in result.reason


@pytest.mark.parametrize(
    ("parameters", "mirror_chern", "expected"),
    [
        ((0.7, -0.4, (0.5, 0.15)), 2, "even"),
        ((1.3, -1.2, (0.5, 0.15)), 0, "trivial"),
        ((1.5, -2.5, (0.7, 0.5)), 2, None),  # C_s is 0 on the best axis, with a spin gap of 0.03.
        ((1.4, -2.0, (0.5, 0.15)), 2, None),
    ],
)
def test_class_never_contradicts_the_mirror_chern_number(compute_label, parameters, mirror_chern, expected):
    model = build_planar_square(*parameters)
    by_mirror = compute_label(model.with_operators(PLANAR_MIRROR))
    assert by_mirror.spin_chern.value == mirror_chern
    assert by_mirror.topological_class == ("even" if mirror_chern else "trivial")
    result = compute_label(model)
    assert result.topological_class == expected
    assert expected or "spin gap" in result.reason


@pytest.mark.parametrize(
    ("x_weights", "z_weights", "message"),
    [
        ((0.3, -0.3), (0.4, 0.4), "perpendicular axis"),
        (None, (0.4, -0.4), "in-plane axis closes"),
    ],
)
def test_axis_dependent_spin_chern_number_gives_no_class(
    models, compute_label, x_weights, z_weights, message
):
    """Each spin component is σz with one weight per layer; a remote orbital keeps its norm at 1."""
    model = build_bilayer(models, (-1, -0.7), 0, remote_energies=[10])

    def build_component(weights):
        return Operator.from_on_site(np.kron(PAULI[3], np.diag([*np.repeat(weights, 2), 1])))

    in_plane = model.spin[:2] if x_weights is None else [build_component(x_weights)] * 2
    result = compute_label(replace(model, spin=(*in_plane, build_component(z_weights))), spin_axis=(0, 0, 1))
    assert (result.topological_class, result.spin_chern.spin_gap) == (None, pytest.approx(0.8))
    assert message in result.reason
