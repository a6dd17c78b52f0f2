"""Converting the models of PythTB and TBmodels."""

from importlib.resources import files

import numpy as np
import pytest

from aiida_topoml import electronic
from aiida_topoml.errors import InputError

HONEYCOMB = [[1, 0], [0.5, np.sqrt(3) / 2]], [[1 / 3, 1 / 3], [2 / 3, 2 / 3]]
K_POINT = [0.13, 0.41]
FILE_SUFFIXES = {"hr": "_hr.dat", "wsvec": "_wsvec.dat", "xyz": "_centres.xyz", "win": ".win"}


def build_honeycomb_model(second_neighbour_hopping, *, spinful):
    pythtb = pytest.importorskip("pythtb")
    model = pythtb.TBModel(pythtb.Lattice(*HONEYCOMB, periodic_dirs=[0, 1]), spinful=spinful)
    model.set_onsite([0.1, -0.1])
    for translation in ([0, 0], [-1, 0], [0, -1]):
        model.set_hop(1.0, 0, 1, translation)
    for translation in ([1, 0], [-1, 1], [0, -1]):
        model.set_hop(second_neighbour_hopping, 0, 0, translation)
        model.set_hop(-second_neighbour_hopping, 1, 1, translation)
    return model


def test_kane_mele_model_of_pythtb_keeps_its_bands_and_invariants():
    source = build_honeycomb_model(0.06j * np.diag([1, -1]), spinful=True)
    model = electronic.from_pythtb(source, fermi_energy=0)
    assert np.linalg.eigvalsh(model.hamiltonian(K_POINT)) == pytest.approx(
        np.ravel(source.solve_ham(K_POINT))
    )
    expected = electronic.spin_chern(electronic.builtin_model("kane-mele", rashba=0)).plus
    assert (electronic.z2(model).value, electronic.spin_chern(model).plus) == (1, expected)


def test_chern_number_of_haldane_model_has_the_sign_of_pythtb():
    source = build_honeycomb_model(0.06j, spinful=False)
    model = electronic.from_pythtb(source, occupied=1)
    assert electronic.chern(model).value == round(source.chern_number((0, 1), (31, 31), occ_idxs=[0])) != 0
    assert electronic.label(model).status == "undetermined"


def test_ribbon_is_refused():
    with pytest.raises(InputError, match="1 periodic"):
        electronic.from_pythtb(build_honeycomb_model(0.06j, spinful=False).cut_piece(3, 0), occupied=3)


@pytest.mark.parametrize("sparse", [False, True])
def test_bismuth_of_tbmodels_matches_read_model(bismuth, sparse):
    directory = files("aiida_topoml") / "resources" / "Bi"
    paths = {f"{name}_file": str(directory / f"Bi{suffix}") for name, suffix in FILE_SUFFIXES.items()}
    source = pytest.importorskip("tbmodels").Model.from_wannier_files(**paths, occ=10, sparse=sparse)
    model, expected = electronic.from_tbmodels(source), source.eigenval([*K_POINT, 0])
    assert np.linalg.eigvalsh(bismuth.hamiltonian(K_POINT)) == pytest.approx(expected, abs=1e-6)
    assert np.linalg.eigvalsh(model.hamiltonian(K_POINT)) == pytest.approx(expected)
    assert (model.occupied, electronic.z2(model).value) == (10, 1)
