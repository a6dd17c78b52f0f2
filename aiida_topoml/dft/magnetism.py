"""The magnetic check: collinear scalar-relativistic runs that test whether a layer orders magnetically.

Every run starts from atomic densities, because the non-magnetic density is a fixed point of the scf loop.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Rydberg

from aiida_topoml.dft.cutoff import MAGNETIC_CHECK_ERROR, get_required_cutoff
from aiida_topoml.dft.namelists import MAX_THRESHOLD, Namelists
from aiida_topoml.dft.plan import Plan, count_electrons, get_reciprocal_lengths
from aiida_topoml.dft.pseudo import Pseudopotential
from aiida_topoml.numerics.arrays import FloatArray
from aiida_topoml.structures import Layer

DECLARED, FERROMAGNETIC, ANTIFERROMAGNETIC = "declared", "ferromagnetic", "antiferromagnetic"
NON_MAGNETIC = "non_magnetic"
FINE = "_fine"  # The suffix of a run that is repeated on a denser grid.

_VACUUM = 10.0  # Å
_F_BLOCK = [*range(57, 72), *range(89, 104)]
_OPEN_SHELL = [*range(21, 30), *range(39, 48), *range(72, 80), *_F_BLOCK]  # Groups 3 to 11.
_LAST_LIGHT_ELEMENT = 18
# The non-magnetic gap in eV above which a main-group layer is taken to be stable against spin polarisation.
_STABLE_GAP, _STABLE_GAP_OF_HEAVY_ELEMENTS = 2.0, 0.4
_K_SPACING = 0.35  # Å⁻¹
_SCF_THRESHOLD = 1e-5  # Ry per atom
_MIN_MOMENT = 0.1  # µB per cell; a smaller absolute magnetisation is unconverged noise.
_LOCAL_MOMENT = 0.5  # µB per cell
# Energies in eV per primitive cell. A gain below `_COARSE_RESOLUTION` is recomputed on the fine grid. One
# below `_FINE_RESOLUTION` is not resolved at the reduced cutoff and without spin-orbit coupling.
_COARSE_RESOLUTION, _FINE_RESOLUTION = 0.05, 0.005


@dataclass(frozen=True)
class SpinState:
    """The result of one pw.x run of the magnetic check, per primitive cell."""

    energy: float  # eV
    net_moment: float  # µB
    absolute_moment: float  # µB
    is_converged: bool = True


@dataclass(frozen=True)
class MagneticOrder:
    """The lowest-energy spin-polarised state of the magnetic check, per primitive cell."""

    moment: float  # µB: the net moment of a ferromagnet, and otherwise the absolute magnetisation
    energy_gain: float  # eV below the non-magnetic state
    is_stable: bool  # Whether the gain exceeds the resolution of the check on every k-grid.
    description: str


def needs_magnetic_check(layer: Layer, gap: float | None = None) -> bool:
    """Return whether magnetic order could invalidate the label of a layer.

    A layer of main-group elements from period 4 on needs the check only once its gap is known to be small.

    :param layer: The layer, with the magnetic metadata of its file.
    :param gap: Its non-magnetic indirect gap in eV, or None if that is not known.
    """
    if layer.is_magnetic or np.any(layer.magnetic_moments) or np.isin(layer.numbers, _OPEN_SHELL).any():
        return True
    if layer.numbers.min() <= _LAST_LIGHT_ELEMENT:
        return gap is None or gap < _STABLE_GAP
    return gap is not None and gap < _STABLE_GAP_OF_HEAVY_ELEMENTS


def is_check_pending(plan: Plan, gap: float | None = None) -> bool:
    """Return whether the magnetic check of a plan is enabled, has not run, and is needed at this `gap`."""
    layer = plan.magnetic_layer
    return layer is not None and plan.magnetic_moment is None and needs_magnetic_check(layer, gap)


def get_initial_moments(layer: Layer) -> dict[str, FloatArray]:
    """Return the initial moment of each atom in µB, for each spin-polarised run in order.

    Transition metals start in a high-spin state, since a low-spin state can be a separate local minimum.
    """
    is_open_shell = np.isin(layer.numbers, _OPEN_SHELL)
    moments = np.where(is_open_shell, 4.0, 0.5 if is_open_shell.any() else 1.0)
    moments[np.isin(layer.numbers, _F_BLOCK)] = 7.0
    starts = {FERROMAGNETIC: moments}
    if layer.magnetic_moments is not None and layer.magnetic_moments.any():
        # Rounding away from zero limits the number of species in pw.x.
        declared = layer.magnetic_moments
        starts = {DECLARED: np.sign(declared) * np.ceil(abs(declared) - 1e-6) + 0.0} | starts
    sites = np.flatnonzero(is_open_shell if is_open_shell.any() else layer.numbers)
    if len(sites) > 1:
        # The lowest eigenvector of a short-range antiferromagnetic coupling gives neighbours opposite signs.
        distances = layer.to_atoms(_VACUUM)[sites].get_all_distances(mic=True)
        mode = np.linalg.eigh(np.exp(-2 * distances) * (distances > 0))[1][:, 0]
        starts[ANTIFERROMAGNETIC] = np.zeros(len(moments))
        starts[ANTIFERROMAGNETIC][sites] = (
            np.where(mode * mode[abs(mode).argmax()] > 0, 1, -1) * moments[sites]
        )
    return starts


def get_k_grid(layer: Layer, run_name: str) -> tuple[int, int]:
    """Return the k-grid of a run, which is twice as dense if `run_name` has the suffix `FINE`."""
    sizes = np.maximum(np.ceil(get_reciprocal_lengths(layer).round(4) / _K_SPACING), 2)
    first, second = sizes * (2 if run_name.endswith(FINE) else 1)
    return int(first), int(second)


def build_run_inputs(
    layer: Layer, pseudos: dict[str, Pseudopotential], run_name: str
) -> tuple[Atoms, Namelists]:
    """Return the structure and the pw.x namelists of a run. Atoms with one tag form a kind, such as Fe1.

    :param layer: The layer to check, which determines the initial moments.
    :param pseudos: The pseudopotential of each element.
    :param run_name: A result of `select_next_run`.
    """
    atoms = replace(layer, magnetic_moments=None, is_magnetic=None).to_atoms(_VACUUM)
    unpaired_count = 3 * np.isin(layer.numbers, _OPEN_SHELL).sum() + np.isin(layer.numbers, _F_BLOCK).sum()
    system: dict[str, Any] = {
        "ecutwfc": get_required_cutoff([pseudos[symbol] for symbol in layer.symbols], MAGNETIC_CHECK_ERROR),
        "nbnd": count_electrons(layer, pseudos) // 2 + max(4, int(unpaired_count) + 1),
        "occupations": "smearing",
        "smearing": "gaussian",
        "degauss": 0.01,
    }
    threshold = (1e-6 if run_name.endswith(FINE) else _SCF_THRESHOLD) * len(atoms)
    electrons: dict[str, Any] = {"conv_thr": threshold, "mixing_beta": 0.5}
    if (moments := get_initial_moments(layer).get(run_name.removesuffix(FINE))) is not None:
        # An initial state far from a local minimum can oscillate indefinitely, while another converges.
        electrons |= {"electron_maxstep": 40, "scf_must_converge": False}
        system |= {"nspin": 2, "starting_magnetization": {}}
        for atom, moment in zip(atoms, moments, strict=True):
            values = np.unique(moments[layer.numbers == atom.number]).tolist()
            atom.tag = 0 if len(values) == 1 else values.index(moment) + 1
            # pw.x takes a value below 1 as the polarisation of the valence electrons.
            polarisation = np.clip(moment / pseudos[atom.symbol].electrons, -0.9, 0.9)
            system["starting_magnetization"][f"{atom.symbol}{atom.tag or ''}"] = float(polarisation)
    return atoms, {"CONTROL": {"calculation": "scf"}, "SYSTEM": system, "ELECTRONS": electrons}


def read_spin_state(output_parameters: Mapping[str, Any], plan: Plan) -> SpinState:
    """Return the state in the `output_parameters` of a `PwCalculation`, scaled to the cell of `plan`."""
    atom_count = output_parameters["number_of_atoms"]
    scale = len(plan.layer.numbers) / atom_count
    return SpinState(
        energy=scale * output_parameters["energy"],
        net_moment=scale * abs(output_parameters.get("total_magnetization", 0.0)),
        absolute_moment=scale * output_parameters.get("absolute_magnetization", 0.0),
        is_converged=output_parameters["energy_accuracy"] / Rydberg
        < MAX_THRESHOLD + _SCF_THRESHOLD * atom_count,
    )


def _find_lowest_polarised_run(states: Mapping[str, SpinState], *, is_fine: bool) -> str | None:
    names = [
        name
        for name, state in states.items()
        if name.endswith(FINE) == is_fine and state.is_converged and state.absolute_moment > _MIN_MOMENT
    ]
    return min(names, key=lambda name: states[name].energy, default=None)


def select_next_run(layer: Layer, states: Mapping[str, SpinState], gap: float) -> str | None:
    """Return the name of the next run, or None if the check is complete.

    :param layer: The layer to check, which determines the initial magnetic orders.
    :param states: The finished runs by name.
    :param gap: The indirect gap of the last run, in eV.
    """
    lowest, names = _find_lowest_polarised_run(states, is_fine=False), list(get_initial_moments(layer))
    if lowest is None and FERROMAGNETIC in states and gap > _STABLE_GAP:
        return None
    if lowest is not None:
        names.append(NON_MAGNETIC)
        if (
            NON_MAGNETIC in states
            and abs(states[NON_MAGNETIC].energy - states[lowest].energy) < _COARSE_RESOLUTION
        ):
            names.append(lowest + FINE)
    if _find_lowest_polarised_run(states, is_fine=True):
        names.append(NON_MAGNETIC + FINE)
    return next((name for name in names if name not in states), None)


def find_magnetic_order(states: Mapping[str, SpinState]) -> MagneticOrder | None:
    """Return the lowest-energy spin-polarised state, or None if the layer is non-magnetic.

    :param states: The runs of a complete check, by name.
    :return: None if all moments vanish, if the state lies above the non-magnetic one on every k-grid, or if
        neither its moment nor its energy gain is significant.
    """
    is_fine = any(name.endswith(FINE) for name in states)
    if (name := _find_lowest_polarised_run(states, is_fine=is_fine)) is None:
        return None
    net, absolute = states[name].net_moment, states[name].absolute_moment
    gains = [
        states[NON_MAGNETIC + suffix].energy - states[name.removesuffix(FINE) + suffix].energy
        for suffix in ["", FINE][: 1 + is_fine]
    ]
    if max(gains) <= (-_FINE_RESOLUTION if absolute > _LOCAL_MOMENT else _FINE_RESOLUTION):
        return None
    moment, description = net, f"a ferromagnetic state with {net:.2f} µB per cell"
    if net < absolute / 2:
        order = "an antiferromagnetic" if net < _MIN_MOMENT else "a ferrimagnetic"
        moment = absolute
        description = f"{order} state with an absolute magnetisation of {absolute:.2f} µB per cell"
    return MagneticOrder(moment, gains[-1], min(gains) > _FINE_RESOLUTION, description)
