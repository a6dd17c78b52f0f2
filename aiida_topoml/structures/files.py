"""Reading structure files with format detection by filename, and selecting one of their structures."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from aiida_topoml.errors import InputError, require
from aiida_topoml.io.text import decode_text, translate_errors

if TYPE_CHECKING:
    from ase import Atoms

MAX_FILE_BYTES = 200_000_000
# The name of each format and a hint for error messages, by the pattern of the lower-case filename.
_FORMATS = {
    r".*\.m?cif": ("CIF", "Each item is a _name and a value, or a column of a loop_"),
    r".*\.(ext)?xyz": ("extended XYZ", "Each frame is a count, one title line, and one line for each atom"),
    r".*\.db": ("an ASE database", "Write it with ase.db"),
    r".*\.(pwi|pw|scf|relax)|(?!wt\.in$).*\.in": ("a pw.x input", "See INPUT_PW of Quantum ESPRESSO"),
    r".*(poscar|contcar).*|.*\.vasp": (
        "POSCAR",
        "It needs a scale, three vectors, symbols, counts and atoms",
    ),
}


def _detect_format(filename: str) -> tuple[str, str] | None:
    name = Path(filename).name.lower()
    return next((entry for pattern, entry in _FORMATS.items() if re.fullmatch(pattern, name)), None)


def is_structure_file(filename: str) -> bool:
    """Return whether `filename` is the name of a file that `read_structures` can read."""
    return _detect_format(filename) is not None


def _check_file_size(size: int, filename: str) -> None:
    require(size <= MAX_FILE_BYTES, f"{filename} is over {MAX_FILE_BYTES // 10**6} MB: split it.")


def read_structure_bytes(path: Path) -> bytes:
    """Return the content of the file at `path`, or raise `InputError` if it exceeds `MAX_FILE_BYTES`."""
    _check_file_size(path.stat().st_size, path.name)
    return path.read_bytes()


def read_structures(content: bytes, filename: str) -> list[Atoms]:
    """Read every structure of a CIF, POSCAR, extended XYZ file, pw.x input or ASE database.

    :param content: The bytes of the file.
    :param filename: Its name, which selects the format.
    :return: ASE atoms with the file's fields in `info`, its magnetic moments in `initial_magmoms` (µB), and
        its magnetic flag, if it has one, in `info["magnetic"]`.
    """
    from aiida_topoml.structures import formats, pw_input

    if (file_format := _detect_format(filename)) is None:
        raise InputError(
            f"The filename {filename} has no known suffix: "
            "use .cif, .xyz, .extxyz, .db, .in (for pw.x), .vasp or POSCAR."
        )
    require(content.strip(), f"{filename} is empty: write or copy it again.")
    _check_file_size(len(content), filename)
    format_name, hint = file_format
    text_readers = {
        "CIF": formats.read_cif,
        "extended XYZ": formats.read_xyz,
        "POSCAR": formats.read_poscar,
        "a pw.x input": lambda text: pw_input.read_pw_input(text, filename),
    }
    with (
        translate_errors(f"{filename} cannot be read as {format_name}", hint),
        warnings.catch_warnings(action="ignore"),
    ):
        structures = (
            formats.read_database(content)
            if format_name == "an ASE database"
            else text_readers[format_name](decode_text(content, filename))
        )
    require(structures, f"{filename} contains no structure: is it {format_name}?")
    return structures


def select_structure(structures: list[Atoms], selector: str | None, filename: str) -> Atoms:
    """Select one structure of a file.

    :param structures: The structures of the file.
    :param selector: A `uid`, a zero-based index or a chemical formula; None if there is only one structure.
    :param filename: The name to use in messages.
    """
    from ase.formula import Formula

    if selector is None:
        require(
            len(structures) == 1,
            f"{filename} contains {len(structures)} structures: select one by its uid, index or formula.",
        )
        return structures[0]
    matches = [atoms for atoms in structures if str(atoms.info.get("uid")) == selector]
    if not matches and selector.isdecimal():
        matches = structures[int(selector) : int(selector) + 1]
    if not matches:
        with contextlib.suppress(ValueError):
            formula = Formula(selector, strict=True)
            matches = [atoms for atoms in structures if atoms.symbols.formula == formula]
    require(matches, f"{filename} has no structure {selector!r}: give a uid, an index from 0 or a formula.")
    uids = ", ".join(str(atoms.info.get("uid", "no uid")) for atoms in matches[:5])
    require(
        len(matches) == 1, f"{len(matches)} structures in {filename} match {selector!r} ({uids}): select one."
    )
    return matches[0]
