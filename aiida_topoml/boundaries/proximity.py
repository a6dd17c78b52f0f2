"""The spectrum of a flake with proximity-induced pairing."""

import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from aiida_topoml.boundaries.bulk import prepare_bulk
from aiida_topoml.boundaries.corners import FlakePlan, FlakeResult, plan_flake
from aiida_topoml.boundaries.flake import Flake
from aiida_topoml.boundaries.localisation import localise_states
from aiida_topoml.boundaries.majorana import ModeClassification, ModeClassifier
from aiida_topoml.boundaries.memory import check_memory
from aiida_topoml.boundaries.pairing import (
    add_zeeman_term,
    assign_singlet_partners,
    build_bdg_model,
    build_pairing_term,
    is_antisymmetric,
)
from aiida_topoml.boundaries.settings import Pairing, ProximitySettings
from aiida_topoml.boundaries.spectrum import Eigenpairs, compute_eigenpairs
from aiida_topoml.electronic import TightBinding
from aiida_topoml.electronic.kramers import compute_time_reversal_residual
from aiida_topoml.numerics.arrays import BoolArray, ComplexArray, FloatArray
from aiida_topoml.numerics.extrema import find_local_minima
from aiida_topoml.numerics.lattices import build_k_grid

logger = logging.getLogger(__name__)

_LITERAL_PAIRING_NOTE = (
    "The literal pairing Δ·1 is unphysical: it is not antisymmetric, so it drops out of the many-body "
    "Hamiltonian, and these levels are not quasiparticles."
)
_SYMMETRY_TOLERANCE = 1e-9  # eV


@dataclass(frozen=True, eq=False)
class Proximity(FlakeResult):
    """The Bogoliubov-de Gennes model, and the states of its flake nearest to zero energy."""

    pairing: Pairing
    delta: float  # eV
    chemical_potential: float  # eV
    model: TightBinding  # in the basis (electrons, holes), with energies relative to the chemical potential
    bulk_gap: float  # eV: the minimum |E| of its bands
    verdict: ModeClassification

    def summary(self) -> dict[str, Any]:
        """Return the main results as JSON types."""
        return super().summary() | {
            "majorana_modes": self.verdict.majorana_modes,
            "conclusive": self.verdict.conclusive,
            "reason": self.verdict.reason,
            "kinds": list(self.verdict.kinds),
            "antisymmetric": self.verdict.antisymmetric,
            "self_conjugacy": self.verdict.self_conjugacy,
            "scales": list(self.verdict.scales),
            "splittings": list(self.verdict.splittings),
            "pairing": self.pairing,
            "delta": self.delta,
            "chemical_potential": self.chemical_potential,
            "bulk_gap": self.bulk_gap,
        }


@dataclass(frozen=True, eq=False)
class ProximityPlan:
    """The plan of the normal-state flake, and the BdG model with its symmetries."""

    normal: FlakePlan
    model: TightBinding
    is_antisymmetric: bool
    has_kramers_symmetry: bool
    is_separable: bool  # each normal-state eigenvector pairs only with its own Kramers partner


def plan_proximity(model: TightBinding, settings: ProximitySettings) -> ProximityPlan:
    """Build the `ProximityPlan` for `proximity_effect`.

    :param model: The normal-state bulk model.
    :param settings: The flake and the pairing.
    :raises InputError: If singlet pairing is undefined, or the flake exceeds the memory limit.
    """
    is_singlet = settings.pairing != "literal"
    model = assign_singlet_partners(model) if is_singlet else model
    bulk = prepare_bulk(model, settings.magnetic)
    normal_model = add_zeeman_term(bulk.model, settings.zeeman)
    if is_singlet:
        normal_model = replace(normal_model, time_reversal=model.time_reversal)
    plan = plan_flake(replace(bulk, model=normal_model), settings, settings.chemical_potential)
    unitary, pairing = plan.model.time_reversal, build_pairing_term(plan.model, settings)
    has_kramers_symmetry = (
        is_singlet
        and unitary is not None
        and compute_time_reversal_residual(plan.model.hoppings, unitary) < _SYMMETRY_TOLERANCE
    )
    is_separable = has_kramers_symmetry and settings.pairing == "s"
    bdg_model = build_bdg_model(plan.model, pairing, plan.energy)
    check_memory(
        (plan.model if is_separable else bdg_model).hoppings, plan.outline, settings.states, settings.memory
    )
    return ProximityPlan(
        plan, bdg_model, is_singlet and is_antisymmetric(pairing), has_kramers_symmetry, is_separable
    )


