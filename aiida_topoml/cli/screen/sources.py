"""The input files of the `screen` commands."""

from pathlib import Path
from typing import Any

from aiida_topoml.io.files import Files


def read_source(source: str) -> Files:
    """Read and validate the file or directory `source`, without loading a profile."""
    from aiida_topoml.screening.files import list_input_files
    from aiida_topoml.tasks.screening import parse_materials

    files = tuple(sorted((path.name, path.read_bytes()) for path in list_input_files(Path(source))))
    parse_materials(files=files)
    return files


def build_file_node(files: Files) -> Any:
    """Create a `SinglefileData` for one file, and otherwise a `FolderData`."""
    from aiida import orm

    from aiida_topoml.data.conversion import build_folder_node

    if len(files) == 1:
        return orm.SinglefileData.from_bytes(files[0][1], files[0][0])
    return build_folder_node(files)
