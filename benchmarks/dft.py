"""Compare the WorkChain with the full-grid recipe, in CPU seconds on one thread.

    python benchmarks/dft.py FORMULA LATTICE_CONSTANT BUCKLING CUTOFF GRID

It needs `aiida-topoml setup`, and pw2wannier90.x on PATH. The WorkChain is timed as the command
`material label`, with AiiDA's overhead. The recipe runs the programs directly: the same density, bands and
check points, then pw.x on every grid point, pw2wannier90.x for overlaps and spin, SCDM centred three widths
below the projectability's erfc, and wannier90.x. The runs that the two share are timed once.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import aiida
import numpy as np
from aiida import orm

from aiida_topoml import electronic
from aiida_topoml.dft import scdm
from aiida_topoml.dft.orbitals import Orbitals
from aiida_topoml.dft.pseudo import parse_pseudo
from aiida_topoml.dft.states import Wavefunctions
from aiida_topoml.electronic import LabelSettings
from aiida_topoml.numerics.lattices import build_k_grid
from aiida_topoml.structures import honeycomb

STEP_NAMES = ("scf", "neighbours", "nscf", "project_states", "localise", "check", "label_model")
os.environ["OMP_NUM_THREADS"] = "1"


def get_cpu_time():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_command(directory, command):
    start = get_cpu_time()
    output = subprocess.run(
        command, shell=True, cwd=directory, check=True, capture_output=True, text=True
    ).stdout
    return output, get_cpu_time() - start


def run_workchain(directory, grid, cutoff):
    """Run `material label`. Jobs are detached, so state is timed by the shell that runs it."""
    timing = {"append_text": "times > cpu.txt"}
    overrides = {
        "dft": {"min_grid": grid, "k_spacing": 1, "attempts": 1},
        "options": timing,
        "pw_options": timing,
    }
    (directory / "overrides.json").write_text(json.dumps(overrides))
    arguments = f"layer.xyz --protocol fast --cutoff {cutoff} --overrides overrides.json --keep-files --json"
    output, seconds = run_command(directory, f"aiida-topoml material label {arguments}")
    process, costs, directories = (
        orm.load_node(json.loads(output)["process"]),
        {"AiiDA and label": seconds},
        {},
    )
    for job in sorted(process.called_descendants, key=lambda node: node.ctime):
        if isinstance(job, orm.CalcJobNode):
            process_of_step = job.caller if job.process_label == "PwCalculation" else job
            name = process_of_step.base.links.get_incoming(node_class=orm.WorkChainNode).one().link_label
            name = name if name in STEP_NAMES else f"magnetic check, {name}"
            directories[name] = Path(job.get_remote_workdir())
            spans = re.findall(r"(\d+)m([\d.]+)s", (directories[name] / "cpu.txt").read_text())
            costs[name] = sum(60 * int(minutes) + float(seconds_text) for minutes, seconds_text in spans)
    return process, costs, directories


def write_projections(directory, process, plan, skipped, functions):
    pseudos = {key: parse_pseudo(node.get_content("rb"), key) for key, node in process.inputs.pseudos.items()}
    wavefunctions, orbitals = (
        Wavefunctions(directory / "out/aiida.save", plan, skipped),
        Orbitals(plan, pseudos),
    )
    states = [wavefunctions.read_states(index) for index in range(len(plan.k))]
    centre, width = scdm.fit_erfc_weights(
        wavefunctions.energies,
        np.array([(abs(orbitals.project_states(state)) ** 2).sum(axis=(1, 2)) for state in states]),
    )
    weights = scdm.compute_erfc_weights(wavefunctions.energies, centre - 3 * width, width)
    points = scdm.select_pivot_points(states[0], weights[0], functions // 2)
    columns = (
        np.array([state.evaluate_at(points).reshape(functions, -1).conj() for state in states])
        * weights[:, None]
    )
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    rows = np.indices(columns.shape).reshape(3, -1)[::-1].T + 1
    values = (left @ right).ravel()
    header = f"scdm\n{columns.shape[2]} {len(states)} {functions}"
    np.savetxt(
        directory / "w.amn",
        np.c_[rows, values.real, values.imag],
        "%d %d %d %.10f %.10f",
        header=header,
        comments="",
    )


def run_recipe(directory, process, directories):
    fit, costs = process.outputs.fit.content, {}
    plan, functions = (
        replace(fit.plan, k=build_k_grid(*fit.plan.grid)),
        process.outputs.model.content.orbitals,
    )
    skipped = plan.electrons - fit.occupied
    shutil.copytree(directories["scf"], directory)
    text = (directories["nscf"] / "aiida.in").read_text()
    text = re.sub(r".*(diago_thr_init|diago_david_ndim).*\n", "", text).replace(
        "&ELECTRONS", "&ELECTRONS\n conv_thr=1e-7"
    )
    points = f"K_POINTS crystal\n{len(plan.k)}\n" + "".join(f"{a} {b} 0 1\n" for a, b in plan.k)
    (directory / "nscf.in").write_text(
        re.sub(r"K_POINTS.*?(?=CELL_PARAMETERS)", points, text, flags=re.DOTALL)
    )
    costs["nscf"] = run_command(directory, "pw.x -in nscf.in")[1]

    blocks = re.findall(r"begin .*?end \w+\n", (directories["localise"] / "aiida.win").read_text(), re.DOTALL)
    keywords = (
        f"num_wann {functions}\nnum_bands {plan.bands - skipped}\nmp_grid {plan.grid[0]} {plan.grid[1]} 1\n"
    )
    keywords += (
        f"exclude_bands 1-{skipped}\n" * bool(skipped) + "num_iter 200\ndis_num_iter 0\nsearch_shells 200\n"
    )
    switches = ("spinors", "auto_projections", "write_hr", "write_xyz", "write_u_matrices")
    (directory / "w.win").write_text(
        keywords + "".join(f"{name} true\n" for name in switches) + "".join(blocks)
    )
    (directory / "p2w.in").write_text(
        "&inputpp prefix='aiida', outdir='out', seedname='w', write_amn=.false., scdm_proj=.true.,"
        " write_spn=.true. /\n"
    )
    costs["pw2wannier90"] = run_command(directory, "wannier90.x -pp w && pw2wannier90.x -in p2w.in")[1]
    start = get_cpu_time()
    write_projections(directory, process, plan, skipped, functions)
    costs["scdm"] = get_cpu_time() - start
    costs["localise"] = run_command(directory, "wannier90.x w")[1]
    start = get_cpu_time()
    model = electronic.read_model(directory / "w", occupied=fit.occupied)
    label = electronic.label(model, LabelSettings(**process.inputs.parameters.label.get_dict()))
    costs["label"] = get_cpu_time() - start
    return label, replace(fit, model=model.hoppings.compute_eigenvalues(fit.k)[:, : fit.dft.shape[1]]), costs


def print_result(name, label, fit, costs):
    parts = ", ".join(f"{step} {seconds:.1f}" for step, seconds in costs.items())
    summary, errors = label.summary(), fit.summary()
    print(
        f"{name}: {sum(costs.values()):.1f} s ({parts}); {summary['class'] or summary['reason']}, "
        f"C_s {summary['spin_chern']}, spin gap {summary['spin_gap']}; "
        f"error {1e3 * errors['band_error']:.1f} meV, rms {1e3 * errors['rms_error']:.1f}"
    )


if __name__ == "__main__":
    formula, constant, buckling, cutoff, grid = sys.argv[1:]
    aiida.load_profile()
    with tempfile.TemporaryDirectory() as scratch:
        honeycomb(formula, float(constant), float(buckling)).write(Path(scratch, "layer.xyz"))
        process, workchain_costs, directories = run_workchain(Path(scratch), int(grid), cutoff)
        print_result("chain", process.outputs.label.content, process.outputs.fit.content, workchain_costs)
        label, fit, recipe_costs = run_recipe(Path(scratch, "recipe"), process, directories)
    recipe_costs = {name: workchain_costs[name] for name in ("scf", "check")} | recipe_costs
    print_result("recipe", label, fit, recipe_costs)
    ratio = sum(recipe_costs.values()) / sum(workchain_costs.values())
    print(f"{formula}, {grid}×{grid}: {ratio:.2f} times less CPU")
