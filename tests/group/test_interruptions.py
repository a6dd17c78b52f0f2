"""WorkChain recovery after a killed daemon worker, and termination on SIGINT."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiida import engine, orm
from aiida.plugins import WorkflowFactory
from aiida.plugins.entry_point import get_entry_point_names
from plumpy import KilledError

import aiida_topoml
from aiida_topoml import photonics
from aiida_topoml.data import RecordData
from aiida_topoml.environment.localhost import get_local_code


def list_finished_steps(process):
    steps = [node for node in process.called_descendants if isinstance(node, orm.CalculationNode)]
    return sorted(node.label or node.process_label for node in steps if node.is_finished_ok)


@pytest.fixture
def get_small_builder(request, tmp_path):
    """Return a builder with minimal inputs for one WorkChain."""

    def build_table():
        return orm.SinglefileData.from_string("eps_0_1,eps_1_0,eps_1_1\n3,2,1\n", "a.csv")

    def get_node(name):
        return request.getfixturevalue("nodes")[name]

    def load_layers():
        return orm.SinglefileData(Path(aiida_topoml.__file__).parent / "resources" / "layers.extxyz")

    def build_builder(name):
        sample, design_overrides = (
            {"sampling": {"count": 600, "seed": 5}},
            {"design": {"count": 1, "targets": [8]}},
        )
        flake = {"builtin": {"name": "bhz"}, name: {"size": [8, 8]}}
        overrides, inputs = {
            "photonic.discover": lambda: (sample | design_overrides, {}),
            "photonic.dataset": lambda: (sample | {"shards": {"count": 3}}, {}),
            "photonic.learn": lambda: ({}, {"dataset": get_node("dataset")}),
            "photonic.design": lambda: (design_overrides, {}),
            "photonic.predict": lambda: ({}, {"model": get_node("formulas"), "table": build_table()}),
            **{
                f"photonic.{suffix}": lambda: ({}, {"table": build_table()})
                for suffix in ("label", "bands", "wilson", "symmetry")
            },
            "photonic.edges": lambda: ({"table": {"two_tone": [1, 12]}}, {"table": build_table()}),
            **dict.fromkeys(("label", "edges"), lambda: ({"builtin": {"name": "kane-mele"}}, {})),
            **dict.fromkeys(("corners", "proximity"), lambda: (flake, {})),
            "train": lambda: ({"training": {"model": "features"}}, {"materials": {"layers": load_layers()}}),
            "screen": lambda: (
                {},
                {"model": engine.run(build_builder("train"))["model"], "materials": load_layers()},
            ),
        }[name]()
        workchain = WorkflowFactory(f"topoml.{name}")
        return workchain.get_builder_from_protocol(protocol="fast", overrides=overrides, **inputs)

    return build_builder


# The two DFT WorkChains are tested in tests/dft.
WORKCHAIN_NAMES = [
    name.removeprefix("topoml.")
    for name in get_entry_point_names("aiida.workflows")
    if name.startswith("topoml.") and name not in ("topoml.material", "topoml.wannier")
]


@pytest.mark.parametrize(
    "name", WORKCHAIN_NAMES if os.environ.get("TOPOML_EVERY_CHAIN") else ["photonic.dataset", "label"]
)
def test_a_workchain_whose_worker_is_killed_gives_the_same_results_once(
    get_small_builder, submit_with_worker_kills, name
):
    reference = engine.run_get_node(get_small_builder(name))[1]
    process = submit_with_worker_kills(get_small_builder(name))
    assert list_finished_steps(process) == list_finished_steps(reference)
    assert set(process.outputs) == set(reference.outputs)
    for output in reference.outputs:
        actual, expected = (node.outputs[output] for node in (process, reference))
        if isinstance(actual, RecordData):
            assert actual.base.repository.hash() == expected.base.repository.hash()


def test_ctrl_c_stops_the_job_and_leaves_nothing_running(
    wait_until, find_running_process, aiida_profile, aiida_config, tmp_path
):
    (tmp_path / "slow.yaml").write_text("options: {prepend_text: sleep 300}")
    code = get_local_code()
    latest_pk = orm.Int(0).store().pk
    arguments = [
        "photonic",
        "discover",
        "--code",
        code.uuid,
        "--overrides",
        "slow.yaml",
        "-p",
        aiida_profile.name,
    ]
    environment = os.environ | {"AIIDA_PATH": str(aiida_config.dirpath)}
    program = Path(sys.executable).with_name("aiida-topoml")
    with subprocess.Popen(
        [program, *arguments], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as command:
        job = wait_until(lambda: find_running_process(orm.CalcJobNode, latest_pk))
        shell = psutil.Process(int(wait_until(job.get_job_id)))
        command.send_signal(signal.SIGINT)
        errors = command.stderr.read()
    assert command.returncode == 1
    assert "Traceback" not in errors
    assert "killed" in errors
    processes = orm.QueryBuilder().append(orm.ProcessNode, filters={"id": {">": latest_pk}}).all(flat=True)
    assert all(process.is_terminated and process.is_sealed for process in processes)
    assert job.is_killed
    wait_until(lambda: not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE, 10)


def test_ctrl_c_stops_a_calcfunction_at_once(monkeypatch, topoml, get_small_builder):
    solve = photonics.label

    def label_with_interrupt(*arguments):
        signal.raise_signal(signal.SIGINT)
        return solve(*arguments)

    monkeypatch.setattr(photonics, "label", label_with_interrupt)
    handler = signal.getsignal(signal.SIGINT)
    assert "was interrupted" in topoml("photonic", "dataset", "--count", 9, status=1).stderr
    with pytest.raises(KilledError):
        engine.run(get_small_builder("photonic.label"))
    assert signal.getsignal(signal.SIGINT) is handler
