"""Which words does the model's choice rest on?

This section has accuracy under each attention mask, as in the paper's Table 2.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from agreebase.analyses.advice import ingest_scores
from agreebase.analyses.needs import check_masks
from agreebase.diagnostics import Diagnostic
from agreebase.reports.data import QueryCache, StudyResults, predicate
from agreebase.reports.findings import (
    Finding,
    Verdict,
    Weight,
    is_lowest,
    judge_study,
    moves_accuracy,
)
from agreebase.reports.formats import (
    ACCURACY,
    ATTRACTOR_EFFECT,
    BALANCED_DIFFERENCE,
    Row,
    percent,
    with_interval,
)
from agreebase.reports.listings import TARGET_ALONE, Listing, Subset, items_of, with_attractors
from agreebase.reports.plots import (
    BALANCED,
    BASELINE,
    EQUAL_WEIGHTS,
    INTERVAL,
    ChartFunction,
    Plot,
    dot_plot,
    make_point,
    need_rows,
    series_by_run,
)
from agreebase.reports.sections import (
    ACCURACY_COLUMNS,
    PAPER,
    Columns,
    Panel,
    Section,
    Table,
    gap,
    html,
    make_table,
    obstructed,
    sources,
    unchecked_gap,
)
from agreebase.reports.shapes import GREY, PALETTE

_INTRODUCTION = """
<p>A <em>mask</em> hides some words from the target and from the word before it, in every layer and
head. The other words still see them, so a mask cuts direct access only. Each is shown on the items
that can have it. A mask that destroys agreement sends a model to its default form, so the values
weigh equally in its effect.</p>
<dl>
{% for name, predicate in conditions %}
<dt>{{ name }}</dt><dd>hides {% if name in hidden %}{{ hidden[name] }}
{%- else %}the words where <code>{{ predicate }}</code>{% endif %}</dd>
{% endfor %}
</dl>
"""

_HIDDEN_BY = {
    "none": "nothing",
    "mask_controller": "the controller with its determiners and modifiers",
    "mask_relativizer": "the relativizer",
    "mask_both": "both the controller and the relativizer",
    "mask_others": "the other words between controller and target",
    "mask_attractors": "the attractors",
    "mask_random": "up to two other words at random (a control)",
}
_ATTRACTORS = {"all": "all items", "0": "no attractor", "1": "one attractor", "2+": "two or more"}

# Table 2 of Li, Wisniewski and Crabbé, by attractors. It is of another model and another dataset.
_PAPER_CONDITIONS = ("none", "mask_others", "mask_controller", "mask_relativizer", "mask_both")
_PAPER_SIZES = {"all": 68_200, "0": 59_915, "1": 7_090, "2+": 1_195}
_PAPER_ACCURACIES = {
    "all": (0.936, 0.853, 0.84, 0.79, 0.766),
    "0": (0.954, 0.873, 0.875, 0.829, 0.813),
    "1": (0.828, 0.713, 0.611, 0.533, 0.446),
    "2+": (0.714, 0.683, 0.47, 0.364, 0.272),
}


def _published(attractors: str, condition: str) -> float:
    return _PAPER_ACCURACIES[attractors][_PAPER_CONDITIONS.index(condition)]


# Charts


def _masked_items(row: Row) -> Listing:
    mask = row["condition"]
    where = f"{predicate({'condition': mask})} and n_hidden > 0"
    return items_of(
        row, mask=mask, subset=Subset(f"where {mask} hides a word", "predictions", where)
    )


@ChartFunction
def mask_effects(results: StudyResults) -> Plot:
    """Draw what each mask does to the balanced accuracy, the costliest first."""
    sql, rows = results.named("mask_effects")
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        totals[row["condition"]] += row["balanced_difference"]
    points = [
        make_point(row, BALANCED_DIFFERENCE, label=row["condition"], lists=_masked_items(row))
        for row in sorted(rows, key=lambda row: totals[row["condition"]])
    ]
    pairing = "Each mask is paired with none, on the items where it hides a word."
    return dot_plot(
        points,
        series_by_run(results, points),
        "points",
        "change in accuracy",
        title="What does each mask cost?",
        label_title="mask",
        note=f"{pairing} {EQUAL_WEIGHTS} {INTERVAL}",
        sql=sql,
    )


@ChartFunction
def accuracy_by_mask(results: StudyResults) -> Plot:
    """Draw accuracy under the paper's five conditions, for one run also by attractors."""
    wanted = {"attractors": "all"} if results.has_several_runs else {}
    sql, rows = results.named("table2", **wanted)
    need_rows(row for row in rows if row["condition"] != "none")
    points = []
    for row in rows:
        attractors = row["attractors"]
        condition = row["condition"]
        mask = TARGET_ALONE if condition == "none" else condition
        fields = {
            "lists": items_of(row, mask=mask, levels=with_attractors(attractors)),
            "series": condition,
            "baseline": row["majority_baseline"],
            "balanced": row["balanced_accuracy"],
            "paper": _published(attractors, condition) if results.is_papers_task else None,
            "label": condition if results.has_several_runs else _ATTRACTORS[attractors],
        }
        points.append(make_point(row, ACCURACY, **fields))
    colours = dict(zip(_PAPER_CONDITIONS, [GREY, *PALETTE], strict=False))
    series = series_by_run(results, points, colours)
    note = f"{INTERVAL} {BASELINE} {BALANCED}"
    if results.is_papers_task:
        note += " A hollow diamond is from Table 2 of the paper (another model and dataset)."
    title = "How accurate is it under each mask?"
    return dot_plot(
        points,
        series,
        "share",
        "accuracy",
        title=title,
        note=note,
        sql=sql,
        label_title="mask" if results.has_several_runs else "attractors",
        series_title="mask",
    )


