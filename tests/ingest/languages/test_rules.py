"""Wrong forms by rule, and what a pair of forms shows."""

import pytest

from agreebase.ingest.languages.rules import other_verb_number, value_of_pair
from agreebase.records import Token


@pytest.mark.parametrize(
    "pair",
    ["is are", "hasn't haven't", "tries try", "lies lie", "passes pass", "goes go", "uses use"],
)
def test_english_verbs_change_number(pair):
    singular, plural = pair.split()
    assert other_verb_number("en", Token(1, singular, 0, 0), "Sing") == plural
    assert other_verb_number("en", Token(1, plural, 0, 0, lemma=plural), "Plur") == singular
    assert other_verb_number("en", Token(1, "came", 0, 0), "Plur") is None


def test_a_verb_keeps_its_capitals_and_needs_a_language_with_rules():
    assert other_verb_number("fr", Token(1, "Est", 0, 0), "Sing") == "Sont"
    assert other_verb_number("de", Token(1, "ist", 0, 0), "Sing") is None


@pytest.mark.parametrize(
    ("language", "phenomenon", "correct", "wrong", "expected"),
    [
        ("en", "subject-verb", "bark", "barks", ("number", "Plur")),
        ("en", "subject-verb", "isn’t here", "were here", ("number", "Sing")),
        ("en", "subject-verb", "barks", "sleeps", None),
        ("fr", "object-participle", "vues", "vus", ("gender", "Fem")),
        ("fr", "object-participle", "vues", "vu", None),
        ("fr", "noun-adjective", "vues", "vue", None),
    ],
)
def test_a_pair_shows_its_value_only_where_one_rule_joins_its_forms(
    language, phenomenon, correct, wrong, expected
):
    assert value_of_pair(language, phenomenon, correct, wrong) == expected
