"""Which score a study takes, and by which runs are compared."""

from pathlib import Path

import polars as pl
import pytest

from agreebase.analyses import contrast, intervene, slice_accuracy
from agreebase.ingest import add, generate, ingest
from agreebase.reports import write_report

from support import tiny, trees
from support.diagnostics import refused
from support.reading import save, table

PLAIN = {"layers": "none", "conditions": "none"}
NOUNS = ["dog", "book", "cat", "car", "hat", "cup"]


def scores(warehouse):
    return dict(warehouse.query("select distinct dataset, score from predictions").rows())


@pytest.mark.slow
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
    by_targets = {name for name, score in scores(warehouse).items() if score == "target"}
    assert by_targets == {"marked", "last_word"}
    rows = warehouse.query("from unmasked")
    of_score = pl.when(score="target").then("target_margin").otherwise("sentence_margin")
    assert rows["margin"].equals(rows.select(of_score).to_series())
    assert rows["margin"].null_count() == 0
    by_target = slice_accuracy(warehouse, datasets=["unmarked"], score="target")
    assert by_target["mean_margin"].item() == pytest.approx(
        rows.filter(dataset="unmarked")["target_margin"].item()
    )


@pytest.mark.slow
def test_masks_compare_fair_targets_in_a_study_of_whole_sentences(warehouse, model_folder):
    marked = [f"[The {noun}s] here {{are|is}} old." for noun in NOUNS]
    add(warehouse, pl.DataFrame({"sentence": [*marked, "The dogs {are|is} old."]}), language="en")
    ingest(warehouse, model_folder(), layers="none", masks={"first": "position = 1"})
    intervene(warehouse, "words")
    masked = warehouse.query("select margin from predictions where condition != 'none'")
    assert masked["margin"].count() == 0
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
        "one_prefix_word_good": "bark",
        "one_prefix_word_bad": "barks",
    }
    pl.DataFrame(pair).write_ndjson("blimp.jsonl")
    add(warehouse, "blimp.jsonl")
    ingest(warehouse, model_folder(), **PLAIN)
    rows = warehouse.query("select score, margin = sentence_margin, is_target_fair from unmasked")
    assert rows.row(0) == ("sentence", True, True)


@pytest.fixture
def treebank(warehouse):
    add(warehouse, generate("trees.conllu", 12))
    return warehouse


@pytest.mark.slow
def test_a_masked_model_takes_whole_sentences_where_forms_have_unequal_pieces(
    treebank, model_folder, cli
):
    bert = model_folder("bert", "lowercase")
    assert ingest(treebank, bert, run="whole", **PLAIN).n_sentence_scores == 12
    assert ingest(treebank, run="whole", **PLAIN).n_sentence_scores == 0
    ingest(treebank, bert, run="targets", pll="none", **PLAIN)
    whole = treebank.query("from unmasked where run = 'whole' order by item_id")
    targets = treebank.query("from unmasked where run = 'targets' order by item_id")
    assert set(whole["score"]) == {"sentence"}
    assert whole["margin"].count() == len(whole) == 12
    is_unequal = targets["n_pieces_correct"] != targets["n_pieces_wrong"]
    assert is_unequal.any()
    assert targets["margin"].is_null().equals(is_unequal)
    assert set(targets.filter(is_unequal)["why_no_margin"]) == {
        "its forms have unequal numbers of pieces"
    }
    result = cli("slice", "--run", "targets")
    assert result.codes == ["skipped-items"]
    assert f"{is_unequal.sum()} of 12" in result.stderr

    text, correct, wrong = whole["text", "correct_form", "wrong_form"].row(0)
    pair = {"good": text, "bad": wrong.join(text.rsplit(correct, 1))}
    add(treebank, pl.DataFrame(pair), language="fr")
    ingest(treebank, run="whole", **PLAIN)
    as_pair = treebank.query(
        "select sentence_margin from unmasked where dataset = 'stimuli'"
    ).item()
    assert whole["margin"][0] == pytest.approx(as_pair, abs=1e-3)


