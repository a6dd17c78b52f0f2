"""Reading the files of Wannier90 and WannierTools."""

import shutil
import subprocess
import tarfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from scipy.io import FortranFile

from aiida_topoml import electronic
from aiida_topoml.electronic import Operator, builtin_model, read_model
from aiida_topoml.electronic.builtin import build_gamma_matrix
from aiida_topoml.electronic.readers.gauge import read_u_matrices
from aiida_topoml.errors import InputError

K = np.array([[0.13, 0.41], [0.5, 0.07]])
INTERLEAVE = np.eye(4)[[0, 2, 1, 3]]
CASES = Path(__file__).parents[1] / "cases" / "wannier"
BISMUTH_DIRECTORY = Path(str(files("aiida_topoml") / "resources" / "Bi"))
K_SPACE_ONLY = electronic.LabelSettings(vortex=False, wilson_loops=False)


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(BISMUTH_DIRECTORY, tmp_path / "Bi")


def read_numbers(path, title_line_count=1):
    return np.array(" ".join(path.read_text().splitlines()[title_line_count:]).split(), float)


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def get_error_message(*arguments, **options):
    with pytest.raises(InputError) as error_info:
        read_model(*arguments, **options)
    assert "\n" not in str(error_info.value)
    return str(error_info.value)


def assert_same_model(model, expected):
    assert model.hamiltonian(K) == pytest.approx(expected.hamiltonian(K), abs=1e-6)
    assert model.centres == pytest.approx(expected.centres, abs=1e-5)
    for actual, reference in zip(model.spin, expected.spin, strict=True):
        assert actual.evaluate(K) == pytest.approx(reference.evaluate(K), abs=1e-6)


def rotate_basis(operator, unitary):
    return Operator(operator.translations, unitary @ operator.matrices @ unitary.conj().T)


def write_u_matrices(path, k_points, columns):
    """Write matrices of shape (k_count, orbital_count, band_count) in the format of _u_dis.mat."""
    lines = ["title", " ".join(map(str, columns.shape))]
    for k_point, matrix in zip(k_points, columns, strict=True):
        lines += ["", " ".join(map(str, k_point)), *(f"{value.real} {value.imag}" for value in matrix.flat)]
    path.write_text("\n".join(lines) + "\n")


def write_hr(path, hoppings, axes=(0, 1)):
    lines = ["title", str(hoppings.orbitals), str(len(hoppings.matrices)), "2 " * len(hoppings.matrices)]
    for translation, matrix in zip(hoppings.translations, hoppings.matrices, strict=True):
        cell = np.zeros(3, int)
        cell[list(axes)] = translation
        for (n, m), value in np.ndenumerate(2 * matrix.T):
            lines.append(f"{cell[0]} {cell[1]} {cell[2]} {m + 1} {n + 1} {value.real:.9f} {value.imag:.9f}")
    path.write_text("\n".join(lines) + "\n")
    return path


def test_directory_seedname_and_file_sources_give_the_same_model(bismuth, tmp_path):
    for path in electronic.model_files(BISMUTH_DIRECTORY / "Bi"):
        shutil.copy(path, tmp_path)
    for source in (tmp_path, str(tmp_path / "Bi"), tmp_path / "Bi_hr.dat"):
        assert_same_model(read_model(source, 10), bismuth)
    assert (bismuth.formula, bismuth.orbitals, bismuth.spin_source) == ("Bi2", 16, "spn")


def test_bismuth_reproduces_the_dft_energies_and_spin_on_its_grid(bismuth):
    k = read_numbers(BISMUTH_DIRECTORY / "Bi_u.mat")[3:].reshape(36, -1)[:, :2]
    energies, vectors = np.linalg.eigh(bismuth.hamiltonian(k))
    assert energies[:, :10] == pytest.approx(
        read_numbers(BISMUTH_DIRECTORY / "Bi.eig", 0)[2::3].reshape(36, 24)[:, :10], abs=0.02
    )
    # The lowest Kramers pair: the eigenvalues of σz in it do not depend on the gauge.
    up, mixed, down = (
        read_numbers(BISMUTH_DIRECTORY / "Bi.spn")[2:].view(complex).reshape(36, -1, 3)[:, :3, 2].T
    )
    expected = np.linalg.eigvalsh(np.moveaxis([[up, mixed], [mixed.conj(), down]], -1, 0))
    pair = vectors[..., :2]
    assert np.linalg.eigvalsh(pair.conj().mT @ bismuth.spin[2].evaluate(k) @ pair) == pytest.approx(
        expected, abs=1e-3
    )


