"""What every reader is given, and what it offers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from agreebase.ingest.readers.source import Source
from agreebase.records import Entry


@dataclass(frozen=True)
class Request:
    language: str | None = None
    """None while a sample is read to tell the language."""
    phenomenon: str | None = None
    feature: str | None = None
    columns: Mapping[str, str] | None = None
    """A table's columns, by role."""


@dataclass(frozen=True)
class Format:
    name: str
    kind: Literal["trees", "items", "prose"]
    """Whether the file gives trees to extract items from, the items themselves, or text to parse."""
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Request], Iterator[Entry]]
    label_column: str = ""
    """With a row for each sentence: the column that says which of a pair is the good one."""
