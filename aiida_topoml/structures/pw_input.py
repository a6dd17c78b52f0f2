"""Reading the structure and the starting magnetisation of a pw.x input."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.io.espresso import label_to_symbol
from ase.spacegroup import Spacegroup, crystal
from ase.units import Bohr

from aiida_topoml.errors import require
from aiida_topoml.io.fortran import parse_logical, parse_namelist, parse_real, split_items
from aiida_topoml.numerics.arrays import FloatArray

# Keys that change the Hamiltonian or the filling, unless they are false or zero.
_UNSUPPORTED_FLAGS = ("lda_plus_u", "lelfield", "gate", "lfcp", "lgcscf", "trism", "twochem", "dmft", "sic")
_UNSUPPORTED_VALUES = re.compile(r"(tot_charge|b_field|esm_efield|sci_[cv]b|hubbard_(u|v|j0?))(\(.*\))?")
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_RHOMBOHEDRAL_GROUPS = (146, 148, 155, 160, 161, 166, 167)


def read_pw_input(text: str, filename: str) -> list[Atoms]:
    """Read a pw.x input, and raise `InputError` unless it describes a charge-neutral PBE calculation.

    :param text: The content of the input file.
    :param filename: The name to use in messages.
    :return: A list of one structure.
    """
    keys = parse_namelist(text, "control") | parse_namelist(text, "system")
    unsupported = [f"{key} = {value}" for key, value in keys.items() if _is_unsupported(key, keys)]
    unsupported += [f"the card {name}" for name in ("HUBBARD", "OCCUPATIONS") if _find_card(text, name)]
    require(
        not unsupported,
        f"{filename} has {', '.join(unsupported)}, which a PBE calculation of a neutral layer in zero field "
        "would ignore: remove that from the file, or give a Wannier model of your own calculation.",
    )
    return [parse_pw_structure(text)]


def parse_pw_structure(text: str) -> Atoms:
    """Parse `&SYSTEM` and the cards ATOMIC_SPECIES, ATOMIC_POSITIONS and CELL_PARAMETERS of a pw.x input.

    :param text: The content of the input file. Its other cards are not parsed.
    :raises ValueError: If the input is incomplete or ambiguous.
    """
    system = parse_namelist(text, "system")
    species_card, positions_card = _find_card(text, "ATOMIC_SPECIES"), _find_card(text, "ATOMIC_POSITIONS")
    if not (system and species_card and positions_card):
        raise ValueError("&SYSTEM, ATOMIC_SPECIES or ATOMIC_POSITIONS is missing")
    species = [line.replace(",", " ").split() for line in species_card[1 : 1 + int(system["ntyp"])]]
    labels = [row[0].lower() for row in species]
    rows = [line.replace(",", " ").split() for line in positions_card[1:]]
    rows = rows[: next((index for index, row in enumerate(rows) if row[0].lower() not in labels), len(rows))]
    if len(rows) != int(system["nat"]):
        raise ValueError(f"nat is {system['nat']}, but {len(rows)} lines of ATOMIC_POSITIONS name a species")
    for row in rows:
        if len(row) > 1 and re.fullmatch(r"\d+[a-zA-Z]", row[1]):
            raise ValueError(f"the Wyckoff label {row[1]} is not supported: give the three coordinates")
        if len(row) not in (4, 7) or not set(row[4:]) <= {"0", "1"}:
            raise ValueError(f"'{' '.join(row)}' is not a species with three coordinates")
    coordinates = np.array([[_evaluate_expression(item) for item in row[1:4]] for row in rows]).reshape(-1, 3)
    species_indices = [labels.index(row[0].lower()) for row in rows]
    symbols = [_get_element(row[0], row[2]) for row in species]
    if len({(symbol, row[2]) for symbol, row in zip(symbols, species, strict=True)}) > len(set(symbols)):
        raise ValueError("species of one element have different pseudopotentials, which is not supported")
    atoms = Atoms([symbols[index] for index in species_indices], pbc=True)
    _set_magnetisation(atoms, system, species_indices)

    unit = positions_card[0].lower()
    if "crystal_sg" in unit:
        return _expand_space_group(atoms, coordinates, system)
    atoms.cell, lattice_constant = _build_cell(system, _find_card(text, "CELL_PARAMETERS"))
    if "crystal" in unit:
        atoms.set_scaled_positions(coordinates)
    else:
        atoms.positions = coordinates * _get_length_unit(unit, lattice_constant)
    return atoms


def _is_unsupported(key: str, keys: dict[str, str]) -> bool:
    """Return whether the value of `key` changes the Hamiltonian or the filling."""
    value = keys[key].lower()
    return (
        (key in _UNSUPPORTED_FLAGS and parse_logical(value))
        or (bool(_UNSUPPORTED_VALUES.fullmatch(key)) and parse_real(value) != 0)
        # A dipole correction sets tefield with eamp = 0, and applies no field.
        or (key == "tefield" and parse_logical(value) and parse_real(keys.get("eamp", "0.001")) != 0)
        or (key == "input_dft" and value not in ("pbe", "none"))
        or (key == "constrained_magnetization" and value != "none")
    )


def _find_card(text: str, name: str) -> list[str]:
    """Return the non-empty lines of `text` from the heading of the card `name` onwards, without comments."""
    heading = re.search(rf"^[ \t]*{name}\b(?![ \t]*=)", text, re.IGNORECASE | re.MULTILINE)
    lines = re.sub("[!#].*", "", text[heading.start() :]).split("\n") if heading else []
    return [line for line in lines if line.strip(" \t,")]


def _evaluate_expression(item: str) -> float:
    """Evaluate a coordinate, which pw.x allows to be an expression with `+ - * / ^` and parentheses."""

    def evaluate_node(node: Any) -> float:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](evaluate_node(node.left), evaluate_node(node.right))
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS[type(node.op)](evaluate_node(node.operand))
        return float(node.value)

    if not re.fullmatch(r"[-+*/^().\deEdD]+", item):
        raise ValueError(f"the coordinate '{item}' is not a number or an arithmetic expression")
    source = re.sub(r"[\d.]+(?:[eEdD][-+]?\d+)?", lambda match: repr(parse_real(match[0])), item)
    return float(evaluate_node(ast.parse(source.replace("^", "**"), mode="eval").body))


def _get_element(label: str, pseudo_filename: str) -> str:
    """Return the element of a species. In pw.x the pseudopotential defines it, and `label` is arbitrary."""
    prefix = re.match(r"(?:\d+[-_])?([A-Za-z]{1,2})[-_.]", pseudo_filename)
    element = prefix[1].capitalize() if prefix else None
    if element not in atomic_numbers or element is None:
        return label_to_symbol(label)
    if label.capitalize().startswith(element) or not {label[:2].capitalize(), label[0].upper()} & {
        *atomic_numbers
    } - {"X"}:
        return element
    if label_to_symbol(label).lower() not in re.split("[^a-z]", pseudo_filename.lower()):
        raise ValueError(f"the species {label} has the pseudopotential {pseudo_filename} of another element")
    return label_to_symbol(label)


def _set_magnetisation(atoms: Atoms, system: dict[str, str], species_indices: list[int]) -> None:
    """Set the initial moments in µB and `info["magnetic"]` of `atoms`, if the run is spin-polarised.

    :param system: The &SYSTEM namelist.
    :param species_indices: The zero-based index in ATOMIC_SPECIES of each atom.
    """
    is_noncollinear = parse_logical(system.get("noncolin", "f")) or system.get("nspin") == "4"
    if system.get("nspin") != "2" and not is_noncollinear:
        return
    moments, polar, azimuth = (
        _get_array(system, key, max(species_indices) + 1)[species_indices]
        for key in ("starting_magnetization", "angle1", "angle2")
    )
    if abs(moments).max() < 1:  # pw.x then takes the values as fractions of the valence charge.
        moments = moments * [_count_valence_electrons(number) for number in atoms.numbers]
    if is_noncollinear:
        polar, azimuth = np.radians([polar, azimuth])
        directions = [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
        moments = (moments * directions).T
    if moments.any():
        atoms.set_initial_magnetic_moments(moments)
    # -10000 is pw.x's sentinel for unset.
    if parse_real(system.get("tot_magnetization", "0")) not in (0, -10000):
        atoms.info["magnetic"] = True


def _count_valence_electrons(number: int) -> int:
    """Estimate the valence as the electrons outside the noble-gas core and any filled d or f shell."""
    return number - max(core for core in (0, 2, 10, 18, 28, 36, 46, 54, 68, 78, 86) if core < number)


def _get_array(system: dict[str, str], key: str, length: int) -> FloatArray:
    """Return the first `length` elements of the real array `key` in the namelist `system`, 0 where unset."""
    keys = [key, *(f"{key}({index})" for index in range(2, length + 1))]
    return np.array([parse_real(system.get(name, "0")) for name in keys])


def _get_length_unit(heading: str, lattice_constant: float) -> float:
    """Return the unit in Å that the lower-case heading of a card names; the default is `alat`."""
    option = (
        re.sub(r"[\s{}()]|=.*", "", heading).removeprefix("atomic_positions").removeprefix("cell_parameters")
    )
    if option not in ("bohr", "angstrom", "angstroms", "alat", "", "cubic", "hexagonal"):
        raise ValueError(f"'{heading.strip()}' names an unknown unit")
    return Bohr if option == "bohr" else 1.0 if "angstrom" in option else lattice_constant


def _get_celldm(system: dict[str, str], ibrav: int) -> FloatArray:
    """Return `celldm` with its first element in Å, converted from A, B, C and the cosines if necessary.

    :param system: The &SYSTEM namelist.
    :param ibrav: The Bravais lattice index. The fourth element is cosBC if it is 14, and otherwise cosAB.
    """
    celldm = _get_array(system, "celldm", 6) * [Bohr, 1, 1, 1, 1, 1]
    a, b, c, cos_ab, cos_ac, cos_bc = (
        parse_real(system.get(key, "0")) for key in ("a", "b", "c", "cosab", "cosac", "cosbc")
    )
    if a and celldm[0]:
        raise ValueError("both celldm(1) and A are given")
    return np.array([a, b / a, c / a, cos_bc if ibrav == 14 else cos_ab, cos_ac, cos_ab]) if a else celldm


def _build_cell(system: dict[str, str], card: list[str]) -> tuple[FloatArray, float]:
    """Return the lattice vectors as rows and the lattice constant `alat`, both in Å.

    :param system: The &SYSTEM namelist.
    :param card: The lines from the heading CELL_PARAMETERS onwards, or an empty list if the card is absent.
    """
    ibrav = int(system["ibrav"])
    celldm = _get_celldm(system, ibrav)
    if bool(ibrav) == bool(card):
        raise ValueError(f"ibrav is {ibrav}, and the card CELL_PARAMETERS belongs with ibrav = 0 only")
    if card:
        vectors = np.array([[parse_real(item) for item in split_items(line)[:3]] for line in card[1:4]])
        cell = vectors * _get_length_unit(card[0].lower(), celldm[0] or Bohr)
        return cell, celldm[0] or float(np.linalg.norm(cell[0]))
    from qe_tools.parsers import PwInputFile

    # qe-tools has the table of Bravais lattices, but parses only a subset of the input syntax.
    keys = "".join(f"celldm({index}) = {value:.14f}\n" for index, value in enumerate([1, *celldm[1:]], 1))
    cards = "ATOMIC_SPECIES\nH 1.0 H.upf\nATOMIC_POSITIONS alat\nH 1.0 0.0 0.0\nK_POINTS gamma\n"
    structure = PwInputFile(f"&SYSTEM\nibrav = {ibrav}\n{keys}/\n{cards}").structure
    return np.array(structure["cell"]) / structure["positions"][0][0] * celldm[0], celldm[0]


def _expand_space_group(atoms: Atoms, coordinates: FloatArray, system: dict[str, str]) -> Atoms:
    """Generate the conventional cell of `space_group` from the inequivalent `atoms`.

    :param coordinates: The fractional positions of `atoms`, shape (atom_count, 3).
    :param system: The &SYSTEM namelist.
    """
    number, is_unique_b = int(system["space_group"]), parse_logical(system.get("uniqueb", "f"))
    a, b_ratio, c_ratio, *cosines = _get_celldm(system, 14 if number <= 2 else 0)
    angles, setting = np.degrees(np.arccos(cosines)).tolist(), int(system.get("origin_choice", 1))
    lengths = a * np.array([1, b_ratio if number < 75 else 1, c_ratio if number < 195 else 1])
    if 3 <= number <= 15:
        angles = [90, angles[1], 90] if is_unique_b else [90, 90, angles[0]]
    elif number in _RHOMBOHEDRAL_GROUPS:
        if not parse_logical(system.get("rhombohedral", "t")):
            raise ValueError("rhombohedral = .false. is not supported: give the rhombohedral axes")
        lengths, angles, setting = np.full(3, a), [angles[0]] * 3, 2
    elif number > 2:
        angles = [90, 90, 120 if 143 <= number <= 194 else 90]
    atoms.cell = [*lengths, *angles]
    atoms.set_scaled_positions(coordinates)
    if 3 <= number <= 15 and not is_unique_b:  # ASE's standard setting has the unique axis b.
        atoms.cell = atoms.cell[[0, 2, 1]]
    expanded = crystal(atoms, spacegroup=Spacegroup(number, setting), onduplicates="error")
    expanded.info = atoms.info
    return expanded
