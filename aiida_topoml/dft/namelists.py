"""The pw.x namelists of the spin-orbit runs, and the variables that a user may override."""

from collections.abc import Mapping
from typing import Any

from aiida_topoml.dft.plan import Plan, is_polar
from aiida_topoml.errors import require

type Namelists = dict[str, dict[str, Any]]

_SMEARING = 0.002  # Ry; converges metals, and is negligible for a gap of 0.1 eV.
_EIGENSOLVER: dict[str, Any] = {"diago_full_acc": True, "diago_david_ndim": 4}
MAX_THRESHOLD = 1e-4  # Ry

# Variables that control the numerical method, and leave the Hamiltonian and the output files as planned.
_OVERRIDABLE = {
    "CONTROL": "title verbosity max_seconds restart_mode tprnfor tstress iprint etot_conv_thr forc_conv_thr",
    "SYSTEM": "",
    "ELECTRONS": "conv_thr electron_maxstep mixing_mode mixing_beta mixing_ndim diagonalization "
    "diago_thr_init diago_cg_maxiter diago_david_ndim diago_rmm_ndim diago_rmm_conv diago_gs_nblock "
    "diago_full_acc startingpot startingwfc",
}
_SCF_OVERRIDABLE = _OVERRIDABLE | {"SYSTEM": "occupations smearing degauss nbnd"}
_INHERITED = ("ecutwfc", "ecutrho", "assume_isolated", "nr1", "nr2", "nr3")
_REPLACEMENTS = {"ecutwfc": "cutoff", "ecutrho": "cutoff", "nbnd": "empty_bands"}


def _get_common_parameters(plan: Plan, calculation: str, band_count: int, **electrons: Any) -> Namelists:
    system = {
        "ecutwfc": plan.cutoff,
        "noncolin": True,
        "lspinorb": True,
        "nbnd": band_count,
        "occupations": "fixed",
    }
    if is_polar(plan.layer):
        # This removes the field of the periodic images. The dipole correction would disable every symmetry,
        # and with open boundaries (ESM) the density converges poorly.
        system["assume_isolated"] = "2D"
    # `disk_io` keeps its default, since a restart after the walltime needs the wavefunctions.
    return {"CONTROL": {"calculation": calculation}, "SYSTEM": system, "ELECTRONS": electrons}


def get_scf_parameters(plan: Plan) -> Namelists:
    """Return the namelists of the self-consistent run."""
    parameters = _get_common_parameters(
        plan, "scf", plan.electrons + 4, conv_thr=plan.scf_threshold, mixing_beta=0.6
    )
    parameters["SYSTEM"] |= {"occupations": "smearing", "smearing": "gaussian", "degauss": _SMEARING}
    return parameters


def get_nscf_parameters(plan: Plan) -> Namelists:
    """Return the namelists of the run that computes the states at the irreducible k-points."""
    return _get_common_parameters(plan, "bands", plan.bands, diago_thr_init=1e-7, **_EIGENSOLVER)


def get_check_parameters(plan: Plan) -> Namelists:
    """Return the namelists of the run that computes the lowest energies at the check points."""
    return _get_common_parameters(plan, "bands", plan.electrons + 4, diago_thr_init=1e-6, **_EIGENSOLVER)


def merge_parameters(*sources: Mapping[str, Mapping[str, Any]]) -> Namelists:
    """Merge namelists, ignoring the case of their names. A later source takes precedence."""
    merged: Namelists = {}
    for source in sources:
        for namelist, variables in source.items():
            merged.setdefault(namelist.upper(), {}).update({key.lower(): variables[key] for key in variables})
    return merged


def validate_overrides(overrides: Mapping[str, Any], run_name: str) -> None:
    """Raise `InputError` for a pw.x variable that could invalidate the label.

    :param overrides: The user's namelists.
    :param run_name: The run's input namespace: "magnetism", "scf", "nscf" or "check".
    """
    port = f"{run_name}.pw.parameters"
    require(
        all(isinstance(variables, Mapping) for variables in overrides.values()),
        f"{port} must map namelists to their variables, such as {{ELECTRONS: {{mixing_beta: 0.3}}}}.",
    )
    for namelist, variables in merge_parameters(overrides).items():
        allowed = (_SCF_OVERRIDABLE if run_name == "scf" else _OVERRIDABLE).get(namelist, "").split()
        remedy = f"the variables of {namelist} that may be set are {', '.join(allowed) or 'none'}"
        for name, value in variables.items():
            require(
                name in allowed,
                f"{port} sets {namelist}.{name}, which is unknown or could invalidate the label: "
                + (
                    f"set `{_REPLACEMENTS[name]}` in the section dft."
                    if name in _REPLACEMENTS
                    else f"{remedy}."
                ),
            )
            require(
                name != "conv_thr" or (isinstance(value, int | float) and 0 < value <= MAX_THRESHOLD),
                f"{port} sets conv_thr to {value!r}: give a number up to {MAX_THRESHOLD:g} Ry.",
            )


def get_inherited_parameters(scf_parameters: Mapping[str, Any]) -> Namelists:
    """Return the variables of an existing scf run that the runs which read its density must repeat."""
    system = merge_parameters({"SYSTEM": {"assume_isolated": "none"}}, scf_parameters)["SYSTEM"]
    return {"SYSTEM": {name: system[name] for name in _INHERITED if name in system}}


def validate_existing_scf(scf_parameters: Mapping[str, Any], plan: Plan) -> None:
    """Raise `InputError` unless the namelists of an existing run give the density that `plan` needs."""
    parameters = merge_parameters({name: {} for name in _OVERRIDABLE}, scf_parameters)
    control, system = parameters["CONTROL"], parameters["SYSTEM"]
    require(control.get("calculation", "scf") == "scf", "The run is not an scf run.")
    require(system.get("noncolin") and system.get("lspinorb"), "The scf run has no spin-orbit coupling.")
    allowed = {
        *_INHERITED,
        *_SCF_OVERRIDABLE["SYSTEM"].split(),
        "noncolin",
        "lspinorb",
        "nspin",
        "nosym",
        "noinv",
    }
    names = sorted(set(system) - allowed) + [
        name for name in ("tefield", "lelfield", "gate") if control.get(name)
    ]
    require(not names, f"The scf run sets {', '.join(names)}, which could invalidate the label.")
    require(
        system.get("ecutwfc") == plan.cutoff,
        f"The scf run has ecutwfc = {system.get('ecutwfc')}, not {plan.cutoff:g}.",
    )
    require(
        system.get("assume_isolated", "none") in (["2D"] if is_polar(plan.layer) else ["2D", "none"]),
        "The scf run needs assume_isolated = '2D' for a polar layer, and that or 'none' for any other.",
    )
    require(
        parameters["ELECTRONS"].get("conv_thr", 0) <= MAX_THRESHOLD,
        f"The scf run has a conv_thr above {MAX_THRESHOLD:g} Ry.",
    )
