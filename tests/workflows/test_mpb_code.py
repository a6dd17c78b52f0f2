import sys

import pytest
from aiida import engine, orm

from aiida_topoml import photonics
from aiida_topoml.data import CrystalsData
from aiida_topoml.environment import codes
from aiida_topoml.environment.localhost import get_local_computer
from aiida_topoml.errors import InputError
from aiida_topoml.photonics.solvers import mpb
from aiida_topoml.workflows.photonic.label import PhotonicLabelWorkChain

OVERRIDES = {"solver": {"solver": "mpb"}}


def get_job(process):
    (job,) = (node for node in process.called_descendants if isinstance(node, orm.CalcJobNode))
    return job


@pytest.mark.programs
def test_daemon_labels_with_registered_mpb_code(started_daemon_client, submit_and_await, monkeypatch):
    code = codes.register_code("mpb_code", get_local_computer(), mpb.find_interpreter())
    monkeypatch.delenv(mpb.INTERPRETER_VARIABLE, raising=False)
    crystals = photonics.sample(3, seed=0, amplitudes=[1])
    builder = PhotonicLabelWorkChain.get_builder_from_protocol(
        overrides=OVERRIDES, crystals=CrystalsData(crystals)
    )
    process = submit_and_await(builder, timeout=300)
    assert process.is_finished_ok, process.exit_message
    labels, job = process.outputs.labelled.content.labels, get_job(process)
    assert (labels.solver, job.process_type) == ("mpb", "aiida.calculations:topoml.mpb")
    assert job.inputs.mpb_code.pk == code.pk
    assert labels.classes.tolist() == photonics.label(crystals).labels.classes.tolist()


@pytest.mark.programs
def test_bands_command_runs_mpb_as_a_job(topoml, table):
    arguments = ("photonic", "bands", f"{table}:1", "--k", 0.2, 0.1, "--bands", 1, "--json")
    builtin, reference = topoml(*arguments), topoml(*arguments, "--solver", "mpb")
    assert reference["frequencies"][0] == pytest.approx(builtin["frequencies"][0], rel=1e-5)
    assert (
        str(get_job(orm.load_node(reference["process"])).inputs.mpb_code.get_executable())
        == mpb.find_interpreter()
    )


def test_command_without_mpb_fails_before_storing_a_process(topoml, table, monkeypatch):
    monkeypatch.setenv(mpb.INTERPRETER_VARIABLE, sys.executable)
    query = orm.QueryBuilder().append(orm.ProcessNode)
    process_count = query.count()
    assert "install pymeep" in topoml("photonic", "label", table, "--solver", "mpb", status=2).stderr
    assert query.count() == process_count


def test_job_uses_its_mpb_code_and_reports_missing_pymeep():
    code = orm.InstalledCode(get_local_computer(), sys.executable).store()
    crystals = CrystalsData(photonics.sample(1, seed=0))
    builder = PhotonicLabelWorkChain.get_builder_from_protocol(
        overrides=OVERRIDES, crystals=crystals, mpb_code=code
    )
    assert (
        f"{sys.executable}, which is not a Python that has pymeep"
        in engine.run_get_node(builder)[1].exit_message
    )


def test_mpb_code_on_another_computer_is_rejected(aiida_localhost):
    code = orm.InstalledCode(aiida_localhost, sys.executable).store()
    with pytest.raises(InputError, match="give a `code` on its computer"):
        PhotonicLabelWorkChain.get_builder_from_protocol(overrides=OVERRIDES, mpb_code=code)
