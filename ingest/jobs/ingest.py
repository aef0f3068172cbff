"""`ingest`: run models over the items, and store whatever their runs still lack."""

import gc
import math
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import polars as pl

from agreebase.conditions import Condition, choose_conditions
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Message, Option, Remedy
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs import identity
from agreebase.ingest.jobs.coordinator import Coordinator, open_run
from agreebase.ingest.jobs.identity import LoadedModel, ResolvedRun
from agreebase.ingest.jobs.ingested import Ingested, RunCounts
from agreebase.ingest.jobs.job import Job, Tally
from agreebase.ingest.jobs.missing import Wanted, find_matches
from agreebase.ingest.jobs.precision_choice import choose_precision
from agreebase.ingest.jobs.repair import repair
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.scoring.batches import UNMASKED
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import (
    Context,
    Dtype,
    IngestRequest,
    Names,
    Pll,
    StartToken,
    WordEnd,
    as_names,
)
from agreebase.runs import Run, set_family, stored_runs
from agreebase.status import how_to_add
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module

    from agreebase.ingest.models.python_models import PythonModel

Vocabulary: TypeAlias = str | Path | Sequence[str] | Mapping[str, int]

_DEFAULT_N_LAYERS = 5
_PASSES_WORTH_TELLING = 10_000
_FAULTS_OF_ONE_MODEL = (
    "failed-self-test",
    "gated-model",
    "missing-model-file",
    "missing-weights",
    "model-not-found",
    "no-tokenizer-file",
    "not-a-model",
    "outdated-run",
    "unreadable-model",
    "unsafe-pickle",
)
"""The codes of the errors that say nothing of the other models of a request, which then go on."""
_SPARE_BYTES = 64_000_000
"""The room that a job leaves on the disk, in which the database can commit."""


