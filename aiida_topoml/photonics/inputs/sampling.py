"""Random crystals. Each depends only on the seed and on its own index."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveFloat

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.crystals import PAPER_COMPONENTS, PAPER_LATTICE, PAPER_MEAN, Crystals
from aiida_topoml.photonics.geometry import Component, Lattice, check_components, check_lattice
from aiida_topoml.settings import settings_class

PAPER_AMPLITUDES = (1.0, 0.01, 0.05, 0.1)


@settings_class("sampling")
class SamplingSettings:
    """A family of random smooth crystals."""

    count: int = Field(40_000, ge=1, le=10_000_000, description="Number of crystals in the data set.")
    seed: int = Field(0, ge=0, description="Seed of the random coefficients.")
    amplitudes: tuple[PositiveFloat, ...] = Field(
        PAPER_AMPLITUDES,
        min_length=1,
        description="Half-widths of the uniform distribution of the coefficients; consecutive crystals cycle "
        "through them.",
    )
    mean: float = Field(PAPER_MEAN, description="The mean permittivity.")
    components: tuple[Component, ...] = Field(
        PAPER_COMPONENTS, description="The indices (m, l) of the Fourier components, one of each pair ±G."
    )
    lattice: Lattice = Field(PAPER_LATTICE, description="The lattice vectors R1 and R2, in units of a.")

    def __post_init__(self) -> None:
        check_components(self.components)
        check_lattice(self.lattice)
        min_permittivity = self.mean - 2 * len(self.components) * max(self.amplitudes)
        require(
            min_permittivity > 0,
            f"The permittivity could fall to {min_permittivity:g}, and it must stay above 0: "
            "increase the mean or reduce the amplitudes.",
        )


def sample_uniform_rows(seed: int | Sequence[int], start: int, count: int, width: int) -> FloatArray:
    """Return consecutive rows of the random sequence that `seed` defines, uniform in (−1, 1).

    :param seed: The seed of the generator.
    :param start: Index of the first row.
    :param count: Number of rows.
    :param width: Number of columns.
    """
    bit_generator = np.random.PCG64(seed)
    bit_generator.advance(start * width)
    return np.random.Generator(bit_generator).uniform(-1.0, 1.0, (count, width))


def sample_crystals(settings: SamplingSettings, start: int = 0) -> Crystals:
    """Sample consecutive crystals of a family.

    :param settings: The family, and the number of crystals.
    :param start: Index of the first crystal.
    """
    indices = np.arange(start, start + settings.count)
    amplitudes = np.array(settings.amplitudes, dtype=float)[indices % len(settings.amplitudes)]
    rows = sample_uniform_rows(settings.seed, start, settings.count, len(settings.components))
    crystals = Crystals.from_coefficients(
        rows * amplitudes[:, None],
        mean=settings.mean,
        components=settings.components,
        lattice=settings.lattice,
    )
    return replace(crystals, parents=indices, amplitudes=amplitudes)


def sample(count: int, seed: int, amplitudes: Sequence[float] = PAPER_AMPLITUDES) -> Crystals:
    """Sample random crystals of the photonic paper's family.

    :param count: Number of crystals.
    :param seed: Seed of the coefficients.
    :param amplitudes: Half-widths of their uniform distribution; consecutive crystals cycle through them.
    """
    return sample_crystals(SamplingSettings(count=count, seed=seed, amplitudes=tuple(amplitudes)))
