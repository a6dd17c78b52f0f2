"""A stand-alone script that solves one crystal with MPB, and needs only pymeep."""

import inspect
from pprint import pformat
from string import Template

import numpy as np

from aiida_topoml.photonics.band_topology.invariants import topology
from aiida_topoml.photonics.band_topology.settings import MAX_BAND
from aiida_topoml.photonics.classification import gaps
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.exports.layout import trace_outline
from aiida_topoml.photonics.geometry import DistanceField
from aiida_topoml.photonics.solvers.mpb_runner import solve_bands

_FOURIER_TEMPLATE = Template('''\
MEAN, COEFFICIENTS = $mean, $coefficients


def evaluate_permittivity(u, v):
    """Evaluate the permittivity at r = u R1 + v R2."""
    profile = MEAN + sum(2 * c * np.cos(2 * np.pi * (m * u + n * v)) for (m, n), c in COEFFICIENTS.items())
    return $expression
''')

_POLYGON_TEMPLATE = Template('''\
# The exterior and interior rings of the material, as (u, v) for r = u R1 + v R2.
RINGS = $rings


def evaluate_permittivity(u, v):
    """Evaluate the permittivity at r = u R1 + v R2, by the even-odd rule."""
    from matplotlib.path import Path

    points = np.column_stack([u.ravel(), v.ravel()])
    inside = sum(Path(ring).contains_points(points).astype(int) for ring in RINGS) % 2
    return np.where(inside.reshape(u.shape), $high, $low)
''')

_SCRIPT_TEMPLATE = Template('''\
"""Compute the class of one band of a photonic crystal and the gap above it with MPB.

This script was written by aiida-topoml, and needs pymeep from conda-forge. Its last line of output is the
result as JSON.
"""

import atexit
import json

import meep
import numpy as np

RESOLUTION, STEPS = $resolution, 12  # of the unit cell and of the Brillouin zone
POLARIZATION, BAND = "$polarization", $band
LATTICE = $lattice  # R1 and R2, in units of a
LATTICE_CONSTANT = $lattice_constant  # a, in micrometres
DIRAC_POINTS = $dirac_points  # which a grid would miss
EXPECTED = $expected  # from aiida-topoml
$material

$solve_bands

atexit.unregister(meep.report_elapsed_time)
axis = (np.arange(8 * RESOLUTION) + 0.5) / (8 * RESOLUTION) - 0.5
permittivity = evaluate_permittivity(*np.meshgrid(axis, axis, indexing="ij"))
bands = {}  # the frequencies of the band and the next, by k


def add_k_points(k_points):
    """Add the frequencies at k_points to bands, and return the C2 expectation values of the band."""
    frequencies, parities = solve_bands(
        LATTICE, permittivity, k_points, POLARIZATION, BAND + 1, RESOLUTION, $mesh_size, 1e-8
    )
    bands.update(zip(k_points, frequencies[:, BAND - 1 :].tolist()))
    return parities[:, BAND - 1].tolist()


grid = [(i / STEPS, j / STEPS - 0.5) for i in range(STEPS // 2 + 1) for j in range(STEPS)]
parities = add_k_points([(0, 0), (0.5, 0), (0, 0.5), (0.5, 0.5), *DIRAC_POINTS, *grid])[:4]
c2 = [round(parity) if abs(parity) > 0.9 else None for parity in parities]
if BAND == 1:
    c2[0] = 1  # The zero mode is even, but MPB's value for it is meaningless.
stencil = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
for step in 0.5 ** np.arange(1, 5) / STEPS:  # Refine the search around the two edges of the gap.
    extrema = max(bands, key=lambda k: bands[k][0]), min(bands, key=lambda k: bands[k][1])
    add_k_points([(k1 + i * step, k2 + j * step) for k1, k2 in extrema for i, j in stencil])

lower, upper = max(pair[0] for pair in bands.values()), min(pair[1] for pair in bands.values())
band_class = None if None in c2 else 1 + 8 * (c2[0] < 0) + (c2[1] > 0) + 4 * (c2[2] > 0) + 2 * (c2[3] > 0)
gap = 2 * (upper - lower) / (upper + lower)
result = {"class": band_class, "c2": c2, "gap": gap, "gap_edges": [lower, upper]}
if LATTICE_CONSTANT:
    result["wavelength"] = 2 * LATTICE_CONSTANT / (lower + upper)
print(json.dumps(result | {"expected": EXPECTED}))
''')


def _format_material(crystal: Crystals) -> str:
    if isinstance(geometry := crystal.geometry, DistanceField):
        rings = [ring.round(6).tolist() for polygon in trace_outline(geometry) for ring in polygon]
        source = pformat(rings, compact=True, width=110)
        return _POLYGON_TEMPLATE.substitute(rings=source, low=geometry.low, high=geometry.high)
    tones = crystal.two_tone
    return _FOURIER_TEMPLATE.substitute(
        mean=float(crystal.mean[0]),
        coefficients=pformat(dict(zip(crystal.components, crystal.coefficients[0].tolist(), strict=True))),
        expression=f"np.where(profile > {float(tones.level[0])}, {tones.high}, {tones.low})"
        if tones
        else "profile",
    )


def format_mpb_script(crystal: Crystals, lattice_constant: float | None) -> str:
    """Format the source of the script. It contains numbers only, and no text from the user.

    :param crystal: One crystal, whose labels give the polarisation and the band.
    :param lattice_constant: a in µm, if the script is to report the mid-gap wavelength.
    """
    labels = crystal.labels
    assert labels is not None
    gap = float(gaps.compute_relative_gaps(gaps.find_gap_edges(crystal, effort=2)[0])[0])
    has_dirac_points = labels.band <= MAX_BAND and gaps.has_enforced_dirac_points(crystal)[0]
    dirac_points = topology(crystal).dirac_points if has_dirac_points else ()
    return _SCRIPT_TEMPLATE.substitute(
        resolution=64 if labels.polarization == "te" and crystal.two_tone else 32,
        mesh_size=8 if crystal.two_tone else 1,
        polarization=labels.polarization,
        band=labels.band,
        lattice=crystal.lattice,
        lattice_constant=lattice_constant,
        dirac_points=[tuple(np.round(point.k, 5).tolist()) for point in dirac_points],
        expected={"class": int(labels.classes[0]) or None, "gap": round(gap, 4) + 0.0},
        material=_format_material(crystal),
        solve_bands=inspect.getsource(solve_bands),
    )
