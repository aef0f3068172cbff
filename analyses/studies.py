"""Studies. A study is one run on one dataset's items of one phenomenon and one feature.

Every analysis works on one study at a time, and studies are never pooled.
"""

from typing import NamedTuple

from agreebase.database.sqltext import internal_sql, literal
from agreebase.diagnostics import Remedy, Subject
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.identity import why_absent
from agreebase.requests import IngestRequest, Names, as_names
from agreebase.runs import Run, stored_runs
from agreebase.status import how_to_add, how_to_score
from agreebase.warehouse import Warehouse

_MAX_MAP_WORDS = 10_000
"""The maps by layer repeat every cell at every layer, so their cells are smaller."""


class Study(NamedTuple):
    """One run on one dataset's items of one phenomenon and feature, which may not be known."""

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
        """Return a SQL predicate for this study's rows. `of_any_run` makes it one for its items."""
        tests = []
        for column, value in self._asdict().items():
            if column == "run" and of_any_run:
                continue
            tests.append(f"{column} is null" if value is None else f"{column} = {literal(value)}")
        return " and ".join(tests)

    def n_scored(self, warehouse: Warehouse) -> int:
        """Count the items that the run has scored under any condition."""
        sql = f"select count(distinct item_id) from predictions where {self.sql()}"
        return int(warehouse.query(sql).item())

    def layer_coverage(self, warehouse: Warehouse) -> dict[int, int]:
        """Return, for each stored layer in order, how many of the study's sentences it has."""
        sql = (
            f"select layer, n_sentences from ({internal_sql('layer_coverage')}) where {self.sql()}"
        )
        return dict(warehouse.query(f"{sql} order by layer").rows())

    def fullest_layers(self, warehouse: Warehouse) -> list[int]:
        """Return the stored layers, without those that have fewer sentences than another has."""
        coverage = self.layer_coverage(warehouse)
        return [layer for layer, n in coverage.items() if n == max(coverage.values())]


def find_studies(warehouse: Warehouse, runs: Names = None, datasets: Names = None) -> list[Study]:
    """Return the studies that have predictions, in the order in which their runs and items came.

    Args:
        warehouse: Where to look.
        runs: The runs to look at, by default all.
        datasets: The datasets to look at, by default all.

    Raises:
        AgreebaseError: If there is no such study. It says what to run.
    """
    runs = as_names(runs)
    datasets = as_names(datasets)
    sql = """
        select run, dataset, phenomenon, feature
        from scores inner join items using (item_id) inner join runs using (run)
        where list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset)
        group by all
        order by min(created_at), run, min(item_id)
    """
    chosen = [warehouse.names("run", runs), warehouse.names("dataset", datasets)]
    rows = warehouse.query(sql, chosen).rows()
    if not rows:
        raise _no_predictions(warehouse, runs, datasets)
    return [Study(*row) for row in rows]


def find_texts(warehouse: Warehouse, runs: Names = None, datasets: Names = None) -> list[Study]:
    """Return each run on a dataset that has surprisal and no items. See `find_studies`."""
    sql = """
        select run, dataset
        from agreebase_word_scores
        inner join sentences using (sentence_id) inner join runs using (run)
        where list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset)
            and dataset not in (select dataset from items)
        group by all
        order by min(created_at), run, min(sentence_id)
    """
    chosen = [
        warehouse.names("run", as_names(runs)),
        warehouse.names("dataset", as_names(datasets)),
    ]
    return [Study(run, dataset, None, None) for run, dataset in warehouse.query(sql, chosen).rows()]


def _no_predictions(
    warehouse: Warehouse, runs: tuple[str, ...], datasets: tuple[str, ...]
) -> AgreebaseError:
    """Say why the runs and datasets that the user named, or else all, have no predictions."""
    lack = "There are no predictions to analyse"
    chosen_datasets = warehouse.names("dataset", datasets)
    reasons = warehouse.query(
        "select distinct reason from skipped where condition is null and experiment is null "
        "and list_contains(?::varchar[], run) and list_contains(?::varchar[], dataset) order by 1",
        [warehouse.names("run", runs), chosen_datasets],
    )["reason"]
    if len(reasons):
        return AgreebaseError(
            f"{lack}. Items were skipped: {'; '.join(reasons)}.", code="all-items-skipped"
        )

    all_with_items = warehouse.query("select distinct dataset from items")["dataset"]
    with_items = sorted(set(chosen_datasets).intersection(all_with_items))
    if not with_items:
        return AgreebaseError(
            f"{lack}, since there are no pairs.", code="no-predictions", remedy=how_to_add()
        )

    if runs:
        run = stored_runs(warehouse)[runs[0]]
        step = IngestRequest(run=run.run, datasets=(with_items[0],))
        remedy = why_not_extensible(run) or Remedy("To score the items", step)
    else:
        remedy = how_to_score(warehouse, with_items if datasets else ())
    return AgreebaseError(f"{lack} yet.", code="no-predictions", remedy=remedy)


def why_not_extensible(run: Run) -> Remedy | None:
    """Return why a run's model cannot be given more to do, or None if it can."""
    if run.outdated:
        return Remedy(f"The run {run.run} is outdated, and cannot be extended.")
    return why_absent(run)


def word_limit(analysis: str, max_words: int) -> int:
    """Return how many of a study's words one cell of a probe may have. It is alike for all models.

    Args:
        analysis: The kind of probe, such as "layers".
        max_words: The limit that the user asks for.
    """
    if analysis == "layers":
        return min(max_words, _MAX_MAP_WORDS)
    return max_words
