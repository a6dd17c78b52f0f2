import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from aiida_topoml import electronic
from aiida_topoml.electronic import LabelSettings, builtin_model, label
from aiida_topoml.electronic.builtin import build_gamma_matrix
from aiida_topoml.electronic.labels import determine_class
from aiida_topoml.errors import InputError

FAST_SETTINGS = LabelSettings(wilson_loops=False, vortex_flux_steps=0)


@pytest.mark.parametrize(
    ("name", "parameters", "expected", "gap"),
    [
        ("bhz", {}, ("odd", 1, 1, 1), 2),
        ("bhz", {"mass": 1}, ("odd", 1, -1, 1), 2),
        ("bhz", {"mass": -3}, ("trivial", 0, 0, 0), 2),
        ("kane-mele", {}, ("odd", 1, -1, 1), 0.34326),
        ("kane-mele", {"rashba": 0, "staggering": 0.6}, ("trivial", 0, 0, 0), 1.2 - 0.36 * np.sqrt(3)),
        ("double-bhz", {}, ("even", 0, -2, 2), 1.29397),
        ("bbh", {}, ("odd", None, 1, 1), 1),
        ("bbh", {"delta": 1.5}, ("odd", None, -1, 1), 1),
        ("bbh", {"delta": -3}, ("trivial", None, 0, 0), 2),
    ],
)
def test_builtin_models_have_their_known_invariants(name, parameters, expected, gap):
    result = label(builtin_model(name, **parameters), FAST_SETTINGS)
    assert result.status == "ok"
    assert (
        result.topological_class,
        result.z2.value,
        result.spin_chern.plus,
        result.vortex.number,
    ) == expected
    assert result.gaps.direct == pytest.approx(gap, abs=1e-5)
    assert result.vortex.parity == result.z2.value


def test_atomic_limit_is_trivial_although_one_plaquette_binds_modes(models):
    result = label(models.build_tetramer(), replace(FAST_SETTINGS, vortex_positions=4))
    assert (result.topological_class, result.vortex.number) == ("trivial", 0)
    assert result.gaps.direct == pytest.approx(1.6)
    assert {charge.high - charge.low for charge in result.vortex.charges} > {0}


def test_bismuth_has_its_reference_gaps_and_invariants(bismuth_label):
    summary = json.loads(json.dumps(bismuth_label.summary(), allow_nan=False))
    assert [summary[key] for key in ("status", "class", "z2", "spin_chern", "z2pack_z2")] == [
        "ok",
        "odd",
        1,
        1,
        1,
    ]
    assert (summary["spin_source"], summary["operator_kind"]) == ("spn", "spin")
    assert (summary["indirect_gap"], summary["direct_gap"]) == pytest.approx((0.590, 0.647), abs=1e-3)
    assert [summary["vortex"][key] for key in ("status", "parity", "number")] == ["ok", 1, 1]


def test_wilson_loop_winding_equals_minus_the_chern_number(bismuth_label):
    def compute_winding(loop):
        assert loop.converged
        return round(((np.diff(loop.centres.sum(axis=1)) + 0.5) % 1 - 0.5).sum())

    assert compute_winding(bismuth_label.wilson_loop) == 0
    # The Berry phase along k1 decreases between two values of k2 by the enclosed Berry flux.
    assert compute_winding(bismuth_label.spin_wilson_loop) == -bismuth_label.spin_chern.plus


def test_wannier_centres_of_isolated_orbitals_equal_their_positions():
    hoppings = electronic.Operator.from_on_site(np.diag([-1, 1]))
    loop = electronic.wilson_loop(electronic.TightBinding(hoppings, 1, [[0.3, 0.1], [0, 0]]))
    assert loop.centres == pytest.approx(0.3)


def test_bbh_has_a_pseudo_spin_gap_but_no_spin_gap():
    model = builtin_model("bbh")
    result = electronic.spin_chern(model)
    assert (result.operator_kind, result.spin_gap) == ("pseudo-spin", pytest.approx(1.2))
    assert electronic.z2(model).status == "not_applicable"
    assert label(model.with_operators(build_gamma_matrix(3, 0)), FAST_SETTINGS).status == "undetermined"


def test_axis_search_maximises_the_gap_over_user_operators():
    span = builtin_model("bbh").with_operators(
        build_gamma_matrix(3, 0), build_gamma_matrix(3, 3) + build_gamma_matrix(3, 0)
    )
    result = electronic.spin_chern(span)
    assert result.value == 1
    assert result.spin_gap >= 1.2 / np.sqrt(2) - 1e-3


def test_mirror_operator_gives_its_chern_number_and_must_be_hermitian():
    model, mirror = builtin_model("double-bhz"), 1j * build_gamma_matrix(3, 0)
    result = electronic.spin_chern(model.with_operators(-1j * mirror))
    assert (result.value, result.time_reversal_parity, result.spin_gap) == (2, "odd", pytest.approx(2))
    with pytest.raises(InputError, match="multiplied by i"):
        model.with_operators(mirror)


