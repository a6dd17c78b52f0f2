"""Parsing UPF versions 1 and 2, and rejecting unsupported pseudopotentials."""

import numpy as np
import pytest

from aiida_topoml.dft.pseudo import parse_pseudo
from aiida_topoml.errors import InputError

RADII = np.linspace(0, 12, 301)
QUANTUM_NUMBERS = [(0, 0.5), (1, 0.5), (1, 1.5)]  # l and j


def format_table(values):
    return "\n".join(f"{value:.10E}" for value in values)


def format_orbital(angular):
    return format_table(RADII ** (angular + 1) * np.exp(-RADII))


VERSION_2 = f"""<UPF version="2.0.1">
<PP_INFO> &input functional="PZ" <not XML /> </PP_INFO>
<PP_HEADER element="Bi" pseudo_type="NC" has_so="T" functional=" SLA  PW   PBX  PBC"
  z_valence="5.0E+000" number_of_wfc="3"/>
<PP_MESH><PP_R type="real">\n{format_table(RADII)}\n</PP_R></PP_MESH>
<PP_CHI.1 l="0">{format_orbital(0)}</PP_CHI.1>
<PP_CHI.2 l="1">{format_orbital(1)}</PP_CHI.2>
<PP_CHI.3 l="1">{format_orbital(1)}</PP_CHI.3>
{"".join(f'<PP_RELWFC.{i} jchi="{total}"/>' for i, (_, total) in enumerate(QUANTUM_NUMBERS, 1))}
</UPF>
"""
VERSION_1 = f"""<PP_INFO>
</PP_INFO>
<PP_HEADER>
   0                   Version Number
  Bi                   Element
   NC                  Norm - Conserving pseudopotential
    F                  Nonlinear Core Correction
 SLA  PW   PBE  PBE    PBE  Exchange-Correlation functional
    5.00000000000      Z valence
    0.00000000000      Total energy
  0.0000000  0.0000000 Suggested cutoff for wfc and rho
    1                  Max angular momentum component
  301                  Number of points in mesh
    3    0             Number of Wavefunctions, Number of Projectors
</PP_HEADER>
<PP_MESH>\n<PP_R>\n{format_table(RADII)}\n</PP_R>\n</PP_MESH>
<PP_PSWFC>
{"\n".join(f"6X {angular} 2.00 Wavefunction\n{format_orbital(angular)}" for angular, _ in QUANTUM_NUMBERS)}
</PP_PSWFC>
<PP_ADDINFO>
{"\n".join(f"6X {angular + 1} {angular} {total:.2f} 2.00" for angular, total in QUANTUM_NUMBERS)}
  -7.0 100.0 83.0 0.0125
</PP_ADDINFO>
"""


@pytest.mark.parametrize(
    "text",
    [
        VERSION_2,
        '<?xml version="1.0" encoding="UTF-8"?>\n' + VERSION_2,
        "\ufeff" + VERSION_2.replace('"', "'").replace("\n", "\r\n"),
        VERSION_1,
        VERSION_1.replace("E-", "D-"),
    ],
    ids=["version-2", "xml-declaration", "windows", "version-1", "fortran-exponents"],
)
def test_each_upf_variant_gives_the_same_orbitals(text):
    pseudo = parse_pseudo(text.encode(), "Bi.upf")
    assert (pseudo.element, pseudo.electrons, [shell.size for shell in pseudo.shells]) == ("Bi", 5, [2, 6])
    radii = pseudo.shells[0].radii
    assert pseudo.shells[0].values == pytest.approx(0.04 * 2 * radii * np.exp(-radii), abs=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_2.replace('"NC"', '"USPP" q_with_l="false"'), "not norm-conserving but USPP"),
        (VERSION_1.replace(" NC ", " US "), "not norm-conserving but US"),
        (VERSION_1.partition("<PP_ADDINFO>")[0], "no spin-orbit coupling"),
        (VERSION_1.replace("PW   PBE  PBE", "PZ   NOGX NOGC"), "not for PBE"),
        (VERSION_2[:9000], "cannot be read as UPF"),
        ("Bi 5.0", "cannot be read as UPF"),
    ],
    ids=lambda value: value[-20:],
)
def test_unsuitable_upf_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_pseudo(text.encode(), "Bi.upf")


def test_setup_fails_on_an_ultrasoft_pseudopotential(topoml, tmp_path):
    (tmp_path / "Bi.upf").write_text(VERSION_2.replace('"NC"', '"US" q_with_l="false"'))
    assert "not norm-conserving" in topoml("setup", "--pseudos", ".", "--cutoffs", "40", status=2).stderr
