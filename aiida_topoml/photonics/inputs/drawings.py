"""Two-tone crystals that are drawn with circles and polygons, or as an image.

Each becomes a signed distance field, from which the solvers locate the edges with subpixel accuracy.
"""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.geometry import (
    MIN_FEATURE_SPACINGS,
    SYMMETRY_TOLERANCE,
    DistanceField,
    Lattice,
    check_lattice,
    check_tones,
    rotate_grid_c2,
)

GRID_SIZE = 384
MAX_ELEMENT_COUNT = 500  # Circles plus polygon vertices.
MAX_IMAGE_SIZE = 2048  # Pixels along a side.
MAX_CORNER_COUNT = 30_000  # Maximum number of corners on the pixelated edges of an image.

_UNIFORM_MESSAGE = "The drawing is all of one material: check its sizes against the lattice, or its contrast."
_MAX_DISTANCE = 0.15  # In units of √(cell area). Distances are clipped here; no mesh has larger triangles.
_SNAP_TOLERANCE = 1e-4  # Snapping tolerance, relative to `_MAX_DISTANCE`.
# Maximum cosine between the directions of the two sides of a wall or a slit.
_MAX_ANTIPARALLEL_COSINE = -0.99
_MAX_CORNER_ARC_RATIO = 8  # Nearby segments belong to one corner up to this ratio of arc length to distance.
# Maximum fraction of the pixels of an image that differ from their C2 images.
_MAX_ASYMMETRIC_FRACTION = 2e-4
_MIN_LINE_CONTRAST, _MIN_LINE_PIXEL_COUNT = 0.1, 3  # Fainter or shorter grey lines count as noise.
_CELL_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
_NEIGHBOUR_OFFSETS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])

Point = tuple[float, float]


@dataclass(frozen=True)
class Circle:
    """A disc.

    :param radius: The radius, in units of a.
    :param centre: Cartesian coordinates, in units of a.
    """

    radius: float
    centre: Point = (0.0, 0.0)


@dataclass(frozen=True)
class Shapes:
    """Circles and polygons of one material in a background. They may overlap, and extend into other cells.

    :param lattice: R1 and R2 as rows, in units of a.
    :param permittivity: The relative permittivity of the shapes.
    :param background: The relative permittivity elsewhere.
    :param circles: The discs.
    :param polygons: The Cartesian vertices of each polygon, in order.
    """

    lattice: Lattice
    permittivity: float
    background: float = 1.0
    circles: tuple[Circle, ...] = ()
    polygons: tuple[tuple[Point, ...], ...] = ()

    def __post_init__(self) -> None:
        check_lattice(self.lattice)
        points = [circle.centre for circle in self.circles] + [
            point for ring in self.polygons for point in ring
        ]
        require(
            0 < len(points) <= MAX_ELEMENT_COUNT,
            f"There are {len(points)} circles and vertices: give 1 to {MAX_ELEMENT_COUNT}.",
        )
        require(all(len(ring) >= 3 for ring in self.polygons), "Give each polygon three or more vertices.")
        cell_size = np.linalg.norm(self.lattice, axis=1).max()
        for circle in self.circles:
            require(
                2 * cell_size / GRID_SIZE <= circle.radius <= cell_size,
                f"A radius is {circle.radius:g}: give one from {2 * cell_size / GRID_SIZE:.2g} to "
                f"{cell_size:.2g}, in the units of the lattice.",
            )
        require(
            (np.abs(points) <= 3 * cell_size).all(),
            "A shape lies over three cells from the origin: give coordinates in the units of the lattice.",
        )


