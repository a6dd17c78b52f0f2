from pathlib import Path

import numpy as np
import pytest

from aiida_topoml import photonics
from aiida_topoml.photonics.classification.bands import get_default_path
from aiida_topoml.photonics.classification.gaps import search_band_edges
from aiida_topoml.photonics.solvers import create_solver
from aiida_topoml.symmetry import P2, find_point_operations

CASES = Path(__file__).parents[1] / "cases" / "photonics"
HEXAGONAL = np.array([(1, 0), (0.5, 3**0.5 / 2)])


@pytest.mark.parametrize("polarization", ["tm", "te"])
def test_frequencies_at_any_k_equal_mpb_at_the_symmetric_points(mpb_reference, polarization):
    crystals = photonics.Crystals.from_coefficients(mpb_reference["hard_coeffs"][:5])
    actual = photonics.frequencies(
        crystals, P2.k_points + np.array([2, -1]), 3, photonics.SolverSettings(polarization)
    )
    np.testing.assert_allclose(actual, mpb_reference[f"hard_{polarization}_freq"][:5], rtol=1e-4)


def test_bands_reproduce_figure_1_of_paper(reference_data):
    authors = np.load(reference_data / "photonics" / "authors_sample.npz")
    crystal = photonics.Crystals.from_coefficients(authors["fig1_coeffs"])
    actual = photonics.frequencies(crystal, authors["fig1_kpoints"], 10)[0]
    np.testing.assert_allclose(actual, authors["fig1_tm_freq"], atol=1e-4)


def test_band_diagram_includes_c2_eigenvalues(mpb_reference):
    diagram = photonics.compute_band_diagram(
        photonics.Crystals.from_coefficients(mpb_reference["hard_coeffs"][0]),
        photonics.BandsSettings(bands=3),
    )
    assert (diagram.c2 == mpb_reference["hard_tm_c2"][0]).all()
    np.testing.assert_allclose(
        diagram.frequencies[diagram.corners[1]], mpb_reference["hard_tm_freq"][0, 1], rtol=1e-5
    )


def test_gap_search_agrees_with_dense_grid():
    crystals = photonics.label(photonics.make_two_tone(photonics.sample(10, seed=6, amplitudes=[1]), 1, 12))
    grid = photonics.frequencies(crystals, np.mgrid[0:11, 0:20].reshape(2, -1).T / 20, 2, effort=1)
    top, bottom = grid[..., 0].max(axis=1), grid[..., 1].min(axis=1)
    gaps = photonics.complete_gaps(crystals)
    # A finite grid gives an upper bound on the gap.
    assert (gaps <= 2 * (bottom - top) / (bottom + top) + 1e-3).all()
    assert (gaps >= 2 * (bottom - top) / (bottom + top) - 0.03).all()
    assert (gaps[~P2.is_atomic_limit(crystals.labels.classes)] <= 0).all()


def test_diagram_error_bounds_high_order_components():
    crystal = photonics.Crystals.from_coefficients([1, 1, 1, 6], components=[(0, 1), (1, 0), (1, 1), (8, 0)])
    diagram = photonics.compute_band_diagram(
        crystal, photonics.BandsSettings(polarization="te", bands=1, steps=1)
    )
    # From 1,500 plane waves with the inverse of the permittivity matrix.
    assert diagram.frequencies[1, 0] == pytest.approx(0.1293, rel=diagram.error + 1e-3)
    assert diagram.error < 0.05


def test_frequencies_scale_with_lattice_constant():
    def solve_near_gamma(unit):
        crystal = photonics.Crystals.from_coefficients(np.full(9, 0.3), lattice=unit * np.eye(2))
        return unit * photonics.frequencies(crystal, [(0, 0), (0.02, 0)], 2)

    np.testing.assert_allclose(solve_near_gamma(500), solve_near_gamma(1), rtol=1e-6)


def read_case(name):
    return photonics.parse_crystals((CASES / name).read_bytes(), name)


def build_honeycomb_in_rotated_unreduced_cell():
    rotation = np.array([(0.8, 0.6), (-0.6, 0.8)])
    circles = tuple(
        photonics.Circle(0.2, tuple(sign * HEXAGONAL.sum(axis=0) / 3 @ rotation)) for sign in (1, -1)
    )
    lattice = np.array([(1, 0), (-2, 1)]) @ HEXAGONAL @ rotation
    return photonics.from_shapes(photonics.Shapes(lattice, 9, circles=circles))


@pytest.mark.parametrize(
    "build_crystal", [lambda: read_case("honeycomb.yaml"), build_honeycomb_in_rotated_unreduced_cell]
)
def test_default_path_passes_through_dirac_point_at_k(build_crystal):
    diagram = photonics.compute_band_diagram(build_crystal(), photonics.BandsSettings(bands=2, steps=1))
    assert diagram.corner_names == ["Γ", "B", "K", "A", "K′", "Y", "Γ", "K"]
    np.testing.assert_allclose(*diagram.frequencies[[2, 4]].T, rtol=5e-4)
    assert diagram.gaps == {}


