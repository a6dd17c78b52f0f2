"""Reading input files and writing output files."""

import os
import shutil
from pathlib import Path

from aiida_topoml.errors import InputError

type Files = tuple[tuple[str, bytes], ...]  # (filename, content) pairs


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file, so that a failed write leaves an existing file unchanged.

    :param path: The destination. A symbolic link is followed, and a device or pipe is written directly.
    :param content: The complete new content.
    :raises InputError: If the file cannot be written, for example because the disk is full.
    """
    target = path.resolve()
    temporary_path = target.with_name(f".topoml-{os.getpid()}.tmp")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        try:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. No file was changed.") from None
