"""The base class of the nodes for a KAN and for its formulas."""

from typing import Any

from pydantic import Field

from aiida_topoml.data.base import RecordData
from aiida_topoml.learning import Model


class LearnedData[M: Model](RecordData[M]):
    """A model that predicts the class of a crystal."""

    class AttributesModel(RecordData.AttributesModel):
        route: str = Field(description="The training target: splittings or classes.")
        domain: dict[str, Any] = Field(description="The family of crystals and the band of the training set.")
        test_accuracy: float = Field(description="The accuracy on held-out parent crystals.")
        test_count: int = Field(description="The number of test crystals.")
        train_count: int = Field(description="The number of training crystals.")
        sign_rule_accuracy: float | None = Field(
            description="The test accuracy of first-order perturbation theory, if it applies."
        )
        printed_formulas_accuracy: float | None = Field(
            description="The test accuracy of the paper's Eqs. S8 to S15, if they apply."
        )

    def get_description(self) -> str:
        attributes = self.base.attributes.all
        domain = attributes["domain"]
        band = f"{domain['polarization'].upper()} band {domain['band']}"
        return f"{band}, {attributes['test_accuracy']:.2%} on held-out crystals"


def format_accuracy(name: str, model: Model) -> str:
    """Format the test accuracy and the input coefficients of `model`, after the row label `name`."""
    used = "all coefficients" if len(model.inputs) == len(model.domain.columns) else ", ".join(model.inputs)
    entries = model.accuracy.by_amplitude
    strongest = max(entries, key=lambda entry: entry.amplitude) if len(entries) > 1 else None
    detail = f" ({strongest.test:.2%} at amplitude {strongest.amplitude:g})" if strongest else ""
    score = f"{model.accuracy.test:.2%} of {model.accuracy.test_count:,} held-out crystals"
    return f"{name:<10}{score}{detail}, from {used}"


def format_baselines(model: Model) -> list[str]:
    """Format the accuracy of the baselines on the test crystals of `model`, if any applies."""
    scores = {
        "sign rule": model.accuracy.sign_rule,
        "the paper's printed formulas": model.accuracy.printed_formulas,
    }
    known = [f"{name} {score:.2%}" for name, score in scores.items() if score is not None]
    return [f"{'Baselines':<10}{', '.join(known)}"] * bool(known)