def test_mixed_parity_operator_can_have_an_odd_chern_number_when_z2_is_zero(models):
    """Of the four occupied bands of two BHZ copies, one sector contains three, with total C = 1."""

    def compute_spin_up(x, y):
        block = np.sin(x) * build_gamma_matrix(0, 1) + np.sin(y) * build_gamma_matrix(0, 2)
        return block + (np.cos(x) + np.cos(y) - 1) * build_gamma_matrix(0, 3)

    doubled = models.build_spinful(compute_spin_up, 1, 2)
    assert label(doubled, FAST_SETTINGS).topological_class == "even"
    result = label(doubled.with_operators(np.diag([1, 1, 1, 1, 1, 1, -1, -1])), FAST_SETTINGS)
    assert (result.z2.value, result.spin_chern.value, result.spin_chern.operator_kind) == (
        0,
        1,
        "pseudo-spin",
    )
    assert result.spin_chern.time_reversal_parity == "mixed"
    even = label(doubled.with_operators(np.diag([1, 1, -1, -1] * 2)), FAST_SETTINGS)
    assert (even.status, even.topological_class) == ("not_applicable", None)


def test_axis_search_finds_the_conserved_spin_component(models):
    model = builtin_model("double-bhz")
    rotated = replace(
        model, hoppings=models.rotate_basis(model.hoppings, expm(-0.25j * np.pi * build_gamma_matrix(2, 0)))
    )
    result = label(rotated, FAST_SETTINGS)
    assert (result.topological_class, result.spin_chern.axis) == ("even", pytest.approx((1, 0, 0), abs=0.01))
    assert result.spin_chern_z.value is None
    fixed = label(rotated, replace(FAST_SETTINGS, spin_axis=(0, 0, 1)))
    assert (fixed.status, fixed.topological_class, fixed.z2.value) == ("undetermined", None, 0)


def test_only_the_odd_class_is_determined_without_spin():
    assert label(replace(builtin_model("bhz"), spin=()), FAST_SETTINGS).topological_class == "odd"
    result = label(replace(builtin_model("bhz", mass=-3), spin=()), FAST_SETTINGS)
    assert (result.status, result.topological_class) == ("undetermined", None)


@pytest.mark.parametrize(
    "model",
    [
        builtin_model("bhz", mass=-2),
        builtin_model("kane-mele", spin_orbit=0, rashba=0, staggering=0),
        replace(builtin_model("kane-mele"), occupied=1),
    ],
)
def test_closed_gap_is_undetermined(model):
    summary = label(model).summary()
    assert (summary["status"], summary["class"], summary["z2"], summary["chern"]) == (
        "undetermined",
        *[None] * 3,
    )
    assert "direct gap" in summary["reason"]
    json.dumps(summary, allow_nan=False)


def test_exceeding_max_k_points_is_undetermined(models):
    result = electronic.z2(models.build_random(0, gaps=(1e-4, 1e-4))[0], LabelSettings(max_k_points=100))
    assert result.value is None
    assert "max_k_points" in result.reason


def test_semimetal_has_invariants_but_no_vortex_charges(models):
    model = builtin_model("bhz")
    tilt = electronic.Operator(np.array([[1, 0], [-1, 0]]), np.array([1.5 * np.eye(4)] * 2))
    result = label(
        replace(model, hoppings=electronic.Operator.from_linear_combination([1, 1], [model.hoppings, tilt])),
        FAST_SETTINGS,
    )
    assert (result.status, result.z2.value, result.vortex.status) == ("ok", 1, "undetermined")
    assert result.gaps.indirect < 0


def test_chern_number_is_independent_of_cell_handedness(models):
    model = models.build_two_band(lambda x, y: (np.sin(x), np.sin(y), np.cos(x) + np.cos(y) - 1))
    hoppings = electronic.Operator(model.hoppings.translations[:, ::-1], model.hoppings.matrices)
    left_handed = replace(model, hoppings=hoppings, cell=model.cell[::-1])
    assert electronic.chern(model).value == electronic.chern(left_handed).value == 1


def test_inconsistent_invariants_are_undetermined():
    odd, trivial = (label(builtin_model("bhz", mass=mass), FAST_SETTINGS) for mass in (-1, -3))
    for sectors, vortex in ((trivial.spin_chern, odd.vortex), (odd.spin_chern, trivial.vortex)):
        status, reason, topological_class = determine_class(-1, odd.z2, sectors, vortex)
        assert (status, topological_class) == ("undetermined", None)
        assert "disagree" in reason


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: builtin_model("haldane"), "choose from bbh"),
        (lambda: builtin_model("bhz", name=1), "choose from mass"),
        (lambda: builtin_model("bhz", mass=float("nan")), "finite"),
        (lambda: LabelSettings(magnetic="no"), "valid boolean"),
        (lambda: LabelSettings(vortex_distance=0.5), "greater than or equal to 2"),
        (lambda: LabelSettings(spin_axis=[0, 0, 0]), "not all zero"),
        (lambda: electronic.spin_chern(builtin_model("bhz"), axis=[0, 1]), "give 3"),
        (lambda: replace(builtin_model("bhz"), occupied=4), "from 1 to 3"),
        (lambda: builtin_model("bhz").with_operators(np.eye(3)), "3 orbitals"),
        (lambda: builtin_model("bhz").hamiltonian([0, 0, 0]), "shape"),
    ],
)
def test_invalid_input_raises_a_specific_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_label_imports_no_heavy_package():
    heavy = {"aiida", "matplotlib", "ase", "z2pack"}
    code = f"import sys; from aiida_topoml.electronic import label; print(*{heavy} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
