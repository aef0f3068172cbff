"""Masked models, against a slow scorer."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from agreebase.ingest.arrays import strings
from agreebase.ingest.scoring.alignment import SAME_PIECES, TOO_LONG, UNKNOWN_FORM
from agreebase.ingest.scoring.batches import Edit
from agreebase.ingest.scoring.masked.alignment import NO_PLL

from support import tiny
from support.diagnostics import refused
from support.masked import TASKS, VARIANTS, assert_equals_slow, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, batch_of, task_of, with_variants

shared = cache(backend_and_reference)
"""The same as `backend_and_reference`, for tests that change neither."""


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [
        ("bert", "lowercase"),
        ("roberta", "bytes"),
        ("roberta", "sentencepiece"),
        ("distilbert", "lowercase"),
        ("albert", "sentencepiece"),
        ("electra", "lowercase"),
        ("modernbert", "bytes"),
    ],
)
def test_forms_masks_and_vectors_equal_the_slow_scorer(architecture, kind):
    backend, reference = shared(architecture, kind)
    assert backend.facts.kind == "masked"
    assert backend.facts.abilities.takes_scopes
    assert_equals_slow(backend, reference, TASKS)


@pytest.mark.parametrize("architecture", ["convbert", "deberta-v2"])
def test_a_model_that_takes_no_mask_is_scored_without_padding(architecture):
    backend, reference = backend_and_reference(architecture, attention="eager")
    assert_equals_slow(backend, reference, with_variants(TASKS, [PLAIN]))
    with refused("cannot-mask"):
        Outcome(backend, TASKS)


def test_the_fixed_shapes_of_a_gpu_and_small_passes_change_nothing():
    backend, reference = backend_and_reference("roberta", "bytes")
    backend.engine.budget = replace(backend.engine.budget, pads_rows=True, max_pieces=200)
    assert {shape.length % 16 for shape in backend.prepare(batch_of(TASKS)).layout.shapes} == {0}
    assert_equals_slow(backend, reference, TASKS)


def test_the_prefix_context_reads_nothing_after_the_target():
    backend, reference = shared("bert", "lowercase")
    tasks = with_variants(TASKS[:2], VARIANTS[:2])
    assert_equals_slow(backend, reference, tasks, "prefix")
    n_words_read = sum(task.target[1] for task in tasks)
    assert Outcome(backend, tasks, [1], context="prefix").n_words == n_words_read


def test_scopes_and_edits_equal_the_slow_scorer():
    random = np.random.default_rng(0)
    shapes = (32, (32, 2), (2, 32))
    edit = Edit(1, *(random.normal(size=shape).astype(np.float32) / 4 for shape in shapes))
    variants = [
        Variant("heads", [2, 11], scope=frozenset([(1, 2), (3, None)])),
        Variant("edit", [2, 11], edit=edit),
    ]
    assert_equals_slow(*shared("bert", "lowercase"), with_variants(TASKS[:2], variants))


@pytest.mark.parametrize("pll", ["word-l2r", "original"])
@pytest.mark.parametrize("kind", ["lowercase", "bytes"])
def test_a_pair_has_its_pseudo_log_likelihood(pll, kind):
    backend, reference = shared("bert", kind)
    task = task_of(
        "Les amis {rencontrés|x} sont partis.", wrong_text="L'ami rencontré sont partis."
    )
    task = task._replace(target=None, wrong_form=None)
    expected = reference.sentence(task.text, pll) - reference.sentence(task.wrong_text, pll)
    found = Outcome(backend, [task], pll=pll).sentence_margins[1, "none"]
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_sentence_without_spaces_is_not_one_word():
    backend, _ = shared("roberta", "bytes")
    pieces, words = backend.tokenizer.encode_with_words(strings(["我今天"]))
    assert words.values.tolist() == pieces.starts.values[1:].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_without_a_pseudo_log_likelihood_only_targets_are_scored():
    backend, _ = shared("bert", "lowercase")
    pair = task_of("les amis {a|b} sont là", wrong_text="les amis b sont là")
    without_target = pair._replace(item_id=2, target=None, wrong_form=None)
    outcome = Outcome(backend, [pair, without_target], pll="none")
    assert outcome.margins[1, "none"] != 0
    assert np.isnan(outcome.sentence_margins[1, "none"])
    assert outcome.omissions == [(2, None, NO_PLL)]


def test_a_hidden_word_leaves_no_direct_trace_and_does_leave_an_indirect_one(monkeypatch):
    """With one block, all that reaches the target comes directly."""
    variants = [PLAIN, Variant("hidden", [2, 8])]
    tasks = [
        task_of(f"a {word} de la maison {{a|b}} c {word} d", item_id, variants)
        for item_id, word in enumerate("ef")
    ]
    deep = Outcome(shared("bert", "lowercase")[0], tasks).margins
    monkeypatch.setitem(tiny.MASKED, "bert", tiny.MASKED["bert"] | {"num_hidden_layers": 1})
    shallow = Outcome(backend_and_reference()[0], tasks).margins
    assert shallow[0, "hidden"] == pytest.approx(shallow[1, "hidden"], abs=1e-6)
    assert abs(shallow[0, "none"] - shallow[1, "none"]) > 1e-3
    assert abs(deep[0, "hidden"] - deep[1, "hidden"]) > 1e-3


def test_the_vectors_do_not_show_which_form_the_sentence_has():
    backend, _ = shared("bert", "lowercase")
    short = Outcome(backend, [task_of("Les amis {a|rencontréz} sont là.")], [0, 3])
    long = Outcome(backend, [task_of("Les amis {rencontréz|a} sont là.")], [0, 3])
    np.testing.assert_allclose(short.vectors[3], long.vectors[3], atol=1e-5)


def test_two_forms_of_one_piece_and_their_vectors_take_one_row():
    backend, reference = shared("bert", "lowercase")
    task = task_of("les amis {a|b} sont là")
    layout = backend.prepare(batch_of([task], [1])).layout
    assert layout.n_nodes == len(reference.tokenizer(task.text).input_ids)


def test_what_cannot_be_scored_has_its_reason_and_the_whole_window_is_used():
    backend, _ = shared("roberta", "lowercase")
    sentences = ["a {b|中} c", "a {b|B} c", "a " * 255 + "{b|c}", "a " * 254 + "{b|c}"]
    tasks = [task_of(marked, item_id) for item_id, marked in enumerate(sentences)]
    outcome = Outcome(backend, tasks)
    assert [reason for *_, reason in outcome.omissions] == [UNKNOWN_FORM, SAME_PIECES, TOO_LONG]
    assert list(outcome.margins) == [(3, "none")]
