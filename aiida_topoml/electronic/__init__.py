"""The topology of two-dimensional tight-binding models. Nothing here imports AiiDA."""

from aiida_topoml.electronic.builtin import BUILTIN_MODELS, builtin_model
from aiida_topoml.electronic.gaps import Gaps, band_gaps
from aiida_topoml.electronic.invariants import Invariant, chern, z2
from aiida_topoml.electronic.labels import Label, label
from aiida_topoml.electronic.model import MAX_ORBITALS, TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.files import model_files
from aiida_topoml.electronic.readers.folder import read_model
from aiida_topoml.electronic.readers.objects import from_pythtb, from_tbmodels
from aiida_topoml.electronic.sectors import SpinChern, spin_chern
from aiida_topoml.electronic.settings import LabelSettings
from aiida_topoml.electronic.time_reversal import TimeReversal
from aiida_topoml.electronic.vortex.charges import BoundCharge, Vortex, vortex_charges
from aiida_topoml.electronic.vortex.spectrum import VortexSpectrum
from aiida_topoml.electronic.wilson import WilsonLoop, Z2PackCheck, wilson_loop

__all__ = [
    "BUILTIN_MODELS",
    "MAX_ORBITALS",
    "BoundCharge",
    "Gaps",
    "Invariant",
    "Label",
    "LabelSettings",
    "Operator",
    "SpinChern",
    "TightBinding",
    "TimeReversal",
    "Vortex",
    "VortexSpectrum",
    "WilsonLoop",
    "Z2PackCheck",
    "band_gaps",
    "builtin_model",
    "chern",
    "from_pythtb",
    "from_tbmodels",
    "label",
    "model_files",
    "read_model",
    "spin_chern",
    "vortex_charges",
    "wilson_loop",
    "z2",
]
