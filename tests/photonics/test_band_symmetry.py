"""Plane groups, irreps and multiplets of the standard crystals of topological photonics."""

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import Circle, Crystals, Gyromagnetic, Shapes, SymmetrySettings, analyze_symmetry
from aiida_topoml.photonics.band_symmetry.analysis import determine_kind
from aiida_topoml.photonics.band_symmetry.zone import WilsonLoops
from aiida_topoml.symmetry import P2, get_band_representations

SQUARE = ((1.0, 0.0), (0.0, 1.0))
HEXAGONAL = ((1.0, 0.0), (0.5, np.sqrt(3) / 2))
SIXFOLD_PHASES = np.exp(2j * np.pi * np.arange(6) / 6)


def to_points(values):
    return tuple((value.real, value.imag) for value in np.asarray(values, dtype=complex).tolist())


def build_rods(lattice, permittivity, radii, centres):
    circles = map(Circle, np.broadcast_to(radii, len(centres)).tolist(), to_points(centres), strict=True)
    return photonics.from_shapes(Shapes(lattice, permittivity, circles=tuple(circles)))


def build_wu_hu(distance):
    return build_rods(HEXAGONAL, 11.7, distance / 3, distance * SIXFOLD_PHASES)


def analyze_bands(crystals, bands, check_zone=True, **settings):
    return analyze_symmetry(crystals, SymmetrySettings(bands=bands, **settings), check_zone=check_zone)


def list_kinds(result):
    return [(multiplet.bands, multiplet.kind, multiplet.wyckoff_positions) for multiplet in result.multiplets]


def test_wu_hu_expansion_inverts_the_p_and_d_modes():
    shrunken, expanded = (analyze_bands(build_wu_hu(distance), 3) for distance in (0.32, 1 / 2.9))
    assert shrunken.plane_group == expanded.plane_group == "p6mm"
    assert [level.irreps for level in shrunken.levels["Γ"]] == [("A1",), ("E1",)]
    assert [level.irreps for level in expanded.levels["Γ"]] == [("A1",), ("E2",)]
    assert list_kinds(shrunken) == [((1, 1), "atomic", ("1a",)), ((2, 3), "atomic", ("1a",))]
    assert list_kinds(expanded) == [((1, 3), "atomic", ("3c",))]
    assert expanded.multiplets[0].gap == pytest.approx(0.04, abs=0.002)


def test_critical_wu_hu_crystal_is_reduced_to_its_honeycomb_cell():
    result = analyze_bands(build_wu_hu(1 / 3), 1)
    assert (result.plane_group, result.primitive_cell_count) == ("p6mm", 3)
    assert list_kinds(result) == [((1, 2), "atomic", ("2b",))]
    assert np.linalg.norm(result.lattice, axis=1) == pytest.approx(3**-0.5)


@pytest.mark.parametrize(("offset", "position", "centre"), [(0.14, "1a", 0.0), (0.36, "1b", 0.5)])
def test_ssh_wannier_centre_depends_on_the_given_origin(offset, position, centre):
    result = analyze_bands(
        build_rods(SQUARE, 6.1, 0.12, offset * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])), 3
    )
    assert (result.plane_group, result.origin) == ("p4mm", (0, 0))
    assert list_kinds(result) == [((1, 1), "atomic", (position,)), ((2, 3), "atomic", (position,))]
    assert result.wyckoff_sites[position] == ((centre, centre),)
    assert result.multiplets[0].wilson_loops.polarization == pytest.approx((centre, centre))


def test_valley_crystals_have_opposite_valley_chern_numbers():
    valley_cherns = []
    for sign in (1, -1):
        centres = sign * np.array([1j, -1j]) / np.sqrt(3)
        result = analyze_bands(build_rods(HEXAGONAL, 11.7, (0.25, 0.19), centres), 1)
        (multiplet,) = result.multiplets
        assert (result.plane_group, multiplet.kind) == ("p3m1", "atomic")
        # The Wannier centre is on the thicker rod.
        (site,) = result.wyckoff_sites[multiplet.wyckoff_positions[0]]
        offset = np.subtract(site, to_points(centres)[0]) @ np.linalg.inv(HEXAGONAL)
        assert offset == pytest.approx(np.rint(offset), abs=1e-3)
        valley_cherns.append(multiplet.berry_curvature.valley_cherns)
    value = valley_cherns[0][0]
    assert 0.1 < abs(value) < 0.5
    assert valley_cherns == pytest.approx(value * np.array([(1, -1), (-1, 1)]), abs=0.01)


