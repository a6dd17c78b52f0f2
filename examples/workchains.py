"""Run a photonic and an electronic WorkChain in the default AiiDA profile, and query their results."""

import argparse
from pathlib import Path

from aiida import load_profile, orm
from aiida.engine import run
from aiida.plugins import WorkflowFactory

from aiida_topoml import queries
from aiida_topoml.data import FormulasData, LabelData

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="directory for the exported files")
parser.add_argument("--quick", action="store_true", help="use the fast protocol")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)
protocol = "fast" if arguments.quick else "balanced"
load_profile()

builder = WorkflowFactory("topoml.photonic.discover").get_builder_from_protocol(
    protocol=protocol, overrides={"sampling": {"seed": 11}, "design": {"targets": [4, 8]}}
)
outputs = run(builder)  # `aiida.engine.submit(builder)` sends the WorkChain to the daemon instead.
print(outputs["formulas"].content.to_text())
outputs["formulas"].export(str(arguments.output_directory / "formulas.tex"), overwrite=True)
outputs["designs"].export(str(arguments.output_directory / "designs.csv"), overwrite=True)
print("Sampling seed of the training set:", queries.sampling_behind(outputs["designs"])[0]["seed"])

builder = WorkflowFactory("topoml.label").get_builder_from_protocol(
    protocol=protocol, overrides={"builtin": {"name": "kane-mele"}}
)
run(builder)

label_fields, formula_fields = LabelData.fields.attributes, FormulasData.fields.attributes
for node_class, filters in [
    (LabelData, (label_fields.z2 == 1) & (label_fields.indirect_gap > 0.1)),
    (FormulasData, formula_fields.test_accuracy > 0.99),
]:
    for node in orm.QueryBuilder().append(node_class, filters=filters).all(flat=True):
        print(node.pk, node.get_description())
