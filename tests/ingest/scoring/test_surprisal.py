"""Surprisal word by word, files of single sentences, and `score`."""

import json
import math
from pathlib import Path

import pytest
import torch

from agreebase import AgreebaseError
from agreebase.analyses import find_caveats
from agreebase.ingest import add, ingest, score
from agreebase.ingest.jobs.versions import versions_of
from agreebase.ingest.scoring.spelling import TOO_LONG
from agreebase.removal import remove_dataset, remove_run

from support import slow, trees
from support.causal import backend_and_reference
from support.slow_masked import SlowMasked
from support.tasks import batch_of, task_of

SENTENCES = ["Les amis, dit-elle, sont partis.", "Voilà  l'été !"]
FAST = {"layers": "none", "conditions": "none"}


def causal_terms(reference, text):
    encoded = reference.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    ids = [*reference.start, *encoded.input_ids]
    with torch.no_grad():
        logp = reference.model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return [
        (start, float(logp[at, ids[at + 1]]))
        for at, (start, _) in enumerate(encoded.offset_mapping)
    ]


def by_word(text, terms):
    """A piece is of the word that it starts in, or else of the next."""
    bits = [0] * len(text.split())
    for start, logp in terms:
        bits[len((text[:start] + ("x" if text[start] != " " else " x")).split()) - 1] -= (
            logp / math.log(2)
        )
    return bits


@pytest.mark.parametrize(
    ("architecture", "kind", "pll"),
    [
        ("llama", "bytes", None),
        ("gpt2", "sentencepiece", None),
        ("bert", "bytes", "word-l2r"),
        ("bert", "lowercase", "original"),
    ],
)
def test_each_word_has_the_sum_of_its_pieces(warehouse, model_folder, architecture, kind, pll):
    Path("lines.txt").write_text("\n".join(SENTENCES))
    add(warehouse, "lines.txt", format="sentences")
    folder = model_folder(architecture, kind)
    assert ingest(warehouse, folder, pll=pll, limit=1).n_word_scores == 5
    assert ingest(warehouse, folder, pll=pll).n_word_scores == 3
    for sentence_id, text in warehouse.query("select sentence_id, text from sentences").rows():
        terms = (
            SlowMasked.load(folder).terms(text, pll)
            if pll
            else causal_terms(slow.Slow.load(folder), text)
        )
        words = warehouse.query(
            "from word_scores where sentence_id = ? order by position", [sentence_id]
        )
        assert words["form"].to_list() == text.split()
        assert words["surprisal"].to_list() == pytest.approx(by_word(text, terms), abs=1e-3)
        assert (words["n_pieces"].sum(), words["in_region"].null_count()) == (
            len(terms),
            len(words),
        )
        assert (words["logp_end"] == 0).all() == bool(pll)


@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_the_words_of_a_pair_add_up_to_its_scores(warehouse, model_folder, architecture):
    pairs = [
        "Les amis sont partis.,Les amis est partis.",
        "Les amis sont là.,Le vieil ami sont là.",
    ]
    Path("pairs.csv").write_text("\n".join(["good,bad", *pairs]))
    add(warehouse, "pairs.csv")
    ingest(warehouse, model_folder(architecture), **FAST)
    done = ingest(warehouse, model_folder(architecture), surprisal=True, **FAST)
    assert (done.n_predictions, done.n_word_scores) == (0, 21)
    assert ingest(warehouse, model_folder(architecture), surprisal=True, **FAST).n_word_scores == 0
    sums = "select sum(surprisal * if(item_id is null, -1, 1)) * ln(2) from word_scores group by sentence_id"
    one, two = warehouse.query("from predictions order by item_id").to_dicts()
    expected = [one["sentence_margin"], two["sentence_margin"]]
    assert warehouse.query(f"{sums} order by sentence_id").to_series().to_list() == pytest.approx(
        expected, abs=1e-3
    )
    targets = warehouse.query("from word_scores where in_region order by item_id nulls first")
    assert targets.select("form", "n_pieces").rows() == [
        ("sont", one["n_pieces_correct"]),
        ("est", one["n_pieces_wrong"]),
    ]
    assert (targets["surprisal"] * -math.log(2)).to_list() == pytest.approx(
        [one["logp_correct"], one["logp_wrong"]], abs=1e-3
    )
    assert targets["logp_end"].to_list() == pytest.approx(
        [one["logp_end_correct"], one["logp_end_wrong"]], abs=1e-4
    )
    changed = warehouse.query(
        "select form, token_position from word_scores where item_id = 2 order by position"
    )
    assert changed.rows() == [
        ("Le", None),
        ("vieil", None),
        ("ami", None),
        ("sont", 3),
        ("là", 4),
        (".", 5),
    ]


def test_a_wrong_version_changes_its_target_alone(warehouse, model_folder):
    marked = [
        "Les [enfants] l'{ont|a} vu.",
        "[他]非常喜欢{他自己|她自己}的书。",
        "They {do|does}n't.",
        "Là l'{ont|a} vu [les amis].",
    ]
    Path("own.csv").write_text("\n".join(["sentence", *marked]))
    add(warehouse, "own.csv", language="fr")
    ingest(warehouse, model_folder(), surprisal=True, limit=3, **FAST)
    assert (
        "only 6 of 8 sentences and wrong versions"
        in find_caveats(warehouse, topics=["surprisal"])[-1]
    )
    ingest(warehouse, model_folder(), surprisal=True, **FAST)
    assert find_caveats(warehouse, topics=["surprisal"]) == []
    regions = warehouse.query(
        "select form from word_scores where in_region and item_id > 0 order by item_id"
    )
    assert regions["form"].to_list() == ["a", "她自己", "does", "a"]


