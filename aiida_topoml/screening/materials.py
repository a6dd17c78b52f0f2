"""Batches of layers with their labels and properties."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from aiida_topoml.errors import InputError, require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.screening import cells
from aiida_topoml.structures import Layer, find_layer

if TYPE_CHECKING:
    from ase import Atoms

CLASSES = ("trivial", "odd", "even")
GAP_FIELDS = ("gap", "gap_nosoc")
PROPERTY_FIELDS = (*GAP_FIELDS, "stable", "magnetic")
ID_FIELDS = ("uid", "id", "name")  # in order of precedence
_LABELS_WITHOUT_CLASS = ("undetermined", "not_applicable")
_MISSING_VALUES = ("", "nan", "none", "null", "unknown", "n/a", "na", "-")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "1", "1.0", "high"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "0", "0.0", "low", "medium"), 0.0
)


@dataclass(frozen=True)
class Skipped:
    """A structure that was excluded, and the reason."""

    id: str
    reason: str


@dataclass(frozen=True, eq=False)
class Material:
    """A layer and its label. `properties` may hold `gap`, `gap_nosoc` (eV), `stable` and `magnetic`."""

    id: str
    layer: Layer
    label: str = ""
    origin: str = ""  # the method that produced the label
    parent: str = ""  # the material from which this one is derived, for example by strain
    properties: dict[str, float] = field(default_factory=dict)

    @cached_property
    def formula(self) -> str:
        """The empirical formula."""
        return cells.get_reduced_formula(self.layer)

    def to_atoms(self) -> Atoms:
        """Return the layer with 15 Å of vacuum, and with its fields in `info`."""
        atoms = self.layer.to_atoms(15.0)
        atoms.positions[:, 2] += atoms.cell[2, 2] / 2
        text_fields = {"uid": self.id, "label": self.label, "origin": self.origin, "parent": self.parent}
        atoms.info = {key: text for key, text in text_fields.items() if text} | {
            key: value if key in GAP_FIELDS else bool(value) for key, value in self.properties.items()
        }
        return atoms


@dataclass(frozen=True, eq=False)
class Materials:
    """Layers in concatenated arrays. Iteration yields each one as a `Material`."""

    ids: tuple[str, ...]
    labels: tuple[str, ...]  # one of `CLASSES`, or empty
    origins: tuple[str, ...]
    parents: tuple[str, ...]
    sizes: IntArray  # (material_count,), atom counts
    numbers: IntArray  # (atom_count,)
    positions: FloatArray  # (atom_count, 3), in Å
    cells: FloatArray  # (material_count, 2, 2), in Å
    properties: dict[str, FloatArray]  # NaN where unknown
    skipped: tuple[Skipped, ...] = ()

    @classmethod
    def from_members(cls, members: Sequence[Material], skipped: Iterable[Skipped] = ()) -> Self:
        """Concatenate materials into a batch.

        :param skipped: The structures that were excluded from the batch.
        """
        layers = [material.layer for material in members]
        return cls(
            ids=tuple(material.id for material in members),
            labels=tuple(material.label for material in members),
            origins=tuple(material.origin for material in members),
            parents=tuple(material.parent for material in members),
            sizes=np.array([len(layer.numbers) for layer in layers], np.int64),
            numbers=np.concatenate([np.zeros(0, np.int64), *(layer.numbers for layer in layers)]),
            positions=np.concatenate([np.zeros((0, 3)), *(layer.positions for layer in layers)]),
            cells=np.reshape([layer.cell for layer in layers], (-1, 2, 2)),
            properties={
                name: np.array([material.properties.get(name, np.nan) for material in members], float)
                for name in PROPERTY_FIELDS
            },
            skipped=tuple(skipped),
        )

    @classmethod
    def from_atoms(cls, structures: Iterable[Atoms]) -> Self:
        """Convert ASE structures. One that is not a layer, or has an invalid field, is listed in `skipped`.

        :param structures: Structures with their fields, such as `label` and `gap`, in `info`.
        """
        members, skipped = [], []
        for number, atoms in enumerate(structures, 1):
            fields = {
                str(key).strip().lower(): " ".join(str(value).split()) for key, value in atoms.info.items()
            }
            name = next(filter(None, map(fields.get, ID_FIELDS)), f"{atoms.get_chemical_formula()}-{number}")
            try:
                members.append(_build_material(name, find_layer(atoms), fields))
            except InputError as error:
                skipped.append(Skipped(name, str(error)))
        return cls.from_members(members, skipped)

    @cached_property
    def members(self) -> tuple[Material, ...]:
        """The materials of the batch."""
        ends = self.sizes.cumsum()
        return tuple(
            Material(
                self.ids[row],
                Layer(self.numbers[start:end], self.positions[start:end], self.cells[row]),
                self.labels[row],
                self.origins[row],
                self.parents[row],
                {
                    name: float(values[row])
                    for name, values in self.properties.items()
                    if np.isfinite(values[row])
                },
            )
            for row, (start, end) in enumerate(zip(ends - self.sizes, ends, strict=True))
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Material]:
        return iter(self.members)

    def summary(self) -> dict[str, Any]:
        """Return the counts by class and by label origin, as JSON types."""
        counts = Counter(zip(self.labels, self.origins, strict=True))
        return {
            "count": len(self),
            "class_counts": {name: self.labels.count(name) for name in CLASSES},
            "label_origins": [
                {"label": label, "origin": origin, "count": count}
                for (label, origin), count in sorted(counts.items())
                if label
            ],
            "skipped": len(self.skipped),
        }


def _build_material(name: str, layer: Layer, fields: Mapping[str, str]) -> Material:
    known = {key: value for key, value in fields.items() if value.lower() not in _MISSING_VALUES}
    if "phonon_stability" in known:  # C2DB's name
        known.setdefault("stable", known["phonon_stability"])
    properties = {key: _parse_property(key, known[key]) for key in PROPERTY_FIELDS if key in known}
    # C2DB's classes come from Wilson loops, which do not detect an even spin Chern number.
    origin = known.get("origin", "wilson-loop" if "c2db_topology" in known else "")
    return Material(name, layer, known.get("label", "").lower(), origin, known.get("parent", ""), properties)


def _parse_property(key: str, text: str) -> float:
    if key not in GAP_FIELDS:
        require(text.lower() in _BOOLEANS, f"The field {key} is {text!r}: expected true or false.")
        return _BOOLEANS[text.lower()]
    try:
        gap = float(text)
    except ValueError:
        gap = math.nan
    require(math.isfinite(gap), f"The field {key} is {text!r}: expected a number in eV, such as 0.25.")
    return max(gap, 0.0)  # A negative gap is a band overlap.


def build_labelled_set(
    batches: Sequence[Materials],
    computed: Iterable[Material] = (),
    *,
    origin: str | None = None,
    leave_out_trivial: Sequence[str] = (),
) -> Materials:
    """Merge labelled materials into one training set.

    :param batches: Materials that were read from files.
    :param computed: Materials with computed labels, each of which replaces earlier labels of its structure.
    :param origin: The origin of the labels that have none.
    :param leave_out_trivial: The origins whose trivial labels are excluded.
    :raises InputError: If a label is missing or invalid.
    """
    skipped = [entry for batch in batches for entry in batch.skipped]
    members: list[Material] = []
    entries = [(item, False) for batch in batches for item in batch] + [(item, True) for item in computed]
    for material, is_computed in entries:
        if material.label in _LABELS_WITHOUT_CLASS:
            skipped.append(Skipped(material.id, f"Its label is {material.label}."))
            continue
        require(
            material.label in CLASSES,
            f"{material.id} has {f'the label {material.label!r}' if material.label else 'no label'}: "
            "give every structure a field `label` that is trivial, odd or even.",
        )
        for previous in [other for other in members if is_computed and _is_same_structure(other, material)]:
            reason = f"Its label {previous.label} is replaced by the label {material.label} of {material.id}."
            skipped.append(Skipped(previous.id, reason))
            members.remove(previous)
            material = replace(
                material, parent=previous.parent, properties=previous.properties | material.properties
            )
        members.append(replace(material, origin=material.origin or origin or "unstated"))
    origins = sorted({material.origin for material in members if material.label == "trivial"})
    for name in leave_out_trivial:
        require(name in origins, f"No trivial label has the origin {name!r}: use one of {origins}.")
    for material in [
        item for item in members if item.label == "trivial" and item.origin in leave_out_trivial
    ]:
        skipped.append(
            Skipped(material.id, f"Trivial labels with the origin {material.origin} are excluded.")
        )
        members.remove(material)
    return Materials.from_members(members, skipped)


def _is_same_structure(first: Material, second: Material) -> bool:
    return first.formula == second.formula and np.allclose(
        cells.compute_fingerprint(first.layer), cells.compute_fingerprint(second.layer), rtol=0, atol=0.01
    )
