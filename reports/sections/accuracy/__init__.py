"""When is the model right?

This section has accuracy with no mask: against its baseline, by value, with attractors, and against
surface heuristics. Its charts are in `charts.py`.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from agreebase.analyses.advice import ingest_scores
from agreebase.analyses.stats import Estimate, are_clear
from agreebase.diagnostics import Diagnostic
from agreebase.reports.data import QueryCache, QueryResult, StudyResults
from agreebase.reports.findings import (
    CLEAR_LEAD,
    Finding,
    Verdict,
    Weight,
    judge_study,
    moves_accuracy,
)
from agreebase.reports.formats import ACCURACY, ATTRACTOR_EFFECT, DIFFERENCE, Row, percent
from agreebase.reports.sections import (
    ACCURACY_COLUMNS,
    Columns,
    Panel,
    Section,
    Table,
    gap,
    make_table,
)
from agreebase.reports.sections.accuracy import charts

_INTRODUCTION = """
<p>In natural text, attractors go with plural controllers, so a model that merely prefers the
singular seems to be misled by them. The <em>balanced</em> accuracy, in which each value weighs the
same, allows for that. In any chart, choose a mark, or a row of the values, to list
its items.</p>
"""
_RECOVERED = Diagnostic(
    "Some items were recovered: the parser missed their antecedent, and the participle's form "
    "showed it. That works best where a nearer noun does not fit, so the results on attractors are "
    "also given without them.",
    code="recovered-items",
    severity="warning",
)
_ITEMS_OF_VALUES = {
    "Sing": "singulars",
    "Plur": "plurals",
    "Dual": "duals",
    "Masc": "masculines",
    "Fem": "feminines",
    "Neut": "neuters",
}

_CLEAR_BALANCED = 0.6
"""A balanced accuracy that is clearly above this shows agreement, whatever the baseline is."""
_WIDE_DISPARITY = 0.1


# Tables


def accuracy_table(cache: QueryCache) -> Table:
    """Return the table of the accuracy of each of a report's studies."""
    sql = cache.slice_sql((), cache.scope)
    result = QueryResult(
        sql, [row for study in cache.studies for row in cache.rows_by_study(sql)[study]]
    )
    columns: Columns = {"run": "run", "dataset": "dataset"}
    for name in ("phenomenon", "feature", "score"):
        if len({row[name] for row in result.rows}) > 1:
            columns[name] = name
    return make_table("accuracy", "Accuracy", result, {**columns, "n": "n", **ACCURACY_COLUMNS})


# Findings: against the baseline


def _accuracy_findings(results: StudyResults) -> Iterator[Finding]:
    for index, row in enumerate(results.slice().rows):
        figure = f"{ACCURACY.text(row)} of {row['n']:,}"
        if row["score"] == "suite":
            text = f"By the suite's own formula, the model is right on {figure} items."
        elif index > 0:
            text = f"Taken singly, {figure} comparisons hold, {_against_baseline(row)}."
        else:
            what = "items" if row["score"] == "target" else "pairs, scored as whole sentences"
            text = f"The model is right on {figure} {what}, {_against_baseline(row)}."
        yield Finding(text, "accuracy_overall", Weight.ESSENTIAL if index == 0 else Weight.MINOR)


def shows_agreement(row: Row) -> bool:
    """Return whether a row of a slice is clearly better than guessing."""
    return _beats_baseline(row) or _is_clear_when_balanced(row)


def _baseline(row: Row) -> float:
    # The choice is between two forms, so a coin gets half, however many values there are.
    return float(max(row["majority_baseline"] or 0, 0.5))


def _beats_baseline(row: Row) -> bool:
    baseline = _baseline(row)
    is_well_ahead = row["accuracy"] >= baseline + CLEAR_LEAD or _is_clear_when_balanced(row)
    return bool(row["ci_low"] > baseline and is_well_ahead)


def _is_clear_when_balanced(row: Row) -> bool:
    return bool((row["balanced_low"] or 0) > _CLEAR_BALANCED)


