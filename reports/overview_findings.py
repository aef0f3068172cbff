"""The findings of a report of several studies."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agreebase.reports.answers import Answers, study_of
from agreebase.reports.charts.overview import (
    accuracies,
    accuracy_of,
    by_items_and_model,
    items_name,
    leads,
    mean_accuracy,
)
from agreebase.reports.findings import (
    Finding,
    Weight,
    attraction_in_words,
    cost_of_attractors,
    gap_in_words,
    shows_agreement,
    widest_gap,
)
from agreebase.reports.formats import Row, difference, few, in_words, is_clear, points
from agreebase.reports.study_results import StudyResults

_NEARLY_ALL = 0.95


def overview_notes(answers: Answers) -> list[str]:
    """What makes the overview's accuracies unlike each other."""
    sizes = {
        items: [row["n"] for seeds in models.values() for row in seeds]
        for items, models in by_items_and_model(answers).items()
    }
    uneven = [items for items, own in sizes.items() if min(own) < _NEARLY_ALL * max(own)]
    text = f"The runs scored different items of {in_words(uneven)}, so compare them by their paired differences."
    return list(filter(None, [text * bool(uneven), answers.checkpoint_note(answers.studies)]))


def overview_findings(answers: Answers) -> Iterator[Finding]:
    each = [StudyResults(answers, [study]) for study in answers.latest(answers.studies)]
    yield from _ranking(answers)
    yield from _baselines(answers)
    yield from _widest_gap(each)
    yield from _attraction(each)


def _named(results: StudyResults) -> str:
    """With only what tells it from the report's other studies."""
    studies, study = results.answers.studies, results.study
    has_others = len({own[1:] for own in studies}) > 1
    return study.run + f" on {items_name(study, studies)}" * has_others


def _best_of(models: dict[str, list[Row]]) -> list[str]:
    """The most accurate model, or all that tie."""
    highest = max(map(mean_accuracy, models.values()))
    return [name for name, seeds in models.items() if mean_accuracy(seeds) == highest]


def _ranking(answers: Answers) -> Iterator[Finding]:
    found = by_items_and_model(answers)
    best = {items: _best_of(models)[0] for items, models in found.items()}
    scores = {items: found[items][model] for items, model in best.items()}
    if len(set(map(mean_accuracy, scores.values()))) > 1:
        for word, choose in (("easiest", max), ("hardest", min)):
            items = choose(scores, key=lambda items: mean_accuracy(scores[items]))
            who = f"the best model there, {best[items]}," if len(found[items]) > 1 else best[items]
            text = f"The {word} items are those of {items}: {who} is right on {accuracy_of(scores[items])}."
            text += few(scores[items][0]["n"])
            yield Finding(text, "overview_accuracy", Weight.MAJOR if word == "hardest" else Weight.USUAL)
    contested = [items for items, models in found.items() if len(models) > 1]
    leader, rows = leads(answers)
    if len(scores) == 1:
        ((items, model),) = best.items()
        top = _best_of(found[items])
        text = f"{model} is right on" if len(found[items]) == 1 else f"{model} is the most accurate, with"
        if len(top) > 1:
            how_many = "All" if len(top) == len(found[items]) else f"{len(top)} of the"
            text = f"{how_many} {len(found[items])} models share the best accuracy,"
        yield Finding(
            f"{text} {accuracy_of(scores[items])} of {scores[items][0]['n']:,} items.",
            "overview_accuracy",
            Weight.ESSENTIAL,
        )
    elif contested and any(is_clear(difference(row)) for row in rows):
        ((model, n),) = Counter(name for items in contested for name in _best_of(found[items])).most_common(1)
        text = f"{model} is the most accurate model, alone or in a tie, on {n} of {len(contested)} sets of items."
        yield Finding(text, "overview_accuracy", Weight.ESSENTIAL)
    if rows and not any(is_clear(difference(row)) for row in rows):
        yield Finding(
            f"There is no clear difference in accuracy between {leader} and any other run.", "differences", Weight.MAJOR
        )
    elif rows and len(scores) == 1:
        row = max(rows, key=lambda row: row["difference"])
        verdict = "is clearly behind it" if is_clear(difference(row)) else "is not clearly behind it"
        if row["difference_low"] > 0:
            verdict = f"is clearly ahead of it on the {row['n']:,} items that both scored"
        yield Finding(
            f"The nearest run to {leader}, {row['run']}, {verdict} ({points(difference(row))}).",
            "differences",
            Weight.MAJOR,
        )


def _baselines(answers: Answers) -> Iterator[Finding]:
    rows = [row for row in accuracies(answers).rows if row["majority_baseline"] != 1]
    if weak := [row for row in rows if not shows_agreement(row)]:
        who = f"{study_of(weak[0])} does" if len(weak) == 1 else f"{len(weak)} of the {len(rows)} studies do"
        text = (
            f"{who} not clearly beat the baseline, so {'its' if len(weak) == 1 else 'their'} other results mean little."
        )
        yield Finding(text, "overview_accuracy", Weight.MAJOR)


def _widest_gap(each: Sequence[StudyResults]) -> Iterator[Finding]:
    if gaps := [(results, gap) for results in each if (gap := widest_gap(results))]:
        results, gap = max(gaps, key=lambda pair: pair[1][1]["ci_low"] - pair[1][0]["ci_high"])
        others = f"; {len(gaps)} of the {len(each)} studies have such a gap" * (len(gaps) > 1)
        text = f"{_named(results)} {gap_in_words(*gap)}{others}.{few(gap[0]['n'])}"
        yield Finding(text, "accuracy_by_value", Weight.MAJOR, results.study)


def _attraction(each: Sequence[StudyResults]) -> Iterator[Finding]:
    costs = [(results, row) for results in each if (row := cost_of_attractors(results.attraction().rows))]
    if clear := [(results, row) for results, row in costs if is_clear(difference(row))]:
        # The largest estimate would mostly be that of the fewest items.
        results, row = max(clear, key=lambda pair: min(map(abs, difference(pair[1]))))
        text = f"In {_named(results)}, {attraction_in_words(row)}"
        if len(costs) > 1:
            text += f"; that is the {'clearest' if len(clear) > 1 else 'only clear'} effect of attractors"
            text += f", which {len(clear)} of {len(costs)} studies show" if len(clear) > 1 else " in any study"
        text += f".{few(row['n'], 'items with an attractor')}"
        yield Finding(text, "attraction", Weight.MAJOR, results.study)
    elif costs:
        text = "Attractors have no clear effect on accuracy in any study."
        yield Finding(text, "attraction", Weight.USUAL, costs[0][0].study)
