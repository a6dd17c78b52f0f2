"""Comparison of unfolded states with full-grid results of pw.x and pw2wannier90.x."""

import subprocess
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms

from aiida_topoml.dft.namelists import get_nscf_parameters, get_scf_parameters
from aiida_topoml.dft.plan import make_plan
from aiida_topoml.dft.projection import compute_overlaps, parse_neighbours
from aiida_topoml.dft.pseudo import parse_pseudo
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.dft.states import Wavefunctions
from aiida_topoml.dft.symmetry import get_irreducible_indices, get_symmetry_operations
from aiida_topoml.electronic.readers.spn import read_spn
from aiida_topoml.numerics.arrays import conjugate_transpose
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.structures import find_layer, honeycomb

pytestmark = pytest.mark.programs("qe")


def build_puckered_layer(formula):
    """Return the structure of black phosphorus, which has a glide plane and a screw axis."""
    positions = [[0, 0.07, 0.07], [0, -0.07, -0.07], [0.5, 0.43, 0.07], [0.5, 0.57, -0.07]]
    return Atoms(formula, scaled_positions=positions, cell=[4.3, 4.75, 20], pbc=True)


def run_pw(directory, plan, parameters, k, upf_directory):
    parameters["CONTROL"] |= {"prefix": "aiida", "outdir": "out", "pseudo_dir": str(upf_directory)}
    atoms = Atoms(plan.layer.numbers, plan.layer.positions, cell=plan.cell, pbc=True)
    ase.io.write(
        directory / "pw.in",
        atoms,
        "espresso-in",
        input_data={name.lower(): values for name, values in parameters.items()},
        pseudopotentials={symbol: f"{symbol}.upf" for symbol in plan.layer.symbols},
        kpts=(*plan.grid, 1) if k is None else np.column_stack([k, 0 * k[:, 0], 1 + 0 * k[:, 0]]),
    )
    subprocess.run(["pw.x", "-in", "pw.in"], cwd=directory, check=True, capture_output=True)


def run_pw2wannier90(directory, plan, k):
    def format_rows(values):
        return "\n".join(" ".join(map(str, row)) for row in values)

    (directory / "w.win").write_text(
        f"num_wann {plan.bands}\nspinors true\nauto_projections true\n"
        f"mp_grid {plan.grid[0]} {plan.grid[1]} 1\n"
        f"begin unit_cell_cart\n{format_rows(plan.cell)}\nend unit_cell_cart\n"
        f"begin kpoints\n{format_rows(np.pad(k, ((0, 0), (0, 1))))}\nend kpoints\n"
    )
    subprocess.run(["wannier90.x", "-pp", "w"], cwd=directory, check=True)
    (directory / "p2w.in").write_text(
        "&inputpp prefix='aiida', outdir='out', seedname='w', write_amn=.false., scdm_proj=.true.,"
        " write_spn=.true. /\n"
    )
    subprocess.run(["pw2wannier90.x", "-in", "p2w.in"], cwd=directory, check=True, capture_output=True)
    neighbours = parse_neighbours((directory / "w.nnkp").read_bytes())
    values = np.array((directory / "w.mmn").read_text().split("\n", 2)[2].split(), float).reshape(
        len(neighbours), -1
    )
    overlaps = (values[:, 5::2] + 1j * values[:, 6::2]).reshape(-1, plan.bands, plan.bands).swapaxes(1, 2)
    return neighbours, overlaps, read_spn(directory / "w.spn")


@pytest.mark.parametrize(
    ("atoms", "grid", "has_fractional_translation"),
    [
        (honeycomb("BiSb", 4.24, 1.69), (3, 3), False),
        (build_puckered_layer("BiSbSbBi"), (4, 3), True),
        (build_puckered_layer("Sb4"), (3, 4), True),
    ],
    ids=["polar", "screw", "centrosymmetric-glide"],
)
def test_overlaps_and_spin_are_those_of_pw2wannier90(
    atoms, grid, has_fractional_translation, tmp_path, upf_directory
):
    layer = find_layer(atoms)
    pseudos = {
        name: parse_pseudo((upf_directory / f"{name}.upf").read_bytes(), name) for name in layer.symbols
    }
    plan, k = make_plan(layer, pseudos, DftSettings(cutoff=9, vacuum=8)), build_k_grid(*grid)
    group, occupied = get_symmetry_operations(plan.layer), plan.electrons
    assert any(abs(operation.translation).max() > 0.1 for operation in group) == has_fractional_translation
    plan = replace(plan, grid=grid, bands=occupied + 2, k=k[get_irreducible_indices(k, group)])
    assert len(plan.k) <= len(k) / 2

    run_pw(tmp_path, plan, get_scf_parameters(plan), None, upf_directory)
    run_pw(tmp_path, plan, get_nscf_parameters(plan), plan.k, upf_directory)
    wavefunctions = Wavefunctions(tmp_path / "out" / "aiida.save", plan)
    unfolded = [wavefunctions.unfold_states(point) for point in k]
    run_pw(tmp_path, plan, get_nscf_parameters(plan), k, upf_directory)
    read_states = Wavefunctions(tmp_path / "out" / "aiida.save", replace(plan, k=k)).read_states
    neighbours, overlaps, spin = run_pw2wannier90(tmp_path, plan, k)

    # The occupied states span the same space, in another gauge.
    gauge = np.array(
        [
            read_states(index).compute_overlap(states)[:occupied, :occupied]
            for index, states in enumerate(unfolded)
        ]
    )
    np.testing.assert_allclose(np.linalg.svd(gauge)[1], 1, atol=1e-4)
    actual = compute_overlaps(unfolded.__getitem__, neighbours)[:, :occupied, :occupied]
    transformed = gauge[neighbours[:, 0]] @ actual @ conjugate_transpose(gauge[neighbours[:, 1]])
    np.testing.assert_allclose(transformed, overlaps[:, :occupied, :occupied], atol=3e-3)
    actual = np.array([states.compute_spin()[:, :occupied, :occupied] for states in unfolded])
    np.testing.assert_allclose(
        gauge[:, None] @ actual @ conjugate_transpose(gauge)[:, None],
        spin[..., :occupied, :occupied],
        atol=3e-3,
    )
