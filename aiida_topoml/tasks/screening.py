"""The tasks that gather labelled materials, train a classifier on them and rank other materials."""

from functools import lru_cache
from typing import Any

from ase import Atoms

from aiida_topoml import electronic, screening
from aiida_topoml.io.files import Files
from aiida_topoml.screening import files as structure_files
from aiida_topoml.structures import find_layer
from aiida_topoml.tasks.base import Outputs, task


@task(version=2, output="materials")
@lru_cache(maxsize=8)  # The files are parsed to validate the inputs, and again in the process.
def parse_materials(*, files: Files) -> screening.Materials:
    """Parse a structure file, or a directory of them with a table of labels."""
    return structure_files.parse_materials(files)


def _build_material(atoms: Atoms, label: electronic.Label) -> screening.Material:
    origin = f"{label.spin_chern.operator_kind}-chern" if label.spin_chern.status == "ok" else "z2"
    class_name = label.topological_class or ("not_applicable" if label.status == "ok" else label.status)
    gap = {"gap": max(label.gaps.indirect, 0.0)} if label.topological_class and label.gaps else {}
    return screening.Material(atoms.info["name"], find_layer(atoms), class_name, origin, properties=gap)


@task(version=1, output="dataset")
def gather_labels(settings: screening.LabelledSettings, **sources: Any) -> screening.Materials:
    """Combine the labelled `materials_N`, and each computed `label_N` with its `structure_N`."""

    def get_sources(prefix: str) -> list[Any]:
        return [sources[name] for index in range(len(sources)) if (name := f"{prefix}_{index}") in sources]

    computed = list(map(_build_material, get_sources("structure"), get_sources("label"), strict=True))
    return screening.build_labelled_set(
        get_sources("materials"),
        computed,
        origin=settings.origin,
        leave_out_trivial=settings.leave_out_trivial,
    )


@task(version=2, output="model", remote=True)
def train_classifier(
    dataset: screening.Materials,
    settings: screening.TrainingSettings,
    pretraining: screening.Materials | None = None,
    autoencoders: screening.Classifier | None = None,
) -> screening.Classifier:
    """Cross-validate a classifier with `settings`, and train it on the complete `dataset`.

    `pretraining` holds further structures with band gaps, and `autoencoders` is a voxel CNN whose
    trained autoencoders are reused.
    """
    return screening.train(dataset, settings, pretraining=pretraining, autoencoders=autoencoders)


@task(version=2, output="ranking", remote=True)
def rank_materials(
    model: screening.Classifier, materials: screening.Materials, settings: screening.RankingSettings
) -> screening.Ranking:
    """Score `materials` with the classifier `model`, and rank them according to `settings`."""
    return screening.rank(model, materials, settings)


@task(version=1)
def pick_candidates(ranking: screening.Ranking, materials: screening.Materials, ranks: list[int]) -> Outputs:
    """Return the structure `rank_N` from `materials` for each of the one-based `ranks` in `ranking`."""
    structures = {}
    for rank in ranks:
        material = materials.members[ranking.candidates[rank - 1].row]
        structures[f"rank_{rank}"] = atoms = material.to_atoms()
        atoms.info["name"] = material.id
    return structures
