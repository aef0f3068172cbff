"""What a run lacks of what `ingest` asks for, as jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from agreebase.conditions import Condition, built_in
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.filtering import FilteredRows
from agreebase.ingest.jobs.job import MISSING_SCHEMA, VERSIONS_SCHEMA, Job
from agreebase.ingest.scoring.batches import UNMASKED, Treatment
from agreebase.progress import Progress
from agreebase.requests import IngestRequest
from agreebase.runs import Run, sentence_items
from agreebase.warehouse import Warehouse

_STIMULI = """(
    select
        sentences.dataset, sentence_id, sentences.source_id, text,
        coalesce(items.extra, sentences.extra) as extra,
        items.* exclude (dataset, sentence_id, source_id, extra)
    from sentences left join items using (sentence_id)
)"""
"""A row for each item, and for each sentence that has none."""


class Matches(NamedTuple):
    """What a user's predicate is true of."""

    predicate: str
    item_ids: list[int]
    sentence_ids: list[int]
    """Those of the sentences that have no item."""


def find_matches(
    warehouse: Warehouse, datasets: list[str], predicate: str, progress: Progress
) -> Matches:
    """Return what a predicate is true of in these datasets. One that matches nothing is refused."""
    stimuli = FilteredRows(warehouse, _STIMULI, datasets=datasets)
    with stimuli.explaining_errors():
        stimuli.keep_where(predicate)
        rows = warehouse.query(f"select item_id, sentence_id from {stimuli.source}")
        if rows.is_empty():
            raise AgreebaseError(
                "No item matches ", Option("where", predicate), ".", code="nothing-matches"
            )
    for diagnostic in stimuli.diagnostics:
        progress.note(diagnostic)
    lone_sentences = rows.filter(pl.col("item_id").is_null())
    return Matches(
        predicate, rows["item_id"].drop_nulls().to_list(), lone_sentences["sentence_id"].to_list()
    )


@dataclass(frozen=True)
class Wanted:
    """What one run should have, once a request's names and defaults have been looked up."""

    datasets: list[str]
    matches: Matches | None
    """Only these of their items, or None for all."""
    limit: int | None
    """Only this many of the first of those."""
    conditions: list[Condition]
    layers: Sequence[int]
    surprisal_datasets: list[str]
    """The datasets whose words get their surprisal."""

    @property
    def _chosen_items(self) -> dict[str, object]:
        """The parameters by which our SQL chooses the items."""
        return {
            "datasets": self.datasets,
            "item_ids": self.matches.item_ids if self.matches else None,
            "limit": 2**62 if self.limit is None else self.limit,
        }

    @property
    def _chosen_sentences(self) -> dict[str, object]:
        """The parameters by which it chooses the sentences of no item too."""
        sentence_ids = self.matches.sentence_ids if self.matches else None
        return self._chosen_items | {"sentence_ids": sentence_ids}

    def _sentence_items(self, warehouse: Warehouse, run: Run) -> pl.DataFrame:
        item_ids = self.matches.item_ids if self.matches else None
        return sentence_items(warehouse, run, self.datasets, self.limit, item_ids)

    def missing_scores(self, warehouse: Warehouse, run: Run) -> Job:
        """Return the job that stores the predictions, vectors and surprisal that a run lacks."""
        names = [condition.name for condition in self.conditions]
        missing = warehouse.query(
            internal_sql("missing_scores"),
            {
                **self._chosen_items,
                "run": run.run,
                "conditions": names,
                "layers": list(self.layers),
            },
        )
        versions = VERSIONS_SCHEMA.to_frame()
        if self.surprisal_datasets:
            versions = warehouse.query(
                internal_sql("missing_versions"),
                {**self._chosen_sentences, "run": run.run, "wanted": self.surprisal_datasets},
            )
        as_sentences = self._sentence_items(warehouse, run)
        return Job(
            label=f"scoring {run.run}",
            requests=self._requests(warehouse, run),
            missing=missing.cast(MISSING_SCHEMA),
            treatments=[Treatment(name) for name in names],
            words=self.conditions,
            versions=versions,
            sentence_items=as_sentences["item_id"].to_list(),
        )

    def missing_sentences(self, warehouse: Warehouse, run: Run, first: Job) -> Job:
        """Return the job that scores whole sentences, for items that the `first` job left unfair.

        Only that job's scores show whether a masked model's two forms have as many pieces.
        """
        waiting = self._sentence_items(warehouse, run).filter("is_waiting")
        missing = waiting.select("item_id", treatments=pl.lit([0]), layers=pl.lit([]))
        return Job(
            label=f"scoring whole sentences in {run.run}",
            requests=first.requests,
            missing=missing.cast(MISSING_SCHEMA),
            treatments=[UNMASKED],
            words=[Condition(UNMASKED.name, built_in()[UNMASKED.name])],
            sentence_items=waiting["item_id"].to_list(),
        )

    def _requests(self, warehouse: Warehouse, run: Run) -> dict[str, IngestRequest]:
        """For each dataset, the request that scores just its share of the first `limit` items."""
        ours = built_in()
        names = tuple(condition.name for condition in self.conditions)
        masks = {mask.name: mask.predicate for mask in self.conditions if mask.name not in ours}
        shares = warehouse.query(internal_sql("dataset_limits"), self._chosen_sentences)
        return {
            dataset: IngestRequest(
                layers=",".join(map(str, self.layers)) or "none",
                conditions=None if set(names) == set(ours) else names,
                masks=masks,
                where=self.matches.predicate if self.matches else None,
                limit=n_items,
                surprisal=dataset in self.surprisal_datasets,
                run=run.run,
                datasets=(dataset,),
            )
            for dataset, n_items in shares.rows()
        }
