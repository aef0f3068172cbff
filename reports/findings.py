"""What findings are made of. A finding is a plain sentence about one figure, with its verdict."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from agreebase.analyses.stats import ALPHA, Estimate, are_clear
from agreebase.analyses.studies import Study
from agreebase.reports.data import StudyResults
from agreebase.reports.formats import Row, with_interval

MOST_FINDINGS = 6
"""How many stand at the top of the page, and how many the terminal prints for a study."""
CLEAR_LEAD = 0.05
"""An accuracy that is ahead of its baseline by less than this is hardly above it."""


class Weight(IntEnum):
    """What decides which findings come at the top. All stand beside their charts too."""

    ESSENTIAL = 0
    MAJOR = 1
    USUAL = 2
    MINOR = 3


class Finding(NamedTuple):
    """A sentence, and where its numbers can be checked.

    Attributes:
        text: The sentence.
        chart: The name of the chart or the table that shows each of its numbers.
        weight: How much it matters.
        study: Whose chart that is, or None for a chart of the whole report.
    """

    text: str
    chart: str
    weight: Weight
    study: Study | None = None


def foremost(findings: Iterable[Finding]) -> list[Finding]:
    """Return the weightiest of these findings, in the order in which they came."""
    candidates = list(findings)
    chosen = sorted(candidates, key=lambda finding: finding.weight)[:MOST_FINDINGS]
    return [finding for finding in candidates if finding in chosen]


class Verdict(NamedTuple):
    """A row's estimate, and whether it differs from zero once all the tests are allowed for."""

    row: Row
    estimate: Estimate
    is_clear: bool


def judge(rows: Sequence[Row], estimate_of: Callable[[Row], Estimate]) -> list[Verdict]:
    """Return a verdict on each row, by Holm's method over all of them."""
    estimates = [estimate_of(row) for row in rows]
    return list(map(Verdict, rows, estimates, are_clear(estimates)))


def judge_study(
    results: StudyResults,
    rows_of: Callable[[StudyResults], Sequence[Row]],
    estimate_of: Callable[[Row], Estimate],
) -> list[Verdict]:
    """Return the verdicts on one study's rows, which allow for the other runs' rows too.

    Args:
        results: One study.
        rows_of: Gives the rows to test. It is called on all the runs that have the study's items.
        estimate_of: Gives a row's estimate.
    """
    verdicts = judge(rows_of(results.with_rivals), estimate_of)
    return [verdict for verdict in verdicts if verdict.row["run"] == results.study.run]


def is_lowest(verdict: Verdict, among: Sequence[Verdict]) -> bool:
    """Return whether there are other estimates, and each is clearly above this one."""
    others = [other.estimate for other in among if other is not verdict]
    return bool(others) and all(other.exceeds(verdict.estimate) for other in others)


def moves_accuracy(verdict: Verdict) -> str:
    """Word a change of accuracy as a verb phrase: "lowers accuracy (-3.1 points [-6.4, -0.3])"."""
    change = verdict.estimate
    figure = with_interval(change.value, change.low, change.high, "points")
    if verdict.is_clear:
        verb = "lowers" if change.value < 0 else "raises"
        return f"{verb} accuracy ({figure})"
    why = ", given how many were tested" if change.p_value() < ALPHA else ""
    return f"has no clear effect on accuracy{why} ({figure})"
