"""Features thinner than the grid give a correct result, a valid error bound, or no result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import Circle, Shapes, SolverSettings
from aiida_topoml.photonics.solvers import create_solver

SQUARE = ((1, 0), (0, 1))
TE = SolverSettings("te")


def build_box(left, right, bottom, top):
    return (left, bottom), (right, bottom), (right, top), (left, top)


def build_cut_vein(slit_width):
    """Build the crystal of short_slit.yaml with another slit width."""
    inner, outer = 0.1029 - slit_width / 2, 0.1029 + slit_width / 2
    boxes = [(-0.5, 0.5, 0.46, 0.54), (0.471, 0.529, -0.5, 0.5), (-0.03, 0.03, -inner, inner)]
    polygons = tuple(build_box(*box) for box in [*boxes, (-0.03, 0.03, outer, 1 - outer)])
    return photonics.from_shapes(Shapes(SQUARE, 12, polygons=polygons))


def test_short_slit_is_undetermined_for_te_and_solved_for_tm():
    path = Path(__file__).parents[1] / "cases" / "photonics" / "short_slit.yaml"
    crystal = photonics.parse_crystals(path.read_bytes(), path.name)
    assert "too thin for the grid" in photonics.label(crystal, TE).labels.reason(0)
    with pytest.raises(InputError, match=r"thinner than 0.0052, such as the one at \(0.000, 0.10"):
        photonics.frequencies(crystal, [(0, 0.5)], 1, TE)
    tm = SolverSettings(frequencies=True)
    cut, uncut = (photonics.label(crystals, tm).labels for crystals in (crystal, build_cut_vein(0)))
    assert (np.abs(cut.frequencies - uncut.frequencies) <= cut.frequency_errors).all()
    assert cut.frequency_errors.max() < 0.01 * cut.frequencies.max()


def test_resolved_slit_changes_te_class():
    assert [photonics.label(build_cut_vein(width), TE).labels.classes[0] for width in (0, 0.006)] == [5, 8]


@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param({"circles": (Circle(0.4995),)}, id="gap between rods"),
        pytest.param(
            {"polygons": (build_box(0, 0.5, 0, 0.5), build_box(-0.5, 0, -0.5, 0))}, id="point contact"
        ),
        pytest.param(
            {"circles": (Circle(0.47),), "polygons": (build_box(0.4, 0.6, 0.0503, 0.0523),)}, id="thin bridge"
        ),
        pytest.param(
            {"polygons": (build_box(-0.5, 0.5, 0.3, 0.5), ((0, 0.299), (-0.3, -0.5), (0.3, -0.5)))},
            id="corner near an edge",
        ),
    ],
)
def test_te_frequencies_of_other_unresolved_features_are_rejected(shapes):
    with pytest.raises(InputError, match="not resolved"):
        photonics.frequencies(photonics.from_shapes(Shapes(SQUARE, 30, **shapes)), [(0.5, 0)], 1, TE)


@pytest.mark.parametrize(("size", "radius"), [(32, 0.41), (80, 0.37)])
def test_te_errors_cover_the_staircase_of_an_image(size, radius):
    v, u = (np.mgrid[:size, :size] + 0.5) / size - 0.5
    image = photonics.from_image(np.hypot(u, v) > radius, 1, 13, SQUARE)
    holes = photonics.from_shapes(Shapes(SQUARE, 1, 13, circles=(Circle(radius),)))
    actual, expected = (photonics.frequencies(crystal, [(0.5, 0)], 2, TE) for crystal in (image, holes))
    assert np.abs(actual / expected - 1).max() <= create_solver(image.geometry, "te", 2).geometry_errors[0]


def test_sharp_corners_are_not_thin_features():
    rhombus = photonics.from_shapes(
        Shapes(SQUARE, 12, polygons=(((0.4, 0), (0, 0.07), (-0.4, 0), (0, -0.07)),))
    )
    assert not rhombus.unresolved.any()
    assert photonics.label(rhombus, TE).labels.classes[0] != 0


def test_antialiased_slit_narrower_than_a_pixel_is_undetermined_for_te():
    image = np.zeros((100, 100))
    image[:, 47:53] = image[:, :3] = image[:, -3:] = image[:4] = image[-4:] = 1
    assert not photonics.from_image(image, 1, 12, SQUARE).unresolved.any()
    image[[39, 60], 47:53] = 0.8
    crystal = photonics.from_image(image, 1, 12, SQUARE)
    assert crystal.geometry.has_c2_symmetry[0]
    assert "too thin for the grid" in photonics.label(crystal, TE).labels.reason(0)


def test_slit_is_found_in_a_record_without_unresolved_points():
    uncut, cut = (replace(build_cut_vein(width), unresolved=None) for width in (0, 0.0015))
    assert not uncut.geometry.unresolved.any()
    assert "too thin for the grid" in photonics.label(cut, TE).labels.reason(0)


def test_unresolved_crystal_does_not_fail_its_batch():
    batch = photonics.concatenate_crystals([build_cut_vein(width) for width in (0, 0.002)])
    labelled = photonics.label(batch, TE)
    assert labelled.labels.classes.tolist() == [5, 0]
    assert np.isnan(photonics.complete_gaps(labelled)).tolist() == [False, True]


@pytest.mark.programs
@pytest.mark.parametrize("slit_width", [0.0056, 0.012])
def test_mpb_bounds_cover_a_slit_narrower_than_its_grid(slit_width):
    crystal = build_cut_vein(slit_width)
    expected = photonics.label(crystal, SolverSettings("te", tolerance=0.1)).labels.splittings[0, 2]
    solver = create_solver(crystal.geometry, "te", 1, "mpb")
    for resolution in solver.get_resolutions()[:2]:
        (result,) = solver.bound_frequencies(np.array([[False, False, True, False]]), resolution)
        splitting, error = result.bounds.compute_splitting(1)
        assert abs(splitting[0] - expected) <= error[0]


def compute_layer_band_edge(layers):
    """Compute the frequency of band 1 at the zone boundary from the transfer matrix of (ε, width) layers."""

    def compute_residual(frequency):
        matrix = np.eye(2)
        for permittivity, width in layers:
            index = np.sqrt(permittivity)
            phase = 2 * np.pi * frequency * index * width
            matrix = matrix @ [
                [np.cos(phase), np.sin(phase) / index],
                [-index * np.sin(phase), np.cos(phase)],
            ]
        return np.trace(matrix) / 2 + 1

    frequencies = np.linspace(0, 0.5, 2001)
    end = next(index for index, frequency in enumerate(frequencies) if compute_residual(frequency) < 0)
    return brentq(compute_residual, frequencies[end - 1], frequencies[end])


@pytest.mark.parametrize("contrast", [12, 100, 1000])
@pytest.mark.parametrize("wall_width", [8e-3, 2e-3, 4e-4])
@pytest.mark.parametrize("second", [0.6, 0.83])
def test_tm_bounds_cover_subpixel_walls_of_a_level_set(contrast, wall_width, second):
    # The maxima of −cos 2πu − second × cos 4πu become two walls.
    peak = -1 / (4 * second)
    start, end = np.arccos(peak + np.array([1, -1]) * np.pi * wall_width * np.sqrt(1 - peak**2)) / (2 * np.pi)
    profile = photonics.Crystals.from_coefficients(
        [-1, -second], components=[(1, 0), (2, 0)], mean=0, lattice=SQUARE
    )
    level = -2 * (np.cos(2 * np.pi * start) + second * np.cos(4 * np.pi * start))
    solver = create_solver(photonics.make_two_tone(profile, 1, contrast, level).geometry, "tm", band_count=1)
    wall = (contrast, end - start)
    expected = compute_layer_band_edge([(1, 2 * start), wall, (1, 1 - 2 * end), wall])
    for resolution in solver.get_resolutions()[:4]:
        (result,) = solver.bound_frequencies(np.array([[False, True, False, False]]), resolution)
        frequency, error, _ = result.bounds.compute_frequency(1)
        assert abs(frequency[0] - expected) <= error[0]


@pytest.mark.parametrize("slit_width", [2e-3, 5e-5])
def test_te_bounds_cover_thin_slits_of_a_level_set(slit_width):
    # The minima of cos 2πu + 0.6 cos 4πu, at cos 2πu = −1/2.4, become two slits.
    minimum = -1 / 2.4
    angles = np.arccos(minimum + np.array([1, -1]) * np.pi * slit_width * np.sqrt(1 - minimum**2))
    profile = photonics.Crystals.from_coefficients(
        [1, 0.6], components=[(1, 0), (2, 0)], mean=0, lattice=SQUARE
    )
    crystal = photonics.make_two_tone(profile, 1, 1000, 2 * np.cos(angles[0]) + 1.2 * np.cos(2 * angles[0]))
    solver = create_solver(crystal.geometry, "te", band_count=1)
    (result,) = solver.bound_frequencies(np.array([[False, False, True, False]]), solver.get_resolutions()[0])
    frequency, error, _ = result.bounds.compute_frequency(1)
    # The transfer matrix of the layers gives the frequency at Y.
    assert abs(frequency[0] - {2e-3: 0.0261680, 5e-5: 0.0165637}[slit_width]) <= error[0]
