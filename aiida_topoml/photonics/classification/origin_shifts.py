"""Shifts of the origin to the other C2 centres of the cell (Eq. 2 of the photonic paper)."""

from dataclasses import replace

import numpy as np

from aiida_topoml.photonics.crystals import Crystals, concatenate_crystals
from aiida_topoml.symmetry import P2


def shift_origin(crystals: Crystals, shift: tuple[int, int]) -> Crystals:
    """Move the origin to another C2 centre. The labels are transformed; frequencies and gaps are unchanged.

    :param crystals: The crystals. Their design checks, which include classes, are discarded.
    :param shift: The displacement in half lattice vectors.
    """
    labels = crystals.labels
    labels = labels and replace(labels, splittings=labels.splittings * P2.get_shift_phases(shift))
    return crystals.replace_geometry(crystals.geometry.shift_origin(shift), labels=labels, checks=None)


def augment_with_origin_shifts(crystals: Crystals) -> Crystals:
    """Copy each crystal with its origin at each C2 centre. Split into training and test sets first.

    :param crystals: The crystals.
    :return: One block of rows for each of `P2.origin_shifts`. The copies of a crystal share their `parents`.
    """
    if crystals.parents is None:
        crystals = replace(crystals, parents=np.arange(len(crystals)))
    return concatenate_crystals([shift_origin(crystals, shift) for shift in P2.origin_shifts])
