"""`learning_curve` and `comparisons` count like items as one. Here each item counts for itself."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from agreebase.ingest import add

from support.planted import plant, stimuli

RUNS = ("a", "b", "c")


@pytest.fixture
def checkpoints(warehouse):
    """Three checkpoints on 80 items, of which 32 share their clusters and the others are alone."""
    add(warehouse, stimuli(20, value=["sg", "sg", "pl", "sg"] * 20), within="", language="en")
    random = np.random.default_rng(0)
    for step, run in enumerate(RUNS):
        plant(warehouse, random.normal(step / 2, 1, 80).tolist(), run, family="trained")
    with warehouse.write() as connection:
        connection.execute("update runs set step = list_position(?, run)", [list(RUNS)])
        connection.execute("update items set cluster_id = item_id % 7 where item_id <= 32")
        connection.execute("update items set n_attractors = item_id % 3")
    return warehouse


def test_the_learning_curve_has_each_runs_own_figures(checkpoints):
    curve = checkpoints.query(
        "select runs, min_n, mean_accuracy, ci_low, ci_high, mean_balanced_accuracy, "
        "majority_baseline, mean_margin, mean_attraction, n_with_attractor from learning_curve"
    )
    plain = checkpoints.query(
        """
        with outcomes as (select run as cell, * from unmasked)
        select
            cell, own.n, own.accuracy, own.ci_low, own.ci_high, own.balanced_accuracy,
            own.majority_baseline, mean_margin, effect, n_compared
        from accuracy_by_cell('outcomes') as own
        inner join attractor_effects on cell = run and items = 'all' and attractors = '1'
        order by cell
        """
    )
    assert len(curve) == 3
    assert curve.rows() == [pytest.approx(row) for row in plain.rows()]


def test_comparisons_are_the_paired_changes(checkpoints):
    plain = checkpoints.query(
        """
        with pairs as (
            select
                [a.run, b.run] as cell, a.cluster_id, null::varchar as value, a.is_correct,
                b.is_correct as was_correct, 0.0 as effect
            from unmasked as a
            inner join unmasked as b on a.item_id = b.item_id and a.run < b.run
        )
        select
            cell[1] as run, cell[2] as other_run, n, accuracy, baseline_accuracy as other_accuracy,
            difference, difference_low, difference_high, df, n_only_first, n_only_other
        from change_by_cell('pairs')
        inner join (
            select
                cell,
                count(*) filter (is_correct > was_correct) as n_only_first,
                count(*) filter (is_correct < was_correct) as n_only_other
            from pairs
            group by cell
        ) using (cell)
        order by cell
        """
    )
    assert len(plain) == 3
    assert_frame_equal(checkpoints.query("comparisons").select(plain.columns), plain)


def test_a_run_of_few_items_takes_none_from_the_comparisons_of_the_others(checkpoints):
    plant(checkpoints, [1] * 5, "s")
    compared = checkpoints.query("select run || other_run, n from comparisons")
    assert dict(compared.rows()) == {"ab": 80, "ac": 80, "bc": 80, "as": 5, "bs": 5, "cs": 5}
