"""Figures of a tight-binding model and of its label."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aiida_topoml.electronic import Label, TightBinding, VortexSpectrum, WilsonLoop
from aiida_topoml.errors import InputError
from aiida_topoml.numerics.lattices import build_band_path

OCCUPIED_COLOUR, EMPTY_COLOUR, SHADE_COLOUR = "#1f5fa8", "#c2452d", "0.88"


def bands(model: TightBinding, window: float = 3.0) -> Figure:
    """Plot the bands along the high-symmetry lines.

    :param model: The model, with energies in eV.
    :param window: The energy range below and above the gap, in eV.
    """
    names, _, ticks, distance, k = build_band_path(model.cell)
    energies = model.hoppings.compute_eigenvalues(k)
    top, bottom = energies[:, model.occupied - 1].max(), energies[:, model.occupied].min()

    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(distance, energies[:, : model.occupied], color=OCCUPIED_COLOUR, linewidth=1.2)
    axes.plot(distance, energies[:, model.occupied :], color=EMPTY_COLOUR, linewidth=1.2)
    axes.set_xticks(ticks, names)
    axes.grid(axis="x", color=SHADE_COLOUR)
    axes.set(xlim=(0, ticks[-1]), ylim=(top - window, bottom + window), ylabel="Energy (eV)")
    axes.set_title(f"{model.formula or 'Model'}: {model.occupied} of {model.orbitals} bands occupied")
    return figure


def wilson_loop(label: Label) -> Figure:
    """Plot the Wannier centres of the occupied bands of `label`, and those of its upper spin sector."""
    if label.wilson_loop is None:
        raise InputError(f"the label has no Wilson loop: {label.reason or 'set wilson_loops to true'}")
    z2 = "" if label.z2.value is None else f": $Z_2$ = {label.z2.value}"
    panels = [(label.wilson_loop, f"Occupied bands{z2}", OCCUPIED_COLOUR)]
    if label.spin_wilson_loop is not None:
        sectors = label.spin_chern
        title = f"Upper {sectors.operator_kind} sector: $C_+$ = {sectors.plus}".replace("= -", "= −")
        panels.append((label.spin_wilson_loop, title, EMPTY_COLOUR))
    figure = Figure(figsize=(0.6 + 3.9 * len(panels), 3.9), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, panel in zip(row, panels, strict=True):
        _draw_centres(axes, *panel)
    row[0].set_ylabel("Wannier centre along $a_1$ (cells)")
    figure.suptitle(label.formula)
    return figure


def _draw_centres(axes: Axes, loop: WilsonLoop, title: str, colour: str) -> None:
    axes.plot(loop.k, loop.centres, ".", color=colour, markersize=4, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="$k_2$", xticks=[0, 0.5, 1])
    axes.set_title(title if loop.converged else f"{title}\n(the spectrum is not converged)", fontsize=11)


def _get_spectrum(label: Label) -> VortexSpectrum:
    if label.vortex.spectrum is None:
        cause = label.vortex.reason or "vortex_flux_steps is 0, or the vortex pair is too large for one"
        raise InputError(f"the label has no vortex spectrum: {cause}")
    return label.vortex.spectrum


def vortex_spectrum(label: Label) -> Figure:
    """Plot the levels bound to one vortex of `label` against flux, and its charge against their filling."""
    spectrum, vortex = _get_spectrum(label), label.vortex
    assert vortex.gap_edges is not None
    low, high = vortex.gap_edges
    margin = 0.08 * (high - low)
    figure = Figure(figsize=(8.4, 3.9), layout="constrained")
    levels, filling = figure.subplots(1, 2)

    # At a flux of π the levels of both vortices hybridise, so they are drawn regardless of their weight.
    is_visible = (spectrum.first_vortex_weight > 0.1) | (spectrum.flux == 0.5)
    levels.plot(
        spectrum.flux[is_visible], spectrum.energies[is_visible], "o", color=OCCUPIED_COLOUR, markersize=4
    )
    levels.axhspan(low - margin, low, color=SHADE_COLOUR)
    levels.axhspan(high, high + margin, color=SHADE_COLOUR)
    levels.set(xlim=(0, 1), ylim=(low - margin, high + margin), xticks=[0, 0.25, 0.5, 0.75, 1])
    levels.set(xlabel="Flux (h/e)", ylabel="Energy (eV)", title="Levels in the gap")

    position_counts = Counter((charge.low, charge.high) for charge in vortex.charges)
    for index, ((first, last), positions) in enumerate(position_counts.items()):
        charges = np.arange(first, last + 1)
        name = f"{first} to {last}: {positions} of {len(vortex.charges)} positions".replace("-", "−")
        # Markers of different sizes stay visible where the charges coincide.
        filling.plot(charges - first, charges, "o:", markersize=5 + 5 * index, fillstyle="none", label=name)
    filling.locator_params(integer=True, min_n_ticks=1)
    filling.axhline(0, color=SHADE_COLOUR, zorder=0)
    filling.set(xlabel="Vortex modes filled", ylabel="Bound electrons", title="Charge of a π flux")
    filling.legend(frameon=False)
    figure.suptitle(f"{label.formula or 'Model'}: vortex number {vortex.number}")
    return figure


def vortex_core(label: Label) -> Figure:
    """Plot the local density of the in-gap states of `label` around a flux tube, against the flux."""
    spectrum = _get_spectrum(label)
    if spectrum.core_weight is None or not len(spectrum.flux):
        raise InputError(
            "the label has no local density on a vortex: it binds no level, or predates this figure"
        )
    assert label.vortex.gap_edges is not None
    energies, width = np.linspace(*label.vortex.gap_edges, 200), np.ptp(label.vortex.gap_edges) / 50
    peaks = width / np.pi / ((energies[:, None] - spectrum.energies) ** 2 + width**2) * spectrum.core_weight
    steps = round(1 / np.diff(np.unique([0, *spectrum.flux])).min())
    density = peaks @ (np.rint(steps * spectrum.flux)[:, None] == np.arange(steps + 1))

    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.linspace(0, 1, steps + 1), energies, density, cmap="inferno", rasterized=True)
    axes.set(xlim=(0, 1), xlabel="Flux (h/e)", ylabel="Energy (eV)", xticks=[0, 0.25, 0.5, 0.75, 1])
    axes.set_title(f"{label.formula or 'Model'}: states on the flux tube", parse_math=False)
    figure.colorbar(mesh, label=f"States / eV, broadened by {width:.2g} eV")
    return figure


def vortex_density(label: Label) -> Figure:
    """Plot the charge that filling the vortex modes of `label` adds to each cell around two π fluxes."""
    spectrum = _get_spectrum(label)
    if not spectrum.mode_density.any():
        raise InputError("the label has no vortex density: a π flux binds no mode in the gap")
    along = spectrum.cell[0] / np.linalg.norm(spectrum.cell[0])
    across = spectrum.cell[1] - (spectrum.cell[1] @ along) * along
    plane = spectrum.cell @ np.column_stack([along, across / np.linalg.norm(across)])
    length, width = spectrum.mode_density.shape
    corners = np.moveaxis(np.indices((length + 1, width + 1)) - 0.5, 0, -1) @ plane

    figure = Figure(figsize=(7.5, 3.9), layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(corners[..., 0], corners[..., 1], spectrum.mode_density, cmap="Blues", vmin=0)
    axes.plot(*(spectrum.vortices @ plane).T, "+", color=EMPTY_COLOUR)
    axes.set(aspect="equal", xlabel="x (Å)", ylabel="y (Å)")
    axes.set_title(f"{label.formula or 'Model'}: charge of the modes of two π fluxes")
    figure.colorbar(mesh, label="Electrons per cell", shrink=0.7)
    return figure
