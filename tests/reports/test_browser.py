"""The page in Chromium, with no network."""

import json
import os
import re
import shutil
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from agreebase.analyses import inspect, intervene
from agreebase.ingest import add, ingest
from agreebase.reports import explorer, write_report
from agreebase.reports.sections import accuracy, design, interventions, masks, overview

from support.planted import plant, stimuli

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

# For each mark of each chart: its n, and the list and the SQL to which it leads, if to any.
MARKS = """async () => {
    const [{data}, {filterOf, hasItems}, {address, current}, {matching}] = await Promise.all(
        ['dom.js', 'values.js', 'state.js', 'matching.js'].map(name => import(name)));
    const listed = new Map();
    const list = (hash) => {
        history.replaceState(history.state, '', hash);
        const {items, sql} = matching(current());
        return {ids: items.map(item => item.id), sql};
    };
    const marks = (id, {columns, rows}) => rows.map((row, at) => {
        if (!hasItems(id, at)) return null;
        const key = JSON.stringify(data.marks[id][at]);
        if (!listed.has(key)) listed.set(key, list(address(filterOf(id, at))));
        return {n: row[columns.indexOf('n')], ...listed.get(key)};
    });
    return JSON.stringify(Object.entries(data.charts).map(([id, chart]) => [id, marks(id, chart)]));
}"""


@contextmanager
def opened(path, width=1280, has_scripts=True):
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
            java_script_enabled=has_scripts,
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
        if has_scripts:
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
        expect(page.get_by_role("columnheader", name="mask_both", exact=True)).to_be_visible()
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
        choose(page, "answers", "differ")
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
        assert saved["accuracy"].item() == pytest.approx(accuracy.item(), abs=1e-5)

        figure.get_by_text("SQL", exact=True).press("Enter")
        assert len(compared.query(copied(page, figure.get_by_text("Copy")))) == 4
        assert copied(
            page, page.locator("#overview").get_by_text("Copy as LaTeX").first
        ).startswith(r"\begin{table")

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


@pytest.mark.thorough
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


def assert_marks_list_their_items(page, warehouse):
    """Each mark lists as many items as its n says. Return the charts whose marks list none."""
    silent = set()
    by_sql = {}
    for chart, marks in json.loads(page.evaluate(MARKS)):
        if not all(marks):
            silent.add(re.match(r"\w+", chart)[0])
            continue
        assert [len(mark["ids"]) for mark in marks] == [mark["n"] for mark in marks], chart
        by_sql[marks[-1]["sql"]] = marks[-1]["ids"]
    with warehouse.unchanging():
        for sql, ids in by_sql.items():
            assert sorted(warehouse.query(sql)["item_id"]) == sorted(ids), sql
    return silent


def shown_ids(page):
    return page.locator("#list details").evaluate_all(
        "all => all.map(part => Number(part.dataset.item))"
    )


def test_every_mark_lists_its_items_and_a_link_lands_on_a_mask_or_an_item(studied, whole_report):
    with opened(whole_report) as page:
        silent = assert_marks_list_their_items(page, studied)
        of_words = {"example_item", "sparse_path"}  # A probe is tested on words.
        assert {name for name in silent if not re.search("probe|transfer", name)} == of_words

        page.locator("[id^=mask_effects--] .mark-symbol.role-mark path").first.click()
        mask = page.input_value('select[name="mask"]')
        assert_listed(page, studied, f"condition = '{mask}' and n_hidden > 0")
        page.click("#clear")
        page.select_option('select[name="is.attractors"]', label="at least one")
        assert_listed(page, studied, "condition = 'none' and n_attractors > 0")

        file = page.url.partition("#")[0]
        page.evaluate("scrollTo(0, 0)")
        page.goto(f"{file}#mask=mask_both")
        expect(page.locator("#count")).to_be_in_viewport()
        assert_listed(page, studied, "condition = 'mask_both'")
        late = studied.query(
            "select item_id from unmasked order by margin limit 1 offset 60"
        ).item()
        page.goto(f"{file}#open={late}")
        expect(page.locator(f'details[data-item="{late}"] table')).to_be_in_viewport()
        page.goto(f"{file}#open=99999")
        expect(page.locator("#notice")).to_contain_text("not among those that this page holds")


