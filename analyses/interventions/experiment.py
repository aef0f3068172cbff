"""What every experiment shares: the run's model, a sample of items, resuming, and the stored rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.studies import SENTENCE_KEY, Study
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Job, Rows
from agreebase.ingest.jobs.plan import Plan, skipped_rows
from agreebase.ingest.jobs.workers import Order
from agreebase.ingest.scoring.paths import Edit, Scope
from agreebase.ingest.scoring.tasks import PLAIN, Answer, Omission, Variant
from agreebase.masks import Condition


@dataclass(frozen=True)
class Intervention:
    name: str
    columns: dict[str, Any]
    """What describes it in `interventions`."""
    words: Condition | Sequence[int]
    scope: Scope | None = None
    edit: Edit | None = None


@dataclass
class Outcome:
    """What one call added to one study."""

    study: Study
    n_items: int = 0
    n_scores: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


class Experiment:
    def __init__(self, name: str, job: Job, study: Study) -> None:
        self.name, self.job, self.study = name, job, study
        self.outcome = Outcome(study)

    def need(self, ability: str) -> None:
        if not self.job.can(ability):
            what = {"takes_masks": "attention masks", "takes_scopes": "masks in single layers or heads"}[ability]
            run = self.job.run
            raise AgreebaseError(f"{run['model']} ({run['architecture']}) cannot take {what}, so not `{self.name}`.")

    def items(self) -> pl.DataFrame:
        """The study's scored items that have a target, in a seeded random order: the first n are a sample."""
        items = self.job.warehouse.query(
            f"select distinct item_id, sentence_id, {SENTENCE_KEY} as sentence, relativizer_position from predictions "
            f"where {self.study.sql()} and margin is not null order by item_id"
        )
        return items.sort(pl.Series(uniform(items["sentence"].to_numpy(), Purpose.SAMPLE, 1)), maintain_order=True)

    def carry_out(
        self,
        items: pl.DataFrame,
        interventions: Callable[[int], Iterable[Intervention]],
        conditions: Sequence[Condition] = (),
    ) -> int:
        """Score what is missing. `interventions` gives those of an item from its target's position.

        Returns how many new scores there are.
        """
        job, done = self.job, self._done(items)
        targets = dict(
            job.warehouse.query(
                "select item_id, target_position from items where list_contains(?::bigint[], item_id)",
                [list(items["item_id"])],
            ).rows()
        )

        def missing(item_id: int) -> list[Intervention]:
            return [own for own in interventions(targets[item_id]) if own.name not in done[item_id]]

        items = items.filter(pl.Series([bool(missing(item_id)) for item_id in items["item_id"]], dtype=pl.Boolean))
        plan = Plan(job.warehouse, items.select("item_id", "sentence_id"), conditions, job.scratch)
        columns: dict[str, dict[str, Any]] = {}
        n_before = self.outcome.n_scores

        def work(row: dict[str, Any]) -> tuple[list[Variant | Omission], Sequence[int]]:
            steps: list[Variant | Omission] = [PLAIN._replace(name="baseline")]
            for own in missing(row["item_id"]):
                columns[own.name] = own.columns
                words = plan.words(row, own.words.name) if isinstance(own.words, Condition) else own.words
                words = words or "the item has no such word before its target"
                is_omitted = isinstance(words, str)
                steps.append(
                    Omission(row["item_id"], own.name, str(words))
                    if is_omitted
                    else Variant(own.name, words, own.scope, own.edit)  # type: ignore[arg-type]
                )
            return steps, ()

        def to_rows(order: Order, answer: Answer) -> Rows:
            baselines = {score.item_id: score.margin for score in answer.scores if score.condition == "baseline"}
            scores = [
                columns[score.condition]
                | {"item_id": score.item_id, "experiment": self.name, "intervention": score.condition}
                | {"n_words": score.n_hidden, "margin": score.margin, "baseline_margin": baselines[score.item_id]}
                for score in answer.scores
                if score.condition != "baseline"
            ]
            skipped = [row | {"experiment": self.name} for row in skipped_rows(order, answer)]
            self.outcome.n_scores += len(scores)
            self.outcome.skipped.update(row["reason"] for row in skipped)
            return {"intervention_scores": scores, "skipped": skipped}

        self.outcome.n_items = max(self.outcome.n_items, len(items))
        named = [condition for condition in conditions if condition.name != condition.predicate]
        job.carry_out(f"intervening on {self.name}", plan, work, to_rows, named)
        return self.outcome.n_scores - n_before

    def _done(self, items: pl.DataFrame) -> dict[int, set[str]]:
        rows = self.job.warehouse.query(
            "select item_id, list(intervention) from ("
            "select run, experiment, item_id, intervention from intervention_scores union all "
            "select run, experiment, item_id, condition from skipped) "
            "where run = ? and experiment = ? and item_id in (select unnest(?::bigint[])) group by item_id",
            [self.study.run, self.name, list(items["item_id"])],
        )
        return defaultdict(set, {item_id: set(names) for item_id, names in rows.rows()})

    def forget_others(self, current: Sequence[Intervention], *same: str) -> None:
        """Delete rows that a fit on fewer items made: those like `current` in the columns `same`, but not of it."""
        warehouse, study = self.job.warehouse, self.study
        alike = {tuple(own.columns[name] for name in ("method", *same)) for own in current}
        stored = warehouse.query(
            f"select distinct intervention, method, {', '.join(same)} from interventions "
            f"where {study.sql()} and experiment = ?",
            [self.name],
        )
        names = {own.name for own in current}
        if stale := [name for name, *kind in stored.rows() if tuple(kind) in alike and name not in names]:
            items = f"select item_id from predictions where {study.sql()}"
            with warehouse.write(self.job.progress) as connection:
                for table, column in (("intervention_scores", "intervention"), ("skipped", "condition")):
                    connection.execute(
                        f"delete from {table} where run = ? and experiment = ? "
                        f"and list_contains(?, {column}) and item_id in ({items})",
                        [study.run, self.name, stale],
                    )
