import itertools

import ase.io
import numpy as np
import pytest
from ase.data import atomic_numbers, covalent_radii

from aiida_topoml import screening
from aiida_topoml.structures import honeycomb


def build_binary_honeycomb(first, second, strain=0.0):
    bond = covalent_radii[[atomic_numbers[first], atomic_numbers[second]]].sum()
    atoms = honeycomb(first + second, 1.65 * bond * (1 + strain), 0.3 * bond)
    atoms.info = {"uid": first + second}
    return atoms


@pytest.fixture(scope="session")
def build_honeycomb():
    return build_binary_honeycomb


def build_synthetic_layers():
    """Build 25 III-V honeycombs whose synthetic labels and gaps depend on the electron count."""
    structures = [
        build_binary_honeycomb(*pair)
        for pair in itertools.product(("B", "Al", "Ga", "In", "Tl"), ("N", "P", "As", "Sb", "Bi"))
    ]
    for atoms in structures:
        electron_count = atoms.numbers.sum()
        atoms.info["label"] = "trivial" if electron_count < 90 else "odd" if electron_count < 130 else "even"
        atoms.info["gap"] = round(30 / electron_count, 3)
    return structures


@pytest.fixture(scope="session")
def build_layers():
    return build_synthetic_layers


@pytest.fixture
def layers():
    return build_synthetic_layers()


@pytest.fixture
def labelled(layers):
    return screening.Materials.from_atoms(layers)


@pytest.fixture
def pool_layers():
    """16 II-VI honeycombs with synthetic gaps and no label."""
    structures = [
        build_binary_honeycomb(*pair)
        for pair in itertools.product(("Be", "Zn", "Cd", "Hg"), ("O", "S", "Se", "Te"))
    ]
    for atoms in structures:
        atoms.info |= {"gap": round(30 / atoms.numbers.sum(), 3), "stable": True}
    return structures


@pytest.fixture
def input_files(tmp_path, layers, pool_layers):
    """Write labelled.extxyz, pool.extxyz and the overrides file small.yaml to `tmp_path`."""
    ase.io.write(tmp_path / "labelled.extxyz", layers)
    ase.io.write(tmp_path / "pool.extxyz", pool_layers)
    (tmp_path / "small.yaml").write_text("training: {trees: 8, folds: 2}")


@pytest.fixture(scope="session")
def compute_scores():
    def compute_pool_scores(model, structures):
        ranking = screening.rank(model, screening.Materials.from_atoms(structures))
        assert not ranking.skipped
        return np.array(
            [candidate.score for candidate in sorted(ranking.candidates, key=lambda candidate: candidate.row)]
        )

    return compute_pool_scores
