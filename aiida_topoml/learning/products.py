"""Products of Fourier coefficients, the input nodes of a KAN."""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.symmetry import P2

type Product = tuple[str, ...]  # column names, repeated for a power


def enumerate_products(
    crystals: Crystals, degree: int, points: Collection[int], limit: int
) -> tuple[Product, ...]:
    """List the products of the non-zero coefficients that symmetry allows.

    Under half-cell shifts, each product transforms like the splitting at one of the four k-points (Eq. 2).

    :param crystals: The crystals. A coefficient that is zero in all of them is excluded.
    :param degree: The maximum number of factors.
    :param points: The indices of the k-points whose products are listed.
    :param limit: The degree is lowered until there are at most this many products.
    """
    nonzero_indices = np.flatnonzero(crystals.coefficients.any(axis=0))
    components, columns = np.array(crystals.components), crystals.columns
    parities = (2 * P2.k_points[list(points)]).tolist()
    products: list[Product] = []
    for factor_count in range(1, degree + 1):
        allowed = (
            tuple(columns[index] for index in indices)
            for indices in itertools.combinations_with_replacement(nonzero_indices, factor_count)
            if (components[list(indices)].sum(axis=0) % 2).tolist() in parities
        )
        new_products = list(allowed if factor_count == 1 else itertools.islice(allowed, limit + 1))
        if products and len(products) + len(new_products) > limit:
            break
        products += new_products
    return tuple(products)


def evaluate_products(
    products: Sequence[Product], columns: Sequence[str], coefficients: FloatArray
) -> FloatArray:
    """Evaluate products of coefficients.

    :param columns: The name of each column of `coefficients`.
    :param coefficients: Shape (crystal_count, column_count).
    :return: Shape (product_count, crystal_count).
    """
    values = dict(zip(columns, np.ascontiguousarray(coefficients.T), strict=True))
    return np.array([math.prod(values[column] for column in product) for product in products])
