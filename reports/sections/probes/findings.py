"""What probes found, in the sentences that the report shows and `agreebase probe` prints.

Each analysis has one function, which takes one study's rows of that analysis's named query. The
report takes the sentences whose numbers it shows in full. The terminal has no charts, and prints
them all.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from agreebase.analyses.stats import are_clear
from agreebase.analyses.studies import Study
from agreebase.reports.data import matching
from agreebase.reports.findings import CLEAR_LEAD
from agreebase.reports.formats import BALANCED_ACCURACY, Row, Statistic, percent
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse

QUERIES = {
    "regions": "table1",
    "patterns": "probes_by_slot",
    "layers": "probes_by_layer",
    "sparse": "sparse_summary",
    "custom": "probes_custom",
    "transfer": "transfer_custom",
}
"""The named query of each analysis."""

CENTRED_ACCURACY = Statistic("share", "centred_accuracy", "centred_low", "centred_high")
REFITTED_ACCURACY = Statistic("share", "refitted_accuracy", "refitted_low", "refitted_high")

_NO_FINDING = {
    "regions": "No part of speech has enough words in the prefix, the context and the suffix to "
    "compare them.",
    "patterns": "No slot of a pattern could be probed.",
    "layers": "The context could not be probed by layer.",
    "sparse": "No small set of dimensions could be chosen.",
    "custom": "The custom probe could not be fitted.",
}
_REGIONS = {
    "prefix": "the words before the controller",
    "context": "the words from the controller up to the target",
    "suffix": "the words after the target",
}
_SETTING = (
    *Study._fields,
    *("split", "layer", "pattern", "predicate", "label"),
    *("test_dataset", "test_phenomenon", "test_feature", "test_predicate"),
)
"""The columns that tell one probe analysis from another of its kind."""


def probe_tables(
    warehouse: Warehouse, done: pl.DataFrame
) -> Iterator[tuple[Study, str, pl.DataFrame]]:
    """Yield the figures of some probe analyses, at just their own layers and split.

    Args:
        warehouse: Where they are stored.
        done: Their rows of `probe_analyses`, as `probe` returns them.

    Yields:
        A study, the name of an analysis, and their rows of that analysis's named query.
    """
    groups = done.group_by([*Study._fields, "analysis"], maintain_order=True)
    for (*study, analysis), settings in groups:
        rows = warehouse.query(QUERIES[analysis])
        if analysis == "layers":
            rows = rows.drop_nulls("region")
        keys = [name for name in _SETTING if name in rows]
        rows = rows.join(settings, on=keys, how="semi", nulls_equal=True, maintain_order="left")
        yield Study(*study), analysis, rows


def probe_findings(warehouse: Warehouse, done: pl.DataFrame) -> dict[str, list[str]]:
    """Return the findings of one call of `probe`.

    Args:
        warehouse: Where its results are stored.
        done: The rows of `probe_analyses` that it returned.

    Returns:
        Each study's sentences, under a heading that names the study and the split.
    """
    runs = stored_runs(warehouse)
    findings: dict[str, list[str]] = {}
    tables = sorted(probe_tables(warehouse, done), key=lambda table: list(QUERIES).index(table[1]))
    for study, analysis, table in tables:
        rows = table.to_dicts()
        sentences = findings.setdefault(f"{study}, split by {done['split'][0]}", [])
        if analysis == "transfer":
            sentences += map(verdict_on_transfer, rows)
            continue
        sentences += _sentences(analysis, _judgeable(rows), runs[study.run])
        if analysis == "patterns" and rows:
            asked = matching(done.to_dicts(), {**study._asdict(), "analysis": analysis})
            unseen = {row["pattern"] for row in asked} - {row["pattern"] for row in rows}
            for pattern in sorted(unseen):
                sentences.append(f"No slot of the pattern {pattern} could be probed.")
            matrix = warehouse.query(f"from transfer_by_slot where {study.sql()}").to_dicts()
            for row in asked:
                setting = {name: row[name] for name in ("split", "layer", "pattern")}
                if verdict := verdict_on_matrix(matching(matrix, setting)):
                    sentences.append(verdict)
    return findings


def _sentences(analysis: str, rows: list[Row], run: Run) -> list[str]:
    match analysis:
        case "regions":
            sentences = [_regions_in_full(rows, run)]
        case "patterns":
            sentences = _slots(rows)
        case "layers":
            sentences = [_layers(rows)]
        case "sparse":
            sentences = [verdict_on_dimensions(rows)]
        case _:
            sentences = [_custom(row) for row in rows]
    return [sentence for sentence in sentences if sentence] or [_NO_FINDING[analysis]]


# Judging


def _judgeable(rows: Iterable[Row]) -> list[Row]:
    """Return the rows that have a balanced accuracy, by which a probe is judged.

    Test words of one label give none, and earlier releases stored none.
    """
    return [row for row in rows if row["balanced_low"] is not None]


def _floor(row: Row) -> float:
    return float(max(row["chance"], row["balanced_control"]))


def _above_chance(rows: Sequence[Row]) -> list[Row]:
    """Return the probes that are clearly above chance and their controls, allowing for them all."""
    estimates = [BALANCED_ACCURACY.estimate(row) for row in rows]
    flags = are_clear(estimates, [_floor(row) for row in rows])
    return [
        row
        for row, is_clear in zip(rows, flags, strict=True)
        if is_clear and row["balanced_accuracy"] > _floor(row)
    ]


def _is_best(row: Row, among: Sequence[Row]) -> bool:
    others = [BALANCED_ACCURACY.estimate(other) for other in among if other is not row]
    return bool(others) and all(BALANCED_ACCURACY.estimate(row).exceeds(other) for other in others)


def _highest(rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: row["balanced_accuracy"])


def _baselines(row: Row) -> str:
    control = percent(row["balanced_control"])
    return f"Chance is {percent(row['chance'])}, and shuffled labels give {control}."


# Wording. A function returns "" where its rows allow no finding.


def verdict_on_regions(table1: Sequence[Row], *, can_rank: bool) -> str:
    """Say in which region probes read the feature best, or return "" if none can be judged.

    Args:
        table1: One study's rows of `table1`, for all its items.
        can_rank: Whether regions can be told apart. In a masked model they cannot, since each
            word's vector draws on all the other words.
    """
    rows = _judgeable(table1)
    if not rows:
        return ""
    clear = _above_chance(rows)
    top = _highest(clear or rows)
    feature = top["feature"] or "value"
    figure = f"(balanced accuracy {BALANCED_ACCURACY.text(top)} at layer {top['layer']})"
    if not clear:
        return f"No probe reads the {feature} clearly above chance {figure}."
    reading = f"Linear probes read the {feature}"
    if not can_rank:
        return f"{reading} {figure}. A masked model's regions are not ranked."
    place = _REGIONS[top["region"]]
    if _is_best(top, rows):
        return f"{reading} best in {place} {figure}."
    second = _highest([row for row in rows if row is not top] or rows)
    rival = _REGIONS[second["region"]]
    return f"{reading} in {place} {figure}, but not clearly better than in {rival}."


def _regions_in_full(table1: Sequence[Row], run: Run) -> str:
    rows = matching(table1, {"subset": "all"})
    if not rows:
        return ""
    verdict = verdict_on_regions(rows, can_rank=not run.has_item_vectors)
    listed = ", ".join(f"{row['region']} {BALANCED_ACCURACY.text(row)}" for row in rows)
    return f"{verdict} By region: {listed}. {_baselines(_highest(rows))}"


def verdict_on_dimensions(sparse_summary: Sequence[Row]) -> str:
    """Say how few dimensions suffice, given one study's rows, or return "" if none were chosen."""
    sets = {row["dimension_set"]: row for row in _judgeable(sparse_summary)}
    if not {"all", "selected", "random"} <= set(sets):
        return ""
    full = sets["all"]
    small = sets["selected"]
    if full["balanced_low"] <= _floor(full) + CLEAR_LEAD:
        return (
            "A probe on all dimensions of the context has a balanced accuracy of "
            f"{BALANCED_ACCURACY.text(full)}, so no small set stands out. {_baselines(full)}"
        )
    shares = {name: percent(row["balanced_accuracy"]) for name, row in sets.items()}
    text = (
        f"In the context at layer {full['layer']}, {small['n_dimensions']:.0f} of "
        f"{full['n_dimensions']:.0f} dimensions give a balanced accuracy of "
        f"{BALANCED_ACCURACY.text(small)}, against {shares['all']} for all and {shares['random']} "
        "for as many drawn at random."
    )
    if "without_selected" in sets:
        text += f" Without them, the others give {shares['without_selected']}."
    return text