def _against_baseline(row: Row) -> str:
    """Return the clause that judges an accuracy."""
    baseline = _baseline(row)
    if baseline == 1:
        return (
            "but all have the same value, so this cannot tell agreement from a preference for one "
            "form"
        )
    name = "chance"
    if baseline == row["majority_baseline"]:
        name = f"the majority baseline of {percent(baseline)}"
    if _beats_baseline(row):
        return f"which beats {name}"
    if row["accuracy"] >= baseline + CLEAR_LEAD:
        return f"which at this size is within noise of {name}"
    if row["ci_low"] > baseline:
        clause = f"which is hardly above {name}"
    elif row["ci_high"] < baseline:
        clause = f"which is below {name}"
    else:
        clause = f"which is within noise of {name}"
    if _is_clear_when_balanced(row):
        return clause
    return f"{clause}: it shows little of this agreement, so the other results mean little"


# Findings: by value


class Disparity(NamedTuple):
    """One study's rows for two values, of which the first has the lower accuracy."""

    hard: Row
    easy: Row

    @property
    def size(self) -> Estimate:
        """The difference. Its interval holds however the two are correlated, as in frames."""
        difference = self.easy["accuracy"] - self.hard["accuracy"]
        return Estimate(difference, self.easy["ci_low"] - self.hard["ci_high"], None)

    def in_words(self) -> str:
        """Return it as a verb phrase, whose subject is the model."""
        easy = f"{percent(self.easy['accuracy'])} of {_items_of(self.easy['value'])}"
        hard = f"{ACCURACY.text(self.hard)} of {_items_of(self.hard['value'])}"
        return f"is right on {easy}, but on only {hard}"


def disparities(results: StudyResults) -> list[Disparity]:
    """Return a disparity for each two values of each of these studies."""
    rows = [row for row in results.slice("value").rows if row["value"]]
    rows.sort(key=lambda row: row["accuracy"])
    pairs = itertools.combinations(rows, 2)
    return [Disparity(hard, easy) for hard, easy in pairs if hard["run"] == easy["run"]]


def clear_and_wide(candidates: list[Disparity]) -> list[Disparity]:
    """Return the disparities that are worth a finding, once all of these are allowed for."""
    flags = are_clear([disparity.size for disparity in candidates])
    return [
        disparity
        for disparity, is_clear in zip(candidates, flags, strict=True)
        if is_clear and disparity.size.value >= _WIDE_DISPARITY
    ]


def _items_of(value: str) -> str:
    return _ITEMS_OF_VALUES.get(value, f"the items of the value {value}")


def _value_findings(results: StudyResults) -> Iterator[Finding]:
    of_all_runs = clear_and_wide(disparities(results.with_rivals))
    wide = [disparity for disparity in of_all_runs if disparity.hard["run"] == results.study.run]
    if wide:
        widest = max(wide, key=lambda disparity: disparity.size.value)
        yield Finding(f"It {widest.in_words()}.", "accuracy_by_value", Weight.ESSENTIAL)


# Findings: attractors and heuristics


def attraction_in_words(verdict: Verdict) -> str:
    """Return a clause that states the verdict on a row of `attractor_effects`."""
    row = verdict.row
    subject = "one attractor" if row["attractors"] == "1" else "having two or more attractors"
    clause = f"{subject} {moves_accuracy(verdict)}"
    values = row["compared_values"]
    if not values:
        return clause
    if "," in values:
        return f"{clause}, with the values weighed equally"
    return f"{clause} among {_items_of(values)}"


def _judge_attraction(results: StudyResults, *, with_recovered: bool) -> list[Verdict]:
    return judge_study(
        results,
        lambda runs: charts.attractor_effects(runs, with_recovered=with_recovered).rows,
        ATTRACTOR_EFFECT.estimate,
    )


