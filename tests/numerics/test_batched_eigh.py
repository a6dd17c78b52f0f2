import numpy as np
import pytest

from aiida_topoml.numerics.batched_eigh import (
    compute_highest_eigenvalues,
    compute_lowest_eigenvalues,
    invert_positive_definite,
)


@pytest.mark.parametrize("size", [1, 2, 3, 9, 40])
def test_eigenvalues_match_lapack_for_degenerate_and_badly_scaled_matrices(size):
    matrices = np.random.default_rng(size).normal(size=(70, size, size))
    matrices += matrices.mT
    matrices[0], matrices[1], matrices[2] = 0, np.eye(size), 1
    matrices[3] = np.diag(np.arange(size) // 2)
    matrices[4] *= 1e-20
    matrices[5] *= 1e30
    expected = np.linalg.eigvalsh(matrices)
    tolerance = 1e-14 * size * np.abs(expected).max(axis=1, keepdims=True) + 1e-100
    assert (np.abs(compute_lowest_eigenvalues(matrices, 3) - expected[:, :3]) <= tolerance).all()
    assert (np.abs(compute_highest_eigenvalues(matrices, 3) - expected[:, ::-1][:, :3]) <= tolerance).all()


@pytest.mark.parametrize("size", [1, 2, 9, 40])
def test_inverses_match_lapack(size):
    factors = np.random.default_rng(size).normal(size=(35, 2, size, size))
    matrices = factors @ factors.mT + np.eye(size)
    np.testing.assert_allclose(invert_positive_definite(matrices), np.linalg.inv(matrices), atol=1e-12)
