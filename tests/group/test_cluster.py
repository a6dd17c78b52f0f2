"""A campaign with Slurm and PostgreSQL servers that the fixtures start on the loopback interface."""

import contextlib
import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.programs("cluster")

SLURM = """
ClusterName=topoml
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc={directory}/jobs.txt
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=1
NodeName={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=main Nodes=ALL Default=YES
"""


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def create_public_directory():
    """Create a world-readable directory, since PostgreSQL and munge reject pytest's private directories."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.fixture
def postgres():
    """The options of `verdi profile setup` for a new server."""
    user, port = "nobody" if os.geteuid() == 0 else None, find_free_port()
    with create_public_directory() as directory:

        def run_command(*arguments):
            subprocess.run(arguments, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(directory, user)
        run_command("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        run_command(
            "pg_ctl", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}", "-w", "start"
        )
        login = [f"--database-{key}=postgres" for key in ("username", "password", "name")]
        yield [*login, "--database-hostname=127.0.0.1", f"--database-port={port}"]
        run_command("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture
def slurm(monkeypatch):
    """The file in which a new single-node Slurm lists its finished jobs."""
    with create_public_directory() as directory, contextlib.ExitStack() as stack:

        def start_server(*arguments):
            server = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL))
            stack.callback(server.terminate)

        host, ports = socket.gethostname().partition(".")[0], (find_free_port(), find_free_port())
        (directory / "slurm.conf").write_text(
            SLURM.format(host=host, ports=ports, user=getpass.getuser(), directory=directory)
        )
        monkeypatch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
        (directory / "munge.key").touch(0o600)
        (directory / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "seed")]
        start_server("munged", "--foreground", f"--socket={directory}/munge.socket", *files)
        while not (directory / "munge.socket").exists():
            time.sleep(0.1)
        start_server("slurmctld", "-D")
        start_server("slurmd", "-D")
        deadline = time.monotonic() + 120
        while b"idle" not in subprocess.run(["sinfo"], capture_output=True).stdout:
            assert time.monotonic() < deadline, "Slurm did not start"
            time.sleep(0.5)
        yield directory / "jobs.txt"


def test_labels_and_a_sharded_data_set_run_through_slurm_into_postgresql(postgres, slurm, shell, tmp_path):
    count = int(os.environ.get("TOPOML_CAMPAIGN_SIZE", 4))
    profile = f"-n -p group --broker core.zeromq --email a@localhost --repository-uri file://{tmp_path}/files"
    shell("verdi", "profile", "setup", "core.psql_dos", *profile.split(), *postgres)
    computer = "--label cluster --hostname localhost --transport core.local --scheduler core.slurm"
    shell(
        "verdi",
        "computer",
        "setup",
        "-n",
        *computer.split(),
        "--work-dir",
        tmp_path / "work",
        "--mpiprocs-per-machine",
        2,
    )
    shell(
        "verdi",
        "computer",
        "configure",
        "core.local",
        "cluster",
        "-n",
        "--no-use-login-shell",
        "--safe-interval",
        0,
    )
    (tmp_path / "poll.py").write_text("load_computer('cluster').set_minimum_job_poll_interval(1)")
    shell("verdi", "run", "poll.py")
    code = "--label topoml --computer cluster --default-calc-job-plugin topoml.task --filepath-executable"
    shell("verdi", "code", "create", "core.code.installed", "-n", *code.split(), sys.executable)

    masses = [-(0.5 if index % 2 else 2.5) - index / count for index in range(count)]
    (tmp_path / "list.txt").write_text("".join(f"model:bhz --set mass={mass}\n" for mass in masses))
    options = ("--protocol", "fast", "--code", "topoml@cluster", "--json")
    (tmp_path / "slow.txt").write_text("model:kane-mele\n")
    (tmp_path / "slow.yaml").write_text("options: {prepend_text: sleep 600, max_wallclock_seconds: 60}")
    slow = ("aiida-topoml", "material", "campaign", "slow.txt", "--overrides", "slow.yaml", *options)
    dataset = ("aiida-topoml", "photonic", "dataset", "--count", 90, "--shards", 3, *options)
    try:
        shell(*slow, "--submit")
        campaign = json.loads(shell("aiida-topoml", "material", "campaign", "list.txt", *options).stdout)
        assert json.loads(shell(*dataset).stdout)["count"] == 90
        (timed_out,) = json.loads(shell(*slow, status=1).stdout)["entries"]
    finally:
        shell("verdi", "daemon", "stop", "--timeout", 60)
    assert [entry["z2"] for entry in campaign["entries"]] == [int(mass > -2) for mass in masses]
    query_output = shell("aiida-topoml", "query", "materials", "--z2", 1, "--min-gap", 0.5, "--json").stdout
    assert len(json.loads(query_output)["labels"]) == count // 2
    assert slurm.read_text().count("JobState=COMPLETED") == count + 3
    assert re.search("time limit|walltime", timed_out["reason"], re.IGNORECASE)
