"""Where the feature can be read: by region, part of speech, slot, layer and dimension."""

from collections.abc import Sequence
from typing import Any, Literal

from agreebase.reports import paper
from agreebase.reports.answers import QueryResult
from agreebase.reports.charts import shapes
from agreebase.reports.charts.accuracy import INTERVAL
from agreebase.reports.charts.plots import (
    BALANCED_ACCURACY,
    ChartFunction,
    Plot,
    Point,
    by_model,
    dots,
    dots_by_run,
    joined,
    need_rows,
    point,
    series_of,
    with_ticks,
)
from agreebase.reports.charts.shapes import REGION_COLOURS, Curves, Heat, Series
from agreebase.reports.formats import Row, counted, percent
from agreebase.reports.study_results import StudyResults

_SHUFFLED = "A cross is the same probe on shuffled labels, where there is nothing to learn."
_MARKS = f"{INTERVAL} A tick is chance. {_SHUFFLED}"
_SLOTS = "b3 is the third word before the controller, and a1 the first after the target."
_SUBSETS = {"all": "", "model_right": ", model right", "model_wrong": ", model wrong"}
_BY_ATTRACTOR = {"no attractor": shapes.BLUE, "attractor": shapes.ORANGE}
_AXIS = "balanced accuracy of the probe"


def _setting(rows: Sequence[Row]) -> str:
    layers = {(row["run"], row["layer"]) for row in rows}
    where = "Split"
    if len({layer for _, layer in layers}) == 1:
        where = f"Layer {rows[0]['layer']}, split"
    elif len(layers) == len(dict(layers)):
        where = "Each run's highest probed layer, split"
    splits = " or ".join(sorted({row["split"] for row in rows}))
    return f"{where} by {splits}; {counted(row['n_test'] for row in rows)} test words."


def _probe(row: Row, **fields: Any) -> Point:
    found = point(
        row,
        BALANCED_ACCURACY,
        "share",
        baseline=row["chance"],
        control=row["balanced_control"],
        **fields,
    )
    return found | {"text": f"{found['text']}; layer {row['layer']}"}


def _balanced(rows: Sequence[Row]) -> list[Row]:
    """Test words of one label give no balanced accuracy."""
    return need_rows(row for row in rows if row["balanced_accuracy"] is not None)


def _by_region(
    results: StudyResults, result: QueryResult, points: list[Point], title: str, note: str
) -> Plot:
    series = (
        by_model(results.answers, points)
        if results.is_together
        else series_of(points, REGION_COLOURS)
    )
    return dots(
        points,
        series,
        "share",
        _AXIS,
        title=title,
        note=f"{_setting(result.rows)} {note}",
        sql=result.sql,
    )


@ChartFunction
def table1(results: StudyResults) -> Plot:
    """Probe accuracy by region, averaged over parts of speech."""
    result = results.probed("regions", "table1", **{"subset": "all"} if results.is_together else {})
    points = [
        _probe(row, label=row["region"] + _SUBSETS[row["subset"]], series=row["region"])
        for row in _balanced(result.rows)
    ]
    return _by_region(
        results, result, points, "From which part of the sentence can the value be read?", _MARKS
    )


@ChartFunction
def probes_by_pos(results: StudyResults) -> Plot:
    """The paper's Figure 4. With several runs, the context alone."""
    result = results.probed(
        "regions", "probes_by_pos", **{"region": "context"} if results.is_together else {}
    )
    points = [
        _probe(row, label=row["upos"] or "untagged", series=row["region"])
        for row in _balanced(result.rows)
    ]
    title = f"From which parts of speech{' of the context' * results.is_together} can it be read?"
    return _by_region(results, result, sorted(points, key=lambda own: own["label"]), title, _MARKS)


def probed_patterns(results: StudyResults, analysis: str) -> list[str]:
    rows = results.probed(
        analysis, "probes_by_slot" if analysis == "patterns" else "probes_by_layer"
    ).rows
    return sorted({row["pattern"] for row in rows if row["pattern"]}, reverse=True)


def _curves(
    result: QueryResult,
    points: Sequence[Point],
    series: tuple[Series, ...],
    x: tuple[str, Literal["slots", "linear", "log"]],
    title: str,
    note: str,
) -> Plot:
    lowest = min(own["low"] or own["estimate"] for own in points)
    shape = Curves(*x, _AXIS, series, 0.4 if lowest >= 0.4 else 0)
    return Plot(
        shape,
        points,
        title,
        f"{note} A band is a 95% interval, and the dashes are chance.",
        result.sql,
        220,
    )


@ChartFunction
def probes_by_slot(results: StudyResults, pattern: str | None = None) -> Plot:
    """The paper's Figures 2 and 5."""
    pattern = pattern or next(iter(probed_patterns(results, "patterns")), None)
    result = results.probed("patterns", "probes_by_slot", pattern=pattern)
    rows = _balanced(result.rows)
    is_parted = not results.is_together and any(row["subset"] != "all" for row in rows)
    points = [
        point(
            row,
            BALANCED_ACCURACY,
            "share",
            x=row["slot"],
            series=row["subset"].replace("_", " "),
            baseline=row["chance"],
        )
        for row in sorted(rows, key=lambda row: row["slot_index"])
        if (row["subset"] != "all") == is_parted
    ]
    colours = _BY_ATTRACTOR | {"all": shapes.BLUE}
    series = (
        by_model(results.answers, points) if results.is_together else series_of(points, colours)
    )
    note = f"{_SLOTS} The values weigh equally. {_setting(rows)}"
    if results.study.phenomenon == "object-participle" and pattern in paper.PATTERN_FIGURES:
        note += f" This is the paper's {paper.PATTERN_FIGURES[pattern]}."
    return _curves(
        result,
        points,
        series,
        ("word", "slots"),
        f"At which word of {pattern} can it be read?",
        note,
    )