def test_runs_are_sorted_by_their_difference_and_a_sample_has_its_extremes(many, monkeypatch):
    """All the runs are at ceiling, and neither end of a difference is among the lowest margins."""
    monkeypatch.setattr(explorer, "MAX_LISTED_ITEMS", 60)
    monkeypatch.setattr("agreebase.reports.page.SECTIONS", [])
    generator = np.random.default_rng(0)
    margins = {run: 5 + generator.permutation(400) / 50 for run in ("a", "b", "c")}
    margins["b"] += generator.permutation(400)
    for run, of_run in margins.items():
        plant(many, of_run, run)
    plant(many, margins["a"] + 1, "masked")
    with many.write() as connection:
        connection.execute(
            "update agreebase_run_details set last_hidden_word = null where run = 'masked'"
        )
    with opened(write_report(many).path) as page:
        choose(page, "run", "a")
        for other in ("c", "b"):
            choose(page, "other", other)
            depth = int(re.search(r"the (\d+) at either end", page.inner_text("#count"))[1])
            assert depth >= 2
            difference = margins["a"] - margins[other]
            keys = {"behind": difference, "ahead": -difference, "difference": -abs(difference)}
            for order, key in keys.items():
                choose(page, "order", order)
                by_sql = many.query(page.locator("#same-rows pre").text_content())["item_id"]
                for ids in (shown_ids(page), by_sql):
                    assert key[np.array(ids[:depth]) - 1] == pytest.approx(np.sort(key)[:depth])
        first = shown_ids(page)[0] - 1
        expect(page.locator("#list .margins").first).to_have_text(
            f"a {margins['a'][first]:+.2f} b {margins['b'][first]:+.2f} "
            f"difference {difference[first]:+.2f}"
        )

        choose(page, "is.value", "Plur")
        before = shown_ids(page)
        choose(page, "run", "b")
        assert page.input_value('select[name="other"]') == "a"
        assert shown_ids(page) == before

        choose(page, "other", "masked")
        expect(page.locator("#notice")).to_contain_text("only one of them reads the words after")
        assert "difference" not in page.inner_text("#list") + page.inner_text("#filters")


@pytest.fixture
def designed(warehouse, monkeypatch):
    """Two runs on a design, with columns that repeat one factor, both factors, and neither."""
    columns = {
        "dose": ["0.50", "0.50", "2", "2"] * 6,
        "cell": ["xp", "xq", "yp", "yq"] * 6,
        "list": ["one"] * 12 + ["two"] * 12,
        "value": ["Sing"] * 24,
    }
    stimuli(6, **columns).write_csv("mine.csv")
    add(warehouse, "mine.csv", language="en", factors=["dose", "b"], within="frame")
    generator = np.random.default_rng(0)
    for run in ("first", "second"):
        plant(warehouse, generator.normal(1, 1, 24), run)
    sections = [design.SECTION, overview.SECTION, accuracy.SECTION, masks.SECTION]
    monkeypatch.setattr("agreebase.reports.page.SECTIONS", sections)
    return warehouse


@pytest.mark.thorough
def test_a_designs_factors_come_first_and_a_chart_of_one_level_is_a_sentence(designed):
    path = write_report(designed).path
    with opened(path) as page:
        offered = page.locator('select[name^="is."]:visible').evaluate_all(
            "all => all.map(select => select.name.split('.').at(-1))"
        )
        assert offered[:2] == ["dose", "b"]
        assert "list" in offered
        assert not {"a", "cell"} & set(offered)
        assert assert_marks_list_their_items(page, designed) == set()

        figure = page.locator("[id^=accuracy_by_value--]")
        expect(figure).to_contain_text("All the items have one level, “Sing”")
        behind, ahead = designed.query(
            "select avg(is_correct::int) from unmasked group by run order by 1"
        ).to_series()
        expect(page.locator("#differences")).to_contain_text(f"{behind:.1%} against {ahead:.1%}")
        assert figure.locator("svg").count() == 0
        assert page.locator(".without-scripts:visible").count() == 0

    with opened(path, has_scripts=False) as page:
        expect(page.get_by_text("Scripts are off")).to_be_in_viewport()
        assert page.locator("select:visible, button:visible, [data-run]:not(:visible)").count() == 0