def _tile_polygons(polygons: list[Any], lattice: FloatArray, margin: float) -> Any:
    """Return the union of shapely `polygons` and their `lattice` translates within 2·`margin` of the cell."""
    import shapely
    from shapely.affinity import translate

    window, inverse = shapely.Polygon(_CELL_CORNERS @ lattice).buffer(2 * margin), np.linalg.inv(lattice)
    window_vertices, translates = shapely.get_coordinates(window) @ inverse, []
    # Merge edges that differ only by rounding errors, because TE fields are sensitive to any slit.
    for polygon in shapely.buffer(polygons, _SNAP_TOLERANCE * margin, join_style="mitre"):
        vertices = shapely.get_coordinates(polygon) @ inverse
        first = np.ceil(window_vertices.min(axis=0) - vertices.max(axis=0))
        last = np.floor(window_vertices.max(axis=0) - vertices.min(axis=0))
        cells = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T
        translates += [translate(polygon, *offset) for offset in cells @ lattice]
    return shapely.union_all(translates).intersection(window)


class _EdgeSegments:
    """The edges of a shapely region as consistently oriented segments of at most `max_length`."""

    def __init__(self, region: Any, max_length: float) -> None:
        import shapely
        from scipy.spatial import KDTree

        rings = shapely.get_parts(region.normalize().boundary.segmentize(max_length))
        vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
        vectors = np.diff(vertices, axis=0)
        is_segment = (np.diff(ring_indices) == 0) & vectors.any(axis=1)
        self.starts, self.vectors = vertices[:-1][is_segment], vectors[is_segment]
        self.ring_indices = ring_indices[1:][is_segment]
        self.lengths = np.linalg.norm(self.vectors, axis=1)
        self.tree = KDTree(self.starts + self.vectors / 2, leafsize=32, compact_nodes=False)

    def compute_distances(self, points: FloatArray) -> FloatArray:
        """Compute the distance of each point (..., 2) from the edges, ten times faster than shapely."""
        nearest = self.tree.query(points, k=2)[1]
        vectors, offsets = self.vectors[nearest], points[..., None, :] - self.starts[nearest]
        fractions = np.clip(np.vecdot(offsets, vectors) / self.lengths[nearest] ** 2, 0, 1)
        return np.linalg.norm(offsets - fractions[..., None] * vectors, axis=-1).min(axis=-1)

    def find_narrow_segments(self, max_distance: float) -> NDArray:
        """Return the indices of the segments within `max_distance` of another edge, except across corners."""
        pairs = self.tree.query_pairs(max_distance, output_type="ndarray").T
        rings, arc_lengths = self.ring_indices[pairs], np.abs(np.subtract(*self.lengths.cumsum()[pairs]))
        arc_lengths = np.minimum(
            arc_lengths, np.bincount(self.ring_indices, self.lengths)[rings[0]] - arc_lengths
        )
        is_corner = (rings[0] == rings[1]) & (arc_lengths < _MAX_CORNER_ARC_RATIO * max_distance)
        is_antiparallel = np.vecdot(*(self.vectors / self.lengths[:, None])[pairs]) < _MAX_ANTIPARALLEL_COSINE
        return np.unique(pairs[:, is_antiparallel | ~is_corner])


def _mark_unresolved_features(edges: _EdgeSegments, lattice: FloatArray, spacing: float) -> BoolArray:
    """Return a mask of the grid points at walls, slits and contacts that are too thin for the grid.

    :param edges: The boundary segments of the drawing.
    :param lattice: The lattice vectors as rows, shape (2, 2).
    :param spacing: The grid spacing, in the length unit of `lattice`.
    :raises InputError: If the total length of their edges is at least √(cell area).
    """
    min_width = MIN_FEATURE_SPACINGS * spacing
    # The midpoints of facing segments can be offset along the edges by half a segment.
    segments = edges.find_narrow_segments(np.hypot(min_width, spacing / 2))
    positions = edges.tree.data[segments] @ np.linalg.inv(lattice)
    is_in_cell = (np.abs(positions - 0.5) <= 0.5 + 1 / GRID_SIZE).all(axis=1)
    require(
        edges.lengths[segments[is_in_cell]].sum() < np.sqrt(abs(np.linalg.det(lattice))),
        f"Walls or slits thinner than {min_width:.2g} cannot be resolved: widen or remove them.",
    )
    is_unresolved = np.zeros((GRID_SIZE, GRID_SIZE), dtype=bool)
    is_unresolved[*np.rint(positions[is_in_cell].T * GRID_SIZE).astype(int) % GRID_SIZE] = True
    return is_unresolved


