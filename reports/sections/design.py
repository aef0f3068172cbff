"""What do the factors of the design do?

This section has the contrast of each dataset that declares a design. Its charts also draw the
results of `slice_accuracy` and `contrast` outside the report.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import altair as alt
import polars as pl

from agreebase.analyses.contrasts import answer_contrast
from agreebase.analyses.slices import levels_in_order, slice_keys
from agreebase.analyses.stats import ALPHA
from agreebase.datasets import GRAMMATICALITY, Design, stored_designs
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.reports.data import QueryCache, QueryResult, StudyResults, items_name, matching
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import Row, Unit, in_words, p_value
from agreebase.reports.interaction import interaction_plots
from agreebase.reports.item_filters import contrasted_items
from agreebase.reports.plots import (
    INTERVAL,
    OVER_FRAMES,
    NothingToDrawError,
    Plot,
    Point,
    dot_plot,
    joined,
    make_point,
    series_by_model,
    series_of,
)
from agreebase.reports.readable import (
    MEASURE_TITLES,
    contrast_statistic,
    estimate_of,
    factors_of,
    is_effect,
    level_name,
    slice_statistic,
)
from agreebase.reports.sections import (
    Columns,
    Figure,
    Panel,
    Section,
    Table,
    html,
    joint_study,
    make_table,
)
from agreebase.requests import ContrastRequest

_INTRODUCTION = """
<p>In the dataset {{ name }}, the items vary in {{ in_words(design.factors) }}.
{% if design.within %}Those that agree in the column <code>{{ design.within }}</code> were made from
one <em>frame</em>, and the intervals allow for that. {% endif %}A main effect is the difference
between two levels of a factor, averaged over the other factors. An interaction is the difference
between two such differences.</p>
"""

_MOST_EFFECTS = 3
"""Only this many of a design's findings count as essential."""
_MOST_ROWS = 400
_ITEM_COLUMNS = ("dataset", "phenomenon", "feature")
_STUDY_COLUMNS = (*_ITEM_COLUMNS, "score")
_RUN_FACTORS = ("run", "family", "model")


# Queries


class _Contrast(NamedTuple):
    command: str
    rows: list[Row]
    notes: list[Diagnostic]


def declared_designs(cache: QueryCache) -> dict[str, Design]:
    """Return the designs that have factors, by dataset."""
    designs = cache.once(stored_designs, lambda: stored_designs(cache.warehouse))
    return {dataset: design for dataset, design in designs.items() if design.factors}


def _contrast(cache: QueryCache, dataset: str, design: Design) -> _Contrast:
    runs = dict.fromkeys(study.run for study in cache.latest if study.dataset == dataset)
    request = ContrastRequest(
        datasets=(dataset,),
        runs=tuple(runs),
        measure="surprisal" if GRAMMATICALITY in design.factors else "margin",
    )
    command = cache.terms.requests([request])
    try:
        answer = answer_contrast(cache.warehouse, request)
    except AgreebaseError as error:
        return _Contrast(command, [], [error.diagnostic])
    return _Contrast(command, list(answer.rows.to_dicts()), list(answer.diagnostics))


# Charts


def slice_chart(rows: pl.DataFrame, measure: str = "accuracy") -> alt.LayerChart:
    """Draw a slice with its intervals, and with a colour for each run.

    Args:
        rows: The result of `slice_accuracy`, with no pivot.
        measure: "accuracy", "margin" or "effect".
    """
    statistic = slice_statistic(measure)
    records = rows.to_dicts()
    sliced_by = [name for name in slice_keys(rows) if name not in ("run", *_STUDY_COLUMNS)]
    keys = [*_varying(records), *sliced_by]
    ranks = {}
    for name in keys:
        ranks[name] = {str(level): rank for rank, level in enumerate(levels_in_order(rows, name))}
    points = []
    for row in sorted(records, key=lambda row: [ranks[name][str(row[name])] for name in keys]):
        has_baseline = measure == "accuracy" and row["majority_baseline"] != 1
        baseline = row["majority_baseline"] if has_baseline else None
        label = joined(*(row[name] for name in keys)) or "all"
        points.append(make_point(row, statistic, label=label, baseline=baseline))
    title = _title("Accuracy" if measure == "accuracy" else f"Mean {measure}", sliced_by)
    note = _constants(records)
    note += OVER_FRAMES if (rows["n_frames"] < rows["n"]).any() else INTERVAL
    if any(point["baseline"] for point in points):
        note += " A tick is the majority baseline."
    return _plot_by_run(points, statistic.unit, MEASURE_TITLES[measure], title, note, None).chart()


