"""The eigenvectors of a Hermitian operator nearest to a target, by block Lanczos on its resolvent."""

from collections.abc import Callable

import numpy as np

from aiida_topoml.errors import TopomlError
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray, split_degenerate_groups
from aiida_topoml.numerics.lanczos import BlockLanczos

DEGENERACY_TOLERANCE = 1e-6  # in the unit of the eigenvalues
MAX_EXTRA_COUNT = 16  # maximum number of extra eigenpairs, to avoid splitting a degenerate eigenvalue
_RESIDUAL_TOLERANCE = 1e-7  # relative to the eigenvalue of the resolvent
_WIDTH_INCREMENT = 4
_MIN_STEPS = 6
_MAX_STEPS = 20_000


def get_basis_capacity(count: int) -> int:
    """Return the number of Lanczos vectors that `compute_nearest_eigenvectors` allocates.

    :param count: Number of requested eigenvectors.
    """
    return 4 * (count + MAX_EXTRA_COUNT)


def select_nearest_values(values: FloatArray, target: float, count: int) -> tuple[IntArray, float]:
    """Select the `count` values nearest to `target`, and up to 16 more that tie with the last one.

    :param values: Shape (value_count,), in any order.
    :param target: The reference value.
    :param count: Minimum number of values, limited to `len(values)`.
    :return: Their indices, and the distance from `target` to the nearest unselected value.
    """
    order = np.argsort(abs(values - target))
    distances = np.append(abs(values - target)[order], np.inf)
    stop = count = min(count, len(order))
    while stop < count + MAX_EXTRA_COUNT and distances[stop] - distances[stop - 1] < DEGENERACY_TOLERANCE:
        stop += 1
    return order[:stop], float(distances[stop])


def compute_nearest_eigenvectors(
    apply_resolvent: Callable[[ComplexArray], ComplexArray],
    size: int,
    shift: float,
    target: float,
    count: int,
) -> tuple[ComplexArray, float]:
    """Compute the eigenvectors of H whose eigenvalues `select_nearest_values` selects.

    The block is widened whenever the multiplicity of a converged eigenvalue reaches its width.

    :param apply_resolvent: Applies (H − shift)⁻¹ to the columns of a (size, width) array.
    :param size: Dimension of H.
    :param shift: The shift of the resolvent, close to `target`.
    :param target: The reference eigenvalue.
    :param count: Minimum number of eigenvectors.
    :return: The eigenvectors as columns, and the estimated distance from `target` to the next eigenvalue.
    """
    generator, capacity = np.random.default_rng(0), get_basis_capacity(count)

    def draw_vectors(width: int) -> ComplexArray:
        return generator.normal(size=(width, size, 2)).view(complex)[..., 0].T

    lanczos, min_steps = BlockLanczos(apply_resolvent, draw_vectors(_WIDTH_INCREMENT), capacity), _MIN_STEPS
    for step in range(1, _MAX_STEPS):
        lanczos.expand_basis()
        width, free_count = lanczos.block_width, capacity - lanczos.basis_size
        if lanczos.basis_size <= count or (step % 3 and width <= free_count):
            continue
        pairs = lanczos.compute_ritz_pairs()
        values, is_converged = shift + 1 / pairs.values, pairs.residuals < _RESIDUAL_TOLERANCE
        selected, next_distance = select_nearest_values(values, target, count)
        groups = split_degenerate_groups(
            np.sort(values[selected[is_converged[selected]]]), DEGENERACY_TOLERANCE
        )
        extra_width = min(_WIDTH_INCREMENT, count + MAX_EXTRA_COUNT - width) * (
            max(map(len, groups)) >= width
        )
        if not extra_width and is_converged[selected].all() and step >= min_steps:
            return pairs.get_vectors(selected), next_distance
        if width + extra_width > free_count:
            lanczos.restart_basis(pairs, capacity // 2)
        if extra_width:
            lanczos.widen_block(draw_vectors(extra_width))
            min_steps = 2 * step
    raise TopomlError(
        f"the {count} eigenvalues nearest to {target:g} did not converge in {_MAX_STEPS} Lanczos steps: "
        "request fewer, or move the target closer to them"
    )
