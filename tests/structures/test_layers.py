"""Reading structure files, and finding and standardising their layers."""

import io
import os
import re
from pathlib import Path

import ase.build
import ase.db
import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given, settings
from hypothesis import strategies as st

from aiida_topoml.errors import InputError
from aiida_topoml.structures import (
    find_layer,
    honeycomb,
    read_structures,
    select_structure,
    standardise_layer,
    validate_bonds,
)

CASES = Path(__file__).parents[1] / "cases" / "structures"
BISMUTH = honeycomb("Bi2", 4.33, 1.74)
PW_INPUT = """&CONTROL
/
&SYSTEM
  ibrav = 4, a = 4.33d0, c = 20, nat = 2, ntyp = 1
/
ATOMIC_SPECIES
Bi 1 Bi.upf
ATOMIC_POSITIONS crystal
Bi 1/3 2/3  0.0435
Bi 2/3 1/3 -0.0435
K_POINTS gamma
"""


def write_to_bytes(atoms, file_format):
    stream = io.BytesIO() if file_format == "cif" else io.StringIO()
    ase.io.write(stream, atoms, file_format)
    return stream.getvalue() if file_format == "cif" else stream.getvalue().encode()


FILES = {
    "Bi.cif": write_to_bytes(BISMUTH, "cif"),
    "POSCAR": write_to_bytes(BISMUTH, "vasp"),
    "Bi.XYZ": write_to_bytes(BISMUTH, "extxyz"),
    "scf.in": PW_INPUT.encode(),
}


def assert_is_bismuth(atoms):
    layer = standardise_layer(find_layer(atoms))
    assert (layer.formula, layer.is_hexagonal) == ("Bi2", True)
    np.testing.assert_allclose([*layer.cell[0], layer.thickness], [4.33, 0, 1.74], atol=1e-4)
    np.testing.assert_allclose(layer.positions[:, 2].sum(), 0, atol=1e-9)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "transform",
    [bytes, lambda text: text.replace(b"\n", b"\r\n"), lambda text: b"\xef\xbb\xbf" + text + b"\n\n"],
    ids=["clean", "windows", "byte-order-mark"],
)
def test_each_format_gives_the_same_layer(name, transform):
    (atoms,) = read_structures(transform(FILES[name]), name)
    assert_is_bismuth(atoms)


def read_edited_file(name, *replacements):
    content = FILES[name].decode()
    for old, new in replacements:
        assert re.search(old, content)
        content = re.sub(old, new, content)
    return read_structures(content.encode(), name)


NO_TYPES = [(r" *_atom_site_type_symbol\n", ""), (r"  Bi  (?=Bi)", "")]


@pytest.mark.parametrize(
    ("name", "replacements"),
    [
        ("Bi.cif", [("Bi", "BI")]),
        ("Bi.cif", [("Bi", "bi"), ("^", "Exported from a database\n")]),
        ("Bi.cif", NO_TYPES),
        ("POSCAR", [("Bi", "BI"), ("\n", "\n\n")]),
        ("POSCAR", [("^", "2 layers, relaxed\n"), ("-", "−")]),
        ("POSCAR", [("^.*\n", "")]),
        ("POSCAR", [("^.*\n.*\n", "1\n1 1 1d0 ! scales\n")]),
        ("POSCAR", [(r"\n Bi *\n", "\n")]),
        ("Bi.XYZ", [(r"(\.\d+)", r"\1D0"), (" ", "\xa0")]),
        ("scf.in", [("0.0435", "4.35d-2")]),
        ("scf.in", [("-0.0435", "0.1-0.1435 0 0 1"), ("Bi 1/3", "Bi 1-2*3^(-1)")]),
        ("scf.in", [("a = 4.33d0, c = 20", "celldm = 8.182514, 0., 4.618938")]),
        ("scf.in", [("&CONTROL", "&CONTROL outdir='./a/b!', tefield=.true."), ("nat =", "eamp=0 nat =")]),
        ("scf.in", [("K_POINTS gamma", "K_POINTS tpiba_b\n2\ngG 9\nM 1\nCONSTRAINTS\n1\n'distance' 1 2")]),
        ("scf.in", [("Bi 1 Bi.upf", "X1 1 83_Bi.rel.UPF"), (r"Bi (\d/)", r"X1 \1")]),
        (
            "scf.in",
            [
                ("ibrav = 4", "space_group = 164"),
                ("nat = 2", "nat = 1"),
                ("crystal", "crystal_sg"),
                ("Bi 2/3.*\n", ""),
            ],
        ),
        ("scf.in", [(" 0.0435", " 0.0435 ! upper"), ("Bi 2/3 1/3", "Bi -1/3, -2/3,")]),
        ("scf.in", [("(?s).*", lambda match: match[0].lower()), ("\n", "\n\n")]),
        ("scf.in", [("&SYSTEM\n", "&system "), ("ntyp = 1\n/", "ntyp = 1 /")]),
        (
            "scf.in",
            [
                ("ibrav.*20", "ibrav = 0"),
                ("K_POINTS", "CELL_PARAMETERS {Angstrom}\n4.33 0 0\n-2.165 3.74989 0\n0 0 -0.2e2\nK_POINTS"),
            ],
        ),
    ],
)
def test_formatting_variants_give_the_same_layer(name, replacements):
    (atoms,) = read_edited_file(name, *replacements)
    assert_is_bismuth(atoms)


