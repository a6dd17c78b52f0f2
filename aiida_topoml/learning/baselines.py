"""Baseline classifiers that need no training, for comparison with each model."""

import numpy as np
from numpy import cos, exp, sin, tanh
from numpy.typing import NDArray

from aiida_topoml.learning.domain import Domain
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.crystals import PAPER_COMPONENTS, PAPER_LATTICE, PAPER_MEAN, Crystals
from aiida_topoml.symmetry import P2

_RECIPROCAL_INDICES = np.mgrid[-10:11, -10:11].reshape(2, -1).T  # enough for the most skewed valid lattice


def predict_with_sign_rule(domain: Domain, crystals: Crystals) -> NDArray[np.int8] | None:
    """Classify band 1 in first-order perturbation theory.

    At each k-point, the coefficient of 2q couples the two longest plane waves ±q. Where it is positive, the
    lower mode is even for TM and odd for TE.

    :return: The classes, shape (crystal_count,), or None if the rule does not apply to `domain`.
    """
    if domain.band != 1:
        return None
    components = np.array(domain.components)
    reciprocal = np.linalg.inv(domain.lattice).T
    lengths = np.linalg.norm(components @ reciprocal, axis=1)
    coefficients = domain.extract_coefficients(crystals)
    eigenvalues = np.ones((len(crystals), len(P2.k_points)))
    for point in domain.points:
        shortest = 2 * np.linalg.norm((P2.k_points[point] + _RECIPROCAL_INDICES) @ reciprocal, axis=1).min()
        is_leading = np.isclose(lengths, shortest) & (components % 2 == 2 * P2.k_points[point]).all(axis=1)
        # The coupling coefficient is absent, or degenerate as at the corner of a rectangular zone.
        if is_leading.sum() != 1:
            return None
        eigenvalues[:, point] = coefficients[:, is_leading.argmax()] * (
            1 if domain.polarization == "tm" else -1
        )
    return P2.get_classes(eigenvalues)


def predict_with_printed_formulas(domain: Domain, crystals: Crystals) -> NDArray[np.int8] | None:
    """Classify with the formulas that the paper prints.

    :return: The classes, shape (crystal_count,), or None unless `domain` is the paper's smooth TM band 1.
    """
    family = (domain.lattice, domain.mean, domain.polarization, domain.band, domain.two_tone)
    inputs = PAPER_COMPONENTS[:3]
    if family != (PAPER_LATTICE, PAPER_MEAN, "tm", 1, None) or not set(inputs) <= set(domain.components):
        return None
    coefficients = domain.extract_coefficients(crystals).T[list(map(domain.components.index, inputs))]
    return (1 + np.argmax(_compute_printed_scores(*coefficients), axis=0)).astype(np.int8)


