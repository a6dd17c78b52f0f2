"""The projected bulk bands of a pixelated cell, and the modes that are bound to one interface of a strip."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.numerics import sparse_eigh
from aiida_topoml.numerics.arrays import FloatArray, split_degenerate_groups
from aiida_topoml.photonics.interfaces.pixel_grid import GridProblem

_TRANSVERSE_K_COUNT = 10
_MIN_KRYLOV_SIZE = 30  # Large enough to converge a mode that is close to a bulk band.
_RESIDUAL_TOLERANCE = 3e-3
_DEGENERACY_TOLERANCE = 0.03  # relative to the gap; closer modes may mix the two ends of the strip
_MIN_CONFINEMENT = 0.75  # energy fraction near the interface; that of a bulk mode is ½
_K_STEP = 1e-5  # Finite-difference step for the group velocity.


@dataclass(frozen=True)
class BoundModes:
    """The modes that are bound to an interface at one k."""

    frequencies: FloatArray  # (mode_count,)
    velocities: FloatArray  # (mode_count,): df/dk, for fractional k
    confinements: FloatArray  # (mode_count,): the energy fraction near the interface
    fields: NDArray  # (node_count, mode_count), with unit norm

    def reverse_time(self) -> BoundModes:
        """Return the modes at −k of a reciprocal structure."""
        return replace(self, velocities=-self.velocities, fields=self.fields.conj())


def compute_bulk_frequencies(
    cell: GridProblem, k_point: tuple[float, float], count: int, scale: float
) -> FloatArray:
    """Compute the lowest frequencies ωa/2πc of a periodic cell.

    :param cell: The periodic unit cell.
    :param k_point: Fractional k along and across the interface.
    :param count: The number of frequencies.
    :param scale: A typical frequency of band 1, which sets the spectral shift.
    """
    shift = -(scale**2) / 4
    pairs = sparse_eigh.compute_lowest_eigenpairs(*cell.assemble_matrices(k_point, shift), count, 1e-3)
    return np.sqrt(np.maximum(pairs.values[:count] + shift, 0.0))


def project_bulk_bands(cell: GridProblem, k: float, band: int, scale: float) -> FloatArray:
    """Compute the frequency range of the bulk bands over the wave vector across the interface.

    :param cell: The periodic unit cell.
    :param k: The fractional wave vector along the interface.
    :param band: The highest band below the gap.
    :param scale: A typical frequency of band 1.
    :return: The minimum and maximum ωa/2πc of each band, shape (band + 1, 2).
    """
    count = _TRANSVERSE_K_COUNT
    samples = [compute_bulk_frequencies(cell, (k, index / count), band + 1, scale) for index in range(count)]
    grid_values = np.array(samples)
    for values in (grid_values[:, band - 1], -grid_values[:, band]):  # parabolic refinement of the gap edges
        best = int(values.argmax())
        before, peak, after = values[np.arange(best - 1, best + 2) % count]
        offset = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
        samples.append(compute_bulk_frequencies(cell, (k, (best + offset) / count), band + 1, scale))
    return np.stack([np.min(samples, axis=0), np.max(samples, axis=0)], axis=1)


def find_bound_modes(strip: GridProblem, window: FloatArray, k: float, gap_edges: FloatArray) -> BoundModes:
    """Find the modes of a strip that lie in a gap and are localised at the interface.

    :param strip: The strip, which ends in metal walls.
    :param window: 1 at the nodes near the interface and 0 elsewhere, shape (node_count,).
    :param k: The fractional wave vector along the interface.
    :param gap_edges: The lower and upper edge of the projected gap at `k`, as ωa/2πc.
    """
    from scipy.linalg import eigh

    if gap_edges[1] <= gap_edges[0]:
        return BoundModes(np.empty(0), np.empty(0), np.empty(0), np.empty((len(window), 0)))
    half_width = np.ptp(gap_edges**2) / 2
    stiffness, mass = strip.assemble_matrices((k, 0), float(np.mean(gap_edges**2)))
    factors = sparse_eigh.factorize_hermitian(stiffness, definite=False)
    for pairs in sparse_eigh.iterate_ritz_pairs(factors, mass, window):
        in_gap = np.flatnonzero(np.abs(pairs.values) < half_width)
        if len(pairs.values) >= _MIN_KRYLOV_SIZE and (pairs.residuals[in_gap] < _RESIDUAL_TOLERANCE).all():
            break
    in_gap = in_gap[np.argsort(pairs.values[in_gap])]
    vectors, blocks = pairs.get_vectors(in_gap), []
    for group in filter(
        len, split_degenerate_groups(pairs.values[in_gap], 2 * half_width * _DEGENERACY_TOLERANCE)
    ):
        subspace = vectors[:, group]
        weighted = mass @ subspace
        windowed = (window[:, None] * subspace).conj().T @ weighted
        confinements, coefficients = eigh((windowed + windowed.conj().T) / 2, subspace.conj().T @ weighted)
        localised = subspace @ coefficients[:, confinements > _MIN_CONFINEMENT]
        blocks.append(localised @ np.linalg.eigh(localised.conj().T @ (stiffness @ localised))[1])
    fields = np.hstack([vectors[:, :0], *blocks])

    def compute_rayleigh_frequencies(k: float) -> FloatArray:
        matrices = strip.assemble_matrices((k, 0), 0.0)
        numerators, denominators = (np.vecdot(fields.T, (matrix @ fields).T).real for matrix in matrices)
        return np.sqrt(numerators / denominators)

    below, frequencies, above = map(compute_rayleigh_frequencies, (k - _K_STEP, k, k + _K_STEP))
    return BoundModes(
        frequencies=frequencies,
        velocities=(above - below) / (2 * _K_STEP),
        confinements=np.vecdot(window * fields.T, (mass @ fields).T).real,
        fields=fields / np.linalg.norm(fields, axis=0),
    )


def count_net_crossings(modes: list[BoundModes], frequency: float) -> int:
    """Count the branches that cross `frequency` upwards, minus those that cross it downwards.

    :param modes: The bound modes at evenly spaced k over one period, without the end point.
    :param frequency: ωa/2πc, within the bulk gap.
    """
    net_count, k_step = 0, 1 / len(modes)
    for current, following in zip(modes, [*modes[1:], modes[0]], strict=True):
        # A mode without a match at the adjacent k has left the gap, and is extrapolated linearly.
        starts, ends = list(current.frequencies), list(current.frequencies + k_step * current.velocities)
        overlaps = np.abs(current.fields.conj().T @ following.fields)
        for index, end in enumerate(following.frequencies):
            if overlaps[:, index].max(initial=0) > np.sqrt(0.5):
                match = overlaps[:, index].argmax()
                ends[match], overlaps[match] = end, 0
            else:
                starts.append(end - k_step * following.velocities[index])
                ends.append(end)
        net_count += int(np.greater(ends, frequency).sum() - np.greater(starts, frequency).sum())
    return net_count
