"""The checkpoints of a training as several runs, and the family that a new run joins."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import ADAPTER_CONFIG, CHECKPOINTS, TRAINING_CHECKPOINT
from agreebase.ingest.models.spec import ModelSpec
from agreebase.progress import Progress
from agreebase.runs import Run

_EVERY_CHECKPOINT = "checkpoint-*"
_STEP = re.compile(
    r"(?i)(?<![a-z])(?:step|checkpoint|ckpt)[-_]?(?:(\d{1,6}(?:\.\d+)?)([km])(?![a-z])|(\d{1,12}(?:,\d{3}){0,2}))"
)


@dataclass(frozen=True)
class Member:
    """One of the models that a command names."""

    spec: ModelSpec
    series: str | None = None
    """The name of the training that it is a checkpoint of."""
    step: int | None = None
    stem: str | None = None
    """What its run's name starts with, if not with the model's."""


def members_of(
    spec: ModelSpec, revisions: Sequence[str], name: str | None, progress: Progress
) -> list[Member]:
    """One for each revision, or for each checkpoint of a folder. `name` is the user's for all of them."""
    series = name or _training(spec.name).name
    if revisions:
        steps = [_step_in(revision) for revision in revisions]
        return [
            Member(
                replace(spec, revision=revision),
                series if len(steps) > 1 or step is not None else None,
                step,
                name,
            )
            for revision, step in zip(revisions, steps, strict=True)
        ]
    folder = Path(spec.name).expanduser()
    if TRAINING_CHECKPOINT.fullmatch(folder.name) and folder.is_dir():
        return [Member(spec, series, _step_in(folder.name))]
    if folder.name == _EVERY_CHECKPOINT:
        if not (found := _checkpoints_in(folder.parent)):
            raise AgreebaseError(f"{folder.parent} has no folder named checkpoint-N.")
    elif (found := _checkpoints_in(folder)) and any(
        (folder / own).exists() for own in ("config.json", ADAPTER_CONFIG)
    ):
        every = Option("model", str(folder / _EVERY_CHECKPOINT))
        progress.note(
            Diagnostic(
                f"{folder} is a model itself. For its checkpoints: ", every, code="has-checkpoints"
            )
        )
        found = []
    checkpoints = [
        Member(replace(spec, name=str(own)), series, step, f"{series}@step{step}")
        for step, own in found
    ]
    return checkpoints or [Member(spec)]


def _checkpoints_in(folder: Path) -> list[tuple[int, Path]]:
    named = ((TRAINING_CHECKPOINT.fullmatch(own.name), own) for own in folder.glob("checkpoint*/"))
    return sorted((int(match[1]), own) for match, own in named if match)


def _step_in(name: str) -> int | None:
    if not (match := _STEP.search(name)):
        return None
    short, unit, whole = match.groups()
    return (
        round(float(short) * {"k": 1e3, "m": 1e6}[unit.lower()])
        if unit
        else int(whole.replace(",", ""))
    )


def _training(model: str) -> Path:
    """The folder that a checkpoint's training wrote to; for any other model, its own name."""
    path = Path(model).expanduser()
    if path.name == _EVERY_CHECKPOINT or TRAINING_CHECKPOINT.fullmatch(path.name):
        path = path.parent
    path = path.resolve() if path.is_dir() else path
    return path.parent if path.name == CHECKPOINTS else path


def choose_family(new: Run, others: Iterable[Run], member: Member) -> str | None:
    """That of the other seeds of its recipe, or of the other steps of its training; else a new one.

    Never one that has this very seed and step already, since the two would be averaged as seeds. None if all have.
    """

    def origin(run: Run) -> tuple[object, ...]:
        return *(own and _training(own) for own in (run.model, run.adapter)), *run.scoring

    def is_kin(run: Run) -> bool:
        if new.recipe:
            return run.recipe == new.recipe and run.scoring == new.scoring
        return (
            bool(member.series)
            and origin(run) == origin(new)
            and (run.step is not None or run.family != run.run)
        )

    others = list(others)
    own = member.series + member.spec.suffix if member.series else new.run
    if member.series and any(run.family == own and origin(run) != origin(new) for run in others):
        own += f"-{hashlib.sha256(repr(origin(new)).encode()).hexdigest()[:8]}"
    place = new.seed, new.step
    taken = {run.family for run in others if (run.seed, run.step) == place}
    return next(
        (
            name
            for name in [*(run.family for run in others if is_kin(run)), own]
            if name not in taken
        ),
        None,
    )
