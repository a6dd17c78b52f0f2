"""Exports of photonic crystals, and the selection of the gap for a wavelength."""

import io
import json
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import gdstk
import h5py
import numpy as np
import pytest
from matplotlib.path import Path

from aiida_topoml import photonics
from aiida_topoml.errors import InputError
from aiida_topoml.photonics import Circle, ExportSettings, Shapes
from aiida_topoml.photonics.solvers import mpb

HEXAGONAL = ((1, 0), (0.5, np.sqrt(0.75)))


@pytest.fixture(scope="module")
def designs():
    """A Dirac design, whose voids cross the cell boundary, and a gapped design."""
    return photonics.design(None, photonics.DesignSettings(targets=(7, 5), count=1, seed=3, etch=0)).crystals


@pytest.fixture(scope="module")
def holes():
    """A crystal whose material polygon has an interior ring."""
    return photonics.from_shapes(Shapes(((1, 0), (0.5, 0.87)), 1, background=12, circles=(Circle(0.4),)))


def get_pixel_centres(crystal, size):
    """Return the Cartesian pixel centres of the unit cell, in the order of an image."""
    line = (np.arange(size) + 0.5) / size - 0.5
    return np.stack(np.meshgrid(line, -line), axis=-1).reshape(-1, 2) @ crystal.lattice


def read_gds(tmp_path, crystal, **settings):
    exported = photonics.export(crystal, "gds", ExportSettings(**settings))
    (tmp_path / "crystal.gds").write_bytes(exported.content)
    return gdstk.read_gds(tmp_path / "crystal.gds"), exported.lattice_constant


@pytest.mark.parametrize(("row", "draw"), [(0, "material"), (1, "voids")])
def test_gds_round_trip_preserves_the_class_and_the_gap(designs, tmp_path, row, draw):
    library, lattice_constant = read_gds(tmp_path, designs, row=row, wavelength=1.55, array=(3, 3), draw=draw)
    (top,) = library.top_level()
    points = lattice_constant * get_pixel_centres(designs, 200)
    image = np.reshape(gdstk.inside(points, top.get_polygons()), (200, 200)) ^ (draw == "voids")
    relabelled = photonics.label(photonics.from_image(image, 1, 12, designs.lattice))
    assert relabelled.labels.classes[0] == designs.labels.classes[row]
    assert photonics.complete_gaps(relabelled)[0] == pytest.approx(designs.gaps[row], abs=0.005)
    assert library.unit == 1e-6
    assert lattice_constant / designs.checks.edges[row].mean() == pytest.approx(1.55)


def test_array_cells_abut_without_slivers(holes, tmp_path):
    library, _ = read_gds(tmp_path, holes, lattice_constant=0.4321, array=(4, 3))
    (merged,) = gdstk.boolean(library["ARRAY"].get_polygons(), [], "or", precision=1e-5)
    assert merged.area() == pytest.approx(12 * 0.4321**2 * (0.87 - np.pi * 0.4**2), rel=3e-3)


def test_svg_grids_and_table_describe_the_same_crystal(designs):
    def export_content(form, **options):
        return photonics.export(designs, form, ExportSettings(row=0, **options)).content

    grid = np.load(io.BytesIO(export_content("grid", resolution=64)))["permittivity"]
    with h5py.File(io.BytesIO(export_content("hdf5", resolution=64))) as file:
        assert (file["permittivity"][:] == grid).all()
    table = photonics.parse_crystals(export_content("table"), "crystal.csv")
    np.testing.assert_allclose(np.fft.fftshift(table.geometry.sample_permittivity(64)[0]), grid, atol=1e-4)
    drawing = ElementTree.fromstring(export_content("svg"))
    assert len(drawing.findall("{*}use")) == 9
    rings = [
        [tuple(map(float, point.split(","))) for point in ring.strip(" M").split()]
        for ring in drawing.find("{*}defs/{*}path").get("d").split("Z")[:-1]
    ]
    points = (np.mgrid[1:64, 1:64].reshape(2, -1).T / 64 - 0.5) @ designs.lattice * (1, -1)
    inside = sum(Path(ring).contains_points(points).astype(int) for ring in rings) % 2
    assert (inside == (grid[1:, 1:].ravel() > 6.5)).mean() > 0.995


def test_wavelength_is_refused_without_a_gap():
    overlapping = photonics.make_two_tone(photonics.sample(1, seed=0), 1, 1.2)
    with pytest.raises(InputError, match="overlap"):
        photonics.export(overlapping, "gds", ExportSettings(wavelength=1.55))


def build_holes(radius, background=13):
    return photonics.from_shapes(Shapes(HEXAGONAL, 1, background, circles=(Circle(radius),)))


def build_wu_hu_crystal(distance):
    centres = distance * np.exp(1j * np.pi / 3 * np.arange(6))
    circles = tuple(Circle(distance / 3, (z.real, z.imag)) for z in centres)
    return photonics.from_shapes(Shapes(HEXAGONAL, 11.7, circles=circles))


