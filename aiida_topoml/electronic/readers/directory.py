"""Reading a model from the files of one Wannier90 or WannierTools run."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from aiida_topoml.electronic.interpolation import interpolate_operators
from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.readers.assemble import assemble_model
from aiida_topoml.electronic.readers.files import get_seedname, locate_model_files
from aiida_topoml.electronic.readers.gauge import align_rotation, read_gauge
from aiida_topoml.electronic.readers.geometry import estimate_cell_shifts
from aiida_topoml.electronic.readers.hoppings import read_hoppings
from aiida_topoml.electronic.readers.metadata import merge_metadata
from aiida_topoml.electronic.readers.spn import compute_wannier_spin
from aiida_topoml.electronic.readers.wannier90 import read_centres, read_win, read_wout
from aiida_topoml.electronic.readers.wanniertools import read_hopping_format, read_wt_in
from aiida_topoml.electronic.source_settings import SpinOrder
from aiida_topoml.errors import InputError, require

_IMAGE_ERROR = 0.02  # eV; the change of the gap of Bi without its _wsvec.dat.


def read_model(
    source: str | Path,
    occupied: int | None = None,
    fermi_energy: float | None = None,
    *,
    spin_order: SpinOrder | None = None,
) -> TightBinding:
    """Read the model of a layer from the files of Wannier90 or WannierTools.

    :param source: A directory, a seedname, a wt.in, or a _hr.dat or _tb.dat in the directory of the run.
    :param occupied: The number of occupied bands of the file, before a spinless model is doubled. It
        overrides the occupation and the Fermi energy in the files.
    :param fermi_energy: An energy in eV within the gap, as an alternative to `occupied`.
    :param spin_order: How the orbitals form spin pairs. It overrides a .spn file and the automatic choice.
    :raises InputError: If a file is malformed or from another run, or the model is doped or 3D.
    """
    files = locate_model_files(source)
    is_sparse, energy_unit = read_hopping_format(files.wt_in) if files.wt_in else (False, 1.0)
    hoppings, hopping_metadata = read_hoppings(
        files.hoppings, files.wsvec, is_sparse=is_sparse, energy_unit=energy_unit
    )
    gauge = None if spin_order else read_gauge(files)
    sources = [hopping_metadata, gauge.metadata] if gauge else [hopping_metadata]
    sources += [read(path) for path, read in ((files.win, read_win), (files.wout, read_wout)) if path]
    # translate_home_cell wraps only the centres in _centres.xyz, which are usually copied into wt.in.
    may_be_wrapped = all(metadata.centres is None for metadata in sources)
    sources += [read_centres(files.centres)] if files.centres else []
    sources += [read_wt_in(files.wt_in, hoppings.orbitals)] if files.wt_in else []
    metadata, notes = merge_metadata(sources), []
    is_named_as_channel = re.search(r"[._](up|dn|dw|down)$", get_seedname(files.hoppings), re.IGNORECASE)
    spin_channel = metadata.spin_channel or (is_named_as_channel and f"the name {files.hoppings.name}")
    require(
        not spin_channel or spin_order or metadata.has_spinors,
        f"{spin_channel} marks one spin channel of a spin-polarised calculation: give a spinor model, "
        "or the spin order 'spinless' if both channels are equal",
    )

    centres, cell = metadata.centres, metadata.cell
    spin: tuple[Operator, ...] = ()
    if metadata.wraps_centres and may_be_wrapped and centres is not None and cell is not None:
        centres = centres + estimate_cell_shifts(hoppings, centres @ np.linalg.inv(cell)) @ cell
        notes.append("translate_home_cell is set: the cell of each centre was recovered from the hoppings.")
    resolution = 0.0
    if not files.wsvec and metadata.uses_nearest_images is not False:
        grid = np.array(metadata.k_grid or (0, 0, 0))
        if cell is not None and centres is not None and metadata.k_count == grid.prod():
            k_points = np.indices(tuple(grid)).reshape(3, -1).T / grid
            (hoppings,) = interpolate_operators(
                hoppings.evaluate(k_points)[:, None], k_points, grid, cell, centres @ np.linalg.inv(cell)
            )
            notes.append("There is no _wsvec.dat: the nearest images were computed from the centres.")
        elif not files.wt_in and metadata.k_count:
            resolution = _IMAGE_ERROR
            notes.append(
                f"There is no _wsvec.dat, which can move gaps by {_IMAGE_ERROR} eV, so a smaller gap counts "
                "as closed. Add that file, or set use_ws_distance = false in a .win file."
            )
    if files.spn and gauge:
        if cell is None or centres is None:
            raise InputError(
                f"{files.spn.name} needs the cell and centres: add the .wout, or the .win and _centres.xyz"
            )
        rotation = align_rotation(gauge, hoppings, files)
        spin = compute_wannier_spin(files.spn, gauge.k_points, rotation, cell, centres @ np.linalg.inv(cell))
        if not files.eig:
            notes.append(
                f"Without the .eig file, {gauge.metadata.source} could not be checked against the hoppings."
            )
    elif files.spn and not spin_order:
        notes.append(f"{files.spn.name} was not used: it needs the .chk file or write_u_matrices = true.")
    metadata = replace(metadata, centres=centres, notes=(*metadata.notes, *notes))
    model = assemble_model(
        hoppings, metadata, occupied=occupied, fermi_energy=fermi_energy, spin_order=spin_order, spin=spin
    )
    return replace(model, energy_resolution=resolution) if resolution > model.energy_resolution else model
