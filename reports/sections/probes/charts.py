"""Charts of where the value can be read: by region, part of speech, slot, layer and dimension."""

from collections.abc import Sequence
from typing import Any

from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.reports.data import QueryResult, StudyResults, predicate, select_from
from agreebase.reports.formats import BALANCED_ACCURACY, Row, Statistic, counted, percent
from agreebase.reports.plots import (
    CHANCE_AND_CONTROL,
    EQUAL_WEIGHTS,
    INTERVAL,
    MOST_NUMBERED_COLUMNS,
    ChartFunction,
    Plot,
    Point,
    dot_plot,
    joined,
    make_point,
    n_labels,
    need_rows,
    series_by_run,
    series_of,
    set_ticks,
)
from agreebase.reports.sections.probes.findings import (
    CENTRED_ACCURACY,
    REFITTED_ACCURACY,
    tested_words,
)
from agreebase.reports.shapes import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    REGION_COLOURS,
    Curves,
    Heat,
    Series,
    XScale,
)

_MARKS = f"{INTERVAL} {CHANCE_AND_CONTROL}"
_SLOTS = "b3 is the third word before the controller, and a1 the first after the target."
_AXIS = "balanced accuracy of the probe"
_LAYER_AXIS = "layer (0 is the embeddings)"
_SUBSETS = {"all": "", "model_right": ", model right", "model_wrong": ", model wrong"}
_SLOT_COLOURS = {"no attractor": BLUE, "attractor": ORANGE, "all": BLUE}
_PATH_COLOURS = {"these dimensions": BLUE, "all the others": ORANGE, "shuffled labels": GREY}
_PATH_CONTROLS = {
    "all the others": Statistic("share", "balanced_without"),
    "shuffled labels": Statistic("share", "balanced_control"),
}
_TRANSFERS = {
    "as it is": (BALANCED_ACCURACY, ORANGE),
    "centred": (CENTRED_ACCURACY, BLUE),
    "fitted there": (REFITTED_ACCURACY, GREEN),
}
_CENTRING = "Centring moves the test words' centre to that of the words that the probe knows."
_AT_ANY_LAYER = ("layers", "custom", "transfer")
_PAPER_FIGURES = dict(zip(PAPER_PATTERNS, ("Figure 2", "Figure 5"), strict=True))


# Queries


def shown_analyses(results: StudyResults) -> list[Row]:
    """Return one study's rows of `agreebase_probe_analyses` that the report shows.

    Of each kind it shows the analysis that had the most items, split by sentence if there is a
    choice, at the highest layer. But custom probes are shown at any layer, and maps of the layers
    at all those that have the most sentences.
    """
    rows = results.rows(
        f"from agreebase_probe_analyses where {results.cache.scope_sql} "
        "order by n_items desc, split, layer desc"
    )
    best: dict[str, Row] = {}
    shown = []
    for row in rows:
        analysis = row["analysis"]
        if analysis == "layers" and row["layer"] not in results.fullest_layers:
            continue
        first = best.setdefault(analysis, row)
        has_shown_layer = row["layer"] == first["layer"] or analysis in _AT_ANY_LAYER
        if row["split"] == first["split"] and has_shown_layer:
            shown.append(row)
    return shown


def probed(results: StudyResults, analysis: str, name: str, **wanted: Any) -> QueryResult:
    """Return the rows of a named query, for each run's shown analyses of one kind.

    Args:
        results: The studies.
        analysis: The kind, such as "regions".
        name: The named query.
        wanted: A filter on any other columns.
    """
    rows: list[Row] = []
    of_each_run = []
    for single in results.each:
        shown = [row for row in shown_analyses(single) if row["analysis"] == analysis]
        if shown:
            setting = {"split": shown[0]["split"], "layer": sorted({row["layer"] for row in shown})}
            rows += single.named(name, **setting, **wanted).rows
            of_each_run.append(predicate({"run": single.study.run, **setting}))
    items = predicate(results.items_filter | wanted)
    runs = "\n        or ".join(of_each_run) or "false"
    return QueryResult(select_from(name, f"{items}\n    and ({runs})"), rows)


def probed_patterns(results: StudyResults, analysis: str) -> list[str]:
    """Return the patterns whose slots the analysis "patterns" or "layers" has probed."""
    name = "probes_by_slot" if analysis == "patterns" else "probes_by_layer"
    rows = probed(results, analysis, name).rows
    return sorted({row["pattern"] for row in rows if row["pattern"]}, reverse=True)


