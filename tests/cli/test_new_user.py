"""The installed commands, on a machine that has no AiiDA profile yet."""

import json
import shlex
import time
from pathlib import Path

from matplotlib import image


def test_demo_and_its_suggested_commands_succeed(shell, tmp_path):
    result = shell("aiida-topoml", "demo")
    assert "Created the AiiDA profile" in result.stderr
    assert "training the KAN" in result.stderr
    assert len(result.stdout.splitlines()) < 35
    assert "each confirmed by the solver" in result.stdout
    assert "Class          odd" in result.stdout
    for name in ("kan", "designs", "bands", "wilson-loop", "vortex-spectrum", "provenance"):
        assert image.imread(tmp_path / "topoml-demo" / f"{name}.png").std() > 0.02
    for line in result.stdout.split("Try next")[1].strip().splitlines():
        program, *arguments = shlex.split(line)
        assert shell(Path(program).name, *arguments).stdout


def test_bad_input_creates_no_profile(shell, tmp_path):
    (tmp_path / "negative.csv").write_text("eps_0_1\n11\n")
    assert len(shell("aiida-topoml", "photonic", "label", "negative.csv", status=2).stderr.splitlines()) == 1
    assert not list(tmp_path.rglob("*.sqlite"))


def test_existing_configuration_is_not_modified(shell, table, tmp_path):
    for name in ("other", "default"):
        shell("verdi", "presto", "--no-broker", "--profile-name", name)
    config_path = tmp_path / "home" / ".aiida" / "config.json"
    original_config = config_path.read_bytes()
    assert "Created" not in shell("aiida-topoml", "photonic", "label", table, "--profile", "other").stderr
    assert "no broker" in shell("aiida-topoml", "photonic", "label", table, "--submit", status=2).stderr
    assert config_path.read_bytes() == original_config


def test_submit_starts_daemon_without_external_services(shell, table):
    try:
        result = shell("aiida-topoml", "photonic", "label", table, "--submit", "--json")
        assert "Started the daemon" in result.stderr
        uuid, deadline, status = json.loads(result.stdout)["process"], time.monotonic() + 300, ""
        while "Finished" not in status:
            assert time.monotonic() < deadline, status
            status = shell("verdi", "process", "status", uuid).stdout.partition("\n")[0]
        assert "Finished [0]" in status
        assert "TM band 1 labelled (1 undetermined)" in shell("verdi", "data", "topoml", "list").stdout
    finally:
        shell("verdi", "daemon", "stop", "--timeout", 60)
