"""Tables as text and as HTML."""

import html
import re

import polars as pl
import pytest

from agreebase.display import Bullet, as_html, as_text

MARKUP = "<img src=x onerror='go()'> & more"


@pytest.mark.parametrize("block", [MARKUP, Bullet(MARKUP), pl.DataFrame({MARKUP: [MARKUP]})])
def test_a_users_text_stays_text(block):
    page = as_html(block)
    assert "<img" not in page
    assert html.escape(MARKUP) in page


def test_a_table_has_the_same_cells_as_text_and_as_html():
    table = pl.DataFrame({"code": ["007", "\x01", None], "margin": [1.0, 1e-5, None]})
    cells = [cell.strip() for cell in re.findall(r"<t[hd]\b[^>]*>(.*?)</", as_html(table))]
    assert cells == ["code", "margin", "007", "1.0000", r"\x01", "1.00e-05", "", ""]
    assert [word for word in as_text(table).split() if word.strip("-")] == cells[:-2]
