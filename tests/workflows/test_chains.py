import sys

import numpy as np
import pytest
from aiida import orm
from aiida.engine import run_get_node
from aiida.manage.caching import enable_caching
from aiida.plugins import WorkflowFactory

from aiida_topoml import electronic, photonics, queries
from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.calculations import functions
from aiida_topoml.calculations.task import TaskCalculation
from aiida_topoml.data import CrystalsData, TightBindingData
from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.errors import InputError
from aiida_topoml.workflows.protocols import PROTOCOL_DESCRIPTIONS

WORKCHAIN_NAMES = [
    f"topoml.photonic.{name}"
    for name in ("label", "bands", "dataset", "learn", "predict", "design", "discover", "wilson", "edges")
]
WORKCHAIN_NAMES.append("topoml.label")
Dataset, Design, Label = map(
    WorkflowFactory, ("topoml.photonic.dataset", "topoml.photonic.design", "topoml.label")
)


def query_sampling_seed(designs):
    """Traverse the provenance links from designs to the sampling parameters of their dataset."""
    query = orm.QueryBuilder().append(CrystalsData, filters={"id": designs.pk}, tag="designs")
    previous_tag = "designs"
    for label in ("model", "kan", "train", "dataset", "crystals", "parameters"):
        query.append(orm.CalculationNode, with_outgoing=previous_tag, tag=f"takes_{label}")
        query.append(orm.Data, with_outgoing=f"takes_{label}", edge_filters={"label": label}, tag=label)
        previous_tag = label
    query.add_projection("parameters", "attributes.seed")
    return query.one()[0]


def test_a_design_traces_back_to_the_seed_of_its_data_set(discovery):
    assert query_sampling_seed(discovery.outputs.designs) == 77
    (sampling,) = queries.sampling_behind(discovery.outputs.designs)
    resampled = photonics.sample(sampling["count"], sampling["seed"])
    assert (resampled.coefficients == discovery.outputs.dataset.content.coefficients).all()


def test_a_discovery_is_made_of_calcfunctions_over_batches(discovery):
    called = [
        node.process_label for node in discovery.called_descendants if isinstance(node, orm.CalcFunctionNode)
    ]
    assert sorted(called) == sorted(
        [
            "sample_crystals",
            "label_crystals",
            "split_dataset",
            "train_kan",
            "extract_formulas",
            "design_crystals",
        ]
    )
    parts = discovery.outputs.kan.creator.inputs
    assert not set(parts.train.content.parents) & set(parts.test.content.parents)


def test_default_discovery_at_the_scale_of_the_paper():
    process = run_get_node(WorkflowFactory("topoml.photonic.discover").get_builder_from_protocol())[1]
    assert len(process.outputs.dataset.content) == 40_000
    for name in ("kan", "formulas"):
        assert process.outputs[name].content.accuracy.test >= 0.993
    designs = process.outputs.designs.content
    assert designs.two_tone.high == 12
    assert photonics.label(designs).labels.classes.tolist() == np.repeat(np.arange(1, 9), 250).tolist()


def test_every_workchain_runs_in_the_daemon_with_the_results_of_a_local_run(
    submit_and_await, discovery, labelling, table
):
    def submit_workchain(name, **inputs):
        process = submit_and_await(WorkflowFactory(name).get_builder_from_protocol(**inputs), timeout=600)
        assert process.is_finished_ok, process.exit_message
        return process

    overrides = {section: node.get_dict() for section, node in discovery.inputs.parameters.items()}
    submitted = submit_workchain("topoml.photonic.discover", overrides=overrides)
    jobs = {node.label for node in submitted.called_descendants if isinstance(node, orm.CalcJobNode)}
    assert jobs == {"label_crystals", "train_kan", "extract_formulas", "design_crystals"}
    assert (
        query_sampling_seed(submitted.outputs.designs)
        == queries.sampling_behind(submitted.outputs.designs)[0]["seed"]
        == 77
    )
    for name in ("dataset", "designs"):
        local, remote = (process.outputs[name].content for process in (discovery, submitted))
        np.testing.assert_allclose(local.coefficients, remote.coefficients, atol=1e-6)
        assert (local.labels.classes == remote.labels.classes).all()

    file = orm.SinglefileData(table)
    assert submit_workchain(
        "topoml.photonic.label", table=file
    ).outputs.labelled.content.labels.classes.tolist() == [
        8,
        3,
        0,
    ]
    prediction = submit_workchain(
        "topoml.photonic.predict", table=file, model=submitted.outputs.kan
    ).outputs.prediction
    assert prediction.get_array("predicted_classes").tolist() == [8, 3, 0]
    bands = submit_workchain(
        "topoml.photonic.bands", table=file, overrides={"bands": {"row": 1}}
    ).outputs.bands
    assert bands.get_array("classes")[0] == 3
    label = submit_workchain("topoml.label", model=labelling.outputs.model).outputs.label
    assert isinstance(label.creator, orm.CalcJobNode)
    assert label.get_description() == labelling.outputs.label.get_description()


