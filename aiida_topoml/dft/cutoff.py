"""Validation of plane-wave cutoffs by the kinetic-energy truncation error of the atomic orbitals."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.special import spherical_jn

from aiida_topoml.dft.pseudo import Pseudopotential, Shell
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray

# Tolerances for the truncation error of `get_required_cutoff`.
MAX_ERROR = 0.025  # Cutoffs with a larger error are rejected.
MAGNETIC_CHECK_ERROR = 0.012
CONVERGED_ERROR = 0.0005  # Lower cutoffs label only layers with a direct gap above `UNCONVERGED_MIN_GAP`.
UNCONVERGED_MIN_GAP = 0.1  # eV

_WAVE_NUMBERS = np.linspace(0, 20, 401)  # bohr⁻¹
_KINETIC_ENERGY_CAP = 4.0  # Ry; it bounds the absolute error of semicore shells.


@lru_cache(128)
def _compute_truncation_errors(shell: Shell) -> FloatArray:
    """Return the relative kinetic energy of `shell` above each of `_WAVE_NUMBERS`."""
    # Without the taper, the end of the radial table would add high Fourier components to diffuse orbitals.
    taper = (1 - (shell.radii / shell.radii[-1]) ** 8) ** 2
    bessel = spherical_jn(shell.angular, np.outer(_WAVE_NUMBERS, shell.radii))
    density = (_WAVE_NUMBERS * (bessel @ (shell.radii * shell.values * taper))) ** 2
    residuals = (_WAVE_NUMBERS**2 * density)[::-1].cumsum()[::-1] / density.sum()
    return np.asarray(residuals / min(residuals[0], _KINETIC_ENERGY_CAP))


def get_required_cutoff(pseudos: Iterable[Pseudopotential], tolerance: float) -> int:
    """Return the lowest cutoff at which no atomic orbital has a truncation error above `tolerance`.

    The error is the kinetic energy above the cutoff, divided by the orbital's kinetic energy or by 4 Ry,
    whichever is smaller.

    :param pseudos: The pseudopotentials of the layer.
    :param tolerance: The largest acceptable error.
    :return: The wavefunction cutoff in Ry.
    """
    errors = np.max([_compute_truncation_errors(shell) for pseudo in pseudos for shell in pseudo.shells], 0)
    return int(np.ceil(np.interp(tolerance, errors[::-1], _WAVE_NUMBERS[::-1]) ** 2))


def validate_cutoff(cutoff: float, pseudos: Iterable[Pseudopotential]) -> None:
    """Raise `InputError` if `cutoff`, in Ry, is too low for reliable bands with these pseudopotentials."""
    required, element = max((get_required_cutoff([pseudo], MAX_ERROR), pseudo.element) for pseudo in pseudos)
    require(
        cutoff >= required,
        f"The cutoff of {cutoff:g} Ry is too low: the pseudopotential of {element} needs at least "
        f"{required} Ry, and a lower cutoff can change the class. Raise it, or use the family's default.",
    )
