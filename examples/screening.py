"""Learn from the honeycomb layers of the package, and rank new ones, in the default AiiDA profile."""

import argparse
from importlib import resources
from pathlib import Path

import ase.io
from aiida import load_profile, orm
from aiida.engine import run_get_node
from aiida.plugins import WorkflowFactory

from aiida_topoml.plotting import screening as plots
from aiida_topoml.structures import honeycomb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for the pool, ranking and figures")
parser.add_argument("--quick", action="store_true", help="use the fast protocol")
parser.add_argument(
    "--validate", type=int, default=0, help="the number to label by DFT, after `aiida-topoml setup`"
)
arguments = parser.parse_args()
output_directory, protocol = arguments.output_directory.absolute(), "fast" if arguments.quick else "balanced"
output_directory.mkdir(parents=True, exist_ok=True)
load_profile()


def run_workchain(name, **inputs):
    builder = WorkflowFactory(f"topoml.{name}").get_builder_from_protocol(protocol=protocol, **inputs)
    outputs, process = run_get_node(builder)
    if not process.is_finished_ok:
        raise SystemExit(process.exit_message)
    return outputs


# 1. Train. The strained copies of a layer share a formula, so they stay in one fold.
labelled = orm.SinglefileData(resources.files("aiida_topoml") / "resources" / "layers.extxyz")
trained = run_workchain("train", materials={"honeycombs": labelled})
print(trained["dataset"].get_description(), trained["model"].get_description(), sep="\n")
plots.plot_cross_validation(trained["model"].content).savefig(
    output_directory / "cross_validation.png", dpi=150
)

# 2. Build a pool of alloys of two elements of one group, with their mean lattice constant and buckling.
GEOMETRIES = {"Si": (3.87, 0.46), "Ge": (4.05, 0.69), "Sn": (4.67, 0.85)}
GEOMETRIES |= {"P": (3.29, 1.24), "As": (3.61, 1.40), "Sb": (4.11, 1.64), "Bi": (4.34, 1.73)}
pool = []
for first, second in [("Ge", "Si"), ("Sn", "Ge"), ("As", "P"), ("Sb", "As"), ("Bi", "As"), ("Bi", "Sb")]:
    geometry = [(a + b) / 2 for a, b in zip(GEOMETRIES[first], GEOMETRIES[second], strict=True)]
    pool.append(honeycomb(first + second, *geometry))
    pool[-1].info["uid"] = first + second
ase.io.write(output_directory / "pool.extxyz", pool)

# 3. Rank it. A score is an estimate; only DFT gives a label.
screened = run_workchain(
    "screen",
    model=trained["model"],
    materials=orm.SinglefileData(output_directory / "pool.extxyz"),
    overrides={"validation": {"count": arguments.validate}},
)
for candidate in screened["ranking"].content.candidates:
    print(f"{candidate.id:5} {candidate.score:.2f} {candidate.predicted_class or 'none':8}", *candidate.flags)
screened["ranking"].export(str(output_directory / "ranking.csv"), overwrite=True)

# 4. Retrain with the new labels.
if labels := screened.get("labels"):
    print(
        run_workchain("train", materials={"before": trained["dataset"]}, labels=labels)[
            "model"
        ].get_description()
    )
