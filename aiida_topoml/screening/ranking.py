"""Ranking a pool of layers by a classifier's score, with flags for materials outside its domain."""

import csv
import io
import itertools
import logging
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from aiida_topoml.errors import InputError, require
from aiida_topoml.io.text import escape_csv_cell
from aiida_topoml.screening import cells, voxels
from aiida_topoml.screening.classifier import Classifier, create_learner
from aiida_topoml.screening.materials import CLASSES, Material, Materials, Skipped
from aiida_topoml.screening.settings import NETWORK_MODELS, RankingSettings

logger = logging.getLogger(__name__)

NO_FILTERS = RankingSettings()
# With one of these flags, a structure is not a plausible non-magnetic insulator.
DISQUALIFYING_FLAGS = frozenset({"bond_lengths", "odd_electrons", "magnetic", "metal"})
OUT_OF_DOMAIN_FLAGS = DISQUALIFYING_FLAGS | {"unseen_elements", "outside_box"}
_BATCH_SIZE = 256
_FINGERPRINT_TOLERANCE = 0.02  # the relative difference in lengths below which two structures are the same
_BOND_LENGTH_MARGIN = 0.15  # Relative margin that extends the bond length range of the training set.
_TYPICAL_BOND_LENGTH_RANGE = (0.8, 1.2)  # Default for a model without a recorded bond length range.


@dataclass(frozen=True)
class Candidate:
    """The prediction for one material. It is an estimate, never a label."""

    id: str
    row: int  # index into the ranked `Materials`
    formula: str
    elements: tuple[str, ...]
    atoms: int  # number of atoms in the primitive cell
    gap: float | None  # eV
    score: float  # the calibrated probability of being non-trivial; meaningful only inside the domain
    predicted_class: str | None  # None outside the domain
    # The probabilities of trivial, odd and even, from the three-class model.
    probabilities: tuple[float, float, float]
    training_label: str | None  # None unless the material is in the training set
    flags: tuple[str, ...]
    unseen_elements: tuple[str, ...]
    one_sided_elements: tuple[str, ...]

    @property
    def in_domain(self) -> bool:
        """Whether the cross-validated metrics of the model apply to this material."""
        return OUT_OF_DOMAIN_FLAGS.isdisjoint(self.flags)

    @property
    def is_disqualified(self) -> bool:
        """Whether the material is a metal or a magnet, or has implausible bond lengths."""
        return not DISQUALIFYING_FLAGS.isdisjoint(self.flags)

    def summary(self) -> dict[str, Any]:
        """Return the prediction as JSON types."""
        return {
            "id": self.id,
            "formula": self.formula,
            "score": self.score,
            "class": self.predicted_class,
            "in_domain": self.in_domain,
            "in_training": self.training_label is not None,
            "training_label": self.training_label,
            "atoms": self.atoms,
            "gap": self.gap,
            **{f"p_{name}": value for name, value in zip(CLASSES, self.probabilities, strict=True)},
            "flags": list(self.flags),
            "unseen_elements": list(self.unseen_elements),
            "one_sided_elements": list(self.one_sided_elements),
        }


@dataclass(frozen=True, eq=False)
class Ranking:
    """The candidates in rank order, the filtered materials, and those that could not be scored."""

    architecture: str
    candidates: tuple[Candidate, ...]
    filtered: tuple[Skipped, ...]
    skipped: tuple[Skipped, ...]

    def get_validation_candidates(self) -> dict[int, Candidate]:
        """Return the candidates that are neither labelled nor disqualified, by their 1-based rank."""
        return {
            position: candidate
            for position, candidate in enumerate(self.candidates, 1)
            if candidate.training_label is None and not candidate.is_disqualified
        }

    def summary(self) -> dict[str, Any]:
        """Return the candidates and the excluded structures as JSON types."""
        return {
            "materials": [candidate.summary() for candidate in self.candidates],
            "filtered": list(map(asdict, self.filtered)),
            "skipped": list(map(asdict, self.skipped)),
        }

    def to_csv(self) -> str:
        """Format one row for each structure. Those without a score come last, with the reason."""
        rows = [{"rank": position} | item.summary() for position, item in enumerate(self.candidates, 1)]
        rows += [{"id": item.id, "not_ranked": item.reason} for item in (*self.filtered, *self.skipped)]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys([*rows[0], "not_ranked"])))
        writer.writeheader()
        writer.writerows({key: _format_cell(value) for key, value in row.items()} for row in rows)
        return text.getvalue()


def _format_cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(value)
    return escape_csv_cell(value) if isinstance(value, str) else value


def check_ranking(model: Classifier, materials: Materials, settings: RankingSettings) -> None:
    """Raise `InputError` if a filter or the model needs a field that no structure has.

    :param model: The classifier, which needs the field `gap` if it was trained with `use_gaps`.
    :param materials: The structures to rank.
    :param settings: The filters, of which `min_gap` and `stable` need a field.
    """
    for is_required, name, consumer in (
        (settings.min_gap is not None, "gap", "the filter min_gap"),
        (settings.stable, "stable", "the filter stable"),
        (model.settings.use_gaps, "gap", "a model that was trained with use_gaps"),
    ):
        require(
            not is_required or np.isfinite(materials.properties[name]).any(),
            f"No structure has the field `{name}`, which {consumer} needs.",
        )


