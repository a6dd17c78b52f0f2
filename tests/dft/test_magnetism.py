"""The magnetic check and the cutoff check."""

from dataclasses import replace

import numpy as np
import pytest
from aiida import orm
from aiida.engine import run_get_node
from aiida_pseudo.data.pseudo import UpfData
from aiida_quantumespresso.data.hubbard_structure import HubbardStructureData
from ase import Atoms

from aiida_topoml.aiida_internals import get_builder_inputs
from aiida_topoml.data.standard import build_structure, get_atoms
from aiida_topoml.dft import magnetism
from aiida_topoml.dft.magnetism import SpinState
from aiida_topoml.dft.settings import DftSettings
from aiida_topoml.errors import InputError
from aiida_topoml.structures import find_layer, honeycomb
from aiida_topoml.tasks import dft
from aiida_topoml.workflows.material import MaterialWorkChain

needs_qe = pytest.mark.programs("qe")

IRON = Atoms("Fe", cell=[2.6, 2.6, 12], pbc=True)
CHECKERBOARD = Atoms("Fe2", scaled_positions=[[0, 0, 0], [0.5, 0.5, 0]], cell=[3.68, 3.68, 12], pbc=True)


def read_upf_files(*paths):
    return {path.stem: ((path.name, path.read_bytes()),) for path in paths}


def get_run_names(process):
    (check,) = [node for node in process.called_descendants if node.process_label == "MagnetismWorkChain"]
    links = check.base.links.get_outgoing(orm.WorkChainNode).all()
    return [link.link_label for link in sorted(links, key=lambda link: link.node.pk)]


@needs_qe
def test_an_even_electron_ferromagnet_is_not_applicable(run_workchain, get_jobs, iron_upf):
    process = run_workchain(IRON, overrides={"dft": {"cutoff": 32}}, pseudos={"Fe": UpfData(iron_upf)})
    label = process.outputs.label.content
    assert (label.status, label.topological_class) == ("not_applicable", None)
    assert "a ferromagnetic state" in label.reason
    assert 2.8 < label.magnetic_moment < 3.5  # A free-standing Fe monolayer has about 3.1 µB.
    assert label.magnetic_energy_gain > 0.5
    assert get_run_names(process) == ["ferromagnetic", "non_magnetic"]
    assert not any(job.inputs.parameters["SYSTEM"].get("lspinorb") for job in get_jobs(process))
    assert not MaterialWorkChain.is_reusable(process, {"plan_layer": 1})


@needs_qe
def test_declared_moments_that_decay_give_a_moment_of_zero(run_workchain):
    process = run_workchain(build_structure(Atoms("Sb", cell=[3, 3, 12], pbc=True, magmoms=[2])))
    label = process.outputs.label.content
    assert get_run_names(process) == ["declared", "ferromagnetic"]
    assert (label.magnetic_moment, label.magnetic_energy_gain) == (0, 0)
    assert "odd number of electrons, 5" in label.reason


@needs_qe
def test_kinds_of_one_element_keep_their_magnetic_cell(make_builder, iron_upf):
    atoms = CHECKERBOARD.copy()
    atoms.set_tags([1, 2])
    files, settings = read_upf_files(iron_upf), DftSettings(cutoff=32)
    plan = dft.plan_layer(settings, get_atoms(orm.StructureData(ase=atoms)), **files)["plan"]
    assert (plan.layer.formula, plan.magnetic_layer.formula) == ("Fe", "Fe2")
    inputs = dft.prepare_magnetic_run(plan, "declared", **files)
    polarisations = inputs["parameters"]["SYSTEM"]["starting_magnetization"]
    assert polarisations == {"Fe1": -0.5, "Fe2": 0.5}
    assert set(build_structure(inputs["structure"]).get_kind_names()) == set(polarisations)

    options = {"overrides": {"dft": {"cutoff": 32}}, "pseudos": {"Fe": UpfData(iron_upf)}}
    builders = [make_builder(source, **options) for source in (atoms, CHECKERBOARD)]
    assert (
        len({MaterialWorkChain.compute_fingerprint(get_builder_inputs(builder)) for builder in builders}) == 2
    )


@needs_qe
@pytest.mark.parametrize("neighbour", [None, "Bi"])
def test_hubbard_parameters_are_refused(make_builder, neighbour):
    structure = HubbardStructureData.from_structure(orm.StructureData(ase=honeycomb("BiSb", 4.24, 1.69)))
    if neighbour:
        structure.initialize_intersites_hubbard("Sb", "5p", neighbour, "6p", 1.0)
    else:
        structure.initialize_onsites_hubbard("Sb", "5p", 4.0)
    with pytest.raises(InputError, match="Hubbard U or V"):
        run_get_node(make_builder(structure))


