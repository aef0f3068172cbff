"""Any table, read by the roles of its columns."""

import json

import pytest

from agreebase.ingest import add
from agreebase.ingest.readers.roles import parse_columns

from support.diagnostics import codes, refused
from support.reading import has, read, read_items, save

GOOD = "The dogs, alas, bark."
BAD = "The dogs, alas, barks."


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (f"Phrase A;phrase b;n\n{GOOD};{BAD};pl\n", "good=Phrase A,bad=Phrase B,value=n"),
        (f"a\tb\tn\n{BAD}\t{GOOD}\tpl\n", "good=2, bad=1, value=3"),
        (f"{GOOD}\t{BAD}\tpl\n", {"good": 1, "bad": 2, "value": 3}),
        (json.dumps({"x": GOOD, "y": BAD, "n": "Plur"}), "good=x,bad=y,value=n"),
        (
            f"s\tok\tid\tn\n{BAD}\tFALSE\t1\t\n{GOOD}\tTRUE\t1\tpl\n",
            "sentence=s,label=ok,pair=id,value=n",
        ),
        (f"{GOOD}\t1\tpl\n{BAD}\t0\tpl\n", "sentence=1,label=2,value=3"),
        (f"\t0\t1\t2\n7\t{GOOD}\t1.0\tpl\n8\t{BAD}\t0.0\tpl\n", "sentence=0,label=1,value=2"),
    ],
)
def test_columns_read_any_table(content, columns):
    (item,) = read_items(content, format="columns", columns=columns)
    assert has(item, text=GOOD, wrong_text=BAD, correct_form="bark", value="Plur", feature="number")


def test_a_good_sentence_may_have_several_bad_ones_anywhere_in_the_file():
    rows = "I am\t1\ta\nwe is\t0\tb\nI is\t0\ta\nwe are\t1\tb\nI are\t0\ta\n"
    found = read_items(rows, format="columns", columns="sentence=1,label=2,pair=3")
    assert [(item["text"], item["wrong_text"]) for item in found] == [
        ("I am", "I is"),
        ("I am", "I are"),
        ("we are", "we is"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        'He said, "no", and we are.\tHe said, "no", and we is.\n',
        'phrase correcte\tphrase fautive\nHe said, "no", and we are.\tHe said, "no", and we is.\n',
        json.dumps({"a": "I am", "b": "I is"}) + "\n" + json.dumps({"b": "we is.", "a": "we are."}),
    ],
)
def test_numbered_columns_mean_the_same_on_every_line(content):
    found = read_items(content, format="columns", columns="good=1,bad=2")
    assert [item["correct_form"] for item in found if item["text"] != "I am"] == ["are"]


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ("good=s", "incomplete-roles"),
        ("good=s,bad=s", "two-roles-for-one-column"),
        ("sentence=s,verdict=ok", "bad-role"),
    ],
)
def test_roles_that_make_no_pair_are_refused(columns, code):
    with refused(code):
        parse_columns(columns)


@pytest.mark.parametrize(
    ("columns", "code", "line", "named"),
    [
        (None, "no-roles", None, "columns='sentence=s,label=ok'"),
        ("good=s,bad=1", "two-roles-for-one-column", 2, "columns"),
        ("sentence=s,label=okay", "no-header", 1, "s, ok, id"),
        ("sentence=1,label=9", "no-such-column", 2, "9"),
        ("sentence=s,label=id", "unknown-label", 2, "'a'"),
        ("sentence=s,label=ok,pair=id", "unpaired-sentence", 2, "no bad"),
    ],
)
def test_roles_that_do_not_fit_a_table_are_refused(columns, code, line, named):
    with refused(code) as raised:
        read("s,ok,id\nI am,1,a\nI is,0,b\n", format="columns", columns=columns)
    assert raised.value.line == line
    assert named in str(raised.value)


def test_a_value_may_be_a_case_and_add_says_where_the_items_start(warehouse):
    path = save("a.tsv", "Der Hund bellt.\tDen Hund bellt.\tNom\n")
    (file,) = add(warehouse, path, columns="good=1,bad=2,value=3", feature="case")
    assert codes(file.notes) == ["first-row"]
    assert "line 1: “Der" in file.notes[0]
    assert warehouse.query("select feature, value from items").rows() == [("case", "Nom")]
