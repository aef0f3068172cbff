"""Which run a request means, and where that run's model is. No other module decides either.

A run is its weights, known by their fingerprint, with its `dtype`, `context`, `pll` and
conventions. The same weights and settings go on in the same run under any path, and changed ones
start another.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.errors import AgreebaseError, require_utf8
from agreebase.ingest.jobs.series import Member, members_of, training_folder
from agreebase.ingest.models.facts import ModelFacts
from agreebase.ingest.models.files import STATE_DICTS, ModelFiles
from agreebase.ingest.models.spec import (
    DEFAULT_CONTEXT,
    DEFAULT_PLL,
    FRENCH_SMALL,
    PYTHON_PREFIX,
    ModelSpec,
    source_of,
    training_of,
)
from agreebase.ingest.upgrade.commits import find_unrecorded_commit
from agreebase.paths import is_absolute
from agreebase.progress import SILENT, Progress
from agreebase.requests import IngestRequest
from agreebase.runs import Run, stored_runs
from agreebase.status import not_in_french
from agreebase.warehouse import Warehouse


class LoadedModel(NamedTuple):
    """A model that the user has loaded in Python, with its tokenizer or its vocabulary."""

    module: Any
    tokenizer: Any = None
    vocabulary: Any = None


@dataclass(frozen=True)
class ResolvedRun:
    """A run to start or to add to."""

    name: str
    files: ModelFiles
    member: Member
    """Its model as it was asked for, and that model's place in a training."""


class NamedModel(NamedTuple):
    """A model that a request names. `resolve` finds its files, which may download them."""

    name: str
    resolve: Callable[[], ResolvedRun]


def named_models(
    warehouse: Warehouse, request: IngestRequest, loaded: LoadedModel | None, progress: Progress
) -> list[NamedModel]:
    """Return each model that a request names, with what finds its files and its run.

    Store each run before resolving the next, whose name may depend on it.

    Args:
        warehouse: Where the runs are.
        request: With no model, it means that of its stored `run`, or else the bundled one.
        loaded: A model that takes the place of the request's.
        progress: Hears of a folder that could be meant in two ways.
    """
    stored = stored_runs(warehouse).get(request.run or "")
    spec = ModelSpec(
        name="",
        adapter=request.adapter or (stored.adapter if stored else None),
        dtype=request.dtype,
        trust_remote_code=request.trust_remote_code,
        context=request.context,
        pll=request.pll,
        start_token=request.start_token,
        leading_space=request.leading_space,
        word_end=request.word_end,
    )
    if loaded:
        files = _files_of_loaded(warehouse, loaded, request.run)
        member = Member(replace(spec, name=files.name))
    elif stored and not names_a_model(request):
        files = files_of(warehouse, stored, trust_remote_code=request.trust_remote_code)
        member = Member(replace(spec, name=stored.model))
    else:
        names = request.model or [stored.model if stored else _default_model(warehouse, request)]
        members = _members([replace(spec, name=name) for name in names], request, progress)
        resolve = partial(_resolve_member, warehouse, name=request.run, is_alone=len(members) == 1)
        return [NamedModel(str(member.spec), partial(resolve, member)) for member in members]
    return [NamedModel(files.name, partial(_resolve, warehouse, member, files, request.run))]


def names_a_model(request: IngestRequest) -> bool:
    """Return whether a request says anything of which weights to use."""
    return bool(request.model or request.revision or request.adapter)


def _default_model(warehouse: Warehouse, request: IngestRequest) -> str:
    others = not_in_french(warehouse, warehouse.names("dataset", request.datasets))
    if others:
        raise AgreebaseError(
            f"The bundled model reads French, and {', '.join(others)} is not in French. "
            "Name a model, such as ",
            Option("model", "openai-community/gpt2"),
            ", or choose with ",
            Option("datasets"),
            ".",
            code="not-french",
        )
    return FRENCH_SMALL


def _members(specs: list[ModelSpec], request: IngestRequest, progress: Progress) -> list[Member]:
    """List the models to score, and refuse a request that would go wrong part of the way."""
    if len(specs) > 1 and request.run:
        raise AgreebaseError(
            Option("run"),
            " names one model's run. Leave it out, or ask for each model apart.",
            code="one-name-for-several-runs",
        )
    members = []
    for spec in specs:
        members += members_of(spec, request.revision, request.run, progress)
    if len(members) > len(specs) and request.step is not None:
        raise AgreebaseError(
            Option("step"),
            " is for one checkpoint. Several have their steps in their names.",
            code="one-step-for-several-runs",
        )
    for spec in specs[1:]:
        # A mistyped name stops the command before any work.
        members_of(spec, request.revision, request.run, SILENT)[0].spec.find()
    if len(specs) > 1 and (request.context or request.pll or request.start_token):
        return _with_settings_where_they_apply(members)
    return members


