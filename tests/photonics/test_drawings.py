import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import Circle, Shapes, SolverSettings, TableSettings, from_shapes

SQUARE = ((1.0, 0.0), (0.0, 1.0))
K_POINTS = [(0.5, 0), (0.5, 0.5), (0.13, 0.31)]


def build_rods(centre=(0, 0)):
    return from_shapes(Shapes(SQUARE, permittivity=8.9, circles=(Circle(0.2, centre),)))


def build_box(left, right, bottom, top):
    return (left, bottom), (right, bottom), (right, top), (left, top)


def test_dielectric_rods_reproduce_textbook_gap():
    crystal = photonics.label(build_rods(), SolverSettings(frequencies=True))
    second = photonics.label(crystal, SolverSettings(band=2, frequencies=True)).labels
    assert crystal.labels.classes[0] == 8
    assert (crystal.labels.frequencies.max(), second.frequencies.min()) == pytest.approx(
        (0.3224, 0.4425), rel=1e-3
    )
    assert photonics.complete_gaps(crystal)[0] == pytest.approx(
        2 * (0.4425 - 0.3224) / (0.4425 + 0.3224), abs=3e-3
    )
    assert second.classes[0] == 0  # bands 2 and 3 are degenerate at A
    assert "A" in second.reason(0)


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_layers_reproduce_bragg_stack_frequencies(polarization):
    # A quarter-wave stack with indices 3 and 1: the gap at B is centred on 1/3 and is (4/π) asin(1/2) wide.
    stack = from_shapes(Shapes(SQUARE, permittivity=9, polygons=(build_box(-0.125, 0.125, -0.5, 0.5),)))
    actual = photonics.frequencies(stack, [(0.5, 0)], 2, SolverSettings(polarization))[0, 0]
    np.testing.assert_allclose(actual, [2 / 9, 4 / 9], rtol=1e-3)


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_crystal_without_c2_symmetry_has_bands_but_no_class(polarization):
    settings = SolverSettings(polarization, frequencies=True)
    displaced = photonics.label(build_rods(centre=(0.11, 0.27)), settings)
    assert displaced.labels.classes[0] == 0
    assert not displaced.labels.c2.any()
    assert "no C2 symmetry" in displaced.labels.reason(0)
    expected = photonics.frequencies(build_rods(), K_POINTS, 3, settings)
    np.testing.assert_allclose(photonics.frequencies(displaced, K_POINTS, 3, settings), expected, rtol=2e-3)
    np.testing.assert_allclose(displaced.labels.frequencies[0, [1, 3]], expected[0, :2, 0], rtol=2e-3)


def test_rods_at_other_c2_centres_equal_origin_shifts():
    for shift in [(1, 0), (0, 1), (1, 1)]:
        expected = photonics.shift_origin(photonics.label(build_rods()), shift)
        drawn = photonics.label(build_rods(centre=np.divide(shift, 2)))
        assert drawn.labels.classes == expected.labels.classes
        np.testing.assert_allclose(drawn.drawings, expected.drawings, atol=1e-9)


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_overlapping_and_abutting_shapes_equal_their_union(polarization):
    rectangle = (build_box(-0.3, 0.3, -0.2, 0.2),)
    parts = (
        build_box(-0.3, 0.0, -0.2, 0.2),
        build_box(0.0, 0.1234, -0.2, 0.2),
        build_box(0.1234, 0.25, -0.2, 0.2),
        build_box(1.2, 1.3, -0.2, 0.2),
    )
    settings = SolverSettings(polarization, frequencies=True)
    first, second = (
        photonics.label(from_shapes(Shapes(SQUARE, 1.0, 12.0, polygons=polygons)), settings).labels
        for polygons in (rectangle, parts)
    )
    assert first.classes[0] == second.classes[0] != 0
    np.testing.assert_allclose(first.frequencies, second.frequencies, rtol=3e-3)


@pytest.mark.parametrize("mode", ["1", "L", "RGBA"])
@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_image_frequencies_equal_those_of_its_shapes(polarization, mode):
    image = Image.new(mode, (200, 200), (0, 0, 0, 0) if mode == "RGBA" else "white")
    # An L shape has no mirror or rotation symmetry, so reversing an axis changes the bands.
    for corners in [(40, 30, 79, 149), (40, 110, 159, 149)]:
        ImageDraw.Draw(image).rectangle(corners, fill="black")
    file = io.BytesIO()
    image.save(file, "png")
    drawn = photonics.parse_crystals(file.getvalue(), "cell.png", TableSettings(SQUARE, (1, 12)))
    shapes = from_shapes(
        Shapes(SQUARE, 12, polygons=(build_box(-0.3, -0.1, -0.25, 0.35), build_box(-0.3, 0.3, -0.25, -0.05)))
    )
    actual, expected = (
        photonics.frequencies(crystal, K_POINTS, 2, SolverSettings(polarization))
        for crystal in (drawn, shapes)
    )
    np.testing.assert_allclose(actual, expected, rtol=5e-3)


def test_pixels_are_solid_squares():
    image = np.zeros((10, 10))
    image[[0, 9, 4, 5], [2, 7, 4, 5]] = image[:, [0, 9]] = 1
    rows, columns = np.nonzero(image[::-1])
    squares = tuple(
        build_box(x, x + 0.1, y, y + 0.1) for x, y in zip(columns / 10 - 0.5, rows / 10 - 0.5, strict=True)
    )
    drawn, expected = (
        photonics.from_image(image, 1, 12, SQUARE),
        from_shapes(Shapes(SQUARE, 12, polygons=squares)),
    )
    assert drawn.geometry.has_c2_symmetry[0]
    assert drawn.geometry.sample_permittivity(128).mean() == pytest.approx(1 + 11 * image.mean(), rel=2e-3)
    np.testing.assert_allclose(
        photonics.frequencies(drawn, K_POINTS, 2), photonics.frequencies(expected, K_POINTS, 2), rtol=1e-4
    )


