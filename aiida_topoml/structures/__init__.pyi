from .bonds import validate_bonds
from .files import is_structure_file, read_structures, select_structure
from .layer import Layer, find_layer
from .prototypes import honeycomb
from .symmetry import standardise_layer

__all__ = [
    "Layer",
    "find_layer",
    "honeycomb",
    "is_structure_file",
    "read_structures",
    "select_structure",
    "standardise_layer",
    "validate_bonds",
]
