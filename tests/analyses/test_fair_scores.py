"""Which score a study takes, and by which runs are compared."""

from pathlib import Path

import polars as pl
import pytest

from agreebase import AgreebaseError
from agreebase.analyses import contrast, intervene, slice_accuracy
from agreebase.ingest import add, generate, ingest
from agreebase.reports import write_report

from support import trees
from support.commands import follow
from support.planted import Notes

PLAIN = {"layers": "none", "conditions": "none"}
NOUNS = ["dog", "book", "cat", "car", "hat", "cup"]


def scores(warehouse):
    return dict(warehouse.query("select distinct dataset, score from predictions").rows())


def test_the_target_is_scored_only_where_its_cue_is_known_to_come_first(warehouse, model_folder):
    files = {
        "subject_differs": {"good": "The dog is old.", "bad": "The dogs is old."},
        "controller_follows": {"good": "I saw this dog.", "bad": "I saw these dog."},
        "unmarked": {"sentence": "The dogs {are|is} old."},
        "marked": {"sentence": "[The dogs] {are|is} old."},
        "last_word": {"good": "The dogs bark.", "bad": "The dogs barks."},
        "one_unfair": {"sentence": ["[The dogs] {are|is} old.", "There {are|is} [two dogs]."]},
    }
    for name, columns in files.items():
        add(warehouse, pl.DataFrame(columns), dataset=name, language="en")
    ingest(warehouse, model_folder(), **PLAIN)
    assert {name for name, score in scores(warehouse).items() if score == "target"} == {
        "marked",
        "last_word",
    }
    rows = warehouse.query("from unmasked")
    assert rows["margin"].equals(
        rows.select(
            pl.when(score="target").then("target_margin").otherwise("sentence_margin")
        ).to_series()
    )
    assert rows["margin"].null_count() == 0
    by_target = slice_accuracy(warehouse, datasets=["unmarked"], score="target")
    assert by_target["mean_margin"].item() == pytest.approx(
        rows.filter(dataset="unmarked")["target_margin"].item()
    )


def test_masks_compare_fair_targets_in_a_study_of_whole_sentences(warehouse, model_folder):
    marked = [f"[The {noun}s] here {{are|is}} old." for noun in NOUNS]
    add(warehouse, pl.DataFrame({"sentence": [*marked, "The dogs {are|is} old."]}), language="en")
    ingest(warehouse, model_folder(), layers="none", masks={"first": "position = 1"})
    intervene(warehouse, "words")
    assert (
        warehouse.query("select count(margin) from predictions where condition != 'none'").item()
        == 0
    )
    margins = warehouse.query(
        "select condition, avg(target_margin) from predictions where item_id <= 6 group by 1"
    )
    margins = dict(margins.rows())
    effect = warehouse.query(
        "select n, mean_effect from mask_effects where condition = 'first'"
    ).row(0)
    assert effect == (6, pytest.approx(margins["first"] - margins["none"]))
    sliced = slice_accuracy(warehouse, where="condition in ('none', 'first')")
    assert dict(sliced["condition", "mean_margin"].rows()) == pytest.approx(
        {name: margins[name] for name in ("first", "none")}
    )
    assert warehouse.query("select max(item_id) from interventions").item() == 6


def test_a_benchmark_takes_its_own_score(warehouse, model_folder):
    pair = {
        "sentence_good": "The dogs bark.",
        "sentence_bad": "The dogs barks.",
        "UID": "a",
        "one_prefix_prefix": "The dogs",
    }
    pl.DataFrame(
        pair | {"one_prefix_word_good": "bark", "one_prefix_word_bad": "barks"}
    ).write_ndjson("blimp.jsonl")
    add(warehouse, "blimp.jsonl")
    ingest(warehouse, model_folder(), **PLAIN)
    assert warehouse.query(
        "select score, margin = sentence_margin, is_target_fair from unmasked"
    ).row(0) == (
        "sentence",
        True,
        True,
    )


@pytest.fixture
def treebank(warehouse):
    add(warehouse, generate("trees.conllu", 12))
    return warehouse


def test_a_masked_model_takes_whole_sentences_where_forms_have_unequal_pieces(
    treebank, model_folder, cli
):
    bert = model_folder("bert", "lowercase")
    assert ingest(treebank, bert, run="whole", **PLAIN).n_sentence_scores == 12
    assert ingest(treebank, run="whole", **PLAIN).n_sentence_scores == 0
    ingest(treebank, bert, run="targets", pll="none", **PLAIN)
    whole, targets = (
        treebank.query("from unmasked where run = ? order by item_id", [run])
        for run in ("whole", "targets")
    )
    assert (whole["score"].unique().item(), whole["margin"].count(), len(whole)) == (
        "sentence",
        12,
        12,
    )
    is_unequal = targets["n_pieces_correct"] != targets["n_pieces_wrong"]
    assert is_unequal.any()
    assert targets["margin"].is_null().equals(is_unequal)
    assert set(targets.filter(is_unequal)["why_no_margin"]) == {
        "its forms have unequal numbers of pieces"
    }
    assert (
        f"{is_unequal.sum()} of 12 items are in no figure: its forms"
        in cli("slice", "--run", "targets").stderr
    )

    text, correct, wrong = whole["text", "correct_form", "wrong_form"].row(0)
    add(
        treebank,
        pl.DataFrame({"good": text, "bad": wrong.join(text.rsplit(correct, 1))}),
        language="fr",
    )
    ingest(treebank, run="whole", **PLAIN)
    as_pair = treebank.query(
        "select sentence_margin from unmasked where dataset = 'stimuli'"
    ).item()
    assert whole["margin"][0] == pytest.approx(as_pair, abs=1e-3)


