"""The findings of a report of several studies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agreebase.analyses.advice import how_to_score_sentences, n_without_sentences
from agreebase.analyses.stats import are_clear
from agreebase.reports.answers import Answers, study_of
from agreebase.reports.charts.overview import (
    accuracies,
    accuracy_of,
    by_items_and_model,
    items_name,
    leads,
    ranking,
)
from agreebase.reports.findings import (
    Finding,
    Weight,
    attraction_in_words,
    gap_in_words,
    gaps_between_values,
    shows_agreement,
)
from agreebase.reports.formats import (
    Row,
    accuracy_with_interval,
    difference,
    effect,
    in_words,
    percent,
    points,
)
from agreebase.reports.study_results import StudyResults


def overview_notes(answers: Answers) -> list[str]:
    """Which runs the comparisons leave out."""
    if len(answers.runs) < 2:
        return []
    unfinished = {(row["dataset"], row["unfinished_runs"]): None for row in ranking(answers).rows}
    notes = [
        f"Unfinished on {dataset}, and not ranked there: {runs}."
        for dataset, runs in unfinished
        if runs
    ]
    if len({run.kind for run in answers.runs.values()}) > 1:
        notes += _lacking_sentences(answers)
    return list(filter(None, [*notes, answers.checkpoint_note(answers.studies)]))


def _lacking_sentences(answers: Answers) -> Iterator[str]:
    warehouse = answers.warehouse
    for name, dataset in dict.fromkeys(study[:2] for study in answers.latest(answers.studies)):
        run = answers.runs[name]
        if n_without_sentences(warehouse, run, dataset):
            lack = f"On {dataset}, the runs are compared on whole sentences, and {name} has scored only targets."
            yield f"{lack} {how_to_score_sentences(warehouse, run, dataset)}"


def overview_findings(answers: Answers) -> Iterator[Finding]:
    each = [StudyResults(answers, [study]) for study in answers.latest(answers.studies)]
    yield from _ranking(answers)
    yield from _range(answers)
    yield from _baselines(answers)
    yield from _gap(each)
    yield from _attraction(each)


def _named(results: StudyResults) -> str:
    """With only what tells it from the report's other studies."""
    studies, study = results.answers.studies, results.study
    has_others = len({own[1:] for own in studies}) > 1
    return study.run + f" on {items_name(study, studies)}" * has_others


def _ranking(answers: Answers) -> Iterator[Finding]:
    """A run is the most accurate only if each run of another model is clearly behind it."""
    rows = [
        row for row in leads(answers) if answers.models[row["run"]] != answers.models[row["leader"]]
    ]
    rivals: dict[str, list[tuple[Row, bool]]] = defaultdict(list)
    for row, is_behind in zip(rows, are_clear(list(map(difference, rows))), strict=True):
        rivals[row["items"]].append((row, is_behind))
    won: dict[str, list[str]] = defaultdict(list)
    for items, judged in rivals.items():
        if all(is_behind for _, is_behind in judged):
            won[judged[0][0]["leader"]].append(items)
    if len(rivals) == 1:
        (judged,) = rivals.values()
        yield _lead_on_one_set(judged)
    elif won:
        listed = "; ".join(f"{leader} on {in_words(names)}" for leader, names in won.items())
        yield Finding(
            f"On the items that all runs scored, the most accurate is {listed}.",
            "differences",
            Weight.ESSENTIAL,
        )
    elif rivals:
        yield Finding(
            "No run is clearly the most accurate on any set of items.", "differences", Weight.MAJOR
        )


def _lead_on_one_set(judged: Sequence[tuple[Row, bool]]) -> Finding:
    nearest, is_behind = min(judged, key=lambda pair: (pair[1], -pair[0]["difference"]))
    what = "pairs of sentences" if nearest["score"] == "sentence" else "items"
    start = f"On the {nearest['n']:,} {what} that all runs scored, {nearest['leader']}"
    accuracy, gap = percent(nearest["leaders_accuracy"]), points(difference(nearest))
    if is_behind:
        text = f"{start} is the most accurate, with {accuracy}. The nearest, {nearest['run']}, is behind it ({gap})."
    else:
        text = f"{start} is right on {accuracy}, and {nearest['run']} is not clearly behind it ({gap})."
    return Finding(text, "differences", Weight.ESSENTIAL)


def _range(answers: Answers) -> Iterator[Finding]:
    """Of the studies' own accuracies, which are not tested against each other."""
    found, rows = by_items_and_model(answers), accuracies(answers).rows
    if len(found) > 1:
        ends = (choose(rows, key=lambda row: row["accuracy"]) for choose in (min, max))
        low, high = (
            f"{accuracy_with_interval(row)} for {row['run']} on {row['items']}" for row in ends
        )
        yield Finding(
            f"Accuracy ranges from {low} to {high}.", "overview_accuracy", Weight.ESSENTIAL
        )
        return
    for models in (models for models in found.values() if len(models) == 1):
        ((model, seeds),) = models.items()
        text = f"{model} is right on {accuracy_of(seeds)} of {seeds[0]['n']:,} items."
        yield Finding(text, "families" if len(seeds) > 1 else "overview_accuracy", Weight.ESSENTIAL)


def _baselines(answers: Answers) -> Iterator[Finding]:
    rows = [
        row
        for row in accuracies(answers).rows
        if row["majority_baseline"] != 1 and row["score"] != "suite"
    ]
    if weak := [row for row in rows if not shows_agreement(row)]:
        if len(weak) == 1:
            text = f"{study_of(weak[0])} does not clearly beat the baseline, so its other results mean little."
        else:
            who = (
                "None of the studies clearly beats"
                if len(weak) == len(rows)
                else "Several studies do not clearly beat"
            )
            text = f"{who} the baseline, so their other results mean little."
        yield Finding(text, "overview_accuracy", Weight.MAJOR)


def _gap(each: Sequence[StudyResults]) -> Iterator[Finding]:
    gaps = [(results, gap) for results in each for gap in gaps_between_values(results)]
    flags = are_clear([gap.size for _, gap in gaps])
    if wide := [
        (results, gap)
        for (results, gap), is_clear in zip(gaps, flags, strict=True)
        if is_clear and gap.is_wide
    ]:
        results, gap = min(wide, key=lambda pair: pair[1].size.p_value())
        others = (
            "; other studies have such a gap too"
            if any(other is not results for other, _ in wide)
            else ""
        )
        yield Finding(
            f"{_named(results)} {gap_in_words(gap)}{others}.",
            "accuracy_by_value",
            Weight.MAJOR,
            results.study,
        )


def _attraction(each: Sequence[StudyResults]) -> Iterator[Finding]:
    effects = [(results, row) for results in each for row in results.attraction().rows]
    flags = are_clear([effect(row) for _, row in effects])
    if clear := [pair for pair, is_clear in zip(effects, flags, strict=True) if is_clear]:
        results, row = min(clear, key=lambda pair: effect(pair[1]).p_value())
        has_others = any(other is not results for other, _ in clear)
        others = "; other studies have an effect of attractors too" if has_others else ""
        text = f"In {_named(results)}, {attraction_in_words(row, is_clear=True)}{others}."
        yield Finding(text, "attraction", Weight.MAJOR, results.study)
    elif effects:
        text = "Over all the studies, attractors have no clear effect on accuracy."
        yield Finding(text, "attraction", Weight.USUAL, effects[0][0].study)
