"""Scoring an experiment's interventions: finding what is missing, and keeping the stored rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.studies import Study
from agreebase.conditions import Condition
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Part
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.jobs.batching import donor_numbers
from agreebase.ingest.jobs.job import MISSING_SCHEMA, Job
from agreebase.ingest.scoring.batches import Attributions, Treatment
from agreebase.requests import InterveneRequest

if TYPE_CHECKING:
    from agreebase.ingest.jobs.coordinator import Coordinator

_NAME_COLUMNS = {"intervention_scores": "intervention", "agreebase_skips": "condition"}
"""The tables that hold an intervention's rows, each with the column that has its name."""


class Description(NamedTuple):
    """The columns that describe an intervention in `interventions`. Most are null in any one.

    Attributes:
        method: Which of its experiment's kinds of intervention it is, such as "head" or "leace".
        condition: The name of the stored mask that it applies.
        position: The one word that it treats.
        first_layer: The first block that it masks, or the layer that it edits.
        last_layer: The last such block, or that layer again.
        head: The one head that it masks or patches, from 1.
        heads: The heads that it masks together, each as block.head.
        predicate: The SQL over `item_tokens` that chooses its words.
        n_dimensions: How many directions or dimensions it changes.
        component: The part of a block that it patches.
        unit: The one neuron or dimension that it patches, from 0.
        n_units: How many heads, neurons or dimensions it patches together.
    """

    method: str
    condition: str | None = None
    position: int | None = None
    first_layer: int | None = None
    last_layer: int | None = None
    head: int | None = None
    heads: str | None = None
    predicate: str | None = None
    n_dimensions: int | None = None
    component: str | None = None
    unit: int | None = None
    n_units: int | None = None


class Intervention(NamedTuple):
    """One change to the forward pass, under which items are scored again.

    Attributes:
        treatment: What is done. An item that has a score under its name is not scored again, so
            the name must tell it from every other of its experiment.
        words: The condition that chooses the words to treat, or the position of the one word.
        description: What is stored with each score.
    """

    treatment: Treatment
    words: Condition | int
    description: Description


@dataclass
class Outcome:
    """What one experiment added to one study.

    Attributes:
        study: The study.
        n_items: The items that lacked some score.
        n_scores: The new rows of `interventions`.
        skipped: How many were left out, by reason.
    """

    study: Study
    n_items: int = 0
    n_scores: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


