"""The contrasts of the datasets that declare a design, and their findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agreebase.analyses.contrasts import Measure, contrast
from agreebase.analyses.studies import Study
from agreebase.designs import GRAMMATICALITY, Design, stored_designs
from agreebase.errors import AgreebaseError
from agreebase.history import command_line, flags
from agreebase.progress import Progress
from agreebase.reports.answers import Answers, QueryResult, fits
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import Row, in_words
from agreebase.reports.readable import estimate_of, factors_of, level_name

_MOST_EFFECTS = 3


class Designed(NamedTuple):
    design: Design
    result: QueryResult
    """Its `sql` is the command that gives its rows."""
    notes: list[str]

    def of(self, study: Study) -> QueryResult:
        """The rows on the same items."""
        same = {name: getattr(study, name) for name in ("phenomenon", "feature") if name not in self.design.factors}
        return self.result._replace(rows=[row for row in self.result.rows if fits(row, same)])


class _Notes(Progress):
    def __init__(self) -> None:
        self.kept: list[str] = []

    def note(self, message: str) -> None:
        self.kept.append(message)


def designed_datasets(answers: Answers) -> dict[str, Designed]:
    found = {}
    for dataset, design in stored_designs(answers.warehouse).items():
        runs = list(dict.fromkeys(own.run for own in answers.latest(answers.studies) if own.dataset == dataset))
        if not (runs and design.factors):
            continue
        measure: Measure = "surprisal" if GRAMMATICALITY in design.factors else "margin"
        options = flags({"--dataset": dataset, "--run": runs, "--measure": None if measure == "margin" else measure})
        notes, rows = _Notes(), list[Row]()
        try:
            rows += contrast(answers.warehouse, measure=measure, runs=runs, datasets=dataset, progress=notes).to_dicts()
        except AgreebaseError as error:
            notes.note(str(error))
        found[dataset] = Designed(
            design, QueryResult(command_line(answers.warehouse, "contrast", *options), rows), notes.kept
        )
    return found


def design_findings(rows: Sequence[Row]) -> Iterator[Finding]:
    """One for each effect, over all the runs that these rows have. The clear ones come first."""
    effects = defaultdict(list)
    for row in rows:
        if row["reference"] is not None and row["ci_low"] is not None:
            effects[row["term"], row["level"]].append(row)
    n_of_term = Counter(term for term, _ in effects)
    found = [_effect(own, is_one_of_several=n_of_term[term] > 1) for (term, _), own in effects.items()]
    found.sort(key=lambda pair: not pair[1])
    for number, (text, _) in enumerate(found):
        yield Finding(text, "design_effects", Weight.ESSENTIAL if number < _MOST_EFFECTS else Weight.MINOR)


def _effect(rows: list[Row], *, is_one_of_several: bool) -> tuple[str, bool]:
    """The sentence, and whether any run shows the effect clearly."""
    clear = [row for row in rows if not row["ci_low"] <= 0 <= row["ci_high"]]
    row, n_runs = max(clear or rows, key=lambda row: abs(row["estimate"])), len({row["run"] for row in rows})
    factors, what = factors_of(row["term"]), f"the {row['measure']}"
    n_alike = len({own["run"] for own in clear if own["estimate"] * row["estimate"] > 0})
    if len(factors) > 1:
        text = f"The factors {in_words(factors)} {'interact' if clear else 'show no clear interaction'} on {what}"
        text += f" for {level_name(row)}" * is_one_of_several
    else:
        verb = "has no clear effect on" if not clear else "lowers" if row["estimate"] < 0 else "raises"
        text = f"Changing {factors[0]} from {row['reference']} to {row['level']} {verb} {what}"
    if n_runs > 1:
        count = "any run" if not clear else f"all {n_runs} runs" if n_alike == n_runs else f"{n_alike} of {n_runs} runs"
        opposed = f" but does the opposite in {len(clear) - n_alike}" * (len(clear) > n_alike)
        text += f" in {count}{opposed}; the effect is largest in {row['run']}"
    return f"{text} ({estimate_of(row)}).", bool(clear)
