from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import SolverSettings
from aiida_topoml.photonics.crystals import PAPER_COMPONENTS, PAPER_LATTICE
from aiida_topoml.photonics.solvers import create_mode_solver, create_solver
from aiida_topoml.symmetry import P2, UNDETERMINED

SQUARE = ((1, 0), (0, 1))


@pytest.mark.parametrize("band", [1, 2, 3])
@pytest.mark.parametrize("polarization", ["tm", "te"])
@pytest.mark.parametrize("name", ["smooth", "hard"])
def test_smooth_labels_and_frequencies_equal_mpb(mpb_reference, name, polarization, band):
    c2, safe, frequencies = (
        mpb_reference[f"{name}_{polarization}_{key}"][..., band - 1] for key in ("c2", "safe", "freq")
    )
    coefficients = mpb_reference[f"{name}_coeffs"]
    labels = photonics.classify(coefficients, polarization=polarization, band=band)
    assert safe.any()
    assert (labels.c2 == c2)[safe].all()
    if band == 1:
        assert (labels.classes == mpb_reference[f"{name}_{polarization}_class"]).all()
    labels = photonics.classify(coefficients, polarization=polarization, band=band, frequencies=True)
    np.testing.assert_allclose(labels.frequencies, frequencies, rtol=1e-6, atol=0)


@pytest.mark.parametrize("band", [1, 2, 3])
@pytest.mark.parametrize(("polarization", "accuracy"), [("tm", 1e-3), ("te", 1e-2)])
def test_two_tone_labels_and_frequencies_equal_mpb(mpb_reference, polarization, accuracy, band):
    c2, safe, frequencies = (
        mpb_reference[f"twotone_{polarization}_{key}"][..., band - 1] for key in ("c2", "safe", "freq")
    )
    labels = photonics.classify(
        mpb_reference["twotone_coeffs"],
        two_tone=(1, 12),
        polarization=polarization,
        band=band,
        frequencies=True,
    )
    assert (labels.c2 == c2)[safe].all()
    np.testing.assert_allclose(labels.frequencies, frequencies, rtol=accuracy)


def test_default_level_is_profile_median(mpb_reference):
    crystals = photonics.Crystals.from_coefficients(mpb_reference["twotone_coeffs"])
    levels = photonics.make_two_tone(crystals, 1, 12).two_tone.level
    np.testing.assert_allclose(levels, mpb_reference["twotone_level"], rtol=1e-12)


@pytest.mark.parametrize("polarization", ["tm", "te"])
@pytest.mark.parametrize("band", [1, 2])
def test_bounds_contain_reference_frequency_at_every_basis_size(mpb_reference, polarization, band):
    crystals = photonics.Crystals.from_coefficients(mpb_reference["hard_coeffs"])
    exact = mpb_reference[f"hard_{polarization}_freq"][..., band - 1]
    solver, is_pending = (
        create_solver(crystals.geometry, polarization, band),
        np.ones((len(crystals), 4), bool),
    )
    for resolution in solver.get_resolutions()[:4]:
        for rows, point, bounds in solver.bound_frequencies(is_pending, resolution):
            frequency, error, _ = bounds.compute_frequency(band)
            assert (np.abs(frequency - exact[rows, point]) <= error + 1e-9).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    polarization=st.sampled_from(["tm", "te"]),
    band=st.integers(1, 4),
    mean=st.floats(1.02, 3),
    second=st.tuples(st.floats(-0.9, 0.9), st.floats(0.4, 2.5)),
)
def test_coarse_and_fine_splittings_agree_within_their_errors(seed, polarization, band, mean, second):
    coefficients = np.random.default_rng(seed).uniform(-1, 1, (3, 9))
    coefficients[0] = np.abs(coefficients[0]) * -1  # The minima of all its waves coincide at the origin.
    # The minimum permittivity ranges from nearly zero to two thirds of the mean.
    crystal = {"mean": mean * 2 * np.abs(coefficients).sum(axis=1), "lattice": ((1, 0), second)}
    coarse, fine = (
        photonics.classify(coefficients, polarization=polarization, band=band, tolerance=tolerance, **crystal)
        for tolerance in (1.0, 1e-3)
    )
    assert (np.abs(coarse.splittings - fine.splittings) <= coarse.errors + fine.errors).all()
    assert ((coarse.classes == fine.classes) | (coarse.classes == 0)).all()
    assert coarse.classes[1:].all()


@pytest.mark.parametrize("level", [17.0, 20.0, 24.0])
def test_two_tone_error_estimates_bound_refinement_change(level):
    coefficients = photonics.sample(12, seed=3, amplitudes=[1]).coefficients
    coarse, fine = (
        photonics.classify(
            coefficients, two_tone=(1, 12), level=level, frequencies=True, frequency_tolerance=value
        )
        for value in (1.0, 2e-3)
    )
    assert (
        np.abs(coarse.frequencies - fine.frequencies) <= coarse.frequency_errors + fine.frequency_errors
    ).all()


