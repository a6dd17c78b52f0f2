"""Design by the recipe of the photonic paper."""

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import DesignSettings
from aiida_topoml.photonics.inverse_design import recipe
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.symmetry import P2


@pytest.fixture(scope="module")
def designs(small_formulas):
    return photonics.design(small_formulas, DesignSettings(objective="formula", count=5, seed=2))


def test_designs_are_distinct_half_filled_and_in_their_class(designs):
    crystals = designs.crystals
    relabelled = photonics.label(crystals, photonics.SolverSettings(tolerance=0.2))
    assert relabelled.labels.classes.tolist() == np.repeat(np.arange(1, 9), 5).tolist()
    np.testing.assert_allclose(crystals.geometry.sample_permittivity(128).mean(axis=(1, 2)), 6.5, atol=0.05)
    distances = np.linalg.norm(crystals.coefficients[:, None] - crystals.coefficients, axis=-1)
    assert distances[np.triu_indices(len(crystals), 1)].min() > 0.2


def test_relabelling_another_band_drops_the_gaps(designs):
    assert photonics.label(designs.crystals[:2]).gaps is not None
    assert photonics.label(designs.crystals[:2], photonics.SolverSettings(band=2)).gaps is None


def test_yield_counts_every_initial_crystal(designs):
    summary = designs.summary()
    assert summary["yield"] == 40 / sum(designs.drawn.values())
    assert summary["yield"] > 0.7  # chance is one in eight
    assert summary["short"] == []


def test_designs_do_not_depend_on_the_requested_count(small_formulas, designs):
    subset = photonics.design(
        small_formulas, DesignSettings(objective="formula", targets=(3,), count=2, seed=2)
    ).crystals
    np.testing.assert_allclose(subset.coefficients, designs.crystals.coefficients[10:12], atol=1e-8)


def test_unmet_count_returns_the_designs_that_were_found(small_formulas):
    settings = DesignSettings(
        objective="formula", targets=(4,), count=20, step=1e-9, extra_steps=0, draws_per_design=1
    )
    result = photonics.design(small_formulas, settings)
    assert result.summary()["short"] == [4]
    assert result.drawn == {4: 20}
    assert len(result.crystals) == result.found[4] < 20
    assert (result.crystals.labels.classes == 4).all()


def test_filter_agrees_with_the_solver(small_formulas):
    settings = DesignSettings(objective="formula", extra_steps=0, contrast=1.05)
    proposed = recipe.propose_designs(small_formulas, 4, 0, 300, settings)
    passed = recipe.passes_filter(small_formulas, proposed, 4)
    is_correct = photonics.label(proposed).labels.classes == 4
    assert 20 < passed.sum() < 280
    assert is_correct[passed].mean() > 0.9 > 0.3 > is_correct[~passed].mean()


def test_recipe_keeps_its_class_over_the_published_contrasts(small_formulas):
    result = photonics.measure_recipe_accuracy(small_formulas, count=12, seed=5)
    assert result.stages == ("smooth", "low contrast", "2", "4", "6", "8", "10", "12")
    assert (result.tried[0] == 12).all()
    assert (result.correct.sum(axis=1) > 0.92 * result.tried.sum(axis=1)).all()


def test_published_counts_of_correct_designs_are_reproduced(reference_data):
    reference = np.load(reference_data / "photonics" / "authors_sample.npz")
    smooth = photonics.Crystals.from_coefficients(reference["design_coeffs"][reference["design_kept"]])
    targets = reference["design_class"][reference["design_kept"]]
    for contrast, counts in zip(reference["contrasts"], reference["design_correct_counts"], strict=True):
        classes = photonics.label(photonics.make_two_tone(smooth, 1, contrast)).labels.classes
        np.testing.assert_allclose(np.bincount(targets[classes == targets], minlength=9)[1:], counts, atol=1)


def test_unknown_class_is_refused(small_formulas):
    with pytest.raises(InputError, match="Unknown class 9: band 1 has classes 1 to 8"):
        photonics.design(small_formulas, DesignSettings(targets=(9,)))


@pytest.mark.programs
def test_mpb_confirms_the_class_of_the_designs(designs):
    crystals = designs.crystals
    for row, expected in enumerate(crystals.labels.classes):
        parities = mpb.run_mpb(crystals.geometry[[row]], P2.k_points[1:], "tm", 2, 64).parities[:, 0]
        assert np.abs(parities).min() > 0.99
        assert P2.get_classes([1, *np.sign(parities)]) == expected


@pytest.mark.programs
def test_mpb_confirms_the_gaps_of_the_designs(designs):
    grid = np.mgrid[0:13, 0:24].reshape(2, -1).T / 24
    for row in (5, 10, 20, 35):
        frequencies = mpb.run_mpb(designs.crystals.geometry[[row]], grid, "tm", 2, 32, 1e-7).frequencies
        lower, upper = frequencies[:, 0].max(), frequencies[:, 1].min()
        assert designs.crystals.gaps[row] == pytest.approx(2 * (upper - lower) / (upper + lower), abs=0.01)
