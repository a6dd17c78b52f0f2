"""Bilinear finite elements on a uniform grid, on which cells of different crystals can be joined.

A pixel that a material boundary crosses is treated as a laminate, whose effective response is a tensor.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.photonics.geometry import (
    Geometry,
    Gyromagnetic,
    Polarization,
    TwoToneGeometry,
    get_wave_equation_coefficients,
)

_OVERSAMPLING = 4
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
# These quadrature points, unlike the Gauss points, cancel the leading dispersion error.
_QUADRATURE_POINTS = 0.5 + (_CORNERS - 0.5) * np.sqrt(2 / 3)


@dataclass(frozen=True)
class PixelMedium:
    """A pixelated medium. Its first axis is parallel to the interface, and its second crosses it."""

    pixel_vectors: FloatArray  # (2, 2): the Cartesian sides of a pixel
    permittivity: FloatArray  # Shape (pixels along the interface, pixels across it).
    tensors: NDArray  # (along, across, 2, 2): A of the wave equation
    densities: FloatArray  # (along, across, 4): b of the wave equation, near each corner

    def select_pixels(self, along: IntArray, across: IntArray) -> PixelMedium:
        """Build a medium from the pixels at the index arrays `along` and `across`, in their shape."""
        arrays = (self.permittivity, self.tensors, self.densities)
        return PixelMedium(self.pixel_vectors, *(array[along, across] for array in arrays))


def _homogenize_laminates(fill: FloatArray, normals: FloatArray, tensors: NDArray) -> NDArray:
    """Average two `tensors` A, given that the normal curl and the tangential A curl are continuous.

    :param fill: The area fraction of the second material in each pixel.
    :param normals: The unit normal of the interface in each pixel, shape (..., 2).
    """
    weights = np.stack([1 - fill, fill], axis=-1)
    diagonal, off_diagonal = tensors[:, 1, 1].real, tensors[:, 1, 0]  # invariant under rotations
    tangential = 1 / (weights @ (1 / diagonal))
    mixed = weights @ (off_diagonal / diagonal) * tangential
    normal = weights @ (diagonal - np.abs(off_diagonal) ** 2 / diagonal) + np.abs(mixed) ** 2 / tangential
    local = np.stack([normal, mixed.conj(), mixed, tangential], axis=-1).reshape(*fill.shape, 2, 2)
    frames = np.stack([normals, normals[..., ::-1] * (-1, 1)], axis=-2)
    return frames.mT @ local @ frames


def pixelate_unit_cell(
    geometry: Geometry, polarization: Polarization, gyromagnetic: Gyromagnetic | None, size: int, axis: int
) -> PixelMedium:
    """Pixelate the unit cell that is centred on the origin.

    :param geometry: One crystal.
    :param polarization: tm or te.
    :param gyromagnetic: The permeability of the high permittivity.
    :param size: The number of pixels along each lattice vector.
    :param axis: 0 for an interface along R1, and 1 for one along R2.
    """
    samples = np.fft.fftshift(geometry.sample_permittivity(_OVERSAMPLING * size)[0])
    samples, vectors = samples.T if axis else samples, np.roll(geometry.lattice, axis, axis=0) / size
    for direction in (0, 1):  # from node-centred to pixel-centred values
        samples = (samples + np.roll(samples, -1, direction)) / 2
    block_shape = (size, _OVERSAMPLING, size, _OVERSAMPLING)
    permittivity = samples.reshape(block_shape).mean(axis=(1, 3))
    # Weighting with the shape function of each corner resolves the position of a boundary within the pixel.
    ramp = (np.arange(_OVERSAMPLING) + 0.5) / _OVERSAMPLING
    weights = np.stack([1 - ramp, ramp]) * 2 / _OVERSAMPLING
    corner_values = np.einsum("aibj,ui,vj->abvu", samples.reshape(block_shape), weights, weights)
    densities = get_wave_equation_coefficients(corner_values.reshape(size, size, 4), polarization)[1]
    if not isinstance(geometry, TwoToneGeometry):
        tensors = get_wave_equation_coefficients(permittivity, polarization)[0]
        return PixelMedium(vectors, permittivity, tensors, densities)
    differences = np.stack(
        [np.roll(samples, -1, direction) - np.roll(samples, 1, direction) for direction in (0, 1)], -1
    )
    # Average n nᵀ and not n, since the gradients on the two sides of a thin wall cancel.
    gradients = (differences @ np.linalg.inv(vectors).T) @ (1, 1j)
    angles = np.angle((gradients**2).reshape(block_shape).sum(axis=(1, 3))) / 2
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    fill = np.clip((permittivity - geometry.low) / (geometry.high - geometry.low), 0, 1)
    tensors = get_wave_equation_coefficients((geometry.low, geometry.high), polarization, gyromagnetic)[0]
    return PixelMedium(vectors, permittivity, _homogenize_laminates(fill, normals, tensors), densities)


class GridProblem:
    """The wave equation on a pixelated medium that is periodic along its first axis.

    :param medium: The material coefficients.
    :param walls: None for periodicity along the second axis too. Otherwise that axis ends in metal walls,
        with the boundary condition of this polarisation: Dirichlet for Ez (tm) and Neumann for Hz (te).
    """

    def __init__(self, medium: PixelMedium, walls: Polarization | None = None) -> None:
        along, across = medium.permittivity.shape
        factors = 1 - np.abs(_QUADRATURE_POINTS[:, None] - _CORNERS)  # (point, corner, direction)
        gradients = (factors[..., ::-1] * (2 * _CORNERS - 1)) @ np.linalg.inv(medium.pixel_vectors).T
        curls, values = gradients[..., ::-1] * (1, -1), factors.prod(axis=-1)
        stiffness = medium.tensors.reshape(-1, 4) @ np.einsum("sia,sjb->abij", curls, curls).reshape(4, 16)
        mass = medium.densities.reshape(-1, 4) @ np.einsum("si,sj->sij", values, values).reshape(4, 16)
        nodes = np.mgrid[:along, :across].reshape(2, -1).T[:, None] + _CORNERS - (0, int(walls == "tm"))
        self.shape = (along, across + {None: 0, "tm": -1, "te": 1}[walls])
        cells, wrapped_nodes = np.divmod(nodes, self.shape)
        is_unknown = (cells[..., 1] == 0) | (walls is None)
        is_entry = (is_unknown[:, :, None] & is_unknown[:, None]).reshape(-1, 16)
        indices, size = wrapped_nodes @ (self.shape[1], 1), along * self.shape[1]
        keys = (indices[:, :, None] + size * indices[:, None]).reshape(-1, 16)[is_entry]
        pattern, first_entries, entry_indices = np.unique(keys, return_index=True, return_inverse=True)
        self._pattern = pattern % size, np.searchsorted(pattern, np.arange(size + 1) * size)
        self._translations = (cells[:, None] - cells[:, :, None]).reshape(-1, 16, 2)[is_entry][first_entries]
        self._values = np.zeros((2, len(pattern)), dtype=complex)
        for total, blocks in zip(self._values, (stiffness, (2 * np.pi) ** 2 * mass), strict=True):
            np.add.at(total, entry_indices, blocks[is_entry])

    def assemble_matrices(self, k_point: tuple[float, float], shift: float) -> tuple[Any, Any]:
        """Assemble the sparse pencil whose eigenvalues are f² − `shift`, for f = ωa/2πc.

        :param k_point: Fractional k along and across the interface.
        :param shift: The spectral shift.
        :return: The shifted stiffness matrix and the mass matrix.
        """
        from scipy.sparse import csc_array

        stiffness, mass = self._values * np.exp(2j * np.pi * self._translations @ k_point)
        shape = (len(self._pattern[1]) - 1,) * 2
        return csc_array((stiffness - shift * mass, *self._pattern), shape), csc_array(
            (mass, *self._pattern), shape
        )
