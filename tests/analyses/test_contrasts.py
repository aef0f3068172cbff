"""The means and effects of a design, against scipy's tests."""

import runpy
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from agreebase import Warehouse
from agreebase.analyses import contrast, slice_accuracy
from agreebase.analyses.cell_means import Part, infer
from agreebase.analyses.contrasts import answer_contrast
from agreebase.ingest import add, generate, ingest
from agreebase.reports.sections.design import cell_plot, effect_plot
from agreebase.requests import ContrastRequest

from support.diagnostics import Listener, codes, refused
from support.planted import plant, stimuli

EXAMPLE = Path(__file__).parents[2] / "examples/attraction"
FIGURES = ("estimate", "ci_low", "ci_high", "p_value")


@pytest.fixture
def designed(warehouse):
    """Twelve frames of the design a x b, not yet scored."""
    add(warehouse, stimuli(12), factors="a,b", within="frame", language="en")
    return warehouse


def margins_of(n_frames, seed=0):
    """Return margins of the shape (frame, cell), which differ much between the frames."""
    random = np.random.default_rng(seed)
    of_frames = 3 * random.normal(size=(n_frames, 1))
    return of_frames + random.normal(size=(n_frames, 4)) + [0, 0.5, 1, 3]


def t_test(values):
    """Return the `FIGURES` of a one-sample t-test."""
    test = stats.ttest_1samp(values, 0)
    return pytest.approx((values.mean(), *test.confidence_interval(), test.pvalue), rel=1e-4)


def figures_of(rows, **term):
    (figures,) = rows.filter(**term).select(FIGURES).rows()
    return figures


def test_each_effect_is_a_paired_t_test(designed):
    margins = margins_of(12)
    plant(designed, margins.ravel())
    xp, xq, yp, yq = margins.T
    rows = contrast(designed)
    assert figures_of(rows, term="a", level="y", reference="x") == t_test((yp + yq - xp - xq) / 2)
    assert figures_of(rows, term="b", level="q", reference="p") == t_test((xq + yq - xp - yp) / 2)
    interaction = figures_of(rows, term="a:b", level="y:q", reference="x:p")
    assert interaction == t_test((yq - yp) - (xq - xp))
    assert rows["n", "n_clusters"].rows() == [(12, 12)] * 4 + [(48, 12)] * 3
    assert rows["p_adjusted"].min() == pytest.approx(3 * rows["p_value"].min())

    rows = contrast(designed, references={"a": "y"})
    assert figures_of(rows, term="a", level="x") == t_test((xp + xq - yp - yq) / 2)


def test_a_slice_has_the_same_cells(designed):
    margins = margins_of(12)
    plant(designed, margins.ravel())
    sliced = slice_accuracy(designed, "a")
    by_frame = stats.ttest_1samp(margins[:, :2].mean(axis=1), 0).confidence_interval()
    assert sliced["margin_low", "margin_high"].row(0) == pytest.approx(by_frame, abs=0.01)
    for measure, columns in (
        ("margin", ("mean_margin", "margin_low", "margin_high")),
        ("accuracy", ("accuracy", "ci_low", "ci_high")),
    ):
        cells = contrast(designed, "a", measure=measure).filter(term="mean").select(FIGURES[:3])
        assert cells.to_numpy() == pytest.approx(sliced.select(columns).to_numpy())


def test_with_no_frames_the_variance_is_welchs(warehouse):
    add(warehouse, stimuli(12), within="", language="en")
    margins = margins_of(12).ravel()
    plant(warehouse, margins)
    effect = contrast(warehouse, "item_id > 9 as late").filter(term="late")
    welch = stats.ttest_ind(margins[9:], margins[:9], equal_var=False)
    assert effect["p_value"].item() == pytest.approx(2 * stats.t.sf(abs(welch.statistic), 8))

    mean, high = slice_accuracy(warehouse)["mean_margin", "margin_high"].row(0)
    assert high - mean == pytest.approx(stats.sem(margins) * stats.t.ppf(0.975, 47), rel=1e-3)