def export_at_wavelength(crystal, **options):
    return photonics.export(crystal, "gds", ExportSettings(wavelength=1.55, **options))


def test_complete_gap_is_selected_by_default():
    # Labels of the default band, at which this crystal has Dirac points, do not select the gap.
    exported = export_at_wavelength(photonics.label(build_holes(0.48)))
    assert exported.lattice_constant == pytest.approx(0.736, abs=0.001)
    assert "complete gap above TM band 2 and TE band 1" in str(exported.gap)


def test_complete_gap_is_the_intersection_of_the_tm_and_te_gaps():
    crystal = build_holes(0.45, background=12)
    complete = export_at_wavelength(crystal).gap
    tm_gap, te_gap = (
        export_at_wavelength(crystal, polarization=polarization, band=band).gap
        for polarization, band in (("tm", 2), ("te", 1))
    )
    assert te_gap.edges[0] < tm_gap.edges[0] < tm_gap.edges[1] < te_gap.edges[1]
    assert complete.edges == pytest.approx(tm_gap.edges)


@pytest.mark.parametrize(
    ("distance", "options"), [(1 / 2.9, {}), (1 / 2.9, {"band": 3}), (0.32, {"polarization": "tm"})]
)
def test_gap_above_band_3_of_a_wu_hu_crystal_is_selected(distance, options):
    exported = export_at_wavelength(build_wu_hu_crystal(distance), **options)
    assert (exported.gap.polarization, exported.gap.band) == ("tm", 3)
    assert exported.gap.width == pytest.approx(0.04, abs=0.002 if distance > 1 / 3 else 0.015)
    assert exported.lattice_constant == pytest.approx(1.55 * exported.gap.frequency)
    assert [gap.band for gap in exported.other_gaps] == ([] if "band" in options else [6])


def test_dirac_points_are_selected_on_request():
    exported = export_at_wavelength(build_holes(0.48), polarization="tm", band=1)
    assert exported.lattice_constant == pytest.approx(0.493, abs=0.001)
    assert "band touching above TM band 1" in str(exported.gap)


@pytest.mark.parametrize(
    ("build_crystal", "options", "candidates"),
    [
        (lambda: build_holes(0.48), {"band": 1}, "touching above TM band 1.*gap above TE band 1"),
        (
            lambda: build_wu_hu_crystal(1 / 3),
            {"polarization": "tm"},
            "touching above TM band 3.*gap above TM band 6",
        ),
    ],
)
def test_ambiguous_gap_is_refused_with_the_candidates(build_crystal, options, candidates):
    with pytest.raises(InputError, match=f"--polarization and --band.*{candidates}"):
        export_at_wavelength(build_crystal(), **options)


@pytest.mark.parametrize(
    ("form", "options", "cause"),
    [
        ("grid", {"draw": "voids"}, "--draw"),
        ("table", {"array": (2, 2)}, "--array"),
        ("svg", {"resolution": 64}, "--resolution"),
        ("svg", {"band": 2}, "add --wavelength"),
    ],
)
def test_option_without_effect_is_refused(holes, form, options, cause):
    with pytest.raises(InputError, match=cause):
        photonics.export(holes, form, ExportSettings(**options))


def test_mask_that_would_lose_a_significant_slit_is_refused():
    upper = ((-0.05, 0.001), (0.05, 0.001), (0.05, 0.3), (-0.05, 0.3))
    polygons = (upper, tuple((-x, -y) for x, y in upper))
    crystal = photonics.from_shapes(Shapes(((1, 0), (0, 0.6)), 12, polygons=polygons))
    with pytest.raises(InputError, match="not resolved"):
        photonics.export(crystal, "gds", ExportSettings(lattice_constant=0.5))


def test_mpb_script_contains_no_user_text(designs):
    named = replace(designs[1:], names=np.array(['"""; raise SystemExit #']))
    source = photonics.export(named, "mpb").content.decode()
    compile(source, "script", "exec")
    assert "SystemExit" not in source


@pytest.mark.programs
@pytest.mark.parametrize("kind", ["dirac", "gap", "drawn te", "smooth"])
def test_mpb_script_reproduces_the_class_and_the_gap(designs, holes, tmp_path, kind):
    crystal = {
        "dirac": designs[:1],
        "gap": designs[1:],
        "drawn te": photonics.label(holes, photonics.SolverSettings("te")),
        "smooth": photonics.label(photonics.sample(1, seed=1)),
    }[kind]
    (tmp_path / "solve.py").write_bytes(photonics.export(crystal, "mpb").content)
    output = subprocess.check_output([mpb.find_interpreter(), "solve.py"], cwd=tmp_path, text=True)
    result = json.loads(output.splitlines()[-1])
    assert result["class"] == result["expected"]["class"] == crystal.labels.classes[0]
    assert result["gap"] == pytest.approx(photonics.complete_gaps(crystal)[0], abs=0.01)
