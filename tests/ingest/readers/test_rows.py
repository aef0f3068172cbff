"""Tables as people type them and as spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.reading import BLIMP, SEEDED, STIMULI, WORDS, fault, read, read_items


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(", ", "\0").replace(",", ";").replace("\0", ", "),
        lambda text: (
            text.replace(", ", "\0").replace(",", "\t").replace("\0", ", ").replace('"', "")
        ),
        lambda text: text.replace("id,sentence,value", " ID , Sentence,VALUE "),
        lambda text: text.replace("\nb", "\n,,,\n\nb"),
        lambda text: f"My stimuli, second list\n,,,\n{text}",
        lambda text: text.replace("Plur", "pl").replace("Sing", "Singular"),
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_typed(change):
    def essence(text):
        return [
            (entry.sentence, entry.findings[0].value, entry.findings[0].extra["list"])
            for entry in read(text)[1]
        ]

    assert essence(change(STIMULI)) == essence(STIMULI)


@SEEDED
@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_sentences_survive_a_spreadsheet(prefixes, delimiter):
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=delimiter)
    writer.writerow(["good", "bad"])
    writer.writerows([f"{prefix} is", f"{prefix} are"] for prefix in prefixes)
    found = [(item["text"], item["wrong_form"]) for item in read_items(saved.getvalue())]
    assert found == [(f"{prefix} is", "are") for prefix in prefixes]


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (STIMULI.replace("Sing", "Sang"), "unknown-value", 3),
        (STIMULI.replace("} là.", "}, là."), "wrong-number-of-cells", 3),
        (STIMULI.replace('là."', "là."), "unmatched-quotes", 2),
        (STIMULI.replace("list", "Value"), "repeated-column", 1),
        (STIMULI.replace("list", "n_attractors"), "not-a-whole-number", 2),
        ("good,bad\nI am,\n", "empty-cell", 2),
        (BLIMP + '{"sentence_good": \n', "invalid-json", 3),
        (BLIMP + "[]\n", "not-a-json-object", 3),
    ],
)
def test_a_malformed_row_is_named_by_its_line(content, code, line):
    assert fault(content) == (code, line)


def test_a_long_cell_is_read_and_the_limit_of_the_csv_module_stays():
    limit = csv.field_size_limit()
    note = "x" * (limit + 1)
    (item,) = read_items(f"good,bad,note\nI am,I is,{note}\n")
    assert item["extra"] == {"note": note}
    assert csv.field_size_limit() == limit
