"""Conversion of one crystal to the content of a file."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiida_topoml.errors import InputError, require
from aiida_topoml.photonics.classification.bands import select_crystal
from aiida_topoml.photonics.classification.labelling import SolverSettings, label
from aiida_topoml.photonics.crystals import Crystals
from aiida_topoml.photonics.exports import layout
from aiida_topoml.photonics.exports.gap_selection import BandGap, select_gap
from aiida_topoml.photonics.exports.mpb_script import format_mpb_script
from aiida_topoml.photonics.exports.settings import FORMAT_BY_SUFFIX, ExportSettings
from aiida_topoml.photonics.geometry import Geometry, TwoToneGeometry
from aiida_topoml.photonics.inputs import tables

_FORMATS_BY_OPTION = {"array": ("gds", "svg"), "draw": ("gds", "svg"), "resolution": ("grid", "hdf5")}


@dataclass(frozen=True)
class Export:
    """The content of an exported file, with the lattice constant and the band gap that it uses."""

    content: bytes
    lattice_constant: float | None  # µm; None if no size was requested
    gap: BandGap | None = None  # the gap that is centred on the wavelength
    other_gaps: tuple[BandGap, ...] = ()  # estimates of the gaps that an automatic selection did not choose


def _format_grid(geometry: Geometry, size: int, lattice_constant: float | None, *, as_hdf5: bool) -> bytes:
    permittivity, buffer = np.fft.fftshift(geometry.sample_permittivity(size)[0]), io.BytesIO()
    metadata: dict[str, Any] = {"lattice": geometry.lattice}
    if lattice_constant:
        metadata["lattice_constant"] = lattice_constant
    if as_hdf5:
        import h5py

        with h5py.File(buffer, "w") as file:
            file["permittivity"] = permittivity  # MPB and Meep read the only data set.
            file.attrs.update(metadata)
    else:
        np.savez_compressed(buffer, permittivity=permittivity, **metadata)
    return buffer.getvalue()


def _check_options(form: str, settings: ExportSettings) -> None:
    """Raise `InputError` for an unknown format, and for any option that would have no effect."""
    formats = FORMAT_BY_SUFFIX.values()
    require(form in formats, f"Unknown format {form!r}: use one of {', '.join(formats)}.")
    for name, applicable in _FORMATS_BY_OPTION.items():
        require(
            form in applicable or getattr(settings, name) == getattr(ExportSettings(), name),
            f"--{name} applies only to the formats {' and '.join(applicable)}, not to {form}: drop it.",
        )
    require(
        settings.wavelength or form == "mpb" or not settings.band,
        "--band selects the gap to centre on a wavelength: add --wavelength, or drop it.",
    )


def export(crystals: Crystals, form: str, settings: ExportSettings = ExportSettings()) -> Export:
    """Convert one crystal to the content of a file.

    :param crystals: The batch from which `settings.row` selects the crystal.
    :param form: gds, svg, grid (NumPy), hdf5, table (CSV) or mpb (a Python script).
    :param settings: The physical size and the options of the format.
    :raises InputError: If `settings.wavelength` is given, and the crystal has no gap or no unambiguous one.
    """
    _check_options(form, settings)
    # `select_crystal` rejects a drawing whose bands depend on unresolved features, which the export omits.
    crystal = select_crystal(crystals, settings.row, settings.polarization or "tm")[0]
    if settings.polarization is None:
        try:
            select_crystal(crystal, None, "te")
        except InputError as error:
            raise InputError(f"{error} If only TM matters, add --polarization tm.") from None
    geometry, labels = crystal.geometry, crystal.labels
    polarization, band = settings.polarization, settings.band
    if form in ("gds", "svg") and not isinstance(geometry, TwoToneGeometry):
        raise InputError("A smooth crystal has no outline: add --two-tone LOW HIGH, or export its grid.")
    # Labels identify the intended gap, unless they refer to the default band.
    is_intended = labels and (crystal.gaps is not None or (labels.polarization, labels.band) != ("tm", 1))
    if labels and is_intended and polarization in (None, labels.polarization):
        polarization, band = labels.polarization, band or labels.band

    lattice_constant, gap, draws_voids = settings.lattice_constant, None, settings.draw == "voids"
    other_gaps: tuple[BandGap, ...] = ()
    if settings.wavelength:
        gap, other_gaps = select_gap(crystal, polarization, band)
        lattice_constant, polarization, band = gap.frequency * settings.wavelength, gap.polarization, gap.band
    match form, geometry:
        case "gds", TwoToneGeometry() as two_tone:
            if lattice_constant is None:
                raise InputError("A GDS layout needs a size: give --lattice-constant or --wavelength, in µm.")
            content = layout.format_gds(
                two_tone, lattice_constant, settings.array or (10, 10), voids=draws_voids
            )
        case "svg", TwoToneGeometry() as two_tone:
            content = layout.format_svg(
                two_tone, lattice_constant, settings.array or (3, 3), voids=draws_voids
            )
        case "table", _:
            content = tables.format_csv(tables.to_columns(crystal)).encode()
        case "mpb", _:
            labelled = label(crystal, SolverSettings(polarization or "tm", band or 1))
            content = format_mpb_script(labelled, lattice_constant).encode()
        case _:
            content = _format_grid(geometry, settings.resolution, lattice_constant, as_hdf5=form == "hdf5")
    return Export(content, lattice_constant, gap, other_gaps)
