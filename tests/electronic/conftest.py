"""Models whose topology is known in closed form, and transformations that must preserve it."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from numpy import cos, sin
from scipy.spatial.transform import Rotation

from aiida_topoml import electronic
from aiida_topoml.electronic import Operator, TightBinding
from aiida_topoml.electronic.builtin import compute_hoppings
from aiida_topoml.electronic.kramers import build_kramers_matrix, build_pauli_spin
from aiida_topoml.electronic.operators import PAULI
from aiida_topoml.numerics.arrays import conjugate_transpose


class ModelFactory:
    """Builders and transformations of test models.

    Each `sample_` method returns d(k) of a two-band model H = d·σ, its hopping range and its Chern number.
    Where d1 = d2 = 0, d points to a pole. C is half the sum over those points of sign(d3) times the winding
    of (d1, d2): for A = i⟨u|∇u⟩ that gives +1 to the lower band of (sin x, sin y, cos x + cos y − 1).
    """

    @staticmethod
    def sample_valleys(rng, gap):
        """Sample four Dirac points, which may lie close together, with masses down to ±`gap`/2."""
        spread = 10 ** rng.uniform(-1.2, 0.3, 2)
        masses = (
            rng.choice([-1, 1], (2, 2)) * gap / 2 * 10 ** (rng.uniform(0, 3, (2, 2)) * rng.integers(0, 2))
        )
        masses = masses.clip(-1.5 * sin(spread).prod(), 1.5 * sin(spread).prod())
        signs = np.array([1, -1])

        def compute_d_vector(x, y):
            weights = np.outer(1 + signs * sin(x) / sin(spread[0]), 1 + signs * sin(y) / sin(spread[1])) / 4
            first, second = cos(x) - cos(spread[0]), cos(y) - cos(spread[1])
            return first, second, (weights * masses).sum() + 0.5 * first * second

        return compute_d_vector, 1, round((np.outer(signs, signs) * np.sign(masses)).sum() / 2)

    @staticmethod
    def sample_quadratic_touching(rng, gap):
        """Sample a quadratic band touching with a mass of ±`gap`/2."""
        mass = rng.choice([-1, 1]) * gap / 2
        chern = -2 * int(mass > 0)
        return lambda x, y: (cos(x) - cos(y), sin(x) * sin(y), mass - 2 + cos(x) + cos(y)), 1, chern

    @staticmethod
    def sample_narrow_inversion(rng, gap):
        """Sample parabolic bands that invert, or nearly do, within a ring far smaller than a grid cell."""
        mass = rng.choice([-1, 1]) * gap / 2
        speed = np.sqrt(gap) * 10 ** rng.uniform(-0.15, 1)
        return lambda x, y: (speed * sin(x), speed * sin(y), mass - 2 + cos(x) + cos(y)), 1, int(mass > 0)

    @staticmethod
    def build_two_band(d_vector, hopping_range=1, origin=(0, 0)):
        hoppings = compute_hoppings(
            lambda x, y: np.tensordot(d_vector(x - origin[0], y - origin[1]), PAULI[1:], 1), hopping_range
        )
        return TightBinding(hoppings, 1, np.zeros((2, 2)))

    @staticmethod
    def build_spinful(spin_up, hopping_range, occupied):
        """Build the model whose spin-up block is `spin_up(kx, ky)`, with its time-reversed partner."""
        hoppings = compute_hoppings(
            lambda x, y: scipy.linalg.block_diag(spin_up(x, y), spin_up(-x, -y).conj()), hopping_range
        )
        orbitals = hoppings.orbitals
        spin = build_pauli_spin(orbitals, "block")
        return TightBinding(hoppings, 2 * occupied, np.zeros((orbitals, 2)), spin=spin, spin_source="model")

    @classmethod
    def build_random(cls, seed, gaps=(1e-4, 1e-1)):
        """Return a sheared and tilted two-band model at generic k, mixed with remote bands, and its C₊."""
        rng = np.random.default_rng(seed)
        samplers = [cls.sample_valleys] * 2 + [cls.sample_quadratic_touching, cls.sample_narrow_inversion]
        d_vector, hopping_range, chern = samplers[seed % 4](rng, 10 ** rng.uniform(*np.log10(gaps)))
        origin, shear, tilt = rng.uniform(0, 2 * np.pi, 2), rng.integers(-1, 2), rng.uniform(-0.8, 0.8)
        remote = np.array([-9.0, 9.0])[: 2 * rng.integers(0, 2)]

        def compute_spin_up(x, y):
            vector = d_vector(x + shear * y - origin[0], y - origin[1])
            pair = np.tensordot([tilt * vector[0], *vector], PAULI, 1)
            return scipy.linalg.block_diag(pair, np.diag(remote + cos(x) * sin(y)))

        model = cls.build_spinful(compute_spin_up, hopping_range + abs(shear), 1 + len(remote) // 2)
        # A rotation of H alone by a small angle breaks spin conservation, but cannot close the spin gap.
        mixing = cls.build_symmetric_unitary(rng, model.orbitals, 0.3)
        return replace(model, hoppings=cls.rotate_basis(model.hoppings, mixing)), chern

    @staticmethod
    def build_random_hermitian(rng, orbitals):
        matrix = rng.normal(size=(orbitals, orbitals, 2)) @ [1, 1j]
        return matrix + conjugate_transpose(matrix)

    @classmethod
    def build_symmetric_unitary(cls, rng, orbitals, angle):
        """Build a random rotation by `angle` that commutes with time reversal in block order."""
        generator = Operator.from_on_site(cls.build_random_hermitian(rng, orbitals))
        odd = generator.symmetrise_time_reversal(-1, build_kramers_matrix(orbitals, "block"))
        return scipy.linalg.expm(1j * angle * odd.matrices[0] / odd.compute_norm())

    @staticmethod
    def rotate_basis(operator, unitary):
        return Operator(operator.translations, unitary @ operator.matrices @ conjugate_transpose(unitary))

    @staticmethod
    def map_operators(model, function, **changes):
        """Apply `function` to the hoppings and the spin, and discard the time-reversal operator."""
        spin = tuple(map(function, model.spin))
        return replace(model, hoppings=function(model.hoppings), spin=spin, time_reversal=None, **changes)

    @classmethod
    def shift_origin(cls, model, rng):
        """Shift the origin of `model`, and translate each orbital by a random lattice vector."""
        shifts = rng.integers(-2, 3, (model.orbitals, 2))
        centres = model.centres - shifts + rng.random(2)
        return cls.map_operators(model, lambda operator: operator.shift_orbitals(shifts), centres=centres)

    @classmethod
    def randomise_gauge(cls, model, rng):
        """Mix the orbitals of each site at random, regardless of their spin."""
        is_same_site = abs(model.centres[:, None] - model.centres).max(axis=-1) < 1e-3
        unitary = scipy.linalg.expm(1j * cls.build_random_hermitian(rng, model.orbitals) * is_same_site)
        return cls.map_operators(model, lambda operator: cls.rotate_basis(operator, unitary))

    @classmethod
    def build_supercell(cls, model, size):
        size = np.array(size)
        cells, orbitals = np.indices(size).reshape(2, -1).T, model.orbitals

        def expand_operator(operator):
            terms, rows, columns = np.nonzero(operator.matrices)
            outer, inner = np.divmod(cells[:, None] + operator.translations[terms], size)
            return Operator.from_elements(
                outer.reshape(-1, 2),
                (orbitals * np.arange(len(cells))[:, None] + rows).ravel(),
                (orbitals * (inner @ [size[1], 1]) + columns).ravel(),
                np.tile(operator.matrices[terms, rows, columns], len(cells)),
                len(cells) * orbitals,
            )

        centres = ((cells[:, None] + model.centres) / size).reshape(len(cells) * orbitals, 2)
        cell, occupied = size[:, None] * model.cell, len(cells) * model.occupied
        return cls.map_operators(model, expand_operator, centres=centres, cell=cell, occupied=occupied)

    @classmethod
    def enlarge_cell(cls, model, rng):
        return cls.build_supercell(model, [(2, 1), (1, 2), (3, 1)][rng.integers(3)])

    @staticmethod
    def rotate_spin_axes(model, rng):
        rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        spin = tuple(Operator.from_linear_combination(row, model.spin) for row in rotation)
        return replace(model, spin=spin)

    @classmethod
    def build_tetramer(cls):
        """Build weakly coupled squares at quarter filling, which form an atomic limit."""

        def compute_chain(k):
            return np.array([[0, 1 + 0.2 * np.exp(-1j * k)], [1 + 0.2 * np.exp(1j * k), 0]])

        model = cls.build_spinful(
            lambda x, y: -np.kron(compute_chain(x), np.eye(2)) - np.kron(np.eye(2), compute_chain(y)), 1, 1
        )
        return replace(model, centres=np.array([[1, 1], [1, 3], [3, 1], [3, 3]] * 2) / 4)

    @staticmethod
    def add_on_site(model, matrix):
        hoppings = Operator.from_linear_combination([1, 1], [model.hoppings, Operator.from_on_site(matrix)])
        return replace(model, hoppings=hoppings)


@pytest.fixture(scope="session")
def models():
    return ModelFactory


@pytest.fixture(scope="session")
def compute_label():
    """A function that labels a model without the vortices and the Wilson loops."""
    return lambda model, **settings: electronic.label(
        model, electronic.LabelSettings(vortex=False, wilson_loops=False, **settings)
    )


@pytest.fixture(scope="session")
def read_case():
    """A function that reads a directory of tests/cases/wannier."""
    directory = Path(__file__).parents[1] / "cases" / "wannier"
    return lambda name, occupied=None: electronic.read_model(directory / name, occupied)


@pytest.fixture(scope="session")
def bismuth_directory():
    return Path(str(files("aiida_topoml") / "resources" / "Bi"))


@pytest.fixture(scope="session")
def bismuth(bismuth_directory):
    return electronic.read_model(bismuth_directory, occupied=10)


@pytest.fixture(scope="session")
def bismuth_label(bismuth):
    return electronic.label(bismuth, electronic.LabelSettings(z2pack_check=True))
