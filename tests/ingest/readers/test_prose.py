"""Plain text, as novels come."""

from pathlib import Path

from agreebase.ingest import add

from support.reading import added, read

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
