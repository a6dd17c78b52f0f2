"""Plots of ribbon bands and of the surface spectral function."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from aiida_topoml.boundaries import Edges
from aiida_topoml.errors import InputError
from aiida_topoml.numerics.arrays import FloatArray

_EDGE_NAMES = ("first edge", "last edge")
_K_LABEL = "k along the edge (2π / period)"


def _create_figure(edges: Edges, panel_count: int, subtitle: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(0.8 + 3.7 * panel_count, 4.3), layout="constrained")
    panels = list(figure.subplots(1, panel_count, sharey=True, squeeze=False)[0])
    for axes in panels:
        axes.set(xlim=(-0.5, 0.5), ylim=edges.window, xlabel=_K_LABEL, xticks=[-0.5, 0, 0.5])
    panels[0].set_ylabel("Energy (eV)")
    figure.suptitle(f"{edges.formula or 'Model'}: edge along {edges.direction}, {subtitle}", parse_math=False)
    return figure, panels


def _draw_bands(
    axes: Axes, edges: Edges, values: FloatArray, weights: FloatArray, **style: object
) -> LineCollection:
    """Draw one segment on `axes` for each ribbon state of `edges`.

    :param values: The colour value of each state, shape (k_count, band_count).
    :param weights: The weight of each state, with the same shape, which sets its line width and z-order.
    :param style: Further properties of the `LineCollection`.
    """
    points = np.stack(np.broadcast_arrays(edges.ribbon.k[:, None], edges.ribbon.energies), axis=-1)
    midpoints = np.concatenate([points[:1], (points[1:] + points[:-1]) / 2, points[-1:]])
    segments = np.stack([midpoints[:-1], points, midpoints[1:]], axis=2).reshape(-1, 3, 2)
    order = np.argsort(weights.ravel())
    lines = LineCollection(list(segments[order]), array=values.ravel()[order])
    lines.set(linewidth=2.4 * weights.ravel()[order].clip(0, 1), **style)
    axes.add_collection(lines)
    return lines


def _find_spin_axis(edges: Edges) -> FloatArray:
    """Find the principal axis of the spin of the edge states, weighting those in the bulk gap most."""
    ribbon, (low, high) = edges.ribbon, edges.band_edges
    is_in_gap = (low < ribbon.energies) & (ribbon.energies < high)
    weighted = ribbon.spin * (ribbon.edge_weights.max(axis=-1) * (is_in_gap + 1e-3))[..., None]
    axis = np.linalg.svd(weighted.reshape(-1, weighted.shape[-1]), full_matrices=False)[2][0]
    return axis * np.sign(axis[abs(axis).argmax()])


def plot_ribbon_bands(edges: Edges) -> Figure:
    """Plot the ribbon bands coloured by edge weight, and the states of each edge coloured by spin.

    :param edges: The result of `edge_states`.
    """
    ribbon = edges.ribbon
    has_spin = ribbon.spin.shape[-1] > 0
    figure, panels = _create_figure(edges, 3 if has_spin else 1, f"ribbon of {edges.width} rows")
    weight = ribbon.edge_weights.sum(axis=-1)
    lines = _draw_bands(
        panels[0], edges, weight, 0.25 + 0.6 * weight**4, cmap="viridis_r", norm=Normalize(0, 1)
    )
    figure.colorbar(lines, ax=panels[0], label="Weight in the outer quarters")
    panels[0].set_title("Both edges")
    if has_spin:
        axis = _find_spin_axis(edges)
        for index, axes in enumerate(panels[1:]):
            axes.plot(ribbon.k, ribbon.energies, color="0.8", linewidth=0.5, zorder=0)
            weight = 2 * ribbon.edge_weights[..., index] - 0.9
            lines = _draw_bands(
                axes, edges, ribbon.spin @ axis, weight, cmap="coolwarm", norm=Normalize(-1, 1)
            )
            axes.set_title(f"On the {_EDGE_NAMES[index]}")
        components = ", ".join(f"{value:z.2f}" for value in axis).replace("-", "−")
        figure.colorbar(
            lines, ax=panels[-1], label=f"Spin along ({components})" if len(axis) > 1 else "Spin operator"
        )
    return figure


def plot_spectral_function(edges: Edges) -> Figure:
    """Plot the spectral function of both edges and of the bulk.

    :param edges: The result of `edge_states`, with `energy_points` above 0.
    """
    if (spectral := edges.spectral) is None:
        raise InputError("this result has no spectral function, because energy_points was 0")
    figure, panels = _create_figure(edges, 3, f"broadened by {spectral.broadening:.2g} eV")
    maps = [*spectral.edges, spectral.bulk]
    norm = LogNorm(max(np.min(maps), 1e-4 * np.max(maps)), np.max(maps))
    for axes, values, name in zip(panels, maps, (*_EDGE_NAMES, "bulk"), strict=True):
        mesh = axes.pcolormesh(
            spectral.k, spectral.energies, values.T, norm=norm, cmap="inferno", rasterized=True
        )
        axes.set_title(name.capitalize())
    figure.colorbar(mesh, ax=panels[-1], label="Spectral function (states / eV)")
    return figure
