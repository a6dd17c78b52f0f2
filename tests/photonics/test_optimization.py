"""Tests of solver-based design optimisation, feature sizes and etching."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import Crystals, DesignSettings
from aiida_topoml.photonics.classification import gaps
from aiida_topoml.photonics.inverse_design.level_set import LevelSetRasterizer
from aiida_topoml.photonics.inverse_design.spectrum import DifferentiableSolver
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.symmetry import P2

SQUARE = ((1.0, 0.0), (0.0, 1.0))
COARSE = photonics.TopologySettings(steps=8)
KINDS = {
    "free": {"targets": (2,), "count": 4},
    "half": {"targets": (8,), "count": 3, "fill": "half", "etch": 0},
    "thick": {"targets": (6,), "count": 2, "min_feature": 0.25, "etch": 0},
    "dirac": {"targets": (4,), "count": 3, "etch": 0},
    "te": {"targets": (5,), "count": 1, "polarization": "te", "etch": 0, "iterations": 30},
}


@cache
def get_designs(kind):
    return photonics.design(None, DesignSettings(seed=7, **KINDS[kind])).crystals


def compute_zone_gap(frequencies):
    return gaps.compute_relative_gaps(np.array([frequencies[:, 0].max(), frequencies[:, 1].min()]))


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_gradient_matches_finite_differences(polarization):
    crystal = photonics.sample(1, seed=3, amplitudes=[1])
    rasterizer = LevelSetRasterizer(crystal.lattice, crystal.components)
    solver = DifferentiableSolver(rasterizer, crystal.lattice, polarization, 1, 12.0, np.array([(0.3, 0.1)]))
    fill = rasterizer.rasterize_shapes(np.append(crystal.coefficients, 0.2)[None]).fill
    modes, rng = solver.compute_modes(fill), np.random.default_rng(0)
    weights, change = rng.normal(size=modes.log_frequencies.shape), 1e-6 * rng.normal(size=fill.shape)
    weights[:, 0, 0] = 0  # the zero mode
    above, below = (solver.compute_modes(fill + sign * change).log_frequencies for sign in (1, -1))
    expected = (weights * (above - below)).sum() / 2
    assert (solver.backpropagate_gradient(modes, weights) * change).sum() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("kind", "min_gap"), [("free", 0.47), ("half", 0.17), ("te", 0.45)])
def test_gaps_are_wide_and_in_the_target_class(kind, min_gap):
    crystals = get_designs(kind)
    band = photonics.SolverSettings(crystals.labels.polarization, tolerance=0.2)
    assert (
        photonics.label(crystals, band).labels.classes.tolist()
        == [*KINDS[kind]["targets"]] * KINDS[kind]["count"]
    )
    assert np.median(crystals.gaps) > min_gap
    assert (np.diff(crystals.gaps) <= 0).all()


def test_half_fill_constraint_holds():
    np.testing.assert_allclose(
        get_designs("half").geometry.sample_permittivity(128).mean(axis=(1, 2)), 6.5, atol=0.05
    )


def test_dirac_points_are_isolated_on_a_fine_grid():
    crystals = get_designs("dirac")
    assert np.median(crystals.checks.windows) > 0.13
    grid = np.mgrid[0:16, 0:30].reshape(2, -1).T / 30
    for frequencies, window in zip(
        photonics.frequencies(crystals, [*P2.k_points, *grid], 2, effort=1),
        crystals.checks.windows,
        strict=True,
    ):
        assert compute_zone_gap(frequencies) > -0.005
        assert compute_zone_gap(frequencies[:4]) == pytest.approx(window, abs=0.003)


def test_dirac_design_of_band_2_must_touch_band_3():
    settings = DesignSettings(targets=(6, 10), band=2, count=1, seed=11, etch=0, draws_per_design=1)
    designs = photonics.design(None, settings)
    above, below = (photonics.topology(designs.crystals[[row]], COARSE) for row in (0, 1))
    assert (above.status, below.status, designs.unmet) == ("dirac", "gapped", (10,))
    assert designs.crystals.gaps == pytest.approx([0, below.gap], abs=1e-3)


def test_designs_are_distinct():
    shapes = (get_designs("free").geometry.sample_permittivity(128) - 1) / 11
    differences = np.abs(shapes[:, None] - shapes).mean(axis=(2, 3))[np.triu_indices(len(shapes), 1)]
    assert differences.min() > 0.05 * shapes.mean(axis=(1, 2)).min()


def test_disc_of_the_minimum_feature_size_covers_material_and_voids():
    crystals, pixel = get_designs("thick"), 0.005
    assert len(crystals) == 2
    points = np.moveaxis(np.mgrid[-1:1:pixel, -1:1:pixel], 0, -1) @ np.linalg.inv(crystals.lattice)
    for row in range(len(crystals)):
        material = crystals.geometry[[row]].evaluate_level_set(points) > 0
        for region in (material, ~material):
            centres = ndimage.distance_transform_edt(region) * pixel > 0.125
            uncovered = region & (ndimage.distance_transform_edt(~centres) * pixel > 0.125 + 2 * pixel)
            assert not uncovered[60:-60, 60:-60].any()


def test_feature_size_of_stripes_and_of_small_islands():
    wave = Crystals.from_coefficients([[0.5, 0]], components=[(1, 0), (0, 1)], lattice=SQUARE)
    stripes = photonics.make_two_tone(wave, 1, 12, 20 + np.cos(np.pi * 0.3))
    np.testing.assert_allclose(photonics.compute_feature_sizes(stripes), [[0.3, 0.7]], atol=1e-6)
    waves = Crystals.from_coefficients([[0.5, 0.5]], components=[(1, 0), (0, 1)], lattice=SQUARE)
    islands = photonics.make_two_tone(waves, 1, 12, 21 + np.cos(np.pi * 0.04))
    np.testing.assert_allclose(photonics.compute_feature_sizes(islands), [[0.04, 0.96]], atol=5e-4)


def test_etching_changes_the_width_of_stripes():
    wave = Crystals.from_coefficients([[0.5]] * 3, components=[(1, 0)], lattice=SQUARE)
    stripes = photonics.make_two_tone(wave, 1, 12, 20 + np.cos(np.pi * np.array([0.3, 0.26, 0.34])))
    actual = photonics.frequencies(photonics.apply_etch_bias(stripes[:1], 0.02, -0.02), P2.k_points[1], 2)
    np.testing.assert_allclose(actual, photonics.frequencies(stripes[1:], P2.k_points[1], 2), rtol=2e-3)


def test_optimal_design_is_robust_to_etching():
    crystals = get_designs("free")
    assert (crystals.checks.etched_classes == 2).all()
    np.testing.assert_allclose(crystals.checks.etched_gaps, crystals.gaps[:, None].repeat(2, 1), atol=0.015)
    assert (crystals.checks.etched_gaps.mean(axis=1) < crystals.gaps).all()


def test_optimised_square_lattice_has_a_wider_gap_than_reference_rods():
    settings = DesignSettings(targets=(8,), count=1, contrast=8.9, lattice=SQUARE, etch=0)
    assert 0.314 < photonics.design(None, settings).crystals.gaps[0] < 0.34


def test_model_supplies_the_initial_crystals_and_the_design_space(small_formulas):
    crystals = photonics.design(small_formulas, DesignSettings(targets=(3,), count=1, etch=0)).crystals
    assert crystals.components == small_formulas.domain.components
    assert crystals.gaps[0] > 0.47
    with pytest.raises(InputError, match="for the polarization tm, not te"):
        photonics.design(small_formulas, DesignSettings(polarization="te"))


def test_unreachable_objective_returns_the_closest_candidates():
    settings = DesignSettings(targets=(4,), count=2, lattice=SQUARE, draws_per_design=1, etch=0)
    designs = photonics.design(None, settings)
    assert designs.summary()["unmet"] == [4]
    assert designs.summary()["yield"] == 0
    assert (designs.crystals.labels.classes == 4).all()
    assert (designs.crystals.gaps < -0.05).all()


def test_unreachable_feature_size_gives_no_design():
    settings = DesignSettings(targets=(4,), count=1, min_feature=0.47, draws_per_design=1, iterations=10)
    designs = photonics.design(None, settings)
    assert (len(designs.crystals), designs.summary()["short"]) == (0, [4])


@pytest.mark.programs
@pytest.mark.parametrize("kind", KINDS)
def test_mpb_confirms_class_and_gap(kind):
    crystal = get_designs(kind)[-1:]
    dirac_points = [point.k for point in photonics.topology(crystal).dirac_points]
    k_points = np.array([*P2.k_points, *np.mgrid[0:7, 0:12].reshape(2, -1).T / 12, *dirac_points])
    frequencies, parities, _ = mpb.run_mpb(
        crystal.geometry, k_points, crystal.labels.polarization, 2, 48, 1e-7
    )
    assert P2.get_classes([1, *np.sign(parities[1:4, 0])]) == crystal.labels.classes[0]
    assert compute_zone_gap(frequencies) == pytest.approx(crystal.gaps[0], abs=0.01)
