"""What a run lacks of what `ingest` asks for, and the job that stores it."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from agreebase.conditions import Condition, built_in
from agreebase.database.sqltext import internal_sql
from agreebase.display import displayed
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.jobs.job import MISSING_SCHEMA, VERSIONS_SCHEMA, Job, Tally
from agreebase.ingest.jobs.precision_choice import choose_precision
from agreebase.ingest.scoring.batches import UNMASKED, Treatment
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.requests import IngestRequest
from agreebase.runs import sentence_items
from agreebase.warehouse import Warehouse

_DEFAULT_N_LAYERS = 5
_PASSES_WORTH_TELLING = 10_000
_SPARE_BYTES = 64 * 2**20


@displayed
@dataclass
class Ingested:
    """What one call added to a run."""

    run: str
    n_items: int = 0
    n_predictions: int = 0
    n_words: int = 0
    """Those that got vectors."""
    layers: Sequence[int] = ()
    skipped: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """By condition (None for whole items) and reason."""
    n_word_scores: int = 0
    lacking_surprisal: Counter[str] = field(default_factory=Counter)
    """The sentences and wrong versions in which some words have no surprisal, by reason."""
    earlier: Sequence["Ingested"] = ()
    """If the call made several runs: those before this one, which is the last."""
    asked_for_items: bool = True
    """False with a limit of 0, which only mends or labels a run."""
    n_sentence_scores: int = 0
    """The items that had a target's score, and got that of their whole sentences."""

    @property
    def by_run(self) -> list["Ingested"]:
        return [*self.earlier, self]

    def summary(self) -> list[str]:
        return [line for done in self.by_run for line in done._own_summary()]

    def _own_summary(self) -> Iterator[str]:
        news = [
            f"{self.n_predictions:,} new predictions on {self.n_items:,} items"
            * bool(self.n_items),
            f"the whole sentences of {self.n_sentence_scores:,} items"
            * bool(self.n_sentence_scores),
            f"vectors of {self.n_words:,} words" * bool(self.n_words),
            f"the surprisal of {self.n_word_scores:,} words, in word_scores"
            * bool(self.n_word_scores),
        ]
        why_nothing = "up to date" if self.asked_for_items else "no item was asked for"
        yield f"Run {self.run}: {', and '.join(filter(None, news)) or f'{why_nothing}, nothing to compute'}."
        for (condition, reason), n in sorted(
            self.skipped.items(), key=lambda pair: (pair[0][0] or "", pair[0][1])
        ):
            yield f"  {n:,} skipped{f' under {condition}' if condition else ''}: {reason}"
        for reason, n in self.lacking_surprisal.most_common():
            yield f"  in {n:,} sentences, some words have no surprisal: {reason}"


@dataclass(frozen=True)
class Wanted:
    datasets: list[str]
    limit: int | None
    conditions: list[Condition]
    layers: str | Sequence[int] | None
    by_word: list[str]
    """The datasets whose words get their surprisal."""
    insists_on_surprisal: bool
    insists_on_masks: bool
    """Whether the user asked for these, so that a model that cannot give them is refused."""


def choose_layers(layers: str | Sequence[int] | None, n_layers: int | None) -> tuple[int, ...]:
    """With `n_layers` None, this only checks the form of `layers`."""
    last = n_layers or 0
    if layers is None:
        return tuple(
            sorted(
                {round(last * step / (_DEFAULT_N_LAYERS - 1)) for step in range(_DEFAULT_N_LAYERS)}
            )
        )
    if layers in ("all", "none"):
        return tuple(range(last + 1)) if layers == "all" else ()
    try:
        parts = layers.split(",") if isinstance(layers, str) else layers
        chosen = sorted({last if str(part).strip() == "last" else int(part) for part in parts})
    except ValueError:
        raise AgreebaseError(
            f"--layers takes all, last, none, or numbers such as 0,4,8; not {layers!r}."
        ) from None
    if n_layers is not None and (
        outside := [layer for layer in chosen if not 0 <= layer <= n_layers]
    ):
        raise AgreebaseError(
            f"There is no layer {outside[0]}: the model has 0 (the embeddings) to {n_layers}."
        )
    return tuple(chosen)


def fill(coordinator: Coordinator, request: Wanted) -> Ingested:
    run, layers = coordinator.run.run, choose_layers(request.layers, coordinator.run.n_layers)
    if request.by_word and coordinator.run.pll == "none":
        refusal = f"With --pll none, {run} gives no surprisal"
        if request.insists_on_surprisal:
            raise AgreebaseError(f"{refusal}.")
        coordinator.progress.note(f"{refusal}, so {', '.join(request.by_word)} is left out.")
        request = replace(request, by_word=[])
    job = _missing(coordinator, request, layers)
    _check_space(coordinator, job.missing)
    tally = _carry_out(coordinator, job)
    n_sentence_scores = _carry_out(
        coordinator, _missing_sentences(coordinator, request, job)
    ).n_scores
    commands = [JobRecord(run, *own) for own in job.requests.items()]
    finish_jobs(coordinator.warehouse, commands, coordinator.progress)
    counts = len(job.missing), tally.n_scores, tally.n_words
    by_word = tally.n_word_scores, tally.lacking_surprisal
    return Ingested(
        run,
        *counts,
        layers,
        tally.skipped,
        *by_word,
        asked_for_items=request.limit != 0,
        n_sentence_scores=n_sentence_scores,
    )


