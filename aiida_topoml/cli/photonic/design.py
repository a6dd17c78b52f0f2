"""The command `photonic design`."""

from typing import Any

import click
import numpy as np

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import combine_options
from aiida_topoml.cli.photonic.common import build_json_rows, build_lattice_option
from aiida_topoml.cli.settings_options import build_option, build_options
from aiida_topoml.io.formatting import MAX_TABLE_ROWS, format_table
from aiida_topoml.photonics import DesignSettings

_MORE_DRAWS_HINT = "increase draws_per_design in the overrides"
_REJECTION_MESSAGES = {
    "filter": f"failed the model's filter: {_MORE_DRAWS_HINT}",
    "class": f"converged to another class: reduce --contrast, or {_MORE_DRAWS_HINT}",
    "feature": f"had too thin a feature: reduce --min-feature, or {_MORE_DRAWS_HINT}",
    "gap": "had no complete gap: increase --contrast, or try another --lattice",
    "overlap": "had no isolated Dirac points: increase --contrast, or try a --lattice closer to triangular",
    "inferior": f"converged to a poor local optimum: {_MORE_DRAWS_HINT}",
    "alike": "were too similar to a better design: reduce min_difference in the overrides",
}
DESIGN_OPTIONS = combine_options(
    build_option(DesignSettings, "targets", "--target", metavar="CLASS", show_default="all"),
    build_options(DesignSettings, "contrast", "fill", "min_feature", "etch"),
)


def _format_class_table(report: dict[str, Any], designs: Any) -> list[str]:
    """Format the number, yield, gaps and feature size of the designs of each class."""
    from aiida_topoml.data.crystal_tables import describe_class

    rows = []
    for target, counts in sorted(report["classes"].items(), key=lambda item: int(item[0])):
        in_class, cells = designs.labels.classes == int(target), ["–"] * 4
        if in_class.any():
            gaps, windows = designs.gaps[in_class], designs.checks.windows[in_class]
            cells = [f"{value:z.1%}" for value in (np.median(gaps), gaps.max(), np.median(windows))]
            cells.append(f"{designs.checks.widths[in_class].min():.3f}")
        rows.append([target, describe_class(int(target)), counts["found"], f"{counts['yield']:.1%}", *cells])
    headers = ["class", "band", "designs", "yield", "median gap", "best gap", "median window", "min feature"]
    return format_table(rows, headers)


def _format_unmet_requests(report: dict[str, Any]) -> list[str]:
    """Describe each class whose request was not met, with the most frequent cause and its remedy."""
    lines = []
    for target in sorted({*report["short"], *report["unmet"]}):
        counts = report["classes"][str(target)]
        reason = max(counts["rejected"], key=counts["rejected"].get)
        result = (
            "no design meets the objective, and those returned are the closest candidates"
            if target in report["unmet"]
            else f"{counts['found']} of {report['requested']} designs were found"
        )
        cause = f"{counts['rejected'][reason]} of {counts['drawn']} candidates {_REJECTION_MESSAGES[reason]}"
        lines.append(f"Class {target}: {result}. {cause}.")
    return lines


def summarize_designs(process: Any, *, by_class: bool = True) -> Summary:
    """Return the JSON document and the text of a design `process`; `by_class` adds the tables."""
    from aiida_topoml.data.crystal_tables import format_crystals

    designs, report = process.outputs.designs.content, process.outputs.report.get_dict()
    names = ("eps_0_0", *designs.columns)
    columns = {
        "coefficients": [
            dict(zip(names, (mean, *row), strict=True))
            for mean, row in zip(designs.mean.tolist(), designs.coefficients.tolist(), strict=True)
        ],
        "level": designs.two_tone.level,
        "class": designs.labels.classes,
        "gap": designs.gaps,
        **designs.checks.get_columns(),
    }
    lines = [
        f"{'Designs':<10}{len(designs):,} at contrast {designs.two_tone.high:g}, "
        f"each confirmed by the solver; yield before checking {report['yield']:.1%}"
    ]
    lines += _format_unmet_requests(report)
    if by_class:
        lines += ["", *_format_class_table(report, designs)]
        if 0 < len(designs) <= MAX_TABLE_ROWS:
            lines += ["", *format_crystals(designs)]
    statistics = {key: report[key] for key in ("yield", "short", "unmet", "classes")}
    return {"designs": build_json_rows(designs, columns), **statistics}, lines


@click.command()
@click.argument("model", required=False)
@DESIGN_OPTIONS
@build_options(DesignSettings, "objective", "count", "seed", "polarization", "band", "solver")
@build_lattice_option(DesignSettings)
@pass_launcher
def design(launcher: Launcher, model: str | None) -> None:
    """Design two-tone crystals of chosen classes, and verify each with the solver.

    MODEL is the PK or UUID of a KAN or of formulas. If given, it supplies the initial crystals, and sets
    the polarisation, the band and the lattice.
    """
    from aiida_topoml.data import FormulasData, KanData

    settings = launcher.configure("topoml.photonic.design")
    if model is None:
        launcher.workchain.validate_inputs({}, settings)
    launcher.launch(summarize_designs, model=model and launcher.load_node(model, KanData, FormulasData))
