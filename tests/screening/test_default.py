"""The default model, its cross-validation, and the ranking."""

import csv
import io
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from ase.build import make_supercell, molecule, mx2
from ase.units import Bohr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics
from sklearn.ensemble import ExtraTreesRegressor

from aiida_topoml import screening
from aiida_topoml.errors import InputError
from aiida_topoml.screening import (
    Materials,
    RankingSettings,
    TrainingSettings,
    atoms,
    band_features,
    cells,
    forests,
    metrics,
    splits,
)
from aiida_topoml.screening.learner import fit_calibration
from aiida_topoml.structures import find_layer, honeycomb

SMALL_SETTINGS = TrainingSettings(trees=8, folds=3)
TWO_FOLDS = [np.arange(25) % 2]


@pytest.fixture(scope="module")
def model(build_layers):
    return screening.train(Materials.from_atoms(build_layers()), replace(SMALL_SETTINGS, trees=24))


def test_model_learns_a_threshold_on_the_electron_count(model):
    summary = model.summary()["metrics"]
    assert summary["intervals"]["roc_auc"][0] < summary["roc_auc"]
    assert summary["roc_auc"] > 0.9
    assert (summary["majority"]["roc_auc"], summary["majority"]["recall_odd"]) == (0.5, 0)


def test_grouped_folds_prevent_leakage_between_strained_copies(layers, build_honeycomb):
    labels = np.random.default_rng(0).permutation([structure.info["label"] for structure in layers])
    copies = [
        build_honeycomb(*structure.symbols, strain) for structure in layers for strain in (0, 0.005, 0.01)
    ]
    for structure, label in zip(copies, labels.repeat(3), strict=True):
        structure.info["label"] = label
    labelled, feature_settings = Materials.from_atoms(copies), replace(SMALL_SETTINGS, model="features")
    report = screening.train(labelled, feature_settings).report
    assert (np.ptp(report.folds.reshape(-1, 3), axis=1) == 0).all()
    assert report.estimates["roc_auc"].low < 0.5
    leaky_report = screening.train(labelled, feature_settings, folds=[np.arange(75) % 3]).report
    assert leaky_report.estimates["roc_auc"].value > 0.7
    assert leaky_report.estimates["roc_auc"].low > 0.5


def test_held_out_scores_are_independent_of_test_labels_and_gaps(layers, pool_layers):
    def cross_validate():
        pretraining = Materials.from_atoms(layers + pool_layers)
        model = screening.train(
            Materials.from_atoms(layers), SMALL_SETTINGS, pretraining=pretraining, folds=TWO_FOLDS
        )
        return model.report.scores[0]

    before = cross_validate()
    for structure in layers[::2]:
        structure.info |= {
            "gap": 5 - structure.info["gap"],
            "label": "odd" if structure.info["label"] == "trivial" else "trivial",
        }
    after = cross_validate()
    assert (after[::2] == before[::2]).all()
    assert (after[1::2] != before[1::2]).all()


