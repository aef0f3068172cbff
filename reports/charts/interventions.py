"""What each word, layer, head and erasure does to the margin."""

from typing import Literal

import altair as alt
import polars as pl

from agreebase.database.sqltext import literal
from agreebase.reports.charts import marks
from agreebase.reports.charts.marks import Chart, ChartFunction, estimates, finished, heat, labelled, need_rows
from agreebase.reports.study_results import QueryResult, StudyResults

_MARGIN = "change in the margin (nats)"
_PAIRED = "Mean paired change, with its 95% interval."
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
def word_effects(results: StudyResults, by: Literal["role", "upos", "from_target"] = "role") -> Chart:
    result = results.named("word_effects", f"grouped_by = {literal(by)}")
    rows = need_rows(result)
    if by == "from_target":
        rows = rows.sort(pl.col("level").replace({"< -12": "-13", "> 12": "13"}).cast(pl.Int32))
    name = {"role": "role", "upos": "part of speech", "from_target": "position from the target"}[by]
    layers, height = estimates(labelled(rows, "level"), value="mean_effect", x_title=_MARGIN, y_title=name)
    return finished(layers, result, f"Hiding one word, by {name}", _PAIRED, height)


@ChartFunction
def layer_effects(results: StudyResults) -> Chart:
    result = results.named("intervention_effects", "experiment = 'layers'")
    first, last = pl.col("first_layer"), pl.col("last_layer")
    blocks = pl.when(first == last).then(first.cast(pl.String)).otherwise(pl.format("{} to {}", first, last))
    rows = need_rows(result).with_columns(label=blocks).sort(first, last, "condition")
    layers, height = estimates(
        rows, value="mean_effect", x_title=_MARGIN, y_title="blocks masked", series="condition", is_dodged=True
    )
    return finished(
        layers, result, "A mask in one window of layers", f"{_PAIRED} n = up to {max(rows['n']):,}.", height
    )


def head_conditions(results: StudyResults) -> list[str]:
    return results.named("intervention_effects", "method = 'head'").rows["condition"].unique().sort().to_list()


@ChartFunction
def head_effects(results: StudyResults, condition: str | None = None) -> Chart:
    condition = condition or next(iter(head_conditions(results)), None)
    result = results.named("intervention_effects", "method = 'head'", f"condition = {literal(condition)}")
    rows = need_rows(result)
    reach = max(abs(effect) for effect in rows["mean_effect"]) or 1
    scale = alt.Scale(domain=[-reach, 0, reach], range=[marks.RED, "#f7f7f7", marks.BLUE], interpolate="rgb")
    colour = alt.Color(
        "mean_effect:Q", scale=scale, legend=alt.Legend(title=_MARGIN, gradientLength=150, titleFontWeight="normal")
    )
    x = alt.X("head:O", title="head", axis=alt.Axis(labelAngle=0, labelOverlap=True))
    n_blocks = rows["first_layer"].n_unique()
    note = f"Mean paired change; 95% intervals are in the tooltips. n = {max(rows['n']):,}."
    layers = heat(rows, x, alt.Y("first_layer:O", title="block"), colour)
    return finished(layers, result, f"{condition} in one head", note, n_blocks * (24 if n_blocks < 10 else 12))


def _against_controls(result: QueryResult, title: str, note: str, setting: pl.Expr) -> Chart:
    rows = need_rows(result).with_columns(setting=setting, done=pl.col("method").replace(METHODS))
    rows = rows.sort("setting", pl.col("method").replace_strict({name: at for at, name in enumerate(METHODS)}))
    counted = pl.when(pl.col("method").str.ends_with("dimensions")).then(pl.format("{}: {}", "done", "n_dimensions"))
    layers, height = estimates(
        rows.with_columns(label=counted.otherwise("done")),
        value="difference",
        x_title="change in accuracy",
        y_title="intervention",
        series="setting",
        is_dodged=True,
    )
    return finished(
        layers, result, title, f"{note} Paired differences, with 95% intervals. n = up to {max(rows['n']):,}.", height
    )


@ChartFunction
def joint_head_effects(results: StudyResults) -> Chart:
    result = results.named("intervention_effects", "heads is not null")
    note = "Chosen on one half of the items, measured on the other."
    return _against_controls(result, "The top heads, masked together", note, pl.col("condition"))


@ChartFunction
def erasure_effects(results: StudyResults) -> Chart:
    result = results.named("intervention_effects", "experiment = 'erase'")
    note = "Fitted on training sentences, measured on held-out ones."
    return _against_controls(result, "Erasing the feature", note, pl.format("layer {}, {}", "first_layer", "predicate"))


def donor_kinds(results: StudyResults) -> list[str]:
    """Those that patching rests on, twins first."""
    return (
        results.named("swap_effects", "experiment = 'patch'").rows["donor_kind"].unique(maintain_order=True).to_list()
    )


@ChartFunction
def patch_map(results: StudyResults, donors: str | None = None, method: str = "other_value") -> Chart:
    """Layers by position. `donors` is twin or natural, and the `method` same_value is the control."""
    donors = donors or next(iter(donor_kinds(results)), None)
    filters = ("experiment = 'patch'", f"donor_kind = {literal(donors)}", f"method = {literal(method)}")
    result = results.named("swap_effects", *filters)
    rows = need_rows(result).select("slot", "layer", "n", "recovery", "recovery_low", "recovery_high", "mean_effect")
    rows = labelled(rows.with_columns(pl.max("n").over("slot")), "slot")
    scale = alt.Scale(domain=[-1, 0, 1], range=[marks.RED, "#f7f7f7", marks.BLUE], interpolate="rgb", clamp=True)
    legend = alt.Legend(title="recovery", format=".0%", gradientLength=150, titleFontWeight="normal")
    x = alt.X("layer:O", title="layer", axis=alt.Axis(labelAngle=0, labelOverlap=True))
    labels = rows["label"].unique(maintain_order=True).to_list()
    colour = alt.Color("recovery:Q", scale=scale, legend=legend)
    layers = heat(
        rows,
        x,
        alt.Y("label:N", sort=labels, title=None),
        colour,
        "recovery" if rows["layer"].n_unique() < 18 else None,
    )
    title = "Where the value can be swapped" if method == "other_value" else "The control: a donor of the same value"
    note = (
        f"With {DONORS[donors or '']}. A cell is the change of margin when one word's state is the donor's, as a share "
        "of the change that the other value's whole context makes. It is blank where that has no clear effect."
    )
    return finished(layers, result, title, note, 24 * len(labels))


@ChartFunction
def direction_effects(results: StudyResults) -> Chart:
    result = results.named("swap_effects", "experiment = 'direction'")
    rows = need_rows(result).sort(pl.col("method").replace_strict({name: at for at, name in enumerate(DIRECTIONS)}))
    rows = rows.select(
        "method",
        "mean_effect",
        "effect_low",
        "effect_high",
        n=pl.max("n").over("method"),
        setting=pl.format("layer {}, {}: {}", "layer", pl.col("donor_kind").replace(DONORS), "slot"),
        accuracy="flips",
        ci_low="flips_low",
        ci_high="flips_high",
    )
    layers, height = estimates(
        labelled(rows, pl.col("method").replace(DIRECTIONS)),
        value="accuracy",
        x_title="decisions that flip",
        y_title="what is swapped",
        series="setting",
        is_dodged=True,
    )
    note = "Fitted on training sentences, measured on held-out ones, with 95% intervals. The last two are controls."
    return finished(layers, result, "Swapping one direction", note, height)
