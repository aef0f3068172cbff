"""A study file, as a value and as TOML.

    title = "Attraction in GPT-2"

    [inputs]
    "stimuli.csv" = { sha256 = "9f2c..." }

    [[step]]
    command = "add"
    files = "stimuli.csv"

    [[step]]
    command = "slice"
    by = "attractor"
    outputs = ["accuracy.csv", "accuracy.pdf"]

A step's keys are the fields of its command's request, and a few of `Step`'s own.
"""

import json
import re
import tomllib
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from agreebase.diagnostics import Message
from agreebase.errors import AgreebaseError, InputError, did_you_mean
from agreebase.reports.answers import QUESTIONS
from agreebase.requests import IngestRequest, ModelRequest, ReportRequest, Request, job_kinds

_Record = TypeVar("_Record")

HARDWARE = tuple(declared.name for declared in fields(ModelRequest))
"""The options that belong to whoever runs a study, and never to its file."""
_DESCRIBED = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


@dataclass(frozen=True, kw_only=True)
class Input:
    """A file or a folder that a study reads.

    Attributes:
        sha256: Its checksum, as `inputs.content_checksum` gives it.
        source: Where to get it.
        optional: Whether the study goes on without it. Only people's responses may be so.
    """

    sha256: str
    source: str = ""
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class Published:
    """Published values of one row of a step's table.

    Attributes:
        values: By column.
        row: The cells that tell that row from the others, by column.
        tolerance: How far ours may be from each. With None, they are only shown side by side.
    """

    values: Mapping[str, float]
    row: Mapping[str, str | bool | int | float] = field(default_factory=dict)
    tolerance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Step:
    """A request, with what the study says of it.

    Attributes:
        request: What to do.
        name: What to call it.
        fingerprint: For `ingest`, the checksum that its model must have, as `runs` gives it.
        outputs: For a question, the files to write.
        raw: Whether their CSV keeps as it is the text that a spreadsheet would run.
        published: The values to set beside its rows.
    """

    request: Request
    name: str = ""
    fingerprint: str = ""
    outputs: tuple[str, ...] = ()
    raw: bool = False
    published: tuple[Published, ...] = ()

    @property
    def is_question(self) -> bool:
        """Whether it only reads, and gives a table."""
        return type(self.request) in QUESTIONS

    @property
    def is_job(self) -> bool:
        """Whether it stores results."""
        return self.request.command in job_kinds()


@dataclass(frozen=True, kw_only=True)
class StudyFile:
    """What a study file declares.

    Attributes:
        title: Its name.
        about: Anything that its reader should know.
        warehouse: The database. By default it is named after the file.
        inputs: By their paths.
        steps: In the file's order.
    """

    title: str = ""
    about: str = ""
    warehouse: str = ""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()


def read_study(path: Path) -> StudyFile:
    """Return what a file declares. Any fault of form is refused here, before anything is run."""
    if not path.is_file():
        raise InputError(path, None, "there is no such file", code="no-such-file")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(path, None, f"this is not TOML: {error}.", code="bad-study") from None
    steps = table.pop("step", None)
    if not (steps and isinstance(steps, list) and all(isinstance(one, dict) for one in steps)):
        cause = "this is no study file, since it has no [[step]]. A template is for `generate`."
        raise InputError(path, None, cause, code="not-a-study")
    read = []
    for number, step in enumerate(steps, 1):
        with faults_of(f"{path}, step {number}"):
            read.append(_step(step))
    with faults_of(str(path)):
        return _record(StudyFile, table, steps=tuple(read))


@contextmanager
def faults_of(place: str) -> Iterator[None]:
    """Have an error from this block say which part of a study file it is about."""
    try:
        yield
    except AgreebaseError as error:
        told = error.diagnostic
        message = Message(f"{place}: ", f"{told.about}: " if told.about else "", told.message)
        raise AgreebaseError(message, code=error.code, remedy=told.remedy) from error


def _fault(text: str, code: str = "bad-study") -> AgreebaseError:
    return AgreebaseError(text, code=code)


