"""Reader of WannierTools' wt.in: the hopping file, the occupation, the cell and the centres."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from aiida_topoml.electronic.readers.metadata import BOHR, ModelMetadata
from aiida_topoml.electronic.readers.records import parse_vectors, read_text, translate_parse_errors
from aiida_topoml.errors import require
from aiida_topoml.io.fortran import parse_logical, parse_namelist, parse_real, split_items
from aiida_topoml.numerics.arrays import FloatArray

_MIN_BOND_LENGTH = 0.7  # Å, slightly below the bond length of H2.
_MAX_ATOMS = 1000
_HARTREE = 27.211386246  # eV
_ZEEMAN_KEYS = ("zeeman_energy_in_ev", "bmagnitude", "bx", "by", "bz")
_INTERLEAVING_PACKAGES = re.compile("qe|quantum-?espresso|pwscf|vasp6", re.IGNORECASE)


def read_namelists(path: Path) -> dict[str, str]:
    """Read the values of `&TB_FILE` and `&SYSTEM` by lower-case key, from the wt.in at `path`."""
    text = read_text(path)
    return parse_namelist(text, "tb_file") | parse_namelist(text, "system")


def read_hopping_format(path: Path) -> tuple[bool, float]:
    """Read from the wt.in at `path` whether its hopping file is sparse, and that file's energy unit in eV.

    :raises InputError: If a key makes the Hamiltonian differ from the content of the hopping file.
    """
    keys = read_namelists(path)
    with translate_parse_errors(path, "its fields"):
        has_zeeman_field = parse_logical(keys.get("add_zeeman_field", "f"))
        unsupported = {
            "Add_Zeeman_Field": has_zeeman_field
            and any(parse_real(keys.get(key, "0")) for key in _ZEEMAN_KEYS),
            "Electric_field_in_eVpA": parse_real(keys.get("electric_field_in_evpa", "0")),
            "Symmetrical_Electric_field_in_eVpA": parse_real(
                keys.get("symmetrical_electric_field_in_evpa", "0")
            ),
            "Orthogonal_Basis": not parse_logical(keys.get("orthogonal_basis", "t")),
            "Particle": "electron" not in keys.get("particle", "electron").lower(),
            "KPorTB": "kp" in keys.get("kportb", "").lower(),
            "Is_Hrfile": not parse_logical(keys.get("is_hrfile", "t")),
        }
    assignments = [f"{name} = {keys[name.lower()]}" for name, is_set in unsupported.items() if is_set]
    require(
        not assignments,
        f"{path.name} has {', '.join(assignments)}, which is not supported: only orthogonal electronic "
        "hoppings without added fields are read; remove it, and add any field term to the hoppings",
    )
    is_sparse = any(parse_logical(keys.get(key, "f")) for key in ("is_sparse", "is_sparse_hr"))
    return is_sparse, _HARTREE if is_sparse and keys.get("package") == "OPENMX" else 1.0


def read_wt_in(path: Path, orbital_count: int) -> ModelMetadata:
    """Read the metadata in a wt.in. Cards that describe WannierTools' own calculations are not parsed.

    :param orbital_count: The number of orbitals of the hopping file.
    """
    keys = read_namelists(path)
    lines = [line.strip() for line in re.sub(r"[!#].*", "", read_text(path)).split("\n") if line.strip()]

    def find_card(*names: str) -> list[str]:
        """Return the lines after the heading of a card, up to the end of the file."""
        start = next((i for i, line in enumerate(lines) if line.split()[0].upper() in names), len(lines))
        return lines[start + 1 :]

    with translate_parse_errors(path, "NumOccupied, Ntotch, SOC or E_FERMI"):
        has_spinors = int(keys["soc"]) > 0 if "soc" in keys else None
        fermi_energy = parse_real(keys["e_fermi"]) if "e_fermi" in keys else None
        filling = parse_real(keys.get("ntotch", "0")) / (1 if has_spinors else 2)
        occupied = int(keys.get("numoccupied", "0")) or round(filling)
    require(
        not filling or abs(filling - occupied) < 1e-3,
        f"{path.name} has Ntotch = {keys.get('ntotch')}, which fills {filling:g} bands and not {occupied}: "
        "a doped model is a metal; remove Ntotch to use the undoped one",
    )
    with translate_parse_errors(path, "the LATTICE card"):
        card = find_card("LATTICE")
        require(len(card) >= 4, f"{path.name} has no complete LATTICE card: give a unit and three vectors")
        unit = {"A": 1.0, "B": BOHR}.get(card[0][0].upper())
        if unit is None:
            raise ValueError(f"'{card[0]}' is neither Angstrom nor Bohr")
        cell = parse_vectors(card[1:4]) * unit

    def convert_to_cartesian(coordinate_type: str, coordinates: FloatArray) -> FloatArray:
        if coordinate_type[0].upper() not in "CD":
            raise ValueError(f"'{coordinate_type}' is neither Direct nor Cartesian")
        return coordinates @ cell if coordinate_type[0].upper() == "D" else coordinates * unit

    symbols = sites = centres = None
    notes: tuple[str, ...] = ()
    with translate_parse_errors(path, "the WANNIER_CENTRES card"):
        if card := find_card("WANNIER_CENTRES", "WANNIER_CENTERS"):
            centres = convert_to_cartesian(card[0], parse_vectors(card[1 : 1 + orbital_count]))
            if len(centres) < orbital_count:
                raise ValueError(f"it has {len(centres)} centres for {orbital_count} orbitals")
    with translate_parse_errors(path, "the ATOM_POSITIONS and PROJECTORS cards"):
        if card := find_card("ATOM_POSITIONS"):
            atom_count = int(split_items(card[0])[0])
            if not 0 < atom_count <= min(len(card) - 2, _MAX_ATOMS):
                raise ValueError(f"the number of atoms is {atom_count}, and 1 to {_MAX_ATOMS} must follow it")
            symbols = tuple(split_items(line)[0] for line in card[2 : 2 + atom_count])
            coordinates = parse_vectors(card[2 : 2 + atom_count], 1)
            positions = convert_to_cartesian(card[1], coordinates)
            if (
                pdist(positions).min(initial=np.inf)
                < _MIN_BOND_LENGTH
                < pdist(coordinates @ cell).min(initial=np.inf)
            ):
                positions = coordinates @ cell
                notes = (f"{path.name} has Cartesian positions that overlap: they were read as fractional.",)
            if centres is None and (card := find_card("PROJECTORS", "PROJECTOR")):
                items = [item for line in card[:atom_count] for item in split_items(line)]
                counts = [int(item) for item in items[:atom_count]]
                if (
                    len(counts) < atom_count
                    or min(counts) < 0
                    or orbital_count not in (sum(counts), 2 * sum(counts))
                ):
                    raise ValueError(
                        f"the projectors {counts} do not fit {atom_count} atoms and {orbital_count} orbitals"
                    )
                sites = np.repeat(positions, counts, axis=0)
    return ModelMetadata(
        path.name,
        cell=cell,
        centres=centres,
        projector_sites=sites,
        symbols=symbols,
        has_spinors=has_spinors,
        pair_order=(
            ("interleaved" if _INTERLEAVING_PACKAGES.search(keys["package"]) else "block")
            if "package" in keys
            else None
        ),
        occupied=occupied or None,
        fermi_energy=fermi_energy,
        notes=notes,
    )
