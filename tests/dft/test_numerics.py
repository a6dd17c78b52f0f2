"""The DFT numerics that need no external program."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms

from aiida_topoml import electronic
from aiida_topoml.dft import fit, wannier
from aiida_topoml.dft.namelists import get_scf_parameters
from aiida_topoml.dft.plan import make_plan, refine_plan
from aiida_topoml.dft.projection import Projection
from aiida_topoml.dft.pseudo import Pseudopotential, Shell
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.dft.subspace import build_reduced_window
from aiida_topoml.dft.symmetry import get_k_images, get_symmetry_operations, is_same_k_point
from aiida_topoml.electronic.operators import PAULI
from aiida_topoml.numerics.arrays import conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.structures import find_layer, honeycomb
from aiida_topoml.workflows.material import MaterialWorkChain

RECTANGLE = Atoms("BN", [[0, 0, 0], [1.1, 0.4, 0.7]], cell=[3, 5, 20], pbc=True)


def build_plan(atoms, electrons=4, **settings):
    shells = tuple(Shell(angular, np.ones(1), np.ones(1)) for angular in (0, 1))
    pseudos = {name: Pseudopotential(name, electrons, shells) for name in atoms.symbols}
    return make_plan(find_layer(atoms), pseudos, DftSettings(**{"cutoff": 30} | settings))


@pytest.mark.parametrize(
    ("atoms", "grid", "points", "is_polar"),
    [
        (honeycomb("Bi2", 4.33, 1.74), (9, 9), 13, False),
        (honeycomb("BN", 2.5), (15, 15), 27, False),
        (honeycomb("GeS", 3.49, 1.36), (12, 12), 19, True),
        (RECTANGLE, (12, 8), 50, True),
    ],
)
def test_the_points_of_a_plan_unfold_to_its_grid(atoms, grid, points, is_polar):
    plan = build_plan(atoms)
    assert (plan.grid, len(plan.k)) == (grid, points)
    assert ("assume_isolated" in get_scf_parameters(plan)["SYSTEM"]) == is_polar
    assert plan.height == pytest.approx(
        2 * plan.layer.thickness + 10.6 if is_polar else plan.layer.thickness + 10
    )
    for attempt in (plan, refine_plan(plan)):
        stars = get_k_images(attempt.k, get_symmetry_operations(attempt.layer)).reshape(-1, 1, 2)
        assert is_same_k_point(stars, build_k_grid(*attempt.grid)).any(axis=0).all()


def test_the_protocols_enforce_their_minimum_grid_and_cutoff():
    fast, stringent = (MaterialWorkChain.get_settings(name)["dft"] for name in ("fast", "stringent"))
    large_cell = honeycomb("Bi2", 9, 1)
    assert build_plan(large_cell, **vars(fast) | {"cutoff": 30}).grid == (6, 6)
    assert min(build_plan(large_cell, **vars(stringent) | {"cutoff": 30}).grid) >= 20
    assert stringent.min_cutoff >= 50


def test_spin_transforms_as_an_axial_vector():
    for operation in get_symmetry_operations(find_layer(honeycomb("Bi2", 4.33, 1.74))):
        rotated = conjugate_transpose(operation.spin_matrix) @ PAULI[1:] @ operation.spin_matrix
        proper = operation.cartesian_rotation * np.linalg.det(operation.cartesian_rotation)
        np.testing.assert_allclose(rotated, np.tensordot(proper, PAULI[1:], 1), atol=1e-9)


def test_a_reduced_basis_keeps_the_band_edges_and_the_number_of_occupied_states():
    energies = np.array([[-9, -9, -2.1, -2.1, -2, -2, 0, 0, 1, 1, 3, 3, 3.01, 3.01, 9, 9]])
    window = build_reduced_window(energies, 4, 12, electrons=8)
    trial = np.random.default_rng(0).normal(size=(16 - window.skipped_count, 8, 2)) @ [1, 1j]
    basis = window.build_basis(trial, 0)
    levels = np.linalg.eigvalsh(conjugate_transpose(basis) * energies[0, window.skipped_count :] @ basis)
    np.testing.assert_allclose(levels[2:6], [0, 0, 1, 1], atol=1e-12)
    assert levels[1] < -1.9
    assert levels[6] > 2.9


@pytest.fixture
def sampled_model():
    """A Kane-Mele model, as if it had been projected from DFT on a 6×6 grid, with its spins interleaved."""
    plan, source = (
        build_plan(honeycomb("BN", 2.5), electrons=1, k_spacing=1),
        electronic.builtin_model("kane-mele"),
    )
    order = np.argsort(source.centres[:, 0], kind="stable")
    k = build_k_grid(*plan.grid)
    energies, vectors = np.linalg.eigh(source.hamiltonian(k)[:, order][:, :, order])
    spin = conjugate_transpose(vectors)[:, None] @ np.kron(np.eye(2), PAULI[1:]) @ vectors[:, None]
    irreducible_energies = source.hoppings.compute_eigenvalues(plan.k)
    return (
        plan,
        source,
        Projection(
            0, irreducible_energies, energies, spin, conjugate_transpose(vectors), source.centres[order], 1
        ),
    )


def test_a_localisation_that_breaks_kramers_pairing_is_discarded(sampled_model):
    plan, source, projection = sampled_model
    unpaired = projection.trial[:, :, [0, 2, 1, 3]]
    for rotation, note_count in ((projection.trial, 0), (unpaired, 1)):
        model = wannier.build_model(plan, projection, rotation, projection.centres)
        assert len(model.notes) == note_count
        k = build_k_grid(3, 3, 0.17)
        np.testing.assert_allclose(
            model.hoppings.compute_eigenvalues(k), source.hoppings.compute_eigenvalues(k), atol=1e-9
        )
        assert electronic.spin_chern(model).value == 1


def test_a_model_must_match_the_bands_and_the_parities(sampled_model):
    plan, source, projection = sampled_model
    model = wannier.build_model(plan, projection, projection.trial, projection.centres)
    k = fit.select_check_points(plan, model, 4)
    assert len(k) >= 4
    assert not is_same_k_point(k[:, None], build_k_grid(*plan.grid)).any()
    energies = source.hoppings.compute_eigenvalues(k)
    assert fit.compare_bands(plan, projection, model, k, energies, 0.1).reason is None
    assert "misses the DFT bands" in fit.compare_bands(plan, projection, model, k, 1.3 * energies, 0.1).reason
    assert (
        "parities"
        in fit.compare_bands(plan, replace(projection, parity_z2=0), model, k, energies, 0.1).reason
    )


def test_overlapping_bands_pass_only_on_request_and_touching_ones_never():
    overlapping, touching = np.array([[0, 1], [2, 3.0]]), np.array([[0, 1], [0.5, 0.5]])
    assert "overlap by 1 eV" in fit.get_metal_reason(overlapping, 1, DftSettings())
    assert fit.get_metal_reason(overlapping, 1, DftSettings(semimetal=True)) is None
    assert "touch" in fit.get_metal_reason(touching, 1, DftSettings(semimetal=True))