def _step(table: dict[str, Any]) -> Step:
    readers: list[type[Request]] = [*QUESTIONS, ReportRequest]
    kinds = job_kinds() | {kind.command: kind for kind in readers}
    command = table.pop("command", None)
    if not isinstance(command, str) or command not in kinds:
        raise _fault(f"`command` is one of {', '.join(kinds)}; not {command!r}.")
    kind = kinds[command]
    for name in HARDWARE:
        if name in table:
            raise _fault(
                f"a study file cannot set `{name}`. It trusts no model's code, and whoever runs "
                "it chooses the hardware.",
                code="not-for-a-study",
            )
    own_keys = ["name"]
    if kind is IngestRequest:
        own_keys.append("fingerprint")
    if kind in QUESTIONS:
        own_keys += ["outputs", "raw", "published"]
    own = {name: table.pop(name) for name in own_keys if name in table}
    return _record(Step, own, request=_record(kind, table, other_keys=tuple(own_keys)))


def _record(
    kind: type[_Record], table: Mapping[str, Any], other_keys: tuple[str, ...] = (), **given: Any
) -> _Record:
    """Return a dataclass from a table that has its fields, each of its declared type."""
    hints = get_type_hints(kind)
    declared = [one for one in fields(kind) if one.name not in given]  # type: ignore[arg-type]
    names = [one.name for one in declared if one.name not in HARDWARE]
    for name, value in table.items():
        if name not in names:
            known = [*names, *other_keys]
            advice = did_you_mean(name, known) or f" There is: {', '.join(known)}."
            raise _fault(f"there is no key `{name}`.{advice}")
        given[name] = _converted(value, hints[name])
        if given[name] is None:
            raise _fault(f"`{name}` is {_described(hints[name])}, not {value!r}.")
    for one in declared:
        if one.name not in given and one.default is one.default_factory is MISSING:
            raise _fault(f"`{one.name}` is missing.")
    return kind(**given)


def _converted(value: Any, hint: Any) -> Any:
    """Return a TOML value as this type, or None if it is not one. A list of one may be bare."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, types.UnionType):
        candidates = (_converted(value, argument) for argument in arguments)
        return next((candidate for candidate in candidates if candidate is not None), None)
    if origin is Literal:
        return value if isinstance(value, str) else None  # The request checks the choice.
    if origin is tuple:
        listed = value if isinstance(value, list) else [value]
        members = tuple(_converted(member, arguments[0]) for member in listed)
        return None if None in members else members
    if origin is Mapping and isinstance(value, dict):
        entries = {key: _converted(member, arguments[1]) for key, member in value.items()}
        return None if None in entries.values() else entries
    if hint in (Input, Published):
        return _record(hint, value) if isinstance(value, dict) else None
    if isinstance(value, str) and "\0" in value:
        return None
    return value if type(value) is hint or (hint is float and type(value) is int) else None


def _described(hint: Any) -> str:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, types.UnionType):
        return " or ".join(_described(one) for one in arguments if one is not type(None))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        return f"a list, each of which is {_described(arguments[0])}"
    if origin is Mapping:
        return f"a table, each of whose values is {_described(arguments[1])}"
    return _DESCRIBED.get(hint, "a table")


def study_text(study: StudyFile) -> str:
    """Return the TOML that `read_study` reads as this study."""
    lines = _assignments(_set_fields(study, but=("inputs", "steps")))
    lines += ["", "[inputs]", *_assignments(study.inputs)]
    for step in study.steps:
        keys = {"command": step.request.command} | step.request.arguments()
        lines += ["", "[[step]]", *_assignments(keys | _set_fields(step, but=("request",)))]
    return "\n".join(lines).lstrip("\n") + "\n"


def input_line(path: str, declared: Input) -> str:
    """Return the line of `[inputs]` that declares this."""
    return _assignments({path: declared})[0]


def _set_fields(record: object, but: tuple[str, ...] = ()) -> dict[str, Any]:
    values = {name: value for name, value in vars(record).items() if name not in but}
    return {name: value for name, value in values.items() if value or type(value) in (int, float)}


def _assignments(table: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, value in table.items():
        key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
        lines.append(f"{key} = {_toml(value)}")
    return lines


def _toml(value: Any) -> str:
    if isinstance(value, Input | Published):
        value = _set_fields(value)
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    # JSON's strings, numbers and truth values are TOML's, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
