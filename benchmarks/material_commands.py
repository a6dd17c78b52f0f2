"""Time `material label`, `edges`, `corners` and `proximity` as a function, a WorkChain and a command.

    python benchmarks/material_commands.py [DIRECTORY OCCUPIED]

Without arguments, the model is model:bhz with the default settings. A DIRECTORY of Wannier90 files uses the
`fast` protocol and flakes of 8×6 cells. Times are CPU seconds on one thread, including the parsing of files.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits
from timing import measure_cpu_time, print_row

from aiida_topoml import boundaries, electronic

FUNCTIONS = {
    "label": electronic.label,
    "edges": boundaries.edge_states,
    "corners": boundaries.corner_states,
    "proximity": boundaries.proximity_effect,
}


def measure_command(*arguments):
    """Run `aiida-topoml`, and return its CPU time in seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [Path(sys.executable).with_name("aiida-topoml"), *arguments], check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_interfaces(name, work_directory, model_directory=None, occupied=None):
    """Return the CPU times of one analysis as a function, as a WorkChain and as a command."""
    from aiida import engine, orm
    from aiida.plugins import WorkflowFactory

    from aiida_topoml.tasks.models import parse_wannier

    workchain, protocol = WorkflowFactory(f"topoml.{name}"), "fast" if model_directory else "balanced"
    overrides = {"wannier": {"occupied": int(occupied)}} if model_directory else {"builtin": {"name": "bhz"}}
    if model_directory and name in ("corners", "proximity"):
        overrides[name] = {"size": [8, 6]}
    settings = workchain.get_settings(protocol, overrides)[name]
    overrides_path = Path(work_directory, "overrides.json")
    overrides_path.write_text(json.dumps(overrides))

    def run_function():
        if model_directory:
            FUNCTIONS[name](electronic.read_model(model_directory, int(occupied)), settings)
        else:
            FUNCTIONS[name](electronic.builtin_model("bhz"), settings)

    def run_workchain():
        files = orm.FolderData(tree=Path(model_directory).absolute()) if model_directory else None
        builder = workchain.get_builder_from_protocol(protocol=protocol, overrides=overrides, files=files)
        assert engine.run_get_node(builder)[1].is_finished_ok

    parse_wannier.function.cache_clear()
    repeat_count = 1 if model_directory else 2
    times = [
        measure_cpu_time(function, repeats=repeat_count)[1] for function in (run_function, run_workchain)
    ]
    options = ("--protocol", protocol, "--overrides", overrides_path)
    return *times, measure_command("material", name, model_directory or "model:bhz", *options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work_directory, threadpool_limits(1):
        os.environ |= {"AIIDA_PATH": work_directory, "OMP_NUM_THREADS": "1"}
        measure_command("material", "corners", "model:bhz", "--size", "2", "2")  # Creates the profile.
        import aiida

        aiida.load_profile()
        print_row("Command", "Function", "WorkChain", "Command line")
        for name in FUNCTIONS:
            print_row(name, *measure_interfaces(name, work_directory, *sys.argv[1:]))
