"""A study: one run on one dataset's items of one phenomenon and feature. Studies are never pooled."""

from collections.abc import Sequence
from typing import NamedTuple

from agreebase.database.sqltext import literal
from agreebase.diagnostics import Subject
from agreebase.errors import AgreebaseError
from agreebase.requests import (
    IngestRequest,
)
from agreebase.runs import stored_runs
from agreebase.status import how_to_add, how_to_score
from agreebase.warehouse import Warehouse

Names = str | Sequence[str] | None


class Study(NamedTuple):
    run: str
    dataset: str
    phenomenon: str | None
    feature: str | None

    def __str__(self) -> str:
        return str(self.subject)

    @property
    def subject(self) -> Subject:
        """This study, as what a diagnostic is about."""
        return Subject((self.run,), self.dataset, self.phenomenon, self.feature)

    def sql(self, *, of_any_run: bool = False) -> str:
        """A predicate that is true of this study's rows."""
        values = list(self._asdict().items())[of_any_run:]
        return " and ".join(
            f"{name} is null" if own is None else f"{name} = {literal(own)}" for name, own in values
        )

    def n_scored(self, warehouse: Warehouse) -> int:
        return int(
            warehouse.query(
                f"select count(distinct item_id) from predictions where {self.sql()}"
            ).item()
        )

    def layer_coverage(self, warehouse: Warehouse) -> dict[int, int]:
        """For each stored layer, how many of the study's sentences it has."""
        return dict(
            warehouse.query(
                "select layer, count(distinct sentence_id) "
                "from (select distinct shard_id, sentence_id from activation_rows) "
                "inner join activation_files using (shard_id) where run = ? "
                f"and sentence_id in (select sentence_id from predictions where {self.sql()}) "
                "group by layer order by layer",
                [self.run],
            ).rows()
        )

    def fullest_layers(self, warehouse: Warehouse) -> list[int]:
        """The stored layers, without those that have only some of the sentences that others have."""
        coverage = self.layer_coverage(warehouse)
        return [layer for layer, n in coverage.items() if n == max(coverage.values())]


def find_studies(warehouse: Warehouse, runs: Names = None, datasets: Names = None) -> list[Study]:
    """Those that have predictions, in the order in which their items and runs came."""
    rows = warehouse.query(
        "select run, dataset, phenomenon, feature from scores "
        "inner join items using (item_id) inner join runs using (run) "
        "where list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset) "
        "group by all order by min(created_at), run, min(item_id)",
        [warehouse.names("run", runs), warehouse.names("dataset", datasets)],
    ).rows()
    if not rows:
        raise _no_predictions(warehouse, runs, datasets)
    return [Study(*row) for row in rows]


def _no_predictions(warehouse: Warehouse, runs: Names, datasets: Names) -> AgreebaseError:
    from agreebase.analyses.advice import advise

    lack = "There are no predictions to analyse"
    own_runs, own_datasets = warehouse.names("run", runs), warehouse.names("dataset", datasets)
    reasons = warehouse.query(
        "select distinct reason from skipped where condition is null and experiment is null "
        "and list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset) order by 1",
        [own_runs, own_datasets],
    )
    if len(reasons):
        return AgreebaseError(f"{lack}. Items were skipped: {'; '.join(reasons['reason'])}.")
    with_items = sorted(
        set(own_datasets) & set(warehouse.query("select distinct dataset from items")["dataset"])
    )
    if not with_items:
        return AgreebaseError(
            f"{lack}, since there are no pairs.", code="no-predictions", remedy=how_to_add()
        )
    if runs:
        advice = advise(
            "To score the items",
            stored_runs(warehouse)[own_runs[0]],
            with_items[0],
            IngestRequest(),
        )
        return AgreebaseError(f"{lack} yet.", code="no-predictions", remedy=advice)
    return AgreebaseError(
        f"{lack} yet.",
        code="no-predictions",
        remedy=how_to_score(warehouse, with_items if datasets else ()),
    )
