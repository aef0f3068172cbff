"""Where the feature can be read: by region, part of speech, slot, layer and dimension."""

import altair as alt
import polars as pl

from agreebase.database.sqltext import literal
from agreebase.reports import paper
from agreebase.reports.charts import marks
from agreebase.reports.charts.marks import Chart, ChartFunction, curves, estimates, finished, heat, labelled, need_rows
from agreebase.reports.study_results import StudyResults

_MARKS = "Line: 95% interval. Tick: majority baseline. Cross: shuffled labels."
_SUBSETS = {"all": "all", "model_right": "model right", "model_wrong": "model wrong"}


def _setting(rows: pl.DataFrame) -> str:
    layer = f"Layer {rows['layer'][0]}, split" if rows["layer"].n_unique() == 1 else "Split"
    return f"{layer} by {rows['split'][0]}."


@ChartFunction
def table1(results: StudyResults) -> Chart:
    """Probe accuracy by region, averaged over parts of speech."""
    result = results.probed("regions", "table1")
    rows, note = need_rows(result), _MARKS
    if paper.applies(results.study):
        figures = [paper.TABLE1[region][subset] for region, subset in rows.select("region", "subset").rows()]
        rows, note = rows.with_columns(paper=pl.Series(figures)), f"{note} Diamond: {paper.CREDIT}."
    rows = labelled(rows, "region", pl.col("subset").replace(_SUBSETS), n="n_test")
    layers, height = estimates(
        rows,
        value="accuracy",
        x_title="probe accuracy",
        y_title="region, items",
        series="region",
        colours=marks.REGION_COLOURS,
    )
    return finished(layers, result, "Table 1: probes by region", f"{_setting(rows)} {note}", height)


@ChartFunction
def probes_by_pos(results: StudyResults) -> Chart:
    """The paper's Figure 4."""
    result = results.probed("regions", "probes_by_pos")
    rows = need_rows(result).with_columns(label=pl.col("upos").fill_null("untagged")).sort("label", maintain_order=True)
    layers, height = estimates(
        rows,
        value="accuracy",
        x_title="probe accuracy",
        y_title="part of speech",
        series="region",
        colours=marks.REGION_COLOURS,
        is_dodged=True,
    )
    note = f"{_setting(rows)} {_MARKS} {_test_sizes(rows)}"
    return finished(layers, result, "Figure 4: probes by part of speech", note, height)


def _test_sizes(rows: pl.DataFrame) -> str:
    sizes = sorted(rows["n_test"])
    return f"n = {sizes[0]:,}{f' to {sizes[-1]:,}' if sizes[-1] > sizes[0] else ''} test words."


def probed_patterns(results: StudyResults, analysis: str) -> list[str]:
    query = "probes_by_slot" if analysis == "patterns" else "probes_by_layer"
    return results.probed(analysis, query).rows["pattern"].drop_nulls().unique().sort(descending=True).to_list()


def _pattern_filter(results: StudyResults, analysis: str, pattern: str | None) -> str:
    return f"pattern = {literal(pattern or next(iter(probed_patterns(results, analysis)), None))}"


@ChartFunction
def probes_by_slot(results: StudyResults, pattern: str | None = None) -> Chart:
    """The paper's Figures 2 and 5."""
    result = results.probed("patterns", "probes_by_slot", _pattern_filter(results, "patterns", pattern))
    rows = need_rows(result)
    if (rows["subset"] != "all").any():
        rows = rows.filter(pl.col("subset") != "all")
    rows = rows.with_columns(pl.col("subset").str.replace("_", " "))
    x = alt.X(
        "slot:N", sort=rows["slot"].unique(maintain_order=True).to_list(), title="slot", axis=alt.Axis(labelAngle=-50)
    )
    layers = curves(rows, x, "subset", {"no attractor": marks.BLUE, "attractor": marks.ORANGE, "all": marks.BLUE})
    chance = (
        marks.base(rows.select("majority_baseline").head(1))
        .mark_rule(strokeDash=[4, 3])
        .encode(y="majority_baseline:Q")
    )
    figure = (
        paper.PATTERN_FIGURES.get(rows["pattern"][0], "Slots")
        if results.study.phenomenon == "object-participle"
        else "Slots"
    )
    note = f"{_setting(rows)} Values weigh equally; dashes: chance. Bands: 95% intervals. {_test_sizes(rows)}"
    return finished([*layers, chance], result, f"{figure}: {rows['pattern'][0]}", note, 220)


