"""The page in Chromium, with no network."""

import os
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from agreebase.analyses import inspect
from agreebase.ingest import add, ingest
from agreebase.reports import explorer, write_report

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)><!-- <b>gras</b> &amp; 🙂"
AXE = Path(sys.prefix, "node_modules", "axe-core", "axe.min.js")
A4_WITHIN_MARGINS = 688

STIMULI = """id,frame,noun,sentence
first,1,œuvre,Les [œuvres] que j'ai {vues|vue} sont là.
second,1,élève,L'[élève] que j'ai {vu|vus} est là.
third,2,œuvre,L'[oeuvre] que tu as {prise|prises} est là.
fourth,2,élève,Les [élèves] que tu as {punis|puni} sont là.
"""
INKS = """parts => parts.map(
    part => getComputedStyle(part)[part === document.body ? 'color' : 'fill'])"""
CUT_OFF = """width =>
    [...document.querySelectorAll('td, th, dd, pre, button, select, input, .chart text')]
    .filter(part => part.checkVisibility())
    .filter(part => {
        const box = part.getBoundingClientRect();
        const frame = (part.closest('svg') ?? document.body).getBoundingClientRect();
        const right = Math.min(frame.right, width);
        return box.width && (box.left < frame.left - 2 || box.right > right + 2);
    })
    .map(part => part.textContent)"""