def _build_singlet_eigenpairs(
    normal: Eigenpairs, mask: BoolArray, unitary: ComplexArray, delta: float
) -> Eigenpairs:
    """Build the BdG eigenpairs ±√((ε − μ)² + Δ²) of a uniform singlet from the eigenpairs `normal`.

    :param mask: Which orbitals of each cell belong to the flake.
    :param unitary: The matrix U of time reversal T = U·K.
    :param delta: The pairing amplitude Δ in eV.
    """
    detunings = normal.energies - normal.target
    energies, amplitudes = np.linalg.eigh(
        detunings[:, None, None] * np.diag([1, -1]) + delta * (1 - np.eye(2))
    )
    electrons = np.zeros((*mask.shape, len(detunings)), complex)
    electrons[mask] = normal.vectors
    components = [
        electrons[..., None] * amplitudes[:, 0],
        (unitary.conj().T @ electrons)[..., None] * amplitudes[:, 1],
    ]
    vectors = np.concatenate(components, axis=2)[np.tile(mask, 2)].reshape(-1, energies.size)
    order, next_distance = np.argsort(energies.ravel()), float(np.hypot(normal.next_distance, delta))
    return Eigenpairs(energies.ravel()[order], vectors[:, order], 0.0, next_distance, normal.residual)


def _compute_bulk_gap(model: TightBinding) -> float:
    """Compute the minimum of |E| over the Brillouin zone, in eV."""

    def compute_min_energy(k: FloatArray) -> float:
        return float(abs(np.linalg.eigvalsh(model.hoppings.evaluate(k))).min())

    k_points = build_k_grid(24, 24)
    values = abs(model.hoppings.compute_eigenvalues(k_points)).min(axis=1)
    return float(find_local_minima(compute_min_energy, k_points, values, starts=8, tolerance=1e-7)[0][0])


def proximity_effect(model: TightBinding, settings: ProximitySettings | None = None) -> Proximity:
    """Compute the BdG spectrum of a flake, and test whether its zero modes are Majorana modes.

    :param model: The normal-state bulk model.
    :param settings: The flake and the pairing. The default is `ProximitySettings()`.
    """
    settings = settings or ProximitySettings()
    plan, count = plan_proximity(model, settings), settings.states
    normal_model, outline = plan.normal.model, plan.normal.outline
    flake, normal_flake = Flake(plan.model, outline), Flake(normal_model, outline)

    @cache
    def compute_normal_eigenpairs() -> Eigenpairs:
        logger.info("computing the states without pairing")
        normal_count = (count + 1) // 2 if plan.is_separable else count
        return compute_eigenpairs(normal_model.hoppings, normal_flake, plan.normal.energy, normal_count)

    @cache
    def compute_scaled_energies(scale: float) -> FloatArray:
        logger.info("computing the states at %.0f%% of the size", 100 * scale)
        scaled = Flake(plan.model, outline.scale_size(scale))
        if not scaled.orbital_count:
            return np.zeros(0)
        return np.sort(abs(compute_eigenpairs(plan.model.hoppings, scaled, 0.0, count).energies))

    if plan.is_separable:
        assert normal_model.time_reversal is not None
        eigenpairs = _build_singlet_eigenpairs(
            compute_normal_eigenpairs(), normal_flake.mask, normal_model.time_reversal, settings.delta
        )
    else:
        logger.info("computing the states of %s, with %d orbitals", outline, flake.orbital_count)
        eigenpairs = compute_eigenpairs(plan.model.hoppings, flake, 0.0, count)
    states, vectors = localise_states(flake, eigenpairs)
    normal_modes = np.zeros((normal_flake.orbital_count, 0), complex)
    if (states.corner >= 0).any():
        normal_states, normal_vectors = localise_states(normal_flake, compute_normal_eigenpairs())
        normal_modes = normal_vectors[:, normal_states.corner >= 0]
    classifier = ModeClassifier(
        eigenpairs=eigenpairs,
        states=states,
        vectors=vectors,
        is_hole=np.nonzero(flake.mask)[2] >= normal_model.orbitals,
        normal_modes=normal_modes,
        is_antisymmetric=plan.is_antisymmetric,
        has_kramers_symmetry=plan.has_kramers_symmetry,
        is_fully_gapped=plan.is_separable and settings.delta != 0,
        compute_scaled_energies=compute_scaled_energies,
    )
    fields = plan.normal.get_result_fields()
    fields["notes"] += (_LITERAL_PAIRING_NOTE,) * (settings.pairing == "literal")
    return Proximity(
        **fields,
        states=states,
        pairing=settings.pairing,
        delta=settings.delta,
        chemical_potential=plan.normal.energy,
        model=plan.model,
        bulk_gap=_compute_bulk_gap(plan.model),
        verdict=classifier.classify_states(),
    )
