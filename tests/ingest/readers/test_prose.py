import json
from pathlib import Path

import pytest

from agreebase.ingest import add
from agreebase.ingest.corpus import parsing

from support.reading import added, has, read

BOOK = """The Project Gutenberg EBook of a book that you may copy

*** START OF THIS PROJECT GUTENBERG EBOOK UN LIVRE ***

--Voici les lettres que M. Martin a écri\u00adtes à sa
fille\u00a0! dit-elle. Il cherchait la _lettre_ que nous
avons reçue. Elle ne dit
rien au grand-
père.

Il cherchait la lettre que nous
avons reçue.

*** END OF THIS PROJECT GUTENBERG EBOOK UN LIVRE ***

Les licences que nous avons écrites sont
longues.
"""


def test_a_book_as_distributed_becomes_sentences():
    name, entries = read(BOOK.replace("\n", "\r\n").encode("latin-1"))
    assert name == "text"
    assert [entry.sentence.text for entry in entries] == [
        "Voici les lettres que M. Martin a écrites à sa fille ! dit-elle.",
        "Il cherchait la lettre que nous avons reçue.",
        "Elle ne dit rien au grand-père.",
        "Il cherchait la lettre que nous avons reçue.",
    ]


def test_books_joined_end_to_end_are_all_read():
    assert len(read(BOOK * 2)[1]) == 8


def test_lines_that_are_paragraphs_stay_apart():
    assert len(read("Chapitre premier\nIl dort.\nElle lit.\n")[1]) == 3


def test_raw_text_gives_items_and_drops_duplicates(warehouse, parser):
    assert [(row["correct_form"], row["wrong_form"]) for row in added(warehouse, BOOK)] == [
        ("écrites", "écrite"),
        ("reçue", "reçues"),
    ]
    Path("again.txt").write_text("Il cherchait la lettre que nous avons reçue.\n")
    add(warehouse, "again.txt", dataset="input")
    assert (
        warehouse.query("select reason from skipped").to_series().to_list()
        == ["a duplicate of an earlier sentence"] * 2
    )
    assert [row["wrong_form"] for row in added(warehouse, BOOK, feature="gender")[2:]] == [
        "écrits",
        "reçu",
    ]
    assert warehouse.query("select count(*) from sentences").item() == 2


@pytest.mark.parametrize(
    "sentence",
    [
        "Il me disait l'autre jour qu'on a fermé la porte du jardin.",
        "C'est par amour qu'il a épousé cette femme.",
        "Il a fait un tel bruit qu'on a crié dans la rue.",
        "Voici le livre que nous avons voulu lire hier.",
        "Il oublia le sentiment qu'il avait cessé de comprendre.",
        "Il demanda la réparation de l'insulte qu'il avait subi.",
    ],
)
def test_look_alikes_give_no_item(warehouse, parser, sentence):
    assert added(warehouse, sentence, language="fr") == []


def test_an_interrupted_parse_resumes(warehouse, parser, monkeypatch):
    text = "".join(f"Il cherchait les {n} lettres que nous avons reçues.\n" for n in range(2, 72))
    parsed, parse_chunk = [], parsing._parse_chunk

    def once_interrupted(folder, texts, path):
        parsed.append(len(texts))
        if len(parsed) == 2:
            raise KeyboardInterrupt
        return parse_chunk(folder, texts, path)

    monkeypatch.setattr(parsing, "_parse_chunk", once_interrupted)
    with pytest.raises(KeyboardInterrupt):
        added(warehouse, text)
    assert len(added(warehouse, text)) > 60
    assert parsed == [32, 32, 32, 6]


def test_a_parser_gives_pairs_a_controller_and_attractors(warehouse, parser):
    pair = {
        "good": "Les lettres que le directeur a reçues sont arrivées hier.",
        "bad": "Les lettres que le directeur a reçues est arrivées hier.",
    }
    (row,) = added(warehouse, json.dumps(pair), parser=parser)
    assert has(
        row,
        phenomenon="subject-verb",
        value="Plur",
        controller_position=2,
        relativizer_position=3,
        n_attractors=1,
        target_position=8,
    )


def test_a_missing_or_foreign_parser_gets_its_message(warehouse, parser, cli):
    Path("a.txt").write_text("The keys to the cabinet are on the table.")
    assert "--parser" in cli.error("add", "a.txt")
    assert "python -m spacy download xx_none" in cli.error("add", "a.txt", "--parser", "xx_none")
    assert "reads fr" in cli.error("add", "a.txt", "--parser", parser)
