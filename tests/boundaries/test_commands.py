import json

import pytest
from aiida import orm
from aiida.engine import run
from aiida.plugins import DataFactory, WorkflowFactory
from click.testing import CliRunner

from aiida_topoml.calculations.task import TaskCalculation
from aiida_topoml.cli import figures, main
from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.workflows.protocols import PROTOCOL_DESCRIPTIONS

COMMAND_ARGUMENTS = {
    "edges": "model:bbh --size 20 1 --k-points 21 --energy-points 41",
    "corners": "model:bbh --size 20 16 --states 4",
    "proximity": "model:bhz --size 18 18 --pairing d --delta 0.3 --mu 0.1",
}


def run_material(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["material", *arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(scope="module")
def results(aiida_profile):
    return {
        name: json.loads(run_material(name, *arguments.split(), "--json").stdout)
        for name, arguments in COMMAND_ARGUMENTS.items()
    }


def test_json_output_contains_the_expected_results(results):
    assert results["edges"]["direction"] == [0, 1]
    assert results["edges"]["gap"] == pytest.approx(2**-0.5)
    assert results["corners"]["energies"] == pytest.approx([0] * 4, abs=1e-3)
    assert results["proximity"]["majorana_modes"] == 8
    assert results["proximity"]["chemical_potential"] == 0.1


@pytest.mark.parametrize("name", COMMAND_ARGUMENTS)
def test_stored_node_supports_round_trip_query_export_and_plots(results, name, tmp_path):
    node, node_type = orm.load_node(results[name]["outputs"][name]), DataFactory(f"topoml.{name}")
    assert type(node) is node_type
    assert node.creator.inputs.model.uuid == results[name]["outputs"]["model"]
    assert node.content.summary().items() <= results[name].items()
    assert node_type(node.content).store().base.caching.get_hash() == node.base.caching.get_hash()
    filters = node_type.fields.attributes.formula == results[name]["formula"]
    assert node.pk in orm.QueryBuilder().append(node_type, filters=filters, project="id").all(flat=True)
    assert json.loads(node._exportcontent("json")[0])["uuid"] == node.uuid
    for figure in figures.get_figure_names(node)[:-1]:
        figures.plot_node(node, figure).savefig(tmp_path / "figure.png", dpi=40)
    for protocol in PROTOCOL_DESCRIPTIONS:
        assert (
            name in WorkflowFactory(f"topoml.{name}").get_builder_from_protocol(protocol=protocol).parameters
        )


def test_job_result_matches_calcfunction_result(results):
    node = orm.load_node(results["proximity"]["outputs"]["proximity"])
    inputs = {"model": node.creator.inputs.model, "parameters": node.creator.inputs.parameters}
    outputs = run(TaskCalculation, inputs | {"code": get_local_code(), "step": orm.Str("compute_proximity")})
    assert outputs["proximity"].content.verdict.kinds == node.content.verdict.kinds


def test_text_output_reports_results_for_stored_and_builtin_models(results):
    source = results["corners"]["outputs"]["model"]
    text = run_material(
        "proximity", source, "--polygon", "(0, 0) (16, 0) (16, 16) (0, 16)", "--pairing", "literal"
    )
    assert "unphysical" in text.stdout
    assert text.stdout.count("normal-state corner mode") == 8
    assert "helical" in run_material("edges", "model:kane-mele", "--energy-points", "0").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("corners model:bbh --size 90000 90000", "would fit"),
        ("corners model:bbh --polygon 0,0,1", "pairs of numbers"),
        ("corners model:bbh --size 5 5 --polygon 0,0;9,0;0,9", "not both"),
        ("edges model:bbh --size 20 1 --width 3", "omit --direction and --width"),
        ("edges model:bbh --width 9000", "at most 1000"),
        ("proximity model:bhz --onsite 0.1", "delta alone"),
    ],
)
def test_invalid_input_creates_no_process(arguments, message, count_processes):
    process_count = count_processes()
    assert message in run_material(*arguments.split(), exit_code=2).stderr
    assert count_processes() == process_count


def test_flake_below_the_coherence_length_is_reported_as_undetermined(aiida_profile):
    output = run_material("proximity", "model:bhz", "--pairing", "d", "--size", "10", "10").stdout
    assert "Majorana modes undetermined" in output
    assert "0 Majorana modes" not in output
