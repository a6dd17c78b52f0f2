"""The tasks that read, build and label tight-binding models."""

import tempfile
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from aiida_topoml import electronic
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.readers.matrices import parse_matrices
from aiida_topoml.electronic.source_settings import BuiltinSettings, WannierSettings
from aiida_topoml.io.files import Files
from aiida_topoml.tasks.base import task


@task(version=2, output="model")
@lru_cache(maxsize=1)  # The files are parsed to validate the inputs, and again in the process.
def parse_wannier(*, files: Files, settings: WannierSettings) -> TightBinding:
    """Read a model from Wannier90 or WannierTools files."""
    with tempfile.TemporaryDirectory() as directory:
        for filename, content in files:
            Path(directory, filename).write_bytes(content)
        return electronic.read_model(directory, **asdict(settings))


@task(version=1, output="model")
def build_model(settings: BuiltinSettings) -> TightBinding:
    """Build a built-in model."""
    return electronic.builtin_model(str(settings.name), **settings.parameters)


@task(version=1, output="with_operators")
def set_operators(model: TightBinding, operators: Files) -> TightBinding:
    """Replace the spin operators of a model with the matrices in a file."""
    ((filename, content),) = operators
    return model.with_operators(*parse_matrices(content, filename, model.orbitals))


@task(version=2, output="label", remote=True)
def label_model(model: TightBinding, settings: electronic.LabelSettings) -> electronic.Label:
    """Compute the gaps, invariants and class of a model."""
    return electronic.label(model, settings)
