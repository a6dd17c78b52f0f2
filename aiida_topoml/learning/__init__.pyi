from .conversion import from_pykan, to_pykan
from .datasets import check_dataset, split
from .domain import Domain
from .expressions import Expression, Formula
from .formulas import Formulas
from .kan import Kan
from .model import Accuracy, Model, Prediction, predict
from .scoring import score
from .settings import FormulaSettings, KanSettings, SplitSettings
from .symbolic import FormulaAccuracyError, extract_formulas
from .training import train_kan

__all__ = [
    "Accuracy",
    "Domain",
    "Expression",
    "Formula",
    "FormulaAccuracyError",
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