@pytest.mark.parametrize("lattice", [((1, 0), (0, 1)), ((0, 2), (1, 0)), ((0.6, 0.8), (-1.6, 1.2))])
def test_default_path_of_rectangular_lattice_is_gamma_b_a_y_gamma_a(lattice):
    assert get_default_path(lattice).tolist() == [[0, 0], [0.5, 0], [0.5, 0.5], [0, 0.5], [0, 0], [0.5, 0.5]]


@pytest.mark.parametrize("second", [(0.5, 0.8), (-0.5, 0.866), (0.3, 1.4), (1, 1), (-1.3, 0.7), (0.1, -0.4)])
def test_default_path_follows_zone_boundary_through_all_c2_points(second):
    lattice = ((1, 0), second)
    path, reciprocal = get_default_path(lattice), np.linalg.inv(lattice).T
    assert {tuple(k) for k in P2.k_points} <= {tuple(k) for k in path % 1}
    boundary = np.vstack([path[1:-2], (path[1:-3] + path[2:-2]) / 2])
    vectors = np.mgrid[-4:5, -4:5].reshape(2, -1).T
    distances = np.sort(np.linalg.norm((boundary[:, None] - vectors) @ reciprocal, axis=-1))
    # A point of the boundary is as close to another reciprocal lattice vector as to Γ.
    np.testing.assert_allclose(distances[:, :2].T, [np.linalg.norm(boundary @ reciprocal, axis=1)] * 2)


def test_diagram_reports_no_gap_for_dirac_points_between_sampled_k_points():
    circles = (photonics.Circle(0.15, (0.47, 0.31)), photonics.Circle(0.15, (-0.47, -0.31)))
    strained = photonics.from_shapes(photonics.Shapes(HEXAGONAL, 11.7, circles=circles))
    diagram = photonics.compute_band_diagram(strained, photonics.BandsSettings(bands=2, steps=1))
    assert diagram.frequencies[:, 1].min() > 1.01 * diagram.frequencies[:, 0].max()
    assert diagram.gaps[1] <= 0


def test_diagram_gap_of_rods_equals_textbook_value():
    rods = photonics.from_shapes(photonics.Shapes(((1, 0), (0, 1)), 8.9, circles=(photonics.Circle(0.2),)))
    diagram = photonics.compute_band_diagram(rods, photonics.BandsSettings(bands=3, steps=2))
    assert diagram.gaps == {1: pytest.approx(2 * (0.4425 - 0.3224) / (0.4425 + 0.3224), abs=3e-3)}


def test_gap_search_covers_both_signs_of_k_without_reciprocity():
    # A gyromagnetic crystal without C2 symmetry has f(k) ≠ f(−k).
    circles = (photonics.Circle(0.14, (0.5, 0.2887)), photonics.Circle(0.07, (-0.5, -0.2887)))
    geometry = photonics.from_shapes(photonics.Shapes(HEXAGONAL, 15, circles=circles)).geometry
    for kappa in (0.5, -0.5):
        solver = create_solver(geometry, "tm", 2, gyromagnetic=photonics.Gyromagnetic(1, kappa))
        valleys = solver.compute_frequencies([(2 / 3, 1 / 3), (1 / 3, 2 / 3)], effort=0)[0]
        lower, upper = search_band_edges(solver, np.array([False]), effort=0)[0][0]
        assert abs(valleys[0, 0] / valleys[1, 0] - 1) > 1e-3
        assert lower >= valleys[:, 0].max() - 1e-6
        assert upper <= valleys[:, 1].min() + 1e-6


@pytest.mark.parametrize("gyromagnetic", [None, photonics.Gyromagnetic(1, 0.5)])
@pytest.mark.parametrize("radius", [0.14, 0.07])
def test_symmetry_reduction_of_k_points_preserves_frequencies(gyromagnetic, radius):
    site = HEXAGONAL.sum(axis=0) / 3
    circles = (photonics.Circle(0.14, site), photonics.Circle(radius, -site))
    geometry = photonics.from_shapes(photonics.Shapes(HEXAGONAL, 15, circles=circles)).geometry
    k_points = np.array([0.62, 0.27]) @ find_point_operations(HEXAGONAL)
    reduced, unreduced = (  # Only a single crystal is reduced.
        create_solver(geometry[rows], "tm", 2, gyromagnetic=gyromagnetic).compute_frequencies(k_points, 1)[0]
        for rows in ([0], [0, 0])
    )
    np.testing.assert_allclose(reduced, unreduced, rtol=1e-3)
    assert len(np.unique(reduced[:, 0])) == (2 if gyromagnetic and radius != 0.14 else 1)
