"""The Bogoliubov-de Gennes (BdG) Hamiltonian [[H − μ, Δ], [Δ†, −(H − μ)*(−k)]] of a proximitised layer."""

from dataclasses import replace

import numpy as np

from aiida_topoml.boundaries.bulk import get_planar_cell, is_spin_determined, prepare_bulk
from aiida_topoml.boundaries.settings import ProximitySettings
from aiida_topoml.electronic import MAX_ORBITALS, Operator, TightBinding
from aiida_topoml.electronic.kramers import find_time_reversal
from aiida_topoml.electronic.readers.spin_order import assign_spin
from aiida_topoml.errors import require
from aiida_topoml.numerics.arrays import FloatArray, IntArray
from aiida_topoml.numerics.lattices import reduce_lattice

_SHELL_RATIO = 1.1  # maximum ratio of the lengths within the first neighbour shell of a hexagonal lattice
_CENTRED_PROJECTION = 0.45  # a1·a2/|a1|² of a reduced cell is 1/2 for a centred rectangular lattice


def _has_kramers_pairs(model: TightBinding) -> bool:
    return model.time_reversal is not None and np.allclose(model.time_reversal, -model.time_reversal.T)


def assign_singlet_partners(model: TightBinding) -> TightBinding:
    """Set the time-reversal operator with T² = −1 that defines the singlet partner of each orbital.

    With known spin operators, T need not be a symmetry. Without them, only a symmetry of the Hamiltonian
    identifies the partners. A spinless model is doubled.

    :param model: The model.
    :return: The model with folded centres and `time_reversal` set.
    """
    model = model.fold_centres()
    has_spin = len(model.spin) == 3 and model.spin_source != "user"
    if model.time_reversal is None:
        unitary = find_time_reversal(model) if has_spin else prepare_bulk(model, False).model.time_reversal
        model = replace(model, time_reversal=unitary)
    if not _has_kramers_pairs(model) and len(model.spin) != 3:
        model = assign_spin(model, "spinless", None, None)
    require(
        _has_kramers_pairs(model),
        "no time-reversal operator pairs the orbitals and flips their spin, so there is no singlet: "
        "give the model with both spins, and its spin order",
    )
    return model


def add_zeeman_term(model: TightBinding, field: tuple[float, float, float]) -> TightBinding:
    """Add h·σ to the Hamiltonian.

    :param model: The model. Unless `field` is zero it needs three spin operators, and if they are assumed
        from the orbital order, its hoppings must determine their component along `field`.
    :param field: The vector h in eV.
    """
    if not any(field):
        return model
    require(
        len(model.spin) == 3,
        "a Zeeman field needs σx, σy and σz, which this model lacks: give its spin order or its operators",
    )
    require(
        is_spin_determined(model, field),
        f"the spin of this model is assumed from its orbital order, and its hoppings do not fix the "
        f"component along the Zeeman field {field}: give a .spn file, or σx, σy, σz with --operators",
    )
    return replace(
        model, hoppings=Operator.from_linear_combination([1, *field], [model.hoppings, *model.spin])
    )


def _find_nearest_translations(cell: FloatArray) -> IntArray:
    """Return the four shortest lattice vectors, or six for a hexagonal or centred rectangular lattice."""
    (first, second), translations = reduce_lattice(cell)
    is_hexagonal = np.linalg.norm(first - second) < _SHELL_RATIO * np.linalg.norm(first)
    if is_hexagonal or first @ second > _CENTRED_PROJECTION * (first @ first):
        translations = np.vstack([translations, translations[0] - translations[1]])
    return np.concatenate([translations, -translations])


def build_pairing_term(model: TightBinding, settings: ProximitySettings) -> Operator:
    """Build Δ(k). On a square lattice it is onsite + delta·(cos kx ∓ cos ky) for d and s± pairing.

    :param model: The result of `assign_singlet_partners`, unless the pairing is `literal`.
    :param settings: The form factor and the amplitudes in eV.
    """
    if settings.pairing == "literal":
        return Operator.from_on_site(settings.delta * np.eye(model.orbitals))
    assert model.time_reversal is not None
    if settings.pairing == "s":
        return Operator.from_on_site(settings.delta * model.time_reversal)
    cell = get_planar_cell(model)
    translations = _find_nearest_translations(cell)
    form_factor = np.ones(len(translations))
    if settings.pairing == "d":
        x, y = (translations @ cell).T
        form_factor = np.cos(2 * (np.arctan2(y, x) - np.radians(settings.angle)))
        form_factor -= form_factor.mean()  # removes the s± component on an oblique lattice
        require(
            abs(form_factor).max() > 1e-6,
            f"at an angle of {settings.angle:g}° the d-wave has its nodes on the bonds to the nearest cells, "
            "so the pairing vanishes: give another angle",
        )
    amplitudes = np.r_[settings.onsite, settings.delta / 2 * form_factor]
    return Operator(np.vstack([[0, 0], translations]), amplitudes[:, None, None] * model.time_reversal)


def is_antisymmetric(pairing: Operator) -> bool:
    """Check whether Δ(k) = −Δᵀ(−k), as Fermi statistics requires.

    :param pairing: The pairing term Δ.
    """
    transposed = Operator(-pairing.translations, pairing.matrices.mT)
    symmetric_part = Operator.from_linear_combination([1, 1], [pairing, transposed])
    return bool(abs(symmetric_part.matrices).max() <= 1e-7 * abs(pairing.matrices).max())


def build_bdg_model(model: TightBinding, pairing: Operator, chemical_potential: float) -> TightBinding:
    """Build the BdG model in the basis (electrons, holes), with energies relative to the chemical potential.

    :param model: The normal-state model.
    :param pairing: The pairing term Δ in eV.
    :param chemical_potential: μ in eV.
    """
    require(
        2 * model.orbitals <= MAX_ORBITALS,
        f"with pairing the model has {2 * model.orbitals} orbitals and the limit is {MAX_ORBITALS}: "
        "wannierise fewer bands around the gap",
    )
    normal = Operator.from_linear_combination(
        [1, -chemical_potential], [model.hoppings, Operator.from_on_site(np.eye(model.orbitals))]
    )
    blocks = normal, pairing, pairing.get_adjoint(), Operator(normal.translations, -normal.matrices.conj())
    embedded = [
        Operator(block.translations, np.kron(matrix_unit, block.matrices).astype(complex))
        for matrix_unit, block in zip(np.eye(4).reshape(4, 2, 2), blocks, strict=True)
    ]
    return TightBinding(
        Operator.from_linear_combination([1, 1, 1, 1], embedded),
        occupied=model.orbitals,
        centres=np.tile(model.centres, (2, 1)),
        cell=model.cell,
        formula=model.formula,
    )
