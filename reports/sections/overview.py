"""How do the models and the datasets compare?

Only a report of several studies has this section, and its findings then open the page. It compares
each model's last checkpoint, and keeps the seeds of a family together.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean, stdev

from agreebase.analyses.advice import how_to_score_sentences, n_without_sentences
from agreebase.analyses.stats import holm
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Message
from agreebase.reports.data import (
    QueryCache,
    QueryResult,
    StudyResults,
    items_key,
    items_name,
    predicate,
    study_of,
)
from agreebase.reports.findings import Finding, Verdict, Weight, judge
from agreebase.reports.formats import (
    ACCURACY,
    ATTRACTOR_EFFECT,
    DIFFERENCE,
    Row,
    in_words,
    p_value,
    percent,
)
from agreebase.reports.listings import TARGET_ALONE, items_of
from agreebase.reports.plots import (
    BASELINE,
    INTERVAL,
    Plot,
    dot_plot,
    make_point,
    n_labels,
    need_rows,
    series_by_model,
    set_ticks,
)
from agreebase.reports.sections import Columns, Panel, Section, Table, accuracy, make_table
from agreebase.reports.sections.accuracy.charts import attractor_effects
from agreebase.reports.shapes import LINE_HEIGHT, Heat

_Seeds = dict[str, dict[str, list[Row]]]
"""By the name of the items and by model: a row for each of the model's seeds."""


# Queries. Each row gets the name of its `items`.


def _latest_by_items(cache: QueryCache) -> list[Study]:
    order = list(dict.fromkeys(items_key(study) for study in cache.studies))
    return sorted(cache.latest, key=lambda study: order.index(items_key(study)))


def _first_rows(cache: QueryCache, sql: str) -> QueryResult:
    """Return each study's first row. That of a suite is by its own formula, and stands for it."""
    rows = []
    for study in _latest_by_items(cache):
        if study_rows := cache.rows_by_study(sql)[study]:
            rows.append({**study_rows[0], "items": items_name(study, cache.latest)})
    return QueryResult(sql, rows)


def _accuracies(cache: QueryCache) -> QueryResult:
    """Return each run's accuracy on its own items."""
    return _first_rows(cache, cache.slice_sql((), cache.scope))


def _ranking(cache: QueryCache, *, within_families: bool = False) -> QueryResult:
    """Return each run's accuracy on the items that all runs scored, or all those of its family."""
    scopes = []
    for dataset in cache.datasets:
        runs = sorted({study.run for study in cache.latest if study.dataset == dataset})
        scopes.append(f"({predicate({'dataset': dataset, 'run': runs})})")
    rivals = "family" if within_families else "true"
    return _first_rows(cache, internal_sql("ranking", scope=" or ".join(scopes), rivals=rivals))


def _behind_leaders(cache: QueryCache) -> list[Row]:
    """Return each run's paired difference from the most accurate run on the same items."""
    if len(cache.runs) < 2:
        return []
    return [row for row in _ranking(cache).rows if row["run"] != row["leader"]]


def _seeds(cache: QueryCache) -> _Seeds:
    """Return the accuracies by model. Several seeds are on the items that all of them scored."""
    seeds = _by_items_and_model(cache, _accuracies(cache).rows)
    if _has_families(seeds):
        shared = _by_items_and_model(cache, _ranking(cache, within_families=True).rows)
        for items, models in shared.items():
            for model, rows in models.items():
                if len(seeds[items][model]) > 1:
                    seeds[items][model] = rows
    return seeds


def _by_items_and_model(cache: QueryCache, rows: Sequence[Row]) -> _Seeds:
    groups: _Seeds = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["items"]][cache.models[row["run"]]].append(row)
    return groups


def _each_model(seeds: _Seeds) -> Iterator[tuple[str, str, list[Row]]]:
    for items, models in seeds.items():
        for model, rows in models.items():
            yield items, model, rows


def _has_families(seeds: _Seeds) -> bool:
    return any(len(rows) > 1 for _, _, rows in _each_model(seeds))


def _mean_accuracy(rows: Sequence[Row]) -> float:
    return fmean(row["accuracy"] for row in rows)


def _accuracy_of_seeds(rows: Sequence[Row]) -> str:
    if len(rows) == 1:
        return ACCURACY.text(rows[0])
    spread = percent(stdev(row["accuracy"] for row in rows)).removesuffix("%")
    return f"{percent(_mean_accuracy(rows))} (the mean of {len(rows)} seeds, sd {spread})"


