import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from agreebase.ingest import add, ingest
from agreebase.reports import write_report

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)><!-- <b>gras</b> &amp; 🙂"


@contextmanager
def opened(report, width):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    Path("elsewhere").mkdir(exist_ok=True)
    moved = Path(shutil.copy(report.path, "elsewhere/moved.html")).resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )
        page = browser.new_context(offline=True, viewport={"width": width, "height": 900}).new_page()
        problems = []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url != moved.as_uri() and problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.goto(moved.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
        assert problems == []


@pytest.mark.parametrize("width", [1280, 400])
def test_every_chart_is_drawn_and_a_bar_filters_the_items(studied, width):
    with opened(write_report(studied), width) as page:
        n_marks = page.locator(".chart").evaluate_all(
            "all => all.map(chart => chart.querySelectorAll('svg .role-mark > *').length)"
        )
        assert len(n_marks) >= 24
        assert min(n_marks) >= 2
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        def count(where):
            return studied.query(f"select count(*) from predictions where condition = 'none' and {where}").item()

        page.locator("[id^=accuracy_by_attractors--] .mark-rect.role-mark path").nth(1).click(position={"x": 5, "y": 5})
        expect(page.locator("#count")).to_contain_text(f"{count('n_attractors = 1')} match")
        page.select_option("#outcome", "false")
        expect(page.locator("#count")).to_contain_text(f"{count('n_attractors = 1 and not is_correct')} match")
        expect(page.locator("#list li").first.locator("mark.attractor")).to_have_count(1)
        page.click("#facets")
        page.select_option("#outcome", "")
        page.fill("#search", "MARCHAND")
        assert page.locator("#count").inner_text().startswith(str(count("text ilike '%marchand%'")))


def test_markup_is_shown_as_text(warehouse):
    Path("a.tsv").write_text(f"sentence\n{MARKUP} les [amis] que j'ai {{vus|vu}} sont là\n")
    add(warehouse, "a.tsv", dataset=MARKUP, language="fr")
    ingest(warehouse, run=MARKUP)
    with opened(write_report(warehouse), 1280) as page:
        assert page.locator("#list .sentence").inner_text().startswith(MARKUP)
        assert page.locator("#list mark.controller").inner_text() == "amis"
        assert MARKUP in page.locator("h1").inner_text()
        assert page.locator("img, b").count() == 0
