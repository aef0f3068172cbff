"""The rows behind a report.

`QueryCache` runs each query once for all the studies, so that a hundred studies cost little more
than one. `StudyResults` picks from it the rows of the studies that one chart, table or finding is
about, with the SQL by which a reader can get just those.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import polars as pl

from agreebase.analyses.needs import StudyItems
from agreebase.analyses.slices import SliceQuery, slice_query
from agreebase.analyses.studies import Study, find_studies
from agreebase.database.sqltext import internal_sql, literal, named_query
from agreebase.errors import AgreebaseError
from agreebase.public_paths import PublicPaths
from agreebase.reports.commands import PublicCommandLine
from agreebase.reports.formats import Row, in_words
from agreebase.requests import Names
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse

Filter = Mapping[str, Any]
"""By column: the value that a row must have, or a list of those that it may have."""

ItemsKey = tuple[str, str | None, str | None]
"""A dataset, a phenomenon and a feature. The studies that share these have the same items."""

SEVERAL_RUNS = "several runs"
"""The run of a study that stands for several on the same items."""

_LARGE_VIEWS = re.compile(
    r"\b(?:from|join) (predictions|interventions|agreebase_mask_pairs|agreebase_outcomes"
    r"|head_attention|lens)\b"
)

_Result = TypeVar("_Result")


class Facet(NamedTuple):
    """A property of items, by which charts slice them and the explorer filters them."""

    title: str
    sql: str
    """An expression over `predictions`."""


def _tag_at(position: str) -> str:
    return (
        "(select upos from item_tokens "
        f"where item_id = predictions.item_id and position = {position})"
    )


FACETS = {
    "attractors": Facet(
        "attractors",
        "case when n_attractors < 2 then n_attractors::varchar "
        "when n_attractors >= 2 then '2+' end",
    ),
    "value": Facet("value", "predictions.value"),
    "span": Facet(
        "distance",
        "case when abs(distance) <= 2 then '1-2' when abs(distance) <= 4 then '3-4' "
        "when abs(distance) <= 6 then '5-6' when abs(distance) <= 9 then '7-9' "
        "when abs(distance) >= 10 then '10+' end",
    ),
    "recovery": Facet("parse", "if(predictions.is_recovered, 'recovered', 'not recovered')"),
    "n_heuristics": Facet("heuristics right", "n_heuristics"),
    "upos_controller": Facet("controller's part of speech", _tag_at("controller_position")),
    "upos_before": Facet("part of speech before the target", _tag_at("target_position - 1")),
    "upos_after": Facet("part of speech after the target", _tag_at("target_end_position + 1")),
}


class QueryResult(NamedTuple):
    """Rows, with the query that the page shows for them."""

    sql: str
    rows: Sequence[Row]


def matching(rows: Iterable[Row], wanted: Filter) -> list[Row]:
    """Return the rows that a filter keeps."""
    kept = list(rows)
    for column, allowed in wanted.items():
        values = _as_list(allowed)
        kept = [row for row in kept if row[column] in values]
    return kept


def predicate(wanted: Filter) -> str:
    """Return the SQL that keeps the same rows as a filter."""
    return " and ".join(_test(column, allowed) for column, allowed in wanted.items())


def _test(column: str, allowed: Any) -> str:
    if allowed is None:
        return f"{column} is null"
    values = [literal(one) if isinstance(one, str) else str(one) for one in _as_list(allowed)]
    if not values:
        return "false"
    if len(values) == 1:
        return f"{column} = {values[0]}"
    return f"{column} in ({', '.join(values)})"


def _as_list(allowed: Any) -> list[Any]:
    return allowed if isinstance(allowed, list) else [allowed]


def select_from(name: str, where: str) -> str:
    """Return a named query as a reader would ask it, from its view."""
    return f"select * from {name}\nwhere {where}"


def _narrowed(name: str, wanted: Filter, read: Filter) -> str:
    """Return the SQL of a named query's wanted rows, which reads only some of the predictions.

    DuckDB does not take a filter through the macros of intervals, so here each view of predictions
    is hidden by a step of the same name. The wanted rows must rest on no others than those `read`.
    """
    sql = named_query(name, predicate(wanted))
    views = dict.fromkeys(_LARGE_VIEWS.findall(sql))
    steps = [f"{view} as (from {view} where {predicate(read)})" for view in views]
    return f"with {', '.join(steps)}\n{sql}" if steps else sql


def study_of(row: Row) -> Study:
    """Return the study that a row belongs to."""
    return Study(row["run"], row["dataset"], row["phenomenon"], row["feature"])


def items_key(study: Study) -> ItemsKey:
    """Return all that names a study but its run."""
    return study.dataset, study.phenomenon, study.feature


def items_name(study: Study, among: Sequence[Study]) -> str:
    """Return a study's dataset, with as much more as tells its items from the other studies'."""
    siblings = [other for other in among if other.dataset == study.dataset]
    details = []
    for field in ("phenomenon", "feature"):
        if len({getattr(sibling, field) for sibling in siblings}) > 1:
            details.append(getattr(study, field) or "not known")
    return f"{study.dataset} ({', '.join(details)})" if details else study.dataset


class QueryCache:
    """The studies of a report, and the results of the queries that have been run for them.

    Attributes:
        warehouse: Where the rows come from.
        studies: Those that are shown in full, in the report's order.
        runs: Their runs, by name.
        datasets: The names of their datasets.
        scope: The filter that keeps those runs and datasets.
        scope_sql: That filter in SQL.
        n_item_sets: How many sets of items the studies are on.
        only_in_curves: The studies of earlier checkpoints that are in the learning curves alone.
        texts: Each run on a dataset that has no items, and only the surprisal of its words.
        all_runs: The runs of all three kinds of study, by name.
        all_datasets: The names of their datasets.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        studies: Sequence[Study],
        only_in_curves: Sequence[Study] = (),
        texts: Sequence[Study] = (),
    ) -> None:
        stored = stored_runs(warehouse)
        self.warehouse = warehouse
        self.studies = list(studies)
        self.only_in_curves = list(only_in_curves)
        self.runs = {study.run: stored[study.run] for study in studies}
        self.texts = list(texts)
        others = [*only_in_curves, *texts]
        self.all_runs = self.runs | {study.run: stored[study.run] for study in others}
        self.all_datasets = list(dict.fromkeys(study.dataset for study in [*studies, *texts]))
        self.datasets = list(dict.fromkeys(study.dataset for study in studies))
        self.scope: Filter = {"run": list(self.runs), "dataset": self.datasets}
        self.scope_sql = predicate(self.scope)
        self.n_item_sets = len({items_key(study) for study in studies})
        self._kept: dict[Hashable, Any] = {}

    @cached_property
    def terms(self) -> PublicCommandLine:
        """What spells the report's commands, and has its `paths`."""
        return PublicCommandLine(PublicPaths(self.warehouse, for_commands=True))

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Return what `compute` returns, calling it only the first time that this key is given."""
        if key not in self._kept:
            self._kept[key] = compute()
        result: _Result = self._kept[key]
        return result

    def rows_by_study(self, sql: str) -> Mapping[Study, list[Row]]:
        """Return the rows of a query that has the columns of a study. Any study is a valid key."""

        def fetch() -> dict[Study, list[Row]]:
            rows: dict[Study, list[Row]] = defaultdict(list)
            for row in self.warehouse.query(sql).to_dicts():
                rows[study_of(row)].append(row)
            return rows

        return self.once(sql, fetch)

    def named(self, name: str, wanted: Filter) -> QueryResult:
        """Return the rows of a named query that is not about single studies.

        Of the predictions, it reads only those of the report's runs and datasets.
        """
        sql = _narrowed(name, wanted, self.scope)
        rows = self.once((name, sql), lambda: self.warehouse.query(sql).to_dicts())
        return QueryResult(select_from(name, predicate(wanted)), rows)

    def named_sql(self, name: str) -> str:
        """Return a named query for all the studies, written out so that it needs no view."""
        return self.once((named_query, name), lambda: _narrowed(name, self.scope, self.scope))

    @cached_property
    def curves_scope(self) -> dict[str, list[str]]:
        """The filter that keeps the report's datasets, and the families that have steps."""
        checkpoints = [run for run in self.runs.values() if run.step is not None]
        families = dict.fromkeys(run.family or run.run for run in checkpoints)
        return {"family": list(families), "dataset": self.datasets}

    @cached_property
    def learning_curves(self) -> pl.DataFrame:
        """The rows of `learning_curve` in that scope. They have all of a family's checkpoints."""
        scope = self.curves_scope
        return self.warehouse.query(_narrowed("learning_curve", scope, scope))

    def slice_sql(self, facets: tuple[str, ...], wanted: Filter) -> str:
        """Return the query for the accuracy of the wanted studies, by these of the `FACETS`."""
        derived = {name: FACETS[name].sql for name in facets}
        query = self.once((SliceQuery, facets), lambda: slice_query(self.warehouse, derived))
        return query.sql(predicate(wanted))

    @cached_property
    def models(self) -> dict[str, str]:
        """Each run's model, which has one colour in all charts. A family's runs share theirs."""
        n_runs = Counter(run.family for run in self.all_runs.values())
        return {
            name: run.family if run.family and n_runs[run.family] > 1 else name
            for name, run in self.all_runs.items()
        }

    @cached_property
    def latest(self) -> list[Study]:
        """The studies, with only the last of a family's checkpoints on the same items."""
        last_steps: dict[Hashable, int] = defaultdict(int)
        for study in self.studies:
            key = self._series(study)
            last_steps[key] = max(last_steps[key], self.runs[study.run].step or 0)
        return [
            study
            for study in self.studies
            if self.runs[study.run].step in (None, last_steps[self._series(study)])
        ]

    def _series(self, study: Study) -> Hashable:
        return self.models[study.run], items_key(study)

    def checkpoint_note(self, studies: Sequence[Study]) -> str:
        """Say which checkpoints of these studies are among the `latest`, or "" if all are."""
        latest = set(self.latest)
        families = {self.models[study.run] for study in studies if study not in latest}
        runs = dict.fromkeys(study.run for study in studies if study in latest)
        kept = [
            f"{run} (step {self.runs[run].step})" for run in runs if self.models[run] in families
        ]
        if not kept:
            return ""
        return (
            "Of each family's checkpoints, only those of its last step are compared: "
            f"{in_words(kept)}."
        )


