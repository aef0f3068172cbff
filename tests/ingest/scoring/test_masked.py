"""Masked models, against a slow scorer."""

from dataclasses import replace

import numpy as np
import pytest

from agreebase import AgreebaseError
from agreebase.ingest.arrays import strings
from agreebase.ingest.scoring import spelling
from agreebase.ingest.scoring.batches import Edit
from agreebase.ingest.scoring.masked.alignment import NO_PLL

from support import tiny
from support.masked import TASKS, VARIANTS, assert_equals_slow, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, batch_of, task_of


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
    backend, reference = backend_and_reference(architecture, kind)
    assert (backend.facts.kind, backend.facts.abilities.takes_scopes) == ("masked", True)
    assert_equals_slow(backend, reference, TASKS)


@pytest.mark.parametrize("architecture", ["convbert", "deberta-v2"])
def test_a_model_that_takes_no_mask_is_scored_without_padding(architecture):
    backend, reference = backend_and_reference(architecture, attention="eager")
    assert_equals_slow(backend, reference, [task._replace(variants=[PLAIN]) for task in TASKS])
    with pytest.raises(AgreebaseError, match="cannot take the mask of group"):
        Outcome(backend, TASKS)


def test_the_fixed_shapes_of_a_gpu_and_small_passes_change_nothing():
    backend, reference = backend_and_reference("roberta", "bytes")
    backend.engine.budget = replace(backend.engine.budget, pads_rows=True, max_pieces=200)
    assert {shape.length % 16 for shape in backend.prepare(batch_of(TASKS)).layout.shapes} == {0}
    assert_equals_slow(backend, reference, TASKS)


def test_the_prefix_context_reads_nothing_after_the_target():
    backend, reference = backend_and_reference()
    tasks = [task._replace(variants=VARIANTS[:2]) for task in TASKS[:2]]
    assert_equals_slow(backend, reference, tasks, "prefix")
    assert Outcome(backend, tasks, [1], context="prefix").n_words == sum(
        task.target[1] for task in tasks
    )


def test_scopes_and_edits_equal_the_slow_scorer():
    draw = np.random.default_rng(0)
    edit = Edit(
        1, *(draw.normal(size=shape).astype(np.float32) / 4 for shape in (32, (32, 2), (2, 32)))
    )
    variants = [
        Variant("heads", [2, 11], frozenset([(1, 2), (3, None)])),
        Variant("edit", [2, 11], None, edit),
    ]
    assert_equals_slow(
        *backend_and_reference(), [task._replace(variants=variants) for task in TASKS[:2]]
    )


@pytest.mark.parametrize("pll", ["word-l2r", "original"])
@pytest.mark.parametrize("kind", ["lowercase", "bytes"])
def test_a_pair_has_its_pseudo_log_likelihood(pll, kind):
    backend, reference = backend_and_reference("bert", kind)
    good, bad = "Les amis rencontrés sont partis.", "L'ami rencontré sont partis."
    task = task_of("Les amis {rencontrés|x} sont partis.", wrong_text=bad)._replace(
        target=None, wrong_form=None
    )
    expected = reference.sentence(good, pll) - reference.sentence(bad, pll)
    assert Outcome(backend, [task], pll=pll).sentence_margins[1, "none"] == pytest.approx(
        expected, abs=1e-3
    )


def test_a_sentence_without_spaces_is_not_one_word():
    tokenizer = backend_and_reference("roberta", "bytes")[0].tokenizer
    pieces, words = tokenizer.encode_with_words(strings(["我今天"]))
    assert words.values.tolist() == pieces.starts.values[1:].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_without_a_pseudo_log_likelihood_only_targets_are_scored():
    pair = task_of("les amis {a|b} sont là", wrong_text="les amis b sont là")
    outcome = Outcome(
        backend_and_reference()[0],
        [pair, pair._replace(item_id=2, target=None, wrong_form=None)],
        pll="none",
    )
    assert outcome.margins[1, "none"] != 0 and np.isnan(outcome.sentence_margins[1, "none"])
    assert outcome.omissions == [(2, None, NO_PLL)]


def test_a_hidden_word_leaves_no_direct_trace_and_does_leave_an_indirect_one(monkeypatch):
    """With one block, all that reaches the target comes directly."""
    variants = [PLAIN, Variant("hidden", [2, 8])]
    tasks = [
        task_of(f"a {x} de la maison {{a|b}} c {x} d", n, variants) for n, x in enumerate("ef")
    ]
    deep = Outcome(backend_and_reference()[0], tasks).margins
    monkeypatch.setitem(tiny.MASKED, "bert", tiny.MASKED["bert"] | {"num_hidden_layers": 1})
    shallow = Outcome(backend_and_reference()[0], tasks).margins
    assert shallow[0, "hidden"] == pytest.approx(shallow[1, "hidden"], abs=1e-6)
    assert (
        abs(shallow[0, "none"] - shallow[1, "none"])
        > 1e-3
        < abs(deep[0, "hidden"] - deep[1, "hidden"])
    )


def test_the_vectors_do_not_show_which_form_the_sentence_has():
    backend, _ = backend_and_reference()
    forms = ("{a|rencontréz}", "{rencontréz|a}")
    one, other = (
        Outcome(backend, [task_of(f"Les amis {own} sont là.")], [0, 3]).vectors for own in forms
    )
    np.testing.assert_allclose(one[3], other[3], atol=1e-5)


def test_two_forms_of_one_piece_and_their_vectors_take_one_row():
    backend, reference = backend_and_reference()
    task = task_of("les amis {a|b} sont là")
    assert backend.prepare(batch_of([task], [1])).layout.n_nodes == len(
        reference.tokenizer(task.text).input_ids
    )


def test_what_cannot_be_scored_has_its_reason_and_the_whole_window_is_used():
    backend, _ = backend_and_reference("roberta")
    marked = ["a {b|中} c", "a {b|B} c", "a " * 255 + "{b|c}", "a " * 254 + "{b|c}"]
    outcome = Outcome(backend, [task_of(own, n) for n, own in enumerate(marked)])
    assert [reason for *_, reason in outcome.omissions] == [
        spelling.UNKNOWN_FORM,
        spelling.SAME_PIECES,
        spelling.TOO_LONG,
    ]
    assert list(outcome.margins) == [(3, "none")]
