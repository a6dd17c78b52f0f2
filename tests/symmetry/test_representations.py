"""The operations, Wyckoff positions, irreps and band representations of the 17 plane groups."""

import json

import numpy as np
import pytest

from aiida_topoml.errors import InputError
from aiida_topoml.symmetry import P2, PLANE_GROUP_NAMES, get_band_representations, get_plane_group
from aiida_topoml.symmetry.multiplets import accumulate_irreps, iterate_boundaries
from aiida_topoml.symmetry.plane_groups import is_integer

# The Wyckoff positions of International Tables A. Then the irrep count, EBR count, rank and indicator group
# of Crystalline.jl, with and without time reversal.
GROUPS = {
    "p1": ("1a", (1, 1, 1, ()), (1, 1, 1, ())),
    "p2": ("1a 1b 1c 1d 2e", (8, 8, 5, (2,)), (8, 8, 5, (2,))),
    "pm": ("1a 1b 2c", (8, 4, 3, ()), (8, 4, 3, ())),
    "pg": ("2a", (6, 1, 1, ()), (8, 1, 1, ())),
    "cm": ("2a 4b", (4, 2, 2, ()), (4, 2, 2, ())),
    "p2mm": ("1a 1b 1c 1d 2e 2f 2g 2h 4i", (16, 16, 9, ()), (16, 16, 9, ())),
    "p2mg": ("2a 2b 2c 4d", (10, 6, 4, ()), (10, 6, 4, ())),
    "p2gg": ("2a 2b 4c", (8, 4, 3, ()), (10, 4, 3, ())),
    "c2mm": ("2a 2b 4c 4d 4e 8f", (10, 10, 6, ()), (10, 10, 6, ())),
    "p4": ("1a 1b 2c 4d", (8, 8, 6, (2,)), (10, 10, 8, (4,))),
    "p4mm": ("1a 1b 2c 4d 4e 4f 8g", (14, 14, 9, ()), (14, 14, 9, ())),
    "p4gm": ("2a 2b 4c 8d", (9, 7, 5, ()), (11, 8, 6, ())),
    "p3": ("1a 1b 1c 3d", (8, 6, 4, ()), (9, 9, 7, (3,))),
    "p3m1": ("1a 1b 1c 3d 6e", (8, 9, 5, ()), (8, 9, 5, ())),
    "p31m": ("1a 2b 3c 6d", (11, 5, 4, ()), (11, 6, 5, ())),
    "p6": ("1a 2b 3c 6d", (8, 8, 6, (2,)), (11, 11, 9, (6,))),
    "p6mm": ("1a 2b 3c 6d 6e 12f", (13, 13, 8, ()), (13, 13, 8, ())),
}


def build_vector(representations, **irreps):
    return np.array(
        [
            irreps[point].split().count(label)
            for point, table in representations.irreps.items()
            for label in table.labels
        ]
    )


@pytest.mark.parametrize("name", PLANE_GROUP_NAMES)
def test_counts_equal_the_published_tables(name):
    positions, *expected_counts = GROUPS[name]
    assert [position.label for position in get_plane_group(name).wyckoff_positions] == positions.split()
    for time_reversal, expected in zip((True, False), expected_counts, strict=True):
        result = get_band_representations(name, time_reversal)
        assert (*result.vectors.shape[::-1], result.rank, result.indicator_group) == expected
        assert all(result.classify(vector) == "atomic" for vector in result.vectors)
        offsets = np.cumsum([len(table.labels) for table in result.irreps.values()])[:-1]
        blocks = zip(np.split(result.vectors, offsets, axis=1), result.irreps.values(), strict=True)
        assert np.ptp([block @ table.dimensions for block, table in blocks], axis=0).max() == 0


def test_irrep_counts_of_each_k_point_equal_the_reference_file(reference_data):
    reference = json.loads((reference_data / "photonics" / "plane_group_counts.json").read_text())
    for name, entry in reference.items():
        for time_reversal, key in ((True, "with_time_reversal"), (False, "without_time_reversal")):
            result = get_band_representations(name, time_reversal)
            assert result.group.number == entry["number"]
            counts = sorted(len(table.labels) for table in result.irreps.values())
            assert counts == sorted(entry[key]["irrep_count_by_kpoint"].values())