@ChartFunction
def sparse_path(results: StudyResults) -> Chart:
    """The paper's Figure 3."""
    summary = need_rows(results.probed("sparse", "sparse_summary"))
    result = results.probed("sparse", "sparse_curve")
    rows = need_rows(result).filter(pl.col("n_dimensions") >= 1)
    rest = {"ci_low": pl.lit(None, pl.Float64), "ci_high": pl.lit(None, pl.Float64)}
    series = {
        "these dimensions (L1)": rows,
        "all the others": rows.with_columns(accuracy="accuracy_without", **rest).drop_nulls("accuracy"),
        "shuffled labels": rows.with_columns(accuracy="control_accuracy", **rest),
    }
    rows = pl.concat(own.with_columns(probe=pl.lit(name)) for name, own in series.items())
    x = alt.X(
        "n_dimensions:Q",
        scale=alt.Scale(type="log", nice=False),
        title="dimensions selected",
        axis=alt.Axis(tickCount=5),
    )
    layers = curves(
        rows.drop("accuracy_without"),
        x,
        "probe",
        dict(zip(series, (marks.BLUE, marks.ORANGE, marks.GREY), strict=True)),
    )
    baseline = (
        marks.base(rows.select("majority_baseline").head(1))
        .mark_rule(strokeDash=[4, 3])
        .encode(y="majority_baseline:Q")
    )
    note = (
        f"{_setting(summary)} Context words; means over seeds. Band: 95% interval. Dashes: "
        f"majority baseline. {_test_sizes(rows)}"
    )
    return finished([*layers, baseline], result, "Figure 3: the L1 path", note, 220)


def _layer_map(results: StudyResults, column: str, title: str, condition: str) -> Chart:
    result = results.probed("layers", "probes_by_layer", condition)
    rows = need_rows(result)
    order = (
        list(marks.REGION_COLOURS)
        if column == "region"
        else rows.sort("slot_index")["slot"].unique(maintain_order=True).to_list()
    )
    n_values = results.query(f"select count(distinct value) from predictions where {results.study.sql()}").rows.item()
    colour = alt.Color(
        "balanced_accuracy:Q",
        scale=alt.Scale(scheme="blues", domain=[1 / max(2, n_values), 1], clamp=True),
        legend=alt.Legend(title="balanced accuracy", format=".0%", gradientLength=150, titleFontWeight="normal"),
    )
    x = alt.X("layer:O", title="layer (0: the embeddings)", axis=alt.Axis(labelAngle=0, labelOverlap=True))
    text = "balanced_accuracy" if rows["layer"].n_unique() <= 14 else None
    layers = heat(rows.drop_nulls("balanced_accuracy"), x, alt.Y(f"{column}:N", sort=order, title=column), colour, text)
    note = f"{_setting(rows)} Balanced accuracy in %; intervals are in the tooltips. {_test_sizes(rows)}"
    return finished(
        layers,
        result,
        title.format(pattern=rows["pattern"][0]),
        note,
        rows[column].n_unique() * (28 if column == "region" else 17),
    )


@ChartFunction
def probes_by_layer(results: StudyResults) -> Chart:
    return _layer_map(results, "region", "Probes by layer and region", "pattern is null")


@ChartFunction
def probes_by_layer_and_slot(results: StudyResults, pattern: str | None = None) -> Chart:
    return _layer_map(results, "slot", "By layer: {pattern}", _pattern_filter(results, "layers", pattern))


@ChartFunction
def custom_probes(results: StudyResults) -> Chart:
    result = results.probed("custom", "probes_custom")
    rows = need_rows(result).rename({"label": "predicts"})
    rows = labelled(rows, pl.format("{} where {}, layer {}", "predicts", "predicate", "layer"), n="n_test")
    layers, height = estimates(rows, value="accuracy", x_title="probe accuracy", y_title="probe")
    return finished(layers, result, "Custom probes", _MARKS, height)
