"""Concurrent profile creation, killed commands, and campaign resumption after an upgrade."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from aiida import orm
from aiida.manage import get_manager
from aiida.plugins import WorkflowFactory

from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.tasks.base import get_tasks
from aiida_topoml.workflows.campaign import FINGERPRINT_EXTRA, Campaign, Entry

PROGRAM = Path(sys.executable).with_name("aiida-topoml")


def build_label_builder(mass, **inputs):
    overrides = {"builtin": {"name": "bhz", "parameters": {"mass": mass}}}
    return WorkflowFactory("topoml.label").get_builder_from_protocol(
        protocol="fast", overrides=overrides, **inputs
    )


def test_concurrent_first_commands_share_one_profile(shell, shell_environment):
    commands = [
        subprocess.Popen(
            [PROGRAM, "material", "label", f"model:{name}", "--protocol", "fast"],
            env=shell_environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for name in ("bhz", "kane-mele", "double-bhz")
    ]
    outputs = [command.communicate()[0] for command in commands]
    assert [command.returncode for command in commands] == [0, 0, 0], outputs
    assert "".join(outputs).count("Created the AiiDA profile") == 1
    assert len(json.loads(shell("aiida-topoml", "query", "materials", "--json").stdout)["labels"]) == 3


def test_a_campaign_reruns_a_label_whose_command_was_killed(
    topoml, tmp_path, aiida_config, aiida_profile, started_daemon_client, wait_until, find_running_process
):
    (tmp_path / "slow.yaml").write_text("options: {prepend_text: sleep 300}")
    (tmp_path / "list.txt").write_text("model:bhz --set mass=-0.31\n")
    latest_pk = orm.Int(0).store().pk
    arguments = ["material", "label", "model:bhz", "--set", "mass=-0.31", "--protocol", "fast"]
    arguments += ["--code", get_local_code().uuid, "--overrides", "slow.yaml", "-p", aiida_profile.name]
    campaign_arguments = ("material", "campaign", "list.txt", "--protocol", "fast")
    with subprocess.Popen(
        [PROGRAM, *arguments], env=os.environ | {"AIIDA_PATH": str(aiida_config.dirpath)}
    ) as command:
        job = wait_until(lambda: find_running_process(orm.CalcJobNode, latest_pk))
        wait_until(job.get_job_id)
        assert "1 running" in topoml(*campaign_arguments, "--status").stdout
        command.kill()
    assert "1 waiting" in topoml(*campaign_arguments, "--status").stdout
    assert "1 done" in topoml(*campaign_arguments).stdout
    assert job.is_killed
    assert job.caller.is_killed


def test_a_process_that_never_reached_the_queue_is_detected(started_daemon_client):
    process = get_manager().get_runner().instantiate_process(build_label_builder(-0.32))
    process.close()
    campaign = Campaign([Entry("lost", build_label_builder(-0.32))])
    campaign.detect_orphans(query_daemon=True)
    assert campaign.get_states() == ["running"]
    campaign.detect_orphans(query_daemon=True)
    assert campaign.get_states() == ["waiting"]


def test_a_new_setting_does_not_prevent_reuse():
    """The stored process omits most settings keys, to simulate a process of an earlier version."""
    builder = build_label_builder(-0.33)
    values = builder.parameters.label.get_dict()
    del values["refinement"], values["wilson_loops"]
    builder.parameters.label = orm.Dict(values)
    process = get_manager().get_runner().run_get_node(builder).node
    process.base.extras.set(FINGERPRINT_EXTRA, "a hash from an earlier version")
    assert Campaign([Entry("same", build_label_builder(-0.33))]).load_processes() == [process]
    assert Campaign([Entry("other", build_label_builder(-0.34))]).get_states() == ["waiting"]


@pytest.mark.parametrize("is_reusable", [True, False])
def test_the_workchain_decides_the_reuse_after_a_task_changes(monkeypatch, is_reusable):
    mass, calls = -0.35 - is_reusable, []
    builder = build_label_builder(mass)
    get_manager().get_runner().run(builder)
    task = get_tasks()["label_model"]
    monkeypatch.setitem(get_tasks(), "label_model", replace(task, version=task.version + 1))
    monkeypatch.setattr(
        builder.process_class, "is_reusable", lambda _, tasks: calls.append(tasks) or is_reusable
    )
    assert Campaign([Entry("label", build_label_builder(mass))]).get_states() == [
        "done" if is_reusable else "waiting"
    ]
    assert {"label_model": task.version} in calls
