"""Charts of what each word, layer, head, erasure, patch and direction does to a model's choice."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from agreebase.database.sqltext import internal_sql
from agreebase.reports.data import StudyResults, predicate
from agreebase.reports.formats import (
    BALANCED_DIFFERENCE,
    BALANCED_EFFECT,
    Row,
    Statistic,
    counted,
    percent,
)
from agreebase.reports.listings import Listing, Subset, intervened_on, items_of
from agreebase.reports.plots import (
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
from agreebase.reports.shapes import LINE_HEIGHT, Heat, Series

RECOVERY = Statistic("share", "recovery", "recovery_low", "recovery_high", "df")
FLIPS = Statistic("share", "flips", "flips_low", "flips_high")

DIRECTIONS = {
    "whole_state": "the whole state",
    "das": "DAS",
    "mean_difference": "the difference of means",
    "probe": "the probe's weights",
    "random_direction": "a random direction",
    "das_arbitrary": "DAS on arbitrary labels",
}
DONORS = {"twin": "twins", "natural": "natural donors"}

_METHODS = {
    "leace": "the feature erased",
    "random_direction": "a random direction",
    "sparse_dimensions": "the probe's dimensions",
    "random_dimensions": "random dimensions",
    "top_heads": "the top heads",
    "random_heads": "random heads",
}
_GROUPINGS = {"role": "role", "upos": "part of speech", "from_target": "position from the target"}
_FAR_POSITIONS = {"< -12": -13, "> 12": 13}
_MARGIN = "change in the margin (nats)"
_PAIRED = f"Each item is compared with itself. {EQUAL_WEIGHTS} {INTERVAL}"


def head_conditions(results: StudyResults) -> list[str]:
    """Return the masks that have been applied in single heads."""
    rows = results.named("intervention_effects", method="head").rows
    return sorted({row["condition"] for row in rows})


def donor_kinds(results: StudyResults) -> list[str]:
    """Return the kinds of donor that have been patched from, twins first."""
    rows = results.named("swap_effects", experiment="patch").rows
    return list(dict.fromkeys(row["donor_kind"] for row in rows))


def erasure_check(row: Row) -> str:
    """Return a clause on what a probe reads after an erasure, given its row of effects."""
    return (
        f"a fresh probe goes from {percent(row['probe_before'])} to {percent(row['probe_after'])} "
        f"on held-out words, where chance is {percent(row['probe_chance'])}"
    )


def _with_hidden_word(row: Row) -> Listing:
    by = row["grouped_by"]
    title = f"with a hidden word whose {_GROUPINGS[by]} is {row['level']}"
    subset = Subset(title, internal_sql("hidden_words"), predicate({by: row["level"]}))
    return items_of(row, subset=subset, shade="effect")


def _masked_in_part(row: Row) -> Listing:
    where = "some layers" if row["experiment"] == "layers" else "single heads"
    return intervened_on(row, f"that had {row['condition']} in {where}", "method", "condition")


@ChartFunction
def word_effects(
    results: StudyResults, by: Literal["role", "upos", "from_target"] = "role"
) -> Plot:
    """Draw what hiding a single word does to the margin, `by` a property of that word."""
    sql, rows = results.named("word_effects", grouped_by=by)
    order: dict[str, float] = defaultdict(float)
    for row in need_rows(rows):
        level = row["level"]
        if by == "from_target":
            order[level] = _FAR_POSITIONS.get(level) or int(level)
        else:
            order[level] += row["balanced_effect"]
    points = [
        make_point(row, BALANCED_EFFECT, label=row["level"], lists=_with_hidden_word(row))
        for row in sorted(rows, key=lambda row: order[row["level"]])
    ]
    series = series_by_run(results, points)
    title = f"Which single word matters, by its {_GROUPINGS[by]}?"
    note = f"One word is hidden at a time. {_PAIRED}"
    return dot_plot(
        points,
        series,
        "change",
        _MARGIN,
        title=title,
        note=note,
        sql=sql,
        label_title=_GROUPINGS[by],
    )


@ChartFunction
def layer_effects(results: StudyResults) -> Plot:
    """Draw what a mask does to one run's margin when it is applied in only some layers."""
    sql, rows = results.each[0].named("intervention_effects", experiment="layers")
    points = []
    for row in sorted(rows, key=lambda row: (row["first_layer"], row["last_layer"])):
        label = f"layer {row['first_layer']}"
        if row["last_layer"] != row["first_layer"]:
            label += f" to {row['last_layer']}"
        points.append(
            make_point(
                row,
                BALANCED_EFFECT,
                series=row["condition"],
                label=label,
                lists=_masked_in_part(row),
            )
        )
    title = "In which layers does a mask matter?"
    note = f"A mask is applied in these layers alone. {_PAIRED}"
    return dot_plot(
        points,
        series_of(points),
        "change",
        _MARGIN,
        title=title,
        note=note,
        sql=sql,
        label_title="layers",
        series_title="mask",
    )