@contextmanager
def opened(path, width=1280):
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    Path("elsewhere").mkdir(exist_ok=True)
    moved = Path(shutil.copy(path, "elsewhere/moved.html")).resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )
        context = browser.new_context(
            offline=True,
            viewport={"width": width, "height": 900},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page = context.new_page()
        problems = []
        messages = []
        requests = []
        page.on("console", lambda message: messages.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.goto(moved.as_uri())
        wait_until_drawn(page)
        yield page
        assert problems == []
        assert [message.text for message in messages if message.type == "error"] == []
        local = (moved.as_uri(), "data:", "blob:")
        assert [url for url in requests if not url.startswith(local)] == []


def wait_until_drawn(page):
    page.wait_for_selector("body[data-drawn]", timeout=120_000)


def choose(page, name, value):
    page.select_option(f'select[name="{name}"]', value)


def assert_listed(page, warehouse, where, run="french-small"):
    """Return the items of `where`, which the count, the list and the page's SQL must all give."""
    wanted = warehouse.query(
        f"select item_id from predictions where run = '{run}' and {where}"
    ).to_series()
    expect(page.locator("#count")).to_contain_text(re.compile(f"^{len(wanted)} match"))
    by_its_sql = warehouse.query(page.locator("#same-rows pre").text_content())["item_id"]
    assert sorted(by_its_sql) == sorted(wanted)
    shown = page.locator("#list details").evaluate_all(
        "all => all.map(part => Number(part.dataset.item))"
    )
    assert len(shown) == min(20, len(wanted))
    assert set(shown) <= set(wanted)
    return wanted


def copied(page, button):
    button.click()
    expect(page.locator("#said")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.fixture
def compared(studied, model_folder):
    """Two runs on two datasets, of which one has a design."""
    Path("designed.csv").write_text(STIMULI)
    add(studied, "designed.csv", language="fr", factors=["noun"], within="frame")
    ingest(studied, datasets="designed", layers="none", conditions="none", surprisal=True)
    ingest(studied, model_folder(), layers="none", conditions="none")
    return studied


def test_every_chart_is_drawn_and_nothing_is_cut_on_a_phone_or_on_paper(whole_report):
    with opened(whole_report, 390) as page:
        n_marks = page.locator(".chart").evaluate_all(
            "all => all.map(chart => chart.querySelectorAll('svg .role-mark > *').length)"
        )
        assert len(n_marks) >= 24
        assert min(n_marks) >= 2
        page.locator("#list summary").first.click()
        page.evaluate(
            "document.querySelectorAll('details:not(#list *)').forEach(fold => fold.open = true)"
        )
        page.wait_for_function("document.documentElement.scrollWidth <= 390")
        assert page.evaluate(CUT_OFF, 390) == []

        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = false)")
        page.set_viewport_size({"width": A4_WITHIN_MARGINS, "height": 1000})
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        expect(page.get_by_role("columnheader", name="mask_both")).to_be_visible()
        assert page.evaluate(CUT_OFF, A4_WITHIN_MARGINS) == []


def test_the_explorer_keeps_the_items_that_its_sql_does_and_back_undoes_a_filter(
    studied, whole_report
):
    with opened(whole_report) as page:
        page.locator("[id^=accuracy_by_attractors--] .mark-rect.role-mark path").nth(1).click(
            position={"x": 5, "y": 5}
        )
        one_attractor = "condition = 'none' and n_attractors = 1"
        assert_listed(page, studied, one_attractor)
        choose(page, "outcome", "wrong")
        assert len(assert_listed(page, studied, f"{one_attractor} and not is_correct"))
        expect(page.locator("#list li").first.locator("mark.attractor")).to_have_count(1)
        choose(page, "mask", "mask_both")
        choose(page, "is.value", "Plur")
        narrow = (
            "condition = 'mask_both' and n_attractors = 1 and not is_correct and value = 'Plur'"
        )
        assert len(assert_listed(page, studied, narrow))

        page.reload()
        assert_listed(page, studied, narrow)
        expect(page.locator("#count")).to_be_in_viewport(timeout=60_000)
        for _ in range(3):
            page.go_back()
        assert_listed(page, studied, one_attractor)

        page.click("#clear")
        page.locator("#search").press_sequentially("MARCHAND")
        assert len(assert_listed(page, studied, "condition = 'none' and text ilike '%marchand%'"))
        page.go_back()
        assert_listed(page, studied, "condition = 'none'")

        item_id, position, effect = studied.query(
            "select item_id, position, effect from interventions where experiment = 'words' "
            "order by effect limit 1"
        ).row(0)
        page.goto(f"{page.url.partition('#')[0]}#open={item_id}")
        item = page.locator(f'#list details[data-item="{item_id}"]')
        expect(item.locator(".words small").nth(position - 1)).to_have_text(f"{effect:.2f}")
        margin = studied.query(f"select margin from unmasked where item_id = {item_id}").item()
        expect(item.locator("td").nth(1)).to_contain_text(f"{margin:+.2f}")


def test_a_sample_is_said_to_be_one(studied, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_LISTED_ITEMS", 120)
    monkeypatch.setattr("agreebase.reports.page.SECTIONS", [])
    with opened(write_report(studied).path) as page:
        expect(page.locator("#count")).to_contain_text(
            "120 match, in a sample of 120 of the 500 items"
        )
        listed = studied.query(page.locator("#same-rows pre").text_content())
        assert len(listed) == 120
        worst = studied.query("select item_id from unmasked order by margin limit 12")
        assert listed["item_id"][:12].to_list() == worst["item_id"].to_list()


@pytest.mark.thorough
def test_runs_are_compared_chosen_and_taken_away_from_the_keyboard(compared):
    with opened(write_report(compared).path) as page:
        assert page.locator("h2").all_inner_texts()[1:3] == [
            "What do the factors of the design do?",
            "How do the models and the datasets compare?",
        ]
        designed = "dataset = 'designed' and condition = 'none'"
        choose(page, "run", "french-small")
        choose(page, "is.extra.noun", "élève")
        assert len(assert_listed(page, compared, f"{designed} and text like '%élève%'")) == 2
        page.click("#clear")
        for typed, ids in {
            "oeuvre": ("first", "third"),
            "ÉLEVES": ("fourth",),
            "second": ("second",),
        }.items():
            page.fill("#search", typed)
            assert len(
                assert_listed(page, compared, f"{designed} and source_id in {(*ids, '')}")
            ) == len(ids)
        page.locator("#list summary").press("Enter")
        expect(page.locator("#list .note").first).to_contain_text("surprisal")
        expect(page.locator("#list tbody tr")).to_have_count(2)

        choose(page, "items", "generated")
        choose(page, "run", "llama")
        choose(page, "other", "french-small")
        theirs = (
            "select is_correct from unmasked "
            "where run = 'french-small' and item_id = predictions.item_id"
        )
        disagreed = f"dataset = 'generated' and condition = 'none' and is_correct != ({theirs})"
        assert len(assert_listed(page, compared, disagreed, "llama"))
        wait_until_drawn(page)

        figure = page.locator("[id^=accuracy_by_value--]:visible")
        figure.get_by_text("Values").press("Enter")
        row = figure.locator("tbody tr", has_text="Plur").filter(has_text="french-small")
        where = "dataset = 'generated' and condition = 'none' and value = 'Plur'"
        accuracy = compared.query(
            f"select avg(is_correct::int) from predictions where run = 'french-small' and {where}"
        )
        expect(row).to_contain_text(f"{accuracy.item():.1%}")
        row.get_by_role("link").press("Enter")
        assert_listed(page, compared, where)

        for kind in ("svg", "png", "csv"):
            with page.expect_download() as download:
                figure.get_by_label(f"Save as {kind.upper()}").press("Enter")
            assert (
                download.value.suggested_filename
                == f"accuracy_by_value--several_runs-generated-number.{kind}"
            )
            download.value.save_as(f"saved.{kind}")
        assert "Is one value easier than another?" in Path("saved.svg").read_text()
        assert Path("saved.png").read_bytes().startswith(b"\x89PNG")
        saved = pl.read_csv("saved.csv").filter(run="french-small", value="Plur")
        assert saved["estimate"].item() == pytest.approx(accuracy.item(), abs=1e-5)

        figure.get_by_text("SQL", exact=True).press("Enter")
        assert len(compared.query(copied(page, figure.get_by_text("Copy")))) == 4
        assert copied(
            page, page.locator("#overview").get_by_text("Copy as LaTeX").first
        ).startswith(r"\begin{tabular}")

        page.locator("#findings").get_by_text("Chart and query").first.press("Enter")
        expect(page.locator("figure.marked")).to_be_in_viewport()


def test_axe_finds_no_fault_in_either_theme(compared):
    if not AXE.exists() and not os.environ.get("CI"):
        pytest.skip(
            f"axe-core is not installed: npm install --no-save --prefix {sys.prefix} axe-core@4"
        )
    with opened(write_report(compared).path) as page:
        choose(page, "items", "generated")
        wait_until_drawn(page)
        page.locator("#list summary").first.click()
        page.locator("figure:visible").get_by_text("Values").first.click()
        page.evaluate(AXE.read_text())
        papers = set()
        for _ in ("light", "dark"):
            faults = page.evaluate(
                "axe.run({exclude: ['.chart svg']}, {resultTypes: ['violations']})"
            )["violations"]
            assert [(fault["id"], fault["nodes"][0]["html"]) for fault in faults] == []
            inks = page.locator("body, #overview .role-axis-label text").evaluate_all(INKS)
            assert len(set(inks)) == 1 < len(inks), "the charts' text has the page's colour"
            papers.add(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))
            page.click("#theme")
        assert len(papers) == 2


def test_markup_is_shown_as_text(warehouse):
    Path("a.tsv").write_text(f"sentence\n{MARKUP} les [amis] que j'ai {{vus|vu}} sont là\n")
    add(warehouse, "a.tsv", dataset=MARKUP, language="fr")
    ingest(warehouse, run=MARKUP)
    with opened(write_report(warehouse).path) as page:
        page.locator("#list summary").click()
        assert page.locator("#list .sentence").inner_text().startswith(MARKUP)
        assert page.locator("#list .sentence mark.controller").inner_text() == "amis"
        expect(page.locator("#list td").first).to_have_text(MARKUP)
        assert MARKUP in page.locator("h1").inner_text()
        assert page.locator("img, b").count() == 0
        assert len(warehouse.query(page.locator("#same-rows pre").text_content())) == 1


def test_words_are_shaded_by_a_chosen_head_of_those_that_have_room(warehouse, monkeypatch):
    Path("mine.csv").write_text(STIMULI, "utf-8")
    add(warehouse, "mine.csv", language="fr")
    ingest(warehouse, layers="none", conditions="none")
    inspect(warehouse, "attention", limit=3)
    monkeypatch.setattr(explorer, "_ROOM_FOR_HEADS", 200)
    heads = warehouse.query(
        "select layer, head from attention_by_head "
        "where query = 'prediction' and measure != 'entropy' group by all order by max(mean) desc"
    ).rows()
    layer, head = heads[2]
    weights = warehouse.query(
        "select item_id, list(round(100 * weight)::int || '%' order by position) from attention "
        "where query = 'prediction' and layer = ? and head = ? and position > 0 group by item_id",
        [layer, head],
    ).rows()
    with opened(write_report(warehouse).path) as page:
        offered = page.locator('select[name="shade"] option').all_text_contents()
        assert 3 <= len(offered) < len(heads)
        assert offered == [f"the attention of head {a}.{b}" for a, b in heads[: len(offered)]]
        choose(page, "shade", f"{layer}.{head}")
        for item_id in warehouse.query("select item_id from items")["item_id"]:
            item = page.locator(f'details[data-item="{item_id}"]')
            item.locator("summary").click()
            expected = dict(weights).get(item_id)
            if expected:
                expect(item.locator(".words small", has_text="%")).to_have_text(expected)
            else:
                expect(item).to_contain_text("not in the sample")
