import html
import json
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import altair as alt
import polars as pl
import pytest

from agreebase import AgreebaseError, Warehouse
from agreebase import job_records as history
from agreebase.analyses import find_studies, intervene, probe
from agreebase.ingest import add, ingest
from agreebase.reports import charts, write_report
from agreebase.reports.charts.plots import dots
from agreebase.reports.provenance import provenance

pytestmark = pytest.mark.slow


def test_every_chart_is_valid_and_its_sql_gives_its_rows(studied):
    probe(studied, "custom", where="upos = 'NOUN'", label="gender", max_words=300)
    intervene(studied, "direction", limit=60)
    with studied.write() as connection:
        connection.execute("update items set n_heuristics = item_id % 6")
    for name in set(charts.__all__) - {"learning_curve"}:
        chart = getattr(charts, name)(studied)
        assert isinstance(chart, alt.LayerChart)
        assert "tooltip" in json.dumps(chart.to_dict(validate=True))
        assert len(studied.query(chart.usermeta["sql"]))


def test_a_chart_takes_more_than_5000_rows():
    points = [{"label": "one", "n": 1, "estimate": 0.5} for _ in range(6000)]
    specification = (
        dots(points, (), "share", "accuracy", title="", note="", sql="")
        .chart()
        .to_dict(validate=False)
    )
    assert len(next(iter(specification["datasets"].values()))) == 6000


def test_a_chart_never_pools_studies(studied):
    add(studied, "generated.conllu", feature="gender")
    ingest(studied, limit=520, layers="none")
    with pytest.raises(AgreebaseError, match="Choose one study"):
        charts.table2(studied)
    assert "gender" in charts.table2(studied, feature="gender").usermeta["sql"]


@pytest.mark.thorough
def test_the_report_needs_only_the_database_and_its_queries_run(studied, cli):
    shutil.rmtree(studied.store.root)
    told = cli("report").stdout
    text = Path("report.html").read_text()
    assert "beats the majority baseline of 50.0%" in told
    assert "probes read the number" in text
    first, *others = re.findall(r"\n  <h2>(.*)</h2>", text)
    assert (first, len(others), {heading[-1] for heading in others}) == ("Findings", 7, {"?"})
    assert "These sentences are generated" in text
    assert "93.6%" in text, "the paper's figure stands beside ours"
    queries = set(re.findall(r"<summary>SQL</summary><pre[^>]*>([^<]+)</pre>", text))
    assert len(queries) > 20
    assert all(cli.rows("sql", html.unescape(query)) for query in queries)


@pytest.mark.thorough
def test_the_provenance_commands_make_the_same_results(filled, model_folder, cli):
    add(filled, "small.conllu", feature="gender")
    ingest(
        filled,
        model_folder(),
        limit=40,
        layers="1",
        conditions="none",
        masks={"mine": "form = 'que'"},
    )
    ingest(filled, model_folder(), limit=8, layers="3", conditions="none,mask_both")
    cli("probe", "regions", "--layer", 1)
    cli("intervene", "words", "layers", "--limit", 4)
    cli("report")
    (commands,) = re.findall(
        r'<pre id="commands">(.*?)</pre>', Path("report.html").read_text(), re.DOTALL
    )
    for command in html.unescape(commands).splitlines():
        cli(*shlex.split(command)[1:], "--db", "again.duckdb")
    for query in (
        "select item_id, condition, round(margin, 2) from predictions",
        "select item_id, intervention from interventions",
        "from probes",
        "select sentence_id, position, layer from activation_refs",
    ):
        assert (
            Warehouse("again.duckdb")
            .query(f"{query} order by all")
            .equals(filled.query(f"{query} order by all"))
        )


def test_a_stopped_job_is_said_to_be_so_until_it_is_resumed(filled, model_folder, monkeypatch):
    def commands():
        return provenance(filled, find_studies(filled)).commands

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(history, "finish", mock.Mock(side_effect=KeyboardInterrupt))
        ingest(filled, model_folder(), layers="none")
    assert [" # stopped" in command for command in commands()] == [False, True, False]
    stopped = commands()[1].partition("  #")[0]
    ingest(filled, model_folder(), layers="none")
    assert commands()[1:-1] == [stopped]


def test_a_model_at_baseline_and_missing_analyses_are_said_to_be_so(studied, model_folder, cli):
    ingest(studied, model_folder(), conditions="none", layers="none")
    report = write_report(studied)
    text = html.unescape(report.path.read_text())
    (sentences,) = (own for study, own in report.findings.items() if study.run == "llama")
    assert "the other results mean little" in sentences[0]
    assert "agreebase probe regions patterns layers sparse --run llama --dataset generated" in text
    assert "agreebase intervene words layers heads erase patch direction --run llama" in text
    (pair,) = studied.query("comparisons").to_dicts()
    assert pair["difference_low"] > 0.2
    assert "< 0.001" in text


def test_figures_and_tables_are_written_with_users_text_kept_as_text(filled, cli):
    name = r"=../50%_of {x} & \input"
    cli("run", "small.conllu", "--dataset", name, "--layers", "none", "--figures", "out")
    files = list(Path("out").iterdir())
    stems = {
        suffix: {file.stem for file in files if file.suffix == suffix}
        for suffix in (".svg", ".pdf", ".csv", ".tex")
    }
    assert stems[".svg"] == stems[".pdf"] != set()
    assert stems[".csv"] == stems[".tex"] >= {"accuracy", "datasets"}
    assert all(file.read_bytes().startswith(b"%PDF") for file in files if file.suffix == ".pdf")
    assert pl.read_csv("out/datasets.csv")["dataset"][0] == f"'{name}"
    assert r"=../50\%\_of \{x\} \& \textbackslash{}input" in Path("out/datasets.tex").read_text()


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


def test_run_names_the_analyses_that_had_too_few_items(filled, cli):
    assert "too few words" in cli("run", "small.conllu", "--layers", "last").stderr
    assert "Too few items for: regions, patterns" in Path("report.html").read_text()
