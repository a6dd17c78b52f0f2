"""Differentiable rasterisation of Fourier level sets, with boundaries smoothed over one pixel.

A shape is a row of parameters: its Fourier coefficients, followed by its level minus its mean.
"""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lattices import reduce_lattice
from aiida_topoml.photonics.geometry import Component, Lattice, contours

_PIXELS_PER_PERIOD = 16  # Pixels per period of the shortest Fourier component.
_EDGE_HALF_WIDTH = 0.9  # in pixels


@dataclass(frozen=True)
class RasterizedShapes:
    """A batch of shapes on the half cell. Every array has the shape (shape_count, pixel_count)."""

    level_set: FloatArray  # the profile minus its level
    fill: FloatArray  # the material fraction, from 0 to 1
    fill_derivative: FloatArray  # with respect to `level_set`


class LevelSetRasterizer:
    """Rasterises shapes on the half 0 ≤ u ≤ ½ of a grid; C2 symmetry gives the other half.

    :param lattice: R1 and R2 as rows, in units of a.
    :param components: The indices of the Fourier components of the shapes.
    """

    def __init__(self, lattice: Lattice, components: tuple[Component, ...]) -> None:
        indices = np.array(components)
        self.size = size = _PIXELS_PER_PERIOD * max(int(np.abs(indices).max()), 2)
        self.points = np.mgrid[: size // 2 + 1, :size].reshape(2, -1).T / size
        self.areas = np.where(self.points[:, 0] % 0.5 == 0, 1, 2) / size**2  # including the C2 image
        self.lattice, self.reduced_lattice = np.array(lattice), reduce_lattice(lattice)[0]
        self.wavevectors = 2 * np.pi * indices @ np.linalg.inv(lattice).T
        phases = 2 * np.pi * indices @ self.points.T
        self.basis = np.vstack([2 * np.cos(phases), -np.ones(len(self.points))])
        self.basis_gradients = -4 * np.pi / size * indices.T[:, :, None] * np.sin(phases)

    def rasterize_shapes(self, shapes: FloatArray) -> RasterizedShapes:
        """Rasterise `shapes`, of shape (shape_count, parameter_count), with a cubic step at the boundary."""
        level_set = shapes @ self.basis
        widths = _EDGE_HALF_WIDTH * np.sqrt(((shapes[:, :-1] @ self.basis_gradients) ** 2).sum(axis=0) + 1e-3)
        scaled = np.clip(level_set / widths, -1, 1)
        return RasterizedShapes(
            level_set, 0.5 + scaled * (0.75 - 0.25 * scaled**2), 0.75 * (1 - scaled**2) / widths
        )

    def backpropagate_gradient(self, rasterized: RasterizedShapes, fill_gradient: FloatArray) -> FloatArray:
        """Convert a gradient with respect to `rasterized.fill` to one with respect to the parameters."""
        return (fill_gradient * rasterized.fill_derivative) @ self.basis.T

    def project_to_half_fill(self, shapes: FloatArray) -> FloatArray:
        """Return `shapes` with each level moved by one Newton step towards a fill fraction of ½."""
        rasterized, projected = self.rasterize_shapes(shapes), shapes.copy()
        excess = rasterized.fill @ self.areas - 0.5
        projected[:, -1] += np.clip(excess / (rasterized.fill_derivative @ self.areas + 1e-9), -0.5, 0.5)
        return projected

    def compute_width_penalty_gradient(
        self, shape: FloatArray, level_set: FloatArray, min_width: float
    ) -> FloatArray:
        """Compute the gradient of the depth to which the boundary penetrates the discs tangent to it.

        Descent widens a neck or an island of more than half `min_width`, and removes a thinner one.

        :param shape: The parameters of one shape.
        :param level_set: The level-set function of `shape`, shape (pixel_count,).
        :param min_width: The diameter of the discs, in units of a.
        :return: The gradient with respect to `shape`.
        """
        grid = np.resize(level_set, (self.size, self.size))  # Only the first half is read.
        pixel_size, radius = np.linalg.norm(self.lattice, axis=1).max() / self.size, min_width / 2
        crossings = contours.find_zero_crossings(grid) @ self.lattice
        if not len(crossings):
            return np.zeros(len(shape))
        contour = contours.project_onto_contour(
            crossings, self.wavevectors, shape[:-1], shape[-1], pixel_size, 2
        )
        point_count, (points, normals) = len(crossings), contour.get_full_cell()
        cell, inverse = self.reduced_lattice, np.linalg.inv(self.reduced_lattice)
        centres = (np.tile(contour.points, (2, 1)) + radius * normals) @ inverse  # one disc on either side
        offsets = ((points @ inverse).T[:, None] - centres.T[..., None]).astype(np.float32, order="C")
        u, v = offsets - np.rint(offsets)
        (metric_uu, metric_uv), (_, metric_vv) = (cell @ cell.T).tolist()
        squared_distances = u * (metric_uu * u + 2 * metric_uv * v) + metric_vv * v * v
        nearest = squared_distances.argmin(axis=1)
        distances = np.sqrt(squared_distances[np.arange(2 * point_count), nearest])
        discs = np.flatnonzero(distances < 0.995 * radius)
        if not len(discs):
            return np.zeros(len(shape))
        tangent, penetrating = discs % point_count, nearest[discs]
        directions = np.stack([u[discs, penetrating], v[discs, penetrating]], axis=1) @ cell
        directions /= distances[discs, None] + 1e-12
        phases = contour.points @ self.wavevectors.T
        # The normal displacement of each boundary point per unit change of each parameter.
        displacements = np.column_stack([-2 * np.cos(phases), np.ones(point_count)]) / contour.slopes[:, None]
        normal_parts = np.vecdot(directions, contour.normals[tangent])
        gradient = normal_parts @ displacements[tangent]
        gradient -= np.vecdot(directions, normals[penetrating]) @ displacements[penetrating % point_count]
        # The centre of a disc also moves when the normal rotates.
        tangential_parts = (
            directions - normal_parts[:, None] * contour.normals[tangent]
        ) @ self.wavevectors.T
        weights = np.where(discs < point_count, radius, -radius) / contour.slopes[tangent]
        gradient[:-1] -= 2 * weights @ (np.sin(phases[tangent]) * tangential_parts)
        return gradient / self.size
