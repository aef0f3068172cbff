import runpy
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from agreebase import AgreebaseError, Warehouse
from agreebase.analyses import contrast, slice_accuracy
from agreebase.analyses.cell_means import Part, infer
from agreebase.ingest import add, ingest
from agreebase.reports.charts.designs import cell_plot, effect_plot

from support.planted import Notes, plant, stimuli

EXAMPLE = Path(__file__).parents[2] / "examples/attraction"
FIGURES = ("estimate", "ci_low", "ci_high", "p_value")


@pytest.fixture
def designed(warehouse):
    add(warehouse, stimuli(12), factors="a,b", within="frame", language="en")
    return warehouse


def margins_of(n_frames, seed=0):
    random = np.random.default_rng(seed)
    return (
        3 * random.normal(size=(n_frames, 1)) + random.normal(size=(n_frames, 4)) + [0, 0.5, 1, 3]
    )


def t_test(values):
    test = stats.ttest_1samp(values, 0)
    return pytest.approx((values.mean(), *test.confidence_interval(), test.pvalue), rel=1e-4)


def test_each_effect_is_a_paired_t_test_and_slice_has_the_same_cells(designed):
    plant(designed, (margins := margins_of(12)).ravel())
    found, (xp, xq, yp, yq) = contrast(designed), margins.T
    terms = {
        row[:3]: row[3:] for row in found.select("term", "level", "reference", *FIGURES).rows()
    }
    assert terms["a", "y", "x"] == t_test((yp + yq - xp - xq) / 2)
    assert terms["b", "q", "p"] == t_test((xq + yq - xp - yp) / 2)
    assert terms["a:b", "y:q", "x:p"] == t_test((yq - yp) - (xq - xp))
    assert found.select("n", "n_clusters").rows() == [(12, 12)] * 4 + [(48, 12)] * 3
    assert found["p_adjusted"].drop_nulls().min() == pytest.approx(3 * found["p_value"].min())
    reversed_effect = contrast(designed, references={"a": "y"}).filter(term="a")
    assert reversed_effect.select("level", "estimate").row(0) == (
        "x",
        pytest.approx(-terms["a", "y", "x"][0]),
    )

    sliced = slice_accuracy(designed, "a")
    by_frame = stats.ttest_1samp((xp + xq) / 2, 0).confidence_interval()
    assert sliced.select("margin_low", "margin_high").row(0) == pytest.approx(by_frame, abs=0.01)
    for measure, columns in (
        ("margin", ("mean_margin", "margin_low", "margin_high")),
        ("accuracy", ("accuracy", "ci_low", "ci_high")),
    ):
        cells = contrast(designed, "a", measure=measure).filter(term="mean").select(FIGURES[:3])
        assert cells.to_numpy() == pytest.approx(sliced.select(columns).to_numpy())


def test_with_no_frames_the_variance_is_welchs(warehouse):
    add(warehouse, stimuli(12), within="", language="en")
    plant(warehouse, margins := margins_of(12).ravel())
    row = contrast(warehouse, "item_id > 9 as late").filter(term="late").row(0, named=True)
    welch = stats.ttest_ind(margins[9:], margins[:9], equal_var=False)
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(welch.statistic), 8))
    half = stats.sem(margins) * stats.t.ppf(0.975, 47)
    assert slice_accuracy(warehouse).select(
        pl.col("margin_high") - pl.col("mean_margin")
    ).item() == pytest.approx(half, rel=1e-3)


def test_with_one_frame_or_an_empty_cell_it_says_so(designed):
    plant(designed, np.abs(margins_of(12)).ravel() * ([-1] + [1] * 47))
    at_ceiling = contrast(designed, measure="accuracy").drop_nulls("reference")
    assert (at_ceiling["p_value"] > 0.5).all()
    for options, why in (
        ({"where": "frame < 1"}, "only one frame"),
        ({"where": "a = 'x' or b = 'p'"}, "y:q, which is empty"),
    ):
        effects = contrast(designed, **options).drop_nulls("reference")
        assert effects["note"].str.contains(why).all()
        assert effects["ci_low"].count() == effects["p_value"].count() == 0


def test_a_small_cell_that_happens_to_be_perfect_is_no_finding():
    items = pl.DataFrame(
        {"cluster_id": np.arange(1006), "design_cell": np.repeat([0, 1], [1000, 6])}
    )
    counts = items.with_columns(n=1, total=(pl.col("cluster_id") >= 50).cast(pl.Float64))
    (effect,) = infer(counts, [[Part(0, arm=0, sign=-1), Part(1, arm=1)]], is_accuracy=True)
    assert effect.p_value > 0.5


def test_runs_families_and_masks_are_factors_on_the_items_that_all_have(designed):
    margins, notes = margins_of(12), Notes()
    plant(designed, margins.ravel(), "small")
    large = margins + margins_of(12, 1)
    plant(designed, large.ravel()[:44], "large", family="big")
    plant(designed, large.ravel()[:44] + 2, "large2", family="big")
    plant(designed, large.ravel(), "small", "mask")
    assert set(contrast(designed)["run"]) == {"small", "large", "large2"}
    change = (large - margins) @ [-0.5, -0.5, 0.5, 0.5]
    found = contrast(designed, "a,run", runs=["small", "large"], progress=notes)
    assert found["run"].count() == 0
    assert found.filter(term="a:run").select(FIGURES).row(0) == t_test(-change[:11])
    assert "4 of 92 figures are left out" in notes.text
    by_family = contrast(designed, "family").filter(term="family")["estimate"].item()
    assert by_family == pytest.approx((margins - large - 1)[:11].mean())
    for options in (
        {"factors": "a,condition"},
        {"factors": "a", "where": "condition in ('none', 'mask')"},
    ):
        assert contrast(designed, runs="small", **options).filter(term="a:condition").select(
            FIGURES
        ).row(0) == t_test(-change)
    with pytest.raises(AgreebaseError, match="only within one family"):
        contrast(designed, "run = 'large' as is_large")


