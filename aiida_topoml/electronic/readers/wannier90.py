"""Readers of the cell, centres and keywords in Wannier90's .win, .wout and _centres.xyz."""

import re
from pathlib import Path

import numpy as np

from aiida_topoml.electronic.readers.metadata import BOHR, ModelMetadata
from aiida_topoml.electronic.readers.records import parse_vectors, read_text, translate_parse_errors
from aiida_topoml.errors import require
from aiida_topoml.io.fortran import parse_real, split_items
from aiida_topoml.numerics.arrays import FloatArray


def read_win(path: Path) -> ModelMetadata:
    """Read the metadata in the .win file at `path`. Missing keywords and blocks give None."""
    text = re.sub(r"[!#].*", "", read_text(path)).lower()

    def get_keyword(name: str, length: int = 1) -> list[str]:
        lines = re.findall(rf"^[ \t]*{name}\b[ \t=:]*(.*)$", text, re.MULTILINE)
        values = [split_items(line)[:length] for line in lines]
        if any(value != values[0] for value in values):
            raise ValueError(f"{name} is given twice")
        if values and (len(values[0]) < length or (length == 1 and re.match(r"[-+]?\d+,\d", lines[0]))):
            raise ValueError(f"{name} needs {length} value(s) with a decimal point, not '{lines[0].strip()}'")
        return values[0] if values else []

    def get_flag(name: str) -> bool | None:
        return next(("t" in value for value in get_keyword(name)), None)  # Wannier90's rule for a logical.

    def get_block(name: str) -> tuple[list[str], float]:
        """Return the lines of a block, and its unit of length in Å."""
        opening = re.search(rf"begin[\s=:]*{name}\b", text)
        rest = text[opening.end() :] if opening else ""
        end = re.search(rf"end[\s=:]*{name}\b", rest)
        require(end or not opening, f"{path.name} is truncated: its block {name} has no end; copy it again")
        lines = [line.strip() for line in rest[: end.start()].split("\n")[1:] if line.strip()] if end else []
        if lines and lines[0].startswith(("ang", "bohr")):
            return lines[1:], BOHR if lines[0].startswith("bohr") else 1.0
        return lines, 1.0

    with translate_parse_errors(path, "unit_cell_cart"):
        lines, unit = get_block("unit_cell_cart")
        cell = parse_vectors(lines) * unit if lines else None
    with translate_parse_errors(path, "its keywords"):
        require(
            not any(map(parse_real, get_keyword("scissors_shift"))),
            f"{path.name} sets scissors_shift, which is not applied: remove it to use the unshifted bands",
        )
        atoms, basis = get_block("atoms_frac")[0], cell
        if not atoms:
            atoms, unit = get_block("atoms_cart")
            basis = unit * np.eye(3)
        return ModelMetadata(
            path.name,
            orbital_count=next(map(int, get_keyword("num_wann")), None),
            cell=cell,
            wraps_centres=get_flag("translate_home_cell"),
            symbols=tuple(line.split()[0] for line in atoms) or None,
            atom_positions=_parse_atom_positions(atoms, basis),
            # Some DFT interfaces omit this keyword for spinors, so a missing keyword gives None, not False.
            has_spinors=get_flag("spinors"),
            spin_channel=next((f"spin = {value} in {path.name}" for value in get_keyword("spin")), None),
            k_grid=tuple(map(int, get_keyword("mp_grid", 3))) or None,
            uses_nearest_images=get_flag("use_ws_distance"),
            fermi_energy=next(map(parse_real, get_keyword("fermi_energy")), None),
        )