def test_with_one_frame_or_an_empty_cell_it_says_so(designed):
    margins = np.abs(margins_of(12)).ravel()
    margins[0] *= -1
    plant(designed, margins)
    at_ceiling = contrast(designed, measure="accuracy").drop_nulls("reference")
    assert (at_ceiling["p_value"] > 0.5).all()
    for where, why in {"frame < 1": "one frame", "a = 'x' or b = 'p'": "y:q"}.items():
        effects = contrast(designed, where=where).drop_nulls("reference")
        assert effects["note"].str.contains(why).all()
        assert effects["ci_low"].count() == effects["p_value"].count() == 0


def test_a_small_cell_that_happens_to_be_perfect_is_no_finding():
    items = pl.DataFrame(
        {"cluster_id": np.arange(1006), "design_cell": np.repeat([0, 1], [1000, 6])}
    )
    counts = items.with_columns(n=1, total=(pl.col("cluster_id") >= 50).cast(pl.Float64))
    (effect,) = infer(counts, [[Part(0, arm=0, sign=-1), Part(1, arm=1)]], is_accuracy=True)
    assert effect.p_value > 0.5


@pytest.mark.slow
def test_runs_families_and_masks_are_factors_on_the_items_that_all_have(designed):
    small = margins_of(12)
    large = small + margins_of(12, seed=1)
    plant(designed, small.ravel(), "small")
    plant(designed, large.ravel()[:44], "large", family="big")
    plant(designed, large.ravel()[:44] + 2, "large2", family="big")
    plant(designed, large.ravel(), "small", "mask")
    assert set(contrast(designed)["run"]) == {"small", "large", "large2"}

    change = (large - small) @ [-0.5, -0.5, 0.5, 0.5]
    answer = answer_contrast(designed, ContrastRequest(factors="a,run", runs=("small", "large")))
    assert answer.rows["run"].count() == 0
    assert figures_of(answer.rows, term="a:run") == t_test(-change[:11])
    assert codes(answer.diagnostics) == ["unshared-stimuli"]
    assert "4 of 92" in answer.diagnostics[0]

    by_family = contrast(designed, "family").filter(term="family")["estimate"].item()
    assert by_family == pytest.approx((small - large - 1)[:11].mean())
    with refused("unlike-runs-averaged"):
        contrast(designed, "run = 'large' as is_large")

    for factors, where in (("a,condition", None), ("a", "condition in ('none', 'mask')")):
        rows = contrast(designed, factors, where=where, runs="small")
        assert figures_of(rows, term="a:condition") == t_test(-change)


@pytest.mark.slow
def test_natural_items_take_attractors_as_a_factor(warehouse, cli):
    add(warehouse, generate("a.conllu", 100))
    plant(warehouse, np.random.default_rng(0).normal(size=100))
    rows = pl.DataFrame(cli.rows("contrast", "--factors", "n_attractors,value"))
    means = rows.filter(term="mean").drop_nulls("estimate")["level", "estimate"]
    expected = warehouse.query(
        "select n_attractors || ':' || value, avg(margin) from unmasked group by all"
    )
    assert dict(means.rows()) == pytest.approx(dict(expected.rows()))
    assert cli.refusal("contrast") == "no-factors"
    assert "--surprisal" in cli.error("contrast", "--measure", "surprisal")


@pytest.mark.slow
def test_a_contrast_that_cannot_be_made_says_why(designed):
    with refused("no-predictions"):
        contrast(designed)
    plant(designed, margins_of(12).ravel())
    for code, options in {
        "too-many-cells": {"factors": "item_id, frame"},
        "nothing-matches": {"where": "frame < 0"},
        "all-left-out": {"factors": "nullif(a, a)"},
        "unknown-factor": {"references": {"c": "x"}},
        "unknown-level": {"references": {"a": "z"}},
        "unknown-choice": {"measure": "rank"},
    }.items():
        with refused(code):
            contrast(designed, **options)

    add(designed, stimuli(1), dataset="unscored", language="en")
    listener = Listener()
    assert set(contrast(designed, progress=listener)["dataset"]) == {"stimuli"}
    assert listener.codes == ["dataset-left-out"]


