"""The errors that a user can cause, and mend."""

import difflib
import errno
from collections.abc import Iterable
from pathlib import Path

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
"""How a file system says that it has no locks."""


def readable(name: object) -> str:
    r"""A path or an argument as text that can be stored and printed: a byte that is not UTF-8 becomes \xe9."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def first_line(error: BaseException) -> str:
    """Of a library's message, without its full stop. The later lines are mostly advice for its own developers."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question to add to a message, with the space before it; or nothing, if no known name is near."""
    spellings = {own.lower(): own for own in known}
    return "".join(f" Did you mean {spellings[own]}?" for own in difflib.get_close_matches(name.lower(), spellings, 1))


def require_utf8(*names: object) -> None:
    for name in names:
        if readable(name) != str(name):
            raise NotUtf8Error(str(name))


class AgreebaseError(Exception):
    """A user's mistake or an obstacle on their machine. The message is complete without a traceback."""


class InputError(AgreebaseError):
    """A file that cannot be read as what it claims to be."""

    def __init__(self, path: Path | str, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        return f"{readable(self.path)}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


class NotUtf8Error(AgreebaseError):
    """A name or a path in another encoding, where the database needs it as text."""

    def __str__(self) -> str:
        return f"{readable(self.args[0])[:300]} is not UTF-8 text. Rename it, or type it again."


class BusyError(AgreebaseError):
    """Another process holds the database."""


class NoLocksError(AgreebaseError):
    """A file system, as on some clusters, on which two jobs could not be kept from harming each other."""

    def __str__(self) -> str:
        return (
            f"The file system of {self.args[0]} has no file locks (flock), which keep jobs apart. Put the warehouse "
            "on one that has, such as the node's own disk, with --db; or have it mounted with the option flock."
        )


class NotFiniteError(AgreebaseError):
    """A model gave infinity or NaN. In float16, that is usually an overflow."""


class OutOfMemoryError(AgreebaseError):
    """A model, or the smallest batch, does not fit on its device."""
