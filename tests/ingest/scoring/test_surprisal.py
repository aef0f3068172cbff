"""Surprisal word by word, files of single sentences, and `score`."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agreebase.analyses import find_caveats
from agreebase.ingest import add, ingest, score
from agreebase.ingest.jobs.batching import versions_of
from agreebase.ingest.scoring.alignment import UNKNOWN_WORD
from agreebase.removal import remove_dataset, remove_run

from support import slow, trees
from support.causal import backend_and_reference
from support.diagnostics import codes, refused
from support.slow_masked import SlowMasked
from support.tasks import batch_of, task_of

SENTENCES = ["Les amis, dit-elle, sont partis.", "Voilà  l'été !"]
FAST = {"layers": "none", "conditions": "none"}


def bits_by_word(text, terms):
    """A piece belongs to the word that it starts in, or else to the next."""
    bits = [0] * len(text.split())
    for start, logp in terms:
        up_to_word = text[:start] + (" x" if text[start] == " " else "x")
        bits[len(up_to_word.split()) - 1] -= logp / math.log(2)
    return bits


@pytest.mark.slow
def test_each_word_has_the_sum_of_its_pieces(warehouse, model_folder):
    Path("lines.txt").write_text("\n".join(SENTENCES))
    add(warehouse, "lines.txt", format="sentences")
    assert ingest(warehouse, model_folder(), run="llama-bytes", limit=1).n_word_scores == 5
    for architecture, kind, pll, n_missing in [
        ("llama", "bytes", None, 3),
        ("gpt2", "sentencepiece", None, 8),
        ("bert", "bytes", "word-l2r", 8),
        ("bert", "lowercase", "original", 8),
    ]:
        run = f"{architecture}-{kind}"
        folder = model_folder(architecture, kind)
        assert ingest(warehouse, folder, run=run, pll=pll).n_word_scores == n_missing
        reference = SlowMasked.load(folder) if pll else slow.Slow.load(folder)
        stored = warehouse.query(
            "from word_scores where run = ? order by sentence_id, position", [run]
        )
        by_sentence = stored.partition_by("sentence_id")
        texts = warehouse.query("select text from sentences order by sentence_id")["text"]
        for text, words in zip(texts, by_sentence, strict=True):
            terms = reference.terms(text, pll) if pll else reference.terms(text)
            expected = bits_by_word(text, terms)
            assert words["form"].to_list() == text.split(), run
            assert words["surprisal"].to_list() == pytest.approx(expected, abs=1e-3), run
            assert words["n_pieces"].sum() == len(terms), run
            assert words["in_region"].is_null().all(), run
            assert (words["logp_end"] == 0).all() == bool(pll), run


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_the_words_of_a_pair_add_up_to_its_scores(warehouse, model_folder, architecture):
    pairs = [
        "Les amis sont partis.,Les amis est partis.",
        "Les amis sont là.,Le vieil ami sont là.",
    ]
    Path("pairs.csv").write_text("\n".join(["good,bad", *pairs]))
    add(warehouse, "pairs.csv")
    folder = model_folder(architecture)
    ingest(warehouse, folder, **FAST)
    done = ingest(warehouse, folder, surprisal=True, **FAST)
    assert done.n_predictions == 0
    assert done.n_word_scores == 21
    assert ingest(warehouse, folder, surprisal=True, **FAST).n_word_scores == 0

    predictions = warehouse.query("from predictions order by item_id")
    sums = warehouse.query(
        "select sum(surprisal * if(item_id is null, -1, 1)) * ln(2) from word_scores "
        "group by sentence_id order by sentence_id"
    )
    np.testing.assert_allclose(sums.to_series(), predictions["sentence_margin"], atol=1e-3)

    first = predictions.row(0, named=True)
    targets = warehouse.query("from word_scores where in_region order by item_id nulls first")
    assert targets["form"].to_list() == ["sont", "est"]
    assert targets["n_pieces"].to_list() == [first["n_pieces_correct"], first["n_pieces_wrong"]]
    logps = [first["logp_correct"], first["logp_wrong"]]
    np.testing.assert_allclose(targets["surprisal"] * -math.log(2), logps, atol=1e-3)
    ends = [first["logp_end_correct"], first["logp_end_wrong"]]
    np.testing.assert_allclose(targets["logp_end"], ends, atol=1e-4)

    changed = warehouse.query("from word_scores where item_id = 2 order by position")
    assert changed["form"].to_list() == ["Le", "vieil", "ami", "sont", "là", "."]
    assert changed["token_position"].to_list() == [None, None, None, 3, 4, 5]


@pytest.mark.slow
def test_a_wrong_version_changes_its_target_alone(warehouse, model_folder):
    marked = [
        "Les [enfants] l'{ont|a} vu.",
        "[他]非常喜欢{他自己|她自己}的书。",
        "They {do|does}n't.",
        "Là l'{ont|a} vu [les amis].",
    ]
    Path("marked.csv").write_text("\n".join(["sentence", *marked]))
    add(warehouse, "marked.csv", language="fr")
    ingest(warehouse, model_folder(), surprisal=True, limit=3, **FAST)
    assert "6 of 8" in find_caveats(warehouse, topics=["surprisal"])[-1]
    ingest(warehouse, model_folder(), surprisal=True, **FAST)
    assert find_caveats(warehouse, topics=["surprisal"]) == []
    regions = warehouse.query(
        "select form from word_scores where in_region and item_id > 0 order by item_id"
    )
    assert regions["form"].to_list() == ["a", "她自己", "does", "a"]


def test_surprisal_shares_the_pass_of_the_forms():
    backend, _ = backend_and_reference("llama")
    batch = batch_of([task_of("Les amis de Noé que mon père a {rencontrés|rencontré}.")])
    wanted = np.array([True])
    with_words = replace(batch, versions=versions_of(batch.items, wanted, wanted))
    n_nodes = backend.prepare(batch).layout.n_nodes
    assert backend.prepare(with_words).layout.n_nodes == n_nodes + 2, "a full stop for each form"


@pytest.mark.slow
def test_a_treebank_keeps_its_words_and_its_sentences_without_items(warehouse, model_folder):
    line = "{}\t{}" + "\t_" * 8 + "\n"
    tokens = [(1, "Voilà"), ("2-3", "du"), (2, "de"), (3, "le"), (4, "linge")]
    contraction = "".join(line.format(*token) for token in tokens)
    Path("two.conllu").write_text(trees.conllu(trees.FRIENDS) + contraction + "\n")
    add(warehouse, "two.conllu", language="fr")
    ingest(warehouse, model_folder(), surprisal=True, **FAST)

    words = warehouse.query("from word_scores where sentence_id = 2 order by position")
    assert words["form"].to_list() == ["Voilà", "de", "le", "linge"]
    assert words["n_pieces"][2] == 0
    assert words["surprisal"].is_null().to_list() == [False, False, True, False]
    expected = slow.Slow.load(model_folder()).sentence("Voilà du linge") / -math.log(2)
    assert words["surprisal"].sum() == pytest.approx(expected, abs=1e-3)
    region = warehouse.query("select form from word_scores where in_region and item_id = 1")
    assert region.item() == "rencontré"

    remove_dataset(warehouse, "two")
    assert warehouse.query("from agreebase_word_scores").is_empty()


@pytest.mark.slow
def test_a_word_that_the_model_cannot_score_is_null_and_told_of(warehouse):
    Path("lines.txt").write_text("Les amis xqzw, enfin.\n" + "la " * 140)
    add(warehouse, "lines.txt", format="sentences", language="fr")
    done = ingest(warehouse)
    nulls = warehouse.query(
        "select sentence_id, min(position), count(*) from word_scores where surprisal is null "
        "group by sentence_id order by sentence_id"
    )
    assert nulls.rows() == [(1, 3, 1)]
    assert warehouse.query("select n_pieces from word_scores where form = 'enfin.'").item() == 2
    assert done.lacking_surprisal == {UNKNOWN_WORD: 1}
    assert codes(find_caveats(warehouse)).count("words-without-surprisal") == 1
    assert ingest(warehouse).n_word_scores == 0

    remove_run(warehouse, "french-small")
    assert warehouse.query("from agreebase_word_scores").is_empty()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,sentence,list\n7,The keys {are here} now.,A\n", {"format": "sentences"}),
        ("Item;Text;Region;list\r\n7;The keys are here now.;3-4;A\r\n", {"format": "sentences"}),
        ("n,s,at,list\n7,The keys are here now.,3–4,A\n", {"columns": "sentence=s,region=at,id=n"}),
        (
            '{"id": 7, "sentence": "The keys{ are here } now.", "list": "A"}\n',
            {"format": "sentences"},
        ),
    ],
    ids=["braces", "a region", "named columns", "JSON"],
)
def test_single_sentences_keep_their_columns_and_their_region(warehouse, content, options):
    Path("sentences.csv").write_text(content)
    (added,) = add(warehouse, "sentences.csv", **options)
    assert added.n_sentences == 1
    assert added.why_no_items is None
    stored = warehouse.query(
        "select source_id, text, region_of_interest, extra['list'] from sentences"
    )
    assert stored.row(0) == ("7", "The keys are here now.", [3, 4], "A")
    assert add(warehouse, "sentences.csv", **options)[0].is_repeat


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        ("sentence,region\nThe keys are here,0\n", "region-outside-sentence", 2),
        ("sentence,region\nThe keys are here,3-9\n", "region-outside-sentence", 2),
        ("sentence,region\nThe {keys} are here,3\n", "two-regions", 2),
        ("sentence\nThe keys {are|is} here\n", "misplaced-braces", 2),
        ("sentence\nThe keys {are here\n", "misplaced-braces", 2),
        ("a,b\nThe keys are here,1\n", "no-sentence-column", 1),
    ],
)
def test_a_faulty_file_of_sentences_is_refused(warehouse, content, code, line):
    Path("sentences.csv").write_text(content)
    with refused(code) as refusal:
        add(warehouse, "sentences.csv", format="sentences")
    assert refusal.value.line == line


MARKED = "Les [amis] que j'ai {vus|vu} sont là."


@pytest.mark.slow
def test_score_gives_what_a_warehouse_would_and_leaves_none(model_folder):
    forms, masks, words = score(MARKED, model_folder())
    reference = slow.Slow.load(model_folder())
    task = task_of(MARKED.replace("[", "").replace("]", ""))
    correct, wrong, end_correct, end_wrong = reference.score(task)
    expected = [math.exp(correct + end_correct), math.exp(wrong + end_wrong)]
    assert forms["probability"].to_list() == pytest.approx(expected, rel=1e-3)

    by_condition = {row["condition"]: row for row in masks.to_dicts()}
    expected = reference.margin(task, [1, 2])
    assert by_condition["mask_controller"]["margin"] == pytest.approx(expected, abs=1e-3)
    assert by_condition["mask_relativizer"]["reason"] == "the item has no relativizer"
    expected = reference.sentence(task.text) / -math.log(2)
    assert words["surprisal"].sum() == pytest.approx(expected, abs=1e-3)
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_the_command_score_prints_forms_masks_and_words(cli):
    printed = cli("score", MARKED).stdout
    assert all(part in printed for part in ("vus", "mask_controller", "█"))
    plain = json.loads(cli("score", "Les amis sont là.", "--format", "json").stdout)
    assert plain["forms"] == []
    assert [word["form"] for word in plain["words"]] == ["Les", "amis", "sont", "là."]
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_the_command_score_refuses_what_it_cannot_read(cli):
    assert cli.refusal("score", "Les [amis] sont là.") == "no-single-target"
    assert cli.refusal("score", "The keys to the cabinet are on the table.") == "not-french"
    assert list(Path().iterdir()) == []