@pytest.mark.slow
def test_surprisal_at_the_verb_is_the_same_from_pairs_and_from_single_sentences(
    warehouse, model_folder
):
    lines = ["item,Main clause subject number,condition,disambPosition,Sentence"]
    for item, noun in enumerate(["cat", "dog", "bird", "horse", "cow"]):
        lines.append(f"{item},plural,UNAGREE,4,Then the {noun}s sleeps here.")
        lines.append(f"{item},singular,AGREE,4,Then the {noun} sleeps here.")
    Path("sap.csv").write_text("\n".join(lines))
    design = {"factors": "condition", "within": "item", "language": "en"}
    add(warehouse, "sap.csv", dataset="pairs", **design)
    columns = "sentence=Sentence,region=disambPosition"
    add(warehouse, "sap.csv", dataset="single", columns=columns, **design)
    ingest(warehouse, model_folder(), layers="none", conditions="none", surprisal=True)

    bits = warehouse.query(
        "select surprisal from word_scores where dataset = 'single' and position = 4 "
        "order by sentence_id"
    )
    wrong, right = bits.to_numpy().reshape(-1, 2).T
    effects = contrast(warehouse, measure="surprisal").drop_nulls("reference")
    assert effects["term"].to_list() == ["grammaticality", "extra.condition"]
    of_pairs, of_sentences = effects.select(FIGURES).rows()
    assert of_sentences == t_test(wrong - right)
    assert of_pairs == pytest.approx(of_sentences, abs=1e-4)


@pytest.mark.thorough
def test_the_example_goes_from_its_stimuli_to_a_figure_and_a_table(model_folder, monkeypatch, cli):
    monkeypatch.setattr(sys, "argv", ["study.py", str(model_folder()), str(model_folder("gpt2"))])
    runpy.run_path(str(EXAMPLE / "study.py"))
    assert "Parallel lines" in Path("attraction.svg").read_text()
    margins = Warehouse("attraction.duckdb").query(
        "select margin from unmasked where run = 'gpt2' order by item_id"
    )
    by_frame = margins.to_numpy().reshape(32, 4) @ [-0.5, 0.5, -0.5, 0.5]
    assert figures_of(pl.read_csv("effects.csv"), term="attractor", run="gpt2") == t_test(by_frame)

    outputs = ["-o", "a.png", "-o", "a.tex"]
    result = cli("contrast", *outputs, "--db", "attraction.duckdb", env={"COLUMNS": "80"})
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "& mismatch, singular &" in Path("a.tex").read_text()


def test_a_files_odd_columns_leave_the_contrast_as_it_is(warehouse):
    columns = {
        "frame": np.repeat(["0", "1", "2", "3", "NA", "NA"], 4),
        "family": ["f"] * 24,
        "step": [1] * 24,
        "Size": [0.5, 2] * 12,
        "gap": ["NA", "wide"] * 12,
    }
    design = {"factors": "a,size,gap", "within": "frame"}
    (added,) = add(warehouse, stimuli(6, **columns), language="en", **design)
    assert "gap has NA" in str(added)
    plant(warehouse, margins_of(6).ravel())
    plant(warehouse, [None], "idle")

    listener = Listener()
    options = {"references": {"size": 2}, "runs": ["model", "idle"]}
    rows = contrast(warehouse, "size", progress=listener, **options)
    assert rows["level", "reference", "n_clusters"].row(-1) == ("0.5", "2.0", 4 + 8)
    assert listener.codes == ["run-left-out"]
    assert slice_accuracy(warehouse)["n_frames"].item() == 4 + 8
    assert slice_accuracy(warehouse, within="")["n_frames"].item() == 24


def test_each_effect_has_a_row_of_its_own_and_no_rounding_error(warehouse):
    coded = {"a": [0, 0, 1, 1] * 6, "b": [0, 1] * 12, "mean": [0] * 8 + [1] * 8 + [2] * 8}
    add(warehouse, stimuli(6, **coded), language="en")
    plant(warehouse, [1] * 24)
    rows = contrast(warehouse, "a::integer,b,mean", measure="accuracy")
    effects = rows.drop_nulls("reference")
    assert set(effects["estimate"]) == {0}
    assert len({point["label"] for point in effect_plot(rows.to_dicts()).points}) == len(effects)
    assert cell_plot(rows.to_dicts()).title.endswith("by a::integer, b and mean")
