"""Real Wannier models that are not distributed with the project."""

from dataclasses import replace

import pytest

from aiida_topoml import electronic

K_SPACE_SETTINGS = electronic.LabelSettings(wilson_loops=False, vortex=False)


@pytest.fixture
def read_reference(reference_data):
    return lambda name, occupied=None: electronic.read_model(reference_data / "wannier" / name, occupied)


def label_with_one_vortex(model):
    return electronic.label(
        model, replace(K_SPACE_SETTINGS, vortex=True, vortex_positions=1, vortex_flux_steps=0)
    )


def test_ti2co2_is_trivial(read_reference):
    result = label_with_one_vortex(read_reference("Ti2CO2", 24))
    assert (result.topological_class, result.z2.value, result.vortex.number) == ("trivial", 0, 0)
    assert (result.gaps.indirect, result.gaps.direct) == pytest.approx((0.285, 0.684), abs=1e-3)
    assert result.spin_chern.spin_gap == pytest.approx(2, abs=0.01)


def test_unpaired_wannier_functions_are_undetermined(read_reference):
    summary = electronic.label(read_reference("Bi_broken_scdm", 10)).summary()
    assert [summary[key] for key in ("status", "class", "z2", "spin_chern")] == [
        "undetermined",
        None,
        None,
        None,
    ]
    assert "time reversal is broken" in summary["reason"]


def test_mos2_is_odd_although_its_residual_exceeds_its_gap(read_reference):
    result = label_with_one_vortex(read_reference("MoS2_1Tp"))
    assert (result.z2.value, result.spin_chern.value, result.vortex.parity) == (1, 1, 1)
    assert result.spin_source == "assumed block"
    assert result.time_reversal.residual > result.gaps.direct == pytest.approx(0.047, abs=1e-3)
    assert abs(result.spin_chern.axis[1]) > 0.99
    assert (result.spin_chern.spin_gap, result.spin_chern_z.spin_gap) == pytest.approx((1.98, 0.36), abs=0.01)


def test_gap_of_3_mev_at_generic_k_is_resolved(read_reference):
    result = label_with_one_vortex(read_reference("ReC2H_2.2"))
    assert (result.z2.value, result.vortex.status, result.spin_source) == (
        0,
        "undetermined",
        "assumed interleaved",
    )
    assert result.gaps.direct == pytest.approx(0.0028, abs=1e-4)


def test_spin_chern_number_can_depend_on_the_axis(read_reference):
    result = electronic.label(read_reference("ReC2H_4"), K_SPACE_SETTINGS)
    assert (result.z2.value, result.spin_chern.value, result.spin_chern_z.value) == (1, 1, 3)
    assert (result.spin_chern.spin_gap, result.spin_chern_z.spin_gap) == pytest.approx((0.68, 0.21), abs=0.01)
    assert (result.gaps.indirect, result.gaps.direct) == pytest.approx((0.005, 0.042), abs=1e-3)


def test_overlapping_bands_have_no_vortex_charges(read_reference):
    result = label_with_one_vortex(read_reference("ReC2H_6"))
    assert (result.status, result.z2.value, result.vortex.status) == ("ok", 1, "undetermined")
    assert (result.gaps.indirect, result.gaps.direct) == pytest.approx((-0.009, 0.042), abs=1e-3)


def test_accidental_vortex_doublet_leaves_the_class_trivial(read_reference):
    result = label_with_one_vortex(read_reference("ReC2H_12"))
    (charge,) = result.vortex.charges
    assert (result.topological_class, result.vortex.number, charge.high - charge.low) == ("trivial", 0, 2)


def test_spinless_model_is_doubled_and_trivial(read_reference):
    model = read_reference("WS2_2H_spinless")
    assert (model.orbitals, model.occupied, model.formula) == (22, 14, "WS2")
    assert model.centres[0] == pytest.approx([2 / 3, 1 / 3], abs=1e-6)
    result = label_with_one_vortex(model)
    assert (result.topological_class, result.z2.value, result.vortex.parity) == ("trivial", 0, 0)
