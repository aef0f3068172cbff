"""Like with like: values weigh equally, runs meet on shared items, and levels lose alike."""

import re

import polars as pl
import pytest

from agreebase.analyses import contrast, intervene, slice_accuracy
from agreebase.ingest import add, ingest
from agreebase.reports import charts, write_report

from support.diagnostics import Listener, refused
from support.planted import plant, stimuli

MASKED = {"layers": "none", "conditions": "none,mask_attractors"}


@pytest.mark.slow
def test_a_mask_that_leaves_only_the_default_form_costs_half_however_skewed_the_items(warehouse):
    add(warehouse, stimuli(25, value=["pl"] * 10 + ["sg"] * 90), within="", language="en")
    plant(warehouse, [1] * 100)
    plant(warehouse, [-1] * 10 + [1] * 90, condition="mask_both")
    effects = warehouse.query("select difference, balanced_difference from mask_effects")
    assert effects.row(0) == pytest.approx((-0.1, -0.5))
    assert [point["estimate"] for point in charts.mask_effects(warehouse).data.values] == [-0.5]
    report = write_report(warehouse)
    assert "relativizer lowers accuracy (-50.0 points" in " ".join(*report.findings.values())
    assert re.search(r"90\.0% \(-10\.0 .*50\.0% \(-50\.0 ", report.path.read_text(), re.DOTALL)


@pytest.fixture
def uneven_runs(warehouse):
    """Of 60 items, `wide` has scored all, `narrow` has skipped half, and `started` has five."""
    add(warehouse, stimuli(15), within="", language="en")
    plant(warehouse, [1, 1, -1] * 10, "narrow")
    plant(warehouse, [1] * 30 + [-1] * 30, "wide")
    plant(warehouse, [1] * 5, "started")
    with warehouse.write() as connection:
        connection.execute(
            "insert into agreebase_skips by name "
            "select dataset, item_id, 'narrow' as run, 'unknown' as reason "
            "from items where item_id > 30"
        )
    return warehouse


def test_runs_are_averaged_and_compared_on_the_items_that_all_scored(uneven_runs):
    with uneven_runs.write() as connection:
        connection.execute("update runs set family = 'both', step = 1")
    sizes = dict(slice_accuracy(uneven_runs)["run", "n"].rows())
    assert sizes == {"narrow": 30, "started": 5, "wide": 60}
    for name in ("table2_across_runs", "learning_curve"):
        row = uneven_runs.query(name)["runs", "unfinished_runs", "max_n", "mean_accuracy"].row(0)
        assert row == ("narrow, wide", "started", 30, pytest.approx(5 / 6))

    across = slice_accuracy(uneven_runs, pivot="run")
    assert across["narrow_n", "wide_n", "wide"].row(0) == (30, 30, 1)
    listener = Listener()
    rows = contrast(uneven_runs, "run", measure="accuracy", progress=listener)
    assert rows["level", "reference", "estimate"].row(-1) == (
        "wide",
        "narrow",
        pytest.approx(1 / 3),
    )
    assert listener.codes == ["unfinished-run", "unshared-stimuli"]
    assert "started" in listener.notes[0]


@pytest.mark.slow
def test_runs_are_ranked_on_the_items_that_all_scored(uneven_runs):
    told = " ".join(write_report(uneven_runs).overview)
    assert "On the 30 items that all runs scored, wide is the most accurate, with 100.0%" in told
    assert "not ranked there: started" in told


def attraction_stimuli():
    """Return twelve frames. In the first five, the noun stands just before the verb."""
    rows = []
    for frame in range(12):
        adverb = "" if frame < 5 else " today"
        for attractor, noun in (("match", "shed"), ("mismatch", "[sheds:attractor]")):
            sentence = f"[The cat{frame}] by the {noun}{adverb} {{is|are}} old."
            rows.append((frame, attractor, sentence))
    return pl.DataFrame(rows, ["frame", "attractor", "sentence"], orient="row")


def cell_sizes(warehouse, **options):
    rows = contrast(warehouse, "attractor,condition", **options)
    return rows.filter(term="mean")["n"].to_list()