def _slots(probes_by_slot: Sequence[Row]) -> list[str]:
    by_pattern = defaultdict(list)
    for row in matching(probes_by_slot, {"subset": "all"}):
        by_pattern[row["pattern"]].append(row)
    sentences = []
    for pattern, rows in by_pattern.items():
        clear = _above_chance(rows)
        text = (
            f"At layer {rows[0]['layer']}, in the pattern {pattern}, probes are clearly above "
            f"chance at {len(clear) or 'none'} of the {len(rows)} slots probed"
        )
        if clear:
            slots = [f"{row['slot']} ({percent(row['balanced_accuracy'])})" for row in clear]
            text += f": {', '.join(slots)}"
        sentences.append(f"{text}.")
    return sentences


def _layers(probes_by_layer: Sequence[Row]) -> str:
    rows = sorted(matching(probes_by_layer, {"region": "context"}), key=lambda row: row["layer"])
    if not rows:
        return ""
    top = _highest(rows)
    named = {row["layer"]: row for row in (rows[0], top, rows[-1])}
    listed = ", ".join(
        f"{BALANCED_ACCURACY.text(row)} at layer {layer}" for layer, row in named.items()
    )
    sentences = [f"On all the words of the context, probes reach a balanced accuracy of {listed}."]
    if not _above_chance(rows):
        sentences.append("No layer is clearly above chance.")
    elif _is_best(top, rows):
        sentences.append(f"Of the {len(rows)} layers probed, layer {top['layer']} is the best.")
    return " ".join([*sentences, _baselines(top)])


