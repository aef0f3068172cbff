"""What each word, layer, head, erasure, patch and direction does to the margin."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from agreebase.reports.answers import QueryResult
from agreebase.reports.charts.accuracy import EQUAL_WEIGHTS, INTERVAL
from agreebase.reports.charts.plots import (
    BALANCED_DIFFERENCE,
    BALANCED_EFFECT,
    ChartFunction,
    Plot,
    Point,
    dots,
    dots_by_run,
    joined,
    need_rows,
    point,
    series_of,
    with_ticks,
)
from agreebase.reports.charts.shapes import Heat
from agreebase.reports.formats import Row, Unit, counted, percent
from agreebase.reports.study_results import StudyResults

_MARGIN = "change in the margin (nats)"
_PAIRED = f"Each item is compared with itself. {EQUAL_WEIGHTS} {INTERVAL}"
METHODS = {
    "leace": "the feature erased",
    "random_direction": "a random direction",
    "sparse_dimensions": "the probe's dimensions",
    "random_dimensions": "random dimensions",
    "top_heads": "the top heads",
    "random_heads": "random heads",
}
DIRECTIONS = {
    "whole_state": "the whole state",
    "das": "DAS",
    "mean_difference": "the difference of means",
    "probe": "the probe's weights",
    "random_direction": "a random direction",
    "das_arbitrary": "DAS on arbitrary labels",
}
DONORS = {"twin": "twins", "natural": "natural donors"}


@ChartFunction
def word_effects(
    results: StudyResults, by: Literal["role", "upos", "from_target"] = "role"
) -> Plot:
    result, order = results.named("word_effects", grouped_by=by), defaultdict[str, float](float)
    for row in need_rows(result.rows):
        place = {"< -12": "-13", "> 12": "13"}.get(row["level"]) or row["level"]
        order[row["level"]] = (
            int(place) if by == "from_target" else order[row["level"]] + row["balanced_effect"]
        )
    points = [
        point(row, BALANCED_EFFECT, "change", label=row["level"])
        for row in sorted(result.rows, key=lambda row: order[row["level"]])
    ]
    name = {"role": "role", "upos": "part of speech", "from_target": "position from the target"}[by]
    return dots_by_run(
        results,
        result,
        points,
        "change",
        _MARGIN,
        f"Which single word matters, by its {name}?",
        f"One word is hidden at a time. {_PAIRED}",
    )


@ChartFunction
def layer_effects(results: StudyResults) -> Plot:
    result = results.each[0].named("intervention_effects", experiment="layers")
    points = [
        point(
            row,
            BALANCED_EFFECT,
            "change",
            series=row["condition"],
            label="layer "
            + " to ".join(dict.fromkeys(map(str, (row["first_layer"], row["last_layer"])))),
        )
        for row in sorted(
            need_rows(result.rows), key=lambda row: (row["first_layer"], row["last_layer"])
        )
    ]
    note = f"A mask is applied in these layers alone. {_PAIRED}"
    return dots(
        points,
        series_of(points),
        "change",
        _MARGIN,
        title="In which layers does a mask matter?",
        note=note,
        sql=result.sql,
    )


def head_conditions(results: StudyResults) -> list[str]:
    return sorted(
        {row["condition"] for row in results.named("intervention_effects", method="head").rows}
    )


@ChartFunction
def head_effects(results: StudyResults, condition: str | None = None) -> Plot:
    condition = condition or next(iter(head_conditions(results)), None)
    result = results.each[0].named("intervention_effects", method="head", condition=condition)
    points = [
        point(row, BALANCED_EFFECT, "change", label=row["first_layer"], x=row["head"])
        for row in need_rows(result.rows)
    ]
    with_ticks(points, has_n=False)
    reach, n_blocks = (
        max(abs(own["estimate"]) for own in points) or 1,
        len({own["label"] for own in points}),
    )
    note = f"The mask is applied in one attention head at a time; {counted(own['n'] for own in points)}."
    shape = Heat("head", "block", "change", _MARGIN, -reach, reach)
    return Plot(
        shape,
        points,
        f"In which heads does {condition} matter?",
        note,
        result.sql,
        n_blocks * (24 if n_blocks < 10 else 13),
    )


def _against_controls(
    results: StudyResults,
    result: QueryResult,
    points: list[Point],
    unit: Unit,
    axis: str,
    title: str,
    note: str,
) -> Plot:
    """A point's `series` is its setting. With several runs the models are the series, and that joins the label."""
    if not results.is_together:
        return dots(points, series_of(points), unit, axis, title=title, note=note, sql=result.sql)
    if len({(own["run"], own["series"]) for own in points}) > len({own["run"] for own in points}):
        points = [own | {"label": joined(own["label"], own["series"])} for own in points]
    else:
        points = [own | {"text": f"{own['text']}; {own['series']}"} for own in points]
    return dots_by_run(results, result, points, unit, axis, title, note)


