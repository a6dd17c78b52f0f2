"""The plane-wave matrices of the wave equation, used for bounds, bands, modes and gradients."""

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.geometry import Polarization


def get_inverse_lengths(wavevectors: FloatArray, floor: float = 1e-4) -> FloatArray:
    """Return 1/q for each wavevector, with a lower limit on q that keeps the zero mode at Γ finite.

    :param wavevectors: Cartesian q of a basis that fills a disc, shape (..., wave_count, 2).
    :param floor: The limit, relative to the spacing of the reciprocal lattice. The other frequencies change
        by about its square.
    :return: Shape (..., wave_count).
    """
    lengths = np.hypot(wavevectors[..., 0], wavevectors[..., 1])
    spacings = 2 * lengths.max(axis=-1, keepdims=True) / np.sqrt(lengths.shape[-1])
    return 1 / np.maximum(lengths, floor * spacings)


def assemble_operator(
    material_matrices: NDArray, wavevectors: FloatArray, polarization: Polarization, floor: float = 1e-4
) -> NDArray:
    """Assemble the Hermitian matrix whose eigenvalues are 1/f² for TM, and f² for TE.

    :param material_matrices: Multiplication by ε (TM) or 1/ε (TE), shape (..., wave_count, wave_count).
    :param wavevectors: Cartesian q = k + G in units of 2π/a, shape (..., wave_count, 2).
    :param polarization: tm or te.
    :param floor: See `get_inverse_lengths`.
    :return: The broadcast shape (..., wave_count, wave_count).
    """
    if polarization == "te":
        return material_matrices * (wavevectors @ wavevectors.mT)
    inverse_lengths = get_inverse_lengths(wavevectors, floor)[..., None]
    return material_matrices * (inverse_lengths * inverse_lengths.mT)


def solve_eigenmodes(
    material_matrices: NDArray,
    wavevectors: FloatArray,
    polarization: Polarization,
    band_count: int,
    floor: float = 1e-4,
) -> tuple[FloatArray, NDArray, NDArray]:
    """Solve for the lowest modes and their electric fields, scaled so that δ log f = −½ E† δε E.

    :param material_matrices: Multiplication by ε (TM) or 1/ε (TE), shape (..., wave_count, wave_count).
    :param wavevectors: Cartesian q = k + G in units of 2π/a, shape (..., wave_count, 2).
    :param polarization: tm or te.
    :param band_count: Number of modes.
    :param floor: See `get_inverse_lengths`.
    :return: f², shape (..., band_count); the eigenvectors, shape (..., wave_count, band_count); and E, shape
        (..., component_count, wave_count, band_count), with one component for TM and two for TE.
    """
    operator = assemble_operator(material_matrices, wavevectors, polarization, floor)
    values, vectors = np.linalg.eigh(operator)
    if polarization == "tm":
        squares, vectors = 1 / values[..., : -band_count - 1 : -1], vectors[..., : -band_count - 1 : -1]
        fields = get_inverse_lengths(wavevectors, floor)[..., None] * vectors * np.sqrt(squares[..., None, :])
        return squares, vectors, fields[..., None, :, :]
    squares, vectors = np.maximum(values[..., :band_count], 1e-9), vectors[..., :band_count]
    displacements = wavevectors.mT[..., None] * (vectors / np.sqrt(squares[..., None, :]))[..., None, :, :]
    return squares, vectors, material_matrices[..., None, :, :] @ displacements
