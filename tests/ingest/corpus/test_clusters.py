"""The unit of independence, and repeats."""

import numpy as np
import polars as pl
import pytest

from agreebase.analyses import contrast, intervene, probe, slice_accuracy
from agreebase.datasets import stored_designs
from agreebase.ingest import add, generate, ingest

from support.planted import plant, stimuli


def n_clusters(warehouse):
    return warehouse.query("select count(distinct cluster_id) from items").item()


@pytest.mark.parametrize(
    ("name", "n_frames", "options", "expected"),
    [
        ("frame", 6, {}, 6),
        ("Item", 6, {}, 6),
        ("frame", 3, {}, 12),
        ("list", 6, {}, 24),
        ("frame", 6, {"factors": "frame"}, 24),
        ("frame", 6, {"within": ""}, 24),
    ],
)
def test_a_column_is_taken_as_the_frame_for_its_name(name, n_frames, options, expected, warehouse):
    rows = stimuli(n_frames).rename({"frame": name})
    add(warehouse, rows, language="en", **options)
    assert n_clusters(warehouse) == expected
    (again,) = add(warehouse, rows, factors=options.get("factors", "a"))
    is_guessed = expected == n_frames
    assert stored_designs(warehouse)["stimuli"].is_guessed == is_guessed
    assert ("within=''" in again.design.description) == is_guessed
    assert n_clusters(warehouse) == expected, "the choice is remembered"


@pytest.mark.slow
def test_frames_that_share_a_sentence_are_one_cluster_whose_id_follows_from_its_texts(warehouse):
    rows = stimuli(6)
    rows[4, "sentence"] = rows[8, "sentence"] = rows[0, "sentence"]
    add(warehouse, rows, dataset="a", language="en")
    add(
        warehouse,
        rows.reverse().with_columns(frame=9 - pl.col("frame")),
        dataset="b",
        language="en",
    )
    assert n_clusters(warehouse) == 4
    plant(warehouse, np.arange(48.0))
    assert slice_accuracy(warehouse, within="frame")["n_frames"].to_list() == [4, 4]
    assert slice_accuracy(warehouse, within="")["n_frames"].to_list() == [22, 22]


@pytest.mark.parametrize(("within", "expected"), [(None, 12), ("frame", 6)])
def test_only_declared_frames_match_across_datasets(within, expected, warehouse):
    for name in "ab":
        rows = stimuli(6).with_columns(pl.col("sentence").str.replace("cat", name))
        add(warehouse, rows, dataset=name, within=within, language="en")
    plant(warehouse, np.random.default_rng(0).normal(size=48))
    assert contrast(warehouse, "dataset")["n_clusters"][-1] == expected


def test_a_column_of_trial_numbers_is_not_taken_as_the_frame(warehouse):
    sentences = stimuli(6)["sentence"]
    log = [
        pl.DataFrame({"sentence": sentences.shuffle(seed), "item": range(24)}) for seed in range(3)
    ]
    add(warehouse, pl.concat(log), language="en")
    assert n_clusters(warehouse) == 24


def test_a_guessed_frame_can_still_be_a_factor(warehouse):
    add(warehouse, stimuli(4), language="en")
    plant(warehouse, np.random.default_rng(0).normal(size=16))
    assert contrast(warehouse, "frame")["ci_low"].null_count() == 0


def test_a_repeat_is_kept_and_counts_once_in_each_cell(warehouse):
    ten = stimuli(3).head(10).select("sentence")
    add(
        warehouse,
        pl.concat(ten.with_columns(showing=number) for number in range(20)),
        language="en",
    )
    plant(warehouse, ([1] * 6 + [-1] * 4) * 20)
    assert warehouse.query("select count(*), count_if(is_repeat) from unmasked").row(0) == (
        200,
        190,
    )
    expected = pytest.approx((10, 0.6, 0.313, 0.832), abs=0.001)
    for rows in (
        slice_accuracy(warehouse),
        slice_accuracy(warehouse, "showing"),
        warehouse.query("table2"),
    ):
        assert rows["n", "accuracy", "ci_low", "ci_high"].row(-1) == expected
    assert contrast(warehouse, "showing < 5")["n"].to_list() == [10, 10, 20]


