"""Does the model behave as people do?

This section sets each dataset's responses beside the runs: by condition, by item, and for reading
times by what surprisal predicts. It shows no figure that rests on one response or on one person.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from agreebase.analyses.advice import advise
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, named_query
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.reports.data import QueryCache, QueryResult, matching, predicate, select_from
from agreebase.reports.exports import file_stem
from agreebase.reports.findings import Finding, Weight
from agreebase.reports.formats import Row, with_interval
from agreebase.reports.sections import Columns, Panel, Section, make_table
from agreebase.reports.sections.people.charts import (
    CORRELATION,
    Side,
    gain_plot,
    gain_text,
    is_of_errors,
    label_of,
    people_against_model,
    side_by_side,
    statistic,
    title_of,
    where_of,
)
from agreebase.requests import FrequenciesRequest, IngestRequest

_INTRODUCTION = """
<p>People's errors stand beside the model's <em>probability of an error</em>: the wrong form's share
of the probability of the two. Ratings and reading times stand beside its <em>surprisal</em>. Each
stimulus weighs the same. An effect counts as shown if its 95% interval leaves out zero, with no
allowance for how many there are. Where there are trials, people's intervals allow for both
participants and stimuli, and their <em>reliability</em> says how well one half of them predicts the
other: no model can expect a correlation above its square root.</p>
"""

_MEASURE = ("dataset", "measure", "model_measure")
_STIMULI = (*_MEASURE, "phenomenon", "feature", "is_grammatical")
_PART = (*_STIMULI, "run", "from_target", "word_number")
"""The columns that the cells of one design share."""
_MOST_OPEN_CHARTS = 2
"""Of one measure's charts by item, the others are folded away."""
_MOST_EFFECTS_TOLD = 3


def _named(cache: QueryCache, name: str, runs: Sequence[str]) -> QueryResult:
    where = predicate({"run": list(runs), "dataset": cache.all_datasets})
    rows = cache.warehouse.query(named_query(name, where)).to_dicts()
    return QueryResult(select_from(name, where), rows)


def _of_measure(result: QueryResult, measure: Row) -> QueryResult:
    wanted = {name: measure[name] for name in _MEASURE}
    return QueryResult(f"{result.sql} and {predicate(wanted)}", matching(result.rows, wanted))


def _key(row: Row, names: Iterable[str]) -> tuple[object, ...]:
    return tuple(row[name] for name in names)


def _name(chart: str, row: Row, *more: object) -> str:
    """Return the name of a chart or a table of one measure, which findings link to."""
    return file_stem(chart, Study("people", row["dataset"], str(more), row["measure"]))


def _is_one_persons(cell: Row) -> bool:
    n_responses = cell["n_responses"] or cell["n"]
    return bool(n_responses == 1 or cell["n_participants"] == 1)


# By condition


def _add_conditions(
    panel: Panel, cache: QueryCache, cells: QueryResult, effects: QueryResult
) -> None:
    """Add the cells and the effects of one measure."""
    private = {_key(row, _PART) for row in cells.rows if _is_one_persons(row)}
    if private:
        text = (
            f"Some conditions of {cells.rows[0]['dataset']} have one response or one participant. "
            "They are not shown, and nor are the effects that they are part of."
        )
        panel.notes.append(Diagnostic(text, code="one-persons-responses"))
    cells = cells._replace(rows=[row for row in cells.rows if not _is_one_persons(row)])
    effects = effects._replace(
        rows=[row for row in effects.rows if _key(row, _PART) not in private]
    )
    for chart, result in (("people_by_condition", cells), ("people_effects", effects)):
        if not result.rows:
            continue
        first = result.rows[0]
        name = _name(chart, first, first["model_measure"])
        views: dict[str, list[Side]] = {name: ["people"], f"{name}-model": ["model"]}
        if is_of_errors(first):
            views = {name: ["people", "model"]}
        for view, sides in views.items():
            panel.add_plot(view, None, partial(side_by_side, cache, result, sides))
        _add_conditions_table(panel, name, result)
    panel.findings += _effect_findings(effects.rows)