def test_wsvec_preserves_threefold_symmetry(directory):
    def compute_splitting(model):
        return np.ptp(np.linalg.eigvalsh(model.hamiltonian([[0.07, 0], [-0.07, 0.07], [0, -0.07]]))[:, 9])

    with_images = compute_splitting(read_model(directory, 10))
    (directory / "Bi_wsvec.dat").unlink()
    replace_in_file(directory / "Bi.win", "num_wann=16", "num_wann=16\nuse_ws_distance = false")
    assert with_images < compute_splitting(read_model(directory, 10)) / 5


def test_missing_wsvec_is_computed_from_the_centres(directory, bismuth):
    (directory / "Bi_wsvec.dat").unlink()
    model, k = read_model(directory, 10), np.random.default_rng(0).random((50, 2))
    assert model.hoppings.compute_eigenvalues(k)[:, 8:12] == pytest.approx(
        bismuth.hoppings.compute_eigenvalues(k)[:, 8:12], abs=5e-3
    )
    assert model.energy_resolution == 0


def test_missing_wsvec_limits_the_resolution_if_the_centres_are_unknown(tmp_path):
    shutil.copy(BISMUTH_DIRECTORY / "Bi_hr.dat", tmp_path)
    assert read_model(tmp_path, 10).energy_resolution == 0.02
    (tmp_path / "Bi.win").write_text("use_ws_distance = F")
    assert read_model(tmp_path, 10).energy_resolution == 0


def test_upper_case_suffixes_give_the_same_model(directory, bismuth):
    for path in list(directory.iterdir()):
        path.rename(directory / f"Bi{path.name[2:].upper()}")
    for source in (directory, directory / "Bi", directory / "Bi_HR.DAT"):
        assert_same_model(read_model(source, 10), bismuth)


def test_tb_dat_provides_cell_and_centres(reference_data, bismuth, tmp_path):
    for name in ("Bi_tb.dat", "Bi_wsvec.dat"):
        shutil.copy(reference_data / "wannier" / "Bi" / name, tmp_path)
    model = read_model(tmp_path, 10)
    assert model.hamiltonian(K) == pytest.approx(bismuth.hamiltonian(K), abs=2e-5)
    assert model.centres == pytest.approx(bismuth.centres, abs=1e-6)
    assert model.cell == pytest.approx(bismuth.cell)


def test_unformatted_spn_and_checkpoint_are_read_with_an_outer_window(directory, bismuth):
    """One band is added below all others, outside the window, which shifts the rows of U_dis."""
    u, u_dis = (read_numbers(directory / name)[3:].reshape(36, -1) for name in ("Bi_u.mat", "Bi_u_dis.mat"))
    packed = np.pad(u_dis[:, 3:].copy().view(complex).reshape(36, 16, 24), ((0, 0), (0, 0), (0, 1)))
    spin = np.zeros((36, 25, 25, 3), complex)
    spin[:, 1:, 1:][:, *np.tril_indices(24)] = (
        read_numbers(directory / "Bi.spn")[2:].view(complex).reshape(36, -1, 3)
    )
    with FortranFile(directory / "Bi.spn", "w") as file:
        for record in (np.full(60, 32, np.uint8), np.int32([25, 36]), *spin[:, *np.tril_indices(25)]):
            file.write_record(record)
    energies = np.pad(
        read_numbers(directory / "Bi.eig", 0)[2::3].reshape(36, 24), ((0, 0), (1, 0)), constant_values=-50
    )
    (directory / "Bi.eig").write_text(
        "".join(f"{b + 1} {k + 1} {e}\n" for (k, b), e in np.ndenumerate(energies))
    )
    write_u_matrices(directory / "Bi_u_dis.mat", u[:, :3], packed)
    assert_same_model(read_model(directory, 10), bismuth)
    (directory / "Bi.eig").unlink()
    assert ".eig" in get_error_message(directory, 10)

    cell = np.vstack([bismuth.cell, [0, 0, 12]])
    centres = np.loadtxt(directory / "Bi_centres.xyz", skiprows=2, usecols=(1, 2, 3))[:16]
    header_records = [
        np.full(33, 32, np.uint8),
        np.int32([25]),
        np.int32([1]),
        np.int32([1]),
        cell.T,
        cell,
        np.int32([36]),
    ]
    size_records = [np.int32([6, 6, 1]), u[:, :3], np.int32([1]), np.int32([16]), np.full(20, 32, np.uint8)]
    window_records = [
        np.int32([1]),
        np.zeros(1),
        np.int32([[0] + [1] * 24] * 36),
        np.int32([24] * 36),
        packed,
    ]
    with FortranFile(directory / "Bi.chk", "w") as file:
        for record in (
            *header_records,
            *size_records,
            *window_records,
            u[:, 3:],
            np.zeros(2),
            centres,
            np.ones(16),
        ):
            file.write_record(np.ravel(record))
    for name in ("Bi_u.mat", "Bi_u_dis.mat", "Bi.win", "Bi_centres.xyz"):
        (directory / name).unlink()
    assert_same_model(read_model(directory, 10), bismuth)
    (directory / "Bi.chk").write_bytes((directory / "Bi.chk").read_bytes()[:9000])
    assert "Bi.chk" in get_error_message(directory, 10)


