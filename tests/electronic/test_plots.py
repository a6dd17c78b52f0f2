import io

import numpy as np
import pytest

from aiida_topoml import electronic
from aiida_topoml.errors import InputError
from aiida_topoml.plotting import electronic as plots


def test_band_plot_of_bismuth_shows_its_gap(bismuth):
    figure = plots.bands(bismuth)
    energies = np.array([line.get_ydata() for line in figure.axes[0].lines])
    assert energies[10].min() - energies[9].max() == pytest.approx(0.59, abs=0.01)
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["Γ", "M", "K", "Γ"]


@pytest.mark.parametrize(
    "plot", [plots.wilson_loop, plots.vortex_spectrum, plots.vortex_density, plots.vortex_core]
)
def test_label_figures_have_data_or_raise_the_reason(plot, bismuth_label):
    figure = plot(bismuth_label)
    figure.savefig(io.BytesIO(), format="png")
    assert len(figure.axes) == 2
    assert all(axes.has_data() for axes in figure.axes)
    with pytest.raises(InputError, match="direct gap"):
        plot(electronic.label(electronic.builtin_model("bhz", mass=-2)))
