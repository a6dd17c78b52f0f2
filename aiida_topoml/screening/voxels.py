"""Voxel images of the atoms and of the lattice of a layer, and their inversion."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.structures import Layer, standardise_layer

type Image = NDArray[np.float32]

BOX_SIZE = 12.0  # Å
ATOM_GRID_SIZE, LATTICE_GRID_SIZE = 64, 32
VOXEL_SIZE = BOX_SIZE / ATOM_GRID_SIZE
SPECIES = tuple(number for number in range(1, 85) if number not in (2, 10, 18, 36, 54))
_AXIS_PERMUTATIONS = ((0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1))
_ATOM_SIGMA, _LATTICE_SIGMA = 0.26, 2.0  # Å, the widths of the Gaussians
_CUTOFF = 7  # Cutoff radius in voxels, at which an atom's Gaussian has decayed to 3e-6.
_VACUUM = 10.0  # Å; fixed, so that the images do not depend on the vacuum in the input file

_AXIS = (np.arange(LATTICE_GRID_SIZE) + 0.5) / LATTICE_GRID_SIZE - 0.5
_OFFSETS = np.stack(np.meshgrid(_AXIS, _AXIS, _AXIS, indexing="ij"), axis=-1).reshape(-1, 3)
_OFFSET_PRODUCTS = (_OFFSETS[:, :, None] * _OFFSETS[:, None, :]).reshape(-1, 9)


class View(NamedTuple):
    """A structure in one orientation, with lengths in Å."""

    numbers: IntArray
    positions: FloatArray  # (atom_count, 3)
    cell: FloatArray  # (3, 3)

    @property
    def inside_mask(self) -> BoolArray:
        """Whether each atom is inside the voxel box."""
        return self.positions.max(axis=1) <= BOX_SIZE - VOXEL_SIZE

    @property
    def clusters(self) -> dict[int, FloatArray]:
        """The positions inside the voxel box, by atomic number."""
        numbers, positions = self.numbers[self.inside_mask], self.positions[self.inside_mask]
        return {number: positions[numbers == number] for number in np.unique(numbers).tolist()}


def build_views(layer: Layer, count: int = 1) -> list[View]:
    """Build the views for the first `count` of the six permutations of the primitive lattice vectors.

    Each cell has its first vector along x and its second in the xy plane. Each coordinate starts at zero.
    """
    atoms = standardise_layer(layer).to_atoms(_VACUUM)
    fractional = atoms.get_scaled_positions(wrap=False)
    views = []
    for order in map(list, _AXIS_PERMUTATIONS[:count]):
        cell = np.linalg.cholesky(atoms.cell.array[order] @ atoms.cell.array[order].T)
        positions = fractional[:, order] @ cell
        views.append(View(atoms.numbers, positions - positions.min(axis=0), cell))
    return views


def is_inside_box(layer: Layer) -> bool:
    """Return whether the images contain every atom of the layer."""
    return bool(build_views(layer)[0].inside_mask.all())


def render_atoms(positions: FloatArray, grid_size: int = ATOM_GRID_SIZE) -> Image:
    """Render a Gaussian of the distance from each voxel to the nearest atom.

    :param positions: The atom positions in Å, shape (atom_count, 3).
    :return: Shape (grid_size, grid_size, grid_size).
    """
    image = np.zeros((grid_size,) * 3, np.float32)
    for centre in positions / VOXEL_SIZE:
        starts, stops = (
            np.clip(centre.round().astype(int) + end, 0, grid_size) for end in (-_CUTOFF, _CUTOFF + 1)
        )
        x, y, z = (
            np.exp(-0.5 * ((np.arange(start, stop) - coordinate) * VOXEL_SIZE / _ATOM_SIGMA) ** 2)
            for start, stop, coordinate in zip(starts, stops, centre, strict=True)
        )
        region = image[tuple(map(slice, starts, stops, strict=True))]
        np.maximum(region, x[:, None, None] * y[:, None] * z, out=region)
    return image


def locate_atoms(image: Image) -> FloatArray:
    """Fit a Gaussian to each peak of an image, and return the centres in Å, shape (peak_count, 3)."""
    padded, offsets = np.pad(image, 2), np.array(list(itertools.product(range(-2, 3), repeat=3)))
    indices = np.argwhere(image > 0.2)
    neighbourhoods = padded[tuple((indices[:, None] + offsets + 2).T)].T
    is_peak = neighbourhoods.argmax(axis=1) == len(offsets) // 2
    positions = indices[is_peak] * VOXEL_SIZE
    design = np.c_[offsets * VOXEL_SIZE, np.ones(len(offsets))]
    for position, values in zip(positions, neighbourhoods[is_peak], strict=True):
        # Without the known quadratic term, the logarithm is linear, and its slope is the displacement.
        linear = _ATOM_SIGMA**2 * np.log(values + 1e-9) + ((offsets * VOXEL_SIZE) ** 2).sum(axis=1) / 2
        position += np.linalg.lstsq(design * values[:, None], linear * values)[0][:3]
    return positions


def render_lattice(cell: FloatArray) -> Image:
    """Render a Gaussian of the distance from the centre of the cell, on its fractional grid.

    :param cell: The lattice vectors in Å, shape (3, 3).
    """
    squared_distances = _OFFSET_PRODUCTS @ (cell @ cell.T).ravel()
    exponent = np.minimum(squared_distances / (2 * _LATTICE_SIGMA**2), 30).astype(np.float32)
    return np.exp(-exponent).reshape((LATTICE_GRID_SIZE,) * 3)


def fit_lattice_metric(image: Image) -> FloatArray:
    """Fit the metric tensor in Å², shape (3, 3), to a lattice image."""
    mask = image.ravel() > 0.05
    values = image.ravel()[mask]
    squared_distances = -2 * _LATTICE_SIGMA**2 * np.log(values)
    metric = np.linalg.lstsq(_OFFSET_PRODUCTS[mask] * values[:, None], squared_distances * values)[0]
    return metric.astype(np.float64).reshape(3, 3)
