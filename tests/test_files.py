"""Writing output files."""

import resource
import stat

import pytest

from aiida_topoml.errors import InputError
from aiida_topoml.io.files import write_atomically


def test_a_failed_write_keeps_the_existing_file(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("previous")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (10_000_000, limits[1])
    )  # simulates a full disk during the write
    try:
        with pytest.raises(InputError, match=r"Cannot write .*result\.csv: File too large"):
            write_atomically(path, bytes(11_000_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "previous"
    assert list(tmp_path.iterdir()) == [path]


def test_overwriting_keeps_the_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)