def erasure_check(row: Row) -> str:
    before, after, chance = (
        percent(row[name]) for name in ("probe_before", "probe_after", "probe_chance")
    )
    return (
        f"a fresh probe goes from {before} to {after} on held-out words, where chance is {chance}"
    )


def _changes(result: QueryResult, setting: Callable[[Row], str]) -> list[Point]:
    rows = sorted(need_rows(result.rows), key=lambda row: list(METHODS).index(row["method"]))
    points = [
        point(row, BALANCED_DIFFERENCE, "points", label=METHODS[row["method"]], series=setting(row))
        for row in rows
    ]
    for own, row in zip(points, rows, strict=True):
        own["text"] += f"; {row['n_dimensions']} dimensions" * row["method"].endswith("dimensions")
        if row["method"] == "leace" and row["probe_after"] is not None:
            own["text"] += f"; {erasure_check(row)}"
    return points


@ChartFunction
def joint_head_effects(results: StudyResults) -> Plot:
    result = results.named("intervention_effects", method=["top_heads", "random_heads"])
    note = f"The heads are chosen on one half of the items, and masked together on the other. {_PAIRED}"
    points = _changes(result, lambda row: row["condition"])
    return _against_controls(
        results,
        result,
        points,
        "points",
        "change in accuracy",
        "Do a few heads carry the agreement?",
        note,
    )


@ChartFunction
def erasure_effects(results: StudyResults) -> Plot:
    result = results.named("intervention_effects", experiment="erase")
    note = f"Fitted on training sentences, and measured on held-out ones. The random ones are controls. {_PAIRED}"
    points = _changes(result, lambda row: f"layer {row['first_layer']}, {row['predicate']}")
    return _against_controls(
        results,
        result,
        points,
        "points",
        "change in accuracy",
        "Does erasing the feature change the choice?",
        note,
    )


def donor_kinds(results: StudyResults) -> list[str]:
    """Those that patching rests on, twins first."""
    return list(
        dict.fromkeys(
            row["donor_kind"] for row in results.named("swap_effects", experiment="patch").rows
        )
    )


@ChartFunction
def patch_map(
    results: StudyResults, donors: str | None = None, method: str = "other_value"
) -> Plot:
    """Layers by position. `donors` is twin or natural, and the `method` same_value is the control."""
    donors = donors or next(iter(donor_kinds(results)), "")
    result = results.each[0].named(
        "swap_effects", experiment="patch", donor_kind=donors, method=method
    )
    rows = need_rows(row for row in result.rows if row["recovery"] is not None)
    has_numbers = len({row["layer"] for row in rows}) <= 14
    points = [
        point(
            row,
            ("recovery", "recovery_low", "recovery_high"),
            "share",
            label=row["slot"],
            x=row["layer"],
            cell=round(100 * row["recovery"]) if has_numbers else None,
            is_check=row["layer"] in (0, results.each[0].run.n_layers),
        )
        for row in rows
    ]
    height = len({own["label"] for own in points}) * (13 * with_ticks(points) + 8)
    title = (
        "Where can the value be swapped?"
        if method == "other_value"
        else "And with a donor of the same value, as a control?"
    )
    kind = (
        "a twin, which differs only in its value"
        if donors == "twin"
        else "another sentence, since these items have no twin"
    )
    note = (
        "One word's state at one layer is replaced by the donor's. Recovery, in %, is the change of margin as a share "
        f"of the change that a whole context of the other value makes. That context is {kind}. "
        "The first and last layers, in grey, are checks: their outcome follows from how a patch is made."
    )
    return Plot(
        Heat("layer", None, "share", "recovery", -1, 1, has_checks=True),
        points,
        title,
        note,
        result.sql,
        height,
    )


@ChartFunction
def direction_effects(results: StudyResults) -> Plot:
    result = results.named("swap_effects", experiment="direction")
    has_predicates = len({row["slot"] for row in result.rows}) > 1
    points = [
        point(row, ("flips", "flips_low", "flips_high"), "share", label=DIRECTIONS[row["method"]])
        | {
            "series": joined(
                f"layer {row['layer']}", DONORS[row["donor_kind"]], *[row["slot"]] * has_predicates
            )
        }
        for row in sorted(
            need_rows(result.rows), key=lambda row: list(DIRECTIONS).index(row["method"])
        )
    ]
    note = (
        "One direction of the states is replaced by a donor's, in held-out sentences. DAS, distributed alignment "
        f"search, trains its direction to flip the choice. The last two are controls. {INTERVAL}"
    )
    return _against_controls(
        results, result, points, "share", "decisions that flip", "Is the value one direction?", note
    )