# Charts


def _map_plot(cache: QueryCache, seeds: _Seeds) -> Plot:
    points = [
        {
            "label": items,
            "x": "\n".join(textwrap.wrap(model, 26)),
            "n": min(row["n"] for row in rows),
            "estimate": _mean_accuracy(rows),
            "text": _accuracy_of_seeds(rows),
            "cell": round(100 * _mean_accuracy(rows)),
            "lists": items_of(rows[0]),
        }
        for items, model, rows in _each_model(seeds)
    ]
    need_rows(points)
    n_lines = set_ticks(points, has_n=False)
    return Plot(
        Heat(None, None, "share", "accuracy", 0.5, 1, has_names_across=True),
        points,
        title="Which model is right on which items?",
        label_title="items",
        note="Accuracy, in %. The next chart has the intervals and the baselines.",
        sql=_accuracies(cache).sql,
        height=n_labels(points) * (LINE_HEIGHT * n_lines + 10),
    )


def _accuracy_plot(cache: QueryCache, seeds: _Seeds) -> Plot:
    sql, rows = _accuracies(cache)
    points = [
        make_point(
            row,
            ACCURACY,
            label=row["items"],
            baseline=row["majority_baseline"],
            lists=items_of(row),
        )
        for row in rows
    ]
    series = series_by_model(cache, points)
    title = "How accurate is each model?"
    note = f"Each run is on its own items. {INTERVAL} {BASELINE}"
    if _has_families(seeds):
        note += " The seeds of a family share a colour and a lane, which shows their spread."
    return dot_plot(
        points, series, "share", "accuracy", title=title, note=note, sql=sql, label_title="items"
    )


def _differences_plot(cache: QueryCache) -> Plot:
    points = []
    for row in need_rows(_behind_leaders(cache)):
        behind = make_point(row, DIFFERENCE, label=f"{row['items']}, against {row['leader']}")
        behind["text"] += f"; {percent(row['accuracy'])} against {percent(row['leaders_accuracy'])}"
        mask = TARGET_ALONE if row["score"] == "target" else None
        behind["lists"] = items_of(row, other=row["leader"], mask=mask)
        points.append(behind)
    return dot_plot(
        points,
        series_by_model(cache, points),
        "points",
        "difference in accuracy",
        title="How far is each run from the one that is right most often?",
        label_title="comparison",
        note="Each difference is paired, on the items that all these runs scored, and by a score "
        f"that all have. {INTERVAL}",
        sql=_ranking(cache).sql,
    )


# Tables


def _families_table(cache: QueryCache, seeds: _Seeds) -> Table:
    families = [
        {
            "items": items,
            "family": family,
            "n_seeds": len(rows),
            "n": rows[0]["n"],
            "accuracy": _mean_accuracy(rows),
            "in_words": _accuracy_of_seeds(rows),
            "least": min(row["accuracy"] for row in rows),
            "most": max(row["accuracy"] for row in rows),
        }
        for items, family, rows in _each_model(seeds)
        if len(rows) > 1
    ]
    columns: Columns = {
        "family": "family",
        "items": "items",
        "n": "n",
        "accuracy": "in_words",
        "range": lambda row: f"{percent(row['least'])} to {percent(row['most'])}",
    }
    result = QueryResult(_ranking(cache, within_families=True).sql, families)
    title = "The spread over each family's seeds, on the items that all scored"
    return make_table("families", title, result, columns)


def _comparisons_table(cache: QueryCache) -> Table:
    others = {f"other_{column}": names for column, names in cache.scope.items()}
    sql, rows = cache.named("comparisons", {**cache.scope, **others})
    adjusted = holm([DIFFERENCE.estimate(row).p_value() for row in rows])
    rows = [{**row, "p_adjusted": p} for row, p in zip(rows, adjusted, strict=True)]
    columns: Columns = {"dataset": "dataset", "first": "run", "second": "other_run"}
    if any(row["dataset"] != row["other_dataset"] for row in rows):
        columns = {
            "first": lambda row: f"{row['run']} on {row['dataset']}",
            "second": lambda row: f"{row['other_run']} on {row['other_dataset']}",
        }
    columns |= {
        "agreement": lambda row: ", ".join(filter(None, (row["phenomenon"], row["feature"]))),
        "score": "score",
        "shared items": "n",
        "accuracies": lambda row: f"{percent(row['accuracy'])}, {percent(row['other_accuracy'])}",
        "difference [95% interval]": DIFFERENCE.text,
        "p (Holm)": lambda row: p_value(row["p_adjusted"]),
    }
    title = "Each pair of runs, on the items that both scored"
    return make_table("comparisons", title, QueryResult(sql, rows), columns)


