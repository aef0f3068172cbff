"""All the models on all the datasets."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.reports.answers import Answers, QueryResult, predicate, study_of
from agreebase.reports.charts.accuracy import BASELINE, INTERVAL
from agreebase.reports.charts.plots import (
    ACCURACY,
    DIFFERENCE,
    Plot,
    by_model,
    dots,
    need_rows,
    point,
    with_ticks,
)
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
    studies = _by_items(answers, latest)
    # A suite's own score comes first, and stands for its study.
    rows = [row for study in studies for row in answers.by_study(sql)[study][:1]]
    return QueryResult(sql, [{**row, "items": items_name(study_of(row), latest)} for row in rows])


def _by_items(answers: Answers, studies: Sequence[Study]) -> list[Study]:
    """Those of the same items together, in the report's order."""
    order = list(dict.fromkeys(study[1:] for study in answers.studies))
    return sorted(studies, key=lambda study: order.index(study[1:]))


def ranking(answers: Answers, *, within_families: bool = False) -> QueryResult:
    """Of each model's last checkpoint, on the items that all the runs scored; or all those of its family."""
    latest = answers.latest(answers.studies)
    runs_of = {
        dataset: sorted({own.run for own in latest if own.dataset == dataset})
        for dataset in answers.datasets
    }
    scope = " or ".join(
        f"({predicate({'dataset': dataset, 'run': runs})})" for dataset, runs in runs_of.items()
    )
    sql = internal_sql("ranking", scope=scope, rivals="family" if within_families else "true")
    studies = _by_items(answers, latest)
    rows = [
        {**row, "items": items_name(study, latest)}
        for study in studies
        for row in answers.by_study(sql)[study]
    ]
    return QueryResult(sql, rows)


def by_items_and_model(answers: Answers) -> dict[str, dict[str, list[Row]]]:
    """A row for each seed. Where a model has several, they are of the items that all of those scored."""
    found = _grouped(answers, accuracies(answers).rows)
    if any(len(seeds) > 1 for models in found.values() for seeds in models.values()):
        for items, models in _grouped(answers, ranking(answers, within_families=True).rows).items():
            found[items] |= {
                model: seeds for model, seeds in models.items() if len(found[items][model]) > 1
            }
    return found


def _grouped(answers: Answers, rows: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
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
    return any(
        len(seeds) > 1
        for models in by_items_and_model(answers).values()
        for seeds in models.values()
    )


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
    return Plot(
        shape, points, "Which model is right on which items?", note, accuracies(answers).sql, height
    )


def overview(answers: Answers) -> Plot:
    sql, rows = accuracies(answers)
    points = [
        point(row, ACCURACY, "share", label=row["items"], baseline=row["majority_baseline"])
        for row in need_rows(rows)
    ]
    note = f"Each run is on its own items. {INTERVAL} {BASELINE}{_SEEDS * _has_seeds(answers)}"
    return dots(
        points,
        by_model(answers, points),
        "share",
        "accuracy",
        title="How accurate is each model?",
        note=note,
        sql=sql,
    )


def comparisons(answers: Answers) -> QueryResult:
    """Each two of the report's studies that share items."""
    wanted = {
        f"{side}{name}": own for side in ("", "other_") for name, own in answers.scope.items()
    }
    return answers.query("comparisons", wanted)


def leads(answers: Answers) -> list[Row]:
    """Each run's paired difference from the most accurate on the same items."""
    return (
        [row for row in ranking(answers).rows if row["run"] != row["leader"]]
        if len(answers.runs) > 1
        else []
    )


def differences(answers: Answers) -> Plot:
    points = []
    for row in need_rows(leads(answers)):
        own = point(row, DIFFERENCE, "points", label=f"{row['items']}, against {row['leader']}")
        points.append(
            own
            | {
                "text": f"{own['text']}; {percent(row['accuracy'])} against {percent(row['leaders_accuracy'])}"
            }
        )
    note = f"Each difference is paired, on the items that all these runs scored, and by a score that all have. {INTERVAL}"
    title = "How far is each run from the one that is right most often?"
    series = by_model(answers, points)
    return dots(
        points,
        series,
        "points",
        "difference in accuracy",
        title=title,
        note=note,
        sql=ranking(answers).sql,
    )