@pytest.mark.slow
def test_a_treebanks_items_get_whole_sentences_once_some_of_their_controllers_follow(
    warehouse, model_folder
):
    plain = (
        "Les/le/DET/p/2/det chats/chat/NOUN/p/3/nsubj chantent/chanter/VERB/p3NF;Mood=Ind/0/root"
    )
    inverted = (
        "Ici//ADV//2/advmod chantent/chanter/VERB/p3NF;Mood=Ind/0/root "
        "les/le/DET/p/4/det chats/chat/NOUN/p/2/nsubj"
    )
    Path("a.conllu").write_text(trees.conllu(plain, inverted))
    options = {"language": "fr", "phenomenon": "subject-verb"}
    add(warehouse, "a.conllu", **options)
    ingest(warehouse, model_folder(), **PLAIN)
    assert scores(warehouse) == {"a": "target"}
    add(warehouse, "a.conllu", order="any", **options)
    ingest(warehouse, model_folder(), **PLAIN)
    counts = warehouse.query("select score, count(margin) from unmasked group by score")
    assert counts.rows() == [("sentence", 2)]


@pytest.mark.slow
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

    def mean_of(figure, run):
        sql = f"select avg({figure}::double) from unmasked where run = ?"
        return warehouse.query(sql, [run]).item()

    by_prefix = contrast(warehouse, "run", runs=["causal", "prefix"])
    difference = mean_of("target_margin", "prefix") - mean_of("target_margin", "causal")
    assert by_prefix["score", "estimate"].row(-1) == ("target", pytest.approx(difference))

    unlike = ["causal", "sentence"]
    with refused("unlike-contexts"):
        contrast(warehouse, "run", runs=unlike)
    with refused("unlike-contexts"):
        contrast(warehouse, "run", runs=unlike, measure="accuracy", score="target")
    with refused("unlike-contexts"):
        slice_accuracy(warehouse, runs=unlike, pivot="run", measure="margin")

    # The causal run lacks the sentences. It is not to be dropped from the comparison for that.
    with refused("no-sentence-scores"):
        slice_accuracy(warehouse, runs=unlike, pivot="run")
    overview = write_report(warehouse, runs=unlike).overview
    assert "causal has scored only targets" in " ".join(overview)
    words = ["--factors", "run", "--run", "causal", "--run", "sentence", "--measure", "accuracy"]
    cli.follow(cli("contrast", *words, fails=True), "no-sentence-scores")

    of_causal = mean_of("is_sentence_correct", "causal")
    of_masked = mean_of("is_sentence_correct", "sentence")
    effect = contrast(warehouse, "run", runs=unlike, measure="accuracy")
    assert effect["score", "estimate"].row(-1) == ("sentence", pytest.approx(of_masked - of_causal))
    across = slice_accuracy(warehouse, runs=unlike, pivot="run")
    assert across["score"].item() == "sentence"
    assert across["causal", "sentence"].row(0) == pytest.approx((of_causal, of_masked))
    compared = warehouse.query("select other_run, score from comparisons where run = 'causal'")
    assert sorted(compared.rows()) == [("prefix", "target"), ("sentence", "sentence")]
    with refused("unlike-sentence-margins"):
        contrast(warehouse, "run", runs=["causal", "prefix"], score="sentence")


def test_a_feature_is_never_guessed_for_a_row(warehouse):
    pairs = {
        "good": ["The dogs are here.", "She sat on it.", "The woman hurt herself."],
        "bad": ["The dogs is here.", "She sat at it.", "The woman hurt himself."],
    }
    add(warehouse, pl.DataFrame(pairs | {"value": ["plural", None, None]}), language="en")
    items = warehouse.query("select feature from items order by item_id")
    assert items["feature"].to_list() == ["number", None, None]


@pytest.mark.slow
def test_items_whose_target_fits_and_whose_sentence_does_not_are_counted(warehouse, cli):
    long_end = " là" * 400
    sentences = table("[Les amis] {sont|est} là.", f"[Les sœurs] {{sont|est}}{long_end}.")
    add(warehouse, save("window.csv", sentences), language="fr")
    ingest(warehouse, tiny.save(Path("net")), layers="none", conditions="none")
    assert "items-without-score" not in cli("slice").codes
    told = cli("slice", "--score", "sentence")
    assert "items-without-score" in told.codes
    assert "1 scored items" in told.stderr
