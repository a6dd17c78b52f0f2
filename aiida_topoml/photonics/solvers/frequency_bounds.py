"""Interval arithmetic that derives a band's parity from bounds on the even and odd frequencies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.numerics.arrays import BoolArray, FloatArray

TINY, HUGE = 1e-30, 1e30  # Finite substitutes for zero and infinity, which keep ratios defined.
ROUNDING_ERROR = 1e-12  # Relative frequency error that no basis size reduces.


def _compute_relative_difference(first: FloatArray, second: FloatArray) -> FloatArray:
    return 2 * (first - second) / (first + second)


@dataclass(frozen=True)
class FrequencyBounds:
    """Bounds on the lowest frequencies of each parity.

    :param lower: The lower bounds, shape (crystal_count, 2, band_count + 1), with the even modes first.
    :param upper: The upper bounds, in the shape of `lower`.
    """

    lower: FloatArray
    upper: FloatArray

    def widen(self, relative_errors: ArrayLike, *, prepend_zero_mode: bool = False) -> Self:
        """Return wider bounds, which also include the rounding error.

        :param relative_errors: A scalar, or shape (crystal_count,).
        :param prepend_zero_mode: Whether to insert the constant field at Γ as the first even mode.
        """
        factors = 1 + ROUNDING_ERROR + np.reshape(relative_errors, (-1, 1, 1))
        lower, upper = np.maximum(self.lower / factors, TINY), self.upper * factors
        for bound in (lower, upper) if prepend_zero_mode else ():
            bound[:, 0, 1:] = bound[:, 0, :-1]
            bound[:, 0, 0] = TINY
        return type(self)(lower, upper)

    def compute_splitting(self, band: int) -> tuple[FloatArray, FloatArray]:
        """Compute the relative distance from a band to the nearest mode of the other parity.

        :param band: The band number, counted from 1.
        :return: The splitting, positive for an even band, and its error, each of shape (crystal_count,).
        """

        def compute_limit(minuends: FloatArray, subtrahends: FloatArray) -> FloatArray:
            # The band is even mode i if that lies between the odd modes band − i and band − i + 1.
            above = _compute_relative_difference(minuends[:, 1, band - 1 :: -1], subtrahends[:, 0, :band])
            below = _compute_relative_difference(
                minuends[:, 0, : band - 1], subtrahends[:, 1, : band - 1][:, ::-1]
            )
            above[:, :-1] = np.minimum(above[:, :-1], below)
            return above.max(axis=1)

        minimum, maximum = compute_limit(self.lower, self.upper), compute_limit(self.upper, self.lower)
        return (maximum + minimum) / 2, (maximum - minimum) / 2

    def compute_frequency(self, band: int) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Compute the frequency of a band, irrespective of parity.

        :param band: The band number, counted from 1.
        :return: The frequency, its error, and whether its interval is disjoint from those of both adjacent
            bands, each of shape (crystal_count,).
        """
        lower, upper = (np.sort(bound.reshape(len(bound), -1)) for bound in (self.lower, self.upper))
        is_isolated = upper[:, band - 1] < lower[:, band]
        if band > 1:
            is_isolated &= upper[:, band - 2] < lower[:, band - 1]
        minimum, maximum = lower[:, band - 1], upper[:, band - 1]
        return (maximum + minimum) / 2, (maximum - minimum) / 2, is_isolated
