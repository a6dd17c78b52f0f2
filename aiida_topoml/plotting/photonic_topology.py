"""Figures of the topology of a photonic crystal, and of the modes at its interfaces."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aiida_topoml.photonics import BandsSettings, Crystals, Interface, Topology, compute_band_diagram
from aiida_topoml.plotting import photonics
from aiida_topoml.symmetry import P2

_FREQUENCY_LABEL = r"$\omega a / 2 \pi c$"


def plot_wilson_loops(topology: Topology) -> Figure:
    """Plot the hybrid Wannier centres of `topology` along each lattice vector, and mark its Dirac points."""
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    for axis, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        axes.plot(topology.wilson_k[axis], topology.wannier_centres[axis], "o", color="tab:blue", ms=4)
        for point in topology.dirac_points:
            axes.axvline(point.k[1 - axis], color="tab:red", linestyle="--", linewidth=1)
        axes.set(xlim=(-0.5, 0.5), ylim=(-0.25, 0.75), xticks=np.linspace(-0.5, 0.5, 5), yticks=(0, 0.5))
        axes.set(xlabel=f"$k_{2 - axis}$", ylabel=f"Wannier centre along $R_{axis + 1}$")
        axes.grid(axis="y")
    if topology.bulk_polarization is None:
        result = topology.reason if topology.chern is None else f"Chern number {topology.chern}"
    else:
        result = "polarisation ({:.3g}, {:.3g})".format(*topology.bulk_polarization)
        if topology.corner_charge is not None:
            result += f", C{topology.rotation_order} corner charge {topology.corner_charge:.3g}"
    bands = "band 1" if topology.band == 1 else f"bands 1 to {topology.band}"
    figure.suptitle(f"{topology.polarization.upper()} {bands}: {result}", fontsize=10)
    return figure


def plot_dirac_bands(crystal: Crystals, topology: Topology) -> Figure:
    """Plot the bands along a path through a Dirac point (Fig. 4a), or else along the default path.

    :param crystal: One crystal.
    :param topology: The invariants of `crystal`.
    """
    path = BandsSettings().path
    if topology.dirac_points:
        translations = np.mgrid[-1:2, -1:2].reshape(2, -1).T
        images = np.concatenate([point.k + translations for point in topology.dirac_points])
        segments = (images[:, None] - P2.k_points[2:]) @ np.linalg.inv(topology.lattice).T  # to Y and to A
        nearest = images[np.linalg.norm(segments, axis=-1).sum(axis=1).argmin()]
        path = ((0, 0), (0.5, 0), (0.5, 0.5), tuple(nearest), (0, 0.5), (0, 0))
    settings = BandsSettings(
        polarization=topology.polarization,
        bands=topology.band + 1,
        path=path,
        gyromagnetic=topology.gyromagnetic,
    )
    figure = photonics.plot_band_diagram(compute_band_diagram(crystal, settings), crystal)
    for point in topology.dirac_points[-1:]:
        figure.axes[-1].axhline(point.frequency, color="tab:red", linestyle="--", linewidth=1)
    return figure


def _draw_field(axes: Axes, interface: Interface, index: int | None) -> None:
    """Draw three periods of the strip of `interface` on `axes`, with the cladding on the left.

    :param index: The index of the mode in `interface.fields`, or None to draw only the geometry.
    """
    along, across = np.roll(interface.lattice, interface.along - 1, axis=0) @ (1, 1j)
    size, row_count = interface.permittivity.shape
    period, is_metal = abs(along), interface.cladding == "metal"
    first_cell, rotated_across = 0 if is_metal else -interface.cells, across * period / along
    u, v = np.meshgrid(
        np.arange(3 * size + 1) / size, first_cell + np.arange(row_count + 1) / size, indexing="ij"
    )
    x, y = v * abs(rotated_across.imag), u * period + v * rotated_across.real
    permittivity = np.tile(interface.permittivity, (3, 1))
    centres = [(values[:-1, :-1] + values[1:, 1:]) / 2 for values in (x, y)]
    contour_x, contour_y, contour_values = (
        np.vstack([values, values[:1] + step])
        for values, step in zip((*centres, permittivity), (0, 3 * period, 0), strict=True)
    )
    level = (permittivity.min() + permittivity.max()) / 2
    # An oblique strip crosses the axes diagonally, so periodic copies are drawn to fill them.
    for offset in period * np.arange(
        np.floor(-y[0].max() / period) - 2, np.ceil(-y[0].min() / period) + 2, 3
    ):
        if index is not None:
            field = np.abs(interface.fields[index])
            field = np.vstack([field[:-1], field[:-1], field])
            axes.pcolormesh(
                x, y + offset, field, shading="gouraud", cmap="Reds", vmin=0, vmax=1.3, rasterized=True
            )
        axes.contour(contour_x, contour_y + offset, contour_values, [level], colors="k", linewidths=0.6)
    axes.axvline(0, color="tab:blue", linestyle="-" if is_metal else "--", linewidth=4 if is_metal else 1)
    width = min(interface.cells, 5) * abs(rotated_across.imag)
    axes.set(xlim=(0 if is_metal else -width, width), ylim=(-1.5 * period, 1.5 * period), aspect="equal")
    axes.set(xlabel=f"{'metal' if is_metal else 'cladding'} | crystal, in units of a", yticks=[])
    name = "$|E_z|$" if interface.polarization == "tm" else "$|H_z|$"
    axes.set_title(
        "no bound mode at this k"
        if index is None
        else f"{name} at k = {interface.field_k:.3g}, "
        f"{_FREQUENCY_LABEL} = {interface.field_frequencies[index]:.4f}",
        fontsize=10,
    )


def plot_interface_modes(interface: Interface) -> Figure:
    """Plot the bound modes of `interface`, the projected bulk bands and the fields at one k (Fig. 4b)."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    field_indices = [*range(min(len(interface.fields), 3))] or [None]
    grid = figure.add_gridspec(len(field_indices), 2, width_ratios=(1, 1.4))
    axes, bulk = figure.add_subplot(grid[:, 0]), interface.bulk
    for band, (low, high) in enumerate(bulk.transpose(1, 2, 0)):
        axes.fill_between(
            interface.kpoints, low, high, color="0.78", linewidth=0, label=None if band else "bulk"
        )
    axes.plot(interface.mode_k, interface.mode_frequencies, "o", color="tab:red", ms=3.5, label="interface")
    field_k = np.full(len(interface.fields), interface.field_k)
    axes.plot(field_k, interface.field_frequencies, "ko", fillstyle="none", ms=9)
    min_frequency = 0 if interface.band == 1 else bulk[:, -2, 0].min()
    axes.set(xlim=(-0.5, 0.5), ylim=(min_frequency, bulk[:, -1, 1].min()), ylabel=_FREQUENCY_LABEL)
    axes.set(xlabel=f"k along $R_{interface.along}$", xticks=np.linspace(-0.5, 0.5, 5))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    axes.set_title(f"{interface.polarization.upper()}, error {interface.error:.1%}", loc="left", fontsize=10)
    for row, index in enumerate(field_indices):
        _draw_field(figure.add_subplot(grid[row, 1]), interface, index)
    return figure
