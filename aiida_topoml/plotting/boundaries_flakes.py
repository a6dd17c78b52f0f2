"""Plots of the states of a flake, with and without pairing."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aiida_topoml.boundaries import Corners, FlakeStates, Proximity
from aiida_topoml.numerics.arrays import BoolArray, IntArray
from aiida_topoml.plotting.electronic import bands

_HIGHLIGHT_COLOUR, _DEFAULT_COLOUR, _BULK_COLOUR = "#c2452d", "#1f5fa8", "0.88"
_KIND_COLOURS = {
    "majorana": _HIGHLIGHT_COLOUR,
    "normal-state corner mode": "#e09f1f",
    "corner mode": "#3a8a4f",
    "extended": _DEFAULT_COLOUR,
}
_MAX_PANELS = 16


def _draw_density(axes: Axes, states: FlakeStates, selection: BoolArray | IntArray, width: float) -> None:
    """Draw on `axes` the summed density of the `states` in `selection`, as marker colour and size.

    :param width: The width of the drawing in points.
    """
    density = states.density[selection].sum(axis=0)
    order, span = np.argsort(density), np.ptp(states.vertices, axis=0)
    spacing = width * np.sqrt(span.prod() / len(density)) / span.max()
    sizes = (0.5 * spacing) ** 2 + (0.04 * width) ** 2 * density / density.max()
    axes.fill(*states.vertices.T, fill=False, color="0.6", linewidth=0.6)
    axes.scatter(
        states.positions[order, 0],
        states.positions[order, 1],
        c=density[order],
        s=sizes[order],
        cmap="YlOrRd",
        vmin=0,
        linewidths=0,
        rasterized=True,
        zorder=2,
    )
    axes.set(aspect="equal")


def _plot_levels_and_density(
    states: FlakeStates, kinds: np.ndarray, colours: dict[str, str], selection: BoolArray, name: str
) -> Figure:
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    spectrum, density_axes = figure.subplots(1, 2, width_ratios=(2, 3))
    for kind, colour in colours.items():
        if len(index := np.flatnonzero(kinds == kind)):
            label = f"{kind.capitalize()}: {len(index)}"
            spectrum.plot(index, states.energies[index], "o", color=colour, markersize=4, label=label)
    spectrum.locator_params(axis="x", integer=True)
    spectrum.ticklabel_format(axis="y", useOffset=False)
    spectrum.set(xlabel="State", ylabel="Energy (eV)")
    spectrum.legend(loc="upper left")
    _draw_density(density_axes, states, selection, 260)
    density_axes.set(xlabel="x (Å)", ylabel="y (Å)", title=f"Density of the {selection.sum()} {name}")
    figure.colorbar(density_axes.collections[0], label="Per cell", shrink=0.7)
    return figure


def _select_nearest_level(states: FlakeStates, energy: float) -> BoolArray:
    distance = abs(states.energies - energy)
    return np.asarray(distance < distance.min() + 1e-6)


def plot_corner_states(corners: Corners) -> Figure:
    """Plot the levels, and the density of the corner modes, or else of the level nearest to the energy.

    :param corners: The result of `corner_states`.
    """
    states = corners.states
    is_corner_mode = states.corner >= 0
    kinds = np.where(is_corner_mode, "at one corner", "extended")
    selection, name = (
        (is_corner_mode, "corner modes")
        if is_corner_mode.any()
        else (_select_nearest_level(states, corners.energy), "nearest")
    )
    figure = _plot_levels_and_density(
        states, kinds, {"at one corner": _HIGHLIGHT_COLOUR, "extended": _DEFAULT_COLOUR}, selection, name
    )
    spectrum = figure.axes[0]
    (low, high), (valence, conduction) = spectrum.get_ylim(), corners.band_edges
    for start, stop in ((low, min(valence, high)), (max(conduction, low), high)):
        if start < stop:
            spectrum.axhspan(start, stop, color=_BULK_COLOUR, zorder=0)
    spectrum.set_ylim(low, high)
    figure.suptitle(f"{corners.formula or 'Model'}: {corners.shape}", parse_math=False)
    return figure


def _format_title(proximity: Proximity) -> str:
    pairing = f"{proximity.pairing} pairing" + " (unphysical)" * (not proximity.verdict.antisymmetric)
    values = f"Δ = {proximity.delta:g} eV, μ = {proximity.chemical_potential:.4g} eV"
    return f"{proximity.formula or 'Model'}: {pairing}, {values}"


def paired_states(proximity: Proximity) -> Figure:
    """Plot the BdG levels by kind, and the density of the Majorana modes, or else of other corner modes.

    :param proximity: The result of `proximity_effect`.
    """
    states, kinds = proximity.states, np.array(proximity.verdict.kinds)
    kind = next(kind for kind in _KIND_COLOURS if kind in kinds)
    name = "Majorana modes" if kind == "majorana" else f"{kind}s"
    selection, name = (
        (_select_nearest_level(states, 0), "nearest") if kind == "extended" else (kinds == kind, name)
    )
    figure = _plot_levels_and_density(states, kinds, _KIND_COLOURS, selection, name)
    figure.suptitle(f"{_format_title(proximity)}, {proximity.shape}", parse_math=False)
    return figure


def plot_bdg_bands(proximity: Proximity) -> Figure:
    """Plot the bands of the Bogoliubov-de Gennes model.

    :param proximity: The result of `proximity_effect`.
    """
    figure = bands(proximity.model, window=max(1.0, 2 * proximity.bulk_gap))
    figure.axes[0].set_title(_format_title(proximity), parse_math=False, fontsize=10)
    return figure


def plot_state_densities(result: Corners | Proximity) -> Figure:
    """Plot the density of up to 16 states in separate panels, preferring corner modes.

    :param result: The result of `corner_states` or `proximity_effect`.
    """
    states = result.states
    distance = abs(states.energies - (result.energy if isinstance(result, Corners) else 0))
    indices = np.sort(np.lexsort((distance, states.corner < 0))[:_MAX_PANELS])
    row_count = -(-len(indices) // 4)
    figure = Figure(figsize=(10, 0.4 + 2.4 * row_count), layout="constrained")
    for panel, state in enumerate(indices, 1):
        axes = figure.add_subplot(row_count, 4, panel)
        _draw_density(axes, states, np.array([state]), 140)
        axes.set_axis_off()
        axes.set_title(f"State {state}: {states.energies[state]:z.6f} eV", fontsize=9)
    figure.suptitle(f"{result.formula or 'Model'}: {result.shape}", parse_math=False)
    return figure
