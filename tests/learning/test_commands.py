"""`photonic learn` and `photonic discover` when the formulas do not reproduce their KAN."""

import pytest
from aiida import orm

from aiida_topoml.data import CrystalsData, KanData


@pytest.mark.parametrize("command", ["learn", "discover"])
def test_inaccurate_formulas_fail_and_the_kan_stays_attached(topoml, label_sample, command):
    source = [CrystalsData(label_sample(500, 1)).store().pk] if command == "learn" else ["--count", 500]
    result = topoml("photonic", command, *source, "--route", "classes", "--terms", 1, status=1)
    assert "do not reproduce their KAN" in result.stderr

    query = orm.QueryBuilder().append(
        orm.WorkChainNode,
        filters={"process_type": f"aiida.workflows:topoml.photonic.{command}"},
        tag="process",
    )
    process = query.order_by({"process": {"id": "desc"}}).first(flat=True)
    assert process.exit_status == 410
    assert isinstance(process.outputs.kan, KanData)
    assert f"<{process.outputs.kan.pk}>" in process.exit_message
    assert "formulas" not in process.outputs
