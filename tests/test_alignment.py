import unicodedata
from functools import cache

import pytest
import slow
from hypothesis import given, settings
from hypothesis import strategies as st
from test_scoring import assert_equals_slow, scorer_and_reference

from agreebase.ingest import add, ingest
from agreebase.ingest.models.tokenization import Text
from agreebase.ingest.scoring import alignment
from agreebase.ingest.scoring.tasks import PLAIN, Variant

KINDS = [family + start for family in ("bytes", "sentencepiece", "lowercase") for start in ("", "+start")]
cached = cache(lambda kind: scorer_and_reference("llama", kind=kind))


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
    assert_equals_slow(*cached(kind), [slow.task(marked, at, variants) for at, marked in enumerate(sentences)])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.text("aelsuéœÉ", min_size=1, max_size=6), st.sampled_from([" ", " ", ", ", "' ", "\u202f"])),
        min_size=3,
        max_size=7,
    )
)
def test_any_words_align(kind, parts):
    marked = "".join(word + gap for word, gap in parts) + " a {vus|vu} là"
    assert_equals_slow(*cached(kind), [slow.task(marked, 1, [PLAIN, Variant("first", [1])])])


@pytest.mark.parametrize("kind", KINDS)
def test_the_start_token_comes_once_and_users_text_is_never_special(kind):
    (pieces,) = cached(kind)[0].speller.spell([Text("les <s> amis </s>", [])])
    assert pieces.ids[0] == 1
    assert not {1, 2} & set(pieces.ids[1:])


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece", "lowercase"])
def test_decomposed_accents_score_as_composed_ones(warehouse, model_folder, tmp_path, kind):
    for form in ("NFC", "NFD"):
        text = unicodedata.normalize(form, "sentence\nLes [élèves] que le père a {écoutés|écouté} sont là.\n")
        (tmp_path / f"{form}.csv").write_text(text)
        add(warehouse, tmp_path / f"{form}.csv")
    ingest(warehouse, model_folder("llama", kind), conditions="none,mask_controller")
    gaps = warehouse.query("select count(*) as n, max(margin) - min(margin) as gap from predictions group by condition")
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
    answer = cached(kind)[0].score([slow.task(marked)], [0])
    assert (answer.scores, answer.words, answer.omissions) == ([], [], [(1, None, reason)])


def test_a_contraction_shares_its_pieces():
    scorer, reference = cached("bytes")
    task = slow.task("Le fils du {juge|juges} dort", variants=[Variant("de", [3]), Variant("fils", [2])])
    task = task._replace(spans=[*task.spans[:3], *task.spans[2:]], target=(5, 5))
    answer = scorer.score([task], [1])
    assert answer.omissions == [(1, "de", alignment.HIDES_OWN_ROW)]
    assert answer.scores[0].margin == pytest.approx(reference.margin(task, [2]), abs=1e-4)
    assert (answer.vectors[1][2] == answer.vectors[1][3]).all()


def test_words_past_the_window_have_no_vector_and_the_item_is_still_scored():
    answer = cached("bytes")[0].score([slow.task("Les amis qu'il a {vus|vu}" + " x" * 300)], [0])
    assert len(answer.scores) == 1
    assert answer.cut_items == [1]
    assert 6 < len(answer.words) < 256


def test_a_pair_is_also_scored_whole():
    scorer, reference = cached("sentencepiece")
    task = slow.task("Les amis {sont|est} là.", wrong_text="Les amis est là.")
    expected = reference.sentence(task.text) - reference.sentence(task.wrong_text)
    for own in (task, task._replace(target=None, wrong_form=None)):
        (score,) = scorer.score([own]).scores
        assert score.sentence_margin == pytest.approx(expected, abs=1e-3)
        assert (score.margin is None) == (own.target is None)