def test_natural_items_take_attractors_as_a_factor(studied, cli):
    rows = cli.rows("contrast", "--factors", "n_attractors,value")
    means = dict(
        studied.query(
            "select n_attractors || ':' || value, avg(margin) from unmasked group by all"
        ).rows()
    )
    assert {
        row["level"]: row["estimate"] for row in rows if row["term"] == "mean"
    } == pytest.approx(means)
    assert "--factors n_attractors" in cli.error("contrast")
    assert "cells" in cli.error("contrast", "--factors", "item_id")
    assert "--surprisal" in cli.error("contrast", "--measure", "surprisal")


SAP = "item,Main clause subject number,condition,disambPosition,Sentence\n" + "".join(
    f"{item},plural,UNAGREE,4,Then the {noun}s sleeps here.\n{item},singular,AGREE,4,Then the {noun} sleeps here.\n"
    for item, noun in enumerate(["cat", "dog", "bird", "horse", "cow"])
)


def test_surprisal_at_the_verb_is_the_same_from_pairs_and_from_single_sentences(
    warehouse, model_folder
):
    Path("sap.csv").write_text(SAP)
    design = {"factors": "condition", "within": "item", "language": "en"}
    add(warehouse, "sap.csv", dataset="pairs", **design)
    add(
        warehouse,
        "sap.csv",
        dataset="single",
        columns="sentence=Sentence,region=disambPosition",
        **design,
    )
    ingest(warehouse, model_folder(), layers="none", surprisal=True)
    bits = warehouse.query(
        "select surprisal from word_scores where dataset = 'single' and position = 4 order by sentence_id"
    )
    wrong, right = bits.to_numpy().reshape(-1, 2).T
    effects = contrast(warehouse, measure="surprisal").drop_nulls("reference")
    assert effects["term"].to_list() == ["grammaticality", "extra.condition"]
    assert effects.select(FIGURES).row(1) == t_test(wrong - right)
    assert effects.select(FIGURES).row(0) == pytest.approx(effects.select(FIGURES).row(1), abs=1e-4)


def test_the_example_goes_from_its_stimuli_to_a_figure_and_a_table(model_folder, monkeypatch, cli):
    monkeypatch.setattr(sys, "argv", ["study.py", str(model_folder()), str(model_folder("gpt2"))])
    runpy.run_path(str(EXAMPLE / "study.py"))
    assert "mismatch, singular" in Path("attraction.svg").read_text()
    effects = pl.read_csv("effects.csv").filter(term="attractor", run="gpt2")
    margins = Warehouse("attraction.duckdb").query(
        "select margin from unmasked where run = 'gpt2' order by item_id"
    )
    assert effects.select(FIGURES).row(0) == t_test(
        margins.to_numpy().reshape(32, 4) @ [-0.5, 0.5, -0.5, 0.5]
    )
    told = cli(
        "contrast", "-o", "a.png", "-o", "a.tex", "--db", "attraction.duckdb", env={"COLUMNS": "80"}
    )
    assert max(map(len, told.stdout.splitlines())) <= 80
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "(mismatch - match) x (singular - plural)" in Path("a.tex").read_text()


def test_a_files_odd_columns_leave_the_contrast_as_it_is(warehouse):
    frames = np.repeat([*map(str, range(4)), "NA", "NA"], 4)
    own = {
        "family": ["f"] * 24,
        "step": [1] * 24,
        "Size": [0.5, 2] * 12,
        "gap": ["NA", "wide"] * 12,
    }
    (added,) = add(
        warehouse,
        stimuli(6, frame=frames, **own),
        factors="a,size,gap",
        within="frame",
        language="en",
    )
    assert "gap has NA as a level" in str(added)
    plant(warehouse, margins_of(6).ravel())
    plant(warehouse, [None], "idle")
    found = contrast(
        warehouse,
        "size",
        references={"size": 2},
        runs=["model", "idle"],
        progress=(notes := Notes()),
    )
    assert found.select("level", "reference", "n_clusters").row(-1) == ("0.5", "2.0", 4 + 8)
    assert "The run idle is left out" in notes.text
    assert slice_accuracy(warehouse)["n_frames"].item() == 4 + 8
    assert slice_accuracy(warehouse, within="")["n_frames"].item() == 24


def test_each_effect_has_a_row_of_its_own_and_no_rounding_error(warehouse):
    coded = {"a": [0, 0, 1, 1] * 6, "b": [0, 1] * 12, "mean": [0] * 8 + [1] * 8 + [2] * 8}
    add(warehouse, stimuli(6, **coded), language="en")
    plant(warehouse, [1] * 24)
    found = contrast(warehouse, "a::integer,b,mean", measure="accuracy")
    effects = found.drop_nulls("reference")
    assert set(effects["estimate"]) == {0}
    assert len({own["label"] for own in effect_plot(found.to_dicts()).points}) == len(effects)
    assert cell_plot(found.to_dicts()).title.endswith("by a::integer, b and mean")
