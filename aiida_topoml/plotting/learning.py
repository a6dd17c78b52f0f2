"""Figures of a pruned KAN and of its formulas."""

import itertools

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import NullFormatter

from aiida_topoml.learning import Formulas, Kan, Model
from aiida_topoml.learning.kan import Layer
from aiida_topoml.learning.printing import format_latex_symbol
from aiida_topoml.learning.products import Product
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.symmetry import P2

_MAX_EDGES = 24  # Maximum number of activation functions drawn in one column.
_BOX_SIZE = (0.62, 0.3)  # inches


def _sample_coefficients(model: Model) -> FloatArray:
    low, high = np.transpose(model.domain.coefficient_ranges)
    return np.random.default_rng(0).uniform(low, high, (2000, len(low)))


def _format_title(model: Model, subject: str) -> str:
    band = f"{model.domain.polarization.upper()} band {model.domain.band}"
    return (
        f"{subject} for {band}: {model.accuracy.test:.2%} of {model.accuracy.test_count:,} held-out crystals"
    )


def _format_class_label(number: int) -> str:
    return f"{number}  ({' '.join('+' if value > 0 else '−' for value in P2.get_eigenvalues(number))})"


def _format_product_label(product: Product) -> str:
    powers = [(format_latex_symbol(column), len(list(run))) for column, run in itertools.groupby(product)]
    return "$" + r"\,".join(symbol if power == 1 else f"{symbol}^{power}" for symbol, power in powers) + "$"