def read_wout(path: Path) -> ModelMetadata:
    """Read the .wout file at `path`, using the last occurrence of each value since restarts append."""
    text = "".join(" ".join(line.split()) + "\n" for line in read_text(path).split("\n") if line.strip())
    with translate_parse_errors(path, "the lattice vectors and the final centres"):
        lattices = re.findall(r"Lattice Vectors \((\w+)\)\s*\n(.*a_1.*\n.*a_2.*\n.*a_3.*)", text)
        unit = BOHR if lattices and lattices[-1][0] == "Bohr" else 1.0
        cell = _parse_fixed_width_vectors(lattices[-1][1]) * unit if lattices else None
        final_states = re.findall(r"Final State\s*\n((?:.*WF centre and spread.*\n)+)", text)
        coordinates = re.findall(r"\((.*)\)", final_states[-1]) if final_states else []
        centres = _parse_fixed_width_vectors(" ".join(coordinates)) * unit if final_states else None
    tables = re.findall(r"Site +Fractional Coordinate.*\n.*\n((?: *\| *[A-Za-z].*\n)+)", text)
    site_rows = tables[-1].splitlines() if tables else []
    atoms = [" ".join(["site", *re.findall(r"-?\d+\.\d{5}", row)]) for row in site_rows]
    grids = re.findall(r"Grid size = *(\d+) x *(\d+) x *(\d+)", text)
    return ModelMetadata(
        path.name,
        orbital_count=None if centres is None else len(centres),
        cell=cell,
        centres=centres,
        symbols=tuple(re.findall(r"^ *\| *([A-Za-z]+)", tables[-1], re.MULTILINE)) if tables else None,
        atom_positions=_parse_atom_positions(atoms, cell),
        k_grid=tuple(map(int, grids[-1])) if grids else None,
        uses_nearest_images=False if re.search(r"Release: [12]\.", text) else None,  # The default until 3.0.
    )


def _parse_atom_positions(lines: list[str], basis: FloatArray | None) -> FloatArray | None:
    """Parse Cartesian positions in Å. Only the vacuum check uses them, so malformed `lines` give None.

    :param lines: A label and three coordinates for each atom.
    :param basis: The vectors in Å to which the coordinates refer, as rows, or None if they are unknown.
    """
    if not lines or basis is None:
        return None
    try:
        return parse_vectors(lines, 1) @ basis
    except ValueError, IndexError:
        return None


def _parse_fixed_width_vectors(text: str) -> FloatArray:
    """Parse triples of numbers with six decimals, which need not be separated."""
    items = re.findall(r"-?\d+\.\d{6}", text)
    if not items:
        raise ValueError("they are not numbers with a decimal point")
    return parse_vectors([" ".join(items[start : start + 3]) for start in range(0, len(items), 3)])


def read_centres(path: Path) -> ModelMetadata:
    """Read the _centres.xyz file at `path`, whose entries named X are the Wannier centres."""
    lines = [line for line in read_text(path).split("\n") if line.strip()]
    with translate_parse_errors(path, "the centres"):
        start = next((i for i, line in enumerate(lines) if re.match(r"\s*\d+\s*($|[!#a-zA-Z])", line)), None)
        if start is None:
            raise ValueError("no line gives the number of entries")
        entry_count, entries = int(re.findall(r"\d+", lines[start])[0]), lines[start + 1 :]
        if entries and not re.match(r"\s*X[\s,;]+[-+.\d]", entries[0], re.IGNORECASE):
            del entries[0]  # The title, which may also be empty.
        require(
            len(entries) == entry_count,
            f"{path.name} has {len(entries)} entries, but its header says {entry_count}: write it again",
        )
        labels = [split_items(line)[0] for line in entries]
        centres = parse_vectors(
            [line for label, line in zip(labels, entries, strict=True) if label.upper() == "X"], 1
        )
    symbols = tuple(label for label in labels if label.upper() != "X")
    atoms = [line for label, line in zip(labels, entries, strict=True) if label.upper() != "X"]
    return ModelMetadata(
        path.name,
        orbital_count=len(centres),
        centres=centres,
        symbols=symbols or None,
        atom_positions=_parse_atom_positions(atoms, np.eye(3)),
    )