def test_wout_alone_provides_cell_centres_and_formula(reference_data, tmp_path):
    source = reference_data / "wannier" / "MoS2_1Tp"
    for name in ("wannier90_hr.dat", "wt.in"):
        shutil.copy(source / name, tmp_path)
    expected = read_model(tmp_path)
    (tmp_path / "wt.in").unlink()
    (tmp_path / "wannier90_hr.dat").rename(tmp_path / "aiida_hr.dat")
    shutil.copy(source / "wannier90.wout", tmp_path / "aiida.wout")
    model = read_model(tmp_path, 28)
    assert model.centres[:24] == pytest.approx(expected.centres[:24], abs=1e-5)
    assert (model.formula, model.cell) == ("Mo2S4", pytest.approx(expected.cell, abs=1e-5))


def test_win_accepts_mixed_case_separators_and_bohr(directory, bismuth):
    cell = np.vstack([bismuth.cell, [0, 0, 12]]) / 0.529177210903
    rows = "\r\n".join(", ".join(f"{x:.10e}".replace("e", "d") for x in row) + " ! a" for row in cell)
    block = f"Begin Unit_Cell_Cart\r\nBohr\r\n{rows}\r\nEnd Unit_Cell_Cart"
    text = f"# run 2\r\nNUM_WANN : 16\r\nSpinors .TRUE.\r\n{block}"
    (directory / "Bi.win").write_text(text + "\r\nfermi_energy = 1.3", encoding="utf-8-sig")
    model = read_model(directory)
    assert_same_model(model, bismuth)
    assert model.occupied == 10


def test_missing_or_conflicting_occupation_is_refused():
    assert read_model(BISMUTH_DIRECTORY, fermi_energy=1.3).occupied == 10
    for options in ({}, {"fermi_energy": 0.0}, {"occupied": 8, "fermi_energy": 1.3}):
        message = get_error_message(BISMUTH_DIRECTORY, **options)
        assert "--occupied" in message
        assert "10 (0.6" in message or "10 (0.59" in message


WT_IN = """&TB_FILE Hrfile = 'km_hr.dat' /
&SYSTEM SOC = 1, NumOccupied = {occupied} ! bands
E_FERMI = 0.0 /
LATTICE
Angstrom
2 0 0
1 1.7320508 0
0 0 20
ATOM_POSITIONS
2
Direct
B 0.3333333 0.3333333 0
N 0.6666667 0.6666667 0
PROJECTORS
2*1
B pz
N pz
"""


@pytest.mark.parametrize("order", ["block", "interleaved"])
def test_the_spin_order_follows_from_time_reversal(tmp_path, order):
    original = builtin_model("kane-mele", staggering=0.05)
    permutation = INTERLEAVE if order == "interleaved" else np.eye(4)
    write_hr(tmp_path / "km_hr.dat", rotate_basis(original.hoppings, permutation))
    (tmp_path / "wt.in").write_text(WT_IN.format(occupied=2))
    model = read_model(tmp_path)
    assert (model.spin_source, model.formula, model.occupied) == (f"assumed {order}", "BN", 2)
    assert model.centres == pytest.approx(permutation @ original.centres, abs=1e-6)
    assert electronic.spin_chern(model).plus == -1
    (tmp_path / "wt.in").write_text(WT_IN.format(occupied=1))
    assert "--occupied" in get_error_message(tmp_path)
    assert read_model(tmp_path, 2).occupied == 2


def test_an_unclear_spin_order_is_not_guessed(tmp_path):
    generator = np.random.default_rng(0).normal(size=(4, 4, 2)) @ [1, 1j]
    unitary = scipy.linalg.expm(1j * (generator + generator.conj().T))
    hoppings = rotate_basis(builtin_model("double-bhz", coupling=0.1).hoppings, unitary)
    model = read_model(write_hr(tmp_path / "a_hr.dat", hoppings), 2)
    result = electronic.label(model, K_SPACE_ONLY)
    assert (model.spin, result.status, result.z2.value) == ((), "undetermined", 0)


