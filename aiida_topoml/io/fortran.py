"""Fortran's list-directed input and namelists, as Wannier90, WannierTools and pw.x read them."""

import math
import re

from aiida_topoml.io.text import normalise_fortran_exponents

_MAX_ITEMS_PER_LINE = 10_000
_DECIMAL_COMMA = re.compile(r"\d,\d+[\s;]+[-+]?\d|\d[\s;]+[-+]?\d+,\d")
# A decimal comma is kept in its token, so that conversion fails instead of truncating the value.
_NAMELIST_TOKEN = re.compile(
    r"""'(?P<single>[^'\n]*)'|"(?P<double>[^"\n]*)"|[!#].*|(?P<end>/|[&$]\w*)"""
    r"""|(?P<key>[a-z]\w*+\s*+(?:\([^()\n]*\)\s*)?)=|(?P<value>[-+]?\d+,\d+(?![.\d])|[^\s,;/!]+)""",
    re.IGNORECASE,
)


def parse_real(item: str) -> float:
    """Parse a Fortran real such as `1.5d0`. Raise `ValueError` unless `item` is a finite number."""
    if "," in item:
        raise ValueError(f"'{item}' has a decimal comma")
    value = float(normalise_fortran_exponents(item))
    if not math.isfinite(value):
        raise ValueError(f"'{item}' is not a finite number")
    return value


def parse_logical(item: str) -> bool:
    """Parse a Fortran logical from the first letter of `item`, after an optional period."""
    return item.removeprefix(".")[:1] in ("t", "T")


def split_items(line: str) -> list[str]:
    """Split a line of list-directed input at blanks, commas and semicolons, and expand `3*x` to `x x x`.

    :param line: The line, of which a `!` comment is dropped.
    :raises ValueError: If the line has decimal commas, which Fortran would misread as separators.
    """
    line = line.partition("!")[0]
    if "." not in line and _DECIMAL_COMMA.search(line):
        raise ValueError(f"'{line.strip()}' has decimal commas, or mixes its separators")
    items: list[str] = []
    for item in line.replace(",", " ").replace(";", " ").split():
        repeated = re.fullmatch(r"(\d{1,4})\*(.+)", item)
        items += [repeated[2]] * int(repeated[1]) if repeated else [item]
        if len(items) > _MAX_ITEMS_PER_LINE:
            raise ValueError(f"a line has over {_MAX_ITEMS_PER_LINE:,} items")
    return items


def parse_namelist(text: str, name: str) -> dict[str, str]:
    """Parse the first namelist `&name` in `text`, without converting its values.

    :return: Values by lower-case key, or an empty dictionary if there is no such namelist. The values after
        the first of `celldm = 8, 0, 4` have the keys `celldm(2)` and `celldm(3)`, and an index of 1 is
        dropped, so that `celldm(1)` has the key `celldm`. The last assignment to a key takes precedence.
    """
    opening = re.search(rf"^[ \t]*[&$]{name}\b", text, re.IGNORECASE | re.MULTILINE)
    values, variable, index = {}, "", 1
    for token in _NAMELIST_TOKEN.finditer(text, opening.end() if opening else len(text)):
        if token["end"]:
            break
        if token["key"]:
            key = "".join(token["key"].lower().split())
            element = re.fullmatch(r"(\w+)\((\d{1,6})\)", key)
            variable, index = (element[1], int(element[2])) if element else (key, 1)
        elif token.lastgroup:
            values[variable if index == 1 else f"{variable}({index})"] = token[token.lastgroup].strip()
            index += 1
    return values
