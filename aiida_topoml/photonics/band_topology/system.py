"""The modes of a photonic crystal as a `BlochSystem`."""

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, conjugate_transpose
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.photonics.solvers import ModeSolver
from aiida_topoml.topology.system import Eigenstates


class PhotonicBlochSystem:
    """Photonic modes, each k-point of which is solved once and then cached.

    :param solver: The mode solver of one crystal.
    """

    def __init__(self, solver: ModeSolver) -> None:
        self.solver = solver
        self._modes: dict[tuple[float, ...], tuple[FloatArray, NDArray]] = {}

    def compute_eigenstates(self, k_points: FloatArray) -> Eigenstates:
        """Return the modes at fractional `k_points`, shape (k_count, 2); the eigenvalues are ωa/2πc."""
        keys = list(map(tuple, k_points.round(12).tolist()))
        for key in keys:
            if key not in self._modes:
                self._modes[key] = self.solver.compute_modes(np.array(key))
        frequencies, vectors = map(np.array, zip(*map(self._modes.__getitem__, keys), strict=True))
        return Eigenstates(k_points, vectors, frequencies, np.empty((len(keys), 0)), np.zeros(len(keys)))

    def compute_overlaps(self, left: Eigenstates, right: Eigenstates, steps: FloatArray) -> ComplexArray:
        """Compute ⟨u(k)|u(k + step)⟩, as `BlochSystem.compute_overlaps` specifies.

        :param left: The eigenstates at k.
        :param right: The eigenstates at k + step, up to a reciprocal lattice vector.
        :param steps: The displacements from the k-points of `left`, in fractional coordinates.
        """
        translations = np.rint(left.k_points + steps - right.k_points)
        overlaps = (conjugate_transpose(left.vectors) @ right.vectors).astype(complex)
        for row in np.flatnonzero(translations.any(axis=1)):
            translated = self.solver.translate_by_reciprocal_vector(right.vectors[row], translations[row])
            overlaps[row] = conjugate_transpose(left.vectors[row]) @ translated
        return overlaps

    def find_minimum(self, weights: FloatArray) -> FloatArray:
        """Find the fractional k that minimises a weighted sum of frequencies, from the best cached k.

        :param weights: The weight of each band, shape (band_count,).
        """
        k_point = find_local_minima(
            lambda k: float(self.solver.compute_modes(k)[0] @ weights),
            np.array(list(self._modes)),
            np.array([frequencies @ weights for frequencies, _ in self._modes.values()]),
            starts=1,
            tolerance=self.solver.accuracy / 30,
            k_tolerance=1e-3,
            max_evaluations=150,
        )[1][0]
        return k_point - np.rint(k_point)
