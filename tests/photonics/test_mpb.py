import sys
from pathlib import Path

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.errors import InputError, TopomlError
from aiida_topoml.photonics.solvers import mpb


@pytest.mark.programs
@pytest.mark.parametrize("band", [1, 2])
@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_builtin_solver_agrees_with_mpb_on_oblique_lattice(polarization, band):
    coefficients = photonics.sample(4, seed=8, amplitudes=[1]).coefficients
    arguments = {
        "polarization": polarization,
        "band": band,
        "frequencies": True,
        "lattice": ((1.1, 0.1), (-0.3, 0.9)),
    }
    builtin, reference = (
        photonics.classify(coefficients, solver=name, **arguments) for name in ("builtin", "mpb")
    )
    assert builtin.classes.all()
    assert (builtin.classes == reference.classes).all()
    np.testing.assert_allclose(builtin.frequencies, reference.frequencies, rtol=2e-6)


@pytest.mark.programs
@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_mpb_labels_two_tone_crystals_without_output(mpb_reference, polarization, capfd):
    coefficients = mpb_reference["twotone_coeffs"][:4]
    labels = photonics.classify(coefficients, two_tone=(1, 12), polarization=polarization, solver="mpb")
    assert (labels.classes == mpb_reference[f"twotone_{polarization}_class"][:4]).all()
    assert capfd.readouterr().out == ""


@pytest.mark.programs
def test_mpb_gives_no_class_for_uniform_medium():
    assert photonics.classify(np.zeros(9), solver="mpb").classes[0] == 0


def test_missing_mpb_raises_input_error(monkeypatch):
    monkeypatch.delenv(mpb.INTERPRETER_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert not mpb.is_installed()
    with pytest.raises(InputError, match="install pymeep from conda-forge"):
        photonics.classify(np.ones(9), solver="mpb")


@pytest.mark.parametrize("interpreter", [sys.executable, "/nonexistent/python"])
def test_configured_interpreter_without_pymeep_is_named(monkeypatch, interpreter):
    monkeypatch.setenv(mpb.INTERPRETER_VARIABLE, interpreter)
    with pytest.raises(InputError, match=f"TOPOML_MPB_PYTHON is {interpreter}"):
        mpb.find_interpreter()


@pytest.mark.programs
def test_interpreter_is_found_after_other_pythons_on_path(monkeypatch):
    directory = Path(mpb.find_interpreter()).parent
    monkeypatch.delenv(mpb.INTERPRETER_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{directory}")
    assert Path(mpb.find_interpreter()).parent == directory


@pytest.mark.programs
def test_subprocess_failure_is_reported_and_next_request_succeeds():
    geometry = photonics.Crystals.from_coefficients(np.zeros(9), mean=4, lattice=np.eye(2)).geometry
    with pytest.raises(TopomlError, match="MPB exited with status"):
        mpb.run_mpb(geometry, [(0.2, 0)], "tm", band_count=-1, resolution=8)
    assert mpb.run_mpb(geometry, [(0.2, 0)], "tm", 1, 8).frequencies[0, 0] == pytest.approx(0.1)
