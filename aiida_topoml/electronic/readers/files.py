"""Locating the files of a model."""

import filecmp
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from aiida_topoml.electronic.readers.records import check_file_size
from aiida_topoml.electronic.readers.wanniertools import read_namelists
from aiida_topoml.errors import require

_HOPPING_SUFFIXES = ("_hr.dat", "_tb.dat")


@dataclass(frozen=True)
class ModelFiles:
    """The files that `read_model` uses, with None for those that are absent or not needed."""

    hoppings: Path
    wsvec: Path | None
    win: Path | None
    wout: Path | None
    centres: Path | None
    wt_in: Path | None
    spn: Path | None
    u: Path | None
    u_dis: Path | None
    eig: Path | None
    chk: Path | None


def get_seedname(path: Path) -> str:
    """Return the Wannier90 seedname of the hopping file `path`, or its whole name if that has no seedname."""
    return path.name[: -len("_hr.dat")] if path.name.lower().endswith(_HOPPING_SUFFIXES) else path.name


def _find_files(directory: Path, pattern: str) -> list[Path]:
    """List the files in `directory` that match a glob pattern in upper or lower case."""
    return sorted(path for path in directory.glob(pattern, case_sensitive=False) if path.is_file())


def _find_hr_file(wt_in: Path, name: str) -> Path | None:
    """Find the hopping file `name` in the directory of `wt_in`, or at that path relative to it."""
    basename = Path(name).name
    candidates = [wt_in.parent / basename, wt_in.parent / name]
    matches = [path for path in candidates if path.is_file()] or _find_files(wt_in.parent, escape(basename))
    require(
        all(path == matches[0] or filecmp.cmp(path, matches[0], shallow=False) for path in matches),
        f"wt.in has Hrfile = '{name}', and a different {basename} lies beside it: keep one of the two",
    )
    return matches[0] if matches else None


def _select_hopping_file(source: Path) -> tuple[Path, Path | None]:
    """Return the hopping file that `source` refers to, and the wt.in if one describes that file."""
    is_directory = source.is_dir() or (source.name.lower() == "wt.in" and source.is_file())
    directory = source if source.is_dir() else source.parent
    candidates = [path for suffix in _HOPPING_SUFFIXES for path in _find_files(directory, f"[!.]*{suffix}")]
    wt_in = max(_find_files(directory, "wt.in"), default=None)  # The lower-case name sorts last.
    seednames = sorted({get_seedname(path) for path in candidates})
    described = None
    if wt_in:
        name = read_namelists(wt_in).get("hrfile")
        described = _find_hr_file(wt_in, name or "wannier90_hr.dat")
        require(
            described or not (name and is_directory),
            f"wt.in has Hrfile = '{name}', which is not in {directory}: add that file, or correct Hrfile",
        )
        if not (described or name) and len(seednames) == 1:
            described = candidates[0]
    if is_directory and described:
        return described, wt_in
    if is_directory:
        require(
            candidates, f"{source} contains no _hr.dat or _tb.dat file: run wannier90.x with write_hr = true"
        )
        require(
            len(seednames) == 1,
            f"{source} contains several models ({', '.join(seednames)}): name the file of one",
        )
    elif source.is_file():
        require(
            source.name.lower().endswith(_HOPPING_SUFFIXES) or source == described,
            f"{source} has no known suffix: give a _hr.dat or _tb.dat file, or its directory",
        )
        candidates = [source]
    else:
        candidates = [path for path in candidates if get_seedname(path) == source.name]
        require(
            candidates,
            f"{source} does not exist: give a Wannier90 directory, a seedname, or a _hr.dat or _tb.dat file",
        )
    return candidates[0], wt_in if candidates[0] == described else None


def locate_model_files(source: str | Path) -> ModelFiles:
    """Locate the files of the model in `source`, which has the same meaning as for `read_model`."""
    hoppings, wt_in = _select_hopping_file(Path(source).expanduser())
    seedname = get_seedname(hoppings)

    def find_sibling(suffix: str, is_needed: object = True) -> Path | None:
        paths = _find_files(hoppings.parent, escape(seedname) + suffix) if is_needed else []
        return max((path for path in paths if path.name.startswith(seedname)), default=None)

    spn = find_sibling(".spn")
    chk = find_sibling(".chk", spn)  # Unlike _u_dis.mat, it records which bands the outer window contains.
    u = find_sibling("_u.mat", spn and not chk)
    return ModelFiles(
        hoppings=hoppings,
        wsvec=find_sibling("_wsvec.dat"),
        win=find_sibling(".win"),
        wout=find_sibling(".wout"),
        centres=find_sibling("_centres.xyz"),
        wt_in=wt_in,
        spn=spn,
        u=u,
        u_dis=find_sibling("_u_dis.mat", u),
        eig=find_sibling(".eig", u or chk),
        chk=chk,
    )


def model_files(source: str | Path) -> list[Path]:
    """List the files that `read_model` uses. A directory with only these files gives the same model.

    :param source: A directory, a seedname, a wt.in or a hopping file.
    :raises InputError: If `source` is not one model, or if a file is empty or too large.
    """
    paths = [path for path in vars(locate_model_files(source)).values() if path is not None]
    for path in paths:
        check_file_size(path)
    return paths