@ChartFunction
def head_effects(results: StudyResults, condition: str | None = None) -> Plot:
    """Draw a map of what the mask `condition` does to one run's margin in each single head."""
    condition = condition or next(iter(head_conditions(results)), None)
    sql, rows = results.each[0].named("intervention_effects", method="head", condition=condition)
    points = [
        make_point(
            row,
            BALANCED_EFFECT,
            label=row["first_layer"],
            x=row["head"],
            lists=_masked_in_part(row),
        )
        for row in need_rows(rows)
    ]
    set_ticks(points, has_n=False)
    reach = max(abs(point["estimate"]) for point in points) or 1
    n_blocks = n_labels(points)
    sizes = counted(point["n"] for point in points)
    return Plot(
        Heat("head", "block", "change", _MARGIN, -reach, reach),
        points,
        title=f"In which heads does {condition} matter?",
        note=f"The mask is applied in one attention head at a time; {sizes}.",
        sql=sql,
        height=n_blocks * (24 if n_blocks < 10 else LINE_HEIGHT),
    )


def _series_by_setting(results: StudyResults, points: list[Point]) -> tuple[Series, ...]:
    """Return the series of points whose `series` is their setting, such as a layer.

    With several runs the models are the series. The setting then moves to a point's label, or to
    its text if no run has more than one.
    """
    if not results.has_several_runs:
        return series_of(points)
    n_settings = len({(point["run"], point["series"]) for point in points})
    n_runs = len({point["run"] for point in points})
    for moved in points:
        if n_settings > n_runs:
            moved["label"] = joined(moved["label"], moved["series"])
        else:
            moved["text"] += f"; {moved['series']}"
    return series_by_run(results, points)


def _accuracy_changes(rows: Sequence[Row], setting_of: Callable[[Row], str]) -> list[Point]:
    points = []
    for row in sorted(rows, key=lambda row: list(_METHODS).index(row["method"])):
        method = row["method"]
        change = make_point(
            row, BALANCED_DIFFERENCE, label=_METHODS[method], series=setting_of(row)
        )
        title = f"tested with {_METHODS[method]} ({setting_of(row)})"
        change["lists"] = intervened_on(
            row, title, "method", "condition", "predicate", "first_layer"
        )
        if method in ("sparse_dimensions", "random_dimensions"):
            change["text"] += f"; {row['n_dimensions']} dimensions"
        if method == "leace" and row["probe_after"] is not None:
            change["text"] += f"; {erasure_check(row)}"
        points.append(change)
    return points


@ChartFunction
def joint_head_effects(results: StudyResults) -> Plot:
    """Draw what masking the top heads together does to accuracy, beside as many random heads."""
    sql, rows = results.named("intervention_effects", method=["top_heads", "random_heads"])
    points = _accuracy_changes(rows, lambda row: row["condition"])
    return dot_plot(
        points,
        _series_by_setting(results, points),
        "points",
        "change in accuracy",
        title="Do a few heads carry the agreement?",
        label_title="heads",
        series_title="mask",
        note="The heads are chosen on one half of the items, and masked together on the other. "
        f"{_PAIRED}",
        sql=sql,
    )


