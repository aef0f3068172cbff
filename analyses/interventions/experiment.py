"""What every experiment shares: the run's model, a sample of items, resuming, and the stored rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.studies import Study
from agreebase.conditions import Condition
from agreebase.database.sqltext import internal_sql
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.corpus.clusters import SENTENCE_KEY
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.jobs.donors import donor_numbers
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.scoring.batches import Treatment
from agreebase.requests import (
    InterveneRequest,
)


class Description(NamedTuple):
    """The columns that describe an intervention in `interventions`."""

    method: str
    condition: str | None = None
    position: int | None = None
    first_layer: int | None = None
    last_layer: int | None = None
    head: int | None = None
    heads: str | None = None
    predicate: str | None = None
    n_dimensions: int | None = None


class Intervention(NamedTuple):
    treatment: Treatment
    words: Condition | int
    """What chooses its words; or the position of its one word, in the items where that can be hidden."""
    description: Description


@dataclass
class Outcome:
    """What one call added to one study."""

    study: Study
    n_items: int = 0
    n_scores: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


class Experiment:
    def __init__(
        self, name: str, coordinator: Coordinator, study: Study, arguments: InterveneRequest
    ) -> None:
        self.name, self.study, self._coordinator, self._arguments = (
            name,
            study,
            coordinator,
            arguments,
        )
        self.warehouse, self.run, self.progress = (
            coordinator.warehouse,
            coordinator.run,
            coordinator.progress,
        )
        self.outcome = Outcome(study)
        self._checksums = self.warehouse.query(
            "select item_checksum, cluster_checksum "
            f"from agreebase_study_checksums where {study.sql()}",
        ).row(0, named=True)
        """Each row keeps these, and is stale once the study's differ."""

    def need(self, ability: str) -> None:
        if not getattr(self.run, ability):
            why = (ability == "takes_scopes" and self.run.why_no_scopes) or self.run.why_no_masks
            what = {
                "takes_masks": "attention masks",
                "takes_scopes": "masks in single layers or heads",
            }[ability]
            raise AgreebaseError(
                f"{self.run.model} ({self.run.architecture}) cannot take {what}, so not `{self.name}`."
                + (f" Its self-test found: {why}." if why else "")
            )

    def items(self) -> pl.DataFrame:
        """The study's scored items whose target is fair, in a seeded random order: the first n are a sample.

        `last_hidden` is the last word that a mask can hide. A causal model predicts the target at the word before it.
        """
        last = (
            "n_words"
            if self.run.sees_suffix
            else f"target_position + ({self.run.last_hidden_word})"
        )
        items = self.warehouse.query(
            f"select distinct item_id, sentence_id, {SENTENCE_KEY} as sentence, cluster_id, target_position, "
            f"target_end_position, {last} as last_hidden from predictions "
            "inner join (select sentence_id, count(*) as n_words from tokens group by all) using (sentence_id) "
            f"where {self.study.sql()} and is_target_fair and not is_repeat order by item_id"
        )
        return items.sort(
            pl.Series(uniform(items["sentence"].to_numpy(), Purpose.SAMPLE, 1)), maintain_order=True
        )

    def carry_out(
        self,
        items: pl.DataFrame,
        interventions: Sequence[Intervention],
        donors: pl.DataFrame | None = None,
        patchable: pl.DataFrame | None = None,
    ) -> None:
        """Score what is missing of these interventions on these items.

        Patches need `donors`; and those of single words, the `item_id`, `number` and `position` that are `patchable`.
        """
        if not interventions:
            return
        job = self._missing(items, interventions, donors, patchable)
        tally = self._coordinator.carry_out(job)
        outcome = self.outcome
        outcome.n_items = max(outcome.n_items, len(job.missing))
        outcome.n_scores += tally.n_scores
        for (_, reason), n in tally.skipped.items():
            outcome.skipped[reason] += n
        self._refresh([own.treatment.name for own in interventions])

    def _refresh(self, names: list[str]) -> None:
        """These interventions have now drawn on all of the study's items. Those on single words count as one."""
        where = (
            "where (item_checksum, cluster_checksum) is distinct from ($item_checksum, $cluster_checksum) "
            "and run = $run and experiment = $experiment and (method = 'word' or list_contains($names, intervention)) "
            f"and item_id in (select item_id from items where {self.study.sql(of_any_run=True)})"
        )
        key = {"run": self.study.run, "experiment": self.name, "names": names, **self._checksums}
        if len(self.warehouse.query(f"select 1 from intervention_scores {where} limit 1", key)):
            with self.warehouse.write(self.progress) as connection:
                connection.execute(
                    f"update intervention_scores set item_checksum = $item_checksum, cluster_checksum = $cluster_checksum {where}",
                    key,
                )

    def states(self, words: pl.DataFrame, layer: int) -> tuple[pl.DataFrame, Matrix]:
        """Those of these words that have a vector, and their vectors, which need not have been stored."""
        wanted = words.select(
            pl.col("item_id").unique(), treatments=pl.lit([]), layers=pl.lit([layer])
        )
        job = Job(label=f"reading layer {layer}", requests={}, missing=wanted.cast(MISSING_SCHEMA))
        key = self.run.vector_key
        found, vectors = [], []
        for result in self._coordinator.results(job):
            if len(result.words):
                rows = pl.DataFrame(vars(result.words)).select(key).with_row_index("row")
                found.append(words.join(rows, key, maintain_order="left"))
                vectors.append(result.vectors[layer][found[-1]["row"]])
        rows = pl.concat(found).with_row_index().sort("sentence", "position", "item_id")
        return rows, np.concatenate(vectors)[rows["index"]]

    def search_direction(
        self,
        items: pl.DataFrame,
        swap: Intervention,
        donors: pl.DataFrame,
        batch_size: int,
        n_steps: int,
    ) -> Matrix:
        job = replace(
            self._missing(items, [swap], donors, None, is_all=True),
            label=f"training {swap.description.method}",
        )
        return self._coordinator.search_direction(job, batch_size, n_steps)

    def _missing(
        self,
        items: pl.DataFrame,
        interventions: Sequence[Intervention],
        donors: pl.DataFrame | None,
        patchable: pl.DataFrame | None,
        *,
        is_all: bool = False,
    ) -> Job:
        """With `is_all`, what is stored counts as missing too."""
        treatments, words, descriptions = zip(*interventions, strict=True)
        described = pl.DataFrame(
            descriptions, Description._fields, orient="row", infer_schema_length=None
        )
        names, position = (
            pl.Series([treatment.name for treatment in treatments]),
            pl.col("position"),
        )
        wanted = described.select(
            position.cast(pl.Int64), intervention=names, number=donor_numbers(treatments)
        )
        wanted = wanted.with_row_index("treatments")
        if donors is None:
            is_target = position.is_between("target_position", "target_end_position")
            wanted = items.select(
                "item_id", "target_position", "target_end_position", "last_hidden"
            ).join(wanted, how="cross")
            wanted = wanted.filter(
                position.is_null() | ((position <= pl.col("last_hidden")) & ~is_target)
            )
        elif patchable is None or wanted["position"].null_count():
            wanted = wanted.join(donors.select("item_id", "number"), "number")
        else:
            wanted = wanted.join(patchable, ["number", "position"])
        if not is_all:
            key = {"run": self.run.run, "experiment": self.name}
            done = self.warehouse.query(internal_sql("done_interventions"), key)
            wanted = wanted.join(done, ["item_id", "intervention"], "anti")
        missing = wanted.group_by("item_id").agg(pl.col("treatments").sort())
        return Job(
            label=f"intervening on {self.name}",
            requests={self.study.dataset: self._arguments},
            missing=missing.with_columns(layers=pl.lit([])).cast(MISSING_SCHEMA),
            treatments=treatments,
            words=words,
            experiment=self.name,
            descriptions=described.with_columns(
                pl.lit(checksum).alias(name) for name, checksum in self._checksums.items()
            ),
            donors=donors,
        )

    def forget_others(self, current: Sequence[Intervention], *same: str) -> None:
        """Delete rows that a fit on fewer items made: those like `current` in the columns `same`, but not of it."""
        warehouse, study = self.warehouse, self.study
        alike = {
            tuple(getattr(own.description, name) for name in ("method", *same)) for own in current
        }
        stored = warehouse.query(
            f"select distinct intervention, method, {', '.join(same)} from interventions "
            f"where {study.sql()} and experiment = ?",
            [self.name],
        )
        names = {own.treatment.name for own in current}
        if stale := [
            name for name, *kind in stored.rows() if tuple(kind) in alike and name not in names
        ]:
            items = f"select item_id from predictions where {study.sql()}"
            with warehouse.write(self.progress) as connection:
                for table, column in (
                    ("intervention_scores", "intervention"),
                    ("skipped", "condition"),
                ):
                    connection.execute(
                        f"delete from {table} where run = ? and experiment = ? "
                        f"and list_contains(?, {column}) and item_id in ({items})",
                        [study.run, self.name, stale],
                    )