# Tables


def _table2(results: StudyResults) -> Table:
    """Lay the table out as the paper does, with a column for each condition."""
    result = results.named("table2")
    conditions = list(dict.fromkeys(row["condition"] for row in result.rows))
    by_attractors: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in result.rows:
        by_attractors[row["attractors"]][row["condition"]] = row
    cells = []
    if len(conditions) > 1:
        for attractors, rows in by_attractors.items():
            cells += _table2_lines(attractors, rows, conditions)
            if results.is_papers_task:
                published = [percent(_published(attractors, name)) for name in conditions]
                cells.append([f"· {PAPER}", f"{_PAPER_SIZES[attractors]:,}", "", *published])
    title = "Accuracy under each mask, with its paired difference from none (the paper's Table 2)"
    header = ["attractors", "n", "baseline", *conditions]
    return Table(
        "accuracy_by_mask", title, result, header, cells, cites_paper=results.is_papers_task
    )


def _table2_lines(
    attractors: str, rows: Mapping[str, Row], conditions: Sequence[str]
) -> list[list[str]]:
    """Return the line of the accuracies, and that of the balanced ones if there are any."""
    fullest = max(rows.values(), key=lambda row: row["n"])
    plain = [attractors, f"{fullest['n']:,}", percent(fullest["majority_baseline"])]
    balanced = ["· balanced", "", ""]
    for name in conditions:
        plain.append(_accuracy_cell(rows[name], fullest["n"]) if name in rows else "")
        balanced.append(_balanced_cell(rows[name]) if name in rows else "")
    return [plain] if fullest["balanced_accuracy"] is None else [plain, balanced]


def _accuracy_cell(row: Row, n_in_all: int) -> str:
    if row["difference"] is None:
        text = ACCURACY.text(row)
    else:
        change = (row["difference"], row["difference_low"], row["difference_high"])
        text = _with_change(row["accuracy"], *change)
    return f"{text}, n = {row['n']:,}" if row["n"] < n_in_all else text


def _balanced_cell(row: Row) -> str:
    if row["balanced_accuracy"] is None or row["balanced_difference"] is None:
        return percent(row["balanced_accuracy"])
    change = (row["balanced_difference"], row["balanced_low"], row["balanced_high"])
    return _with_change(row["balanced_accuracy"], *change)


