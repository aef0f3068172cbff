"""The checkpoints of a training, as the several models that one name stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import ADAPTER_CONFIG, CHECKPOINTS, TRAINING_CHECKPOINT
from agreebase.ingest.models.spec import ModelSpec
from agreebase.progress import Progress

_EVERY_CHECKPOINT = "checkpoint-*"
_STEP = re.compile(
    r"""(?<![a-z]) (?:step|checkpoint|ckpt) [-_]?
    (?: (?P<short>\d{1,6}(?:\.\d+)?) (?P<unit>[km]) (?![a-z])  # step1.5k
      | (?P<whole>\d{1,12}(?:,\d{3}){0,2}) )  # step1,500
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Member:
    """One of the models that a request names."""

    spec: ModelSpec
    series: str | None = None
    """The name of the training that it is a checkpoint of."""
    step: int | None = None
    stem: str | None = None
    """What its run's name starts with, if not with the model's."""


def members_of(
    spec: ModelSpec, revisions: Sequence[str], name: str | None, progress: Progress
) -> list[Member]:
    """Return a model for each revision, or for each checkpoint of a folder, or else the one model.

    Args:
        spec: The model as the user named it.
        revisions: Its revisions on the Hub, if any were asked for.
        name: The user's name for all of its runs.
        progress: Hears of a folder that is a model, and holds checkpoints too.
    """
    series = name or training_folder(spec.name).name
    if revisions:
        members = []
        for revision in revisions:
            step = _step_in(revision)
            is_checkpoint = len(revisions) > 1 or step is not None
            at_revision = replace(spec, revision=revision)
            members.append(Member(at_revision, series if is_checkpoint else None, step, name))
        return members

    folder = Path(spec.name).expanduser()
    if TRAINING_CHECKPOINT.fullmatch(folder.name) and folder.is_dir():
        return [Member(spec, series, _step_in(folder.name))]
    checkpoints = [
        Member(replace(spec, name=str(checkpoint)), series, step, f"{series}@step{step}")
        for step, checkpoint in _checkpoints_meant_by(folder, progress)
    ]
    return checkpoints or [Member(spec)]


def training_folder(model: str) -> Path:
    """Return the folder that a checkpoint's training wrote to; for any other model, its name."""
    path = Path(model).expanduser()
    if path.name == _EVERY_CHECKPOINT or TRAINING_CHECKPOINT.fullmatch(path.name):
        path = path.parent
    if path.is_dir():
        path = path.resolve()
    return path.parent if path.name == CHECKPOINTS else path


def _checkpoints_meant_by(folder: Path, progress: Progress) -> list[tuple[int, Path]]:
    if folder.name == _EVERY_CHECKPOINT:
        checkpoints = _checkpoints_in(folder.parent)
        if not checkpoints:
            raise AgreebaseError(
                f"{folder.parent} has no folder named checkpoint-N.", code="no-checkpoints"
            )
        return checkpoints

    checkpoints = _checkpoints_in(folder)
    if checkpoints and any((folder / name).exists() for name in ("config.json", ADAPTER_CONFIG)):
        progress.note(
            Diagnostic(
                f"{folder} is a model itself. For its checkpoints: ",
                Option("model", str(folder / _EVERY_CHECKPOINT)),
                code="has-checkpoints",
            )
        )
        return []
    return checkpoints


def _checkpoints_in(folder: Path) -> list[tuple[int, Path]]:
    """Each with its step, the earliest first."""
    checkpoints = []
    for path in folder.glob("checkpoint*/"):
        match = TRAINING_CHECKPOINT.fullmatch(path.name)
        if match:
            checkpoints.append((int(match[1]), path))
    return sorted(checkpoints)


def _step_in(name: str) -> int | None:
    match = _STEP.search(name)
    if not match:
        return None
    if match["unit"]:
        return round(float(match["short"]) * {"k": 1e3, "m": 1e6}[match["unit"].lower()])
    return int(match["whole"].replace(",", ""))