def test_gap_fields_affect_scores_only_with_use_gaps(layers, labelled):
    def cross_validate(materials, **changes):
        return screening.train(materials, replace(SMALL_SETTINGS, **changes), folds=TWO_FOLDS).report.scores

    for structure in layers:
        del structure.info["gap"]
    without_gaps, scores = Materials.from_atoms(layers), cross_validate(labelled)
    assert (cross_validate(without_gaps) == scores).all()
    assert (cross_validate(labelled, use_gaps=True) != scores).any()
    with pytest.raises(InputError, match="field `gap`"):
        cross_validate(without_gaps, use_gaps=True)


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    layer=st.sampled_from(
        [honeycomb("Bi2", 4.33, 1.74), honeycomb("InAs", 4.3, 0.5), mx2("PbSe2", "1T", 4.0, 3.2, vacuum=8)]
    ),
    strain=st.sampled_from([0, 0.04]),
    cell=st.sampled_from([(1, 0, 0, 1), (1, 1, 0, 1), (0, 1, 1, 0), (2, 1, 0, 1), (1, -1, 1, 2)]),
    seed=st.integers(0, 1000),
)
def test_score_is_invariant_under_cell_origin_order_and_rotation(
    model, compute_scores, layer, strain, cell, seed
):
    rng, layer, matrix = np.random.default_rng(seed), layer.copy(), np.eye(3)
    layer.set_cell(layer.cell * [1 + strain, 1, 1], scale_atoms=True)
    matrix[:2, :2] = np.reshape(cell, (2, 2))
    other = make_supercell(layer, matrix)
    other = other[rng.permutation(len(other))]
    other.cell[2, 2] += rng.uniform(0, 10)
    other.translate(rng.normal(size=3) * 5)
    other.pbc = True
    other.wrap()
    other.rotate(rng.uniform(0, 360), rng.normal(size=3), rotate_cell=True)
    first, second = compute_scores(model, [layer, other])
    assert first == pytest.approx(second, abs=1e-4)


def test_ranking_flags_candidates_and_orders_them_by_domain(model, layers, pool_layers, build_honeycomb):
    pool_layers[1].info["magnetic"], pool_layers[2].info["gap"] = True, 0
    pool = [
        layers[-1],
        build_honeycomb("Tl", "Bi", 0.1),
        *pool_layers[:3],
        build_honeycomb("B", "O"),
        build_honeycomb("B", "Am"),
    ]
    ranking = screening.rank(model, Materials.from_atoms(pool))
    assert {candidate.row for candidate in ranking.candidates[:2]} == {0, 1}
    assert ranking.candidates[2].row == 2
    for tier in ranking.candidates[:2], ranking.candidates[3:]:
        scores = [candidate.score for candidate in tier]
        assert scores == sorted(scores, reverse=True)
    assert {candidate.predicted_class for candidate in ranking.candidates[2:]} == {None}
    known, strained, unseen, magnetic, metal, odd = sorted(
        ranking.candidates, key=lambda candidate: candidate.row
    )
    assert (known.training_label, known.predicted_class, known.in_domain) == ("even", "even", True)
    assert (strained.training_label, "training_formula" in strained.flags) == (None, True)
    assert (unseen.unseen_elements, unseen.in_domain) == (("Be", "O"), False)
    assert odd.one_sided_elements == ("B",)
    assert (magnetic.flags[-1], metal.flags[-1], odd.flags[-1]) == ("magnetic", "metal", "odd_electrons")
    assert [candidate.id for candidate in ranking.skipped] == ["BAm"]
    assert {candidate.row for candidate in ranking.get_validation_candidates().values()} == {1, 2}


def test_score_is_invariant_under_lattice_translation_of_an_atom(model, layers, compute_scores):
    translated = layers[0].copy()
    translated.positions[0] += 2000 * (translated.cell[0] - translated.cell[1])
    first, second = compute_scores(model, [layers[0], translated])
    assert first == pytest.approx(second)


def test_paper_filters_report_the_reason_for_each_exclusion(model, layers, pool_layers):
    layers[0].info["stable"] = True
    pool_layers[0].info["gap"], pool_layers[1].info["stable"], pool_layers[2].info["magnetic"] = (
        0.1,
        False,
        True,
    )
    large = pool_layers[3] * (5, 1, 1)
    large.rattle(0.05)
    pool = Materials.from_atoms([layers[0], *pool_layers[:3], large, pool_layers[4] * (5, 1, 1)])
    ranking = screening.rank(model, pool, screening.PAPER_FILTERS)
    assert [entry.id for entry in ranking.candidates] == ["ZnO"]
    for entry, keyword in zip(
        ranking.filtered, ("trained", "gap", "stable", "magnetic", "9 atoms"), strict=True
    ):
        assert keyword in entry.reason
    with pytest.raises(InputError, match="field `stable`"):
        screening.rank(model, Materials.from_atoms(layers[1:3]), RankingSettings(stable=True))


