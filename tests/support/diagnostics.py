"""Asserting on diagnostics by their codes."""

from contextlib import contextmanager

import pytest

from agreebase import AgreebaseError
from agreebase.progress import Progress


@contextmanager
def refused(code):
    """Assert that the block raises an AgreebaseError with this code, and yield pytest's record."""
    with pytest.raises(AgreebaseError) as raised:
        yield raised
    assert raised.value.code == code, raised.value


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


class Listener(Progress):
    """Give it as `progress`, and it keeps the `notes`."""

    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)

    @property
    def codes(self):
        return codes(self.notes)
