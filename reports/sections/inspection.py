"""Where do the heads look, and when does the choice appear? The results of `inspect`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

from agreebase.analyses.inspection import check_inspection
from agreebase.analyses.stats import ALPHA
from agreebase.diagnostics import Diagnostic
from agreebase.reports.data import QueryResult, StudyResults, predicate
from agreebase.reports.findings import Finding, Verdict, Weight, judge_study
from agreebase.reports.formats import BALANCED_EFFECT, Row, Statistic, counted, percent
from agreebase.reports.listings import Listing, Subset, items_of, with_attractors
from agreebase.reports.plots import (
    BANDS,
    EQUAL_WEIGHTS,
    MOST_NUMBERED_COLUMNS,
    ChartFunction,
    Plot,
    Point,
    make_point,
    n_labels,
    need_rows,
    series_of,
    set_ticks,
)
from agreebase.reports.sections import (
    Columns,
    Panel,
    Section,
    Table,
    by_obstacle,
    gap,
    make_table,
    obstructed,
    unchecked_gap,
)
from agreebase.reports.sections.interventions.charts import head_conditions, head_effects
from agreebase.reports.shapes import LINE_HEIGHT, Curves, Heat
from agreebase.requests import InspectionName, InspectRequest

_INTRODUCTION = """
<p>A head's <em>attention</em> is the share of its weight that it gives to each word, here as the
target is predicted. Looking is not using: only masking or patching a head shows that the choice
rests on it. A head is named by its block and its number, as 5.4. The <em>logit lens</em> reads the
margin from each layer, as if that were the last. An early layer may hold what the output layer
cannot yet read.</p>
"""

WEIGHT = Statistic("share", "mean", "mean_low", "mean_high", "df")
_SHIFT = Statistic("points", "effect", "effect_low", "effect_high", "effect_df")
_MARGIN = Statistic("change", "mean_margin", "margin_low", "margin_high", "df")
_BEND = Statistic("change", "effect", "effect_low", "effect_high", "effect_df")

_LEVELS = {"all": "all items", "0": "no attractor", "1": "one attractor", "2+": "several"}
_N_HEADS_LISTED = 10
_CURVE_HEIGHT = 220
_BANDS = f"{EQUAL_WEIGHTS} {BANDS}"
_IN_LENS = Subset("that were read with the logit lens", "lens", "true")

Words = Literal["controller", "attractors", "relativizer"]


def head_name(row: Row) -> str:
    """Return the head of a row of `attention_by_head`, as block.head."""
    return f"{row['layer']}.{row['head']}"


def _heads(results: StudyResults, words: str = "controller") -> QueryResult:
    return results.named("attention_by_head", query="prediction", measure=words)


def heads_by_weight(results: StudyResults) -> list[Row]:
    """Return a row for each of one study's heads, from that which gives some role most weight."""
    rows = results.named("attention_by_head", query="prediction").rows
    by_name: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: (row["measure"] == "entropy", -row["mean"])):
        by_name.setdefault(head_name(row), row)
    return list(by_name.values())


# Charts


def _attended_items(row: Row) -> Listing:
    """Return the items of a row of `attention_by_head`, with their words shaded by its head."""
    words = row["measure"]
    where = f"{predicate({'query': row['query']})} and on_{words} is not null"
    subset = Subset(f"with stored attention to the {words}", "head_attention", where)
    return items_of(row, subset=subset, shade=head_name(row))


def _items_in_lens(row: Row) -> Listing:
    return items_of(row, levels=with_attractors(row["attractors"]), subset=_IN_LENS)


def _head_map(shape: Heat, points: list[Point], title: str, note: str, sql: str) -> Plot:
    set_ticks(points, has_n=False)
    n_blocks = n_labels(points)
    if len(points) <= n_blocks * MOST_NUMBERED_COLUMNS:
        for point in points:
            point["cell"] = round(100 * point["estimate"])
    note = f"{note} {EQUAL_WEIGHTS} Each head has {counted(point['n'] for point in points)}."
    return Plot(shape, points, title, note, sql, n_blocks * (24 if n_blocks < 10 else LINE_HEIGHT))


