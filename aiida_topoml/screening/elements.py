"""Properties of the elements, as arrays indexed by atomic number."""

import numpy as np
from ase.data import covalent_radii

NUMBERS = np.arange(len(covalent_radii))
_PERIOD_ENDS = np.array([0, 2, 10, 18, 36, 54, 86, 118])
PERIOD = np.searchsorted(_PERIOD_ENDS, NUMBERS).clip(1)
_INDEX_IN_PERIOD = NUMBERS - _PERIOD_ENDS[PERIOD - 1]
# Beyond the s block, groups are counted from the end of the period, which assigns the f block to group 3.
GROUP = np.where(
    (_INDEX_IN_PERIOD <= 2) & (NUMBERS != 2), _INDEX_IN_PERIOD, (18 + NUMBERS - _PERIOD_ENDS[PERIOD]).clip(3)
)
IS_TRANSITION_METAL = (GROUP >= 3) & (GROUP <= 11)
VALENCE = np.where(GROUP >= 12, GROUP - 10, GROUP)  # electrons outside closed shells
RADIUS = np.array(covalent_radii)  # Å

# The Pauling scale, by period. It has no values for He, Ne and Ar, which take those of the Allen scale.
_PAULING_TABLE = """
2.20 4.16
0.98 1.57 2.04 2.55 3.04 3.44 3.98 4.79
0.93 1.31 1.61 1.90 2.19 2.58 3.16 3.24
0.82 1.00 1.36 1.54 1.63 1.66 1.55 1.83 1.88 1.91 1.90 1.65 1.81 2.01 2.18 2.55 2.96 3.00
0.82 0.95 1.22 1.33 1.60 2.16 1.90 2.20 2.28 2.20 1.93 1.69 1.78 1.96 2.05 2.10 2.66 2.60
0.79 0.89 1.10 1.12 1.13 1.14 1.13 1.17 1.20 1.20 1.10 1.22 1.23 1.24 1.25 1.10 1.27
1.30 1.50 2.36 1.90 2.20 2.20 2.28 2.54 2.00 1.62 2.33 2.02 2.00 2.20 2.20
0.70 0.90 1.10 1.30 1.50 1.38 1.36 1.28
"""
_PAULING = np.array(["0", *_PAULING_TABLE.split()], float)
ELECTRONEGATIVITY = np.pad(_PAULING, (0, len(NUMBERS) - len(_PAULING)), constant_values=1.3)

# Estimated valence spin-orbit coupling in eV. It scales as Z², with a smaller prefactor for d shells.
SPIN_ORBIT = (NUMBERS / 83) ** 2 * np.select([GROUP >= 13, GROUP >= 3], [1.5, 0.5], 0.1)
