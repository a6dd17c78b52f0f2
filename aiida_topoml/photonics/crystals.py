"""The stored record of a batch of photonic crystals: their geometry, and the results computed for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, FloatArray, IntArray
from aiida_topoml.photonics.geometry import (
    MAX_PERMITTIVITY,
    MAX_UNRESOLVED_ERROR,
    Component,
    DistanceField,
    FourierLevelSet,
    FourierProfile,
    Geometry,
    Lattice,
    Polarization,
    RowIndex,
    check_components,
    check_lattice,
    check_tones,
    combine_batches,
    find_unresolved_points,
)
from aiida_topoml.symmetry import P2

Solver = Literal["builtin", "mpb"]

PAPER_LATTICE: Lattice = ((1.0, 0.0), (0.5, 0.8))
PAPER_COMPONENTS: tuple[Component, ...] = (
    (0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (1, 2), (-1, 2), (2, 1),
)  # fmt: skip
PAPER_MEAN = 20.0
MAX_RELATIVE_ERROR = 0.1  # A value with a larger relative error is not reported.


def get_column_name(component: Component) -> str:
    """Return the table column of a Fourier component, such as ``eps_1_-1``.

    :param component: The indices (m, l).
    """
    return f"eps_{component[0]}_{component[1]}"


@dataclass(frozen=True)
class TwoTone:
    """The threshold of two-tone crystals.

    :param low: The permittivity where the profile is below `level`.
    :param high: The permittivity where the profile exceeds `level`.
    :param level: Shape (crystal_count,).
    """

    low: float
    high: float
    level: FloatArray


@dataclass(frozen=True)
class Labels:
    """The solver's results for one band of each crystal. Columns are the points Γ, B, Y and A.

    :param polarization: tm or te.
    :param band: The band number, counted from 1.
    :param solver: builtin or mpb.
    :param splittings: The distance to the nearest band of the other parity, divided by their mean frequency;
        positive if the band is even. Shape (crystal_count, 4).
    :param errors: Absolute errors of `splittings`.
    :param isolated: Whether the band is resolved from both adjacent bands, shape (crystal_count, 4).
    :param symmetric: Whether the crystal has C2 symmetry about the origin, shape (crystal_count,).
    :param frequencies: ωa/2πc, shape (crystal_count, 4), if requested; NaN if not converged.
    :param frequency_errors: Absolute errors of `frequencies`.
    :param unresolved_errors: For shapes and images, the relative frequency error that features thinner than
        their grid cause, shape (crystal_count,). The other errors include it.
    """

    polarization: Polarization
    band: int
    solver: Solver
    splittings: FloatArray
    errors: FloatArray
    isolated: BoolArray
    symmetric: BoolArray
    frequencies: FloatArray | None = None
    frequency_errors: FloatArray | None = None
    unresolved_errors: FloatArray | None = None

    @property
    def c2(self) -> NDArray[np.int8]:
        """The C2 eigenvalues, shape (crystal_count, 4); 0 where the splitting is within its error."""
        return (np.sign(self.splittings) * (np.abs(self.splittings) > self.errors)).astype(np.int8)

    @property
    def classes(self) -> NDArray[np.int8]:
        """The classes, shape (crystal_count,), counted from 1; 0 where undetermined."""
        return P2.get_classes(self.c2 * self.isolated)

    @property
    def margins(self) -> FloatArray:
        """The smallest absolute splitting of each crystal, which measures its distance from another class."""
        return np.abs(self.splittings).min(axis=1)

    def reason(self, row: int) -> str | None:
        """Explain why the class of one crystal is undetermined, or return None if it has a class.

        :param row: Index of the crystal, counted from 0.
        """
        if not self.symmetric[row]:
            return "the crystal has no C2 symmetry about the origin"
        errors = self.errors[row]
        is_unresolved = ~self.isolated[row] | (np.abs(self.splittings[row]) <= errors)
        if not is_unresolved.any():
            return None
        points, max_error = ", ".join(np.array(P2.point_names)[is_unresolved]), errors[is_unresolved].max()
        if self.unresolved_errors is not None and self.unresolved_errors[row] > MAX_UNRESOLVED_ERROR:
            return (
                f"walls, slits or contacts that are too thin for the grid leave the frequencies at {points} "
                f"uncertain by {self.unresolved_errors[row]:.1%}: widen or remove them"
            )
        if max_error > MAX_RELATIVE_ERROR:
            return (
                f"band {self.band} is not resolved at {points}: "
                "the band index or the contrast is too high, or the image resolution too low"
            )
        return f"band {self.band} touches another at {points}, within a relative error of {max_error:.0e}"


@dataclass(frozen=True)
class Checks:
    """The measurements of each design, other than its class and gap. Lengths are in units of a.

    :param fills: The area fraction of the material, shape (crystal_count,).
    :param widths: The feature sizes of the material and of the voids, shape (crystal_count, 2).
    :param edges: ωa/2πc at the maximum of the band and the minimum of the next, shape (crystal_count, 2).
    :param windows: The relative gap over Γ, B, Y and A only, shape (crystal_count,).
    :param etch: The edge displacement for `etched_classes` and `etched_gaps`, which are None if it is 0.
    :param etched_classes: The classes when over-etched and under-etched, shape (crystal_count, 2).
    :param etched_gaps: The corresponding relative gaps.
    """

    fills: FloatArray
    widths: FloatArray
    edges: FloatArray
    windows: FloatArray
    etch: float = 0.0
    etched_classes: NDArray[np.int8] | None = None
    etched_gaps: FloatArray | None = None

    def get_columns(self) -> dict[str, NDArray[Any]]:
        """Return each quantity, shape (crystal_count,), by its name in tables and JSON."""
        columns: dict[str, NDArray[Any]] = {
            "window": self.windows,
            "frequency": self.edges.mean(axis=1),
            "fill": self.fills,
            "feature_size": self.widths.min(axis=1),
            "material_width": self.widths[:, 0],
            "void_width": self.widths[:, 1],
        }
        if self.etched_classes is not None and self.etched_gaps is not None:
            columns["etch"] = np.full(len(self.fills), self.etch)
            for index, direction in enumerate(("over", "under")):
                columns[f"{direction}_etched_class"] = self.etched_classes[:, index]
                columns[f"{direction}_etched_gap"] = self.etched_gaps[:, index]
        return columns


@dataclass(frozen=True)
class Crystals:
    """A batch of crystals on one lattice, with their results. Every array has one row per crystal.

    The fields are the storage format. Computations take the typed `geometry` instead.

    :param coefficients: c of the profile ε(u, v) = mean + Σ 2 c cos 2π(mu + lv), shape
        (crystal_count, component_count).
    :param mean: Shape (crystal_count,).
    :param components: The indices (m, l).
    :param lattice: R1 and R2 as rows, in units of a.
    :param two_tone: The threshold, or None for smooth crystals.
    :param labels: The results of `label`.
    :param names: The user's name of each crystal.
    :param parents: An index that the origin-shifted copies of one crystal share.
    :param amplitudes: The half-width of the interval from which the coefficients were sampled.
    :param drawings: For shapes and images, `DistanceField.distances` instead of coefficients.
    :param area_errors: For images, `DistanceField.area_errors`.
    :param gaps: The gap to the next band over the whole zone, relative to mid-gap.
    :param checks: The measurements of designs.
    :param unresolved: For shapes and images, `DistanceField.unresolved`. If None, `drawings` determine it.
    """

    coefficients: FloatArray
    mean: FloatArray
    components: tuple[Component, ...] = PAPER_COMPONENTS
    lattice: Lattice = PAPER_LATTICE
    two_tone: TwoTone | None = None
    labels: Labels | None = None
    names: NDArray[np.str_] | None = None
    parents: IntArray | None = None
    amplitudes: FloatArray | None = None
    drawings: FloatArray | None = None
    area_errors: FloatArray | None = None
    gaps: FloatArray | None = None
    checks: Checks | None = None
    unresolved: BoolArray | None = None

    def __post_init__(self) -> None:
        shape = np.shape(self.coefficients)
        require(
            len(shape) == 2 and shape[1] == len(self.components) and np.shape(self.mean) == shape[:1],
            f"Coefficients have shape {shape}: give one row per crystal and {len(self.components)} columns.",
        )

    @classmethod
    def from_coefficients(
        cls,
        coefficients: ArrayLike,
        *,
        mean: ArrayLike = PAPER_MEAN,
        components: Sequence[Component] = PAPER_COMPONENTS,
        lattice: ArrayLike = PAPER_LATTICE,
    ) -> Self:
        """Create smooth crystals from Fourier coefficients, and validate every argument.

        :param coefficients: Real, shape (crystal_count, component_count) or (component_count,).
        :param mean: The mean permittivity: a scalar, or shape (crystal_count,).
        :param components: The indices (m, l) of one of each pair ±G.
        :param lattice: R1 and R2 as rows, in units of a.
        """
        components = tuple((int(first), int(second)) for first, second in components)
        check_components(components)
        require(
            not np.iscomplexobj(coefficients), "The coefficients are complex: C2 symmetry makes them real."
        )
        rows = np.atleast_2d(np.asarray(coefficients, dtype=float))
        means = np.array(np.broadcast_to(mean, len(rows)), dtype=float)
        require(
            (np.abs(rows) <= MAX_PERMITTIVITY).all() and (np.abs(means) <= MAX_PERMITTIVITY).all(),
            f"A coefficient is NaN or too large: give finite numbers within ±{MAX_PERMITTIVITY:g}.",
        )
        return cls(rows, means, components, check_lattice(lattice))

    @classmethod
    def from_geometry(cls, geometry: Geometry) -> Self:
        """Create crystals without results.

        :param geometry: The permittivity of the crystals.
        """
        return cls(**_get_storage_fields(geometry))

    @property
    def geometry(self) -> Geometry:
        """The permittivity: a `FourierProfile`, a `FourierLevelSet` or a `DistanceField`."""
        tones = self.two_tone
        profile = FourierProfile(self.lattice, self.components, self.coefficients, self.mean)
        if tones is None:
            return profile
        if self.drawings is None:
            return FourierLevelSet(tones.low, tones.high, profile, tones.level)
        unresolved = self.unresolved
        if unresolved is None:
            unresolved = find_unresolved_points(self.drawings, self.lattice)
        return DistanceField(tones.low, tones.high, self.lattice, self.drawings, self.area_errors, unresolved)

    def replace_geometry(self, geometry: Geometry, **changes: Any) -> Self:
        """Return a copy with another geometry of the same kind.

        :param geometry: The new permittivity, with the same number of crystals.
        :param changes: New values of other fields, such as the results that no longer apply.
        """
        return replace(self, **_get_storage_fields(geometry), **changes)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __getitem__(self, rows: RowIndex) -> Self:
        """Select crystals by a slice, by indices or by a mask."""
        return combine_batches([self], lambda arrays: arrays[0][rows])

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `coefficients`."""
        return tuple(map(get_column_name, self.components))