@pytest.mark.parametrize(
    ("name", "replacements", "message"),
    [
        ("Bi.cif", [*NO_TYPES, ("Bi", "CO")], "site CO1 is unclear"),
        ("POSCAR", [(r"\n Bi *\n", "\n"), ("^.*", "2H bismuth")], "element symbols"),
        ("POSCAR", [(r"\n +2\n", "\n2000000000\n")], "ends before"),
        ("scf.in", [("nat = 2", "nat = 1")], "nat is 1, but 2"),
        ("scf.in", [("4.33d0", "4,33")], "decimal comma"),
        ("scf.in", [("Bi.upf", "Sb.upf")], "pseudopotential Sb.upf of another element"),
        ("scf.in", [("crystal", "nanometre")], "unknown unit"),
        ("scf.in", [("1/3 2/3  0.0435", "2d 0.0435")], "Wyckoff label 2d"),
        ("scf.in", [("K_POINTS", "HUBBARD {ortho-atomic}\nU Bi-6p 2\nK_POINTS")], "the card HUBBARD"),
        (
            "scf.in",
            [("nat", "lda_plus_u = .true., Hubbard_U(1) = 2, nat")],
            "lda_plus_u = .true., hubbard_u = 2",
        ),
        ("scf.in", [("nat", "tot_charge = -0.1, nat")], "tot_charge = -0.1"),
        ("scf.in", [("nat", "input_dft = 'HSE', nat")], "input_dft = HSE"),
        ("scf.in", [("&CONTROL", "&CONTROL tefield = T")], "tefield = T"),
    ],
)
def test_ambiguous_or_unsupported_file_is_refused(name, replacements, message):
    with pytest.raises(InputError, match=message):
        read_edited_file(name, *replacements)


@pytest.mark.parametrize("name", FILES)
def test_other_encodings_and_huge_files_are_refused(name, monkeypatch):
    with pytest.raises(InputError, match="not UTF-8"):
        read_structures(FILES[name].decode().encode("utf-16"), name)
    monkeypatch.setattr("aiida_topoml.structures.files.MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="split it"):
        read_structures(FILES[name], name)


@settings(max_examples=25, deadline=None)
@given(st.permutations(range(3)), st.integers(1, 3), st.floats(0, 360), st.tuples(*[st.floats(-9, 9)] * 3))
def test_layer_is_invariant_under_cell_choice_rotation_and_translation(axes, repeats, angle, shift):
    atoms = BISMUTH.repeat((repeats, 1, 1))
    atoms.set_cell(atoms.cell[axes])
    atoms.pbc = True
    atoms.rotate(angle, (1, 2, 3), rotate_cell=True)
    atoms.translate(shift)
    atoms.wrap()
    assert_is_bismuth(atoms)


@settings(max_examples=int(os.environ.get("TOPOML_FUZZ", 150)), deadline=None)
@given(st.sampled_from(list(FILES)), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=4))
def test_corrupted_file_is_read_or_refused(name, position, length, inserted):
    content, start = FILES[name], int(position * len(FILES[name]))
    try:
        layers = [
            find_layer(atoms)
            for atoms in read_structures(content[:start] + inserted + content[start + length :], name)
        ]
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert all(np.isfinite(layer.positions).all() for layer in layers)


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (ase.build.bulk("Si"), "bulk crystal"),
        (ase.build.molecule("H2O", vacuum=6), "wire or a molecule"),
        (ase.build.molecule("H2O"), "no cell"),
        (BISMUTH + BISMUTH[:1], "closer than"),
        (Atoms("Bi2", [[0, 0, 0], [0, 0, 10]], cell=[3, 3, 20], pbc=True), "several layers"),
        (Atoms(BISMUTH, charges=[1, 0]), "net charge"),
    ],
)
def test_structure_without_a_single_neutral_layer_is_refused(atoms, message):
    with pytest.raises(InputError, match=message):
        find_layer(atoms)