@pytest.mark.parametrize("size", [20, 129, 384, 1000])
def test_centred_disc_is_symmetric_at_any_image_size(size):
    x, y = (np.mgrid[:size, :size] + 0.5) / size - 0.5
    assert photonics.label(photonics.from_image(np.hypot(x, y) < 0.3, 1, 12, SQUARE)).labels.classes[0] == 8


@pytest.mark.parametrize(
    ("pixels", "symmetric"),
    [
        (np.s_[100, 159], True),  # on the edge of the disc
        (np.s_[100, 120], False),  # a hole
        (np.s_[10, 99:101], False),  # a cut through the vein
    ],
)
def test_only_asymmetric_edge_pixels_are_symmetrised(pixels, symmetric):
    x, y = (np.mgrid[:200, :200] + 0.5) / 200 - 0.5
    image = (np.hypot(x, y) < 0.3) | (np.abs(y) < 0.005)
    image[pixels] ^= True
    assert photonics.from_image(image, 1, 12, SQUARE).geometry.has_c2_symmetry[0] == symmetric


@pytest.mark.parametrize("shape", [(87, 50), (175, 101), (347, 201)])
def test_splitting_caused_by_pixelation_gives_no_class(shape):
    # Hexagonal rods in a doubled cell, where band 1 is degenerate at B and Y.
    y, x = np.abs((np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1)) - 0.5)
    image = (np.hypot(x, y * 3**0.5) < 0.2) | (np.hypot(x - 0.5, (y - 0.5) * 3**0.5) < 0.2)
    labels = photonics.label(photonics.from_image(image, 1, 12, ((1, 0), (0, 3**0.5)))).labels
    assert labels.classes[0] == 0
    assert "B, Y" in labels.reason(0)


def test_unconverged_frequency_is_nan():
    thin = from_shapes(Shapes(SQUARE, 100, circles=(Circle(0.05),)))
    labels = photonics.label(thin, SolverSettings(band=6, frequencies=True)).labels
    assert np.isnan(labels.frequencies).all()
    assert "not resolved" in labels.reason(0)


def test_image_of_fourier_crystal_keeps_its_class(mpb_reference):
    crystal = photonics.make_two_tone(
        photonics.Crystals.from_coefficients(mpb_reference["twotone_coeffs"][0]), 1, 12
    )
    centres = np.fft.fftshift(crystal.geometry.sample_permittivity(1024)[0])[1::2, 1::2]
    drawn = photonics.from_image((centres.T[::-1] - 1) / 11, 1, 12, crystal.lattice)
    for polarization in ("tm", "te"):
        labels = photonics.label(drawn, SolverSettings(polarization, frequencies=True)).labels
        assert labels.classes[0] == mpb_reference[f"twotone_{polarization}_class"][0]
        np.testing.assert_allclose(
            labels.frequencies[0], mpb_reference[f"twotone_{polarization}_freq"][0, :, 0], rtol=1e-2
        )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "lattice: [[1, 0], [0, 1]]\ncircles: [{radius: 0.2}]", "'permittivity' is missing"),
        (
            "a.yaml",
            "lattice: [[1, 0], [0, 1]]\npermittivity: 9\ncircles: [{r: 0.2}]",
            "Unknown key 'circles.0.r'",
        ),
        (
            "a.yaml",
            "lattice: [[1, 0], [0, 1]]\npermittivity: 9\ncircles: [{radius: 200}]",
            "units of the lattice",
        ),
        (
            "a.yaml",
            "lattice: [[1, 0], [0, 1]]\npermittivity: 9\ncircles: [{radius: 0.9}]",
            "all of one material",
        ),
        ("a.yaml", "lattice: [[1, 0], [0, 1]]\npermittivity: -9\ncircles: [{radius: 0.2}]", "0 < LOW"),
        (
            "a.yaml",
            "{lattice: [[1,0],[0,1]], permittivity: 9, polygons: [[[0,0],[0.999,0],[0.999,1],[0,1]]]}",
            "slits",
        ),
        (
            "a.yaml",
            "{lattice: [[1,0],[0,1]], permittivity: 9, polygons: [[[0,0],[0.5,0.5],[0.5,0],[0,0.5]]]}",
            "crosses itself",
        ),
        ("a.yaml", "lattice: [[1, 0", "not valid YAML"),
        (
            "a.yaml",
            "permittivity: 9\ncircles: [{radius: 0.2}]\ncircles: [{radius: 0.1}]",
            "line 3 is repeated",
        ),
        (
            "a.yaml",
            "{lattice: [[1,0],[0,1]], permittivity: 9, circles: [{radius: .2, centre: [1e20,0]}]}",
            "origin",
        ),
        ("a.png", "", "--lattice"),
    ],
)
def test_invalid_drawings_raise_input_error(name, content, message):
    with pytest.raises(InputError, match=message):
        photonics.parse_crystals(content.encode(), name)


@pytest.mark.parametrize("radius", [0.2, 0.43])
@pytest.mark.parametrize("tones", [(12, 1), (1, 12)])
def test_c4_degenerate_te_bands_have_no_class(radius, tones):
    crystal = from_shapes(Shapes(SQUARE, *tones, circles=(Circle(radius),)))
    labels = [photonics.label(crystal, SolverSettings("te", band)).labels for band in (1, 2, 3)]
    odd_at_a = [
        actual for actual in labels if actual.c2[0, 3] == -1
    ]  # C4 makes these modes twofold degenerate.
    assert odd_at_a
    assert not any(actual.isolated[0, 3] or actual.classes[0] for actual in odd_at_a)