def test_a_spinless_model_is_not_taken_as_spinful(tmp_path):
    model = read_model(write_hr(tmp_path / "a_hr.dat", builtin_model("kane-mele").hoppings), 2)
    assert model.orbitals == 4
    real = builtin_model("kane-mele", spin_orbit=0, rashba=0).hoppings
    path = write_hr(tmp_path / "a_hr.dat", Operator(real.translations, real.matrices[:, :2, :2]))
    model = read_model(path, 1)
    assert (model.orbitals, model.occupied, model.spin_source) == (4, 2, "doubled")
    assert electronic.spin_chern(model).value == 0
    # Two weakly coupled spinless layers are indistinguishable from two spins.
    bilayer = Operator.from_linear_combination(
        [1, 0.01], [real, Operator.from_on_site(build_gamma_matrix(1, 0))]
    )
    assert "give the spin order" in get_error_message(write_hr(path, bilayer), 2)
    assert read_model(path, 2, spin_order="spinless").orbitals == 8


@pytest.mark.parametrize("axes", [(1, 2), (0, 2)])
def test_the_vacuum_can_be_along_any_axis(tmp_path, axes):
    original = builtin_model("kane-mele")
    model = read_model(write_hr(tmp_path / "a_hr.dat", original.hoppings, axes), 2)
    assert_same_model(model, replace(original, centres=np.zeros((4, 2))))


def test_a_three_dimensional_model_is_refused(tmp_path):
    bulk = Operator(np.vstack([np.eye(3), -np.eye(3)]), np.array([build_gamma_matrix(0, 3)] * 6))
    assert "three-dimensional" in get_error_message(write_hr(tmp_path / "a_hr.dat", bulk, (0, 1, 2)), 2)


@pytest.mark.parametrize(
    "name", ["Bi_hr.dat", "Bi_wsvec.dat", "Bi.spn", "Bi_u.mat", "Bi_u_dis.mat", "Bi.eig", "Bi_centres.xyz"]
)
@pytest.mark.parametrize("kept_fraction", [0, 0.02, 0.6])
def test_error_names_truncated_file(directory, name, kept_fraction):
    content = (directory / name).read_bytes()
    (directory / name).write_bytes(content[: int(kept_fraction * len(content))])
    assert name in get_error_message(directory, 10)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("Bi_hr.dat", "0.002234", "********", "line 7"),
        ("Bi_hr.dat", "0.002234", "NaN", "line 7"),
        ("Bi_hr.dat", "0.002234", "0.902234", "0.45 eV"),
        ("Bi_hr.dat", "   -4   -2    0    1    1", "   -4   -2    0    2    1", "block 1"),
        ("Bi_hr.dat", "  16\n", "9000\n", "limit is 400"),
        ("Bi_wsvec.dat", "   -4   -2    0    1    1", "   -9   -2    0    1    1", "other translations"),
        ("Bi.win", "num_wann=16", "num_wann=18", "number of orbitals"),
        ("Bi.win", "0 0 12", "0 0", "three coordinates"),
        ("Bi.win", "end unit_cell_cart", "", "no end"),
        ("Bi.eig", "-11.675545846732", "-12.675545846732", "one run"),
    ],
)
def test_error_names_inconsistent_file(directory, name, old, new, message):
    replace_in_file(directory / name, old, new)
    text = get_error_message(directory, 10)
    assert name in text
    assert message in text


def test_missing_or_ambiguous_source_is_refused(directory):
    assert "does not exist" in get_error_message(directory / "Sb", 10)
    assert "no known suffix" in get_error_message(directory / "Bi.win", 10)
    assert "write_hr" in get_error_message(directory.parent, 10)
    shutil.copy(directory / "Bi_hr.dat", directory / "Sb_hr.dat")
    assert "several models (Bi, Sb)" in get_error_message(directory, 10)
    assert electronic.model_files(directory / "Sb") == [directory / "Sb_hr.dat"]


@pytest.fixture
def control(tmp_path):
    """A copy of the BHZ model with its wt.in."""
    return shutil.copytree(CASES / "control", tmp_path / "control")


def get_class(source, occupied=None):
    return electronic.label(read_model(source, occupied), K_SPACE_ONLY).topological_class


@pytest.mark.parametrize(
    ("name", "occupied"),
    [
        ("control", None),
        ("header_comment", None),
        ("extra_degeneracies", None),
        ("other_hr_name", None),
        ("sparse", None),
        ("wrapped_centres", 2),
    ],
)
def test_bhz_model_is_odd_in_each_file_variant(name, occupied, tmp_path):
    for path in electronic.model_files(CASES / name):  # The CLI reads a copy of only these files.
        shutil.copy(path, tmp_path)
    assert get_class(CASES / name, occupied) == get_class(tmp_path, occupied) == "odd"