@ChartFunction
def attention_map(
    results: StudyResults,
    words: Words = "controller",
    query: Literal["prediction", "target", "wrong"] = "prediction",
) -> Plot:
    """Draw a map of the weight that each of a run's heads gives to some `words` from a `query`."""
    sql, rows = results.each[0].named("attention_by_head", query=query, measure=words)
    points = [
        make_point(row, WEIGHT, label=row["layer"], x=row["head"], lists=_attended_items(row))
        for row in need_rows(rows)
    ]
    most = max(point["estimate"] for point in points) or 1
    source = {
        "prediction": "as the target is predicted",
        "target": "from the correct form",
        "wrong": "from the wrong form",
    }
    note = (
        f"The mean weight, in %, {source[query]}. Even attention would give "
        f"{percent(rows[0]['even_weight'])}."
    )
    shape = Heat("head", "block", "share", "weight", 0, most)
    return _head_map(shape, points, f"Which heads attend to the {words}?", note, sql)


@ChartFunction
def attention_shifts(results: StudyResults) -> Plot:
    """Draw a map of how an attractor moves the weight that each head gives to the controller."""
    sql, rows = _heads(results.each[0])
    points = [
        make_point(
            row,
            _SHIFT,
            label=row["layer"],
            x=row["head"],
            n=row["n_compared"],
            lists=_attended_items(row),
        )
        for row in need_rows(row for row in rows if row["effect"] is not None)
    ]
    reach = max(abs(point["estimate"]) for point in points) or 1
    note = (
        "The weight on the controller in the items with an attractor, minus that in the items with "
        "none, in points. Those items may differ in other ways too, such as length."
    )
    shape = Heat("head", "block", "points", "change of weight", -reach, reach)
    return _head_map(shape, points, "Which heads does an attractor draw away?", note, sql)


@ChartFunction
def masked_heads(results: StudyResults, condition: str) -> Plot:
    """Draw `head_effects` to stand beside the map of attention."""
    plot = head_effects.plot(results, condition)
    return replace(plot, title=f"And which heads use the words that {condition} hides?")


def _layer_curves(points: list[Point], axis_title: str, title: str, note: str, sql: str) -> Plot:
    for point in points:
        point["baseline"] = 0
    layers = tuple(sorted({point["x"] for point in points}))
    shape = Curves("layer", "linear", axis_title, series_of(points), x_values=layers, unit="change")
    return Plot(shape, points, title, f"{note} {_BANDS}", sql, _CURVE_HEIGHT, series_title="items")


@ChartFunction
def lens_by_layer(results: StudyResults) -> Plot:
    """Draw one run's margin as it is read from each layer, by the items' attractors."""
    sql, rows = results.each[0].named("lens_by_layer")
    has_several_levels = len({row["attractors"] for row in need_rows(rows)}) > 2
    points = [
        make_point(
            row,
            _MARGIN,
            x=row["layer"],
            series=_LEVELS[row["attractors"]],
            lists=_items_in_lens(row),
        )
        for row in rows
        if has_several_levels or row["attractors"] == "all"
    ]
    title = "In which layer does the preference appear?"
    note = "Each layer's states are read through the final norm and the output layer."
    return _layer_curves(points, "margin (nats)", title, note, sql)


def _bends(results: StudyResults) -> list[Row]:
    rows = results.named("lens_by_layer", attractors="all").rows
    return [row for row in rows if row["effect"] is not None]