@pytest.mark.parametrize("name", PLANE_GROUP_NAMES)
def test_operations_are_closed_under_multiplication(name):
    group = get_plane_group(name)
    for matrix, translation in zip(group.matrices, group.translations, strict=True):
        indices = group.find_matrix_indices(matrix @ group.matrices)
        assert sorted(indices) == list(range(len(indices)))
        assert is_integer(group.translations @ matrix.T + translation - group.translations[indices]).all()


def test_phase_convention_of_an_s_orbital_at_1b_in_p3():
    result = get_band_representations("p3")
    group, index = result.group, result.labels.index("A@1b")
    site, k = result.positions[index].sites[0], group.k_points["K"]
    assert site == pytest.approx((1 / 3, 2 / 3))
    # The Bloch sum has the amplitude exp(ik·r) at each site, and the rotated field at r is ψ(W⁻¹ r).
    eigenvalue = np.exp(2j * np.pi * k @ (np.linalg.solve(group.matrices[1], site) - site))
    assert eigenvalue == pytest.approx(np.exp(-2j * np.pi / 3))
    assert result.vectors[index].tolist() == build_vector(result, Γ="A", K="1E", KA="2E").tolist()


@pytest.mark.parametrize("band_class", range(1, 17))
def test_kinds_and_positions_in_p2_agree_with_the_class_numbers(band_class):
    result, eigenvalues = get_band_representations("p2"), P2.get_eigenvalues(band_class)
    vector = build_vector(
        result, **dict(zip(P2.point_names, np.where(eigenvalues > 0, "A", "B"), strict=True))
    )
    assert result.classify(vector) == ("atomic" if P2.is_atomic_limit(band_class) else "stable")
    for (index,) in result.find_decompositions(vector):
        shift = P2.origin_shifts[P2.wyckoff_positions.index(result.positions[index].label)]
        assert (P2.get_shift_phases(shift) * eigenvalues[0] == eigenvalues).all()


def test_fragile_vector_becomes_atomic_with_an_added_band():
    result = get_band_representations("p6mm")
    vector = build_vector(result, Γ="E2", M="B1 B2", K="E")
    assert result.classify(vector) == "fragile"
    (decomposition,) = result.find_decompositions(vector + result.vectors[result.labels.index("A1@1a")])
    assert [result.labels[index] for index in decomposition] == ["A1@3c"]


def test_invalid_group_and_incompatible_vector_are_refused():
    with pytest.raises(InputError, match="p6mm"):
        get_plane_group("p6m")
    result = get_band_representations("p4mm")
    with pytest.raises(InputError, match="compatibility"):
        result.classify(build_vector(result, Γ="A1", X="A2", M="A1"))


@pytest.mark.parametrize(("is_resolved", "is_certain"), [(True, True), (False, False)])
def test_unresolved_order_of_irreps_leaves_a_boundary_open(is_resolved, is_certain):
    result = get_band_representations("p2")
    traces = np.array([(1, 1), (1, -1), (1, 1)])
    cumulative = [
        accumulate_irreps(table, traces, np.array([is_resolved or point != "Y", True]))
        for point, table in result.irreps.items()
    ]
    boundaries = [(band, vector is not None) for band, vector in iterate_boundaries(result, cumulative)]
    assert boundaries == [(1, is_certain), (2, True)]


def test_unresolved_order_of_a_singlet_and_a_doublet_leaves_a_boundary_open():
    result = get_band_representations("p4")
    # The columns are A, B and 1E+2E. At Γ the order of B and the doublet is not resolved.
    cumulative = [
        {0: (0, 0, 0), 3: (0, 1, 1)},
        {0: (0, 0), 1: (0, 1), 2: (1, 1), 3: (1, 2)},
        {0: (0, 0, 0), 2: (0, 0, 1), 3: (1, 0, 1)},
    ]
    arrays = [{band: np.array(counts) for band, counts in point.items()} for point in cumulative]
    boundaries = [(band, vector is not None) for band, vector in iterate_boundaries(result, arrays)]
    assert boundaries == [(2, False), (3, True)]
