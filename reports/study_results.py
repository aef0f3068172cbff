"""The queries about one study that charts, tables and findings share."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import polars as pl

from agreebase.analyses.obstacles import Obstacles
from agreebase.analyses.slices import slice_sql
from agreebase.analyses.studies import Study, find_studies
from agreebase.database.sqltext import literal, named_query
from agreebase.errors import AgreebaseError
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse


class QueryResult(NamedTuple):
    sql: str
    rows: pl.DataFrame

    @classmethod
    def of(cls, warehouse: Warehouse, sql: str) -> "QueryResult":
        return cls(sql, warehouse.query(sql))


class StudyResults:
    def __init__(self, warehouse: Warehouse, study: Study) -> None:
        self.warehouse, self.study = warehouse, study
        self._results: dict[str, QueryResult] = {}

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        run: str | None = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
    ) -> "StudyResults":
        """The one study that fits. What is left out must not be needed to tell it from the others."""
        found = [
            study
            for study in find_studies(warehouse, run, dataset)
            if phenomenon in (None, study.phenomenon) and feature in (None, study.feature)
        ]
        if len(found) != 1:
            listed = "; ".join(map(str, found)) or "none"
            raise AgreebaseError(f"Choose one study with run, dataset, phenomenon or feature. These fit: {listed}.")
        return cls(warehouse, found[0])

    @cached_property
    def run(self) -> Run:
        return stored_runs(self.warehouse)[self.study.run]

    @cached_property
    def obstacles(self) -> Obstacles:
        return Obstacles(self.warehouse, self.run, self.study)

    def query(self, sql: str) -> QueryResult:
        if sql not in self._results:
            self._results[sql] = QueryResult.of(self.warehouse, sql)
        return self._results[sql]

    def named(self, name: str, *filters: str) -> QueryResult:
        return self.query(named_query(name, self.study.sql(), *filters))

    def slice(self, *by: str, derived: Mapping[str, str] | None = None) -> QueryResult:
        return self.query(slice_sql(self.warehouse, by, where=self.study.sql(), derived=derived))

    @cached_property
    def analyses(self) -> pl.DataFrame:
        """The probe analyses that a report shows: of each kind the freshest, by the sentence split if it can.

        That is at the highest layer; but custom probes are at any, and maps at those that have the most sentences.
        """
        done = self.warehouse.query(
            f"select * from probe_analyses where {self.study.sql()} "
            "and (analysis != 'layers' or list_contains(?::integer[], layer)) order by n_items desc, split, layer desc",
            [self.study.fullest_layers(self.warehouse)],
        )
        is_preferred = {name: pl.col(name) == pl.col(name).first().over("analysis") for name in ("split", "layer")}
        return done.filter(
            is_preferred["split"], is_preferred["layer"] | pl.col("analysis").is_in(["layers", "custom"])
        )

    @property
    def stale_analyses(self) -> list[str]:
        return sorted(set(self.analyses.filter("is_stale")["analysis"]))

    def probed(self, analysis: str, name: str, *filters: str) -> QueryResult:
        """A named query about the analyses of one kind that are shown."""
        done = self.analyses.filter(analysis=analysis)
        if not done.is_empty():
            layers = ", ".join(map(str, sorted(set(done["layer"]))))
            filters = (*filters, f"split = {literal(done['split'][0])}", f"layer in ({layers})")
        return self.named(name, *filters)
