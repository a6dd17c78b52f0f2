"""Modes at the interfaces of photonic crystals."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.photonics import Circle, Crystals, Gyromagnetic, InterfaceSettings, Shapes
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.plotting import photonic_topology as plots

SQUARE, HEXAGONAL = ((1, 0), (0, 1)), ((1, 0), (0.5, np.sqrt(0.75)))
GARNET = Gyromagnetic(mu=14, kappa=12.4)
SUPERCELL_SCRIPT = """
import json, sys
import meep, numpy
from meep import mpb

vectors, polarization = json.loads(sys.argv[1])
first, second = (meep.Vector3(*vector) for vector in vectors)
solver = mpb.ModeSolver(
    geometry_lattice=meep.Lattice(size=meep.Vector3(1, 10), basis1=first, basis2=second),
    default_material=numpy.load("permittivity.npy"),
    k_points=[meep.Vector3(0.5)],
    resolution=32,
    mesh_size=8,
    num_bands=13,
    tolerance=1e-6,
)
solver.run_parity(meep.ODD_Z if polarization == "tm" else meep.EVEN_Z, True)
numpy.save("frequencies.npy", solver.freqs)
"""


@pytest.fixture(scope="module")
def garnet():
    return photonics.from_shapes(Shapes(SQUARE, 15, circles=(Circle(0.11),)))


def build_square_crystal(coefficients, contrast):
    profile = Crystals.from_coefficients([coefficients], components=[(1, 0), (0, 1)], lattice=SQUARE)
    return photonics.make_two_tone(profile, 1, contrast)


@pytest.mark.parametrize(("sign", "along"), [(1, 1), (-1, 1), (1, 2)])
def test_chern_crystal_has_one_chiral_mode(garnet, sign, along):
    material = replace(GARNET, kappa=sign * GARNET.kappa)
    settings = InterfaceSettings(
        band=2, gyromagnetic=material, along=along, cells=4, steps=24, tolerance=0.05
    )
    result = photonics.interface(garnet, settings)
    expected = sign * (1 if along == 1 else -1)  # The crystal is to the left of R1, and to the right of R2.
    assert (result.cladding, result.one_way_modes) == ("metal", expected)
    in_gap = (result.mode_frequencies > result.gap_edges[0]) & (result.mode_frequencies < result.gap_edges[1])
    assert (np.sign(result.mode_velocities[in_gap]) == expected).all()


def test_coarse_k_sampling_leaves_the_one_way_count_undetermined(garnet):
    result = photonics.interface(
        garnet, InterfaceSettings(band=2, gyromagnetic=GARNET, cells=4, steps=4, tolerance=0.05)
    )
    assert result.one_way_modes is None
    assert "steps or more" in result.reason


def test_polarization_step_binds_one_band():
    rods = photonics.from_shapes(Shapes(SQUARE, 8.9, circles=(Circle(0.2),)))
    result = photonics.interface(photonics.shift_origin(rods, (1, 0)), InterfaceSettings(steps=4))
    assert (result.along, result.shift, result.one_way_modes, result.cells) == (2, (1, 0), 0, 8)
    assert result.mode_k.tolist() == result.kpoints.tolist()
    assert result.gap_edges == pytest.approx((0.3224, 0.4425), rel=0.01)
    envelope = np.abs(result.fields[0]).max(axis=0)
    assert abs(envelope.argmax() / len(envelope) - 0.5) < 0.05
    assert plots.plot_interface_modes(result).axes


@pytest.mark.parametrize(("coefficients", "contrast"), [((0.3, 1.0), 1.2), ((0.5, 1.0), 1.3)])
def test_strip_is_widened_for_the_slowly_decaying_modes_of_a_narrow_gap(coefficients, contrast):
    result = photonics.interface(build_square_crystal(coefficients, contrast), InterfaceSettings(steps=8))
    assert result.cells > 8
    assert {0, 0.125, 0.25} <= set(result.mode_k)
    assert result.reason is None


def test_decay_length_beyond_the_widest_strip_is_reported():
    result = photonics.interface(build_square_crystal((0.3, 1.0), 1.03), InterfaceSettings(steps=8))
    assert result.cells == 40
    assert "may miss" in result.reason


def test_cladding_equal_to_the_crystal_binds_no_mode():
    stripes = photonics.make_two_tone(
        Crystals.from_coefficients([[1.0]], components=[(0, 1)], lattice=SQUARE), 1, 12
    )
    result = photonics.interface(stripes, InterfaceSettings(along=1, shift=(1, 0), steps=4))
    assert len(result.mode_k) == len(result.fields) == 0
    assert result.error < 0.01  # although the bands are exactly degenerate at B and A
    assert plots.plot_interface_modes(result).axes


@pytest.mark.programs
@pytest.mark.parametrize(("polarization", "sign", "level"), [("tm", 1, 23), ("te", -1, np.nan)])
def test_mpb_finds_the_interface_modes_in_a_supercell(tmp_path, polarization, sign, level):
    profile = Crystals.from_coefficients([[sign] * 3], components=[(1, 0), (0, 1), (1, 1)], lattice=HEXAGONAL)
    crystal = photonics.make_two_tone(profile, 1, 12, level)
    result = photonics.interface(crystal, InterfaceSettings(polarization=polarization, steps=4, k=0.5))
    cell = np.fft.fftshift(crystal.geometry.sample_permittivity(512)[0])[1::2, 1::2]  # at the pixel centres
    supercell = np.hstack([np.tile(np.roll(cell, 128, axis=1), 5), np.tile(cell, 5)])
    # MPB mirrors an array at its border, so the interfaces are moved away from it.
    np.save(tmp_path / "permittivity.npy", np.roll(supercell, 640, axis=1))
    command = [mpb.find_interpreter(), "-c", SUPERCELL_SCRIPT, json.dumps([crystal.lattice, polarization])]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    lower, upper = result.bulk[-1, [0, 1], [1, 0]]
    in_gap = [value for value in np.load(tmp_path / "frequencies.npy") if 1.01 * lower < value < 0.99 * upper]
    assert in_gap
    assert in_gap == pytest.approx(result.field_frequencies.repeat(2), rel=0.015)  # one mode per interface
