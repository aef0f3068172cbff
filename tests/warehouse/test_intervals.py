"""Each kind of interval covers the truth as often as it should.

There are 2,000 draws of 24 frames, which differ three times as much as their items do.
"""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from agreebase.analyses.cell_means import Part, infer
from agreebase.analyses.probes.accuracy import TestSet
from agreebase.analyses.stats import Estimate, holm
from agreebase.database.sqltext import empty_database, named_query

N_DRAWS = 2000
N_FRAMES = 24
FRAME_SD = 3.0
ITEM_SD = 1.0
CHANGE_SD = 1.5
SD = np.hypot(FRAME_SD, ITEM_SD)
CHANGED_SD = np.hypot(SD, CHANGE_SD)


def query(sql, **relations):
    with empty_database().cursor() as connection:
        for name, rows in relations.items():
            connection.register(name, rows.to_arrow())
        return connection.sql(sql).pl()


def draws(mean, n_items=4, change=0.0, plural_frames=None, plural_lead=0.0):
    """Return the items of all draws, with a `margin` and a `changed` one.

    Values alternate within a frame, unless the first `plural_frames` are to be all plural.
    """
    random = np.random.default_rng(0)
    shape = (N_DRAWS, N_FRAMES, n_items)
    cell, frame, place = (axis.ravel() for axis in np.indices(shape))
    is_plural = place % 2 == 1 if plural_frames is None else frame < plural_frames
    by_frame = random.normal(size=(2, N_DRAWS, N_FRAMES))[:, cell, frame]
    margin = (
        mean
        + plural_lead * is_plural
        + FRAME_SD * by_frame[0]
        + random.normal(0, ITEM_SD, len(cell))
    )
    changed = (
        margin + change + CHANGE_SD * (0.8 * by_frame[1] + 0.6 * random.normal(size=len(cell)))
    )
    value = np.where(is_plural, "Plur", "Sing")
    return pl.DataFrame(
        {
            "cell": cell,
            "cluster_id": frame,
            "place": place,
            "value": value,
            "margin": margin,
            "changed": changed,
        }
    )


def assert_covers(rows, low, high, truth):
    assert len(rows) == N_DRAWS
    covers = (rows[low] <= float(truth)) & (rows[high] >= float(truth))
    assert covers.fill_null(False).mean() >= 0.93  # Four standard errors under 95%.


@pytest.mark.parametrize("plural_frames", [None, 6])
@pytest.mark.parametrize("mean", [0, 3.5, 6.5])
def test_accuracy_balanced_accuracy_and_the_mean_margin(mean, plural_frames):
    items = draws(mean, plural_frames=plural_frames, plural_lead=-1.5).with_columns(
        is_correct=pl.col("margin") > 0
    )
    rows = query("from accuracy_by_cell('items')", items=items)
    shares = stats.norm.cdf([mean / SD, (mean - 1.5) / SD])
    plurals = (items["value"] == "Plur").mean()
    assert_covers(rows, "ci_low", "ci_high", shares @ [1 - plurals, plurals])
    assert_covers(rows, "balanced_low", "balanced_high", shares.mean())
    assert_covers(rows, "margin_low", "margin_high", mean - 1.5 * plurals)


def test_intervals_that_take_items_as_independent_would_not_cover():
    items = draws(0).with_columns(
        is_correct=pl.col("margin") > 0, cluster_id=pl.int_range(pl.len())
    )
    rows = query("from accuracy_by_cell('items')", items=items)
    assert ((rows["ci_low"] <= 0.5) & (rows["ci_high"] >= 0.5)).mean() < 0.85


@pytest.mark.parametrize(("n_items", "plural_frames"), [(4, None), (4, 6), (1, 8)])
@pytest.mark.parametrize(("mean", "change"), [(1, 0), (3.5, -1), (3.5, -4), (7, -2.5)])
def test_paired_changes_plain_and_balanced(mean, change, n_items, plural_frames):
    items = draws(mean, n_items, change, plural_frames, plural_lead=-1.5).with_columns(
        is_correct=pl.col("changed") > 0,
        was_correct=pl.col("margin") > 0,
        effect=pl.col("changed") - pl.col("margin"),
    )
    rows = query("from change_by_cell('items')", items=items)
    means = np.array([mean, mean - 1.5])
    plurals = (items["value"] == "Plur").mean()
    differences = stats.norm.cdf((means + change) / CHANGED_SD) - stats.norm.cdf(means / SD)
    assert_covers(rows, "difference_low", "difference_high", differences @ [1 - plurals, plurals])
    assert_covers(rows, "balanced_low", "balanced_high", differences.mean())
    assert_covers(rows, "effect_low", "effect_high", change)
    assert_covers(rows, "balanced_effect_low", "balanced_effect_high", change)


def test_weighing_the_values_does_not_hide_a_fall_to_the_default_form_in_a_few_frames():
    frame, place = (axis.ravel() for axis in np.indices((6, 20)))
    items = pl.DataFrame(
        {"cluster_id": frame, "value": np.where(place % 2, "Plur", "Sing")}
    ).with_columns(
        cell=0,
        is_correct=pl.col("value") == "Sing",
        was_correct=pl.Series(place > frame % 3),
        effect=0.0,
    )
    (row,) = query("from change_by_cell('items')", items=items).to_dicts()
    assert row["balanced_high"] == pytest.approx(row["difference_high"], abs=0.03)
    assert row["balanced_high"] < -0.3