# Findings


def _ranking_findings(cache: QueryCache) -> Iterator[Finding]:
    """Call a run the most accurate only if each run of another model is clearly behind it."""
    models = cache.models
    rows = [row for row in _behind_leaders(cache) if models[row["run"]] != models[row["leader"]]]
    by_items = defaultdict(list)
    for verdict in judge(rows, DIFFERENCE.estimate):
        by_items[verdict.row["items"]].append(verdict)
    wins = defaultdict(list)
    for items, verdicts in by_items.items():
        if all(verdict.is_clear for verdict in verdicts):
            wins[verdicts[0].row["leader"]].append(items)
    if len(by_items) == 1:
        (verdicts,) = by_items.values()
        yield Finding(_lead_in_words(verdicts), "differences", Weight.ESSENTIAL)
    elif wins:
        listed = "; ".join(f"{leader} on {in_words(names)}" for leader, names in wins.items())
        text = f"On the items that all runs scored, the most accurate is {listed}."
        yield Finding(text, "differences", Weight.ESSENTIAL)
    elif by_items:
        text = "No run is clearly the most accurate on any set of items."
        yield Finding(text, "differences", Weight.MAJOR)


def _lead_in_words(verdicts: Sequence[Verdict]) -> str:
    """Compare the leader on one set of items with the nearest other run."""
    nearest = min(verdicts, key=lambda verdict: (verdict.is_clear, -verdict.estimate.value))
    row = nearest.row
    what = "pairs of sentences" if row["score"] == "sentence" else "items"
    leader = f"On the {row['n']:,} {what} that all runs scored, {row['leader']}"
    share = percent(row["leaders_accuracy"])
    if nearest.is_clear:
        lead = f"is the most accurate, with {share}. The nearest, {row['run']}, is behind it"
    else:
        lead = f"is right on {share}, and {row['run']} is not clearly behind it"
    return f"{leader} {lead} ({DIFFERENCE.text(row)})."


def _range_findings(cache: QueryCache, seeds: _Seeds) -> Iterator[Finding]:
    """Give the studies' own accuracies, which are not tested against each other."""
    if len(seeds) > 1:
        rows = _accuracies(cache).rows
        lowest = min(rows, key=lambda row: row["accuracy"])
        highest = max(rows, key=lambda row: row["accuracy"])
        ends = [
            f"{ACCURACY.text(row)} for {row['run']} on {row['items']}" for row in (lowest, highest)
        ]
        text = f"Accuracy ranges from {ends[0]} to {ends[1]}."
        yield Finding(text, "overview_accuracy", Weight.ESSENTIAL)
        return
    models = list(_each_model(seeds))
    if len(models) == 1:
        _, model, rows = models[0]
        text = f"{model} is right on {_accuracy_of_seeds(rows)} of {rows[0]['n']:,} items."
        yield Finding(text, "families" if len(rows) > 1 else "overview_accuracy", Weight.ESSENTIAL)


def _baseline_findings(cache: QueryCache) -> Iterator[Finding]:
    rows = [row for row in _accuracies(cache).rows if row["score"] != "suite"]
    rows = [row for row in rows if row["majority_baseline"] != 1]
    weak = [row for row in rows if not accuracy.shows_agreement(row)]
    if not weak:
        return
    if len(weak) == 1:
        text = f"{study_of(weak[0])} does not clearly beat the baseline, so its"
    elif len(weak) == len(rows):
        text = "None of the studies clearly beats the baseline, so their"
    else:
        text = "Several studies do not clearly beat the baseline, so their"
    yield Finding(f"{text} other results mean little.", "overview_accuracy", Weight.MAJOR)


def _value_findings(cache: QueryCache) -> Iterator[Finding]:
    candidates = []
    for study in cache.latest:
        candidates += accuracy.disparities(StudyResults(cache, [study]))
    wide = accuracy.clear_and_wide(candidates)
    if not wide:
        return
    clearest = min(wide, key=lambda disparity: disparity.size.p_value())
    study = study_of(clearest.hard)
    text = f"{_short_name(study, cache)} {clearest.in_words()}"
    if any(study_of(disparity.hard) != study for disparity in wide):
        text += "; other studies have such a gap too"
    yield Finding(f"{text}.", "accuracy_by_value", Weight.MAJOR, study)


