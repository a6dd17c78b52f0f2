from .builtin import BUILTIN_MODELS, builtin_model
from .gaps import Gaps, band_gaps
from .invariants import Invariant, chern, z2
from .labels import Label, label
from .model import MAX_ORBITALS, TightBinding
from .operators import Operator
from .readers.directory import read_model
from .readers.files import model_files
from .readers.objects import from_pythtb, from_tbmodels
from .sectors import SpinChern, spin_chern
from .settings import LabelSettings
from .time_reversal import TimeReversal
from .vortex.charges import BoundCharge, Vortex, vortex_charges
from .vortex.spectrum import VortexSpectrum
from .wilson import WilsonLoop, Z2PackCheck, wilson_loop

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