@pytest.mark.slow
def test_levels_lose_the_same_stimuli_under_a_mask_that_some_cannot_take(warehouse, model_folder):
    add(warehouse, attraction_stimuli(), language="en")
    ingest(warehouse, model_folder(), **MASKED)
    listener = Listener()
    assert cell_sizes(warehouse, progress=listener) == [7] * 4
    assert "counterparts-left-out" in listener.codes
    assert slice_accuracy(warehouse, "attractor,condition")["n"].to_list() == [7] * 4
    sizes = "select n from attractor_effects where condition = 'mask_attractors' and items = 'all'"
    assert warehouse.query(sizes)["n"].to_list() == [7, 7]


@pytest.mark.slow
def test_a_frame_that_varies_the_attractors_place_keeps_the_stimuli_that_can_take_the_mask(
    warehouse, model_folder
):
    add(warehouse, attraction_stimuli().with_columns(pl.col("frame") % 5), language="en")
    ingest(warehouse, model_folder(), **MASKED)
    assert cell_sizes(warehouse) == [7] * 4


@pytest.mark.slow
def test_with_no_frames_such_a_mask_gets_an_estimate_only_from_tags(warehouse, model_folder):
    add(warehouse, attraction_stimuli(), within="", language="en")
    ingest(warehouse, model_folder(), **MASKED)
    listener = Listener()
    slice_accuracy(warehouse, "attractor,condition", progress=listener)
    assert listener.codes[0] == "mask-left-out"
    with refused("one-level") as raised:
        cell_sizes(warehouse)
    assert listener.notes[0] in str(raised.value)
    assert set(warehouse.query("attractor_effects")["condition"]) == {"none"}
    assert contrast(warehouse, "condition")["ci_low"].null_count() == 0

    # Tags show which items have a noun where others have their attractor.
    with warehouse.write() as connection:
        connection.execute(
            "update items set pattern = 'NOUN ADP DET NOUN ' || if(distance = 5, 'ADV AUX', 'AUX')"
        )
    assert slice_accuracy(warehouse, "attractor,condition")["n"].to_list() == [7] * 4


@pytest.mark.slow
def test_a_bare_controller_is_hidden_with_its_determiner_or_not_at_all(warehouse, model_folder):
    hidden_words = {
        "fr": {
            "Voici les [amis] que j'ai": "les amis",
            "Voici [les amis] que j'ai": "les amis",
            "Voici les [vieux amis] que j'ai": "les vieux amis",
            "Voici tous les [amis] que j'ai": "tous les amis",
            "Voici l’[ami] que j'ai": "l’ ami",
            "Enfin, [Marie] que j'ai": "Marie",
            "Voici [[Marie]] que j'ai": "Marie",
            "Voici les vieux [amis] que j'ai": None,
        },
        "en": {
            "I told her [the dogs] really": "the dogs",
            "I know [they] really": "they",
            "I know that [dog] really": None,
        },
        "pl": {"To są te [psy] które": None},
    }
    expected = []
    for language, cases in hidden_words.items():
        sentences = [f"{marked} {{vus|vu}}." for marked in cases]
        add(warehouse, pl.DataFrame({"sentence": sentences}), dataset=language, language=language)
        expected += cases.values()
    ingest(warehouse, model_folder(), layers="none", conditions="mask_controller,mask_others")

    groups = warehouse.query(
        "select item_id, string_agg(form, ' ' order by position) filter (in_controller_group) "
        "from item_tokens group by item_id order by item_id"
    )
    for (item_id, group), hidden in zip(groups.rows(), expected, strict=True):
        skipped = warehouse.query(
            "select condition, reason from skipped where item_id = ?", [item_id]
        )
        if hidden:
            assert group == hidden
            assert skipped.is_empty()
        else:
            assert skipped["condition"].item() == "mask_controller"
            assert "cannot be told" in skipped["reason"].item()


@pytest.mark.slow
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


def test_an_items_own_que_avoir_and_participle_have_the_tags_of_its_pattern(filled):
    with filled.write() as connection:
        connection.execute("update tokens set upos = 'SCONJ' where upos in ('PRON', 'AUX', 'VERB')")
    plant(filled, [1] * 24)
    tags = filled.query("select distinct role, upos from item_tokens where role != 'controller'")
    assert sorted(tags.rows()) == [
        ("auxiliary", "AUX"),
        ("relativizer", "PRON"),
        ("target", "VERB"),
    ]
    assert slice_accuracy(filled, "upos@relativizer")["upos@relativizer"].to_list() == ["PRON"]
