import functools

import pytest

from aiida_topoml import learning, photonics


@pytest.fixture(scope="session")
def label_sample():
    """A cached factory of mixed-amplitude crystals with accurate splittings."""

    @functools.cache
    def label_crystals(count, seed, polarization="tm", band=1):
        settings = photonics.SolverSettings(polarization=polarization, band=band, tolerance=0.01)
        return photonics.label(photonics.sample(count, seed), settings)

    return label_crystals


@pytest.fixture(scope="session")
def train_models():
    def train_and_extract(train, test, **settings):
        kan = learning.train_kan(train, test, learning.KanSettings(**settings))
        return kan, learning.extract_formulas(kan, train, test)

    return train_and_extract


@pytest.fixture(scope="session")
def train_test(label_sample):
    return learning.split(label_sample(2000, 1))


@pytest.fixture(scope="session", params=["splittings", "classes"])
def models(request, train_test, train_models):
    """A KAN and its formulas for TM band 1, on each route."""
    return train_models(*train_test, route=request.param)


@pytest.fixture(scope="session")
def second_band_models(label_sample, train_models):
    """A KAN and its formulas for TM band 2."""
    return train_models(label_sample(6000, 3, band=2), label_sample(4000, 4, band=2))