@needs_qe
def test_an_unconfirmed_magnetic_mark_or_an_unconverged_run_gives_no_label(upf_directory):
    atoms = honeycomb("Bi2", 4.33, 1.74)
    atoms.info["magnetic"] = True
    files = read_upf_files(upf_directory / "Bi.upf")
    plan = dft.plan_layer(DftSettings(cutoff=12), get_atoms(build_structure(atoms)), **files)["plan"]
    assert magnetism.is_check_pending(plan)
    run = {
        "energy": -1.0,
        "energy_accuracy": 1e-5,
        "number_of_atoms": 2,
        "total_magnetization": 0.0,
        "absolute_magnetization": 0.01,
    }
    label = dft.judge_magnetism(plan, ferromagnetic=run)["label"]
    assert label.status == "undetermined"
    assert "marks it as magnetic" in label.reason
    unconverged = dft.judge_magnetism(plan, ferromagnetic=run | {"energy_accuracy": 0.01})["label"]
    assert "did not converge (ferromagnetic)" in unconverged.reason


@pytest.mark.parametrize(
    ("formula", "gap", "expected"),
    [
        ("MoS", 3.0, True),
        ("BN", None, True),
        ("BN", 4.6, False),
        ("BN", 1.0, True),
        ("Bi2", None, False),
        ("Bi2", 0.6, False),
        ("Bi2", 0.1, True),
    ],
)
def test_the_elements_and_the_gap_decide_whether_the_check_runs(formula, gap, expected):
    assert magnetism.needs_magnetic_check(find_layer(honeycomb(formula, 4.0)), gap) == expected


@pytest.mark.parametrize("atoms", [CHECKERBOARD.repeat((2, 1, 1)), honeycomb("C2", 2.46).repeat((2, 2, 1))])
def test_the_antiferromagnetic_start_gives_nearest_neighbours_opposite_moments(atoms):
    moments = magnetism.get_initial_moments(find_layer(atoms))["antiferromagnetic"]
    distances = atoms.get_all_distances(mic=True)
    first, second = np.nonzero(np.isclose(distances, distances[distances > 0].min()))
    assert (moments[first] * moments[second] < 0).all()


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        # Each result is (energy in eV, net moment, absolute moment, is_converged), in the order of the runs.
        ({"ferromagnetic": (0, 0, 0.03), "antiferromagnetic": (0, 0, 0.02)}, None),
        (
            {"ferromagnetic": (0, 0, 0), "antiferromagnetic": (-0.2, 0, 4), "non_magnetic": (0, 0, 0)},
            (4, 0.2, True),
        ),
        ({"ferromagnetic": (0.3, 4, 4), "antiferromagnetic": (0.4, 0, 4), "non_magnetic": (0, 0, 0)}, None),
        (
            {
                "ferromagnetic": (-9, 3, 3, False),
                "antiferromagnetic": (-0.2, 0, 4),
                "non_magnetic": (0, 0, 0),
            },
            (4, 0.2, True),
        ),
        *(
            (
                {
                    "ferromagnetic": (-coarse_gain, 1, 1),
                    "antiferromagnetic": (0, 0, 0),
                    "non_magnetic": (0, 0, 0),
                    "ferromagnetic_fine": (-1.02, 1, 1),
                    "non_magnetic_fine": (-1, 0, 0),
                },
                (1, 0.02, is_stable),
            )
            for coarse_gain, is_stable in [(0.03, True), (-0.01, False)]
        ),
    ],
    ids=["decayed", "antiferromagnet", "metastable", "unconverged", "weak", "unresolved"],
)
def test_the_runs_and_their_energies_decide_the_magnetic_order(results, expected):
    layer, states = find_layer(CHECKERBOARD), {}
    while name := magnetism.select_next_run(layer, states, gap=0):
        states[name] = SpinState(*results[name])
    assert list(states) == list(results)
    order = magnetism.find_magnetic_order(states)
    assert (order and (order.moment, round(order.energy_gain, 6), order.is_stable)) == expected


@needs_qe
def test_a_small_gap_is_undetermined_below_the_converged_cutoff(upf_directory):
    settings, files = DftSettings(cutoff=12), read_upf_files(upf_directory / "Bi.upf")
    plan = dft.plan_layer(settings, honeycomb("Bi2", 4.33, 1.74), **files)["plan"]
    small_gap, large_gap = (np.array([[0.0] * 10 + [gap] * 2]) for gap in (0.02, 0.2))
    assert "within the error of the cutoff" in dft.find_gap(settings, plan, small_gap)["label"].reason
    assert not dft.find_gap(settings, plan, large_gap)
    assert not dft.find_gap(settings, replace(plan, cutoff=plan.converged_cutoff), small_gap)
