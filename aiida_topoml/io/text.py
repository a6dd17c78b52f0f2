"""Decoding text files, reporting malformed content, and escaping text for spreadsheets."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from aiida_topoml.errors import InputError, require

# Matches 1.5d0 and 1d0, and 0.15-100, which is how Fortran writes a three-digit exponent.
_FORTRAN_REAL = re.compile(
    r"(?<![^\s\",;(])([-+]?(?:\d+(?:\.\d*)?|\.\d+))(?:[dD]([-+]?\d+)|([-+]\d{3}))(?![^\s\",;)])"
)
FORMULA_PREFIXES = tuple("=+-@\t\r'")  # A spreadsheet evaluates a cell that starts with one of these.


def decode_text(content: bytes, filename: str) -> str:
    """Decode UTF-8, and normalise line endings, no-break spaces and Unicode minus signs to ASCII.

    :param content: The bytes of the file, with or without a byte-order mark.
    :param filename: The name to use in the error about UTF-16 or binary content.
    """
    require(b"\0" not in content[:4], f"{filename} is not UTF-8 text: save it with that encoding.")
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
    return text.replace("\xa0", " ").replace("−", "-")


@contextmanager
def translate_errors(context: str, hint: str) -> Iterator[None]:
    """Convert any exception raised by a parser to a one-line `InputError`.

    :param context: The start of the message, which names the file.
    :param hint: The last sentence of the message, without its full stop.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".") or "it is malformed"
        cause = f"{cause} is unknown or missing" if isinstance(error, KeyError) else cause
        raise InputError(f"{context}: {cause}. {hint}.") from error


def normalise_fortran_exponents(text: str) -> str:
    """Rewrite the Fortran reals in `text`, such as `1.5d0`, with the exponent letter that Python parses."""
    return _FORTRAN_REAL.sub(r"\1e\2\3", text)


def escape_csv_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would otherwise evaluate it as a formula."""
    return "'" + text if text.startswith(FORMULA_PREFIXES) else text