def _with_change(accuracy: float, change: float, low: float | None, high: float | None) -> str:
    return f"{percent(accuracy)} ({with_interval(change, low, high, 'bare points')})"


def _table2_not_recovered(results: StudyResults) -> Table:
    columns: Columns = {
        "mask": "condition",
        "attractors": "attractors",
        "n": "n",
        **ACCURACY_COLUMNS,
        "the attractors' effect": ATTRACTOR_EFFECT.text,
    }
    result = results.named("attractor_effects", items="not recovered")
    title = "Accuracy under each mask, without the recovered items"
    return make_table("accuracy_by_mask_not_recovered", title, result, columns)


# Findings


def _findings(results: StudyResults) -> Iterator[Finding]:
    """Yield a finding on the mask that matters most, and one on hiding the attractors."""
    verdicts = judge_study(
        results, lambda runs: runs.named("mask_effects").rows, BALANCED_DIFFERENCE.estimate
    )
    by_mask = {verdict.row["condition"]: verdict for verdict in verdicts}
    of_attractors = by_mask.pop("mask_attractors", None)
    attractors_matter = of_attractors is not None and of_attractors.is_clear
    clear = [verdict for verdict in by_mask.values() if verdict.is_clear]
    if clear:
        largest = max(clear, key=lambda verdict: abs(verdict.estimate.value))
        yield Finding(_effect_in_words(largest, verdicts), "mask_effects", Weight.MAJOR)
    elif len(by_mask) > 2:
        exception = ", unless they are attractors" if attractors_matter else ""
        text = f"Hiding words has no clear effect on accuracy{exception}."
        yield Finding(text, "mask_effects", Weight.USUAL)
    elif by_mask:
        text = f"Hiding {' or '.join(map(_hidden_by, by_mask))} has no clear effect on accuracy."
        yield Finding(text, "mask_effects", Weight.USUAL)
    if of_attractors:
        text = f"In the items that have attractors, hiding those {moves_accuracy(of_attractors)}."
        yield Finding(text, "mask_effects", Weight.MAJOR if attractors_matter else Weight.MINOR)


def _effect_in_words(verdict: Verdict, among: Sequence[Verdict]) -> str:
    row = verdict.row
    text = f"Hiding {_hidden_by(row['condition'])} {moves_accuracy(verdict)}"
    if not math.isclose(row["balanced_difference"], row["difference"]):
        text += ", with the values weighed equally"
    if verdict.estimate.value < 0 and is_lowest(verdict, among):
        return f"{text}. No other mask costs as much."
    return f"{text}."


def _hidden_by(mask: str) -> str:
    return _HIDDEN_BY.get(mask, f"the words of {mask}")


# The section


def _gap(results: StudyResults) -> Diagnostic:
    if unchecked := unchecked_gap(results, "No mask's effect is measured.", code="no-mask-effects"):
        return unchecked
    items = results.items
    obstacle = results.cache.once((check_masks, items), lambda: check_masks(items))
    if obstacle:
        return obstructed(results, "No mask's effect can be measured.", obstacle)
    step = ingest_scores(results.warehouse, results.run)
    return gap(results, "No mask's effect is measured.", step, code="no-mask-effects")


def _introduction(cache: QueryCache) -> str:
    return html(_INTRODUCTION, conditions=sources.conditions(cache), hidden=_HIDDEN_BY)


def _fill(panel: Panel, results: StudyResults) -> None:
    panel.draw(results, mask_effects)
    panel.draw(results, accuracy_by_mask)
    for single in results.each:
        panel.add_findings(single.study, _findings(single))
        panel.add_table(single.study, _table2(single))
        if single.has_recovered:
            panel.add_table(single.study, _table2_not_recovered(single))
        if not single.named("mask_effects").rows:
            panel.gaps.append(_gap(single))


SECTION = Section("masking", "Which words does its choice rest on?", _introduction, _fill)