def _compute_printed_scores(x1: FloatArray, x2: FloatArray, x3: FloatArray) -> list[FloatArray]:
    """Evaluate Eqs. S8 to S15 of the paper.

    Ghorashi et al., "Symbolic Learning of Topological Bands in Photonic Crystals".
    x1, x2 and x3 are ε01, ε10 and ε11. The rounded constants are inaccurate for weak modulations.
    """
    return [
        -129.609
        * sin(
            37.858 * (-0.009 * x1 - 1) ** 2
            + 0.269 * (-0.14 * x2 - 1) ** 2
            - 45.538
            + 0.03 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        + 2969.801 * cos(0.773 * x2 - 0.04 * (1 - 0.049 * x3) ** 2 + 0.005 * (-0.953 * x1 - 1) ** 2 - 9.719)
        - 2658.012
        * cos(
            0.011 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 11.023 * sin(0.055 * x3 + 9.374)
            + 10.277
        )
        - 2359.975
        * cos(
            8.398 * sin(0.027 * x1 + 9.295)
            + 0.005 * tanh(0.482 * x3 - 0.682)
            - 10.845
            + 0.003 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        - 2084.424,
        54.055
        * sin(
            65.227 * (-0.009 * x1 - 1) ** 2
            + 0.464 * (-0.14 * x2 - 1) ** 2
            - 73.133
            + 0.051 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        - 2813.432 * cos(0.385 * x2 - 0.02 * (1 - 0.049 * x3) ** 2 + 0.003 * (-0.953 * x1 - 1) ** 2 - 9.767)
        - 2273.723
        * cos(
            0.011 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 11.214 * sin(0.055 * x3 + 9.374)
            + 10.311
        )
        - 2401.895
        * cos(
            13.949 * sin(0.027 * x1 + 9.295)
            + 0.008 * tanh(0.482 * x3 - 0.682)
            - 11.547
            + 0.004 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        - 7030.143,
        87.434
        * sin(
            47.541 * (-0.009 * x1 - 1) ** 2
            + 0.338 * (-0.14 * x2 - 1) ** 2
            - 55.287
            + 0.037 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        + 2979.783 * cos(0.771 * x2 - 0.04 * (1 - 0.049 * x3) ** 2 + 0.005 * (-0.953 * x1 - 1) ** 2 - 9.727)
        + 2547.726
        * cos(
            0.01 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 10.371 * sin(0.055 * x3 + 9.374)
            + 10.238
        )
        - 2579.134
        * cos(
            10.938 * sin(0.027 * x1 + 9.295)
            + 0.006 * tanh(0.482 * x3 - 0.682)
            - 11.166
            + 0.003 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        + 2877.984,
        -156.052
        * sin(
            45.795 * (-0.009 * x1 - 1) ** 2
            + 0.326 * (-0.14 * x2 - 1) ** 2
            - 53.509
            + 0.036 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        - 3041.197 * cos(0.4 * x2 - 0.021 * (1 - 0.049 * x3) ** 2 + 0.003 * (-0.953 * x1 - 1) ** 2 - 9.742)
        + 2515.52
        * cos(
            0.01 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 9.965 * sin(0.055 * x3 + 9.374)
            + 10.231
        )
        - 2289.262
        * cos(
            9.999 * sin(0.027 * x1 + 9.295)
            + 0.005 * tanh(0.482 * x3 - 0.682)
            - 11.029
            + 0.003 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        - 2801.625,
        46.408
        * sin(
            48.052 * (-0.009 * x1 - 1) ** 2
            + 0.342 * (-0.14 * x2 - 1) ** 2
            - 55.806
            + 0.037 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        + 2965.158 * cos(0.772 * x2 - 0.04 * (1 - 0.049 * x3) ** 2 + 0.005 * (-0.953 * x1 - 1) ** 2 - 9.732)
        - 2450.064
        * cos(
            0.011 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 11.005 * sin(0.055 * x3 + 9.374)
            + 10.283
        )
        + 2387.297
        * cos(
            26.917 * sin(0.027 * x1 + 9.295)
            + 0.015 * tanh(0.482 * x3 - 0.682)
            - 13.192
            + 0.008 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        + 2779.054,
        -21.522
        * sin(
            55.237 * (-0.009 * x1 - 1) ** 2
            + 0.393 * (-0.14 * x2 - 1) ** 2
            - 63.037
            + 0.043 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        - 3049.487 * cos(0.402 * x2 - 0.021 * (1 - 0.049 * x3) ** 2 + 0.003 * (-0.953 * x1 - 1) ** 2 - 9.738)
        - 2668.682
        * cos(
            0.01 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 10.39 * sin(0.055 * x3 + 9.374)
            + 10.226
        )
        + 2499.521
        * cos(
            26.081 * sin(0.027 * x1 + 9.295)
            + 0.014 * tanh(0.482 * x3 - 0.682)
            - 13.096
            + 0.008 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        - 3089.361,
        -10.691
        * sin(
            69.072 * (-0.009 * x1 - 1) ** 2
            + 0.491 * (-0.14 * x2 - 1) ** 2
            - 76.992
            + 0.054 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        + 2913.552 * cos(0.773 * x2 - 0.04 * (1 - 0.049 * x3) ** 2 + 0.005 * (-0.953 * x1 - 1) ** 2 - 9.735)
        + 2486.685
        * cos(
            0.01 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 10.403 * sin(0.055 * x3 + 9.374)
            + 10.242
        )
        + 2478.788
        * cos(
            26.99 * sin(0.027 * x1 + 9.295)
            + 0.015 * tanh(0.482 * x3 - 0.682)
            - 13.198
            + 0.008 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        + 7480.378,
        124.41
        * sin(
            51.096 * (-0.009 * x1 - 1) ** 2
            + 0.363 * (-0.14 * x2 - 1) ** 2
            - 58.852
            + 0.04 * exp(-1.591 * (1 - 0.379 * x3) ** 2)
        )
        - 3084.661 * cos(0.397 * x2 - 0.02 * (1 - 0.049 * x3) ** 2 + 0.003 * (-0.953 * x1 - 1) ** 2 - 9.733)
        + 2543.803
        * cos(
            0.01 * (1 - 0.035 * x2) ** 2
            + 0.001 * sin(0.909 * x1 + 7.796)
            - 10.048 * sin(0.055 * x3 + 9.374)
            + 10.244
        )
        + 2306.637
        * cos(
            25.66 * sin(0.027 * x1 + 9.295)
            + 0.014 * tanh(0.482 * x3 - 0.682)
            - 13.043
            + 0.008 * exp(-1.608 * (1 - 0.393 * x2) ** 2)
        )
        + 1799.073,
    ]
