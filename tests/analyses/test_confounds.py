"""Where attractors go with distance, their effect is also given at a like distance."""

from collections import defaultdict
from statistics import mean

import numpy as np
import pytest

from agreebase.analyses import contrast
from agreebase.ingest import add, generate

from support.diagnostics import Listener
from support.planted import plant

BANDS = {1: 1, 2: 2, 3: 3, 4: 3, 5: 5, 6: 5, 7: 7, 8: 7, 9: 7}


def slow_effect(items, figures):
    strata = defaultdict(lambda: ([], []))
    for item, figure in zip(items, figures, strict=True):
        if item["n_attractors"] < 2 and not item["is_repeat"]:
            strata[item["value"], BANDS[item["distance"]]][item["n_attractors"]].append(figure)
    by_value = defaultdict(list)
    for (value, _), (none, one) in strata.items():
        if min(len(none), len(one)) > 1:
            weight = len(none) * len(one) / (len(none) + len(one))
            by_value[value].append((np.mean(one) - np.mean(none), weight))
    return mean(
        np.average(part[:, 0], weights=part[:, 1]) for part in map(np.array, by_value.values())
    )


@pytest.mark.slow
def test_an_effect_of_distance_alone_is_gone_within_its_bands(warehouse):
    add(warehouse, generate("a.conllu", 400))
    with warehouse.write() as connection:
        connection.execute(
            "update items set cluster_id = item_id, "
            "distance = 1 + hash(item_id) % 6 + case when n_attractors > 0 then 3 else 0 end"
        )
    items = warehouse.query("from items order by item_id").to_dicts()
    noise = np.random.default_rng(0).normal(size=400)
    margins = [3 - 0.6 * BANDS[item["distance"]] for item in items] + noise
    plant(warehouse, margins)

    of_one = "where items = 'all' and attractors = '1'"
    assert warehouse.query(f"select effect_high from attractor_effects {of_one}").item() < 0
    [banded] = warehouse.query(f"from attractor_effects_within_distance {of_one}").to_dicts()
    assert banded["effect"] == pytest.approx(slow_effect(items, margins > 0))
    assert banded["effect_low"] < 0 < banded["effect_high"]

    listener = Listener()
    contrast(warehouse, "n_attractors", where="n_attractors < 2", progress=listener)
    note = listener.notes[listener.codes.index("effect-within-distance")]
    assert f"{100 * banded['effect']:+.1f} [{100 * banded['effect_low']:+.1f}, " in note
    assert f"and {slow_effect(items, margins):+.2f} [" in note


@pytest.mark.thorough
def test_the_interval_within_bands_covers_a_planted_effect(warehouse):
    sql = """
        with simulated as (
            select
                cell, item as cluster_id, true as is_share,
                ['Sing', 'Sing', 'Plur'][1 + item % 3] as value,
                1 + (hash(cell, item, 1) % 12)::integer as distance,
                hash(cell + 1e6, item * 7) % 100 < 5 * distance as has_attractor,
                hash(cell * 13, item + 1e6) % 1000 < 900 - 30 * least(distance, 3)
                    - 200 * (distance > 6)::integer - 100 * has_attractor::integer as figure
            from range(400) as cells (cell), range(1500) as items (item)
        )
        select avg(effect), avg((-0.1 between effect_low and effect_high)::integer)
        from agreebase_attraction_within_bands('simulated')
    """
    effect, coverage = warehouse.query(sql).row(0)
    assert effect == pytest.approx(-0.1, abs=0.005)
    assert 0.93 < coverage < 0.99
