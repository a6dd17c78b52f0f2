from .classifier import Classifier, train
from .files import read_materials
from .materials import CLASSES, Material, Materials, Skipped, build_labelled_set
from .metrics import Estimate, Report
from .ranking import Candidate, Ranking, rank
from .settings import PAPER_FILTERS, LabelledSettings, RankingSettings, TrainingSettings

__all__ = [
    "CLASSES",
    "PAPER_FILTERS",
    "Candidate",
    "Classifier",
    "Estimate",
    "LabelledSettings",
    "Material",
    "Materials",
    "Ranking",
    "RankingSettings",
    "Report",
    "Skipped",
    "TrainingSettings",
    "build_labelled_set",
    "rank",
    "read_materials",
    "train",
]
