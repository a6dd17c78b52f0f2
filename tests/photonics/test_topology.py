"""Wilson loops, Chern numbers, corner charges and Dirac points of photonic crystals."""

import json
from dataclasses import replace

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.photonics import Circle, Gyromagnetic, Shapes, TopologySettings
from aiida_topoml.plotting import photonic_topology as plots
from aiida_topoml.symmetry import P2

SQUARE, HEXAGONAL = ((1, 0), (0, 1)), ((1, 0), (0.5, np.sqrt(0.75)))
GARNET = Gyromagnetic(mu=14, kappa=12.4)
COARSE = TopologySettings(steps=10)


def build_rods(permittivity, *circles, lattice=SQUARE, background=1):
    return photonics.from_shapes(Shapes(lattice, permittivity, background, circles=circles))


def build_ssh_crystal(offset):
    return build_rods(6.1, *(Circle(0.12, (x, y)) for x in (-offset, offset) for y in (-offset, offset)))


def build_wu_hu_crystal(distance):
    centres = distance * np.exp(1j * np.pi / 3 * np.arange(6))
    return build_rods(11.7, *(Circle(distance / 3, (z.real, z.imag)) for z in centres), lattice=HEXAGONAL)


def build_honeycomb(first_radius, second_radius, permittivity=11.7, background=1):
    circles = Circle(first_radius, (0, 3**-0.5)), Circle(second_radius, (0, -(3**-0.5)))
    return build_rods(permittivity, *circles, lattice=HEXAGONAL, background=background)


@pytest.fixture(scope="module")
def rods():
    return build_rods(8.9, Circle(0.2))


@pytest.fixture(scope="module")
def garnet():
    return build_rods(15, Circle(0.11))


@pytest.fixture(scope="module")
def holes():
    """A triangular lattice of holes, which has TM Dirac points at K and a TE gap."""
    profile = photonics.Crystals.from_coefficients(
        [[-1, -1, -1]], components=[(1, 0), (0, 1), (1, 1)], lattice=HEXAGONAL
    )
    return photonics.make_two_tone(profile, 1, 12)


@pytest.mark.parametrize(("shift", "order", "charge"), [((0, 0), 4, 0), ((1, 0), 2, 0), ((1, 1), 4, 0.25)])
def test_wannier_centre_of_square_rods_is_on_the_rod(rods, shift, order, charge):
    result = photonics.topology(photonics.shift_origin(rods, shift), COARSE)
    assert result.gap_edges == pytest.approx((0.3224, 0.4425), abs=2e-4)
    assert (result.status, result.chern, result.corner_charge) == ("gapped", 0, charge)
    assert (result.rotation_order, result.bulk_polarization) == (order, (shift[0] / 2, shift[1] / 2))
    np.testing.assert_allclose(result.wannier_centres[..., 0].T - result.bulk_polarization, 0, atol=1e-3)


@pytest.mark.parametrize(
    ("build_crystal", "options", "order", "charge"),
    [
        pytest.param(lambda: build_ssh_crystal(0.36), {}, 4, 1 / 4, id="expanded SSH"),
        pytest.param(lambda: build_ssh_crystal(0.14), {}, 4, 0, id="shrunken SSH"),
        pytest.param(lambda: build_wu_hu_crystal(1 / 2.9), {"band": 3}, 6, 1 / 2, id="expanded Wu-Hu"),
        pytest.param(lambda: build_wu_hu_crystal(0.32), {"band": 3}, 6, 0, id="shrunken Wu-Hu"),
        pytest.param(lambda: build_honeycomb(0.15, 0.15), {"band": 2}, 6, 2 / 3, id="honeycomb"),
        pytest.param(lambda: build_honeycomb(0.25, 0.19), {"band": 2}, 3, 1 / 3, id="valley"),
        pytest.param(
            lambda: build_rods(8.9, Circle(0.2, (0.5, 0.55)), lattice=((1, 0), (0, 1.1))),
            {},
            2,
            1 / 2,
            id="rectangular",
        ),
        pytest.param(
            lambda: build_rods(1, Circle(0.48, (0.5, 0.5)), background=12),
            {"polarization": "te"},
            4,
            1 / 4,
            id="TE holes",
        ),
        pytest.param(
            lambda: build_rods(15, Circle(0.11, (0.5, 0.5))),
            {"gyromagnetic": GARNET},
            4,
            1 / 4,
            id="gyromagnetic",
        ),
    ],
)
def test_corner_charge_follows_the_rotation_group(build_crystal, options, order, charge):
    result = photonics.topology(build_crystal(), replace(COARSE, **options))
    assert (result.status, result.reason, result.rotation_order) == ("gapped", None, order)
    assert result.corner_charge == pytest.approx(charge)
    assert f"C{order} corner charge" in plots.plot_wilson_loops(result).get_suptitle()


@pytest.mark.parametrize(
    ("arguments", "polarization"), [((0.25, 0.19), "tm"), ((0.21, 0.127, 1, 8.76), "te")]
)
def test_valley_crystal_has_a_quantised_polarization_and_no_corner_charge(arguments, polarization):
    result = photonics.topology(build_honeycomb(*arguments), replace(COARSE, polarization=polarization))
    assert (result.rotation_order, result.corner_charge) == (3, None)
    assert result.bulk_polarization == pytest.approx((2 / 3, 2 / 3))  # the position of the larger circle
    assert "termination" in result.reason


