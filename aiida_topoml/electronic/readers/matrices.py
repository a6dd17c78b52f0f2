"""Parsing on-site operators that were saved with NumPy."""

import io

import numpy as np

from aiida_topoml.errors import require
from aiida_topoml.io.fortran import split_items
from aiida_topoml.io.text import decode_text, normalise_fortran_exponents, translate_errors
from aiida_topoml.numerics.arrays import ComplexArray

MAX_OPERATORS = 16
MAX_BYTES = 200_000_000


def parse_matrices(content: bytes, filename: str, orbital_count: int) -> ComplexArray:
    """Parse square matrices from a .npy file, or from a text file in which they are stacked row-wise.

    :param content: The bytes of the file.
    :param filename: The name of the file, whose suffix selects the format.
    :param orbital_count: The required dimension of each matrix.
    :return: An array of shape (operator_count, orbital_count, orbital_count).
    """
    require(len(content) <= MAX_BYTES, f"{filename} is over {MAX_BYTES // 10**6} MB: is it the right file?")
    with translate_errors(f"{filename} cannot be read", "Write it with numpy.save or numpy.savetxt"):
        if filename.lower().endswith(".npy"):
            rows = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False).astype(complex)
        else:
            lines = normalise_fortran_exponents(decode_text(content, filename)).split("\n")
            lines = [" ".join(split_items(line.partition("#")[0])) for line in lines]
            rows = np.loadtxt([line for line in lines if line] or ["0"], dtype=complex, ndmin=2)
    operator_count, remainder = divmod(rows.size, orbital_count**2)
    require(
        rows.shape[-1:] == (orbital_count,)
        and not remainder
        and 1 <= operator_count <= MAX_OPERATORS
        and np.isfinite(rows).all(),
        f"{filename} has shape {rows.shape}: "
        f"give 1 to {MAX_OPERATORS} finite {orbital_count}×{orbital_count} matrices",
    )
    return rows.reshape(operator_count, orbital_count, orbital_count)
