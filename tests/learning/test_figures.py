"""The figures of a KAN and of its formulas."""

import io

import numpy as np

from aiida_topoml.plotting.learning import formula_slices, kan_diagram, terms_curve


def render_figure(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure


def test_diagram_labels_the_leading_inputs_and_limits_the_edge_count(models, second_band_models):
    for kan in models[0], second_band_models[0]:
        [axes] = render_figure(kan_diagram(kan)).axes
        labels = {text.get_text() for text in axes.texts}
        assert {rf"$\varepsilon_{{{index}}}$" for index in ("10", "01", "11")} <= labels
        assert sum(kan.widths[1:]) <= len(axes.patches) <= 48


def test_slices_show_the_quadrants_of_the_sign_rule(models):
    below, above = (
        axes.collections[0].get_array() + 1 for axes in render_figure(formula_slices(models[1])).axes
    )
    quadrants = np.ix_([75, 225], [75, 225])  # rows: ε10 negative, positive; columns: ε01
    assert below[quadrants].tolist() == [[1, 5], [2, 6]]
    assert above[quadrants].tolist() == [[3, 7], [4, 8]]


def test_curve_is_drawn_with_the_baselines(models):
    formulas = models[1]
    lines = {line.get_label(): line for line in render_figure(terms_curve(formulas)).axes[0].lines}
    assert lines["held out"].get_xdata().tolist() == [point.terms for point in formulas.curve]
    assert lines["sign rule"].get_ydata()[0] == 100 * (1 - formulas.accuracy.sign_rule)
