"""Figures of labelled materials, of a classifier's cross-validation and of a ranking."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aiida_topoml.errors import require
from aiida_topoml.screening import CLASSES, Classifier, Materials, Ranking, Report
from aiida_topoml.screening.metrics import get_calibration_bins

_COLOURS = {"trivial": "0.65", "odd": "tab:red", "even": "tab:blue", "no class": "tab:olive"}
_MAJORITY_STYLE = {"color": "0.4", "linestyle": "--", "linewidth": 1, "label": "majority class"}


def _format_title(report: Report, metric: str, label: str) -> str:
    estimate = report.estimates[metric]
    return f"{label} {estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def _draw_reliability_diagram(axes: Axes, report: Report) -> None:
    from scipy.stats import beta

    bins = get_calibration_bins(report.scores)
    for mask in (bins == index for index in np.unique(bins)):
        count, positive_count = mask.sum() / len(bins), (mask & (report.classes > 0)).sum() / len(bins)
        score, fraction = report.scores[mask].mean(), positive_count / count
        interval = beta.interval(0.95, positive_count + 0.5, count - positive_count + 0.5)
        axes.plot([score, score], interval, color="tab:blue", linewidth=1)
        axes.plot(score, fraction, "o", color="tab:blue")
        axes.annotate(f"{count:.3g}", (score, fraction), (5, -10), textcoords="offset points", fontsize=8)
    axes.plot([0, 1], [0, 1], ":", color="0.4", linewidth=1)
    title = _format_title(report, "calibration_error", "Calibration error")
    axes.set(xlabel="Score (with the count in each bin)", ylabel="Non-trivial fraction", title=title)


def _draw_recalls(axes: Axes, report: Report) -> None:
    counts = {CLASSES[index]: count for index, count in enumerate(np.bincount(report.classes)) if count}
    counts["non_trivial"] = np.sum(report.classes > 0)
    for index, name in enumerate(counts):
        estimate = report.estimates[f"recall_{name}"]
        axes.bar(index, estimate.value, 0.6, color=_COLOURS.get(name, "tab:purple"))
        axes.plot([index, index], [estimate.low, estimate.high], color="black")
        axes.plot([index - 0.4, index + 0.4], [estimate.majority] * 2, **_MAJORITY_STYLE)  # type: ignore[arg-type]
    axes.set_xticks(
        range(len(counts)), [f"{name.replace('_', '-')}\n({count})" for name, count in counts.items()]
    )
    axes.set(ylim=(-0.02, 1.02), title="Recall")


def plot_cross_validation(model: Classifier) -> Figure:
    """Plot the ROC and precision-recall curves of each shuffle, the calibration and the recall by class."""
    from sklearn.metrics import precision_recall_curve, roc_curve

    report, figure = model.report, Figure(figsize=(9, 8), layout="constrained")
    (roc_axes, precision_axes), (calibration_axes, recall_axes) = figure.subplots(2, 2)
    is_positive, style = report.classes > 0, {"color": "tab:blue", "alpha": len(report.scores) ** -0.5}
    for scores in report.scores:
        roc_axes.plot(*roc_curve(is_positive, scores)[:2], **style)
        precision_axes.step(*precision_recall_curve(is_positive, scores)[1::-1], where="post", **style)
    roc_axes.plot([0, 1], [0, 1], **_MAJORITY_STYLE)
    roc_axes.set(xlabel="False positive rate", ylabel="True positive rate")
    roc_axes.set_title(_format_title(report, "roc_auc", "ROC AUC"))
    roc_axes.legend(loc="lower right")
    precision_axes.axhline(is_positive.mean(), **_MAJORITY_STYLE)
    precision_axes.set(xlabel="Recall", ylabel="Precision", ylim=(-0.02, 1.02))
    precision_axes.set_title(_format_title(report, "average_precision", "Average precision"))
    _draw_reliability_diagram(calibration_axes, report)
    _draw_recalls(recall_axes, report)
    figure.suptitle(
        f"Model {model.settings.model} on {len(model.ids):,} held-out materials, with 95% intervals"
    )
    return figure


def plot_losses(model: Classifier) -> Figure:
    """Plot the training and validation loss of both networks, and mark the epoch of the stored weights."""
    histories = {name: arrays["history"] for name, arrays in model.weights.items() if "history" in arrays}
    require(
        histories, f"The model {model.settings.model} is not a network and has no losses: draw its report."
    )
    figure, warm_up = Figure(figsize=(9, 3.8), layout="constrained"), model.settings.warm_up
    for axes, (name, history) in zip(figure.subplots(1, 2), histories.items(), strict=True):
        axes.plot(np.arange(len(history)) + 1, history, label=["training", "validation"])
        axes.axvline(
            warm_up + history[warm_up:, 1].argmin() + 1, color="0.4", linestyle="--", label="best epoch"
        )
        axes.set(xlabel="Epoch", ylabel="Cross-entropy", title=f"The {name.replace('_', '-')} network")
        axes.legend()
    return figure


def _plot_by_element(
    rows: Iterable[tuple[Iterable[str], str | None]], title: str, *, normalise: bool
) -> Figure:
    """Plot stacked bars titled `title` from `rows` of (element symbols, class).

    :param normalise: Whether to show percentages per element instead of counts.
    """
    from ase.data import atomic_numbers

    counts = Counter(
        (symbol, name if name in CLASSES else "no class") for symbols, name in rows for symbol in set(symbols)
    )
    require(counts, "There is no material to draw: relax the filters.")
    symbols = sorted({symbol for symbol, _ in counts}, key=atomic_numbers.__getitem__)
    heights = np.array([[counts[symbol, name] for symbol in symbols] for name in _COLOURS], float)
    heights *= 100 / heights.sum(axis=0) if normalise else 1
    figure = Figure(figsize=(max(6, 0.2 * len(symbols) + 2), 4), layout="constrained")
    axes = figure.subplots()
    for (name, colour), height, top in zip(_COLOURS.items(), heights, heights.cumsum(axis=0), strict=True):
        if height.any():
            axes.bar(symbols, height, bottom=top - height, color=colour, label=name)
    axes.set(
        title=title, ylabel="Materials (%)" if normalise else "Materials", xlim=(-0.7, len(symbols) - 0.3)
    )
    axes.set_ylim(0, 1.03 * heights.sum(axis=0).max())
    axes.tick_params(axis="x", labelsize=8)
    figure.legend(loc="outside right upper")
    return figure


def plot_labels_by_element(materials: Materials) -> Figure:
    """Plot the number of materials of each class that contain each element."""
    rows = ((material.layer.symbols, material.label) for material in materials)
    return _plot_by_element(rows, f"{len(materials):,} materials, by element", normalise=False)


def plot_predictions_by_element(ranking: Ranking) -> Figure:
    """Plot the fraction of each predicted class among the materials that contain each element."""
    rows = ((candidate.elements, candidate.predicted_class) for candidate in ranking.candidates)
    return _plot_by_element(rows, "Predicted classes, by element", normalise=True)


def plot_scores(ranking: Ranking) -> Figure:
    """Plot the score against the gap, or against the rank if most gaps are unknown, coloured by class."""
    candidates = ranking.candidates
    require(candidates, "There is no material to draw: relax the filters.")
    gaps = np.array([candidate.gap for candidate in candidates], float)
    has_gaps = np.isfinite(gaps).mean() > 0.5
    x = gaps if has_gaps else np.arange(len(candidates)) + 1
    scores = np.array([candidate.score for candidate in candidates])
    classes = np.array([item.predicted_class if item.in_domain else "no class" for item in candidates])
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes = figure.subplots()
    for name in np.unique(classes):
        label = name if name in CLASSES else "outside the domain"
        axes.scatter(x[classes == name], scores[classes == name], 14, _COLOURS[name], label=label)
    axes.axhline(0.5, color="0.4", linestyle=":", linewidth=1)
    axes.set(xlabel="Gap (eV)" if has_gaps else "Rank", ylabel="Score", ylim=(-0.02, 1.02))
    axes.set_title(f"{len(candidates):,} materials, by the model {ranking.architecture}")
    axes.legend(title="Predicted class")
    return figure
