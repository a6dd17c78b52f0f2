import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.stats import unitary_group

from aiida_topoml.errors import TopomlError
from aiida_topoml.numerics.lanczos import BlockLanczos, run_block_lanczos
from aiida_topoml.numerics.shift_invert import compute_nearest_eigenvectors
from aiida_topoml.numerics.sparse_eigh import compute_lowest_eigenpairs


def build_hermitian_matrix(eigenvalues):
    unitary = unitary_group.rvs(len(eigenvalues), random_state=0)
    return (unitary * eigenvalues) @ unitary.conj().T


def build_ring_problem(size, phase):
    """Return the stiffness and mass matrices of linear finite elements on a ring with a Bloch phase."""
    shift = scipy.sparse.eye_array(size, k=1) + phase * scipy.sparse.eye_array(size, k=1 - size)
    neighbours, identity = shift + shift.conj().T, scipy.sparse.eye_array(size)
    return (2.001 * identity - neighbours).tocsc(), ((4 * identity + neighbours) / 6).tocsc()


@pytest.mark.parametrize("phase", [1.0, np.exp(0.7j)], ids=["real and degenerate", "complex"])
def test_generalised_eigenpairs_match_lapack(phase):
    stiffness, mass = build_ring_problem(200, phase)
    pairs = compute_lowest_eigenpairs(stiffness, mass, 7, 1e-7)
    expected, vectors = (
        scipy.linalg.eigvalsh(stiffness.toarray(), mass.toarray())[:7],
        pairs.get_vectors(slice(7)),
    )
    np.testing.assert_allclose(pairs.values[:7], expected, rtol=1e-10)
    np.testing.assert_allclose(vectors.conj().T @ (mass @ vectors), np.eye(7), atol=1e-10)
    np.testing.assert_allclose(stiffness @ vectors, mass @ vectors * expected, atol=1e-6)


def test_unconverged_eigenpairs_raise_an_error():
    with pytest.raises(TopomlError, match="did not reach a residual"):
        compute_lowest_eigenpairs(*build_ring_problem(30, 1.0), 23, 1e-9)


def test_restart_with_a_mass_matrix_converges_to_the_same_eigenvalues():
    stiffness, mass = (matrix.toarray() for matrix in build_ring_problem(60, 1.0))
    start_block = np.random.default_rng(0).normal(size=(60, 2))
    lanczos = BlockLanczos(np.linalg.inv(stiffness).__matmul__, start_block, 10, mass)
    for _ in range(20):
        if lanczos.basis_size == 10:
            lanczos.restart_basis(lanczos.compute_ritz_pairs(), 6)
        lanczos.expand_basis()
    expected = scipy.linalg.eigvalsh(stiffness, mass)[:3]
    np.testing.assert_allclose(1 / lanczos.compute_ritz_pairs().values[:3], expected, rtol=1e-9)


@pytest.mark.parametrize("size", [24, 120], ids=["basis spans the space", "partial basis"])
def test_fixed_step_iteration_resolves_degeneracy_from_a_rank_deficient_start(size):
    matrix = build_hermitian_matrix(np.r_[9, 9, -7, np.linspace(-1, 1, size - 3)])
    start_block = np.random.default_rng(0).normal(size=(size, 2)).repeat(2, axis=1).astype(complex)
    pairs = run_block_lanczos(matrix.__matmul__, start_block, 14)
    np.testing.assert_allclose(pairs.values[:3], [9, 9, -7], atol=1e-10)
    np.testing.assert_allclose(pairs.basis.conj().T @ pairs.basis, np.eye(len(pairs.values)), atol=1e-10)


def test_shift_invert_completes_an_eigenvalue_of_higher_multiplicity_than_the_block_width():
    matrix = build_hermitian_matrix(np.r_[[0.1] * 10, np.linspace(0.5, 3, 100), np.linspace(-3, -0.6, 100)])
    vectors, next_distance = compute_nearest_eigenvectors(np.linalg.inv(matrix).__matmul__, 210, 0, 0, 2)
    np.testing.assert_allclose(vectors.conj().T @ matrix @ vectors, 0.1 * np.eye(10), atol=1e-10)
    assert next_distance == pytest.approx(0.5, abs=0.01)