def _add_conditions_table(panel: Panel, name: str, result: QueryResult) -> None:
    first = result.rows[0]
    is_effect = "term" in first
    columns: Columns = {
        "effect" if is_effect else "condition": partial(label_of, among=result.rows),
        "run": "run",
        "stimuli": "n",
        "responses": "n_responses",
        f"people's {title_of(first, 'people')} [95% interval]": statistic(first, "people").text,
        f"the model's {title_of(first, 'model')} [95% interval]": statistic(first, "model").text,
    }
    if is_effect:
        columns["shown by"] = "shown_by"
    title = f"{first['dataset']}: {title_of(first, 'people')} by condition"
    if is_effect:
        title = f"{first['dataset']}: the effects on {title_of(first, 'people')}"
    panel.add_table(None, make_table(name, title, result, columns))


def _effect_findings(rows: Sequence[Row]) -> Iterator[Finding]:
    by_run = defaultdict(list)
    for row in rows:
        if row["shown_by"] in ("both", "opposite", "people only"):
            by_run[row["run"]].append(row)
    for run, of_people in by_run.items():
        first = of_people[0]
        chart = _name("people_effects", first, first["model_measure"])
        verdicts = [row["shown_by"] for row in of_people]
        effects = "one effect" if len(verdicts) == 1 else f"{len(verdicts)} effects"
        text = (
            f"In {first['dataset']}, people show {effects} on {title_of(first, 'people')}, of "
            f"which {run} shows {verdicts.count('both') or 'none'}"
        )
        if "opposite" in verdicts:
            text += f", and the opposite of {verdicts.count('opposite')}"
        yield Finding(f"{text}.", chart, Weight.ESSENTIAL)
        largest = sorted(of_people, key=lambda row: -abs(row["people"]))
        for row in largest[:_MOST_EFFECTS_TOLD]:
            text = (
                f"The effect “{label_of(row, rows)}” is {statistic(row, 'people').text(row)} on "
                f"people's {title_of(row, 'people')}, and {statistic(row, 'model').text(row)} on "
                f"{run}'s {title_of(row, 'model')}."
            )
            yield Finding(text, chart, Weight.MINOR)


# By item


def _reliability(row: Row) -> str:
    return with_interval(row["reliability"], None, None, "number")


def _add_items(panel: Panel, cache: QueryCache, bins: QueryResult, rows: Sequence[Row]) -> None:
    """Add one measure's charts by item, and the findings of its correlations."""
    by_stimuli = defaultdict(list)
    for row in bins.rows:
        by_stimuli[_key(row, _STIMULI)].append(row)
    for number, (key, of_stimuli) in enumerate(by_stimuli.items()):
        first = of_stimuli[0]
        where = ", ".join([first["dataset"], *where_of(first, bins.rows)])
        draw = partial(people_against_model, cache, QueryResult(bins.sql, of_stimuli), where)
        panel.add_plot(_name("people_by_item", first, *key), None, draw)
        panel.figures[-1] = panel.figures[-1]._replace(is_minor=number >= _MOST_OPEN_CHARTS)

    told = [row for row in rows if row["correlation_low"] is not None]
    for row in told:
        where = ", ".join([row["dataset"], *where_of(row, rows)])
        text = (
            f"In {where}, people's {title_of(row, 'people')} and {row['run']}'s "
            f"{title_of(row, 'model')} have a correlation of {CORRELATION.text(row)}, over "
            f"{row['n']:,} {'words' if row['model_measure'] == 'surprisal' else 'stimuli'}"
        )
        if row["reliability"] is not None:
            text += f"; people's own reliability is {_reliability(row)}"
        weight = Weight.MAJOR if len(told) <= _MOST_OPEN_CHARTS else Weight.MINOR
        panel.findings.append(Finding(f"{text}.", "people_correlations", weight))


def _add_correlations_table(panel: Panel, result: QueryResult) -> None:
    columns: Columns = {
        "stimuli": lambda row: ", ".join([row["dataset"], *where_of(row, result.rows)]),
        "people's": lambda row: title_of(row, "people"),
        "run": "run",
        "its": lambda row: title_of(row, "model"),
        "n": "n",
        "r [95% interval]": CORRELATION.text,
        "people's reliability": _reliability,
    }
    title = "The correlation of people with each run"
    panel.add_table(None, make_table("people_correlations", title, result, columns))


# Reading times


