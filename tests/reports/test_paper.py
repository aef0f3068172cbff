"""Tables for a paper: they fit the page, and lose nothing on the way."""

import io
import json
import random
import re
import zipfile
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from agreebase.ingest import add
from agreebase.reports.paper import PaperTable, to_latex, to_word
from agreebase.reports.paper.layout import lay_out
from agreebase.reports.table_formats import to_csv

from support.latex import assert_tables_fit
from support.planted import plant, stimuli

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
ODD = r"[*] 50%_of {x} & \input #1 $ ~^ <b>|-- é œ"


def word_rows(content):
    """Return the text of each cell of a Word file, and that of its other paragraphs."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: ElementTree.fromstring(archive.read(name)) for name in archive.namelist()}
    body = parts["word/document.xml"][0]

    def text(part):
        return "".join(piece.text or "" for piece in part.iter(f"{WORD}t")).strip()

    rows = [list(map(text, row.iter(f"{WORD}tc"))) for row in body.iter(f"{WORD}tr")]
    return rows, list(filter(None, map(text, body.findall(f"{WORD}p"))))


def random_table(draw):
    """Return a table of any size, with the widest letters and the longest words."""

    def words():
        letters = draw.choice(["WMm@", "bopw", "il", "aeé_/-", "%&#×<", "0123456789"])
        longest = draw.choice([4, 12, 70])
        lengths = [draw.randint(1, longest) for _ in range(draw.choice([1, 1, 2, 9]))]
        return " ".join("".join(draw.choices(letters, k=length)) for length in lengths)

    def number():
        return f"{draw.gauss(0, 10 ** draw.randint(0, 5)):+.{draw.randint(0, 4)}f}"

    def estimate():
        return f"{number()}{draw.choice(['', '%', ' points'])} [{number()}, {number()}]"

    kinds = draw.choices([words, number, estimate], k=draw.choice([1, 3, 6, 14]))
    cells = [[kind() for kind in kinds] for _ in range(draw.choice([0, 1, 4, 4, 30]))]
    return PaperTable(words(), [words() for _ in kinds], cells, [words() for _ in range(3)])


@pytest.mark.slow
@pytest.mark.parametrize("n_tables", [25, pytest.param(400, marks=pytest.mark.thorough)])
def test_any_table_fits_and_keeps_all_its_text(n_tables):
    draw = random.Random(n_tables)
    tables = [random_table(draw) for _ in range(n_tables)]
    tables.append(
        PaperTable(ODD, [ODD, "n"], [[ODD, "1"], ["*", "2"], ["word " * 900, "3"]], [ODD])
    )
    tables.append(PaperTable("Long.", ["n"], [[str(n)] for n in range(3000)], ["A note."] * 60))
    for number, table in enumerate(tables):
        Path(f"{number}.tex").write_text(to_latex(table), "utf-8")
        layout = lay_out(table)
        set_columns = {
            tuple((cell.figure + "".join(cell.lines)).replace(" ", "") for cell in column.cells)
            for block in layout.blocks
            for column in block
        }
        unsigned = {str(column).replace("−", "-") for column in set_columns}
        for column in zip(*table.cells, strict=True):
            assert str(tuple(text.replace(" ", "") for text in column)) in unsigned
    assert_tables_fit(list(Path().glob("*.tex")), points=(10, 11, 12))
    assert re.findall(r"(?m)^(\d+) \\\\$", to_latex(tables[-1])) == list(map(str, range(3000)))


def test_the_check_of_the_fit_fails_on_a_table_that_is_too_wide():
    Path("wide.tex").write_text(rf"\begin{{tabular}}{{l}}{'wide ' * 30}\end{{tabular}}")
    with pytest.raises(AssertionError, match="Overfull"):
        assert_tables_fit(["wide.tex"])


def test_points_are_aligned_and_only_a_minus_becomes_one():
    cells = [["gpt-2", "-3.25 [-4.00, -2.50]"], ["7-9", "12.5%"], ["target-1", "100"]]
    table = PaperTable("Effects.", ["name", "effect"], cells, ["It fell by -2."])
    latex = to_latex(table)
    assert r"gpt-2 & $-$3.25\phantom{\%} & [$-$4.00, $-$2.50] \\" in latex
    assert r"7-9 & 12.5\%\phantom{0} & \\" in latex
    assert r"target-1 & 100\phantom{.00\%} & \\" in latex
    assert r"\caption{Effects.}" in latex
    rows, paragraphs = word_rows(to_word(table))
    assert rows[:2] == [["name", "effect"], ["gpt-2", "−3.25", "[−4.00, −2.50]"]]
    assert paragraphs == ["Table 1: Effects.", "It fell by −2."]


def test_each_block_repeats_what_tells_the_rows_apart_and_a_constant_becomes_a_note():
    header = ["dataset", "run", "mask", *(f"figure {number}" for number in range(12))]
    cells = [["mine", run, mask, *["88.4% [85.3, 90.9]"] * 12] for run in "ab" for mask in "xy"]
    layout = lay_out(PaperTable("", header, cells))
    headings = [[column.heading for column in block] for block in layout.blocks]
    assert len(headings) > 1
    assert all(block[:2] == ["run", "mask"] for block in headings)
    assert [heading for block in headings for heading in block[2:]] == header[3:]
    assert layout.notes == ["In every row, dataset = mine."]


def test_users_text_stays_text_in_word():
    rows, paragraphs = word_rows(to_word(PaperTable(ODD, [ODD], [["</w:t>\x07"]], [ODD])))
    assert (rows, paragraphs) == ([[ODD], [r"</w:t>\x07"]], [f"Table 1: {ODD}", ODD])


def test_a_number_has_no_apostrophe_and_a_formula_has():
    numbers = ["-1", "+2.5", "-.5", "-1e-05", "-3%"]
    formulas = ["-1+2", "=1", "-A1", "+1\n=2", "-", "@1"]
    written = to_csv(pl.DataFrame({"-1": [*numbers, None, *formulas], "n": 1}))
    read = pl.read_csv(io.StringIO(written), infer_schema=False)["-1"].to_list()
    assert read == [*numbers, None, *(f"'{text}" for text in formulas)]


@pytest.mark.slow
def test_every_table_of_a_report_fits_and_every_file_is_named_for_what_it_shows(whole_report):
    page = whole_report.read_text("utf-8")
    data = json.loads(re.search(r' id="data">(.*?)</script>', page, re.DOTALL)[1])
    assert len(data["tables"]) == page.count('<details class="table"') > 5
    for name, files in data["tables"].items():
        Path(f"{name}.tex").write_text(files["tex"], "utf-8")
        assert not re.search(r"[ (\[]-\d", files["tex"])
        assert not re.search(r"'[-+]\d", files["csv"])
        assert word_rows(b64decode(files["docx"]))[0]
    (masks,) = Path().glob("accuracy_by_mask--*.tex")
    assert "for french-small on generated" in masks.read_text("utf-8")
    assert "* Published by Li" in masks.read_text("utf-8")
    assert not [name for name in [*data["tables"], *data["charts"]] if re.match(r"table\d", name)]
    for name, chart in data["charts"].items():
        titles = list(chart["titles"].values())
        assert not {"x", "label", "series", "group", "figure"} & set(titles), name
        assert len(set(titles)) == len(titles), name
    assert_tables_fit(list(Path().glob("*.tex")))


@pytest.mark.slow
def test_each_command_saves_a_table_for_a_paper(warehouse, cli):
    add(warehouse, stimuli(6), dataset="mine", factors="a,b", within="frame", language="en")
    for seed, run in enumerate(["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"]):
        plant(warehouse, np.random.default_rng(seed).normal(size=24), run)
    questions = {
        "slice": ["slice", "--by", "a,b", "--where", "frame > 0"],
        "pivot": ["slice", "--by", "a", "--pivot", "frame", "--measure", "margin"],
        "empty": ["slice", "--where", "false"],
        "contrast": ["contrast"],
        "regress": ["regress", "margin ~ a * b"],
        "named": ["sql", "table2"],
        "query": ["sql", "from predictions limit 3"],
    }
    for name, words in questions.items():
        cli(*words, "-o", f"{name}.tex")
    assert_tables_fit([f"{name}.tex" for name in questions])

    cli(*questions["slice"], "-o", "slice.docx", "-o", "slice.csv")
    (header, *rows), (caption, *notes) = word_rows(Path("slice.docx").read_bytes())
    assert caption.startswith("Table 1: Accuracy and mean margin (nats) by a and b, on mine")
    assert "Only where frame > 0." in notes
    assert header[:3] == ["run", "a", "b"]
    for row, margin in zip(rows, pl.read_csv("slice.csv")["mean_margin"], strict=True):
        assert any(cell.startswith(f"{margin:.2f}".replace("-", "−")) for cell in row)
    assert cli.refusal("sql", "from range(200000)", "-o", "a.tex") == "too-large-for-paper"
