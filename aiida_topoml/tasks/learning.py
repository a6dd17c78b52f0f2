"""The tasks that learn and predict the classes of photonic crystals."""

from aiida_topoml import learning
from aiida_topoml.photonics import Crystals
from aiida_topoml.tasks.base import Outputs, task


@task(version=1)
def split_dataset(dataset: Crystals, settings: learning.SplitSettings) -> Outputs:
    """Split `dataset` according to `settings` into `train` and `test` sets that share no parent."""
    return dict(zip(("train", "test"), learning.split(dataset, settings), strict=True))


@task(version=2, output="kan", remote=True)
def train_kan(train: Crystals, test: Crystals, settings: learning.KanSettings) -> learning.Kan:
    """Train and prune a KAN on `train` with the hyperparameters in `settings`, and evaluate it on `test`."""
    return learning.train_kan(train, test, settings)


@task(version=2, output="formulas", remote=True)
def extract_formulas(
    kan: learning.Kan, train: Crystals, test: Crystals, settings: learning.FormulaSettings
) -> learning.Formulas:
    """Extract formulas from `kan`. The task fails if they do not reproduce its accuracy.

    The formulas are fitted on `train` with `settings`, and evaluated on `test`.
    """
    return learning.extract_formulas(kan, train, test, settings)


@task(version=1, output="prediction")
def predict_classes(model: learning.Kan | learning.Formulas, crystals: Crystals) -> learning.Prediction:
    """Estimate the class of each of the `crystals` with `model`, which is a KAN or its formulas."""
    return learning.predict(model, crystals)
