import json
import shutil
import sys
from pathlib import Path

import pytest
from aiida import orm

from aiida_topoml.dft.pseudo import parse_pseudo
from aiida_topoml.environment import pseudos
from aiida_topoml.errors import InputError
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.structures import honeycomb

needs_qe = pytest.mark.programs("qe")


def test_doctor_and_label_report_the_missing_setup(shell, tmp_path):
    report = shell("aiida-topoml", "doctor").stdout
    assert "missing  pw.x" in report
    assert "aiida-topoml setup" in report
    honeycomb("Bi2", 4.33, 1.74).write(tmp_path / "Bi.cif")
    assert "run `aiida-topoml setup`" in shell("aiida-topoml", "material", "label", "Bi.cif", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["setup", "--pw", "no-such-pw.x"], "no-such-pw.x was not found"),
        (["setup", "--computer", "nowhere"], "no computer 'nowhere'"),
        (["setup", "--pseudos", "."], "give both"),
        (["setup", "--pseudos", ".", "--cutoffs", "40"], "no .upf file"),
        (["setup", "--pseudos", "Bi.cif", "--cutoffs", "40"], "not a whole tar or zip"),
        (["material", "label", "Bi.cif", "--occupied", "10"], "Only a tight-binding model takes --occupied"),
        (["material", "label", "model:bhz", "--cutoff", "40"], "Only a structure takes --cutoff"),
        (["material", "label", "Sb.cif"], "No such file"),
        (["material", "wannierize", "Bi.cif", "--bands", "5"], "not a range"),
        (["material", "wannierize", "Bi.cif", "--projections", "Bi:p"], "give its bands too"),
    ],
)
def test_invalid_arguments_are_refused_with_the_cause(topoml, tmp_path, arguments, message):
    honeycomb("Bi2", 4.33, 1.74).write(tmp_path / "Bi.cif")
    assert message in topoml(*arguments, status=2).stderr


@needs_qe
def test_setup_from_an_archive_on_another_computer_can_be_repeated(shell, upf_directory, tmp_path):
    archive = shutil.make_archive(tmp_path / "soft", "gztar", upf_directory.parent, upf_directory.name)
    (tmp_path / "cutoffs.json").write_text(json.dumps({"Bi": {"cutoff_wfc": 14, "cutoff_rho": 56}, "Sb": 12}))
    shell("verdi", "presto")
    load = f'PATH="$PATH:{Path(shutil.which("pw.x")).parent}"'  # its login shell may reset PATH
    arguments = ["setup", "--computer", "localhost", "--python", sys.executable, "--prepend", load]
    arguments += ["--pseudos", archive, "--cutoffs"]
    first = shell("aiida-topoml", *arguments, "cutoffs.json").stdout
    assert "topoml/soft: 2 elements" in first
    assert shell("aiida-topoml", *arguments, "cutoffs.json").stdout == first
    assert "topoml/soft-2: 2 elements" in shell("aiida-topoml", *arguments, "20").stdout
    report = shell("aiida-topoml", "doctor").stdout
    assert "ok       pw.x              topoml-pw@localhost" in report
    assert "topoml/soft-2" in report
    assert (
        "has no aiida-topoml"
        in shell("aiida-topoml", "setup", "--python", shutil.which("false"), status=2).stderr
    )


@needs_qe
def test_the_family_of_setup_is_the_default(dft_profile):
    family = pseudos.find_family()
    assert pseudos.get_recommended_cutoff(family, ["Bi", "Sb"]) == 12
    assert isinstance(pseudos.get_pseudos(family, ["Bi"])["Bi"], orm.SinglefileData)


@needs_qe
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'has_so="true"', b'has_so="false"', "no spin-orbit"),
        (b'pseudo_type="NC"', b'pseudo_type="1/r"', "not norm-conserving"),
        (b'functional="PBE"', b'functional="PZ"', "not for PBE"),
        (b"</UPF>", b"", "cannot be read as UPF"),
    ],
)
def test_a_pseudopotential_of_another_kind_is_refused(upf_directory, old, new, message):
    content = (upf_directory / "Bi.upf").read_bytes()
    assert [shell.angular for shell in parse_pseudo(content, "Bi.upf").shells] == [0, 1]
    assert old in content
    with pytest.raises(InputError, match=message):
        parse_pseudo(content.replace(old, new), "Bi.upf")


@pytest.mark.programs
def test_setup_registers_mpb_for_a_user_without_pw(shell):
    arguments = ("aiida-topoml", "setup", "--prepend", "PATH=/usr/bin:/bin; hash -p /nonexistent pw.x")
    output = shell(*arguments, "--mpb-python", mpb.find_interpreter()).stdout
    assert "topoml-mpb@" in output
    assert "not set up" in output
    report = shell("aiida-topoml", "doctor").stdout
    assert "ok       MPB               topoml-mpb@" in report
    assert "missing  pw.x" in report
    assert "cannot import meep.mpb" in shell(*arguments, "--mpb-python", sys.executable, status=2).stderr