def test_csv_export_escapes_spreadsheet_formulas(model, pool_layers):
    for structure, name in zip(pool_layers, ["=1+1", 'a,"b"', "@x"], strict=False):
        structure.info["uid"] = name
    pool_layers[2].pbc, pool_layers[2].cell[2, 2] = True, 3
    rows = list(
        csv.DictReader(io.StringIO(screening.rank(model, Materials.from_atoms(pool_layers[:3])).to_csv()))
    )
    assert {row["id"] for row in rows} == {"'=1+1", 'a,"b"', "'@x"}
    assert [row["rank"] for row in rows] == ["1", "2", ""]
    assert "bulk" in rows[2]["not_ranked"]


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    classes, rows = rng.choice(3, 200, p=[0.7, 0.2, 0.1]), np.arange(200)
    scores = (0.3 * (classes > 0) + 0.7 * rng.random(200)).round(1)  # with ties
    predicted = np.where(scores > 0.5, rng.integers(1, 3, 200), 0)
    estimates = metrics.build_report(classes, rows, rows[None], scores[None], predicted[None]).estimates
    expected = {
        "roc_auc": sklearn_metrics.roc_auc_score(classes > 0, scores),
        "average_precision": sklearn_metrics.average_precision_score(classes > 0, scores),
        "brier": sklearn_metrics.brier_score_loss(classes > 0, scores),
        "recall_even": sklearn_metrics.recall_score(classes, predicted, average=None)[2],
    }
    for name, value in expected.items():
        assert estimates[name].low < estimates[name].value == pytest.approx(value)
    assert estimates["accuracy"].majority == pytest.approx(np.mean(classes == 0))


@pytest.mark.parametrize("copy_count", [1, 3])
def test_zero_width_bootstrap_interval_is_replaced_by_a_binomial_interval(copy_count):
    groups = np.arange(20).repeat(copy_count)
    classes = np.array([0] * 15 + [1] * 3 + [2] * 2)[groups]
    scores, predicted = (classes > 0).astype(float), classes.clip(max=1)
    estimates = metrics.build_report(classes, groups, groups[None], scores[None], predicted[None]).estimates
    # The Clopper-Pearson lower bound for n successes in n trials is 0.025^(1/n).
    for name, group_count in {"accuracy": 20, "roc_auc": 5, "recall_trivial": 15, "recall_odd": 3}.items():
        assert (estimates[name].low, estimates[name].high) == pytest.approx((0.025 ** (1 / group_count), 1))
    assert (estimates["recall_even"].low, estimates["recall_even"].high) == pytest.approx((0, 1 - 0.025**0.5))


def test_calibration_recovers_the_slope_and_intercept():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=5000) * 3
    is_positive = rng.logistic(size=5000) < 0.5 * logits - 1
    assert fit_calibration(logits, is_positive)["line"] == pytest.approx([0.5, -1], abs=0.1)


def test_stored_trees_match_scikit_learn_predictions():
    x, new = np.random.default_rng(0).normal(size=(2, 100, 5))
    forest = ExtraTreesRegressor(5, random_state=0).fit(x, x[:, :2] ** 2)
    assert forests.predict(forests.to_arrays(forest.estimators_), new) == pytest.approx(
        forest.predict(new), 1e-5
    )


@pytest.mark.parametrize("number", [1, 6, 42, 83])
def test_atom_table_matches_the_solver(number):
    for name, value in asdict(atoms.solve_atom(number)).items():
        assert getattr(atoms.load_atom(number), name) == pytest.approx(value, abs=1e-4)


def test_band_features_of_graphene_boron_nitride_and_stanene():
    graphene, nitride, stanene = (
        band_features.compute_band_features(cells.find_primitive_cell(find_layer(honeycomb(*arguments))))
        for arguments in (("C2", 2.46), ("BN", 2.51), ("Sn2", 4.67, 0.85))
    )
    assert graphene.direct_gap < 0.01
    assert (nitride.direct_gap > 3, nitride.z2) == (True, 0)
    assert (stanene.direct_gap < 0.01, stanene.direct_gap_soc > 0.03, stanene.z2) == (True, True, 1)


