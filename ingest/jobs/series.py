"""The checkpoints of a training, as the several models that one name stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import (
    ADAPTER_CONFIG,
    CHECKPOINTS,
    STATE_DICTS,
    TRAINING_CHECKPOINT,
)
from agreebase.ingest.models.spec import ModelSpec
from agreebase.progress import Progress

_EVERY_CHECKPOINT = "checkpoint-*"
_GLOB = re.compile(r"[*?\[]")
_STEP = re.compile(
    r"""(?<![a-z]) (?:steps?|checkpoint|ckpt|chkpt|chck|iter(?:ation)?) [-_]?
    (?: (?P<short>\d{1,6}(?:\.\d+)?) (?P<unit>[kmb]) (?![a-z])  # step1.5k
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
    """Return a model for each revision, or checkpoint or match of a glob, or else the one model.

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
    if _GLOB.search(spec.name) and not folder.exists():
        return _matches_of(spec, name, progress)
    if _is_checkpoint(folder) and folder.is_dir():
        return [Member(spec, series, _step_in(folder.name))]
    checkpoints = [
        Member(replace(spec, name=str(checkpoint)), series, step, f"{series}@step{step}")
        for step, checkpoint in _checkpoints_meant_by(folder, progress)
    ]
    return checkpoints or [Member(spec)]


def training_folder(model: str) -> Path:
    """Return the folder that a checkpoint's training wrote to; for any other model, its name."""
    path = Path(model).expanduser()
    if _is_checkpoint(path) and (path.is_absolute() or path.is_dir()):
        path = path.parent
    if path.is_dir():
        path = path.resolve()
    return path.parent if path.name == CHECKPOINTS else path


def _is_checkpoint(folder: Path) -> bool:
    """Return whether a folder's name is only a step, such as `checkpoint-500` or `step_2k`."""
    return bool(TRAINING_CHECKPOINT.fullmatch(folder.name) or _STEP.fullmatch(folder.name))


def _matches_of(spec: ModelSpec, name: str | None, progress: Progress) -> list[Member]:
    """Return the models that a glob matches. Beside checkpoints, nothing else counts."""
    pattern = Path(spec.name).expanduser()
    paths = sorted(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))))
    paths = [path for path in paths if path.is_dir() or path.suffix in STATE_DICTS]
    if not paths:
        raise AgreebaseError(f"No model folder matches {spec.name}.", code="no-checkpoints")
    checkpoints = [path for path in paths if _is_checkpoint(path)]
    if name and len({training_folder(str(path)) for path in checkpoints or paths}) > 1:
        raise AgreebaseError(
            Option("run"),
            f" names one training's runs, and {spec.name} matches several. Leave it out.",
            code="one-name-for-several-runs",
        )

    members = []
    if not checkpoints:
        for path in paths:
            members += members_of(replace(spec, name=str(path.resolve())), (), name, progress)
        return members
    if others := [str(path) for path in paths if path not in checkpoints]:
        text = f"These are passed over, since their names give no step: {', '.join(others)}."
        progress.note(Diagnostic(text, code="not-checkpoints"))
    for path in sorted(checkpoints, key=lambda path: (path.parent, _step_in(path.name))):
        series = name or training_folder(str(path)).name
        step = _step_in(path.name)
        members.append(Member(replace(spec, name=str(path)), series, step, f"{series}@step{step}"))
    return members


def _checkpoints_meant_by(folder: Path, progress: Progress) -> list[tuple[int, Path]]:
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
        return round(float(match["short"]) * {"k": 1e3, "m": 1e6, "b": 1e9}[match["unit"].lower()])
    return int(match["whole"].replace(",", ""))
