"""`ingest`: run models over the items, and store whatever their runs still lack."""

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agreebase.conditions import choose_conditions
from agreebase.database.connections import quick_reads
from agreebase.errors import AgreebaseError, require_utf8
from agreebase.ingest.jobs import run_choice
from agreebase.ingest.jobs.coordinator import Coordinator, open_run
from agreebase.ingest.jobs.filling import Ingested, Wanted, choose_layers, fill
from agreebase.ingest.jobs.repair import repair
from agreebase.ingest.jobs.series import Member, choose_family, members_of
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import FRENCH_SMALL, ModelSpec
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import IngestRequest
from agreebase.runs import Run, set_family, stored_runs
from agreebase.status import how_to_add, not_in_french
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module

Vocabulary = str | Path | Sequence[str] | Mapping[str, int]


@quick_reads()
def ingest(
    warehouse: Warehouse,
    model: "str | Path | Sequence[str | Path] | Module | None" = None,
    *,
    run: str | None = None,
    datasets: str | Sequence[str] | None = None,
    limit: int | None = None,
    layers: str | Sequence[int] | None = None,
    conditions: str | Sequence[str] | None = None,
    masks: Mapping[str, str] | None = None,
    surprisal: bool = False,
    dtype: str = "auto",
    context: str | None = None,
    pll: str | None = None,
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
    """Score the items of `datasets` (the first `limit` of them) under `conditions` and `masks`, and keep `layers`.

    `layers` is "all", "last", "none" or numbers; by default five, evenly spaced. `surprisal` fills `word_scores`.
    `context` and `pll` are a masked model's settings. `revision` is a branch, tag or commit on the Hub, and
    `adapter` a LoRA adapter. Runs of one `family` and `step` are seeds of one model.

    Several models, several revisions, or a folder of checkpoints make a run each: see the result's `by_run`.
    A model that is loaded already comes with its `tokenizer`, or with its `vocabulary` of whole words.
    `hardware` is `device`, `max_memory`, `workers`, `cluster` and `shard_size`. Only what a run lacks is computed.
    """
    is_loaded = callable(model)
    models, revisions = [] if is_loaded else _listed(model), _listed(revision)
    asked = IngestRequest(
        model=tuple(models),
        run=run,
        family=family,
        step=step,
        limit=limit,
        adapter=str(adapter) if adapter else None,
        device=device,
        max_memory=max_memory,
        workers=workers,
        cluster=cluster,
        shard_size=shard_size,
    )
    request = _request(
        warehouse, warehouse.names("dataset", datasets), limit, layers, conditions, masks, surprisal
    )
    stored = stored_runs(warehouse).get(run or "")
    is_named = bool(is_loaded or models or revisions or adapter)
    if stored and not is_named and limit == 0 and (family, step) != (None, None):
        # Its model may be gone, or the run outdated: neither stands in the way of a label.
        with warehouse.write(progress) as connection:
            set_family(connection, stored.run, family, step)
        return Ingested(stored.run, asked_for_items=False)

    own_adapter = str(adapter) if adapter else stored.adapter if stored else None
    spec = ModelSpec("", None, own_adapter, dtype, trust_remote_code, context, pll)
    task = _Task(warehouse, request, family, step, Hardware.of(asked), progress)
    if is_loaded:
        from agreebase.ingest.models.own import own_model

        if revisions or adapter:
            raise AgreebaseError("A model that is loaded already takes no `revision` or `adapter`.")
        runs = [stored] if stored else stored_runs(warehouse).values()
        own = own_model(
            model, tokenizer, vocabulary, runs, warehouse.store.run_folder(run) if run else None
        )
        done = task.score(Member(replace(spec, name=own.name)), own, run, own.keep_tokenizer)
    elif tokenizer is not None or vocabulary is not None:
        raise AgreebaseError(
            "`tokenizer` and `vocabulary` go with a model that is loaded already: a torch module."
        )
    elif stored and not is_named:
        files = run_choice.files_of(warehouse, stored, trust_remote_code=trust_remote_code)
        done = task.score(Member(replace(spec, name=stored.model)), files, run)
    else:
        models = models or [stored.model if stored else _default_model(warehouse, request.datasets)]
        done = task.score_all([replace(spec, name=name) for name in models], revisions, run)
    return done


def _listed(given: Any) -> list[str]:
    return list(
        dict.fromkeys(map(str, [given] if isinstance(given, str | Path) and given else given or ()))
    )


def _request(
    warehouse: Warehouse,
    datasets: list[str],
    limit: int | None,
    layers: str | Sequence[int] | None,
    conditions: str | Sequence[str] | None,
    masks: Mapping[str, str] | None,
    surprisal: bool,
) -> Wanted:
    """A file of single sentences is there for its surprisal, so it has that unasked."""

    def having(rows: str) -> list[str]:
        return sorted(
            set(warehouse.query(f"select distinct dataset from {rows}")["dataset"]) & set(datasets)
        )

    by_word = having("sentences" if surprisal else "files where format = 'sentences'")
    if not by_word and not having("items"):
        raise AgreebaseError("There are no items to score.", code="no-items", remedy=how_to_add())
    names = (
        [name.strip() for name in conditions.split(",")]
        if isinstance(conditions, str)
        else conditions
    )
    choose_layers(layers, None)
    chosen = choose_conditions(warehouse, names, masks)
    return Wanted(
        datasets, limit, chosen, layers, by_word, surprisal, names is not None or bool(masks)
    )


def _default_model(warehouse: Warehouse, datasets: list[str]) -> str:
    if others := not_in_french(warehouse, datasets):
        raise AgreebaseError(
            f"The bundled model reads French, and {', '.join(others)} is not in French. "
            "Name a model, such as --model openai-community/gpt2, or choose a --dataset."
        )
    return FRENCH_SMALL


@dataclass(frozen=True)
class _Task:
    """What is asked of each model."""

    warehouse: Warehouse
    request: Wanted
    family: str | None
    step: int | None
    hardware: Hardware
    progress: Progress

    def score_all(self, specs: list[ModelSpec], revisions: list[str], run: str | None) -> Ingested:
        """One after another, so that one model is in memory at a time."""
        if len(specs) > 1 and run:
            raise AgreebaseError(
                "--run names one model's run. Leave it out, or give each --model a command."
            )
        members = [
            member for spec in specs for member in members_of(spec, revisions, run, self.progress)
        ]
        if len(members) > len(specs) and self.step is not None:
            raise AgreebaseError(
                "--step is for one checkpoint. Several have their steps in their names."
            )
        for spec in specs[1:]:
            # A mistyped name stops the command before any work.
            members_of(spec, revisions, run, SILENT)[0].spec.find()
        if len(specs) > 1 and (specs[0].context or specs[0].pll):
            members = _with_settings_where_masked(members)
        done: list[Ingested] = []
        for member in members:
            if done:
                gc.collect()  # A model's parts refer to each other, so nothing else frees the last one in time.
            name = run if len(members) == 1 else None
            files = run_choice.find_files(
                self.warehouse, stored_runs(self.warehouse), member.spec, name
            )
            if run and not name:
                # Only the runs that bear the user's name go on.
                named = {
                    own: stored
                    for own, stored in stored_runs(self.warehouse).items()
                    if own.startswith(run)
                }
                name = run_choice.name_run(named, member.spec, files, member.stem, member.step)
            done.append(self.score(member, files, name))
        return replace(done[-1], earlier=done[:-1])

    def score(
        self,
        member: Member,
        files: ModelFiles,
        name: str | None,
        keep: Callable[[Path], None] | None = None,
    ) -> Ingested:
        """`keep` writes into the run's folder."""
        require_utf8(files.name, files.adapter)
        spec, runs, request = member.spec, stored_runs(self.warehouse), self.request
        if (spec.context or spec.pll) and not files.is_masked:
            raise AgreebaseError(
                f"--context and --pll are for masked models, and {files.name} is causal."
            )
        name = name or run_choice.name_run(runs, spec, files, member.stem, member.step)
        with open_run(
            self.warehouse, name, files, spec, self.hardware, self.progress
        ) as coordinator:
            if not coordinator.run.takes_masks:
                request = self._without_masks(coordinator.run)
            choose_layers(request.layers, coordinator.run.n_layers)
            self._label(coordinator, member)
            if keep:
                keep(self.warehouse.store.run_folder(name))
            if n_mended := repair(coordinator):
                self.progress.note(
                    f"{n_mended:,} activation files of {name} were missing or damaged, and have been made again."
                )
            return fill(coordinator, request)

    def _without_masks(self, run: Run) -> Wanted:
        if refused := [own.name for own in self.request.conditions if own.name != "none"]:
            refusal = f"{run.model} ({run.architecture}) cannot take attention masks, so not {', '.join(refused)}."
            refusal += f" Its self-test found: {run.why_no_masks}." if run.why_no_masks else ""
            if self.request.insists_on_masks:
                raise AgreebaseError(f"{refusal} Use --conditions none.")
            self.progress.note(f"{refusal} Only the condition none is scored.")
        return replace(self.request, conditions=self.request.conditions[:1])

    def _label(self, coordinator: Coordinator, member: Member) -> None:
        """A stored run keeps its family and step, unless the user gives others."""
        run, others = coordinator.run, stored_runs(self.warehouse)
        if run.run not in others:
            run = replace(run, step=member.step if self.step is None else self.step)
            if (family := self.family or choose_family(run, others.values(), member)) is None:
                self.progress.note(
                    f"{run.run} is a family of its own, since another run has the same seed and step."
                )
            coordinator.run = replace(run, family=family)
        elif (self.family, self.step) != (None, None):
            with self.warehouse.write(self.progress) as connection:
                set_family(connection, run.run, self.family, self.step)


def _with_settings_where_masked(members: list[Member]) -> list[Member]:
    """Among several models, the causal ones pass over a masked model's settings."""
    is_masked = [member.spec.find().is_masked for member in members]
    return [
        member
        if own or not any(is_masked)
        else replace(member, spec=replace(member.spec, context=None, pll=None))
        for member, own in zip(members, is_masked, strict=True)
    ]
