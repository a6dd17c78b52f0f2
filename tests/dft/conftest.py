import shutil
import subprocess
from pathlib import Path

import pytest
from aiida import orm
from aiida.manage import get_manager
from aiida.plugins import WorkflowFactory
from click.testing import CliRunner

from aiida_topoml.cli import main

TESTS = Path(__file__).parents[1]


def generate_pseudos(directory, recipe_directory):
    for recipe in recipe_directory.glob("*.ld1.in"):
        subprocess.run(["ld1.x"], input=recipe.read_bytes(), cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture(scope="session")
def upf_directory(tmp_path_factory):
    """Soft pseudopotentials of Bi and Sb from ld1.x, whose accuracy suffices only for tests."""
    return generate_pseudos(tmp_path_factory.mktemp("ld1"), TESTS / "data")


@pytest.fixture(scope="session")
def iron_upf(tmp_path_factory):
    """The path of a soft pseudopotential of Fe."""
    return generate_pseudos(tmp_path_factory.mktemp("ld1"), TESTS / "cases" / "dft") / "Fe.upf"


@pytest.fixture(scope="session")
def pseudo_dojo(reference_data, tmp_path_factory):
    """The directory of PseudoDojo's UPF files."""
    directory = tmp_path_factory.mktemp("pseudo_dojo")
    shutil.unpack_archive(next(reference_data.glob("pseudo/*.tar.xz")), directory, filter="data")
    return next(directory.rglob("*.upf")).parent


@pytest.fixture(scope="session")
def dft_profile(aiida_profile, upf_directory):
    """The test profile after `aiida-topoml setup`."""
    result = CliRunner().invoke(main, ["setup", "--pseudos", str(upf_directory), "--cutoffs", "12"])
    assert result.exit_code == 0, result.output
    assert shutil.which("pw.x") in result.output


@pytest.fixture
def make_builder(dft_profile):
    """Return a builder with the `fast` protocol, for ASE atoms or a structure node."""

    def make_builder(atoms, entry_point="material", overrides=None, **inputs):
        structure = atoms if isinstance(atoms, orm.Data) else orm.StructureData(ase=atoms)
        return WorkflowFactory(f"topoml.{entry_point}").get_builder_from_protocol(
            structure=structure, protocol="fast", overrides=overrides, **inputs
        )

    return make_builder


@pytest.fixture
def run_builder(aiida_profile):
    """Run a builder and return its node. A nonzero `poll_interval` avoids busy polling."""
    return lambda builder: (
        get_manager().create_runner(communicator=None, poll_interval=0.3).run_get_node(builder)[1]
    )


@pytest.fixture
def run_workchain(make_builder, run_builder):
    """Run the builder of `make_builder`, and return the process, which must succeed."""

    def run_workchain(*arguments, **options):
        process = run_builder(make_builder(*arguments, **options))
        assert process.is_finished_ok, process.exit_message
        return process

    return run_workchain


@pytest.fixture
def get_jobs():
    """Return the CalcJobs among the called descendants of a process, in order of creation."""

    def get_jobs(process):
        jobs = [node for node in process.called_descendants if isinstance(node, orm.CalcJobNode)]
        return sorted(jobs, key=lambda node: node.pk)

    return get_jobs


def pytest_itemcollected(item):
    # xmlschema raises it inside the parser of aiida-quantumespresso.
    item.add_marker(pytest.mark.filterwarnings("ignore:pathlib.PurePath.as_uri"))