# What the charts share


def _drawable(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that have a balanced accuracy, which test words of one label do not give."""
    return need_rows(row for row in rows if row["balanced_accuracy"] is not None)


def _setting(rows: Sequence[Row]) -> str:
    """Say at which layer, and on how many words, these probes were tested."""
    probed_at = {(row["run"], row["layer"]) for row in rows}
    if len({layer for _, layer in probed_at}) == 1:
        where = f"Layer {rows[0]['layer']}, split"
    elif len({run for run, _ in probed_at}) == len(probed_at):
        where = "Each run's highest probed layer, split"
    else:
        where = "Split"
    splits = " or ".join(sorted({row["split"] for row in rows}))
    return f"{where} by {splits}; {counted(row['n_test'] for row in rows)} test words."


def _dot(row: Row, **fields: Any) -> Point:
    """Return a probe's point, with its chance and its control."""
    control = row["balanced_control"]
    dot = make_point(row, BALANCED_ACCURACY, baseline=row["chance"], control=control, **fields)
    dot["text"] += f"; layer {row['layer']}"
    return dot


def _region_plot(
    results: StudyResults, result: QueryResult, points: list[Point], title: str, label_title: str
) -> Plot:
    series = series_by_run(results, points, REGION_COLOURS)
    note = f"{_setting(result.rows)} {_MARKS}"
    return dot_plot(
        points,
        series,
        "share",
        _AXIS,
        title=title,
        note=note,
        sql=result.sql,
        label_title=label_title,
        series_title="region",
    )


def _curve_plot(
    points: Sequence[Point],
    series: tuple[Series, ...],
    x_title: str,
    x_scale: XScale,
    *,
    title: str,
    note: str,
    sql: str,
) -> Plot:
    lowest = min(point["low"] or point["estimate"] for point in points)
    shape = Curves(x_title, x_scale, _AXIS, series, 0.4 if lowest >= 0.4 else 0)
    note = f"{note} A band is a 95% interval, and the dashes are chance."
    return Plot(shape, points, title, note, sql, 220)


def _layer_map(results: StudyResults, pattern: str | None, title: str) -> Plot:
    """Return one study's map of layers by a pattern's slots, or by regions if there is none."""
    result = probed(results, "layers", "probes_by_layer", pattern=pattern)
    rows = _drawable(result.rows)
    note = "Balanced accuracy, in %."
    if pattern is None:
        rows.sort(key=lambda row: list(REGION_COLOURS).index(row["region"]))
    else:
        rows.sort(key=lambda row: row["slot_index"])
        note += f" {_SLOTS}"
    has_numbers = len({row["layer"] for row in rows}) <= MOST_NUMBERED_COLUMNS
    points = [
        {
            "label": row["region"] if pattern is None else row["slot"],
            "x": row["layer"],
            "n": row["n_test"],
            "estimate": row["balanced_accuracy"],
            "text": percent(row["balanced_accuracy"]),
            "cell": round(100 * row["balanced_accuracy"]) if has_numbers else None,
        }
        for row in rows
    ]
    set_ticks(points, has_n=False)
    n_values = sum(1 for row in results.slice("value").rows if row["value"])
    chance = 1 / max(2, n_values)
    shape = Heat(_LAYER_AXIS, None, "share", "balanced accuracy", chance, 1)
    height = n_labels(points) * (28 if pattern is None else 17)
    return Plot(
        shape,
        points,
        title,
        f"{note} {_setting(rows)}",
        result.sql,
        height,
        label_title="region" if pattern is None else "word",
    )


# The charts


@ChartFunction
def probes_by_region(results: StudyResults) -> Plot:
    """Draw the probes' accuracy by region, averaged over parts of speech: the paper's Table 1."""
    wanted = {"subset": "all"} if results.has_several_runs else {}
    result = probed(results, "regions", "table1", **wanted)
    points = [
        _dot(row, label=row["region"] + _SUBSETS[row["subset"]], series=row["region"])
        for row in _drawable(result.rows)
    ]
    title = "From which part of the sentence can the value be read?"
    return _region_plot(results, result, points, title, "region and items")


@ChartFunction
def probes_by_pos(results: StudyResults) -> Plot:
    """Draw the probes' accuracy by part of speech: the paper's Figure 4.

    With several runs, it has the context alone.
    """
    if results.has_several_runs:
        result = probed(results, "regions", "probes_by_pos", region="context")
        title = "From which parts of speech of the context can it be read?"
    else:
        result = probed(results, "regions", "probes_by_pos")
        title = "From which parts of speech can it be read?"
    points = [
        _dot(row, label=row["upos"] or "untagged", series=row["region"])
        for row in _drawable(result.rows)
    ]
    points.sort(key=lambda point: point["label"])
    return _region_plot(results, result, points, title, "part of speech")


@ChartFunction
def probes_by_slot(results: StudyResults, pattern: str | None = None) -> Plot:
    """Draw the probes' accuracy at each word of a `pattern`: the paper's Figures 2 and 5.

    For one run, the items with and without an attractor are apart where they can be.
    """
    pattern = pattern or next(iter(probed_patterns(results, "patterns")), None)
    result = probed(results, "patterns", "probes_by_slot", pattern=pattern)
    rows = _drawable(result.rows)
    drawn = [row for row in rows if row["subset"] != "all"]
    if results.has_several_runs or not drawn:
        drawn = [row for row in rows if row["subset"] == "all"]
    points = []
    for row in sorted(drawn, key=lambda row: row["slot_index"]):
        subset = row["subset"].replace("_", " ")
        points.append(
            make_point(row, BALANCED_ACCURACY, x=row["slot"], series=subset, baseline=row["chance"])
        )
    series = series_by_run(results, points, _SLOT_COLOURS)
    title = f"At which word of {pattern} can it be read?"
    note = f"{_SLOTS} {EQUAL_WEIGHTS} {_setting(rows)}"
    if results.study.phenomenon == "object-participle" and pattern in _PAPER_FIGURES:
        note += f" This is the paper's {_PAPER_FIGURES[pattern]}."
    return _curve_plot(points, series, "word", "slots", title=title, note=note, sql=result.sql)


@ChartFunction
def probes_by_slot_not_recovered(results: StudyResults, pattern: str | None = None) -> Plot:
    """Draw one run's `probes_by_slot`, without the items recovered from a parser's mistakes."""
    pattern = pattern or next(iter(probed_patterns(results, "patterns")), None)
    result = probed(
        results.each[0], "patterns", "attractors_by_slot", pattern=pattern, items="not recovered"
    )
    rows = _drawable(result.rows)
    points = []
    for row in rows:
        subset = "attractor" if row["has_attractor"] else "no attractor"
        points.append(
            make_point(row, BALANCED_ACCURACY, x=row["slot"], series=subset, baseline=0.5)
        )
    series = series_of(points, _SLOT_COLOURS)
    title = f"At which word of {pattern} can it be read, without the recovered items?"
    note = f"{_SLOTS} {EQUAL_WEIGHTS} {_setting(rows)}"
    return _curve_plot(points, series, "word", "slots", title=title, note=note, sql=result.sql)


@ChartFunction
def sparse_path(results: StudyResults) -> Plot:
    """Draw the probes' accuracy by the number of dimensions selected: the paper's Figure 3."""
    need_rows(probed(results, "sparse", "sparse_summary").rows)
    result = probed(results, "sparse", "sparse_curve")
    rows = _drawable([row for row in result.rows if row["n_dimensions"] >= 1])
    curves = {"these dimensions": BALANCED_ACCURACY}
    if not results.has_several_runs:
        curves |= _PATH_CONTROLS
    points = []
    for name, statistic in curves.items():
        for row in rows:
            if row[statistic.value] is not None:
                x = round(row["n_dimensions"], 1)
                baseline = None if name in _PATH_CONTROLS else row["chance"]
                points.append(make_point(row, statistic, x=x, series=name, baseline=baseline))
    return _curve_plot(
        points,
        series_by_run(results, points, _PATH_COLOURS),
        "dimensions selected",
        "log",
        title="How few dimensions suffice?",
        note=f"An L1 penalty selects ever more dimensions of the context's words. {_setting(rows)}",
        sql=result.sql,
    )


@ChartFunction
def probes_by_layer(results: StudyResults) -> Plot:
    """Draw a map of layers by regions for one run, or the context's curve for several."""
    if not results.has_several_runs:
        return _layer_map(results, None, "At which layer can it be read?")
    sql, rows = probed(results, "layers", "probes_by_layer", region="context")
    points = [
        make_point(row, BALANCED_ACCURACY, x=row["layer"], baseline=row["chance"])
        for row in _drawable(rows)
    ]
    series = series_by_run(results, points)
    title = "At which layer can it be read from the context?"
    note = _setting(rows)
    return _curve_plot(points, series, _LAYER_AXIS, "linear", title=title, note=note, sql=sql)


@ChartFunction
def probes_by_layer_and_slot(results: StudyResults, pattern: str | None = None) -> Plot:
    """Draw one run's map of layers by the words of a `pattern`."""
    pattern = pattern or next(iter(probed_patterns(results, "layers")), "")
    return _layer_map(results.each[0], pattern, f"At which layer and word of {pattern}?")


@ChartFunction
def custom_probes(results: StudyResults) -> Plot:
    """Draw the accuracy of each probe whose words and label the user chose."""
    sql, rows = probed(results, "custom", "probes_custom")
    points = [
        _dot(row, label=joined(f"{row['label']} where {row['predicate']}", f"layer {row['layer']}"))
        for row in _drawable(rows)
    ]
    series = series_by_run(results, points)
    title = "What do your own probes read?"
    return dot_plot(
        points, series, "share", _AXIS, title=title, note=_MARKS, sql=sql, label_title="probe"
    )


@ChartFunction
def transfer_by_slot(results: StudyResults, pattern: str | None = None) -> Plot:
    """Draw one run's matrix of slots: where a probe was fitted, by where it is tested."""
    results = results.each[0]
    pattern = pattern or next(iter(probed_patterns(results, "patterns")), None)
    result = probed(results, "patterns", "transfer_by_slot", pattern=pattern)
    rows = _drawable(result.rows)
    by_place = {}
    for row in rows:
        point = make_point(row, CENTRED_ACCURACY, label=row["slot"], x=row["test_slot"])
        point["text"] += (
            f"; as it is {percent(row['balanced_accuracy'])}"
            f"; random directions reach {percent(row['random_high'])}"
        )
        by_place[row["slot_index"], row["test_slot_index"]] = point
        diagonal = make_point(row, REFITTED_ACCURACY, label=row["test_slot"], x=row["test_slot"])
        by_place[row["test_slot_index"], row["test_slot_index"]] = diagonal
    points = [by_place[place] for place in sorted(by_place)]
    chance = min(row["chance"] for row in rows)
    for point in points:
        point["cell"] = round(100 * point["estimate"])
    set_ticks(points, has_n=False)
    shape = Heat(
        "tested at",
        "fitted at",
        "share",
        "balanced accuracy, centred",
        0,
        1,
        middle=chance,
        has_names_across=True,
    )
    title = f"Do the words of {pattern} share one code?"
    note = (
        "Balanced accuracy once centred, in %. The diagonal is each slot's own probe. "
        f"{_CENTRING} b1 is the word before the controller, and a1 the one after the target. "
        f"{_setting(rows)}"
    )
    return Plot(shape, points, title, note, result.sql, n_labels(points) * 24)


@ChartFunction
def transfer_custom(results: StudyResults) -> Plot:
    """Draw one run's custom probes on the other words that the user chose to test them on."""
    sql, rows = probed(results.each[0], "transfer", "transfer_custom")
    points = []
    for row in _drawable(rows):
        sides = f"{row['label']} from {row['predicate']} to {tested_words(row).replace('`', '')}"
        label = joined(sides, f"layer {row['layer']}")
        for name, (statistic, _) in _TRANSFERS.items():
            control = row["balanced_control"] if statistic == BALANCED_ACCURACY else None
            point = make_point(
                row, statistic, label=label, series=name, baseline=row["chance"], control=control
            )
            if statistic == CENTRED_ACCURACY:
                point["text"] += f"; random directions reach {percent(row['random_high'])}"
            points.append(point)
    series = series_of(points, {name: colour for name, (_, colour) in _TRANSFERS.items()})
    title = "Do your own probes read other words?"
    note = f"{_MARKS} {_CENTRING}"
    return dot_plot(
        points,
        series,
        "share",
        _AXIS,
        title=title,
        note=note,
        sql=sql,
        label_title="transfer",
        series_title="reading",
    )
