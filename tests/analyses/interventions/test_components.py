"""`intervene patch --component`: what is stored, what stays apart, and what the report says."""

import re
from pathlib import Path

import polars as pl
import pytest

from agreebase.analyses import inspect, intervene
from agreebase.ingest import add, generate, ingest
from agreebase.reports import charts, write_report
from agreebase.requests import InterveneRequest, as_units

from support.diagnostics import refused

AUXILIARY = "role = 'auxiliary'"


@pytest.mark.slow
def test_single_units_sets_and_estimates_stay_apart(warehouse, model_folder):
    add(warehouse, generate("twins.conllu", 16, twins=True))
    ingest(warehouse, model_folder(), conditions="none", layers="none")
    options = {"component": "head", "where": AUXILIARY, "limit": 4, "shard_size": 6}
    intervene(warehouse, "patch", **options)
    intervene(warehouse, "patch", component="attention", layer=2, limit=4)
    assert intervene(warehouse, "patch", **options)["patch"][0].n_scores == 0

    with warehouse.unchanging():
        patches = warehouse.query("from patches")
        rows = warehouse.query("from interventions")
        ranking = warehouse.query("attributions")
        curve = warehouse.query("unit_curves")
        assert warehouse.query("swap_effects").is_empty()
    heads = patches.filter(component="head")
    assert len(heads) == len(heads.select("item_id", "layer", "head").drop_nulls().unique()) == 48
    assert heads["control_effect"].null_count() == 0
    roles = set(patches.filter(component="attention")["role"])
    assert roles - {"word before the target"} == {"controller", "relativizer", "auxiliary"}
    controls = {"same_value", "random_units", "top_units_same_value"}
    assert set(rows.filter("is_control")["method"]) == controls
    assert curve["n_units"].to_list() == [1, 2, 4, 8, 12]

    # The set of one is the first of the ranking, in the clusters that it was not ranked on.
    best = ranking.row(0, named=True)
    top = rows.filter(method="top_units", n_units=1)
    alone = top.join(heads.filter(layer=best["layer"], head=best["head"]), "item_id")
    assert len(alone)
    assert alone["effect"].to_list() == pytest.approx(alone["effect_right"].to_list(), abs=1e-4)
    assert (best["n"], ranking["estimate"].abs().arg_max()) == (8, 0)
    assert curve["mean_effect"][0] == pytest.approx(top["effect"].mean())

    with refused("unknown-unit"):
        intervene(warehouse, "patch", component="head", layer=1, units=0)
    with refused("unknown-layer"):
        intervene(warehouse, "patch", component="mlp", layer=0)


@pytest.mark.thorough
def test_more_items_replace_a_curve_and_its_ranking(warehouse, model_folder):
    options = {"component": "neuron", "where": AUXILIARY, "layer": 2, "limit": 4}
    for name, n_items in (("a.conllu", 12), ("b.conllu", 24)):
        add(warehouse, generate(name, n_items, twins=True, seed=n_items), dataset="twins")
        ingest(warehouse, model_folder(), conditions="none", layers="none")
        assert warehouse.query("from interventions")["is_stale"].all()
        intervene(warehouse, "patch", **options)
    rows = warehouse.query("from interventions").filter(method="top_units")
    assert rows["n_units"].value_counts()["count"].to_list() == [4] * 7
    assert not rows["is_stale"].any()
    assert len(warehouse.query("attributions")) == 3 * 48


@pytest.mark.thorough
def test_the_report_says_which_heads_write_the_number_and_how_few_neurons_suffice(warehouse):
    add(warehouse, generate("twins.conllu", 80, twins=True))
    ingest(warehouse, conditions="none", layers="none")
    inspect(warehouse, "attention", limit=20)
    for component in ("mlp", "head", "neuron"):
        intervene(warehouse, "patch", component=component, where=AUXILIARY, limit=30)
    curve = warehouse.query("unit_curves").filter(pl.col("n_units") == 16, component="neuron")
    assert curve["recovery_low"].item() > 10 * abs(curve["random_recovery"].item())
    drawn = [charts.block_patches(warehouse, component="mlp")]
    drawn += [charts.head_patches(warehouse), charts.unit_curve(warehouse)]
    for chart, n_rows in zip(drawn, (5, 30, 13), strict=True):
        chart.to_dict(validate=True)
        assert len(warehouse.query(chart.usermeta["sql"])) == n_rows
    write_report(warehouse, path="report.html")
    page = Path("report.html").read_text("utf-8")
    assert re.search(
        r"write the number .*? each recovers: 5\.4 .*? 5\.4 gives .*? controller", page
    )
    assert re.search(r"all 2,240 neurons recover .*? The top \d+ suffice", page)


def test_units_are_whole_numbers_of_one_blocks_component():
    assert as_units("55, 718,55") == as_units([55, 718]) == (55, 718)
    assert as_units(0) == (0,)
    for wrong in ("1,x", "", [-1], 1.5):
        with refused("bad-number"):
            as_units(wrong)
    for options in ({"component": "neuron"}, {"layer": 1}, {"component": "mlp", "layer": 1}):
        with refused("incomplete-units"):
            InterveneRequest(experiments=("patch",), units=(1,), **options)
