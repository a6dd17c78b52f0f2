"""Fourier coefficients of the material function of the wave equation: ε for TM, and 1/ε for TE."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.photonics.geometry import (
    SUBDIVISIONS,
    DistanceField,
    FourierProfile,
    Geometry,
    Polarization,
    TwoToneGeometry,
)

_ERROR_MAX_INDEX = 2  # Fields are smooth, so the error of a two-tone table is measured on these low indices.
_ALIASING_AREA = 0.7  # Area in pixels by which exact pixel averages can displace an edge, at those indices.


@dataclass(frozen=True)
class FourierTables:
    """Coefficients at all reciprocal lattice vectors up to a maximum index; see `get_table_indices`.

    :param values: Coefficients of ε (TM) or 1/ε (TE), shape (vector_count, crystal_count); real with C2.
    :param auxiliary_values: Coefficients of ε² (TM) or ε (TE), which bound the truncation error of a basis.
    :param max_permittivity: An upper bound on ε, shape (crystal_count,).
    :param errors: The relative frequency error due to the real-space grid, shape (crystal_count,).
    """

    values: NDArray
    auxiliary_values: NDArray
    max_permittivity: FloatArray
    errors: FloatArray


def get_table_indices(vectors: NDArray, max_index: int) -> IntArray:
    """Return the rows of `FourierTables` that hold reciprocal lattice vectors.

    :param vectors: Fractional coordinates within ±`max_index`, shape (..., 2).
    :param max_index: Largest Fourier index of the tables.
    :return: Shape (...).
    """
    return (np.rint(vectors).astype(np.intp) + max_index) @ (2 * max_index + 1, 1)


def get_grid_size(geometry: Geometry, polarization: Polarization, max_index: int) -> int:
    """Return the even size of the real-space grid from which tables are computed.

    :param geometry: The crystals.
    :param polarization: tm or te.
    :param max_index: Largest Fourier index of the tables.
    """
    order = geometry.fourier_order
    if isinstance(geometry, DistanceField):  # Subpixels coarser than its grid could miss a thin wall.
        size = max(geometry.grid_size // SUBDIVISIONS, max_index**2 // 2)
    elif isinstance(geometry, TwoToneGeometry):
        size = max(10 * order, 5 * max_index, min(3 * max_index**2 // 4, 10 * max_index))
    elif polarization == "tm":
        size = max_index + 2 * order + 1  # ε² is band-limited, so this avoids aliasing.
    else:
        size = max(2 * max_index + 2, 5 * order)
    return size + size % 2


@lru_cache(maxsize=32)
def _get_dft_matrices(size: int, max_index: int, dtype: np.dtype) -> tuple[NDArray, NDArray]:
    """Return cos(2πmu) / `size` and sin(2πmu) / `size` as `dtype`, with rows m within ±`max_index`."""
    phases = 2 * np.pi * np.outer(np.arange(-max_index, max_index + 1), np.arange(size)) / size
    return (np.cos(phases) / size).astype(dtype), (np.sin(phases) / size).astype(dtype)


def _compute_partial_dft(grids: NDArray, max_index: int, is_real: bool = True) -> NDArray:
    """Transform grids (n, size, size) to (2 max_index + 1, 2 max_index + 1, n), faster than a full FFT.

    :param is_real: Whether to compute only the real part, which is exact for C2-symmetric `grids`.
    """
    count, size = grids.shape[:2]
    cos, sin = _get_dft_matrices(size, max_index, grids.dtype)
    along_v = (np.concatenate([cos[max_index:], sin[max_index:]]) @ grids.reshape(-1, size).T).reshape(
        2, -1, size
    )
    half_plane = cos @ along_v[0].T - sin @ along_v[1].T
    if not is_real:
        half_plane = half_plane - 1j * (sin @ along_v[0].T + cos @ along_v[1].T)
    half_plane = half_plane.reshape(-1, max_index + 1, count)
    return np.concatenate([half_plane[::-1, :0:-1].conj(), half_plane], axis=1)


def _compute_smooth_tables(
    profile: FourierProfile, polarization: Polarization, size: int, max_index: int
) -> FourierTables:
    grids = profile.sample_profile(size)
    max_permittivity = profile.mean + np.abs(profile.coefficients) @ np.full(len(profile.components), 2.0)
    table = np.zeros(((2 * max_index + 1) ** 2, len(profile)))
    table[len(table) // 2] = profile.mean
    for component, values in zip(np.array(profile.components), profile.coefficients.T, strict=True):
        if np.abs(component).max() <= max_index:
            table[get_table_indices(np.array([component, -component]), max_index)] = values
    if polarization == "tm":
        squares = _compute_partial_dft(np.square(grids, out=grids), max_index).reshape(table.shape)
        return FourierTables(table, squares, max_permittivity, np.zeros(len(profile)))
    # 1/ε is not band-limited. Its amplitude at the Nyquist frequency estimates the aliasing error.
    np.reciprocal(grids, out=grids)
    signs = np.resize([1, -1], size) / size
    nyquist_amplitudes = np.abs(signs @ grids) + np.abs(grids.reshape(-1, size) @ signs).reshape(-1, size)
    errors = max_permittivity * (nyquist_amplitudes @ np.full(size, 1 / size))
    inverses = _compute_partial_dft(grids, max_index).reshape(table.shape)
    return FourierTables(inverses, table, max_permittivity, errors)


def _compute_two_tone_tables(geometry: TwoToneGeometry, size: int, max_index: int) -> FourierTables:
    fine, coarse = geometry.compute_fill_fractions(size)
    is_real = bool(geometry.has_c2_symmetry.all())
    # The Fourier transform of the average over a pixel.
    form_factors = np.sinc(np.arange(-max_index, max_index + 1) / size)
    indicator = (
        _compute_partial_dft(fine, max_index, is_real) / np.outer(form_factors, form_factors)[..., None]
    )
    indicator = indicator.reshape(-1, len(geometry))
    # The quadrature error is of second order, so the change from the coarse result is three times as large.
    # Both quadratures can miss an island that is smaller than a subpixel.
    changes = _compute_partial_dft(fine - coarse, _ERROR_MAX_INDEX, is_real)[:, _ERROR_MAX_INDEX:]
    area_errors = np.linalg.norm(changes, axis=(0, 1)) + (1 / SUBDIVISIONS**2 + _ALIASING_AREA) / size**2
    low, high, origin = geometry.low, geometry.high, len(indicator) // 2
    values, squares = (high - low) * indicator, (high**2 - low**2) * indicator
    values[origin] += low
    squares[origin] += low**2
    errors = geometry.estimate_frequency_errors(indicator[origin].real, area_errors)
    return FourierTables(values, squares, np.full(len(geometry), high), errors)


def compute_fourier_tables(geometry: Geometry, polarization: Polarization, max_index: int) -> FourierTables:
    """Compute the Fourier tables of a batch.

    :param geometry: The crystals.
    :param polarization: tm or te for smooth crystals; tm for two-tone ones.
    :param max_index: Largest absolute index of a reciprocal lattice vector.
    """
    size = get_grid_size(geometry, polarization, max_index)
    if isinstance(geometry, FourierProfile):
        return _compute_smooth_tables(geometry, polarization, size, max_index)
    assert isinstance(geometry, TwoToneGeometry) and polarization == "tm"
    return _compute_two_tone_tables(geometry, size, max_index)
