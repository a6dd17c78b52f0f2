import sys

import numpy as np
import pytest
from aiida import orm
from aiida.engine import run_get_node

from aiida_topoml import photonics, queries
from aiida_topoml.environment.localhost import get_local_code
from aiida_topoml.photonics.classification import shards
from aiida_topoml.workflows.photonic.dataset import DatasetWorkChain


def get_jobs(process):
    return sorted(
        (node for node in process.called if isinstance(node, orm.CalcJobNode)), key=lambda job: job.pk
    )


@pytest.mark.parametrize(("polarization", "band"), [("tm", 1), ("te", 1), ("tm", 2)])
def test_label_is_independent_of_batch(polarization, band):
    crystals, settings = (
        photonics.sample(301, 3),
        photonics.SolverSettings(polarization, band, tolerance=0.01),
    )
    batches = [crystals[rows] for rows in shards.ShardSettings(13).get_row_slices(len(crystals)).values()]
    joined = photonics.concatenate_crystals([photonics.label(batch, settings) for batch in batches])
    unsharded_crystals = photonics.label(crystals, settings)
    np.testing.assert_array_equal(joined.labels.classes, unsharded_crystals.labels.classes)
    np.testing.assert_allclose(
        joined.labels.splittings, unsharded_crystals.labels.splittings, atol=1e-12, rtol=0
    )


def test_parallel_shards_respect_max_running_and_equal_unsharded_dataset(topoml):
    arguments = ("photonic", "dataset", "--count", 100, "--seed", 4, "--json")
    unsharded, sharded = topoml(*arguments), topoml(*arguments, "--shards", 3, "--max-running", 2)
    unsharded_crystals, joined = (orm.load_node(run["outputs"]["dataset"]) for run in (unsharded, sharded))
    for name in ("coefficients", "parents", "amplitudes"):
        np.testing.assert_array_equal(
            getattr(joined.content, name), getattr(unsharded_crystals.content, name)
        )
    np.testing.assert_array_equal(joined.content.labels.classes, unsharded_crystals.content.labels.classes)
    assert queries.sampling_behind(joined) == queries.sampling_behind(unsharded_crystals)
    first, second, third = get_jobs(orm.load_node(sharded["process"]))
    assert second.ctime < first.outputs.labelled.ctime < third.ctime


def test_failed_shard_is_reported_and_stops_submission():
    failing_code = orm.InstalledCode(
        get_local_code().computer, sys.executable, prepend_text="export PYTHONHOME=/nowhere"
    )
    overrides = {"sampling": {"count": 8}, "shards": {"count": 4, "max_running": 2}}
    builder = DatasetWorkChain.get_builder_from_protocol(overrides=overrides, code=failing_code.store())
    process = run_get_node(builder)[1]
    first, second = get_jobs(process)
    assert f"label_crystals<{first.pk}> failed" in process.exit_message
    assert second.is_terminated
    assert "dataset" not in process.outputs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--shards", 0), "greater than or equal to 1"),
        (("--shards", 9), "cannot fill"),
        (("--max-running", 0), "greater than or equal to 1"),
    ],
)
def test_invalid_shard_settings_are_rejected(topoml, arguments, message):
    assert message in topoml("photonic", "dataset", "--count", 8, *arguments, status=2).stderr