@pytest.fixture(scope="module")
def honeycomb_model():
    labelled = screening.read_materials(files("aiida_topoml") / "resources" / "layers.extxyz")
    return screening.train(labelled, TrainingSettings(trees=24, folds=2))


@pytest.mark.parametrize("has_recorded_range", [True, False])
def test_out_of_domain_structures_rank_last_without_a_class(honeycomb_model, has_recorded_range):
    model = honeycomb_model if has_recorded_range else replace(honeycomb_model, bond_length_range=None)
    ranking = screening.rank(model, screening.read_materials(Path(__file__).with_name("odd_pool.extxyz")))
    candidates = {candidate.id: candidate for candidate in ranking.candidates}
    assert {candidate.id for candidate in ranking.candidates[:2]} == {"Bi_2x2", "BiSb"}
    assert (candidates["Bi_2x2"].predicted_class, candidates["BiSb"].in_domain) == ("odd", True)
    for name, flag in (
        ("Bi_in_bohr", "bond_lengths"),
        ("Bi_compressed", "bond_lengths"),
        ("odd_PbBi", "odd_electrons"),
        ("odd_SnBi_2x1_noise", "odd_electrons"),
    ):
        summary = candidates[name].summary()
        assert (flag in summary["flags"], summary["in_domain"], summary["class"]) == (True, False, None)
    assert [candidate.id for candidate in ranking.get_validation_candidates().values()] == ["BiSb"]


@pytest.mark.parametrize(
    ("scale", "is_in_domain"), [(1 / Bohr, False), (1.3, False), (1.05, True), (0.72, False)]
)
def test_scaled_structure_leaves_the_domain(honeycomb_model, scale, is_in_domain):
    structure = honeycomb("SbAs", 3.86 * scale, 1.52 * scale)
    (candidate,) = screening.rank(honeycomb_model, Materials.from_atoms([structure])).candidates
    assert (candidate.in_domain, candidate.predicted_class is not None) == (is_in_domain, is_in_domain)


def test_molecule_in_a_small_cell_has_no_class(honeycomb_model):
    dimer = molecule("P2", cell=(7.2, 5.4, 20), pbc=True)
    dimer.rotate(90, "y")
    (candidate,) = screening.rank(honeycomb_model, Materials.from_atoms([dimer])).candidates
    assert (candidate.predicted_class, "bond_lengths" in candidate.flags) == (None, True)


@pytest.mark.parametrize("repeats", [(2, 1, 1), (2, 2, 1), (3, 2, 1)])
def test_odd_electron_count_is_detected_in_noisy_supercells(repeats):
    for formula, expected in (("GeAs", True), ("GaAs", False), ("As2", False)):
        supercell = honeycomb(formula, 3.8, 1.2) * repeats
        supercell.rattle(0.02, seed=1)
        assert cells.has_odd_electron_count(find_layer(supercell)) == expected


def test_dimerised_cell_has_an_even_electron_count():
    supercell = honeycomb("GeAs", 3.8, 1.2) * (2, 1, 1)
    supercell.positions[0, 0] += 0.4
    assert not cells.has_odd_electron_count(find_layer(supercell))


@pytest.mark.parametrize(("positive_count", "group_count"), [(2, 4), (2, 30), (10, 30)])
def test_folds_keep_groups_together_and_spread_the_minority_class(positive_count, group_count):
    groups = np.arange(group_count).repeat(3)
    folds = splits.assign_stratified_folds(groups, groups < positive_count, 5, seed=0).reshape(-1, 3)
    assert (np.ptp(folds, axis=1) == 0).all()
    assert len(set(folds[:positive_count, 0])) == min(positive_count, 5)