@pytest.mark.parametrize(
    ("name", "occupied", "message"),
    [
        ("strong_3d_ti", 2, "three-dimensional"),
        ("doped_metal", None, "0.5 eV inside a band"),
        ("zeeman_field", None, "Add_Zeeman_Field = T"),
        ("real_kane_mele", 2, "give the spin order"),
    ],
)
def test_unsupported_model_is_refused_with_its_cause(name, occupied, message):
    assert message in get_error_message(CASES / name, occupied)


@pytest.mark.parametrize("suffix", [" ! comment", " 7 8 9", ", text"])
def test_rest_of_each_line_is_ignored_in_every_numeric_file(directory, bismuth, suffix):
    # Each file gets the suffix on its first and last lines, which cover every kind of record.
    for path in [*directory.glob("*.dat"), *directory.glob("*.mat"), *directory.glob("*.[esx][ipy][gnz]")]:
        lines = path.read_text().splitlines()
        for index in {*range(1, 8), *range(len(lines) - 8, len(lines))}:
            is_continued = path.name == "Bi_hr.dat" and index in (3, 4)  # The degeneracies span three lines.
            lines[index] += suffix * (bool(lines[index].strip()) and not is_continued)
        path.write_text("\n".join(lines))
    replace_in_file(directory / "Bi.win", "num_wann=16", "num_wann=16" + suffix)
    replace_in_file(directory / "Bi.win", "0 0 12", "0 0 12" + suffix)
    assert_same_model(read_model(directory, 10), bismuth)


def test_hoppings_beyond_the_declared_count_are_not_dropped(control):
    replace_in_file(control / "model_hr.dat", "4\n5\n", "4\n3\n")
    assert "more lines of numbers" in get_error_message(control)


@pytest.mark.parametrize(("package", "unit"), [("VASP", 1), ("OPENMX", 27.211386)])
def test_sparse_file_without_a_translation_count_sums_repeated_elements(control, package, unit):
    expected = read_model(control)
    table = np.loadtxt(control / "model_hr.dat", skiprows=4)
    table = np.tile(table[table[:, 5:].any(axis=1)] / [1, 1, 1, 1, 1, 2 * unit, 2 * unit], (2, 1))
    header = f"! title\n{len(table)} ! lines\n4 ! orbitals"
    np.savetxt(control / "model_hr.dat", table, ["%d"] * 5 + ["%.12f"] * 2, header=header, comments="")
    replace_in_file(control / "wt.in", "/", f"Is_Sparse = .true., Package = '{package}' /")
    assert_same_model(read_model(control), expected)


@pytest.mark.parametrize("name", ["model_hr.dat_symmetrised", "symmetrised/hoppings.dat"])
def test_hrfile_takes_precedence_over_other_hopping_files(control, name, tmp_path):
    (control / name).parent.mkdir(exist_ok=True)
    write_hr(control / name, builtin_model("bhz", mass=-3).hoppings)
    replace_in_file(control / "wt.in", "model_hr.dat", name)
    copy = tmp_path / "copy"
    copy.mkdir()
    for path in electronic.model_files(control):
        shutil.copy(path, copy)
    assert {get_class(source) for source in (control, control / "wt.in", copy)} == {"trivial"}
    assert get_class(control / "model_hr.dat", 2) == "odd"
    (control / name).unlink()
    assert f"Hrfile = '{name}'" in get_error_message(control)


@pytest.mark.parametrize(
    ("namelist", "assignment"),
    [
        ("&SYSTEM", "Electric_field_in_eVpA = 0.02"),
        ("&SYSTEM", "Symmetrical_Electric_field_in_eVpA = -1d-2"),
        ("&SYSTEM", "Bmagnitude = 10, Add_Zeeman_Field = .TRUE."),
        ("&SYSTEM", "Ntotch = 2.1"),
        ("&TB_FILE", "Orthogonal_Basis = F"),
        ("&TB_FILE", "Particle = phonon"),
        ("&TB_FILE", "KPorTB = KP"),
    ],
)
def test_wt_in_key_that_changes_the_model_is_refused_by_name(control, namelist, assignment):
    replace_in_file(control / "wt.in", namelist, f"{namelist} {assignment}")
    assert assignment.split(", ")[-1] in get_error_message(control)


def test_inactive_fields_and_unused_cards_of_wt_in_are_accepted(control):
    keys = "Add_Zeeman_Field = F, Zeeman_energy_in_eV = 0.5, Electric_field_in_eVpA = 0, Bz = 1, Ntotch = 2"
    replace_in_file(control / "wt.in", "NumOccupied = 2\nE_FERMI = 0", keys)
    replace_in_file(control / "wt.in", "LATTICE", "KPATH_BULK\nanything, 1,5 at all\nLATTICE")
    assert get_class(control) == "odd"


