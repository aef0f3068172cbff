"""What a run lacks of what `ingest` asks for, as jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.conditions import Condition, built_in
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.jobs.job import MISSING_SCHEMA, VERSIONS_SCHEMA, Job
from agreebase.ingest.scoring.batches import UNMASKED, Treatment
from agreebase.requests import IngestRequest
from agreebase.runs import Run, sentence_items
from agreebase.warehouse import Warehouse


@dataclass(frozen=True)
class Wanted:
    """What one run should have, once a request's names and defaults have been looked up."""

    datasets: list[str]
    limit: int | None
    """Only this many of the datasets' first items."""
    conditions: list[Condition]
    layers: Sequence[int]
    surprisal_datasets: list[str]
    """The datasets whose words get their surprisal."""

    @property
    def _chosen_items(self) -> dict[str, object]:
        """The parameters by which our SQL chooses the items."""
        return {"datasets": self.datasets, "limit": 2**62 if self.limit is None else self.limit}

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
                {**self._chosen_items, "run": run.run, "wanted": self.surprisal_datasets},
            )
        as_sentences = sentence_items(warehouse, run, self.datasets, self.limit)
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
        waiting = sentence_items(warehouse, run, self.datasets, self.limit).filter("is_waiting")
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
        shares = warehouse.query(internal_sql("dataset_limits"), self._chosen_items)
        return {
            dataset: IngestRequest(
                layers=",".join(map(str, self.layers)) or "none",
                conditions=None if set(names) == set(ours) else names,
                masks=masks,
                limit=n_items,
                surprisal=dataset in self.surprisal_datasets,
                run=run.run,
                datasets=(dataset,),
            )
            for dataset, n_items in shares.rows()
        }