def _carry_out(coordinator: Coordinator, job: Job) -> Tally:
    if not job.is_empty:
        _tell_of_pseudo_likelihoods(coordinator, job)
        coordinator.load_model()
        choose_precision(coordinator, job)
    return coordinator.carry_out(job)


def _missing_sentences(coordinator: Coordinator, request: Wanted, first: Job) -> Job:
    """What is left after the first job. Only its scores show whether a masked model's forms have as many pieces."""
    waiting = sentence_items(
        coordinator.warehouse, coordinator.run, request.datasets, request.limit
    )
    waiting = waiting.filter("is_waiting")
    return Job(
        label=f"scoring whole sentences in {coordinator.run.run}",
        requests=first.requests,
        missing=waiting.select("item_id", treatments=pl.lit([0]), layers=pl.lit([])).cast(
            MISSING_SCHEMA
        ),
        treatments=[UNMASKED],
        words=[Condition(UNMASKED.name, built_in()[UNMASKED.name])],
        sentence_items=waiting["item_id"].to_list(),
    )


def _missing(coordinator: Coordinator, request: Wanted, layers: Sequence[int]) -> Job:
    warehouse, run, names = (
        coordinator.warehouse,
        coordinator.run.run,
        [own.name for own in request.conditions],
    )
    chosen = {
        "datasets": request.datasets,
        "limit": 2**62 if request.limit is None else request.limit,
    }
    wanted = {"run": run, "conditions": names, "layers": list(layers)}
    versions = VERSIONS_SCHEMA.to_frame()
    if request.by_word:
        versions = warehouse.query(
            internal_sql("missing_versions"), chosen | {"run": run, "wanted": request.by_word}
        )
    return Job(
        label=f"scoring {run}",
        requests=_requests(warehouse, run, request, layers, chosen["limit"]),
        missing=warehouse.query(internal_sql("missing_scores"), chosen | wanted).cast(
            MISSING_SCHEMA
        ),
        treatments=[Treatment(name) for name in names],
        words=request.conditions,
        versions=versions,
        sentence_items=sentence_items(warehouse, coordinator.run, request.datasets, request.limit)[
            "item_id"
        ].to_list(),
    )


def _requests(
    warehouse: Warehouse, run: str, request: Wanted, layers: Sequence[int], limit: object
) -> dict[str, IngestRequest]:
    """For each dataset, the request that scores just its share of the first `limit` items."""
    names = tuple(condition.name for condition in request.conditions)
    shares = warehouse.query(
        internal_sql("dataset_limits"), {"datasets": request.datasets, "limit": limit}
    )
    return {
        dataset: IngestRequest(
            layers=",".join(map(str, layers)) or "none",
            conditions=None if set(names) == set(built_in()) else names,
            masks={
                own.name: own.predicate for own in request.conditions if own.name not in built_in()
            },
            limit=n_items,
            surprisal=dataset in request.by_word,
            run=run,
            datasets=(dataset,),
        )
        for dataset, n_items in shares.rows()
    }


def _tell_of_pseudo_likelihoods(coordinator: Coordinator, job: Job) -> None:
    """They cost a pass for each piece."""
    if coordinator.run.pll in (None, "none") or UNMASKED not in job.treatments:
        return
    unscored = job.missing.filter(
        pl.col("treatments").list.contains(job.treatments.index(UNMASKED))
    )
    n_words = coordinator.warehouse.query(
        "select 2 * count(*) from items inner join tokens using (sentence_id) "
        "where target_position is not null and item_id in (select unnest(?::bigint[])) "
        "and (wrong_text is not null or item_id in (select unnest(?::bigint[])))",
        [unscored["item_id"].to_list(), job.sentence_items],
    ).item()
    if n_words > _PASSES_WORTH_TELLING:
        coordinator.progress.note(
            f"Scoring whole sentences takes over {n_words:,} passes, one for each piece. --pll none is many times "
            "faster, and keeps only the targets whose forms have as many pieces."
        )


def _check_space(coordinator: Coordinator, missing: pl.DataFrame) -> None:
    layers = sorted(missing["layers"].explode(empty_as_null=False).unique())
    if not layers:
        return
    lengths = coordinator.warehouse.query(
        "select item_id, sentence_id, count(*) as n_words from items inner join tokens using (sentence_id) group by all"
    )
    owner = "item_id" if coordinator.run.has_item_vectors else "sentence_id"
    sentences = missing.join(lengths, on="item_id").unique(owner)
    n_vectors = sentences.select(pl.col("layers").list.len().cast(pl.Int64).dot("n_words")).item()
    needed, free = (
        n_vectors * coordinator.run.width * 2,
        shutil.disk_usage(coordinator.scratch).free,
    )
    if needed + _SPARE_BYTES > free:
        raise AgreebaseError(
            f"The activations need {needed / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free. "
            "Keep fewer with --layers last or --layers none, or score fewer items with --limit."
        )
    coordinator.progress.note(
        f"Layers {', '.join(map(str, layers))} will take about {needed / 1e6:,.1f} MB."
    )