def contrast_chart(rows: pl.DataFrame) -> alt.VConcatChart:
    """Draw the result of `contrast`: the cells' means, and the effects below them.

    With two factors or more the means are an interaction plot, if there is room for one.
    """
    records = rows.to_dicts()
    means = interactions(records) or [cell_plot(records)]
    charts = [plot.chart() for plot in (*means, effect_plot(records))]
    config = charts[0].config
    for chart in charts:
        chart.config = alt.Undefined
        chart.usermeta = alt.Undefined
        chart.title["frame"] = "group"
    apart = alt.Resolve(scale=alt.ScaleResolveMap(color="independent", shape="independent"))
    return alt.VConcatChart(vconcat=charts, config=config, spacing=30, resolve=apart)


def _factors(rows: Sequence[Row]) -> list[str]:
    return max((factors_of(row["term"]) for row in rows if is_effect(row)), key=len)


def interactions(rows: Sequence[Row], cache: QueryCache | None = None) -> list[Plot]:
    """Return the interaction plots of two factors or more. The arguments are `cell_plot`'s."""
    factors = _factors(rows)
    cells = [row for row in rows if not is_effect(row)]
    if len(factors) < 2 or any(len(row["level"].split(":")) != len(factors) for row in cells):
        return []
    along, of_lines, *further = sorted(factors, key=lambda name: name in _RUN_FACTORS)
    studies = [name for name in ("run", *_varying(rows)) if any(row[name] for row in cells)]
    points = []
    for row in cells:
        levels = dict(zip(factors, row["level"].split(":"), strict=True))
        panel = joined(
            *(row[name] for name in studies), *(f"{name} = {levels[name]}" for name in further)
        )
        lists = cache and contrasted_items(cache, row, factors)
        fields = {"x": levels[along], "series": levels[of_lines], "label": panel}
        points.append(make_point(row, contrast_statistic(row), lists=lists, **fields))
    measure = rows[0]["measure"]
    return interaction_plots(
        points,
        (along, of_lines),
        contrast_statistic(cells[0]).unit,
        MEASURE_TITLES[measure],
        title=_title(f"Mean {measure}", factors),
        note=f"{_constants(rows)}Parallel lines mean no interaction. An upright line is a 95% "
        "interval, over frames.",
        panel_title=", ".join([*studies, *further]),
    )


def cell_plot(rows: Sequence[Row], cache: QueryCache | None = None) -> Plot:
    """Plot the means of a contrast's cells. If the run is a factor, it still gives the colours.

    Args:
        rows: All the rows of the contrast.
        cache: The report whose colours the models are to have, if there is one.
    """
    factors = _factors(rows)
    cells = [row for row in rows if not is_effect(row)]
    # A level may have a colon of its own, and then the cells' names cannot be taken apart.
    can_split = all(len(row["level"].split(":")) == len(factors) for row in cells)
    run_factor = None
    if can_split:
        run_factor = next((name for name in factors if name in _RUN_FACTORS), None)
    varying = _varying(rows)
    points = []
    for row in cells:
        levels = row["level"].split(":") if can_split else [row["level"]]
        run = levels.pop(factors.index(run_factor)) if run_factor else row["run"]
        label = joined(*(row[name] for name in varying), *levels) or "all"
        lists = cache and contrasted_items(cache, row, factors)
        points.append(make_point(row, contrast_statistic(row), label=label, run=run, lists=lists))
    measure = rows[0]["measure"]
    return _plot_by_run(
        points,
        contrast_statistic(cells[0]).unit,
        MEASURE_TITLES[measure],
        _title(f"Mean {measure}", [name for name in factors if name != run_factor]),
        _constants(rows) + OVER_FRAMES,
        None if run_factor else cache,
    )