def test_surprisal_shares_the_pass_of_the_forms():
    backend, _ = backend_and_reference("llama")
    batch = batch_of([task_of("Les amis de Noé que mon père a {rencontrés|rencontré}.")])
    both = torch.ones(1, dtype=torch.bool).numpy()
    with_words = type(batch)(**vars(batch) | {"versions": versions_of(batch.items, both, both)})
    assert backend.prepare(with_words).layout.n_nodes == backend.prepare(batch).layout.n_nodes + 2


def test_a_treebank_keeps_its_words_and_its_sentences_without_items(warehouse, model_folder):
    word = "{}\t{}" + "\t_" * 8 + "\n"
    contraction = "".join(
        word.format(*own)
        for own in [(1, "Voilà"), ("2-3", "du"), (2, "de"), (3, "le"), (4, "linge")]
    )
    Path("two.conllu").write_text(trees.conllu(trees.FRIENDS) + contraction + "\n")
    add(warehouse, "two.conllu", language="fr")
    ingest(warehouse, model_folder(), surprisal=True, **FAST)
    words = warehouse.query("from word_scores where sentence_id = 2 order by position")
    assert words["form"].to_list() == ["Voilà", "de", "le", "linge"]
    assert (words["n_pieces"][2], words["surprisal"].is_null().to_list()) == (
        0,
        [False, False, True, False],
    )
    terms = causal_terms(slow.Slow.load(model_folder()), "Voilà du linge")
    assert words["surprisal"].sum() == pytest.approx(
        sum(by_word("Voilà du linge", terms)), abs=1e-3
    )
    assert (
        warehouse.query("select form from word_scores where in_region and item_id = 1").item()
        == "rencontré"
    )
    remove_dataset(warehouse, "two")
    assert warehouse.query("from agreebase_word_scores").is_empty()


def test_a_word_that_the_model_cannot_score_is_null_and_told_of(warehouse, model_folder):
    Path("lines.txt").write_text("Les amis xqzw, enfin.\n" + "la " * 140)
    add(warehouse, "lines.txt", format="sentences", language="fr")
    done = ingest(warehouse)
    nulls = warehouse.query(
        "select sentence_id, min(position), count(*) from word_scores where surprisal is null group by 1 order by 1"
    )
    assert nulls.rows() == [(1, 3, 1), (2, 128, 13)]
    assert warehouse.query("select n_pieces from word_scores where form = 'enfin.'").item() == 2
    assert (done.lacking_surprisal[TOO_LONG], done.lacking_surprisal.total()) == (1, 2)
    assert sum("have no surprisal" in own for own in find_caveats(warehouse)) == 2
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
)
def test_single_sentences_keep_their_columns_and_their_region(warehouse, content, options):
    Path("own.csv").write_text(content)
    (added,) = add(warehouse, "own.csv", **options)
    assert (added.n_sentences, added.why_no_items) == (1, None)
    row = warehouse.query(
        "select source_id, text, region_of_interest, extra['list'] from sentences"
    ).row(0)
    assert row == ("7", "The keys are here now.", [3, 4], "A")
    assert add(warehouse, "own.csv", **options)[0].is_repeat


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sentence,region\nThe keys are here,0\n", "line 2: the region 0 is not among"),
        ("sentence,region\nThe keys are here,3-9\n", "words, 1 to 4"),
        ("sentence,region\nThe {keys} are here,3\n", "not the one that the braces mark"),
        ("sentence\nThe keys {are|is} here\n", "A pair is not one sentence"),
        ("sentence\nThe keys {are here\n", "braces go round"),
        ("a,b\nThe keys are here,1\n", "--columns sentence=NAME"),
    ],
)
def test_a_faulty_file_of_sentences_is_refused(warehouse, content, message):
    Path("own.csv").write_text(content)
    with pytest.raises(AgreebaseError, match=message):
        add(warehouse, "own.csv", format="sentences")


def test_score_gives_what_a_warehouse_would_and_leaves_none(model_folder, cli):
    marked = "Les [amis] que j'ai {vus|vu} sont là."
    forms, masks, words = score(marked, model_folder())
    reference, task = (
        slow.Slow.load(model_folder()),
        task_of(marked.replace("[", "").replace("]", "")),
    )
    logps = reference.score(task)
    assert forms["probability"].to_list() == pytest.approx(
        [math.exp(logps[n] + logps[n + 2]) for n in (0, 1)], rel=1e-3
    )
    by_condition = {row["condition"]: row for row in masks.to_dicts()}
    assert by_condition["mask_controller"]["margin"] == pytest.approx(
        reference.margin(task, [1, 2]), abs=1e-3
    )
    assert by_condition["mask_relativizer"]["reason"] == "the item has no relativizer"
    assert words["surprisal"].sum() * -math.log(2) == pytest.approx(
        reference.sentence(task.text), abs=1e-3
    )
    assert all(part in cli("score", marked).stdout for part in ("vus", "mask_controller", "█"))
    plain = json.loads(cli("score", "Les amis sont là.", "--format", "json").stdout)
    assert (plain["forms"], [word["form"] for word in plain["words"]]) == (
        [],
        ["Les", "amis", "sont", "là."],
    )
    assert "mark one target" in cli.error("score", "Les [amis] sont là.")
    assert "reads French" in cli.error("score", "The keys to the cabinet are on the table.")
    assert list(Path().iterdir()) == []