def _attraction_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the effect of one attractor, unless only that of several is clear."""
    verdicts = _judge_attraction(results, with_recovered=True)
    if not verdicts:
        return
    chosen = min(verdicts, key=lambda verdict: (not verdict.is_clear, verdict.row["attractors"]))
    clause = attraction_in_words(chosen)
    text = f"{clause[0].upper()}{clause[1:]}.{_at_like_distance(results, chosen)}"
    yield Finding(text, "attraction", Weight.MAJOR)
    if not results.has_recovered:
        return
    for verdict in _judge_attraction(results, with_recovered=False):
        if verdict.row["attractors"] == chosen.row["attractors"]:
            without = "Without the items that were recovered from the parser's mistakes"
            text = f"{without}, it {moves_accuracy(verdict)}."
            yield Finding(text, "attraction-not_recovered", Weight.MAJOR)


def _at_like_distance(results: StudyResults, plain: Verdict) -> str:
    """Return the sentence that follows the attractors' effect on natural text."""
    if not charts.is_natural(results):
        return ""
    verdicts = judge_study(
        results, lambda runs: charts.effects_within_distance(runs).rows, ATTRACTOR_EFFECT.estimate
    )
    for verdict in verdicts:
        if verdict.row["attractors"] == plain.row["attractors"]:
            values = verdict.row["compared_values"]
            among = f" among {_items_of(values)}" if values and "," not in values else ""
            return (
                " Within the bands of distance that hold both kinds of item, it "
                f"{moves_accuracy(verdict)}{among}."
            )
    return " No band of distance is known to hold both kinds of item, so distance may explain that."


def _heuristic_findings(results: StudyResults) -> Iterator[Finding]:
    verdicts = judge_study(results, lambda runs: runs.named("heuristics").rows, DIFFERENCE.estimate)
    if not verdicts:
        return
    row, lead, is_clear = verdicts[0]  # The query has the best heuristic first.
    weight = Weight.USUAL
    if not is_clear:
        verb = "is within noise of"
    elif lead.value > 0:
        verb = "beats"
        weight = Weight.MINOR
    else:
        verb = "falls short of"
    text = f"It {verb} the surface heuristic that is most often right, the {row['heuristic']}"
    if row["n"] < row["n_items"]:
        text += f", on the {row['n']:,} items where that has a guess"
    yield Finding(f"{text} ({DIFFERENCE.text(row)}).", "model_against_heuristics", weight)


# The section


def _fill_items(panel: Panel, results: StudyResults) -> None:
    _add_charts(panel, results)
    tellers = (_accuracy_findings, _value_findings, _attraction_findings, _heuristic_findings)
    for single in results.each:
        for tell in tellers:
            panel.add_findings(single.study, tell(single))
        if not single.slice().rows:
            step = ingest_scores(single.warehouse, single.run, ["none"])
            panel.gaps.append(gap(single, "No unmasked scores.", step, code="no-unmasked-scores"))


def _add_charts(panel: Panel, results: StudyResults) -> None:
    checkpoints = [single for single in results.latest.each if single.run.step is not None]
    for single in {single.run.family: single for single in checkpoints}.values():
        panel.add_plot("learning_curve", single.study, partial(charts.learning_curve.plot, single))
    panel.draw(results, charts.accuracy_overall)
    panel.draw(results, charts.accuracy_by_value)
    panel.draw(results, charts.accuracy_by_attractors)
    panel.draw(results, charts.attraction)
    if results.latest.has_recovered:
        panel.notes.append(_RECOVERED)
        panel.draw(results, charts.accuracy_by_attractors_and_recovery)
        panel.draw(results, charts.attraction, items="not_recovered")
    panel.draw(results, charts.accuracy_by_distance)
    panel.draw(results, charts.model_against_heuristics)
    panel.draw(results, charts.accuracy_by_attractors_and_value, is_minor=True)
    panel.draw(results, charts.accuracy_by_heuristics, is_minor=True)
    panel.draw(results, charts.accuracy_by_pos_before, is_minor=True)
    panel.draw(results, charts.accuracy_by_pos_after, is_minor=True)


def _fill_report(panel: Panel, cache: QueryCache) -> None:
    if len(cache.studies) == 1:  # With several, the overview has this table.
        panel.add_table(None, accuracy_table(cache))


SECTION = Section("accuracy", "When is the model right?", _INTRODUCTION, _fill_items, _fill_report)