@pytest.mark.parametrize("band", [1, 2])
@pytest.mark.parametrize("shift", P2.origin_shifts[1:])
def test_origin_shift_transforms_eigenvalues_by_equation_2(shift, band):
    solver_settings = SolverSettings(band=band)
    crystals = photonics.label(photonics.sample(60, seed=4), solver_settings)
    expected = photonics.shift_origin(crystals, shift)
    assert (photonics.label(expected, solver_settings).labels.c2 == expected.labels.c2).all()
    assert (expected.labels.classes != crystals.labels.classes).all()


def test_basis_change_permutes_k_points():
    coefficients = photonics.sample(20, seed=5).coefficients
    first, second = np.array(PAPER_LATTICE)
    other = {"lattice": (first, first + second), "components": [(m, m + n) for m, n in PAPER_COMPONENTS]}
    expected = photonics.classify(coefficients).c2[:, [0, 3, 2, 1]]
    assert (photonics.classify(coefficients, **other).c2 == expected).all()


def test_uniform_medium_has_light_lines_and_no_class():
    labels = photonics.classify(np.zeros(9), mean=4.0, lattice=SQUARE, frequencies=True)
    np.testing.assert_allclose(labels.frequencies[0], np.array([0, 0.5, 0.5, 0.5**0.5]) / 2, rtol=1e-9)
    assert labels.classes[0] == UNDETERMINED
    assert labels.c2[0].tolist() == [1, 0, 0, 0]
    assert "touches another at B, Y, A" in labels.reason(0)


def test_degeneracy_within_one_parity_gives_no_class():
    # With fourfold symmetry the two odd modes at A are degenerate.
    second = photonics.classify([1, 1, 0.3, 0.3, 0, 0, 0, 0, 0], lattice=SQUARE, mean=6.0, band=2)
    assert second.c2[0, 3] == -1
    assert second.classes[0] == UNDETERMINED
    assert "A" in second.reason(0)


def test_sampled_crystal_is_independent_of_batch():
    family = photonics.SamplingSettings(count=50, seed=9)
    full_batch, subset = (
        photonics.sample_crystals(family),
        photonics.sample_crystals(replace(family, count=7), start=31),
    )
    assert (full_batch.coefficients[31:38] == subset.coefficients).all()
    assert (np.abs(full_batch.coefficients).max(axis=1) <= full_batch.amplitudes).all()
    assert (photonics.label(full_batch).labels.classes[31:38] == photonics.label(subset).labels.classes).all()


def test_negative_permittivity_between_grid_points_is_rejected():
    crystal = {"components": [(3, 0), (0, 1), (1, 0)], "lattice": SQUARE}
    u = np.linspace(0, 1, 200_001)
    lowest = (2 * np.cos(6 * np.pi * u) - 1.4 * np.cos(2 * np.pi * u)).min() - 1
    with pytest.raises(InputError, match="must stay above 0"):
        photonics.classify([1, 0.5, -0.7], mean=-lowest - 1e-3, **crystal)
    assert photonics.classify([1, 0.5, -0.7], mean=-lowest + 0.01, **crystal).c2[0, 2] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coefficients": np.ones((2, 8))}, "9 columns"),
        ({"coefficients": np.full(9, np.nan)}, "finite"),
        ({"polarization": "tem"}, "'tm' or 'te'"),
        ({"band": 0}, "band .* greater than or equal to 1"),
        ({"level": 21}, "give `two_tone`"),
        ({"two_tone": (0, 12)}, "0 < LOW"),
        ({"lattice": ((1, 0), (2, 0))}, "degenerate"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        photonics.classify(**{"coefficients": np.full(9, 0.1), **arguments})


@pytest.mark.parametrize("polarization", ["tm", "te"])
@pytest.mark.parametrize("is_two_tone", [False, True])
def test_mode_fields_obey_bloch_theorem_and_have_labelled_parity(polarization, is_two_tone):
    crystal = photonics.sample(1, seed=2, amplitudes=[1])
    crystal = photonics.make_two_tone(crystal, 1, 12) if is_two_tone else crystal
    solver = create_mode_solver(crystal.geometry, polarization, band_count=2)
    points, k = np.random.default_rng(0).random((200, 2)), np.array([0.13, 0.31])
    fields, translated = np.split(
        solver.evaluate_fields(k, np.vstack([points, points + np.array([1, 2])])), 2
    )
    np.testing.assert_allclose(translated, fields * np.exp(2j * np.pi * k @ (1, 2)), atol=1e-9)
    vectors = solver.compute_modes(k)[1]
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(2), atol=1e-9)
    expected = photonics.label(crystal, SolverSettings(polarization)).labels.c2[0]
    for k_point, parity in zip(P2.k_points, expected, strict=True):
        field, rotated = np.split(solver.evaluate_fields(k_point, np.vstack([points, -points]))[:, 0], 2)
        assert np.vdot(field, rotated) / np.vdot(field, field) == pytest.approx(parity, abs=0.02)
        assert solver.compute_parities(k_point)[0] == pytest.approx(parity, abs=0.02)
