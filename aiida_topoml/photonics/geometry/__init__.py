"""The permittivity of photonic crystals in real space, independent of solvers and results."""

from aiida_topoml.photonics.geometry.base import (
    MAX_CONTRAST,
    MAX_PERMITTIVITY,
    SYMMETRY_TOLERANCE,
    Geometry,
    Lattice,
    TwoToneGeometry,
    check_lattice,
    check_tones,
)
from aiida_topoml.photonics.geometry.batching import RowIndex, combine_batches, iterate_batches
from aiida_topoml.photonics.geometry.distance_field import (
    MAX_UNRESOLVED_ERROR,
    MIN_FEATURE_SPACINGS,
    DistanceField,
    find_unresolved_points,
    rotate_grid_c2,
)
from aiida_topoml.photonics.geometry.fourier_series import (
    Component,
    FourierLevelSet,
    FourierProfile,
    check_components,
    get_canonical_component,
    get_coefficient_signs,
)
from aiida_topoml.photonics.geometry.materials import (
    Gyromagnetic,
    Polarization,
    get_wave_equation_coefficients,
)
from aiida_topoml.photonics.geometry.subpixel import SUBDIVISIONS

__all__ = [
    "MAX_CONTRAST",
    "MAX_PERMITTIVITY",
    "MAX_UNRESOLVED_ERROR",
    "MIN_FEATURE_SPACINGS",
    "SUBDIVISIONS",
    "SYMMETRY_TOLERANCE",
    "Component",
    "DistanceField",
    "FourierLevelSet",
    "FourierProfile",
    "Geometry",
    "Gyromagnetic",
    "Lattice",
    "Polarization",
    "RowIndex",
    "TwoToneGeometry",
    "check_components",
    "check_lattice",
    "check_tones",
    "combine_batches",
    "find_unresolved_points",
    "get_canonical_component",
    "get_coefficient_signs",
    "get_wave_equation_coefficients",
    "iterate_batches",
    "rotate_grid_c2",
]
