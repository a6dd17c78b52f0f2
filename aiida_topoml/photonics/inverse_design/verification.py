"""Measurement of designs with the full band solvers, independently of the method that proposed them."""

from dataclasses import replace
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from aiida_topoml.photonics.classification import gaps
from aiida_topoml.photonics.classification.labelling import SolverSettings, label
from aiida_topoml.photonics.crystals import Checks, Crystals
from aiida_topoml.photonics.geometry import TwoToneGeometry, iterate_batches
from aiida_topoml.photonics.inverse_design import fabrication

_PIXELS_PER_PERIOD = 16  # Pixels per period of the shortest Fourier component.
_ETCH_BATCH_SIZE = 32


def rasterize_fill(crystals: Crystals) -> NDArray[np.float32]:
    """Compute the fill of each pixel of two-tone `crystals`, shape (crystal_count, pixel_count)."""
    geometry = crystals.geometry
    assert isinstance(geometry, TwoToneGeometry)
    size = _PIXELS_PER_PERIOD * max(geometry.fourier_order, 2)
    fills = np.empty((len(crystals), size**2), dtype=np.float32)
    for rows in iterate_batches(len(crystals), size**2):
        fills[rows] = geometry[rows].compute_fill_fractions(size)[0].reshape(-1, size**2)
    return fills


def measure_designs(crystals: Crystals, effort: int) -> Crystals:
    """Measure the gaps, fill fractions and feature sizes of labelled two-tone crystals.

    :param crystals: The designs.
    :param effort: The accuracy level of the band solver, as in `frequencies`.
    :return: The crystals with `gaps` and `checks`, without the etch checks.
    """
    zone_edges, symmetry_point_edges = gaps.find_gap_edges(crystals, effort)
    checks = Checks(
        fills=rasterize_fill(crystals).mean(axis=1, dtype=float),
        widths=fabrication.compute_feature_sizes(crystals),
        edges=zone_edges,
        windows=gaps.compute_relative_gaps(symmetry_point_edges),
    )
    return replace(crystals, gaps=gaps.compute_relative_gaps(zone_edges), checks=checks)


def add_etch_checks(crystals: Crystals, etch: float) -> Crystals:
    """Add the class and the gap of each design when it is over-etched and under-etched.

    :param crystals: Designs from `measure_designs`.
    :param etch: The displacement of the boundary, in units of a.
    """
    labels = crystals.labels
    assert labels is not None and crystals.checks is not None
    solver = SolverSettings(labels.polarization, labels.band, labels.solver)
    classes, etched_gaps = np.zeros((len(crystals), 2), dtype=np.int8), np.zeros((len(crystals), 2))
    for rows in map(list, batched(range(len(crystals)), _ETCH_BATCH_SIZE, strict=False)):
        etched = label(fabrication.apply_etch_bias(crystals[rows], etch, -etch), solver)
        assert etched.labels is not None
        classes[rows] = etched.labels.classes.reshape(2, -1).T
        etched_gaps[rows] = gaps.complete_gaps(etched).reshape(2, -1).T
    checks = replace(crystals.checks, etch=etch, etched_classes=classes, etched_gaps=etched_gaps)
    return replace(crystals, checks=checks)