def effect_plot(rows: Sequence[Row], cache: QueryCache | None = None) -> Plot:
    """Plot a contrast's main effects and interactions. The arguments are those of `cell_plot`."""
    effects = [row for row in rows if is_effect(row)]
    varying = _varying(rows)
    points = []
    for row in effects:
        effect = f"{' × '.join(factors_of(row['term']))}: {level_name(row, '−', '×')}"
        label = joined(*(row[name] for name in varying), effect)
        lists = cache and contrasted_items(cache, row, factors_of(row["term"]))
        points.append(make_point(row, contrast_statistic(row), label=label, lists=lists))
    note = OVER_FRAMES
    if any(point["low"] is None for point in points):
        note += " One with no line cannot be told: see the table."
    unit = contrast_statistic(effects[0]).unit
    axis_title = f"effect on the {MEASURE_TITLES[rows[0]['measure']]}"
    return _plot_by_run(points, unit, axis_title, "Effects", note, cache)


def _title(measure: str, columns: Sequence[str]) -> str:
    return f"{measure} by {in_words(columns)}" if columns else measure


def _varying(rows: Sequence[Row]) -> list[str]:
    return [name for name in _STUDY_COLUMNS if len({row[name] for row in rows}) > 1]


def _constants(rows: Sequence[Row]) -> str:
    """Return the start of a note, which names the items that all the rows are about."""
    if not rows:
        return ""
    varying = _varying(rows)
    names = [rows[0][name] for name in _ITEM_COLUMNS if name not in varying and rows[0][name]]
    return f"{', '.join(names)}. " if names else ""


def _plot_by_run(
    points: list[Point],
    unit: Unit,
    axis_title: str,
    title: str,
    note: str,
    cache: QueryCache | None,
) -> Plot:
    if not points:
        raise NothingToDrawError("There are no rows to draw.")
    if len(points) > _MOST_ROWS and cache is None:
        raise AgreebaseError(
            f"A chart holds {_MOST_ROWS} rows, and this has {len(points):,}. Use bins, or ",
            Option("where"),
            ".",
            code="too-many-rows-to-draw",
        )
    points = [point | {"series": point["run"]} for point in points]
    if points[0]["run"] is None:
        return dot_plot(points, (), unit, axis_title, title=title, note=note, sql="")
    series = series_by_model(cache, points) if cache else series_of(points)
    return dot_plot(points, series, unit, axis_title, title=title, note=note, sql="")


# Tables


def _effects_table(command: str, rows: Sequence[Row]) -> Table:
    columns: Columns = {
        "run": "run",
        "effect": lambda row: " × ".join(factors_of(row["term"])),
        "levels": lambda row: level_name(row, "−", "×"),
        f"{MEASURE_TITLES[rows[0]['measure']]} [95% interval]": estimate_of,
        "p": lambda row: p_value(row["p_value"]),
        "p (Holm)": lambda row: p_value(row["p_adjusted"]),
        "frames": "n_clusters",
        "note": "note",
    }
    effects = QueryResult(command, [row for row in rows if is_effect(row)])
    return make_table("effects", "The effects of the design", effects, columns)


# Findings


def design_findings(rows: Sequence[Row]) -> list[Finding]:
    """Return a finding for each effect of a contrast, over all its runs. Clear ones come first."""
    by_effect = defaultdict(list)
    for row in rows:
        if is_effect(row) and row["p_value"] is not None:
            by_effect[row["term"], row["level"]].append(row)
    n_effects = Counter(term for term, _ in by_effect)
    findings = []
    for rank, of_runs in enumerate(sorted(by_effect.values(), key=lambda rows: not _clear(rows))):
        text = _effect_in_words(of_runs, is_one_of_several=n_effects[of_runs[0]["term"]] > 1)
        weight = Weight.ESSENTIAL if rank < _MOST_EFFECTS else Weight.MINOR
        findings.append(Finding(text, "design_effects", weight))
    return findings


def _clear(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["p_adjusted"] < ALPHA]