def test_record_without_rotation_order_loads_as_c2(rods):
    files = records.dump(photonics.topology(rods, COARSE))
    record = json.loads(files["record.json"])
    assert record["content"].pop("rotation_order") == 4
    files["record.json"] = json.dumps(record).encode()
    assert records.load(photonics.Topology, files.__getitem__).rotation_order == 2


def test_polarization_without_rotation_symmetry_follows_the_rod():
    result = photonics.topology(build_rods(8.9, Circle(0.2, (0.1, 0.3))), COARSE)
    assert result.bulk_polarization == pytest.approx((0.1, 0.3), abs=1e-3)
    assert (result.rotation_order, result.corner_charge) == (1, None)
    assert "no rotation symmetry about the origin" in result.reason


def test_degeneracy_leaves_the_invariants_undetermined(rods):
    result = photonics.topology(rods, replace(COARSE, band=2))
    assert (result.status, result.band_cherns, result.dirac_points) == ("undetermined", (0, None), ())
    assert "touch at A" in result.reason


def test_line_of_degeneracy_gives_no_dirac_points():
    """A cell of two rods is not primitive, so bands 1 and 2 are degenerate on the zone boundary."""
    result = photonics.topology(build_rods(8.9, Circle(0.15), Circle(0.15, (0.5, 0.5))), COARSE)
    assert (result.status, result.chern, result.dirac_points) == ("undetermined", None, ())


def test_dirac_points_of_a_triangular_lattice_are_at_k(holes):
    result = photonics.topology(holes, COARSE)
    assert (result.status, result.chern, result.bulk_polarization) == ("dirac", None, None)
    k_points = sorted(point.k for point in result.dirac_points)
    np.testing.assert_allclose(k_points, [(-1 / 3, 1 / 3), (1 / 3, -1 / 3)], atol=1e-3)
    assert [point.berry_phase for point in result.dirac_points] == pytest.approx([np.pi] * 2)
    assert plots.plot_dirac_bands(holes, result).axes


def test_te_wannier_centre_is_in_the_hole(holes):
    result = photonics.topology(photonics.shift_origin(holes, (0, 1)), replace(COARSE, polarization="te"))
    assert result.bulk_polarization == (0, 0.5)


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_berry_phases_agree_with_the_class_of_random_crystals(polarization):
    crystals = photonics.label(photonics.sample(8, seed=8), photonics.SolverSettings(polarization))
    for row, (band_class, c2) in enumerate(zip(crystals.labels.classes, crystals.labels.c2, strict=True)):
        result = photonics.topology(crystals, replace(COARSE, row=row))
        assert len(result.dirac_points) % 4 == (0 if P2.is_atomic_limit(band_class) else 2)
        if not result.dirac_points:
            assert result.bulk_polarization == tuple((1 - c2[1:3]) / 4)


def test_dirac_point_matches_the_published_figure(reference_data):
    reference = np.load(reference_data / "photonics" / "authors_sample.npz")
    smooth = photonics.Crystals.from_coefficients(reference["design_coeffs"][reference["dirac_index"]])
    result = photonics.topology(photonics.make_two_tone(smooth, 1, 12))
    point = min(result.dirac_points, key=lambda dirac_point: dirac_point.k)
    assert point.frequency == pytest.approx(reference["dirac_freq"], rel=2e-3)
    # The tolerance is the step of the reference grid.
    assert point.k == pytest.approx(reference["dirac_k"], abs=0.0025)


def test_chern_numbers_of_gyromagnetic_rods(garnet):
    result = photonics.topology(garnet, replace(COARSE, band=3, gyromagnetic=GARNET))
    assert (result.band_cherns, result.chern, result.bulk_polarization) == ((0, -1, 2), 1, None)
    # The winding number of the Wannier centres along R2 equals the Chern number.
    total = np.unwrap(result.wannier_centres[1].sum(axis=1)[[*range(10), 0]], period=1)
    assert total[-1] - total[0] == pytest.approx(1)


def test_chern_numbers_do_not_depend_on_the_handedness_of_the_lattice():
    crystal = build_rods(15, Circle(0.11), lattice=((0, 1), (1, 0)))
    result = photonics.topology(crystal, replace(COARSE, band=2, gyromagnetic=GARNET))
    assert result.gap_edges == pytest.approx((0.5277, 0.5763), abs=3e-4)
    assert result.band_cherns == (0, -1)


def test_unit_permeability_gives_the_non_magnetic_bands(rods):
    settings = photonics.BandsSettings(bands=2, steps=1)
    expected = photonics.compute_band_diagram(rods, settings)
    actual = photonics.compute_band_diagram(rods, replace(settings, gyromagnetic=Gyromagnetic(1, 0)))
    np.testing.assert_allclose(actual.frequencies, expected.frequencies, rtol=1e-3)
    assert actual.classes.tolist() == expected.classes.tolist() == [8, 0]


def test_gyromagnetic_material_is_refused_for_te_and_for_smooth_crystals(rods):
    for crystal, polarization, cause in [
        (rods, "te", "no effect on TE"),
        (photonics.sample(1, 0), "tm", "two-tone"),
    ]:
        with pytest.raises(InputError, match=cause):
            photonics.topology(crystal, TopologySettings(polarization=polarization, gyromagnetic=GARNET))
