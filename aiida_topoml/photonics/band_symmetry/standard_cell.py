"""A crystal in the standard primitive cell of its plane group, where it is exactly symmetric."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.photonics.geometry import (
    Component,
    DistanceField,
    FourierLevelSet,
    FourierProfile,
    Geometry,
    Lattice,
    get_canonical_component,
    rotate_grid_c2,
)
from aiida_topoml.symmetry.detection import PeriodicFunction, Setting, find_settings
from aiida_topoml.symmetry.plane_groups import is_integer

_REFINED_FOURIER_ORDER = 10  # It doubles the default resolution of the Bloch modes.
_MAX_FOURIER_ORDER = 16  # The finite-element meshes resolve no higher order.
_MAX_PIXELATION_TOLERANCE = 0.01  # In units of √(cell area).
_PROFILE_TEST_POINTS = np.random.default_rng(0).random((1000, 2))


@dataclass(frozen=True, eq=False)
class _RefinedDistanceField(DistanceField):
    """A distance field that the solvers discretise more finely."""

    @property
    def fourier_order(self) -> int:
        return _REFINED_FOURIER_ORDER


@dataclass(frozen=True, eq=False)
class StandardCell:
    """One crystal in the standard cell of the group that labels its modes.

    :param setting: The labelling group, and its cell in the Cartesian coordinates of the given crystal.
    :param structure_group: The plane group of the permittivity. A gyromagnetic material breaks its mirrors.
    :param geometry: The symmetrised crystal, with the origin of `setting`.
    :param error: The relative frequency error that symmetrisation causes.
    """

    setting: Setting
    structure_group: str
    geometry: Geometry
    error: float


def _get_profile(geometry: Geometry) -> FourierProfile:
    """Return the Fourier series of a smooth crystal or of a level set."""
    profile = geometry.profile if isinstance(geometry, FourierLevelSet) else geometry
    assert isinstance(profile, FourierProfile)
    return profile


def _replace_profile(geometry: Geometry, profile: FourierProfile) -> Geometry:
    """Return `geometry`, a smooth crystal or a level set, with its Fourier series replaced by `profile`."""
    return replace(geometry, profile=profile) if isinstance(geometry, FourierLevelSet) else profile


def build_periodic_function(geometry: Geometry, tolerance: float) -> PeriodicFunction:
    """Return the function whose symmetry is that of one crystal, scaled to the units of `tolerance`."""
    lattice = np.array(geometry.lattice)
    inverse = np.linalg.inv(lattice)
    if not isinstance(geometry, DistanceField):
        profile = _get_profile(geometry)
        amplitude = np.abs(profile.coefficients).max()
        require(
            amplitude > 0,
            "The permittivity is uniform, so it has no plane group: give non-zero coefficients.",
        )
        wavevectors, weights = inverse @ np.transpose(profile.components), profile.coefficients[0] / amplitude
        return PeriodicFunction(
            lattice,
            lambda points: np.cos(2 * np.pi * points @ wavevectors) @ weights,
            _PROFILE_TEST_POINTS @ lattice,
            tolerance,
            tolerance,
        )
    edge_indices = np.argwhere(np.abs(geometry.distances[0]) < geometry.grid_spacing)
    pixelation = 0.0
    if geometry.area_errors is not None:
        pixelation = min(2 * geometry.estimate_staircases()[1][0], _MAX_PIXELATION_TOLERANCE)
    scale = np.sqrt(abs(np.linalg.det(lattice)))
    return PeriodicFunction(
        lattice,
        lambda points: geometry.evaluate_level_set(points @ inverse) / scale,
        np.random.default_rng(0).permutation(edge_indices) / geometry.grid_size @ lattice,
        tolerance + pixelation,
        tolerance,
    )


def _symmetrise_lattice(setting: Setting) -> tuple[Lattice, float]:
    """Return the nearest lattice on which the operations are isometries, and its strain."""
    matrices, metric = setting.group.matrices, setting.lattice @ setting.lattice.T
    symmetric_metric = (matrices.mT @ metric @ matrices).mean(axis=0)
    vectors = np.linalg.cholesky(symmetric_metric) @ np.linalg.solve(
        np.linalg.cholesky(metric), setting.lattice
    )
    (x1, y1), (x2, y2) = vectors.tolist()
    strain = np.abs(np.linalg.svdvals(np.linalg.solve(setting.lattice, vectors)) - 1).max()
    return ((x1, y1), (x2, y2)), float(strain)


def _symmetrise_distances(
    geometry: DistanceField, setting: Setting, lattice: Lattice
) -> tuple[Geometry, float]:
    """Return `geometry` averaged over the group of `setting`, and the frequency error of the averaging.

    :param lattice: The lattice vectors of the standard cell, in which the result is sampled.
    """
    size, group = geometry.grid_size, setting.group
    points = (build_k_grid(size, size) @ setting.lattice + setting.origin) @ np.linalg.inv(geometry.lattice)
    samples = geometry.evaluate_level_set(points).reshape(size, size)
    indices, distances = np.indices((size, size)).reshape(2, -1), np.zeros((size, size))
    for matrix, translation in zip(
        group.matrices, np.rint(group.translations * size).astype(int), strict=True
    ):
        distances += samples[*((matrix @ indices + translation[:, None]) % size)].reshape(size, size)
    distances /= len(group.matrices)
    if group.rotation_order % 2 == 0:  # The solvers use real arithmetic only for bitwise C2 symmetry.
        distances = (distances + rotate_grid_c2(distances)) / 2
    fills = np.clip(np.stack([samples, distances]) / geometry.grid_spacing + 0.5, 0, 1)
    error = geometry.estimate_frequency_errors(np.asarray(fills.mean()), np.abs(fills[0] - fills[1]).mean())
    return DistanceField(geometry.low, geometry.high, lattice, distances[None]), float(error)


def _symmetrise_profile(geometry: Geometry, setting: Setting, lattice: Lattice) -> tuple[Geometry, float]:
    """Return `geometry` averaged over the group of `setting`, and the frequency error of the averaging.

    :param lattice: The lattice vectors of the standard cell, to which the Fourier indices are transformed.
    """
    profile, group = _get_profile(geometry), setting.group
    wavevectors = np.array(profile.components) @ np.linalg.inv(profile.lattice).T
    # The origin is a C2 centre, so the shift to it changes only signs.
    values = profile.coefficients[0] * np.rint(np.cos(2 * np.pi * wavevectors @ setting.origin))
    indices = wavevectors @ setting.lattice.T
    is_kept = is_integer(indices, 1e-6) & (values != 0)
    terms: dict[Component, float] = defaultdict(float)
    changes: dict[Component, float] = {}
    for index, value in zip(np.rint(indices[is_kept]).astype(int), values[is_kept], strict=True):
        changes[get_canonical_component(tuple(index.tolist()))] = value
        for image, phase in zip((index @ group.matrices).tolist(), group.translations @ index, strict=True):
            terms[get_canonical_component(tuple(image))] += (
                value * np.cos(2 * np.pi * phase) / len(group.matrices)
            )
    change = (
        sum(abs(value - changes.get(key, 0)) for key, value in terms.items()) + np.abs(values[~is_kept]).sum()
    )
    # The edge displacement of a level set is proportional to the profile change divided by the amplitude.
    error = change / (np.abs(values).max() if isinstance(geometry, FourierLevelSet) else profile.mean[0])
    profile = FourierProfile(lattice, tuple(terms), np.array([list(terms.values())]), profile.mean)
    require(
        profile.fourier_order <= _MAX_FOURIER_ORDER,
        f"A Fourier component has the index {profile.fourier_order} in the standard cell, and the limit is "
        f"{_MAX_FOURIER_ORDER}: give the crystal on a reduced lattice.",
    )
    return _replace_profile(geometry, profile), float(error)


def find_standard_cell(geometry: Geometry, tolerance: float, time_reversal: bool = True) -> StandardCell:
    """Find the plane group of one crystal, and transform the crystal to the standard primitive cell.

    :param geometry: One crystal, in any cell and with any origin.
    :param tolerance: See `SymmetrySettings.symmetry_tolerance`.
    :param time_reversal: False for a gyromagnetic material, which keeps only the rotations.
    """
    structure, rotations = find_settings(build_periodic_function(geometry, tolerance))
    setting = structure if time_reversal else rotations
    lattice, strain = _symmetrise_lattice(setting)
    if isinstance(geometry, DistanceField):
        geometry, error = _symmetrise_distances(geometry, setting, lattice)
    else:
        geometry, error = _symmetrise_profile(geometry, setting, lattice)
    return StandardCell(setting, structure.group.name, geometry, error + strain)


def refine_geometry(geometry: Geometry) -> Geometry:
    """Return the same crystal with a higher `fourier_order`, which the solvers discretise more finely."""
    if isinstance(geometry, DistanceField):
        return _RefinedDistanceField(geometry.low, geometry.high, geometry.lattice, geometry.distances)
    profile = _get_profile(geometry)
    components = (*profile.components, (max(_REFINED_FOURIER_ORDER, profile.fourier_order + 1), 0))
    coefficients = np.pad(profile.coefficients, ((0, 0), (0, 1)))
    return _replace_profile(geometry, replace(profile, components=components, coefficients=coefficients))