def _build_distance_field(
    polygons: list[Any], lattice: ArrayLike, inside: float, outside: float
) -> DistanceField:
    """Build the crystal with the permittivity `inside` in shapely `polygons`, and `outside` elsewhere.

    :param lattice: The lattice vectors as rows, shape (2, 2), in the length unit of `polygons`.
    """
    import shapely

    low, high = float(min(inside, outside)), float(max(inside, outside))
    check_tones(low, high)
    vectors = np.asarray(lattice, dtype=float)
    scale, spacing = np.sqrt(abs(np.linalg.det(vectors))), np.linalg.norm(vectors, axis=1).max() / GRID_SIZE
    region = _tile_polygons(polygons, vectors, _MAX_DISTANCE * scale)
    edges = _EdgeSegments(region, spacing)
    is_unresolved = _mark_unresolved_features(edges, vectors, spacing)
    points = build_k_grid(GRID_SIZE, GRID_SIZE).reshape(GRID_SIZE, GRID_SIZE, 2) @ vectors
    is_inside = shapely.contains_xy(region, points[..., 0], points[..., 1])
    require(is_inside.any() and not is_inside.all(), _UNIFORM_MESSAGE)
    distances = np.minimum(edges.compute_distances(points), _MAX_DISTANCE * scale)
    distances[is_inside != (inside > outside)] *= -1
    rotated = rotate_grid_c2(distances)
    if np.abs(distances - rotated)[np.abs(distances) < 2 * spacing].max() < SYMMETRY_TOLERANCE * scale:
        distances, is_unresolved = (distances + rotated) / 2, is_unresolved | rotate_grid_c2(is_unresolved)
    return DistanceField(low, high, check_lattice(vectors), distances[None], unresolved=is_unresolved[None])


def from_shapes(shapes: Shapes) -> Crystals:
    """Create one crystal from circles and polygons.

    :param shapes: The lattice, the permittivities and the shapes.
    """
    import shapely

    polygons = [shapely.Point(circle.centre).buffer(circle.radius, quad_segs=96) for circle in shapes.circles]
    for number, polygon in enumerate(map(shapely.Polygon, shapes.polygons), start=1):
        require(
            polygon.is_valid, f"Polygon {number} crosses itself or has no area: list its vertices in order."
        )
        polygons.append(polygon)
    return Crystals.from_geometry(
        _build_distance_field(polygons, shapes.lattice, shapes.permittivity, shapes.background)
    )


def _symmetrise_rasterisation(mask: NDArray[np.int8]) -> NDArray[np.int8]:
    """Make a mask C2-symmetric if its only asymmetry is a few edge pixels that do not affect connectivity.

    A rasteriser produces such pixels where a pixel centre lies exactly on an edge.
    """
    symmetric_mask = mask & mask[::-1, ::-1]
    asymmetric_pixels = np.argwhere(mask != symmetric_mask)
    if 2 * len(asymmetric_pixels) > _MAX_ASYMMETRIC_FRACTION * mask.size:
        return mask
    indices = tuple(np.moveaxis((asymmetric_pixels[:, None] + _NEIGHBOUR_OFFSETS) % mask.shape, -1, 0))
    neighbours = mask[indices]
    is_on_one_edge = (neighbours != np.roll(neighbours, 1, axis=1)).sum(axis=1) == 2
    return (
        symmetric_mask if is_on_one_edge.all() and (neighbours == mask[::-1, ::-1][indices]).all() else mask
    )