@ChartFunction
def lens_attraction(results: StudyResults) -> Plot:
    """Draw how an attractor moves one run's margin as it is read from each layer."""
    first = results.each[0]
    points = [
        make_point(
            row,
            _BEND,
            x=row["layer"],
            series="any attractor",
            n=row["n_compared"],
            lists=_items_in_lens(row),
        )
        for row in need_rows(_bends(first))
    ]
    title = "In which layer does an attractor bend it?"
    note = "The margin of the items with an attractor, minus that of the items with none."
    sql = first.named("lens_by_layer", attractors="all").sql
    return _layer_curves(points, "change in the margin (nats)", title, note, sql)


# The table of heads, and findings


def _maskings(results: StudyResults, mask: str) -> dict[str, Verdict]:
    """Return, by the name of each of one study's heads, the verdict on applying a mask in it."""
    verdicts = judge_study(
        results,
        lambda runs: runs.named("intervention_effects", method="head", condition=mask).rows,
        BALANCED_EFFECT.estimate,
    )
    return {f"{verdict.row['first_layer']}.{verdict.row['head']}": verdict for verdict in verdicts}


def _heads_table(results: StudyResults) -> Table:
    heads = sorted(_heads(results).rows, key=lambda row: -row["mean"])
    rows = [dict(row) for row in heads[:_N_HEADS_LISTED]]
    columns: Columns = {
        "head": head_name,
        "n": "n",
        "on the controller": WEIGHT.text,
        "if even": lambda row: percent(row["even_weight"]),
        "moved by an attractor": _SHIFT.text,
    }

    def add_column(heading: str, by_head: Mapping[str, Row], statistic: Statistic) -> None:
        """Add a column whose figures are in other rows, and copy those figures for the CSV."""
        name = heading.replace(" ", "_")
        copied = Statistic(statistic.unit, name, f"{name}_low", f"{name}_high")
        for row in rows:
            other = by_head.get(head_name(row))
            value, low, high = statistic.estimate(other)[:3] if other else (None, None, None)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high}
        columns[f"{heading} ({counted(row['n'] for row in by_head.values())})"] = copied.text

    for words in ("attractors", "relativizer"):
        weights = {head_name(row): row for row in _heads(results, words).rows}
        if weights:
            add_column(f"on the {words}", weights, WEIGHT)
    for mask in head_conditions(results):
        effects = {name: verdict.row for name, verdict in _maskings(results, mask).items()}
        add_column(f"change of margin by {mask}", effects, BALANCED_EFFECT)
    sql = f"{_heads(results).sql}\norder by mean desc limit {_N_HEADS_LISTED}"
    title = "The heads that attend most to the controller"
    return make_table("attending_heads", title, QueryResult(sql, rows), columns)


def _attention_findings(results: StudyResults) -> Iterator[Finding]:
    above_even = judge_study(
        results,
        lambda runs: _heads(runs).rows,
        lambda row: WEIGHT.estimate(_less_even_weight(row)),
    )
    if not above_even:
        return
    highest = max(above_even, key=lambda verdict: verdict.row["mean"])
    if not highest.is_clear or highest.estimate.value < 0:
        text = "The head that attends most to the controller is not clearly above an even share."
        yield Finding(text, "attending_heads", Weight.MINOR)
        return
    top = highest.row
    name = head_name(top)
    text = (
        f"As the target is predicted, head {name} attends most to the controller: "
        f"{WEIGHT.text(top)} of its weight, where an even share is {percent(top['even_weight'])}."
    )
    shifts = judge_study(
        results,
        lambda runs: [row for row in _heads(runs).rows if row["effect"] is not None],
        _SHIFT.estimate,
    )
    if any(verdict.is_clear and head_name(verdict.row) == name for verdict in shifts):
        text += f" With an attractor, that differs by {_SHIFT.text(top)}."
    for mask in head_conditions(results):
        verdict = _maskings(results, mask).get(name)
        if verdict:
            outcome = "changes" if verdict.is_clear else "has no clear effect on"
            text += f" Applying {mask} in that head alone {outcome} the margin"
            if not verdict.is_clear and verdict.estimate.p_value() < ALPHA:
                text += ", given how many were tested"
            text += f" ({BALANCED_EFFECT.text(verdict.row)})."
    yield Finding(text, "attending_heads", Weight.USUAL)


