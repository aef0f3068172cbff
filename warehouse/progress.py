"""How long jobs tell their caller what is going on. The library itself never prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Hears notes and counts, and does nothing with them. The command line's subclass shows them."""

    def note(self, message: str) -> None:
        """Say something that the user should know."""

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        """Open a counted task. Call the yielded function with each number of units done."""
        yield lambda _done: None


SILENT = Progress()