def test_a_treebanks_items_get_whole_sentences_once_some_of_their_controllers_follow(
    warehouse, model_folder
):
    plain = (
        "Les/le/DET/p/2/det chats/chat/NOUN/p/3/nsubj chantent/chanter/VERB/p3NF;Mood=Ind/0/root"
    )
    inverted = "Ici//ADV//2/advmod chantent/chanter/VERB/p3NF;Mood=Ind/0/root les/le/DET/p/4/det chats/chat/NOUN/p/2/nsubj"
    Path("a.conllu").write_text(trees.conllu(plain, inverted))
    options = {"language": "fr", "phenomenon": "subject-verb"}
    add(warehouse, "a.conllu", **options)
    ingest(warehouse, model_folder(), **PLAIN)
    assert scores(warehouse) == {"a": "target"}
    add(warehouse, "a.conllu", order="any", **options)
    ingest(warehouse, model_folder(), **PLAIN)
    assert warehouse.query("select score, count(margin) from unmasked group by score").rows() == [
        ("sentence", 2)
    ]


def test_a_masked_model_meets_a_causal_one_on_prefixes_or_on_whole_sentences(
    warehouse, model_folder, cli
):
    rows = [f"[The {noun}] here {{a|b}} old." for noun in NOUNS]
    add(warehouse, pl.DataFrame({"sentence": rows}), language="en")
    with warehouse.write() as connection:
        connection.execute("update items set wrong_text = null")  # As a treebank's items.
    bert = model_folder("bert", "lowercase")
    ingest(warehouse, model_folder(), run="causal", **PLAIN)
    ingest(warehouse, bert, run="prefix", context="prefix", **PLAIN)
    ingest(warehouse, bert, run="sentence", **PLAIN)

    by_prefix = contrast(warehouse, "run", runs=["causal", "prefix"])
    means = dict(
        warehouse.query("select run, avg(target_margin) from unmasked group by run").rows()
    )
    assert by_prefix["score", "estimate"].row(-1) == (
        "target",
        pytest.approx(means["prefix"] - means["causal"]),
    )

    unlike = ["contrast", "--factors", "run", "--run", "causal", "--run", "sentence"]
    assert "--context prefix" in cli.error(*unlike)
    assert "causal has scored only targets" in " ".join(
        write_report(warehouse, runs=["causal", "sentence"]).overview
    )
    follow(cli, cli.error(*unlike, "--measure", "accuracy"), "To score the sentences")
    shares = dict(
        warehouse.query(
            "select run, avg(is_sentence_correct::int) from unmasked group by run"
        ).rows()
    )
    found = cli.rows(*unlike, "--measure", "accuracy")[-1]
    assert (found["score"], found["estimate"]) == (
        "sentence",
        pytest.approx(shares["sentence"] - shares["causal"]),
    )
    across = {"runs": ["causal", "sentence"], "pivot": "run"}
    sliced = slice_accuracy(warehouse, **across)["score", "causal", "sentence"].row(0)
    assert sliced == (
        "sentence",
        pytest.approx(shares["causal"]),
        pytest.approx(shares["sentence"]),
    )
    with pytest.raises(AgreebaseError, match="--context prefix"):
        slice_accuracy(warehouse, measure="margin", **across)
    compared = warehouse.query(
        "select other_run, score from comparisons where run = 'causal' order by 1"
    ).rows()
    assert compared == [("prefix", "target"), ("sentence", "sentence")]
    with pytest.raises(AgreebaseError, match="--context prefix"):
        contrast(
            warehouse,
            "run",
            runs=["causal", "sentence"],
            measure="accuracy",
            score="target",
            progress=Notes(),
        )


def test_a_feature_is_never_guessed_for_a_row(warehouse):
    pairs = {
        "good": ["The dogs are here.", "She sat on it.", "The woman hurt herself."],
        "bad": ["The dogs is here.", "She sat at it.", "The woman hurt himself."],
    }
    add(warehouse, pl.DataFrame(pairs | {"value": ["plural", None, None]}), language="en")
    assert warehouse.query("select feature from items order by item_id")["feature"].to_list() == [
        "number",
        None,
        None,
    ]


def test_a_sources_column_may_have_the_name_of_a_newer_one_of_ours(warehouse, model_folder):
    rows = [f"[The {noun}] here {{is|are}} old." for noun in NOUNS]
    add(
        warehouse,
        pl.DataFrame({"sentence": rows, "score": [1, 2] * 3, "cluster_id": 7}),
        language="en",
    )
    ingest(warehouse, model_folder(), **PLAIN)
    assert slice_accuracy(warehouse, where="score > 1")["score", "n", "n_frames"].row(0) == (
        "target",
        3,
        3,
    )
