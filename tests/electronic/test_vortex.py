from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

from aiida_topoml import electronic
from aiida_topoml.electronic import LabelSettings, builtin_model
from aiida_topoml.electronic.operators import PAULI
from aiida_topoml.electronic.vortex.count import count_pair_states


def compute_dense_levels(model, torus, position, distance, flux):
    """Diagonalise the torus with two fluxes, with the Peierls phases of the paper's Eq. 3.

    The phase of a bond follows from the angles that it subtends at both fluxes. A gauge transformation by the
    angle that the flux pair subtends at each site then makes the phases periodic.
    """
    hamiltonian = np.zeros((*torus, model.orbitals) * 2, complex)
    rows, columns = np.indices((model.orbitals,) * 2)
    for cell in np.ndindex(*torus):
        for translation, matrix in zip(model.hoppings.translations, model.hoppings.matrices, strict=True):
            angle = 0
            for image in np.ndindex(3, 3):
                first = position + (np.array(image) - 1) * torus
                start = (cell + model.centres[rows] - first) @ [1, 1j]
                end = (cell + translation + model.centres[columns] - first) @ [1, 1j]
                angle += np.angle(end / start) - np.angle((end - distance) / (start - distance))
                angle -= np.angle(end / (end - distance)) - np.angle(start / (start - distance))
            target = tuple((cell + translation) % torus)
            hamiltonian[cell][:, target[0], target[1]] += matrix * np.exp(1j * flux * angle)
    size = np.prod(torus) * model.orbitals
    return np.linalg.eigvalsh(hamiltonian.reshape(size, size))


@pytest.mark.parametrize("name", ["bbh", "kane-mele", "double-bhz", "tetramer", "random", "bismuth"])
@pytest.mark.parametrize("flux", [0.5, 0.3])
def test_state_count_equals_dense_diagonalisation(name, flux, models, bismuth):
    rng = np.random.default_rng(1)
    random_model = models.build_random(1, gaps=(0.5, 1))[0]
    random_model = replace(random_model, centres=rng.uniform(-1, 1, random_model.centres.shape))
    special_models = {"tetramer": models.build_tetramer(), "random": random_model, "bismuth": bismuth}
    model = special_models.get(name) or builtin_model(name)
    torus, position = (8, 4 if name == "bismuth" else 6), np.array([0.513, 0.471])
    levels = compute_dense_levels(model, torus, position, 4, flux)
    gaps = electronic.band_gaps(model)
    counts = set()
    for energy in np.linspace(gaps.valence_maximum, gaps.conduction_minimum, 12)[1:-1]:
        expected = (levels < energy).sum() - np.prod(torus) * model.occupied
        counts.add(expected)
        for length in (1, 2):
            sizes = {"torus": torus, "segments": 4 // length, "segment_length": length}
            assert count_pair_states(model, energy, position=position, flux=flux, **sizes) == expected
    assert counts != {0} or name == "random" or flux != 0.5


@pytest.mark.parametrize("name", ["bbh", "double-bhz", "kane-mele"])
def test_spectrum_equals_dense_diagonalisation(name):
    model = builtin_model(name, spin_orbit=0.2) if name == "kane-mele" else builtin_model(name)
    result = electronic.vortex_charges(model, LabelSettings(vortex_positions=1, vortex_flux_steps=4))
    (charge,), spectrum, distance = result.charges, result.spectrum, result.distances[0]
    oriented, position = model, np.array(charge.position)
    if result.cut_axis:
        oriented, position = model.change_cell(np.array([[0, 1], [1, 0]])), position[::-1]
    low, high = charge.probe_energies
    for flux in (0.25, 0.5):
        dense = compute_dense_levels(oriented, (2 * distance, result.torus[1]), position, distance, flux)
        energies = spectrum.energies[spectrum.flux == flux]
        assert energies[(low < energies) & (energies < high)] == pytest.approx(
            dense[(low < dense) & (dense < high)], abs=1e-3
        )
    assert spectrum.mode_density.sum() == pytest.approx(2 * (charge.high - charge.low))


def test_bbh_binds_two_zero_modes_at_each_vortex():
    result = electronic.vortex_charges(builtin_model("bbh"))
    assert {(charge.low, charge.high) for charge in result.charges} == {(-1, 1)}
    spectrum = result.spectrum
    assert spectrum.energies[spectrum.flux == 0.5] == pytest.approx([0] * 4, abs=0.02)
    peak = np.unravel_index(spectrum.mode_density.argmax(), spectrum.mode_density.shape)
    assert abs(spectrum.vortices - peak).max(axis=1).min() < 1


def test_charges_are_independent_of_the_channel_cutoff(bismuth, bismuth_label):
    settings = LabelSettings(vortex_cutoff=2e-3, vortex_positions=1, vortex_flux_steps=0)
    (charge,), default = electronic.vortex_charges(bismuth, settings).charges, bismuth_label.vortex.charges[0]
    assert (charge.low, charge.high) == (default.low, default.high)


def test_channel_cutoff_scales_with_the_bands_at_the_gap(models):
    def compute_spin_up(x, y):
        narrow = np.tensordot([np.sin(x), np.sin(y), np.cos(x) + np.cos(y) - 1], PAULI[1:], 1)
        return block_diag(0.005 * narrow, 20 + 6 * np.cos(x) + 6 * np.cos(y))

    assert electronic.vortex_charges(models.build_spinful(compute_spin_up, 1, 1)).number == 1


def test_exceeding_vortex_max_distance_leaves_only_the_vortex_undetermined():
    result = electronic.label(builtin_model("bhz", mass=-1.999), LabelSettings(wilson_loops=False))
    assert (result.status, result.topological_class, result.vortex.status) == ("ok", "odd", "undetermined")
    assert result.vortex.decay_lengths == pytest.approx((1000, 1000), rel=0.01)
    assert "vortex_max_distance" in result.vortex.reason


def test_decoupled_cells_bind_no_charge():
    model = replace(builtin_model("bhz"), hoppings=electronic.Operator.from_on_site(np.diag([1, -1, 1, -1])))
    result = electronic.label(model)
    assert (result.topological_class, result.vortex.number) == ("trivial", 0)