def _custom(row: Row) -> str:
    verdict = "clearly" if _above_chance([row]) else "not clearly"
    return (
        f"At layer {row['layer']}, a probe for `{row['label']}` in the words where "
        f"`{row['predicate']}` has a balanced accuracy of {BALANCED_ACCURACY.text(row)}, "
        f"{verdict} above chance. {_baselines(row)}"
    )


def _how_it_transfers(row: Row) -> str:
    """Judge a row of `probe_transfers` by its centred accuracy, as the predicate of a sentence."""
    centred = CENTRED_ACCURACY.estimate(row)
    ceiling = max(_floor(row), row["random_high"])
    if row["refitted_low"] <= _floor(row):
        return "has nothing clear to read"
    if row["centred_low"] > ceiling:
        is_partial = REFITTED_ACCURACY.estimate(row).exceeds(centred)
        return "transfers in part" if is_partial else "transfers"
    if row["chance"] == 0.5 and row["centred_high"] < 1 - ceiling:
        return "reads the labels in reverse"
    return "does not clearly transfer"


def _transfer_figures(row: Row) -> str:
    return (
        f"balanced accuracy {CENTRED_ACCURACY.text(row)} once centred, and "
        f"{percent(row['balanced_accuracy'])} as it is; random directions reach "
        f"{percent(row['random_high'])}, and a probe fitted there "
        f"{percent(row['refitted_accuracy'])}"
    )


def tested_words(row: Row) -> str:
    """Name the test side of a row of `transfer_custom`."""
    words = f"`{row['test_predicate']}`"
    if row["test_dataset"] != row["dataset"]:
        words += f" in {row['test_dataset']}"
    if row["test_phenomenon"] not in (None, row["phenomenon"]):
        words += f" ({row['test_phenomenon']})"
    return words


def verdict_on_transfer(row: Row) -> str:
    """Say whether the probe of a row of `transfer_custom` reads its test words."""
    probe = (
        f"At layer {row['layer']}, a probe for `{row['label']}` that is fitted where "
        f"`{row['predicate']}` and tested where {tested_words(row)}"
    )
    if row["balanced_low"] is None:
        reason = "one class among the test words" if row["n_test"] else row["status"]
        return f"{probe} has no figure: {reason}."
    text = f"{probe} {_how_it_transfers(row)}: {_transfer_figures(row)}. {_baselines(row)}"
    return text if row["status"] == "ok" else f"{text} A fit did not converge."


def verdict_on_matrix(transfer_by_slot: Sequence[Row]) -> str:
    """Say whether the controller and the target share a code, given the rows of one matrix.

    That pair is chosen beforehand: among all the pairs, some would stand out by luck.
    """
    by_pair = {(row["slot_index"], row["test_slot_index"]): row for row in transfer_by_slot}
    if not by_pair:
        return ""
    first = transfer_by_slot[0]
    target = len(first["pattern"].split()) - 1
    rows = _judgeable(by_pair[pair] for pair in ((0, target), (target, 0)) if pair in by_pair)
    clauses = [
        f"the {row['slot']}'s probe, tested at the {row['test_slot']}, {_how_it_transfers(row)} "
        f"({_transfer_figures(row)})"
        for row in rows
    ]
    if not clauses:
        return ""
    return f"At layer {first['layer']}, in the pattern {first['pattern']}, {'; '.join(clauses)}."