def test_thin_vacuum_is_accepted_only_along_a_non_periodic_axis():
    atoms = ase.build.graphene(vacuum=1.7)
    assert find_layer(atoms).formula == "C2"
    atoms.pbc = True
    with pytest.raises(InputError, match="bulk crystal"):
        find_layer(atoms)


def test_one_structure_of_several_is_selected():
    structures = [BISMUTH.copy(), honeycomb("BN", 2.5), honeycomb("BN", 2.6)]
    structures[2].info["uid"] = "wide"
    for selector, index in (("wide", 2), ("1", 1), ("Bi2", 0)):
        assert select_structure(structures, selector, "a.xyz") is structures[index]
    for selector, message in (
        (None, "contains 3"),
        ("BN", "2 structures"),
        ("7", "no structure"),
        ("?", "no structure"),
    ):
        with pytest.raises(InputError, match=message):
            select_structure(structures, selector, "a.xyz")


@pytest.mark.parametrize(
    "name", ["control", "labelled_k_path", "positions_without_unit", "pseudo_file_name", "space_group"]
)
def test_pw_inputs_of_boron_nitride_give_the_same_layer(name):
    (atoms,) = read_structures((CASES / f"{name}.in").read_bytes(), f"{name}.in")
    layer = standardise_layer(find_layer(atoms))
    assert (layer.formula, layer.is_hexagonal, layer.magnetic_moments) == ("BN", True, None)
    bond_length = layer.to_atoms(10).get_distance(0, 1, mic=True)
    assert (layer.cell[0, 0], bond_length) == pytest.approx((2.51, 2.51 / np.sqrt(3)))


ANTIFERROMAGNET = Atoms("Fe2", [[0, 0, 0], [2.5, 0, 0]], cell=[5, 2.5, 20], pbc=True)
MAGNETIC_PW_INPUT = """&system ibrav=8, a=5, b=2.5, c=20, nat=2, ntyp=2, {} /
ATOMIC_SPECIES
Fe1 1 Fe.upf
Fe2 1 Fe.upf
ATOMIC_POSITIONS crystal
Fe1 0 0 0
Fe2 0.5 0 0
"""
CIF_MOMENTS = """
loop_
_atom_site_moment.label
_atom_site_moment.crystalaxis_x
_atom_site_moment.crystalaxis_y
_atom_site_moment.crystalaxis_z
Fe2 0 -2.4 -3.2
Fe1 0 2.4(1) 3.2
"""


def write_calculated_moments():
    atoms = ANTIFERROMAGNET.copy()
    atoms.calc = SinglePointCalculator(atoms, magmoms=[4, -4])
    return write_to_bytes(atoms, "extxyz")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.in",
            MAGNETIC_PW_INPUT.format("nspin=2, starting_magnetization(1)=.5, starting_magnetization(2)=-.5"),
        ),
        ("a.in", MAGNETIC_PW_INPUT.format("noncolin=.true., starting_magnetization=4.,4., angle1(2)=180")),
        ("a.mcif", write_to_bytes(ANTIFERROMAGNET, "cif").decode() + CIF_MOMENTS),
        ("a.xyz", write_to_bytes(Atoms(ANTIFERROMAGNET, magmoms=[4, -4]), "extxyz").decode()),
        ("a.xyz", write_calculated_moments().decode()),
    ],
    ids=["collinear-pw", "noncollinear-pw", "cif", "initial-xyz", "calculated-xyz"],
)
def test_moments_of_a_file_reach_the_primitive_cell(name, content):
    (atoms,) = read_structures(content.encode(), name)
    layer = standardise_layer(find_layer(atoms.repeat((1, 2, 1))))
    assert sorted(layer.to_atoms(10).get_initial_magnetic_moments()) == pytest.approx([-4, 4])