@pytest.mark.thorough
def test_masks_of_a_study_of_whole_sentences_are_listed_by_their_targets(studied, model_folder):
    ingest(studied, model_folder(), layers="none", conditions="none")
    with studied.write() as connection:
        connection.execute("update items set benchmark_score = 'sentence'")
        connection.execute(
            "update scores set sentence_margin = item_id % 7 - 2, has_tried_sentences = true "
            "where run = 'french-small' and condition = 'none'"
        )
    with opened(write_report(studied).path) as page:
        assert "mask_effects" not in assert_marks_list_their_items(page, studied)
        page.goto(f"{page.url.partition('#')[0]}#run=french-small&other=llama")
        expect(page.locator("#notice")).to_contain_text("one compares whole sentences")
        choose(page, "mask", "none (target alone)")
        largest = studied.query(
            "select max(target_margin) - min(target_margin) as size from unmasked "
            "group by item_id order by size desc limit 1"
        ).item()
        shown = float(page.locator("#list .margins strong").first.inner_text())
        assert abs(shown) == pytest.approx(largest, abs=0.011)  # Two margins are rounded.


@pytest.mark.thorough
def test_an_open_item_has_the_surprisal_of_both_runs(warehouse, model_folder):
    Path("mine.csv").write_text(STIMULI, "utf-8")
    add(warehouse, "mine.csv", language="fr")
    ingest(warehouse, layers="none", conditions="none", surprisal=True)
    ingest(warehouse, model_folder(), layers="none", conditions="none", surprisal=True)
    with opened(write_report(warehouse).path) as page:
        page.goto(f"{page.url.partition('#')[0]}#run=llama&other=french-small&open=1")
        for number, run in enumerate(["llama", "french-small"]):
            bits = warehouse.query(
                "select round(surprisal, 1) from word_scores where run = ? and item_id is null "
                "and sentence_id = 1 order by position",
                [run],
            ).to_series()
            words = page.locator("#list .words").nth(number)
            expect(words.locator("small")).to_have_text([f"{figure:.1f}" for figure in bits])


@pytest.mark.thorough
def test_marks_at_a_like_distance_and_of_patched_heads_list_their_items(studied, monkeypatch):
    intervene(studied, "patch", component="head", limit=16)
    with studied.write() as connection:
        connection.execute("update files set is_generated = false")
        connection.execute("update items set is_recovered = item_id % 4 = 0")
    monkeypatch.setattr(
        "agreebase.reports.page.SECTIONS", [accuracy.SECTION, interventions.SECTION]
    )
    with opened(write_report(studied).path) as page:
        expect(page.locator("[id^=attraction--]")).to_contain_text("At a like distance")
        assert page.locator("[id^=head_patches]").count()
        assert assert_marks_list_their_items(page, studied) == set()


def test_paper_has_the_values_and_says_what_is_listed_and_tables_are_saved(studied, whole_report):
    with opened(whole_report) as page:
        table = page.locator("[id^=table-accuracy_by_mask--]")
        for button in ("Save as CSV", "Save for Word"):
            with page.expect_download() as download:
                table.get_by_text(button).click()
            download.value.save_as(download.value.suggested_filename)
        name = "accuracy_by_mask--french-small-generated-number"
        assert len(pl.read_csv(f"{name}.csv")) == len(studied.query("table2"))
        assert b"mask_both" in zipfile.ZipFile(f"{name}.docx").read("word/document.xml")
        with page.expect_download() as download:
            page.locator("[id^=mask_effects--]").get_by_label("Save as CSV").click()
        assert "'" not in download.value.path().read_text()
        saved = pl.read_csv(download.value.path()).select("mask", "change in accuracy").rows()
        effects = studied.query("select condition, balanced_difference from mask_effects").rows()
        assert dict(saved) == pytest.approx(dict(effects), abs=1e-5)

        choose(page, "mask", "mask_both")
        choose(page, "outcome", "wrong")
        choose(page, "is.value", "Plur")
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        which, end = page.locator("#items .printed").all_inner_texts()
        assert "french-small on generated, under the mask mask_both" in which
        assert "Answer: wrong" in which
        assert ": Plur" in which
        assert "after the first 20" in end
        values = page.locator("[id^=mask_effects--] + .printed")
        expect(values).to_be_visible()
        for mask, effect in effects:
            expect(values.locator("tr", has_text=mask)).to_contain_text(f"{100 * effect:.1f}")
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        expect(page.locator(".printed")).to_have_count(0)
