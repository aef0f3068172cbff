"""What holds of every format, and the choice among them."""

import bz2
import codecs
import gzip
import lzma
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agreebase import AgreebaseError
from agreebase.ingest import readers
from agreebase.ingest.readers import source
from agreebase.ingest.readers.pairs import compared_pair
from agreebase.records import Item

from support.diagnostics import refused
from support.reading import (
    SAMPLES,
    SEEDED,
    STIMULI,
    added,
    has,
    read,
)

SAVED = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n\n{text}\n \n".encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(name):
    expected = read(SAMPLES[name])
    assert expected[0] == name
    for how, saved in SAVED.items():
        assert read(saved(SAMPLES[name])) == expected, how


@SEEDED
@pytest.mark.parametrize("name", SAMPLES)
@given(st.randoms(use_true_random=False))
@pytest.mark.slow
def test_damage_gives_a_message_or_well_formed_items(name, random):
    content = bytearray(SAMPLES[name].encode())
    start = random.randrange(len(content))
    end = start + random.choice([0, 1, 1, 4, 30])
    content[start:end] = random.choice(
        [b"", b"\t", b"\n", b'"', b"0", b"9", b"-", b"{", b"\xff", b","]
    )
    try:
        _, entries = read(bytes(content))
    except AgreebaseError:
        return
    for entry in entries:
        for item in entry.findings:
            if isinstance(item, Item) and item.target_position:
                start, end = entry.sentence.span(item.target_position, item.target_end_position)
                assert entry.sentence.text[start:end] == item.correct_form


def test_a_table_of_no_known_format_has_its_columns_listed():
    with refused("unrecognised-format") as raised:
        read("colour,size\nred,4\n")
    assert raised.value.line == 1
    assert raised.value.cause.endswith("1 'colour', 2 'size'")
    assert "columns='good=A,bad=B'" in str(raised.value)


def test_a_format_has_one_name():
    with refused("unknown-format"):
        read(STIMULI, format="csv")


def test_the_reader_in_the_packages_docstring_works_once_it_is_listed(warehouse, monkeypatch):
    example = textwrap.dedent(re.search(r"    def .*Format\(.*?\n", readers.__doc__, re.DOTALL)[0])
    names = vars(source) | {"Item": Item, "compared_pair": compared_pair}
    exec(example, names)
    prose = readers.FORMATS["text"]
    monkeypatch.delitem(readers.FORMATS, "text")
    monkeypatch.setitem(readers.FORMATS, "arrows", names["ARROWS"])
    readers.FORMATS["text"] = prose
    (row,) = added(warehouse, "The keys are here. => The keys is here.\n", language="en")
    assert has(row, correct_form="are", wrong_form="is")