class StudyResults:
    """The rows of one study, or of several runs on the same items.

    Attributes:
        cache: The whole report's queries.
        studies: They differ only in their run.
        study: The first of them.
        has_several_runs: Whether there is more than one.
    """

    def __init__(self, cache: QueryCache, studies: Sequence[Study]) -> None:
        self.cache = cache
        self.warehouse = cache.warehouse
        self.studies = list(studies)
        self.study = studies[0]
        self.has_several_runs = len(studies) > 1

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        run: Names = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
    ) -> "StudyResults":
        """Return the one study that fits these names, or one for each of a list of runs.

        A name may be left out if it is not needed to choose.
        """
        studies = [
            study
            for study in find_studies(warehouse, run, dataset)
            if phenomenon in (None, study.phenomenon) and feature in (None, study.feature)
        ]
        if isinstance(run, str | None):
            n_choices = len(studies)
        else:
            n_choices = len({items_key(study) for study in studies})
        if n_choices != 1:
            listed = "; ".join(map(str, studies)) or "none"
            raise AgreebaseError(
                f"Choose one study with run, dataset, phenomenon or feature. These fit: {listed}.",
                code="ambiguous-study" if studies else "no-such-study",
            )
        return cls(QueryCache(warehouse, studies), studies)

    @property
    def run(self) -> Run:
        """The first study's run."""
        return self.cache.runs[self.study.run]

    @property
    def items_filter(self) -> dict[str, Any]:
        """The filter that keeps the rows of any run on these items."""
        return dict(zip(Study._fields[1:], items_key(self.study), strict=True))

    @property
    def scope(self) -> dict[str, Any]:
        """The filter that keeps the rows of these studies."""
        return {"run": [study.run for study in self.studies], **self.items_filter}

    @cached_property
    def each(self) -> list["StudyResults"]:
        """Each of the studies alone."""
        if not self.has_several_runs:
            return [self]
        return [StudyResults(self.cache, [study]) for study in self.studies]

    @cached_property
    def latest(self) -> "StudyResults":
        """These studies, without the earlier checkpoints of a family if there are several runs."""
        if not self.has_several_runs:
            return self
        kept = [study for study in self.studies if study in self.cache.latest]
        return StudyResults(self.cache, kept)

    @cached_property
    def with_rivals(self) -> "StudyResults":
        """These studies, and those of the report's other runs on the same items."""
        rivals = [study for study in self.cache.latest if items_key(study) == items_key(self.study)]
        return StudyResults(self.cache, list(dict.fromkeys([*self.studies, *rivals])))

    def rows(self, sql: str) -> list[Row]:
        """Return these studies' rows of a query that covers all the report's studies."""
        by_study = self.cache.rows_by_study(sql)
        return [row for study in self.studies for row in by_study[study]]

    def named(self, name: str, **wanted: Any) -> QueryResult:
        """Return these studies' rows of a named query, filtered by any other columns."""
        rows = self.rows(self.cache.named_sql(name))
        sql = select_from(name, predicate(self.scope | wanted))
        return QueryResult(sql, matching(rows, wanted))

    def slice(self, *facets: str) -> QueryResult:
        """Return these studies' accuracy, with no mask, by any of the `FACETS`."""
        cache = self.cache
        of_all = cache.once((predicate, facets), lambda: cache.slice_sql(facets, cache.scope))
        return QueryResult(cache.slice_sql(facets, self.scope), self.rows(of_all))

    @property
    def has_recovered(self) -> bool:
        """Whether some items were recovered from a parser's mistakes."""
        sql = (
            "select distinct run, dataset, phenomenon, feature from predictions "
            f"where is_recovered and {self.cache.scope_sql}"
        )
        return bool(self.rows(sql))

    @property
    def is_papers_task(self) -> bool:
        """Whether Li, Wisniewski and Crabbé published figures for this kind of agreement."""
        return (self.study.phenomenon, self.study.feature) == ("object-participle", "number")

    @cached_property
    def fullest_layers(self) -> list[int]:
        """The first study's stored layers, without those that lack some sentences of others."""
        rows = self.each[0].rows(internal_sql("layer_coverage"))
        most = max((row["n_sentences"] for row in rows), default=0)
        return [row["layer"] for row in rows if row["n_sentences"] == most]

    @cached_property
    def items(self) -> StudyItems:
        """What the checks of analyses read of the first study's items.

        Runs that have the same abilities, and that scored and skipped alike, share one object. So
        its queries run once for them all.
        """
        results = self.each[0]
        run = self.run
        scored = tuple((row["score"], row["n"]) for row in results.slice().rows)
        skipped = tuple(
            (row["experiment"], row["condition"], row["n"])
            for row in results.named("skip_reasons").rows
        )
        # The reason why a model takes no masks names its architecture.
        abilities = (
            run.last_hidden_word,
            run.takes_masks or run.architecture,
            run.takes_scopes or run.architecture,
        )
        likeness = (StudyItems, items_key(self.study), abilities, scored or run.run, skipped)
        return self.cache.once(likeness, lambda: StudyItems(self.warehouse, run, self.study))