def _find_training_label(model: Classifier, material: Material) -> str | None:
    """Return the label of the training material with the same structure, if there is one."""
    rows = [row for row, formula in enumerate(model.formulas) if formula == material.formula]
    if not rows:
        return None
    lengths = cells.compute_fingerprint(material.layer)
    differences = (abs(model.fingerprints[rows] - lengths) / lengths.clip(3)).max(axis=1)
    label = CLASSES[model.report.classes[rows[differences.argmin()]]]
    return label if differences.min() < _FINGERPRINT_TOLERANCE else None


def _get_filter_reason(
    settings: RankingSettings, material: Material, atom_count: int, is_trained: bool
) -> str | None:
    """Return the reason why a filter of `settings` removes `material`, or None if it passes all filters.

    :param atom_count: The number of atoms to compare with `settings.max_atoms`.
    :param is_trained: Whether the model was trained on `material`.
    """
    gap, stable = material.properties.get("gap"), material.properties.get("stable")
    if settings.min_gap is not None and (gap is None or gap <= settings.min_gap):
        return "Its gap is unknown." if gap is None else f"Its gap is not above {settings.min_gap:g} eV."
    if settings.stable and not stable:
        return "Its stability is unknown." if stable is None else "It is not stable."
    if settings.non_magnetic and material.properties.get("magnetic"):
        return "It is magnetic."
    if settings.max_atoms is not None and atom_count > settings.max_atoms:
        return f"It has more than {settings.max_atoms} atoms."
    return "The model was trained on it." if settings.new_only and is_trained else None


def _collect_warning_flags(model: Classifier, material: Material, is_trained: bool) -> dict[str, Any]:
    """Return the `Candidate` fields of `material` for the flags that do not depend on the score of `model`.

    :param is_trained: Whether `model` was trained on `material`.
    """
    symbols = tuple(sorted(set(material.layer.symbols)))
    unseen = tuple(name for name in symbols if name not in model.elements)
    one_sided = tuple(name for name in symbols if 0 in model.elements.get(name, ()))
    low, high = model.bond_length_range or _TYPICAL_BOND_LENGTH_RANGE
    ratio = cells.compute_bond_length_ratio(material.layer)
    has_typical_bonds = (1 - _BOND_LENGTH_MARGIN) * low <= ratio <= (1 + _BOND_LENGTH_MARGIN) * high
    conditions = {
        "unseen_elements": unseen,
        "one_sided_elements": one_sided,
        "outside_box": model.settings.model == "voxel-cnn" and not voxels.is_inside_box(material.layer),
        "bond_lengths": not (has_typical_bonds and cells.is_bonded_network(material.layer)),
        "odd_electrons": cells.has_odd_electron_count(material.layer),
        "magnetic": material.properties.get("magnetic"),
        "metal": material.properties.get("gap") == 0,
        "training_formula": material.formula in model.formulas and not is_trained,
    }
    flags = tuple(name for name, condition in conditions.items() if condition)
    return {"elements": symbols, "unseen_elements": unseen, "one_sided_elements": one_sided, "flags": flags}


def rank(model: Classifier, materials: Materials, settings: RankingSettings = NO_FILTERS) -> Ranking:
    """Score the materials that pass the filters. One that cannot be scored is listed in `skipped`.

    Materials inside the model's domain come first, by decreasing score. The others follow without a class,
    the disqualified ones last.

    :param model: A trained classifier.
    :param materials: The pool.
    :param settings: The filters.
    """
    check_ranking(model, materials, settings)
    learner = create_learner(model.settings, model.shared)
    candidates, filtered, skipped = [], [], list(materials.skipped)
    for batch in itertools.batched(enumerate(materials), _BATCH_SIZE, strict=False):
        inputs, records = [], []
        for row, material in batch:
            logger.info("scoring structure %d of %d", row + 1, len(materials))
            try:
                atom_count = len(cells.find_primitive_cell(material.layer).numbers)
                label = _find_training_label(model, material)
                if reason := _get_filter_reason(settings, material, atom_count, label is not None):
                    filtered.append(Skipped(material.id, reason))
                    continue
                fields = _collect_warning_flags(model, material, label is not None)
                inputs.append(learner.encode_material(material))
            except InputError as error:
                skipped.append(Skipped(material.id, str(error)))
                continue
            fields |= {"id": material.id, "row": row, "formula": material.formula, "atoms": atom_count}
            records.append(fields | {"gap": material.properties.get("gap"), "training_label": label})
        if not inputs:
            continue
        for fields, score, index, probabilities in zip(
            records, *learner.predict(model.weights, inputs), strict=True
        ):
            if model.settings.model in NETWORK_MODELS and (index > 0) != (probabilities.argmax() > 0):
                fields["flags"] += ("networks_disagree",)
            fields["predicted_class"] = (
                CLASSES[index] if OUT_OF_DOMAIN_FLAGS.isdisjoint(fields["flags"]) else None
            )
            candidates.append(
                Candidate(score=float(score), probabilities=tuple(probabilities.tolist()), **fields)
            )
    candidates.sort(
        key=lambda candidate: (candidate.is_disqualified, not candidate.in_domain, -candidate.score)
    )
    return Ranking(model.settings.model, tuple(candidates), tuple(filtered), tuple(skipped))
