"""Measure the CPU time and peak memory of every `photonic` command at two input sizes, a factor 10 apart."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RODS = "lattice: [[1, 0], [0, 1]]\npermittivity: 8.9\ncircles: [{radius: 0.2, centre: [0, 0.5]}]\n"
# (argument template, small size, large size). Later cases use the outputs of the first two.
CASES = [
    ("dataset --count {size} --json", 50_000, 500_000),
    ("learn {dataset} --json", 50_000, 500_000),
    ("design --target 2 --count {size} --json", 10, 100),
    ("label {size}.csv --json", 50_000, 500_000),
    ("label {size}.csv --two-tone 1 12 --json", 2000, 20_000),
    ("predict {formulas} {size}.csv --json", 50_000, 500_000),
    ("design {formulas} --objective formula --count {size} --json", 25, 250),
    ("discover --count {size} --designs 10 --json", 50_000, 500_000),
    ("bands rods.yaml --steps {size} --json", 24, 240),
    ("wilson rods.yaml --steps {size} --json", 20, 64),  # The cost scales with the square of the size.
    ("edges rods.yaml --steps 8 --cells {size} --json", 4, 40),
    ("export rods.yaml -f -o a.gds --wavelength 1.55 --array 1000 {size}", 100, 1000),
    ("export rods.yaml -f -o a.h5 --resolution {size}", 640, 2024),  # Likewise.
]


def measure_command(directory, *arguments):
    """Run `aiida-topoml` with its profile in `directory`, print its resource usage, and return its output."""
    environment = os.environ | {"AIIDA_PATH": directory, "OMP_NUM_THREADS": "1"}
    start_time = time.monotonic()
    command = [Path(sys.executable).with_name("aiida-topoml"), *map(str, arguments)]
    process = subprocess.Popen(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    wall_time, cpu_time = time.monotonic() - start_time, usage.ru_utime + usage.ru_stime
    print(
        *arguments,
        f"| {wall_time:.1f} s wall, {cpu_time:.1f} s CPU, {usage.ru_maxrss / 1e3:.0f} MB",
        flush=True,
    )
    return output


def write_table(path, row_count):
    """Write random crystals in a subprocess, because a child inherits the peak memory of its parent."""
    script = (
        "from aiida_topoml.photonics import sample; from aiida_topoml.photonics.inputs import tables;"
        f"print(tables.format_csv(tables.to_columns(sample({row_count}, seed=1))))"
    )
    with path.open("w") as file:
        subprocess.run([sys.executable, "-c", script], stdout=file, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="*", default=range(len(CASES)), help="indices into CASES")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "rods.yaml").write_text(RODS)
        measure_command(directory, "photonic", "dataset", "--count", 1)  # Creates the profile.
        outputs_by_size = {}
        for index in parser.parse_args().cases:
            template, *sizes = CASES[index]
            for size in sizes:
                table_path, outputs = Path(directory, f"{size}.csv"), outputs_by_size.setdefault(size, {})
                if ".csv" in template and not table_path.exists():
                    write_table(table_path, size)
                uuids = outputs_by_size.get(CASES[0][1], {}) | outputs
                stdout = measure_command(directory, "photonic", *template.format(size=size, **uuids).split())
                outputs |= json.loads(stdout)["outputs"] if index < 2 else {}
