"""What probes found, in sentences. Each analysis has a function, which takes one study's rows of its named query."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from agreebase.analyses.stats import are_clear
from agreebase.analyses.studies import Study
from agreebase.reports.formats import Row, balanced_accuracy, balanced_with_interval, percent
from agreebase.runs import stored_runs
from agreebase.warehouse import Warehouse

CLEAR_LEAD = 0.05

_REGIONS = {
    "prefix": "the words before the controller",
    "context": "the words from the controller up to the target",
    "suffix": "the words after the target",
}
_QUERIES = {
    "regions": "table1",
    "patterns": "probes_by_slot",
    "layers": "probes_by_layer",
    "sparse": "sparse_summary",
    "custom": "probes_custom",
}


def probe_tables(
    warehouse: Warehouse, done: pl.DataFrame
) -> Iterator[tuple[Study, str, pl.DataFrame]]:
    """For each study and analysis among these rows of `probe_analyses`: its figures, at just their layers and split."""
    for (*study, analysis), own in done.group_by([*Study._fields, "analysis"], maintain_order=True):
        rows = warehouse.query(_QUERIES[analysis])
        if analysis == "layers":
            rows = rows.drop_nulls("region")
        on = [
            name
            for name in (*Study._fields, "split", "layer", "pattern", "predicate", "label")
            if name in rows
        ]
        yield (
            Study(*study),
            analysis,
            rows.join(own, on=on, how="semi", nulls_equal=True, maintain_order="left"),
        )


def probe_findings(warehouse: Warehouse, done: pl.DataFrame) -> dict[str, list[str]]:
    """The findings of these rows of `probe_analyses`, which one call of `probe` returned, by study."""
    runs = stored_runs(warehouse)
    found: dict[str, list[str]] = {}
    tables = sorted(probe_tables(warehouse, done), key=lambda table: list(_QUERIES).index(table[1]))
    for study, analysis, rows in tables:
        sentences = found.setdefault(f"{study}, split by {done['split'][0]}", [])
        tellers: dict[str, Callable[[pl.DataFrame], Iterator[str]]] = {
            "regions": partial(regions, is_masked=runs[study.run].kind == "masked"),
            "patterns": slots,
            "layers": layers,
            "sparse": dimensions,
            "custom": custom,
        }
        sentences += list(tellers[analysis](rows.drop_nulls("balanced_low"))) or [
            _no_finding(analysis)
        ]
        if analysis == "patterns" and len(rows):
            asked = done.filter(
                *(pl.col(name).eq_missing(own) for name, own in study._asdict().items())
            )
            unseen = set(asked.filter(analysis=analysis)["pattern"]) - set(rows["pattern"])
            sentences += [
                f"No slot of the pattern {pattern} could be probed." for pattern in sorted(unseen)
            ]
    return found


def _no_finding(analysis: str) -> str:
    return {
        "regions": "No part of speech has enough words in the prefix, the context and the suffix to compare them.",
        "patterns": "No slot of a pattern could be probed.",
        "layers": "The context could not be probed by layer.",
        "sparse": "No small set of dimensions could be chosen.",
        "custom": "The custom probe could not be fitted.",
    }[analysis]


def judgeable(rows: Iterable[Row]) -> list[Row]:
    """A probe is judged by its balanced accuracy. Test words of one label give none, nor did earlier releases."""
    return [row for row in rows if row["balanced_low"] is not None]


def _floor(row: Row) -> float:
    return float(max(row["chance"], row["balanced_control"]))


def _above_chance(rows: Sequence[Row]) -> list[Row]:
    """Those that are clearly above chance and above their control, with all of these allowed for."""
    flags = are_clear(list(map(balanced_accuracy, rows)), list(map(_floor, rows)))
    return [
        row
        for row, is_clear in zip(rows, flags, strict=True)
        if is_clear and row["balanced_accuracy"] > _floor(row)
    ]


def reads_well(row: Row) -> bool:
    return bool(row["balanced_low"] > _floor(row) + CLEAR_LEAD)


def _is_best(row: Row, among: Sequence[Row]) -> bool:
    others = [other for other in among if other is not row]
    return bool(others) and all(
        balanced_accuracy(row).exceeds(balanced_accuracy(other)) for other in others
    )


def _highest(rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: row["balanced_accuracy"])


def _baselines(row: Row) -> str:
    return f"Chance is {percent(row['chance'])}, and shuffled labels give {percent(row['balanced_control'])}."


def verdict_on_regions(table1: Sequence[Row], *, is_masked: bool) -> str | None:
    """In a masked model, each word's vector draws on all the others, so no region is named."""
    if not (rows := judgeable(table1)):
        return None
    clear = _above_chance(rows)
    top = _highest(clear or rows)
    feature, place = top["feature"] or "value", _REGIONS[top["region"]]
    figure = f"(balanced accuracy {balanced_with_interval(top)} at layer {top['layer']})"
    if not clear:
        return f"No probe reads the {feature} clearly above chance {figure}."
    if is_masked:
        return (
            f"Linear probes read the {feature} {figure}. A masked model's regions are not ranked."
        )
    if _is_best(top, rows):
        return f"Linear probes read the {feature} best in {place} {figure}."
    second = _REGIONS[_highest([row for row in rows if row is not top] or rows)["region"]]
    return f"Linear probes read the {feature} in {place} {figure}, but not clearly better than in {second}."


