"""The data nodes, each of which wraps one frozen dataclass."""

from aiida_topoml.data.base import RecordData
from aiida_topoml.data.crystals import CrystalsData
from aiida_topoml.data.formulas import FormulasData
from aiida_topoml.data.kan import KanData
from aiida_topoml.data.label import LabelData
from aiida_topoml.data.tight_binding import TightBindingData

__all__ = ["CrystalsData", "FormulasData", "KanData", "LabelData", "RecordData", "TightBindingData"]
