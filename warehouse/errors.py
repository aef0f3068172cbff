"""The errors that a user can cause, and mend."""

import difflib
import errno
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agreebase.diagnostics import Diagnostic, Message, Option, Part, Remedy, Subject

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
"""The error numbers by which a file system says that it has no locks."""
_DISK_FULL = (
    os.strerror(errno.ENOSPC),
    os.strerror(errno.EDQUOT),
    os.strerror(errno.EFBIG),
    "not enough space on the disk",
)


class AgreebaseError(Exception):
    """A user's mistake, or an obstacle on their machine. The message needs no traceback.

    Args:
        parts: The message, in the parts that `Message` takes.
        code: What went wrong, such as `unknown-run`. By default, the class's own code.
        about: The studies that it concerns.
        remedy: What mends it.

    Attributes:
        diagnostic: All of the above as one value, which is also the error's text.
    """

    code = "refused"

    def __init__(
        self,
        *parts: Part,
        code: str | None = None,
        about: Subject | None = None,
        remedy: Remedy | None = None,
    ) -> None:
        self.code = code or self.code
        self.diagnostic = Diagnostic(
            *parts, code=self.code, severity="error", about=about, remedy=remedy
        )
        super().__init__(str(self.diagnostic))

    @staticmethod
    def of(diagnostic: Diagnostic) -> "AgreebaseError":
        """Return the error that says what this note or warning says."""
        return AgreebaseError(
            diagnostic.message,
            code=diagnostic.code,
            about=diagnostic.about,
            remedy=diagnostic.remedy,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Come back whole from a worker process, whatever a subclass's constructor takes."""
        return Exception.__new__, (type(self),), {**vars(self), "args": self.args}


class InputError(AgreebaseError):
    """A file that cannot be read as what it claims to be.

    Args:
        path: The file.
        line: The line at fault, from 1, if there is one.
        cause: What is wrong, as a clause that follows the file's name.
        code: As in `AgreebaseError`.
        remedy: As in `AgreebaseError`.
    """

    code = "bad-input"

    def __init__(
        self,
        path: Path | str,
        line: int | None,
        *cause: Part,
        code: str | None = None,
        remedy: Remedy | None = None,
    ) -> None:
        self.path = path
        self.line = line
        self.cause = Message(*cause)
        place = readable(path) if line is None else f"{readable(path)}, line {line}"
        super().__init__(f"{place}: ", self.cause, code=code, remedy=remedy)


class NotUtf8Error(AgreebaseError):
    """A name or a path in another encoding, where the database needs it as text."""

    code = "not-utf8"

    def __init__(self, name: str) -> None:
        super().__init__(f"{readable(name)[:300]} is not UTF-8 text. Rename it, or type it again.")


class BusyError(AgreebaseError):
    """Another process holds the database, or a lock."""

    code = "busy"


class ReadOnlyError(AgreebaseError):
    """A warehouse that a job may not write to.

    Args:
        path: The file or the folder that is read-only.
    """

    code = "read-only"

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is read-only, so the warehouse cannot be written to. Make it writable, or "
            "work in another folder, with ",
            Option("path", command="open"),
            ". A copy of a warehouse needs both its database and its store.",
        )


class NoLocksError(AgreebaseError):
    """A file system, as on some clusters, that cannot keep two jobs from harming each other."""

    code = "no-file-locks"

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"The file system of {path} has no file locks (flock), which keep jobs apart. Put the "
            "warehouse on one that has, such as the node's own disk, with ",
            Option("path", command="open"),
            "; or have it mounted with the option flock.",
        )


class NotFiniteError(AgreebaseError):
    """A model gave infinity or NaN. In float16, that is usually an overflow."""

    code = "not-finite"


class OutOfMemoryError(AgreebaseError):
    """A model, or the smallest batch, does not fit on its device."""

    code = "out-of-memory"


def readable(name: object) -> str:
    r"""Return a path or an argument as text that can be stored and printed.

    A byte that is not UTF-8 becomes an escape, such as \xe9.
    """
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def require_utf8(*names: object) -> None:
    """Refuse paths or arguments that the database could not hold as text."""
    for name in names:
        if readable(name) != str(name):
            raise NotUtf8Error(str(name))


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, without its full stop.

    The later lines are mostly advice for that library's own developers.
    """
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def full_disk_words(message: str) -> str | None:
    """Return the system's words for a full disk, if a message has them.

    DuckDB, polars and safetensors pass those on, with no error number.
    """
    return next((words for words in _DISK_FULL if words in message), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the known name nearest to `name`, or "" if none is near."""
    spellings = {spelling.lower(): spelling for spelling in known}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean {spellings[matches[0]]}?" if matches else ""
