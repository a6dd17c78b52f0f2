"""The outline of a two-tone crystal as polygons, in GDS and SVG."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry import TwoToneGeometry

_GDS_LAYER = 1
_MAX_SVG_CELLS = 10_000
_GRID_SIZE = 384
_SIMPLIFY_TOLERANCE = 1e-4  # largest deviation of a polygon from the boundary, in fractional coordinates
_GENERIC_DIRECTION = np.array([0.83, 0.56])  # not a symmetry direction of any lattice
_MIN_DATABASE_UNITS = 2000  # Minimum number of GDSII database units per lattice constant.
_MAX_COORDINATE, _MAX_REPEATS = 2**31 - 1, 2**15 - 1  # limits of the GDSII format


def _simplify_ring(ring: FloatArray) -> FloatArray:
    """Reduce the number of vertices, selecting equivalent vertices in a ring and in its C2 image."""
    import shapely

    ring = np.roll(ring, -(ring @ _GENERIC_DIRECTION).argmax(), axis=0)
    # Vertices where the ring meets the cell boundary are kept, so that neighbouring cells join exactly.
    on_border = np.abs(ring) > 0.5 - 1e-12
    is_junction = (on_border & ~(np.roll(on_border, 1, axis=0) & np.roll(on_border, -1, axis=0))).any(axis=1)
    fixed_indices = np.unique(
        [0, (ring @ _GENERIC_DIRECTION).argmin(), *np.flatnonzero(is_junction), len(ring)]
    )
    closed = np.vstack([ring, ring[:1]])
    segments = [shapely.LineString(closed[start : end + 1]) for start, end in pairwise(fixed_indices)]
    return np.vstack(
        [shapely.get_coordinates(segment.simplify(_SIMPLIFY_TOLERANCE))[:-1] for segment in segments]
    )


def trace_outline(geometry: TwoToneGeometry, *, voids: bool = False) -> list[list[FloatArray]]:
    """Trace the material in the cell −½ ≤ u, v ≤ ½.

    :param geometry: One crystal.
    :param voids: Trace the voids instead.
    :return: For each polygon, its exterior ring and then its holes, as fractional vertices (vertex_count, 2).
    """
    import contourpy

    axis = np.linspace(-0.5, 0.5, _GRID_SIZE + 1)
    level_set = geometry.evaluate_level_set(np.stack(np.meshgrid(axis, axis), axis=-1))
    generator = contourpy.contour_generator(
        axis, axis, -level_set if voids else level_set, fill_type="OuterOffset"
    )
    polygons = [
        [_simplify_ring(ring[:-1]) for ring in np.split(np.asarray(points), np.asarray(offsets)[1:-1])]
        for points, offsets in zip(*generator.filled(0.0, np.inf), strict=True)
    ]
    return [[ring for ring in rings if len(ring) >= 3] for rings in polygons if len(rings[0]) >= 3]


def format_gds(
    geometry: TwoToneGeometry, lattice_constant: float, array: tuple[int, int], *, voids: bool
) -> bytes:
    """Format a GDSII library in µm, with the cell UNIT_CELL centred on its origin and the top cell ARRAY.

    :param geometry: One crystal.
    :param lattice_constant: a, in µm.
    :param array: The number of cells along R1 and R2.
    :param voids: Draw the voids instead of the material.
    """
    import gdstk

    precision = min(1e-3, 10 ** np.floor(np.log10(lattice_constant / _MIN_DATABASE_UNITS)))
    # With the cell corners on the database grid, neighbouring cells abut without slivers.
    vectors = 2 * precision * np.rint(np.array(geometry.lattice) * lattice_constant / (2 * precision))
    require(
        (np.array(array) @ np.abs(vectors)).max() / precision < _MAX_COORDINATE
        and max(array) <= _MAX_REPEATS,
        f"An array of {array} is too large for GDS at this lattice constant: give a smaller --array.",
    )
    library = gdstk.Library("CRYSTAL", unit=1e-6, precision=precision * 1e-6)
    cell = library.new_cell("UNIT_CELL")
    for rings in trace_outline(geometry, voids=voids):
        exterior, *holes = (gdstk.Polygon(ring @ vectors) for ring in rings)
        cell.add(*gdstk.boolean(exterior, holes, "not", precision=precision, layer=_GDS_LAYER))
    reference = gdstk.Reference(cell)
    reference.repetition = gdstk.Repetition(*array, v1=tuple(vectors[0]), v2=tuple(vectors[1]))
    library.new_cell("ARRAY").add(reference)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "crystal.gds")
        library.write_gds(path, max_points=4000)
        content = path.read_bytes()
    # gdstk does not report failed writes, so check for the ENDLIB record.
    require(
        content.endswith(b"\0\4\4\0"), f"Cannot write a temporary file in {path.parent.parent}: is it full?"
    )
    return content


def format_svg(
    geometry: TwoToneGeometry, lattice_constant: float | None, array: tuple[int, int], *, voids: bool
) -> bytes:
    """Format an SVG drawing of an array of cells.

    :param geometry: One crystal.
    :param lattice_constant: a, in µm. If it is None, the drawing is in units of a.
    :param array: The number of cells along R1 and R2.
    :param voids: Draw the voids instead of the material.
    """
    require(np.prod(array) <= _MAX_SVG_CELLS, f"An SVG export has at most {_MAX_SVG_CELLS:,} cells: use GDS.")
    # The y axis of SVG points down.
    vectors = np.array(geometry.lattice) * (lattice_constant or 1.0) * (1, -1)
    path = " ".join(
        "M" + " ".join(f"{x:.6g},{y:.6g}" for x, y in ring @ vectors) + "Z"
        for rings in trace_outline(geometry, voids=voids)
        for ring in rings
    )
    corners = (np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * array - 0.5) @ vectors
    view_box = " ".join(f"{value:.6g}" for value in (*corners.min(axis=0), *np.ptp(corners, axis=0)))
    offsets = np.mgrid[: array[0], : array[1]].reshape(2, -1).T @ vectors
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"',
            f'  viewBox="{view_box}">',
            f"<title>The {'voids' if voids else 'material'} of a photonic crystal, "
            f"in {'micrometres' if lattice_constant else 'lattice constants'}</title>",
            f'<defs><path id="cell" fill-rule="evenodd" shape-rendering="crispEdges" d="{path}"/></defs>',
            *(f'<use xlink:href="#cell" x="{x:.8g}" y="{y:.8g}"/>' for x, y in offsets),
            "</svg>\n",
        ]
    ).encode()
