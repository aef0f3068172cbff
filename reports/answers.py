"""The queries behind a report. Each runs once for all the studies, so a hundred studies cost little more than one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from agreebase.analyses.obstacles import Obstacles
from agreebase.analyses.slices import slice_sql
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, literal, named_query
from agreebase.reports.facets import FACETS
from agreebase.reports.formats import Row, in_words
from agreebase.runs import stored_runs
from agreebase.warehouse import Warehouse

Filter = Mapping[str, Any]
"""By column: the value that a row must have, or a list of those that it may have."""

_ANY_STUDY = "dataset = dataset"
"""Stands in a slice's SQL where the predicate for its studies goes."""


class QueryResult(NamedTuple):
    sql: str
    rows: Sequence[Row]


def fits(row: Row, wanted: Filter) -> bool:
    return all(
        row[name] in own if isinstance(own, list) else row[name] == own
        for name, own in wanted.items()
    )


def predicate(wanted: Filter) -> str:
    def test(name: str, own: Any) -> str:
        values = [
            literal(value) if isinstance(value, str) else str(value)
            for value in (own if isinstance(own, list) else [own])
        ]
        if own is None or not values:
            return f"{name} is null" if own is None else "false"
        return f"{name} = {values[0]}" if len(values) == 1 else f"{name} in ({', '.join(values)})"

    return " and ".join(test(name, own) for name, own in wanted.items())


def study_of(row: Row) -> Study:
    return Study(row["run"], row["dataset"], row["phenomenon"], row["feature"])


class Answers:
    def __init__(self, warehouse: Warehouse, studies: Sequence[Study]) -> None:
        self.warehouse, self.studies = warehouse, list(studies)
        stored = stored_runs(warehouse)
        self.runs = {study.run: stored[study.run] for study in studies}
        self.datasets = list(dict.fromkeys(study.dataset for study in studies))
        self.scope: Filter = {"run": list(self.runs), "dataset": self.datasets}
        self._by_study: dict[str, dict[Study, list[Row]]] = {}
        self._results: dict[str, QueryResult] = {}
        self._slices: dict[tuple[str, ...], str] = {}
        self._obstacles: dict[Hashable, Any] = {}

    @cached_property
    def models(self) -> dict[str, str]:
        """By run: the name that charts give its colour to. The seeds and checkpoints of a family share theirs."""
        sizes = Counter(run.family for run in self.runs.values())
        return {
            name: run.family if run.family and sizes[run.family] > 1 else name
            for name, run in self.runs.items()
        }

    def latest(self, studies: Iterable[Study]) -> list[Study]:
        """Of a family's checkpoints on the same items, only the last."""
        steps = {study: self.runs[study.run].step for study in studies}
        last: dict[Hashable, int] = defaultdict(int)
        for study, step in steps.items():
            last[self.models[study.run], study[1:]] = max(
                last[self.models[study.run], study[1:]], step or 0
            )
        return [
            study
            for study, step in steps.items()
            if step in (None, last[self.models[study.run], study[1:]])
        ]

    def checkpoint_note(self, studies: Sequence[Study]) -> str:
        """Which checkpoints `latest` keeps, if it leaves any out."""
        kept = self.latest(studies)
        families = {self.models[study.run] for study in studies if study not in kept}
        runs = dict.fromkeys(study.run for study in kept if self.models[study.run] in families)
        named = [f"{run} (step {self.runs[run].step})" for run in runs]
        return (
            f"Of each family's checkpoints, only those of its last step are compared: {in_words(named)}."
            * bool(runs)
        )

    def by_study(self, sql: str) -> dict[Study, list[Row]]:
        """The rows of a query that has the columns of a study."""
        if sql not in self._by_study:
            found = self._by_study[sql] = defaultdict(list)
            for row in self.warehouse.query(sql).to_dicts():
                found[study_of(row)].append(row)
        return self._by_study[sql]

    def named(self, name: str) -> dict[Study, list[Row]]:
        return self.by_study(named_query(name, predicate(self.scope)))

    def select(self, name: str, where: str) -> str:
        """A named query as a reader would ask it, from its view."""
        return f"select * from {name}\nwhere {where}"

    def query(self, name: str, wanted: Filter) -> QueryResult:
        """A named query that is not of single studies."""
        if (sql := self.select(name, predicate(wanted))) not in self._results:
            self._results[sql] = QueryResult(
                sql, self.warehouse.query(named_query(name, predicate(wanted))).to_dicts()
            )
        return self._results[sql]

    def slice_sql(self, facets: tuple[str, ...], wanted: Filter) -> str:
        if facets not in self._slices:
            derived = {name: FACETS[name].sql for name in facets}
            self._slices[facets] = slice_sql(self.warehouse, where=_ANY_STUDY, derived=derived)
        return self._slices[facets].replace(f"({_ANY_STUDY})", predicate(wanted), 1)

    def layer_coverage(self, study: Study) -> dict[int, int]:
        return {
            row["layer"]: row["n_sentences"]
            for row in self.by_study(internal_sql("layer_coverage"))[study]
        }

    def obstacle(self, study: Study, ask: Callable[..., str | None], *arguments: str) -> str | None:
        """A method of `Obstacles`, asked once for all the runs of a kind that scored and skipped the same."""
        run = self.runs[study.run]
        done = [
            (row["score"], row["n"]) for row in self.by_study(self.slice_sql((), self.scope))[study]
        ]
        skipped = [
            (row["experiment"], row["condition"], row["n"])
            for row in self.named("skip_reasons")[study]
        ]
        abilities = tuple(
            getattr(run, name) or run.architecture for name in ("takes_masks", "takes_scopes")
        )
        likeness = (
            study[1:],
            run.kind,
            run.context,
            abilities,
            tuple(done or [study.run]),
            tuple(skipped),
        )
        if (key := (likeness, ask, arguments)) not in self._obstacles:
            if likeness not in self._obstacles:
                self._obstacles[likeness] = Obstacles(self.warehouse, run, study)
            self._obstacles[key] = ask(self._obstacles[likeness], *arguments)
        found: str | None = self._obstacles[key]
        return found
