"""Which pieces spell which words, for each family of tokenizer."""

import unicodedata
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase.ingest import add, ingest
from agreebase.ingest.arrays import strings
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.models.word_lists import WordListTokenizer
from agreebase.ingest.scoring.alignment import SAME_PIECES, TOO_LONG, UNKNOWN_FORM
from agreebase.ingest.scoring.causal.alignment import HIDES_WORD_BEFORE

from support.causal import assert_equals_slow, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, starts_and_ends, task_of, word_spans

FAMILIES = ["bytes", "sentencepiece", "lowercase"]
KINDS = [*FAMILIES, *(f"{family}+start" for family in FAMILIES)]


@cache
def llama(kind):
    """Return a back end with this kind of tokenizer, and its slow scorer. Tests share them."""
    return backend_and_reference("llama", kind=kind)


def texts_of(texts, originals):
    words = starts_and_ends([word_spans(original) for original in originals])
    return Texts(strings(texts), strings(originals), *words)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_spellings_align(kind):
    sentences = [
        "Les lettres qu'il a {écrites|écrite} sont là.",
        "Les lettres qu’il a {écrites|écrite} sont là.",
        "Les œuvres que sa sœur a {vues|vue} à Noël.",
        "Voilà\u202f: les amis que\u202fNoé a {vus|vu}\u202f!",
        "Les lettres de Noé qu'{ont|a} écrites ses sœurs.",
        "Les amis de Noé {étaient|était} là.",
    ]
    variants = [PLAIN, Variant("first", [1]), Variant("two", [1, 3])]
    tasks = [task_of(marked, item_id, variants) for item_id, marked in enumerate(sentences)]
    assert_equals_slow(*llama(kind), tasks)


WORDS = st.text("aelsuéœÉ", min_size=1, max_size=6)
GAPS = st.sampled_from([" ", " ", ", ", "' ", "\u202f"])


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(WORDS, GAPS), min_size=3, max_size=7), st.sampled_from(["", "+start"]))
def test_any_words_align(family, parts, start):
    marked = "".join(word + gap for word, gap in parts) + " a {vus|vu} là"
    task = task_of(marked, variants=[PLAIN, Variant("first", [1])])
    assert_equals_slow(*llama(family + start), [task])


@pytest.mark.parametrize("kind", KINDS)
def test_the_start_token_comes_once_and_users_text_is_never_special(kind):
    backend, _ = llama(kind)
    texts = ["les <s> amis </s>"]
    start, *others = backend.tokenizer.encode(texts_of(texts, texts)).ids.values
    assert start == 1
    assert not {1, 2} & set(others)


@pytest.mark.slow
def test_decomposed_accents_score_as_composed_ones(warehouse, model_folder):
    content = "sentence\nLes [élèves] que le père a {écoutés|écouté} sont là.\n"
    for form in ("NFC", "NFD"):
        Path(f"{form}.csv").write_text(unicodedata.normalize(form, content))
        add(warehouse, f"{form}.csv")
    options = {"conditions": "none,mask_controller", "layers": "none"}
    for family in FAMILIES:
        ingest(warehouse, model_folder("llama", family), run=family, **options)
    gaps = warehouse.query(
        "select count(*), max(margin) - min(margin) from predictions group by run, condition"
    )
    assert gaps.rows() == [(2, pytest.approx(0, abs=1e-5))] * 6


@pytest.mark.parametrize(
    ("kind", "marked", "reason"),
    [
        ("lowercase", "Les amis qu'il a {vus|v中}", UNKNOWN_FORM),
        ("lowercase", "Les amis qu'il a {vus|VUS}", SAME_PIECES),
        ("bytes", "x " * 300 + "{vus|vu}", TOO_LONG),
    ],
    ids=["unknown", "alike", "too long"],
)
def test_what_cannot_be_scored_is_left_out_with_its_reason(kind, marked, reason):
    backend, _ = llama(kind)
    outcome = Outcome(backend, [task_of(marked)], [0])
    assert outcome.margins == {}
    assert outcome.n_words == 0
    assert outcome.omissions == [(1, None, reason)]


def test_a_contraction_shares_its_pieces():
    backend, reference = llama("bytes")
    variants = [Variant("de", [3]), Variant("fils", [2])]
    task = task_of("Le fils du {juge|juges} dort", variants=variants)
    task = task._replace(spans=[*task.spans[:3], *task.spans[2:]], target=(5, 5))
    outcome = Outcome(backend, [task], [1])
    assert outcome.omissions == [(1, "de", HIDES_WORD_BEFORE)]
    assert outcome.margins[1, "fils"] == pytest.approx(reference.margin(task, [2]), abs=1e-4)
    assert (outcome.vectors[1][2] == outcome.vectors[1][3]).all()


def test_words_past_the_window_have_no_vector_and_the_item_is_still_scored():
    backend, _ = llama("bytes")
    outcome = Outcome(backend, [task_of("Les amis qu'il a {vus|vu}" + " x" * 300)], [0])
    assert len(outcome.margins) == 1
    assert outcome.cut_items == [1]
    assert 6 < outcome.n_words < 256


@pytest.mark.parametrize("has_target", [True, False])
def test_a_pair_is_also_scored_whole(has_target):
    backend, reference = llama("sentencepiece")
    task = task_of("Les amis {sont|est} là.", wrong_text="Les amis est là.")
    if not has_target:
        task = task._replace(target=None, wrong_form=None)
    outcome = Outcome(backend, [task])
    expected = reference.sentence(task.text) - reference.sentence(task.wrong_text)
    assert outcome.sentence_margins[1, "none"] == pytest.approx(expected, abs=1e-3)
    assert (outcome.margins[1, "none"] is not None) == has_target


PARTS = st.lists(
    st.sampled_from([" ", " ", " ", "  ", "a", "les", "amis", "é", "qu'", ",", "œ", "的", "\u00a0"])
).map("".join)


@pytest.mark.parametrize("family", FAMILIES)
@given(st.lists(st.tuples(PARTS, PARTS, PARTS), min_size=1, max_size=5))
@settings(deadline=None)
def test_tokenising_only_a_new_ending_gives_the_pieces_of_the_whole_text(family, cases):
    tokenizer = llama(family)[0].tokenizer
    originals = [start + ending for start, ending, _ in cases]
    changed = texts_of([start + ending for start, _, ending in cases], originals)
    spliced = tokenizer.encode_new_ends(changed, tokenizer.encode(texts_of(originals, originals)))
    whole = tokenizer.encode(changed)
    assert spliced.ids.tolist() == whole.ids.tolist()
    assert spliced.starts.tolist() == whole.starts.tolist()
    assert spliced.ends.tolist() == whole.ends.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("qu’il a vu, hier", "qu' il a vu , hier"),
        ("qu’il a vus, hier", "qu' il a vus , hier"),
        ("qu’il les a vu, hier", "qu' il les a vu , hier"),
        ("qu’il vu, hier", "qu' il vu , hier"),
        ("qu’il a vu, demain", "qu' il a vu , ?"),
    ],
)
def test_a_word_list_reads_a_changed_text_with_its_originals_words(text, expected):
    words = ["<s>", "?", "qu'", "il", "les", "a", "vu", "vus", ",", "hier"]
    pieces = WordListTokenizer(words, 0, 1).encode(texts_of([text], ["qu’il a vu, hier"]))
    assert [words[piece] for piece in pieces.ids.values[1:]] == expected.split()