def _less_even_weight(row: Row) -> Row:
    columns = ("mean", "mean_low", "mean_high")
    shifted = {name: row[name] - row["even_weight"] for name in columns if row[name] is not None}
    return {**row, **shifted}


def _lasting(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return the last layers, for as far back as all are clear and on one side of zero."""
    lasting: list[Verdict] = []
    for verdict in reversed(verdicts):
        if not verdict.is_clear or verdict.estimate.value * verdicts[-1].estimate.value < 0:
            break
        lasting.insert(0, verdict)
    return lasting


def _course(lasting: Sequence[Verdict], statistic: Statistic) -> str:
    first = lasting[0].row
    if len(lasting) == 1:
        return f"only at the last layer ({statistic.text(first)} nats)"
    return (
        f"from layer {first['layer']} on: by {statistic.text(first)} nats there, and by "
        f"{statistic.text(lasting[-1].row)} at the last"
    )


def _lens_findings(results: StudyResults) -> Iterator[Finding]:
    margins = judge_study(
        results, lambda runs: runs.named("lens_by_layer", attractors="all").rows, _MARGIN.estimate
    )
    if not margins:
        return
    ahead = _lasting(margins)
    text = "In the logit lens, the correct form is not clearly ahead at the last layer."
    if ahead and ahead[-1].estimate.value > 0:
        text = f"In the logit lens, the correct form is clearly ahead {_course(ahead, _MARGIN)}."
        if ahead[-1].row["n_values"] < 2:
            text += " The values could not be weighed equally, so that may be a bias towards one."
    yield Finding(text, "lens_by_layer", Weight.USUAL)

    bends = judge_study(results, _bends, _BEND.estimate)
    if not bends:
        return
    bent = _lasting(bends)
    text = "In the logit lens, an attractor has no clear effect at the last layer."
    if bent:
        side = "lower" if bent[-1].estimate.value < 0 else "higher"
        text = f"With an attractor, the lens's margin is clearly {side} {_course(bent, _BEND)}."
    yield Finding(text, "lens_attraction", Weight.MINOR)


# The section


def _gaps(results: StudyResults) -> Iterator[Diagnostic]:
    queries = {"attention": "attention_by_head", "lens": "lens_by_layer"}
    missing = [name for name in get_args(InspectionName) if not results.named(queries[name]).rows]
    # Only loading a model with no heads shows whether it has a residual stream for the lens.
    if not missing or not results.run.n_heads:
        return
    if unchecked := unchecked_gap(results, f"Not run: {', '.join(missing)}.", code="not-run"):
        yield unchecked
        return
    for obstacle, names in by_obstacle(results, check_inspection, missing).items():
        if obstacle:
            yield obstructed(results, f"Cannot be run: {', '.join(names)}.", obstacle)
        else:
            request = InspectRequest(analyses=tuple(names))
            yield gap(results, f"Not run: {', '.join(names)}.", request, code="not-run")


def _fill(panel: Panel, results: StudyResults) -> None:
    for single in results.each:
        panel.draw_alone(single, attention_map, words="controller")
        if _heads(single).rows:
            for condition in head_conditions(single):
                panel.draw_alone(single, masked_heads, condition=condition)
            panel.add_table(single.study, _heads_table(single))
        panel.draw_alone(single, lens_by_layer)
        panel.draw_alone(single, lens_attraction)
        panel.draw_alone(single, attention_shifts, is_minor=True)
        panel.draw_alone(single, attention_map, is_minor=True, words="attractors")
        panel.draw_alone(single, attention_map, is_minor=True, words="relativizer")
        panel.add_findings(single.study, [*_attention_findings(single), *_lens_findings(single)])
        panel.gaps += _gaps(single)


SECTION = Section(
    "inspection", "Where do the heads look, and when does the choice appear?", _INTRODUCTION, _fill
)
