"""The wave equation of either polarisation: curl(A curl ψ) = (2πf)² b ψ, where ψ is Ez (TM) or Hz (TE)."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.settings import settings_class

Polarization = Literal["tm", "te"]

MAX_PERMEABILITY = 100.0


@settings_class()
class Gyromagnetic:
    """The permeability [[μ, iκ], [−iκ, μ]] of the high permittivity, for fields that vary as exp(−iωt)."""

    mu: float = Field(description="The diagonal element μ of the relative permeability.")
    kappa: float = Field(description="The off-diagonal element κ of the relative permeability.")

    def __post_init__(self) -> None:
        require(
            self.mu - abs(self.kappa) >= 1 / MAX_PERMEABILITY and self.mu <= MAX_PERMEABILITY,
            f"The permeability μ = {self.mu:g}, κ = {self.kappa:g} is out of range: "
            f"give |κ| + {1 / MAX_PERMEABILITY:g} ≤ μ ≤ {MAX_PERMEABILITY:g}.",
        )


def get_wave_equation_coefficients(
    permittivity: ArrayLike, polarization: Polarization, gyromagnetic: Gyromagnetic | None = None
) -> tuple[NDArray, FloatArray]:
    """Return the coefficients A and b of the wave equation.

    :param permittivity: ε, shape (...). With a gyromagnetic material, the low and the high permittivity.
    :param polarization: tm or te.
    :param gyromagnetic: The permeability of the high permittivity, for TM.
    :return: A, shape (..., 2, 2), and b, shape (...).
    """
    values = np.asarray(permittivity, dtype=float)
    if polarization == "te":
        return np.eye(2) / values[..., None, None], np.ones_like(values)
    if gyromagnetic is None:
        return np.broadcast_to(np.eye(2), (*values.shape, 2, 2)), values
    mu, kappa = gyromagnetic.mu, gyromagnetic.kappa
    return np.linalg.inv(np.array([np.eye(2), [[mu, 1j * kappa], [-1j * kappa, mu]]])), values
