"""What an experiment is: a check, a way to carry it out, and a table of its effects."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import polars as pl

from agreebase.analyses.interventions.scoring import InterventionScorer
from agreebase.analyses.needs import StudyItems, check_regions
from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.studies import Study
from agreebase.conditions import Condition
from agreebase.database.sqltext import internal_sql, named_query
from agreebase.diagnostics import Diagnostic
from agreebase.display import Block
from agreebase.ingest.corpus.clusters import SENTENCE_KEY
from agreebase.progress import Progress
from agreebase.requests import OPTIONS_OF_EXPERIMENTS, InterveneRequest
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

DEFAULT_WORDS = "region = 'context' or in_controller_group"
"""The words that are erased, or swapped along a direction, unless the user chooses others."""
EFFECT_COLUMNS = ("n", "balanced_effect", "balanced_effect_low", "balanced_effect_high")
DIFFERENCE_COLUMNS = ("balanced_difference", "balanced_low", "balanced_high")


class Experiment(ABC):
    """One experiment on one study.

    A subclass has a `name`, a `check` and a `carry_out`, and may have its own `table`. Its module
    is imported whenever any experiment is run or checked, so it imports torch and scikit-learn only
    within the functions that use them.

    Args:
        items: The study's items. At least one has a fair target.
        request: The options, as `narrowed` and `prepare` gave them.
    """

    name: ClassVar[str]
    """One of `ExperimentName`, which its rows of `interventions` have as their `experiment`."""
    default_where: ClassVar[str | None] = None
    """The words that it changes when the user gives no `where`."""
    needs_stored_layer: ClassVar[bool] = False
    """Whether it reads vectors that `ingest` must have stored."""

    def __init__(self, items: StudyItems, request: InterveneRequest) -> None:
        self.items = items
        self.request = request
        self.warehouse = items.warehouse
        self.run = items.run
        self.study = items.study

    @abstractmethod
    def check(self) -> Diagnostic | None:
        """Return why this would give no figure, or None. It needs no model, and writes nothing.

        The report and `intervene` both call it. `intervene` then refuses the study, unless the
        reason is `as_warning`.
        """

    @abstractmethod
    def carry_out(self, scorer: InterventionScorer) -> None:
        """Choose the items and the interventions, and hand them to the scorer."""

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        """Return the stored effects that the result of `intervene` shows for a study."""
        effects = cls.effects("intervention_effects", warehouse, study)
        return effects.select("intervention", *EFFECT_COLUMNS, *DIFFERENCE_COLUMNS)

    @classmethod
    def tables(
        cls, warehouse: Warehouse, study: Study, request: InterveneRequest
    ) -> Iterator[Block]:
        """Yield all that the result of a request shows for a study. By default it is `table`."""
        yield cls.table(warehouse, study)

    @classmethod
    def effects(cls, query: str, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        """Return a named query's rows for this experiment on a study."""
        return warehouse.query(named_query(query, study.sql())).filter(experiment=cls.name)

    @classmethod
    def narrowed(cls, request: InterveneRequest, study: Study) -> InterveneRequest:
        """Return the part of a request that is for this experiment on a study, to be recorded."""
        options = {}
        for option, experiments in OPTIONS_OF_EXPERIMENTS.items():
            if cls.name in experiments:
                options[option] = getattr(request, option)
        if cls.default_where:
            options["where"] = request.where or cls.default_where
        return InterveneRequest(
            experiments=(cls.name,),
            limit=request.limit,
            runs=(study.run,),
            datasets=(study.dataset,),
            **options,
        )

    @classmethod
    def prepare(
        cls, warehouse: Warehouse, study: Study, request: InterveneRequest, progress: Progress
    ) -> InterveneRequest:
        """Do any job that must come first, while the run is not yet locked.

        Returns:
            The request, with any option that this job has settled.
        """
        return request

    def shuffled_items(self) -> pl.DataFrame:
        """Return the rows of `experiment_items.sql`, `in_random_order`."""
        return shuffled_items(self.warehouse, self.run, self.study)

    @property
    def where(self) -> Condition:
        """The words to change, for an experiment that has a `default_where`."""
        predicate = self.request.where or DEFAULT_WORDS
        return Condition(predicate, predicate)

    def check_default_words(self) -> Diagnostic | None:
        """Return why the study has no context, if `DEFAULT_WORDS` are the words to change.

        They name a region, so an item with no regions is skipped whatever its controller's group.
        """
        return check_regions(self.items) if self.request.where == DEFAULT_WORDS else None


def shuffled_items(warehouse: Warehouse, run: Run, study: Study) -> pl.DataFrame:
    """Return a study's rows of `experiment_items.sql`, `in_random_order`."""
    last_hidden = f"target_position + ({run.last_hidden_word})"
    sql = internal_sql(
        "experiment_items",
        study=study.sql(),
        sentence=SENTENCE_KEY,
        last_hidden="n_words" if run.sees_suffix else last_hidden,
    )
    return in_random_order(warehouse.query(sql))


def in_random_order(items: pl.DataFrame) -> pl.DataFrame:
    """Shuffle items by the keys in their column `sentence`, so that the first n are a sample."""
    draws = uniform(items["sentence"].to_numpy(), Purpose.SAMPLE, 1)
    return items.sort(pl.Series(draws), maintain_order=True)


def as_warning(obstacle: Diagnostic | None) -> Diagnostic | None:
    """Mark an obstacle as one that `intervene` tells of, and then carries the experiment out."""
    if obstacle is None:
        return None
    return Diagnostic(obstacle.message, code=obstacle.code, severity="warning")
