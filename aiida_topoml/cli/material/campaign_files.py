"""Reading the FILE of a campaign into the arguments of one `material label` command per entry."""

import shlex
from itertools import takewhile
from pathlib import Path

from aiida_topoml.errors import InputError, require
from aiida_topoml.io.text import decode_text
from aiida_topoml.structures import is_structure_file, read_structures
from aiida_topoml.structures.files import read_structure_bytes

MAX_ENTRIES = 20_000
MAX_LIST_BYTES = 5_000_000
_MAX_LINE_LENGTH = 10_000


def read_entries(path: Path) -> tuple[Path, list[tuple[str, list[str]]]]:
    """Read the entries of a campaign.

    :param path: A structure file, a directory of them, or a text file with one entry per line.
    :return: The base directory of relative paths, and the name and the arguments of each entry.
    """
    if path.is_dir():
        directory = path
        files = sorted(file for file in path.glob("[!.]*") if file.is_file() and is_structure_file(file.name))
        entries = [entry for file in files for entry in _read_structure_entries(file, raise_errors=False)]
    else:
        directory = path.parent
        entries = (
            _read_structure_entries(path, raise_errors=True)
            if is_structure_file(path.name)
            else _read_argument_lines(path)
        )
    require(entries, f"{path} has no entries: give structures, or one SOURCE on each line.")
    require(
        len(entries) <= MAX_ENTRIES, f"{path} has {len(entries):,} entries: give at most {MAX_ENTRIES:,}."
    )
    return directory, entries


def _read_structure_entries(path: Path, *, raise_errors: bool) -> list[tuple[str, list[str]]]:
    source = f"./{path.name}"
    try:
        structures = read_structures(read_structure_bytes(path), path.name)
    except InputError:
        if raise_errors:
            raise
        structures = []  # Launching the entry reports the same error.
    if len(structures) < 2:
        return [(path.name, [source])]
    uids = [str(atoms.info["uid"]) if "uid" in atoms.info else None for atoms in structures]
    selectors = uids if None not in uids and len(set(uids)) == len(uids) else [None] * len(uids)
    return [
        (uid or f"{path.name}:{index}", [source, f"--select={selector or index}"])
        for index, (uid, selector) in enumerate(zip(uids, selectors, strict=True))
    ]


def _read_argument_lines(path: Path) -> list[tuple[str, list[str]]]:
    require(path.stat().st_size <= MAX_LIST_BYTES, f"{path} is over 5 MB: is it a list of sources?")
    lines = decode_text(path.read_bytes(), path.name).split("\n")
    # A spreadsheet pads its rows with separators.
    rows = [
        (line_number, row)
        for line_number, line in enumerate(lines, 1)
        if (row := line.rstrip(" \t,;").lstrip())
    ]
    rows = [(line_number, row) for line_number, row in rows if not row.startswith("#")]
    require(len(rows) <= MAX_ENTRIES, f"{path} has {len(rows):,} entries: give at most {MAX_ENTRIES:,}.")
    entries = []
    for line_number, row in rows:
        location = f"Line {line_number} of {path}"
        require(
            len(row) <= _MAX_LINE_LENGTH and "\0" not in row,
            f"{location} is not a command line: is it the right file?",
        )
        lexer = shlex.shlex(row, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""  # A filename may contain "#".
        try:
            arguments = list(takewhile(lambda argument: argument != "#", lexer))
        except ValueError as error:
            raise InputError(f"{location} cannot be split into words: {error}.") from None
        entries += [(" ".join(arguments), arguments)] * bool(arguments)
    return entries
