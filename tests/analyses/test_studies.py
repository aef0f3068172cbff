"""Finding the studies, and saying why there are none."""

import pytest

from agreebase.analyses import Study, find_studies
from agreebase.ingest import add
from agreebase.requests import IngestRequest

from support.diagnostics import refused
from support.planted import plant, stimuli


@pytest.mark.slow
def test_a_run_with_no_predictions_is_told_to_go_on_unless_it_cannot(warehouse):
    add(warehouse, stimuli(1), language="en")
    plant(warehouse, [1] * 4, "busy")
    plant(warehouse, [None], "idle")
    assert find_studies(warehouse) == [Study("busy", "stimuli", None, None)]

    with refused("no-predictions") as raised:
        find_studies(warehouse, "idle")
    going_on = IngestRequest(run="idle", datasets=("stimuli",))
    assert raised.value.diagnostic.remedy.requests == (going_on,)

    with warehouse.write() as connection:
        connection.execute("update runs set outdated = 'it is old'")
    with refused("no-predictions") as raised:
        find_studies(warehouse, "idle")
    assert raised.value.diagnostic.remedy.requests == ()
