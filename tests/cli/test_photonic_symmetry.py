"""The command `photonic symmetry`, and its node."""

from pathlib import Path

import pytest
from aiida import orm
from matplotlib import image

from aiida_topoml.data.band_symmetry import BandSymmetryData

VALLEY = """
lattice: [[1, 0], [0.5, 0.866025]]
permittivity: 11.7
circles: [{centre: [0, 0], radius: 0.25}, {centre: [0, 0.57735], radius: 0.19}]
"""


def test_result_is_printed_stored_and_plotted(topoml, data):
    Path("valley.yaml").write_text(VALLEY)
    result = topoml("photonic", "symmetry", "valley.yaml", "--bands", 1, "--json")
    (multiplet,) = result["multiplets"]
    assert result["plane_group"] == "p3m1"
    assert (multiplet["bands"], multiplet["kind"], multiplet["wyckoff_positions"]) == (
        [1, 1],
        "atomic",
        ["1a"],
    )
    assert multiplet["irreps"] == {"Γ": ["A1"], "M": ["A'"], "K": ["A"]}
    assert multiplet["gap"] == pytest.approx(0.107, abs=0.005)
    node = result["outputs"]["symmetry"]
    filters = BandSymmetryData.fields.attributes.plane_group == "p3m1"
    assert node in orm.QueryBuilder().append(BandSymmetryData, filters=filters, project="uuid").all(flat=True)
    details = data("show", node).stdout
    assert "Band 1: atomic, A1@1a" in details
    assert "(not quantised)" in details
    for figure in BandSymmetryData.get_figures():
        data("plot", node, "--figure", figure, "-o", f"{figure}.png")
        assert image.imread(f"{figure}.png").std() > 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bands 13", "12"),
        ("--polarization te --gyromagnetic 14 12", "no effect on TE"),
        ("", "one direction"),
    ],
)
def test_invalid_input_is_refused_before_any_process_runs(topoml, count_processes, options, message):
    Path("stripes.yaml").write_text(
        "lattice: [[1, 0], [0, 1]]\npermittivity: 9\npolygons: [[[0, 0], [1, 0], [1, 0.3], [0, 0.3]]]"
    )
    process_count = count_processes()
    assert message in topoml("photonic", "symmetry", "stripes.yaml", *options.split(), status=2).stderr
    assert count_processes() == process_count
