"""A report of too many studies has the earlier checkpoints in its curves alone."""

import html
import json
import re

import pytest

from agreebase.ingest import add, derive
from agreebase.reports import page, sections, write_report
from agreebase.reports.sections import accuracy, probes, training

from support.diagnostics import codes
from support.planted import plant, stimuli


@pytest.fixture
def trained(warehouse, monkeypatch):
    """Four checkpoints on datasets of 20 and 40 items. That of step 30 lacks half of the second."""
    monkeypatch.setattr(training, "MOST_STUDIES_IN_FULL", 3)
    monkeypatch.setattr(page, "SECTIONS", [training.SECTION, accuracy.SECTION])
    add(warehouse, stimuli(5), dataset="short", within="", language="en")
    add(warehouse, stimuli(10), dataset="long", within="", language="en")
    half = [1, -1] * 10
    plant(warehouse, half + [-1] * 40, "s0", family="trained")
    plant(warehouse, half + half + half, "s10", family="trained")
    plant(warehouse, half + half, "s30", family="trained")
    plant(warehouse, [1] * 20 + half + half, "s100", family="trained")
    with warehouse.write() as connection:
        connection.execute("update runs set step = run[2:]::integer")
    return warehouse


def data_of(text):
    return json.loads(re.search(r' id="data">(.*?)</script>', text, re.DOTALL)[1])


def points_of(chart, *names):
    places = [chart["columns"].index(name) for name in names]
    return [tuple(row[place] for place in places) for row in chart["rows"]]


@pytest.mark.slow
def test_the_curves_have_every_checkpoint_and_the_rest_has_the_last(trained, read_report):
    _, text = read_report(trained, "training", "accuracy")
    data = data_of(text)
    assert [group["runs"] for group in data["groups"]] == [["s100"], ["s100"]]
    overall = data["charts"]["overall_curve"]
    # Each dataset weighs the same, and a step that lacks one has no mean.
    assert points_of(overall, "x", "estimate") == [(0, 0.25), (10, 0.5), (100, 0.75)]
    assert "trained at step 30" in " ".join(overall["heading"]["subtitle"])
    assert points_of(data["charts"]["each_curve"], "label", "x", "estimate") == [
        *[("short", step, 0.5) for step in (0, 10, 30)],
        ("short", 100, 1),
        ("long", 0, 0),
        ("long", 10, 0.5),
        ("long", 100, 0.5),
    ]
    assert "agreebase report --run s30 -o checkpoint.html" in text
    assert "The run s0" in text, "its provenance stays"
    shown_sql = re.search(r'id="overall_curve".*?<pre[^>]*>([^<]+)', text, re.DOTALL)[1]
    assert trained.query(html.unescape(shown_sql))["accuracy"].to_list() == [0.25, 0.5, None, 0.75]


@pytest.mark.slow
def test_a_control_set_is_not_in_the_mean_beside_its_source(trained, read_report, monkeypatch):
    monkeypatch.setattr(page, "SECTIONS", [training.SECTION])
    derive(trained, "permuted", dataset="short")
    with trained.write() as connection:
        connection.execute(
            "insert into scores select scores.* replace (items.item_id as item_id, "
            "-1 as logp_correct) from scores inner join items on scores.item_id = source_item_id"
        )
    charts = data_of(read_report(trained, "training")[1])["charts"]
    assert points_of(charts["overall_curve"], "x", "estimate") == [
        (0, 0.25),
        (10, 0.5),
        (100, 0.75),
    ]
    assert ("short-permuted", 100, 0) in points_of(charts["each_curve"], "label", "x", "estimate")


@pytest.mark.thorough
def test_what_is_left_out_is_told_and_named_runs_are_in_full(trained):
    report = write_report(trained)
    assert {study.run for study in report.findings} == {"s100"}
    assert report.overview[-1].code == "checkpoints-in-curves"
    assert [(caveat.code, caveat.about.runs) for caveat in report.caveats] == [
        ("unscored-items", ("s30",))
    ]
    named = write_report(trained, runs=["s0", "s10"])
    assert [study.run for study in named.findings] == ["s0", "s0", "s10", "s10"]


@pytest.mark.slow
def test_among_many_datasets_a_gap_points_to_its_own_report(trained, monkeypatch):
    monkeypatch.setattr(sections, "MOST_SETS_CHECKED", 1)
    monkeypatch.setattr(page, "SECTIONS", [probes.SECTION])
    gaps = write_report(trained).gaps
    assert codes(gaps) == ["not-probed", "not-probed"]
    (request,) = gaps[0].remedy.requests
    assert (request.command, request.runs, request.datasets) == ("report", ("s100",), ("short",))
