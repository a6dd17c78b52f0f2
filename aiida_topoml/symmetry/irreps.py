"""Irreps of the little groups and site-symmetry groups of the plane groups, with Mulliken labels.

An operation g acts on a field as ψ(r) → ψ(g⁻¹ r), and a Bloch mode varies as exp(ik·r). A lattice translation
t therefore has the character exp(−ik·t), as in spgrep.
"""

from dataclasses import dataclass

import numpy as np

from aiida_topoml.numerics.arrays import ComplexArray, FloatArray, IntArray
from aiida_topoml.symmetry.plane_groups import PlaneGroup, is_integer


@dataclass(frozen=True, eq=False)
class CharacterTable:
    """The irreps of a subgroup. Two irreps that time reversal makes degenerate form one row.

    :param operation_indices: The operations of the plane group that form the subgroup, in its order.
    :param labels: The Mulliken label of each irrep.
    :param characters: Shape (irrep_count, operation_count).
    """

    operation_indices: IntArray
    labels: tuple[str, ...]
    characters: ComplexArray

    @property
    def dimensions(self) -> IntArray:
        """The degeneracy of each irrep, shape (irrep_count,)."""
        return np.rint(self.characters[:, 0].real).astype(np.int64)

    def compute_multiplicities(self, characters: ComplexArray) -> FloatArray:
        """Decompose representations into irreps.

        :param characters: Shape (..., operation_count).
        :return: Shape (..., irrep_count); integers for the characters of a representation.
        """
        return (characters @ self.characters.conj().T / np.vecdot(self.characters, self.characters)).real


def _get_mulliken_label(characters: ComplexArray, rotation_order: int) -> str:
    """Label an irrep by its characters under the smallest counterclockwise rotation and the first mirror."""
    rotation_character = characters[1 % rotation_order]
    subscript = ("1" if rotation_character.real > 0 else "2") if rotation_order == 6 else ""
    if characters[0].real > 1.5:
        return f"E{subscript}"
    if abs(rotation_character.imag) > 0.5:
        label = f"{1 if rotation_character.imag < 0 else 2}E{subscript}"
    else:
        label = "A" if rotation_character.real > 0 else "B"
    if len(characters) == rotation_order:
        return label
    is_odd = characters[rotation_order].real + characters[rotation_order].imag < 0  # A glide can have ±i.
    return label + (("'", "''") if rotation_order == 1 else "12")[int(is_odd)]


def _build_table(
    group: PlaneGroup, indices: IntArray, characters: ComplexArray, conjugates: ComplexArray
) -> CharacterTable:
    """Label and sort irreps, and add to each its time-reversed partner in `conjugates` if that differs.

    :param group: The plane group.
    :param indices: The indices in `group` of the operations that the irreps represent.
    :param characters: The characters, shape (irrep_count, operation_count).
    """
    rotation_order = int((np.linalg.det(group.matrices[indices]) > 0).sum())
    labels = [_get_mulliken_label(row, rotation_order) for row in characters]
    partners = np.abs(conjugates[:, None] - characters).sum(axis=-1).argmin(axis=1)
    rows = {
        "+".join(sorted(labels[member] for member in members)): characters[list(members)].sum(axis=0)
        for members in ({index, int(partner)} for index, partner in enumerate(partners))
    }
    ordered = sorted(rows, key=lambda label: (label.lstrip("12"), label))
    return CharacterTable(indices, tuple(ordered), np.array([rows[label] for label in ordered]))


def _compute_characters(matrices: IntArray, translations: FloatArray, k: FloatArray) -> ComplexArray:
    """Compute the characters of the small irreps of a little group, shape (irrep_count, operation_count).

    :param matrices: The point operations in the primitive basis, shape (operation_count, 2, 2).
    :param translations: The fractional translations, shape (operation_count, 2).
    :param k: The wavevector in fractional coordinates, shape (2,).
    """
    from spgrep import get_spacegroup_irreps_from_primitive_symmetry

    rotations = np.pad(matrices, ((0, 0), (0, 1), (0, 1)))
    rotations[:, 2, 2] = 1
    irreps, _ = get_spacegroup_irreps_from_primitive_symmetry(
        rotations, np.pad(translations, ((0, 0), (0, 1))), np.append(k, 0)
    )
    return np.array([np.trace(irrep, axis1=1, axis2=2) for irrep in irreps], dtype=complex).round(12)


def compute_little_group_irreps(group: PlaneGroup, k: FloatArray, time_reversal: bool) -> CharacterTable:
    """Compute the irreps of Bloch modes at one k-point.

    :param group: The plane group.
    :param k: Fractional coordinates, shape (2,).
    :param time_reversal: Whether to merge irreps that time reversal makes degenerate. No plane group has a
        spinless irrep that it doubles.
    """
    indices = group.find_little_group(k)
    matrices, translations = group.matrices[indices], group.translations[indices]
    conjugates = characters = _compute_characters(matrices, translations, k)
    reversing_indices = np.flatnonzero(is_integer(k @ group.matrices + k))
    if time_reversal and len(reversing_indices):
        # The partner has the characters χ(g⁻¹ h g)*, where g maps k to −k. The first such g has t = 0.
        inverse = np.linalg.inv(group.matrices[reversing_indices[0]])
        images = group.find_matrix_indices(inverse @ matrices @ group.matrices[reversing_indices[0]])
        phases = np.exp(-2j * np.pi * (translations @ inverse.T - group.translations[images]) @ k)
        conjugates = (characters[:, np.searchsorted(indices, images)] * phases).conj()
    return _build_table(group, indices, characters, conjugates)


def compute_site_irreps(group: PlaneGroup, site: FloatArray, time_reversal: bool) -> CharacterTable:
    """Compute the irreps of orbitals at one site.

    :param group: The plane group.
    :param site: Fractional coordinates, shape (2,).
    :param time_reversal: Whether to merge complex conjugate irreps.
    """
    indices = np.flatnonzero(is_integer(group.transform_point(site) - site))
    characters = _compute_characters(group.matrices[indices], np.zeros((len(indices), 2)), np.zeros(2))
    return _build_table(group, indices, characters, characters.conj() if time_reversal else characters)
