"""The Berry flux and Wilson loop routines, on systems that are independent of the rest of the package."""

import logging

import numpy as np
import pytest
import z2pack

from aiida_topoml.topology.berry_flux import RefinementCriteria, compute_berry_flux
from aiida_topoml.topology.system import Eigenstates
from aiida_topoml.topology.wilson import compute_wilson_spectrum


class MatrixSystem:
    """All bands of a periodic matrix function of k in radians, without gap information."""

    def __init__(self, hamiltonian):
        self.hamiltonian = hamiltonian

    def compute_eigenstates(self, k_points):
        energies, vectors = np.linalg.eigh([self.hamiltonian(*k) for k in 2 * np.pi * k_points])
        return Eigenstates(k_points, vectors, energies, np.empty((len(k_points), 0)), np.zeros(len(k_points)))

    def compute_overlaps(self, left, right, steps):
        return left.vectors.conj().mT @ right.vectors


def compute_hofstadter(x, y):
    """Return the Hamiltonian at a flux of 1/5 per plaquette, whose bands have |C| = 1, 1, 4, 1, 1."""
    hopping = np.roll(np.eye(5, dtype=complex), 1, axis=1)
    hopping[-1, 0] = np.exp(1j * x)
    return hopping + hopping.conj().T + np.diag(2 * np.cos(y + 2 * np.pi * np.arange(5) / 5))


def compute_graphene(x, y):
    hopping = 1 + np.exp(1j * x) + np.exp(1j * y)
    return np.array([[0, hopping], [hopping.conjugate(), 0]])


@pytest.mark.parametrize("is_periodic", [True, False])
def test_hofstadter_bands_have_the_tknn_chern_numbers(is_periodic):
    multiplets = [slice(band, band + 1) for band in range(5)] + [slice(2)]
    flux = compute_berry_flux(
        MatrixSystem(compute_hofstadter),
        (6, 20),
        multiplets=multiplets,
        origin=(0.01, -0.48),
        is_periodic=is_periodic,
    )
    assert flux.failure is None
    assert flux.total * np.sign(flux.total[0]) == pytest.approx([1, 1, -4, 1, 1, 2])
    assert flux.cell_widths.prod(axis=1).sum() == pytest.approx(1)


def test_dirac_points_are_cells_with_a_flux_of_pi():
    criteria = RefinementCriteria(max_depth=8)
    flux = compute_berry_flux(
        MatrixSystem(compute_graphene), (8, 8), criteria, multiplets=[slice(1)], origin=(0.013, 0.029)
    )
    assert flux.failure == "max_depth"
    assert flux.cell_widths.prod(axis=1).sum() == pytest.approx(1)
    is_singular = abs(flux.cell_fluxes[:, 0]) > 1
    assert abs(flux.cell_fluxes[is_singular, 0]) == pytest.approx([np.pi] * 2, abs=1e-3)
    assert np.sort(flux.cell_centres[is_singular], axis=0) == pytest.approx(
        np.array([[1, 1], [2, 2]]) / 3, abs=1e-3
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_wannier_centres_equal_those_of_z2pack(axis, caplog):
    caplog.set_level(logging.CRITICAL, logger="z2pack")
    spectrum = compute_wilson_spectrum(
        MatrixSystem(compute_hofstadter),
        np.arange(100) / 100,
        np.array([0.13]),
        axis=axis,
        multiplets=[slice(2)],
    )
    system = z2pack.hm.System(lambda k: compute_hofstadter(*2 * np.pi * np.array(k[:2])), bands=2)
    line = z2pack.line.run(
        system=system, line=lambda t: [0.13, t, 0] if axis else [t, 0.13, 0], iterator=[201], pos_tol=None
    )
    # Z2Pack reports the phase of the product of overlaps, which is minus the position.
    assert spectrum.centres[0][0] == pytest.approx(np.sort(-np.array(line.wcc) % 1), abs=1e-3)


def test_refined_wilson_spectrum_winds_by_the_chern_number():
    system, band = MatrixSystem(compute_hofstadter), [slice(2, 3)]
    spectrum = compute_wilson_spectrum(
        system, np.arange(3) / 3, np.linspace(0, 1, 12), multiplets=band, min_loop_spacing=1e-4
    )
    winding = ((np.diff(spectrum.centres[0][:, 0]) + 0.5) % 1 - 0.5).sum()
    assert spectrum.converged
    assert winding == pytest.approx(-compute_berry_flux(system, (6, 20), multiplets=band).total[0])


def test_wilson_spectrum_across_a_dirac_point_is_not_converged():
    spectrum = compute_wilson_spectrum(
        MatrixSystem(compute_graphene),
        np.arange(8) / 8,
        np.linspace(0, 1, 5),
        multiplets=[slice(1)],
        min_loop_spacing=1e-2,
    )
    assert not spectrum.converged
