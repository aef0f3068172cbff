"""The errors that a user can cause, and mend."""

from pathlib import Path


class AgreebaseError(Exception):
    """A user's mistake or an obstacle on their machine. The message is complete without a traceback."""


class InputError(AgreebaseError):
    """A file that cannot be read as what it claims to be."""

    def __init__(self, path: Path | str, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        return f"{self.path}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


class BusyError(AgreebaseError):
    """Another process holds the database."""


class OutOfMemoryError(AgreebaseError):
    """A model, or the smallest batch, does not fit on its device."""
