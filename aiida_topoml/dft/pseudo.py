"""Parsing the valence charge and the atomic orbitals of a pseudopotential in UPF version 1 or 2."""

import re
from dataclasses import dataclass

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.io.fortran import parse_logical, parse_real
from aiida_topoml.io.text import decode_text, translate_errors
from aiida_topoml.numerics.arrays import FloatArray

BOHR = 0.529177210903  # Å
_MAX_RADIUS = 10.0  # bohr; beyond it the radial tables contain only noise.
_HINT = "use a fully relativistic norm-conserving PBE family, such as PseudoDojo's"

type _Orbital = tuple[int, float, FloatArray]  # l, j and r·R(r) on the radial grid


@dataclass(frozen=True, eq=False)
class Shell:
    """One atomic shell, averaged over its two values of j."""

    angular: int  # The orbital angular momentum l.
    radii: FloatArray  # The radial grid in bohr.
    values: FloatArray  # The normalised r·R(r), multiplied by the quadrature weight of each radius.

    @property
    def size(self) -> int:
        """The number of states, spin included."""
        return 2 * (2 * self.angular + 1)


@dataclass(frozen=True, eq=False)
class Pseudopotential:
    """The pseudopotential data that `make_plan` and `compute_projection` use."""

    element: str
    electrons: int  # The valence charge.
    shells: tuple[Shell, ...]


def parse_pseudo(content: bytes, filename: str) -> Pseudopotential:
    """Parse a fully relativistic norm-conserving PBE pseudopotential.

    Like pw.x, this searches for the sections that it needs, since many UPF files are not well-formed XML.

    :param content: The bytes of a UPF file.
    :param filename: The name to use in messages.
    :raises InputError: If the file is malformed, or if the pseudopotential is of another kind.
    """
    text = re.sub(r"(?s)<PP_INFO>.*?</PP_INFO>", "", decode_text(content, filename), count=1)
    is_version_2 = "<UPF" in text
    with translate_errors(f"{filename} cannot be read as UPF", "Download or write it again"):
        header = _parse_attributes(text, "PP_HEADER") if is_version_2 else _parse_version_1_header(text)
        pseudo_type, functional = header["pseudo_type"], " ".join(header["functional"].upper().split())
        require(pseudo_type in ("NC", "SL"), f"{filename} is not norm-conserving but {pseudo_type}: {_HINT}.")
        require(parse_logical(header.get("has_so", "F")), f"{filename} has no spin-orbit coupling: {_HINT}.")
        require(
            re.fullmatch("PBE|SLA[ -]PW[ -](PBX[ -]PBC|PBE[ -]PBE)( PBE)?", functional),
            f"{filename} is not for PBE but for {functional}: {_HINT}.",
        )
        if is_version_2:
            _get_section(text, "UPF")  # A truncated file lacks the closing tag.
        radii, valence = _parse_numbers(_get_section(text, "PP_R")), parse_real(header["z_valence"])
        parse_orbitals = _parse_version_2_orbitals if is_version_2 else _parse_version_1_orbitals
        orbital_count = int(header["number_of_wfc"])
        require(orbital_count > 0, f"{filename} has no atomic orbitals: {_HINT}.")
        require(valence % 1 == 0, f"{filename} has a fractional valence: {_HINT}.")
        shells = _build_shells(radii, parse_orbitals(text, orbital_count))
        return Pseudopotential(header["element"].capitalize(), int(valence), shells)


def _get_section(text: str, tag: str) -> str:
    """Return the text between the first opening `tag` and its closing tag."""
    opening = re.search(rf"<{re.escape(tag)}(?:\s[^>]*)?>", text)
    if opening is None or (end := text.find(f"</{tag}>", opening.end())) < 0:
        raise ValueError(f"the section {tag} is missing or truncated")
    return text[opening.end() : end]


def _parse_attributes(text: str, tag: str) -> dict[str, str]:
    attribute = r"""\s*(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)')"""
    opening = re.search(rf"<{re.escape(tag)}\b((?:{attribute})*)", text)
    matches = re.findall(attribute, opening[1]) if opening else []
    return {name.lower(): (double + single).strip() for name, double, single in matches}


def _parse_numbers(text: str) -> FloatArray:
    """Parse a table of reals. Fortran omits the letter before a three-digit exponent."""
    return np.array(re.sub(r"-(?<=\d-)", "e-", text.lower().replace("d", "e")).split(), float)


def _parse_version_2_orbitals(text: str, orbital_count: int) -> list[_Orbital]:
    return [
        (
            int(_parse_attributes(text, f"PP_CHI.{index}")["l"]),
            parse_real(_parse_attributes(text, f"PP_RELWFC.{index}")["jchi"]),
            _parse_numbers(_get_section(text, f"PP_CHI.{index}")),
        )
        for index in range(1, orbital_count + 1)
    ]


def _parse_version_1_header(text: str) -> dict[str, str]:
    """Parse the header of version 1, which has one item per line, into the attributes of version 2."""
    lines = [line for line in _get_section(text, "PP_HEADER").split("\n") if line.strip()]
    line_indices = {"element": 1, "pseudo_type": 2, "z_valence": 5, "number_of_wfc": 10}
    header = {name: lines[index].split()[0] for name, index in line_indices.items()}
    # A scalar-relativistic file may have PP_ADDINFO too, with j = 0 in its fourth column.
    has_spin_orbit = re.search(r"<PP_ADDINFO>\s*\S+\s+\d+\s+\d+\s+\d\.5", text)
    return header | {"functional": lines[4][:20], "has_so": "T" if has_spin_orbit else "F"}


def _parse_version_1_orbitals(text: str, orbital_count: int) -> list[_Orbital]:
    tables = re.split(r"(?m)^.*Wavefunction.*$", _get_section(text, "PP_PSWFC"))[1:]
    rows = [line.split() for line in _get_section(text, "PP_ADDINFO").strip().split("\n")[:orbital_count]]
    return [
        (int(row[2]), parse_real(row[3]), _parse_numbers(table))
        for row, table in zip(rows, tables, strict=True)
    ]


def _build_shells(radii: FloatArray, orbitals: list[_Orbital]) -> tuple[Shell, ...]:
    """Average the orbitals over j. The nth orbital of some l and j belongs to the nth shell of that l."""
    is_inside = radii <= _MAX_RADIUS
    sums: dict[tuple[int, int], FloatArray] = {}
    for index, (angular, total, table) in enumerate(orbitals):
        key = angular, sum(orbital[:2] == (angular, total) for orbital in orbitals[:index])
        values = table[is_inside]
        sums[key] = sums.get(key, 0) + values * np.sign(values[abs(values).argmax()]) * (2 * total + 1)
    weights = np.gradient(radii[is_inside])
    return tuple(
        Shell(angular, radii[is_inside], weights * values / np.sqrt(weights @ values**2))
        for (angular, _), values in sums.items()
    )
