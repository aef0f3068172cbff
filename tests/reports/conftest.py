import html
import json
import re
import shutil

import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate
from agreebase.reports import page, write_report
from agreebase.reports.findings import MOST_FINDINGS

from support.warehouses import made_once

NUMBER = r"(?<![\w.-])[-+]?\d+(?:[,.]\d+)*"


@pytest.fixture(scope="session")
def _many(tmp_path_factory):
    def make(folder):
        warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "many.conllu", 400))

    return made_once(tmp_path_factory, "many", make)


@pytest.fixture
def many(_many, tmp_path):
    """A warehouse with 400 generated items in the dataset `many`, and no run."""
    shutil.copytree(_many, tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


@pytest.fixture
def items(many):
    """The items of `many`, in order."""
    return many.query("from items order by item_id").to_dicts()


@pytest.fixture(scope="session")
def whole_report(_studied, tmp_path_factory):
    """The path of the report on `studied`, for tests that change neither."""

    def make(folder):
        shutil.copytree(_studied, folder, dirs_exist_ok=True)
        write_report(Warehouse(folder / "agreebase.duckdb"), folder / "report.html")

    return made_once(tmp_path_factory, "whole_report", make) / "report.html"


@pytest.fixture
def read_report(monkeypatch):
    """Write a report of only the named sections, which is quicker, and check its findings' links.

    The function returns the sentences at the top of the page, and the page.
    """
    sections = page.SECTIONS

    def read(warehouse, *names):
        chosen = [section for section in sections if section.name in names]
        monkeypatch.setattr(page, "SECTIONS", chosen or sections)
        text = write_report(warehouse).path.read_text()
        top = re.search(r'<ul class="findings">(.*?)</ul>', text, re.DOTALL)[1]
        sentences = re.findall(r'<li>(.*?) <a href="#', top)
        assert 0 < len(sentences) == top.count("<li>") <= MOST_FINDINGS
        ids = re.findall(r'<\w+[^>]*? id="(.*?)"', text.partition('id="data"')[0])
        assert len(ids) == len(set(ids))
        assert_numbers_are_shown(text, ids)
        return html.unescape(" ".join(sentences)), text

    return read


def assert_numbers_are_shown(text, ids):
    """Each number of each finding is in the chart or the table that it links to."""
    charts = json.loads(re.search(r' id="data">(.*?)</script>', text, re.DOTALL)[1])["charts"]
    lists = re.findall(r'<ul class="findings">(.*?)</ul>', text, re.DOTALL)
    for finding in re.findall(r"<li>(.*?)</li>", "".join(lists), re.DOTALL):
        linked = re.match(r'(.*) <a href="#(.*?)"', html.unescape(finding))
        assert linked, finding
        sentence, anchor = linked.groups()
        assert anchor in ids
        if anchor in charts:
            shown = visible_text(charts[anchor])
        else:
            shown = re.search(f'id="{anchor}".*?</table>', text, re.DOTALL)[0]
        assert set(re.findall(NUMBER, sentence)) <= set(re.findall(NUMBER, shown)), finding


def visible_text(chart):
    cells = [chart["heading"]]
    for index, column in enumerate(chart["columns"]):
        if column in ("text", "tick", "x", "series", "run"):
            cells += [row[index] for row in chart["rows"]]
    return str(cells).replace("\\n", " ")