@pytest.mark.parametrize(("package", "order"), [("QE", "interleaved"), ("VASP", "block")])
def test_package_decides_the_spin_order_if_time_reversal_holds_in_both(control, package, order):
    matrices = [build_gamma_matrix(0, 0) / 8] * 2 + [np.eye(4)]
    hoppings = Operator(np.array([[1, 0], [-1, 0], [0, 0]]), np.array(matrices))
    write_hr(control / "model_hr.dat", hoppings)
    replace_in_file(control / "wt.in", "/", f"Package = '{package}' /")
    assert read_model(control, 2).spin_source == f"assumed {order}"


@pytest.mark.parametrize("fermi_energy", [-0.3, 0.26])
def test_light_doping_is_refused(tmp_path, fermi_energy):
    """The band edges are ±0.2 eV, at a k-point that the coarse grid misses."""
    model = builtin_model("bhz", mass=-1.8)
    phases = np.exp(2j * np.pi * model.hoppings.translations @ [1 / 48, 1 / 48])
    hoppings = Operator(model.hoppings.translations, model.hoppings.matrices * phases[:, None, None])
    path = write_hr(tmp_path / "a_hr.dat", hoppings)
    assert read_model(path, fermi_energy=0.19).occupied == 2
    assert "inside a band" in get_error_message(path, fermi_energy=fermi_energy)


def test_compensated_semimetal_keeps_its_invariants(tmp_path):
    tilt = Operator(np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]), np.array([np.eye(4)] * 4) * 0.6)
    hoppings = Operator.from_linear_combination([1, 1], [builtin_model("bhz").hoppings, tilt])
    energies = np.sort(hoppings.compute_eigenvalues(np.random.default_rng(0).random((4000, 2))), axis=None)
    model = read_model(write_hr(tmp_path / "a_hr.dat", hoppings), fermi_energy=np.median(energies))
    assert electronic.band_gaps(model).indirect < -0.1
    assert electronic.z2(model).value == 1


def stack_layers(hoppings, interlayer_matrix):
    translations = np.vstack([np.pad(hoppings.translations, ((0, 0), (0, 1))), [[0, 0, 1], [0, 0, -1]]])
    return Operator(translations, [*hoppings.matrices, interlayer_matrix, interlayer_matrix.conj().T])


def test_interlayer_coupling_is_measured_on_the_hamiltonian(tmp_path):
    """The interlayer term anticommutes with H(k), so it changes the band energies only at second order."""
    model = builtin_model("bhz")
    samples = model.hamiltonian(K)
    gammas = [build_gamma_matrix(first, second) for first in range(4) for second in range(4)]
    gamma = next(matrix for matrix in gammas if np.allclose(matrix @ samples, -samples @ matrix))
    path = write_hr(tmp_path / "a_hr.dat", stack_layers(model.hoppings, 0.1j * gamma), (0, 1, 2))
    assert "three-dimensional" in get_error_message(path, 2)


def test_weak_interlayer_coupling_is_refused_only_along_a_sampled_axis(tmp_path):
    hoppings = stack_layers(builtin_model("bhz").hoppings, 0.003 * np.eye(4))
    path = write_hr(tmp_path / "a_hr.dat", hoppings, (0, 1, 2))
    assert read_model(path, 2).energy_resolution == pytest.approx(0.024)
    (tmp_path / "a.win").write_text("mp_grid = 6 6 4")
    assert "three-dimensional" in get_error_message(path, 2)


@pytest.mark.parametrize("source", ["atoms_frac", "atoms_cart", "bohr", "wout", "xyz"])
def test_axis_with_one_k_point_requires_vacuum_if_the_atoms_are_known(tmp_path, source):
    path = write_hr(tmp_path / "a_hr.dat", builtin_model("bhz").hoppings)
    win = "mp_grid = 6 6 1\nbegin unit_cell_cart\n4 0 0\n0 4 0\n0 0 8\nend unit_cell_cart\n"
    (tmp_path / "a.win").write_text(win)
    assert read_model(path, 2).occupied == 2

    def write_atoms(height):
        filename, text = {
            "atoms_frac": ("a.win", f"{win}begin atoms_frac\nBi 0 0 0\nBi 0 0 {height / 8}\nend atoms_frac"),
            "atoms_cart": ("a.win", f"{win}begin atoms_cart\nBi 0 0 0\nBi 0 0 {height}\nend atoms_cart"),
            "bohr": (
                "a.win",
                f"{win}begin atoms_cart\nbohr\nBi 0 0 0\nBi 0 0 {height / 0.529177}\nend atoms_cart",
            ),
            "wout": (
                "a.wout",
                "Lattice Vectors (Ang)\na_1 4.000000 0.000000 0.000000\na_2 0.000000 4.000000 0.000000\n"
                "a_3 0.000000 0.000000 8.000000\n| Site Fractional Coordinate |\n+---+\n"
                f"| Bi 1 0.00000 0.00000 0.00000 |\n| Bi 2 0.00000 0.00000 {height / 8:.5f} |\n",
            ),
            "xyz": ("a_centres.xyz", "6\ntitle\n" + 4 * "X 0 0 0\n" + f"Bi 0 0 0\nBi 0 0 {height}\n"),
        }[source]
        (tmp_path / filename).write_text(text)

    write_atoms(-2.4)  # The layer crosses the cell boundary, and has 5.6 Å of vacuum.
    assert read_model(path, 2).occupied == 2
    write_atoms(3)
    message = get_error_message(path, 2)
    assert "bulk crystal with one k-point along a3" in message
    assert "5.00 Å" in message


