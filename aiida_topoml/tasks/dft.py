"""The tasks between the runs of pw.x and wannier90.x. A task that ends the WorkChain returns the `label`."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ase import Atoms

from aiida_topoml import structures
from aiida_topoml.dft import cutoff, fit, magnetism, namelists, wannier
from aiida_topoml.dft.orbitals import Orbitals
from aiida_topoml.dft.plan import Plan, adopt_cell, count_electrons, make_plan, refine_plan
from aiida_topoml.dft.projection import (
    Projection,
    compute_projection,
    parse_neighbours,
    write_wannier90_files,
)
from aiida_topoml.dft.pseudo import Pseudopotential, parse_pseudo
from aiida_topoml.dft.settings import DftSettings, StructureSettings
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.labels import build_label_without_model
from aiida_topoml.electronic.settings import Status
from aiida_topoml.errors import require
from aiida_topoml.io.files import Files
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.tasks.base import KMesh, KPoints, Outputs, task

_SAVE_DIRECTORY = "out/aiida.save"  # The path that aiida-quantumespresso configures.
_read_structures_cached = lru_cache(1)(structures.read_structures)  # A campaign reads one file many times.
_parse_pseudo_cached = lru_cache(16)(parse_pseudo)


def parse_pseudos(files: dict[str, Files]) -> dict[str, Pseudopotential]:
    """Parse UPF files, and return the pseudopotentials by element."""
    pseudos = [_parse_pseudo_cached(content, name) for ((name, content),) in files.values()]
    return {pseudo.element: pseudo for pseudo in pseudos}


def _build_label(
    plan: Plan, status: Status, reason: str, order: magnetism.MagneticOrder | None = None
) -> Outputs:
    label = build_label_without_model(status, reason, plan.layer.formula, plan.electrons)
    moment, gain = (
        (order.moment, order.energy_gain) if order else (plan.magnetic_moment, plan.magnetic_moment)
    )
    return {"label": replace(label, magnetic_moment=moment, magnetic_energy_gain=gain)}


def _check_electron_count(plan: Plan) -> Outputs:
    """Return the `plan`, or the `label` if the electron count is odd."""
    if plan.electrons % 2 == 0:
        return {"plan": plan}
    kind = "a metal or a magnet" if plan.magnetic_moment is None else "a metal, or orders in a larger cell"
    reason = f"it is {kind}: its cell has an odd number of electrons, {plan.electrons}"
    return _build_label(plan, "not_applicable", reason)


def _check_gap(plan: Plan, energies: FloatArray, occupied: int, settings: DftSettings) -> Outputs:
    """Return a `label` if the DFT bands are metallic or their gap is unconverged, and otherwise `{}`.

    :param plan: The source of the actual and the converged cutoff.
    :param energies: DFT energies in eV, shape (k_count, band_count).
    :param occupied: The number of occupied bands.
    :param settings: Passed to `get_metal_reason`.
    """
    if reason := fit.get_metal_reason(energies, occupied, settings):
        return _build_label(plan, "not_applicable", reason)
    gap = (energies[:, occupied] - energies[:, occupied - 1]).min()
    if plan.cutoff >= plan.converged_cutoff or gap >= cutoff.UNCONVERGED_MIN_GAP:
        return {}
    reason = (
        f"the direct gap of {1e3 * gap:.3g} meV is within the error of the cutoff of {plan.cutoff:g} Ry: "
        f"use at least {plan.converged_cutoff:g} Ry"
    )
    return _build_label(plan, "undetermined", reason)


@task(version=2, output="structure")
def parse_structure(file: Files, settings: StructureSettings) -> Atoms:
    """Return the layer in `file`, rotated into the xy plane, with 15 Å of vacuum and magnetic metadata."""
    ((name, content),) = file
    atoms = structures.select_structure(_read_structures_cached(content, name), settings.select, name)
    return structures.find_layer(atoms).to_atoms(15.0)


@task(version=2)
def plan_layer(
    settings: DftSettings, structure: Atoms, scf_structure: Atoms | None = None, **pseudos: Files
) -> Outputs:
    """Return the first `plan`, or the `label` if the electron count is odd and no magnetic check is due.

    The runs are planned for the layer in `structure` with `settings`. `scf_structure` is the cell of an
    existing scf run, to use in place of the standard cell. `pseudos` has a UPF file for each element X, on
    the link `pseudo_X`.
    """
    layer, parsed = structures.find_layer(structure), parse_pseudos(pseudos)
    missing = ", ".join(sorted(set(layer.symbols) - set(parsed)))
    require(not missing, f"There is no pseudopotential for {missing}: add one.")
    structures.validate_bonds(layer)
    plan, used_pseudos = make_plan(layer, parsed, settings), [parsed[symbol] for symbol in set(layer.symbols)]
    cutoff.validate_cutoff(plan.cutoff, used_pseudos)
    plan = replace(plan, converged_cutoff=cutoff.get_required_cutoff(used_pseudos, cutoff.CONVERGED_ERROR))
    if scf_structure is not None:
        plan = adopt_cell(plan, scf_structure)
    if settings.bands and settings.projections:
        spinor_count = 2 * len(Orbitals(plan, parsed).find_indices(settings.projections))
        band_count = settings.bands[1] - settings.bands[0] + 1
        require(
            spinor_count == band_count,
            f"The projections give {spinor_count} spinors for {band_count} bands: make the two equal.",
        )
    if settings.magnetic_check:
        magnetic_layer = structures.standardise_layer(layer)
        count_electrons(magnetic_layer, parsed)
        plan = replace(plan, magnetic_layer=magnetic_layer)
    return {"plan": plan} if magnetism.is_check_pending(plan) else _check_electron_count(plan)


@task(version=1)
def prepare_magnetic_run(plan: Plan, name: str, **pseudos: Files) -> Outputs:
    """Return the `structure`, `parameters` and `kpoints` of one run of the magnetic check.

    :param name: The name of the run, such as "ferromagnetic".
    """
    assert plan.magnetic_layer is not None
    atoms, parameters = magnetism.build_run_inputs(plan.magnetic_layer, parse_pseudos(pseudos), name)
    kpoints = KMesh(magnetism.get_k_grid(plan.magnetic_layer, name))
    return {"structure": atoms, "parameters": parameters, "kpoints": kpoints}


@task(version=1)
def judge_magnetism(plan: Plan, **runs: dict) -> Outputs:
    """Return a `label` for a magnetic or undetermined layer, or else the `plan` with a moment of 0.

    :param runs: The output parameters of each run of the magnetic check, by name.
    """
    assert plan.magnetic_layer is not None
    states = {name: magnetism.read_spin_state(runs[name], plan) for name in runs}
    order = magnetism.find_magnetic_order(states)
    if order and order.is_stable:
        gain = f"{order.energy_gain:.3g} eV"
        reason = f"it is a magnet: {order.description} lies {gain} below the non-magnetic state"
        return _build_label(plan, "not_applicable", reason, order)
    if names := ", ".join(name for name, state in states.items() if not state.is_converged):
        reason = (
            f"the magnetic check did not converge ({names}): change electron_maxstep or mixing_beta in "
            "magnetism.pw.parameters"
        )
        return _build_label(plan, "undetermined", reason)
    if order:
        reason = (
            f"its ground state is not resolved: {order.description} differs from the non-magnetic state by "
            f"{abs(1e3 * order.energy_gain):.0f} meV, which is within the error of the k-grid and the cutoff"
        )
        return _build_label(plan, "undetermined", reason)
    if plan.magnetic_layer.is_magnetic and plan.electrons % 2 == 0:
        reason = (
            "its file marks it as magnetic, but PBE finds no magnetic order in its cell: give a magnetic "
            "supercell with initial moments, or remove the mark"
        )
        return _build_label(plan, "undetermined", reason)
    return _check_electron_count(replace(plan, magnetic_moment=0.0))


@task(version=2)
def scf_inputs(plan: Plan) -> Outputs:
    """Return the cell of the `layer`, and the `scf_parameters` and `scf_kpoints` of the scf run."""
    positions, cell = plan.layer.positions.round(10) + 0.0, plan.cell.round(10) + 0.0
    return {
        "layer": Atoms(plan.layer.symbols, positions, cell=cell, pbc=(True, True, False)),
        "scf_parameters": namelists.get_scf_parameters(plan),
        "scf_kpoints": KMesh(plan.grid),
    }


@task(version=2)
def find_gap(settings: DftSettings, plan: Plan, bands: FloatArray) -> Outputs:
    """Return a `label` if the scf `bands` are metallic or their gap is unconverged, and otherwise `{}`.

    `plan` gives the electron count and the cutoff, and `settings` whether a semimetal is accepted.
    """
    return _check_gap(plan, bands, plan.electrons, settings)


@task(version=2)
def grid_inputs(plan: Plan) -> Outputs:
    """Return the inputs of the nscf and check runs of pw.x, and of the wannier90.x preprocessing run.

    The outputs are `nscf_parameters`, `nscf_kpoints`, `check_parameters`, `wannier90_parameters` and
    `wannier90_kpoints`.
    """
    return {
        "nscf_parameters": namelists.get_nscf_parameters(plan),
        "nscf_kpoints": KPoints(plan.k),
        "check_parameters": namelists.get_check_parameters(plan),
        "wannier90_parameters": wannier.get_wannier90_parameters(plan, function_count=2),
        "wannier90_kpoints": KPoints(build_k_grid(*plan.grid)),
    }


@task(version=1, remote=True)
def project_states(settings: DftSettings, plan: Plan, states: Path, nnkp: Files, **pseudos: Files) -> Outputs:
    """Project the nscf states on the model subspace; return `projection` and `wannier90_parameters`.

    It writes the input files of wannier90.x to the working directory, so it runs only as a job.

    `states` is the directory of the nscf run of `plan`, and `nnkp` the neighbour list of wannier90.x.
    `settings` selects the bands and the projections. `pseudos` has a UPF file for each element X, on the link
    `pseudo_X`.
    """
    neighbours = parse_neighbours(nnkp[0][1])
    projection, overlaps = compute_projection(
        plan, settings, parse_pseudos(pseudos), states / _SAVE_DIRECTORY, neighbours
    )
    write_wannier90_files(Path.cwd(), projection, neighbours, overlaps)
    return {
        "projection": projection,
        "wannier90_parameters": wannier.get_wannier90_parameters(plan, len(projection.centres)),
    }


def _build_model(plan: Plan, projection: Projection, localised: Files) -> TightBinding:
    return wannier.build_model(plan, projection, *wannier.read_localisation(plan, dict(localised)))


@task(version=1, output="check_kpoints")
def choose_points(settings: DftSettings, plan: Plan, projection: Projection, localised: Files) -> KPoints:
    """Return the off-grid k-points at which the model is compared with DFT.

    The model is built from `plan`, `projection` and `localised`, the retrieved files of wannier90.x.
    `settings` gives the number of grid midpoints to check.
    """
    model = _build_model(plan, projection, localised)
    return KPoints(fit.select_check_points(plan, model, settings.check_points))


@task(version=2)
def judge_model(
    settings: DftSettings,
    plan: Plan,
    projection: Projection,
    localised: Files,
    kpoints: FloatArray,
    bands: FloatArray,
) -> Outputs:
    """Return the `fit`, with the accepted `model`, the next `plan`, or the `label` if there is no model.

    The model is built from the input `plan`, `projection` and `localised`, the retrieved files of
    wannier90.x. It is compared with the DFT energies `bands` at the check points `kpoints`. `settings` gives
    the tolerance and the maximum number of attempts.
    """
    model = _build_model(plan, projection, localised)
    band_fit = fit.compare_bands(plan, projection, model, kpoints, bands, settings.tolerance)
    if outputs := _check_gap(plan, band_fit.dft, model.occupied, settings):
        return {"fit": replace(band_fit, reason=outputs["label"].reason)} | outputs
    if band_fit.reason is None:
        outputs = {"model": wannier.finalize_model(model, float(band_fit.errors.max()), settings.bands)}
    elif plan.attempt < settings.attempts:
        outputs = {"plan": refine_plan(plan)}
    else:
        reason = "no Wannier model was accepted: on a {}×{} grid, {}".format(*plan.grid, band_fit.reason)
        outputs = _build_label(plan, "undetermined", reason)
    return {"fit": band_fit} | outputs
