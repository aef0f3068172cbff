"""How long jobs tell their caller what is going on. Unless asked to, the library prints only in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from agreebase.diagnostics import PYTHON, Diagnostic, Terms, render
from agreebase.errors import readable


class Progress:
    """Hears notes and counts, and does nothing with them. A subclass shows them."""

    def note(self, message: Diagnostic) -> None:
        """Say something that the user should know. A diagnostic is text, and has a `code` too."""

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        """Open a counted task. Call the yielded function with each number of units done."""
        yield lambda _done: None


class Console(Progress):
    """Notes and progress bars, on stderr.

    Args:
        terms: How to spell the options and the requests that notes mention.
    """

    def __init__(self, terms: Terms = PYTHON) -> None:
        self._terms = terms

    def _stream(self) -> TextIO | None:
        return sys.stderr

    def note(self, message: Diagnostic) -> None:
        if stream := self._stream():
            from tqdm import tqdm

            tqdm.write(readable(render(message, self._terms)), file=stream)

    @contextmanager
    def task(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
        if not (stream := self._stream()):
            yield lambda _done: None
            return
        from tqdm import tqdm

        pause = 0.2 if stream.isatty() or _in_notebook() else 15
        # Most tasks end before a bar would help. Scoring reports only after each shard, so its bar starts at once.
        delay = 0 if unit == "items" else 1
        with tqdm(
            desc=label,
            total=total,
            unit=f" {unit}",
            file=stream,
            mininterval=pause,
            smoothing=0.05,
            delay=delay,
        ) as bar:
            yield bar.update


class _InNotebooks(Console):
    """Its bars are text, which needs no widgets; and on stdout, since notebooks show stderr as they show errors."""

    def _stream(self) -> TextIO | None:
        return sys.stdout if _in_notebook() else None


def _in_notebook() -> bool:
    """Whether this process is a Jupyter kernel. IPython in a terminal is not."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and getattr(get_shell(), "kernel", None) is not None


SILENT = Progress()
IN_NOTEBOOKS = _InNotebooks()
"""The default of the public functions: notes and bars in a notebook, and silence elsewhere."""