def _attraction_findings(cache: QueryCache) -> Iterator[Finding]:
    rows: list[Row] = []
    for study in cache.latest:
        rows += attractor_effects(StudyResults(cache, [study])).rows
    clear = [verdict for verdict in judge(rows, ATTRACTOR_EFFECT.estimate) if verdict.is_clear]
    if clear:
        clearest = min(clear, key=lambda verdict: verdict.estimate.p_value())
        study = study_of(clearest.row)
        text = f"In {_short_name(study, cache)}, {accuracy.attraction_in_words(clearest)}"
        if any(study_of(verdict.row) != study for verdict in clear):
            text += "; other studies have an effect of attractors too"
        yield Finding(f"{text}.", "attraction", Weight.MAJOR, study)
    elif rows:
        text = "Over all the studies, attractors have no clear effect on accuracy."
        yield Finding(text, "attraction", Weight.USUAL, study_of(rows[0]))


def _short_name(study: Study, cache: QueryCache) -> str:
    """Name a study by only what tells it from the report's others."""
    if len({items_key(other) for other in cache.studies}) > 1:
        return f"{study.run} on {items_name(study, cache.studies)}"
    return study.run


def comparison_notes(cache: QueryCache) -> list[Diagnostic]:
    """Return the notes on which runs the comparisons leave out, and on how the others differ."""
    if len(cache.runs) < 2:
        return []
    notes = []
    rows = _ranking(cache).rows
    for dataset, runs in dict.fromkeys((row["dataset"], row["unfinished_runs"]) for row in rows):
        if runs:
            text = f"Unfinished on {dataset}, and not ranked there: {runs}."
            notes.append(Diagnostic(text, code="unfinished-runs", severity="warning"))
    if len({run.kind for run in cache.runs.values()}) > 1:
        notes += _lacking_sentences(cache)
    notes += _unlike_conventions(cache)
    if checkpoints := cache.checkpoint_note(cache.studies):
        notes.append(Diagnostic(checkpoints, code="last-checkpoints"))
    return notes


def _unlike_conventions(cache: QueryCache) -> Iterator[Diagnostic]:
    names_by_conventions = defaultdict(list)
    for name, run in cache.runs.items():
        names_by_conventions[run.conventions].append(name)
    if len(names_by_conventions) < 2:
        return
    parts: list[str | Message] = []
    for conventions, names in names_by_conventions.items():
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        parts += ["; ", conventions.described(), f" for {names[0]}{others}"]
    yield Diagnostic(
        "These runs follow unlike conventions, which alone move scores: ",
        *parts[1:],
        ".",
        code="runs-of-unlike-conventions",
        severity="warning",
    )


def _lacking_sentences(cache: QueryCache) -> Iterator[Diagnostic]:
    for name, dataset in dict.fromkeys((study.run, study.dataset) for study in cache.latest):
        run = cache.runs[name]
        if n_without_sentences(cache.warehouse, run, dataset):
            yield Diagnostic(
                f"On {dataset}, the runs are compared on whole sentences, and {name} has scored "
                "only targets.",
                code="no-sentence-scores",
                severity="warning",
                remedy=how_to_score_sentences(cache.warehouse, run, dataset),
            )


# The section


def _fill(panel: Panel, cache: QueryCache) -> None:
    if len(cache.studies) == 1:
        return
    seeds = _seeds(cache)
    if len(seeds) > 2 and len(set(cache.models.values())) > 2:
        panel.add_plot("overview_map", None, partial(_map_plot, cache, seeds))
    panel.add_plot("overview_accuracy", None, partial(_accuracy_plot, cache, seeds))
    panel.add_plot("differences", None, partial(_differences_plot, cache))
    if _has_families(seeds):
        panel.add_table(None, _families_table(cache, seeds))
    panel.add_table(None, accuracy.accuracy_table(cache))
    panel.add_table(None, _comparisons_table(cache))
    findings = [
        *_ranking_findings(cache),
        *_range_findings(cache, seeds),
        *_baseline_findings(cache),
        *_value_findings(cache),
        *_attraction_findings(cache),
    ]
    panel.summary += sorted(findings, key=lambda finding: finding.weight)


SECTION = Section(
    "overview",
    "How do the models and the datasets compare?",
    fill_report=_fill,
    is_above_chooser=True,
)
