"""Readers of CIF, extended XYZ, POSCAR and ASE databases, with workarounds for ASE's parsing errors."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.io.cif import CIFBlock, parse_cif
from ase.io.extxyz import key_val_str_to_dict
from ase.io.vasp import read_vasp_configuration

from aiida_topoml.io.text import normalise_fortran_exponents
from aiida_topoml.structures.layer import MOMENT_TOLERANCE

_TYPE_TAG, _LABEL_TAG = "_atom_site_type_symbol", "_atom_site_label"
_MOMENT_TAGS = [f"_atom_site_moment_{name}" for name in ("label", *(f"crystalaxis_{axis}" for axis in "xyz"))]
_MAGNETIC_STATES = {
    **dict.fromkeys(("true", "yes", "1", "fm", "afm", "fim"), True),
    **dict.fromkeys(("false", "no", "0", "nm"), False),
}


def read_cif(text: str) -> list[Atoms]:
    """Read each data block of a CIF that has a structure, with the moments of `_atom_site_moment`."""
    start = re.search(r"^[ \t]*data_", text, re.MULTILINE | re.IGNORECASE)
    if start is None:
        raise ValueError("no line opens a block with data_")
    structures = []
    for block in parse_cif(io.StringIO(text[start.start() :])):
        # ASE supports only CIF 1 tags, which have an underscore where newer tags have a period.
        tags: dict[str, Any] = {tag.replace(".", "_"): value for tag, value in block.items()}
        if symbol_tag := next((tag for tag in (_TYPE_TAG, _LABEL_TAG) if tag in tags), None):
            names = [str(name) for name in _get_column(tags, symbol_tag)]
            for name in names if symbol_tag == _LABEL_TAG else ():
                if name[:2].isupper() and _normalise_symbol_case(name) != name:
                    raise ValueError(f"the element of the site {name} is unclear without {_TYPE_TAG}")
            tags[symbol_tag] = [_normalise_symbol_case(name) for name in names]  # ASE would read BI as boron.
        for tag in ("_space_group_symop_magn_operation_xyz", "_space_group_symop_magn_centering_xyz"):
            if len(_get_column(tags, tag)) > 1:
                raise ValueError(
                    f"the magnetic symmetry operations of {tag} are not supported: save it in P1"
                )
        if (block := CIFBlock(block.name, tags)).has_structure():
            structures.append(_add_cif_moments(block.get_atoms(), tags))
    return structures


def _get_column(tags: dict[str, Any], tag: str) -> list[Any]:
    """Return the values of a CIF tag as a list, whether it is absent, a single item or a loop column."""
    values = tags.get(tag, [])
    return values if isinstance(values, list) else [values]


def _add_cif_moments(atoms: Atoms, tags: dict[str, Any]) -> Atoms:
    """Set the magnetic moment of each atom from `tags`, converted from crystal axes to Cartesian axes."""
    if any(tag.startswith("_atom_site_moment") for tag in tags):
        if not set(_MOMENT_TAGS) <= set(tags):
            raise ValueError(f"its magnetic moments need the tags {', '.join(_MOMENT_TAGS)}")
        site_labels = [str(label).lower() for label in _get_column(tags, _LABEL_TAG)]
        site_moments = np.zeros((len(site_labels), 3))
        for label, *components in zip(*(_get_column(tags, tag) for tag in _MOMENT_TAGS), strict=True):
            site_moments[site_labels.index(str(label).lower())] = components
        site_indices = atoms.arrays.get("spacegroup_kinds", np.arange(len(atoms)))
        atoms.set_initial_magnetic_moments(
            site_moments[site_indices] / atoms.cell.lengths() @ atoms.cell.array
        )
    return atoms


def _normalise_symbol_case(name: str) -> str:
    """Convert `BI3+` to `Bi3+`, if the first two letters are an element."""
    is_element = name[:2].capitalize() in atomic_numbers
    return name[:1].upper() + (name[1:2].lower() if is_element else name[1:2]) + name[2:]


def read_xyz(text: str) -> list[Atoms]:
    """Read every frame of an extended XYZ file, including those after an empty line."""
    text = re.sub(
        r"\n(?:[ \t]*\n)+([ \t]*\d+[ \t]*\n)?", lambda match: f"\n{match[1]}" if match[1] else match[0], text
    )
    max_atom_count = max(map(int, re.findall(r"^[ \t]*(\d+)[ \t]*$", text, re.MULTILINE)), default=0)
    if max_atom_count > len(text):  # ASE would loop over that many lines before it fails.
        raise ValueError(f"it ends before its {max_atom_count} atoms")
    stream = io.StringIO(normalise_fortran_exponents(text).lstrip())
    frames = ase.io.iread(stream, ":", "extxyz", properties_parser=_parse_xyz_fields)
    return [_normalise_magnetic_fields(atoms) for atoms in frames]


def _parse_xyz_fields(line: str) -> dict[str, Any]:
    """Parse the comment line of a frame. Identifiers stay strings, where ASE would read `007` as 7."""
    fields = key_val_str_to_dict(line)
    for key, text in re.findall(r'(?<!\S)(uid|id|name|parent) *= *("[^"]*"|\S+)', line, re.IGNORECASE):
        if not isinstance(fields.get(key, ""), str):
            fields[key] = text.strip("\"'")
    return fields


def read_database(content: bytes) -> list[Atoms]:
    """Read every row of an ASE SQLite database, with its key-value pairs as `info`."""
    structures = []
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "structures.db")).write_bytes(content)
        for row in ase.db.connect(path).select():
            atoms = row.toatoms()
            atoms.info = dict(row.key_value_pairs)
            structures.append(_normalise_magnetic_fields(atoms))
    return structures


def _normalise_magnetic_fields(atoms: Atoms) -> Atoms:
    """Set `initial_magmoms` and `info["magnetic"]` of `atoms` from its fields and calculator results.

    The moments come from a per-atom `magmom`, `magmoms`, `magnetic_moment` or `magnetic_moments`. The flag
    comes from `magnetic`, `is_magnetic` and `magstate`, or a scalar `magmom` whose magnitude exceeds
    `MOMENT_TOLERANCE`.
    """
    fields = {key.lower(): value for key, value in (atoms.info | atoms.arrays).items()}
    fields |= getattr(atoms.calc, "results", {})
    for key in ("magmom", "magmoms", "magnetic_moment", "magnetic_moments"):
        if np.ndim(fields.get(key, 0)) and len(fields[key]) == len(atoms):
            atoms.arrays["initial_magmoms"] = np.asarray(fields.pop(key), float)
    values = [str(fields.get(key)).lower() for key in ("magnetic", "is_magnetic", "magstate")]
    flags = [_MAGNETIC_STATES[value] for value in values if value in _MAGNETIC_STATES]
    if isinstance(total_moment := fields.get("magmom"), int | float | np.number):
        flags += [True] * (abs(float(total_moment)) > MOMENT_TOLERANCE)
    if flags:
        atoms.info["magnetic"] = any(flags)
    return atoms


def read_poscar(text: str) -> list[Atoms]:
    """Read a POSCAR. Without a line of symbols, its title must start with the symbols.

    ASE alone would guess the symbols from any title, and read `2H MoS2` as H and Mo.
    """
    lines = normalise_fortran_exponents(text).split("\n")
    rows = [row for line in lines if (row := re.split("[!#]", line)[0].split())]
    # Classify each row as words (w), three or more numbers (3) or fewer numbers (n), and find the header by
    # its pattern: scale, lattice vectors, optional symbols, counts, one or two keywords, first atom.
    row_types = "".join("w" if row[0][0].isalpha() else "3" if len(row) > 2 else "n" for row in rows)
    header = re.search("[3n]333(w)[3n]ww?3", row_types) or re.search("[3n]333()[3n]ww?3", row_types)
    if header is None:
        raise ValueError("a line is missing, or its numbers are not separated by spaces")
    title, rows = rows[0], rows[header.start() :]
    if not header[1]:
        if not set(title[: len(rows[4])]) <= set(atomic_numbers) or len(title) < len(rows[4]):
            raise ValueError("the line of element symbols above the numbers of atoms is missing")
        rows.insert(4, title[: len(rows[4])])
    rows[4] = [_normalise_symbol_case(name) for name in rows[4]]
    if (atom_count := sum(map(int, rows[5]))) > len(rows) - 7:
        raise ValueError(f"it ends before its {atom_count} atoms")
    return [read_vasp_configuration(io.StringIO("\n".join(" ".join(row) for row in [[], *rows, []])))]