@ChartFunction
def probes_by_slot_not_recovered(results: StudyResults, pattern: str | None = None) -> Plot:
    pattern = pattern or next(iter(probed_patterns(results, "patterns")), None)
    result = results.each[0].probed(
        "patterns", "attractors_by_slot", pattern=pattern, items="not recovered"
    )
    rows, names = _balanced(result.rows), list(_BY_ATTRACTOR)
    points = [
        point(
            row,
            BALANCED_ACCURACY,
            "share",
            x=row["slot"],
            series=names[row["has_attractor"]],
            baseline=0.5,
        )
        for row in rows
    ]
    title = f"At which word of {pattern} can it be read, without the recovered items?"
    note = f"{_SLOTS} The values weigh equally. {_setting(rows)}"
    return _curves(result, points, series_of(points, _BY_ATTRACTOR), ("word", "slots"), title, note)


@ChartFunction
def sparse_path(results: StudyResults) -> Plot:
    """The paper's Figure 3."""
    need_rows(results.probed("sparse", "sparse_summary").rows)
    result = results.probed("sparse", "sparse_curve")
    rows = _balanced([row for row in result.rows if row["n_dimensions"] >= 1])
    colours = {
        "these dimensions": shapes.BLUE,
        "all the others": shapes.ORANGE,
        "shuffled labels": shapes.GREY,
    }
    columns = [
        BALANCED_ACCURACY,
        ("balanced_without", "none", "none"),
        ("balanced_control", "none", "none"),
    ]
    points = [
        point(
            {**row, "none": None},
            own,
            "share",
            x=round(row["n_dimensions"], 1),
            series=name,
            baseline=row["chance"] if own == BALANCED_ACCURACY else None,
        )
        for name, own in list(zip(colours, columns, strict=True))[
            : 1 if results.is_together else None
        ]
        for row in rows
        if row[own[0]] is not None
    ]
    series = (
        by_model(results.answers, points) if results.is_together else series_of(points, colours)
    )
    note = f"An L1 penalty selects ever more dimensions of the context's words. {_setting(rows)}"
    return _curves(
        result, points, series, ("dimensions selected", "log"), "How few dimensions suffice?", note
    )


def _layer_map(
    results: StudyResults, column: str, title: str, note: str, pattern: str | None
) -> Plot:
    result = results.probed("layers", "probes_by_layer", pattern=pattern)
    rows = _balanced(result.rows)
    rows.sort(
        key=lambda row: (
            list(REGION_COLOURS).index(row["region"]) if pattern is None else row["slot_index"]
        )
    )
    has_numbers = len({row["layer"] for row in rows}) <= 14
    points = [
        {
            "label": row[column],
            "x": row["layer"],
            "n": row["n_test"],
            "estimate": row["balanced_accuracy"],
        }
        | {
            "text": percent(row["balanced_accuracy"]),
            "cell": round(100 * row["balanced_accuracy"]) if has_numbers else None,
        }
        for row in rows
    ]
    with_ticks(points, has_n=False)
    n_values = len([row for row in results.slice("value").rows if row["value"]])
    shape = Heat(
        "layer (0 is the embeddings)", None, "share", "balanced accuracy", 1 / max(2, n_values), 1
    )
    height = len({own["label"] for own in points}) * (28 if pattern is None else 17)
    return Plot(
        shape, points, title, f"Balanced accuracy, in %. {note}{_setting(rows)}", result.sql, height
    )


@ChartFunction
def probes_by_layer(results: StudyResults) -> Plot:
    """A map of the regions for one run, and the context's curve for several."""
    if not results.is_together:
        return _layer_map(results, "region", "At which layer can it be read?", "", None)
    result = results.probed("layers", "probes_by_layer", region="context")
    points = [
        point(row, BALANCED_ACCURACY, "share", x=row["layer"], baseline=row["chance"])
        for row in _balanced(result.rows)
    ]
    title, x = "At which layer can it be read from the context?", "layer (0 is the embeddings)"
    return _curves(
        result,
        points,
        by_model(results.answers, points),
        (x, "linear"),
        title,
        _setting(result.rows),
    )


@ChartFunction
def probes_by_layer_and_slot(results: StudyResults, pattern: str | None = None) -> Plot:
    pattern = pattern or next(iter(probed_patterns(results, "layers")), "")
    return _layer_map(
        results.each[0], "slot", f"At which layer and word of {pattern}?", f"{_SLOTS} ", pattern
    )


@ChartFunction
def custom_probes(results: StudyResults) -> Plot:
    result = results.probed("custom", "probes_custom")
    points = [
        _probe(
            row, label=joined(f"{row['label']} where {row['predicate']}", f"layer {row['layer']}")
        )
        for row in _balanced(result.rows)
    ]
    return dots_by_run(
        results, result, points, "share", _AXIS, "What do your own probes read?", _MARKS
    )
