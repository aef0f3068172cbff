"""Like with like: values weigh equally, runs meet on shared items, and levels lose the same stimuli."""

import re

import numpy as np
import polars as pl
import pytest

from agreebase import AgreebaseError
from agreebase.analyses import contrast, intervene, slice_accuracy
from agreebase.ingest import add, generate, ingest
from agreebase.reports import charts, write_report

from support.planted import Notes, plant, stimuli


def test_a_mask_that_leaves_only_the_default_form_costs_half_however_skewed_the_items(warehouse):
    values = ["pl"] * 10 + ["sg"] * 90
    add(warehouse, stimuli(25, value=values), within="", language="en")
    plant(warehouse, [1] * 100)
    plant(warehouse, [-1] * 10 + [1] * 90, condition="mask_both")
    assert warehouse.query("select difference, balanced_difference from mask_effects").row(
        0
    ) == pytest.approx((-0.1, -0.5))
    assert [point["estimate"] for point in charts.mask_effects(warehouse).data.values] == [-0.5]
    report = write_report(warehouse)
    assert "relativizer lowers accuracy (-50.0 points" in " ".join(*report.findings.values())
    assert re.search(r"90\.0% \(-10\.0 .*50\.0% \(-50\.0 ", report.path.read_text(), re.DOTALL)


def skip(warehouse, run, item_ids):
    with warehouse.write() as connection:
        connection.execute(
            "insert into skipped by name select dataset, item_id, ? as run, 'unknown' as reason "
            "from items where list_contains(?, item_id)",
            [run, list(item_ids)],
        )


def test_runs_are_ranked_and_averaged_on_the_items_that_all_scored(warehouse):
    add(warehouse, stimuli(15), within="", language="en")
    plant(warehouse, [1, 1, -1] * 10, "narrow", family="both")
    skip(warehouse, "narrow", range(31, 61))
    plant(warehouse, [1] * 30 + [-1] * 30, "wide", family="both")
    plant(warehouse, [1] * 5, "started", family="both")
    with warehouse.write() as connection:
        connection.execute("update runs set step = 1")
    assert dict(slice_accuracy(warehouse)["run", "n"].rows()) == {
        "narrow": 30,
        "started": 5,
        "wide": 60,
    }
    for name in ("table2_across_runs", "learning_curve"):
        row = warehouse.query(name)["runs", "unfinished_runs", "max_n", "mean_accuracy"].row(0)
        assert row == ("narrow, wide", "started", 30, pytest.approx(5 / 6))
    assert slice_accuracy(warehouse, pivot="run").select("narrow_n", "wide_n", "wide").row(0) == (
        30,
        30,
        1,
    )
    found = contrast(warehouse, "run", measure="accuracy", progress=(notes := Notes()))
    assert found["level", "reference", "estimate"].row(-1) == (
        "wide",
        "narrow",
        pytest.approx(1 / 3),
    )
    assert "The run started is unfinished" in notes.text

    with warehouse.write() as connection:
        connection.execute("update runs set family = run")
    told = " ".join(write_report(warehouse).overview)
    assert "On the 30 items that all runs scored, wide is the most accurate, with 100.0%" in told
    assert "not ranked there: started" in told


def attraction_stimuli():
    """In the first five frames, the noun stands just before the verb."""
    rows = []
    for frame in range(12):
        adverb = "" if frame < 5 else " today"
        for attractor, noun in (("match", "shed"), ("mismatch", "[sheds:attractor]")):
            rows.append(
                (frame, attractor, f"[The cat{frame}] by the {noun}{adverb} {{is|are}} old.")
            )
    return pl.DataFrame(rows, ["frame", "attractor", "sentence"], orient="row")


MASKED = {"layers": "none", "conditions": "none,mask_attractors"}


def test_levels_lose_the_same_stimuli_under_a_mask_that_some_cannot_take(warehouse, model_folder):
    add(warehouse, attraction_stimuli(), language="en")
    ingest(warehouse, model_folder(), **MASKED)
    assert contrast(warehouse, "attractor,condition").filter(term="mean")["n"].to_list() == [7] * 4
    assert slice_accuracy(warehouse, "attractor,condition")["n"].to_list() == [7] * 4
    sizes = "select n from attractor_effects where condition = 'mask_attractors' and items = 'all'"
    assert warehouse.query(sizes)["n"].to_list() == [7, 7]


def test_a_frame_that_varies_the_attractors_place_keeps_the_stimuli_that_can_take_the_mask(
    warehouse, model_folder
):
    add(warehouse, attraction_stimuli().with_columns(pl.col("frame") % 5), language="en")
    ingest(warehouse, model_folder(), **MASKED)
    assert contrast(warehouse, "attractor,condition").filter(term="mean")["n"].to_list() == [7] * 4