def _with_settings_where_they_apply(members: list[Member]) -> list[Member]:
    """Among models of both kinds, each passes over the settings that are for the other kind."""
    masked = [member for member in members if member.spec.find().is_masked]
    if len(masked) in (0, len(members)):
        return members
    adjusted = []
    for member in members:
        if member in masked:
            spec = replace(member.spec, start_token=None)
        else:
            spec = replace(member.spec, context=None, pll=None)
        adjusted.append(replace(member, spec=spec))
    return adjusted


def _resolve_member(
    warehouse: Warehouse, member: Member, name: str | None, *, is_alone: bool
) -> ResolvedRun:
    """`name` is the user's. Among several checkpoints, it is how each run's name starts."""
    if is_alone or not name:
        return _resolve(warehouse, member, _find_files(warehouse, member.spec, name), name)
    files = _find_files(warehouse, member.spec, None)
    namesakes = {
        run.run: run for run in stored_runs(warehouse).values() if run.run.startswith(name)
    }
    return _resolve(warehouse, member, files, _name_run(namesakes, member, files))


def _resolve(
    warehouse: Warehouse, member: Member, files: ModelFiles, name: str | None
) -> ResolvedRun:
    require_utf8(files.name, files.adapter)
    if (member.spec.context or member.spec.pll) and not files.is_masked:
        raise AgreebaseError(
            Option("context"),
            " and ",
            Option("pll"),
            f" are for masked models, and {files.name} is causal.",
            code="not-masked",
        )
    if member.spec.start_token == "none" and files.is_masked:
        raise AgreebaseError(
            Option("start_token", "none"),
            f" is for causal models. {files.name} is masked, and always reads its own first and "
            "last tokens.",
            code="not-causal",
        )
    return ResolvedRun(name or _name_run(stored_runs(warehouse), member, files), files, member)


def _is_scored_as(run: Run, spec: ModelSpec) -> bool:
    settings = (spec.context or DEFAULT_CONTEXT, spec.pll or DEFAULT_PLL)
    return (
        spec.dtype in ("auto", run.dtype)
        and (run.context, run.pll) in (settings, (None, None))
        and run.conventions == spec.conventions()
    )


def _name_run(runs: Mapping[str, Run], member: Member, files: ModelFiles) -> str:
    """Return the name of the run that has these weights, settings and step, or else a new name."""
    spec = member.spec
    base = member.stem or _short_name(files)
    if spec.revision not in (None, "main"):
        is_commit = spec.revision == files.model.revision
        base += f"@{spec.revision[:8] if is_commit else spec.revision}"
    base += spec.suffix
    with_fingerprint = f"{base}-{files.fingerprint[:8]}"
    names = [base, with_fingerprint, f"{with_fingerprint}-{spec.dtype}"]

    alike = [
        run
        for run in runs.values()
        if run.fingerprint == files.fingerprint and _is_scored_as(run, spec)
    ]
    candidates = [run.run for run in alike if run.run in names]
    candidates += [run.run for run in alike if member.step in (None, run.step)]
    candidates += [name for name in names if name not in runs]
    return candidates[0] if candidates else names[-1]


def _short_name(files: ModelFiles) -> str:
    path = Path((files.adapter or files.model).name.removeprefix(PYTHON_PREFIX))
    return path.stem if path.suffix in STATE_DICTS else path.name


def _find_files(warehouse: Warehouse, spec: ModelSpec, name: str | None) -> ModelFiles:
    """A name on the Hub with no revision means the commit of the run that it started.

    So the same command resumes, even if the main branch has moved since.
    """

    def is_resumed(run: Run) -> bool:
        is_asked_alike = run.asked_as == str(spec) and _is_scored_as(run, spec)
        if name is None:
            return is_asked_alike
        is_same_model = run.model == spec.name and spec.adapter is None
        return run.run == name and (is_asked_alike or is_same_model)

    runs = stored_runs(warehouse).values()
    resumed = [run for run in runs if run.source == "hub" and is_resumed(run)]
    if spec.revision or not resumed or Path(spec.name).is_dir():
        return spec.find()
    return files_of(warehouse, resumed[-1], trust_remote_code=spec.trust_remote_code)


