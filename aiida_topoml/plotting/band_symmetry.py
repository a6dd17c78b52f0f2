"""Figures of the irreps, Wilson loops, Berry curvature and modes of a photonic crystal."""

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.photonics import BandSymmetry

_MIN_LABEL_SPACING = 0.035  # Relative to the highest frequency.
_SQUARE_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def plot_levels(result: BandSymmetry) -> Figure:
    """Plot the frequencies and irreps of `result` at each high-symmetry point, coloured by multiplet."""
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    last_bands = [multiplet.bands[1] for multiplet in result.multiplets]
    spacing = _MIN_LABEL_SPACING * max(
        level.frequency for levels in result.levels.values() for level in levels
    )
    for column, levels in enumerate(result.levels.values()):
        height = -np.inf
        for level in levels:
            color = f"C{np.searchsorted(last_bands, level.bands[0])}"
            height = max(level.frequency, height + spacing)
            axes.plot([column - 0.2, column + 0.2], [level.frequency] * 2, color=color)
            axes.text(column + 0.23, height, ", ".join(level.irreps), color=color, va="center", fontsize=9)
    for index, multiplet in enumerate(result.multiplets):
        axes.plot([], color=f"C{index}", label=f"{multiplet.title}: {multiplet.describe_kind()}")
    axes.set_xticks(range(len(result.levels)), list(result.levels))
    axes.set(xlim=(-0.4, len(result.levels) - 0.2), ylabel=r"$\omega a / 2 \pi c$")
    axes.set_title(f"{result.polarization.upper()} modes in {result.plane_group}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def plot_multiplet_wilson_loops(result: BandSymmetry) -> Figure:
    """Plot the hybrid Wannier centres of each multiplet of `result`, along both standard lattice vectors."""
    count = len(result.multiplets)
    figure = Figure(figsize=(1 + 2.6 * count, 5), layout="constrained")
    columns = figure.subplots(2, count, sharey=True, squeeze=False).T
    for index, (multiplet, column) in enumerate(zip(result.multiplets, columns, strict=True)):
        column[0].set_title(f"{multiplet.title}\n{multiplet.describe_kind()}", fontsize=9)
        for axis, axes in enumerate(column):
            if loops := multiplet.wilson_loops:
                axes.plot(
                    loops.k[axis], (loops.centres[axis] + 0.25) % 1 - 0.25, "o", color=f"C{index}", ms=3
                )
            else:
                axes.text(0, 0.25, "no Wilson loop", ha="center")
            axes.set(xlim=(-0.5, 0.5), ylim=(-0.25, 0.75), yticks=(0, 0.5), xlabel=f"$k_{2 - axis}$")
            axes.set_ylabel("" if index else f"Wannier centre along $a_{axis + 1}$")
            axes.grid(axis="y")
    return figure


def plot_berry_curvature(result: BandSymmetry) -> Figure:
    """Plot the Berry curvature of each isolated multiplet of `result` over one reciprocal cell."""
    maps = [(multiplet.title, flux) for multiplet in result.multiplets if (flux := multiplet.berry_curvature)]
    require(
        len(maps),
        "There is no Berry curvature to plot: it is zero with C2 and time-reversal symmetry, "
        "and undefined for a multiplet that is not isolated.",
    )
    reciprocal = np.linalg.inv(result.lattice).T
    zone_area = (2 * np.pi) ** 2 * abs(np.linalg.det(reciprocal))
    figure = Figure(figsize=(3.6 * len(maps), 4), layout="constrained")
    for (title, flux), axes in zip(maps, figure.subplots(1, len(maps), squeeze=False)[0], strict=True):
        vertices = (flux.centres[:, None] + flux.widths[:, None, None] * _SQUARE_CORNERS) @ reciprocal
        curvatures = flux.fluxes / (zone_area * flux.widths**2)
        cells = PolyCollection(list(vertices), array=curvatures, cmap="RdBu_r", norm=CenteredNorm())
        axes.add_collection(cells)
        for name, k in result.k_points.items():
            axes.annotate(name, k @ reciprocal, ha="center", va="center", annotation_clip=False)
        if flux.valley_cherns:
            title += "\nvalleys {:+.2f}, {:+.2f} (not quantised)".format(*flux.valley_cherns)
        axes.set(aspect="equal", xlabel=r"$k_x a / 2\pi$", ylabel=r"$k_y a / 2\pi$")
        axes.set_title(title, fontsize=9)
        figure.colorbar(cells, location="bottom", label="Berry curvature / $a^2$")
    return figure


def _centre_grid(values: FloatArray, result: BandSymmetry) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return Cartesian x, y and the periodic `values`, shape (size, size), on the cell around the origin."""
    size = len(values)
    indices = np.mgrid[-size // 2 : size // 2 + 1, -size // 2 : size // 2 + 1]
    x, y = np.moveaxis(np.moveaxis(indices, 0, -1) / size @ result.lattice + result.origin, -1, 0)
    return x, y, values[*indices]


def plot_mode_fields(result: BandSymmetry) -> Figure:
    """Plot the intensity of each level of `result`, summed over its modes, with a contour of ε."""
    shape = len(result.levels), max(map(len, result.levels.values()))
    figure = Figure(figsize=(0.5 + 2 * shape[1], 0.4 + 1.8 * shape[0]), layout="constrained")
    contour_level = (result.permittivity.min() + result.permittivity.max()) / 2
    for row, (point, levels) in enumerate(result.levels.items()):
        for column, level in enumerate(levels):
            axes = figure.add_subplot(*shape, row * shape[1] + column + 1)
            intensity = result.intensities[row, level.bands[0] - 1 : level.bands[1]].sum(axis=0)
            axes.pcolormesh(*_centre_grid(intensity, result), shading="gouraud", cmap="magma", vmin=0)
            axes.contour(
                *_centre_grid(result.permittivity, result), [contour_level], colors="c", linewidths=0.7
            )
            axes.set_title(f"{point}: {', '.join(level.irreps)}, {level.frequency:.3f}", fontsize=9)
            axes.set(aspect="equal")
            axes.set_axis_off()
    figure.suptitle(
        f"$|{'E' if result.polarization == 'tm' else 'H'}_z|^2$ at the high-symmetry points", fontsize=10
    )
    return figure
