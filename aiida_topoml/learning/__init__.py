"""Learning the classes of photonic bands: a sparse KAN, and readable formulas made from what it keeps."""

from aiida_topoml.learning.conversion import from_pykan, to_pykan
from aiida_topoml.learning.datasets import check_dataset, split
from aiida_topoml.learning.domain import Domain
from aiida_topoml.learning.expressions import Expression
from aiida_topoml.learning.formulas import Formula, Formulas
from aiida_topoml.learning.model import Accuracy, Model, Prediction, predict
from aiida_topoml.learning.network import Kan
from aiida_topoml.learning.scoring import score
from aiida_topoml.learning.settings import FormulaSettings, KanSettings, SplitSettings
from aiida_topoml.learning.symbolic import extract_formulas
from aiida_topoml.learning.training import train_kan

__all__ = [
    "Accuracy",
    "Domain",
    "Expression",
    "Formula",
    "FormulaSettings",
    "Formulas",
    "Kan",
    "KanSettings",
    "Model",
    "Prediction",
    "SplitSettings",
    "check_dataset",
    "extract_formulas",
    "from_pykan",
    "predict",
    "score",
    "split",
    "to_pykan",
    "train_kan",
]
