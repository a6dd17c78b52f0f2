"""Crystals from a user's file: a table of Fourier coefficients, a list of shapes, or an image."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from aiida_topoml.errors import InputError, require
from aiida_topoml.io import records
from aiida_topoml.io.yaml import parse_yaml
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.inputs import drawings
from aiida_topoml.photonics.inputs.columns import check_file_size
from aiida_topoml.photonics.inputs.tables import DEFAULT_TABLE_SETTINGS, TableSettings, parse_table

SHAPE_SUFFIXES = (".yaml", ".yml", ".json")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif")


def parse_crystals(
    content: bytes, filename: str, settings: TableSettings = DEFAULT_TABLE_SETTINGS
) -> Crystals:
    """Parse a crystal table, a shapes file or an image.

    :param content: The bytes of the file.
    :param filename: The filename, whose suffix selects the format.
    :param settings: The lattice and the permittivities, where the file does not have them.
    """
    check_file_size(len(content), filename)
    path = PurePath(filename)
    if path.suffix.lower() in SHAPE_SUFFIXES:
        require(
            settings == DEFAULT_TABLE_SETTINGS,
            f"{filename} has its own lattice and permittivities: change them there, and omit the options.",
        )
        crystal = drawings.from_shapes(
            records.build(drawings.Shapes, parse_yaml(content, filename), filename)
        )
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        if settings.lattice is None:
            raise InputError(
                f"{filename} has no lattice: add --lattice X1 Y1 X2 Y2, such as 1 0 0 1 for a square."
            )
        if settings.two_tone is None:
            raise InputError(
                f"{filename} has no permittivities: add --two-tone LOW HIGH, for light and dark pixels."
            )
        crystal = drawings.from_image(
            drawings.read_image(content, filename), *settings.two_tone, settings.lattice
        )
    else:
        return parse_table(content, filename, settings)
    return replace(crystal, names=np.array([path.stem]))