@pytest.mark.parametrize("is_within_frames", [True, False])
@pytest.mark.parametrize(("mean", "change"), [(1, 0), (3.5, -2), (7, -3)])
def test_the_attractors_effect(mean, change, is_within_frames):
    has_attractor = pl.col("place") >= 2 if is_within_frames else pl.col("cluster_id") < 10
    margin = pl.when(has_attractor).then("changed").otherwise("margin")
    items = draws(mean, change=change).with_columns(
        has_attractor=has_attractor, is_correct=margin > 0
    )
    truth = stats.norm.cdf((mean + change) / CHANGED_SD) - stats.norm.cdf(mean / SD)
    assert_covers(
        query("from agreebase_attraction('items')", items=items.with_columns(copies=1)),
        "effect_low",
        "effect_high",
        truth,
    )


@pytest.mark.parametrize("is_accuracy", [False, True])
def test_an_interaction_and_its_p_value(is_accuracy):
    figure = pl.when(pl.col("place") == 3).then("changed").otherwise("margin")
    counts = draws(3, change=-2).select(
        "cluster_id",
        design_cell=4 * pl.col("cell") + pl.col("place"),
        n=1,
        total=(figure > 0).cast(pl.Float64) if is_accuracy else figure,
    )
    signs = list(enumerate([1, -1, -1, 1]))
    estimates = [
        [Part(4 * draw + arm, 0, arm, sign) for arm, sign in signs] for draw in range(N_DRAWS)
    ]
    rows = pl.DataFrame(infer(counts, estimates, is_accuracy=is_accuracy))
    truth = stats.norm.cdf(1 / CHANGED_SD) - stats.norm.cdf(3 / SD) if is_accuracy else -2
    assert_covers(rows, "ci_low", "ci_high", truth)
    assert (rows["p_value"] < 0.05).equals(rows["ci_high"] < 0)


def test_recovery_and_flips():
    """A patch goes 60% of the way to a donor whose margin is the opposite of the item's."""
    items = (
        draws(6)
        .with_row_index("item_id")
        .with_columns(effect=-1.2 * pl.col("margin") + pl.col("changed") - pl.col("margin"))
    )
    unknown = pl.lit(None, pl.String)
    interventions = items.with_columns(
        **dict.fromkeys(
            ["dataset", "phenomenon", "feature", "donor_kind", "method", "predicate"], unknown
        ),
        **dict.fromkeys(["is_stale", "is_repeat"], False),
        run="cell",
        experiment=pl.lit("patch"),
        component=pl.lit("residual"),
        first_layer=1,
        position=1,
        baseline_margin="margin",
        donor_margin=-pl.col("margin"),
        is_correct=pl.col("margin") + pl.col("effect") > 0,
        is_baseline_correct=pl.col("margin") > 0,
    ).drop("cell")
    placed = interventions.with_columns(slot=pl.lit("controller"), from_target=-1)
    rows = query(named_query("swap_effects"), agreebase_placed_interventions=placed)
    assert_covers(rows, "recovery_low", "recovery_high", 0.6)
    flips = interventions["is_correct"] != interventions["is_baseline_correct"]
    assert_covers(rows, "flips_low", "flips_high", flips.mean())


@pytest.mark.parametrize("mean", [0, 4])
def test_a_probes_accuracy_plain_and_balanced(mean):
    is_right = (draws(mean)["margin"] > 0).to_numpy().reshape(N_DRAWS, -1)
    clusters = np.repeat(np.arange(N_FRAMES), 4)
    labels = np.tile([0, 0, 0, 1], N_FRAMES)
    test_set = TestSet(clusters, labels, labels, is_balanced=False)
    rows = pl.DataFrame(
        [
            test_set.measure(np.where(right, labels, 1 - labels), labels).figures
            for right in is_right
        ]
    )
    assert_covers(rows, "ci_low", "ci_high", stats.norm.cdf(mean / SD))
    assert_covers(rows, "balanced_low", "balanced_high", stats.norm.cdf(mean / SD))


@pytest.mark.parametrize("df", [*range(1, 12), 30, 1000])
def test_students_quantile(df):
    quantile = query(f"select agreebase_t({df})::double").item()
    assert quantile == pytest.approx(stats.t.ppf(0.975, df), abs=2e-5)


def test_an_interval_gives_back_the_p_value_of_its_test():
    sample = np.random.default_rng(0).normal(0.7, size=12)
    test = stats.ttest_1samp(sample, 0.1)
    estimate = Estimate(sample.mean(), *test.confidence_interval(), test.df)
    assert estimate.p_value(0.1) == pytest.approx(test.pvalue)


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert holm([0.6, 0.02, 0.6, 0.001]) == pytest.approx([1, 0.06, 1, 0.004])
    assert holm([]) == []


@pytest.mark.parametrize("n_clusters", [3, 12, 150])
def test_one_cluster_of_each_kind_gives_the_estimates_of_all(n_clusters):
    random = np.random.default_rng(0)
    cell, stratum, arm, cluster = (axis.ravel() for axis in np.indices((20, 2, 2, n_clusters)))
    n = random.integers(1, 3, len(cell))
    columns = {"cell_id": cell, "stratum": stratum, "arm": arm, "cluster_id": cluster, "n": n}
    parts = pl.DataFrame(columns).with_columns(
        measure=pl.lit(""),
        is_share=True,
        sign=1 - 2 * pl.col("arm"),
        total=random.binomial(n, 0.5 + cell / 39),
        copies=1,
        scatter=0.0,
    )
    parts = parts.filter(random.random(len(cell)) < 0.6)
    of_all = query("from agreebase_estimates_of_copies('parts') order by cell_id", parts=parts)
    of_kinds = query("from agreebase_estimates('parts') order by cell_id", parts=parts)
    assert len(of_all) == 20
    assert_frame_equal(of_kinds, of_all)
