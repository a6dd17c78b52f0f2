"""Regression tests for the private AiiDA API that `aiida_internals` uses."""

import sys
from pathlib import Path

from aiida import orm
from aiida.engine.daemon import client
from aiida.plugins import WorkflowFactory

from aiida_topoml import aiida_internals, photonics
from aiida_topoml.data import CrystalsData
from aiida_topoml.environment.localhost import get_local_code


def test_builder_inputs_omit_empty_namespaces():
    builder = WorkflowFactory("topoml.label").get_builder()
    builder.options = options = orm.Dict({"withmpi": False})
    assert aiida_internals.get_builder_inputs(builder) == {"options": options}


def test_cleaning_deletes_the_remote_directory(tmp_path):
    (tmp_path / "job").mkdir()
    node = orm.RemoteData(remote_path=str(tmp_path / "job"), computer=get_local_code().computer).store()
    aiida_internals.clean_remote_directory(node)
    assert node.is_cleaned
    assert not (tmp_path / "job").exists()


def test_export_content_equals_the_exported_file(tmp_path):
    node = CrystalsData(photonics.sample(2, seed=0))
    node.export(str(tmp_path / "crystals.csv"))
    assert aiida_internals.get_export_content(node, "csv") == (tmp_path / "crystals.csv").read_bytes()


def test_the_daemon_uses_the_verdi_of_this_environment(monkeypatch):
    monkeypatch.setattr(client, "VERDI_BIN", "/missing/verdi")
    aiida_internals.select_environment_verdi()
    assert client.get_daemon_client().cmd_start_daemon()[0] == str(Path(sys.executable).with_name("verdi"))
