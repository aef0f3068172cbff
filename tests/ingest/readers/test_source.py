"""A file as lines of text: its encoding, and the limits on it."""

import gzip
from pathlib import Path

import pytest

from agreebase.ingest import add
from agreebase.ingest.readers.source import Source

from support.diagnostics import refused
from support.reading import STIMULI, fault, has, read, read_items, save, table


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (gzip.compress(STIMULI.encode())[:-9], "damaged-file", None),
        ("good,bad\na\0b,c\n" + "one,two\n" * 20, "not-text", 2),
        ("x" * 4_000_001, "line-too-long", 1),
        ("good,bad\n" + "a " * 4002 + ",b\n", "sentence-too-long", 2),
    ],
    ids=["gzip", "NUL", "long line", "long sentence"],
)
def test_a_file_that_is_not_lines_of_text_is_refused(content, code, line):
    assert fault(content) == (code, line)


def test_a_path_that_is_no_file_is_refused():
    with refused("no-such-file"):
        Source(Path("nothing"))
    with refused("not-a-file"):
        Source(Path())


def test_the_limit_on_a_sentence_counts_words_and_not_characters(warehouse):
    long = "anticonstitutionnellement " * 1990
    _, (entry,) = read(f'good,bad\n"{long}est","{long}sont"\n')
    assert len(entry.sentence.tokens) == 1991
    short = "a, " * 1001
    with refused("sentence-too-long") as raised:
        add(warehouse, save("a.csv", f'good,bad\n"{short}est","{short}sont"\n'))
    assert raised.value.line == 2


@pytest.mark.parametrize(
    ("good", "bad", "encoding"),
    [
        ("Śliwki i gąski na półce są świeże", "Śliwki i gąski na półce jest świeże", "iso8859-2"),
        ("Śliwki i gąski na półce są świeże", "Śliwki i gąski na półce jest świeże", "cp1250"),
        ("Žluté růže v košíku jsou čerstvé", "Žluté růže v košíku je čerstvé", "iso8859-2"),
        ("Жёлтые розы в корзине стоят у окна", "Жёлтые розы в корзине стоит у окна", "cp1251"),
        ("Les œufs qu’il a achetés sont là", "Les œufs qu’il a acheté sont là", "cp1252"),
    ],
)
def test_an_older_encoding_is_told_from_the_content(good, bad, encoding):
    (item,) = read_items(f"good,bad\n{good},{bad}\n".encode(encoding))
    assert has(item, text=good, wrong_text=bad)
    word = Source(Path("input")).telling_word()
    assert word in good.split()
    assert not word.isascii()


def test_a_named_encoding_wins(warehouse):
    path = save("a.csv", "good,bad\nΟι γάτες τρώνε,Οι γάτες τρώει\n".encode("iso8859-7"))
    with refused("unknown-encoding"):
        add(warehouse, path, encoding="greekish")
    with refused("wrong-encoding") as raised:
        add(warehouse, path, encoding="utf-8")
    assert raised.value.line == 2
    add(warehouse, path, encoding="iso8859-7")
    assert warehouse.query("select wrong_form from items").item() == "τρώει"


def test_a_closing_hint_is_in_an_errors_text_and_not_in_its_cause():
    with refused("no-single-target") as raised:
        read(table("Il dort."))
    assert raised.value.cause.endswith("{vus|vu}")
    assert f"{raised.value.cause}. " in str(raised.value)
    assert str(raised.value).endswith("format='sentences'")