def test_de_paz_bands_2_and_3_are_fragile_with_a_winding_wilson_loop():
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    ellipse = 1 / 3 + 0.2 * np.cos(angles) + 0.065j * np.sin(angles)
    polygons = tuple(to_points(phase * ellipse) for phase in SIXFOLD_PHASES)
    result = analyze_bands(photonics.from_shapes(Shapes(HEXAGONAL, 11.7, polygons=polygons)), 3)
    assert list_kinds(result) == [((1, 1), "atomic", ("1a",)), ((2, 3), "fragile", None)]
    loops = result.multiplets[1].wilson_loops
    assert (loops.chern, loops.euler) == (0, 1)
    assert np.histogram(loops.centres[0], bins=10, range=(0, 1))[0].all()


def test_yig_bands_are_stable_with_the_chern_numbers_of_the_berry_flux():
    result = analyze_bands(build_rods(SQUARE, 15, 0.11, [0]), 2, gyromagnetic=Gyromagnetic(mu=14, kappa=12.4))
    assert (result.plane_group, result.structure_group) == ("p4", "p4mm")
    assert list_kinds(result) == [((1, 1), "atomic", ("1a",)), ((2, 2), "stable", None)]
    assert [multiplet.wilson_loops.chern for multiplet in result.multiplets] == [0, -1]
    assert result.multiplets[1].berry_curvature.fluxes.sum() == pytest.approx(-2 * np.pi)


def test_te_irreps_treat_hz_as_a_pseudoscalar():
    holes = photonics.from_shapes(Shapes(HEXAGONAL, 1, 13, circles=(Circle(0.4),)))
    (multiplet,) = analyze_bands(holes, 1, check_zone=False, polarization="te").multiplets
    assert multiplet.irreps == {"Γ": ("A2",), "M": ("A2",), "K": ("A2",)}


@pytest.mark.parametrize("seed", range(2))
def test_multiplets_are_invariant_under_rotation_shift_and_change_of_basis(seed):
    rng = np.random.default_rng(seed)
    centres = (0.2 + 0.09j) * np.array([1, -1]), 0.5 + 0.6j + (0.2 - 0.09j) * np.array([1, -1])
    rotation, shift = np.exp(2j * np.pi * rng.random()), rng.random(2) @ (1, 1j)
    basis = np.array([[(1, 1), (0, 1)], [(0, 1), (1, -1)]][seed])
    original, transformed = (
        analyze_bands(build_rods(to_points(lattice), 10, 0.12, points), 4, check_zone=False)
        for lattice, points in (
            ((1, 1.2j), np.ravel(centres)),
            (rotation * basis @ (1, 1.2j), rotation * (np.ravel(centres) + shift)),
        )
    )
    assert original.plane_group == transformed.plane_group == "p2gg"
    for first, second in zip(original.multiplets, transformed.multiplets, strict=True):
        assert (first.bands, first.irrep_kind) == (second.bands, second.irrep_kind)
        assert first.margin == pytest.approx(second.margin, abs=first.error)


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_p2_irreps_equal_the_eigenvalues_of_the_class_numbers(polarization):
    crystals = Crystals.from_coefficients(np.random.default_rng(3).uniform(-1, 1, (8, 9)))
    labels = [
        photonics.label(crystals, photonics.SolverSettings(polarization, band)).labels for band in (1, 2)
    ]
    kinds = set()
    for row in range(len(crystals)):
        result = analyze_bands(crystals, 2, check_zone=False, row=row, polarization=polarization)
        assert (result.plane_group, result.origin, result.lattice) == ("p2", (0, 0), crystals.lattice)
        for multiplet, band_labels in zip(result.multiplets, labels, strict=True):
            assert [
                1 if multiplet.irreps[point] == ("A",) else -1 for point in P2.point_names
            ] == band_labels.c2[row].tolist()
            assert (multiplet.irrep_kind == "atomic") == P2.is_atomic_limit(band_labels.classes[row])
            kinds.add(multiplet.irrep_kind)
    assert kinds == {"atomic", "stable"}