def _select_strongest_edges(layer: Layer, values: FloatArray) -> tuple[list[tuple[int, int]], FloatArray]:
    """Return the strongest edges of `layer`, sorted by target, and edge magnitudes normalised per target.

    :param values: The inputs of `layer`, shape (source_count, sample_count).
    """
    sizes = np.array(
        [layer.evaluate_activations(source, row).std(axis=1) for source, row in enumerate(values)]
    )
    ranks = np.argsort(np.argsort(-sizes, axis=0), axis=0)
    visible = layer.edges & (ranks < max(1, _MAX_EDGES // sizes.shape[1]))
    if layer.edges.sum() <= _MAX_EDGES:
        visible = layer.edges
    edges = [(int(source), int(target)) for source, target in np.argwhere(visible)]
    edges.sort(key=lambda edge: (edge[1], ranks[edge] if len(edges) < layer.edges.sum() else edge[0]))
    return edges, sizes / np.maximum(sizes.max(axis=0), 1e-300)


def _draw_activation(axes: Axes, centre: tuple[float, float], curve: FloatArray) -> None:
    corner = np.subtract(centre, np.divide(_BOX_SIZE, 2))
    axes.add_patch(
        Rectangle(tuple(corner), *_BOX_SIZE, facecolor="white", edgecolor="0.5", linewidth=0.6, zorder=3)
    )
    heights = (curve - curve.min()) / (np.ptp(curve) or 1)
    x, y = 0.06 + 0.88 * np.linspace(0, 1, len(curve)), 0.1 + 0.8 * heights
    axes.plot(
        corner[0] + _BOX_SIZE[0] * x, corner[1] + _BOX_SIZE[1] * y, color="tab:blue", linewidth=1.3, zorder=4
    )


def kan_diagram(kan: Kan) -> Figure:
    """Draw the pruned network, with the activation function of each edge over the range of its input.

    :param kan: A trained KAN. At most the 24 strongest edges of a layer are drawn.
    """
    values = [kan.features(_sample_coefficients(kan)).T]
    values.append(kan.layers[0](values[0]))
    selected_edges = [
        _select_strongest_edges(layer, sources) for layer, sources in zip(kan.layers, values, strict=True)
    ]
    height = max(3.0, 0.36 * max(len(edges) for edges, _ in selected_edges))
    figure = Figure(figsize=(9.5, height + 1), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-1.1, 8.4), ylim=(height, -0.1))
    axes.set_axis_off()

    def assign_y_positions(items: list) -> dict:
        return {item: (index + 0.5) * height / len(items) for index, item in enumerate(items)}

    inputs = assign_y_positions(list(dict.fromkeys(source for source, _ in selected_edges[0][0])))
    nodes = [inputs, *(assign_y_positions(list(range(width))) for width in kan.widths[1:])]
    for depth, (layer, (edges, relative_sizes)) in enumerate(zip(kan.layers, selected_edges, strict=True)):
        left = 3.4 * depth
        for (source, target), y in assign_y_positions(edges).items():
            # The magnitudes span several decades, so the line width is logarithmic in the magnitude.
            width = float(np.interp(np.log10(relative_sizes[source, target] + 1e-300), [-3, 0], [0.2, 1.6]))
            path = [nodes[depth][source], y, y, nodes[depth + 1][target]]
            axes.plot(left + np.array([0, 1.39, 2.01, 3.4]), path, color="0.35", linewidth=width)
            span = np.linspace(values[depth][source].min(), values[depth][source].max(), 100)
            _draw_activation(
                axes, (left + 1.7, y), -layer.evaluate_activations(source, span)[target]
            )  # inverted y
        axes.scatter([left] * len(nodes[depth]), list(nodes[depth].values()), color="black", s=28, zorder=5)
    for source, y in inputs.items():
        axes.text(-0.12, y, _format_product_label(kan.products[source]), ha="right", va="center", fontsize=12)
    for output, y in nodes[2].items():
        label, colour = f"${format_latex_symbol(kan.output_names[output])}$", "black"
        if kan.route == "classes":
            label = _format_class_label(output + 1)
            colour = "tab:orange" if P2.is_atomic_limit(output + 1) else "darkturquoise"
        axes.scatter(6.8, y, color=colour, s=70, zorder=5)
        axes.text(6.98, y, label, va="center", fontsize=12)

    visible, total = sum(len(edges) for edges, _ in selected_edges), kan.summary()["edges"]
    notes = [
        f"Widths {list(kan.widths)}",
        f"the strongest {visible} of {total} edges" if visible < total else "",
    ]
    notes.append(
        "classes with their eigenvalues at Γ, B, Y, A (orange: atomic limit; turquoise: Dirac)"
        if kan.route == "classes"
        else "outputs are the signed even-odd splittings"
    )
    figure.suptitle(_format_title(kan, "Pruned KAN"))
    axes.set_title("; ".join(filter(None, notes)), fontsize=9)
    return figure


def formula_slices(formulas: Formulas) -> Figure:
    """Plot the predicted class over two leading coefficients, at two values of the third.

    :param formulas: Extracted formulas.
    """
    domain, sample = formulas.domain, _sample_coefficients(formulas)
    classes = formulas.scores(sample).argmax(axis=1)
    sensitivities = [
        np.mean(formulas.scores(sample * (1 - 2 * flip)).argmax(axis=1) != classes)
        for flip in np.eye(len(domain.components))
    ]
    x_column, y_column, *fixed_columns = sorted(np.argsort(sensitivities)[-3:])
    ranges = np.array(domain.coefficient_ranges)
    x, y = (np.linspace(ranges[column, 0], ranges[column, 1], 300) for column in (x_column, y_column))
    count = len(formulas.class_signs)
    colours = ListedColormap(colormaps["tab10" if count == 8 else "tab20"](np.arange(count)))

    figure = Figure(figsize=(9.5, 5.4), layout="constrained")
    for side, axes in enumerate(figure.subplots(1, 2)):
        plane = np.zeros((len(y), len(x), len(ranges)))
        plane[..., x_column], plane[..., y_column] = np.meshgrid(x, y)
        for column in fixed_columns:
            plane[..., column] = value = np.round(ranges[column] @ np.roll([0.75, 0.25], side), 3)
            axes.set_title(f"${format_latex_symbol(domain.columns[column])} = {value:.2g}$, the others 0")
        image = formulas.scores(plane.reshape(-1, len(ranges))).argmax(axis=1).reshape(plane.shape[:2])
        axes.pcolormesh(x, y, image, cmap=colours, vmin=-0.5, vmax=count - 0.5, rasterized=True)
        axes.set_xlabel(f"${format_latex_symbol(domain.columns[x_column])}$", fontsize=13)
        axes.set_ylabel(f"${format_latex_symbol(domain.columns[y_column])}$", fontsize=13)
    handles = [Patch(color=colours(index), label=_format_class_label(index + 1)) for index in range(count)]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=4, title="Class (eigenvalues at Γ, B, Y, A)"
    )
    figure.suptitle(_format_title(formulas, "Formulas"))
    return figure


def terms_curve(formulas: Formulas) -> Figure:
    """Plot the error rate against the number of terms, with the baselines.

    :param formulas: Extracted formulas.
    """
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes, accuracy = figure.subplots(), formulas.accuracy
    terms = [point.terms for point in formulas.curve]
    axes.plot(terms, [100 * (1 - point.train_accuracy) for point in formulas.curve], label="training")
    axes.plot(terms, [100 * (1 - point.test_accuracy) for point in formulas.curve], ".-", label="held out")
    axes.plot(max(formulas.terms), 100 * (1 - accuracy.test), "k*", markersize=13, label="these formulas")
    baselines = (accuracy.sign_rule, "--", "sign rule"), (accuracy.printed_formulas, ":", "S8–S15 as printed")
    for baseline, style, name in baselines:
        if baseline is not None:
            axes.axhline(100 * (1 - baseline), color="0.4", linestyle=style, label=name)
    # Logarithmic down to about one error, then linear, so that an error rate of zero is visible.
    threshold = 10 ** np.floor(np.log10(100 / max(accuracy.test_count, 10)))
    axes.set_yscale("symlog", linthresh=threshold, linscale=0.5)
    axes.set(
        xlabel="Maximum number of terms in a formula", ylabel="Error rate (%)", ylim=(-0.3 * threshold, 110)
    )
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend()
    axes.set_title(_format_title(formulas, "Formulas"), fontsize=11)
    return figure