def test_with_neither_frames_nor_tags_such_a_mask_gets_no_estimate(warehouse, model_folder):
    add(warehouse, attraction_stimuli(), within="", language="en")
    ingest(warehouse, model_folder(), **MASKED)
    with pytest.raises(AgreebaseError, match="one level only"):
        contrast(warehouse, "attractor,condition", progress=(notes := Notes()))
    assert "that mask gets no estimate" in notes.text
    assert set(warehouse.query("attractor_effects")["condition"]) == {"none"}
    assert contrast(warehouse, "condition")["ci_low"].null_count() == 0


def test_tags_show_which_items_have_a_noun_where_others_have_their_attractor(
    warehouse, model_folder
):
    add(warehouse, attraction_stimuli(), within="", language="en")
    with warehouse.write() as connection:
        connection.execute(
            "update items set pattern = 'NOUN ADP DET NOUN ' || if(distance = 5, 'ADV AUX', 'AUX')"
        )
    ingest(warehouse, model_folder(), **MASKED)
    assert slice_accuracy(warehouse, "attractor,condition")["n"].to_list() == [7] * 4


@pytest.mark.parametrize(
    ("language", "marked", "hidden"),
    [
        ("fr", "Voici les [amis] que j'ai", "les amis"),
        ("fr", "Voici [les amis] que j'ai", "les amis"),
        ("fr", "Voici les [vieux amis] que j'ai", "les vieux amis"),
        ("en", "I told her [the dogs] really", "the dogs"),
        ("fr", "Voici tous les [amis] que j'ai", "tous les amis"),
        ("fr", "Voici l’[ami] que j'ai", "l’ ami"),
        ("fr", "Enfin, [Marie] que j'ai", "Marie"),
        ("fr", "Voici [[Marie]] que j'ai", "Marie"),
        ("fr", "Voici les vieux [amis] que j'ai", None),
        ("en", "I know [they] really", "they"),
        ("en", "I know that [dog] really", None),
        ("pl", "To są te [psy] które", None),
    ],
)
def test_a_bare_controller_is_hidden_with_its_determiner_or_not_at_all(
    language, marked, hidden, warehouse, model_folder
):
    add(warehouse, pl.DataFrame({"sentence": f"{marked} {{vus|vu}}."}), language=language)
    done = ingest(
        warehouse, model_folder(), layers="none", conditions="mask_controller,mask_others"
    )
    words = (
        "select string_agg(form, ' ' order by position) from item_tokens where in_controller_group"
    )
    if hidden:
        assert (warehouse.query(words).item(), done.skipped) == (hidden, {})
    else:
        ((condition, reason),) = done.skipped
        assert (condition, "cannot be told" in reason) == ("mask_controller", True)


def test_heads_take_a_mask_that_the_items_can_have(warehouse, model_folder):
    rows = stimuli(3)
    rows[0, "sentence"] = "[The cat] [that:relativizer] I saw {is|are} big."
    add(warehouse, rows, language="en")
    ingest(warehouse, model_folder(), layers="none", conditions="none")
    intervene(warehouse, "heads", limit=6)
    done = warehouse.query(
        "select distinct condition, n from intervention_effects where method = 'head'"
    )
    assert done.rows() == [("mask_controller", 6)]


def test_an_items_own_que_avoir_and_participle_have_the_tags_of_its_pattern(warehouse):
    add(warehouse, generate("a.conllu", 20))
    with warehouse.write() as connection:
        connection.execute("update tokens set upos = 'SCONJ' where upos in ('PRON', 'AUX', 'VERB')")
    plant(warehouse, [1] * 20)
    tags = "select distinct role, upos from item_tokens where role != 'controller' order by role"
    assert warehouse.query(tags).rows() == [
        ("auxiliary", "AUX"),
        ("relativizer", "PRON"),
        ("target", "VERB"),
    ]
    assert slice_accuracy(warehouse, "upos@relativizer")["upos@relativizer"].to_list() == ["PRON"]


def test_the_advice_on_a_confound_with_distance_gives_an_estimate(warehouse):
    add(warehouse, generate("a.conllu", 400))
    with warehouse.write() as connection:
        connection.execute("update items set distance = distance + 1 where n_attractors > 0")
    plant(warehouse, np.random.default_rng(0).normal(size=400))
    factor = "least(n_attractors, 1) as attractor"
    contrast(warehouse, factor, progress=(notes := Notes()))
    (column,) = re.findall(r'add "(.*)" to the columns', notes.text)
    found = contrast(warehouse, [factor, column], progress=(notes := Notes()))
    assert found["ci_low"].null_count() == 0
    assert "confounded with distance" not in notes.text
