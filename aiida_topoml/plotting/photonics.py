"""Figures of photonic crystals and their bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics import BandDiagram, BandsSettings, Crystals, RecipeAccuracy, compute_band_diagram
from aiida_topoml.photonics.classification.labelling import MAX_BAND
from aiida_topoml.photonics.geometry import Geometry, TwoToneGeometry
from aiida_topoml.photonics.inverse_design.settings import MAX_DIRAC_OVERLAP
from aiida_topoml.symmetry import P2, UNDETERMINED

_GRID_SIZE = 384  # Samples of the permittivity along each lattice vector.
_MAX_UNLABELLED_COLUMNS = 8
_MAX_UNSTATED_ERROR = 0.02  # A larger relative error is reported in the title of a band diagram.
_C2_STYLES = ((1, "tab:blue", "$C_2 = +1$"), (-1, "tab:red", "$C_2 = -1$"), (0, "0.6", "undetermined"))


def _draw_geometry(axes: Axes, geometry: Geometry) -> None:
    """Draw the permittivity of `geometry` on `axes`, about two cells wide, and outline the unit cell."""
    lattice = np.array(geometry.lattice)
    half_width = np.sqrt(abs(np.linalg.det(lattice))) * 1.05
    coordinates = np.linspace(-half_width, half_width, _GRID_SIZE // 2)
    fractional = np.stack(np.meshgrid(coordinates, coordinates), axis=-1) @ np.linalg.inv(lattice)
    u, v = np.moveaxis(np.rint(fractional * _GRID_SIZE).astype(int) % _GRID_SIZE, -1, 0)
    axes.imshow(
        geometry.sample_permittivity(_GRID_SIZE)[0][u, v],
        origin="lower",
        extent=(-half_width, half_width, -half_width, half_width),
        cmap="Blues",
        clim=(geometry.low, geometry.high) if isinstance(geometry, TwoToneGeometry) else (None, None),
    )
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2 @ lattice
    axes.plot(*corners.T, color="tab:orange", linewidth=0.9, scalex=False, scaley=False)
    axes.set(xticks=[], yticks=[])


def _format_gap_suffix(crystal: Crystals) -> str:
    gap = 0.0 if crystal.gaps is None else crystal.gaps[0]
    if gap > 0:
        return f", gap {gap:.1%}"
    window = crystal.checks.windows[0] if crystal.checks and gap > -MAX_DIRAC_OVERLAP else 0.0
    return f", window {window:.1%}" if window > 0 else ""


def _format_class_title(band_class: int) -> str:
    if band_class == UNDETERMINED:
        return "undetermined\n"
    return f"class {band_class}\n" + ("atomic limit" if P2.is_atomic_limit(band_class) else "Dirac points")


def plot_gallery(crystals: Crystals, rows: int = 4) -> Figure:
    """Plot up to `rows` crystals per class, by decreasing gap, with the high permittivity in a dark colour.

    :param crystals: The crystals, with or without labels.
    :param rows: Largest number of crystals in a column.
    """
    require(len(crystals), "There are no crystals to plot: give a node that contains at least one.")
    order = np.arange(len(crystals)) if crystals.gaps is None else np.argsort(-crystals.gaps, kind="stable")
    if crystals.labels is None:
        column_count = min(_MAX_UNLABELLED_COLUMNS, len(crystals))
        columns = [("", order[start::column_count][:rows]) for start in range(column_count)]
    else:
        classes = crystals.labels.classes[order]
        columns = [
            (_format_class_title(value), order[classes == value][:rows]) for value in np.unique(classes)
        ]
    rows = max(len(members) for _, members in columns)
    figure = Figure(figsize=(1.5 * len(columns) + 0.2, 1.7 * rows + 0.5), layout="constrained")
    for column, (title, members) in zip(
        figure.subplots(rows, len(columns), squeeze=False).T, columns, strict=True
    ):
        column[0].set_title(title, fontsize=10)
        for axes, row in zip(column, members, strict=False):
            _draw_geometry(axes, crystals[[row]].geometry)
            axes.set_xlabel(f"row {row}" + _format_gap_suffix(crystals[[row]]), fontsize=8)
        for axes in column[len(members) :]:
            axes.set_axis_off()
    return figure


def _draw_gaps(axes: Axes, diagram: BandDiagram) -> None:
    """Shade the complete gaps of `diagram` on `axes`, and annotate those open only along the path."""
    for band, gap in diagram.gaps.items():
        assert diagram.gap_edges is not None
        lower, upper = diagram.gap_edges[band - 1]
        if gap > diagram.error:
            axes.axhspan(lower, upper, color="gold", alpha=0.25, linewidth=0)
        text = (
            f"gap {gap:.1%}"
            if gap > diagram.error
            else "gap within the error"
            if gap > 0
            else "closes off the path"
        )
        axes.annotate(
            text, (0.01, (lower + upper) / 2), xycoords=("axes fraction", "data"), va="center", size=8
        )


def plot_band_diagram(diagram: BandDiagram, crystal: Crystals | None = None) -> Figure:
    """Plot bands with their classes, their C2 eigenvalues at Γ, B, Y and A, and their complete gaps.

    :param diagram: The bands.
    :param crystal: One crystal, whose permittivity is drawn beside them.
    """
    figure = Figure(figsize=(6.6 if crystal is None else 9.6, 4.4), layout="constrained")
    if crystal is None:
        axes = figure.subplots()
    else:
        geometry_axes, axes = figure.subplots(1, 2, width_ratios=(1, 1.9))
        _draw_geometry(geometry_axes, crystal.geometry)
    axes.plot(diagram.distances, diagram.frequencies, color="0.25", linewidth=1.2)
    _draw_gaps(axes, diagram)
    ticks, corner_frequencies = diagram.distances[diagram.corners], diagram.frequencies[diagram.corners]
    no_eigenvalues = np.full(len(diagram.classes), np.nan)
    c2 = np.array([no_eigenvalues if index is None else diagram.c2[index] for index in diagram.corner_points])
    for value, colour, name in _C2_STYLES if diagram.c2.any() else ():
        corners, bands = np.nonzero(c2 == value)
        if len(corners):
            axes.scatter(
                ticks[corners],
                corner_frequencies[corners, bands],
                c=colour,
                label=name,
                zorder=3,
                clip_on=False,
            )
    if axes.collections:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    for band_class, frequency in zip(diagram.classes, diagram.frequencies.mean(axis=0), strict=True):
        if band_class:
            axes.annotate(
                f"class {band_class}", (1.03, frequency), xycoords=("axes fraction", "data"), va="center"
            )
    axes.set_xticks(ticks, diagram.corner_names)
    axes.margins(x=0)
    axes.set(ylim=(0, None), ylabel=r"$\omega a / 2 \pi c$")
    error_text = f", uncertain by {diagram.error:.0%}" if diagram.error > _MAX_UNSTATED_ERROR else ""
    axes.set_title(f"{diagram.polarization.upper()} bands{error_text}", loc="left")
    axes.grid(axis="x")
    return figure


def plot_crystal_bands(crystals: Crystals) -> Figure:
    """Compute and plot the bands of the crystal with the widest gap, or of the first crystal.

    :param crystals: The crystals.
    """
    require(len(crystals), "There are no crystals to plot: give a node that contains at least one.")
    crystal = crystals[[0 if crystals.gaps is None else int(np.argmax(crystals.gaps))]]
    settings = BandsSettings(bands=min(MAX_BAND, max(4, crystal.labels.band + 1 if crystal.labels else 0)))
    return plot_band_diagram(compute_band_diagram(crystal, settings), crystal)


def _draw_accuracy_bars(axes: Axes, stages: tuple[str, ...], accuracies: dict[str, FloatArray]) -> None:
    width = 0.8 / len(accuracies)
    for index, (name, values) in enumerate(accuracies.items()):
        positions = np.arange(len(stages)) + (index - (len(accuracies) - 1) / 2) * width
        bars = axes.bar(positions, 100 * values, width, label=name)
        axes.bar_label(bars, fmt="%.1f", label_type="center", rotation=90, color="white", fontsize=8)
    axes.set_xticks(range(len(stages)), [stage.replace(" ", "\n") for stage in stages], fontsize=8)
    axes.set(ylim=(0, 100), ylabel="in the target class, %", xlabel="contrast")


def plot_recipe_accuracy(results: dict[str, RecipeAccuracy], *, by_class: bool = False) -> Figure:
    """Plot the fraction of the recipe's designs that have their target class (Fig. 3b of the photonic paper).

    :param results: The measurements, by model name.
    :param by_class: Whether to plot one panel for each class (Fig. S9).
    """
    first = next(iter(results.values()))
    groups: list[Any] = [[index] for index in range(first.tried.shape[1])] if by_class else [slice(None)]
    row_count = -(-len(groups) // 4)
    figure = Figure(figsize=(16, 3 * row_count + 0.4) if by_class else (6.4, 4), layout="constrained")
    panels = figure.subplots(row_count, min(len(groups), 4), squeeze=False).ravel()
    for band_class, (axes, group) in enumerate(zip(panels, groups, strict=True), start=1):
        accuracies = {
            name: result.correct[:, group].sum(axis=1) / np.maximum(result.tried[:, group].sum(axis=1), 1)
            for name, result in results.items()
        }
        _draw_accuracy_bars(axes, first.stages, accuracies)
        axes.set_title(_format_class_title(band_class).replace("\n", ", ") if by_class else "", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=len(results))
    return figure