def _effect_in_words(rows: list[Row], *, is_one_of_several: bool) -> str:
    """Word one effect, given its row in each run. The figure is that with the least p."""
    strongest = min(rows, key=lambda row: row["p_value"])
    factors = factors_of(strongest["term"])
    measure = strongest["measure"]
    is_clear = bool(_clear(rows))
    if is_clear:
        text = _direction(strongest)
    elif len(factors) > 1:
        text = f"The factors {in_words(factors)} show no clear interaction on the {measure}"
        if is_one_of_several:
            text += f" for {level_name(strongest)}"
    else:
        text = f"{_change(strongest)} has no clear effect on the {measure}"
    figure = estimate_of(strongest)
    if len({row["run"] for row in rows}) > 1:
        text += f" {_in_which_runs(rows, strongest)}"
        figure = f"{strongest['run']}: {figure}"
    if not is_clear and strongest["p_value"] < ALPHA:
        text += ", given how many were tested"
    return f"{text} ({figure})."


def _in_which_runs(rows: list[Row], strongest: Row) -> str:
    clear = _clear(rows)
    if not clear:
        return "in any run"
    alike = [row["run"] for row in clear if row["estimate"] * strongest["estimate"] > 0]
    opposed = [row["run"] for row in clear if row["run"] not in alike]
    text = "in every run" if len(alike) == len(rows) else f"in {in_words(alike)}"
    if opposed:
        text += f", but the opposite holds in {in_words(opposed)}"
    return text


def _change(row: Row) -> str:
    return f"Changing {row['term']} from {row['reference']} to {row['level']}"


def _direction(row: Row) -> str:
    """Word a clear effect. An interaction says how the first factor's effect varies with others."""
    factors = factors_of(row["term"])
    measure = row["measure"]
    is_negative = row["estimate"] < 0
    if len(factors) == 1:
        return f"{_change(row)} {'lowers' if is_negative else 'raises'} the {measure}"
    sign = "negative" if is_negative else "positive"
    levels = row["level"].split(":")
    references = row["reference"].split(":")
    if not len(factors) == len(levels) == len(references):  # A level has a colon of its own.
        interaction = f"The interaction of {in_words(factors)} on the {measure}"
        return f"{interaction} is {sign} for {level_name(row)}"
    if len(factors) == 2:
        subject = f"the effect of changing {factors[0]} from {references[0]} to {levels[0]}"
    else:
        subject = f"the interaction of {in_words(factors[:-1])}"
    return (
        f"The factors {in_words(factors)} interact on the {measure}: {subject} is more {sign} "
        f"where {factors[-1]} is {levels[-1]} than where it is {references[-1]}"
    )


# The section


def _fill(panel: Panel, results: StudyResults) -> None:
    cache = results.cache
    dataset = results.study.dataset
    design = declared_designs(cache).get(dataset)
    if design is None:
        return
    contrast = cache.once((_contrast, dataset), lambda: _contrast(cache, dataset, design))
    name = items_name(results.study, cache.studies)
    panel.introduction = html(_INTRODUCTION, name=name, design=design)
    panel.source_label = "Command"
    panel.notes += contrast.notes

    same_items = {
        column: getattr(results.study, column)
        for column in ("phenomenon", "feature")
        if column not in design.factors
    }
    rows = matching(contrast.rows, same_items)
    if not rows:
        return
    owner = joint_study(results)
    lines = interactions(rows, cache)
    plots = {
        f"design_interaction-{number}" if number > 1 else "design_interaction": plot
        for number, plot in enumerate(lines, 1)
    }
    plots["design_cells"] = replace(cell_plot(rows, cache), label_title="cell")
    plots["design_effects"] = replace(effect_plot(rows, cache), label_title="effect")
    for name, plot in plots.items():
        is_minor = name == "design_cells" and bool(lines)
        panel.figures.append(
            Figure(name, owner, replace(plot, sql=contrast.command), None, is_minor)
        )
    panel.add_table(owner, _effects_table(contrast.command, rows))
    panel.summary += [
        finding._replace(study=results.latest.study) for finding in design_findings(rows)
    ]
    for study in results.studies:
        panel.add_findings(study, design_findings(matching(rows, {"run": [None, study.run]})))


SECTION = Section(
    "design", "What do the factors of the design do?", fill_items=_fill, is_above_chooser=True
)
