"""Build honeycomb layers, strain them, label each by DFT, and write a training set.

It needs `aiida-topoml setup`, and builds the layers of aiida_topoml/resources/layers.extxyz. Layers that the
profile has labelled already are not run again.

The lattice constants and bucklings are the PBE values of the Computational 2D Materials Database
(Haastrup et al., 2D Mater. 5, 042002 (2018)), to 0.01 Å.
"""

import argparse
from pathlib import Path

import aiida
import ase.io
import numpy as np
from aiida import engine, orm
from aiida.plugins import WorkflowFactory

from aiida_topoml.structures import honeycomb

# Formula: lattice constant and buckling in Å, and the biaxial strains in percent.
LAYERS = {
    "Si2": (3.87, 0.46, (0, -2, 2)),
    "Ge2": (4.05, 0.69, (0, 1, 2)),
    "Sn2": (4.67, 0.85, (0, 1, 2)),
    "P2": (3.29, 1.24, (0, -4, 4)),
    "As2": (3.61, 1.40, (0, 6)),
    "Sb2": (4.11, 1.64, (0, 6, 18)),
    "Bi2": (4.34, 1.73, (0, -2, 3, 6)),
    "HgSe": (4.46, 0.39, (0,)),
    "HgTe": (4.73, 0.51, (0,)),
    "BN": (2.51, 0, (0, 4)),
    "BP": (3.22, 0, (0, -3, 3)),
    "BAs": (3.39, 0, (0, 3)),
    "BSb": (3.72, 0, (0, 3)),
    "AlN": (3.14, 0, (0, 3)),
    "AlP": (3.95, 0, (0, 3)),
    "AlAs": (4.10, 0, (0,)),
    "AlSb": (4.39, 0.62, (0,)),
    "GaN": (3.27, 0, (0,)),
    "GeS": (3.49, 1.36, (0,)),
    "SnS": (3.75, 1.46, (0,)),
    "PbS": (3.95, 1.44, (0,)),
}
K_SPACING = 0.4  # Å⁻¹; coarse, to save time.


def build_strained_layer(formula, constant, buckling, strain):
    """Apply `strain`, in percent. Instead of a relaxation, the bond length changes by a third of it."""
    strained_constant, bond = (
        constant * (1 + strain / 100),
        np.hypot(constant / 3**0.5, buckling) * (1 + strain / 300),
    )
    height = np.sqrt(max(bond**2 - strained_constant**2 / 3, 0)) if buckling > 1 else buckling
    atoms = honeycomb(formula, strained_constant, height)
    atoms.info = {"uid": f"{formula}{strain:+d}%", "parent": formula}
    return atoms


def get_label(atoms):
    uid, chain = atoms.info["uid"], WorkflowFactory("topoml.material")
    filters = {"label": f"honeycomb {uid}", "attributes.exit_status": 0}
    process = orm.QueryBuilder().append(chain, filters=filters).first(flat=True)
    if process is None:
        dft = {"k_spacing": K_SPACING}
        builder = chain.get_builder_from_protocol(
            structure=orm.StructureData(ase=atoms), protocol="fast", overrides={"dft": dft}
        )
        builder.metadata.label = filters["label"]
        process = engine.run_get_node(builder)[1]
    return process.outputs.label.content if process.is_finished_ok else None


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_directory", type=Path, help="the directory for layers.extxyz")
parser.add_argument("--quick", action="store_true", help="write the structures, and label none")
arguments = parser.parse_args()
arguments.output_directory.mkdir(parents=True, exist_ok=True)

layers = [
    build_strained_layer(formula, *shape, strain)
    for formula, (*shape, strains) in LAYERS.items()
    for strain in strains
]
ase.io.write(arguments.output_directory / "structures.extxyz", layers)
if not arguments.quick:
    aiida.load_profile()
    for atoms in layers:
        label = get_label(atoms)
        print(atoms.info["uid"], label and (label.topological_class or label.reason), flush=True)
        if label and label.topological_class:
            invariants = {
                "z2": label.z2.value,
                "spin_chern": label.spin_chern.value,
                "vortex": label.vortex.number,
            }
            atoms.info |= {key: value for key, value in invariants.items() if value is not None}
            atoms.info |= {
                "label": label.topological_class,
                "origin": "spin-chern",
                "gap": round(label.gaps.indirect, 4),
            }
    ase.io.write(
        arguments.output_directory / "layers.extxyz", [atoms for atoms in layers if "label" in atoms.info]
    )