def _add_gains(panel: Panel, cache: QueryCache, runs: Sequence[str]) -> None:
    gains = _named(cache, "surprisal_gain", list(cache.all_runs))
    shown = gains._replace(rows=matching(gains.rows, {"run": list(runs)}))
    panel.add_plot("surprisal_gain", None, partial(gain_plot, cache, shown))
    columns: Columns = {
        "dataset": "dataset",
        "measure": "measure",
        "run": "run",
        "beyond": "baseline",
        "words": "n",
        "nats in 1,000 words [95% interval]": gain_text,
        "left out as unfinished": "unfinished_runs",
    }
    title = "The gain in held-out log-likelihood from surprisal"
    panel.add_table(None, make_table("surprisal_gain", title, gains, columns))
    for row in shown.rows:
        is_clear = row["gain_low"] is not None and row["gain_low"] > 0
        text = (
            f"In {row['dataset']}, {row['run']}'s surprisal "
            f"{'predicts' if is_clear else 'does not clearly predict'} reading times beyond "
            f"{row['baseline']} ({gain_text(row)} nats in 1,000 held-out words)."
        )
        panel.findings.append(Finding(text, "surprisal_gain", Weight.ESSENTIAL))
    for dataset in dict.fromkeys(
        row["dataset"] for row in matching(shown.rows, {"baseline": "length"})
    ):
        text = f"The words of {dataset} have no frequency, so surprisal gets the credit for it."
        remedy = Remedy("To allow for frequency", FrequenciesRequest(datasets=(dataset,)))
        panel.gaps.append(Diagnostic(text, code="no-frequencies", remedy=remedy))


# What is missing


def _gaps(cache: QueryCache, studies: Sequence[Study], measure: Row) -> Iterator[Diagnostic]:
    dataset = measure["dataset"]
    for run in dict.fromkeys(study.run for study in studies if study.dataset == dataset):
        if run in measure["runs"]:
            continue
        text = (
            f"In {dataset}, {run} has no {title_of(measure, 'model')} to set beside people's "
            f"{title_of(measure, 'people')}."
        )
        remedy = None
        if "surprisal" in measure["model_measure"]:
            step = IngestRequest(surprisal=True)
            remedy = advise("To fill this in", cache.all_runs[run], dataset, step)
        yield Diagnostic(text, code="nothing-beside-people", remedy=remedy)


def _cell_gaps(cache: QueryCache) -> Iterator[Diagnostic]:
    datasets = cache.warehouse.query(
        "select distinct dataset from responses where sentence_id is null and cell is null "
        f"and {predicate({'dataset': cache.all_datasets})} order by dataset"
    )
    for dataset in datasets["dataset"]:
        text = (
            f"Some responses to {dataset} are to the cells of an earlier design, and are left out. "
            "Add them again."
        )
        yield Diagnostic(text, code="cells-of-earlier-design", severity="warning")


def _fill(panel: Panel, cache: QueryCache) -> None:
    in_scope = predicate({"dataset": cache.all_datasets})
    if cache.warehouse.query(f"from agreebase_response_files where {in_scope}").is_empty():
        return
    panel.introduction = _INTRODUCTION
    studies = [*cache.latest, *cache.texts]
    runs = list(dict.fromkeys(study.run for study in studies))
    cells = _named(cache, "people_by_condition", runs)
    effects = _named(cache, "people_effects", runs)
    correlations = _named(cache, "people_correlations", runs)
    bins_sql = internal_sql("people_bins", scope=f"{in_scope} and {predicate({'run': runs})}")
    bins = cache.warehouse.query(bins_sql).to_dicts()
    measures = cache.warehouse.query(internal_sql("people_coverage", scope=in_scope)).to_dicts()
    for measure in measures:
        _add_conditions(panel, cache, _of_measure(cells, measure), _of_measure(effects, measure))
        own_bins = QueryResult(bins_sql, matching(bins, {name: measure[name] for name in _MEASURE}))
        _add_items(panel, cache, own_bins, _of_measure(correlations, measure).rows)
        panel.gaps += _gaps(cache, studies, measure)
    _add_correlations_table(panel, correlations)
    if any(measure["model_measure"] == "surprisal" for measure in measures):
        _add_gains(panel, cache, runs)
    panel.gaps += _cell_gaps(cache)
    panel.summary += [finding for finding in panel.findings if finding.weight < Weight.MINOR]


SECTION = Section(
    "people", "Does the model behave as people do?", fill_report=_fill, is_above_chooser=True
)