@quick_reads()
def ingest(
    warehouse: Warehouse,
    model: "str | Path | Sequence[str | Path] | Module | None" = None,
    *,
    run: str | None = None,
    datasets: str | Sequence[str] | None = None,
    where: str | None = None,
    limit: int | None = None,
    layers: str | int | Sequence[int] | None = None,
    conditions: str | Sequence[str] | None = None,
    masks: Mapping[str, str] | None = None,
    surprisal: bool = False,
    dtype: Dtype = "auto",
    context: Context | None = None,
    pll: Pll | None = None,
    start_token: StartToken | None = None,
    leading_space: bool | None = None,
    word_end: WordEnd | None = None,
    revision: str | Sequence[str] | None = None,
    adapter: str | Path | None = None,
    family: str | None = None,
    step: int | None = None,
    tokenizer: Any = None,
    vocabulary: Vocabulary | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    max_memory: int | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> Ingested:
    """Run a model over the items, and store its predictions and activations.

        ingest(warehouse, "openai-community/gpt2", layers="last", surprisal=True)

    Only what the run lacks is computed, so the same call resumes an interrupted one.

    Args:
        warehouse: Where the items are, and the results go.
        model: A name on the Hugging Face Hub, a folder, a folder of checkpoints, a glob of
            folders, or a torch module. Several make a run each, and one that cannot be loaded
            fails the call only at its end. By default, the model of `run`, or else french-small.
        run: The run to start or add to. By default it is named after the model.
        datasets: The datasets to score. By default, all.
        where: A SQL predicate for the items to score, such as "distance > 1". It may name the
            columns of `items`, `text`, and the source's own.
        limit: Score only this many of the first items. 0 only mends or labels the run.
        layers: The layers whose vectors are kept: "all", "last", "none" or numbers. By default
            five, evenly spaced.
        conditions: The names of the conditions to score. By default, all the built-in ones.
        masks: New conditions, each a name with a SQL predicate over `item_tokens`.
        surprisal: Whether to score each word of each sentence too, into `word_scores`.
        dtype: The precision of the matrix products. "auto" is float32, or on a GPU 16 bits if a
            sample shows errors under 0.1 nat.
        context: For a masked model, "prefix" cuts what follows the target. By default "sentence".
        pll: For a masked model, how whole sentences are scored. By default "word-l2r".
        start_token: For a causal model, "none" puts nothing before a text, whose first piece is
            then not scored. By default "auto", or what `run` has, as for the next two.
        leading_space: Whether to tokenise each text with a space before it.
        word_end: "none" leaves out of a margin the probability that the word ends.
        revision: A branch, tag or commit on the Hub. Several make a run each, in one family.
        adapter: A LoRA adapter: a folder, or NAME[@REVISION] on the Hub.
        family: Runs of one family and step are seeds of one model, and may be averaged.
        step: A checkpoint's training step, if its name does not say.
        tokenizer: For a torch module, its tokenizer from `transformers`.
        vocabulary: For a torch module that reads whole words, those words or a file of them.
        trust_remote_code: Whether a model's repository may run its own code.
        device: "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda:1" and so on.
        max_memory: What the weights may take on each device, in bytes or as "20GB".
        workers: The number of Ray workers. Give one for each GPU.
        cluster: The address of a running Ray cluster.
        shard_size: The items between two saves. By default, some seconds' worth.
        progress: Hears notes and counts.

    Returns:
        The run's name and what was added; with several runs, each one's in `by_run`.
    """
    loaded = LoadedModel(model, tokenizer, vocabulary) if callable(model) else None
    if loaded and (revision or adapter):
        raise AgreebaseError(
            "A model that is loaded already takes no `revision` or `adapter`.",
            code="option-of-another-model",
        )
    if not loaded and (tokenizer is not None or vocabulary is not None):
        raise AgreebaseError(
            "`tokenizer` and `vocabulary` go with a model that is loaded already: a torch module.",
            code="option-of-another-model",
        )
    if isinstance(conditions, str):
        conditions = [name.strip() for name in conditions.split(",")]
    if isinstance(layers, Iterable) and not isinstance(layers, str):
        layers = ",".join(map(str, layers)) or "none"
    request = IngestRequest(
        model=() if loaded else as_names(cast(Names, model)),
        run=run,
        datasets=as_names(datasets),
        where=where,
        limit=limit,
        layers=None if layers is None else str(layers),
        conditions=None if conditions is None else as_names(conditions),
        masks=dict(masks or {}),
        surprisal=surprisal,
        dtype=dtype,
        context=context,
        pll=pll,
        start_token=start_token,
        leading_space=leading_space,
        word_end=word_end,
        revision=as_names(revision),
        adapter=str(adapter) if adapter else None,
        family=family,
        step=step,
        trust_remote_code=trust_remote_code,
        device=device,
        max_memory=max_memory,
        workers=workers,
        cluster=cluster,
        shard_size=shard_size,
    )
    by_run = _ingest_each(warehouse, request, loaded, progress)
    return Ingested.total(by_run, asked_for_items=limit != 0)


def choose_layers(layers: str | None, n_layers: int | None) -> tuple[int, ...]:
    """Return the numbers that `layers` stands for. With `n_layers` None, only check its form."""
    last = n_layers or 0
    if layers is None:
        steps = range(_DEFAULT_N_LAYERS)
        return tuple(sorted({round(last * step / (_DEFAULT_N_LAYERS - 1)) for step in steps}))
    if layers == "all":
        return tuple(range(last + 1))
    if layers == "none":
        return ()
    try:
        chosen = {last if part.strip() == "last" else int(part) for part in layers.split(",")}
    except ValueError:
        raise AgreebaseError(
            Option("layers"),
            f" takes all, last, none, or numbers such as 0,4,8; not {layers!r}.",
            code="bad-layers",
        ) from None
    outside = chosen - set(range(last + 1))
    if n_layers is not None and outside:
        raise AgreebaseError(
            f"There is no layer {min(outside)}: the model has 0 (the embeddings) to {n_layers}.",
            code="unknown-layer",
        )
    return tuple(sorted(chosen))


def _ingest_each(
    warehouse: Warehouse, request: IngestRequest, loaded: LoadedModel | None, progress: Progress
) -> list[RunCounts]:
    """Take the models one after another, so that one is in memory at a time."""
    wanted = _wanted_of_any_run(warehouse, request, progress)
    is_label = request.limit == 0 and (request.family or request.step is not None)
    names_a_model = loaded or identity.names_a_model(request)
    if is_label and not names_a_model and request.run and request.run in stored_runs(warehouse):
        # Its model may be gone, or the run outdated. Neither stands in the way of a label.
        _relabel(warehouse, request.run, request, progress)
        return [RunCounts(run=request.run)]

    hardware = Hardware.of(request)
    by_run: list[RunCounts] = []
    failures: dict[str, Diagnostic] = {}
    models = identity.named_models(warehouse, request, loaded, progress)
    for number, model in enumerate(models):
        if number:
            gc.collect()  # A model's parts refer to each other, so nothing else frees it in time.
        try:
            resolved = model.resolve()
            with open_run(
                warehouse, resolved.name, resolved.files, resolved.member.spec, hardware, progress
            ) as coordinator:
                possible = _wanted_of_this_run(coordinator, request, wanted)
                _label(coordinator, request, resolved)
                if loaded:
                    run_folder = warehouse.store.run_folder(resolved.name)
                    cast("PythonModel", resolved.files).keep_tokenizer(run_folder)
                repair(coordinator)
                by_run.append(_store_missing(coordinator, possible))
        except AgreebaseError as error:
            if len(models) == 1 or error.code not in _FAULTS_OF_ONE_MODEL:
                raise
            failures[model.name] = error.diagnostic
            left_out = Message(f"{model.name} is left out. ", error.diagnostic)
            progress.note(Diagnostic(left_out, code="model-left-out", severity="warning"))
    if failures:
        raise _not_all_scored(failures, [counts.run for counts in by_run])
    return by_run


def _not_all_scored(failures: Mapping[str, Diagnostic], scored: Sequence[str]) -> AgreebaseError:
    n_models = len(failures) + len(scored)
    stored = f" The others are stored: {', '.join(scored)}." if scored else ""
    return AgreebaseError(
        f"{len(failures):,} of {n_models:,} models could not be scored: {', '.join(failures)}. ",
        next(iter(failures.values())),
        stored,
        code="models-left-out",
    )


def _wanted_of_any_run(warehouse: Warehouse, request: IngestRequest, progress: Progress) -> Wanted:
    """Look up what a request names, and refuse what is wrong before any model is loaded."""
    datasets = warehouse.names("dataset", request.datasets)

    def datasets_in(relation: str) -> list[str]:
        found = warehouse.query(f"select distinct dataset from {relation}")["dataset"]
        return sorted(set(found) & set(datasets))

    # A file of single sentences is there for its surprisal, so it gets that unasked.
    by_word = datasets_in("sentences" if request.surprisal else "files where format = 'sentences'")
    if not by_word and not datasets_in("items"):
        raise AgreebaseError("There are no items to score.", code="no-items", remedy=how_to_add())
    choose_layers(request.layers, None)
    conditions = choose_conditions(warehouse, request.conditions, request.masks)
    matches = find_matches(warehouse, datasets, request.where, progress) if request.where else None
    return Wanted(datasets, matches, request.limit, conditions, (), surprisal_datasets=by_word)


def _wanted_of_this_run(coordinator: Coordinator, request: IngestRequest, wanted: Wanted) -> Wanted:
    """Leave out the defaults that a model cannot give. What the user asked for is refused."""
    run = coordinator.run
    if not run.takes_masks:
        wanted = replace(wanted, conditions=_without_masks(coordinator, request, wanted.conditions))
    wanted = replace(wanted, layers=choose_layers(request.layers, run.n_layers))
    if wanted.surprisal_datasets and run.pll == "none":
        refusal = Message("With ", Option("pll", "none"), f", {run.run} gives no surprisal")
        if request.surprisal:
            raise AgreebaseError(refusal, ".", code="no-surprisal")
        left_out = ", ".join(wanted.surprisal_datasets)
        coordinator.progress.note(
            Diagnostic(refusal, f", so {left_out} is left out.", code="no-surprisal")
        )
        wanted = replace(wanted, surprisal_datasets=[])
    return wanted


def _without_masks(
    coordinator: Coordinator, request: IngestRequest, conditions: list[Condition]
) -> list[Condition]:
    run = coordinator.run
    masks = [condition.name for condition in conditions if condition.name != UNMASKED.name]
    if masks:
        refusal = (
            f"{run.model} ({run.architecture}) cannot take attention masks, "
            f"so not {', '.join(masks)}."
        )
        if run.why_no_masks:
            refusal += f" Its self-test found: {run.why_no_masks}."
        if request.conditions is not None or request.masks:
            raise AgreebaseError(
                f"{refusal} Use ", Option("conditions", "none"), ".", code="cannot-mask"
            )
        coordinator.progress.note(
            Diagnostic(f"{refusal} Only the condition none is scored.", code="cannot-mask")
        )
    return [condition for condition in conditions if condition.name == UNMASKED.name]


def _label(coordinator: Coordinator, request: IngestRequest, resolved: ResolvedRun) -> None:
    """Give a new run its family and step. A stored one keeps them, unless others are asked for."""
    run = coordinator.run
    stored = stored_runs(coordinator.warehouse)
    if run.run in stored:
        if request.family or request.step is not None:
            _relabel(coordinator.warehouse, run.run, request, coordinator.progress)
        return
    run = replace(run, step=resolved.member.step if request.step is None else request.step)
    family = request.family or identity.choose_family(run, stored.values(), resolved.member)
    identity.require_like_family(run, family or run.run, stored.values())
    if family is None:
        coordinator.progress.note(_family_of_its_own(run))
    coordinator.run = replace(run, family=family)


def _family_of_its_own(run: Run) -> Diagnostic:
    if run.step is None and not run.recipe:
        label = IngestRequest(run=run.run, family="FAMILY", step=1000, limit=0)
        return Diagnostic(
            f"{run.run} is a family of its own, since its name gives no training step.",
            code="no-step",
            remedy=Remedy("To put it on a learning curve, give its family and step", label),
        )
    return Diagnostic(
        f"{run.run} is a family of its own, since another run has the same seed and step.",
        code="same-seed-and-step",
    )


def _relabel(warehouse: Warehouse, name: str, request: IngestRequest, progress: Progress) -> None:
    """Give a stored run the family and the step that a request names."""
    if request.family:
        stored = stored_runs(warehouse)
        identity.require_like_family(stored[name], request.family, stored.values())
    with warehouse.write(progress) as connection:
        set_family(connection, name, request.family, request.step)


def _store_missing(coordinator: Coordinator, wanted: Wanted) -> RunCounts:
    warehouse = coordinator.warehouse
    job = wanted.missing_scores(warehouse, coordinator.run)
    _check_space(coordinator, job)
    tally = _carry_out(coordinator, job)
    sentences = _carry_out(coordinator, wanted.missing_sentences(warehouse, coordinator.run, job))
    name = coordinator.run.run
    records = [JobRecord(name, dataset, request) for dataset, request in job.requests.items()]
    finish_jobs(warehouse, records, coordinator.progress)
    return RunCounts(
        run=name,
        layers=wanted.layers,
        n_items=len(job.missing),
        n_predictions=tally.n_scores,
        n_sentence_scores=sentences.n_scores,
        n_words=tally.n_words,
        n_word_scores=tally.n_word_scores,
        skipped=tally.skipped,
        lacking_surprisal=tally.lacking_surprisal,
    )


def _carry_out(coordinator: Coordinator, job: Job) -> Tally:
    if job.is_empty:
        return Tally()
    _tell_of_pseudo_likelihoods(coordinator, job)
    coordinator.load_model()
    choose_precision(coordinator, job)
    return coordinator.carry_out(job)


def _tell_of_pseudo_likelihoods(coordinator: Coordinator, job: Job) -> None:
    """Say so if a job has many of them, since each costs a pass for each of its pieces."""
    if coordinator.run.pll in (None, "none") or UNMASKED not in job.treatments:
        return
    lacks_plain_score = pl.col("treatments").list.contains(job.treatments.index(UNMASKED))
    n_words = coordinator.warehouse.query(
        "select 2 * count(*) from items inner join tokens using (sentence_id) "
        "where target_position is not null and item_id in (select unnest(?::bigint[])) "
        "and (wrong_text is not null or item_id in (select unnest(?::bigint[])))",
        [job.missing.filter(lacks_plain_score)["item_id"].to_list(), job.sentence_items],
    ).item()
    if n_words > _PASSES_WORTH_TELLING:
        coordinator.progress.note(
            Diagnostic(
                f"Scoring whole sentences takes over {n_words:,} passes, one for each piece. ",
                Option("pll", "none"),
                " is many times faster, and keeps only the targets whose forms have as many "
                "pieces.",
                code="many-passes",
            )
        )


def _check_space(coordinator: Coordinator, job: Job) -> None:
    """Say how much room a job's vectors will take, and refuse one that the disk cannot hold."""
    layers = sorted(job.missing["layers"].explode(empty_as_null=False).unique())
    if not layers:
        return
    lengths = coordinator.warehouse.query(
        "select item_id, sentence_id, count(*) as n_words "
        "from items inner join tokens using (sentence_id) group by all"
    )
    owner = "item_id" if coordinator.run.has_item_vectors else "sentence_id"
    owners = job.missing.join(lengths, on="item_id").unique(owner)
    n_vectors = owners.select(pl.col("layers").list.len().cast(pl.Int64).dot("n_words")).item()
    needed = n_vectors * coordinator.run.width * 2  # They are stored in float16.
    free = shutil.disk_usage(coordinator.scratch).free
    if needed + _SPARE_BYTES > free:
        raise AgreebaseError(
            f"The activations need {needed / 1e6:,.1f} MB, and {_SPARE_BYTES / 1e6:,.0f} MB more "
            f"are kept free for the database. The disk has {free / 1e6:,.1f} MB. Free "
            f"{math.ceil((needed + _SPARE_BYTES - free) / 1e6):,} MB, keep fewer layers with ",
            Option("layers", "last"),
            " or ",
            Option("layers", "none"),
            ", or score fewer items with ",
            Option("limit"),
            ".",
            code="no-disk-space",
        )
    coordinator.progress.note(
        Diagnostic(
            f"Layers {', '.join(map(str, layers))} will take about {needed / 1e6:,.1f} MB.",
            code="space-needed",
        )
    )