def _get_storage_fields(geometry: Geometry) -> dict[str, Any]:
    """Return the fields of `Crystals` that store a geometry."""
    if isinstance(geometry, FourierLevelSet):
        return vars(geometry.profile) | {"two_tone": TwoTone(geometry.low, geometry.high, geometry.levels)}
    if isinstance(geometry, DistanceField):
        count = len(geometry)
        return vars(FourierProfile(geometry.lattice, (), np.empty((count, 0)), np.zeros(count))) | {
            "two_tone": TwoTone(geometry.low, geometry.high, np.zeros(count)),
            "drawings": geometry.distances,
            "area_errors": geometry.area_errors,
            "unresolved": geometry.unresolved,
        }
    return vars(geometry)


def concatenate_crystals(batches: Sequence[Crystals]) -> Crystals:
    """Concatenate the rows of batches.

    :param batches: Crystals with the same lattice, components and kinds of results.
    """
    return combine_batches(batches, np.concatenate)


def make_two_tone(crystals: Crystals, low: float, high: float, level: ArrayLike = np.nan) -> Crystals:
    """Threshold the profiles into two permittivities (Eq. 5 of the photonic paper), and discard results.

    :param crystals: Any crystals. Shapes and images keep their edges, and only change their permittivities.
    :param low: The permittivity where the profile is below `level`.
    :param high: The permittivity where the profile exceeds `level`.
    :param level: A scalar, or shape (crystal_count,). NaN selects the median of the profile.
    """
    check_tones(low, high)
    levels = np.array(np.broadcast_to(level if crystals.components else 0, len(crystals)), dtype=float)
    profile = FourierProfile(crystals.lattice, crystals.components, crystals.coefficients, crystals.mean)
    levels[np.isnan(levels)] = profile[np.isnan(levels)].compute_medians()
    tones = TwoTone(float(low), float(high), levels)
    return replace(crystals, two_tone=tones, labels=None, gaps=None, checks=None)
