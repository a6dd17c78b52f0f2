"""Elementary band representations (EBRs), and the classification of symmetry vectors by them.

A symmetry vector lists the multiplicity of each irrep at each high-symmetry point, in a group of bands.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from aiida_topoml.symmetry.irreps import CharacterTable, compute_little_group_irreps, compute_site_irreps
from aiida_topoml.symmetry.plane_groups import PlaneGroup, WyckoffPosition, get_plane_group, is_integer

type Kind = Literal["atomic", "fragile", "stable"]


@dataclass(frozen=True, eq=False)
class BandRepresentations:
    """The irreps and EBRs of a plane group.

    :param group: The plane group.
    :param time_reversal: Whether the bands have time-reversal symmetry.
    :param irreps: The irreps at each high-symmetry point, in the order of a symmetry vector.
    :param labels: The site irrep and the Wyckoff position of each EBR, such as ``A1@3c``.
    :param positions: The Wyckoff position of each EBR.
    :param vectors: The symmetry vector of each EBR, shape (ebr_count, irrep_count).
    """

    group: PlaneGroup
    time_reversal: bool
    irreps: dict[str, CharacterTable]
    labels: tuple[str, ...]
    positions: tuple[WyckoffPosition, ...]
    vectors: IntArray

    @cached_property
    def _smith_form(self) -> tuple[IntArray, IntArray]:
        """The non-zero invariant factors of `vectors`, and the transform of a vector to their basis."""
        from hsnf import smith_normal_form

        diagonal, _, transform = smith_normal_form(self.vectors)
        return np.abs(np.trim_zeros(diagonal.diagonal())), transform

    @property
    def rank(self) -> int:
        """The dimension of the space of symmetry vectors that satisfy the compatibility relations."""
        return len(self._smith_form[0])

    @property
    def indicator_group(self) -> tuple[int, ...]:
        """The orders of the cyclic factors of the symmetry indicator group; empty if it is trivial."""
        return tuple(factor for factor in self._smith_form[0].tolist() if factor > 1)

    def is_compatible(self, vectors: ArrayLike) -> BoolArray:
        """Test the compatibility relations, which hold exactly for the rational combinations of EBRs.

        :param vectors: Symmetry vectors, shape (..., irrep_count).
        :return: Shape (...).
        """
        return ~np.any(np.asarray(vectors) @ self._smith_form[1][:, self.rank :], axis=-1)

    def find_decompositions(self, vector: ArrayLike) -> list[tuple[int, ...]]:
        """Find every sum of EBRs with the symmetry vector `vector`, as ascending indices into `labels`."""

        def iterate_sums(remainder: IntArray, first_index: int) -> Iterator[tuple[int, ...]]:
            if not remainder.any():
                yield ()
            for index in np.flatnonzero((self.vectors <= remainder).all(axis=1)).tolist():
                if index >= first_index:
                    yield from (
                        (index, *rest) for rest in iterate_sums(remainder - self.vectors[index], index)
                    )

        return list(iterate_sums(np.asarray(vector), 0))

    def classify(self, vector: ArrayLike) -> Kind:
        """Classify a symmetry vector that satisfies the compatibility relations.

        :param vector: Shape (irrep_count,).
        :return: atomic for a sum of EBRs, fragile for a difference of such sums only, and otherwise stable.
        """
        require(
            self.is_compatible(vector), f"The symmetry vector {vector!r} violates a compatibility relation."
        )
        factors, transform = self._smith_form
        if ((np.asarray(vector) @ transform)[: self.rank] % factors).any():
            return "stable"
        return "atomic" if self.find_decompositions(vector) else "fragile"


def _induce_characters(
    group: PlaneGroup, sites: FloatArray, site_irreps: CharacterTable, k: FloatArray, indices: IntArray
) -> ComplexArray:
    """Compute the characters at `k` of the bands that each irrep at `sites[0]` induces on all `sites`.

    :param group: The plane group.
    :param site_irreps: The character table of the site-symmetry group of `sites[0]`.
    :param indices: The indices in `group` of the operations of the little group of `k`.
    """
    characters = np.zeros((len(site_irreps.labels), len(indices)), dtype=complex)
    for site in sites:
        coset_matrix = group.matrices[is_integer(group.transform_point(sites[0]) - site).argmax()]
        displacements = group.transform_point(site)[indices] - site
        is_fixed = is_integer(displacements)
        site_matrices = np.linalg.solve(coset_matrix, group.matrices[indices[is_fixed]] @ coset_matrix)
        columns = np.searchsorted(site_irreps.operation_indices, group.find_matrix_indices(site_matrices))
        phases = np.exp(-2j * np.pi * displacements[is_fixed] @ k)
        characters[:, is_fixed] += site_irreps.characters[:, columns] * phases
    return characters


@cache
def get_band_representations(name: str, time_reversal: bool = True) -> BandRepresentations:
    """Induce the EBRs of a plane group from the irreps of its maximal Wyckoff positions.

    :param name: One of `PLANE_GROUP_NAMES`.
    :param time_reversal: Whether the bands have spinless time-reversal symmetry.
    """
    group = get_plane_group(name)
    irreps = {
        point: compute_little_group_irreps(group, k, time_reversal) for point, k in group.k_points.items()
    }
    labels, positions, blocks = [], [], []
    for position in (position for position in group.wyckoff_positions if position.is_maximal):
        site_irreps = compute_site_irreps(group, position.sites[0], time_reversal)
        labels += [f"{label}@{position.label}" for label in site_irreps.labels]
        positions += [position] * len(site_irreps.labels)
        blocks.append(
            [
                table.compute_multiplicities(
                    _induce_characters(group, position.sites, site_irreps, k, table.operation_indices)
                )
                for table, k in zip(irreps.values(), group.k_points.values(), strict=True)
            ]
        )
    vectors = np.rint(np.block(blocks)).astype(np.int64)
    return BandRepresentations(group, time_reversal, irreps, tuple(labels), tuple(positions), vectors)
