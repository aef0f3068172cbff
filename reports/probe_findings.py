"""What probes found, in sentences. Each analysis has a function, which takes one study's rows of its named query."""

from collections.abc import Iterator

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.reports.formats import Row, accuracy_with_interval, few, percent
from agreebase.warehouse import Warehouse

CLEAR_LEAD = 0.05

_QUERIES = {
    "regions": "table1",
    "patterns": "probes_by_slot",
    "layers": "probes_by_layer",
    "sparse": "sparse_summary",
    "custom": "probes_custom",
}


def probe_tables(warehouse: Warehouse, done: pl.DataFrame) -> Iterator[tuple[Study, str, pl.DataFrame]]:
    """For each study and analysis among these rows of `probe_analyses`: its figures, at just their layers and split."""
    for (*study, analysis), own in done.group_by([*Study._fields, "analysis"], maintain_order=True):
        rows = warehouse.query(_QUERIES[analysis])
        if analysis == "layers":
            rows = rows.drop_nulls("region")
        on = [name for name in (*Study._fields, "split", "layer", "pattern", "predicate", "label") if name in rows]
        yield Study(*study), analysis, rows.join(own, on=on, how="semi", nulls_equal=True, maintain_order="left")


def probe_findings(warehouse: Warehouse, done: pl.DataFrame) -> dict[str, list[str]]:
    """The findings of these rows of `probe_analyses`, which one call of `probe` returned, by study."""
    tellers = {"regions": regions, "patterns": slots, "layers": layers, "sparse": dimensions, "custom": custom}
    found: dict[str, list[str]] = {}
    tables = sorted(probe_tables(warehouse, done), key=lambda table: list(tellers).index(table[1]))
    for study, analysis, rows in tables:
        sentences = found.setdefault(f"{study}, split by {done['split'][0]}", [])
        sentences += list(tellers[analysis](rows)) or [_no_finding(analysis)]
        if analysis == "patterns" and len(rows):
            asked = done.filter(*(pl.col(name).eq_missing(own) for name, own in study._asdict().items()))
            unseen = set(asked.filter(analysis=analysis)["pattern"]) - set(rows["pattern"])
            sentences += [f"No slot of the pattern {pattern} could be probed." for pattern in sorted(unseen)]
    return found


def _no_finding(analysis: str) -> str:
    return {
        "regions": "No part of speech has enough words in the prefix, the context and the suffix to compare them.",
        "patterns": "No slot of a pattern could be probed.",
        "layers": "The context could not be probed by layer.",
        "sparse": "No small set of dimensions could be chosen.",
        "custom": "The custom probe could not be fitted.",
    }[analysis]


def _is_clear(row: Row) -> bool:
    return bool(row["ci_low"] > max(row["majority_baseline"], row["control_accuracy"]))


def _baselines(row: Row) -> str:
    return (
        f"majority baseline is {percent(row['majority_baseline'])}, and shuffled labels give "
        f"{percent(row['control_accuracy'])}.{few(row['n_test'], 'test words')}"
    )


def regions(table1: pl.DataFrame) -> Iterator[str]:
    rows = table1.filter(subset="all").sort("accuracy", descending=True).to_dicts()
    if not rows:
        return
    best, second = rows[:2]
    feature = best["feature"] or "value"
    listed = ", ".join(f"{row['region']} {accuracy_with_interval(row)}" for row in rows)
    if not _is_clear(best):
        verdict = "no region's probes are clearly above their baseline"
    elif best["ci_low"] <= second["ci_high"]:
        verdict = (
            f"probes read the {feature} from the {best['region']}, "
            f"but not clearly better than from the {second['region']}"
        )
    else:
        verdict = f"probes read the {feature} best from the {best['region']}"
    yield f"At layer {best['layer']}, {verdict}: {listed}. The {best['region']}'s {_baselines(best)}"


def slots(probes_by_slot: pl.DataFrame) -> Iterator[str]:
    for (pattern,), own in probes_by_slot.filter(subset="all").group_by("pattern", maintain_order=True):
        rows = own.to_dicts()
        best = max(rows, key=lambda row: row["accuracy"])
        clear = [row["slot"] for row in rows if _is_clear(row)]
        where = f"{len(clear)} of the {len(rows)} slots probed: {', '.join(clear)}"
        yield (
            f"At layer {best['layer']}, in the pattern {pattern}, probes are clearly above their baseline at "
            f"{where if clear else f'none of the {len(rows)} slots probed'}. With the values weighed equally, the "
            f"highest is {best['slot']}, {accuracy_with_interval(best)}. Its {_baselines(best)}"
        )


def layers(probes_by_layer: pl.DataFrame) -> Iterator[str]:
    rows = probes_by_layer.filter(region="context").sort("layer").to_dicts()
    if not rows:
        return
    best = max(rows, key=lambda row: row["accuracy"])
    shown = {row["layer"]: row for row in sorted((rows[0], best, rows[-1]), key=lambda row: row["layer"])}
    listed = ", ".join(f"{accuracy_with_interval(row)} at layer {layer}" for layer, row in shown.items())
    peak = f" Of the {len(rows)} layers probed, layer {best['layer']} scores best." * (len(rows) > 1)
    unclear = " No layer is clearly above its baseline." * (not any(map(_is_clear, rows)))
    yield f"On all the words of the context, probes give {listed}.{peak}{unclear} The {_baselines(best)}"


def dimensions(sparse_summary: pl.DataFrame) -> Iterator[str]:
    sets = {row["dimension_set"]: row for row in sparse_summary.to_dicts()}
    if not {"all", "selected", "random"} <= set(sets):
        return
    every, small = sets["all"], sets["selected"]
    if every["ci_low"] <= every["control_accuracy"] + CLEAR_LEAD:
        yield (
            f"A probe on all dimensions of the context gives {accuracy_with_interval(every)}, not clearly above the "
            f"{percent(every['control_accuracy'])} of shuffled labels, so no small set stands out."
        )
        return
    rest = (
        f" Without them, the others give {percent(sets['without_selected']['accuracy'])}."
        if "without_selected" in sets
        else ""
    )
    yield (
        f"In the context at layer {every['layer']}, {small['n_dimensions']:.0f} of {every['n_dimensions']:.0f} "
        f"dimensions give {accuracy_with_interval(small)}, against {percent(every['accuracy'])} for all and "
        f"{percent(sets['random']['accuracy'])} for as many drawn at random.{rest}{few(every['n_test'], 'test words')}"
    )


def custom(probes_custom: pl.DataFrame) -> Iterator[str]:
    for row in probes_custom.to_dicts():
        yield (
            f"At layer {row['layer']}, a probe for `{row['label']}` in the words where `{row['predicate']}` gives "
            f"{accuracy_with_interval(row)}, {'' if _is_clear(row) else 'not '}clearly above its baseline. "
            f"The {_baselines(row)}"
        )