@ChartFunction
def erasure_effects(results: StudyResults) -> Plot:
    """Draw what erasing the feature does to accuracy, beside its controls."""
    sql, rows = results.named("intervention_effects", experiment="erase")
    points = _accuracy_changes(rows, lambda row: f"layer {row['first_layer']}, {row['predicate']}")
    return dot_plot(
        points,
        _series_by_setting(results, points),
        "points",
        "change in accuracy",
        title="Does erasing the feature change the choice?",
        label_title="erasure",
        series_title="layer and words",
        note="Fitted on training sentences, and measured on held-out ones. The random ones are "
        f"controls. {_PAIRED}",
        sql=sql,
    )


def _patched(row: Row) -> Listing:
    title = f"patched at “{row['slot']}” from {DONORS[row['donor_kind']]}"
    if row["method"] != "other_value":
        title += " of the same value"
    return intervened_on(row, title, "method", "donor_kind", "slot", component="residual")


@ChartFunction
def patch_map(
    results: StudyResults, donors: str | None = None, method: str = "other_value"
) -> Plot:
    """Draw one run's map of what a patch recovers, by layer and word.

    `donors` is "twin" or "natural". The `method` "same_value" is the control.
    """
    donors = donors or next(iter(donor_kinds(results)), "")
    first = results.each[0]
    result = first.named("swap_effects", experiment="patch", donor_kind=donors, method=method)
    rows = need_rows(row for row in result.rows if row["recovery"] is not None)
    has_numbers = len({row["layer"] for row in rows}) <= MOST_NUMBERED_COLUMNS
    points = [
        make_point(
            row,
            RECOVERY,
            label=row["slot"],
            x=row["layer"],
            cell=round(100 * row["recovery"]) if has_numbers else None,
            is_check=row["layer"] in (0, first.run.n_layers),
            lists=_patched(row),
        )
        for row in rows
    ]
    n_lines = set_ticks(points)
    title = "Where can the value be swapped?"
    if method != "other_value":
        title = "And with a donor of the same value, as a control?"
    donor = "a twin, which differs only in its value"
    if donors != "twin":
        donor = "another sentence, since these items have no twin"
    note = (
        "One word's state at one layer is replaced by the donor's. Recovery, in %, is the change "
        "of margin as a share of the change that a whole context of the other value makes. That "
        f"context is {donor}. The first and last layers, in grey, are checks: their outcome "
        "follows from how a patch is made."
    )
    shape = Heat("layer", None, "share", "recovery", -1, 1, has_checks=True)
    height = n_labels(points) * (LINE_HEIGHT * n_lines + 8)
    return Plot(shape, points, title, note, result.sql, height, label_title="word")


@ChartFunction
def direction_effects(results: StudyResults) -> Plot:
    """Draw how often swapping one direction flips the model's choice, by how it was found."""
    sql, rows = results.named("swap_effects", experiment="direction")
    has_several_slots = len({row["slot"] for row in rows}) > 1
    points = []
    for row in sorted(rows, key=lambda row: list(DIRECTIONS).index(row["method"])):
        setting = joined(f"layer {row['layer']}", DONORS[row["donor_kind"]])
        if has_several_slots:
            setting = joined(setting, row["slot"])
        label = DIRECTIONS[row["method"]]
        title = f"tested with {label} ({setting})"
        columns = ("experiment", "method", "donor_kind", "slot")
        lists = intervened_on(row, title, *columns, first_layer=row["layer"])
        points.append(make_point(row, FLIPS, label=label, series=setting, lists=lists))
    return dot_plot(
        points,
        _series_by_setting(results, points),
        "share",
        "decisions that flip",
        title="Is the value one direction?",
        label_title="direction",
        series_title="layer and donors",
        note="One direction of the states is replaced by a donor's, in held-out sentences. DAS, "
        "distributed alignment search, trains its direction to flip the choice. The last two are "
        f"controls. {INTERVAL}",
        sql=sql,
    )
