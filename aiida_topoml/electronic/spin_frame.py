"""Recovery of the spin frame of a model whose spin was assumed from the order of its orbitals.

Time reversal determines the Kramers pairs, but not the spin-up state within a pair. Inter-site hopping is
nearly independent of spin, so each pair is rotated to minimise the spin dependence of the hoppings. On-site
terms are excluded, because atomic spin-orbit coupling flips the spin.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from aiida_topoml.electronic.model import SITE_TOLERANCE, TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray, IntArray

MAX_SPIN_FLIP_FRACTION = 0.1  # fraction of the hopping weight; Wannier models of real layers have up to 0.03
_SITE_RADIUS = 0.5  # Å
_MAX_SPIN_ORBIT = 1.0  # eV: a larger on-site element is a hopping between atoms whose centres coincide
_MIN_HOPPING = 0.01  # eV: a weaker coupling between two pairs may be noise
_MAX_IGNORED_ANGLE = 0.1  # radians: rotating the pairs by this much changes the spin gap by at most 0.2
_MIN_CONSERVATION = 0.5  # spin-conserving minus spin-flipping weight of a coupling, over their sum
_MAX_SWEEPS = 20


class _PairCouplings(NamedTuple):
    """The inter-site hoppings h between Kramers pairs a and b, summed over lattice vectors."""

    orbitals: IntArray  # (pair_count, 2)
    spin: ComplexArray  # (pair_count, 3, 2, 2)
    correlations: FloatArray  # (pair_count, pair_count, 3, 3): tr(s_i h s_j h†)/2, in eV²
    weights: FloatArray  # (pair_count, pair_count): tr(h h†)/2, in eV²


class SpinDomains(NamedTuple):
    """Sets of orbitals within which the hoppings determine the relative sign of one spin component."""

    masks: BoolArray  # (domain_count, orbital_count)
    # Spin-flip fraction of the squared inter-site hoppings, for the best conserved component.
    spin_flip_fraction: float


def _compute_couplings(model: TightBinding) -> _PairCouplings | None:
    """Compute the couplings between Kramers pairs; None unless the spin is assumed and acts on pairs."""
    if not model.spin_source.startswith("assumed") or len(model.spin) != 3:
        return None
    spin = np.array([component.matrices.sum(axis=0) for component in model.spin])
    labels = connected_components(abs(spin).sum(axis=0) > 1e-9, directed=False)[1]
    if (np.bincount(labels) != 2).any():
        return None
    orbitals = np.argsort(labels, kind="stable").reshape(-1, 2)
    blocks = spin[:, orbitals[:, :, None], orbitals[:, None]].swapaxes(0, 1)
    hoppings = model.hoppings.matrices.transpose(1, 2, 0)[orbitals[:, None, :, None], orbitals[None, :, None]]
    columns = hoppings.reshape(len(orbitals), len(orbitals), 4, -1)  # one column per lattice vector
    centres = model.centres[orbitals].mean(axis=1)
    bonds, is_home_cell = centres - centres[:, None], ~model.hoppings.intercell_mask
    is_on_site = (
        (abs(bonds).max(axis=-1) < SITE_TOLERANCE)
        & (np.linalg.norm(bonds @ model.cell, axis=-1) < _SITE_RADIUS)
        & (np.linalg.norm(columns[..., is_home_cell], axis=(2, 3)) < np.sqrt(2) * _MAX_SPIN_ORBIT)
    )
    columns[..., is_home_cell] *= ~is_on_site[..., None, None]
    columns[np.diag_indices(len(orbitals))] = 0
    products = (columns @ columns.conj().mT).reshape(*columns.shape[:2], 2, 2, 2, 2) / 2
    correlations = np.einsum("aius,abstuv,bjtv->abij", blocks, products, blocks, optimize=True).real
    return _PairCouplings(orbitals, blocks, correlations, np.einsum("abstst->ab", products).real)


def _find_nearest_rotation(matrix: FloatArray) -> FloatArray:
    """Maximise tr(Qᵀ·matrix) over proper rotations Q, preferring the identity among equal solutions."""
    left, _, right = np.linalg.svd(matrix + (1e-6 * abs(matrix).max() + 1e-30) * np.eye(3))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def _align_pairs(correlations: FloatArray) -> FloatArray:
    """Maximise Σ tr(Q_a·C_ab·Q_bᵀ) over one rotation Q per pair, shape (pair_count, 3, 3).

    The two most strongly coupled clusters are merged and aligned rigidly until one is left, so that a weak
    coupling between two layers is not trapped in a local maximum. Coordinate ascent then refines the result.
    """
    pair_count = len(correlations)
    rotations, clusters = np.tile(np.eye(3), (pair_count, 1, 1)), np.arange(pair_count)
    merged, strengths = correlations.copy(), np.linalg.norm(correlations, axis=(2, 3))
    while strengths.max() > _MIN_HOPPING**2:
        target, source = sorted(np.unravel_index(strengths.argmax(), strengths.shape))
        rotation = _find_nearest_rotation(merged[target, source])
        rotations[clusters == source] = rotation @ rotations[clusters == source]
        clusters[clusters == source] = target
        merged[target] += rotation @ merged[source]
        merged[source] = merged[:, source] = merged[target, target] = 0
        merged[:, target] = merged[target].mT
        strengths[source] = strengths[:, source] = 0
        strengths[target] = strengths[:, target] = np.linalg.norm(merged[target], axis=(1, 2))
    common_axis = None
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        for _ in range(_MAX_SWEEPS):
            previous = rotations.copy()
            for pair in members:
                field = (rotations[members] @ correlations[members, pair]).sum(axis=0)
                rotations[pair] = _find_nearest_rotation(field @ rotations[pair].T) @ rotations[pair]
            if abs(rotations - previous).max() < _MAX_IGNORED_ANGLE / 10:
                break
        # The global rotation of a cluster is arbitrary: choose the one closest to the assumed frame.
        aligned = _find_nearest_rotation(rotations[members].sum(axis=0)).T @ rotations[members]
        total = (aligned[:, None] @ correlations[np.ix_(members, members)] @ aligned.mT).sum(axis=(0, 1))
        conserved, axes = np.linalg.eigh(total)
        # Decoupled clusters that each conserve only one spin component get the same axis for it.
        if conserved[2] - conserved[1] > 2 * MAX_SPIN_FLIP_FRACTION * conserved[2] + _MIN_HOPPING**2:
            common_axis = axes[:, 2] if common_axis is None else common_axis
            axis = np.copysign(1, axes[:, 2] @ common_axis) * axes[:, 2]
            aligned = _find_nearest_rotation(np.outer(common_axis, axis)) @ aligned
        rotations[members] = aligned
    return rotations


def recover_spin_frame(model: TightBinding) -> TightBinding:
    """Rotate the assumed spin of each Kramers pair to minimise the spin dependence of the hoppings.

    :param model: A model whose centres lie in one cell.
    :return: `model` itself if its spin is not assumed, or agrees with the recovered frame within 0.1 radians.
    """
    if (couplings := _compute_couplings(model)) is None:
        return model
    rotations = _align_pairs(couplings.correlations)
    angle = np.arccos(((np.einsum("aii->a", rotations) - 1) / 2).clip(-1, 1)).max()
    if angle <= _MAX_IGNORED_ANGLE:
        return model
    spin, orbitals = np.zeros((3, model.orbitals, model.orbitals), complex), couplings.orbitals
    spin[:, orbitals[:, :, None], orbitals[:, None]] = np.einsum("aij,ajst->iast", rotations, couplings.spin)
    note = (
        f"The spin frames of the Kramers pairs were rotated by up to {np.degrees(angle):.0f}°, so that the "
        "hoppings depend least on spin."
    )
    return replace(model, spin=tuple(map(Operator.from_on_site, spin)), notes=(*model.notes, note))


def find_spin_domains(model: TightBinding, axis: FloatArray) -> SpinDomains | None:
    """Group the orbitals that are connected by hoppings which conserve the spin along `axis`.

    :param model: The result of `recover_spin_frame`.
    :param axis: Unit vector, shape (3,).
    :return: None if the spin of `model` is not assumed.
    """
    if (couplings := _compute_couplings(model)) is None:
        return None
    conserved, weights = couplings.correlations @ axis @ axis, couplings.weights
    is_linked = (conserved > _MIN_CONSERVATION * weights) & (weights > _MIN_HOPPING**2)
    domain_count, pair_labels = connected_components(is_linked, directed=False)
    labels = np.empty(model.orbitals, np.int64)
    labels[couplings.orbitals] = pair_labels[:, None]
    best_conserved = np.linalg.eigvalsh(couplings.correlations.sum(axis=(0, 1)))[-1]
    spin_flip_fraction = (weights.sum() - best_conserved) / (2 * weights.sum() + _MIN_HOPPING**2)
    return SpinDomains(labels == np.arange(domain_count)[:, None], float(spin_flip_fraction))
