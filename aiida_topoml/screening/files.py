"""Reading materials from a structure file, or from a directory of structure files with a CSV table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aiida_topoml.errors import InputError, require
from aiida_topoml.io.csv import read_csv
from aiida_topoml.screening.materials import GAP_FIELDS, ID_FIELDS, PROPERTY_FIELDS, Materials, Skipped
from aiida_topoml.structures import is_structure_file, read_structures
from aiida_topoml.structures.files import MAX_FILE_BYTES

if TYPE_CHECKING:
    from ase import Atoms

_FILE_COLUMNS = ("file", "filename")
# The first of these columns that is present identifies the structure file of a row.
_KEY_COLUMNS = (*_FILE_COLUMNS, *ID_FIELDS)
_FIELD_COLUMNS = ("label", "origin", "parent", *PROPERTY_FIELDS, "phonon_stability", "c2db_topology")
_COMMENT_COLUMN = re.compile(r"(note|comment|remark)s?(_.*)?")
_XYZ_FRAME_START = re.compile(rb"^(?=[ \t]*\d+[ \t]*\r?$)", re.MULTILINE)


def list_input_files(path: Path) -> list[Path]:
    """Return the file `path`, or the structure files and tables in the directory `path`.

    :raises InputError: If there are none, or if their total size is over the limit.
    """
    require(path.exists(), f"There is no file or directory {path}: check the name.")
    paths = [path]
    if path.is_dir():
        visible = (child for child in sorted(path.iterdir()) if child.is_file() and child.name[0] != ".")
        paths = [child for child in visible if is_structure_file(child.name) or _is_table(child.name)]
        require(paths, f"The directory {path} contains no structure file, such as a .cif.")
    size = sum(child.stat().st_size for child in paths)
    require(size <= MAX_FILE_BYTES, f"{path} is over {MAX_FILE_BYTES // 10**6} MB: split it.")
    return paths


def read_materials(path: str | Path) -> Materials:
    """Read layers with their labels and properties.

    :param path: A structure file, or a directory of structure files with an optional CSV table of fields.
    :return: The layers. Structures that cannot be used are listed in `skipped`.
    """
    return parse_materials([(child.name, child.read_bytes()) for child in list_input_files(Path(path))])


def parse_materials(files: Sequence[tuple[str, bytes]]) -> Materials:
    """Parse materials as `read_materials` does, from (filename, content) pairs."""
    tables = [file for file in files if _is_table(file[0])]
    structure_files = [file for file in files if not _is_table(file[0])]
    require(
        structure_files,
        "A table contains no structures: give the directory that also has the structure files.",
    )
    require(len(tables) < 2, f"There are {len(tables)} CSV tables beside the structures: keep one.")
    fields_by_file = _parse_table(*tables[0], [name for name, _ in structure_files]) if tables else {}
    structures, unreadable = [], []
    for filename, content in structure_files:
        frames = list(_iterate_frames(filename, content))
        for frame in frames:
            if isinstance(frame, Skipped):
                unreadable.append(frame)
                continue
            fields = fields_by_file.get(filename, {})
            # A table field overrides the same field of the structure file, including its synonyms.
            overridden = set(fields) | (set(ID_FIELDS) if set(ID_FIELDS) & set(fields) else set())
            overridden |= {"stable"} if "phonon_stability" in fields else set()
            frame.info = {
                key: value for key, value in frame.info.items() if key.lower() not in overridden
            } | fields
            if len(frames) == 1 and not set(ID_FIELDS) & {key.lower() for key in frame.info}:
                frame.info["uid"] = Path(filename).stem
            structures.append(frame)
    materials = Materials.from_atoms(structures)
    skipped = (*unreadable, *materials.skipped)
    if not len(materials):
        raise InputError(f"No structure can be used. {skipped[0].id}: {skipped[0].reason}")
    return replace(materials, skipped=skipped)


def _is_table(filename: str) -> bool:
    return filename.lower().endswith(".csv")


def _iterate_frames(filename: str, content: bytes) -> Iterator[Atoms | Skipped]:
    """Yield the structures in `content`, the bytes of the file `filename`.

    A malformed frame of an XYZ file yields `Skipped` and does not affect the other frames.
    """
    try:
        yield from read_structures(content, filename)
    except InputError as error:
        is_xyz = filename.lower().endswith("xyz") and len(content) <= MAX_FILE_BYTES
        frames = [frame for frame in _XYZ_FRAME_START.split(content) if frame.strip()] if is_xyz else []
        if len(frames) < 2:
            yield Skipped(filename, str(error))
            return
        for number, frame in enumerate(frames, 1):
            for result in _iterate_frames(filename, frame):
                yield replace(result, id=f"structure {number}") if isinstance(result, Skipped) else result


def _check_header(table_name: str, header: list[str]) -> None:
    """Raise `InputError` if `header` of `table_name` has an unknown, repeated or synonymous column."""
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    require(not repeated, f"{table_name} has the column {', '.join(repeated)} twice: keep one.")
    known = (*_KEY_COLUMNS, *_FIELD_COLUMNS)
    unknown = [repr(name) for name in header if name not in known and not _COMMENT_COLUMN.fullmatch(name)]
    require(
        not unknown,
        f"{table_name} has the unknown column {', '.join(unknown)}: use {', '.join(known)}, "
        "or start the name with note_ to mark it as a comment.",
    )
    for synonyms in (_FILE_COLUMNS, ID_FIELDS, ("stable", "phonon_stability")):
        present = [name for name in synonyms if name in header]
        require(
            len(present) < 2, f"The columns {' and '.join(present)} of {table_name} are synonyms: keep one."
        )


def _parse_table(table_name: str, content: bytes, filenames: list[str]) -> dict[str, dict[str, str]]:
    """Parse `content`, the bytes of the CSV file `table_name`, into the fields of each structure file.

    :param filenames: The structure files. A row can name one with or without its suffix.
    """
    table = read_csv(content, table_name, "|".join(_KEY_COLUMNS), "file,label", allow_short_rows=True)
    columns = [
        (name.lower(), cells)
        for name, cells in zip(table.header, table.columns, strict=True)
        if name or any(cells)
    ]
    _check_header(table_name, [name for name, _ in columns])
    key = next((name for name in _KEY_COLUMNS if name in dict(columns)), "file")
    filename_by_key = {Path(name).stem: name for name in filenames} | {name: name for name in filenames}
    fields_by_file: dict[str, dict[str, str]] = {}
    for row, line_number in enumerate(table.line_numbers):
        fields = {name: cells[row].strip() for name, cells in columns if cells[row].strip()}
        value, location = fields.get(key, ""), f"Line {line_number} of {table_name}"
        require(
            value in filename_by_key,
            f"{location} names {value!r}, which is no structure file in the directory.",
        )
        require(
            filename_by_key[value] not in fields_by_file, f"{location} names {value!r} again: keep one row."
        )
        if table.delimiter != ",":
            fields |= {name: fields[name].replace(",", ".") for name in GAP_FIELDS if name in fields}
        fields_by_file[filename_by_key[value]] = fields
    return fields_by_file
