"""How long jobs tell their caller what is going on.

Unless it is asked to, the library prints only in a notebook.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from agreebase.diagnostics import PYTHON, Diagnostic, Terms, render
from agreebase.display import printable
from agreebase.errors import readable


class Progress:
    """Hears notes and counts, and does nothing with them. A subclass shows them."""

    asks_first = False
    """Whether a job must call `confirm` before it drops results."""

    def confirm(self, losses: Diagnostic) -> None:
        """Ask whether to go on with these losses. Raising an exception leaves all as it was."""

    def note(self, message: Diagnostic) -> None:
        """Say something that the user should know. A diagnostic is text, and has a `code` too."""

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        """Open a counted task, and yield the function to call with each number of units done.

        Args:
            label: What is being done, such as "checking".
            total: How many units it has, if that is known.
            unit: What is counted, such as "items".
        """
        yield lambda _done: None


class Console(Progress):
    """Shows notes and progress bars on stderr.

    Args:
        terms: How to spell the options and the requests that notes mention.
    """

    def __init__(self, terms: Terms = PYTHON) -> None:
        self._terms = terms

    def _stream(self) -> TextIO | None:
        return sys.stderr

    def note(self, message: Diagnostic) -> None:
        stream = self._stream()
        if stream:
            from tqdm import tqdm

            tqdm.write(printable(readable(render(message, self._terms))), file=stream)

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        stream = self._stream()
        if not stream:
            yield lambda _done: None
            return
        from tqdm import tqdm

        # A log keeps every state of a bar, so it gets few.
        pause = 0.2 if stream.isatty() or _in_notebook() else 15
        # Most tasks end before a bar would help. Scoring reports only after each shard, so its bar
        # starts at once.
        delay = 0 if unit == "items" else 1
        with tqdm(
            desc=printable(label),
            total=total,
            unit=f" {unit}",
            file=stream,
            mininterval=pause,
            smoothing=0.05,
            delay=delay,
        ) as bar:
            yield bar.update


class _InNotebooks(Console):
    """Notes and bars in a notebook, and nothing elsewhere.

    The bars are text, which needs no widgets. They go to stdout, since a notebook shows stderr as
    it shows errors.
    """

    def _stream(self) -> TextIO | None:
        return sys.stdout if _in_notebook() else None


def _in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel. IPython in a terminal is not."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and getattr(get_shell(), "kernel", None) is not None


SILENT = Progress()
"""Shows nothing anywhere."""
IN_NOTEBOOKS = _InNotebooks()
"""The default of the public functions: notes and bars in a notebook, and silence elsewhere."""
