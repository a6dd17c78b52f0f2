"""Queries over the provenance graph. They match a task whether it ran as a calcfunction or as a job."""

from aiida_topoml.queries.dependencies import Ingredient, ingredients
from aiida_topoml.queries.graph import ancestors, lineage, models_using, sampling_behind, structure_behind
from aiida_topoml.queries.results import best_formulas, materials

__all__ = [
    "Ingredient",
    "ancestors",
    "best_formulas",
    "ingredients",
    "lineage",
    "materials",
    "models_using",
    "sampling_behind",
    "structure_behind",
]
