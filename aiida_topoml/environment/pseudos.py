"""Installing and selecting families of pseudopotentials."""

import io
import itertools
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

from aiida import orm
from aiida.manage import get_manager
from aiida_pseudo.data.pseudo import UpfData
from aiida_pseudo.groups.family import CutoffsPseudoPotentialFamily, PseudoPotentialFamily

from aiida_topoml.dft.pseudo import parse_pseudo
from aiida_topoml.environment.codes import SELECTED_AT_EXTRA
from aiida_topoml.errors import InputError, require
from aiida_topoml.io import records
from aiida_topoml.io.yaml import read_yaml

PSEUDO_DOJO = "PseudoDojo/0.4/PBE/FR/standard/upf"
MAX_FAMILY_BYTES = 1_000_000_000
_INSTALL_ARGUMENTS = (
    "install pseudo-dojo --version 0.4 --functional PBE --relativistic FR --pseudo-format upf"
)


def _load_families() -> dict[str, Any]:
    return {
        family.label: family for family in orm.QueryBuilder().append(PseudoPotentialFamily).all(flat=True)
    }


def find_family(label: str | None = None) -> Any:
    """Load a pseudopotential family of the current profile.

    :param label: The label of the family. The default is the last that `setup` selected, or PseudoDojo.
    """
    families = [
        family
        for name, family in _load_families().items()
        if name == (label or PSEUDO_DOJO) or (label is None and SELECTED_AT_EXTRA in family.base.extras.all)
    ]
    description = f"named {label!r}" if label else "with spin-orbit coupling"
    require(families, f"No family of pseudopotentials {description} is installed: run `aiida-topoml setup`.")
    return max(families, key=lambda family: family.base.extras.get(SELECTED_AT_EXTRA, 0))


def get_pseudos(family: Any, elements: list[str]) -> dict[str, UpfData]:
    """Return the pseudopotential node of `family` for each distinct symbol in `elements`."""
    missing = ", ".join(sorted(set(elements) - set(family.elements)))
    require(not missing, f"The family {family.label} lacks {missing}: install one that has every element.")
    return family.get_pseudos(elements=tuple(set(elements)))


def get_recommended_cutoff(family: Any, elements: list[str]) -> float:
    """Return the highest wavefunction cutoff in Ry that `family` recommends for the symbols in `elements`."""
    try:
        return family.get_recommended_cutoffs(elements=tuple(set(elements)), unit="Ry")[0]
    except AttributeError, ValueError:
        raise InputError(f"The family {family.label} recommends no cutoffs: give one, in Ry.") from None


def set_default_family(family: Any) -> Any:
    """Make `family` the default of `find_family`, and return it."""
    family.base.extras.set(SELECTED_AT_EXTRA, time.time())
    return family


def download_pseudo_dojo() -> Any:
    """Install PseudoDojo's fully relativistic PBE family with aiida-pseudo, and make it the default."""
    profile = get_manager().get_profile()
    assert profile is not None
    command = [sys.executable, "-c", "from aiida_pseudo.cli import cmd_root; cmd_root()", "-p", profile.name]
    result = subprocess.run([*command, *_INSTALL_ARGUMENTS.split()], capture_output=True, text=True)
    cause = (result.stdout + result.stderr).strip().rpartition("\n")[2][:200]
    require(
        result.returncode == 0,
        f"PseudoDojo could not be downloaded ({cause}): give UPF files with --pseudos.",
    )
    return set_default_family(find_family(PSEUDO_DOJO))


def read_upf_files(source: Path) -> dict[str, tuple[str, bytes]]:
    """Read and validate the UPF files at any depth of a directory, or of a tar or zip archive.

    :return: The filename and the content by element.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = _unpack_archive(source, Path(temporary_directory)) if source.is_file() else source
        paths = sorted(path for path in directory.rglob("[!.]*") if path.suffix.lower() == ".upf")
        require(paths, f"{source} contains no .upf file.")
        require(
            sum(path.stat().st_size for path in paths) <= MAX_FAMILY_BYTES,
            f"The UPF files in {source} are over 1 GB: keep one for each element.",
        )
        files: dict[str, tuple[str, bytes]] = {}
        for path in paths:
            content = path.read_bytes()
            element = parse_pseudo(content, path.name).element
            if element in files:
                raise InputError(f"{files[element][0]} and {path.name} are both for {element}: keep one.")
            files[element] = path.name, content
    return files


def _unpack_archive(archive: Path, directory: Path) -> Path:
    try:
        if tarfile.is_tarfile(archive):
            shutil.unpack_archive(archive, directory, "tar", filter="data")
        else:
            shutil.unpack_archive(archive, directory, "zip")
    except shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError:
        raise InputError(f"{archive} is not a whole tar or zip archive: give one, or a directory.") from None
    return directory


def read_cutoffs(source: str, elements: list[str]) -> dict[str, float]:
    """Read the wavefunction cutoff in Ry of each symbol in `elements`.

    :param source: One number for all elements, or the path of a JSON file that maps each element to a number
        or, as aiida-pseudo writes it, to `{"cutoff_wfc": number}`.
    """
    path = Path(source)
    entries: dict[str, Any] = dict.fromkeys(elements, source)
    if path.is_file():
        entries = records.build(dict[str, float | dict[str, Any]], read_yaml(path), path.name)
    missing = ", ".join(sorted(set(elements) - set(entries)))
    require(not missing, f"{path.name} has no cutoff for {missing}: add it.")
    values = {
        element: entry.get("cutoff_wfc") if isinstance(entry, dict) else entry
        for element, entry in entries.items()
        if element in elements
    }
    cutoffs = records.build(dict[str, float], values, "the cutoffs, a number in Ry or a JSON file,")
    require(all(5 <= cutoff <= 400 for cutoff in cutoffs.values()), "Give cutoffs from 5 to 400 Ry.")
    return cutoffs


def install_family(name: str, files: dict[str, tuple[str, bytes]], cutoffs: dict[str, float]) -> Any:
    """Store a family, unless an identical one exists, and make it the default.

    :param name: The label without its prefix `topoml/`. If a different family has it, a number is appended.
    :param files: The result of `read_upf_files`.
    :param cutoffs: The wavefunction cutoff in Ry by element.
    """
    nodes = [UpfData.get_or_create(io.BytesIO(content), filename) for filename, content in files.values()]
    table = {element: {"cutoff_wfc": cutoff, "cutoff_rho": 4 * cutoff} for element, cutoff in cutoffs.items()}
    families, checksums = _load_families(), {node.md5 for node in nodes}
    for number in itertools.count(1):
        label = f"topoml/{name}" + (f"-{number}" if number > 1 else "")
        if (family := families.get(label)) is None:
            break
        if {node.md5 for node in family.nodes} == checksums and family.get_cutoffs() == table:
            return set_default_family(family)
    family = CutoffsPseudoPotentialFamily(label=label).store()
    family.add_nodes([node.store() for node in nodes])
    family.set_cutoffs(table, "normal", unit="Ry")
    return set_default_family(family)
