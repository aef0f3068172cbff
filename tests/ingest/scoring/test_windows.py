"""Texts longer than the context window, against one plain pass for each piece."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from agreebase.conventions import Conventions
from agreebase.ingest.jobs.batching import versions_of
from agreebase.ingest.scoring.scorer import Scorer

from support import causal, masked, tiny
from support.tasks import Task, batch_of, word_spans

TEXTS = [tiny.TEXT[0], "Les amis", tiny.TEXT[2]]


def batch_of_texts(texts, **settings):
    tasks = [Task(n, text, word_spans(text), None, None) for n, text in enumerate(texts)]
    batch = batch_of(tasks, **settings)
    every = np.ones(len(texts), np.bool_)
    return replace(batch, versions=versions_of(batch.items, every, ~every))


def word_scores(backend, texts, context, **settings):
    backend.engine.architecture.context = context
    return Scorer(backend).score(batch_of_texts(texts, **settings)).word_scores


def by_word(terms, n_pieces):
    return np.split(np.array(terms), np.cumsum(n_pieces)[:-1])


@torch.no_grad()
def sliding_terms(reference, text, context):
    """Return each piece's log-probability, and that of a word's end after it."""
    start = reference.start
    ids = reference.tokenizer(text, add_special_tokens=False).input_ids
    room = context - len(start)
    first = 0
    terms = []
    for place, piece in enumerate(ids):
        if place == first + room:
            first = place - room // 2
        row = [*start, *ids[first : place + 1]]
        logp = reference.model(torch.tensor([row])).logits[0].log_softmax(-1)
        of_piece = float(logp[-2, piece]) if len(row) > 1 else np.nan
        terms.append((of_piece, float(logp[-1, reference.ends].logsumexp(0))))
    return terms


@pytest.mark.parametrize(
    ("architecture", "start_token", "context"),
    [("gpt2", "auto", 16), ("gpt2", "none", 13), ("mistral", "auto", 21)],
)
def test_a_causal_model_slides_its_window_by_half(architecture, start_token, context):
    backend, reference = causal.backend_and_reference(architecture)
    if start_token == "none":
        reference.start = []
    conventions = Conventions(start_token)
    whole = word_scores(backend, TEXTS, 256, conventions=conventions)
    words = word_scores(backend, TEXTS, context, conventions=conventions)

    terms = [term for text in TEXTS for term in sliding_terms(reference, text, context)]
    assert len(terms) == words.n_pieces.sum() > 5 * context
    expected = by_word(terms, words.n_pieces)
    np.testing.assert_allclose(words.logp, [word[:, 0].sum() for word in expected], atol=3e-4)
    has_end = whole.logp_end < 0
    assert has_end.sum() > 30
    ends = np.array([word[-1, 1] for word in expected])
    np.testing.assert_allclose(words.logp_end[has_end], ends[has_end], atol=1e-4)

    in_first_window = np.cumsum(words.n_pieces) + len(reference.start) <= context
    np.testing.assert_allclose(words.logp[in_first_window], whole.logp[in_first_window], atol=1e-4)
    assert not np.allclose(
        words.logp[~in_first_window], whole.logp[~in_first_window], equal_nan=True
    )


@torch.no_grad()
def centred_terms(reference, text, context):
    """Return each piece's log-probability, with the later pieces of its word masked too."""
    encoded = reference.tokenizer(text)
    opening, *ids, closing = encoded.input_ids
    words = encoded.word_ids()[1:-1]
    room = context - 2
    terms = []
    for place, piece in enumerate(ids):
        row = list(ids)
        for later in range(place, len(ids)):
            if words[later] == words[place]:
                row[later] = reference.tokenizer.mask_token_id
        first = max(0, min(place - room // 2, len(ids) - room))
        logits = reference.model(torch.tensor([[opening, *row[first : first + room], closing]]))
        terms.append(float(logits.logits[0, 1 + place - first].log_softmax(-1)[piece]))
    return terms


@pytest.mark.parametrize("context", [8, 17])
def test_a_masked_model_centres_its_window_on_each_piece(context):
    backend, reference = masked.backend_and_reference()
    words = word_scores(backend, TEXTS, context, pll="word-l2r")
    terms = [term for text in TEXTS for term in centred_terms(reference, text, context)]
    assert len(terms) == words.n_pieces.sum() > 5 * context
    expected = [word.sum() for word in by_word(terms, words.n_pieces)]
    np.testing.assert_allclose(words.logp, expected, atol=3e-4)


@pytest.mark.parametrize(("models", "reads_of_a_piece"), [(causal, 2.2), (masked, 64)])
def test_the_work_is_linear_in_the_length(models, reads_of_a_piece):
    backend, reference = models.backend_and_reference("gpt2" if models is causal else "bert")
    backend.engine.architecture.context = 64
    words = np.random.default_rng(0).choice(tiny.TEXT[0].split(), 1500)
    text = " ".join(words)
    layout = backend.prepare(batch_of_texts([text])).layout
    assert layout.n_nodes <= reads_of_a_piece * len(reference.tokenizer(text).input_ids)
    assert max(shape.length for shape in layout.shapes) <= 256