def test_lists_that_overlap_count_each_item_once(warehouse, tmp_path):
    rows = stimuli(3).select("sentence")
    rows[:10].write_csv("A.csv")
    rows[2:].write_csv("B.csv")
    add(warehouse, ["A.csv", "B.csv"], dataset="lists", language="en")
    plant(warehouse, [-1] * 2 + [1] * 16 + [-1] * 2)
    assert slice_accuracy(warehouse)["n", "accuracy"].row(0) == (12, pytest.approx(8 / 12))


@pytest.mark.slow
def test_a_figure_has_one_interval_everywhere(warehouse):
    rows = stimuli(24, value=["sg", "pl"] * 48, n_attractors=[0, 0, 1, 1] * 24)
    add(warehouse, rows, language="en")
    random = np.random.default_rng(0)
    margins = (
        np.repeat(random.normal(1, 2, 24), 4)
        + random.normal(size=96)
        - rows["n_attractors"].to_numpy()
    )
    plant(warehouse, margins)
    plant(warehouse, margins + np.repeat(random.normal(-1, 1, 24), 4), condition="mask_both")
    plant(warehouse, margins + random.normal(size=96), "other")

    def figures(query, *columns):
        return pytest.approx(warehouse.query(query).select(columns).row(0))

    def effect(factors, term, **options):
        found = contrast(warehouse, factors, **{"runs": "model", "measure": "accuracy"} | options)
        return found.filter(term=term)["estimate", "ci_low", "ci_high"].row(0)

    overall = slice_accuracy(warehouse, runs=["model"])["accuracy", "ci_low", "ci_high"].row(0)
    assert overall == figures("table2", "accuracy", "ci_low", "ci_high")
    masked = {"references": {"condition": "none"}}
    plain = ("difference", "difference_low", "difference_high")
    assert effect("condition", "condition", **masked) == figures("mask_effects", *plain)
    assert effect("condition", "condition", **masked) == figures(
        "from table2 where condition != 'none'", *plain
    )
    assert effect("condition,value", "condition", **masked) == figures(
        "mask_effects", "balanced_difference", "balanced_low", "balanced_high"
    )
    assert effect("condition", "condition", measure="margin", **masked) == figures(
        "mask_effects", "mean_effect", "effect_low", "effect_high"
    )
    assert effect("run", "run", runs=None, references={"run": "other"}) == figures(
        "comparisons", *plain
    )
    attraction = "from attractor_effects where effect is not null"
    assert effect("n_attractors,value", "n_attractors") == figures(
        attraction, "effect", "effect_low", "effect_high"
    )
    with warehouse.write() as connection:
        connection.execute("update runs set step = 1")
    assert effect("n_attractors,value", "n_attractors")[:1] == figures(
        "learning_curve", "mean_attraction"
    )


@pytest.mark.slow
def test_twins_stay_on_one_side_of_every_split(warehouse):
    add(warehouse, generate("twins.conllu", 160, twins=True))
    assert n_clusters(warehouse) == 80
    ingest(warehouse, layers="2", conditions="none")
    probe(warehouse, "custom", where="position = 1", label="value")
    intervene(warehouse, "erase")
    for tested in (
        "probe_predictions inner join items using (item_id) group by seed,",
        "interventions group by method,",
    ):
        assert set(
            warehouse.query(f"select count(distinct item_id) from {tested} cluster_id").to_series()
        ) == {2}


@pytest.mark.slow
def test_a_probe_cannot_read_a_frames_arbitrary_label_and_new_frames_make_it_stale(
    warehouse, model_folder
):
    random = np.random.default_rng(0)
    nouns = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(60)]
    texts = [
        f"[The {noun}] {word} {{is|are}} big."
        for noun in nouns
        for word in ("here", "there", "now", "too")
    ]
    rows = pl.DataFrame({"sentence": texts, "frame": np.repeat(np.arange(60), 4)})

    def accuracy():
        probe(warehouse, "custom", where="role = 'controller'", label="extra['frame']::int % 2")
        return warehouse.query("probes_custom")["balanced_accuracy", "balanced_low"].row(0)

    add(warehouse, rows, within="", language="en")
    ingest(warehouse, model_folder(), layers="last", conditions="none")
    leaky, _ = accuracy()
    add(warehouse, rows, within="frame")
    assert warehouse.query("probes_custom")["is_stale"].all()
    assert accuracy()[1] < 0.5 < 0.65 < leaky
