"""The resolvent (H − E)⁻¹ of a flake, from that of the periodic crystal.

The flake is embedded in a torus, on which the resolvent G is diagonal in k. F denotes the outside orbitals
that it couples to. Removing them decouples the flake, whose resolvent is G − G·F·(F†·G·F)⁻¹·F†·G. This is
exact, and the only matrix that is factorised scales with the perimeter.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.fft
import scipy.linalg

from aiida_topoml.electronic import Operator
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, IntArray, iter_batches
from aiida_topoml.numerics.lattices import build_k_grid

# A twisted boundary condition is a pure gauge on the flake, and shifts the k-point grid away from Dirac
# points.
_TWIST = 0.3183


class Torus:
    """The smallest torus on which a flake does not couple to its periodic images.

    Vectors are columns over the flake's orbitals, in the twisted gauge.

    :param hoppings: The periodic Hamiltonian in eV.
    :param mask: The flake's orbitals, as in `Flake.mask`.
    """

    def __init__(self, hoppings: Operator, mask: BoolArray) -> None:
        self._hoppings = hoppings
        self._mask = np.pad(mask, [(0, count) for count in (*hoppings.max_translation, 0)])
        self._shape = first_count, second_count, _ = self._mask.shape
        self._sites = np.flatnonzero(self._mask)
        self._k_points = build_k_grid(first_count, second_count, _TWIST)
        rows, columns, _ = np.nonzero(self._mask)
        # Multiplying by these phases converts vectors to the gauge of the model.
        self.twist_phases = np.exp(2j * np.pi * _TWIST * (rows / first_count + columns / second_count))[
            :, None
        ]

    def _build_bloch_matrices(self, energy: float | None = None) -> ComplexArray:
        """Build H(k), or (H(k) − energy)⁻¹ if `energy` is given, on the k-point grid."""
        size = self._hoppings.orbitals
        result = np.empty((len(self._k_points), size, size), complex)
        for indices in iter_batches(np.arange(len(result)), size**2 + len(self._hoppings.matrices)):
            matrices = self._hoppings.evaluate(self._k_points[indices])
            result[indices] = matrices if energy is None else np.linalg.inv(matrices - energy * np.eye(size))
        return result.reshape(*self._shape, size)

    def _to_k_space(self, sites: IntArray, vectors: ComplexArray) -> ComplexArray:
        padded = np.zeros((self._mask.size, vectors.shape[1]), complex)
        padded[sites] = vectors
        return scipy.fft.fft2(padded.reshape(*self._shape, -1), axes=(0, 1), overwrite_x=True)

    def _to_real_space(self, sites: IntArray, amplitudes: ComplexArray) -> ComplexArray:
        return scipy.fft.ifft2(amplitudes, axes=(0, 1), overwrite_x=True).reshape(self._mask.size, -1)[sites]

    def _restrict_operator(self, sites: IntArray, bloch_matrices: ComplexArray) -> ComplexArray:
        """Build the matrix of a periodic operator on `sites`, in Fortran order for in-place factorisation."""
        kernel = scipy.fft.ifft2(bloch_matrices, axes=(0, 1))
        first_count, second_count, orbital_count = self._shape
        rows, columns, orbitals = np.unravel_index(sites, self._shape)
        matrix = np.empty((len(sites), len(sites)), complex, order="F")
        for cell in np.split(np.arange(len(sites)), np.flatnonzero(np.diff(sites // orbital_count)) + 1):
            block = kernel[
                (rows - rows[cell[0]]) % first_count, (columns - columns[cell[0]]) % second_count, orbitals
            ]
            matrix[:, cell[0] : cell[-1] + 1] = block[:, orbitals[cell]]
        return matrix

    def build_hamiltonian(self) -> ComplexArray:
        """Build the dense Hamiltonian of the flake, in eV."""
        return self._restrict_operator(self._sites, self._build_bloch_matrices())

    def apply_hamiltonian(self, vectors: ComplexArray) -> ComplexArray:
        """Apply the Hamiltonian of the flake.

        :param vectors: Shape (orbital_count, n).
        """
        return self._to_real_space(
            self._sites, self._build_bloch_matrices() @ self._to_k_space(self._sites, vectors)
        )

    def factorise_resolvent(self, energy: float) -> Callable[[ComplexArray], ComplexArray]:
        """Return a function that applies (H − energy)⁻¹ of the flake to vectors.

        :param energy: In eV.
        """
        is_cell_used = self._mask.any(axis=-1)
        is_coupled = is_cell_used.copy()
        for translation in self._hoppings.translations:
            is_coupled |= np.roll(is_cell_used, translation, axis=(0, 1))
        border = np.flatnonzero(is_coupled[..., None] & ~self._mask)
        if len(border) >= len(
            self._sites
        ):  # for a small flake with long hoppings, the direct solve is cheaper
            matrix = self.build_hamiltonian()
            matrix[np.diag_indices_from(matrix)] -= energy
            return _factorise_matrix(matrix)
        green = self._build_bloch_matrices(energy)
        solve = _factorise_matrix(self._restrict_operator(border, green)) if len(border) else None

        def apply_resolvent(vectors: ComplexArray) -> ComplexArray:
            amplitudes = self._to_k_space(self._sites, vectors)
            if solve:
                amplitudes -= self._to_k_space(border, solve(self._to_real_space(border, green @ amplitudes)))
            return self._to_real_space(self._sites, green @ amplitudes)

        return apply_resolvent


def _factorise_matrix(matrix: ComplexArray) -> Callable[[ComplexArray], ComplexArray]:
    factors = scipy.linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)
    return partial(scipy.linalg.lu_solve, factors, check_finite=False)