def regions(table1: pl.DataFrame, *, is_masked: bool) -> Iterator[str]:
    rows = table1.filter(subset="all").to_dicts()
    if verdict := verdict_on_regions(rows, is_masked=is_masked):
        listed = ", ".join(f"{row['region']} {balanced_with_interval(row)}" for row in rows)
        yield f"{verdict} By region: {listed}. {_baselines(_highest(rows))}"


def slots(probes_by_slot: pl.DataFrame) -> Iterator[str]:
    for (pattern,), own in probes_by_slot.filter(subset="all").group_by(
        "pattern", maintain_order=True
    ):
        rows = own.to_dicts()
        clear = [
            f"{row['slot']} ({percent(row['balanced_accuracy'])})" for row in _above_chance(rows)
        ]
        where = f"{len(clear) or 'none'} of the {len(rows)} slots probed"
        listed = f": {', '.join(clear)}" if clear else ""
        layer = rows[0]["layer"]
        yield f"At layer {layer}, in the pattern {pattern}, probes are clearly above chance at {where}{listed}."


def layers(probes_by_layer: pl.DataFrame) -> Iterator[str]:
    rows = probes_by_layer.filter(region="context").sort("layer").to_dicts()
    if not rows:
        return
    top = _highest(rows)
    shown = {
        row["layer"]: row for row in sorted((rows[0], top, rows[-1]), key=lambda row: row["layer"])
    }
    listed = ", ".join(
        f"{balanced_with_interval(row)} at layer {layer}" for layer, row in shown.items()
    )
    sentences = [f"On all the words of the context, probes reach a balanced accuracy of {listed}."]
    if not _above_chance(rows):
        sentences.append("No layer is clearly above chance.")
    elif _is_best(top, rows):
        sentences.append(f"Of the {len(rows)} layers probed, layer {top['layer']} is the best.")
    yield " ".join([*sentences, _baselines(top)])


def dimensions(sparse_summary: pl.DataFrame) -> Iterator[str]:
    sets = {row["dimension_set"]: row for row in sparse_summary.to_dicts()}
    if not {"all", "selected", "random"} <= set(sets):
        return
    every, small = sets["all"], sets["selected"]
    if not reads_well(every):
        yield (
            f"A probe on all dimensions of the context has a balanced accuracy of {balanced_with_interval(every)}, "
            f"so no small set stands out. {_baselines(every)}"
        )
        return
    figures = {name: percent(row["balanced_accuracy"]) for name, row in sets.items()}
    rest = (
        f" Without them, the others give {figures['without_selected']}."
        if "without_selected" in sets
        else ""
    )
    yield (
        f"In the context at layer {every['layer']}, {small['n_dimensions']:.0f} of {every['n_dimensions']:.0f} "
        f"dimensions give a balanced accuracy of {balanced_with_interval(small)}, against {figures['all']} for all and "
        f"{figures['random']} for as many drawn at random.{rest}"
    )


def custom(probes_custom: pl.DataFrame) -> Iterator[str]:
    for row in probes_custom.to_dicts():
        verdict = "clearly" if _above_chance([row]) else "not clearly"
        yield (
            f"At layer {row['layer']}, a probe for `{row['label']}` in the words where `{row['predicate']}` has a "
            f"balanced accuracy of {balanced_with_interval(row)}, {verdict} above chance. {_baselines(row)}"
        )
