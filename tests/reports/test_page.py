import html
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
from agreebase.reports import page, write_report
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import ACCURACY
from agreebase.reports.plots import ChartFunction, dot_plot, make_point, series_by_run
from agreebase.reports.sections import Section

from support.diagnostics import codes
from support.planted import plant


@pytest.mark.thorough
def test_the_report_needs_only_the_database_and_its_queries_run(studied, cli):
    shutil.rmtree(studied.store.root)
    told = cli("report").stdout
    text = Path("report.html").read_text()
    assert "beats the majority baseline of 50.0%" in told
    assert "probes read the number" in text
    first, *others = re.findall(r"<h2>(.*)</h2>\n", text)
    assert (first, len(others), {heading[-1] for heading in others}) == ("Findings", 8, {"?"})
    assert "These sentences are generated" in text
    assert "93.6%" in text, "the paper's figure stands beside ours"
    queries = set(re.findall(r"<summary>SQL</summary><pre[^>]*>([^<]+)</pre>", text))
    assert len(queries) > 20
    assert all(cli.rows("sql", html.unescape(query)) for query in queries)


@pytest.mark.thorough
def test_a_model_at_baseline_and_missing_analyses_are_said_to_be_so(studied, model_folder):
    ingest(studied, model_folder(), conditions="none", layers="none")
    report = write_report(studied)
    text = html.unescape(report.path.read_text())
    (sentences,) = (told for study, told in report.findings.items() if study.run == "llama")
    assert "the other results mean little" in sentences[0]
    gaps = [gap for gap in report.gaps if gap.about.runs == ("llama",)]
    assert codes(gaps) == ["no-mask-effects", "not-probed", "not-run", "not-run"]
    assert "agreebase probe --run llama --dataset generated" in text
    assert "agreebase intervene words layers heads erase patch direction --run llama" in text
    assert "agreebase inspect attention lens --run llama" in text
    (pair,) = studied.query("comparisons").to_dicts()
    assert pair["difference_low"] > 0.2
    assert "< 0.001" in text


def test_stale_results_are_caveats_and_the_report_writes_nothing_to_the_database(studied):
    add(studied, generate("more.conllu", 2, seed=1), dataset="generated")
    ingest(studied, layers="2,last")
    before = studied.path.read_bytes()
    with mock.patch.object(Warehouse, "write", side_effect=AssertionError):
        report = write_report(studied)
    assert studied.path.read_bytes() == before
    caveats = {caveat.code: caveat for caveat in report.caveats}
    assert {"stale-probes", "stale-interventions"} <= set(caveats)
    assert "probe(warehouse" in caveats["stale-probes"], "Python gets its own terms"
    assert "(warehouse" not in report.path.read_text().partition('id="data"')[0]


@pytest.mark.thorough
def test_each_query_runs_once_however_many_runs_there_are(filled):
    def queries():
        with mock.patch.object(
            Warehouse, "query", autospec=True, side_effect=Warehouse.query
        ) as spy:
            write_report(filled)
        return Counter(call.args[1] for call in spy.call_args_list if "\n" in call.args[1])

    for run in ("a", "b"):
        plant(filled, [1, -1] * 12, run)
    n_with_two = queries().total()
    for run in ("c", "d", "e"):
        plant(filled, [1, -1] * 12, run)
    assert queries().total() == n_with_two


def test_a_section_is_added_by_listing_it(many, monkeypatch):
    @ChartFunction
    def by_controller(results):
        sql, rows = results.slice("upos_controller")
        points = [make_point(row, ACCURACY, label=row["upos_controller"]) for row in rows]
        series = series_by_run(results, points)
        return dot_plot(points, series, "share", "accuracy", title="Which?", note="", sql=sql)

    def fill(panel, results):
        panel.draw(results, by_controller)
        panel.add_findings(results.study, [Finding("It does.", "by_controller", Weight.MAJOR)])

    section = Section("controllers", "Does the controller matter?", fill_items=fill)
    monkeypatch.setattr(page, "SECTIONS", [section])
    plant(many, [1] * 400)
    report = write_report(many)
    text = report.path.read_text()
    assert list(report.findings.values()) == [["It does."]]
    assert '<a href="#controllers">Controllers</a>' in text
    assert 'It does. <a href="#by_controller--' in text


@pytest.mark.slow
def test_figures_and_tables_are_written_with_users_text_kept_as_text(warehouse, cli):
    name = r"=../50%_of {x} & \input"
    add(warehouse, generate("small.conllu", 8), dataset=name)
    plant(warehouse, [1, -1] * 4)
    cli("report", "--figures", "out")

    def stems(suffix):
        return {file.stem for file in Path("out").glob(f"*{suffix}")}

    assert stems(".svg") == stems(".pdf") != set()
    assert stems(".csv") == stems(".tex") == stems(".docx") >= {"accuracy", "datasets"}
    assert all(file.read_bytes().startswith(b"%PDF") for file in Path("out").glob("*.pdf"))
    assert pl.read_csv("out/datasets.csv")["dataset"][0] == f"'{name}"
    assert r"=../50\%\_of \{x\} \& \textbackslash{}input" in Path("out/datasets.tex").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        "sentence\nLes [amis] que j'ai {vus|vu} sont là.\n",
        "good,bad\nLes amis sont vieux.,Les amis est jeune.\n",
        pytest.param("sentence,value\nLes [amis] {sont|est} là.,pl\n", marks=pytest.mark.thorough),
    ],
)
def test_run_succeeds_on_one_item(cli, content):
    Path("one.csv").write_text(content)
    assert re.search(r"right on .*\] of 1 ", cli("run", "one.csv").stdout)
    cli("intervene", "words", "layers", "heads")
    cli("report")


@pytest.mark.slow
def test_what_the_terminal_needs_of_this_package_imports_no_altair():
    modules = [f"agreebase.reports.{name}" for name in ("commands", "readable", "table_formats")]
    code = f"import sys, {', '.join(modules)}; assert 'altair' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
