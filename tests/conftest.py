import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from aiida import orm
from aiida.common import log
from aiida.engine import run_get_node, submit
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from aiida_topoml import learning, photonics
from aiida_topoml.aiida_internals import select_environment_verdi
from aiida_topoml.cli import main
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.workflows.label import LabelWorkChain
from aiida_topoml.workflows.photonic.discover import DiscoverWorkChain

pytest_plugins = ["aiida.tools.pytest_fixtures"]

# Hypothesis examples are deterministic unless TOPOML_FUZZ is set.
settings.register_profile(
    "topoml", derandomize="TOPOML_FUZZ" not in os.environ, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("topoml")

DATA = Path(__file__).parent / "data"
# Keyed by the argument of the `programs` marker, which defaults to MPB.
PROGRAMS = {
    "qe": ("pw.x ld1.x pw2wannier90.x wannier90.x", "`pixi run test-dft` installs it"),
    "cluster": ("slurmctld slurmd munged initdb pg_ctl", "install slurm-wlm and postgresql"),
    "browser": ("chromium", "install chromium"),
}


def pytest_addoption(parser):
    parser.addoption(
        "--require-programs", action="store_true", help="fail instead of skipping if a program is missing"
    )
    parser.addoption("--slow-dft", action="store_true", help="also run the tests marked slow_dft")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow_dft") and not item.config.getoption("--slow-dft"):
        pytest.skip("takes minutes of DFT; add --slow-dft")
    if not (marker := item.get_closest_marker("programs")):
        return
    skip_or_fail = pytest.fail if item.config.getoption("--require-programs") else pytest.skip
    for group in marker.args:
        names, remedy = PROGRAMS[group]
        if missing := [name for name in names.split() if not shutil.which(name)]:
            skip_or_fail(f"{missing[0]} is not on PATH; {remedy}")
    if not marker.args and not mpb.is_installed():
        skip_or_fail("MPB is not installed; `pixi run test-programs` installs it")


@pytest.fixture(scope="session", autouse=True)
def aiida_profile(aiida_config, aiida_profile_factory):
    """A temporary profile whose daemon needs no services."""
    select_environment_verdi()
    with aiida_profile_factory(aiida_config, broker_backend="core.zeromq") as profile:
        aiida_config.set_option("daemon.timeout", 60, scope=profile.name)  # tolerates CPU load
        yield profile


@pytest.fixture(autouse=True)
def restore_aiida_logging():
    """Undo the logging set-up of an in-process `verdi`, which prints warnings to standard output."""
    yield
    if log.CLI_ACTIVE:
        log.CLI_ACTIVE = log.CLI_LOG_LEVEL = None
        log.configure_logging(with_orm=True)


@pytest.fixture(scope="session")
def reference_data():
    """The directory of reference data that is not distributed with the project."""
    directory = os.environ.get("TOPOML_REFERENCE_DATA")
    if not directory:
        pytest.skip("set TOPOML_REFERENCE_DATA to the directory of outside reference data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def mpb_reference():
    """Frequencies and C2 eigenvalues that MPB 1.12 gave at high resolution."""
    return dict(np.load(DATA / "mpb_reference.npz"))


@pytest.fixture(scope="session")
def small_formulas():
    """Formulas learned from a small data set, without AiiDA."""
    dataset = photonics.label(photonics.sample(600, seed=21), photonics.SolverSettings(tolerance=1e-3))
    train, test = learning.split(dataset)
    return learning.extract_formulas(learning.train_kan(train, test), train, test)


@pytest.fixture
def topoml(tmp_path, monkeypatch):
    """Run `aiida-topoml` in this interpreter. With --json, return the parsed standard output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0, program=main):
        result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments and not status else result

    return run_command


@pytest.fixture
def shell_environment(tmp_path):
    """The environment variables of a new user, who has no AiiDA profile yet."""
    return os.environ | {"AIIDA_PATH": str(tmp_path / "home")}


@pytest.fixture
def shell(tmp_path, shell_environment):
    """Run an installed command in an empty directory, as a new user."""

    def run_command(program, *arguments, status=0):
        command = [Path(sys.executable).with_name(program), *map(str, arguments)]
        result = subprocess.run(
            command, cwd=tmp_path, env=shell_environment, capture_output=True, text=True, timeout=3600
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def discovery(aiida_profile):
    """A finished `DiscoverWorkChain` with a small dataset, run in this interpreter."""
    overrides = {"sampling": {"count": 600, "seed": 77}, "design": {"count": 2}}
    process = run_get_node(DiscoverWorkChain.get_builder_from_protocol(overrides=overrides))[1]
    assert process.is_finished_ok, process.exit_message
    return process


@pytest.fixture(scope="session")
def labelling(aiida_profile):
    """A finished `LabelWorkChain` of the BHZ model."""
    process = run_get_node(LabelWorkChain.get_builder_from_protocol(overrides={"builtin": {"name": "bhz"}}))[
        1
    ]
    assert process.is_finished_ok, process.exit_message
    return process


@pytest.fixture(scope="session")
def nodes(discovery, labelling):
    """One stored node of every kind, by the name of its output."""
    photonic = {name: discovery.outputs[name] for name in ("dataset", "kan", "formulas", "designs")}
    return photonic | {name: labelling.outputs[name] for name in ("model", "label")}


@pytest.fixture
def table(tmp_path):
    """The path of a CSV table with crystals of classes 8 and 3, and a uniform crystal without a class."""
    path = tmp_path / "crystals.csv"
    path.write_text("name,eps_0_1,eps_1_0,eps_1_1\nfirst,0.5,0.4,0.3\nsecond,-0.5,-0.4,0.3\nflat,0,0,0\n")
    return path


@pytest.fixture
def count_processes():
    return lambda: orm.QueryBuilder().append(orm.ProcessNode).count()


@pytest.fixture
def wait_until():
    def wait_for_condition(condition, timeout=900):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return value

    return wait_for_condition


@pytest.fixture
def find_running_process():
    """Return a running process of a node type whose PK is above `minimum_pk`."""

    def find_process(node_type, minimum_pk):
        filters = {"id": {">": minimum_pk}, "attributes.process_state": {"in": ["running", "waiting"]}}
        return orm.QueryBuilder().append(node_type, filters=filters).first(flat=True)

    return find_process


@pytest.fixture
def submit_with_worker_kills(started_daemon_client, wait_until, find_running_process):
    """Submit a WorkChain, and kill the worker in a calcfunction and in a job, if it has them."""

    def wait_for_worker(excluded_pid=None):
        def find_worker():
            pids = map(int, started_daemon_client.get_worker_info()["info"])
            return next((pid for pid in pids if pid != excluded_pid), None)

        return wait_until(find_worker)

    def kill_during_calculations(process):
        interrupted, pid = {}, wait_for_worker()
        while not process.is_sealed:
            for node_type in {orm.CalcFunctionNode, orm.CalcJobNode} - set(interrupted):
                if step := find_running_process(node_type, process.pk):
                    os.kill(pid, signal.SIGKILL)
                    time.sleep(0.2)
                    interrupted |= {} if step.is_terminated else {node_type: step}
                    pid = wait_for_worker(excluded_pid=pid)
            time.sleep(0.01)
        return interrupted

    def run_with_kills(builder):
        for _ in range(5):  # a short calcfunction can finish before the kill
            process = submit(builder)
            interrupted = kill_during_calculations(process)
            assert process.is_finished_ok, process.exit_message
            assert all(node.is_sealed for node in process.called_descendants)
            steps = [node for node in process.called_descendants if isinstance(node, orm.CalculationNode)]
            if set(interrupted) == set(map(type, steps)):
                assert all(
                    step.is_killed == (node_type is orm.CalcFunctionNode)
                    for node_type, step in interrupted.items()
                )
                return process
        pytest.fail("no kill interrupted a calculation")

    return run_with_kills
