import unicodedata
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase.ingest import add, ingest
from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.scoring.causal import alignment

from support.causal import assert_equals_slow, backend_and_reference
from support.tasks import PLAIN, Outcome, Variant, task_of

KINDS = [
    family + start for family in ("bytes", "sentencepiece", "lowercase") for start in ("", "+start")
]
cached = cache(lambda kind: backend_and_reference("llama", kind=kind))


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
    assert_equals_slow(
        *cached(kind), [task_of(marked, at, variants) for at, marked in enumerate(sentences)]
    )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.text("aelsuéœÉ", min_size=1, max_size=6),
            st.sampled_from([" ", " ", ", ", "' ", "\u202f"]),
        ),
        min_size=3,
        max_size=7,
    )
)
def test_any_words_align(kind, parts):
    marked = "".join(word + gap for word, gap in parts) + " a {vus|vu} là"
    assert_equals_slow(*cached(kind), [task_of(marked, 1, [PLAIN, Variant("first", [1])])])


@pytest.mark.parametrize("kind", KINDS)
def test_the_start_token_comes_once_and_users_text_is_never_special(kind):
    text = strings(["les <s> amis </s>"])
    start, *others = (
        cached(kind)[0]
        .tokenizer.encode(Texts(text, text, Ragged.empty(1), Ragged.empty(1)))
        .ids.values
    )
    assert start == 1
    assert not {1, 2} & set(others)


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece", "lowercase"])
def test_decomposed_accents_score_as_composed_ones(warehouse, model_folder, tmp_path, kind):
    for form in ("NFC", "NFD"):
        text = unicodedata.normalize(
            form, "sentence\nLes [élèves] que le père a {écoutés|écouté} sont là.\n"
        )
        (tmp_path / f"{form}.csv").write_text(text)
        add(warehouse, tmp_path / f"{form}.csv")
    ingest(warehouse, model_folder("llama", kind), conditions="none,mask_controller")
    gaps = warehouse.query(
        "select count(*) as n, max(margin) - min(margin) as gap from predictions group by condition"
    )
    assert gaps.rows() == [(2, pytest.approx(0, abs=1e-5))] * 2


@pytest.mark.parametrize(
    ("kind", "marked", "reason"),
    [
        ("lowercase", "Les amis qu'il a {vus|v中}", alignment.UNKNOWN_FORM),
        ("lowercase", "Les amis qu'il a {vus|VUS}", alignment.SAME_PIECES),
        ("bytes", "x " * 300 + "{vus|vu}", alignment.TOO_LONG),
    ],
)
def test_what_cannot_be_scored_is_left_out_with_its_reason(kind, marked, reason):
    outcome = Outcome(cached(kind)[0], [task_of(marked)], [0])
    assert (outcome.margins, outcome.n_words, outcome.omissions) == ({}, 0, [(1, None, reason)])


def test_a_contraction_shares_its_pieces():
    backend, reference = cached("bytes")
    task = task_of(
        "Le fils du {juge|juges} dort", variants=[Variant("de", [3]), Variant("fils", [2])]
    )
    task = task._replace(spans=[*task.spans[:3], *task.spans[2:]], target=(5, 5))
    outcome = Outcome(backend, [task], [1])
    assert outcome.omissions == [(1, "de", alignment.HIDES_OWN_ROW)]
    assert outcome.margins[1, "fils"] == pytest.approx(reference.margin(task, [2]), abs=1e-4)
    assert (outcome.vectors[1][2] == outcome.vectors[1][3]).all()


def test_words_past_the_window_have_no_vector_and_the_item_is_still_scored():
    outcome = Outcome(cached("bytes")[0], [task_of("Les amis qu'il a {vus|vu}" + " x" * 300)], [0])
    assert len(outcome.margins) == 1
    assert outcome.cut_items == [1]
    assert 6 < outcome.n_words < 256


def test_a_pair_is_also_scored_whole():
    backend, reference = cached("sentencepiece")
    task = task_of("Les amis {sont|est} là.", wrong_text="Les amis est là.")
    expected = reference.sentence(task.text) - reference.sentence(task.wrong_text)
    for own in (task, task._replace(target=None, wrong_form=None)):
        outcome = Outcome(backend, [own])
        assert outcome.sentence_margins[1, "none"] == pytest.approx(expected, abs=1e-3)
        assert (outcome.margins[1, "none"] is None) == (own.target is None)
