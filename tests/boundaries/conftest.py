from importlib.resources import files

import numpy as np
import pytest

from aiida_topoml import electronic
from aiida_topoml.electronic import Operator, TightBinding


@pytest.fixture(scope="session")
def bismuth():
    return electronic.read_model(files("aiida_topoml") / "resources" / "Bi", occupied=10)


@pytest.fixture
def asymmetric_model():
    """A gapped three-orbital model on an oblique lattice, with random hoppings of unequal range."""
    generator = np.random.default_rng(3)
    translations = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, -1]])
    hoppings = Operator(
        translations, 0.25 * generator.normal(size=(5, 3, 3, 2)) @ [1, 1j]
    ).get_hermitian_part()
    return TightBinding(
        Operator.from_linear_combination([1, 1], [hoppings, Operator.from_on_site(np.diag([-2, 2, 3]))]),
        occupied=1,
        centres=np.array([[0.3, 0.35], [0.5, 0.65], [0.7, 0.5]]),
        cell=np.array([[2.0, 0, 0], [0.4, 1.7, 0]]),
    )


@pytest.fixture(scope="session")
def build_dense_hamiltonian():
    """A function that builds an operator's dense matrix on (a1 index, a2 index, orbital) sites."""

    def build_matrix(operator, sites):
        index = {site: number for number, site in enumerate(sites)}
        result = np.zeros((len(sites), len(sites)), complex)
        for (u, v, m), row in index.items():
            for (du, dv), block in zip(operator.translations.tolist(), operator.matrices, strict=True):
                for n in range(operator.orbitals):
                    if (column := index.get((u + du, v + dv, n))) is not None:
                        result[row, column] += block[m, n]
        return result

    return build_matrix
