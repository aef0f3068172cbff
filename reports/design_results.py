"""The contrasts of the datasets that declare a design, and their findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agreebase.analyses.contrasts import Measure, contrast
from agreebase.analyses.stats import ALPHA
from agreebase.analyses.studies import Study
from agreebase.designs import GRAMMATICALITY, Design, stored_designs
from agreebase.diagnostics import render
from agreebase.errors import AgreebaseError
from agreebase.progress import Progress
from agreebase.reports.answers import Answers, QueryResult, fits
from agreebase.reports.commands import CommandLine
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import Row, in_words
from agreebase.reports.readable import estimate_of, factors_of, level_name
from agreebase.requests import (
    ContrastRequest,
)

_MOST_EFFECTS = 3


class Designed(NamedTuple):
    design: Design
    result: QueryResult
    """Its `sql` is the command that gives its rows."""
    notes: list[str]

    def of(self, study: Study) -> QueryResult:
        """The rows on the same items."""
        same = {
            name: getattr(study, name)
            for name in ("phenomenon", "feature")
            if name not in self.design.factors
        }
        return self.result._replace(rows=[row for row in self.result.rows if fits(row, same)])


class _Notes(Progress):
    def __init__(self) -> None:
        self.kept: list[str] = []

    def note(self, message: str) -> None:
        self.kept.append(render(message, CommandLine()))


def designed_datasets(answers: Answers) -> dict[str, Designed]:
    found = {}
    for dataset, design in stored_designs(answers.warehouse).items():
        runs = list(
            dict.fromkeys(
                own.run for own in answers.latest(answers.studies) if own.dataset == dataset
            )
        )
        if not (runs and design.factors):
            continue
        measure: Measure = "surprisal" if GRAMMATICALITY in design.factors else "margin"
        request = ContrastRequest(datasets=(dataset,), runs=tuple(runs), measure=measure)
        notes, rows = _Notes(), list[Row]()
        try:
            rows += contrast(
                answers.warehouse, measure=measure, runs=runs, datasets=dataset, progress=notes
            ).to_dicts()
        except AgreebaseError as error:
            notes.note(error.diagnostic)
        found[dataset] = Designed(
            design,
            QueryResult(CommandLine(answers.warehouse.path).requests([request]), rows),
            notes.kept,
        )
    return found


def design_findings(rows: Sequence[Row]) -> Iterator[Finding]:
    """One for each effect, over all the runs that these rows have. The clear ones come first."""
    effects = defaultdict(list)
    for row in rows:
        if row["reference"] is not None and row["p_value"] is not None:
            effects[row["term"], row["level"]].append(row)
    n_of_term = Counter(term for term, _ in effects)
    found = [
        _effect(own, is_one_of_several=n_of_term[term] > 1) for (term, _), own in effects.items()
    ]
    found.sort(key=lambda pair: not pair[1])
    for number, (text, _) in enumerate(found):
        yield Finding(
            text, "design_effects", Weight.ESSENTIAL if number < _MOST_EFFECTS else Weight.MINOR
        )


def _effect(rows: list[Row], *, is_one_of_several: bool) -> tuple[str, bool]:
    """The sentence, and whether any run shows the effect clearly. Its figure is that of the run with the least p."""
    row, factors = min(rows, key=lambda row: row["p_value"]), factors_of(rows[0]["term"])
    clear = [own for own in rows if own["p_adjusted"] < ALPHA]
    if clear:
        text = _direction(row)
    elif len(factors) > 1:
        text = f"The factors {in_words(factors)} show no clear interaction on the {row['measure']}"
        text += f" for {level_name(row)}" if is_one_of_several else ""
    else:
        text = f"{_change(row)} has no clear effect on the {row['measure']}"
    figure = estimate_of(row)
    if len({own["run"] for own in rows}) > 1:
        alike = [own["run"] for own in clear if own["estimate"] * row["estimate"] > 0]
        opposed = [own["run"] for own in clear if own["run"] not in alike]
        text += (
            " in any run"
            if not clear
            else " in every run"
            if len(alike) == len(rows)
            else f" in {in_words(alike)}"
        )
        text += f", but the opposite holds in {in_words(opposed)}" if opposed else ""
        figure = f"{row['run']}: {figure}"
    why = ", given how many were tested" if not clear and row["p_value"] < ALPHA else ""
    return f"{text}{why} ({figure}).", bool(clear)


def _change(row: Row) -> str:
    return f"Changing {row['term']} from {row['reference']} to {row['level']}"


def _direction(row: Row) -> str:
    """Of a clear effect. An interaction says how the first factor's effect differs with the others."""
    factors, is_lower = factors_of(row["term"]), row["estimate"] < 0
    levels, references = row["level"].split(":"), row["reference"].split(":")
    if len(factors) == 1:
        verb = "lowers" if is_lower else "raises"
        return f"{_change(row)} {verb} the {row['measure']}"
    size = "more negative" if is_lower else "more positive"
    if not len(factors) == len(levels) == len(references):  # A level has a colon of its own.
        sign = "negative" if is_lower else "positive"
        return f"The interaction of {in_words(factors)} on the {row['measure']} is {sign} for {level_name(row)}"
    if len(factors) == 2:
        subject = f"the effect of changing {factors[0]} from {references[0]} to {levels[0]}"
    else:
        subject = f"the interaction of {in_words(factors[:-1])}"
    return (
        f"The factors {in_words(factors)} interact on the {row['measure']}: {subject} is {size} where {factors[-1]} is "
        f"{levels[-1]} than where it is {references[-1]}"
    )
