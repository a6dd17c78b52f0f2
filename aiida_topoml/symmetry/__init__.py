"""Point operations, the 17 plane groups, their irreps and their band representations."""

from aiida_topoml.symmetry.c2_classes import P2, UNDETERMINED
from aiida_topoml.symmetry.operations import find_point_operations, find_rotations
from aiida_topoml.symmetry.plane_groups import PLANE_GROUP_NAMES, PlaneGroup, get_plane_group
from aiida_topoml.symmetry.representations import BandRepresentations, get_band_representations

__all__ = [
    "P2",
    "PLANE_GROUP_NAMES",
    "UNDETERMINED",
    "BandRepresentations",
    "PlaneGroup",
    "find_point_operations",
    "find_rotations",
    "get_band_representations",
    "get_plane_group",
]
