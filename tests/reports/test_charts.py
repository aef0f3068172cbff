import json

import altair as alt

from agreebase.analyses import intervene, probe
from agreebase.analyses.interventions import direction
from agreebase.ingest import add
from agreebase.reports import charts
from agreebase.reports.plots import dot_plot

from support.diagnostics import refused
from support.planted import plant


def test_every_chart_is_valid_and_its_sql_gives_its_rows(studied, monkeypatch):
    monkeypatch.setattr(direction, "N_STEPS", 8)
    probe(studied, "custom", where="upos = 'NOUN'", label="gender", max_words=300)
    probe(studied, "custom", where="role = 'controller'", test_where="role = 'target'")
    intervene(studied, "direction", limit=60)
    with studied.write() as connection:
        connection.execute("update items set n_heuristics = item_id % 6")
    with studied.unchanging():
        tested_apart = {"learning_curve", "block_patches", "head_patches", "unit_curve"}
        for name in set(charts.__all__) - tested_apart:
            chart = getattr(charts, name)(studied)
            assert isinstance(chart, alt.LayerChart)
            assert "tooltip" in json.dumps(chart.to_dict(validate=True))
            assert len(studied.query(chart.usermeta["sql"]))


def test_a_chart_takes_more_than_5000_rows():
    points = [{"label": "one", "n": 1, "estimate": 0.5} for _ in range(6000)]
    chart = dot_plot(points, (), "share", "accuracy", title="", note="", sql="").chart()
    (values,) = chart.to_dict(validate=False)["datasets"].values()
    assert len(values) == 6000


def test_a_chart_never_pools_studies(filled):
    add(filled, "small.conllu", feature="gender")
    plant(filled, [1] * 48)
    with refused("ambiguous-study"):
        charts.accuracy_overall(filled)
    with refused("no-such-study"):
        charts.accuracy_overall(filled, feature="person")
    with refused("nothing-to-draw"):
        charts.table2(filled, feature="gender")
    assert "gender" in charts.accuracy_overall(filled, feature="gender").usermeta["sql"]