def test_vacuum_is_the_uncoupled_one_of_two_axes_with_one_k_point(tmp_path):
    """An in-plane supercell vector may be longer than the vacuum axis, and be sampled only at Γ."""
    path = write_hr(tmp_path / "a_hr.dat", builtin_model("bhz").hoppings)
    cell = "begin unit_cell_cart\n4 0 0\n0 40 0\n0 0 20\nend unit_cell_cart"
    (tmp_path / "a.win").write_text(f"mp_grid = 12 1 1\n{cell}")
    assert get_class(path, 2) == "odd"
    write_hr(path, Operator(np.array([[0, 0], [1, 0], [-1, 0]]), [np.diag([-3, 3]), *[np.eye(2)] * 2]))
    assert "one k-point and no hoppings" in get_error_message(path, 1)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_spinless_chern_insulator_is_not_doubled_at_any_energy_scale(tmp_path, scale):
    hoppings = builtin_model("bhz").hoppings
    spin_up = Operator(hoppings.translations, scale * hoppings.matrices[:, :2, :2])
    model = read_model(write_hr(tmp_path / "a_hr.dat", spin_up), 1, spin_order="spinless")
    assert abs(electronic.chern(model).value) == 1


def test_fermi_level_in_a_gap_replaces_a_numoccupied_that_marks_none(control):
    replace_in_file(control / "wt.in", "NumOccupied = 2", "NumOccupied = 3")
    assert "occupation in the files is 3" in get_error_message(control)
    replace_in_file(control / "wt.in", "E_FERMI = 0", "E_FERMI = 0.1")
    assert get_class(control) == "odd"
    replace_in_file(control / "wt.in", "NumOccupied = 3\nE_FERMI = 0.1", "NumOccupied = 2\nE_FERMI = 1.5")
    assert "inside a band" in get_error_message(control)


def test_upper_case_wt_in_is_read(control):
    for path in list(control.iterdir()):
        path.rename(control / path.name.upper())
    assert {get_class(source) for source in (control, control / "WT.IN")} == {"odd"}


def test_layer_that_crosses_the_cell_boundary_is_two_dimensional(tmp_path):
    model = builtin_model("kane-mele")
    hoppings = stack_layers(model.hoppings, np.zeros((4, 4))).shift_orbitals(
        np.array([[0, 0, 0], [0, 0, 1]] * 2)
    )
    result = read_model(write_hr(tmp_path / "a_hr.dat", hoppings, (0, 1, 2)), 2)
    assert result.hamiltonian(K) == pytest.approx(model.hamiltonian(K), abs=1e-6)


def test_wrapped_centres_of_bismuth_are_recovered(directory, bismuth):
    cell = np.vstack([bismuth.cell, [0, 0, 12]])
    centres = np.loadtxt(directory / "Bi_centres.xyz", skiprows=2, usecols=(1, 2, 3))[:16]
    offset = centres[:8].mean(axis=0)  # The cell boundary then passes through the orbitals of one atom.
    wrapped = (centres - offset) @ np.linalg.inv(cell) % 1 @ cell
    np.savetxt(directory / "Bi_centres.xyz", wrapped, "X %f %f %f", header="16\ntitle", comments="")
    replace_in_file(directory / "Bi.win", "num_wann=16", "num_wann=16\ntranslate_home_cell = true")
    model = read_model(directory, 10)
    assert_same_model(replace(model, centres=model.centres - model.centres[0] + bismuth.centres[0]), bismuth)


def test_real_hoppings_are_spinful_if_the_win_file_says_so(tmp_path):
    shutil.copy(CASES / "real_kane_mele" / "m_hr.dat", tmp_path)
    (tmp_path / "m.win").write_text("spinors = true")
    assert get_class(tmp_path, 2) == "odd"