def why_absent(run: Run) -> Remedy | None:
    """Return why a run's model cannot be loaded, and what to do about it; or None if it can."""
    if run.source == "python":
        return Remedy(
            f"The run {run.run!r} is of a model that was loaded in Python. Give it to `ingest` or "
            "`intervene` there again, as `model=`."
        )
    if run.source == "folder" and not Path(run.model).exists():
        folder = run.model
        moved = IngestRequest(run=run.run, model=("FOLDER",), limit=0)
    elif run.adapter and is_absolute(run.adapter) and not Path(run.adapter).exists():
        folder = run.adapter
        moved = IngestRequest(run=run.run, adapter="FOLDER", limit=0)
    else:
        return None
    return Remedy(f"There is no model folder {folder}. If it has moved, say where", moved)


def files_of(warehouse: Warehouse, run: Run, *, trust_remote_code: bool) -> ModelFiles:
    """Return a stored run's model: where its last job found it, or at its commit on the Hub."""
    absence = why_absent(run)
    if absence:
        raise AgreebaseError(absence, code="absent-model")
    spec = ModelSpec(run.model, run.revision, run.adapter, trust_remote_code=trust_remote_code)
    if run.source == "hub" and run.revision is None:
        return find_unrecorded_commit(warehouse, run, spec) or spec.find()
    return spec.find()


def _files_of_loaded(warehouse: Warehouse, loaded: LoadedModel, name: str | None) -> ModelFiles:
    from agreebase.ingest.models.python_models import python_model

    runs = stored_runs(warehouse)
    candidates = [runs[name]] if name and name in runs else list(runs.values())
    return python_model(*loaded, candidates, warehouse.store.run_folder(name) if name else None)


def runs_of_loaded(
    warehouse: Warehouse, names: Sequence[str], module: Any, tokenizer: Any, vocabulary: Any
) -> dict[str, ModelFiles]:
    """Return, by name, those of these runs that were made with a loaded model as it is now."""
    loaded = LoadedModel(module, tokenizer, vocabulary)
    found = {}
    for run in stored_runs(warehouse).values():
        if run.run in names and run.source == "python":
            files = _files_of_loaded(warehouse, loaded, run.run)
            if files.fingerprint == run.fingerprint:
                found[run.run] = files
    if not found:
        raise AgreebaseError(
            f"No run of {', '.join(names) or 'this warehouse'} was made with this model as it is "
            "now: its weights, its tokenizer and what it computes. `ingest` it first.",
            code="no-run-of-this-model",
        )
    return found


def require_same_run(run: Run, files: ModelFiles, spec: ModelSpec) -> None:
    """Refuse to add to a stored run with other weights or settings than it has."""
    advice = Message("Choose another ", Option("run"), ", or leave it out to have one named.")
    if run.fingerprint != files.fingerprint or spec.dtype not in ("auto", run.dtype):
        if files.model.revision and run.revision is None:
            advice = Message(
                advice,
                " If its model has changed on the Hub, name the earlier commit with ",
                Option("revision"),
                ".",
            )
        raise AgreebaseError(
            f"The run {run.run!r} is of other weights or another dtype ({run.model}, {run.dtype}, "
            f"fingerprint {run.fingerprint[:8]}). ",
            advice,
            code="run-of-other-weights",
        )
    if spec.context not in (None, run.context) or spec.pll not in (None, run.pll):
        raise AgreebaseError(
            f"The run {run.run!r} has ",
            Option("context", run.context),
            " and ",
            Option("pll", run.pll),
            ". ",
            advice,
            code="run-of-other-settings",
        )
    if spec.conventions(otherwise=run.conventions) != run.conventions:
        raise AgreebaseError(
            f"The run {run.run!r} has ",
            run.conventions.described(),
            ". ",
            advice,
            code="run-of-other-settings",
        )


