"""Geometry of a finite flake: its outline, its orbitals and its corner regions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from aiida_topoml.boundaries.bulk import get_planar_cell
from aiida_topoml.boundaries.settings import FlakeSettings
from aiida_topoml.electronic import TightBinding
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray

_CORNER_RADIUS = 0.25  # corner region radius, relative to the shorter adjacent side


@dataclass(frozen=True, eq=False)
class Outline:
    """A polygon in lattice coordinates."""

    vertices: FloatArray  # (vertex_count, 2)
    is_supercell: bool  # a parallelogram of complete cells that starts at the origin

    @classmethod
    def from_size(cls, first_count: int, second_count: int) -> Self:
        """Create the outline of a supercell.

        :param first_count: Number of cells along a1.
        :param second_count: Number of cells along a2.
        """
        return cls(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * (first_count, second_count), True)

    @classmethod
    def from_settings(cls, settings: FlakeSettings) -> Self:
        """Create the outline from `settings`, without repeated or collinear vertices.

        :param settings: Its `polygon` takes precedence over its `size`.
        """
        if settings.polygon is None:
            return cls.from_size(*settings.size)
        import shapely

        polygon = shapely.Polygon(settings.polygon)
        require(
            shapely.is_valid(polygon),
            "the polygon intersects itself or has no area: list its vertices in order along the outline",
        )
        vertices = shapely.get_coordinates(shapely.remove_repeated_points(polygon))[:-1]
        incoming, outgoing = vertices - np.roll(vertices, 1, axis=0), np.roll(vertices, -1, axis=0) - vertices
        return cls(vertices[abs(np.linalg.det(np.stack([incoming, outgoing], axis=1))) > 1e-9], False)

    @property
    def bounding_box(self) -> tuple[IntArray, IntArray]:
        """The lowest cell indices of the bounding box, and its cell counts along a1 and a2."""
        start = np.floor(self.vertices.min(axis=0)).astype(np.int64)
        return start, np.floor(self.vertices.max(axis=0)).astype(np.int64) - start + (not self.is_supercell)

    @property
    def sides(self) -> FloatArray:
        """The vector from each vertex to the next, in cells."""
        return np.roll(self.vertices, -1, axis=0) - self.vertices

    @property
    def area(self) -> float:
        """The enclosed area, in cells."""
        return abs(float((self.vertices * self.sides[:, ::-1]).sum(axis=0) @ [0.5, -0.5]))

    def scale_size(self, factor: float) -> Self:
        """Return a similar outline. Its vertices move by lattice vectors, which preserves the termination.

        :param factor: Approximate ratio of the new lengths to the old ones.
        """
        if self.is_supercell:
            return self.from_size(*np.maximum(1, np.floor(factor * self.vertices[2])))
        offsets = np.rint(self.vertices - self.vertices[0]).astype(np.int64)
        divisor = max(1, int(np.gcd.reduce(offsets.ravel())))
        multiple = np.floor(factor * divisor)
        # An integer multiple of the smallest similar lattice polygon keeps the direction of every side.
        scaled = offsets // divisor * multiple if divisor >= 4 and multiple else np.rint(factor * offsets)
        return type(self)(self.vertices + scaled - offsets, False)

    def __str__(self) -> str:
        if self.is_supercell:
            return "{:.0f}×{:.0f} cells".format(*self.vertices[2])
        if len(self.vertices) > 8:
            return "a polygon that spans {:.0f}×{:.0f} cells".format(*np.ptp(self.vertices, axis=0))
        return "the polygon " + " ".join(f"{u:g},{v:g}" for u, v in self.vertices)


class Flake:
    """The orbitals whose centres lie inside an outline or on it.

    :param model: The model, with its cell origin at the origin of the outline.
    :param outline: The outline.
    """

    def __init__(self, model: TightBinding, outline: Outline) -> None:
        start, shape = outline.bounding_box
        cells = np.moveaxis(np.indices(tuple(shape)), 0, -1) + start
        centres = cells[:, :, None] + model.centres
        self.mask: BoolArray = np.ones(centres.shape[:3], bool)  # (cells along a1, cells along a2, orbitals)
        if not outline.is_supercell:
            import shapely

            region = shapely.make_valid(shapely.Polygon(outline.vertices)).buffer(1e-5)
            self.mask = shapely.contains_xy(region, centres[..., 0], centres[..., 1])
        planar_cell, is_cell_used = get_planar_cell(model), self.mask.any(axis=-1)
        self.orbital_count, self.vertices = int(self.mask.sum()), outline.vertices @ planar_cell
        self._cell_offsets = np.cumsum(counts := self.mask.sum(axis=-1)[is_cell_used]) - counts
        self.cells: IntArray = cells[is_cell_used]
        positions = centres[self.mask] @ planar_cell
        self.positions = self.sum_over_cells(positions) / counts[:, None]  # Å: mean centre in each cell

        side_lengths = np.linalg.norm(outline.sides @ planar_cell, axis=1)
        radii = _CORNER_RADIUS * np.minimum(side_lengths, np.roll(side_lengths, 1))
        distances = np.array([np.linalg.norm(positions - vertex, axis=1) for vertex in self.vertices])
        self.nearest_corner: IntArray = distances.argmin(axis=0)  # (orbital_count,)
        self.corner_masks: BoolArray = distances <= radii[:, None]  # (vertex_count, orbital_count)

    def sum_over_cells(self, values: FloatArray) -> FloatArray:
        """Sum orbital-resolved values within each cell.

        :param values: Shape (orbital_count, n).
        :return: Shape (cell_count, n).
        """
        return np.add.reduceat(values, self._cell_offsets, axis=0)
