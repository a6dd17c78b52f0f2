"""The command `photonic learn`."""

from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import combine_options
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.learning import FormulaSettings, KanSettings, SplitSettings

LEARNING_OPTIONS = combine_options(
    build_options(KanSettings, "route"), build_options(FormulaSettings, "terms", "max_accuracy_loss")
)


def summarize_learning(process: Any) -> Summary:
    """Return the JSON values and the text lines for the `kan` and `formulas` outputs of `process`."""
    from aiida_topoml.data.learned import format_accuracy, format_baselines

    kan, formulas = process.outputs.kan.content, process.outputs.formulas.content
    values = {
        "kan_accuracy": kan.accuracy.test,
        "formula_accuracy": formulas.accuracy.test,
        "kan_inputs": kan.inputs,
        "sign_rule_accuracy": formulas.accuracy.sign_rule,
        "printed_formulas_accuracy": formulas.accuracy.printed_formulas,
    }
    lines = [format_accuracy("KAN", kan), format_accuracy("Formulas", formulas)]
    return values, lines + format_baselines(formulas)


@click.command()
@click.argument("dataset")
@LEARNING_OPTIONS
@build_option((SplitSettings, KanSettings), "seed", help="The seed of the train/test split and of training.")
@pass_launcher
def learn(launcher: Launcher, dataset: str) -> None:
    """Train and prune a KAN on DATASET, and extract formulas.

    DATASET is the PK or UUID of labelled crystals.
    """
    from aiida_topoml.data import CrystalsData

    launcher.configure("topoml.photonic.learn")
    launcher.launch(summarize_learning, dataset=launcher.load_node(dataset, CrystalsData))