def new_run(name: str, files: ModelFiles, facts: ModelFacts, spec: ModelSpec) -> Run:
    """Describe a run that is not stored yet, from what was asked and what its model says."""
    context = spec.context or facts.default_context
    recipe, seed = (None, None) if files.adapter else training_of(files.name)
    settings = {name: str(has).lower() for name, has in asdict(facts.abilities).items()}
    settings |= facts.settings
    settings |= {"asked_as": str(spec), "asked_dtype": spec.dtype, **files.marks}
    if recipe and seed:
        settings |= {"recipe": recipe, "seed": seed}
    settings["n_parameters"] = str(facts.n_parameters)
    return Run(
        run=name,
        model=files.name,
        source=source_of(files.name),
        asked_as=str(spec),
        revision=files.model.revision,
        adapter=str(files.adapter) if files.adapter else None,
        fingerprint=files.fingerprint,
        module_checksum=files.marks.get("checksum"),
        module_sample=files.marks.get("sample"),
        recipe=recipe,
        seed=seed,
        asked_dtype=spec.dtype,
        dtype=spec.dtype.replace("auto", "float32"),
        context=context,
        pll=spec.pll or facts.default_pll,
        **asdict(spec.conventions()),
        kind=facts.kind,
        device=facts.device,
        architecture=facts.architecture,
        n_layers=facts.n_layers,
        n_heads=facts.n_heads,
        width=facts.width,
        tokenizer_warning=facts.tokenizer_warning,
        takes_masks=facts.abilities.takes_masks,
        takes_scopes=facts.abilities.takes_scopes,
        why_no_masks=facts.why_no_masks,
        why_no_scopes=facts.why_no_scopes,
        has_item_vectors=facts.has_item_vectors,
        last_hidden_word=None if context == "sentence" else facts.last_hidden_word,
        last_editable_layer=facts.last_editable_layer,
        settings=settings,
        versions=facts.versions,
    )


def record_location(warehouse: Warehouse, run: Run, files: ModelFiles, progress: Progress) -> None:
    """Have a run follow its model and its adapter to a new folder, and learn its commit."""
    found = run
    if run.source == "folder" or (run.model == files.name and run.revision is None):
        found = replace(found, model=files.name, revision=files.model.revision)
    if run.adapter and is_absolute(run.adapter):
        found = replace(found, adapter=str(files.adapter))
    if found == run:
        return
    with warehouse.write(progress) as connection:
        connection.execute(
            "update runs set model = ?, revision = ?, adapter = ? where run = ?",
            [found.model, found.revision, found.adapter, run.run],
        )
        connection.execute(
            "update agreebase_run_details set source = ? where run = ?",
            [source_of(found.model), run.run],
        )


def choose_family(new: Run, others: Iterable[Run], member: Member) -> str | None:
    """Return a new run's family: that of its recipe's other seeds, or its training's other steps.

    Failing those, it starts one. It never joins a family that has this very seed and step already,
    since the two would be averaged as seeds. If every candidate has, this returns None.
    """
    others = list(others)
    families = [run.family for run in others if _is_kin(run, new, member)]
    families.append(_new_family(new, others, member))
    taken = {run.family for run in others if (run.seed, run.step) == (new.seed, new.step)}
    return next((family for family in families if family not in taken), None)


def require_like_family(run: Run, family: str, stored: Iterable[Run]) -> None:
    """Refuse to put a run in a family whose other runs follow other conventions."""
    for other in stored:
        if other.family == family and other.conventions != run.conventions:
            raise AgreebaseError(
                f"{run.run} has ",
                run.conventions.described(),
                f", and {other.run} has ",
                other.conventions.described(),
                f", so they cannot be averaged as the family {family!r}. Choose another ",
                Option("family"),
                ".",
                code="family-of-other-conventions",
            )


def _origin(run: Run) -> tuple[object, ...]:
    """What the checkpoints of one training share, if they are scored alike."""
    adapter = run.adapter and training_folder(run.adapter)
    return training_folder(run.model), adapter, *run.scoring


def _is_kin(run: Run, new: Run, member: Member) -> bool:
    if new.recipe:
        return run.recipe == new.recipe and run.scoring == new.scoring
    is_in_a_series = run.step is not None or run.family != run.run
    return bool(member.series) and is_in_a_series and _origin(run) == _origin(new)


def _new_family(new: Run, others: Sequence[Run], member: Member) -> str:
    if not member.series:
        return new.run
    family = member.series + member.spec.suffix
    if any(run.family == family and _origin(run) != _origin(new) for run in others):
        family += f"-{hashlib.sha256(repr(_origin(new)).encode()).hexdigest()[:8]}"
    return family
