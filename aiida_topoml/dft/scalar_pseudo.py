"""Scalar-relativistic pseudopotentials, averaged from fully relativistic ones.

pw.x averages each pair of projectors itself, which fails when their coefficients have opposite signs, as
for Hf. Averaging the nonlocal operator has no such restriction.
"""

import re

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray

_MIN_COEFFICIENT = 0.01  # Ry; weaker eigenvectors of the averaged operator are dropped.


def _read_array(text: str, tag: str) -> FloatArray:
    values = re.findall(rf"<{tag}(?:\s[^>]*)?>(.*?)</{tag}>", text, re.DOTALL)[0]
    return np.array(values.upper().replace("D", "E").split(), float)


def _read_attributes(text: str, tag: str, name: str) -> FloatArray:
    """Return the attribute `name` of the elements `tag`.1, `tag`.2 and so on in the UPF `text`."""
    return np.array(re.findall(rf'<{tag}\.\d+[^>]*\s{name}\s*=\s*"([^"]*)"', text), float)


def _format_array(tag: str, values: FloatArray, **attributes: object) -> str:
    header = "".join(f' {name}="{value}"' for name, value in attributes.items())
    lines = "".join(f"{value:.10E}\n" for value in values)
    return f'<{tag} type="real" size="{len(values)}" columns="1"{header}>\n{lines}</{tag}>\n'


def _average_projectors(text: str) -> tuple[str, int]:
    """Return the content of PP_NONLOCAL for the (2j + 1)-weighted average operator, and its rank."""
    angular, total = (_read_attributes(text, "PP_RELBETA", name) for name in ("lll", "jjj"))
    projectors = np.array([_read_array(text, f"PP_BETA.{index + 1}") for index in range(len(angular))])
    coupling = _read_array(text, "PP_DIJ").reshape(len(angular), -1) * (total + 0.5) / (2 * angular + 1)
    size = min(np.flatnonzero(projectors.any(axis=0))[-1] + 2, projectors.shape[1])
    root_weights = np.sqrt(_read_array(text, "PP_RAB")[:size])
    content, coefficients = "", []
    for momentum in np.unique(angular):
        rows = angular == momentum
        basis, factor = np.linalg.qr((projectors[rows, :size] * root_weights).T)
        values, vectors = np.linalg.eigh(factor @ coupling[np.ix_(rows, rows)] @ factor.T)
        for index in np.flatnonzero(abs(values) > _MIN_COEFFICIENT):
            coefficients.append(values[index])
            content += _format_array(
                f"PP_BETA.{len(coefficients)}",
                np.pad(basis @ vectors[:, index] / root_weights, (0, projectors.shape[1] - size)),
                index=len(coefficients),
                angular_momentum=int(momentum),
                cutoff_radius_index=size,
            )
    return content + _format_array("PP_DIJ", np.diag(coefficients).ravel()), len(coefficients)


def _select_orbitals(text: str) -> tuple[str, int]:
    """Return the content of PP_PSWFC with j = l + 1/2 for each shell, and the number of shells."""
    angular, total = (_read_attributes(text, "PP_RELWFC", name) for name in ("lchi", "jchi"))
    indices = np.flatnonzero(total > angular)
    content = "".join(
        _format_array(
            f"PP_CHI.{number}",
            _read_array(text, f"PP_CHI.{index + 1}"),
            index=number,
            occupation=1.0,
            l=int(angular[index]),
        )
        for number, index in enumerate(indices, 1)
    )
    return content, len(indices)


def average_spin_orbit(content: bytes) -> bytes:
    """Remove the spin-orbit coupling from a norm-conserving pseudopotential.

    :param content: A fully relativistic UPF file.
    :return: A scalar-relativistic UPF file. One of UPF version 1 is unchanged, for pw.x to average.
    """
    text = content.decode("latin-1")
    if "<PP_RELBETA" not in text:
        return content
    (projectors, projector_count), (orbitals, orbital_count) = (
        _average_projectors(text),
        _select_orbitals(text),
    )
    for tag, body in (("PP_NONLOCAL", projectors), ("PP_PSWFC", orbitals)):
        text = re.sub(rf"<{tag}\b.*</{tag}>", f"<{tag}>\n{body}</{tag}>", text, flags=re.DOTALL)
    header = {
        "has_so": "F",
        "relativistic": "scalar",
        "number_of_proj": projector_count,
        "number_of_wfc": orbital_count,
    }
    for name, value in header.items():
        text = re.sub(rf'{name}\s*=\s*"[^"]*"', f'{name}="{value}"', text)
    return re.sub(r"<PP_SPIN_ORB>.*</PP_SPIN_ORB>", "", text, flags=re.DOTALL).encode("latin-1")
