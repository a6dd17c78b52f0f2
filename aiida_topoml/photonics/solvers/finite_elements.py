"""The finite-element solver, for two-tone TE crystals and for gyromagnetic TM crystals.

The field is not smooth at an interface. Linear elements on a boundary-fitted mesh converge as the square of
the element size, so each problem is solved on a mesh and on its uniform refinement. The difference gives the
Richardson extrapolation and its error estimate.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.geometry import Gyromagnetic, TwoToneGeometry, get_wave_equation_coefficients
from aiida_topoml.photonics.solvers import mesh
from aiida_topoml.photonics.solvers.base import ModeSolver, PointBounds
from aiida_topoml.photonics.solvers.frequency_bounds import FrequencyBounds
from aiida_topoml.symmetry import P2

_MAX_HALF_CELLS = 2  # Every node lies within this many half cells of the origin.
_HALF_CELLS = np.indices((2 * _MAX_HALF_CELLS + 1,) * 2).reshape(2, -1).T - _MAX_HALF_CELLS
_GYROMAGNETIC_BISECTIONS = 3  # The wavelength is several times shorter in a gyromagnetic material.
_REFERENCE_MASS_MATRIX = (np.ones((3, 3)) + np.eye(3)) / 12
_MIN_MODE_RESOLUTION = 16
_EXTRAPOLATION_ACCURACY = 3e-3  # Relative frequency error after Richardson extrapolation.


class _Discretisation:
    """The wave equation on one mesh: for TM if the material is gyromagnetic, and otherwise for TE.

    If `is_folded`, it covers half of the cell, and its modes have a definite parity.
    """

    def __init__(
        self,
        geometry: TwoToneGeometry,
        triangles: IntArray,
        gyromagnetic: Gyromagnetic | None,
        is_folded: bool,
    ) -> None:
        fitted = mesh.fit_mesh(geometry, triangles if is_folded else np.concatenate([triangles, -triangles]))
        sides = fitted.positions[:, [2, 0, 1]] - fitted.positions[:, [1, 2, 0]]
        areas = np.abs(np.linalg.det(sides[:, :2]))[:, None, None] / 2
        tensors, densities = get_wave_equation_coefficients(
            (geometry.low, geometry.high), "tm" if gyromagnetic else "te", gyromagnetic
        )
        materials = fitted.is_high.astype(int)
        self.mass = areas * densities[materials, None, None] * _REFERENCE_MASS_MATRIX
        # A spectral shift below the lowest band makes the matrix positive definite at Γ too.
        self.shift = 1 / (geometry.high * abs(np.linalg.det(geometry.lattice)))
        # The tensors are transposed, because `_assemble_sparse` reads each element matrix by columns.
        self.stiffness = sides @ tensors.mT[materials] @ sides.mT / (4 * areas) + self.shift * self.mass
        keys, image_keys = mesh.get_point_keys(fitted.nodes), mesh.get_point_keys(-fitted.nodes)
        self.is_rotated, self.is_centre = (image_keys < keys) & is_folded, (image_keys == keys) & is_folded
        # The half-cell index of a node determines its Bloch phase, and distinguishes the rotation centres.
        half_cells = 2 * np.where(self.is_rotated[..., None], -fitted.nodes, fitted.nodes) // mesh.PERIOD
        self.half_cell_indices = (half_cells + _MAX_HALF_CELLS) @ (2 * _MAX_HALF_CELLS + 1, 1)
        self.node_keys, node_indices = np.unique(
            np.where(self.is_rotated, image_keys, keys), return_inverse=True
        )
        self.node_indices, size = node_indices.reshape(-1, 3), len(self.node_keys)
        # The sparsity pattern is the same for every k and parity.
        entries, self.entry_indices = np.unique(
            self.node_indices[:, :, None] * size + self.node_indices[:, None], return_inverse=True
        )
        self.pattern = entries % size, np.searchsorted(entries, np.arange(size + 1) * size)

    def _assemble_sparse(self, element_matrices: NDArray) -> Any:
        from scipy import sparse

        values = np.zeros(len(self.pattern[0]), dtype=element_matrices.dtype)
        np.add.at(values, self.entry_indices.ravel(), element_matrices.ravel())
        return sparse.csc_array((values, *self.pattern), shape=(len(self.node_keys),) * 2)

    def solve_eigenproblem(
        self, k: FloatArray, count: int, parity: int = 1, tolerance: float = 1e-3
    ) -> tuple[FloatArray, Any]:
        """Return the lowest frequencies, and the Ritz pairs that give the fields in the cell 0 ≤ u, v < 1.

        :param k: The wavevector in fractional coordinates, shape (2,).
        :param count: The number of frequencies.
        :param parity: The C2 eigenvalue of the modes on a folded mesh, 1 or −1.
        :param tolerance: The convergence tolerance of `compute_lowest_eigenpairs`.
        """
        # Deferred, because the module imports SciPy.
        from aiida_topoml.numerics.sparse_eigh import compute_lowest_eigenpairs

        phases = np.real_if_close(np.exp(2j * np.pi * (_HALF_CELLS // 2 @ k)))[self.half_cell_indices]
        phases = phases * np.where(self.is_rotated, parity, 1)
        # A mode that is odd about a rotation centre vanishes there.
        is_pinned = (
            self.is_centre & (parity * np.cos(2 * np.pi * _HALF_CELLS @ k) < 0)[self.half_cell_indices]
        )
        phases[is_pinned] = 0
        weights = phases[:, :, None] * phases[:, None].conj()
        stiffness, (triangles, vertices) = self.stiffness * weights, np.nonzero(is_pinned)
        stiffness[triangles, vertices, vertices] = 1
        mass = (self.mass * weights).astype(stiffness.dtype)
        pairs = compute_lowest_eigenpairs(
            self._assemble_sparse(stiffness), self._assemble_sparse(mass), count, tolerance
        )
        return np.sqrt(np.maximum(pairs.values[:count] - self.shift, 0.0)) / (2 * np.pi), pairs


def _extrapolate_frequencies(coarse: FloatArray, fine: FloatArray) -> FloatArray:
    return fine + (fine - coarse) / 3


class FiniteElementSolver(ModeSolver[TwoToneGeometry]):
    """Linear finite elements. A resolution is the number of divisions across the cell on the coarser mesh."""

    @property
    def accuracy(self) -> float:
        return _EXTRAPOLATION_ACCURACY + float(self.geometry_errors.max())

    def get_resolutions(self) -> list[int]:
        lowest = max(5 * self.geometry.fourier_order, 8 + 2 * self.band_count)
        return [round(lowest * factor) for factor in (1, 1.6, 3, 6) if lowest * factor <= 100]

    def _build_levels(
        self, row: int, resolution: int, *, is_folded: bool
    ) -> tuple[list[_Discretisation], float]:
        """Return a mesh and its refinement for one crystal, and the error from unresolved features.

        :param row: The index of the crystal in `geometry`.
        :param resolution: The resolution of the coarse mesh, passed to `mesh.build_adaptive_mesh`.
        :param is_folded: Whether to reduce the problem to half the cell by C2 symmetry.
        """
        geometry, bisections = self.geometry[[row]], _GYROMAGNETIC_BISECTIONS if self.gyromagnetic else 0
        coarse, unresolved_area = mesh.build_adaptive_mesh(geometry, resolution, bisections)
        levels = [
            _Discretisation(geometry, triangles, self.gyromagnetic, is_folded)
            for triangles in (coarse, mesh.refine_uniformly(coarse))
        ]
        # A slit across the electric field changes f² by its area times the contrast, to first order.
        return levels, unresolved_area * geometry.high / geometry.low / 2

    def bound_frequencies(self, is_pending: BoolArray, resolution: int) -> Iterator[PointBounds]:
        for row in np.flatnonzero(is_pending.any(axis=1)).tolist():
            levels, unresolved_error = self._build_levels(row, resolution, is_folded=True)
            for point_index in np.flatnonzero(is_pending[row]).tolist():
                k, count, zero_modes = P2.k_points[point_index], self.band_count + 1, int(point_index == 0)
                coarse, fine = np.array(
                    [
                        (
                            level.solve_eigenproblem(k, count + zero_modes)[0][zero_modes:],
                            level.solve_eigenproblem(k, count, -1)[0],
                        )
                        for level in levels
                    ]
                )
                # The errors of the shape and of the field can cancel in one mode, so each mode takes the
                # largest change of all modes up to its own index.
                factors = 1 + np.maximum.accumulate(np.abs(coarse / fine - 1).max(axis=0)) / 2
                limits = _extrapolate_frequencies(coarse, fine)[None]
                bounds = FrequencyBounds(limits / factors, limits * factors)
                yield PointBounds(
                    np.array([row]),
                    point_index,
                    bounds.widen(unresolved_error, prepend_zero_mode=point_index == 0),
                )

    def _solve_levels(self, levels: list[_Discretisation], k_points: FloatArray) -> FloatArray:
        """Compute frequencies (k_count, band_count) at `k_points`, extrapolated if there are two `levels`."""
        results = np.array(
            [[level.solve_eigenproblem(k, self.band_count)[0] for k in k_points] for level in levels]
        )
        frequencies = _extrapolate_frequencies(results[0], results[-1])
        frequencies[(k_points % 1 == 0).all(axis=-1), 0] = 0.0
        return frequencies

    def _compute_frequencies(self, k_points: FloatArray, effort: int) -> FloatArray:
        frequencies = np.empty((*k_points.shape[:2], self.band_count))
        for row, row_k_points in enumerate(k_points):
            levels = self._build_cell_levels(row) if row else self._first_cell_levels
            frequencies[row] = self._solve_levels(levels[: effort + 1], row_k_points)
        return frequencies

    def _build_cell_levels(self, row: int, min_resolution: int = 0) -> list[_Discretisation]:
        return self._build_levels(row, max(self.get_resolutions()[0], min_resolution), is_folded=False)[0]

    @cached_property
    def _first_cell_levels(self) -> list[_Discretisation]:
        """The meshes of the first crystal, cached for repeated use in a Brillouin zone search."""
        return self._build_cell_levels(0)

    @cached_property
    def _mode_levels(self) -> list[_Discretisation]:
        return self._build_cell_levels(0, _MIN_MODE_RESOLUTION)

    @cached_property
    def _mode_nodes(self) -> tuple[IntArray, FloatArray]:
        """The integer nodes of the coarser mesh, and the square roots of their lumped masses."""
        level = self._mode_levels[0]
        masses = np.bincount(level.node_indices.ravel(), level.mass.sum(axis=2).ravel())
        return np.stack(np.divmod(level.node_keys, mesh.PERIOD), axis=1), np.sqrt(masses)[:, None]

    def compute_refined_frequencies(self, k_points: FloatArray) -> FloatArray:
        return self._solve_levels(self._mode_levels, k_points)

    def compute_modes(self, k: FloatArray) -> tuple[FloatArray, NDArray]:
        frequencies, pairs = self._mode_levels[0].solve_eigenproblem(k, self.band_count, tolerance=1e-5)
        weighted_fields = self._mode_nodes[1] * pairs.get_vectors(slice(self.band_count))
        return frequencies, np.linalg.qr(self.translate_by_reciprocal_vector(weighted_fields, k))[0]

    def translate_by_reciprocal_vector(self, vectors: NDArray, reciprocal_vector: FloatArray) -> NDArray:
        return (
            np.exp(self._mode_nodes[0] @ reciprocal_vector * (-2j * np.pi / mesh.PERIOD))[:, None] * vectors
        )

    def evaluate_fields(self, k: FloatArray, points: FloatArray) -> NDArray:
        from scipy.spatial import KDTree

        nodes, weights = self._mode_nodes
        nearest = KDTree(nodes / mesh.PERIOD, boxsize=1).query(points)[1]
        return np.exp(2j * np.pi * points @ k)[:, None] * (self.compute_modes(k)[1] / weights)[nearest]

    def _rotate_c2(self, vectors: NDArray) -> NDArray:
        image_keys = mesh.get_point_keys(-self._mode_nodes[0])
        return vectors[np.searchsorted(self._mode_levels[0].node_keys, image_keys)]
