"""Plot that compares the bands of a Wannier model with DFT."""

import numpy as np
from matplotlib.figure import Figure

from aiida_topoml.dft.fit import BandFit
from aiida_topoml.dft.symmetry import get_k_images, get_symmetry_operations
from aiida_topoml.numerics.lattices import ORTHOGONAL_PATH, build_band_path
from aiida_topoml.plotting.electronic import EMPTY_COLOUR, OCCUPIED_COLOUR, SHADE_COLOUR

_PATH_TOLERANCE = 4e-3  # The fractional distance within which a k-point lies on the path.


def plot_bands(fit: BandFit, window: float = 4.0) -> Figure:
    """Plot the model's bands with the DFT energies on the path, and its error at every compared k-point.

    :param window: The plotted energy range beyond each band edge, in eV.
    """
    vertices = None if fit.has_bravais_path or fit.plan.layer.is_hexagonal else ORTHOGONAL_PATH
    path, grid_count = build_band_path(fit.plan.cell[:2], vertices), len(fit.plan.k)
    valence_max, conduction_min = fit.dft[:, fit.occupied - 1].max(), fit.dft[:, fit.occupied].min()
    figure = Figure(figsize=(9.6, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.plot(path.distance, fit.path_energies - valence_max, color=OCCUPIED_COLOUR, linewidth=1.1)
    left.lines[0].set_label("Wannier model")

    offsets = get_k_images(fit.k, get_symmetry_operations(fit.plan.layer))[:, :, None] - path.k
    distances = abs(offsets - np.rint(offsets)).max(axis=-1).min(axis=0)  # (DFT points, path points)
    padded = np.pad(distances, ((0, 0), (1, 1)), constant_values=1)
    rows, columns = np.nonzero(
        (distances < _PATH_TOLERANCE) & (distances <= np.minimum(padded[:, :-2], padded[:, 2:]))
    )
    for name, colour, start, energies in (
        ("DFT, on the grid", "k", 0, fit.grid_energies),
        ("DFT, off the grid", EMPTY_COLOUR, grid_count, fit.dft[grid_count:]),
    ):
        stop = start + len(energies)
        is_shown = (start <= rows) & (rows < stop)
        positions = path.distance[columns[is_shown]].repeat(energies.shape[1])
        left.plot(
            positions,
            energies[rows[is_shown] - start].ravel() - valence_max,
            ".",
            color=colour,
            markersize=5,
            label=name,
        )
        right.plot(
            fit.gaps[start:stop], 1e3 * fit.errors[start:stop], "o", color=colour, markersize=5, clip_on=False
        )
    left.set_xticks(path.ticks, path.names)
    left.grid(axis="x", color=SHADE_COLOUR)
    left.set(xlim=(0, path.ticks[-1]), ylim=(-window, conduction_min - valence_max + window))
    left.set_ylabel("Energy from the valence maximum (eV)")
    right.set(
        xlabel="DFT direct gap at the point (eV)", ylabel="Error of the four bands beside the gap (meV)"
    )
    right.set(xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    status = "accepted" if fit.reason is None else "rejected"
    figure.suptitle("{}: {}×{} grid, {}".format(fit.plan.layer.formula, *fit.plan.grid, status))
    return figure