def _mark_subpixel_lines(geometry: DistanceField, darkness: FloatArray) -> DistanceField:
    """Mark as unresolved in `geometry` the antialiased walls and slits that thresholding removes.

    :param darkness: The pixel values before thresholding at 0.5, shape (row_count, column_count).
    """
    from scipy import ndimage

    slit_depths, wall_heights = (
        tophat(darkness, size=3, mode="wrap") for tophat in (ndimage.black_tophat, ndimage.white_tophat)
    )
    is_line = np.where(darkness > 0.5, slit_depths, wall_heights) > _MIN_LINE_CONTRAST
    components = ndimage.label(is_line, np.ones((3, 3)))[0]
    is_line &= np.bincount(components.ravel())[components] >= _MIN_LINE_PIXEL_COUNT
    if not is_line.any():
        return geometry
    is_line = ndimage.maximum_filter(is_line, -(-np.array(is_line.shape) // GRID_SIZE), mode="wrap")
    rows, columns = (
        ((np.arange(GRID_SIZE) / GRID_SIZE + 0.5) % 1 * size).astype(int) for size in is_line.shape
    )
    is_marked = is_line[rows[None], columns[:, None]]
    if geometry.has_c2_symmetry[0]:
        is_marked = is_marked | rotate_grid_c2(is_marked)
    # A zero distance along each line makes `bracket_unresolved_features` dilate and erode it.
    line_distances = geometry.grid_spacing * (ndimage.distance_transform_edt(~is_marked) + 0.1)
    distances = np.clip(geometry.distances, -line_distances, line_distances)
    return replace(geometry, distances=distances, unresolved=geometry.unresolved | is_marked)


def from_image(darkness: ArrayLike, low: float, high: float, lattice: ArrayLike) -> Crystals:
    """Create one crystal from an image of its cell.

    The origin is the centre of the image. R1 points to the right, and R2 to the top.

    :param darkness: From 0 for white to 1 for black, shape (height, width), with the top row first.
    :param low: The permittivity of the pixels with a darkness of at most ½.
    :param high: The permittivity of the other pixels.
    :param lattice: R1 and R2 as rows, in units of a.
    """
    import shapely

    check_lattice(lattice)
    check_tones(low, high)
    image = np.asarray(darkness, dtype=float)
    require(
        image.ndim == 2 and max(image.shape) <= MAX_IMAGE_SIZE and np.isfinite(image).all(),
        f"The image has shape {image.shape}: give finite values, and at most {MAX_IMAGE_SIZE} pixels a side.",
    )
    mask = _symmetrise_rasterisation((image[::-1] > 0.5).astype(np.int8))
    require(mask.any() and not mask.all(), _UNIFORM_MESSAGE)
    vertical_steps = mask - np.roll(mask, 1, axis=0)
    corner_count = int(np.abs(vertical_steps - np.roll(vertical_steps, 1, axis=1)).sum())
    require(
        corner_count <= MAX_CORNER_COUNT,
        f"The image's edges have over {MAX_CORNER_COUNT:,} corners: smooth or downscale it.",
    )
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=0, append=0))
    runs = shapely.union_all(shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1)).simplify(0)
    region = shapely.transform(runs, lambda pixels: (pixels / mask.shape[::-1] - 0.5) @ np.asarray(lattice))
    # A staircase approximates a smooth edge, with an independent error of a fraction of a pixel at each step.
    area_errors = np.array([np.sqrt(corner_count) / 2 / mask.size])
    geometry = _mark_subpixel_lines(_build_distance_field([region], lattice, high, low), image[::-1])
    return Crystals.from_geometry(replace(geometry, area_errors=area_errors))


def read_image(content: bytes, filename: str) -> FloatArray:
    """Decode an image file.

    :param content: The bytes of the file.
    :param filename: The filename, for error messages.
    :return: From 0 for the lightest or a transparent pixel to 1 for the darkest, shape (height, width).
    """
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content)) as image:
            require(
                max(image.size) <= MAX_IMAGE_SIZE,
                f"{filename} is over {MAX_IMAGE_SIZE} pixels wide: downscale it.",
            )
            opaque: Image.Image = image
            if image.has_transparency_data:
                opaque = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            luminance = np.asarray(opaque.convert("F"), dtype=float)
    except InputError:
        raise
    except OSError, SyntaxError, ValueError, TypeError, EOFError, Image.DecompressionBombError:
        raise InputError(f"{filename} cannot be read as an image: save it as PNG.") from None
    return (luminance.max() - luminance) / (np.ptp(luminance) or 1.0)