def test_atoms_with_equal_or_inactive_moments_are_merged():
    layer = standardise_layer(find_layer(Atoms(ANTIFERROMAGNET, magmoms=[2.049, 2.051])))
    assert layer.magnetic_moments == pytest.approx([2.05], abs=0.01)
    (atoms,) = read_structures(MAGNETIC_PW_INPUT.format("starting_magnetization(1)=.5").encode(), "a.in")
    layer = standardise_layer(find_layer(atoms))
    assert (layer.formula, layer.magnetic_moments) == ("Fe", None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, None), ({"magnetic": False}, False), ({"magnetic": True}, True), ({"magstate": "AFM"}, True)],
)
def test_magnetic_flag_of_a_file_reaches_the_primitive_cell(fields, expected, tmp_path):
    ase.db.connect(tmp_path / "a.db").write(BISMUTH, **fields)
    files = {
        "a.db": (tmp_path / "a.db").read_bytes(),
        "a.xyz": write_to_bytes(Atoms(BISMUTH, info=fields), "extxyz"),
    }
    for name, content in files.items():
        layer = standardise_layer(find_layer(*read_structures(content, name)))
        assert layer.is_magnetic is layer.to_atoms(10).info.get("magnetic") is expected


def test_species_of_one_element_are_merged_only_if_they_are_equivalent():
    text = PW_INPUT.replace("ntyp = 1", "ntyp = 2").replace("Bi 2/3", "Bi2 2/3")
    (atoms,) = read_structures(text.replace("Bi.upf", "Bi.upf\nBi2 1 Bi.upf").encode(), "a.in")
    assert standardise_layer(find_layer(atoms)).formula == "Bi2"
    with pytest.raises(InputError, match="different pseudopotentials"):
        read_structures(text.replace("Bi.upf", "Bi.upf\nBi2 1 Bi.core-hole.upf").encode(), "a.in")


@pytest.mark.parametrize("name", FILES)
def test_upper_case_filename_selects_the_same_format(name):
    assert read_structures(FILES[name], name.upper()) == read_structures(FILES[name], name)


def test_total_magnetization_marks_a_pw_input_as_magnetic():
    (atoms,) = read_structures(MAGNETIC_PW_INPUT.format("nspin=2, tot_magnetization=4").encode(), "a.in")
    assert find_layer(atoms).is_magnetic


def test_magnetic_symmetry_operations_are_refused_by_name():
    operations = "loop_\n_space_group_symop_magn_operation.xyz\nx,y,z,+1\nx+1/2,y,z,-1\n"
    with pytest.raises(InputError, match="_space_group_symop_magn_operation"):
        read_structures(write_to_bytes(ANTIFERROMAGNET, "cif") + operations.encode(), "a.mcif")


def scale_structure(atoms, factors):
    return Atoms(atoms.numbers, atoms.positions * factors, cell=atoms.cell * factors, pbc=atoms.pbc)


MOLYBDENUM_DISULFIDE = ase.build.mx2("MoS2", vacuum=8)


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (Atoms(ase.build.molecule("H2O"), cell=[6.35] * 3, pbc=True), "molecule"),
        (Atoms("C2", [[0, 0, 0], [1.3, 0, 0]], cell=[2.6, 5, 12], pbc=True), "wire"),
        (scale_structure(BISMUTH, 1 / 0.529), "declared unit"),
        (scale_structure(MOLYBDENUM_DISULFIDE, 0.7), "compressed"),
        (scale_structure(MOLYBDENUM_DISULFIDE, [0.7, 0.7, 1]), "compressed"),
        (honeycomb("BN", 1.75), "compressed"),
    ],
)
def test_unphysical_bonds_are_refused(atoms, message):
    with pytest.raises(InputError, match=message):
        validate_bonds(find_layer(atoms))


@pytest.mark.parametrize("strain", [0.85, 1, 1.25])
def test_strained_layers_have_physical_bonds(strain):
    for atoms in (BISMUTH, MOLYBDENUM_DISULFIDE, honeycomb("BN", 2.5)):
        assert validate_bonds(find_layer(scale_structure(atoms, [strain, strain, 1]))) is None


def test_exfoliable_layers_have_physical_bonds(reference_data):
    structures = ase.io.read(reference_data / "materials" / "mc2d.extxyz", "::4")
    assert [validate_bonds(find_layer(atoms)) for atoms in structures] == [None] * 65