def test_band_with_atomic_irreps_between_dirac_points_has_no_kind():
    crystals = Crystals.from_coefficients(np.random.default_rng(3).uniform(-1, 1, (16, 9)))
    classes = [
        photonics.label(crystals, photonics.SolverSettings("tm", band)).labels.classes for band in (1, 2)
    ]
    row = int(np.flatnonzero(~P2.is_atomic_limit(classes[0]) & P2.is_atomic_limit(classes[1]))[0])
    first, second = analyze_bands(crystals, 2, row=row).multiplets
    assert (first.kind, first.direct_gap, second.kind, second.irrep_kind) == ("stable", 0, None, "atomic")
    assert "Dirac points between bands 1 and 2" in second.reason


def test_splitting_within_the_error_gives_no_kind():
    crystal = build_rods(HEXAGONAL, 1.2, (0.2015, 0.2), np.array([1j, -1j]) / np.sqrt(3))
    result = analyze_bands(crystal, 1, check_zone=False)
    (multiplet,) = result.multiplets
    assert (result.plane_group, multiplet.bands, multiplet.irrep_kind) == ("p3m1", (1, 2), None)
    assert multiplet.margin < multiplet.error
    assert "bands 1 and 2 are not resolved at K" in multiplet.reason


def test_image_of_shifted_hexagonal_rods_has_their_group_and_origin():
    offsets = (np.moveaxis(np.indices((128, 128)), 0, -1)[..., ::-1] + 0.5) / 128 - 0.5 - (0.11, 0.07)
    image = np.linalg.norm(offsets @ HEXAGONAL, axis=-1)[::-1] < 0.22
    result = analyze_bands(photonics.from_image(image, 1, 9, HEXAGONAL), 1, check_zone=False)
    assert (result.plane_group, result.multiplets[0].irrep_kind) == ("p6mm", "atomic")
    assert result.origin == pytest.approx(np.dot((0.11, 0.07), HEXAGONAL), abs=2e-3)


@pytest.mark.parametrize("two_tone", [False, True])
def test_fourier_series_in_a_supercell_is_reduced(two_tone):
    crystal = Crystals.from_coefficients([2, 2], components=[(1, 1), (1, -1)], lattice=SQUARE, mean=10)
    result = analyze_bands(photonics.make_two_tone(crystal, 1, 9, 14) if two_tone else crystal, 1)
    assert (result.plane_group, result.primitive_cell_count) == ("p4mm", 2)
    assert list_kinds(result) == [((1, 1), "atomic", ("1a",))]


@pytest.mark.parametrize(
    ("coefficients", "message"), [([0, 0], "is uniform"), ([1, 0], "along one direction")]
)
def test_crystal_without_a_plane_group_is_refused(coefficients, message):
    with pytest.raises(InputError, match=message):
        analyze_bands(Crystals.from_coefficients(coefficients, components=[(1, 0), (0, 1)]), 1)


@pytest.mark.parametrize(
    ("time_reversal", "chern", "euler", "polarization", "expected"),
    [
        (True, 0, 0, (0, 0), "atomic"),
        (True, 0, 2, (0, 0), "fragile"),
        (True, 0, None, (0.5, 0), None),
        (False, 2, None, None, "stable"),
        (False, 1, None, None, None),
    ],
)
def test_wilson_loops_override_atomic_irreps(time_reversal, chern, euler, polarization, expected):
    representations = get_band_representations("p2", time_reversal)
    decompositions = representations.find_decompositions(2 * representations.vectors[0])
    loops = WilsonLoops((), (), chern, euler, polarization)
    multiplet = photonics.Multiplet((1, 2), irrep_kind="atomic", wilson_loops=loops)
    result = determine_kind(representations, multiplet, decompositions)
    assert result.get("kind") == expected
    assert ("reason" in result) == (expected != "atomic")