@pytest.mark.parametrize("name", WORKCHAIN_NAMES)
def test_every_workchain_has_every_protocol_and_refuses_unknown_keys(name):
    workchain = WorkflowFactory(name)
    for protocol in PROTOCOL_DESCRIPTIONS:
        assert set(workchain.get_builder_from_protocol(protocol=protocol).parameters) == set(
            workchain.get_settings()
        )
    for arguments, message in [
        ({"protocol": "precise"}, "Unknown protocol"),
        ({"overrides": {"sampeling": {}}}, "Unknown override section 'sampeling'"),
        ({"overrides": {next(iter(workchain.get_settings())): {"cuont": 1}}}, "Unknown key 'cuont'"),
        ({"overrides": {"options": {"walltime": 1}}}, "Unknown key 'walltime'"),
    ]:
        with pytest.raises(InputError, match=message):
            workchain.get_builder_from_protocol(**arguments)


def test_default_seeds_enter_the_graph_when_the_user_gives_none():
    dataset = run_get_node(Dataset, parameters={"sampling": orm.Dict({"count": 8})})[0]["dataset"]
    assert queries.sampling_behind(dataset)[0]["seed"] == 0


def test_bad_inputs_leave_no_process(nodes, count_processes):
    before = count_processes()
    for workchain, inputs, message in [
        (
            Design,
            {"model": nodes["kan"], "parameters": {"design": orm.Dict({"targets": [9]})}},
            "Unknown class 9",
        ),
        (Dataset, {"parameters": {"sampling": orm.Dict({"mean": 3})}}, "must stay above 0"),
        (Dataset, {"parameters": {"solver": orm.Dict({"band": 1.5})}}, "band"),
        (Label, {}, "one source"),
        (
            WorkflowFactory("topoml.photonic.learn"),
            {"dataset": CrystalsData(photonics.sample(99, 0))},
            "label",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            run_get_node(workchain, inputs)
    assert count_processes() == before


def test_a_model_without_a_gap_is_undetermined_and_not_a_failure():
    model = TightBindingData(electronic.builtin_model("bhz", mass=-2.0))
    outputs, process = run_get_node(Label, model=model)
    assert process.is_finished_ok
    summary = outputs["label"].content.summary()
    assert (summary["status"], summary["class"]) == ("undetermined", None)
    assert "gap" in summary["reason"]


def test_a_job_that_crashes_gives_its_cause_to_the_workchain():
    broken = orm.InstalledCode(
        get_local_code().computer, sys.executable, prepend_text="export PYTHONHOME=/nowhere"
    ).store()
    process = run_get_node(
        Dataset.get_builder_from_protocol(overrides={"sampling": {"count": 8}}, code=broken)
    )[1]
    assert process.exit_status == Dataset.exit_codes.ERROR_STEP_FAILED.status
    assert "label_crystals" in process.exit_message
    assert "stopped before its end" in process.exit_message


def test_a_job_refuses_what_the_calcfunction_refuses_and_another_version():
    crystals = CrystalsData(photonics.Crystals.from_coefficients(np.full(9, 1.0), mean=1.0))
    inputs = {"crystals": crystals, "parameters": orm.Dict()}
    function = functions.label_crystals.run_get_node(**inputs)[1]
    inputs |= {"code": get_local_code(), "step": orm.Str("label_crystals")}
    job = run_get_node(TaskCalculation, inputs)[1]
    assert (job.exit_status, job.exit_message) == (function.exit_status, function.exit_message)
    assert "must stay above 0" in job.exit_message
    job = run_get_node(TaskCalculation, inputs | {"algorithm": orm.Str("0.0.1+0")})[1]
    assert job.exit_status == TaskCalculation.exit_codes.ERROR_OTHER_VERSION.status
    assert ALGORITHM in job.exit_message


def test_the_cache_serves_the_same_algorithm_only():
    def is_cached(**algorithm):
        node = functions.sample_crystals.run_get_node(
            parameters=orm.Dict({"count": 3, "seed": 123}), **algorithm
        )[1]
        return node.base.caching.is_created_from_cache

    with enable_caching():
        assert [is_cached(), is_cached(), is_cached(algorithm="other")] == [False, True, False]
