"""What word processors and spreadsheets leave in a file, and is no part of its stimuli."""

import json

import openpyxl
import pytest

from agreebase.datasets import SourceColumn
from agreebase.ingest import add
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.typography import plain_spaces

from support.diagnostics import refused
from support.reading import has, read_items, save


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009"])
@pytest.mark.parametrize(
    ("language", "written", "read"),
    [
        ("en", "The 3~owls ~ hoot~! 10~000 do, or 5~%.", "The 3 owls hoot ! 10~000 do, or 5~%."),
        ("fr", "«~M.~Roy et~Léa~dorment~?~»", "«~M.~Roy et Léa dorment~?~»"),
        ("cs", "Psi v~domě~spí.", "Psi v~domě spí."),
        ("ru", "Кошки~— звери, они~спят.", "Кошки~— звери, они спят."),
        (None, "a~b", "a b"),
    ],
)
def test_only_the_special_spaces_that_a_language_asks_for_stay(space, language, written, read):
    assert plain_spaces(written.replace("~", space), language) == read.replace("~", space)


@pytest.mark.parametrize(
    "content",
    [
        "sentence\n[The owls]\u00a0 nearby\u00a0{hoot|hoots}.\n",
        "good,bad\nThe owls nearby\u00a0hoot.,The\u202fowls nearby hoots.\n",
        json.dumps({"good": "The owls nearby\u00a0hoot.", "bad": "The owls nearby hoots."}),
    ],
    ids=["marked", "pair", "escaped"],
)
def test_a_no_break_space_before_the_target_is_a_plain_one(warehouse, content):
    add(warehouse, save("input", content), language="en")
    stored = warehouse.query("from items join sentences using (sentence_id)").row(0, named=True)
    good, bad = "The owls nearby hoot.", "The owls nearby hoots."
    assert has(stored, text=good, wrong_text=bad, target_position=4)


@pytest.mark.parametrize("stray_line", [2, 5, 12])
def test_one_stray_byte_is_named_and_garbles_no_other_line(warehouse, stray_line):
    lines = [b"sentence", *(f"Les {n} fées {{créent|crée}}.".encode() for n in range(2, 12))]
    lines.insert(stray_line - 1, "Le café {fume|fument}.".encode("latin-1"))
    with refused("wrong-encoding") as raised:
        add(warehouse, save("mixed.csv", b"\n".join(lines)))
    assert raised.value.line == stray_line
    assert "encoding" in str(raised.value)


def test_a_line_that_is_utf_8_by_chance_does_not_make_its_file_so():
    lines = ["LE CAFÉ\u00a0!", *(f"Les {n} fées sont déjà là." for n in range(20))]
    assert Source(save("old.txt", "\n".join(lines).encode("cp1252"))).encoding == "cp1252"


def test_a_decimal_comma_among_semicolons_is_a_number_and_n_a_is_null(warehouse):
    rows = [("12,5", "1,2"), ("n/a", "3,4,5"), ("1.040,25", "6"), ("3", "7")]
    lines = [f"The {n} owls {{hoot|hoots}}.;{';'.join(row)}" for n, row in enumerate(rows, 2)]
    add(warehouse, save("owls.csv", "\n".join(["sentence;freq;lists", *lines])), language="en")
    extras = warehouse.query("select extra['freq'], extra['lists'] from items order by item_id")
    assert extras.rows() == [("12.5", "1,2"), ("n/a", "3,4,5"), ("1040.25", "6"), ("3", "7")]
    assert warehouse.query("describe results.owls").filter(column_name="freq").row(0)[1] == "DOUBLE"


def test_a_comma_among_commas_may_part_thousands_and_stays():
    (item,) = read_items('sentence,freq\nThe owls {hoot|hoots}.,"1,040"\n')
    assert item["extra"] == {"freq": "1,040"}


@pytest.mark.parametrize(
    ("other", "kind"),
    [("n/a", "double"), ("Na", "double"), ("#DIV/0!", "double"), ("none", "varchar")],
)
def test_what_stands_for_no_value_leaves_a_column_numbers(other, kind):
    assert SourceColumn(("freq",)).typed_by(["1.5", other]).kind == kind


@pytest.mark.parametrize("last_row", [20_000, pytest.param(1_048_576, marks=pytest.mark.thorough)])
def test_far_styled_cells_add_nothing_to_a_workbook(warehouse, last_row):
    book = openpyxl.Workbook()
    book.active.append(["sentence"])
    book.active.append(["The owls {hoot|hoots}."])
    for place in ("XFD3", f"A{last_row}"):
        book.active[place].font = openpyxl.styles.Font(bold=True)
    book.save("owls.xlsx")
    (added,) = add(warehouse, "owls.xlsx", language="en")
    assert added.n_items == 1

    book.active["A5000"] = "No target."
    book.save("later.xlsx")
    with refused("no-single-target") as raised:
        add(warehouse, "later.xlsx", language="en")
    assert raised.value.line == 5000
