"""The choices of a file's language and of what it is searched for."""

import pytest

from agreebase.ingest import add
from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.languages.text import detect_language
from agreebase.ingest.readers.source import Source
from agreebase.requests import AddRequest

from support.diagnostics import refused
from support.reading import SAMPLES, save


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Les amis que j'ai vus sont partis.", "fr"),
        ("les auteurs sont vieux", "fr"),
        ("La lettre que tu as lue.", "fr"),
        ("The keys are here.", "en"),
        ("Die Schlüssel sind nicht hier.", "de"),
        ("Las llaves del armario están en la mesa.", "es"),
        ("Ключи от шкафа на столе, и он это знает.", "ru"),
        ("Kissat nukkuvat sohvalla koko päivän.", "fi"),
        ("Armairuko giltzak mahai gainean daude.", "eu"),
        ("Książki na półce są nowe.", "pl"),
        ("12 + 7", None),
        ("", None),
    ],
)
def test_the_language_is_told_from_a_sentence(text, language):
    assert detect_language(text) == language


def test_an_unknown_language_stops_only_what_needs_it(warehouse):
    pairs = save("a.csv", "good,bad\n12 + 7,12 + 8\n")
    add(warehouse, pairs)
    assert warehouse.query("select language, wrong_form from files, items").rows() == [(None, "8")]
    with refused("undetected-language"):
        add(warehouse, save("a.txt", "12 + 7. 13 + 8.\n"))
    assert add(warehouse, pairs, language="fi", dataset="named")[0].language == "fi"


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("stimuli", {"controllers": "all"}, "option-for-trees"),
        ("stimuli", {"phenomenon": "mine.toml"}, "option-for-trees"),
        ("stimuli", {"columns": {"sentence": "1"}, "format": "blimp"}, "columns-of-another-format"),
        ("conllu", {"phenomenon": "mine"}, "unknown-phenomenon"),
        ("conllu", {"feature": "tense"}, "untestable-feature"),
        (
            "conllu",
            {"phenomenon": "object-participle", "language": "de"},
            "phenomenon-of-another-language",
        ),
    ],
)
def test_an_option_that_does_not_fit_a_file_is_refused(name, options, code):
    request = AddRequest(**{"language": "fr"} | options)
    with refused(code):
        Extraction(Source(save("input", SAMPLES[name])), request)


def test_a_treebank_with_no_item_of_the_default_phenomenon_names_its_others(warehouse):
    words = [
        "1\tLes\tle\tDET\t_\tNumber=Plur\t2\tdet\t_\t_",
        "2\tamis\tami\tNOUN\t_\tNumber=Plur\t3\tnsubj\t_\t_",
        "3\tsont\têtre\tVERB\t_\tMood=Ind|Number=Plur|Person=3|Tense=Pres|VerbForm=Fin\t0\troot\t_\t_",
    ]
    path = save("friends.conllu", "\n".join(words) + "\n\n")
    (result,) = add(warehouse, path, language="fr")
    assert result.n_items == 0
    assert result.other_kinds["subject-verb", "number"] == 1
    (again,) = add(warehouse, path, phenomenon="all")
    assert again.items == result.other_kinds
