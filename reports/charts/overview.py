"""All the models on all the datasets."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from agreebase.analyses.studies import Study
from agreebase.reports.answers import Answers, QueryResult, study_of
from agreebase.reports.charts.accuracy import BASELINE, INTERVAL
from agreebase.reports.charts.plots import ACCURACY, DIFFERENCE, Plot, by_model, dots, need_rows, point, with_ticks
from agreebase.reports.charts.shapes import Heat
from agreebase.reports.formats import Row, accuracy_with_interval, percent

_SEEDS = " The seeds of a family share a colour and a lane, which shows their spread."


def items_name(study: Study, among: Sequence[Study]) -> str:
    """Its dataset, and as much more as tells its items from the others'."""
    siblings = [own for own in among if own.dataset == study.dataset]
    kind = [study[at] or "not known" for at in (2, 3) if len({own[at] for own in siblings}) > 1]
    return study.dataset + f" ({', '.join(kind)})" * bool(kind)


def accuracies(answers: Answers) -> QueryResult:
    """Of each model's last checkpoint, in the order of the datasets. Each row has the name of its `items`."""
    sql, latest = answers.slice_sql((), answers.scope), answers.latest(answers.studies)
    order = list(dict.fromkeys(study[1:] for study in answers.studies))
    rows = [
        row
        for study in sorted(latest, key=lambda study: order.index(study[1:]))
        for row in answers.by_study(sql)[study]
    ]
    scores = defaultdict(set)
    for row in rows:
        scores[study_of(row)[1:]].add(row["score"])
    named = [
        {
            **row,
            "items": items_name(study_of(row), latest)
            + ", whole sentences" * (row["score"] == "sentence" and len(scores[study_of(row)[1:]]) > 1),
        }
        for row in rows
    ]
    return QueryResult(sql, named)


def by_items_and_model(answers: Answers) -> dict[str, dict[str, list[Row]]]:
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in accuracies(answers).rows:
        found[row["items"]][answers.models[row["run"]]].append(row)
    return found


def mean_accuracy(seeds: Sequence[Row]) -> float:
    return fmean(row["accuracy"] for row in seeds)


def accuracy_of(seeds: Sequence[Row]) -> str:
    if len(seeds) == 1:
        return accuracy_with_interval(seeds[0])
    spread = percent(stdev(row["accuracy"] for row in seeds)).removesuffix("%")
    return f"{percent(mean_accuracy(seeds))} (the mean of {len(seeds)} seeds, sd {spread})"


def _has_seeds(answers: Answers) -> bool:
    return any(len(seeds) > 1 for models in by_items_and_model(answers).values() for seeds in models.values())


def overview_map(answers: Answers) -> Plot:
    points = [
        {
            "label": items,
            "x": "\n".join(textwrap.wrap(model, 26)),
            "n": min(row["n"] for row in seeds),
            "estimate": mean_accuracy(seeds),
        }
        | {"text": accuracy_of(seeds), "cell": round(100 * mean_accuracy(seeds))}
        for items, models in by_items_and_model(answers).items()
        for model, seeds in models.items()
    ]
    need_rows(points)
    height = len({own["label"] for own in points}) * (13 * with_ticks(points, has_n=False) + 10)
    shape = Heat(None, None, "share", "accuracy", 0.5, 1, has_names_across=True)
    note = "Accuracy, in %. The next chart has the intervals and the baselines."
    return Plot(shape, points, "Which model is right on which items?", note, accuracies(answers).sql, height)


def overview(answers: Answers) -> Plot:
    sql, rows = accuracies(answers)
    points = [
        point(row, ACCURACY, "share", label=row["items"], baseline=row["majority_baseline"]) for row in need_rows(rows)
    ]
    note = f"{INTERVAL} {BASELINE}{_SEEDS * _has_seeds(answers)}"
    return dots(
        points, by_model(answers, points), "share", "accuracy", title="How accurate is each model?", note=note, sql=sql
    )


def comparisons(answers: Answers) -> QueryResult:
    """Each two of the report's studies that share items."""
    wanted = {f"{side}{name}": own for side in ("", "other_") for name, own in answers.scope.items()}
    return answers.query("comparisons", wanted)


def leads(answers: Answers) -> tuple[str, list[Row]]:
    """The most accurate of the runs that scored most datasets, and each other run's paired differences from it."""
    rows, latest = accuracies(answers).rows, answers.latest(answers.studies)
    accuracy = defaultdict(list)
    for row in rows:
        accuracy[row["run"]].append(row["accuracy"])
    best = max(accuracy, key=lambda run: (len(accuracy[run]), fmean(accuracy[run])), default="")
    found = {}
    for row in comparisons(answers).rows:
        if row["dataset"] == row["other_dataset"] and best in (row["run"], row["other_run"]):
            turned = {
                "run": row["other_run"],
                "difference": -row["difference"],
                "difference_low": -row["difference_high"],
                "difference_high": -row["difference_low"],
            }
            own = {**row, **turned} if row["run"] == best else row
            found[study_of(own)] = own
    shown = dict.fromkeys(study_of(row) for row in rows if study_of(row) in found)
    return best, [{**found[study], "items": items_name(study, latest)} for study in shown]


def differences(answers: Answers) -> Plot:
    best, rows = leads(answers)
    points = [point(row, DIFFERENCE, "points", label=row["items"]) for row in need_rows(rows)]
    note = f"Of the runs that scored the most datasets, none is more accurate on average than {best}. "
    note += f"Each difference is paired, on the items that both runs scored. {INTERVAL}"
    title = f"How far is each model from {best}?"
    return dots(
        points,
        by_model(answers, points),
        "points",
        "difference in accuracy",
        title=title,
        note=note,
        sql=comparisons(answers).sql,
    )
