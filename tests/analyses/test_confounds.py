"""A confound comes with advice that can be followed."""

import re

import numpy as np
import pytest

from agreebase.analyses import contrast
from agreebase.ingest import add, generate

from support.diagnostics import Listener
from support.planted import plant


@pytest.mark.slow
def test_the_advice_on_a_confound_with_distance_gives_an_estimate(warehouse):
    add(warehouse, generate("a.conllu", 400))
    with warehouse.write() as connection:
        connection.execute("update items set distance = distance + 1 where n_attractors > 0")
    plant(warehouse, np.random.default_rng(0).normal(size=400))
    factor = "least(n_attractors, 1) as attractor"

    before = Listener()
    contrast(warehouse, factor, progress=before)
    warning = before.notes[before.codes.index("confounded-with-distance")]
    (column,) = re.findall(r'"(bins.*)"', warning)

    after = Listener()
    rows = contrast(warehouse, [factor, column], progress=after)
    assert rows["ci_low"].null_count() == 0
    assert "confounded-with-distance" not in after.codes