class InterventionScorer:
    """Runs a study's model for one experiment, and stores the scores.

    Args:
        coordinator: Holds the run's lock and its model.
        study: The study.
        request: The experiment's request for this study alone, which is recorded with the scores.

    Attributes:
        outcome: What has been added so far.
        progress: Hears notes and counts.
    """

    def __init__(self, coordinator: "Coordinator", study: Study, request: InterveneRequest) -> None:
        self.outcome = Outcome(study)
        self.progress = coordinator.progress
        self._coordinator = coordinator
        self._warehouse = coordinator.warehouse
        self._study = study
        self._request = request
        (self._experiment,) = request.experiments
        # Each score keeps these, and is stale once its study's differ.
        self._checksums = self._warehouse.query(
            "select item_checksum, cluster_checksum "
            f"from agreebase_study_checksums where {study.sql()}"
        ).row(0, named=True)

    def note(self, *parts: Part, code: str) -> None:
        """Tell the user something about the study."""
        self.progress.note(Diagnostic(*parts, code=code, about=self._study.subject))

    def score(self, items: pl.DataFrame, interventions: Sequence[Intervention]) -> None:
        """Score what is missing of these masks or edits.

        Args:
            items: Some of `Experiment.shuffled_items`.
            interventions: One of a single word is scored only where that word can be hidden.
        """
        if not interventions:
            return
        position = pl.col("position")
        is_target = position.is_between("target_position", "target_end_position")
        can_be_hidden = (position <= pl.col("last_hidden")) & ~is_target
        wanted = items.select("item_id", "target_position", "target_end_position", "last_hidden")
        wanted = wanted.join(_keys_of(interventions), how="cross")
        self._score_missing(wanted.filter(position.is_null() | can_be_hidden), interventions, None)

    def score_patches(
        self,
        donors: pl.DataFrame,
        interventions: Sequence[Intervention],
        patchable: pl.DataFrame | None = None,
    ) -> None:
        """Score what is missing of these patches, on each item that has the donor of a patch.

        Args:
            donors: The result of `donor_rows`.
            interventions: Each has a `Patch` as its edit.
            patchable: For patches of single words: the `item_id`, the donor's `number` and the
                `position` of each that is to be scored.
        """
        self._delete_from_other_donors(_keys_of(interventions), donors)
        wanted = _wanted_patches(donors, interventions, patchable)
        self._score_missing(wanted, interventions, donors)

    def n_units(self, component: str) -> int:
        """Return how many units a block has of a component, or refuse a model that hides it."""
        self._coordinator.load_model()
        return self._coordinator.workers.n_units(component)

    def attribute(
        self,
        donors: pl.DataFrame,
        interventions: Sequence[Intervention],
        patchable: pl.DataFrame | None,
    ) -> Iterator[Attributions]:
        """Yield each shard's attributions. Nothing is stored.

        The arguments are as in `score_patches`. Each edit is a `ComponentPatch` with `is_estimate`.
        """
        job = self._job(_wanted_patches(donors, interventions, patchable), interventions, donors)
        for result in self._coordinator.results(replace(job, label="ranking units")):
            if result.attributions:
                yield result.attributions

    def search_direction(
        self, donors: pl.DataFrame, swap: Intervention, batch_size: int, n_steps: int
    ) -> Matrix:
        """Train the direction along which a patch best turns the model's choice. Nothing is stored.

        Args:
            donors: The result of `donor_rows`, for the training items.
            swap: A patch with no direction, which gives the layer, the words and the donor.
            batch_size: The items in each step.
            n_steps: The steps of training.
        """
        wanted = _wanted_patches(donors, [swap], None)
        job = replace(
            self._job(wanted, [swap], donors), label=f"training {swap.description.method}"
        )
        return self._coordinator.search_direction(job, batch_size, n_steps)

    def read_states(self, words: pl.DataFrame, layer: int) -> tuple[pl.DataFrame, Matrix]:
        """Compute the vectors of some rows of `study_words`, at a layer that need not be stored.

        Returns:
            The words that have a vector, in an order that shards do not affect; and their vectors.
        """
        wanted = words.select(
            pl.col("item_id").unique(), treatments=pl.lit([]), layers=pl.lit([layer])
        )
        job = Job(label=f"reading layer {layer}", requests={}, missing=wanted.cast(MISSING_SCHEMA))
        key = self._coordinator.run.vector_key
        found = []
        vectors = []
        for result in self._coordinator.results(job):
            if len(result.words):
                rows = pl.DataFrame(vars(result.words)).select(key).with_row_index("row")
                in_shard = words.join(rows, key, maintain_order="left")
                found.append(in_shard)
                vectors.append(result.vectors[layer][in_shard["row"]])
        ordered = pl.concat(found).with_row_index().sort("sentence", "position", "item_id")
        return ordered, np.concatenate(vectors)[ordered["index"]]

    def delete_earlier_fits(self, current: Sequence[Intervention], *columns: str) -> None:
        """Delete the rows of fitted interventions that have since been fitted on other items.

        Args:
            current: The interventions as they are fitted now.
            columns: The fields of `Description`, besides `method`, in which an earlier fit is the
                same as the one that replaces it.
        """
        study = self._study
        columns = ("method", *columns)
        names = set()
        kinds = set()
        for treatment, _, description in current:
            names.add(treatment.name)
            kinds.add(tuple(getattr(description, column) for column in columns))
        stored = self._warehouse.query(
            f"select distinct intervention, {', '.join(columns)} from interventions "
            f"where {study.sql()} and experiment = ?",
            [self._experiment],
        )
        replaced = [row[0] for row in stored.rows() if row[1:] in kinds and row[0] not in names]
        if not replaced:
            return
        with self._warehouse.write(self.progress) as connection:
            for table, name in _NAME_COLUMNS.items():
                connection.execute(
                    f"delete from {table} "
                    f"where run = ? and experiment = ? and list_contains(?, {name}) "
                    f"and item_id in (select item_id from predictions where {study.sql()})",
                    [study.run, self._experiment, replaced],
                )

    def _delete_from_other_donors(self, keys: pl.DataFrame, donors: pl.DataFrame) -> None:
        """Delete these patches of each item that has another donor, now that the study has changed.

        Its controls go too, since they are measured against its donor of the other value.
        """
        stored = self._warehouse.query(
            "select item_id, intervention, donor_id from intervention_scores "
            "where run = ? and experiment = ?",
            [self._study.run, self._experiment],
        )
        compared = stored.join(keys, "intervention").join(
            donors.select("item_id", "number", present_id="donor_id"), ["item_id", "number"]
        )
        item_ids = compared.filter(pl.col("donor_id") != pl.col("present_id"))["item_id"].unique()
        if item_ids.is_empty():
            return
        names = keys["intervention"].to_list()
        with self._warehouse.write(self.progress) as connection:
            for table, name in _NAME_COLUMNS.items():
                connection.execute(
                    f"delete from {table} where run = ? and experiment = ? "
                    f"and list_contains(?, {name}) and item_id in (select unnest(?::bigint[]))",
                    [self._study.run, self._experiment, names, item_ids.to_list()],
                )

    def _score_missing(
        self,
        wanted: pl.DataFrame,
        interventions: Sequence[Intervention],
        donors: pl.DataFrame | None,
    ) -> None:
        """Score those rows of `wanted` that are not stored. Each is an item with its `_keys_of`."""
        done = self._warehouse.query(
            internal_sql("done_interventions"),
            {"run": self._study.run, "experiment": self._experiment},
        )
        job = self._job(
            wanted.join(done, ["item_id", "intervention"], "anti"), interventions, donors
        )
        tally = self._coordinator.carry_out(job)
        self.outcome.n_items = max(self.outcome.n_items, len(job.missing))
        self.outcome.n_scores += tally.n_scores
        for (_, reason), n_skipped in tally.skipped.items():
            self.outcome.skipped[reason] += n_skipped
        self._mark_current([intervention.treatment.name for intervention in interventions])

    def _job(
        self,
        wanted: pl.DataFrame,
        interventions: Sequence[Intervention],
        donors: pl.DataFrame | None,
    ) -> Job:
        treatments, words, descriptions = zip(*interventions, strict=True)
        described = pl.DataFrame(
            descriptions, Description._fields, orient="row", infer_schema_length=None
        )
        checksums = [pl.lit(checksum).alias(name) for name, checksum in self._checksums.items()]
        missing = wanted.group_by("item_id").agg(pl.col("treatments").sort())
        return Job(
            label=f"intervening on {self._experiment}",
            requests={self._study.dataset: self._request},
            missing=missing.with_columns(layers=pl.lit([])).cast(MISSING_SCHEMA),
            treatments=treatments,
            words=words,
            experiment=self._experiment,
            descriptions=described.with_columns(checksums),
            donors=donors,
        )

    def _mark_current(self, names: list[str]) -> None:
        """Give the earlier scores of these interventions the study's present checksums.

        Their sample has now been drawn from all of its items, so they are no longer stale. The
        masks of single words count as one intervention.
        """
        is_stale = (
            "(item_checksum, cluster_checksum) "
            "is distinct from ($item_checksum, $cluster_checksum) "
            "and run = $run and experiment = $experiment "
            "and (method = 'word' or list_contains($names, intervention)) "
            f"and item_id in (select item_id from items where {self._study.sql(of_any_run=True)})"
        )
        parameters = {
            "run": self._study.run,
            "experiment": self._experiment,
            "names": names,
            **self._checksums,
        }
        # A call that finds nothing to do must not wait to write.
        finding = f"select 1 from intervention_scores where {is_stale} limit 1"
        if self._warehouse.query(finding, parameters).is_empty():
            return
        with self._warehouse.write(self.progress) as connection:
            connection.execute(
                "update intervention_scores "
                "set item_checksum = $item_checksum, cluster_checksum = $cluster_checksum "
                f"where {is_stale}",
                parameters,
            )


def _wanted_patches(
    donors: pl.DataFrame, interventions: Sequence[Intervention], patchable: pl.DataFrame | None
) -> pl.DataFrame:
    """Return each item with the `_keys_of` each patch that it can take."""
    keys = _keys_of(interventions)
    if patchable is None:
        return keys.join(donors.select("item_id", "number"), "number")
    return keys.join(patchable, ["number", "position"])


def _keys_of(interventions: Sequence[Intervention]) -> pl.DataFrame:
    """Return a row for each intervention, with what it is matched to items by.

    That is its index (`treatments`), its name (`intervention`), the `position` of its one word if
    it has one, and the `number` of its donor.
    """
    treatments = [intervention.treatment for intervention in interventions]
    positions = [intervention.description.position for intervention in interventions]
    keys = {
        "intervention": [treatment.name for treatment in treatments],
        "position": pl.Series(positions, dtype=pl.Int64),
        "number": donor_numbers(treatments),
    }
    return pl.DataFrame(keys).with_row_index("treatments")
