"""The start token, the leading space and the end of the word, against plain passes."""

import math
from dataclasses import replace

import numpy as np
import pytest

from agreebase.conventions import Conventions
from agreebase.ingest.arrays import Ragged
from agreebase.ingest.jobs.batching import versions_of
from agreebase.ingest.scoring.alignment import FIRST_PIECE
from agreebase.ingest.scoring.batches import Donors, Patch
from agreebase.ingest.scoring.patching import DONOR_UNREAD
from agreebase.ingest.scoring.scorer import Scorer

from support import masked
from support.causal import TASKS, backend_and_reference
from support.tasks import PLAIN, Outcome, Task, Variant, batch_of, task_of, word_spans

NO_START = Conventions(start_token="none")


def follow(reference, conventions):
    if conventions.start_token == "none":
        reference.start = []
    reference.space = " " * conventions.leading_space


@pytest.mark.parametrize(
    ("architecture", "kind", "conventions"),
    [
        ("gpt2", "bytes", NO_START),
        ("gpt2", "bytes", Conventions(leading_space=True)),
        ("mistral", "bytes", Conventions("none", leading_space=True, word_end="none")),
        ("llama", "sentencepiece+start", Conventions("none", leading_space=True)),
    ],
)
def test_forms_masks_sentences_and_vectors_equal_plain_passes(architecture, kind, conventions):
    backend, reference = backend_and_reference(architecture, kind=kind)
    usual = Outcome(backend, TASKS)
    follow(reference, conventions)
    tasks = [task._replace(wrong_text=f"Les amis {task.wrong_form}.") for task in TASKS]
    outcome = Outcome(backend, tasks, [2], conventions=conventions)
    assert not outcome.omissions
    for task in tasks:
        for variant in task.variants:
            expected = reference.score(task, variant.words)
            if conventions.word_end == "none":
                expected[2:] = [0, 0]
            assert outcome.logps[task.item_id, variant.name] == pytest.approx(expected, abs=3e-4)
        expected = reference.sentence(task.text) - reference.sentence(task.wrong_text)
        assert outcome.sentence_margins[task.item_id, "none"] == pytest.approx(expected, abs=1e-3)
    expected = np.concatenate([reference.vectors(task.text, task.spans)[2] for task in tasks])
    np.testing.assert_allclose(outcome.vectors[2], expected, atol=1e-4 * np.abs(expected).max())
    assert Outcome(backend, TASKS).logps == usual.logps, "the back end is left as it was"


def test_a_pair_that_differs_in_its_first_piece_has_only_a_sentence_margin():
    backend, reference = backend_and_reference("gpt2")
    follow(reference, NO_START)
    variants = [PLAIN, Variant("later", [2])]
    tasks = [
        task_of("{Les|La} amis sont là.", 1, variants, wrong_text="La amis sont là."),
        task_of("{Les|La} amis sont là.", 2, variants),
        Task(3, "a", word_spans("a"), None, None, wrong_text="a b"),
        task_of("a {sont|est}", 4),
    ]
    outcome = Outcome(backend, tasks, [1], conventions=NO_START)
    assert outcome.omissions == [
        (2, None, FIRST_PIECE),
        (1, "later", FIRST_PIECE),
        (2, "later", FIRST_PIECE),
    ]
    assert outcome.margins[1, "none"] is None
    expected = reference.sentence(tasks[0].text) - reference.sentence(tasks[0].wrong_text)
    assert outcome.sentence_margins[1, "none"] == pytest.approx(expected, abs=1e-3)
    assert outcome.sentence_margins[3, "none"] == pytest.approx(-reference.sentence("a b"), 1e-4)
    assert outcome.margins[4, "none"] == pytest.approx(reference.margin(tasks[3]), abs=1e-3)


@pytest.mark.parametrize("word_end", ["auto", "none"])
def test_the_first_word_alone_has_no_surprisal(word_end):
    backend, reference = backend_and_reference("gpt2")
    conventions = Conventions("none", word_end=word_end)
    follow(reference, conventions)
    batch = batch_of([task_of("Voilà les {amis|ami}")], conventions=conventions)
    versions = versions_of(batch.items, np.array([True]), np.array([False]))
    words = Scorer(backend).score(replace(batch, versions=versions)).word_scores
    assert words.reason.tolist() == [FIRST_PIECE, "", ""]
    assert words.n_pieces[0] > 1
    assert math.isnan(words.logp[0])
    terms = reference.terms("Voilà les amis")
    expected = [
        sum(logp for start, logp in terms if 5 <= start < 9),
        sum(logp for start, logp in terms if start >= 9),
    ]
    assert words.logp[1:] == pytest.approx(expected, abs=1e-3)
    assert (words.logp_end[1:] == 0).all() == (word_end == "none")


def test_a_patch_of_the_first_piece_takes_effect_and_a_first_target_takes_none():
    backend, reference = backend_and_reference("llama")
    follow(reference, NO_START)
    patch = [Variant("patch", [1], edit=Patch(0))]
    items = [
        task_of("a amis {sont|est}", 1, patch),
        task_of("{a|b} amis sont", 2, patch, wrong_text="b amis sont"),
        task_of("a amis {sont|est}", 3, patch),
    ]
    contexts = [
        task_of("b amis {sont|est}", 4),
        task_of("b amis {a|b}", 5),
        task_of("{sont|est} amis", 6),
    ]
    positions = Ragged.of([[1, 2, 0], [1, 0, 0], [2, 0, 0]])
    donors = Donors(np.arange(3), np.zeros(3, np.int64), batch_of(contexts).items, positions)
    scores = Scorer(backend).score(batch_of(items, conventions=NO_START, donors=donors)).scores
    assert scores.reason.tolist() == ["", DONOR_UNREAD, DONOR_UNREAD]
    # At layer 0 a patch changes the word itself.
    assert scores.margin[0] == pytest.approx(reference.margin(contexts[0]), abs=1e-3)
    assert scores.baseline_margin[0] == pytest.approx(reference.margin(items[0]), abs=1e-3)


def test_a_masked_model_reads_a_leading_space():
    backend, reference = masked.backend_and_reference("roberta", "bytes")
    marked = "Les amis de Noé {sont|est} partis."
    task = task_of(marked, 1, [PLAIN, Variant("group", [1, 2])], wrong_text="Les amis est.")
    outcome = Outcome(backend, [task], conventions=Conventions(leading_space=True))
    spaced = task_of(f" {marked}")
    for name, words, *_ in task.variants:
        assert outcome.logps[1, name][:2] == pytest.approx(reference.score(spaced, words), abs=2e-4)
    expected = reference.sentence(spaced.text) - reference.sentence(f" {task.wrong_text}")
    assert outcome.sentence_margins[1, "none"] == pytest.approx(expected, abs=1e-3)