def test_real_collinear_magnet_is_not_doubled(tmp_path):
    hoppings = builtin_model("kane-mele", spin_orbit=0, rashba=0, staggering=1).hoppings
    magnet = Operator.from_linear_combination(
        [1, 0.4], [hoppings, Operator.from_on_site(build_gamma_matrix(3, 0))]
    )
    assert "give the spin order" in get_error_message(write_hr(tmp_path / "a_hr.dat", magnet), 2)


@pytest.mark.parametrize(("seedname", "win"), [("a", "spin = down"), ("wannier90.up", "num_wann = 2")])
def test_single_spin_channel_is_not_doubled_by_default(tmp_path, seedname, win):
    hoppings = builtin_model("kane-mele", spin_orbit=0, rashba=0).hoppings
    write_hr(tmp_path / f"{seedname}_hr.dat", Operator(hoppings.translations, hoppings.matrices[:, :2, :2]))
    (tmp_path / f"{seedname}.win").write_text(win)
    assert "one spin channel" in get_error_message(tmp_path, 1)
    assert read_model(tmp_path, 1, spin_order="spinless").spin_source == "doubled"


def test_projectability_window_of_bismuth_is_read(tmp_path):
    with tarfile.open(CASES / "projectability_window.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    label = electronic.label(read_model(tmp_path, 10), K_SPACE_ONLY)
    assert (label.topological_class, label.spin_source, label.spin_chern.value) == ("odd", "spn", 1)


@pytest.mark.programs("qe")
def test_run_of_wannier90_with_unused_bands_gives_the_exact_spin(tmp_path):
    """Two bands without projectability lie in the gap of the BHZ model."""
    model, k_points = builtin_model("bhz", coupling=0.2), np.indices((4, 4, 1)).reshape(3, -1).T / 4
    hamiltonians = [
        scipy.linalg.block_diag(matrix, 0.1, 0.1) for matrix in model.hamiltonian(k_points[:, :2])
    ]
    energies, states = np.linalg.eigh(hamiltonians)
    (tmp_path / "a.win").write_text(
        "num_wann = 4\nnum_bands = 6\nspinors = true\nmp_grid = 4 4 1\nnum_iter = 0\ndis_num_iter = 0\n"
        "auto_projections = true\n"
        "write_hr = true\nwrite_u_matrices = true\nsearch_shells = 200\n"
        "begin unit_cell_cart\n3 0 0\n0 3 0\n0 0 13\nend unit_cell_cart\n"
        "begin atoms_frac\nBi 0 0 0\nend atoms_frac\nbegin kpoints\n"
        + "".join(f"{x} {y} {z}\n" for x, y, z in k_points)
        + "end kpoints\n"
    )
    subprocess.run(["wannier90.x", "-pp", "a"], cwd=tmp_path, check=True)
    neighbours = (tmp_path / "a.nnkp").read_text().split("nnkpts")[1].splitlines()[2:-1]

    def format_complex(values):
        return "".join(f"{value.real:.12f} {value.imag:.12f}\n" for value in np.ravel(values))

    overlaps = ""
    for line in neighbours:
        left, right = (states[int(index) - 1] for index in line.split()[:2])
        overlaps += f"{line}\n{format_complex((left.conj().T @ right).T)}"
    projections = np.ndenumerate(states[:, :4].conj())
    spin = [scipy.linalg.block_diag(component.evaluate([0, 0]), 0, 0) for component in model.spin]
    bloch_spin = states.conj().mT[:, None] @ spin @ states[:, None]
    for suffix, text in {
        "mmn": f"title\n6 16 {len(neighbours) // 16}\n{overlaps}",
        "amn": "title\n6 16 4\n"
        + "".join(f"{m + 1} {n + 1} {k + 1} {format_complex(a)}" for (k, n, m), a in projections),
        "eig": "".join(
            f"{band + 1} {k + 1} {energy:.12f}\n" for (k, band), energy in np.ndenumerate(energies)
        ),
        "spn": "title\n6 16\n" + format_complex(bloch_spin.mT[:, :, *np.tril_indices(6)].mT),
    }.items():
        (tmp_path / f"a.{suffix}").write_text(text)
    subprocess.run(["wannier90.x", "a"], cwd=tmp_path, check=True)

    assert {path.suffix for path in electronic.model_files(tmp_path)} & {".chk", ".mat"} == {".chk"}
    assert_same_model(read_model(tmp_path, 2), model)
    (tmp_path / "a.chk").unlink()
    assert_same_model(read_model(tmp_path, 2), model)
    # With dis_froz_proj, Wannier90 4 excludes these two bands and stores the other rows contiguously.
    subspace = read_u_matrices(tmp_path / "a_u_dis.mat")[1]
    write_u_matrices(tmp_path / "a_u_dis.mat", k_points, subspace[:, [0, 1, 4, 5, 2, 3]].round(9).mT)
    assert_same_model(read_model(tmp_path, 2), model)
